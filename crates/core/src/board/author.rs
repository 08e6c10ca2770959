//! The author names of the user and the fixed roles.

/// The author of the problem.
pub const USER: &str = "user";

/// The author of the answer that a follow-up run inherits.
pub const EARLIER_RUN: &str = "earlier run";

/// The control unit's name in records.
pub const CONTROL: &str = "control";

/// The critic's name, on every team.
pub const CRITIC: &str = "critic";
