//! The error type for invalid user input.

/// Invalid input, with its cause and a suggested fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}\n  help: {help}")]
pub struct BadInput {
    /// A description of the error and its location.
    pub cause: String,
    /// The suggested fix.
    pub help: String,
    /// The settings that `help` names in backticks, such as `max_cost`. A front end that spells
    /// them differently replaces them, as the CLI does with its flags.
    pub settings: &'static [&'static str],
}

impl BadInput {
    /// Creates an error from a `cause` and its `help` text.
    pub fn new(cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: help.into(), settings: &[] }
    }

    /// Sets [`settings`](Self::settings).
    #[must_use]
    pub fn with_settings(self, settings: &'static [&'static str]) -> Self {
        Self { settings, ..self }
    }

    /// Prefixes the cause with `location`, the origin of the invalid input.
    #[must_use]
    pub fn with_context(self, location: impl std::fmt::Display) -> Self {
        Self { cause: format!("{location}: {}", self.cause), ..self }
    }
}
