//! Resolves parsed dates to timestamps, with defaults that are inferred once for each file.

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::parse::{ParsedDate, ParsedTime};
use super::zone::Zone;
use super::{NANOSECONDS_PER_SECOND, Timestamp, Window};

const SECONDS_PER_DAY: i64 = 86_400;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum DateOrder {
    MonthDayYear,
    DayMonthYear,
    YearMonthDay,
}

impl DateOrder {
    fn build_date(self, [first, second, third]: [i16; 3]) -> Option<Date> {
        let (year, month, day) = match self {
            Self::MonthDayYear => (third, first, second),
            Self::DayMonthYear => (third, second, first),
            Self::YearMonthDay if third > 31 => return None,
            Self::YearMonthDay => (first, second, third),
        };
        let century = match year {
            0..70 => 2000,
            70..100 => 1900,
            _ => 0,
        };
        Date::new(century + year, month as i8, day as i8).ok()
    }

    fn get_name(self) -> &'static str {
        match self {
            Self::MonthDayYear => "month/day",
            Self::DayMonthYear => "day/month",
            Self::YearMonthDay => "year/month/day",
        }
    }
}

/// The defaults for what one file's timestamps omit: time zone, year, date and date order.
#[derive(Debug, Clone)]
pub(crate) struct Calendar {
    local_zone: TimeZone,
    /// The date on which the file was last modified.
    modified_date: Date,
    /// The date for times that have no date.
    default_date: Date,
    date_order: DateOrder,
    /// The reason why the timestamps cannot be used for time filtering.
    pub ambiguity: Option<String>,
    /// A description of the assumption under which the timestamps are parsed.
    pub assumption: Option<String>,
    /// Whether sampling more of the file's dates could determine `date_order`.
    pub has_ambiguous_order: bool,
}

impl Calendar {
    pub fn new(local_zone: TimeZone, modified: Timestamp) -> Self {
        let modified_date = local_zone.to_datetime(modified.to_jiff()).date();
        Self {
            local_zone,
            modified_date,
            default_date: modified_date,
            date_order: DateOrder::MonthDayYear,
            ambiguity: None,
            assumption: None,
            has_ambiguous_order: false,
        }
    }

    /// Decides the date order, year and zone from a sample of the file's timestamps.
    pub fn calibrate(&mut self, samples: &[ParsedTime], window: Window) {
        (self.ambiguity, self.assumption) = (None, None);
        self.choose_date_order(samples);
        let Some(first) = samples.first() else { return };
        match first.date {
            ParsedDate::Yearless { .. } => {
                self.assumption = Some(format!(
                    "the dates have no year, so they are read as the 12 months up to the file's modification date, {}",
                    self.modified_date
                ));
            }
            ParsedDate::Missing => self.choose_default_date(window),
            _ => {}
        }
        if let Zone::Ambiguous(abbreviation) = first.zone
            && let Some(time) = self.resolve(first)
            && self.local_zone.to_offset_info(time.to_jiff()).abbreviation() != abbreviation
        {
            self.ambiguity = Some(format!(
                "several time zones are abbreviated {abbreviation}; set TZ to the intended zone"
            ));
        }
    }

    /// Times without a date can be filtered only if `window` is within one day.
    fn choose_default_date(&mut self, window: Window) {
        let to_date = |seconds| {
            self.local_zone.to_datetime(Timestamp::from_seconds(seconds).to_jiff()).date()
        };
        let until_date = window.until.map_or(self.modified_date, to_date);
        if window.since.map_or(self.modified_date, to_date) == until_date {
            self.default_date = until_date;
            self.assumption =
                Some(format!("the times have no date, so they are read as {until_date}"));
        } else {
            self.ambiguity = Some("the times have no date".to_owned());
        }
    }

    fn choose_date_order(&mut self, samples: &[ParsedTime]) {
        let mut orders =
            vec![DateOrder::MonthDayYear, DateOrder::DayMonthYear, DateOrder::YearMonthDay];
        let mut dates = Vec::new();
        for sample in samples {
            let ParsedDate::Unordered { numbers, is_padded, is_dotted } = sample.date else {
                continue;
            };
            let is_possible = |order: &DateOrder| match order {
                DateOrder::YearMonthDay if !is_padded => false,
                // Dots are the convention of locales that put the day first.
                DateOrder::MonthDayYear if is_dotted && numbers[1] <= 12 => false,
                _ => order.build_date(numbers).is_some(),
            };
            if orders.iter().any(is_possible) {
                orders.retain(is_possible);
                dates.push(numbers);
            }
        }
        self.has_ambiguous_order = false;
        let Some(&last) = dates.last() else { return };
        if last[2] < 100 && orders.len() > 1 {
            // With two-digit years, the order whose last date is closest to `modified_date` is
            // used.
            let get_age_days = |order: &DateOrder| {
                order
                    .build_date(last)
                    .map_or(i64::MAX, |date| count_days(self.modified_date) - count_days(date))
            };
            if let Some(min_age) = orders.iter().map(get_age_days).filter(|age| *age >= -2).min() {
                orders.retain(|order| {
                    (-2..=min_age.saturating_add(366)).contains(&get_age_days(order))
                });
            }
            self.assumption = Some(format!("the dates are read as {}", orders[0].get_name()));
        }
        // Among the remaining orders, the one with the shortest time span is the most plausible.
        orders.sort_by_key(|order| {
            let days =
                dates.iter().filter_map(|numbers| order.build_date(*numbers)).map(count_days);
            days.clone().max().zip(days.min()).map(|(max, min)| max - min)
        });
        self.date_order = orders[0];
        let differs = |other: &&DateOrder| {
            dates.iter().any(|date| other.build_date(*date) != orders[0].build_date(*date))
        };
        if let Some(other) = orders.iter().find(differs) {
            let mut names = [orders[0].get_name(), other.get_name()];
            names.sort_unstable();
            self.has_ambiguous_order = true;
            self.ambiguity = Some(format!(
                "the dates could be {} or {}, and are shown as {}",
                names[0],
                names[1],
                orders[0].get_name()
            ));
        }
    }

    pub fn resolve(&self, parsed: &ParsedTime) -> Option<Timestamp> {
        let time_of_day = parsed.time_of_day.unwrap_or(0);
        let date = match parsed.date {
            ParsedDate::Epoch => return Some(Timestamp(time_of_day)),
            ParsedDate::Full { year, month, day } => Date::new(year, month, day).ok()?,
            ParsedDate::Unordered { numbers, .. } => self.date_order.build_date(numbers)?,
            ParsedDate::Missing => self.default_date,
            ParsedDate::Yearless { month, day } => {
                // A tolerance of two days allows for a file written in another time zone.
                let latest_day = count_days(self.modified_date) + 2;
                let years = (self.modified_date.year() - 8..=self.modified_date.year() + 1).rev();
                let mut dates = years.filter_map(|year| Date::new(year, month, day).ok());
                dates.find(|date| count_days(*date) <= latest_day)?
            }
        };
        let seconds = time_of_day / NANOSECONDS_PER_SECOND;
        let convert_in = |zone: &TimeZone| {
            let civil =
                date.at((seconds / 3600) as i8, (seconds / 60 % 60) as i8, (seconds % 60) as i8, 0);
            zone.to_timestamp(civil).ok().map(|time| time.as_second())
        };
        let unix_seconds = match &parsed.zone {
            Zone::OffsetSeconds(offset) => {
                count_days(date) * SECONDS_PER_DAY + seconds - i64::from(*offset)
            }
            Zone::Named(zone) => convert_in(zone)?,
            Zone::Unstated | Zone::Ambiguous(_) => convert_in(&self.local_zone)?,
        };
        Some(Timestamp(
            unix_seconds * NANOSECONDS_PER_SECOND + time_of_day % NANOSECONDS_PER_SECOND,
        ))
    }

    /// Formats a parsed time as ISO 8601 text that sorts in time order: in UTC if it states a zone.
    pub fn format_sortable(&self, parsed: &ParsedTime) -> Option<String> {
        let time = self.resolve(parsed)?;
        Some(match (parsed.time_of_day, &parsed.zone) {
            (None, _) => time.format_local("%F"),
            (_, Zone::Unstated | Zone::Ambiguous(_)) => time.format_local("%FT%T%.3f"),
            _ => time.format_utc("%FT%T%.3fZ"),
        })
    }
}

/// Days since the Unix epoch.
fn count_days(date: Date) -> i64 {
    date.duration_since(Date::constant(1970, 1, 1)).as_secs() / SECONDS_PER_DAY
}
