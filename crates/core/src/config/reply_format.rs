//! The reply formats that a request can specify.

use serde::{Deserialize, Serialize};

/// The set of fields that a reply must contain.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplyFormat {
    /// Only the fields of the control, specialist and critic prompts.
    #[default]
    Plain,
    /// Also a confidence and links, and for the critic the entries that support its solution.
    Evidence,
    /// One added entry, with a finding and a confidence.
    Witness,
}
