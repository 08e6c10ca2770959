//! Loads the sources under a path: lists the files, unpacks them, and takes a snapshot of each.

mod bundle;
mod convert;
mod unpack;
mod walk;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use rayon::prelude::*;

use self::bundle::WARNINGS_MEMBER;
use self::unpack::{Member, Unpacked, Unpacker};
pub use self::walk::list_credential_globs;
use self::walk::{Exclusions, FoundFile};
use crate::data::source::{Options, Origin, Source};
use crate::data::table_names::NameAllocator;
use crate::text::{Blob, MAX_BUFFERED_BYTES, Scratch};
use crate::{Error, Timestamp, Window};

/// Loads every source of one run. Each file is read once, however many specialists share it.
pub struct Loader {
    options: Options,
    exclusions: Exclusions,
    scratch: Scratch,
    unpacked_bytes: AtomicU64,
    next_source_id: AtomicU32,
    sources_by_path: HashMap<PathBuf, Vec<Arc<Source>>>,
    file_names: HashSet<String>,
    reserved_names: HashMap<PathBuf, String>,
    table_names: NameAllocator,
    store_path: Option<PathBuf>,
    warnings: Vec<String>,
}

impl Loader {
    /// Creates a loader that skips the files that match `excluded_globs`.
    pub fn new(options: Options, excluded_globs: &[String]) -> Result<Self, Error> {
        crate::time::get_local_zone()?;
        Ok(Self {
            options,
            exclusions: Exclusions::new(excluded_globs)?,
            scratch: Scratch::default(),
            unpacked_bytes: AtomicU64::new(0),
            next_source_id: AtomicU32::new(0),
            sources_by_path: HashMap::new(),
            file_names: HashSet::new(),
            reserved_names: HashMap::new(),
            table_names: NameAllocator::default(),
            store_path: None,
            warnings: Vec::new(),
        })
    }

    /// Excludes the caller's SQLite database at `path`: closing it would release the caller's
    /// locks.
    pub fn protect_store(&mut self, path: &Path) {
        self.store_path = Some(path.to_owned());
    }

    /// Replaces the time window for files that are loaded after this call.
    pub fn set_window(&mut self, window: Window) {
        self.options.window = window;
    }

    /// Gives the file at `path` the name that it had in an earlier run. With an empty `name`, the
    /// entries of an archive are named by their paths alone.
    pub fn reserve_name(&mut self, path: PathBuf, name: String) {
        self.file_names.insert(name.clone());
        self.reserved_names.insert(path, name);
    }

    /// Returns whether loading a directory would skip `relative_path` in it, as excluded or as a
    /// file of credentials.
    pub fn is_skipped(&self, relative_path: &Path) -> bool {
        self.exclusions.is_excluded(relative_path) || walk::is_credential_path(relative_path)
    }

    /// Adds warnings about data that the caller could not pass to this loader.
    pub fn add_warnings(&mut self, warnings: impl IntoIterator<Item = String>) {
        self.warnings.extend(warnings);
    }

    /// Returns a warning for each file that was skipped or is truncated.
    pub fn get_warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Loads the sources in a file or a directory, or on standard input for `-`.
    pub fn load_path(&mut self, path: &Path) -> Result<Vec<Arc<Source>>, Error> {
        let is_file = !path.is_dir();
        if is_file
            && path.file_name().is_some_and(|name| self.exclusions.is_excluded(name.as_ref()))
        {
            return Ok(Vec::new());
        }
        let warning_count = self.warnings.len();
        let mut files = walk::list_files(path, &self.exclusions, &mut self.warnings)
            .map_err(|error| error.in_source(path.display()))?;
        // A run's bundle lies beside the store, and is read only if it is named.
        let is_named_bundle =
            is_file && path.extension().is_some_and(|extension| extension == "gz");
        files.retain(|file| is_named_bundle || !self.is_store_file(&file.canonical_path));
        let mut new_files = Vec::new();
        for file in &files {
            if !self.sources_by_path.contains_key(&file.canonical_path) {
                self.sources_by_path.insert(file.canonical_path.clone(), Vec::new());
                new_files.push((file, self.allocate_name(file)));
            }
        }
        let results: Vec<_> =
            new_files.par_iter().map(|(file, name)| self.load_file(file, name)).collect();
        for ((file, _), result) in new_files.iter().zip(results) {
            match result {
                Ok((sources, warnings)) => {
                    self.warnings.extend(warnings);
                    let sources = self.register(sources);
                    self.sources_by_path.insert(file.canonical_path.clone(), sources);
                }
                Err(error) if error.is_fatal() => return Err(error.in_source(file.path.display())),
                Err(error) => {
                    self.warnings.push(format!("skipped {}: {error}", file.path.display()))
                }
            }
        }
        let sources: Vec<_> = files
            .iter()
            .flat_map(|file| &self.sources_by_path[&file.canonical_path])
            .cloned()
            .collect();
        if sources.is_empty() {
            let reason = self
                .warnings
                .get(warning_count)
                .map_or("the path contains no files", String::as_str)
                .to_owned();
            return Err(Error::NoReadableData { path: path.into(), reason });
        }
        Ok(sources)
    }

    /// Loads a file that is given as its content. Like standard input, it cannot be read again.
    pub fn load_bytes(&mut self, name: &str, content: &[u8]) -> Result<Vec<Arc<Source>>, Error> {
        if self.exclusions.is_excluded(name.as_ref()) {
            return Ok(Vec::new());
        }
        let name = &sanitize_name(name);
        self.file_names.insert(name.to_owned());
        let file = Member {
            path: String::new(),
            data: Blob::from_bytes(content.into()),
            modified: get_current_time(),
        };
        let (sources, warnings) =
            self.load_members(file, name, &Path::new("/dev/null").join(name))?;
        self.warnings.extend(warnings);
        Ok(self.register(sources))
    }

    fn register(&mut self, sources: Vec<Source>) -> Vec<Arc<Source>> {
        let register = |mut source: Source| {
            source.allocate_table_names(&mut self.table_names);
            Arc::new(source)
        };
        sources.into_iter().map(register).collect()
    }

    fn is_store_file(&self, path: &Path) -> bool {
        let suffix =
            self.store_path.as_ref().and_then(|store| path.to_str()?.strip_prefix(store.to_str()?));
        suffix.is_some_and(|suffix| {
            matches!(suffix, "" | "-wal" | "-shm" | "-last")
                || suffix.starts_with("-writers")
                || suffix.starts_with("-bundles")
        })
    }

    /// Allocates the shortest form of the file's path that no other source uses as its name.
    fn allocate_name(&mut self, file: &FoundFile) -> String {
        if let Some(name) = self.reserved_names.remove(&file.canonical_path) {
            return name;
        }
        let candidate_names = [&file.relative_path, &file.path, &file.canonical_path]
            .map(|path| sanitize_name(&path.to_string_lossy()));
        let numbered = (2..).map(|number| format!("{}#{number}", candidate_names[0]));
        let name = candidate_names
            .iter()
            .cloned()
            .chain(numbered)
            .find(|name| !self.file_names.contains(name));
        self.file_names.extend(name.clone());
        name.unwrap_or_default()
    }

    fn load_file(&self, file: &FoundFile, name: &str) -> Result<(Vec<Source>, Vec<String>), Error> {
        let spool_pipe = |stream: &mut dyn Read| match self.scratch.spool(stream)? {
            (_, Some(error)) => Err(Error::from(error)),
            (data, None) => Ok(Member { path: String::new(), data, modified: get_current_time() }),
        };
        let member = if file.canonical_path == Path::new("-") {
            spool_pipe(&mut std::io::stdin())?
        } else {
            let mut handle = File::open(&file.canonical_path)?;
            let metadata = handle.metadata()?;
            if metadata.is_file() {
                let mut data = Blob::from_file(handle, metadata.len());
                // Small files are copied, so that thousands of them hold no open handles.
                if data.byte_count <= MAX_BUFFERED_BYTES {
                    data = Blob::from_bytes(data.read_to_vec()?);
                }
                let modified = jiff::Timestamp::try_from(metadata.modified()?).map_or_else(
                    |_| get_current_time(),
                    |time| Timestamp::from_seconds(time.as_second()),
                );
                let member = Member { path: String::new(), data, modified };
                if unpack::is_database(&member.data)? {
                    let origin = self.create_origin(name, &file.canonical_path, &member);
                    return Ok((
                        vec![Source::open_database(origin, None, self.options)?],
                        Vec::new(),
                    ));
                }
                member
            } else {
                spool_pipe(&mut handle)?
            }
        };
        self.load_members(member, name, &file.canonical_path)
    }

    fn load_members(
        &self,
        file: Member,
        name: &str,
        path: &Path,
    ) -> Result<(Vec<Source>, Vec<String>), Error> {
        let Unpacked { mut members, skipped, truncated } =
            Unpacker::unpack(file, &self.scratch, &self.exclusions, &self.unpacked_bytes)?;
        let mut occurrences = HashMap::new();
        for member in &mut members {
            let count: &mut usize = occurrences.entry(sanitize_name(&member.path)).or_default();
            *count += 1;
            if *count > 1 {
                member.path = format!("{}#{count}", member.path);
            }
        }
        let skipped = skipped
            .iter()
            .map(|(member, reason)| format!("skipped {}: {reason}", join_name(name, member)));
        let truncated = truncated.iter().map(|(member, reason)| {
            format!(
                "{} is truncated, so only the data before the error is read: {reason}",
                join_name(name, member)
            )
        });
        let mut warnings: Vec<_> = skipped.chain(truncated).collect();
        for member in members.extract_if(.., |member| member.path == WARNINGS_MEMBER) {
            let text = crate::clean_text(&String::from_utf8_lossy(&member.data.read_to_vec()?))
                .into_owned();
            warnings.extend(text.lines().map(|line| crate::mask(line).into_owned()));
        }
        let load = |member: &Member| {
            let origin = self.create_origin(name, path, member);
            match unpack::is_database(&member.data)? {
                true => Source::open_database(origin, Some(&member.data), self.options),
                false => Source::load(origin, &member.data, self.options, &self.scratch),
            }
        };
        let results: Vec<_> = members.par_iter().map(load).collect();
        let mut sources = Vec::new();
        for (member, result) in members.iter().zip(results) {
            match result {
                Ok(source) => sources.push(source),
                Err(error) if error.is_fatal() => return Err(error),
                Err(error) => {
                    warnings.push(format!("skipped {}: {error}", join_name(name, &member.path)))
                }
            }
        }
        Ok((sources, warnings))
    }

    fn create_origin(&self, file_name: &str, path: &Path, member: &Member) -> Origin {
        Origin {
            id: self.next_source_id.fetch_add(1, Ordering::Relaxed),
            name: join_name(file_name, &member.path),
            file_name: file_name.to_owned(),
            path: path.to_owned(),
            modified: member.modified,
        }
    }
}

fn join_name(file_name: &str, member_path: &str) -> String {
    let separator = if file_name.is_empty() || member_path.is_empty() { "" } else { "/" };
    format!("{file_name}{separator}{}", sanitize_name(member_path))
}

fn sanitize_name(name: &str) -> String {
    name.replace(std::path::MAIN_SEPARATOR, "/").replace(char::is_control, " ")
}

fn get_current_time() -> Timestamp {
    Timestamp::from_seconds(jiff::Timestamp::now().as_second())
}
