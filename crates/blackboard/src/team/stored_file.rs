//! Stores a team file and its model flags, and rebuilds the team from them.

use std::path::Path;

use blackboard_core::BadInput;
use blackboard_sources::Window;
use toml::Value;

use super::Team;
use super::file::TeamFile;
use super::file_models::base_url_applies_to;
use super::overrides::Overrides;
use crate::hash::{VERSION, hash_parts};
use crate::paths::make_absolute_path;
use crate::runs::source_ref::{SourceRef, SourceScope};
use crate::runs::stored_config::{StoredConfig, StoredTeamFile};
use crate::runs::stored_run::Ledger;

/// Prefix of the hash that replaces a command, an MCP server or a URL that may contain a secret.
const REDACTED_PREFIX: &str = "hidden:";

impl StoredTeamFile {
    pub(super) fn new(file: &TeamFile, overrides: &Overrides) -> Self {
        Self {
            path: file.path.as_deref().map(make_absolute_path),
            file: build_stored_table(file),
            model: overrides.model.as_deref().map(make_local_path_absolute),
            base_url: overrides
                .base_url
                .as_deref()
                .map(|url| redact_secrets("base_url", url.into())),
            env_model: file.get_default_model().as_deref().map(make_local_path_absolute),
            fallback_model: file.fallback_model.clone(),
        }
    }

    /// Returns the `[[specialist]]` tables, which identify the commands and MCP servers.
    pub fn get_specialists(&self) -> Option<&Value> {
        self.file.as_ref()?.get("specialist")
    }

    /// Returns `replacement` or else the stored file, and fills unset `flags` from the stored
    /// flags.
    pub fn restore(
        self,
        replacement: Option<TeamFile>,
        flags: &mut Overrides,
    ) -> Result<TeamFile, BadInput> {
        let file = match (replacement, self.file, self.path) {
            (Some(file), ..) => file,
            (None, Some(table), Some(path)) if table.to_string().contains(REDACTED_PREFIX) => {
                let file = TeamFile::read(&path)
                    .ok()
                    .filter(|file| build_stored_table(file) == Some(table));
                let cause = format!(
                    "{path} was modified or deleted, and its commands and servers are not stored"
                );
                let file = file.ok_or_else(|| require_team_file(cause))?;
                TeamFile { prompts: Default::default(), schema: None, ..file }
            }
            (None, Some(table), path) => TeamFile {
                path: path.map(Into::into),
                table: table.as_table().cloned(),
                ..table.try_into().map_err(|error: toml::de::Error| {
                    require_team_file(format!("the stored team: {}", error.message()))
                })?
            },
            (None, None, _) => TeamFile::default(),
        };
        let main_name =
            self.model.as_deref().or(file.model.as_deref()).or(self.env_model.as_deref());
        if flags.base_url.is_none()
            && flags.model.as_ref().is_none_or(|name| base_url_applies_to(name, main_name))
        {
            flags.base_url = self.base_url.as_ref().and_then(Value::as_str).map(str::to_owned);
            if flags.base_url.as_ref().is_some_and(|url| url.starts_with(REDACTED_PREFIX)) {
                let cause = "the run's base URL has a query, which is not stored";
                let error = BadInput::new(cause, "pass it again with `base_url`");
                return Err(error.with_settings(&["base_url"]));
            }
        }
        flags.model = flags.model.take().or(self.model);
        Ok(TeamFile {
            env_model: self.env_model,
            fallback_model: self.fallback_model,
            is_resumed: true,
            ..file
        })
    }
}

fn report_unstored_team() -> BadInput {
    let help = "continue it from that program, or pass a team file with `team`";
    BadInput::new("the run's team was built in code, so it is not stored", help)
        .with_settings(&["team"])
}

fn require_team_file(cause: String) -> BadInput {
    BadInput::new(cause, "pass a team file with `team`").with_settings(&["team"])
}

/// Returns `name` with any `local/` path made absolute.
fn make_local_path_absolute(name: &str) -> String {
    let path = name.strip_prefix("local/").map(Path::new).filter(|path| path.exists());
    path.map_or_else(|| name.to_owned(), |path| format!("local/{}", make_absolute_path(path)))
}

/// Returns the table to store. It omits `prompts` and `schema`, whose contents are in the run
/// configuration.
fn build_stored_table(file: &TeamFile) -> Option<Value> {
    let mut table = file.table.clone()?;
    table.remove("prompts");
    table.remove("schema");
    Some(redact_secrets("", table.into()))
}

/// Replaces commands, headers and URLs with a query or credentials by their hash, because no pattern detects
/// every secret in them.
fn redact_secrets(key: &str, value: Value) -> Value {
    let has_query = value.as_str().is_some_and(|url| url.contains(['?', '@']));
    match value {
        _ if matches!(key, "command" | "extra_body" | "headers" | "mcp" | "token_command")
            || (key == "base_url" && has_query) =>
        {
            format!("{REDACTED_PREFIX}{}", hash_parts(&[&value.to_string()])).into()
        }
        Value::Array(items) => {
            Value::Array(items.into_iter().map(|item| redact_secrets("", item)).collect())
        }
        Value::Table(table) => Value::Table(
            table
                .into_iter()
                .map(|(key, value)| (key.clone(), redact_secrets(&key, value)))
                .collect(),
        ),
        other => other,
    }
}

impl StoredConfig {
    pub fn new(team: &Team, sources: Vec<SourceRef>) -> Self {
        let model = |actor: &str| Some((actor.to_owned(), team.model_name(actor)?.to_owned()));
        Self {
            version: VERSION.to_owned(),
            models: team.list_model_actors().filter_map(model).collect(),
            budget: team.settings.budget,
            temperature: team.settings.sampling.temperature,
            seed: team.settings.sampling.seed,
            speculate: team.settings.speculate,
            reading: team.settings.reading,
            paths: team.sources.iter().map(|path| make_absolute_path(path)).collect(),
            sources,
            scope: SourceScope {
                baselines: team
                    .scope
                    .baselines
                    .iter()
                    .map(|path| make_absolute_path(path).into())
                    .collect(),
                ..team.scope.clone()
            },
            team: team.stored_team_file.as_deref().cloned(),
        }
    }
}

impl Ledger {
    /// Rebuilds the run's team for [`Team::ask`]. Unlike [`Self::restore_team`], every override
    /// applies, and the limits are those of a new run.
    ///
    /// `default_file` is the team if the run had the default team and no model.
    pub fn restore_team_for_question(
        &self,
        file: Option<TeamFile>,
        default_file: TeamFile,
        overrides: &Overrides,
    ) -> Result<Team, BadInput> {
        let Some(config) = self.get_config().filter(|_| !self.summary.is_imported) else {
            return self.restore_team(file, overrides);
        };
        let mut overrides = overrides.clone();
        if overrides.sources.is_empty() {
            overrides.sources = config.paths.iter().map(Into::into).collect();
        }
        if overrides.reading.window == Window::default() {
            overrides.reading.window = config.reading.window;
        }
        let scope = &mut overrides.scope;
        scope.onset = scope.onset.or(config.scope.onset);
        scope.baselines.extend(config.scope.baselines);
        scope.excluded_globs.extend(config.scope.excluded_globs);
        let file = match config.team {
            Some(stored) if stored.path.is_some() || !config.models.is_empty() => {
                overrides.mode = overrides.mode.or(Some(self.get_rules().mode));
                stored.restore(file, &mut overrides)?
            }
            None if !config.models.is_empty() => file.ok_or_else(report_unstored_team)?,
            _ => TeamFile { is_resumed: true, ..file.unwrap_or(default_file) },
        };
        Ok(file.build_team(&overrides)?.store(self.store.clone()))
    }

    /// Rebuilds the run's team and settings, for resume or fork. `file` replaces the stored team
    /// file, and `overrides` may change models, limits, sampling and shared sources. An imported
    /// run requires `file`.
    pub fn restore_team(
        &self,
        file: Option<TeamFile>,
        overrides: &Overrides,
    ) -> Result<Team, BadInput> {
        if self.summary.is_imported {
            let help = "pass a team file with `team`, and any shared sources with `sources`";
            let file = file.ok_or_else(|| {
                BadInput::new("an imported run's stored team is never used", help)
                    .with_settings(&["team", "sources"])
            })?;
            let overrides = Overrides { mode: Some(self.get_rules().mode), ..overrides.clone() };
            return Ok(file.build_team(&overrides)?.store(self.store.clone()));
        }
        let config = self.get_config().ok_or_else(report_unstored_team)?;
        let stored = Overrides {
            sources: config.paths.iter().map(Into::into).collect(),
            max_tokens: Some(config.budget.tokens),
            max_cost: config.budget.cost_usd,
            timeout: config.budget.time,
            rounds: Some(self.get_rules().rounds.get()),
            temperature: config.temperature,
            seed: config.seed,
            ..Overrides::default()
        };
        // These determine how the stored records are interpreted, so they cannot be overridden.
        let mut overrides = Overrides {
            reading: config.reading,
            scope: config.scope,
            mode: Some(self.get_rules().mode),
            speculate: config.speculate,
            ..overrides.clone().merge(stored)
        };
        let file = match config.team {
            Some(stored_file) => stored_file.restore(file, &mut overrides)?,
            None => file.ok_or_else(report_unstored_team)?,
        };
        Ok(file.build_team(&overrides)?.store(self.store.clone()))
    }
}
