//! Reads the user's `config.toml`, which has the default model and model settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use blackboard_core::BadInput;
use blackboard_models::{Backend, ModelSettings, read_env_var};
use serde::Deserialize;

use super::toml_error::convert_parse_error;
use crate::text::read_file;

/// The user's defaults. Flags, a team file and the environment all take precedence over them.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UserConfig {
    /// The default model, as `PROVIDER/NAME`.
    pub model: Option<String>,
    /// The base URL of `model`, and of other models of its provider.
    pub base_url: Option<String>,
    /// The settings of each model, by its `PROVIDER/NAME`.
    #[serde(default)]
    pub models: BTreeMap<String, ModelSettings>,
}

impl UserConfig {
    /// Returns `BLACKBOARD_CONFIG`, or `blackboard/config.toml` in the user's configuration
    /// directory.
    pub fn get_path() -> Option<PathBuf> {
        let get_default_path = || Some(dirs::config_dir()?.join("blackboard/config.toml"));
        read_env_var("BLACKBOARD_CONFIG").map(PathBuf::from).or_else(get_default_path)
    }

    /// Reads the user's file. A missing file is an empty one.
    pub fn read_default() -> Result<Self, BadInput> {
        match Self::get_path().filter(|path| path.exists()) {
            Some(path) => Self::parse_toml(&read_file(&path)?, &path),
            None => Ok(Self::default()),
        }
    }

    /// Parses and validates `text`, the content of the file at `path`.
    pub fn parse_toml(text: &str, path: &Path) -> Result<Self, BadInput> {
        let mut config: Self = toml::from_str(text).map_err(|error| {
            convert_parse_error(&error, path, text, "`blackboard config --help` has examples")
        })?;
        let default_model = config.model.iter().filter(|name| *name != "none");
        for name in default_model.chain(config.models.keys()) {
            Backend::split_model_name(name).map_err(|error| error.with_context(path.display()))?;
        }
        for settings in config.models.values_mut() {
            settings.directory = path.parent().map(Path::to_owned);
        }
        Ok(config)
    }
}
