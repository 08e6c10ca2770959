//! Starts a run: captures its sources, applies the gate, records its start and executes it.

use std::sync::Arc;

use blackboard_core::{
    AbortReason, BadInput, Event, FollowUp, Outcome, ReplyFormat, Rules, RunEngine, RunId, Status,
    Usage,
};
use blackboard_store::{RecordWriter, RunOwner, StoreError, Summary};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::batch_budget::BatchBudget;
use super::budget::{BudgetTracker, ReadingTimer};
use super::executor::CallExecutor;
use super::fingerprint::hash_inputs;
use super::gate::{check_budget, find_stored_solution};
use super::host::{RecordingHost, ReplayCache};
use super::source_snapshot::cache::SourceCache;
use super::source_snapshot::{SourceSnapshot, convert_source_error};
use super::telemetry::SpanRecorder;
use super::tool_registry::{ToolRegistry, mask_secrets};
use crate::error::Error;
use crate::runs::source_ref::{SourceRef, describe_source_changes};
use crate::runs::store::Store;
use crate::runs::stored_config::StoredConfig;
use crate::runs::stored_run::Ledger;
use crate::task::run_blocking;
use crate::team::resolved::ResolvedTeam;
use crate::team::{EarlierBundle, Team};

/// The caller's options for one run.
#[derive(Default)]
pub(crate) struct RunContext {
    pub record_stream: Option<blackboard_store::RecordStream>,
    pub cancel: CancellationToken,
    /// Sources that the caller has already loaded. A batch loads them once for all its runs.
    pub source_snapshot: Option<Arc<SourceSnapshot>>,
    /// The cache of a served team, from which a new run takes its sources.
    pub source_cache: Option<Arc<SourceCache>>,
    pub owner: RunOwner,
    /// The id for a new run. If `None`, the id is random.
    pub run_id: Option<RunId>,
    pub mode: ExecutionMode,
    pub reading_timer: ReadingTimer,
}

/// Called once the run's start record is committed.
pub(crate) type AcceptedCallback = Box<dyn FnOnce(&RunId) + Send + Sync>;

/// Where a run executes, and under whose limits.
#[derive(Default)]
pub(crate) enum ExecutionMode {
    /// In the caller's task.
    #[default]
    Direct,
    /// In a batch or an evaluation, under a budget that its runs share.
    SharedBudget(Arc<BatchBudget>),
    /// In a service, once it has a permit.
    Served { on_accepted: AcceptedCallback, run_permits: Arc<Semaphore> },
    /// In the worker that claims it from `queue`.
    Enqueued { queue: String, on_accepted: AcceptedCallback },
    /// In this worker, which has claimed the job `job_id`.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    Worker { job_id: String },
}

impl ExecutionMode {
    pub fn from_budget(budget: Option<Arc<BatchBudget>>) -> Self {
        budget.map_or(Self::Direct, Self::SharedBudget)
    }

    pub fn get_job_id(&self) -> Option<String> {
        if let Self::Worker { job_id } = self { Some(job_id.clone()) } else { None }
    }
}

/// A team with its models loaded, its sources analysed and its MCP servers started.
pub(crate) struct PreparedRun {
    pub team: ResolvedTeam,
    pub store: Option<Store>,
    pub tool_registry: ToolRegistry,
    pub config: StoredConfig,
    snapshot: Option<Arc<SourceSnapshot>>,
}

impl PreparedRun {
    /// `problem` is `None` for a run that continues, whose members and overviews are stored.
    pub async fn new(
        team: Team,
        snapshot: Option<Arc<SourceSnapshot>>,
        problem: Option<&str>,
        context: &RunContext,
    ) -> Result<Self, Error> {
        if !matches!(context.mode, ExecutionMode::Enqueued { .. }) {
            team.prepare().await?;
        }
        let time_limit = team.settings.budget.time.filter(|_| snapshot.is_some());
        Ok(context
            .reading_timer
            .limit_time(time_limit, Self::open(team, snapshot, problem))
            .await??
            .1)
    }

    /// Prepares everything except the models. Also returns `team` with its derived members.
    pub async fn open(
        team: Team,
        snapshot: Option<Arc<SourceSnapshot>>,
        problem: Option<&str>,
    ) -> Result<(Team, Self), Error> {
        let source_refs = snapshot.as_ref().map_or_default(|snapshot| snapshot.source_refs.clone());
        let (team, tool_registry) =
            ToolRegistry::open_for_team(team, snapshot.clone(), problem.map(str::to_owned)).await?;
        let prepared_run = Self {
            config: StoredConfig::new(&team, source_refs),
            team: ResolvedTeam::new(&team)?,
            store: team.store.clone(),
            tool_registry,
            snapshot,
        };
        Ok((team, prepared_run))
    }

    /// Stores the collected and uploaded data beside the run `run`, so that its quotes can be
    /// verified later.
    pub async fn save_bundle(&mut self, run: &RunId) -> Result<(), BadInput> {
        let path = self.store.as_ref().and_then(|store| store.get_bundle_path(run));
        let snapshot = self.snapshot.take().filter(|snapshot| !snapshot.transient.is_empty());
        let Some((snapshot, path)) = snapshot.zip(path) else { return Ok(()) };
        for source_ref in
            self.config.sources.iter_mut().filter(|source_ref| source_ref.is_transient)
        {
            (source_ref.path, source_ref.archive) =
                (path.to_string_lossy().into(), Some(String::new()));
        }
        run_blocking(move || snapshot.save_bundle(&path)).await.map_err(convert_source_error)
    }

    /// The team's rules, with its routing for `problem` and its specialists' sources and tools.
    pub fn build_rules(&self, problem: &str) -> Rules {
        let irrelevant_experts =
            self.team.experts.iter().filter(|(_, expert)| !expert.is_relevant(problem));
        let passed_over = irrelevant_experts.map(|(name, _)| name.clone()).collect();
        let mut rules = Rules {
            passed_over,
            desks: self.tool_registry.get_specialist_contexts(),
            ..self.team.rules.clone()
        };
        if rules.form == ReplyFormat::Plain && !rules.desks.is_empty() {
            rules.form = ReplyFormat::Evidence;
        }
        rules
    }
}

/// Returns `text` with its secrets masked and, if it had any, a warning that names `subject`.
pub(crate) fn mask_user_text(team: &Team, text: String, subject: &str) -> (String, Option<String>) {
    let (text, had_secrets) = mask_secrets(team.settings.reading.mask, text);
    (text, had_secrets.then(|| format!("masked secrets in {subject}")))
}

impl RunContext {
    pub fn create_writer(&self, summary: Summary, team: &Team) -> RecordWriter {
        RecordWriter::new(
            summary,
            team.store.as_ref().map(|store| store.0.clone()),
            self.record_stream.clone(),
        )
    }

    pub async fn get_or_capture_snapshot(
        &self,
        team: &Team,
        previous_refs: &[SourceRef],
    ) -> Result<Option<Arc<SourceSnapshot>>, Error> {
        let load_snapshot = async {
            match (&self.source_snapshot, &self.source_cache) {
                (Some(shared), _) => Ok(Some(shared.clone())),
                (None, Some(cache)) if previous_refs.is_empty() => {
                    cache.get_or_load_snapshot(team).await
                }
                (None, _) => SourceSnapshot::load_for_team(team, previous_refs).await,
            }
        };
        Ok(self.reading_timer.limit_time(team.settings.budget.time, load_snapshot).await??)
    }

    pub async fn solve(self, team: Team, problem: String) -> Result<Outcome, Error> {
        self.start_run(team, problem, Vec::new(), None).await
    }

    /// Starts a run that follows up on `earlier`. `text` is a question, or the reply to its own.
    pub async fn ask(self, mut team: Team, earlier: &Ledger, text: &str) -> Result<Outcome, Error> {
        RunEngine::check_problem(text)?;
        let (outcome, rules) = (earlier.build_outcome(), earlier.get_rules());
        if outcome.status == Status::Running {
            return Err(
                BadInput::new("the run has not ended", "wait for it, or post a hint").into()
            );
        }
        let FollowUp { problem, events } = FollowUp::new(&outcome, rules, text);
        team.is_diagnosis = rules.is_diagnosis && outcome.question.is_some();
        team.is_resumed = true;
        team.earlier_bundle =
            earlier.find_bundle().map(|path| EarlierBundle { path, is_superseded: true });
        ResolvedTeam::new(&team)?;
        let source_refs = earlier.get_config().map_or_default(|config| config.sources);
        self.start_run(team, problem, events, Some(source_refs)).await
    }

    /// A follow-up run has `inherited_events`, and the `earlier_sources` to compare its own with.
    async fn start_run(
        self,
        team: Team,
        problem: String,
        inherited_events: Vec<Event>,
        earlier_sources: Option<Vec<SourceRef>>,
    ) -> Result<Outcome, Error> {
        let (problem, warning) = mask_user_text(&team, problem, "the problem");
        let mut summary = Summary::new(self.run_id.clone(), self.owner.clone());
        // Boxed, so that its state is freed before the run executes.
        let preparation = self.cancel.run_until_cancelled(Box::pin(async {
            let snapshot = self
                .get_or_capture_snapshot(&team, earlier_sources.as_deref().unwrap_or(&[]))
                .await?;
            summary.inputs_hash = hash_inputs(&team, &problem, snapshot.as_deref())
                .filter(|_| inherited_events.is_empty());
            Ok::<_, Error>(match find_stored_solution(&team, summary.inputs_hash.clone()).await? {
                Some(outcome) => Err(outcome),
                None => Ok(PreparedRun::new(team.clone(), snapshot, Some(&problem), &self).await?),
            })
        }));
        let mut prepared_run = match preparation.await.transpose()? {
            Some(Ok(prepared_run)) => prepared_run,
            Some(Err(stored_outcome)) => return Ok(stored_outcome),
            None => {
                return Ok(build_cancelled_outcome(RunEngine::new(
                    summary.run,
                    ResolvedTeam::new(&team)?.rules,
                    &problem,
                )?)
                .await);
            }
        };
        prepared_run.tool_registry.warnings.extend(warning);
        if let Some(earlier_sources) = &earlier_sources {
            let changes = describe_source_changes(earlier_sources, &prepared_run.config.sources);
            prepared_run.tool_registry.warnings.extend(changes);
        }
        let mut run =
            RunEngine::new(summary.run.clone(), prepared_run.build_rules(&problem), &problem)?;
        inherited_events.iter().for_each(|event| run.apply_event(0, event));
        check_budget(&prepared_run.team, &run, Usage::NOTHING)?;
        prepared_run.save_bundle(&summary.run).await?;
        let writer = self.create_writer(summary, &team);
        writer.push(0, [run.build_started_event()]);
        writer.push(
            0,
            team.store.iter().map(|_| Event::Configured { setup: json!(prepared_run.config) }),
        );
        writer.push(0, inherited_events);
        drop((team, problem));
        self.execute_run(run, 0, prepared_run, writer, ReplayCache::default(), Usage::NOTHING).await
    }

    /// Executes `run` from the end of `round`. Flushes `writer` first, so no call is made unless
    /// the store is writable.
    pub async fn execute_run(
        self,
        run: RunEngine,
        round: u32,
        PreparedRun { team, store, mut tool_registry, .. }: PreparedRun,
        writer: RecordWriter,
        replay_cache: ReplayCache,
        prior_usage: Usage,
    ) -> Result<Outcome, Error> {
        let Self { cancel, mode, reading_timer, .. } = self;
        let batch_budget = if let ExecutionMode::SharedBudget(batch_budget) = &mode {
            Some(batch_budget.clone())
        } else {
            None
        };
        if let Some(batch_budget) = &batch_budget {
            batch_budget.check_remaining()?;
        }
        writer
            .push(round, tool_registry.warnings.drain(..).map(|notice| Event::Noticed { notice }));
        writer.flush().await?;
        let requeues_on_error = matches!(mode, ExecutionMode::Worker { .. });
        if let Some(store) = store.as_ref().filter(|_| !requeues_on_error) {
            store.set_last_run(writer.get_run_id());
        }
        let is_observed = requeues_on_error || matches!(mode, ExecutionMode::Served { .. });
        let _permit = match mode {
            ExecutionMode::Enqueued { queue, on_accepted } => {
                drop(tool_registry);
                let run_id = writer.get_run_id().clone();
                writer.enqueue(&queue).await?;
                on_accepted(&run_id);
                return wait_for_worker_outcome(&store.ok_or(StoreError::NoQueue)?, &run_id).await;
            }
            ExecutionMode::Served { on_accepted, run_permits } => {
                on_accepted(writer.get_run_id());
                cancel.run_until_cancelled(run_permits.acquire_owned()).await
            }
            ExecutionMode::Direct
            | ExecutionMode::SharedBudget(_)
            | ExecutionMode::Worker { .. } => None,
        };
        if let Some(mut spans) = SpanRecorder::start(&team, writer.get_run_id(), run.get_problem())
        {
            writer.observe(Box::new(move |record| spans.observe_record(record)));
        }
        let budget_tracker =
            BudgetTracker::new(team.settings.budget).with_elapsed(reading_timer.get_elapsed());
        budget_tracker.charge_usage(prior_usage);
        let executor = CallExecutor {
            team,
            tool_registry,
            writer,
            budget_tracker,
            cancel,
            batch_budget,
            is_observed,
            requeues_on_error,
        };
        let executor = Arc::new(executor);
        tracing::debug!(run_id = %executor.writer.get_run_id(), round, "run started");
        let (mut outcome, abort_reason) = run
            .execute_run(&RecordingHost {
                replay_cache,
                executor: Some(executor.clone()),
                ..RecordingHost::default()
            })
            .await;
        tracing::debug!(
            run_id = %outcome.run,
            status = ?outcome.status,
            round_count = outcome.rounds,
            "run ended"
        );
        outcome.add_warnings(executor.writer.take_warnings());
        match (outcome, abort_reason) {
            (outcome, Some(AbortReason::TooLarge(_))) => Err(Error::TooLarge(Box::new(outcome))),
            (outcome, Some(AbortReason::Failed(_))) => Err(Error::Interrupted(Box::new(outcome))),
            (outcome, None | Some(AbortReason::Cancelled)) => Ok(outcome),
        }
    }
}

/// Waits for the outcome of a run that a worker executes.
pub(crate) async fn wait_for_worker_outcome(store: &Store, run: &RunId) -> Result<Outcome, Error> {
    let outcome = store.wait_for_outcome(run).await?;
    if outcome.stop.is_some() { Ok(outcome) } else { Err(Error::Interrupted(Box::new(outcome))) }
}

/// Returns the outcome of a run that was cancelled during preparation. Nothing is recorded.
pub(crate) async fn build_cancelled_outcome(run: RunEngine) -> Outcome {
    run.execute_run(&RecordingHost::default()).await.0
}
