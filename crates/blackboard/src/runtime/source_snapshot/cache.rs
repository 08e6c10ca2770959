//! Shares one snapshot among the runs of a served team, for as long as its files are unchanged.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use blackboard_core::BadInput;
use tokio::sync::Mutex;

use super::SourceSnapshot;
use crate::task::run_blocking;
use crate::team::Team;

/// The most recent snapshot, with the hash of its inputs.
#[derive(Default)]
pub(crate) struct SourceCache(Mutex<Option<(u64, Arc<SourceSnapshot>)>>);

impl SourceCache {
    /// Returns a snapshot of the current sources of `team`. Concurrent callers wait for one load.
    pub async fn get_or_load_snapshot(
        &self,
        team: &Team,
    ) -> Result<Option<Arc<SourceSnapshot>>, BadInput> {
        let paths: Vec<_> =
            team.list_source_paths().chain(&team.scope.baselines).cloned().collect();
        if paths.is_empty() || team.has_transient_sources() || team.earlier_bundle.is_some() {
            return SourceSnapshot::load_for_team(team, &[]).await;
        }
        let options = serde_json::json!([
            team.settings.reading,
            team.scope.onset,
            team.scope.baselines.len(),
            team.is_resumed
        ]);
        let mut cached = self.0.lock().await;
        let hash = run_blocking(move || hash_file_metadata(&paths, &options)).await.ok();
        if let Some((_, snapshot)) =
            cached.as_ref().filter(|(cached_hash, _)| Some(*cached_hash) == hash)
        {
            return Ok(Some(snapshot.clone()));
        }
        *cached = None;
        let snapshot = SourceSnapshot::load_for_team(team, &[]).await?;
        *cached = hash.zip(snapshot.clone());
        Ok(snapshot)
    }
}

impl std::fmt::Debug for SourceCache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("SourceCache")
    }
}

/// Hashes `options`, and the path, size and modification time of everything under `paths`.
fn hash_file_metadata(paths: &[PathBuf], options: &serde_json::Value) -> std::io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    options.hash(&mut hasher);
    for entry in paths.iter().flat_map(|path| walkdir::WalkDir::new(path).follow_links(true)) {
        let entry = entry?;
        let metadata = entry.metadata()?;
        (entry.path(), metadata.len(), metadata.modified()?).hash(&mut hasher);
    }
    Ok(hasher.finish())
}
