//! Writes a snapshot's sources to a bundle: a masked `.tar.gz` that loads as one source.

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use blackboard_core::BadInput;
use blackboard_sources::{Error, Options, View};
use tempfile::NamedTempFile;

use super::{SourceSnapshot, convert_source_error};
use crate::runs::source_ref::SourceScope;
use crate::task::run_blocking;

/// Reads files and live sources, and writes their masked text to the new file `output`. Returns the
/// number of files in it, and the warnings, which the bundle also holds.
pub async fn collect_sources(
    sources: &[PathBuf],
    output: &Path,
    options: Options,
    scope: &SourceScope,
) -> Result<(usize, Vec<String>), BadInput> {
    let build_write_error = |reason: &dyn std::fmt::Display| {
        BadInput::new(format!("cannot write {}: {reason}", output.display()), "choose another path")
    };
    if output == Path::new("-") {
        return Err(build_write_error(&"a bundle cannot go to standard output"));
    }
    if output.exists() {
        return Err(build_write_error(&"it exists"));
    }
    let snapshot = SourceSnapshot::load_paths(sources, options, scope).await?;
    let file = create_temporary_file(output)
        .map_err(|error| build_write_error(&describe_error(&error)))?;
    let (view, loader_warnings) = (snapshot.shared_view.clone(), snapshot.loader_warnings.clone());
    let write_bundle = move || {
        let warnings = [loader_warnings, view.list_warnings()?].concat();
        let warnings = view.write_bundle(warnings, BufWriter::new(&file))?;
        Ok((file, warnings))
    };
    let (file, warnings) = run_blocking(write_bundle).await.map_err(convert_source_error)?;
    file.persist_noclobber(output).map_err(|error| build_write_error(&error.error))?;
    Ok((snapshot.shared.len(), warnings))
}

/// Describes `error` without the temporary file's path.
fn describe_error(error: &std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::NotFound => "its directory does not exist".to_owned(),
        kind => kind.to_string(),
    }
}

/// Creates a file that only its owner can read, in the directory of `path`.
fn create_temporary_file(path: &Path) -> std::io::Result<NamedTempFile> {
    NamedTempFile::new_in(std::path::absolute(path)?.parent().unwrap_or(path))
}

impl SourceSnapshot {
    /// Saves the transient sources at `path`. The runs of a batch, and a run and its forks, share
    /// one file through hard links.
    pub fn save_bundle(&self, path: &Path) -> Result<(), Error> {
        let mut saved_path = self.bundle_path.lock();
        let link_saved = |saved: &PathBuf| saved == path || std::fs::hard_link(saved, path).is_ok();
        if saved_path.as_ref().is_some_and(link_saved) {
            return Ok(());
        }
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = create_temporary_file(path)?;
        View::new(self.transient.clone()).write_bundle(Vec::new(), BufWriter::new(&file))?;
        file.as_file().sync_all()?;
        file.persist(path).map_err(std::io::Error::from)?;
        *saved_path = Some(path.to_owned());
        Ok(())
    }
}
