//! Executes runs of a fixed set of teams for the HTTP API and the MCP server. A run is stored
//! before it is accepted, and outlives its caller.

mod alerts;
pub(crate) mod commands;
mod diagnosis;
mod evidence;
mod in_flight;
pub(crate) mod served_team;
mod shares;
#[cfg(feature = "postgres")]
pub(crate) mod worker;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use blackboard_core::{
    BadInput, Outcome, ResumeRequirement, RunEngine, RunId, Status, suggest_name,
};
use blackboard_store::{Query, RunOwner, StoreError, Summary};
use futures::FutureExt;
use futures::future::BoxFuture;
use futures::future::join_all;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::alerts::{AlertGroup, AlertPolicy};
use self::commands::check_hint;
pub use self::diagnosis::DiagnosisRequest;
pub use self::evidence::{EvidenceTools, QuoteClaim, QuoteReport, SourceSelection};
use self::in_flight::InFlightRequests;
pub use self::served_team::{CreateRunRequest, RunLimits, ServedTeam};
pub use crate::collectors::Alert;
use crate::error::Error;
use crate::hash::hash_parts;
use crate::runs::store::Store;
use crate::runs::stored_run::Ledger;
use crate::runtime::resume::Fork;
use crate::runtime::start::{ExecutionMode, RunContext};
use crate::team::Team;

/// The concurrency and queue limits of a service.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// The maximum number of concurrently executing runs.
    pub concurrency: NonZeroU32,
    /// The maximum number of runs that wait for a permit to execute.
    pub queue: u32,
    /// Whether runs are enqueued for workers, which requires a PostgreSQL store. `concurrency` and
    /// `queue` then limit the accepted runs that have not ended.
    pub enqueue: bool,
}

impl Default for Capacity {
    fn default() -> Self {
        Self { concurrency: NonZeroU32::MIN.saturating_add(1023), queue: 1024, enqueue: false }
    }
}

/// A run that has been stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Accepted {
    /// The run id.
    pub run: RunId,
    /// Whether `run` is an earlier run that solved identical inputs.
    pub reused: bool,
}

/// The error of a service request, classified by how the caller can respond.
#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    /// The request is invalid.
    #[error(transparent)]
    Invalid(BadInput),
    /// The run or team does not exist.
    #[error(transparent)]
    Unknown(BadInput),
    /// The request is valid, but conflicts with the current state of the run or team.
    #[error(transparent)]
    Conflict(BadInput),
    /// The run queue is full.
    #[error("the queue is full\n  help: try again in a moment")]
    Full,
    /// The store or a model failed.
    #[error(transparent)]
    Failed(Error),
}

impl From<Error> for ServiceError {
    fn from(error: Error) -> Self {
        match error {
            Error::BadInput(error) => Self::Conflict(error),
            Error::RunNotFound { name } => {
                Self::Unknown(BadInput::new(format!("there is no run `{name}`"), "list the runs"))
            }
            Error::AmbiguousRun { name, .. } => Self::Unknown(BadInput::new(
                format!("run id prefix `{name}` is ambiguous"),
                "use a longer prefix",
            )),
            error => Self::Failed(error),
        }
    }
}

impl From<StoreError> for ServiceError {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

/// The served teams and their runs. Clones share this state. Each run is a Tokio task.
#[derive(Clone)]
pub struct Service {
    served_teams: Arc<[ServedTeam]>,
    store: Store,
    run_permits: Arc<Semaphore>,
    /// Limits the runs that load and analyze their sources, which precedes queueing.
    preparation_permits: Arc<Semaphore>,
    queue_permits: Arc<Semaphore>,
    in_flight_requests: Arc<InFlightRequests>,
    /// Held while an alert's share of the hourly budget is computed and reserved.
    alert_budget_lock: Arc<tokio::sync::Mutex<()>>,
    /// Limits the alerts whose sources are being collected.
    alert_permits: Arc<Semaphore>,
    active_runs: Arc<Mutex<HashMap<RunId, CancellationToken>>>,
    tasks: TaskTracker,
    should_enqueue: bool,
}

impl Service {
    /// Creates a service for the named `teams`. The first is the default.
    pub fn new(
        teams: Vec<(String, Team)>,
        store: Store,
        capacity: Capacity,
    ) -> Result<Self, BadInput> {
        if capacity.enqueue {
            store.check_queue()?;
        }
        let mut served_teams: Vec<ServedTeam> = Vec::new();
        for (name, team) in teams {
            if served_teams.iter().any(|served_team| served_team.name == name) {
                return Err(BadInput::new(format!("two teams are called `{name}`"), "rename one"));
            }
            served_teams.push(ServedTeam::new(name, team.store(store.clone()), capacity.enqueue)?);
        }
        let concurrency = capacity.concurrency.get() as usize;
        Ok(Self {
            served_teams: served_teams.into(),
            store,
            run_permits: Arc::new(Semaphore::new(concurrency)),
            preparation_permits: Arc::new(Semaphore::new(concurrency)),
            in_flight_requests: Arc::default(),
            alert_budget_lock: Arc::default(),
            alert_permits: Arc::new(Semaphore::new(alerts::MAX_CONCURRENT_COLLECTIONS)),
            queue_permits: Arc::new(Semaphore::new(concurrency + capacity.queue as usize)),
            active_runs: Arc::default(),
            tasks: TaskTracker::new(),
            should_enqueue: capacity.enqueue,
        })
    }

    /// Returns the served teams.
    pub fn get_served_teams(&self) -> &[ServedTeam] {
        &self.served_teams
    }

    /// Returns the store. All of its runs are readable, including those of other teams.
    pub fn get_store(&self) -> &Store {
        &self.store
    }

    /// Loads the ledger of `run`: a run id, a unique prefix of one, or `last`.
    pub async fn load_ledger(&self, run: &str) -> Result<Ledger, ServiceError> {
        Ok(self.store.ledger(run).await?)
    }

    /// Resolves `run` (a run id, a unique prefix of one, or `last`) to a run id.
    pub async fn resolve_run_id(&self, run: &str) -> Result<RunId, ServiceError> {
        Ok(self.store.resolve_run_id(run).await?)
    }

    /// Waits until the `accepted` run ends or its writer exits, and returns its outcome.
    pub async fn wait_for_outcome(&self, accepted: &Accepted) -> Result<Outcome, ServiceError> {
        let outcome = self.store.wait_for_outcome(&accepted.run).await?;
        Ok(if accepted.reused { crate::runtime::gate::mark_reused(outcome) } else { outcome })
    }

    /// Starts a run. Requests with the same `idempotency_key` return the same run, and so do
    /// identical requests without `fresh` while that run is unfinished.
    pub async fn start(
        &self,
        request: CreateRunRequest,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted, ServiceError> {
        let served_team = self.find_served_team(request.team.as_deref())?;
        let mut team = served_team.build_team(&request).map_err(ServiceError::Invalid)?;
        let CreateRunRequest { problem, sources, rounds, max_tokens, schema, since, until, .. } =
            request;
        let mut parameters =
            vec![json!(problem), json!(sources), json!(rounds), json!(max_tokens), json!(schema)];
        // The hash of these parameters is stored, so it is unchanged without a time range.
        parameters.extend((since.is_some() || until.is_some()).then(|| json!([since, until])));
        let parameters = Value::Array(parameters);
        // A reused run would not have the id that is derived from `idempotency_key`.
        team.settings.is_fresh |= idempotency_key.is_some();
        if team.settings.is_fresh {
            let idempotency_key = idempotency_key.map(|key| (key, parameters));
            let execute = |context: RunContext| context.solve(team, problem);
            return self.start_idempotent(served_team, idempotency_key, execute).await;
        }
        let slot = self
            .in_flight_requests
            .get_slot(hash_parts(&[&served_team.name, &parameters.to_string()]));
        let mut shared_run = slot.clone().lock_owned().await;
        if let Some(run) = shared_run.clone()
            && self.is_unfinished(&run).await?
        {
            return Ok(Accepted { run, reused: false });
        }
        let execute = |context: RunContext| context.solve(team, problem).inspect(|_| drop(slot));
        let acceptance = self.spawn_run(served_team, None, true, execute);
        // In a task, so that the run is registered even if the caller disconnects.
        let registration = self.tasks.spawn(async move {
            acceptance.await.inspect(|accepted| *shared_run = Some(accepted.run.clone()))
        });
        registration.await.map_err(|_| StoreError::TaskExited)?
    }

    /// Whether `run` is queued or executing, and has not been cancelled.
    async fn is_unfinished(&self, run: &RunId) -> Result<bool, StoreError> {
        if self.active_runs.lock().get(run).is_none_or(CancellationToken::is_cancelled) {
            return Ok(false);
        }
        Ok(self.find_summary(run).await?.is_some_and(|summary| summary.status == Status::Running))
    }

    /// Returns the summary of `run`, without loading its records.
    pub async fn find_summary(&self, run: &RunId) -> Result<Option<Summary>, StoreError> {
        Ok(self.store.0.list_runs(Query::Prefix(run.0.clone())).await?.pop())
    }

    /// Forks `run`, which must belong to a served team.
    pub async fn fork(
        &self,
        run: &str,
        fork: Fork,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted, ServiceError> {
        let parent = self.load_ledger(run).await?;
        let served_team = self.find_owner(&parent)?;
        let team = served_team
            .restore_team(&parent, RunLimits::default())
            .map_err(ServiceError::Invalid)?;
        fork.hints.iter().try_for_each(|hint| check_hint(hint))?;
        let idempotency_key = idempotency_key
            .map(|key| (key, json!([parent.summary.run, fork.round, fork.hints, fork.retract])));
        let execute =
            |context: RunContext| async move { context.fork_run(&parent, fork, &team).await };
        self.start_idempotent(served_team, idempotency_key, execute).await
    }

    /// Starts a run that follows up on `run`, which must belong to a served team.
    pub async fn ask(
        &self,
        run: &str,
        question: String,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted, ServiceError> {
        RunEngine::check_problem(&question).map_err(ServiceError::Invalid)?;
        let earlier = self.load_ledger(run).await?;
        let served_team = self.find_owner(&earlier)?;
        let team = served_team.restore_sources(&earlier);
        let idempotency_key =
            idempotency_key.map(|key| (key, json!([earlier.summary.run, question])));
        let execute =
            |context: RunContext| async move { context.ask(team, &earlier, &question).await };
        self.start_idempotent(served_team, idempotency_key, execute).await
    }

    /// Resumes `run`, which must belong to a served team. A witness run resumes as a fork, with a
    /// new id.
    pub async fn resume(&self, run: &str, limits: RunLimits) -> Result<Accepted, ServiceError> {
        let ledger = self.load_ledger(run).await?;
        let served_team = self.find_owner(&ledger)?;
        let outcome = ledger.build_outcome();
        let team = served_team.restore_team(&ledger, limits).map_err(ServiceError::Invalid)?;
        let build_conflict = |cause, help| Err(ServiceError::Conflict(BadInput::new(cause, help)));
        if outcome.status == Status::Running {
            return build_conflict("the run is already running", "wait for it, or cancel it");
        }
        let execute = |context: RunContext| async move { context.resume(ledger, &team).await };
        match self.spawn_run(served_team, None, true, execute).await? {
            Accepted { reused: false, run } => Ok(Accepted { run, reused: false }),
            _ if matches!(
                outcome.get_resume_requirement(),
                Some(ResumeRequirement::Rounds | ResumeRequirement::Budget)
            ) =>
            {
                build_conflict(
                    "the run has reached its limit",
                    "pass a higher limit, up to the team's, or fork the run",
                )
            }
            _ => build_conflict("the run has ended", "fork it"),
        }
    }

    /// Resumes each run of the served teams that a terminated process left unfinished. Returns one
    /// result per run.
    pub async fn resume_interrupted_runs(
        &self,
    ) -> Result<Vec<Result<Accepted, ServiceError>>, StoreError> {
        let mut interrupted_runs = Vec::new();
        for served_team in self.served_teams.iter() {
            let runs = self.store.0.list_runs(Query::Unfinished(served_team.key.clone())).await?;
            let interrupted =
                runs.into_iter().rev().filter(|run| run.status == Status::Interrupted);
            interrupted_runs.extend(interrupted.map(|summary| (served_team, summary.run)));
        }
        let resume = async |(served_team, run): (&ServedTeam, RunId)| {
            let ledger = self.load_ledger(&run.0).await?;
            let team = served_team
                .restore_team(&ledger, RunLimits::default())
                .map_err(ServiceError::Invalid)?;
            let execute = |context: RunContext| async move { context.resume(ledger, &team).await };
            self.spawn_run(served_team, None, false, execute).await
        };
        Ok(join_all(interrupted_runs.into_iter().map(resume)).await)
    }

    /// Returns the served team that started the run in `ledger`.
    pub fn find_owner(&self, ledger: &Ledger) -> Result<&ServedTeam, ServiceError> {
        let is_owner = |served_team: &&ServedTeam| {
            ledger.summary.owner.owner_key.as_ref() == Some(&served_team.key)
        };
        self.served_teams.iter().find(is_owner).ok_or_else(|| {
            let cause = "the run can only be read: it was not started by a server with this team, \
                         these models and these source paths";
            ServiceError::Conflict(BadInput::new(
                cause,
                "use `blackboard resume` or `blackboard fork`",
            ))
        })
    }

    /// Returns the served team `name`, or the first if `name` is `None`.
    pub fn find_served_team(&self, name: Option<&str>) -> Result<&ServedTeam, ServiceError> {
        let found = self
            .served_teams
            .iter()
            .find(|served_team| name.is_none_or(|name| served_team.name == name));
        found.ok_or_else(|| {
            let name = name.unwrap_or_default();
            let known_names = self.served_teams.iter().map(|served_team| &*served_team.name);
            let help = suggest_name(name, &known_names.collect::<Vec<_>>());
            ServiceError::Unknown(BadInput::new(format!("there is no team `{name}`"), help))
        })
    }

    /// Spawns at most one run per `idempotency_key`. The run id is derived from the key, so the
    /// store rejects a concurrent duplicate.
    async fn start_idempotent<F: Future<Output = Result<Outcome, Error>> + Send + 'static>(
        &self,
        served_team: &ServedTeam,
        idempotency_key: Option<(&str, Value)>,
        execute: impl FnOnce(RunContext) -> F,
    ) -> Result<Accepted, ServiceError> {
        let Some((idempotency_key, request)) = idempotency_key else {
            return self.spawn_run(served_team, None, true, execute).await;
        };
        let id = RunId(hash_parts(&["key", idempotency_key]));
        let request_hash = hash_parts(&[&served_team.key, &request.to_string()]);
        let existing_run = match self.load_ledger(&id.0).await {
            Err(ServiceError::Unknown(_)) => {
                match self
                    .spawn_run(served_team, Some((id.clone(), request_hash.clone())), true, execute)
                    .await
                {
                    Err(error) => self.load_ledger(&id.0).await.map_err(|_| error)?,
                    accepted => return accepted,
                }
            }
            found => found?,
        };
        if existing_run.summary.owner.request_key == Some(request_hash) {
            // The server that created the run may have exited before it responded.
            if let Outcome { status: Status::Interrupted, error: None, .. } =
                existing_run.build_outcome()
                && let Err(error) = Box::pin(self.resume(&id.0, RunLimits::default())).await
            {
                tracing::warn!(run = %id, %error, "cannot resume the run of a repeated request");
            }
            return Ok(Accepted { run: id, reused: false });
        }
        let cause = "the idempotency key was used for another request";
        Err(ServiceError::Conflict(BadInput::new(cause, "use a new key")))
    }

    /// Spawns a run, and returns a future that completes once the run is stored. If `execute`
    /// completes before that, its outcome is from a reused run.
    fn spawn_run<F: Future<Output = Result<Outcome, Error>> + Send + 'static>(
        &self,
        served_team: &ServedTeam,
        idempotency: Option<(RunId, String)>,
        rejects_when_full: bool,
        execute: impl FnOnce(RunContext) -> F,
    ) -> BoxFuture<'static, Result<Accepted, ServiceError>> {
        let permits = [&self.queue_permits, &served_team.queue_permits]
            .map(|semaphore| semaphore.clone().try_acquire_owned().ok());
        if rejects_when_full && permits.iter().any(Option::is_none) {
            return Box::pin(async { Err(ServiceError::Full) });
        }
        let (result_sender, mut result_receiver) = mpsc::unbounded_channel();
        let cancel = CancellationToken::new();
        let preparation_permit = Arc::new(Mutex::new(None));
        let on_accepted = {
            let (service, cancel) = (self.clone(), cancel.clone());
            let (result_sender, preparation_permit) =
                (result_sender.clone(), preparation_permit.clone());
            Box::new(move |run: &RunId| {
                *preparation_permit.lock() = None;
                service.active_runs.lock().insert(run.clone(), cancel);
                let _ = result_sender.send(Ok(Accepted { run: run.clone(), reused: false }));
            })
        };
        let mode = match self.should_enqueue {
            true => ExecutionMode::Enqueued { queue: served_team.queue.clone(), on_accepted },
            false => ExecutionMode::Served { on_accepted, run_permits: self.run_permits.clone() },
        };
        let (run_id, request_hash) = idempotency.unzip();
        let future = execute(RunContext {
            mode,
            owner: RunOwner { request_key: request_hash, owner_key: Some(served_team.key.clone()) },
            cancel: cancel.clone(),
            run_id,
            source_cache: Some(served_team.source_cache.clone()),
            ..RunContext::default()
        });
        let service = self.clone();
        self.tasks.spawn(async move {
            let permit = service.preparation_permits.clone().acquire_owned().await;
            *preparation_permit.lock() = permit.ok();
            let result = Box::pin(future).await;
            // The run id may already map to the token of a resumed run.
            if let Some(Outcome { run, .. }) = result.as_ref().map_or_else(Error::get_outcome, Some)
                && let mut active_runs = service.active_runs.lock()
                && active_runs.get(run) == Some(&cancel)
            {
                active_runs.remove(run);
            }
            drop(permits);
            let _ = result_sender
                .send(result.map(|outcome| Accepted { run: outcome.run, reused: true }));
        });
        Box::pin(async move { Ok(result_receiver.recv().await.ok_or(StoreError::TaskExited)??) })
    }
}
