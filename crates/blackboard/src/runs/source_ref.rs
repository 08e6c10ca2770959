//! Defines the stored references to a run's sources.

use std::collections::BTreeMap;
use std::path::PathBuf;

use blackboard_sources::{Loader, Source};
use serde::{Deserialize, Serialize};

/// The onset, baselines and exclusions that apply to an incident's sources.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceScope {
    /// The start time of the incident, in Unix seconds.
    pub onset: Option<i64>,
    /// Files and directories from a healthy period.
    pub baselines: Vec<PathBuf>,
    /// Globs of the files to skip.
    pub excluded_globs: Vec<String>,
}

/// The recorded name, path and content hash of a source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SourceRef {
    pub name: String,
    pub path: String,
    pub hash: String,
    /// The name of the archive at `path`, if the source is one of its entries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<String>,
    /// Whether the decoded text differs from the raw bytes. `None` in store format 1, which hashes
    /// the decoded text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_altered: Option<bool>,
    /// Whether the source was collected or uploaded, so that `path` is the run's bundle, if any.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_transient: bool,
}

impl SourceRef {
    pub fn new(source: &Source) -> Self {
        let origin = &source.origin;
        let archive = (origin.file_name != origin.name).then(|| origin.file_name.clone());
        Self {
            name: origin.name.clone(),
            path: origin.path.to_string_lossy().into_owned(),
            hash: source.hash.clone(),
            archive,
            is_altered: Some(source.is_altered()),
            is_transient: false,
        }
    }

    fn differs_from(&self, recorded: &Self) -> bool {
        let is_comparable = recorded.is_altered.is_some() || self.is_altered == Some(false);
        is_comparable && self.hash != recorded.hash
    }

    pub fn reserve_name(&self, loader: &mut Loader) {
        loader.reserve_name(
            self.path.clone().into(),
            self.archive.as_ref().unwrap_or(&self.name).clone(),
        );
    }
}

/// Returns a warning for each source that was removed, changed or added since `recorded`.
/// Collected data is expected to differ, and is not compared.
pub(crate) fn describe_source_changes(
    recorded: &[SourceRef],
    current: &[SourceRef],
) -> Vec<String> {
    let is_on_disk = |source_ref: &&SourceRef| !source_ref.is_transient;
    let mut current: BTreeMap<_, _> = current
        .iter()
        .filter(is_on_disk)
        .map(|source_ref| (&source_ref.name, source_ref))
        .collect();
    let describe_change = |old: &SourceRef| match current.remove(&old.name) {
        None => Some(format!("source {} no longer exists", old.name)),
        Some(new) => new.differs_from(old).then(|| format!("source {} has changed", old.name)),
    };
    let messages: Vec<_> = recorded.iter().filter(is_on_disk).filter_map(describe_change).collect();
    let additions = current.values().map(|new| format!("source {} is new", new.name));
    messages.into_iter().chain(additions).collect()
}
