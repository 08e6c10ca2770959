//! Fixtures for store tests: a temporary store and a deterministic model.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use blackboard::{CallId, Fault, FaultKind, Model, Reply, Request, Store, Team, Tool};
use rusqlite::Connection;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::fixtures::{CAUSE, build_team};
use test_support::database;

pub struct StoreFixture {
    pub store: Store,
    pub directory: TempDir,
    /// The database URL, if the store is in PostgreSQL.
    pub url: Option<String>,
}

impl StoreFixture {
    /// Opens a store on the backend under test: PostgreSQL if `TEST_POSTGRES` is set, else SQLite.
    pub async fn new() -> Self {
        Self::with_url(database::create_database()).await
    }

    pub async fn with_url(url: Option<String>) -> Self {
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("deploy.log"), format!("start\nset {CAUSE}\n"))
            .unwrap();
        let location = url.clone().map_or(directory.path().join("runs.db"), PathBuf::from);
        Self { store: Store::open(location).await.unwrap(), directory, url }
    }

    /// Opens a second handle to the same store, as another process would.
    pub async fn reopen_store(&self) -> Store {
        Store::open(self.url.clone().map_or(self.get_path("runs.db"), PathBuf::from)).await.unwrap()
    }

    pub fn execute_sql(&self, sql: &str) {
        match &self.url {
            Some(url) => drop(database::run_psql(url, &["--command", sql])),
            None => self.open_sqlite().execute_batch(sql).unwrap(),
        }
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn open_sqlite(&self) -> Connection {
        Connection::open(self.get_path("runs.db")).unwrap()
    }

    /// Builds a team whose source directory also contains the store's SQLite files.
    pub fn build_team(&self, model: &FakeModel) -> Team {
        build_team(model.clone()).source(self.directory.path()).store(self.store.clone())
    }

    /// Truncates the newest run to `record_count` records, to simulate a crash.
    pub fn truncate_records(&self, record_count: usize) {
        let newest_run_filter = "number = (SELECT max(number) FROM runs)";
        let sql = format!(
            "DELETE FROM records WHERE {newest_run_filter} AND seq > {record_count};
             UPDATE runs SET status = 'running', records = {record_count}, writer = 'dead',
                 head = (SELECT hash FROM ledger WHERE ledger.run = runs.run AND seq = {record_count})
             WHERE {newest_run_filter}"
        );
        self.execute_sql(&sql);
    }

    /// Replaces `old` with `new` in each `event` record of the only run, then recomputes the hash
    /// chain with the documented algorithm.
    pub async fn tamper_record(&self, event: &str, old: &str, new: &str) {
        let exported = self.store.export("last").await.unwrap();
        let (mut head_hash, mut sql) =
            (exported["run"].as_str().unwrap().to_owned(), String::new());
        for (seq, record) in (1..).zip(exported["records"].as_array().unwrap()) {
            let mut record = record.as_str().unwrap().to_owned();
            if record.parse::<Value>().unwrap()["event"] == event {
                record = record.replace(old, new);
            }
            head_hash = hex::encode(Sha256::digest(head_hash + &record));
            let hash = if self.url.is_some() {
                format!("'\\x{head_hash}'")
            } else {
                format!("x'{head_hash}'")
            };
            let record = record.replace('\'', "''");
            sql += &format!(
                "UPDATE records SET record = '{record}', hash = {hash} WHERE seq = {seq};"
            );
        }
        self.execute_sql(&format!("{sql} UPDATE runs SET head = '{head_hash}'"));
    }
}

/// In round 1, `logs` searches and quotes and `db` calls `restart`. In round 2, `net` and then
/// the critic reply.
#[derive(Clone, Default)]
pub struct FakeModel {
    pub name: &'static str,
    /// The actor whose calls always fail.
    pub failing_actor: Option<&'static str>,
    pub requests: Arc<Mutex<Vec<Request>>>,
    pub restart_count: Arc<Mutex<u32>>,
}

impl FakeModel {
    pub fn get_call_ids(&self) -> Vec<CallId> {
        self.requests.lock().unwrap().iter().map(|request| request.call_id.clone()).collect()
    }

    pub fn count_tokens(&self) -> u64 {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .map(|request| request.steps_text.start as u64 / 3 + 10)
            .sum()
    }

    pub fn build_restart_tool(&self) -> Tool {
        let restart_count = self.restart_count.clone();
        Tool::new("restart", "Restarts the pool.", json!({"type": "object"}), move |_| {
            *restart_count.lock().unwrap() += 1;
            async { Ok("restarted".to_owned()) }
        })
    }

    fn build_reply(request: &Request) -> Value {
        let CallId { round, actor, attempt, .. } = &request.call_id;
        let citations = json!([{"source": "deploy.log", "quote": CAUSE}]);
        match (actor.as_str(), round, attempt) {
            ("control", 1, _) => json!({"activate": ["logs", "db"], "why": "To start."}),
            ("control", ..) => json!({"activate": ["net", "critic"], "why": "To end."}),
            ("logs", _, 1) => json!({"tool": "search", "arguments": {"pattern": "pool"}}),
            ("logs", ..) => json!({"add": "The pool shrank.", "cites": citations}),
            ("db", _, 1) => json!({"tool": "restart", "arguments": {}}),
            ("db", ..) => json!({"add": "The pool is full.", "rests_on": []}),
            ("net", _, 1) => json!("Unreadable."),
            ("net", ..) => json!({"add": "No packets were lost."}),
            (_, 1, _) => json!({"solved": false, "objection": "What of the network?"}),
            _ => json!({"solved": true, "solution": "The pool is too small.", "entries": [2]}),
        }
    }
}

impl Model for FakeModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        self.requests.lock().unwrap().push(request.clone());
        tokio::task::yield_now().await;
        if self.failing_actor == Some(&request.call_id.actor) {
            return Err(Fault::new(FaultKind::Rejected, "it is down"));
        }
        let mut reply = Reply::new(Self::build_reply(request).to_string());
        reply.usage.input_tokens = request.steps_text.start as u64 / 3;
        reply.usage.output_tokens = 10;
        Ok(reply)
    }

    fn identity(&self) -> Option<String> {
        Some(self.name.to_owned())
    }
}
