//! Defines the interface of a storage backend.

use std::path::Path;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use blackboard_core::{RunId, Status, Usage};
use futures::future::BoxFuture;

use crate::error::StoreError;
use crate::hash_chain::Row;
use crate::summary::Summary;

/// A claim to be the exclusive writer of a run.
#[derive(Debug, Clone)]
pub struct Lease {
    /// The leased run.
    pub run: RunId,
    /// A random token that distinguishes the leases of one process.
    pub token: String,
    /// For a worker, the id of the queue job that assigned it the run.
    pub job_id: Option<String>,
}

impl Lease {
    /// Creates a lease on `run` with a random token and no job id.
    pub fn new(run: RunId) -> Self {
        Self { run, token: format!("{:x}", fastrand::u64(..)), job_id: None }
    }
}

/// Selects the runs to list. Results are ordered newest first.
pub enum Query {
    /// The newest runs, up to this limit.
    Newest(u32),
    /// One page of the runs that match a filter.
    Page(PageQuery),
    /// Runs whose id has this prefix: at most two, enough to detect an ambiguous prefix.
    Prefix(String),
    /// The newest solved run with the same inputs.
    Solved {
        /// The hash of the run's inputs.
        inputs: String,
    },
    /// The newest run with this request key.
    ByRequestKey(String),
    /// Runs that started before this time.
    StartedBefore(SystemTime),
    /// Runs of the served team with this owner key that have not ended.
    Unfinished(String),
}

/// A page of runs, newest first.
#[derive(Debug, Clone, Default)]
pub struct PageQuery {
    /// The maximum number of runs.
    pub limit: u32,
    /// Only runs created before this run.
    pub before: Option<RunId>,
    /// Only runs whose id, title or answer has each word of this text, in any ASCII letter case.
    pub search: String,
    /// Only runs that may have this status. A crashed run is stored as running, so for `running`
    /// and `interrupted` the caller must filter the result.
    pub status: Option<Status>,
}

impl PageQuery {
    /// Encodes the filter as one JSON parameter for SQL.
    pub(crate) fn to_json(&self) -> String {
        let statuses = match self.status {
            Some(Status::Interrupted) => Some(vec![Status::Interrupted, Status::Running]),
            status => status.map(|status| vec![status]),
        };
        let search = self.search.to_ascii_lowercase().replace('\0', " ");
        let words: Vec<_> = search.split_whitespace().collect();
        serde_json::json!({"before": self.before, "words": words, "statuses": statuses}).to_string()
    }
}

/// A keyed reference to a run, outside its ledger. It is deleted with the run.
#[derive(Debug, Clone)]
pub struct Tag {
    /// The key, which is unique within the tag's kind.
    pub key: String,
    /// The run, which need not exist yet.
    pub run: RunId,
    /// The time at which the tag was added.
    pub created: SystemTime,
}

/// Rows to append to a run, and its summary after them.
pub struct Append {
    /// Never empty. The row with `seq` 1 creates the run.
    pub rows: Vec<Row>,
    /// The run's summary after `rows`.
    pub summary: Summary,
    /// The number of characters to remove from the front of the inbox, which `rows` have applied.
    pub consumed_chars: u32,
}

/// A storage backend. Each write is atomic, and durable when it returns.
#[async_trait]
pub trait RunStore: Send + Sync {
    /// Acquires `lease`. Fails if the run has a live writer or does not have `record_count`
    /// records.
    async fn acquire(&self, lease: &Lease, record_count: u32) -> Result<(), StoreError>;

    /// Appends rows if `lease` is held and they follow the run's last row, and returns the inbox. A
    /// status other than `running` releases the lease and removes any `CANCEL` from the inbox.
    async fn append(&self, lease: &Lease, append: Append) -> Result<String, StoreError>;

    /// Appends `line` to the inbox of `run`. Returns false if the inbox would exceed `max_chars`,
    /// or if the run has ended and `accepts_ended` is false.
    async fn append_to_inbox(
        &self,
        run: &RunId,
        line: String,
        max_chars: u32,
        accepts_ended: bool,
    ) -> Result<bool, StoreError>;

    /// Releases `lease` without waiting for the write.
    fn release(&self, lease: &Lease);

    /// Returns a consistent snapshot of `run`: its summary and the rows with `seq` above `after`.
    async fn read_run(&self, run: &RunId, after: u32) -> Result<(Summary, Vec<Row>), StoreError>;

    /// Lists the runs that match `query`. A run whose writer is dead is reported as interrupted.
    async fn list_runs(&self, query: Query) -> Result<Vec<Summary>, StoreError>;

    /// Deletes all of `runs`, or none if any is running.
    async fn delete(&self, runs: Vec<RunId>) -> Result<(), StoreError>;

    /// Returns the total tokens and cost in USD of the unfinished `batch`.
    async fn get_batch_cost(&self, batch: String) -> Result<Usage, StoreError>;

    /// Marks `batch` as finished by clearing its key from its runs.
    async fn finish_batch(&self, batch: String) -> Result<(), StoreError>;

    /// Adds a tag of `kind` for `run`, unless its `key` exists.
    async fn add_tag(&self, kind: &'static str, key: String, run: RunId) -> Result<(), StoreError>;

    /// Lists the tags of `kind`: all of them, or those whose key or run is `name`.
    async fn list_tags(
        &self,
        kind: &'static str,
        name: Option<String>,
    ) -> Result<Vec<Tag>, StoreError>;

    /// Deletes the tags of `kind` whose key or run is `name`.
    async fn delete_tags(&self, kind: &'static str, name: String) -> Result<(), StoreError>;

    /// Returns the path of the database file, which a run must not read as a source.
    fn get_file_path(&self) -> Option<&Path> {
        None
    }

    /// Waits until another process may have ended the run or appended beyond `record_count`
    /// records.
    fn wait_for_change(&self, _run: &RunId, _record_count: u32) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(Duration::from_millis(300)))
    }

    /// Returns the job queue, if this backend has one.
    fn as_job_queue(&self) -> Option<&dyn JobQueue> {
        None
    }

    /// Returns this backend as a PostgreSQL store, if it is one. Workers claim jobs through it.
    #[cfg(feature = "postgres")]
    fn as_postgres(&self) -> Option<&super::postgres::Postgres> {
        None
    }
}

/// The producer side of the named queues from which workers claim runs.
#[async_trait]
pub trait JobQueue: Send + Sync {
    /// Releases `lease` and adds its run to `queue` for a worker to claim.
    async fn enqueue(&self, lease: &Lease, queue: &str) -> Result<(), StoreError>;

    /// Returns whether a live worker consumes `queue`.
    async fn has_worker(&self, queue: &str) -> Result<bool, StoreError>;
}
