//! Lists the files under a path, except credential files and links to targets outside the path.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet, GlobSetBuilder};
use walkdir::WalkDir;

use crate::Error;

pub(super) const MAX_FILE_COUNT: usize = 20_000;

const CREDENTIAL_NAMES: [&str; 13] = [
    ".git",
    ".ssh",
    ".gnupg",
    ".aws",
    ".env",
    ".netrc",
    ".pgpass",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
    ".htpasswd",
    "credentials",
    "kubeconfig",
];
const CREDENTIAL_PREFIXES: [&str; 5] = [".env.", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const CREDENTIAL_SUFFIXES: [&str; 8] =
    [".pem", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk", ".kdbx"];

pub(super) const CREDENTIAL_SKIP_REASON: &str = "the name indicates a credential file";

/// Whether any component of `path` is a conventional name of a credential file.
pub(super) fn is_credential_path(path: &Path) -> bool {
    path.iter().map(|component| component.to_string_lossy().to_lowercase()).any(|name| {
        CREDENTIAL_NAMES.contains(&name.as_str())
            || CREDENTIAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || CREDENTIAL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
    })
}

/// Lists the names that [`Loader`](super::Loader) skips as files of credentials, as globs.
pub fn list_credential_globs() -> impl Iterator<Item = String> {
    let prefixes = CREDENTIAL_PREFIXES.map(|prefix| format!("{prefix}*"));
    let suffixes = CREDENTIAL_SUFFIXES.map(|suffix| format!("*{suffix}"));
    CREDENTIAL_NAMES.map(str::to_owned).into_iter().chain(prefixes).chain(suffixes)
}

/// The globs of `--exclude`. Each matches a path, a file name, or a directory with its contents.
#[derive(Debug, Clone, Default)]
pub(super) struct Exclusions(GlobSet);

impl Exclusions {
    pub fn new(globs: &[String]) -> Result<Self, Error> {
        let invalid = |error: globset::Error| Error::InvalidPattern(error.to_string());
        let mut builder = GlobSetBuilder::new();
        for glob in globs {
            let glob = glob.trim_prefix("./").trim_matches('/');
            builder.add(Glob::new(&format!("**/{glob}")).map_err(invalid)?);
            builder.add(Glob::new(&format!("**/{glob}/**")).map_err(invalid)?);
        }
        builder.build().map(Self).map_err(invalid)
    }

    pub fn is_excluded(&self, relative_path: &Path) -> bool {
        self.0.is_match(relative_path)
    }
}

pub(super) struct FoundFile {
    /// The path relative to the source directory.
    pub relative_path: PathBuf,
    /// The path including the source directory, as the user specified it.
    pub path: PathBuf,
    pub canonical_path: PathBuf,
}

/// Lists the files at or under `path` in name order, with a warning for each that is skipped.
pub(super) fn list_files(
    path: &Path,
    exclusions: &Exclusions,
    warnings: &mut Vec<String>,
) -> Result<Vec<FoundFile>, Error> {
    let mut skip =
        |path: &Path, reason: &str| warnings.push(format!("skipped {}: {reason}", path.display()));
    if path == Path::new("-") {
        return Ok(vec![FoundFile {
            relative_path: "stdin".into(),
            path: path.into(),
            canonical_path: path.into(),
        }]);
    }
    let is_directory = path.metadata()?.is_dir();
    // A pipe such as /dev/fd/63 has no canonical path.
    let root = path.canonicalize().unwrap_or_else(|_| path.into());
    if !is_directory {
        let relative_path = PathBuf::from(path.file_name().unwrap_or(path.as_os_str()));
        if is_credential_path(&relative_path) {
            skip(path, CREDENTIAL_SKIP_REASON);
            return Ok(Vec::new());
        }
        return Ok(vec![FoundFile { relative_path, path: path.into(), canonical_path: root }]);
    }
    let mut files = Vec::new();
    let mut entries = WalkDir::new(path).min_depth(1).sort_by_file_name().into_iter();
    while let Some(entry) = entries.next() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                skip(
                    error.path().unwrap_or(path),
                    &error.io_error().map_or_else(|| error.to_string(), ToString::to_string),
                );
                continue;
            }
        };
        let relative_path = entry.path().strip_prefix(path).unwrap_or(entry.path());
        let is_excluded = exclusions.is_excluded(relative_path)
            || exclusions
                .is_excluded(&Path::new(path.file_name().unwrap_or_default()).join(relative_path));
        if is_excluded || is_credential_path(relative_path) {
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
            if !is_excluded {
                skip(entry.path(), CREDENTIAL_SKIP_REASON);
            }
            continue;
        }
        let is_link = entry.path_is_symlink();
        match if is_link { entry.path().canonicalize() } else { Ok(root.join(relative_path)) } {
            Err(error) => skip(entry.path(), &error.to_string()),
            Ok(target) if !target.starts_with(&root) => {
                skip(entry.path(), "the link target is outside the source directory")
            }
            Ok(target) if is_link && target.strip_prefix(&root).is_ok_and(is_credential_path) => {
                skip(entry.path(), CREDENTIAL_SKIP_REASON)
            }
            Ok(canonical_path)
                if entry.file_type().is_file() || (is_link && canonical_path.is_file()) =>
            {
                files.push(FoundFile {
                    relative_path: relative_path.into(),
                    path: entry.path().into(),
                    canonical_path,
                });
            }
            Ok(_) => {}
        }
        if files.len() > MAX_FILE_COUNT {
            return Err(Error::LimitExceeded(format!("{MAX_FILE_COUNT} files")));
        }
    }
    Ok(files)
}
