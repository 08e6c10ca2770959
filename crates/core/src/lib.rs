//! The blackboard's logic: how a round runs and how its records are interpreted.
//!
//! This crate has no async runtime, clock, disk or network access. All IO goes through [`Host`].

mod arbitrator;
mod board;
pub mod budget;
mod config;
mod engine;
mod error;
mod json;
mod prompt;
mod protocol;
pub mod quantity;
pub mod reply;
mod terms;
mod text;
mod usage;

pub use self::arbitrator::{
    Arbitrator, CandidateAnswer, Conflict, Node, ScopeConfidence, Score, Synthesis,
};
pub use self::board::Board;
pub use self::board::action::{Action, NewEntry};
pub use self::board::author::{CONTROL, CRITIC, USER};
pub use self::board::citation::{CALCULATOR_TOOL, Citation};
pub use self::board::entry::{Entry, EntryId, RemovalReason};
pub use self::board::evidence::{Check, Confidence, Evidence};
pub use self::config::reply_format::ReplyFormat;
pub use self::config::role::Role;
pub use self::config::roster::{Kind, Member, Roster};
pub use self::config::solution_schema::SolutionSchema;
pub use self::config::template::{Layout, Prompts, Template};
pub use self::engine::follow_up::FollowUp;
pub use self::engine::history::History;
pub use self::engine::run::RunEngine;
pub use self::error::BadInput;
pub use self::protocol::call::{
    CallId, Fault, FaultKind, FinishReason, Reply, Request, RetryReason, Sampling,
};
pub use self::protocol::decision::{Selection, Verdict};
pub use self::protocol::diagnosis::{Hypothesis, TimelineEvent};
pub use self::protocol::event::{Event, EventCategory, Record, rfc3339};
pub use self::protocol::host::{
    AbortReason, CallError, CitationCheck, Host, ShownText, UserCommand,
};
pub use self::protocol::outcome::{
    FailedTurn, Outcome, ResumeRequirement, RunId, Status, StopReason,
};
pub use self::protocol::rules::{Mode, Rules};
pub use self::protocol::tool::{
    MAX_CALLS, MAX_STEPS, SpecialistContext, Step, ToolCall, ToolResult, ToolSpec,
};
pub use self::reply::schema::build_object_schema;
pub use self::terms::{ClaimBasis, ClaimTrace};
pub use self::text::{escape_control_chars, is_terminal_control, suggest_name};
pub use self::usage::Usage;
