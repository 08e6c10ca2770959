//! Stores runs in PostgreSQL, which many machines can share.
//!
//! Each write is a single statement, so a suspended process holds no lock, and is idempotent, so it
//! can be retried after a database restart.

pub(crate) mod connection;
mod database;
pub(crate) mod heartbeat;
pub(crate) mod queue;
mod worker;

use std::time::SystemTime;

use async_trait::async_trait;
use blackboard_core::{RunId, Status, Usage};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use parking_lot::Mutex;
use serde_json::json;
use sqlx::Row as _;
use sqlx::postgres::PgRow;
use tokio::runtime::Handle;

pub use self::connection::parse_connect_options;
use self::connection::retry_transient;
use self::database::Database;
use self::heartbeat::{Heartbeat, is_alive};
pub use self::queue::{ClaimedJob, Queue};
use crate::backend::{Append, JobQueue, Lease, Query, RunStore, Tag};
use crate::error::{OpenError, StoreError};
use crate::hash_chain::{Head, Row};
use crate::inbox::CANCEL_LINE;
use crate::summary::{RunOwner, Summary};

macro_rules! select_summaries {
    ($clause:literal) => {
        concat!("SELECT *, ", is_alive!(), " AS is_alive FROM blackboard.runs ", $clause)
    };
}

macro_rules! with_records {
    ($change:literal) => {
        concat!(
            "WITH changed AS (",
            $change,
            " RETURNING number, inbox),
             added AS (INSERT INTO blackboard.records SELECT number, $1 + place, record, hash
                       FROM changed, unnest($2::text[], $3::bytea[]) WITH ORDINALITY AS new (record, hash, place))
             SELECT inbox FROM changed"
        )
    };
}

const CREATE_RUN_SQL: &str = with_records!(
    "INSERT INTO blackboard.runs (run, writer, status, rounds, usage, inputs, records, head, batch,
                                  answer, started, title, job, imported, inbox)
     VALUES ($4, CASE $6 WHEN 'running' THEN $5 END, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, '')
     ON CONFLICT (run) DO NOTHING"
);
const APPEND_RUN_SQL: &str = with_records!(
    "UPDATE blackboard.runs SET status = $6, rounds = $7, usage = $8, inputs = $9, records = $10,
         head = $11, batch = $12, answer = $13,
         writer = CASE $6 WHEN 'running' THEN writer END,
         ticket = CASE $6 WHEN 'running' THEN ticket END,
         inbox = replace(substr(inbox, $14::int + 1), CASE $6 WHEN 'running' THEN '' ELSE $15 END, '')
     WHERE run = $4 AND writer = $5 AND records = $1"
);

/// The PostgreSQL backend, which also provides the job queue.
pub struct Postgres {
    database: Database,
    heartbeat: Heartbeat,
    runtime: Handle,
    /// Lease releases in flight. They start in `drop`, which cannot await the database.
    releases: Mutex<Vec<Shared<BoxFuture<'static, ()>>>>,
}

impl Postgres {
    /// Connects to the database at `url` and applies pending migrations.
    pub async fn open(url: &str) -> Result<Self, OpenError> {
        let database = Box::pin(connection::connect_pool(url)).await?;
        Ok(Self {
            heartbeat: Heartbeat::new(database.clone()),
            database,
            runtime: Handle::current(),
            releases: Mutex::default(),
        })
    }

    /// Waits for pending releases, so that this process never sees a run it dropped as running.
    async fn wait_for_releases(&self) {
        let releases = self.releases.lock().clone();
        join_all(releases).await;
    }

    fn format_holder(&self, lease: &Lease) -> String {
        format!("{} {}", self.heartbeat.name, lease.token)
    }

    async fn fetch_summary(&self, run: &RunId) -> Result<Summary, StoreError> {
        self.wait_for_releases().await;
        let found = retry_transient(|| {
            sqlx::query(select_summaries!("WHERE run = $1"))
                .bind(&run.0)
                .try_map(parse_summary)
                .fetch_optional(&self.database)
        });
        found.await?.ok_or_else(|| StoreError::Deleted { run: run.clone() })
    }

    async fn append_rows(&self, lease: &Lease, append: &Append) -> sqlx::Result<Option<String>> {
        let Append { rows, summary, .. } = append;
        let previous_count = i64::from(rows[0].seq - 1);
        let sql = if previous_count == 0 { CREATE_RUN_SQL } else { APPEND_RUN_SQL };
        let query = sqlx::query_scalar(sql)
            .bind(previous_count)
            .bind(
                rows.iter()
                    .map(|row| str::from_utf8(&row.json).unwrap_or_default())
                    .collect::<Vec<_>>(),
            )
            .bind(rows.iter().map(|row| &row.hash[..]).collect::<Vec<_>>())
            .bind(&summary.run.0)
            .bind(self.format_holder(lease))
            .bind(json!(summary.status).as_str().map(str::to_owned))
            .bind(i64::from(summary.rounds))
            .bind(json!(summary.usage).to_string())
            .bind(&summary.inputs_hash)
            .bind(i64::from(summary.head.record_count))
            .bind(&summary.head.hash)
            .bind(&summary.owner.owner_key)
            .bind(summary.answer.replace('\0', " "));
        let query = match previous_count {
            0 => query
                .bind(humantime::format_rfc3339_millis(summary.started).to_string())
                .bind(summary.title.replace('\0', " "))
                .bind(&summary.owner.request_key)
                .bind(summary.is_imported),
            _ => query.bind(i64::from(append.consumed_chars)).bind(CANCEL_LINE),
        };
        if let Some(inbox) = query.fetch_optional(&self.database).await? {
            return Ok(Some(inbox));
        }
        // An earlier attempt may have been committed although its response was lost.
        let sql = "SELECT inbox FROM blackboard.runs
                   WHERE run = $1 AND head = $2 AND (writer = $3 OR status <> 'running')";
        sqlx::query_scalar(sql)
            .bind(&summary.run.0)
            .bind(&summary.head.hash)
            .bind(self.format_holder(lease))
            .fetch_optional(&self.database)
            .await
    }
}

#[async_trait]
impl RunStore for Postgres {
    /// The queue assigns a job to one worker at a time, so that worker preempts any other writer.
    async fn acquire(&self, lease: &Lease, record_count: u32) -> Result<(), StoreError> {
        let sql = concat!(
            "UPDATE blackboard.runs SET writer = $1 WHERE run = $2 AND records = $3 AND (writer = $1 OR CASE
                 WHEN $4::text IS NULL THEN NOT ",
            is_alive!(),
            " ELSE ticket = $4 AND EXISTS (SELECT FROM apalis.jobs WHERE id = $4 AND starts_with(lock_by, $5)) END)"
        );
        self.heartbeat.start().await?;
        self.wait_for_releases().await;
        if lease.job_id.is_none() {
            self.heartbeat.wait_for_liveness(Some(&lease.run.0), None).await?;
        }
        let query = || {
            sqlx::query(sql)
                .bind(self.format_holder(lease))
                .bind(&lease.run.0)
                .bind(i64::from(record_count))
        };
        let update = retry_transient(|| {
            query().bind(&lease.job_id).bind(&self.heartbeat.name).execute(&self.database)
        });
        match update.await?.rows_affected() {
            1 => Ok(()),
            _ if self.fetch_summary(&lease.run).await?.status == Status::Running => {
                Err(StoreError::AlreadyRunning { run: lease.run.clone() })
            }
            _ => Err(StoreError::LeaseLost { run: lease.run.clone() }),
        }
    }

    async fn append(&self, lease: &Lease, append: Append) -> Result<String, StoreError> {
        self.heartbeat.start().await?;
        retry_transient(|| self.append_rows(lease, &append))
            .await?
            .ok_or_else(|| StoreError::LeaseLost { run: lease.run.clone() })
    }

    async fn append_to_inbox(
        &self,
        run: &RunId,
        line: String,
        max_chars: u32,
        accepts_ended: bool,
    ) -> Result<bool, StoreError> {
        let sql = "UPDATE blackboard.runs SET inbox = inbox || CASE strpos(inbox, $1) WHEN 0 THEN $1 ELSE '' END
                   WHERE run = $2 AND (status = 'running' OR $4) AND length(inbox || $1) <= $3";
        let post = || {
            let query = sqlx::query(sql).bind(&line).bind(&run.0);
            query.bind(i64::from(max_chars)).bind(accepts_ended).execute(&self.database)
        };
        Ok(retry_transient(post).await?.rows_affected() > 0)
    }

    fn release(&self, lease: &Lease) {
        let sql = "UPDATE blackboard.runs SET writer = NULL WHERE run = $1 AND writer = $2";
        let database = self.database.clone();
        let run = lease.run.0.clone();
        let holder = self.format_holder(lease);
        let release = async move {
            let execute = || sqlx::query(sql).bind(&run).bind(&holder).execute(&database);
            if let Err(error) = retry_transient(execute).await {
                tracing::warn!(%error, "failed to release the lease");
            }
        };
        let release = release.boxed().shared();
        self.runtime.spawn(release.clone());
        let mut releases = self.releases.lock();
        releases.retain(|release| release.peek().is_none());
        releases.push(release);
    }

    async fn read_run(&self, run: &RunId, after: u32) -> Result<(Summary, Vec<Row>), StoreError> {
        // Records are immutable, so those up to the summary's count are consistent with it.
        let sql =
            "SELECT seq, record, hash FROM blackboard.records JOIN blackboard.runs USING (number)
                   WHERE run = $1 AND seq > $2 AND seq <= $3 ORDER BY seq";
        let summary = self.fetch_summary(run).await?;
        let [after, last_seq] = [after, summary.head.record_count].map(i64::from);
        if after >= last_seq {
            return Ok((summary, Vec::new()));
        }
        let rows = retry_transient(|| {
            sqlx::query_as(sql).bind(&run.0).bind(after).bind(last_seq).fetch_all(&self.database)
        });
        let to_row =
            |(seq, json, hash): (i64, String, _)| Row { seq: seq as u32, json: json.into(), hash };
        Ok((summary, rows.await?.into_iter().map(to_row).collect()))
    }

    async fn list_runs(&self, query: Query) -> Result<Vec<Summary>, StoreError> {
        self.wait_for_releases().await;
        let (sql, text, limit) = match query {
            Query::Newest(limit) => {
                (select_summaries!("ORDER BY number DESC LIMIT $2"), String::new(), limit)
            }
            Query::Page(page) => (
                select_summaries!(
                    "WHERE number < coalesce((SELECT number FROM blackboard.runs WHERE run = $1::text::json ->> 'before'), 1::bigint << 62)
                       AND coalesce((SELECT nullif($1::text::jsonb -> 'statuses', 'null')) ? status, true)
                       AND NOT EXISTS (SELECT FROM unnest(ARRAY(SELECT json_array_elements_text($1::text::json -> 'words'))) AS word
                                       WHERE strpos(lower(run || ' ' || title || ' ' || answer), word) = 0)
                     ORDER BY number DESC LIMIT $2"
                ),
                page.to_json(),
                page.limit,
            ),
            Query::Prefix(prefix) => (
                select_summaries!("WHERE run >= $1 AND run < $1 || '~' ORDER BY run LIMIT $2"),
                prefix,
                2,
            ),
            // `number + 0` prevents the planner from scanning all runs by the primary key.
            Query::Solved { inputs } => (
                select_summaries!(
                    "WHERE inputs = $1 AND status = 'solved' ORDER BY number + 0 DESC LIMIT $2"
                ),
                inputs,
                1,
            ),
            Query::ByRequestKey(key) => {
                (select_summaries!("WHERE job = $1 ORDER BY number + 0 DESC LIMIT $2"), key, 1)
            }
            Query::StartedBefore(time) => (
                select_summaries!("WHERE started < $1 ORDER BY number DESC LIMIT $2"),
                humantime::format_rfc3339_millis(time).to_string(),
                u32::MAX,
            ),
            Query::Unfinished(team) => {
                self.heartbeat.wait_for_liveness(None, Some(&team)).await?;
                (
                    select_summaries!(
                        "WHERE batch = $1 AND status = 'running' ORDER BY number + 0 DESC LIMIT $2"
                    ),
                    team,
                    u32::MAX,
                )
            }
        };
        retry_transient(|| {
            sqlx::query(sql)
                .bind(&text)
                .bind(i64::from(limit))
                .try_map(parse_summary)
                .fetch_all(&self.database)
        })
        .await
    }

    /// A queued run can be deleted; its job then becomes a no-op.
    async fn delete(&self, runs: Vec<RunId>) -> Result<(), StoreError> {
        let sql = concat!(
            "WITH busy AS (SELECT run FROM blackboard.runs WHERE run = ANY($1) AND writer IS NOT NULL AND ",
            is_alive!(),
            "), gone AS (DELETE FROM blackboard.runs WHERE run = ANY($1) AND NOT EXISTS (SELECT FROM busy)),
             untagged AS (DELETE FROM blackboard.tags WHERE run = ANY($1) AND NOT EXISTS (SELECT FROM busy))
             SELECT run FROM busy LIMIT 1"
        );
        self.wait_for_releases().await;
        let runs: Vec<_> = runs.iter().map(|run| run.0.as_str()).collect();
        let running_run =
            retry_transient(|| sqlx::query_scalar(sql).bind(&runs).fetch_optional(&self.database))
                .await?;
        running_run.map_or(Ok(()), |run| Err(StoreError::AlreadyRunning { run: RunId(run) }))
    }

    async fn get_batch_cost(&self, batch: String) -> Result<Usage, StoreError> {
        let sql = "SELECT coalesce(sum((used ->> 'input_tokens')::bigint + (used ->> 'output_tokens')::bigint), 0)::bigint,
                          coalesce(sum((used ->> 'cost_usd')::float8), 0)
                   FROM (SELECT usage::json AS used FROM blackboard.runs WHERE batch = $1) AS its";
        let (tokens, usd): (i64, f64) =
            retry_transient(|| sqlx::query_as(sql).bind(&batch).fetch_one(&self.database)).await?;
        Ok(Usage { input_tokens: tokens as u64, cost_usd: Some(usd), ..Usage::default() })
    }

    async fn finish_batch(&self, batch: String) -> Result<(), StoreError> {
        let sql = "UPDATE blackboard.runs SET batch = NULL WHERE batch = $1";
        retry_transient(|| sqlx::query(sql).bind(&batch).execute(&self.database)).await?;
        Ok(())
    }

    async fn add_tag(&self, kind: &'static str, key: String, run: RunId) -> Result<(), StoreError> {
        let sql = "INSERT INTO blackboard.tags VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let created = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let insert = || {
            sqlx::query(sql)
                .bind(kind)
                .bind(&key)
                .bind(&run.0)
                .bind(&created)
                .execute(&self.database)
        };
        retry_transient(insert).await.map(drop)
    }

    async fn list_tags(
        &self,
        kind: &'static str,
        name: Option<String>,
    ) -> Result<Vec<Tag>, StoreError> {
        let sql = "SELECT key, run, created FROM blackboard.tags WHERE kind = $1 AND ($2::text IS NULL OR $2 IN (key, run))";
        let parse_tag = |row: PgRow| {
            let created = humantime::parse_rfc3339(row.try_get(2)?)
                .map_err(|error| sqlx::Error::Decode(error.into()))?;
            Ok(Tag { key: row.try_get(0)?, run: RunId(row.try_get(1)?), created })
        };
        retry_transient(|| {
            sqlx::query(sql).bind(kind).bind(&name).try_map(parse_tag).fetch_all(&self.database)
        })
        .await
    }

    async fn delete_tags(&self, kind: &'static str, name: String) -> Result<(), StoreError> {
        let sql = "DELETE FROM blackboard.tags WHERE kind = $1 AND $2 IN (key, run)";
        retry_transient(|| sqlx::query(sql).bind(kind).bind(&name).execute(&self.database))
            .await
            .map(drop)
    }

    fn wait_for_change(&self, run: &RunId, record_count: u32) -> BoxFuture<'static, ()> {
        self.heartbeat.watch_run(&run.0, record_count).map(drop).boxed()
    }

    fn as_job_queue(&self) -> Option<&dyn JobQueue> {
        Some(self)
    }

    fn as_postgres(&self) -> Option<&Self> {
        Some(self)
    }
}

fn parse_summary(row: PgRow) -> sqlx::Result<Summary> {
    fn to_decode_error(error: impl std::error::Error + Send + Sync + 'static) -> sqlx::Error {
        sqlx::Error::Decode(error.into())
    }
    let get_text = |column: &str| row.try_get::<String, _>(column);
    let get_count = |column: &str| row.try_get::<i64, _>(column).map(|count| count as u32);
    Ok(Summary {
        run: RunId(get_text("run")?),
        status: match serde_json::from_value(get_text("status")?.into()).map_err(to_decode_error)? {
            Status::Running if !row.try_get::<bool, _>("is_alive")? => Status::Interrupted,
            status => status,
        },
        started: humantime::parse_rfc3339(&get_text("started")?).map_err(to_decode_error)?,
        title: get_text("title")?,
        answer: get_text("answer")?,
        rounds: get_count("rounds")?,
        usage: serde_json::from_str(&get_text("usage")?).map_err(to_decode_error)?,
        head: Head { record_count: get_count("records")?, hash: get_text("head")? },
        is_imported: row.try_get("imported")?,
        inbox: get_text("inbox")?,
        inputs_hash: row.try_get("inputs")?,
        owner: RunOwner { request_key: row.try_get("job")?, owner_key: row.try_get("batch")? },
    })
}
