//! Remembers which run `last` names: the one that this user last started, resumed or reused.
//!
//! The id is in a file outside the database, because several users can share one database.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use blackboard_core::RunId;

use crate::hash::hash_parts;

#[derive(Clone)]
pub(super) struct LastRunFile(Option<PathBuf>);

impl LastRunFile {
    /// Locates the file for the store at `location`. `database_path` is its SQLite file, if any.
    pub fn new(location: &Path, database_path: Option<&Path>) -> Self {
        let Some(database_path) = database_path else {
            let name = format!("blackboard/last-{}", hash_parts(&[&location.to_string_lossy()]));
            return Self(dirs::data_local_dir().map(|directory| directory.join(name)));
        };
        let mut path = database_path.as_os_str().to_owned();
        path.push("-last");
        Self(Some(path.into()))
    }

    pub fn read_run_id(&self) -> Option<String> {
        std::fs::read_to_string(self.0.as_ref()?).ok().filter(|run_id| !run_id.is_empty())
    }

    /// Overwrites the id in place. Ids have one length, so a reader never sees a partial one.
    pub fn write_run_id(&self, run: &RunId) {
        let Some(path) = &self.0 else { return };
        let write_file = || {
            DirBuilder::new().recursive(true).create(path.parent().unwrap_or(path))?;
            File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .open(path)?
                .write_all(run.0.as_bytes())
        };
        if let Err(error) = write_file() {
            tracing::warn!(%error, "failed to record the last run");
        }
    }
}
