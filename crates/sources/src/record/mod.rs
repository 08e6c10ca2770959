//! Source records: the one model of parsed data that the overview, search, SQL and analyzers read.

mod log;
mod table;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::format::{Format, RowRole, Schema};
use crate::syntax::severity::{Severity, find_severity, parse_severity_field};
use crate::syntax::{Field, Tree};
use crate::time::Calendar;
use crate::{TimeSpan, Timestamp, Window};

/// A range of one source's text. [`View::quote`](crate::View::quote) turns it into a quote.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// The id of the source.
    pub source_id: u32,
    /// The 1-based number of the first line.
    pub line: u64,
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Location {
    /// Returns the byte range within the chunk that contains `line`.
    pub(crate) fn get_range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// One log record or table row. A stack trace or a split container line is one record.
#[derive(Debug, Clone, Default)]
pub struct Record<'a> {
    /// The location of the record in its source.
    pub location: Location,
    /// The number of lines that the record spans.
    pub line_count: u64,
    /// The full text of the record.
    pub text: &'a str,
    /// The record's timestamp, or else that of the preceding log record.
    pub time: Option<Timestamp>,
    /// The record's explicit log level.
    pub severity: Option<Severity>,
    /// The service, pod or program that emitted the record.
    pub component: Option<Cow<'a, str>>,
    /// The record's message; the whole row if there is no message column.
    pub message: Cow<'a, str>,
    /// The record's error field, or the innermost exception of its stack trace.
    pub cause: Option<Cow<'a, str>>,
    /// The record's HTTP status field.
    pub status: Option<u16>,
    /// The record's named values.
    pub fields: Vec<Field<'a>>,
    /// Whether `time` is a date without a time of day, and so covers a whole day.
    is_date_only: bool,
}

impl<'a> Record<'a> {
    pub(crate) fn from_line(text: &'a str) -> Self {
        Self { text, ..Self::default() }
    }

    /// Returns the location of `message`, or of the whole record if the message is escaped in
    /// `text`.
    pub fn locate_message(&self) -> Location {
        let Some(range) = self.text.substr_range(&self.message) else { return self.location };
        let start = self.location.start;
        Location {
            start: start + range.start as u32,
            end: start + range.end as u32,
            ..self.location
        }
    }

    /// Resets all that a parser may leave unset.
    #[inline]
    fn clear(&mut self) {
        self.fields.clear();
        (self.time, self.severity, self.status, self.is_date_only) = (None, None, None, false);
        (self.component, self.cause) = (None, None);
        self.message = Cow::Borrowed("");
    }

    fn apply_schema(&mut self, schema: &Schema, calendar: &Calendar) {
        if self.time.is_none()
            && let Some(parsed) = schema.parse_time(&self.fields)
        {
            self.time = calendar.resolve(&parsed);
            self.is_date_only = parsed.time_of_day.is_none();
        }
        let find_value = |selector: &crate::format::Selector| {
            selector.find(&self.fields).map(|field| field.value.clone())
        };
        self.component = self.component.take().or_else(|| find_value(&schema.component));
        if matches!(schema.role, RowRole::Log | RowRole::Plain) {
            self.severity = schema.severity.find(&self.fields).and_then(parse_severity_field);
            self.status = schema
                .status
                .find_value(&self.fields)
                .and_then(|status| status.parse().ok())
                .filter(|status| (100..600).contains(status));
            self.cause = find_value(&schema.error)
                .filter(|cause| !matches!(&**cause, "false" | "<nil>" | "None"));
            if let Some(message) = find_value(&schema.message) {
                self.message = message;
                self.unwrap_json_message();
            }
        }
    }

    /// Extracts the inner message and level if `message` is itself a JSON record or a log line.
    fn unwrap_json_message(&mut self) {
        let mut tree = Tree::default();
        if crate::syntax::json::parse_object(&self.message, &mut tree)
            && let Some(root) = tree.get_root()
            && let Some(inner) =
                ["log", "message", "msg"].into_iter().find_map(|key| root.find_child(key))
        {
            let level = ["level", "severity"].into_iter().find_map(|key| root.find_child(key));
            self.severity = level
                .and_then(|level| parse_severity_field(&Field::new("level", &**level.get_text())))
                .or(self.severity);
            self.cause = self
                .cause
                .take()
                .or_else(|| root.find_text("error").map(|error| error.to_owned().into()));
            self.message = inner.get_text().trim_end().to_owned().into();
            return self.unwrap_json_message();
        }
        self.severity = self.severity.or_else(|| find_severity(&self.message));
    }
}

/// A kind of table row that is malformed or is not data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Irregularity {
    ExtraCells,
    UnmatchedQuote,
    RepeatedHeader,
    SecondHeader,
    TotalRow,
    Comment,
    InvalidJson,
}

impl Irregularity {
    pub fn describe(self) -> &'static str {
        match self {
            Self::ExtraCells => "more cells than the header, kept in columns named column_N",
            Self::UnmatchedQuote => "an unmatched quote, read as text",
            Self::RepeatedHeader => "a repeated header, not counted as data",
            Self::SecondHeader => {
                "what looks like the header of a second table, whose rows are counted with the first; save each table in its own file"
            }
            Self::Comment => "a comment or units, not counted as data",
            Self::TotalRow => "a total row, not counted as data",
            Self::InvalidJson => "invalid JSON, which can be searched but is not in the table",
        }
    }
}

/// Exact counts of one source's records.
#[derive(Debug, Clone, Default)]
pub struct Summary {
    /// The number of records within the time window.
    pub record_count: u64,
    /// The number of records in `record_count` that have no timestamp.
    pub untimed_record_count: u64,
    /// The earliest and the latest timestamp within the time window.
    pub time_span: Option<TimeSpan>,
    /// The number of records outside the time window.
    pub excluded_record_count: u64,
    pub(crate) excluded_line_count: u64,
    /// The count and the first line number of each kind of irregularity.
    pub(crate) irregularities: BTreeMap<Irregularity, (u64, u64)>,
}

impl Summary {
    fn count_irregularity(&mut self, kind: Irregularity, line: u64) {
        self.irregularities.entry(kind).or_insert((0, line)).0 += 1;
    }

    /// Adds the counts of a later chunk.
    pub(crate) fn merge(&mut self, later: Self) {
        self.record_count += later.record_count;
        self.untimed_record_count += later.untimed_record_count;
        self.time_span = TimeSpan::merge(self.time_span, later.time_span);
        self.excluded_record_count += later.excluded_record_count;
        self.excluded_line_count += later.excluded_line_count;
        for (kind, (count, line)) in later.irregularities {
            self.irregularities.entry(kind).or_insert((0, line)).0 += count;
        }
    }
}

/// Receives one chunk's records, applies the time window, and keeps the counts.
pub(crate) struct RecordSink<'s> {
    pub source_id: u32,
    pub first_line: u64,
    pub calendar: &'s Calendar,
    pub window: Window,
    pub visit: &'s mut dyn FnMut(&Record<'_>),
    pub summary: Summary,
    /// The byte ranges of the records outside the window.
    pub excluded_ranges: Vec<Range<usize>>,
}

impl RecordSink<'_> {
    /// Reads every record of one chunk.
    pub fn read_chunk(&mut self, text: &str, format: &Format) {
        match format {
            Format::Log(format) => log::read_records(text, format, self),
            Format::Delimited(format) => table::read_delimited_rows(text, format, self),
            Format::Json { schema, is_line_delimited } => {
                table::read_json_rows(text, schema, *is_line_delimited, self)
            }
            Format::Cluster(_) | Format::Diff | Format::Document | Format::Database => {}
        }
    }

    fn locate(&self, record: &mut Record<'_>, range: Range<usize>, line: u64, line_count: u64) {
        record.location = Location {
            source_id: self.source_id,
            line,
            start: range.start as u32,
            end: range.end as u32,
        };
        record.line_count = line_count;
    }

    fn emit<'a>(&mut self, chunk_text: &'a str, record: &mut Record<'a>) {
        let duration_seconds = if record.is_date_only { 86_400 } else { 1 };
        if record.time.is_some_and(|time| !self.window.overlaps(time, duration_seconds)) {
            self.summary.excluded_record_count += 1;
            self.summary.excluded_line_count += record.line_count;
            self.excluded_ranges.push(record.location.get_range());
            return;
        }
        self.summary.record_count += 1;
        self.summary.untimed_record_count += u64::from(record.time.is_none());
        self.summary.time_span =
            TimeSpan::merge(self.summary.time_span, record.time.map(TimeSpan::from));
        record.text = &chunk_text[record.location.get_range()];
        (self.visit)(record);
    }
}
