//! Queries over the sources that one specialist may access. Sources are resolved by name, never by
//! path.

mod compare;
mod count;
mod lines;
mod overview;
mod passages;
mod quote;
mod quote_context;
mod search;
mod shown;
mod sql;
mod tables;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;

pub use self::count::Grouping;
pub use self::overview::Highlights;
pub use self::quote::Quote;
pub use self::search::Search;
pub use self::shown::{ShownLine, list_shown_lines};
use crate::{Error, Source};

/// A subset of a loader's sources. Cheap to clone.
#[derive(Clone)]
pub struct View {
    sources: Arc<[Arc<Source>]>,
    indexes: Arc<SourceIndexes>,
    /// The idle SQL sessions, with the tables that they have imported.
    sql_sessions: Arc<Mutex<Vec<sql::Session>>>,
}

struct SourceIndexes {
    by_id: HashMap<u32, usize>,
    by_name: HashMap<String, usize>,
}

impl View {
    /// Creates a view of exactly `sources`.
    pub fn new(sources: impl IntoIterator<Item = Arc<Source>>) -> Self {
        let mut seen_ids = HashSet::new();
        let sources: Arc<[_]> =
            sources.into_iter().filter(|source| seen_ids.insert(source.origin.id)).collect();
        let by_id = sources.iter().map(|source| source.origin.id).zip(0..).collect();
        let by_name = sources.iter().map(|source| source.origin.name.clone()).zip(0..).collect();
        Self {
            sources,
            indexes: Arc::new(SourceIndexes { by_id, by_name }),
            sql_sessions: Arc::default(),
        }
    }

    /// Returns the view's sources.
    pub fn get_sources(&self) -> &[Arc<Source>] {
        &self.sources
    }

    /// Whether any source can be queried with SQL.
    pub fn has_tables(&self) -> bool {
        self.sources.iter().any(|source| source.table_name.is_some() || source.database.is_some())
    }

    /// Lists each source's warnings about masking, assumptions, irregular rows and time filtering.
    pub fn list_warnings(&self) -> Result<Vec<String>, Error> {
        let warnings: Result<Vec<_>, _> =
            self.sources.par_iter().map(|source| source.list_warnings()).collect();
        let mut warnings = warnings?.concat();
        let summaries: Vec<_> =
            self.sources.iter().map(|source| source.get_summary()).collect::<Result<_, _>>()?;
        let excluded_count: u64 =
            summaries.iter().map(|summary| summary.excluded_record_count).sum();
        if excluded_count > 0 && summaries.iter().all(|summary| summary.time_span.is_none()) {
            warnings.push(format!(
                "the time range excludes all {excluded_count} records that have a timestamp"
            ));
        }
        Ok(warnings)
    }

    /// Finds the source called `name`, or the only source whose name or path ends with `name`.
    fn find_source(&self, name: &str) -> Result<&Source, Error> {
        if let Some(index) =
            self.indexes.by_name.get(name).or(self.indexes.by_name.get(name.trim()))
        {
            return Ok(&self.sources[*index]);
        }
        let suffix = name.trim().trim_start_matches("./");
        let is_match = |source: &&Arc<Source>| {
            let path = &source.origin.path;
            std::path::Path::new(source.get_name()).ends_with(suffix)
                || (source.origin.file_name == source.origin.name && path.ends_with(suffix))
        };
        match self.sources.iter().filter(is_match).take(2).collect::<Vec<_>>()[..] {
            [source] if !suffix.is_empty() => Ok(source),
            _ => Err(self.create_unknown_source_error()),
        }
    }

    /// Returns the source called `name`, or all sources if `name` is `None`.
    fn select_sources(&self, name: Option<&str>) -> Result<Vec<&Source>, Error> {
        match name {
            Some(name) => Ok(vec![self.find_source(name)?]),
            None => Ok(self.sources.iter().map(|source| &**source).collect()),
        }
    }

    fn get_source_index(&self, id: u32) -> Result<usize, Error> {
        self.indexes.by_id.get(&id).copied().ok_or_else(|| self.create_unknown_source_error())
    }

    fn create_unknown_source_error(&self) -> Error {
        Error::UnknownSource {
            available: self
                .sources
                .iter()
                .take(30)
                .map(|source| source.origin.name.clone())
                .collect(),
        }
    }
}
