//! Defines the host configuration that is stored with a run for resuming it. It contains no API
//! key.

use std::collections::BTreeMap;

use blackboard_core::budget::Budget;
use blackboard_sources::Options as Reading;
use serde::{Deserialize, Serialize};
use toml::Value;

use super::source_ref::{SourceRef, SourceScope};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredConfig {
    /// The library version that wrote this configuration.
    pub version: String,
    /// The model name of each actor.
    pub models: BTreeMap<String, String>,
    pub budget: Budget,
    pub temperature: Option<f64>,
    pub seed: Option<u64>,
    pub speculate: bool,
    /// The time range and masking options of the sources.
    pub reading: Reading,
    /// The source files and directories shared by all specialists.
    pub paths: Vec<String>,
    /// The name, path and hash of each source that was read.
    pub sources: Vec<SourceRef>,
    /// The onset, the baselines and the excluded files.
    #[serde(default)]
    pub scope: SourceScope,
    /// `None` for a team that was built in code.
    pub team: Option<StoredTeamFile>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredTeamFile {
    /// `None` for the default team.
    pub path: Option<String>,
    /// The parsed file, with hashes in place of values that may be secret.
    pub file: Option<Value>,
    /// The model from the overrides.
    pub model: Option<String>,
    /// The base URL from the overrides, or its hash.
    pub base_url: Option<Value>,
    /// The model from `BLACKBOARD_MODEL` or `config.toml`.
    pub env_model: Option<String>,
    /// The model of roles that have no other.
    pub fallback_model: Option<String>,
}
