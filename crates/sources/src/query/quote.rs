//! Checks that a quote is in a source's masked text, and finds its line.

use std::ops::Range;

use rayon::prelude::*;
use regex::Regex;

use super::View;
use super::shown::split_line_number;
use crate::data::chunks::Chunk;
use crate::mask::MASK;
use crate::syntax::{
    clip_around, count_newlines, find_line_end, find_line_start, list_line_ranges,
};
use crate::{Error, Location, Source, Window, clean_text, mask};

/// A shorter quote must be a whole line.
const MIN_PARTIAL_QUOTE_CHARS: usize = 12;
const MAX_QUOTE_BYTES: usize = 4096;
/// For a line over `MAX_QUOTE_BYTES`, such as minified JSON, the context kept on each side of a
/// quote.
const MARGIN_BYTES: usize = 80;
/// The maximum size of an analyzer's quote from a multi-line record.
const MAX_RECORD_QUOTE_BYTES: usize = 600;

/// A quote that was verified against its source.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Quote {
    /// The source's name.
    pub source: String,
    /// The number of the quote's first line.
    pub line: u64,
    /// The quoted lines, complete unless they exceed 4096 bytes.
    pub text: String,
    /// The column name and the value of each cell, if `text` is a row of a CSV file.
    pub cells: Vec<(String, String)>,
    /// The `FILE:LINE` that `text` changes, if it is in a diff.
    pub patched_line: Option<String>,
}

impl Quote {
    fn new(source: &Source, line: u64, text: String) -> Result<Self, Error> {
        Ok(Self {
            source: source.origin.name.clone(),
            cells: source.split_cells(line, &text),
            patched_line: source.find_patched_line(line)?,
            line,
            text,
        })
    }
}

/// Returns the lines that contain `range`, clipped around `range` if they exceed `MAX_QUOTE_BYTES`.
fn expand_to_lines(text: &str, range: Range<usize>) -> String {
    let (start, end) = (find_line_start(text, range.start), find_line_end(text, range.end));
    let max_bytes = if end - start <= MAX_QUOTE_BYTES {
        MAX_QUOTE_BYTES
    } else {
        (range.len() + 2 * MARGIN_BYTES).min(MAX_QUOTE_BYTES - 8)
    };
    let line_margin = range.start - start;
    clip_around(&text[start..end], line_margin + range.len() / 2, max_bytes).trim().to_owned()
}

/// Returns the length of the prefix of `text` that equals `quote`, ignoring whitespace.
fn match_prefix(text: &str, quote: &str) -> Option<usize> {
    let mut characters = text.char_indices().filter(|(_, character)| !character.is_whitespace());
    let mut end = 0;
    for expected in quote.chars().filter(|character| !character.is_whitespace()) {
        let (offset, character) =
            characters.next().filter(|(_, character)| *character == expected)?;
        end = offset + character.len_utf8();
    }
    Some(end)
}

impl View {
    /// Returns the quote at `location`.
    pub fn quote(&self, location: Location) -> Result<Quote, Error> {
        let source = &self.sources[self.get_source_index(location.source_id)?];
        let text = source.read_chunk_at(location, |text| {
            let Range { start, end } = location.get_range();
            let limit = text.floor_char_boundary(end.min(start + MAX_RECORD_QUOTE_BYTES));
            let last_line_end = text[start..limit].rfind('\n').filter(|_| limit < end);
            // A row that shares its line with rows outside the time window is quoted alone.
            match source.window.is_unbounded() || !source.format.is_parsed_whole() {
                true => {
                    expand_to_lines(text, start..last_line_end.map_or(limit, |index| start + index))
                }
                false => text[start..limit].to_owned(),
            }
        })?;
        Quote::new(source, location.line, text)
    }

    /// Finds `quote` in source `name`, ignoring whitespace: at `line` if given, and otherwise from
    /// the start.
    ///
    /// Each line of the quote may begin with its number, as the overview and search show it.
    pub fn find_quote(&self, name: &str, quote: &str, line: Option<u64>) -> Result<Quote, Error> {
        let (source, line) = match (self.find_source(name), name.rsplit_once(':')) {
            (Err(_), Some((name, number))) if let Ok(number) = number.parse() => {
                (self.find_source(name)?, Some(number))
            }
            (source, _) => (source?, line),
        };
        let result = find_in_source(source, quote, line, false);
        match quote.trim().lines().next().and_then(split_line_number) {
            Some((number, _)) if result.is_err() => {
                let strip_number = |line| split_line_number(line).map_or(line, |(_, text)| text);
                let lines: Vec<_> = quote.lines().map(strip_number).collect();
                find_in_source(source, &lines.join("\n"), Some(number), false).or(result)
            }
            _ => result,
        }
    }

    /// Finds a `quote` that a run recorded, possibly under different cleaning and masking rules.
    /// The match is rejected if the source lines have since become longer.
    pub fn find_recorded_quote(
        &self,
        name: &str,
        quote: &str,
        line: Option<u64>,
    ) -> Result<Quote, Error> {
        let source = self.find_source(name)?;
        let is_clipped =
            quote.starts_with('…') || quote.ends_with('…') || source.format.is_parsed_whole();
        let find = |quote: &str, masks_match_any| {
            let found = find_in_source(source, quote, line, masks_match_any)?;
            let first_word = quote.split_whitespace().next().unwrap_or("");
            let last_word =
                quote.rsplit([' ', '\n']).next().unwrap_or("").rsplit(MASK).next().unwrap_or("");
            let is_whole = match masks_match_any {
                true => {
                    found.text.starts_with(first_word.split(MASK).next().unwrap_or(""))
                        && found.text.ends_with(last_word)
                }
                false => match_prefix(&found.text, quote) == Some(found.text.len()),
            };
            (is_clipped || is_whole)
                .ok_or(Error::QuoteNotFound { name: name.to_owned(), is_short: false })
                .map(|()| found)
        };
        let cleaned = clean_text(quote);
        find(&cleaned, false).or_else(|error| match mask(&cleaned) {
            masked if masked.contains(MASK) || masked.contains('\u{fffd}') => find(&masked, true),
            _ => Err(error),
        })
    }
}

fn find_in_source(
    source: &Source,
    quote: &str,
    line: Option<u64>,
    masks_match_any: bool,
) -> Result<Quote, Error> {
    let quote = quote.trim().trim_matches('…').trim();
    if quote.is_empty() || quote.len() > MAX_QUOTE_BYTES {
        return Err(Error::InvalidQuoteLength { max_bytes: MAX_QUOTE_BYTES });
    }
    let hinted_chunk =
        line.and_then(|line| source.text.chunks.get(source.text.find_chunk_index(line)));
    if let Some((chunk, line)) = hinted_chunk.zip(line)
        && let Some(text) = match_whole_lines(source, chunk, quote, line)?
    {
        return Quote::new(source, line, text);
    }

    let words = quote.split_whitespace();
    let is_short = words.clone().map(|word| word.chars().count() + 1).sum::<usize>()
        <= MIN_PARTIAL_QUOTE_CHARS;
    let mut pattern = words.map(regex::escape).collect::<Vec<_>>().join(r"\s*");
    if masks_match_any {
        pattern = pattern.replace(&regex::escape(MASK), ".+?").replace('\u{fffd}', ".");
    }
    if is_short {
        pattern = format!(r"(?m)^[ \t]*{pattern}[ \t]*$");
    }
    let regex = Regex::new(&pattern).map_err(|error| Error::InvalidPattern(error.to_string()))?;
    let mut found = match hinted_chunk {
        Some(chunk) => find_in_chunk(source, chunk, &regex, line, &mut Vec::new())?,
        None => None,
    };
    if found.is_none() {
        let results =
            source.text.chunks.par_iter().map_init(Vec::new, |buffer, chunk| {
                find_in_chunk(source, chunk, &regex, None, buffer)
            });
        found = results.find_map_first(Result::transpose).transpose()?;
    }
    let (line, text) =
        found.ok_or_else(|| Error::QuoteNotFound { name: source.origin.name.clone(), is_short })?;
    Quote::new(source, line, text)
}

/// The fast path, without a regular expression: `quote` equals whole lines that start at `line`.
fn match_whole_lines(
    source: &Source,
    chunk: &Chunk,
    quote: &str,
    line: u64,
) -> Result<Option<String>, Error> {
    let mut buffer = Vec::new();
    let text = source.read_chunk(chunk, &mut buffer)?;
    let Some(Range { start, .. }) = list_line_ranges(text)
        .nth(line.saturating_sub(chunk.first_line) as usize)
        .filter(|range| !text[range.clone()].trim().is_empty())
    else {
        return Ok(None);
    };
    let end = match_prefix(&text[start..], quote)
        .map(|length| start + length)
        .filter(|end| text[*end..find_line_end(text, *end)].trim().is_empty());
    let is_visible = |end: &usize| {
        source
            .find_visible_ranges(chunk, text, Window::default())
            .iter()
            .any(|range| range.start <= start && *end <= range.end)
    };
    Ok(end
        .filter(|_| line >= chunk.first_line)
        .filter(is_visible)
        .map(|end| text[start..end].trim().to_owned()))
}

/// Returns the match on `preferred_line` if there is one, and otherwise the first match.
fn find_in_chunk(
    source: &Source,
    chunk: &Chunk,
    regex: &Regex,
    preferred_line: Option<u64>,
    buffer: &mut Vec<u8>,
) -> Result<Option<(u64, String)>, Error> {
    let text = source.read_chunk(chunk, buffer)?;
    if !regex.is_match(text) {
        return Ok(None);
    }
    let (mut line, mut counted_offset, mut first) = (chunk.first_line, 0, None);
    for range in source.find_visible_ranges(chunk, text, Window::default()) {
        let segment = &text[range.clone()];
        for found in regex.find_iter(segment) {
            line += count_newlines(&text[counted_offset..range.start + found.start()]);
            counted_offset = range.start + found.start();
            if first.is_none() || preferred_line == Some(line) {
                first = Some((line, expand_to_lines(segment, found.range())));
            }
            if preferred_line.is_none_or(|preferred| preferred <= line) {
                return Ok(first);
            }
        }
    }
    Ok(first)
}
