//! Shared fixtures: the specification's team and script, and functions that run a team.

use blackboard::{Error, Event, Model, Outcome, Record, Script, Team};

pub const PROBLEM: &str = "Why does checkout stall at 02:00?";

pub fn build_team(model: impl Model) -> Team {
    Team::new(model)
        .specialist("logs", "reads service logs")
        .specialist("db", "knows queries and locks")
        .specialist("net", "knows the network")
}

/// Builds the specification's stub script: `logs` and `db`, then `net`, then the critic.
pub fn build_stub_script() -> Script {
    Script::new()
        .selects(["logs", "db"])
        .adds("logs", "Errors start at 02:00.")
        .adds("db", "The pool is full.")
        .selects(["net"])
        .adds("net", "No packets were lost.")
        .selects(["critic"])
        .solves("The pool is too small (entries 2 and 3).")
}

pub const LOGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/outage/logs");
/// A substring of line 3 of `deploy.log`.
pub const CAUSE: &str = "pool_size 50 -> 5";

pub struct RunResult {
    pub result: Result<Outcome, Error>,
    pub records: Vec<Record>,
}

pub async fn run_team(team: Team) -> RunResult {
    run_team_on(team, PROBLEM).await
}

pub async fn run_team_on(team: Team, problem: &str) -> RunResult {
    let (mut run, mut records) = (team.start(problem).unwrap(), Vec::new());
    while let Some(record) = run.next_record().await {
        records.push(record);
    }
    RunResult { result: run.outcome().await, records }
}

impl RunResult {
    pub fn get_outcome(&self) -> &Outcome {
        self.result.as_ref().unwrap()
    }

    pub fn get_error_message(&self) -> String {
        self.result.as_ref().unwrap_err().to_string()
    }

    pub fn get_board_ids(&self) -> Vec<u32> {
        self.get_outcome().board.entries().map(|entry| entry.id.0).collect()
    }

    /// Returns the rounds in which the critic returned a verdict.
    pub fn get_verdict_rounds(&self) -> Vec<u32> {
        self.records
            .iter()
            .filter(|record| matches!(record.event, Event::Judged { .. }))
            .map(|record| record.round)
            .collect()
    }

    pub fn get_removals(&self) -> Vec<(u32, blackboard::RemovalReason)> {
        let to_removal = |record: &Record| match record.event {
            Event::Cleaned { id, reason } => Some((id.0, reason)),
            _ => None,
        };
        self.records.iter().filter_map(to_removal).collect()
    }
}
