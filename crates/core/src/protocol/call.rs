//! The request, reply and error types of a model call.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tool::{SpecialistContext, Step, ToolCall};
use crate::board::Board;
use crate::board::entry::EntryId;
use crate::config::reply_format::ReplyFormat;
use crate::config::role::Role;
use crate::config::roster::Roster;
use crate::config::solution_schema::SolutionSchema;
use crate::usage::Usage;

/// Identifies a call. It is unique among the engine's calls within a run.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId {
    /// The round number.
    pub round: u32,
    /// A role's or a specialist's name.
    pub actor: String,
    /// The stage: 0 by default, 1 for verification of a solution, 2 for a dispute response.
    pub step: u32,
    /// The 1-based count of the actor's calls in this stage.
    pub attempt: u32,
}

/// The reason that a request is sent again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RetryReason {
    /// The request is not a retry.
    None,
    /// The previous reply failed parsing or validation.
    InvalidReply,
    /// The previous reply was truncated at the output token limit.
    Truncated,
}

/// The sampling parameters of a call.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sampling {
    /// The maximum number of output tokens, including reasoning tokens.
    pub max_output_tokens: u64,
    /// The sampling temperature, if the user configured one.
    pub temperature: Option<f64>,
    /// The random seed, if the user configured one.
    pub seed: Option<u64>,
}

/// A request to a model.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Request {
    /// The round, the actor and the attempt.
    pub call_id: CallId,
    /// The role, which determines the expected reply type.
    pub role: Role,
    /// The set of fields that the reply must contain.
    pub reply_format: ReplyFormat,
    /// The complete prompt, to be sent as one user message.
    pub prompt: String,
    /// The lengths in bytes of the prompt's prefixes that other calls share, shortest first.
    pub shared_prefixes: Vec<usize>,
    /// The board that is rendered in `prompt`.
    pub board: Board,
    /// The team's members.
    pub roster: Arc<Roster>,
    /// The actor's disputed entries, if it must revise, retract or reaffirm one.
    pub disputed_entries: Vec<EntryId>,
    /// Whether the critic may end the run with a question for the user.
    pub can_ask_user: bool,
    /// The schema that the solution must conform to, if any.
    pub solution_schema: Option<SolutionSchema>,
    /// The actor's sources and tools, if it has any.
    pub specialist_context: Option<Arc<SpecialistContext>>,
    /// The tool calls of this turn so far.
    pub steps: Vec<Step>,
    /// The byte range of `prompt` that lists the tools and the tool steps. A model with native tool
    /// calling may omit this range and send both in its own format.
    pub steps_text: Range<usize>,
    /// Whether the reply may call tools.
    pub can_call_tools: bool,
    /// The reason for the retry, if this request is one.
    pub retry_reason: RetryReason,
    /// The sampling parameters, which the host sets for the model.
    pub sampling: Sampling,
}

/// The reason that a model stopped generating.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    /// The model completed its reply.
    #[default]
    Complete,
    /// The reply was truncated at the output token limit.
    CutOff,
    /// The model refused, or a content filter blocked the reply.
    Refused,
}

/// A model's reply.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The text, unparsed.
    pub text: String,
    /// The reason that generation stopped.
    pub finish: FinishReason,
    /// The token counts. Counts of 0 are replaced by estimates.
    pub usage: Usage,
    /// The tool calls that the model requests instead of answering.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// Provider data to send back with the tool results, such as signed reasoning.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub native: Value,
}

impl Reply {
    /// Creates a complete reply with unknown token counts.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// The class of a call error, which determines whether the call is retried.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// Unrecoverable: an invalid key, no credit or an unknown model. The run aborts.
    Fatal,
    /// The provider did not start processing the request. Retryable.
    Busy {
        /// The delay that the provider requested before a retry.
        retry_after: Option<Duration>,
    },
    /// The call failed after processing may have started, so it may be billed. Retryable.
    Broken,
    /// The provider rejected a parameter, which is now omitted. Retryable without delay.
    Adapted,
    /// The prompt exceeds the model's context window.
    Overflow {
        /// The prompt's token count, if known. The host adds a reserve for the reply.
        needed: Option<u64>,
        /// The size of the context window in tokens, if known.
        window: Option<u64>,
    },
    /// The request is invalid, so a retry would fail identically.
    Rejected,
}

/// The error of a failed call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// The error class.
    pub kind: FaultKind,
    /// The error message. It is recorded, so it must not contain credentials.
    pub message: String,
}

impl Fault {
    /// Creates an error from `kind` and `message`.
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

/// Distinguishes the turns of one actor within a round. The values are part of request hashes.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Contribution = 0,
    Verification = 1,
    Dispute = 2,
}
