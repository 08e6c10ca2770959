//! Parses the team file, and resolves its models against overrides and the environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use blackboard_core::{BadInput, CONTROL, CRITIC, Kind, Layout, Member, Mode, Role, Template};
use blackboard_models::{Backend, Model, ModelSettings, read_env_var};
use serde::Deserialize;

use super::Team;
use super::file_models::pin_model;
use super::file_specialist::Specialist;
use super::overrides::{Overrides, apply_if_set};
use super::routing::BuiltinRouting;
use super::toml_error::convert_parse_error;
use super::user_config::UserConfig;
use crate::collectors::resolve_source;
use crate::experts::{Logic, Security};
use crate::runs::stored_config::StoredTeamFile;
use crate::text::read_file;

/// The contents of a `team.toml`. The default is the default team, with no model configured.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TeamFile {
    #[serde(skip)]
    pub(super) path: Option<PathBuf>,
    #[serde(skip)]
    pub(super) is_resumed: bool,
    #[serde(skip)]
    pub(super) table: Option<toml::Table>,
    #[serde(skip, default = "read_env_model")]
    pub(super) env_model: Option<String>,
    #[serde(skip, default = "UserConfig::read_default")]
    pub(super) user_config: Result<UserConfig, BadInput>,
    #[serde(skip)]
    pub(super) fallback_model: Option<String>,
    pub(super) model: Option<String>,
    pub(super) base_url: Option<String>,
    /// The shared sources, unless the overrides have any.
    #[serde(default)]
    pub(super) sources: Vec<PathBuf>,
    pub(super) mode: Option<Mode>,
    pub(super) min_confidence: Option<f64>,
    pub(super) evidence: Option<bool>,
    pub(super) max_tokens: Option<u64>,
    pub(super) max_cost: Option<f64>,
    #[serde(default, deserialize_with = "blackboard_models::deserialize_duration")]
    pub(super) timeout: Option<Duration>,
    pub(super) rounds: Option<u32>,
    pub(super) layout: Option<Layout>,
    pub(super) temperature: Option<f64>,
    pub(super) seed: Option<u64>,
    #[serde(default)]
    pub(super) control: RoleTable,
    #[serde(default)]
    pub(super) critic: RoleTable,
    pub(super) planner: Option<RoleTable>,
    pub(super) resolver: Option<RoleTable>,
    pub(super) cleaner: Option<RoleTable>,
    pub(super) schema: Option<PathBuf>,
    #[serde(default)]
    pub(super) prompts: BTreeMap<Role, PathBuf>,
    #[serde(default)]
    pub(super) models: BTreeMap<String, ModelSettings>,
    #[serde(default)]
    pub(super) specialist: Vec<Specialist>,
}

fn read_env_model() -> Option<String> {
    read_env_var("BLACKBOARD_MODEL")
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RoleTable {
    pub(super) model: Option<String>,
}

impl TeamFile {
    /// Reads a team file. Errors include the line number and suggest the closest valid key.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, BadInput> {
        let (path, text) = (path.as_ref(), read_file(path.as_ref())?);
        let help = "`blackboard init --team -` prints a valid team file to compare with";
        let file: Self = toml::from_str(&text)
            .map_err(|error| convert_parse_error(&error, path, &text, help))?;
        for name in file.models.keys() {
            Backend::split_model_name(name).map_err(|error| error.with_context(path.display()))?;
        }
        Ok(Self { path: Some(path.to_owned()), table: text.parse().ok(), ..file })
    }

    /// Sets the model of roles that get none from the overrides, this file or the user's defaults.
    #[must_use]
    pub fn with_fallback_model(self, name: &str) -> Self {
        Self { fallback_model: Some(name.to_owned()), ..self }
    }

    /// Builds and validates the team without network access.
    pub fn build_team(&self, overrides: &Overrides) -> Result<Team, BadInput> {
        let models = self.resolve_models(overrides)?;
        let has_all_models = models.len() == self.list_actors(overrides).len();
        let main_name = self.get_main_model(overrides);
        let main_entry =
            models.iter().find(|(_, model)| Some(model.name()) == main_name.as_deref());
        let default_model =
            main_entry.or(models.first()).filter(|_| has_all_models).map(|(_, model)| model);
        let mut team = default_model.map_or_else(Team::witnesses, |model| Team::new(model.clone()));
        for (actor, model) in &models {
            team = match default_model {
                Some(default_model) if default_model.is_same_instance(model) => team,
                Some(_) if overrides.model.is_some() => pin_model(team, actor, model.clone()),
                _ => team.model_for(*actor, model.clone()),
            };
        }
        let mut team = self.configure_team(team, overrides, self.lacks_model(overrides))?;
        team.stored_team_file = Some(Arc::new(StoredTeamFile::new(self, overrides)));
        Ok(team)
    }

    /// Builds the team with `model` in every role, ignoring the file's models.
    pub fn build_team_with_model(
        &self,
        model: impl Model,
        overrides: &Overrides,
    ) -> Result<Team, BadInput> {
        self.configure_team(Team::new(model), overrides, false)
    }

    /// Applies everything except the models to `team`, and validates it.
    fn configure_team(
        &self,
        mut team: Team,
        overrides: &Overrides,
        lacks_model: bool,
    ) -> Result<Team, BadInput> {
        team = team.mode(self.get_mode(overrides));
        team.is_resumed = self.is_resumed;
        team.sources = match overrides.sources.is_empty() {
            true => {
                self.sources.iter().map(|path| resolve_source(self.get_directory(), path)).collect()
            }
            false => overrides.sources.clone(),
        };
        for specialist in &self.specialist {
            team = specialist
                .add_to_team(team, self.get_directory())
                .map_err(|error| self.add_path_context(error))?;
        }
        team = self.list_optional_roles(overrides).map(|(role, _)| role).fold(team, Team::with);
        for (role, path) in &self.prompts {
            let path = self.get_directory().join(path);
            let template = Template::new(*role, &read_file(&path)?);
            team =
                team.prompt(*role, template.map_err(|error| error.with_context(path.display()))?);
        }
        team = apply_if_set(team, self.min_confidence, Team::min_confidence);
        team = apply_if_set(team, self.evidence, Team::evidence);
        team = apply_if_set(team, self.rounds, Team::rounds);
        team = apply_if_set(team, self.temperature, Team::temperature);
        if self.path.is_some() {
            team.check().map_err(|error| self.add_path_context(error))?;
        } else {
            team.builtin_routing = if lacks_model {
                BuiltinRouting::AllArithmetic
            } else {
                BuiltinRouting::SupportedArithmetic
            };
            if self.get_mode(overrides) == Mode::Witness {
                team = team.expert(Logic).expert(Security);
            }
        }
        let from_file = Overrides {
            sources: team.sources.clone(),
            max_tokens: self.max_tokens,
            max_cost: self.max_cost,
            timeout: self.timeout,
            layout: self.layout,
            seed: self.seed,
            schema: self.schema.as_ref().map(|path| self.get_directory().join(path)),
            ..Overrides::default()
        };
        let team = overrides.clone().merge(from_file).apply(team)?;
        // The default team may route a problem to the built-in experts, which need no model.
        if team.builtin_routing == BuiltinRouting::AllArithmetic {
            team.settings.check().map(|()| team)
        } else {
            team.check().map(|_| team)
        }
    }

    fn get_mode(&self, overrides: &Overrides) -> Mode {
        overrides.mode.or(self.mode).unwrap_or_default()
    }

    /// Returns the enabled optional roles, each with its configured model, if any.
    fn list_optional_roles(
        &self,
        overrides: &Overrides,
    ) -> impl Iterator<Item = (Role, Option<&String>)> {
        let uses_recruiter = self.path.is_none() && self.get_mode(overrides) == Mode::Board;
        let tables = [None, self.planner.as_ref(), self.resolver.as_ref(), self.cleaner.as_ref()];
        let enabled = Role::OPTIONAL.into_iter().zip(tables).filter(|(role, table)| {
            table.is_some()
                || overrides.roles.contains(role)
                || (*role == Role::Recruiter && uses_recruiter)
        });
        let with_model =
            enabled.map(|(role, table)| (role, table.and_then(|table| table.model.as_ref())));
        with_model.collect::<Vec<_>>().into_iter()
    }

    /// Returns the file's specialists as members, all with kind `Model`.
    pub(crate) fn list_members(&self) -> impl Iterator<Item = Member> {
        self.specialist.iter().map(|specialist| specialist.create_member("", Kind::Model))
    }

    pub(super) fn list_actors(&self, overrides: &Overrides) -> Vec<(&str, Option<&String>)> {
        let is_critic = |specialist: &&Specialist| {
            blackboard_core::Roster::is_same_name(&specialist.name, CRITIC)
        };
        let critic_model =
            self.specialist.iter().find(is_critic).and_then(|critic| critic.model.as_ref());
        let roles = [
            (CONTROL, self.control.model.as_ref()),
            (CRITIC, self.critic.model.as_ref().or(critic_model)),
        ];
        let specialists = self
            .specialist
            .iter()
            .filter(|specialist| !is_critic(specialist) && !specialist.is_code_expert());
        roles
            .into_iter()
            .chain(
                self.list_optional_roles(overrides).map(|(role, model)| (role.get_name(), model)),
            )
            .filter(|_| self.get_mode(overrides) == Mode::Board)
            .chain(
                specialists.map(|specialist| (specialist.name.as_str(), specialist.model.as_ref())),
            )
            .collect()
    }

    pub(super) fn get_directory(&self) -> &Path {
        self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
    }

    fn add_path_context(&self, error: BadInput) -> BadInput {
        match &self.path {
            Some(path) => error.with_context(path.display()),
            None => error,
        }
    }
}
