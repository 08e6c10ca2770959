//! The records of the ledger, one for each event of a run.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::{Fault, Reply};
use super::decision::{Selection, Verdict};
use super::host::{CallError, CitationCheck};
use super::outcome::{RunId, Status, StopReason};
use super::rules::Rules;
use super::tool::{ToolCall, ToolResult};
use crate::board::action::Action;
use crate::board::entry::{Entry, EntryId, RemovalReason};
use crate::config::roster::Roster;
use crate::usage::Usage;

/// One record of the ledger.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The round number; 0 before the first round.
    pub round: u32,
    /// The time at which the host recorded the event.
    #[serde(with = "rfc3339")]
    pub at: SystemTime,
    /// The event.
    #[serde(flatten)]
    pub event: Event,
}

impl Record {
    /// Serializes the record to the bytes that are stored and hashed.
    #[expect(
        clippy::expect_used,
        reason = "every map in a record has string keys, so it cannot fail"
    )]
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("failed to serialize the record")
    }

    /// Creates a record, with `timestamp` truncated to milliseconds.
    pub fn new(round: u32, timestamp: SystemTime, event: Event) -> Self {
        let millis = timestamp.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self { round, at: UNIX_EPOCH + Duration::from_millis(millis as u64), event }
    }
}

/// The payload of a record. Call events are recorded immediately, others when the round commits.
///
/// In a round's events, `usage` covers the whole turn. `request` is a hash of the call id and the
/// call's inputs, which resume and replay use to look up the recorded result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's doc comment covers its fields")]
#[non_exhaustive]
pub enum Event {
    /// The run started with the team, prompts and round limit in `rules`.
    Started { run: RunId, problem: String, rules: Box<Rules> },
    /// The host's models, limits and sources from this point. Only stored runs have this event.
    Configured { setup: Value },
    /// The run resumed with the round limit `rounds`; `raised` if its budget increased.
    Resumed { rounds: NonZeroU32, raised: bool },
    /// A worker encountered `error` and requeued the run.
    Deferred { error: String },
    /// The preceding records are copied from the run `from`, and this run continues from them.
    Forked { from: RunId, rounds: NonZeroU32 },
    /// The run follows up on the run `from`. The entries that it inherits follow.
    Linked { from: RunId },
    /// An entry of the linked run was added to the board as context.
    Inherited { entry: Arc<Entry> },
    /// The user added an entry to the board.
    Hinted { entry: Arc<Entry> },
    /// The user removed an entry from the board.
    Withdrawn { id: EntryId },
    /// A warning for the user, such as a skipped file or a masked secret.
    Noticed { notice: String },
    /// A model or an expert was called.
    Called { actor: String, attempt: u32 },
    /// A model replied.
    Replied { actor: String, attempt: u32, request: String, reply: Reply },
    /// An expert returned an action.
    Consulted { actor: String, request: String, action: Action },
    /// A tool or a `command` specialist that is not read-only is about to run.
    Invoked { actor: String, request: String, call: ToolCall },
    /// A tool was run for a specialist.
    Used { actor: String, attempt: u32, request: String, call: ToolCall, result: ToolResult },
    /// A reply's citations were verified against the sources.
    Checked { actor: String, request: String, quotes: Vec<CitationCheck> },
    /// One attempt of a call failed and consumed `usage`. The call may be retried.
    Faulted { actor: String, attempt: u32, fault: Fault, usage: Usage },
    /// A speculative call was discarded.
    Discarded { actor: String, usage: Usage },
    /// A call ended with no result, for the reason in `miss`. `Faulted` records each failed attempt.
    Missed { actor: String, request: String, miss: CallError },
    /// The recruiter generated `roster`, which applies from the next round.
    Formed { roster: Arc<Roster>, usage: Usage },
    /// The planner replied. Its questions follow.
    Planned { usage: Usage },
    /// The resolver opened a dispute over the conflicting `entries`. Its question follows.
    Disputed { entries: Vec<EntryId>, usage: Usage },
    /// A question was added to the board.
    Asked { entry: Arc<Entry> },
    /// The model cleaner replied. A `Cleaned` or `Spared` event follows for each entry it named.
    Tidied { usage: Usage },
    /// The model cleaner's request to remove entry `id` was rejected.
    Spared { id: EntryId, reason: String },
    /// The control unit selected the members that act.
    Selected { selection: Selection, usage: Usage },
    /// A specialist added an entry.
    Added { entry: Arc<Entry>, usage: Usage },
    /// A specialist wrote an entry that supersedes the one in `entry.revises`.
    Revised { entry: Arc<Entry>, reason: String, usage: Usage },
    /// A specialist retracted an entry.
    Retracted { author: String, id: EntryId, reason: String, usage: Usage },
    /// An expert abstained.
    Abstained { author: String, reason: String },
    /// A turn produced no usable output.
    Failed { author: String, reason: String, usage: Usage },
    /// A turn was denied because it would exceed the budget, so the run ends.
    Spent { author: String, reason: String, usage: Usage },
    /// An entry was removed from the board. It remains in the ledger.
    Cleaned { id: EntryId, reason: RemovalReason },
    /// The critic returned its verdict.
    Judged { verdict: Verdict, usage: Usage },
    /// The critic's objection was added to the board.
    Objected { entry: Arc<Entry> },
    /// The critic's solution was added to the board for the checkers to verify.
    Proposed { entry: Arc<Entry> },
    /// The evidence does not support the critic's solution, and this objection was added.
    Overruled { entry: Arc<Entry> },
    /// The router selected `experts`.
    Routed { experts: Vec<String> },
    /// The board was locked against further entries.
    Locked,
    /// The arbitrator's unique `answer`, if any. It is the solution if `objection` is `None`.
    Arbitrated { answer: Option<String>, objection: Option<String> },
    /// The round was committed; `stalled` if the board is unchanged and the critic had no turn.
    Closed { stalled: bool },
    /// The run ended.
    Ended { status: Status, stop: Option<StopReason>, error: Option<String>, usage: Usage },
}

/// The scope of an [`Event`], which determines when it takes effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventCategory {
    /// Belongs to no round, and takes effect immediately.
    Run,
    /// Records a call to a model, an expert or a tool, or a citation check. The board is unchanged.
    Call,
    /// Takes effect when [`Event::Closed`] commits its round.
    Round,
}

impl Event {
    /// Returns the category of this event.
    pub fn get_category(&self) -> EventCategory {
        match self {
            Self::Started { .. }
            | Self::Configured { .. }
            | Self::Resumed { .. }
            | Self::Deferred { .. }
            | Self::Forked { .. }
            | Self::Linked { .. }
            | Self::Inherited { .. }
            | Self::Hinted { .. }
            | Self::Withdrawn { .. }
            | Self::Noticed { .. }
            | Self::Ended { .. } => EventCategory::Run,
            Self::Called { .. }
            | Self::Replied { .. }
            | Self::Consulted { .. }
            | Self::Invoked { .. }
            | Self::Used { .. }
            | Self::Checked { .. }
            | Self::Faulted { .. }
            | Self::Discarded { .. }
            | Self::Missed { .. } => EventCategory::Call,
            Self::Formed { .. }
            | Self::Planned { .. }
            | Self::Disputed { .. }
            | Self::Asked { .. }
            | Self::Tidied { .. }
            | Self::Spared { .. }
            | Self::Selected { .. }
            | Self::Added { .. }
            | Self::Revised { .. }
            | Self::Retracted { .. }
            | Self::Abstained { .. }
            | Self::Failed { .. }
            | Self::Spent { .. }
            | Self::Cleaned { .. }
            | Self::Judged { .. }
            | Self::Objected { .. }
            | Self::Proposed { .. }
            | Self::Overruled { .. }
            | Self::Routed { .. }
            | Self::Locked
            | Self::Arbitrated { .. }
            | Self::Closed { .. } => EventCategory::Round,
        }
    }

    /// Returns the request hash of the call that this event starts or completes.
    pub fn get_request_hash(&self) -> Option<&str> {
        match self {
            Self::Replied { request, .. }
            | Self::Consulted { request, .. }
            | Self::Invoked { request, .. }
            | Self::Used { request, .. }
            | Self::Checked { request, .. }
            | Self::Missed { request, .. } => Some(request),
            _ => None,
        }
    }

    /// Returns the entry that this event adds to the board.
    pub fn get_entry(&self) -> Option<&Arc<Entry>> {
        match self {
            Self::Added { entry, .. }
            | Self::Revised { entry, .. }
            | Self::Asked { entry }
            | Self::Objected { entry }
            | Self::Proposed { entry }
            | Self::Overruled { entry }
            | Self::Inherited { entry }
            | Self::Hinted { entry } => Some(entry),
            _ => None,
        }
    }

    /// Updates `total_usage` with this event. Only `Ended` includes the usage of cancelled calls.
    pub fn accumulate_usage(&self, total_usage: &mut Usage) {
        match self {
            Self::Replied { reply: Reply { usage, .. }, .. }
            | Self::Faulted { usage, .. }
            | Self::Discarded { usage, .. } => *total_usage += *usage,
            Self::Ended { usage, .. } => *total_usage = *usage,
            Self::Started { .. } | Self::Forked { .. } => *total_usage = Usage::NOTHING,
            _ => {}
        }
    }
}

/// Serializes a timestamp as an RFC 3339 string, for `#[serde(with)]`.
#[expect(missing_docs, reason = "serde defines these signatures")]
pub mod rfc3339 {
    use std::time::SystemTime;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_rfc3339_millis(*time))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SystemTime, D::Error> {
        humantime::parse_rfc3339(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
