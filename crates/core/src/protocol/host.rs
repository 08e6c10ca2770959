//! The `Host` trait, through which the engine performs all I/O.

use serde::{Deserialize, Serialize};

use super::call::{CallId, Fault, Reply, Request};
use super::event::Event;
use super::tool::{Step, ToolCall, ToolResult};
use crate::board::Board;
use crate::board::action::Action;
use crate::board::citation::Citation;
use crate::board::entry::EntryId;
use crate::usage::Usage;

/// Executes calls and commits rounds. Implementations own retries, deadlines and progress.
pub trait Host: Sync {
    /// Sends `request` to the actor's model. The reply is recorded before it is returned.
    fn call_model(&self, request: Request)
    -> impl Future<Output = Result<Reply, CallError>> + Send;

    /// Optionally starts the requests that are predicted to follow the control unit's call.
    fn start_speculative_calls(&self, _predict_requests: impl FnOnce() -> Vec<Request>) {}

    /// Cancels the speculative calls of every actor that is not in `actors`.
    fn cancel_speculative_calls_except(&self, _actors: &[&str]) {}

    /// Runs an expert: a specialist that is implemented in code.
    fn call_expert(
        &self,
        call_id: CallId,
        board: &Board,
    ) -> impl Future<Output = Result<Action, CallError>> + Send;

    /// Runs the tool call at `index` in the reply to `call_id`. A tool error is a `ToolResult`.
    fn call_tool(
        &self,
        call_id: &CallId,
        index: usize,
        call: &ToolCall,
    ) -> impl Future<Output = Result<ToolResult, CallError>> + Send;

    /// Searches the actor's sources for each of `citations`, and returns one result per citation.
    fn verify_citations(
        &self,
        call_id: &CallId,
        citations: &[Citation],
        shown: ShownText<'_>,
    ) -> impl Future<Output = Result<Vec<CitationCheck>, CallError>> + Send;

    /// Optionally shows the `events` of `round` so far, before the round waits for further calls.
    fn preview_events(&self, _round: u32, _events: &[Event]) {}

    /// Atomically appends the `events` of a completed `round` to the run.
    fn commit(
        &self,
        round: u32,
        events: Vec<Event>,
    ) -> impl Future<Output = Result<(), AbortReason>> + Send;

    /// Takes the user commands queued since the last round. An error aborts the run.
    fn take_user_commands(&self) -> Result<Vec<UserCommand>, AbortReason>;

    /// Returns the total usage of all calls so far, including those of an abandoned round.
    fn get_spent(&self) -> Usage;
}

/// What a specialist's prompt showed. A quote that several lines contain binds to a shown one.
#[derive(Debug, Clone, Copy)]
pub struct ShownText<'a> {
    /// The tool calls of the turn.
    pub steps: &'a [Step],
    /// The board, with its quotes.
    pub board: &'a Board,
    /// The overview of the specialist's sources.
    pub overview: &'a str,
}

/// The result of verifying a citation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CitationCheck {
    /// The full source line that contains the quote.
    Found(Citation),
    /// The quote is not in the sources, for this reason.
    Absent(String),
}

/// The reason that a call returned no result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallError {
    /// The model or the expert failed, after any retries.
    Fault(Fault),
    /// The call would exceed the budget. The string describes the limit.
    Denied(String),
    /// The run is aborting.
    #[serde(skip)]
    Halt(AbortReason),
}

/// The reason that a run aborts. The current round is abandoned.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum AbortReason {
    /// The user cancelled the run.
    Cancelled,
    /// The problem alone exceeds the model's context window.
    TooLarge(String),
    /// An unrecoverable error occurred.
    Failed(String),
}

/// A user's change to the board, applied between rounds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UserCommand {
    /// Adds an entry.
    Hint(String),
    /// Removes an entry from the board, which undermines every entry that depends on it.
    Retract(EntryId),
}
