//! Defines a served team and the request options that callers may set for it.

use std::num::NonZeroU32;
use std::sync::Arc;

use blackboard_core::{BadInput, suggest_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::collectors::LiveSource;
use crate::error::Error;
use crate::hash::hash_parts;
use crate::paths::{get_file_name, make_absolute_path};
use crate::runs::stored_run::Ledger;
use crate::runtime::fingerprint::hash_queue_name;
use crate::runtime::source_snapshot::cache::SourceCache;
use crate::team::Team;

/// A request to create a run. It cannot specify a path, command or URL.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateRunRequest {
    /// The problem to solve.
    #[schemars(regex(pattern = r"[^\s\u0085]"))]
    pub problem: String,
    /// The name of a served team. Defaults to the first.
    pub team: Option<String>,
    /// The names of the team's shared sources to use. Defaults to all.
    pub sources: Option<Vec<String>>,
    /// Narrows the team's time range: a time such as `2027-01-02 02:00Z`, or an age such as `2h`.
    pub since: Option<String>,
    /// Narrows the end of the team's time range.
    pub until: Option<String>,
    /// The round limit, at most the team's.
    pub rounds: Option<NonZeroU32>,
    /// The token limit, at most the team's.
    pub max_tokens: Option<u64>,
    /// Whether to start a new run even if a stored solution is reusable.
    #[serde(default)]
    pub fresh: bool,
    /// A JSON schema for the solution.
    #[serde(skip)]
    pub schema: Option<Value>,
}

/// Limits for a resumed run, at most those of its team.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunLimits {
    /// The round limit.
    pub rounds: Option<NonZeroU32>,
    /// The token limit.
    pub max_tokens: Option<u64>,
}

/// A team that the service exposes to callers.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ServedTeam {
    /// The name by which callers select the team.
    pub name: String,
    /// The names of the sources that all its specialists share.
    pub sources: Vec<String>,
    /// The team's round limit.
    pub rounds: u32,
    /// The team's token limit per run.
    pub max_tokens: u64,
    #[serde(skip)]
    pub(super) team: Team,
    /// The owner key of the team's runs. Hashes the team and its model endpoints, but not its
    /// limits. Also hashes the source paths, unless a worker compares the source contents.
    #[serde(skip)]
    pub(super) key: String,
    #[serde(skip)]
    pub(super) queue: String,
    /// One permit for each queued or executing run of this team.
    #[serde(skip)]
    pub(super) queue_permits: Arc<Semaphore>,
    #[serde(skip)]
    pub(super) source_cache: Arc<SourceCache>,
}

impl ServedTeam {
    pub(super) fn new(name: String, team: Team, is_queued: bool) -> Result<Self, BadInput> {
        team.check_rereadable()?;
        team.list_source_paths().try_for_each(|path| LiveSource::parse(path).map(drop))?;
        let paths: Vec<_> = team.list_source_paths().map(|path| make_absolute_path(path)).collect();
        let sources: Vec<_> = team.sources.iter().map(|path| get_file_name(path)).collect();
        if let Some((_, name)) =
            sources.iter().enumerate().find(|(index, name)| sources[..*index].contains(name))
        {
            let cause = format!("two sources are called `{name}`, and callers select them by name");
            return Err(BadInput::new(
                cause,
                "pass their parent directory, or link one under another name",
            ));
        }
        let queue = hash_queue_name(&team);
        Ok(Self {
            key: if is_queued { queue.clone() } else { hash_parts(&[&queue, &paths.join("\n")]) },
            queue,
            queue_permits: Arc::new(Semaphore::new(team.get_max_concurrency() as usize)),
            source_cache: Arc::default(),
            sources,
            rounds: team.settings.rounds,
            max_tokens: team.settings.budget.tokens,
            name,
            team,
        })
    }

    /// Returns the owner key of this team's runs in the store.
    pub fn get_key(&self) -> &str {
        &self.key
    }

    /// Returns whether an active worker serves this team.
    pub async fn has_worker(&self) -> Result<bool, Error> {
        self.team.has_worker().await
    }

    pub(super) fn build_team(&self, request: &CreateRunRequest) -> Result<Team, BadInput> {
        let mut team = self.apply_limits(
            self.team.clone().narrow_window(request.since.as_deref(), request.until.as_deref())?,
            RunLimits { rounds: request.rounds, max_tokens: request.max_tokens },
        )?;
        if let Some(selected) = &request.sources {
            if let Some(name) = selected.iter().find(|name| !self.sources.contains(name)) {
                let known_names: Vec<_> = self.sources.iter().map(String::as_str).collect();
                let help = if known_names.is_empty() {
                    "omit `sources`".into()
                } else {
                    suggest_name(name, &known_names)
                };
                return Err(BadInput::new(
                    format!("there is no source `{name}` in this team"),
                    help,
                ));
            }
            let mut names = self.sources.iter();
            team.sources.retain(|_| names.next().is_some_and(|name| selected.contains(name)));
        }
        team.settings.is_fresh |= request.fresh;
        if let Some(schema) = &request.schema {
            team = team.schema(schema.clone());
        }
        team.resolve_for_problem(&request.problem)
    }

    /// Returns the team with the sources, time range and budget stored in `ledger`, then applies
    /// `limits`.
    pub(super) fn restore_team(
        &self,
        ledger: &Ledger,
        limits: RunLimits,
    ) -> Result<Team, BadInput> {
        let rounds = ledger.get_rules().rounds.get().min(self.rounds);
        let mut team = self.restore_sources(ledger).rounds(rounds);
        if let Some(config) = ledger.get_config() {
            team.settings.budget = team.settings.budget.limit_to(&config.budget);
        }
        self.apply_limits(team, limits)
    }

    /// Returns the team with the sources and the time range stored in `ledger`.
    pub(super) fn restore_sources(&self, ledger: &Ledger) -> Team {
        let mut team = self.team.clone();
        let Some(config) = ledger.get_config() else { return team };
        team.sources.retain(|path| {
            config.paths.iter().any(|stored| get_file_name(stored.as_ref()) == get_file_name(path))
        });
        team.scope.onset = config.scope.onset;
        team.window(config.reading.window)
    }

    fn apply_limits(&self, mut team: Team, limits: RunLimits) -> Result<Team, BadInput> {
        let rounds = limits.rounds.map(|rounds| u64::from(rounds.get()));
        for (name, requested, maximum) in [
            ("rounds", rounds, self.rounds.into()),
            ("max_tokens", limits.max_tokens, self.max_tokens),
        ] {
            if requested.is_some_and(|requested| requested > maximum) {
                let cause = format!("`{name}` is above this team's limit of {maximum}");
                return Err(BadInput::new(cause, "a request can only lower a limit"));
            }
        }
        if let Some(rounds) = limits.rounds {
            team.settings.rounds = rounds.get();
        }
        if let Some(max_tokens) = limits.max_tokens {
            team.settings.budget.tokens = max_tokens;
        }
        Ok(team)
    }
}
