//! Exports and imports runs as one JSON line each, preserving their hash chains.

use std::time::SystemTime;

use blackboard_core::{BadInput, Event, RunId};
use blackboard_store::{Append, FORMAT_VERSION, Head, Lease, Query, RunOwner, StoreError, Summary};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::store::Store;
use super::stored_run::Ledger;
use crate::error::Error;

/// Maximum JSON nesting depth of an imported record. Exceeds any that a model reply can produce.
const MAX_DEPTH: usize = 256;

#[derive(Serialize, Deserialize)]
struct ExportedRun {
    format: i64,
    run: RunId,
    #[serde(with = "blackboard_core::rfc3339")]
    started: SystemTime,
    head: String,
    /// Stored as strings, so that tools that reformat JSON cannot change the hashed bytes.
    records: Vec<String>,
}

impl Store {
    /// Returns the run `name` as one JSON value, which [`import`](Self::import_run) accepts.
    pub async fn export(&self, name: &str) -> Result<serde_json::Value, Error> {
        let (summary, rows) = self.0.read_run(&self.resolve_run_id(name).await?, 0).await?;
        blackboard_store::check_hash_chain(&summary, &rows)
            .map_err(|reason| StoreError::Damaged { run: summary.run.clone(), reason })?;
        let records =
            rows.into_iter().map(|row| String::from_utf8_lossy(&row.json).into()).collect();
        let Summary { run, started, head, .. } = summary;
        Ok(json!(ExportedRun { format: FORMAT_VERSION, run, started, head: head.hash, records }))
    }

    /// Imports an exported run. Returns its id and whether it is new to this store. An imported run
    /// is never reused, and its stored team, servers and paths are never used.
    pub async fn import(&self, json: &str) -> Result<(RunId, bool), Error> {
        let build_error = |cause: String| BadInput::new(cause, "pass a line written by `export`");
        let exported: ExportedRun = serde_json::from_str(json)
            .map_err(|error| build_error(format!("the input is not an exported run: {error}")))?;
        if exported.format > FORMAT_VERSION {
            return Err(StoreError::UnsupportedFormat { format: exported.format }.into());
        }
        let is_valid_id = exported.run.0.len() == 32
            && exported.run.0.bytes().all(|byte| b"0123456789abcdef".contains(&byte));
        if !is_valid_id {
            let cause =
                format!("invalid run id {:?}: expected 32 lowercase hex digits", exported.run.0);
            return Err(build_error(cause).into());
        }
        for (index, record) in exported.records.iter().enumerate() {
            let record_depth = measure_json_depth(record);
            if record_depth > MAX_DEPTH {
                let cause =
                    format!("record {index} is nested {record_depth} levels, maximum {MAX_DEPTH}");
                return Err(build_error(cause).into());
            }
            if record.contains(['\n', '\r']) {
                return Err(build_error(format!("record {index} contains a newline")).into());
            }
        }
        let run = exported.run;
        let mut head = Head::new(&run);
        let rows: Vec<_> =
            exported.records.into_iter().map(|record| head.append_record(record.into())).collect();
        let mut summary = Summary::new(Some(run.clone()), RunOwner::default());
        summary.started = exported.started;
        summary.is_imported = true;
        summary.head = Head { hash: exported.head, ..head };
        let build_corruption_error =
            |error| build_error(format!("run {run} is damaged or was changed: {error}"));
        let records =
            blackboard_store::check_hash_chain(&summary, &rows).map_err(build_corruption_error)?;
        let has_matching_start = matches!(&records[0].event,
                Event::Started { run: started_id, .. } if *started_id == run);
        if !has_matching_start || records.iter().any(|record| record.round as usize > records.len())
        {
            let cause = "its start record or round numbers do not match the run";
            return Err(build_corruption_error(cause.into()).into());
        }
        records.iter().for_each(|record| summary.apply_record(record));
        Ledger::new(self.clone(), summary.clone(), records)?;

        match self.0.list_runs(Query::Prefix(run.0.clone())).await?.pop() {
            Some(existing) if existing.head == summary.head => return Ok((run, false)),
            Some(_) => {
                let cause = format!("run {run} already exists with different records");
                return Err(BadInput::new(cause, "delete it first to replace it").into());
            }
            None => {}
        }
        let lease = Lease::new(run.clone());
        self.0.append(&lease, Append { rows, summary, consumed_chars: 0 }).await?;
        self.0.release(&lease);
        self.set_last_run(&run);
        Ok((run, true))
    }
}

/// Returns the maximum nesting depth of `json`. The record parser has no depth limit.
fn measure_json_depth(json: &str) -> usize {
    let unescaped = json.replace("\\\\", "").replace("\\\"", "");
    let bytes = unescaped.split('"').step_by(2).flat_map(str::bytes);
    let depths = bytes.scan(0usize, |current_depth, byte| {
        *current_depth = (*current_depth + usize::from(b"[{".contains(&byte)))
            .saturating_sub(b"]}".contains(&byte).into());
        Some(*current_depth)
    });
    depths.max().unwrap_or(0)
}
