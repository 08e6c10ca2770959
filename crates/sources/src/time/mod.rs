//! Timestamps: their formats in users' data, and the time window that filters records.

mod calendar;
mod layout;
mod parse;
mod window;
mod zone;

pub(crate) use self::calendar::Calendar;
pub(crate) use self::layout::{TimeLayout, is_time_name};
pub(crate) use self::parse::{ParsedTime, TimeFormat, parse_cell, parse_cell_as};
pub use self::window::{Window, parse_time_argument};
pub use self::zone::get_time_zone_id;
pub(crate) use self::zone::{Zone, get_local_zone, parse_zone};

const NANOSECONDS_PER_SECOND: i64 = 1_000_000_000;

/// Nanoseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The timestamp of a Unix time in seconds.
    pub fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(NANOSECONDS_PER_SECOND))
    }

    /// Returns the Unix time in whole seconds.
    pub fn as_seconds(self) -> i64 {
        self.0.div_euclid(NANOSECONDS_PER_SECOND)
    }

    /// Formats the timestamp in the local time zone, with a `strftime` format.
    pub fn format_local(self, format: &str) -> String {
        self.to_jiff().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
    }

    /// Formats the timestamp in UTC, with a `strftime` format.
    pub fn format_utc(self, format: &str) -> String {
        self.to_jiff().strftime(format).to_string()
    }

    fn to_jiff(self) -> jiff::Timestamp {
        // Every `i64` count of nanoseconds is within jiff's range.
        jiff::Timestamp::from_nanosecond(self.0.into()).unwrap_or(jiff::Timestamp::UNIX_EPOCH)
    }
}

/// The earliest and the latest of some timestamps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeSpan {
    /// The earliest timestamp.
    pub first: Timestamp,
    /// The latest timestamp.
    pub last: Timestamp,
}

impl TimeSpan {
    /// Returns the smallest span that covers `left` and `right`.
    pub fn merge(left: Option<Self>, right: Option<Self>) -> Option<Self> {
        match (left, right) {
            (Some(left), Some(right)) => {
                Some(Self { first: left.first.min(right.first), last: left.last.max(right.last) })
            }
            _ => left.or(right),
        }
    }
}

impl From<Timestamp> for TimeSpan {
    fn from(time: Timestamp) -> Self {
        Self { first: time, last: time }
    }
}
