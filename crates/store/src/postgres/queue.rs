//! Implements the job queue on apalis. A job holds a run id, and each team has its own queue.

use apalis_core::task::builder::TaskBuilder;
use apalis_core::task::status::Status;
use apalis_core::task::task_id::TaskId;
use apalis_core::worker::context::WorkerContext;
use apalis_postgres::queries::ResultPayload;
use apalis_postgres::{Config, PgTask, queries};
use async_trait::async_trait;
use blackboard_core::RunId;
use serde_json::Value;
use sqlx::PgConnection;
use ulid::Ulid;

use super::connection::{into_sqlx_error, retry_transient};
use super::database::Database;
use super::{CANCEL_LINE, Lease, Postgres};
use crate::backend::JobQueue;
use crate::error::StoreError;

/// The seconds without a heartbeat after which a worker's jobs are requeued.
const WORKER_TIMEOUT_SECONDS: u64 = 15;

/// A job that this process has claimed.
#[derive(Debug, Clone)]
pub struct ClaimedJob {
    /// The job id.
    pub id: String,
    /// The run to execute.
    pub run: RunId,
    /// The number of earlier attempts that failed or whose worker died.
    pub failure_count: usize,
}

/// This process's worker registration on one team's queue.
#[derive(Clone)]
pub struct Queue {
    database: Database,
    name: String,
    pub(super) worker: WorkerContext,
}

#[async_trait]
impl JobQueue for Postgres {
    async fn enqueue(&self, lease: &Lease, queue: &str) -> Result<(), StoreError> {
        let id = Ulid::generate();
        let push = || async {
            let mut transaction = self.database.begin_transaction().await?;
            let sql = "UPDATE blackboard.runs SET ticket = $1, writer = NULL WHERE run = $2 AND writer = $3";
            let update = sqlx::query(sql)
                .bind(id.to_string())
                .bind(&lease.run.0)
                .bind(self.format_holder(lease));
            if update.execute(&mut *transaction).await?.rows_affected() > 0 {
                let job = TaskBuilder::new(lease.run.0.clone().into_bytes())
                    .task_id(TaskId::from_ulid(id));
                queries::push_tasks(&mut *transaction, queue, vec![job.build()])
                    .await
                    .map_err(into_sqlx_error)?;
            }
            transaction.commit().await
        };
        retry_transient(push).await
    }

    async fn has_worker(&self, queue: &str) -> Result<bool, StoreError> {
        let sql = "SELECT EXISTS (SELECT FROM apalis.workers
                                  WHERE worker_type = $1 AND last_seen > now() - $2 * interval '1 second')";
        retry_transient(|| {
            sqlx::query_scalar(sql)
                .bind(queue)
                .bind(WORKER_TIMEOUT_SECONDS as f64)
                .fetch_one(&self.database)
        })
        .await
    }
}

impl Postgres {
    /// Registers this process as a worker on the queue `name`.
    pub async fn register_worker(&self, name: &str) -> Result<Queue, StoreError> {
        let worker = WorkerContext::new(&format!("{} {name}", self.heartbeat.name));
        let register = async |connection: &mut PgConnection| {
            queries::register_worker(connection, name, &worker, &Default::default(), "blackboard")
                .await?;
            queries::keep_alive(connection, name, &worker).await
        };
        self.database.run_queue_query(register).await?;
        Ok(Queue { database: self.database.clone(), name: name.to_owned(), worker })
    }

    /// Returns the ids in `runs` that a user has cancelled.
    pub async fn filter_cancelled_runs(&self, runs: &[String]) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT run FROM blackboard.runs WHERE run = ANY($1) AND strpos(inbox, $2) > 0";
        retry_transient(|| {
            sqlx::query_scalar(sql).bind(runs).bind(CANCEL_LINE).fetch_all(&self.database)
        })
        .await
    }

    /// Returns the number of pending jobs in queues that have no live worker.
    pub async fn count_unserved_jobs(&self) -> Result<i64, StoreError> {
        let sql = "SELECT count(*) FROM apalis.jobs WHERE status = 'Pending' AND job_type NOT IN (
                       SELECT worker_type FROM apalis.workers WHERE last_seen > now() - $1 * interval '1 second')";
        retry_transient(|| {
            sqlx::query_scalar(sql).bind(WORKER_TIMEOUT_SECONDS as f64).fetch_one(&self.database)
        })
        .await
    }
}

impl Queue {
    /// Sends this worker's heartbeat. If `should_reap`, also requeues the jobs of dead workers and
    /// deletes this worker's completed jobs.
    pub(super) async fn send_heartbeat(&self, should_reap: bool) -> sqlx::Result<()> {
        let send = async |connection: &mut PgConnection| {
            queries::keep_alive(connection, &self.name, &self.worker).await?;
            if should_reap {
                queries::reenqueue_orphaned(connection, &self.name, WORKER_TIMEOUT_SECONDS).await?;
                let sql = "DELETE FROM apalis.jobs WHERE lock_by = $1 AND status = 'Done'";
                sqlx::query(sql).bind(self.worker.name()).execute(connection).await?;
            }
            Ok(())
        };
        self.database.run_queue_query(send).await
    }

    /// Claims up to `max_count` jobs. After an error, jobs may have been claimed without being
    /// returned; `list_claimed_jobs` finds them.
    pub(super) async fn claim_jobs(&self, max_count: usize) -> sqlx::Result<Vec<ClaimedJob>> {
        let config = Config::default().queue(&self.name).batch_size(max_count);
        let fetch = async |connection: &mut PgConnection| {
            queries::fetch_next(connection, &config, &self.worker).await
        };
        let to_claimed_job = |job: PgTask| ClaimedJob {
            id: job.task_id().map(TaskId::to_string).unwrap_or_default(),
            run: RunId(String::from_utf8_lossy(&job.args).into()),
            failure_count: job.attempt(),
        };
        Ok(self.database.run_queue_query(fetch).await?.into_iter().map(to_claimed_job).collect())
    }

    /// Returns all jobs that the queue records as claimed by this worker.
    pub(super) async fn list_claimed_jobs(&self) -> sqlx::Result<Vec<ClaimedJob>> {
        let sql = "SELECT id, convert_from(job, 'UTF8'), attempts FROM apalis.jobs WHERE lock_by = $1 AND status = 'Queued'";
        let rows = sqlx::query_as(sql).bind(self.worker.name()).fetch_all(&self.database).await?;
        let to_claimed_job = |(id, run, attempts): (_, _, i32)| ClaimedJob {
            id,
            run: RunId(run),
            failure_count: attempts as usize,
        };
        Ok(rows.into_iter().map(to_claimed_job).collect())
    }

    /// Stores each of `results`, unless another worker has since claimed its job.
    pub(super) async fn store_results(&self, results: &[ResultPayload]) -> sqlx::Result<()> {
        let results: Vec<_> = results.iter().collect();
        let store = async |connection: &mut PgConnection| {
            queries::handle_results(connection, &results, self.worker.name()).await
        };
        self.database.run_queue_query(store).await.map(drop)
    }

    /// Requeues the jobs that this worker has claimed, without counting a failure.
    pub async fn release_jobs(&self) -> Result<(), StoreError> {
        let build_result = |job: ClaimedJob| ResultPayload {
            task_id: TaskId::from_string(&job.id),
            attempt: job.failure_count,
            status: Status::Pending,
            result: Ok(Value::Null),
        };
        let release = || async {
            let results: Vec<_> =
                self.list_claimed_jobs().await?.into_iter().map(build_result).collect();
            self.store_results(&results).await
        };
        retry_transient(release).await
    }
}
