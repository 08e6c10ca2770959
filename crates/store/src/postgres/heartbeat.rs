//! Runs a process's two background tasks: the heartbeat, and change polling for subscribers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::connection::retry_transient;
use super::database::Database;
use crate::error::StoreError;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A SQL condition: the row of `runs` is queued or has a live writer.
macro_rules! is_alive {
    () => {
        "(ticket IS NOT NULL OR EXISTS (SELECT FROM blackboard.writers
             WHERE name = split_part(writer, ' ', 1) AND seen > now() - interval '12 seconds'))"
    };
}

pub(super) use is_alive;

/// A run id, the subscriber's record count, and the sender that wakes the subscriber.
type Watch = (String, u32, oneshot::Sender<()>);

pub(super) struct Heartbeat {
    pub name: String,
    database: Database,
    /// Started at the first write.
    heartbeat_task: OnceCell<AbortOnDropHandle<()>>,
    watches: Arc<Mutex<Vec<Watch>>>,
    _poll_task: AbortOnDropHandle<()>,
}

impl Heartbeat {
    pub fn new(database: Database) -> Self {
        let name = uuid::Uuid::new_v4().simple().to_string();
        let watches = Arc::default();
        let _poll_task = AbortOnDropHandle::new(tokio::spawn(poll_changes(
            database.clone(),
            Arc::clone(&watches),
        )));
        Self { name, database, heartbeat_task: OnceCell::new(), watches, _poll_task }
    }

    /// Starts the heartbeat, which marks this process as alive, unless it is already running.
    pub async fn start(&self) -> Result<(), StoreError> {
        let start = async || {
            let database = self.database.clone();
            let name = self.name.clone();
            let sql = "DELETE FROM blackboard.writers WHERE seen < now() - interval '1 hour'";
            retry_transient(|| sqlx::query(sql).execute(&database)).await?;
            retry_transient(|| send_heartbeat(&database, &name)).await?;
            Ok(AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    tokio::time::sleep(HEARTBEAT_INTERVAL).await;
                    if let Err(error) = retry_transient(|| send_heartbeat(&database, &name)).await {
                        tracing::warn!(%error, "failed to send the writer heartbeat");
                    }
                }
            })))
        };
        self.heartbeat_task.get_or_try_init(start).await.map(drop)
    }

    /// Waits until every other writer of `run` or `batch` has sent a new heartbeat or timed out.
    pub async fn wait_for_liveness(
        &self,
        run: Option<&str>,
        batch: Option<&str>,
    ) -> Result<(), StoreError> {
        let sql = concat!(
            "SELECT name, seen::text FROM blackboard.writers WHERE name <> $3 AND name IN (
                 SELECT split_part(writer, ' ', 1) FROM blackboard.runs
                 WHERE (run = $1 OR batch = $2) AND ticket IS NULL AND ",
            is_alive!(),
            ")"
        );
        let fetch_heartbeats = || {
            retry_transient(|| {
                sqlx::query_as(sql).bind(run).bind(batch).bind(&self.name).fetch_all(&self.database)
            })
        };
        let mut unconfirmed: Vec<(String, String)> = fetch_heartbeats().await?;
        while !unconfirmed.is_empty() {
            tokio::time::sleep(POLL_INTERVAL).await;
            let current = fetch_heartbeats().await?;
            unconfirmed.retain(|heartbeat| current.contains(heartbeat));
        }
        Ok(())
    }

    pub fn watch_run(&self, run: &str, record_count: u32) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.watches.lock().push((run.to_owned(), record_count, sender));
        receiver
    }
}

async fn send_heartbeat(database: &Database, name: &str) -> sqlx::Result<()> {
    let sql = "INSERT INTO blackboard.writers VALUES ($1, now()) ON CONFLICT (name) DO UPDATE SET seen = now()";
    sqlx::query(sql).bind(name).execute(database).await.map(drop)
}

/// Polls for all subscribers with one query. NOTIFY would serialize the commits of all writers.
async fn poll_changes(database: Database, watches: Arc<Mutex<Vec<Watch>>>) {
    let sql = concat!(
        "SELECT run, records FROM blackboard.runs WHERE run = ANY($1) AND status = 'running' AND ",
        is_alive!()
    );
    let mut active_watches: Vec<Watch> = Vec::new();
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        active_watches.append(&mut watches.lock());
        active_watches.retain(|(.., sender)| !sender.is_closed());
        if active_watches.is_empty() {
            continue;
        }
        let runs: Vec<_> = active_watches.iter().map(|(run, ..)| run.as_str()).collect();
        let record_counts =
            retry_transient(|| sqlx::query_as(sql).bind(&runs).fetch_all(&database)).await;
        if let Err(error) = &record_counts {
            tracing::warn!(%error, "failed to poll runs for changes");
        }
        let record_counts: HashMap<String, i64> = record_counts.into_iter().flatten().collect();
        // Dropping a watch wakes its subscriber.
        active_watches.retain(|(run, known_count, _)| {
            record_counts.get(run).is_some_and(|count| *count <= i64::from(*known_count))
        });
    }
}
