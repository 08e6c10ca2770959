//! Builds a team from the arguments of the Python constructor.

use std::path::PathBuf;
use std::time::Duration;

use blackboard::experts::{Logic, Math, Security};
use blackboard::{
    Layout, Mode, ModelSettings, NamedModel, Overrides, Reading, Role, SourceScope, TeamFile,
    Window,
};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::PythonChannel;
use crate::functions::{Function, FunctionSpec, assign_model};
use crate::script::Script;
use crate::store::Store;
use crate::{BadInput, parse_json, to_python_error};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    model: Option<String>,
    base_url: Option<String>,
    #[serde(default)]
    sources: Vec<PathBuf>,
    since: Option<String>,
    until: Option<String>,
    onset: Option<String>,
    #[serde(default)]
    baseline: Vec<PathBuf>,
    #[serde(default)]
    exclude: Vec<String>,
    mask: Option<bool>,
    mode: Option<Mode>,
    #[serde(default)]
    roles: Vec<Role>,
    rounds: Option<u32>,
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
    timeout: Option<f64>,
    layout: Option<Layout>,
    temperature: Option<f64>,
    seed: Option<u64>,
    min_confidence: Option<f64>,
    schema: Option<Value>,
    #[serde(default)]
    evidence: bool,
    #[serde(default)]
    speculate: bool,
    #[serde(default)]
    fresh: bool,
}

impl Options {
    /// Calls `build` with the overrides, then applies the options that `Overrides` does not cover.
    fn build(
        self,
        build: impl FnOnce(&Overrides) -> Result<blackboard::Team, blackboard::BadInput>,
    ) -> PyResult<Team> {
        let window = Window::parse(self.since.as_deref(), self.until.as_deref());
        let timeout = self.timeout.map(Duration::try_from_secs_f64).transpose();
        let onset = self.onset.as_deref().map(blackboard::parse_time_argument).transpose();
        let overrides = Overrides {
            scope: SourceScope {
                onset: onset.map_err(|error| BadInput::new_err(error.to_string()))?,
                baselines: self.baseline,
                excluded_globs: self.exclude,
            },
            reading: Reading {
                window: window.map_err(|error| BadInput::new_err(error.to_string()))?,
                mask: self.mask != Some(false),
            },
            timeout: timeout.map_err(|error| BadInput::new_err(format!("timeout: {error}")))?,
            model: self.model,
            base_url: self.base_url,
            sources: self.sources,
            mode: self.mode,
            roles: self.roles,
            rounds: self.rounds,
            max_tokens: self.max_tokens,
            max_cost: self.max_cost,
            layout: self.layout,
            temperature: self.temperature,
            seed: self.seed,
            evidence: self.evidence,
            speculate: self.speculate,
            ..Overrides::default()
        };
        let mut team = build(&overrides).map_err(to_python_error)?.fresh(self.fresh);
        if let Some(min_confidence) = self.min_confidence {
            team = team.min_confidence(min_confidence);
        }
        if let Some(schema) = self.schema {
            team = team.schema(schema);
        }
        Ok(Team { team, function_specs: Vec::new() })
    }
}

#[pyclass(module = "blackboard._native")]
pub struct Team {
    team: blackboard::Team,
    /// The team's Python functions, which are bound to a new channel for each run.
    function_specs: Vec<FunctionSpec>,
}

impl Team {
    pub fn bind_functions(&self, python_channel: &PythonChannel) -> blackboard::Team {
        self.function_specs.iter().enumerate().fold(self.team.clone(), |team, (index, spec)| {
            spec.clone()
                .add_to_team(team, Function { python_channel: python_channel.clone(), index })
        })
    }

    fn update_team(&mut self, update: impl FnOnce(blackboard::Team) -> blackboard::Team) {
        self.team = update(self.team.clone());
    }
}

#[pymethods]
impl Team {
    /// Creates a team with no members and no model.
    #[new]
    fn new(options: &str) -> PyResult<Self> {
        parse_json::<Options>(options)?
            .build(|overrides| overrides.apply(blackboard::Team::witnesses().mode(Mode::Board)))
    }

    /// Loads the team at `path`, or the default team. With `has_own_model`, the caller sets the
    /// model afterwards, and `may_be_hosted` is whether that is a provider's model.
    #[staticmethod]
    fn from_file(
        path: Option<PathBuf>,
        options: &str,
        has_own_model: bool,
        may_be_hosted: bool,
    ) -> PyResult<Self> {
        let file =
            path.map(TeamFile::read).transpose().map_err(to_python_error)?.unwrap_or_default();
        parse_json::<Options>(options)?.build(|overrides| match has_own_model {
            true if may_be_hosted => file.pin_local_models(
                file.build_team_with_model(blackboard::Script::new(), overrides)?,
            ),
            true => file.build_team_with_model(blackboard::Script::new(), overrides),
            false => file.build_team(overrides),
        })
    }

    fn add_named_model(
        &mut self,
        actor: Option<String>,
        name: &str,
        settings: &str,
        api_key: Option<String>,
    ) -> PyResult<()> {
        let settings = ModelSettings { api_key: api_key.map(Into::into), ..parse_json(settings)? };
        let model = NamedModel::new(name, settings).map_err(to_python_error)?;
        self.update_team(|team| assign_model(team, actor, model));
        Ok(())
    }

    fn add_script(&mut self, actor: Option<String>, script: &Script) {
        self.update_team(|team| assign_model(team, actor, script.0.clone()));
    }

    fn add_specialist(&mut self, name: &str, capability: &str, sources: Vec<PathBuf>) {
        let add_source = |team: blackboard::Team, path| team.source_for(name, path);
        self.update_team(|team| {
            sources.into_iter().fold(team.specialist(name, capability), add_source)
        });
    }

    fn add_builtin(&mut self, name: &str) -> PyResult<()> {
        let team = self.team.clone();
        self.team = match name {
            "math" => team.expert(Math),
            "logic" => team.expert(Logic),
            "security" => team.expert(Security),
            _ => team.source_expert(name).map_err(|error| {
                BadInput::new_err(format!("{error}, or math, logic or security"))
            })?,
        };
        Ok(())
    }

    fn prepare_diagnosis(&mut self) -> PyResult<&'static str> {
        self.team = self.team.clone().for_diagnosis().map_err(to_python_error)?;
        Ok(blackboard::DIAGNOSIS_PROBLEM)
    }

    fn add_function(&mut self, spec: &str) -> PyResult<()> {
        self.function_specs.push(parse_json(spec)?);
        Ok(())
    }

    fn add_store(&mut self, store: &Store) {
        self.update_team(|team| team.store(store.store.clone()));
    }

    /// Validates the team, and returns its members' names.
    fn check(&self) -> PyResult<Vec<String>> {
        let members =
            self.bind_functions(&PythonChannel::closed()).check().map_err(to_python_error)?;
        Ok(members.into_iter().map(|member| member.name).collect())
    }
}
