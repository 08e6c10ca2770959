//! The errors that prevent a run from returning an outcome, grouped by who must act.

use blackboard_core::{BadInput, Fault, Outcome, RunId};
use blackboard_store::{OpenError, StoreError};

/// An error of a run. An unsolved run is not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The problem, the team, a model name or an API key is invalid. No call was made.
    #[error(transparent)]
    BadInput(#[from] BadInput),
    /// No stored run has the id or id prefix `name`.
    #[error("{}\n  help: `blackboard runs` lists them", describe_missing_run(.name))]
    RunNotFound {
        /// The requested id, prefix or `last`.
        name: String,
    },
    /// Several stored runs have the id prefix `name`.
    #[error("run id prefix `{name}` is ambiguous: it could be {} or {}\n  help: use a longer prefix",
        .candidates[0], .candidates[1])]
    AmbiguousRun {
        /// The requested prefix.
        name: String,
        /// Two of the runs that match.
        candidates: [RunId; 2],
    },
    /// A model could not be downloaded or loaded, or failed to generate a team.
    #[error(transparent)]
    NotReady(#[from] Fault),
    /// The store could not be read or written. No call was made.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The problem alone exceeds the model's context window.
    #[error("{}\n  help: shorten the problem, or use a model with a larger window",
        format_cause(.0))]
    TooLarge(Box<Outcome>),
    /// The run was aborted by an error that would affect every subsequent call.
    #[error("{}", format_cause(.0))]
    Interrupted(Box<Outcome>),
}

impl Error {
    /// Returns the board and the usage at the time of the error, if the run had started.
    pub fn get_outcome(&self) -> Option<&Outcome> {
        match self {
            Self::TooLarge(outcome) | Self::Interrupted(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// Whether the caller's input is the cause, so that a retry with the same input fails too.
    pub fn is_input_error(&self) -> bool {
        !matches!(self, Self::NotReady(_) | Self::Store(_) | Self::Interrupted(_))
    }
}

fn describe_missing_run(name: &str) -> String {
    match name {
        "last" => "there are no runs yet".to_owned(),
        name => format!("there is no run `{name}`"),
    }
}

fn format_cause(outcome: &Outcome) -> String {
    blackboard_core::escape_control_chars(outcome.error.as_deref().unwrap_or_default())
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::BadInput(error) => Self::BadInput(error),
            OpenError::Store(error) => Self::Store(error),
        }
    }
}
