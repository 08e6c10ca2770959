//! Solves many problems concurrently with one team, in bounded memory and under one budget.

pub(crate) mod cases;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use blackboard_core::{BadInput, Outcome, Status, Usage};
use blackboard_sources::Window;
use blackboard_store::{Query, RunOwner};
use futures::{FutureExt, Stream, StreamExt, stream};
use serde_json::Value;
use tokio::sync::Semaphore;

pub use self::cases::{Case, read_cases};
use crate::error::Error;
use crate::hash::{VERSION, hash_parts};
use crate::runtime::batch_budget::BatchBudget;
use crate::runtime::fingerprint::{hash_queue_name, hash_team};
use crate::runtime::source_snapshot::SourceSnapshot;
use crate::runtime::start::{ExecutionMode, RunContext, wait_for_worker_outcome};
use crate::task::spawn_abort_on_drop;
use crate::team::Team;

/// The number of results buffered per concurrent run, to preserve the input order.
const BUFFERED_RESULTS_PER_RUN: usize = 8;

/// The options of a batch.
#[derive(Debug, Clone)]
pub struct Batch {
    /// Identifies the batch, together with the team. Rerunning an interrupted batch resumes it.
    pub name: String,
    /// The maximum number of concurrent runs; 16 by default.
    pub concurrency: NonZeroU32,
    /// The maximum total tokens of all runs.
    pub total_tokens: Option<u64>,
    /// The maximum total cost of all runs, in US dollars.
    pub total_cost: Option<f64>,
    /// Whether workers execute the runs, which requires a PostgreSQL store. `concurrency` then
    /// counts queued and running runs, and `total_tokens` and `total_cost` must be `None`.
    pub enqueue: bool,
}

impl Default for Batch {
    fn default() -> Self {
        let concurrency = NonZeroU32::MIN.saturating_add(15);
        Self {
            name: String::new(),
            concurrency,
            total_tokens: None,
            total_cost: None,
            enqueue: false,
        }
    }
}

/// A case's id and its result.
pub type CaseResult = (Value, Result<Outcome, Error>);

struct BatchState {
    team: Team,
    snapshot: Option<Arc<SourceSnapshot>>,
    budget: Option<Arc<BatchBudget>>,
    /// The hash of the team. `batch_key` is the hash of the batch.
    team_key: String,
    batch_key: String,
    queue: Option<String>,
    /// Whether any run can be resumed later.
    is_unfinished: AtomicBool,
}

pub(crate) async fn run_batch<S: Stream<Item = Case>>(
    team: &Team,
    cases: S,
    batch: Batch,
) -> Result<impl Stream<Item = CaseResult> + use<S>, Error> {
    let state = Arc::new(BatchState::new(team.clone(), &batch).await?);
    let shared_state = state.clone();
    let solve = move |Case { id, problem }| {
        let state = shared_state.clone();
        async move { (id.clone(), state.solve_case(&id, problem).await) }
    };
    // Polled only after the caller has consumed the last result.
    let finalizer = stream::once(state.mark_finished()).filter_map(|()| async { None });
    Ok(map_concurrent_ordered(cases, get_concurrency(team, &batch), solve).chain(finalizer))
}

pub(crate) fn get_concurrency(team: &Team, batch: &Batch) -> usize {
    batch.concurrency.get().min(team.get_max_concurrency()) as usize
}

/// Runs `operation` on each item as a task, at most `concurrency` at a time, and yields the results
/// in input order.
fn map_concurrent_ordered<T, F: Future<Output: Send> + Send + 'static>(
    items: impl Stream<Item = T>,
    concurrency: usize,
    operation: impl Fn(T) -> F,
) -> impl Stream<Item = F::Output> {
    let permits = Arc::new(Semaphore::new(concurrency));
    let admitted =
        items.then(move |item| permits.clone().acquire_owned().map(|permit| (item, permit)));
    let results = admitted
        .map(move |(item, permit)| spawn_abort_on_drop(operation(item).inspect(|_| drop(permit))));
    results.buffered(concurrency * BUFFERED_RESULTS_PER_RUN)
}

fn resolve_queue_name(team: &Team, batch: &Batch) -> Result<String, BadInput> {
    if batch.total_tokens.is_some() || batch.total_cost.is_some() {
        let cause = "workers cannot enforce a total budget for a batch";
        let help = "limit each run with `max_tokens` or `max_cost`";
        return Err(BadInput::new(cause, help).with_settings(&["max_tokens", "max_cost"]));
    }
    let missing_store_error =
        || BadInput::new("enqueuing runs requires a store", "use a PostgreSQL store");
    team.store.as_ref().ok_or_else(missing_store_error)?.check_queue()?;
    team.check_rereadable().map(|()| hash_queue_name(team))
}

impl BatchState {
    async fn new(team: Team, batch: &Batch) -> Result<Self, Error> {
        let Batch { name, total_tokens, total_cost, .. } = batch;
        let queue = batch.enqueue.then(|| resolve_queue_name(&team, batch)).transpose()?;
        let snapshot = SourceSnapshot::load_for_team(&team, &[]).await?;
        // Excludes the time range from the hash, because a relative range differs on a rerun.
        let team_key = hash_team(&team.clone().window(Window::default()), snapshot.as_deref());
        let batch_key = hash_parts(&[name, &team_key, &team.settings.is_fresh.to_string()]);
        let prior_usage = match &team.store {
            Some(store) if total_tokens.is_some() || total_cost.is_some() => {
                store.0.get_batch_cost(batch_key.clone()).await?
            }
            _ => Usage::NOTHING,
        };
        let budget = BatchBudget::create(&team, *total_tokens, *total_cost, prior_usage)?;
        Ok(Self {
            team,
            snapshot,
            budget,
            team_key,
            batch_key,
            queue,
            is_unfinished: AtomicBool::new(false),
        })
    }

    async fn solve_case(
        &self,
        id: &Value,
        problem: Result<String, BadInput>,
    ) -> Result<Outcome, Error> {
        let result = self.execute_case(id, problem?).await;
        let is_final = result.as_ref().err().is_none_or(Error::is_input_error);
        if !is_final || self.budget.as_ref().is_some_and(|budget| budget.check_remaining().is_err())
        {
            self.is_unfinished.store(true, Relaxed);
        }
        result
    }

    async fn execute_case(&self, id: &Value, problem: String) -> Result<Outcome, Error> {
        let team = self.team.resolve_for_problem(&problem)?;
        let mode = match self.queue.clone() {
            Some(queue) => ExecutionMode::Enqueued { queue, on_accepted: Box::new(|_| ()) },
            None => ExecutionMode::from_budget(self.budget.clone()),
        };
        let mut context =
            RunContext { source_snapshot: self.snapshot.clone(), mode, ..RunContext::default() };
        if let Some(store) = &team.store {
            let case_key = hash_parts(&[VERSION, &self.team_key, &id.to_string(), &problem]);
            context.owner = RunOwner {
                request_key: Some(case_key.clone()),
                owner_key: Some(self.batch_key.clone()),
            };
            if let Some(previous) = store.0.list_runs(Query::ByRequestKey(case_key)).await?.pop() {
                let is_same_batch = previous.owner == context.owner;
                if is_same_batch && self.queue.is_some() && previous.status == Status::Running {
                    match wait_for_worker_outcome(store, &previous.run).await {
                        // The run was interrupted before it was enqueued.
                        Err(Error::Interrupted(outcome)) if outcome.error.is_none() => {}
                        result => return result,
                    }
                }
                if is_same_batch || (previous.inputs_hash.is_some() && !team.settings.is_fresh) {
                    let stored_run = store.ledger(&previous.run.0).await?;
                    if is_same_batch
                        || stored_run
                            .get_config()
                            .is_some_and(|config| config.reading == team.settings.reading)
                    {
                        return Box::pin(context.resume(stored_run, &team)).await;
                    }
                }
            }
        }
        context.solve(team, problem).await
    }

    /// Marks the batch finished: its runs no longer count against a total budget, and are found
    /// only for reuse.
    async fn mark_finished(self: Arc<Self>) {
        if let Some(store) = self.team.store.as_ref().filter(|_| !self.is_unfinished.load(Relaxed))
        {
            let _ = store.0.finish_batch(self.batch_key.clone()).await;
        }
    }
}
