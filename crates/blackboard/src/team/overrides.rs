//! Applies command-line style overrides to a team.

use std::path::{Path, PathBuf};
use std::time::Duration;

use blackboard_core::{BadInput, Layout, Mode, Role, SolutionSchema};

use super::Team;
use crate::runs::source_ref::SourceScope;
use crate::text::read_file;

/// Settings that take precedence over a team file's, such as command-line flags.
#[derive(Clone, Default)]
pub struct Overrides {
    /// Replaces every role's model.
    pub model: Option<String>,
    /// The base URL of the team's main model, and of its other models of that provider.
    pub base_url: Option<String>,
    /// Source files and directories for every specialist.
    pub sources: Vec<PathBuf>,
    /// The time range and masking options for reading sources.
    pub reading: blackboard_sources::Options,
    /// The onset, the baseline and the files to skip.
    pub scope: SourceScope,
    /// Board mode or witness mode.
    pub mode: Option<Mode>,
    /// The maximum tokens of a run.
    pub max_tokens: Option<u64>,
    /// The maximum cost of a run, in US dollars.
    pub max_cost: Option<f64>,
    /// The timeout of a run.
    pub timeout: Option<Duration>,
    /// The maximum number of rounds.
    pub rounds: Option<u32>,
    /// The position of the board in the prompts.
    pub layout: Option<Layout>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The sampling seed.
    pub seed: Option<u64>,
    /// Optional roles, in addition to the file's.
    pub roles: Vec<Role>,
    /// The path of a JSON schema that the solution must match.
    pub schema: Option<PathBuf>,
    /// Whether to enable [`evidence`](Team::evidence) even if the file does not.
    pub evidence: bool,
    /// Whether the team only enqueues runs for workers, and so needs no API keys.
    pub is_enqueue_only: bool,
    /// Whether to [`speculate`](Team::speculate).
    pub speculate: bool,
}

impl Overrides {
    /// Fills the limits, sampling, layout, schema and sources that are unset here from `fallback`.
    pub(super) fn merge(self, fallback: Self) -> Self {
        Self {
            sources: if self.sources.is_empty() { fallback.sources } else { self.sources },
            max_tokens: self.max_tokens.or(fallback.max_tokens),
            max_cost: self.max_cost.or(fallback.max_cost),
            timeout: self.timeout.or(fallback.timeout),
            rounds: self.rounds.or(fallback.rounds),
            layout: self.layout.or(fallback.layout),
            temperature: self.temperature.or(fallback.temperature),
            seed: self.seed.or(fallback.seed),
            schema: self.schema.or(fallback.schema),
            ..self
        }
    }

    /// Applies every override except `model` and `base_url` to `team`.
    pub fn apply(&self, mut team: Team) -> Result<Team, BadInput> {
        team.sources = self.sources.clone();
        team.settings.reading = self.reading;
        team.scope = self.scope.clone();
        if let Some(path) = &self.schema {
            team.solution_schema = Some(Ok(read_schema(path)?));
        }
        let team = self.roles.iter().copied().fold(team.speculate(self.speculate), Team::with);
        let team = apply_if_set(team, self.evidence.then_some(true), Team::evidence);
        let team = apply_if_set(team, self.mode, Team::mode);
        let team = apply_if_set(team, self.max_tokens, Team::max_tokens);
        let team = apply_if_set(team, self.max_cost, Team::max_cost);
        let team = apply_if_set(team, self.timeout, Team::timeout);
        let team = apply_if_set(team, self.rounds, Team::rounds);
        let team = apply_if_set(team, self.temperature, Team::temperature);
        let team = apply_if_set(team, self.layout, Team::layout);
        Ok(apply_if_set(team, self.seed, Team::seed))
    }
}

fn read_schema(path: &Path) -> Result<SolutionSchema, BadInput> {
    let schema = serde_json::from_str(&read_file(path)?)
        .map_err(|error| BadInput::new(format!("invalid JSON: {error}"), "provide a JSON Schema"));
    schema.and_then(SolutionSchema::new).map_err(|error| error.with_context(path.display()))
}

/// Calls `setter` with `value`, if it is `Some`.
pub(super) fn apply_if_set<T>(team: Team, value: Option<T>, setter: fn(Team, T) -> Team) -> Team {
    if let Some(value) = value { setter(team, value) } else { team }
}
