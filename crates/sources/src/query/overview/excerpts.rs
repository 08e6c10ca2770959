//! Selects representative excerpts of a source, and assigns a priority weight to each.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::headings::choose_time_format;
use crate::format::Format;
use crate::query::lines::clip_line;
use crate::syntax::stack_trace::is_stack_frame;
use crate::syntax::{clip_around, collapse_whitespace, find_line_end, find_line_start};
use crate::{
    Error, Location, Pattern, Severity, Source, SourceKind, find_failure_word, static_regex,
};

/// Excerpts with at least this weight are added before the full text of small sources.
pub(super) const HIGH_PRIORITY_WEIGHT: i32 = 50;
const MAX_LINE_BYTES: usize = 260;
const MAX_FRAME_BYTES: usize = 160;
const MAX_TRACE_LINE_COUNT: usize = 7;
/// An upper bound on the number of excerpts that fit in an overview.
const MAX_EXCERPT_COUNT: usize = 600;

pub(super) enum Excerpt<'a> {
    /// The example of a log pattern, with its count.
    Pattern(&'a Pattern),
    /// The location that a finding quotes.
    Located(Location),
    /// Whole lines, shown together or not at all.
    Lines(RangeInclusive<u64>),
    /// A diff hunk, unclipped, below the line that names its file.
    Hunk { file_line: u64, lines: RangeInclusive<u64> },
}

/// A line of the overview, and its position in its source.
pub(super) type ShownLine = ((u64, u32), String);

impl Excerpt<'_> {
    /// Renders the excerpt's lines. For a pattern, the lines after the first are an optional stack
    /// trace.
    pub fn render(&self, source: &Source) -> Result<Vec<ShownLine>, Error> {
        let (location, pattern) = match self {
            Self::Pattern(pattern) => (pattern.location, Some(*pattern)),
            Self::Located(location) => (*location, None),
            Self::Lines(lines) => {
                return Ok(number_lines(source.read_lines(lines.clone(), MAX_LINE_BYTES)?));
            }
            Self::Hunk { file_line, lines } => {
                let heading = source.read_lines(*file_line..=*file_line, usize::MAX)?;
                return Ok(number_lines(
                    [heading, source.read_lines(lines.clone(), usize::MAX)?].concat(),
                ));
            }
        };
        let counts = pattern.map_or(Ok(String::new()), |pattern| format_counts(pattern, source))?;
        source.read_chunk_at(location, |text| {
            let range = location.get_range();
            let is_whole_line = source.get_kind() == SourceKind::ClusterState
                && find_line_end(text, range.end) - find_line_start(text, range.start)
                    < 4 * MAX_LINE_BYTES;
            let record = if is_whole_line {
                &text[find_line_start(text, range.start)..find_line_end(text, range.end)]
            } else {
                &text[range]
            };
            let (first_line, trace) = match source.format {
                Format::Log(_) => record.split_once('\n').unwrap_or((record, "")),
                _ => (record, ""),
            };
            let first_line = collapse_whitespace(first_line);
            let message_offset = pattern.and_then(|pattern| {
                first_line.find(&pattern.message[..pattern.message.floor_char_boundary(16)])
            });
            let shown = match message_offset {
                Some(offset)
                    if offset > MAX_LINE_BYTES / 3 && first_line.len() > MAX_LINE_BYTES =>
                {
                    clip_around(&first_line, offset + MAX_LINE_BYTES / 2 - 12, MAX_LINE_BYTES)
                        .into_owned()
                }
                _ => clip_line(&first_line, MAX_LINE_BYTES),
            };
            let start =
                if matches!(source.format, Format::Json { .. }) { location.start } else { 0 };
            let mut lines =
                vec![((location.line, start), format!("{}{counts}: {shown}", location.line))];
            lines.extend(number_lines(truncate_stack_trace(trace, location.line + 1)));
            lines
        })
    }
}

pub(super) fn number_lines(lines: Vec<(u64, String)>) -> Vec<ShownLine> {
    let non_empty_lines = lines.into_iter().filter(|(_, text)| !text.is_empty()).zip(0..);
    let mut previous_number = 0;
    let format = |((number, text), index): ((u64, String), u32)| {
        // One line of JSON rows may be shown in several pieces.
        let segment_index =
            if std::mem::replace(&mut previous_number, number) == number { index } else { 0 };
        ((number, segment_index), format!("{number}: {text}"))
    };
    non_empty_lines.map(format).collect()
}

fn format_counts(pattern: &Pattern, source: &Source) -> Result<String, Error> {
    let format = choose_time_format(source.get_summary()?.time_span);
    Ok(match pattern.time_span {
        _ if pattern.count == 1 => String::new(),
        Some(span) => format!(
            " ({}x, {} to {})",
            pattern.count,
            span.first.format_local(format),
            span.last.format_local(format)
        ),
        None => format!(" ({}x)", pattern.count),
    })
}

/// Reduces `trace` to the exception lines and the frames adjacent to them.
fn truncate_stack_trace(trace: &str, first_number: u64) -> Vec<(u64, String)> {
    let lines: Vec<_> =
        (first_number..).zip(trace.lines()).filter(|(_, line)| !line.trim().is_empty()).collect();
    let is_frame = |(_, line): &(u64, &str)| {
        let is_heading = ["Caused by", "[cause]", "goroutine "]
            .iter()
            .any(|prefix| line.trim_start().starts_with(prefix));
        let is_go_function = line.ends_with(')') && !line.contains(": ");
        !is_heading && (line.starts_with([' ', '\t']) || is_stack_frame(line) || is_go_function)
    };
    // Python lists the innermost frame last, and other languages first.
    let is_python = trace.contains("File \"");
    let is_boilerplate = |index: usize| {
        ["Traceback", "During handling", "The above exception"]
            .iter()
            .any(|prefix| lines[index].1.starts_with(prefix))
    };
    let is_kept = |index: &usize| match is_python {
        true => {
            !is_boilerplate(*index)
                && !lines[*index..lines.len().min(index + 3)].iter().all(is_frame)
        }
        false => *index < 2 || !lines[index - 2..=*index].iter().all(is_frame),
    };
    let mut kept: Vec<_> = (0..lines.len()).filter(is_kept).collect();
    if kept.len() > MAX_TRACE_LINE_COUNT {
        kept.drain(3..kept.len() - (MAX_TRACE_LINE_COUNT - 3));
    }
    kept.into_iter()
        .map(|index| {
            (
                lines[index].0,
                clip_around(lines[index].1.trim_end(), 0, MAX_FRAME_BYTES).into_owned(),
            )
        })
        .collect()
}

/// Lists the excerpts of `source` with their weights, by descending weight.
pub(super) fn list_excerpts(source: &Source) -> Result<Vec<(i32, Excerpt<'_>)>, Error> {
    let mut excerpts = match (source.get_kind(), &source.format) {
        (SourceKind::Log, _) => list_pattern_excerpts(source)?,
        (SourceKind::BuildLog, _) => {
            let last_lines = (1..=source.text.line_count).rev().take(200);
            last_lines.map(|line| (20, Excerpt::Lines(line..=line))).collect()
        }
        (SourceKind::Diff, _) => list_hunks(source)?,
        (SourceKind::Document | SourceKind::ClusterState, _) => outline_document(source)?,
        (_, Format::Delimited(format)) if source.window.is_unbounded() => {
            let header_line = (format.preamble_line_count as u64).max(1);
            vec![(25, Excerpt::Lines(header_line..=header_line + 2))]
        }
        _ => Vec::new(),
    };
    excerpts.sort_by_key(|(weight, _)| -weight);
    excerpts.truncate(MAX_EXCERPT_COUNT);
    Ok(excerpts)
}

fn list_pattern_excerpts(source: &Source) -> Result<Vec<(i32, Excerpt<'_>)>, Error> {
    let (patterns, record_count) = (source.get_patterns()?, source.get_summary()?.record_count);
    // If nearly every record has its own pattern, no pattern counts as rare.
    let is_repetitive = patterns.len() as u64 * 4 <= record_count;
    let first_line = patterns.iter().map(|pattern| pattern.location.line).min().unwrap_or(0);
    let last_line = patterns.iter().map(|pattern| pattern.last_line).max().unwrap_or(0);
    let compute_weight = |pattern: &Pattern| {
        // A uniformly distributed pattern would not have a gap this long at either end of the log.
        let (gap, length) = (
            pattern.location.line.saturating_sub(first_line).max(last_line - pattern.last_line),
            last_line - first_line,
        );
        let is_rare = is_repetitive
            && (pattern.count * 200 <= record_count || (pattern.count <= 2 && record_count >= 30));
        let is_localized = is_repetitive && gap * 10 > length && gap * pattern.count > 8 * length;
        let base = match pattern.severity {
            Severity::Fatal | Severity::Error => 100,
            Severity::Warning => 75,
            _ if pattern.is_slow
                || (pattern.has_level && find_failure_word(&pattern.message).is_some()) =>
            {
                68
            }
            _ if is_rare || is_localized || pattern.duration_ms >= Some(1000.0) => 58,
            _ if pattern.count > 2 => 35,
            _ => 15,
        };
        let rarity_bonus = if is_rare || is_localized {
            3 * (record_count / pattern.count).max(1).ilog10() + 3
        } else {
            0
        };
        (
            base,
            base + (rarity_bonus + pattern.count.ilog10()) as i32
                + if pattern.mentions_change() { 20 } else { 0 },
        )
    };
    let mut weighted_patterns: Vec<_> = patterns
        .iter()
        .filter(|pattern| !pattern.is_ungrouped)
        .map(|pattern| (compute_weight(pattern), pattern))
        .collect();
    weighted_patterns.sort_by_key(|((_, weight), _)| -weight);
    // Weights decrease within each class, so that no class uses the whole token budget.
    let mut class_counts: HashMap<i32, i32> = HashMap::new();
    let apply_class_penalty = |((class, weight), pattern)| {
        let count = class_counts.entry(class).or_insert(-1);
        *count += 1;
        (weight - 3 * *count, Excerpt::Pattern(pattern))
    };
    Ok(weighted_patterns.into_iter().map(apply_class_penalty).collect())
}

fn for_each_line(source: &Source, mut visit: impl FnMut(u64, &str) -> bool) -> Result<(), Error> {
    let mut buffer = Vec::new();
    for chunk in &source.text.chunks {
        if !(chunk.first_line..)
            .zip(source.read_chunk(chunk, &mut buffer)?.lines())
            .all(|(number, line)| visit(number, line))
        {
            break;
        }
    }
    Ok(())
}

/// Lists each complete hunk, with the line that names its file.
fn list_hunks(source: &Source) -> Result<Vec<(i32, Excerpt<'_>)>, Error> {
    let mut excerpts = Vec::new();
    let (mut file_line, mut hunk_start, mut is_generated) = (1, None, false);
    let mut close_hunk = |hunk_start: &mut Option<u64>, file_line, end, is_generated| {
        let weight = if is_generated { 20 } else { 80 };
        excerpts.extend(
            hunk_start
                .take()
                .map(|start| (weight, Excerpt::Hunk { file_line, lines: start..=end })),
        );
    };
    for_each_line(source, |number, line| {
        if ["@@", "diff ", "commit ", "Index: "].iter().any(|prefix| line.starts_with(prefix)) {
            close_hunk(&mut hunk_start, file_line, number - 1, is_generated);
            hunk_start = (!line.starts_with(['d', 'I'])).then_some(number);
        }
        if line.starts_with("+++ ") || line.starts_with("commit ") {
            file_line = number;
            is_generated =
                static_regex!(r"(?:\.lock|-lock\.\w+|\.sum|\.min\.js|\.snap)$").is_match(line);
        }
        true
    })?;
    close_hunk(&mut hunk_start, file_line, source.text.line_count, is_generated);
    Ok(excerpts)
}

/// A document's headings, each with the line below it, and its first lines.
fn outline_document(source: &Source) -> Result<Vec<(i32, Excerpt<'_>)>, Error> {
    let is_document = source.get_kind() == SourceKind::Document;
    let (mut excerpts, mut heading_count, mut follows_heading) = (Vec::new(), 0, false);
    let (mut failure_lines, mut is_in_code_block) = (Vec::new(), false);
    for_each_line(source, |number, line| {
        let excerpt = Excerpt::Lines(number..=number);
        let heading = static_regex!(
            r"^(#{1,6}) \w|^(?:\d+\.)+\d* +[A-Z][^.]{0,60}$|^(?:pub |export |async )*(?:def|class|fn|func|function|impl|struct) "
        );
        is_in_code_block ^= line.starts_with("```");
        if is_document && !is_in_code_block && heading.is_match(line) {
            let depth = line.bytes().take_while(|byte| *byte == b'#').count().clamp(1, 4) as i32;
            excerpts.push((60 - 4 * depth - heading_count / 8, excerpt));
            (heading_count, follows_heading) = (heading_count + 1, true);
        } else if !line.trim().is_empty() {
            if std::mem::take(&mut follows_heading) || (is_document && number <= 60) {
                excerpts
                    .push((if number <= 3 { 40 } else { 28 - excerpts.len() as i32 / 4 }, excerpt));
            } else if failure_lines.len() < 20
                && number < 100_000
                && heading_count == 0
                && find_failure_word(line).is_some()
                && !line.contains("op=Exists")
                && !line.contains("#failure=")
            {
                failure_lines.push(excerpt);
            }
        }
        excerpts.len() < 4 * MAX_EXCERPT_COUNT && (number < 100_000 || heading_count > 0)
    })?;
    // Text without an outline may be program output that was not recognised as a log.
    excerpts.extend(
        failure_lines
            .into_iter()
            .zip(0..)
            .filter(|_| heading_count == 0)
            .map(|(excerpt, index)| (34 - index, excerpt)),
    );
    Ok(excerpts)
}
