//! Searches sources by regular expression, with ripgrep's matcher and chunks in parallel.

use std::collections::BTreeMap;
use std::fmt::Write;

use grep_matcher::{LineMatchKind, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::View;
use crate::data::chunks::Chunk;
use crate::syntax::template::TemplateBuilder;
use crate::syntax::{clip_around, count_newlines, find_line_end, find_line_start};
use crate::{Error, RowRole, Source, Window};

const MAX_SHOWN_COUNT: usize = 30;
/// The search of a source stops once it has this many groups of lines, or this many lines.
const MAX_GROUP_COUNT: usize = 1000;
const MAX_MATCH_COUNT: u64 = 200_000;
const MAX_CONTEXT_LINE_COUNT: u64 = 10;
const MAX_LINE_BYTES: usize = 400;

/// The parameters of a search.
#[derive(Debug, Clone, Default)]
pub struct Search {
    /// A regular expression. Matching is case-sensitive only if it contains an upper-case letter.
    pub pattern: String,
    /// The name of the source to search; `None` searches all sources.
    pub source: Option<String>,
    /// The number of lines to show on each side of a match.
    pub context: u64,
    /// An additional time filter, intersected with each source's window.
    pub window: Window,
    /// The number of results to omit at the start, to continue a truncated result.
    pub skip_count: usize,
}

impl Search {
    pub(super) fn build_matcher(&self) -> Result<RegexMatcher, Error> {
        let mut builder = RegexMatcherBuilder::new();
        builder.case_smart(true).multi_line(true).line_terminator(Some(b'\n'));
        builder.build(&self.pattern).map_err(|error| Error::InvalidPattern(error.to_string()))
    }
}

/// A matching line, and the number of lines that differ from it only in numbers and ids.
#[derive(Clone)]
struct Group {
    line: u64,
    text: String,
    count: u64,
    last_line: u64,
}

/// The matches in one source or chunk.
#[derive(Default)]
struct Matches {
    /// The first `MAX_SHOWN_COUNT` lines, each as its own group.
    first_lines: Vec<Group>,
    /// The groups by the hash of their template.
    groups: FxHashMap<u64, Group>,
    count: u64,
    is_incomplete: bool,
}

impl Matches {
    fn add_line(&mut self, key: u64, line: u64, get_text: impl Fn() -> String) {
        let create_group = || Group { line, text: get_text(), count: 1, last_line: line };
        self.first_lines.extend((self.first_lines.len() < MAX_SHOWN_COUNT).then(create_group));
        let count_line =
            |group: &mut Group| (group.count, group.last_line) = (group.count + 1, line);
        self.groups.entry(key).and_modify(count_line).or_insert_with(create_group);
        self.count += 1;
    }

    /// Adds the matches of the next chunk.
    fn merge(&mut self, other: Self) {
        let free_count = MAX_SHOWN_COUNT - self.first_lines.len();
        self.first_lines.extend(other.first_lines.into_iter().take(free_count));
        for (key, group) in other.groups {
            let merged =
                self.groups.entry(key).or_insert_with(|| Group { count: 0, ..group.clone() });
            (merged.count, merged.last_line) = (merged.count + group.count, group.last_line);
        }
        self.count += other.count;
    }
}

impl View {
    /// Formats the matching lines, with their count. If they do not all fit, near-identical log
    /// lines are shown once.
    pub fn search(&self, search: &Search) -> Result<String, Error> {
        let matcher = search.build_matcher()?;
        let sources = self.select_sources(search.source.as_deref())?;
        let results: Vec<_> = sources
            .par_iter()
            .map(|source| search_source(source, &matcher, search.window))
            .collect();
        let (mut hits, mut notes) = (Vec::new(), String::new());
        for (source, result) in sources.into_iter().zip(results) {
            match result {
                Ok(matches) if matches.count == 0 => {}
                Ok(matches) => {
                    notes.extend(format_unfiltered_note(source, search.window)?);
                    hits.push((source, matches));
                }
                Err(error) if search.source.is_some() => return Err(error),
                Err(error) => drop(writeln!(notes, "[not searched: {error}]")),
            }
        }
        format_matches(&hits, search, &notes)
    }
}

/// Returns a note if `window` is bounded but cannot apply to `source`.
pub(super) fn format_unfiltered_note(
    source: &Source,
    window: Window,
) -> Result<Option<String>, Error> {
    let is_filtered = window.is_unbounded()
        || (source.get_summary()?.time_span.is_some() && source.calendar.ambiguity.is_none());
    Ok((!is_filtered).then(|| format!("[not filtered by time: {}]\n", source.get_name())))
}

fn format_matches(
    hits: &[(&Source, Matches)],
    search: &Search,
    notes: &str,
) -> Result<String, Error> {
    let context = search.context.min(MAX_CONTEXT_LINE_COUNT);
    let max_shown_count = (MAX_SHOWN_COUNT / (1 + context as usize)).max(3);
    let total_count: u64 = hits.iter().map(|(_, matches)| matches.count).sum();
    let mut results = Vec::new();
    for (index, (_, matches)) in hits.iter().enumerate() {
        let mut groups: Vec<_> = match total_count <= max_shown_count as u64 {
            true => matches.first_lines.iter().collect(),
            false => matches.groups.values().collect(),
        };
        groups.sort_by_key(|group| group.line);
        results.extend(groups.into_iter().enumerate().map(|(rank, group)| (rank, index, group)));
    }
    // Every source shows its first result before any shows its second.
    results.sort_by_key(|(rank, index, _)| (*rank, *index));
    let mut sections = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (_, index, group) in results.iter().skip(search.skip_count).take(max_shown_count) {
        let (Group { line, text, count, last_line }, lines) =
            (group, sections.entry(*index).or_default());
        if context > 0 {
            let numbers = line.saturating_sub(context)..=line + context;
            for (number, text) in hits[*index].0.read_lines(numbers, MAX_LINE_BYTES)? {
                lines.entry(number).or_insert_with(|| format!("{number}: {text}\n"));
            }
        }
        let repeats = (*count > 1).then(|| format!(" ({count}x, to line {last_line})"));
        lines.insert(*line, format!("{line}{}: {text}\n", repeats.unwrap_or_default()));
    }
    let mut output = String::new();
    for (index, lines) in sections {
        let _ = writeln!(output, "== {}", hits[index].0.get_name());
        output.extend(lines.into_values());
    }
    let is_incomplete = hits.iter().any(|(_, matches)| matches.is_incomplete);
    let mut summary = match is_incomplete {
        true => format!(
            "matching lines: over {total_count}; the search stopped there, so narrow the pattern or the time"
        ),
        false => format!("matching lines: {total_count}"),
    };
    if (results.len() as u64) < total_count {
        summary += "; 30x marks 30 lines that differ only in numbers and ids";
    }
    let next_index = search.skip_count.saturating_add(max_shown_count);
    if next_index < results.len() {
        let rest_count = results.len() - next_index;
        let _ =
            write!(summary, "; cut: {rest_count} more results, call again with skip={next_index}");
    }
    Ok(format!("{output}{notes}[{summary}]"))
}

fn search_source(
    source: &Source,
    matcher: &RegexMatcher,
    window: Window,
) -> Result<Matches, Error> {
    let mut matches = Matches::default();
    for batch in source.text.chunks.chunks(16) {
        if matches.groups.len() > MAX_GROUP_COUNT || matches.count > MAX_MATCH_COUNT {
            matches.is_incomplete = true;
            break;
        }
        let search =
            |buffer: &mut Vec<u8>, chunk| search_chunk(source, chunk, matcher, window, buffer);
        let results: Result<Vec<_>, _> = batch.par_iter().map_init(Vec::new, search).collect();
        results?.into_iter().for_each(|chunk_matches| matches.merge(chunk_matches));
    }
    Ok(matches)
}

fn search_chunk(
    source: &Source,
    chunk: &Chunk,
    matcher: &RegexMatcher,
    window: Window,
    buffer: &mut Vec<u8>,
) -> Result<Matches, Error> {
    let text = source.read_chunk(chunk, buffer)?;
    let find_candidate = |text: &str| match matcher.find_candidate_line(text.as_bytes()) {
        Ok(Some(LineMatchKind::Confirmed(offset) | LineMatchKind::Candidate(offset))) => {
            Some(text.floor_char_boundary(offset))
        }
        _ => None,
    };
    let (mut matches, mut templates) = (Matches::default(), TemplateBuilder::default());
    // Records are parsed only in chunks that may match.
    if find_candidate(text).is_none() {
        return Ok(matches);
    }
    let (mut number, mut counted_offset, mut last_number) = (chunk.first_line, 0, 0);
    for range in source.find_visible_ranges(chunk, text, window) {
        let (text, mut position) = (&text[..range.end], range.start);
        while position < range.end
            && let Some(index) = find_candidate(&text[position..])
                .filter(|index| position + index < range.end || !text.ends_with('\n'))
        {
            let start = position + find_line_start(&text[position..], index);
            let end = find_line_end(text, position + index);
            number += count_newlines(&text[counted_offset..start]);
            counted_offset = start;
            let line = text[start..end].trim_end();
            if let Ok(Some(found)) = matcher.find(&text.as_bytes()[start..end])
                && std::mem::replace(&mut last_number, number) != number
            {
                // Outside logs the numbers are the content, so no two lines share a key.
                let is_log = source.get_role() == RowRole::Log;
                let key = if is_log { xxh3_64(templates.build(line, None)) } else { number };
                let get_text = || clip_around(line, found.start(), MAX_LINE_BYTES).into_owned();
                matches.add_line(key, number, get_text);
            }
            position = end + 1;
        }
    }
    Ok(matches)
}
