//! The time window, and the parsing of time arguments.

use serde::{Deserialize, Serialize};

use super::parse::{ParsedDate, parse_cell};
use super::{Calendar, Timestamp, get_local_zone};
use crate::Error;

/// An inclusive range of Unix seconds. Either end may be open.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The start of the window, in Unix seconds.
    pub since: Option<i64>,
    /// The end of the window, in Unix seconds.
    pub until: Option<i64>,
}

impl Window {
    /// Parses each end as a date, a date and time, or an age such as `2h`.
    pub fn parse(since: Option<&str>, until: Option<&str>) -> Result<Self, Error> {
        let since = since.map(parse_time_argument).transpose()?;
        let until = until.map(|text| parse_with_default_time(text, 86_399)).transpose()?;
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(Error::EmptyTimeRange);
        }
        Ok(Self { since, until })
    }

    /// Returns the part of this window that is also in `other`.
    #[must_use]
    pub fn intersect(self, other: Self) -> Self {
        Self {
            since: self.since.max(other.since),
            until: self.until.into_iter().chain(other.until).min(),
        }
    }

    pub(crate) fn is_unbounded(self) -> bool {
        self == Self::default()
    }

    /// Whether the window overlaps the `duration_seconds` that begin at `time`.
    pub(crate) fn overlaps(self, time: Timestamp, duration_seconds: i64) -> bool {
        let start = time.as_seconds();
        self.since.is_none_or(|since| since < start + duration_seconds)
            && self.until.is_none_or(|until| start <= until)
    }
}

/// Parses a date, a date and time, or an age such as `2h`, into Unix seconds.
pub fn parse_time_argument(text: &str) -> Result<i64, Error> {
    parse_with_default_time(text, 0)
}

fn parse_with_default_time(text: &str, default_seconds: i64) -> Result<i64, Error> {
    let (text, now) = (text.trim(), jiff::Timestamp::now().as_second());
    let invalid = || Error::InvalidTime(text.to_owned());
    let Some((_, mut parsed)) = parse_cell(text).or_else(|| {
        let with_seconds = parse_cell(&format!("{text}:00"));
        with_seconds.filter(|(_, parsed)| parsed.date == ParsedDate::Missing)
    }) else {
        let age: jiff::Span = text.parse().map_err(|_| invalid())?;
        let age =
            age.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).map_err(|_| invalid())?;
        return Ok(now - age.as_secs().abs());
    };
    parsed.time_of_day.get_or_insert(Timestamp::from_seconds(default_seconds).0);
    let mut calendar = Calendar::new(get_local_zone()?, Timestamp::from_seconds(now));
    calendar.calibrate(std::slice::from_ref(&parsed), Window::default());
    match calendar.ambiguity.take() {
        Some(reason) => Err(Error::AmbiguousTime { time: text.to_owned(), reason }),
        None => calendar.resolve(&parsed).map(Timestamp::as_seconds).ok_or_else(invalid),
    }
}
