//! Reads the spans of distributed traces.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::format::{RowRole, names};
use crate::syntax::{Field, split_identifier};
use crate::time::parse_cell;
use crate::{Error, Location, Quantity, Record, Source, Timestamp};

/// One operation of a trace.
#[derive(Debug, Clone)]
pub struct Span {
    /// A hash of the trace id and the span id.
    pub id: u64,
    /// The `id` of the parent span.
    pub parent_id: Option<u64>,
    /// The service or pod that ran the operation.
    pub component: Arc<str>,
    /// The name of the operation.
    pub operation: Arc<str>,
    /// The start time of the span.
    pub start: Timestamp,
    /// The duration of the span, in milliseconds.
    pub duration_ms: f64,
    /// The error message or status, if the span failed.
    pub error: Option<Arc<str>>,
    /// The location of the span's record.
    pub location: Location,
}

#[derive(Default)]
struct SpanList {
    spans: Vec<Span>,
    strings: FxHashSet<Arc<str>>,
}

impl SpanList {
    fn intern(&mut self, text: &str) -> Arc<str> {
        if let Some(known) = self.strings.get(text) {
            return known.clone();
        }
        let text: Arc<str> = text.into();
        self.strings.insert(text.clone());
        text
    }
}

impl Source {
    /// Reads all spans of about one in `trace_stride` traces. Empty unless the source is a span
    /// table.
    pub fn read_spans(&self, trace_stride: u64) -> Result<Vec<Span>, Error> {
        let Some(schema) = self.format.get_schema().filter(|_| self.get_role() == RowRole::Span)
        else {
            return Ok(Vec::new());
        };
        let [trace_id, span_id, parent_id, end_time, duration, operation, error] = [
            names::TRACE_ID,
            names::SPAN_ID,
            names::PARENT_ID,
            names::END_TIME,
            names::DURATION,
            names::OPERATION,
            names::ERROR,
        ]
        .map(|names| schema.select(names));
        let parse_span = |list: &mut SpanList, record: &Record<'_>| {
            let (fields, start) = (&record.fields, record.time?);
            let trace_hash = Some(xxh3_64(trace_id.find_value(fields)?.as_bytes()))
                .filter(|hash| hash % trace_stride == 0)?;
            // A root span's id may equal its trace's.
            let hash_id = |id: &str| xxh3_64_with_seed(id.as_bytes(), trace_hash);
            let end = end_time
                .find_value(fields)
                .and_then(parse_cell)
                .and_then(|(_, parsed)| self.calendar.resolve(&parsed));
            let elapsed_ms = end.map(|end| (end.0 - start.0) as f64 / 1e6);
            let start_text = schema
                .time_columns
                .first()
                .and_then(|column| fields.iter().find(|field| field.name == column.name))
                .map_or("", |field| &field.value);
            let failure =
                error.find_value(fields).filter(|error| !matches!(*error, "false" | "False" | "0"));
            let failure = failure
                .or(schema.status.find_value(fields).filter(|status| is_failed_status(status)));
            Some(Span {
                id: hash_id(span_id.find_value(fields)?),
                parent_id: parent_id.find_value(fields).map(hash_id),
                component: list.intern(record.component.as_deref().unwrap_or(self.get_stem())),
                operation: list.intern(operation.find_value(fields).unwrap_or("")),
                start,
                duration_ms: elapsed_ms
                    .or_else(|| parse_duration_ms(duration.find(fields)?, start_text))?,
                error: failure.map(|failure| list.intern(failure)),
                location: record.location,
            })
        };
        let add_span = |list: &mut SpanList, record: &Record<'_>| {
            let span = parse_span(list, record);
            list.spans.extend(span);
        };
        let mut spans = Vec::new();
        self.fold_records(add_span, |list| spans.extend(list.spans))?;
        Ok(spans)
    }
}

fn is_failed_status(status: &str) -> bool {
    let is_failure_word = |word: &str| {
        ["error", "failed", "failure", "timeout"]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(word))
    };
    (status.len() == 3 && status.starts_with('5')) || split_identifier(status).any(is_failure_word)
}

/// The unit comes from the cell, or else the column name, or else the precision of `start_text`.
fn parse_duration_ms(field: &Field<'_>, start_text: &str) -> Option<f64> {
    let quantity = Quantity::parse(&field.value)?;
    let name_unit = split_identifier(&field.name).last()?;
    let is_unit = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(name_unit));
    let epoch_digit_count =
        if start_text.bytes().all(|byte| byte.is_ascii_digit()) { start_text.len() } else { 0 };
    let scale = match quantity.unit {
        Some(unit) => unit.scale * 1e3,
        None if is_unit(&["ms", "millis"]) => 1.0,
        None if is_unit(&["s", "seconds"]) => 1e3,
        None if is_unit(&["us", "micros"]) => 1e-3,
        None if is_unit(&["ns", "nano"]) || epoch_digit_count == 19 => 1e-6,
        None if epoch_digit_count == 16 => 1e-3,
        None => 1.0,
    };
    Some(quantity.value * scale)
}
