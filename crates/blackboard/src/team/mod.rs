//! The [`Team`] builder, the team file, and the [`ResolvedTeam`] that a run executes.

pub(crate) mod analysts;
pub(crate) mod builder;
pub(crate) mod file;
mod file_models;
pub(crate) mod file_specialist;
pub(crate) mod overrides;
pub(crate) mod resolved;
pub(crate) mod resources;
pub(crate) mod routing;
pub(crate) mod settings;
pub(crate) mod starter;
pub(crate) mod stored_file;
mod toml_error;
pub(crate) mod user_config;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use blackboard_core::{
    BadInput, CONTROL, CRITIC, Kind, Member, Mode, Prompts, Role, Roster, SolutionSchema,
};
use blackboard_models::{DownloadCallback, ModelHandle};

use self::resolved::ResolvedTeam;
use self::resources::SpecialistResources;
use self::routing::BuiltinRouting;
use self::settings::Settings;
use crate::collectors::is_live_source;
use crate::error::Error;
use crate::experts::expert::AnyExpert;
use crate::experts::{MathError, calculate};
use crate::runs::source_ref::SourceScope;
use crate::runs::store::Store;
use crate::runs::stored_config::StoredTeamFile;

/// Specialists, a control unit and a critic. Cheap to clone, and can solve problems concurrently.
///
/// The builder methods cannot fail: errors are reported by [`check`](Self::check), or when a run
/// starts.
#[derive(Clone)]
#[must_use]
pub struct Team {
    pub(crate) model: Option<Arc<ModelHandle>>,
    pub(crate) actor_models: Vec<(String, Arc<ModelHandle>)>,
    pub(crate) members: Vec<Member>,
    pub(crate) roles: BTreeSet<Role>,
    pub(crate) solution_schema: Option<Result<SolutionSchema, BadInput>>,
    pub(crate) sources: Vec<PathBuf>,
    /// Shared sources that exist only in memory, as (name, content).
    pub(crate) uploads: Vec<(String, Arc<[u8]>)>,
    /// The bundle of collected and uploaded data of the run that this team continues.
    pub(crate) earlier_bundle: Option<EarlierBundle>,
    /// The unparsed `since` and `until`, which a service evaluates for each run.
    pub(crate) relative_window: Option<[Option<String>; 2]>,
    pub(crate) scope: SourceScope,
    /// Whether it diagnoses an incident, so that a hypothesis may answer the problem.
    pub(crate) is_diagnosis: bool,
    /// Warnings about its configuration, which each run records.
    pub(crate) warnings: Vec<String>,
    /// Keyed by the lowercase specialist name.
    pub(crate) resources: BTreeMap<String, SpecialistResources>,
    pub(crate) experts: Vec<(String, Arc<dyn AnyExpert>)>,
    pub(crate) prompts: Arc<Prompts>,
    pub(crate) settings: Settings,
    pub(crate) builtin_routing: BuiltinRouting,
    pub(crate) store: Option<Store>,
    /// `Some` while a team file fully describes the team's models, sources and tools.
    pub(crate) stored_team_file: Option<Arc<StoredTeamFile>>,
    /// Whether it resumes a stored run, whose source files may no longer exist.
    pub(crate) is_resumed: bool,
    pub(crate) download: DownloadCallback,
}

#[derive(Clone)]
pub(crate) struct EarlierBundle {
    pub path: PathBuf,
    /// Whether the live sources are collected again, so that only the bundle's uploads are read.
    pub is_superseded: bool,
}

impl Team {
    pub(crate) fn has_shared_sources(&self) -> bool {
        !self.sources.is_empty() || !self.uploads.is_empty() || self.earlier_bundle.is_some()
    }

    /// Whether any data is collected or uploaded, and so cannot be read again from a path.
    pub(crate) fn has_transient_sources(&self) -> bool {
        !self.uploads.is_empty()
            || self
                .list_source_paths()
                .chain(&self.scope.baselines)
                .any(|path| is_live_source(path))
    }

    /// Validates the team without calling a model, and returns its members, including the critic.
    pub fn check(&self) -> Result<Vec<Member>, BadInput> {
        Ok(ResolvedTeam::new(self)?.rules.roster.get_members().to_vec())
    }

    /// Whether any specialist or role uses a model.
    pub fn needs_model(&self) -> bool {
        self.list_model_actors().next().is_some()
    }

    /// Returns the name of the model of a specialist or a role.
    pub fn model_name(&self, actor: &str) -> Option<&str> {
        Some(&self.get_model(actor).ok()?.name)
    }

    /// Returns the names of the specialists and roles that use a model.
    pub(crate) fn list_model_actors(&self) -> impl Iterator<Item = &str> {
        let specialists = self.members.iter().filter(|member| member.kind == Kind::Model);
        let names = specialists
            .map(|member| member.name.as_str())
            .filter(|name| !Roster::is_same_name(name, CRITIC));
        let roles = [CONTROL, CRITIC]
            .into_iter()
            .chain(self.list_optional_roles().map(|role| role.get_name()));
        names.chain(roles.filter(|_| self.settings.mode == Mode::Board))
    }

    pub(crate) fn get_model(&self, actor: &str) -> Result<&Arc<ModelHandle>, BadInput> {
        let assigned =
            self.actor_models.iter().rfind(|(name, _)| Roster::is_same_name(name, actor));
        assigned
            .map(|(_, model)| model)
            .or(self.model.as_ref())
            .ok_or_else(|| resolved::report_missing_model(actor))
    }

    /// Downloads and loads the models now. Otherwise a run does so on demand.
    pub async fn prepare(&self) -> Result<(), Error> {
        for actor in self.list_model_actors().collect::<Vec<_>>() {
            self.get_model(actor)?.model.prepare(self.download.clone()).await?;
        }
        Ok(())
    }

    pub(crate) fn list_optional_roles(&self) -> impl Iterator<Item = Role> {
        Role::OPTIONAL.into_iter().filter(|role| self.roles.contains(role))
    }

    /// Returns the paths of the shared and the per-specialist sources.
    pub(crate) fn list_source_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sources.iter().chain(self.resources.values().flat_map(|resources| &resources.sources))
    }

    /// Returns an error if a source is a pipe, which can be read only once.
    pub(crate) fn check_rereadable(&self) -> Result<(), BadInput> {
        match self
            .list_source_paths()
            .find(|path| path.as_os_str() == "-" || path.starts_with("/dev/fd"))
        {
            Some(_) => Err(BadInput::new(
                "a source is a pipe, which only one run could read",
                "save it as a file",
            )),
            None => Ok(()),
        }
    }

    /// Whether any specialist has sources or tools.
    pub(crate) fn has_sources_or_tools(&self) -> bool {
        self.has_shared_sources() || !self.resources.is_empty()
    }

    pub(crate) fn get_resources(&self, member: &Member) -> Option<&SpecialistResources> {
        self.resources.get(&member.name.trim().to_lowercase())
    }

    pub(crate) fn get_max_concurrency(&self) -> u32 {
        let has_servers = self.resources.values().any(|resources| !resources.servers.is_empty());
        if has_servers { MAX_CONCURRENCY_WITH_MCP_SERVERS } else { 1 << 20 }
    }

    /// Validates `problem` and the team, and returns the team that the problem is routed to.
    pub(crate) fn resolve_for_problem(&self, problem: &str) -> Result<Self, BadInput> {
        blackboard_core::RunEngine::check_problem(problem)?;
        let team = self.for_problem(problem).into_owned();
        ResolvedTeam::new(&team).map(|_| team)
    }

    /// Returns the team that `problem` is routed to: the built-in experts if this is the default
    /// team and they can parse the whole problem, otherwise this team.
    pub fn for_problem(&self, problem: &str) -> Cow<'_, Self> {
        let routes_to_builtin = self.builtin_routing > BuiltinRouting::DeriveSpecialists
            && !self.has_shared_sources()
            && self.solution_schema.is_none()
            && match calculate(problem) {
                Ok(_) => true,
                Err(_) if self.builtin_routing == BuiltinRouting::SupportedArithmetic => false,
                Err(error) => {
                    error != MathError::NotArithmetic || self.settings.mode == Mode::Witness
                }
            };
        if !routes_to_builtin {
            return Cow::Borrowed(self);
        }
        let team = Self::builtin().min_confidence(self.settings.min_confidence);
        let mut team = team.fresh(self.settings.is_fresh);
        team.store = self.store.clone();
        team.stored_team_file = self.stored_team_file.clone();
        Cow::Owned(team)
    }
}

impl std::fmt::Debug for Team {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut team = f.debug_struct("Team");
        team.field("model", &self.model.as_ref().map(|handle| &handle.name))
            .field("members", &self.members)
            .finish_non_exhaustive()
    }
}

/// The concurrency limit for teams with MCP servers, because each run holds file descriptors for
/// its own processes or connections.
const MAX_CONCURRENCY_WITH_MCP_SERVERS: u32 = 32;
