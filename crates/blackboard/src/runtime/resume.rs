//! Resumes or forks a stored run from its ledger.

use std::num::NonZeroU32;

use blackboard_core::{
    BadInput, EntryId, Event, History, Kind, Mode, Outcome, Record, ResumeRequirement, Roster,
    StopReason, Usage, UserCommand,
};
use blackboard_store::{RecordWriter, Summary};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::gate::{check_budget, mark_reused};
use super::host::ReplayCache;
use super::start::{PreparedRun, RunContext, build_cancelled_outcome, mask_user_text};
use crate::error::Error;
use crate::experts::SourceExpert;
use crate::runs::source_ref::describe_source_changes;
use crate::runs::stored_run::Ledger;
use crate::team::resolved::ResolvedTeam;
use crate::team::routing::BuiltinRouting;
use crate::team::{EarlierBundle, Team};

/// The round at which a run is forked, and the changes to apply to its board.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Fork {
    /// The last round to retain. Defaults to the run's last round, or to 0 for a witness run.
    pub round: Option<u32>,
    /// Hints to add as entries with the author `user`.
    #[schemars(inner(regex(pattern = r"[^\s\u0085]")))]
    pub hints: Vec<String>,
    /// The ids of the entries to retract.
    pub retract: Vec<EntryId>,
}

/// Returns `team` with the members stored in `ledger`. Fails if `team` lacks one of their experts.
fn restore_team(team: &Team, ledger: &Ledger) -> Result<Team, BadInput> {
    let rules = ledger.get_rules();
    let mut team = team.for_problem(ledger.get_problem()).into_owned().mode(rules.mode);
    team.is_resumed = true;
    team.earlier_bundle =
        ledger.find_bundle().map(|path| EarlierBundle { path, is_superseded: false });
    team.roles.extend(&rules.roles);
    team.members = rules.roster.get_members().to_vec();
    team.is_diagnosis = rules.is_diagnosis;
    let is_generated_from_sources =
        team.builtin_routing != BuiltinRouting::Never && team.has_shared_sources();
    for member in rules.roster.list_specialists().filter(|member| member.kind != Kind::Model) {
        if let Some(expert) = SourceExpert::find(&member.name)
            .filter(|_| is_generated_from_sources || rules.is_analyzer(&member.name))
        {
            team.bind_source_expert(&member.name, expert);
        }
        let reads_sources =
            team.get_resources(member).is_some_and(|resources| resources.source_expert.is_some());
        if !reads_sources
            && !team.experts.iter().any(|(name, _)| Roster::is_same_name(name, &member.name))
        {
            let cause = format!("the run has an expert `{}`, which this team lacks", member.name);
            return Err(BadInput::new(cause, "use the team that started the run"));
        }
    }
    ResolvedTeam::new(&team).map(|_| team)
}

/// Returns whether the run has made a call since it was last started, resumed or forked.
fn has_calls_since_resume(ledger: &Ledger) -> bool {
    let events = ledger.get_records().iter().rev().map(|record| &record.event);
    let mut recent_events =
        events.take_while(|event| !matches!(event, Event::Resumed { .. } | Event::Forked { .. }));
    recent_events.any(|event| matches!(event, Event::Called { .. }))
}

/// A run that is being rebuilt from its records, plus the events to append.
struct ResumedRun {
    history: History,
    replay_cache: ReplayCache,
    writer: RecordWriter,
    round: u32,
    /// Buffered until preparation succeeds.
    pending_events: Vec<Event>,
}

impl ResumedRun {
    fn apply_event(&mut self, round: u32, event: &Event) {
        self.history.apply_event(round, event);
        self.replay_cache.apply_event(event);
    }

    fn append_event(&mut self, event: Event) {
        self.apply_event(self.round, &event);
        self.pending_events.push(event);
    }
}

impl RunContext {
    pub async fn resume(self, ledger: Ledger, team: &Team) -> Result<Outcome, Error> {
        if self.mode.get_job_id().is_none() {
            ledger.store.set_last_run(&ledger.summary.run);
        }
        let outcome = ledger.build_outcome();
        let round_limit = ledger.get_rules().rounds;
        let requested_rounds = NonZeroU32::new(team.settings.rounds)
            .filter(|requested_rounds| requested_rounds.get() > outcome.rounds);
        let mut rounds = requested_rounds.unwrap_or(round_limit);
        let finalize_outcome =
            if self.owner.request_key.is_some() { mark_reused } else { std::convert::identity };
        let raised =
            ledger.get_config().is_some_and(|config| team.settings.budget.exceeds(&config.budget));
        let is_locked = ledger.get_rules().mode == Mode::Witness
            && outcome.stop.is_some_and(|stop| stop != StopReason::Cancelled);
        match outcome.get_resume_requirement() {
            None => return Ok(finalize_outcome(outcome)),
            Some(ResumeRequirement::Rounds) if rounds <= round_limit => {
                return Ok(finalize_outcome(outcome));
            }
            Some(ResumeRequirement::Budget) if !raised => return Ok(finalize_outcome(outcome)),
            // A locked board cannot be unlocked, so fork the run and copy its recorded calls.
            Some(_) if is_locked => {
                let setup_records = ledger.get_records_through(0)?;
                let calls = ledger.get_records()[setup_records.len()..].iter();
                let calls = calls.filter(|record| record.event.get_request_hash().is_some());
                let retained_records = setup_records.iter().chain(calls).collect();
                return self
                    .fork_from_records(&ledger, retained_records, Fork::default(), team)
                    .await;
            }
            Some(_) => {}
        }
        let team = restore_team(team, &ledger)?;
        if outcome.get_resume_requirement() == Some(ResumeRequirement::Budget) {
            check_budget(&ResolvedTeam::new(&team)?, ledger.history.get_engine(), outcome.usage)?;
            // Do not count the round that the budget interrupted against the limit.
            rounds = rounds.saturating_add((rounds == round_limit).into());
        }
        let mut summary = ledger.summary.clone();
        summary.owner.owner_key = self.owner.owner_key.clone().or(summary.owner.owner_key);
        let writer = self.create_writer(summary, &team);
        let writer = writer.acquire(self.mode.get_job_id()).await?;
        let mut replay_cache = ReplayCache::default();
        for record in ledger.get_records() {
            replay_cache.apply_event(&record.event);
        }
        let mut resumed_run = ResumedRun {
            history: ledger.history.clone(),
            replay_cache,
            writer,
            round: outcome.rounds,
            pending_events: Vec::new(),
        };
        // The first execution of a queued run is not recorded as a resume.
        if self.mode.get_job_id().is_none()
            || rounds != round_limit
            || has_calls_since_resume(&ledger)
        {
            resumed_run.append_event(Event::Resumed { rounds, raised });
        }
        self.continue_run(resumed_run, &ledger, team, false).await
    }

    pub async fn fork_run(
        self,
        parent: &Ledger,
        fork: Fork,
        team: &Team,
    ) -> Result<Outcome, Error> {
        let is_witness = parent.get_rules().mode == Mode::Witness;
        let round = fork.round.unwrap_or(if is_witness { 0 } else { parent.summary.rounds });
        let retained_records = parent.get_records_through(round)?.iter().collect();
        if is_witness && round > 0 {
            let cause = "the board of a witness run is locked";
            return Err(BadInput::new(cause, "fork from round 0").into());
        }
        self.fork_from_records(parent, retained_records, Fork { round: Some(round), ..fork }, team)
            .await
    }

    /// `retained_records` must begin with the start record of `parent`.
    async fn fork_from_records(
        self,
        parent: &Ledger,
        retained_records: Vec<&Record>,
        fork: Fork,
        team: &Team,
    ) -> Result<Outcome, Error> {
        let team = restore_team(team, parent)?;
        let summary = Summary::new(self.run_id.clone(), self.owner.clone());
        let round = fork.round.unwrap_or(0);
        let summary = Summary { is_imported: parent.summary.is_imported, ..summary };
        let mut started = parent.get_records()[0].clone();
        if let Event::Started { run, .. } = &mut started.event {
            *run = summary.run.clone();
        }
        let writer = self.create_writer(summary, &team);
        let mut resumed_run = ResumedRun {
            history: History::new(&started.event)?,
            replay_cache: ReplayCache::default(),
            writer,
            round,
            pending_events: Vec::new(),
        };
        for record in [&started].into_iter().chain(retained_records.into_iter().skip(1)) {
            resumed_run.apply_event(record.round, &record.event);
            resumed_run.writer.copy_record(record);
        }
        let round_limit = ResolvedTeam::new(&team)?.rules.rounds;
        let rounds =
            if round_limit.get() > round { round_limit } else { round_limit.saturating_add(round) };
        resumed_run.append_event(Event::Forked { from: parent.summary.run.clone(), rounds });
        for entry_id in fork.retract {
            let event = resumed_run
                .history
                .get_engine()
                .build_command_event(UserCommand::Retract(entry_id))?;
            resumed_run.append_event(event);
        }
        for hint in fork.hints {
            let (hint, notice) = mask_user_text(&team, hint, "a hint");
            let event =
                resumed_run.history.get_engine().build_command_event(UserCommand::Hint(hint))?;
            resumed_run.append_event(event);
            if let Some(notice) = notice {
                resumed_run.append_event(Event::Noticed { notice });
            }
        }
        check_budget(&ResolvedTeam::new(&team)?, resumed_run.history.get_engine(), Usage::NOTHING)?;
        self.continue_run(resumed_run, parent, team, true).await
    }

    async fn continue_run(
        self,
        mut resumed_run: ResumedRun,
        ledger: &Ledger,
        team: Team,
        is_fork: bool,
    ) -> Result<Outcome, Error> {
        let previous_config = ledger.get_config();
        let source_refs = previous_config.as_ref().map_or(&[][..], |config| &config.sources);
        let prepared_run = self.cancel.run_until_cancelled(Box::pin(async {
            let snapshot = self.get_or_capture_snapshot(&team, source_refs).await?;
            PreparedRun::new(team, snapshot, None, &self).await
        }));
        let Some(mut prepared_run) = prepared_run.await.transpose()? else {
            return Ok(build_cancelled_outcome(resumed_run.history.get_engine().clone()).await);
        };
        prepared_run.save_bundle(resumed_run.writer.get_run_id()).await?;
        if previous_config.is_some() {
            let warnings = describe_source_changes(source_refs, &prepared_run.config.sources);
            prepared_run.tool_registry.warnings.extend(warnings);
        }
        if is_fork || previous_config.as_ref() != Some(&prepared_run.config) {
            resumed_run.append_event(Event::Configured { setup: json!(prepared_run.config) });
        }
        let ResumedRun { history, replay_cache, writer, round, pending_events } = resumed_run;
        writer.push(round, pending_events);
        self.execute_run(
            history.get_engine().clone(),
            round,
            prepared_run,
            writer,
            replay_cache,
            history.get_spent(),
        )
        .await
    }
}
