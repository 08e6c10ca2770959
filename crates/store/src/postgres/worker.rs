//! Runs jobs on apalis's worker runtime.
//!
//! apalis's stock PostgreSQL backend stops its worker at the first database error, and claims jobs
//! without regard to free capacity. `QueueConsumer` uses the same queries without those properties.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use apalis_codec::json::JsonCodec;
use apalis_core::backend::finalize::Ephemeral;
use apalis_core::backend::persistence::{Persisted, Persistence, TaskEvent, TaskPersistLayer};
use apalis_core::backend::{Backend, BackendConfig};
use apalis_core::error::BoxDynError;
use apalis_core::task::Task;
use apalis_core::task::builder::TaskBuilder;
use apalis_core::task::status::Status;
use apalis_core::task::task_id::TaskId;
use apalis_core::worker::builder::WorkerBuilder;
use apalis_core::worker::context::WorkerContext;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, Interval, MissedTickBehavior, sleep, timeout};

use super::queue::{ClaimedJob, Queue};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// The timeout of one queue operation. Heartbeats wait for it.
const OPERATION_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a worker's own heartbeats must have succeeded before it requeues the jobs of expired
/// workers. After a database outage, every worker's heartbeat is stale.
const MIN_HEALTHY_DURATION: Duration = Duration::from_secs(5);

impl Queue {
    /// Calls `execute_job` for each job until this future is dropped. An error requeues the job and
    /// counts as a failure. `acquire_permits` returns a permit for each job that may start now.
    pub async fn run_worker<P, F>(
        &self,
        acquire_permits: impl Fn() -> Vec<P> + Send + Sync + 'static,
        execute_job: impl Fn(ClaimedJob, Option<P>) -> F + Send + Clone + 'static,
    ) where
        P: Send + 'static,
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        let now = Instant::now();
        let state = ConsumerState {
            claimed_ids: HashSet::new(),
            needs_resync: false,
            healthy_since: now,
            last_heartbeat: now,
        };
        let consumer = QueueConsumer {
            queue: self.clone(),
            acquire_permits: Arc::new(acquire_permits),
            state: Arc::new(Mutex::new(state)),
        };
        let mut poll_timer = tokio::time::interval(POLL_INTERVAL);
        poll_timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let backend = QueueBackend { persisted: Persisted::new(consumer), poll_timer };
        let handler = move |(job, permit): (ClaimedJob, Option<P>)| {
            let attempt = execute_job(job, permit);
            async { attempt.await.map_err(BoxDynError::from) }
        };
        let worker = WorkerBuilder::new(self.worker.name()).backend(backend).build(handler);
        if let Err(error) = worker.run().await {
            tracing::error!(%error, "the worker stopped");
        }
    }
}

struct QueueConsumer<P> {
    queue: Queue,
    acquire_permits: Arc<dyn Fn() -> Vec<P> + Send + Sync>,
    state: Arc<Mutex<ConsumerState>>,
}

struct ConsumerState {
    /// The jobs that are executing. apalis never claims while it stores results, so a job that is
    /// requeued has left this set before it can be claimed again.
    claimed_ids: HashSet<String>,
    /// Whether the last claim failed, in which case it may still have committed.
    needs_resync: bool,
    healthy_since: Instant,
    last_heartbeat: Instant,
}

impl<P> Clone for QueueConsumer<P> {
    fn clone(&self) -> Self {
        Self {
            queue: self.queue.clone(),
            acquire_permits: self.acquire_permits.clone(),
            state: self.state.clone(),
        }
    }
}

/// Returns the output of `operation`, or logs its error or timeout and returns `None`.
async fn try_operation<T>(
    name: &str,
    operation: impl Future<Output = sqlx::Result<T>>,
) -> Option<T> {
    let result =
        timeout(OPERATION_TIMEOUT, operation).await.unwrap_or(Err(sqlx::Error::PoolTimedOut));
    result.inspect_err(|error| tracing::warn!(%error, "failed to {name}")).ok()
}

impl<P: Send + 'static> Persistence for QueueConsumer<P> {
    type Compact = (ClaimedJob, Option<P>);
    type Response = Value;
    type Error = Infallible;

    /// `Postgres::register_worker` has registered the worker, so this only refreshes it.
    async fn register(&mut self, worker: &WorkerContext) -> Result<(), Infallible> {
        self.heartbeat(worker).await
    }

    async fn heartbeat(&mut self, _: &WorkerContext) -> Result<(), Infallible> {
        let should_reap = {
            let mut state = self.state.lock();
            if state.last_heartbeat.elapsed() > HEARTBEAT_INTERVAL + OPERATION_TIMEOUT {
                state.healthy_since = Instant::now();
            }
            state.healthy_since.elapsed() >= MIN_HEALTHY_DURATION
        };
        match try_operation("send the worker heartbeat", self.queue.send_heartbeat(should_reap))
            .await
        {
            Some(()) => self.state.lock().last_heartbeat = Instant::now(),
            None => self.state.lock().healthy_since = Instant::now(),
        }
        Ok(())
    }

    async fn fetch_next(
        &mut self,
        _: &WorkerContext,
    ) -> Result<Vec<Task<Self::Compact>>, Infallible> {
        let mut permits = (self.acquire_permits)();
        let needs_resync = self.state.lock().needs_resync;
        let jobs = match permits.len() {
            0 => return Ok(Vec::new()),
            _ if needs_resync => {
                try_operation("list claimed jobs", self.queue.list_claimed_jobs()).await
            }
            count => try_operation("claim jobs", self.queue.claim_jobs(count)).await,
        };
        let mut state = self.state.lock();
        state.needs_resync = jobs.is_none();
        let new_jobs =
            jobs.into_iter().flatten().filter(|job| state.claimed_ids.insert(job.id.clone()));
        let build_task = |job: ClaimedJob| {
            let (id, failure_count) = (TaskId::from_string(&job.id), job.failure_count);
            TaskBuilder::new((job, permits.pop())).task_id(id).attempt(failure_count).build()
        };
        Ok(new_jobs.map(build_task).collect())
    }

    async fn handle_events(
        &mut self,
        events: Vec<TaskEvent<Value>>,
        _: &WorkerContext,
    ) -> Result<(), Infallible> {
        let mut results = Vec::new();
        for event in events {
            let TaskEvent::Complete(mut result) = event else { continue };
            if let Err(error) = &mut result.result {
                // PostgreSQL rejects NUL in JSON.
                *error = error.replace('\0', " ");
                result.status = Status::Pending;
            }
            results.push(result);
        }
        while try_operation("store job results", self.queue.store_results(&results)).await.is_none()
        {
            sleep(HEARTBEAT_INTERVAL).await;
        }
        let mut state = self.state.lock();
        for result in results {
            state.claimed_ids.remove(&result.task_id.to_string());
        }
        Ok(())
    }

    /// `Queue::release_jobs` requeues every claimed job at shutdown, started or not.
    async fn reenqueue_abandoned(
        &mut self,
        _: Vec<Task<Self::Compact>>,
        _: &WorkerContext,
    ) -> Result<u64, Infallible> {
        Ok(0)
    }

    /// `QueueBackend` is not a sink: `JobQueue::enqueue` pushes a job in the transaction of its run.
    async fn push_tasks(&mut self, _: Vec<Task<Self::Compact>>) -> Result<(), Infallible> {
        Ok(())
    }
}

struct QueueBackend<P: Send + 'static> {
    persisted: Persisted<QueueConsumer<P>>,
    poll_timer: Interval,
}

impl<P: Send + 'static> Unpin for QueueBackend<P> {}

impl<P: Send + 'static> Backend for QueueBackend<P> {
    type Task = Task<(ClaimedJob, Option<P>)>;
    type Error = Infallible;

    fn poll_ready(
        &mut self,
        context: &mut Context<'_>,
        worker: &WorkerContext,
    ) -> Poll<Result<(), Infallible>> {
        // Each tick wakes the worker, which then claims jobs.
        while self.poll_timer.poll_tick(context).is_ready() {}
        self.persisted.poll_ready(context, worker, HEARTBEAT_INTERVAL)
    }

    fn poll_next(
        &mut self,
        context: &mut Context<'_>,
        worker: &WorkerContext,
    ) -> Poll<Option<Result<Self::Task, Infallible>>> {
        self.persisted.poll_next(context, worker)
    }

    fn poll_close(
        &mut self,
        context: &mut Context<'_>,
        worker: &WorkerContext,
    ) -> Poll<Result<(), Infallible>> {
        self.persisted.poll_close(context, worker)
    }
}

impl<P: Send + 'static> BackendConfig for QueueBackend<P> {
    type Args = (ClaimedJob, Option<P>);
    type Id = TaskId;
    type Kind = Ephemeral;
    type Config = ();
    type Layer = TaskPersistLayer<JsonCodec<Value>, Value>;

    fn config(&self) -> &() {
        &()
    }

    fn middleware(&mut self, _: &mut WorkerContext) -> Self::Layer {
        self.persisted.layer(JsonCodec::default(), 1024).persist_results(true)
    }
}
