//! Formats outcomes, events and reports for the terminal.

pub(crate) mod answer;
pub(crate) mod eval;
pub(crate) mod events;
pub(crate) mod exit;
pub(crate) mod outcome;
pub(crate) mod progress;
pub(crate) mod style;
