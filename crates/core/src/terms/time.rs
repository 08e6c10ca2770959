//! Dates and times of day in text.

use std::ops::Range;
use std::time::{Duration, UNIX_EPOCH};

use regex::Captures;

use super::compile_regex;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const SECONDS_PER_DAY: i64 = 86_400;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Time {
    Date {
        year: Option<u32>,
        month: u32,
        day: u32,
    },
    /// Seconds since midnight, and the size in seconds of the smallest unit that is written.
    Clock {
        seconds: i64,
        precision: i64,
    },
}

impl Time {
    /// Returns whether `known` is this date, or rounds or truncates to this time of day.
    pub fn matches(self, known: Self) -> bool {
        match (self, known) {
            (Self::Date { year, month, day }, Self::Date { year: y, month: m, day: d }) => {
                (month, day) == (m, d) && year.zip(y).is_none_or(|(year, other)| year == other)
            }
            (Self::Clock { seconds, precision }, Self::Clock { seconds: known_seconds, .. }) => {
                let margin = (precision + 1) / 2;
                (known_seconds - seconds + margin).rem_euclid(SECONDS_PER_DAY) < precision + margin
            }
            _ => false,
        }
    }

    /// Returns the UTC date and time of `digits`, if they may be a Unix time in any usual unit.
    pub fn parse_unix_time(digits: &str) -> Vec<Self> {
        let is_unix_time = [10, 13, 16, 19].contains(&digits.len()) && digits.starts_with('1');
        let Some(Ok(seconds)) = is_unix_time.then(|| digits[..10].parse()) else {
            return Vec::new();
        };
        let text = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(seconds));
        take_times(&mut text.to_string()).into_iter().map(|(_, time)| time).collect()
    }
}

/// Finds the dates and times in `text`, and overwrites them with spaces.
pub(super) fn take_times(text: &mut String) -> Vec<(Range<usize>, Time)> {
    let date = compile_regex!(
        r"(?ix-u) \b (?:
            (?<year>(?:19|20)\d\d) [-/.] (?<month>[01]\d) [-/.] (?<day>[0-3]\d) T?
          | (?<month2>[01]?\d) / (?<day2>[0-3]?\d) / (?<year2>(?:19|20)\d\d)
          | (?: (?<day3>[0-3]?\d) (?:st|nd|rd|th)? [\x20/-] )?
            (?<name> jan(?:uary)? | feb(?:ruary)? | mar(?:ch)? | apr(?:il)? | (?-i:May) | june? | july?
              | aug(?:ust)? | sep(?:t|tember)? | oct(?:ober)? | (?:nov|dec)(?:ember)? ) \b
            (?: \x20+ (?<day4>[0-3]?\d) (?:st|nd|rd|th)? \b )? (?: ,? [\x20/-] (?<year3>(?:19|20)\d\d) \b )?
        )"
    );
    let clock = compile_regex!(
        r"(?ix-u) \b (?<hour>[01]?\d|2[0-3])
          (?: : (?<minute>[0-5]\d) (?: : (?<second>[0-5]\d) (?:[.,]\d+)? (?:\+\d\d:?\d\d)? )? )?
          (?: Z | \x20? (?<half_day>[ap]) \.?m )? \b"
    );
    let mut times = Vec::new();
    for (regex, parse) in [(date, parse_date as fn(&Captures) -> _), (clock, parse_clock)] {
        let parse_match = |captures: Captures| {
            let range = captures.get_match().range();
            // The end of an address, as in `10.0.0.1:22`.
            let is_address = matches!(text.as_bytes()[..range.start], [.., b'0'..=b'9', b'.']);
            Some((range, parse(&captures).filter(|_| !is_address)?))
        };
        let found: Vec<_> = regex.captures_iter(text).filter_map(parse_match).collect();
        for (range, _) in &found {
            text.replace_range(range.clone(), &" ".repeat(range.len()));
        }
        times.extend(found);
    }
    times
}

fn parse_group(captures: &Captures, names: &[&str]) -> Option<u32> {
    names.iter().find_map(|name| captures.name(name))?.as_str().parse().ok()
}

fn parse_date(captures: &Captures) -> Option<Time> {
    let month = match captures.name("name") {
        Some(name) => {
            let is_named = |month: &&str| name.as_str()[..3].eq_ignore_ascii_case(month);
            MONTHS.iter().position(is_named)? as u32 + 1
        }
        None => parse_group(captures, &["month", "month2"])?,
    };
    let day = parse_group(captures, &["day", "day2", "day3", "day4"])?;
    Some(Time::Date { year: parse_group(captures, &["year", "year2", "year3"]), month, day })
}

fn parse_clock(captures: &Captures) -> Option<Time> {
    let [hour, minute, second] =
        ["hour", "minute", "second"].map(|name| parse_group(captures, &[name]).map(i64::from));
    let hour = match captures.name("half_day").map(|letter| letter.as_str()) {
        Some("p" | "P") => hour? % 12 + 12,
        Some(_) => hour? % 12,
        None => minute.and(hour)?,
    };
    let precision = second.map(|_| 1).or(minute.map(|_| 60)).unwrap_or(3600);
    let seconds = hour * 3600 + minute.unwrap_or(0) * 60 + second.unwrap_or(0);
    Some(Time::Clock { seconds, precision })
}
