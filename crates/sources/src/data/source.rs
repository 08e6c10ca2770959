//! One loaded source: its text, its format, and the scans over its records.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::chunks::{Chunk, Text};
use super::column_scan::ProfileTable;
use super::database::Database;
use super::table_names::NameAllocator;
use super::{ColumnProfile, Pattern};
use crate::format::{Format, RowRole, SourceKind};
use crate::record::{Record, RecordSink, Summary};
use crate::text::{Blob, Scratch, hash_content};
use crate::time::{Calendar, get_local_zone};
use crate::{Error, Location, Timestamp, Window, static_regex};

/// The number of chunks that are parsed in parallel before a merge, which bounds memory usage.
const BATCH_CHUNK_COUNT: usize = 64;

/// The identity and the path of a source.
#[derive(Debug, Clone)]
pub struct Origin {
    /// An id that is unique among the sources of one loader.
    pub id: u32,
    /// The name by which specialists and quotes refer to the source.
    pub name: String,
    /// The name of the source's file. It differs from `name` for an entry of an archive.
    pub file_name: String,
    /// The path of the source's file; `-` for standard input.
    pub path: PathBuf,
    pub(crate) modified: Timestamp,
}

/// A snapshot of a file, an archive entry or a pipe's content, taken at load time.
pub struct Source {
    /// The source's id, names and path.
    pub origin: Origin,
    /// A hash of the source's content.
    pub hash: String,
    stem: String,
    pub(crate) text: Text,
    pub(crate) format: Format,
    pub(crate) calendar: Calendar,
    /// The time window that the user requested.
    pub(crate) window: Window,
    pub(crate) table_name: Option<String>,
    pub(crate) database: Option<Database>,
    summary: OnceLock<Summary>,
    pub(crate) patterns: OnceLock<Vec<Pattern>>,
    pub(crate) columns: OnceLock<Vec<ColumnProfile>>,
    pub(super) needs_columns: AtomicBool,
}

impl Source {
    pub(crate) fn load(
        origin: Origin,
        raw: &Blob,
        options: Options,
        scratch: &Scratch,
    ) -> Result<Self, Error> {
        let (format, mut time_samples) = Format::detect(raw)?;
        let (text, hash) = rayon::join(
            || Text::build(raw, &format, options.mask, scratch),
            || hash_content(raw, &[]),
        );
        let mut source = Self::new(origin, hash?, text?, format, options)?;
        source.calendar.calibrate(&time_samples, options.window);
        if source.calendar.has_ambiguous_order {
            time_samples.extend(source.sample_distinct_dates()?);
            source.calendar.calibrate(&time_samples, options.window);
        }
        Ok(source)
    }

    /// `copy` contains the database if it was read from an archive or a pipe.
    pub(crate) fn open_database(
        origin: Origin,
        copy: Option<&Blob>,
        options: Options,
    ) -> Result<Self, Error> {
        let database = Database::open(&origin.path, copy, options.mask)?;
        let hash = hash_content(&Blob::from_bytes(Vec::new()), &database.open_files()?)?;
        Ok(Self {
            database: Some(database),
            ..Self::new(origin, hash, Text::default(), Format::Database, options)?
        })
    }

    fn new(
        origin: Origin,
        hash: String,
        text: Text,
        format: Format,
        options: Options,
    ) -> Result<Self, Error> {
        let file_name = origin.name.rsplit('/').next().unwrap_or(&origin.name);
        let stem = static_regex!(r"^(.+?)(?:\.[A-Za-z]\w{0,6}|\.\d+|\.[\d-]{8,10})*$")
            .find_group(file_name);
        Ok(Self {
            stem: stem.unwrap_or(file_name).to_owned(),
            calendar: Calendar::new(get_local_zone()?, origin.modified),
            window: options.window,
            origin,
            hash,
            text,
            format,
            table_name: None,
            database: None,
            summary: OnceLock::new(),
            patterns: OnceLock::new(),
            columns: OnceLock::new(),
            needs_columns: AtomicBool::new(false),
        })
    }

    /// Samples one timestamp for each run of equal dates in the file, to determine the date order.
    fn sample_distinct_dates(&self) -> Result<Vec<crate::time::ParsedTime>, Error> {
        let mut samples = Vec::new();
        let add_date = |dates: &mut Vec<crate::time::ParsedTime>, record: &Record<'_>| {
            let in_line = match &self.format {
                Format::Log(format) => {
                    format.time_layout.as_ref().and_then(|layout| layout.find(record.text))
                }
                _ => None,
            };
            let parsed = in_line
                .map(|(parsed, _)| parsed)
                .or_else(|| self.format.get_schema()?.parse_time(&record.fields));
            dates.extend(parsed.filter(|parsed| {
                dates.iter().rev().take(400).all(|other| other.date != parsed.date)
            }));
        };
        self.fold_records_in_window(Window::default(), add_date, |dates| samples.extend(dates))?;
        Ok(samples)
    }

    pub(crate) fn allocate_table_names(&mut self, names: &mut NameAllocator) {
        match &mut self.database {
            Some(database) => database.allocate_table_names(names),
            None if self.format.get_schema().is_some() => {
                self.table_name = Some(names.allocate(self.get_stem()))
            }
            None => {}
        }
    }

    /// Returns the name by which specialists and quotes refer to the source.
    pub fn get_name(&self) -> &str {
        &self.origin.name
    }

    /// Returns the file name without directories, extensions or a rotation suffix.
    pub fn get_stem(&self) -> &str {
        &self.stem
    }

    /// Returns the kind of content that was detected in the source.
    pub fn get_kind(&self) -> SourceKind {
        self.format.get_kind()
    }

    /// Returns the role of the source's records, such as log, span or metric.
    pub fn get_role(&self) -> RowRole {
        self.format.get_role()
    }

    /// Whether decoding, cleaning or masking changed any byte of the source.
    pub fn is_altered(&self) -> bool {
        self.text.is_altered
    }

    /// Returns the size of the source's text in bytes.
    pub fn get_byte_count(&self) -> u64 {
        self.text.byte_count
    }

    /// Returns the record counts and the time span of the source.
    pub fn get_summary(&self) -> Result<&Summary, Error> {
        if self.summary.get().is_none() {
            match self.get_kind() {
                SourceKind::Log => drop(self.get_patterns()?),
                _ => self.fold_records(|(): &mut (), _| {}, drop)?,
            }
        }
        Ok(self.summary.get_or_init(Summary::default))
    }

    /// Intersects `self.window` with `other`. The result is unbounded if timestamps are ambiguous.
    pub(crate) fn intersect_window(&self, other: Window) -> Window {
        if self.calendar.ambiguity.is_some() || self.format.get_schema().is_none() {
            return Window::default();
        }
        self.window.intersect(other)
    }

    /// Folds each chunk's records in parallel, and passes the results to `merge` in order.
    pub(crate) fn fold_records<T: Default + Send>(
        &self,
        visit: impl Fn(&mut T, &Record<'_>) + Sync,
        mut merge: impl FnMut(T),
    ) -> Result<(), Error> {
        let needs_columns =
            self.needs_columns.load(Ordering::Relaxed) && self.columns.get().is_none();
        let mut columns = needs_columns.then(|| ProfileTable::new(self));
        let visit_record = |(state, chunk_columns): &mut (T, ProfileTable), record: &Record<'_>| {
            visit(state, record);
            if needs_columns {
                chunk_columns.add_record(record, self);
            }
        };
        let merge_chunk = |(state, chunk_columns)| {
            merge(state);
            columns.iter_mut().for_each(|columns| columns.merge(&chunk_columns));
        };
        let summary = self.fold_records_in_window(
            self.intersect_window(Window::default()),
            visit_record,
            merge_chunk,
        )?;
        self.summary.get_or_init(|| summary);
        if let Some(columns) = columns {
            self.columns.get_or_init(|| columns.profiles);
        }
        Ok(())
    }

    /// Folds the records within `window`. A source that has no records gives one for each line.
    pub(crate) fn fold_records_or_lines<T: Default + Send>(
        &self,
        window: Window,
        visit: impl Fn(&mut T, &Record<'_>) + Sync,
        mut merge: impl FnMut(T),
    ) -> Result<(), Error> {
        if self.format.get_schema().is_some() {
            return self
                .fold_records_in_window(self.intersect_window(window), visit, merge)
                .map(drop);
        }
        let mut buffer = Vec::new();
        for chunk in &self.text.chunks {
            let mut state = T::default();
            for text in self.read_chunk(chunk, &mut buffer)?.lines() {
                visit(&mut state, &Record::from_line(text));
            }
            merge(state);
        }
        Ok(())
    }

    fn fold_records_in_window<T: Default + Send>(
        &self,
        window: Window,
        visit: impl Fn(&mut T, &Record<'_>) + Sync,
        mut merge: impl FnMut(T),
    ) -> Result<Summary, Error> {
        let fold_chunk = |buffer: &mut Vec<u8>, chunk: &Chunk| {
            let mut state = T::default();
            let (summary, _) =
                self.scan_chunk(chunk, self.read_chunk(chunk, buffer)?, window, &mut |record| {
                    visit(&mut state, record)
                });
            Ok((state, summary))
        };
        let mut total = Summary::default();
        for batch in self.text.chunks.chunks(BATCH_CHUNK_COUNT) {
            let results: Result<Vec<_>, Error> =
                batch.par_iter().map_init(Vec::new, fold_chunk).collect();
            for (state, summary) in results? {
                merge(state);
                total.merge(summary);
            }
        }
        Ok(total)
    }

    /// Visits each record within the time window, in order.
    pub fn for_each_record(&self, mut visit: impl FnMut(&Record<'_>)) -> Result<(), Error> {
        let (mut buffer, window) = (Vec::new(), self.intersect_window(Window::default()));
        for chunk in &self.text.chunks {
            self.scan_chunk(chunk, self.read_chunk(chunk, &mut buffer)?, window, &mut visit);
        }
        Ok(())
    }

    pub(crate) fn scan_chunk(
        &self,
        chunk: &Chunk,
        text: &str,
        window: Window,
        visit: &mut dyn FnMut(&Record<'_>),
    ) -> (Summary, Vec<Range<usize>>) {
        let mut sink = RecordSink {
            source_id: self.origin.id,
            first_line: chunk.first_line,
            calendar: &self.calendar,
            window,
            visit,
            summary: Summary::default(),
            excluded_ranges: Vec::new(),
        };
        sink.read_chunk(text, &self.format);
        (sink.summary, sink.excluded_ranges)
    }

    pub(crate) fn read_chunk<'a>(
        &self,
        chunk: &'a Chunk,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a str, Error> {
        chunk.read(buffer).map_err(|error| error.in_source(self.get_name()))
    }

    /// Returns the byte ranges of `chunk` that remain after removing the records outside `window`.
    pub(crate) fn find_visible_ranges(
        &self,
        chunk: &Chunk,
        text: &str,
        window: Window,
    ) -> Vec<Range<usize>> {
        let window = self.intersect_window(window);
        let excluded_ranges = if window.is_unbounded() {
            Vec::new()
        } else {
            self.scan_chunk(chunk, text, window, &mut |_| {}).1
        };
        let (mut visible_ranges, mut start) = (Vec::new(), 0);
        let is_filtered = !excluded_ranges.is_empty();
        for excluded in excluded_ranges.into_iter().chain(std::iter::once(text.len()..text.len())) {
            // Punctuation between two excluded JSON rows is omitted too.
            if start < excluded.start
                && (!is_filtered || text[start..excluded.start].contains(char::is_alphanumeric))
            {
                visible_ranges.push(start..excluded.start);
            }
            start = excluded.end + usize::from(text.as_bytes().get(excluded.end) == Some(&b'\n'));
        }
        visible_ranges
    }

    /// Calls `read` with the text of the chunk that contains `location`.
    pub(crate) fn read_chunk_at<T>(
        &self,
        location: Location,
        read: impl FnOnce(&str) -> T,
    ) -> Result<T, Error> {
        let chunk = self.text.chunks.get(self.text.find_chunk_index(location.line));
        let chunk = chunk.ok_or(Error::NoSuchLines { line_count: self.text.line_count })?;
        Ok(read(self.read_chunk(chunk, &mut Vec::new())?))
    }

    /// Lists warnings about the source's masking, encoding, irregular rows and time filtering.
    pub(crate) fn list_warnings(&self) -> Result<Vec<String>, Error> {
        let (name, summary) = (self.get_name(), self.get_summary()?);
        let mut warnings = Vec::new();
        if self.text.has_masked_secrets {
            warnings.push(format!("masked secrets in {name}"));
        }
        if self.text.has_legacy_encoding {
            warnings.push(format!(
                "{name} is not valid UTF-8, so the invalid bytes are decoded as Windows-1252"
            ));
        }
        for (kind, (count, line)) in &summary.irregularities {
            let others =
                if *count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
            warnings.push(format!("{name}: line {line}{others} has {}", kind.describe()));
        }
        if let Some(reason) = &self.calendar.ambiguity
            && (self.calendar.has_ambiguous_order || !self.window.is_unbounded())
        {
            warnings.push(format!("{name} is not filtered by time: {reason}"));
        }
        warnings.extend(self.database.iter().flat_map(|database| database.list_warnings(name)));
        if self.window.is_unbounded() || self.calendar.ambiguity.is_some() {
            return Ok(warnings);
        }
        warnings.extend(
            self.calendar.assumption.iter().map(|assumption| format!("{name}: {assumption}")),
        );
        let inferred_column =
            self.format.get_schema().and_then(|schema| schema.find_inferred_time_column());
        warnings.extend(inferred_column.map(|column| {
            format!("{name} has several time columns, and is filtered by `{column}`")
        }));
        match summary.untimed_record_count {
            _ if self.get_kind() == SourceKind::Document && self.text.byte_count > 0 => warnings
                .push(format!("{name} is not filtered by time: documents have no timestamps")),
            _ if self.get_kind() == SourceKind::Database => warnings.push(format!(
                "{name} is not filtered by time: time filtering does not apply to databases"
            )),
            0 => {}
            _ if summary.time_span.is_none() && summary.excluded_record_count == 0 => {
                warnings.push(format!("{name} is not filtered by time: no timestamps were found"))
            }
            count => warnings
                .push(format!("{name}: {count} records have no timestamp, and are not filtered")),
        }
        Ok(warnings)
    }
}

/// Options for reading sources.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Options {
    /// Records with a time outside this window are excluded.
    pub window: Window,
    /// Whether secrets are masked.
    pub mask: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { window: Window::default(), mask: true }
    }
}
