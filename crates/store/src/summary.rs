//! Summarizes a run, so that listings do not need to read its records.

use std::time::SystemTime;

use blackboard_core::{Event, Record, RunId, Status, Usage, Verdict};
use schemars::JsonSchema;
use serde::Serialize;

use crate::hash_chain::Head;

const MAX_TITLE_CHARS: usize = 120;
const MAX_ANSWER_CHARS: usize = 240;

/// A run as it appears in a listing.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Summary {
    /// The run id.
    pub run: RunId,
    /// The current status.
    pub status: Status,
    /// The start time.
    #[serde(with = "blackboard_core::rfc3339")]
    #[schemars(with = "String")]
    pub started: SystemTime,
    /// The beginning of the problem, on one line.
    pub title: String,
    /// The beginning of the solution, on one line; empty if there is none.
    pub answer: String,
    /// The number of completed rounds.
    pub rounds: u32,
    /// The total usage and cost.
    pub usage: Usage,
    /// The head of the run's hash chain.
    #[serde(skip)]
    pub head: Head,
    /// The hash of all the run's inputs; `None` once its solution cannot be reused.
    #[serde(skip)]
    pub inputs_hash: Option<String>,
    /// The keys of the batch or service that started the run.
    #[serde(skip)]
    pub owner: RunOwner,
    /// Whether the run was imported from another store, so nothing its records name is trusted.
    #[serde(skip)]
    pub is_imported: bool,
    /// The inbox at the time the summary was read from the store.
    #[serde(skip)]
    pub inbox: String,
}

/// The hashed keys that identify a run's origin.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunOwner {
    /// The key of the batch case, or the idempotency key of the service request.
    pub request_key: Option<String>,
    /// The key of the batch until it finishes, or of the served team if a service started the run.
    pub owner_key: Option<String>,
}

impl Summary {
    /// Creates the summary of an empty run, with a random id if `run` is `None`.
    pub fn new(run: Option<RunId>, owner: RunOwner) -> Self {
        let run = run.unwrap_or_else(|| RunId(uuid::Uuid::new_v4().simple().to_string()));
        Self {
            head: Head::new(&run),
            run,
            status: Status::Running,
            started: SystemTime::now(),
            title: String::new(),
            answer: String::new(),
            rounds: 0,
            usage: Usage::NOTHING,
            inputs_hash: None,
            is_imported: false,
            inbox: String::new(),
            owner,
        }
    }

    /// Updates the summary with `record`, except for `head`.
    pub fn apply_record(&mut self, record: &Record) {
        record.event.accumulate_usage(&mut self.usage);
        match &record.event {
            Event::Started { problem, .. } => {
                self.title = abbreviate_text(problem, MAX_TITLE_CHARS)
            }
            Event::Judged { verdict: Verdict::Solved { solution, .. }, .. }
            | Event::Arbitrated { answer: Some(solution), objection: None } => {
                self.answer = abbreviate_text(solution, MAX_ANSWER_CHARS)
            }
            Event::Overruled { .. } => self.answer.clear(),
            Event::Closed { .. } => self.rounds = record.round,
            Event::Failed { .. } | Event::Hinted { .. } | Event::Withdrawn { .. } => {
                self.inputs_hash = None
            }
            Event::Resumed { .. } | Event::Forked { .. } => {
                self.status = Status::Running;
                self.answer.clear();
                self.inputs_hash = None;
            }
            Event::Ended { status, .. } => self.status = *status,
            _ => {}
        }
    }
}

/// Returns the first `max_chars` characters of `text`, on one line.
fn abbreviate_text(text: &str, max_chars: usize) -> String {
    let fragments = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    fragments.flat_map(str::chars).take(max_chars).collect()
}
