//! Reads a text log as records. A stack trace belongs to the record above it.

use std::borrow::Cow;
use std::ops::Range;

use super::{Record, RecordSink};
use crate::format::LogFormat;
use crate::static_regex;
use crate::syntax::envelope::{Envelope, split_cri_line};
use crate::syntax::severity::{Severity, find_severity, find_severity_after};
use crate::syntax::stack_trace::is_stack_frame;
use crate::syntax::{Tree, json, list_line_ranges, logfmt};
use crate::time::{TimeFormat, parse_cell_as};

/// The maximum difference between the timestamps of the lines of one record.
const MAX_RECORD_SECONDS: u64 = 2;

/// Whether a line names an exception, as the first or last line of a stack trace does.
fn is_exception_line(line: &str) -> bool {
    let name = line.trim_prefix("Caused by: ").split([':', ' ']).next().unwrap_or("");
    name.len() > 5 && (name.ends_with("Exception") || name.ends_with("Error"))
}

pub(super) fn read_records(text: &str, format: &LogFormat, sink: &mut RecordSink<'_>) {
    let mut tree = Tree::default();
    let (mut pending, mut next) = (Record::default(), Record::default());
    let (mut has_pending, mut is_in_stack_trace) = (false, false);
    for (line_number, range) in (sink.first_line..).zip(list_line_ranges(text)) {
        let line = &text[range.clone()];
        let is_blank = line.trim_ascii().is_empty();
        let has_own_time = !is_blank && parse_line(line, format, sink, &mut tree, &mut next);
        if has_pending
            && (is_blank
                || (!format.is_build_log
                    && continues_record(&pending, &next, has_own_time, is_in_stack_trace, format)))
        {
            pending.line_count += 1;
            if !is_blank {
                pending.location.end = range.end as u32;
                is_in_stack_trace |= is_stack_frame(&next.message);
                // The innermost exception comes last, in Java and in Python.
                if is_exception_line(&next.message) {
                    pending.cause = Some(std::mem::take(&mut next.message));
                }
            }
        } else if !is_blank {
            if has_pending {
                next.time = next.time.or(pending.time);
                sink.emit(text, &mut pending);
            }
            std::mem::swap(&mut pending, &mut next);
            sink.locate(&mut pending, range, line_number, 1);
            (has_pending, is_in_stack_trace) = (true, false);
        }
    }
    if has_pending {
        sink.emit(text, &mut pending);
    }
}

fn continues_record(
    pending: &Record<'_>,
    next: &Record<'_>,
    has_own_time: bool,
    is_in_stack_trace: bool,
    format: &LogFormat,
) -> bool {
    let line = &*next.message;
    if !next.fields.is_empty()
        || (format.is_json && format.envelope == Envelope::None)
        || next.component != pending.component && next.component.is_some()
    {
        return false;
    }
    if next.time.zip(pending.time).is_some_and(|(time, start)| {
        time.as_seconds().abs_diff(start.as_seconds()) > MAX_RECORD_SECONDS
    }) {
        return false;
    }
    if is_stack_frame(line) {
        return true;
    }
    // A container runtime adds a timestamp to every line, so a timestamp does not start a record.
    if has_own_time && format.envelope == Envelope::None && !is_in_stack_trace
        || next.severity.is_some()
    {
        return false;
    }
    let is_after_failure = is_in_stack_trace
        || pending.severity >= Some(Severity::Warning)
        || pending.message.starts_with("Traceback");
    let is_go_function =
        is_in_stack_trace && line.ends_with(')') && !line.contains(": ") && line.contains('.');
    line.starts_with([' ', '\t'])
        || is_go_function
        || (!has_own_time && !line.contains(char::is_alphanumeric))
        || (is_after_failure
            && (is_exception_line(line)
                || line.starts_with("Traceback")
                || line.starts_with("During handling")))
}

/// Fills `record` from one line, and returns whether the line has a timestamp.
fn parse_line<'a>(
    line: &'a str,
    format: &LogFormat,
    sink: &RecordSink<'_>,
    tree: &mut Tree<'a>,
    record: &mut Record<'a>,
) -> bool {
    record.clear();
    let (mut payload, mut time_prefix_length) = (line, 0);
    if format.envelope == Envelope::Docker && json::parse_object(line, tree) {
        let find = |key| tree.get_root().and_then(|root| root.find_child(key));
        let parsed_time =
            find("time").and_then(|time| parse_cell_as(time.get_text(), TimeFormat::YearFirst));
        record.time = parsed_time.and_then(|parsed| sink.calendar.resolve(&parsed));
        record.message =
            find("log").map_or(line.into(), |log| log.get_text().trim_end().to_owned().into());
        record.unwrap_json_message();
        return record.time.is_some();
    }
    if !line.starts_with('{')
        && !is_stack_frame(line)
        && let Some(layout) = &format.time_layout
        && let Some((parsed, range)) = layout.find(line)
    {
        record.time = sink.calendar.resolve(&parsed);
        time_prefix_length =
            if range.start == 0 && line.as_bytes().get(range.end - 1) == Some(&b'Z') {
                range.end
            } else {
                0
            };
        if let Some((.., cri_payload)) =
            (format.envelope == Envelope::Cri).then(|| split_cri_line(line)).flatten()
        {
            payload = cri_payload;
        } else if layout.precedes_message() {
            payload = line.get(range.end..).unwrap_or("").trim_prefix(']').trim_prefix(' ');
            record.component = find_component(line, range, !parsed.has_year()).map(Cow::Borrowed);
        }
    } else if let Some((component, rest)) = split_container_prefix(line) {
        (record.component, payload) = (Some(component.into()), rest);
    }
    record.message = payload.into();
    if json::parse_object(payload, tree) {
        tree.list_roots().for_each(|root| root.flatten_into(&mut record.fields));
    } else if format.is_logfmt {
        logfmt::parse_pairs(payload, &mut record.fields);
    }
    if record.fields.is_empty() {
        let is_prefixed = format.envelope == Envelope::Cri
            || record.component.is_some()
                && !line.starts_with(|first: char| first.is_ascii_uppercase());
        record.severity = if is_prefixed {
            find_severity(payload)
        } else {
            find_severity_after(line, time_prefix_length)
        };
        record.severity = record.severity.or_else(|| {
            payload
                .get(..8)
                .filter(|start| {
                    start.contains(':') || start.ends_with(|last: char| last.is_ascii_digit())
                })
                .and_then(|_| find_severity(payload))
        });
    } else {
        record.apply_schema(&format.schema, sink.calendar);
    }
    record.time.is_some()
}

/// Splits off the prefix of `docker compose logs` or of `kubectl logs --prefix`.
fn split_container_prefix(line: &str) -> Option<(&str, &str)> {
    if let Some(rest) = line.strip_prefix("[pod/") {
        return Some((rest.split('/').next()?, rest.split_once("] ")?.1));
    }
    let offset = memchr::memchr(b'|', &line.as_bytes()[..line.len().min(64)])?;
    let name = static_regex!(r"^([a-z][\w.-]*?)(?:[-_]\d+)? +$").find_group(&line[..offset])?;
    Some((name, line[offset + 1..].trim_prefix(' ')))
}

/// The program that wrote a line, from a container prefix or from syslog's tag.
fn find_component(line: &str, time_range: Range<usize>, may_be_syslog: bool) -> Option<&str> {
    if time_range.start > 1 {
        return split_container_prefix(line).map(|(component, _)| component);
    }
    let from_host = line
        .get(time_range.end..)?
        .strip_prefix(' ')
        .filter(|rest| rest.starts_with(|first: char| first.is_ascii_lowercase()))?;
    let tag = from_host.split(' ').nth(1)?.strip_suffix(':')?;
    let is_syslog = may_be_syslog || tag.ends_with(']');
    tag.split(['[', '(']).next().filter(|program| is_syslog && !program.is_empty())
}
