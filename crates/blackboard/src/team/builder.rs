//! The constructors and setters of a [`Team`].

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use blackboard_analyzers::Analyzer;
use blackboard_core::{BadInput, Kind, Layout, Member, Mode, Role, SolutionSchema, Template};
use blackboard_models::{DownloadCallback, Model, ModelHandle};
use blackboard_sources::Window;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::Team;
use super::file::TeamFile;
use super::overrides::Overrides;
use super::resources::SpecialistResources;
use super::routing::BuiltinRouting;
use super::settings::Settings;
use crate::experts::expert::{AnyExpert, Expert};
use crate::experts::{Logic, Math, Security, SourceExpert};
use crate::runs::source_ref::SourceScope;
use crate::runs::store::Store;
use crate::tools::{McpServer, Tool};

impl Team {
    /// Creates a team whose default model for every role is `model`.
    pub fn new(model: impl Model) -> Self {
        Self::witnesses().mode(Mode::Board).model(model)
    }

    /// Creates a team in witness mode with no model, for experts implemented in code.
    pub fn witnesses() -> Self {
        Self {
            model: None,
            actor_models: Vec::new(),
            members: Vec::new(),
            roles: Role::list_default_roles(),
            solution_schema: None,
            sources: Vec::new(),
            uploads: Vec::new(),
            earlier_bundle: None,
            relative_window: None,
            scope: SourceScope::default(),
            is_diagnosis: false,
            warnings: Vec::new(),
            resources: BTreeMap::new(),
            experts: Vec::new(),
            prompts: Arc::default(),
            settings: Settings { mode: Mode::Witness, ..Settings::default() },
            builtin_routing: BuiltinRouting::Never,
            store: None,
            stored_team_file: None,
            is_resumed: false,
            download: Arc::new(|_, _, _| ()),
        }
    }

    /// Loads a team from a team file. Use [`TeamFile`] to override its settings.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, BadInput> {
        TeamFile::read(path)?.build_team(&Overrides::default())
    }

    /// Creates a team of the math, logic and security experts as witnesses. It needs no model.
    pub fn builtin() -> Self {
        Self::witnesses().expert(Math).expert(Logic).expert(Security)
    }

    /// Creates a team of every analyzer and the `diagnosis` expert as witnesses. It needs sources,
    /// and no model.
    pub fn analyzers() -> Self {
        Self::witnesses().add_source_experts(SourceExpert::list_all())
    }

    /// Creates a team whose specialists are generated for each problem by one model call. If that
    /// call fails, or the team has sources or tools, it uses an analyst, a solver and a skeptic.
    pub fn generated(model: impl Model) -> Self {
        TeamFile::default()
            .list_members()
            .fold(Self::new(model), Self::member)
            .with(Role::Recruiter)
    }

    /// Adds a specialist. The name `critic` sets the critic's capability instead.
    pub fn specialist(self, name: impl Into<String>, capability: impl Into<String>) -> Self {
        self.member(Member::new(name, capability, Kind::Model))
    }

    /// Adds a specialist that is implemented in code.
    pub fn expert(self, expert: impl Expert) -> Self {
        let kind = if expert.is_check() { Kind::Checker } else { Kind::Finder };
        self.add_code_expert(
            Member::new(expert.name(), expert.capability(), kind),
            Arc::new(expert),
        )
    }

    /// Adds a specialist from a [`Member`], which can set `scope` and `critical`.
    pub fn member(mut self, member: Member) -> Self {
        self.members.push(member);
        self
    }

    pub(crate) fn add_code_expert(mut self, member: Member, expert: Arc<dyn AnyExpert>) -> Self {
        self.experts.push((member.name.trim().to_owned(), expert));
        self.member(member)
    }

    /// Sets the default model, for every role without a [`model_for`](Self::model_for).
    pub fn model(self, model: impl Model) -> Self {
        Self { model: Some(Arc::new(ModelHandle::new(model))), stored_team_file: None, ..self }
    }

    /// Sets the model of one specialist, or of a role such as `control` or `critic`.
    pub fn model_for(mut self, name: impl Into<String>, model: impl Model) -> Self {
        self.stored_team_file = None;
        self.actor_models.push((name.into(), Arc::new(ModelHandle::new(model))));
        self
    }

    /// Sets the progress callback for model downloads.
    pub fn on_download(self, download: DownloadCallback) -> Self {
        Self { download, ..self }
    }

    /// Adds the built-in logs expert under this name. It needs sources, and no model.
    pub fn logs_expert(self, name: &str) -> Self {
        let expert = SourceExpert::Analyzer(Analyzer::Logs);
        self.add_source_expert(expert.create_member(name), expert)
    }

    /// Adds a built-in expert that works on sources: `kubernetes`, `logs`, `metrics`, `traces`,
    /// `postgres`, `changes` or `diagnosis`.
    pub fn source_expert(self, name: &str) -> Result<Self, BadInput> {
        let valid_names: Vec<_> = SourceExpert::list_all().map(SourceExpert::get_name).collect();
        let unknown_expert_error = || {
            BadInput::new(
                format!("there is no built-in expert `{name}`"),
                blackboard_core::suggest_name(name, &valid_names),
            )
        };
        Ok(self.add_source_experts([SourceExpert::find(name).ok_or_else(unknown_expert_error)?]))
    }

    pub(crate) fn add_source_experts(
        self,
        experts: impl IntoIterator<Item = SourceExpert>,
    ) -> Self {
        experts.into_iter().fold(self, |team, expert| {
            team.add_source_expert(expert.create_member(expert.get_name()), expert)
        })
    }

    /// Adds a planner, a resolver or a cleaner to a team in board mode; or a recruiter, whose
    /// specialists replace those that use a model.
    pub fn with(mut self, role: Role) -> Self {
        self.roles.insert(role);
        Arc::make_mut(&mut self.prompts).include_role(role);
        self
    }

    /// Requires the solution to match a JSON schema. The outcome's `answer` contains the JSON
    /// value.
    pub fn schema(mut self, schema: Value) -> Self {
        self.solution_schema = Some(SolutionSchema::new(schema));
        self
    }

    /// Requires the solution to match the schema of `T`. Read it with
    /// [`Outcome::answer_as`](blackboard_core::Outcome::answer_as).
    pub fn answer_type<T: JsonSchema>(self) -> Self {
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        self.schema(settings.into_generator().into_root_schema_for::<T>().to_value())
    }

    /// Adds a file, a directory or a live source such as `git:.` for every specialist. `-` is
    /// standard input.
    pub fn source(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.push(path.into());
        self
    }

    /// Adds a file or a directory as a source for one specialist, which then reports in round 0.
    pub fn source_for(mut self, specialist: &str, path: impl Into<PathBuf>) -> Self {
        self.get_resources_mut(specialist).sources.push(path.into());
        self
    }

    /// Adds `text` as an in-memory source called `name` for one specialist.
    pub fn facts_for(mut self, specialist: &str, name: &str, text: impl Into<String>) -> Self {
        self.get_resources_mut(specialist).facts.push((name.to_owned(), text.into()));
        self
    }

    /// Adds a tool for one specialist.
    pub fn tool_for(mut self, specialist: &str, tool: Tool) -> Self {
        self.get_resources_mut(specialist).tools.push(tool);
        self
    }

    /// Adds the tools of an MCP server for one specialist.
    pub fn mcp_for(mut self, specialist: &str, server: McpServer) -> Self {
        self.get_resources_mut(specialist).servers.push(server);
        self
    }

    pub(crate) fn add_source_expert(mut self, member: Member, expert: SourceExpert) -> Self {
        self.bind_source_expert(&member.name, expert);
        self.member(member)
    }

    pub(crate) fn bind_source_expert(&mut self, specialist: &str, expert: SourceExpert) {
        self.resources.entry(specialist.trim().to_lowercase()).or_default().source_expert =
            Some(expert);
    }

    /// Sets the incident's start time, in Unix seconds. By default the analyzers detect it.
    pub fn onset(mut self, seconds: i64) -> Self {
        self.scope.onset = Some(seconds);
        self
    }

    /// Adds a file or a directory from a healthy period, which the analyzers compare with the
    /// sources.
    pub fn baseline(mut self, path: impl Into<PathBuf>) -> Self {
        self.scope.baselines.push(path.into());
        self
    }

    /// Skips the files and archive entries that match a glob.
    pub fn exclude(mut self, glob: impl Into<String>) -> Self {
        self.scope.excluded_globs.push(glob.into());
        self
    }

    /// Excludes source lines whose timestamp is outside `window`.
    pub fn window(mut self, window: Window) -> Self {
        self.settings.reading.window = window;
        self
    }

    /// Sets the time range as `--since` and `--until` do. In a service, an age such as `2h` counts
    /// from the start of each run.
    pub fn time_range(
        mut self,
        since: Option<String>,
        until: Option<String>,
    ) -> Result<Self, BadInput> {
        let window = parse_window(since.as_deref(), until.as_deref())?;
        self.relative_window = Some([since, until]);
        Ok(self.window(window))
    }

    /// Evaluates the time range as of now, and narrows it to `since` and `until`.
    pub(crate) fn narrow_window(
        self,
        since: Option<&str>,
        until: Option<&str>,
    ) -> Result<Self, BadInput> {
        let window = match &self.relative_window {
            Some([since, until]) => parse_window(since.as_deref(), until.as_deref())?,
            None => self.settings.reading.window,
        };
        Ok(self.window(window.intersect(parse_window(since, until)?)))
    }

    /// Sets whether secrets in the problem, sources and tool output are masked; `true` by default.
    pub fn mask(mut self, is_enabled: bool) -> Self {
        self.settings.reading.mask = is_enabled;
        self
    }

    fn get_resources_mut(&mut self, specialist: &str) -> &mut SpecialistResources {
        self.stored_team_file = None;
        self.resources.entry(specialist.trim().to_lowercase()).or_default()
    }

    /// Sets the mode: board (the default) or witness.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.settings.mode = mode;
        self
    }

    /// Sets the maximum number of rounds; 8 by default.
    pub fn rounds(mut self, rounds: u32) -> Self {
        self.settings.rounds = rounds;
        self
    }

    /// Sets the minimum confidence of a solution in witness mode; 0.5 by default.
    pub fn min_confidence(mut self, confidence: f64) -> Self {
        self.settings.min_confidence = confidence;
        self
    }

    /// Sets whether specialists add a confidence and links to each entry, in board mode.
    pub fn evidence(mut self, is_enabled: bool) -> Self {
        self.settings.evidence = is_enabled;
        self
    }

    /// Sets the maximum input plus output tokens of a run; 500,000 by default.
    pub fn max_tokens(mut self, tokens: u64) -> Self {
        self.settings.budget.tokens = tokens;
        self
    }

    /// Sets the maximum cost of a run, in US dollars. Every model must then have a price.
    pub fn max_cost(mut self, cost_usd: f64) -> Self {
        self.settings.budget.cost_usd = Some(cost_usd);
        self
    }

    /// Sets the timeout of a run, measured from when its models are ready.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.budget.time = Some(timeout);
        self
    }

    /// Sets whether the likely specialists and the critic are called concurrently with the control
    /// unit. This lowers latency and uses more tokens, because some replies are discarded.
    pub fn speculate(mut self, speculate: bool) -> Self {
        self.settings.speculate = speculate;
        self
    }

    /// Replaces a role's prompt.
    pub fn prompt(mut self, role: Role, template: Template) -> Self {
        Arc::make_mut(&mut self.prompts).set_template(role, template);
        self
    }

    /// Sets the position of the board in the prompts.
    pub fn layout(mut self, layout: Layout) -> Self {
        Arc::make_mut(&mut self.prompts).layout = layout;
        self
    }

    /// Sets the sampling temperature, from 0 to 2. By default none is sent.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.settings.sampling.temperature = Some(temperature);
        self
    }

    /// Sets the sampling seed, for models that support one.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.sampling.seed = Some(seed);
        self
    }

    /// Saves the team's runs in `store`, and reuses stored runs with identical inputs.
    pub fn store(mut self, store: Store) -> Self {
        self.store = Some(store);
        self
    }

    /// Sets whether to start a new run even if a stored solution could be reused.
    pub fn fresh(mut self, is_fresh: bool) -> Self {
        self.settings.is_fresh = is_fresh;
        self
    }

    /// Configures the team for diagnosis: a hypothesis may answer the problem, and a critic is
    /// called first.
    ///
    /// A default team without a model becomes [`Self::analyzers`].
    pub fn for_diagnosis(mut self) -> Result<Self, BadInput> {
        if self.list_source_paths().next().is_none()
            && self.uploads.is_empty()
            && self.resources.values().all(|resources| resources.facts.is_empty())
        {
            return Err(BadInput::new(
                "a diagnosis needs at least one source",
                "pass a file, a directory or an archive",
            ));
        }
        if self.builtin_routing != BuiltinRouting::Never && self.model.is_none() {
            self.members.clear();
            self.experts.clear();
            self.roles = Role::list_default_roles();
            self.builtin_routing = BuiltinRouting::Never;
            self = self.mode(Mode::Witness).add_source_experts(SourceExpert::list_all());
        } else if self.members.is_empty() {
            // The specialists are then derived from the sources, as for the default team.
            self.builtin_routing = BuiltinRouting::DeriveSpecialists;
            self = self.add_source_experts(SourceExpert::list_all());
        }
        self.is_diagnosis = true;
        Ok(self)
    }
}

fn parse_window(since: Option<&str>, until: Option<&str>) -> Result<Window, BadInput> {
    Window::parse(since, until)
        .map_err(|error| BadInput::new(error.to_string(), "correct `since` or `until`"))
}
