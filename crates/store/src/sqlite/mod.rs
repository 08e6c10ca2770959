//! Stores runs in a SQLite file.

pub(crate) mod connection_thread;
mod error;
pub(crate) mod open;
pub(crate) mod writer_lock;

use std::path::Path;
use std::time::SystemTime;

use async_trait::async_trait;
use blackboard_core::{RunId, Status, Usage};
use rusqlite::types::{FromSqlError, Value};
use rusqlite::{Connection, OptionalExtension, params, params_from_iter};
use serde_json::json;

use self::connection_thread::ConnectionThread;
use self::error::OperationError;
use self::writer_lock::WriterLocks;
use crate::backend::{Append, Lease, Query, RunStore, Tag};
use crate::error::StoreError;
use crate::hash_chain::{Head, Row};
use crate::inbox::CANCEL_LINE;
use crate::summary::{RunOwner, Summary};

pub(super) struct Sqlite(ConnectionThread);

impl Sqlite {
    pub async fn open(path: &Path) -> Result<Self, StoreError> {
        ConnectionThread::start(path).await.map(Self)
    }
}

#[async_trait]
impl RunStore for Sqlite {
    async fn acquire(&self, lease: &Lease, record_count: u32) -> Result<(), StoreError> {
        let lease = lease.clone();
        self.0
            .run_write(move |database, writers| {
                ensure_not_running(database, writers, &lease.run)?;
                let sql = "UPDATE runs SET writer = ? WHERE run = ? AND records = ?";
                let holder = writers.register_holder(&lease)?;
                match database.execute(sql, params![holder, lease.run.0, record_count])? {
                    0 => Err(StoreError::LeaseLost { run: lease.run }.into()),
                    _ => Ok(()),
                }
            })
            .await
    }

    async fn append(&self, lease: &Lease, append: Append) -> Result<String, StoreError> {
        let lease = lease.clone();
        self.0
            .run_write(move |database, writers| {
                append_rows(database, &writers.register_holder(&lease)?, &append)
            })
            .await
    }

    async fn append_to_inbox(
        &self,
        run: &RunId,
        line: String,
        max_chars: u32,
        accepts_ended: bool,
    ) -> Result<bool, StoreError> {
        let sql = "UPDATE runs SET inbox = inbox || ?1
                   WHERE run = ?2 AND (status = 'running' OR ?4) AND length(inbox || ?1) <= ?3";
        let run = run.clone();
        self.0
            .run_write(move |database, _| {
                let row_count = database.execute(sql, (line, run.0, max_chars, accepts_ended))?;
                Ok(row_count > 0)
            })
            .await
    }

    fn release(&self, lease: &Lease) {
        let lease = lease.clone();
        drop(self.0.run_write(move |database, writers| {
            let sql = "UPDATE runs SET writer = NULL WHERE run = ? AND writer = ?";
            database.execute(sql, params![lease.run.0, writers.register_holder(&lease)?])?;
            Ok(())
        }));
    }

    async fn read_run(&self, run: &RunId, after: u32) -> Result<(Summary, Vec<Row>), StoreError> {
        let run = run.clone();
        self.0.run_read(move |database, writers| {
            let snapshot = database.unchecked_transaction()?;
            let values = vec![run.0.clone().into()];
            let summary = query_summaries(&snapshot, writers, "WHERE run = ?", values)?.pop();
            let sql = "SELECT seq, CAST(record AS BLOB), CAST(hash AS BLOB)
                       FROM records JOIN runs USING (number) WHERE run = ? AND seq > ? ORDER BY seq";
            let mut rows = snapshot.prepare_cached(sql)?;
            let rows = rows.query_map((&run.0, after), |row| {
                Ok(Row { seq: row.get(0)?, json: row.get(1)?, hash: row.get(2)? })
            })?;
            let summary = summary.ok_or_else(|| StoreError::Deleted { run: run.clone() })?;
            Ok((summary, rows.collect::<Result<_, _>>()?))
        }).await
    }

    async fn list_runs(&self, query: Query) -> Result<Vec<Summary>, StoreError> {
        let (clause, values): (_, Vec<Value>) = match query {
            Query::Newest(limit) => ("ORDER BY number DESC LIMIT ?", vec![limit.into()]),
            Query::Page(page) => (
                "WHERE number < coalesce((SELECT number FROM runs WHERE run = ?1 ->> 'before'), 1 << 62)
                   AND (?1 ->> 'statuses' IS NULL OR status IN (SELECT value FROM json_each(?1, '$.statuses')))
                   AND NOT EXISTS (SELECT 1 FROM json_each(?1, '$.words')
                                   WHERE NOT instr(lower(run || ' ' || title || ' ' || answer), value))
                 ORDER BY number DESC LIMIT ?2",
                vec![page.to_json().into(), page.limit.into()],
            ),
            Query::Prefix(prefix) => {
                ("WHERE run >= ?1 AND run < ?1 || '~' LIMIT 2", vec![prefix.into()])
            }
            Query::Solved { inputs } => (
                "WHERE inputs = ? AND status = 'solved' ORDER BY number DESC LIMIT 1",
                vec![inputs.into()],
            ),
            Query::ByRequestKey(key) => {
                ("WHERE job = ? ORDER BY number DESC LIMIT 1", vec![key.into()])
            }
            Query::StartedBefore(time) => (
                "WHERE started < ? ORDER BY number DESC",
                vec![humantime::format_rfc3339_millis(time).to_string().into()],
            ),
            Query::Unfinished(team) => {
                ("WHERE batch = ? AND status = 'running' ORDER BY number DESC", vec![team.into()])
            }
        };
        self.0
            .run_read(move |database, writers| query_summaries(database, writers, clause, values))
            .await
    }

    async fn delete(&self, runs: Vec<RunId>) -> Result<(), StoreError> {
        let deleted = self.0.run_write(move |database, writers| {
            for run in runs {
                ensure_not_running(database, writers, &run)?;
                database.prepare_cached("DELETE FROM runs WHERE run = ?")?.execute([&run.0])?;
                database.prepare_cached("DELETE FROM tags WHERE run = ?")?.execute([run.0])?;
            }
            Ok(())
        });
        deleted.await?;
        // The write-ahead log still contains the deleted text.
        let sql = "PRAGMA wal_checkpoint(TRUNCATE)";
        self.0.run_read(move |database, _| Ok(database.query_row(sql, [], |_| Ok(()))?)).await
    }

    async fn get_batch_cost(&self, batch: String) -> Result<Usage, StoreError> {
        let sql = "SELECT total((usage ->> 'input_tokens') + (usage ->> 'output_tokens')),
                       total(usage ->> 'cost_usd') FROM runs WHERE batch = ?";
        self.0
            .run_read(move |database, _| {
                let (tokens, usd) =
                    database.query_row(sql, [batch], |row| <(f64, f64)>::try_from(row))?;
                Ok(Usage { input_tokens: tokens as u64, cost_usd: Some(usd), ..Usage::default() })
            })
            .await
    }

    async fn finish_batch(&self, batch: String) -> Result<(), StoreError> {
        let sql = "UPDATE runs SET batch = NULL WHERE batch = ?";
        self.0.run_write(move |database, _| Ok(database.execute(sql, [batch]).map(drop)?)).await
    }

    async fn add_tag(&self, kind: &'static str, key: String, run: RunId) -> Result<(), StoreError> {
        let created = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let (sql, values) =
            ("INSERT OR IGNORE INTO tags VALUES (?, ?, ?, ?)", (kind, key, run.0, created));
        self.0.run_write(move |database, _| Ok(database.execute(sql, values).map(drop)?)).await
    }

    async fn list_tags(
        &self,
        kind: &'static str,
        name: Option<String>,
    ) -> Result<Vec<Tag>, StoreError> {
        let sql = "SELECT key, run, created FROM tags WHERE kind = ?1 AND (?2 IS NULL OR ?2 IN (key, run))";
        let parse_tag = |row: &rusqlite::Row| {
            let created =
                humantime::parse_rfc3339(&row.get::<_, String>(2)?).map_err(FromSqlError::other)?;
            Ok(Tag { key: row.get(0)?, run: RunId(row.get(1)?), created })
        };
        self.0
            .run_read(move |database, _| {
                Ok(database
                    .prepare_cached(sql)?
                    .query_map((kind, name), parse_tag)?
                    .collect::<Result<_, _>>()?)
            })
            .await
    }

    async fn delete_tags(&self, kind: &'static str, name: String) -> Result<(), StoreError> {
        let sql = "DELETE FROM tags WHERE kind = ? AND ? IN (key, run)";
        self.0
            .run_write(move |database, _| Ok(database.execute(sql, (kind, name)).map(drop)?))
            .await
    }

    fn get_file_path(&self) -> Option<&Path> {
        Some(&self.0.path)
    }
}

fn append_rows(
    database: &Connection,
    holder: &str,
    append: &Append,
) -> Result<String, OperationError> {
    let Append { rows, summary, .. } = append;
    let previous_count = rows[0].seq - 1;
    if previous_count == 0 {
        let sql = "INSERT INTO runs VALUES (NULL, ?, ?, ?, '', 0, '', NULL, ?, NULL, 0, '', ?, '', ?, '')";
        let started = humantime::format_rfc3339_millis(summary.started).to_string();
        database.prepare_cached(sql)?.execute(params![
            summary.run.0,
            started,
            summary.title,
            summary.owner.request_key,
            holder,
            summary.is_imported
        ])?;
    }
    let sql = "UPDATE runs SET status = ?1, rounds = ?2, usage = ?3, inputs = ?4, records = ?5,
                   head = ?6, batch = ?10, answer = ?13, writer = iif(?1 = 'running', writer, NULL),
                   inbox = replace(substr(inbox, ?11 + 1), iif(?1 = 'running', '', ?12), '')
               WHERE run = ?7 AND writer = ?8 AND records = ?9 RETURNING number, inbox";
    let status = json!(summary.status);
    let usage = json!(summary.usage).to_string();
    let values = params![
        status.as_str(),
        summary.rounds,
        usage,
        summary.inputs_hash,
        summary.head.record_count,
        summary.head.hash,
        summary.run.0,
        holder,
        previous_count,
        summary.owner.owner_key,
        append.consumed_chars,
        CANCEL_LINE,
        summary.answer
    ];
    let found = database.prepare_cached(sql)?.query_row(values, |row| row.try_into()).optional()?;
    let (number, inbox): (i64, String) =
        found.ok_or_else(|| StoreError::LeaseLost { run: summary.run.clone() })?;
    let mut insert =
        database.prepare_cached("INSERT INTO records VALUES (?, ?, CAST(? AS TEXT), ?)")?;
    for Row { seq, json, hash } in rows {
        insert.execute(params![number, seq, json, hash])?;
    }
    Ok(inbox)
}

fn query_summaries(
    database: &Connection,
    writers: &WriterLocks,
    clause: &str,
    values: Vec<Value>,
) -> Result<Vec<Summary>, OperationError> {
    let sql = format!("SELECT * FROM runs {clause}");
    let parse_summary = |row: &rusqlite::Row| {
        let get_text = |column: &str| row.get::<_, String>(column);
        let holder = row.get::<_, Option<String>>("writer")?;
        let is_alive = holder.is_some_and(|holder| writers.is_alive(&holder));
        Ok(Summary {
            run: RunId(get_text("run")?),
            status: match serde_json::from_value(get_text("status")?.into())
                .map_err(FromSqlError::other)?
            {
                Status::Running if !is_alive => Status::Interrupted,
                status => status,
            },
            started: humantime::parse_rfc3339(&get_text("started")?)
                .map_err(FromSqlError::other)?,
            title: get_text("title")?,
            answer: get_text("answer")?,
            rounds: row.get("rounds")?,
            usage: serde_json::from_str(&get_text("usage")?).map_err(FromSqlError::other)?,
            head: Head { record_count: row.get("records")?, hash: get_text("head")? },
            is_imported: row.get("imported")?,
            inbox: get_text("inbox")?,
            inputs_hash: row.get("inputs")?,
            owner: RunOwner { request_key: row.get("job")?, owner_key: row.get("batch")? },
        })
    };
    Ok(database
        .prepare_cached(&sql)?
        .query_map(params_from_iter(values), parse_summary)?
        .collect::<Result<_, _>>()?)
}

fn ensure_not_running(
    database: &Connection,
    writers: &WriterLocks,
    run: &RunId,
) -> Result<(), OperationError> {
    let mut writer = database.prepare_cached("SELECT writer FROM runs WHERE run = ?")?;
    let writer = writer.query_row([&run.0], |row| row.get::<_, Option<String>>(0)).optional()?;
    if writer
        .ok_or_else(|| StoreError::Deleted { run: run.clone() })?
        .is_some_and(|holder| writers.is_alive(&holder))
    {
        return Err(StoreError::AlreadyRunning { run: run.clone() }.into());
    }
    Ok(())
}
