//! The roles in which a model can be called.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::board::author::{CONTROL, CRITIC};

/// The role of a call, which determines its prompt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Selects the members that act in a round.
    Control,
    /// Adds, revises or retracts an entry.
    Specialist,
    /// Decides whether the board contains a solution.
    Critic,
    /// Generates the specialists for a problem, before the first round.
    Recruiter,
    /// Splits the problem into open questions.
    Planner,
    /// Requests the evidence that would resolve a conflict.
    Resolver,
    /// Finds entries that are paraphrases of each other.
    Cleaner,
}

impl Role {
    /// The roles that a team must enable explicitly.
    pub const OPTIONAL: [Self; 4] = [Self::Recruiter, Self::Planner, Self::Resolver, Self::Cleaner];

    /// Returns the roles that are enabled by default.
    pub fn list_default_roles() -> BTreeSet<Self> {
        [Self::Control, Self::Specialist, Self::Critic].into()
    }

    /// Returns the role's name in records and team files.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Control => CONTROL,
            Self::Specialist => "specialist",
            Self::Critic => CRITIC,
            Self::Recruiter => "recruiter",
            Self::Planner => "planner",
            Self::Resolver => "resolver",
            Self::Cleaner => "cleaner",
        }
    }

    /// Returns the role's built-in template.
    pub fn get_default_template(self) -> &'static str {
        match self {
            Self::Control => include_str!("../../prompts/control.md"),
            Self::Specialist => include_str!("../../prompts/specialist.md"),
            Self::Critic => include_str!("../../prompts/critic.md"),
            Self::Recruiter => include_str!("../../prompts/recruiter.md"),
            Self::Planner => include_str!("../../prompts/planner.md"),
            Self::Resolver => include_str!("../../prompts/resolver.md"),
            Self::Cleaner => include_str!("../../prompts/cleaner.md"),
        }
    }

    /// Returns whether a run cannot continue without this role's reply.
    pub(crate) fn is_essential(self) -> bool {
        matches!(self, Self::Control | Self::Critic)
    }
}
