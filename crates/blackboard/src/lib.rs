//! A multi-agent problem solver: a control model picks which specialists read a shared board and
//! add to it, until a critic finds a solution there.
//!
//! ```no_run
//! use blackboard::{Model, Team};
//!
//! # async fn example() -> Result<(), blackboard::Error> {
//! let team = Team::new(Model::named("anthropic/NAME")?)
//!     .specialist("logs", "reads service logs for timing and errors")
//!     .specialist("db", "knows queries, locks and connection pools");
//! println!("{}", team.solve("Why does checkout stall at 02:00?").await?);
//! # Ok(())
//! # }
//! ```
//!
//! Runs need a Tokio runtime with timers. They spawn nothing that outlives them: dropping a run's
//! future cancels it.

mod api;
mod batch;
mod collectors;
mod error;
pub mod eval;
pub mod experts;
mod hash;
mod paths;
mod preview;
mod rows;
mod runs;
mod runtime;
pub mod service;
mod standalone_board;
mod task;
mod team;
pub mod text;
mod tools;

pub use blackboard_core::{
    Action, Arbitrator, BadInput, Board, CallError, CallId, CandidateAnswer, Check, Citation,
    CitationCheck, Confidence, Conflict, Entry, EntryId, Event, EventCategory, Evidence,
    FailedTurn, Fault, FaultKind, FinishReason, Hypothesis, Kind, Layout, Member, Mode, NewEntry,
    Node, Outcome, Record, RemovalReason, Reply, ReplyFormat, Request, ResumeRequirement,
    RetryReason, Role, Roster, Rules, RunId, Sampling, ScopeConfidence, Score, Selection,
    SolutionSchema, SpecialistContext, Status, Step, StopReason, Synthesis, Template,
    TimelineEvent, ToolCall, ToolResult, ToolSpec, Usage, UserCommand, Verdict,
    build_object_schema,
};
pub use blackboard_models::{
    DownloadCallback, Limits, Model, ModelSettings, NamedModel, Price, RateLimiter, Readiness,
    ReasoningEffort, Script,
};
pub use blackboard_sources::{Options as Reading, Search, Window, parse_time_argument};
pub use blackboard_store::{PageQuery, StoreError, Summary};
pub use schemars;

pub use self::api::diagnose_sources;
pub use self::batch::{Batch, Case, CaseResult, read_cases};
pub use self::error::Error;
pub use self::experts::expert::{Expert, ExpertError};
pub use self::preview::Preview;
pub use self::runs::source_ref::SourceScope;
pub use self::runs::store::Store;
pub use self::runs::stored_run::Ledger;
pub use self::runtime::handle::Run;
pub use self::runtime::replay::Difference;
pub use self::runtime::resume::Fork;
pub use self::runtime::source_snapshot::{OVERVIEW_TOKENS, build_overview, collect_sources};
pub use self::runtime::verify::{CitationStatus, QuoteState, Verification};
pub use self::standalone_board::{Blackboard, TimestampedEntry};
pub use self::team::Team;
pub use self::team::file::TeamFile;
pub use self::team::overrides::Overrides;
pub use self::team::user_config::UserConfig;
pub use self::text::DIAGNOSIS_PROBLEM;
pub use self::tools::{Command, McpServer, Program, Tool};

/// Runs the documentation's examples as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
#[doc = include_str!("../../../docs/diagnose.md")]
#[doc = include_str!("../../../docs/evidence.md")]
#[doc = include_str!("../../../docs/tools.md")]
#[doc = include_str!("../../../docs/store.md")]
#[doc = include_str!("../../../docs/batch.md")]
#[doc = include_str!("../../../docs/roles.md")]
struct Docs;
