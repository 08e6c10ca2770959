//! Detects the position of a text log's timestamps, so that dates inside messages are ignored.

use std::collections::BTreeMap;
use std::ops::Range;

use super::parse::{ParsedTime, TimeFormat, parse_prefix};
use super::zone::{Zone, parse_zone};
use crate::static_regex;
use crate::syntax::split_identifier;

const MAX_SEARCHED_BYTES: usize = 4096;
/// The maximum shift of a timestamp's word index, after a prefix of variable length.
const WORD_INDEX_TOLERANCE: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Position {
    /// In the word with this index, counted by whitespace.
    Word(usize),
    /// After this text, such as `time=`.
    AfterKey(String),
}

/// The position and the formats of one file's timestamps.
#[derive(Debug, Clone)]
pub(crate) struct TimeLayout {
    position: Position,
    formats: Vec<TimeFormat>,
}

#[derive(Default)]
struct Candidate {
    line_count: usize,
    format_counts: BTreeMap<TimeFormat, usize>,
    has_year: bool,
    first_offset: usize,
}

impl TimeLayout {
    /// Selects the most frequent layout in `lines`, and returns it with its line count.
    pub fn detect(lines: &[&str]) -> Option<(Self, usize)> {
        let mut candidates: BTreeMap<Position, Candidate> = BTreeMap::new();
        for line in lines {
            for (position, offset, format, parsed) in find_all_timestamps(line) {
                let create_candidate =
                    || Candidate { first_offset: offset, ..Candidate::default() };
                let candidate = candidates.entry(position).or_insert_with(create_candidate);
                candidate.line_count += 1;
                candidate.has_year |= parsed.has_year();
                *candidate.format_counts.entry(format).or_default() += 1;
            }
        }
        // A number or a time of day in the middle of a few lines is part of their messages.
        candidates.retain(|position, candidate| {
            let is_ambiguous = candidate.format_counts.keys().all(|format| {
                matches!(
                    format,
                    TimeFormat::Epoch
                        | TimeFormat::TimeOnly
                        | TimeFormat::ShortCompact
                        | TimeFormat::MonthDay
                )
            });
            !is_ambiguous
                || *position == Position::Word(0)
                || candidate.line_count * 10 >= lines.len() * 8
        });
        let max_count = candidates.values().map(|candidate| candidate.line_count).max()?;
        let common =
            candidates.into_iter().filter(|(_, candidate)| candidate.line_count * 2 > max_count);
        let (position, candidate) = common.min_by_key(|(position, candidate)| {
            let has_date = candidate.format_counts.keys().any(|format| *format != TimeFormat::TimeOnly);
            let is_leading = *position == Position::Word(0);
            let is_under_other_key = matches!(position, Position::AfterKey(key) if !static_regex!(r"^@?(?:ts?|time|timestamp|date|datetime)=").is_match(key));
            (!has_date, !is_leading, is_under_other_key, !candidate.has_year, candidate.first_offset)
        })?;
        let mut formats: Vec<_> = candidate.format_counts.keys().copied().collect();
        formats.sort_by_key(|format| std::cmp::Reverse(candidate.format_counts[format]));
        let main_format = formats[0];
        formats.retain(|format| {
            *format == main_format || !matches!(format, TimeFormat::Epoch | TimeFormat::TimeOnly)
        });
        Some((Self { position, formats }, candidate.line_count))
    }

    /// Whether the timestamp is part of the line's prefix, so that the message follows it.
    pub fn precedes_message(&self) -> bool {
        matches!(self.position, Position::Word(index) if index <= 4)
    }

    /// Finds the line's own timestamp, and its byte range.
    pub fn find(&self, line: &str) -> Option<(ParsedTime, Range<usize>)> {
        self.find_at_position(line).or_else(|| find_in_other_format(line))
    }

    fn find_at_position(&self, line: &str) -> Option<(ParsedTime, Range<usize>)> {
        let bytes = line.as_bytes();
        let parse_at = |offset: usize| {
            let main = parse_prefix(&bytes[offset..], self.formats[0]);
            let parsed = main.or_else(|| parse_delimited(&bytes[offset..], &self.formats[1..]))?;
            let range = offset..offset + parsed.length;
            Some((parsed, range))
        };
        match &self.position {
            Position::Word(0) => parse_at(0).or_else(|| {
                let offsets =
                    list_word_starts(bytes).take_while(|(word_index, _)| *word_index == 0);
                offsets.filter(|(_, offset)| *offset > 0).find_map(|(_, offset)| parse_at(offset))
            }),
            Position::Word(index) => {
                let allowed = match self.formats[0] {
                    TimeFormat::Epoch => *index..=*index,
                    _ => index.saturating_sub(1)..=index + WORD_INDEX_TOLERANCE,
                };
                list_word_starts(bytes)
                    .take_while(|(word_index, _)| word_index <= allowed.end())
                    .filter(|(word_index, _)| allowed.contains(word_index))
                    .find_map(|(_, offset)| parse_at(offset))
            }
            Position::AfterKey(key) => line
                .match_indices(key.as_str())
                .filter(|(offset, _)| !line[..*offset].ends_with(is_key_character))
                .find_map(|(offset, _)| parse_at(offset + key.len()))
                .map(|(mut parsed, range)| {
                    if parsed.zone == Zone::Unstated
                        && let Some((_, value)) = line.split_once(" tz=")
                        && let Some((zone, _)) = parse_zone(value.trim_prefix('"').as_bytes())
                    {
                        parsed.zone = zone;
                    }
                    (parsed, range)
                }),
        }
    }
}

/// Parses a timestamp that is followed by a message delimiter, unlike one in a row of values.
fn parse_delimited(bytes: &[u8], formats: &[TimeFormat]) -> Option<ParsedTime> {
    let parsed = formats.iter().find_map(|format| parse_prefix(bytes, *format))?;
    bytes.get(parsed.length).is_none_or(|next| b" \t]:|\"".contains(next)).then_some(parsed)
}

/// Finds the timestamp of a line that another program wrote to the same stream. The timestamp must
/// be at the line start, after a container prefix, or in the access log position.
fn find_in_other_format(line: &str) -> Option<(ParsedTime, Range<usize>)> {
    const DATED_FORMATS: [TimeFormat; 4] = [
        TimeFormat::YearFirst,
        TimeFormat::DayThenMonthName,
        TimeFormat::MonthNameThenDay,
        TimeFormat::Klog,
    ];
    let prefix = static_regex!(r"^(?:[a-z][\w.-]* +\| (?:\d+:[A-Z] )?)?(?:[\w.:]+ \S+ \S+ \[|\[)?");
    let offset = prefix.find_ranges(line).next()?.end;
    let parsed = parse_delimited(&line.as_bytes()[offset..], &DATED_FORMATS);
    let (offset, parsed) = match parsed {
        Some(parsed) => (offset, parsed),
        // A date, a time and a zone also match the first three fields of an access log line.
        None => {
            let offset = line[..offset].find("| ").map_or(0, |index| index + 2);
            (offset, parse_delimited(&line.as_bytes()[offset..], &DATED_FORMATS)?)
        }
    };
    let range = offset..offset + parsed.length;
    Some((parsed, range))
}

fn is_key_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_@".contains(character)
}

/// The offsets at which a timestamp could start, each with the index of its word.
fn list_word_starts(bytes: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let mut word_index = 0;
    (0..bytes.len().min(MAX_SEARCHED_BYTES)).filter_map(move |offset| {
        let previous = offset.checked_sub(1).map(|index| bytes[index]);
        if previous.is_some_and(|byte| byte.is_ascii_whitespace())
            && !bytes[offset].is_ascii_whitespace()
        {
            word_index += 1;
        }
        let is_boundary = match previous {
            Some(b':') => offset < 2 || !bytes[offset - 2].is_ascii_digit(),
            Some(byte) => !byte.is_ascii_alphanumeric() && !b"./_-".contains(&byte),
            None => true,
        };
        (is_boundary && bytes[offset].is_ascii_alphanumeric()).then_some((word_index, offset))
    })
}

/// Lists the timestamps in `line`, stopping if the first word is a timestamp with a date.
fn find_all_timestamps(line: &str) -> Vec<(Position, usize, TimeFormat, ParsedTime)> {
    let (bytes, mut end) = (line.as_bytes(), 0);
    let mut found: Vec<(Position, usize, TimeFormat, ParsedTime)> = Vec::new();
    for (word_index, offset) in list_word_starts(bytes) {
        let parse = |format| Some((format, parse_prefix(&bytes[offset..], format)?));
        let Some((format, parsed)) =
            (offset >= end).then(|| TimeFormat::ALL.into_iter().find_map(parse)).flatten()
        else {
            continue;
        };
        end = offset + parsed.length;
        let position = match line[..offset].trim_end_matches('"').strip_suffix('=') {
            Some(before) => {
                let key_start = before.trim_end_matches(is_key_character).len();
                if format == TimeFormat::Epoch && !is_time_name(&before[key_start..]) {
                    continue;
                }
                Position::AfterKey(line[key_start..offset].to_owned())
            }
            None => Position::Word(word_index),
        };
        let is_final = position == Position::Word(0) && format != TimeFormat::TimeOnly;
        if found.iter().all(|(other, ..)| *other != position) {
            found.push((position, offset, format, parsed));
        }
        if is_final {
            break;
        }
    }
    found
}

/// Whether the key `name` indicates that a numeric value is a Unix time.
pub(crate) fn is_time_name(name: &str) -> bool {
    split_identifier(name).map(str::to_lowercase).any(|word| {
        word.contains("time")
            || word.contains("epoch")
            || matches!(&*word, "ts" | "t" | "date" | "at" | "start" | "created" | "when" | "rt")
    })
}
