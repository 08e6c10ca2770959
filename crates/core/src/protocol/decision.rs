//! The parsed outputs of the control unit and the critic.

use serde::{Deserialize, Serialize};

use crate::board::entry::EntryId;

/// The members that the control unit selected for a round.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    /// The selected members, in order, with names spelled as in the roster.
    pub activate: Vec<String>,
    /// Names that were unknown, duplicated, or in excess of `MAX_SELECTED`.
    pub dropped: Vec<String>,
    /// The control unit's reason.
    pub why: String,
}

/// The critic's verdict. A solved verdict without a solution is unrepresentable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's doc comment covers its fields")]
pub enum Verdict {
    /// The board contains a solution. The first of the supporting `entries` states the answer.
    Solved { solution: String, best_candidate: Option<String>, entries: Vec<EntryId> },
    /// The solution is incomplete or unsupported. Only the user can answer `question`.
    Open {
        objection: String,
        best_candidate: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        question: Option<String>,
    },
}
