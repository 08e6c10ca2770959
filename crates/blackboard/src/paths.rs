//! Converts paths to their stored form.

use std::path::Path;

use crate::collectors::{is_live_source, resolve_source};

/// Returns `path` as an absolute path. `-` (standard input) and a URL are unchanged.
pub(crate) fn make_absolute_path(path: &Path) -> String {
    if is_live_source(path) {
        let directory = std::env::current_dir().unwrap_or_default();
        return resolve_source(&directory, path).to_string_lossy().into_owned();
    }
    let absolute_path = std::path::absolute(path).ok().filter(|_| path != Path::new("-"));
    absolute_path.as_deref().unwrap_or(path).to_string_lossy().into_owned()
}

/// Returns the last component of `path`, which identifies a source to clients and other hosts.
/// A live source is identified by all of it, and a repository by its directory's name.
pub(crate) fn get_file_name(path: &Path) -> String {
    if is_live_source(path) {
        let text = path.to_string_lossy();
        let repository =
            text.strip_prefix("git:").map(|repository| Path::new(".").join(repository));
        return repository
            .map_or_else(|| text.to_string(), |path| format!("git:{}", get_file_name(&path)));
    }
    Path::new(&make_absolute_path(path))
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}
