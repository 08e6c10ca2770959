//! Resolves a team file's models. Each setting comes from the overrides, then the file, then the
//! environment, then the user's `config.toml`.

use blackboard_core::BadInput;
use blackboard_models::{Backend, Model, ModelSettings, NamedModel, Provider};

use super::Team;
use super::file::TeamFile;
use super::overrides::Overrides;

/// The model name that disables any model configured elsewhere.
const NO_MODEL: &str = "none";

impl TeamFile {
    /// Whether some role has no model configured, so that the fallback model applies.
    pub fn lacks_model(&self, overrides: &Overrides) -> bool {
        match self.get_main_model(overrides) {
            Some(name) => name == NO_MODEL,
            None => self.list_actors(overrides).iter().any(|(_, model)| model.is_none()),
        }
    }

    /// Resolves the model of each actor that needs one and has one configured.
    pub fn resolve_models(
        &self,
        overrides: &Overrides,
    ) -> Result<Vec<(&str, NamedModel)>, BadInput> {
        self.user_config.as_ref().map_err(Clone::clone)?;
        let main_name = self.get_main_model(overrides);
        let mut models: Vec<(&str, NamedModel)> = Vec::new();
        for (actor, configured_model) in self.list_actors(overrides) {
            let configured_model = configured_model
                .filter(|_| overrides.model.is_none())
                .map(|name| self.resolve_local_path(name));
            let name = configured_model.or(main_name.clone()).or(self.fallback_model.clone());
            let Some(name) = name.filter(|name| name != NO_MODEL) else { continue };
            let model = match models.iter().find(|(_, model)| model.name() == name.trim()) {
                Some((_, model)) => model.clone(),
                None => self.resolve_model(&name, overrides)?,
            };
            models.push((actor, model));
        }
        let uses_url =
            |(_, model): &(_, NamedModel)| base_url_applies_to(model.name(), main_name.as_deref());
        if overrides.base_url.is_some() && !models.is_empty() && !models.iter().any(uses_url) {
            let help = "name a model on that server: set `model` to compatible/NAME";
            let error = BadInput::new("a base URL is set, but no model uses it", help);
            return Err(error.with_settings(&["model"]));
        }
        let should_pin = |model: &NamedModel| overrides.model.is_some() && model.may_be_hosted();
        for (actor, model) in models.iter_mut().filter(|(_, model)| should_pin(model)) {
            if let Some(pinned_model) = self.find_pinned_model(actor, model.name(), overrides)? {
                *model = pinned_model;
            }
        }
        Ok(models)
    }

    /// Restores, in a `team` from [`build_team_with_model`](Self::build_team_with_model), the local
    /// model of each specialist that has private sources. Use it if that model is a hosted one.
    pub fn pin_local_models(&self, mut team: Team) -> Result<Team, BadInput> {
        for specialist in &self.specialist {
            if let Some(model) =
                self.find_pinned_model(&specialist.name, "", &Overrides::default())?
            {
                team = pin_model(team, &specialist.name, model);
            }
        }
        Ok(team)
    }

    /// Returns the local model that `actor` keeps in place of the hosted model `replacement_name`,
    /// if it has one and has private sources.
    fn find_pinned_model(
        &self,
        actor: &str,
        replacement_name: &str,
        overrides: &Overrides,
    ) -> Result<Option<NamedModel>, BadInput> {
        let specialist = self.specialist.iter().find(|specialist| specialist.name == actor);
        let name = specialist
            .filter(|specialist| specialist.has_private_data())
            .and_then(|specialist| specialist.model.as_ref());
        let Some(name) = name.map(|name| self.resolve_local_path(name)) else { return Ok(None) };
        let own_overrides =
            Overrides { is_enqueue_only: overrides.is_enqueue_only, ..Overrides::default() };
        let is_hosted_provider = matches!(
            Backend::split_model_name(&name),
            Ok((Backend::Remote(provider), _)) if !provider.is_self_hosted()
        );
        match self.resolve_model(&name, &own_overrides) {
            Ok(model) => Ok(model.may_be_local().then_some(model)),
            // A model that is replaced needs no key, and may get its base URL from the overrides.
            Err(_) if is_hosted_provider || name == replacement_name => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Creates model `name` with its settings and base URL.
    pub fn resolve_model(&self, name: &str, overrides: &Overrides) -> Result<NamedModel, BadInput> {
        let config = self.user_config.as_ref().map_err(Clone::clone)?;
        let main_name = self.get_main_model(overrides);
        let entry = self.models.iter().find(|(key, _)| self.resolve_local_path(key) == name);
        let settings = entry.map_or_default(|(_, settings)| ModelSettings {
            directory: Some(self.get_directory().to_owned()),
            ..settings.clone()
        });
        let defaults = config.models.get(name.trim()).cloned().unwrap_or_default();
        let filter_url = |url: &Option<String>, model: &Option<String>| {
            url.clone().filter(|_| base_url_applies_to(name, model.as_deref()))
        };
        let flag_url = filter_url(&overrides.base_url, &main_name);
        // `--base-url` overrides the per-model `base_url` of the main model only.
        let is_other_model = main_name.is_some_and(|main_name| main_name != name);
        let base_url = (settings.base_url.clone().filter(|_| flag_url.is_none() || is_other_model))
            .or(flag_url)
            .or(filter_url(&self.base_url, &self.model))
            .or_else(|| parse_provider(name)?.read_env_base_url())
            .or(defaults.base_url.clone())
            .or(filter_url(&config.base_url, &config.model));
        let api_key = overrides.is_enqueue_only.then(|| "none".into());
        NamedModel::new(name, ModelSettings { base_url, api_key, ..settings.merge(defaults) })
    }

    pub(super) fn get_main_model(&self, overrides: &Overrides) -> Option<String> {
        let configured_model = self.model.as_ref().map(|name| self.resolve_local_path(name));
        overrides.model.clone().or(configured_model).or_else(|| self.get_default_model())
    }

    /// Returns the model from `BLACKBOARD_MODEL` or else from the user's `config.toml`.
    pub(super) fn get_default_model(&self) -> Option<String> {
        self.env_model.clone().or_else(|| self.user_config.as_ref().ok()?.model.clone())
    }

    /// Returns `name` with any `local/` path resolved against this file's directory.
    fn resolve_local_path(&self, name: &str) -> String {
        let path = name
            .strip_prefix("local/")
            .map(|path| self.get_directory().join(path))
            .filter(|path| path.exists());
        path.map_or_else(|| name.to_owned(), |path| format!("local/{}", path.display()))
    }
}

/// Assigns `actor` its own local `model`, with a warning that the override does not apply to it.
pub(super) fn pin_model(mut team: Team, actor: &str, model: NamedModel) -> Team {
    team.warnings
        .push(format!("{actor} has private sources, so it keeps its local model {}", model.name()));
    team.model_for(actor, model)
}

fn parse_provider(name: &str) -> Option<Provider> {
    match Backend::split_model_name(name) {
        Ok((Backend::Remote(provider), _)) => Some(provider),
        _ => None,
    }
}

/// Whether a base URL applies to model `name`. It applies only to the provider of `main_model`, or
/// else to `compatible`, so that another provider's API key is never sent to it.
pub(super) fn base_url_applies_to(name: &str, main_model: Option<&str>) -> bool {
    parse_provider(name) == main_model.and_then(parse_provider).or(Some(Provider::Compatible))
}
