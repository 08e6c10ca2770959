//! Recognises logs: their container envelope, timestamp layout and structured fields.

use std::collections::HashSet;

use super::Schema;
use crate::syntax::envelope::{Envelope, split_cri_line};
use crate::syntax::severity::{find_severity, infer_severity};
use crate::syntax::stack_trace::is_stack_frame;
use crate::syntax::template::TemplateBuilder;
use crate::syntax::{Field, Tree, json, logfmt};
use crate::time::{ParsedTime, TimeLayout, parse_cell};
use crate::{Severity, static_regex};

const MAX_SAMPLE_LINES: usize = 200;

#[derive(Debug, Clone)]
pub(crate) struct LogFormat {
    pub envelope: Envelope,
    /// The timestamp layout of lines that are not JSON.
    pub time_layout: Option<TimeLayout>,
    /// The schema of lines that are JSON or logfmt.
    pub schema: Schema,
    pub is_logfmt: bool,
    /// Whether most lines are JSON.
    pub is_json: bool,
    /// Whether the log is the output of a build or a test run, in which each line is one record.
    pub is_build_log: bool,
    /// The fraction of the sampled lines that have a timestamp.
    pub timestamp_fraction: f64,
}

/// Whether `text` contains a marker of a CI job or a build tool.
pub(crate) fn has_build_markers(text: &str) -> bool {
    let markers = static_regex!(
        r#"(?xm) \#\#\[(?:group|error|section)\] | travis_(?:fold|time): | ^(?:\S+\ )?(?:
            section_(?:start|end):\d | Running\ with\ gitlab-runner | ERROR:\ Job\ failed | \[Pipeline\]\ | Finished:\ (?:FAILURE|SUCCESS|UNSTABLE)
            | The\ command\ ".*"\ (?:exited|failed) | Done\.\ Your\ build | Exited\ with\ code | Error:\ The\ command\ exited | \[Container\]\ .*Phase
            | npm\ (?:ERR!|error) | (?:\[INFO\]\ )?BUILD\ (?:FAIL|SUCCESS) | test\ result:\ | g?make(?:\[\d+\])?:\ \*\*\* | ninja:\ build\ stopped
            | =+\ (?:FAILURES|short\ test\ summary|test\ session\ starts) | \s*---\ FAIL: | error:\ could\ not\ compile | FAILED\ \((?:failures|errors)=
            | Test\ Suites:\ | ERROR:\ failed\ to\ (?:solve|build) | \d+\ examples?,\ \d+\ failure | Build\ FAILED\. )"#
    );
    markers.is_match(text)
}

impl LogFormat {
    /// Infers the log format from `head`, and returns it with a sample of the timestamps.
    pub fn infer(head: &str, is_build_log: bool) -> (Self, Vec<ParsedTime>) {
        let non_empty_lines = head.lines().filter(|line| !line.trim().is_empty());
        let lines: Vec<_> =
            non_empty_lines.filter(|line| !is_stack_frame(line)).take(MAX_SAMPLE_LINES).collect();
        let is_majority = |count: usize| count * 2 > lines.len();
        let count_lines =
            |predicate: fn(&str) -> bool| lines.iter().filter(|line| predicate(line)).count();
        let envelope = if is_majority(count_lines(|line| split_cri_line(line).is_some())) {
            Envelope::Cri
        } else if is_majority(count_lines(|line| {
            line.starts_with("{\"log\":\"") && line.contains("\"stream\":")
        })) {
            Envelope::Docker
        } else {
            Envelope::None
        };

        let (mut tree, mut times) = (Tree::default(), Vec::new());
        let (mut text_lines, mut payloads, mut json_rows) = (Vec::new(), Vec::new(), Vec::new());
        for line in &lines {
            if envelope == Envelope::Docker && json::parse_object(line, &mut tree) {
                let find_text = |key| tree.get_root().and_then(|root| root.find_text(key));
                times.extend(find_text("time").and_then(parse_cell).map(|(_, parsed)| parsed));
                payloads.extend(find_text("log").map(str::to_owned));
            } else if json::parse_object(line, &mut tree) {
                let mut fields = Vec::new();
                tree.list_roots().for_each(|root| root.flatten_into(&mut fields));
                json_rows.push(fields);
            } else {
                text_lines.push(*line);
            }
        }
        let is_json = envelope == Envelope::Docker || is_majority(json_rows.len());
        let min_timed_count = if is_json { 1 } else { text_lines.len().div_ceil(10) };
        let time_layout = TimeLayout::detect(&text_lines)
            .filter(|(_, count)| *count >= min_timed_count)
            .map(|(layout, _)| layout);
        let mut literal_count = 0;
        for line in &text_lines {
            let found = time_layout.as_ref().and_then(|layout| layout.find(line));
            let payload = match (split_cri_line(line), &found) {
                (Some((.., payload)), _) => payload,
                (None, Some((_, range))) if !line[..range.start].contains('=') => {
                    line[range.end..].trim_start()
                }
                _ => line,
            };
            payloads.push(payload.to_owned());
            literal_count += usize::from(
                found.as_ref().is_some_and(|(_, range)| is_timestamp_literal(line, range)),
            );
            times.extend(found.map(|(parsed, _)| parsed));
        }

        let json_line_count = json_rows.len();
        let (mut rows, mut logfmt_rows): (Vec<Vec<Field<'_>>>, _) = (json_rows, Vec::new());
        let mut tree = Tree::default();
        for payload in &payloads {
            let mut fields = Vec::new();
            if json::parse_object(payload, &mut tree) {
                tree.list_roots().for_each(|root| root.flatten_into(&mut fields));
                rows.push(fields);
            } else if logfmt::parse_pairs(payload.trim_end(), &mut fields) == 0 && fields.len() > 1
            {
                logfmt_rows.push(fields);
            }
        }
        let is_logfmt = is_majority(logfmt_rows.len());
        rows.extend(logfmt_rows.into_iter().filter(|_| is_logfmt));
        let schema = Schema::infer(&rows, true);
        times.extend(rows[..json_line_count].iter().filter_map(|row| schema.parse_time(row)));
        let timestamp_fraction = (times.len() - literal_count) as f64 / lines.len().max(1) as f64;
        (
            Self {
                envelope,
                time_layout,
                schema,
                is_logfmt,
                is_json,
                is_build_log,
                timestamp_fraction,
            },
            times,
        )
    }
}

/// Whether the timestamp at `range` is a value in code or in a manifest, and not a record's time.
fn is_timestamp_literal(line: &str, range: &std::ops::Range<usize>) -> bool {
    let (before, after) = (&line[..range.start], &line[range.end..]);
    let is_quoted = before.len() > 1
        && before.ends_with(['"', '\''])
        && !before[..before.len() - 1].ends_with('=');
    let is_value =
        static_regex!(r"^[ -]*\w+: ").is_match(before) && !after.contains(char::is_alphanumeric);
    is_quoted || is_value
}

/// Whether text without timestamps has the levels, the errors or the repetition of a log.
pub(crate) fn resembles_log(head: &str) -> bool {
    let lines: Vec<_> = head
        .lines()
        .filter(|line| line.contains(char::is_alphabetic))
        .take(MAX_SAMPLE_LINES)
        .collect();
    let reaches_percentage =
        |count: usize, percent: usize| count > 0 && count * 100 >= lines.len() * percent;
    let count_lines =
        |predicate: &dyn Fn(&str) -> bool| lines.iter().filter(|line| predicate(line)).count();
    let is_code = reaches_percentage(
        count_lines(&|line| {
            line.ends_with([';', '{'])
                || static_regex!(r"^\s*(?:def|import|class|return|fn|func) ").is_match(line)
        }),
        15,
    );
    let mut builder = TemplateBuilder::default();
    let templates: HashSet<_> =
        lines.iter().map(|line| builder.build(line, None).to_owned()).collect();
    let has_stack_trace =
        static_regex!(r"(?m)^(?:Traceback \(most|panic: |\s+at [\w.$<> ]+\(.*\)$)").is_match(head);
    has_stack_trace
        || !is_code
            && (reaches_percentage(count_lines(&|line| find_severity(line).is_some()), 30)
                || reaches_percentage(
                    count_lines(&|line| {
                        !line.starts_with(' ') && infer_severity(line) == Severity::Error
                    }),
                    30,
                )
                || (lines.len() >= 20
                    && templates.len() * 2 <= lines.len()
                    && !reaches_percentage(count_lines(&|line| line.starts_with(' ')), 50)))
}
