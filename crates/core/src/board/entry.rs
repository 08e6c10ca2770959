//! The entry type: an immutable contribution to the board.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::author::CRITIC;
use super::evidence::Evidence;

/// An entry's sequence number within its run. Ids are never reused.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct EntryId(pub u32);

impl EntryId {
    /// The problem is always entry 1.
    pub const PROBLEM: Self = Self(1);
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The problem, a specialist's finding, a question, or the critic's objection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Entry {
    /// The entry's id.
    pub id: EntryId,
    /// The name of a specialist, a role such as `critic`, or `user`.
    pub author: String,
    /// The round in which the entry was written; 0 for the problem.
    pub round: u32,
    /// The entry's text, verbatim.
    pub content: String,
    /// The id of the entry that this entry supersedes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revises: Option<EntryId>,
    /// Whether the entry is a question from the planner or the resolver.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub question: bool,
    /// The ids of the conflicting entries that a resolver's question refers to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub about: Vec<EntryId>,
    /// The entry's finding, confidence and links.
    #[serde(flatten)]
    pub evidence: Evidence,
    /// The numbers, times and identifiers of a model's entry that its evidence does not contain.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unverified: Vec<String>,
    /// Whether an entry in `rests_on` was invalidated. Set only on the board's copy, never in the
    /// ledger.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undermined: bool,
}

impl Entry {
    /// Returns the evidence's scope, which defaults to the author's name.
    pub fn get_scope(&self) -> &str {
        self.evidence.scope.as_deref().unwrap_or(&self.author)
    }

    /// Returns whether the critic wrote the entry: an objection, or a solution submitted to the
    /// checkers.
    pub fn is_from_critic(&self) -> bool {
        self.author == CRITIC
    }

    /// Returns whether the entry is not the problem, a question or an objection.
    pub fn is_finding(&self) -> bool {
        self.id != EntryId::PROBLEM && !self.is_from_critic() && !self.question
    }
}

/// The reason why an entry was removed from the board.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemovalReason {
    /// A revision or a newer objection replaced the entry.
    Superseded,
    /// The entry was retracted.
    Retracted,
    /// The entry duplicates the earlier entry with this id.
    Repeats(EntryId),
    /// The board exceeded a model's context window.
    NoRoom,
}
