//! The sources and tools that are configured for each specialist.

use std::path::PathBuf;

use crate::experts::SourceExpert;
use crate::tools::{McpServer, Tool};

/// The sources and tools of one specialist.
#[derive(Clone, Default)]
pub(crate) struct SpecialistResources {
    pub sources: Vec<PathBuf>,
    /// In-memory sources, as (name, text).
    pub facts: Vec<(String, String)>,
    pub tools: Vec<Tool>,
    pub servers: Vec<McpServer>,
    /// The built-in source expert that implements this specialist, if any.
    pub source_expert: Option<SourceExpert>,
    /// The size of its overview.
    pub overview_size: OverviewSize,
}

/// The size of an overview, in multiples of the default. One agent that replaces a team gets as much
/// as all the team's specialists.
#[derive(Clone, Copy, Default)]
pub(crate) enum OverviewSize {
    #[default]
    Single,
    Multiple(usize),
    /// One for each analyst of the default team.
    PerAnalyst,
}

impl SpecialistResources {
    pub fn has_sources(&self) -> bool {
        !self.sources.is_empty() || !self.facts.is_empty()
    }
}
