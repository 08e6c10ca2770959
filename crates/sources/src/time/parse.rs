//! Parses one timestamp of a known format into its fields.

use super::NANOSECONDS_PER_SECOND;
use super::zone::{Zone, parse_zone};

/// A family of timestamp formats.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum TimeFormat {
    /// `2027-01-22T02:10:00`
    YearFirst,
    /// `20270122T021000`
    Compact,
    /// `22.01.2027 02:10:00`, `1/22/27 2:10:00 AM`
    Numeric,
    /// `Fri, 22 Jan 2027 02:10:00`, `22/Jan/2027:02:10:00`
    DayThenMonthName,
    /// `Jan 22, 2027 @ 02:10:00`, `Jan 22 02:10:00`
    MonthNameThenDay,
    /// `270122 021000`
    ShortCompact,
    /// Unix time in seconds, milliseconds, microseconds or nanoseconds.
    Epoch,
    /// `E0122 02:10:00`
    Klog,
    /// `01-22 02:10:00`
    MonthDay,
    /// `02:10:00`
    TimeOnly,
}

impl TimeFormat {
    pub const ALL: [Self; 10] = [
        Self::YearFirst,
        Self::Compact,
        Self::Numeric,
        Self::DayThenMonthName,
        Self::MonthNameThenDay,
        Self::ShortCompact,
        Self::Epoch,
        Self::Klog,
        Self::MonthDay,
        Self::TimeOnly,
    ];
}

/// A date as written. The file's calendar supplies what is missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ParsedDate {
    Full {
        year: i16,
        month: i8,
        day: i8,
    },
    /// Three numbers whose order is inferred for each file. The last is a four-digit year if over
    /// 99.
    Unordered {
        numbers: [i16; 3],
        is_padded: bool,
        is_dotted: bool,
    },
    Yearless {
        month: i8,
        day: i8,
    },
    Missing,
    /// The time of day is the whole Unix time.
    Epoch,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ParsedTime {
    pub date: ParsedDate,
    /// Nanoseconds since midnight; `None` for a bare date.
    pub time_of_day: Option<i64>,
    pub zone: Zone,
    pub length: usize,
}

impl ParsedTime {
    pub fn has_year(&self) -> bool {
        !matches!(self.date, ParsedDate::Yearless { .. } | ParsedDate::Missing)
    }
}

/// Parses a date with a time of day at the start of `bytes`.
pub(crate) fn parse_prefix(bytes: &[u8], format: TimeFormat) -> Option<ParsedTime> {
    parse_timestamp(bytes, format).filter(|parsed| parsed.time_of_day.is_some())
}

/// Parses a table cell that contains a time or a bare date.
pub(crate) fn parse_cell(text: &str) -> Option<(TimeFormat, ParsedTime)> {
    TimeFormat::ALL.into_iter().find_map(|format| Some((format, parse_cell_as(text, format)?)))
}

/// Parses a table cell that has the given `format`.
pub(crate) fn parse_cell_as(text: &str, format: TimeFormat) -> Option<ParsedTime> {
    let parsed = parse_timestamp(text.as_bytes(), format)?;
    let rest = &text.as_bytes()[parsed.length..];
    // Go appends a zone name and a monotonic reading to the offset, and Java a zone in brackets.
    let has_zone_suffix = parsed.zone != Zone::Unstated
        && format != TimeFormat::Epoch
        && rest.len() < 40
        && (rest.starts_with(b"[") || rest.starts_with(b" (") || parse_zone(rest).is_some());
    (rest.is_empty() || has_zone_suffix).then_some(parsed)
}

/// Parses `2027-01-22T02:10:00.123Z`, the commonest form, by its fixed positions.
fn parse_utc_timestamp(bytes: &[u8]) -> Option<ParsedTime> {
    let head @ [_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', _, _] =
        bytes.first_chunk::<19>()?
    else {
        return None;
    };
    let read_pair = |index: usize, min: u8, max: u8| {
        let [tens, ones] = [head[index], head[index + 1]].map(|byte| byte.wrapping_sub(b'0'));
        (tens < 10 && ones < 10)
            .then(|| tens * 10 + ones)
            .filter(|number| (min..=max).contains(number))
    };
    let year = i16::from(read_pair(0, 19, 21)?) * 100 + i16::from(read_pair(2, 0, 99)?);
    let date = ParsedDate::Full {
        year,
        month: read_pair(5, 1, 12)? as i8,
        day: read_pair(8, 1, 31)? as i8,
    };
    let [hour, minute, second] =
        [read_pair(11, 0, 23)?, read_pair(14, 0, 59)?, read_pair(17, 0, 59)?].map(i64::from);
    let (mut nanoseconds, mut length) = (0, head.len());
    if bytes.get(length) == Some(&b'.') {
        let digits = bytes[length + 1..].iter().take(9).take_while(|byte| byte.is_ascii_digit());
        let (fraction, digit_count) = digits.fold((0, 0), |(fraction, count), digit| {
            (fraction * 10 + i64::from(digit - b'0'), count + 1)
        });
        (nanoseconds, length) =
            (fraction * 10_i64.pow(9 - digit_count), length + 1 + digit_count as usize);
    }
    matches!(bytes[length..], [b'Z'] | [b'Z', b' ', ..] if length != 20).then(|| ParsedTime {
        date,
        time_of_day: Some(
            ((hour * 60 + minute) * 60 + second) * NANOSECONDS_PER_SECOND + nanoseconds,
        ),
        zone: Zone::OffsetSeconds(0),
        length: length + 1,
    })
}

fn parse_timestamp(bytes: &[u8], format: TimeFormat) -> Option<ParsedTime> {
    if format == TimeFormat::YearFirst
        && let Some(parsed) = parse_utc_timestamp(bytes)
    {
        return Some(parsed);
    }
    let mut cursor = Cursor { bytes, position: 0 };
    if format == TimeFormat::Epoch {
        let time_of_day = Some(cursor.read_epoch()?);
        let zone = Zone::OffsetSeconds(0);
        return Some(ParsedTime {
            date: ParsedDate::Epoch,
            time_of_day,
            zone,
            length: cursor.position,
        });
    }
    let mut date = cursor.read_date(format)?;
    let date_length = cursor.position;
    let Some(time_of_day) = cursor.read_time_of_day(format) else {
        let parsed =
            ParsedTime { date, time_of_day: None, zone: Zone::Unstated, length: date_length };
        return (parsed.has_year() && format != TimeFormat::ShortCompact).then_some(parsed);
    };
    let mut zone = cursor.read_zone();
    // `date` and C's `ctime` put the year last.
    if let ParsedDate::Yearless { month, day } = date
        && format == TimeFormat::MonthNameThenDay
        && let Some(year) = cursor.try_read(|cursor| {
            cursor.read_byte(b" ")?;
            cursor
                .read_year()
                .filter(|_| cursor.peek().is_none_or(|next| b" ]:,)\"".contains(&next)))
        })
    {
        date = ParsedDate::Full { year, month, day };
        if zone == Zone::Unstated {
            zone = cursor.read_zone();
        }
    }
    Some(ParsedTime { date, time_of_day: Some(time_of_day), zone, length: cursor.position })
}

/// English, German, French, Spanish, Italian, Dutch and Portuguese prefixes, by month.
const MONTH_PREFIXES: [&[&str]; 12] = [
    &["jan", "jän", "ene", "gen"],
    &["feb", "fév", "fev"],
    &["mar", "mär", "mrz", "mrt"],
    &["apr", "avr", "abr"],
    &["may", "mai", "mei", "mag"],
    &["jun", "juin", "giu"],
    &["jul", "juil", "lug"],
    &["aug", "aoû", "ago"],
    &["sep", "set"],
    &["oct", "okt", "ott"],
    &["nov"],
    &["dec", "dez", "déc", "dic"],
];
const WEEKDAYS: [&[u8]; 7] = [b"Mon", b"Tue", b"Wed", b"Thu", b"Fri", b"Sat", b"Sun"];

struct Cursor<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Cursor<'a> {
    fn peek(&self) -> Option<u8> {
        self.bytes.get(self.position).copied()
    }

    fn get_rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    /// Runs `read`, and rewinds if it fails.
    fn try_read<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.position;
        let result = read(self);
        if result.is_none() {
            self.position = start;
        }
        result
    }

    fn read_byte(&mut self, allowed: &[u8]) -> Option<u8> {
        let byte = self.peek().filter(|byte| allowed.contains(byte))?;
        self.position += 1;
        Some(byte)
    }

    fn skip_prefix(&mut self, prefix: &str) -> bool {
        let is_present = self.get_rest().starts_with(prefix.as_bytes());
        self.position += if is_present { prefix.len() } else { 0 };
        is_present
    }

    fn count_digits(&self) -> usize {
        self.get_rest().iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    /// Reads `min_digits` to `max_digits` digits, and leaves any further digits unread.
    fn read_number(&mut self, min_digits: usize, max_digits: usize) -> Option<i64> {
        let (mut number, start) = (0_i64, self.position);
        while self.position - start < max_digits
            && let Some(digit @ b'0'..=b'9') = self.peek()
        {
            number = number.checked_mul(10)?.checked_add(i64::from(digit - b'0'))?;
            self.position += 1;
        }
        (self.position - start >= min_digits).then_some(number)
    }

    fn read_year(&mut self) -> Option<i16> {
        self.read_number(4, 4).filter(|year| (1900..2200).contains(year)).map(|year| year as i16)
    }

    fn read_month(&mut self, min_digits: usize) -> Option<i8> {
        self.read_number(min_digits, 2)
            .filter(|month| (1..=12).contains(month))
            .map(|month| month as i8)
    }

    fn read_day(&mut self, min_digits: usize) -> Option<i8> {
        self.read_number(min_digits, 2).filter(|day| (1..=31).contains(day)).map(|day| day as i8)
    }

    fn read_word(&mut self) -> &'a [u8] {
        let rest = self.get_rest();
        let is_letter = |byte: &&u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
        let length = rest.iter().take_while(is_letter).count();
        self.position += length;
        &rest[..length]
    }

    fn read_month_name(&mut self) -> Option<i8> {
        let word = Some(self.read_word()).filter(|word| (3..=10).contains(&word.len()))?;
        let is_prefix = |prefix: &&str| {
            word.get(..prefix.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
        };
        let index = MONTH_PREFIXES.iter().position(|prefixes| prefixes.iter().any(is_prefix))?;
        self.read_byte(b".");
        Some(index as i8 + 1)
    }

    fn skip_weekday(&mut self) {
        self.try_read(|cursor| {
            WEEKDAYS.contains(&cursor.read_word().get(..3)?).then_some(())?;
            cursor.read_byte(b",");
            cursor.read_byte(b" ")
        });
    }

    fn read_epoch(&mut self) -> Option<i64> {
        // Go prints a time in seconds as `1.773756307e+09`.
        let scientific = self.try_read(|cursor| {
            cursor.read_byte(b"1")?;
            cursor.read_fraction(b".").filter(|_| cursor.skip_prefix("e+09"))
        });
        if let Some(seconds) = scientific {
            return Some((1_000_000_000 + seconds) * NANOSECONDS_PER_SECOND);
        }
        let digit_count =
            Some(self.count_digits()).filter(|count| matches!(count, 10 | 13 | 16 | 19))?;
        let scale = 10_i64.pow(19 - digit_count as u32);
        let whole = self.read_number(digit_count, digit_count)?.checked_mul(scale)?;
        let fraction = self.try_read(|cursor| cursor.read_fraction(b".")).unwrap_or(0);
        // The years 2001 to 2039.
        let is_plausible =
            (1_000_000_000..2_200_000_000).contains(&(whole / NANOSECONDS_PER_SECOND));
        (is_plausible && !self.peek().is_some_and(|next| next.is_ascii_alphabetic()))
            .then(|| whole + fraction / (NANOSECONDS_PER_SECOND / scale))
    }

    /// Reads a separator and decimal digits, as nanoseconds.
    fn read_fraction(&mut self, separators: &[u8]) -> Option<i64> {
        self.read_byte(separators)?;
        let start = self.position;
        let digits = self.read_number(1, 9)?;
        let fraction = digits * 10_i64.pow(9 - (self.position - start) as u32);
        self.position += self.count_digits();
        Some(fraction)
    }

    fn read_date(&mut self, format: TimeFormat) -> Option<ParsedDate> {
        Some(match format {
            TimeFormat::YearFirst => {
                let year = self.read_year()?;
                if self.skip_prefix("年") {
                    let month = self.read_month(1).filter(|_| self.skip_prefix("月"))?;
                    let day = self.read_day(1).filter(|_| self.skip_prefix("日"))?;
                    return Some(ParsedDate::Full { year, month, day });
                }
                let separator = self.read_byte(b"-/.")?;
                let month = self
                    .try_read(|cursor| cursor.read_month(1))
                    .or_else(|| self.read_month_name())?;
                self.read_byte(&[separator])?;
                ParsedDate::Full { year, month, day: self.read_day(1)? }
            }
            TimeFormat::Compact | TimeFormat::ShortCompact => {
                let year = match (format, self.count_digits()) {
                    (TimeFormat::Compact, 8 | 14) => self.read_year()?,
                    (TimeFormat::ShortCompact, 6) => 2000 + self.read_number(2, 2)? as i16,
                    _ => return None,
                };
                ParsedDate::Full { year, month: self.read_month(2)?, day: self.read_day(2)? }
            }
            TimeFormat::Numeric => {
                let start = self.position;
                let first = self.read_number(1, 2)?;
                let separator = self.read_byte(b"/.-")?;
                let second = self.read_number(1, 2)?;
                self.read_byte(&[separator])?;
                let is_padded = self.position - start == 6;
                let third = match self.count_digits() {
                    4 => self.read_year()?,
                    // `1.2.10` is a version number.
                    2 if is_padded || separator == b'/' => self.read_number(2, 2)? as i16,
                    _ => return None,
                };
                let numbers = [first as i16, second as i16, third];
                ParsedDate::Unordered { numbers, is_padded, is_dotted: separator == b'.' }
            }
            TimeFormat::DayThenMonthName => {
                self.skip_weekday();
                let day = self.read_day(1)?;
                self.read_byte(b".");
                self.read_byte(b" /-");
                let month = self.read_month_name()?;
                self.read_byte(b",");
                let separator = self.read_byte(b" /-");
                match self.count_digits() {
                    4 => ParsedDate::Full { year: self.read_year()?, month, day },
                    2 if separator != Some(b' ') || self.get_rest().get(2) != Some(&b':') => {
                        ParsedDate::Full { year: 2000 + self.read_number(2, 2)? as i16, month, day }
                    }
                    _ => ParsedDate::Yearless { month, day },
                }
            }
            TimeFormat::MonthNameThenDay => {
                self.skip_weekday();
                let month = self.read_month_name()?;
                self.read_byte(b" -/")?;
                self.read_byte(b" ");
                let day = self.read_day(1)?;
                let _ = ["st", "nd", "rd", "th"].iter().any(|suffix| self.skip_prefix(suffix));
                let year = self.try_read(|cursor| {
                    cursor.read_byte(b",");
                    cursor.read_byte(b" -/")?;
                    cursor.read_year()
                });
                match year {
                    Some(year) => ParsedDate::Full { year, month, day },
                    None => ParsedDate::Yearless { month, day },
                }
            }
            TimeFormat::Klog => {
                self.read_byte(b"IWEF")?;
                if self.count_digits() == 8 {
                    return self.read_date(TimeFormat::Compact);
                }
                ParsedDate::Yearless { month: self.read_month(2)?, day: self.read_day(2)? }
            }
            TimeFormat::MonthDay => {
                let month = self.read_month(2)?;
                self.read_byte(b"-./")?;
                ParsedDate::Yearless { month, day: self.read_day(2)? }
            }
            TimeFormat::TimeOnly => ParsedDate::Missing,
            TimeFormat::Epoch => ParsedDate::Epoch,
        })
    }

    fn read_time_of_day(&mut self, format: TimeFormat) -> Option<i64> {
        let has_separator = format != TimeFormat::TimeOnly && self.skip_date_time_separator();
        let is_compact = matches!(format, TimeFormat::Compact | TimeFormat::ShortCompact)
            && self.count_digits() == 6;
        let (mut hour, minute, second);
        if is_compact {
            hour = self.read_number(2, 2)?;
            minute = self.read_number(2, 2)?;
            second = self.read_number(2, 2)?;
        } else {
            if format == TimeFormat::ShortCompact && !has_separator {
                return None;
            }
            hour = self.read_number(1, 2)?;
            let separator = self.read_byte(match format {
                TimeFormat::YearFirst => b":.-",
                TimeFormat::DayThenMonthName => b":.",
                _ => b":",
            })?;
            minute = self.read_number(if format == TimeFormat::Compact { 1 } else { 2 }, 2)?;
            let seconds = self.try_read(|cursor| {
                cursor.read_byte(&[separator])?;
                cursor.read_number(1, 2)
            });
            if seconds.is_none() && (separator != b':' || format == TimeFormat::TimeOnly) {
                return None;
            }
            second = seconds.unwrap_or(0);
        }
        let fraction = self.try_read(|cursor| cursor.read_fraction(b".,")).or_else(|| {
            // Milliseconds after a colon are not padded.
            self.try_read(|cursor| {
                cursor.read_byte(b":")?;
                Some(cursor.read_number(1, 3)? * 1_000_000)
            })
        });
        if self.count_digits() > 0 {
            return None;
        }
        if let Some(is_pm) = self.try_read(Self::read_am_pm).filter(|_| hour <= 12) {
            hour = hour % 12 + if is_pm { 12 } else { 0 };
        }
        let seconds = (hour * 60 + minute) * 60 + second.min(59);
        (hour < 24 && minute < 60 && second <= 60)
            .then(|| seconds * NANOSECONDS_PER_SECOND + fraction.unwrap_or(0))
    }

    fn skip_date_time_separator(&mut self) -> bool {
        const WORDS: [&str; 10] =
            [" @ ", " at ", " time=", "\" time=\"", " - ", ", ", " | ", "][", "::", "\u{a0}"];
        if self.get_rest().get(1).is_some_and(u8::is_ascii_digit) {
            return self.read_byte(b"T \t_-:,;|t").is_some();
        }
        let has_word = WORDS.iter().any(|word| self.skip_prefix(word));
        let start = self.position;
        while self.read_byte(b" \t").is_some() {}
        has_word || self.position > start
    }

    /// Reads `AM` or `PM`, and returns `true` for `PM`.
    fn read_am_pm(&mut self) -> Option<bool> {
        let _ = self.skip_prefix(" ") || self.skip_prefix("\u{202f}") || self.skip_prefix("\u{a0}");
        let letter = self.read_byte(b"aApP")?;
        let is_dotted = self.read_byte(b".").is_some();
        self.read_byte(b"mM")?;
        if is_dotted {
            self.read_byte(b".");
        }
        let is_delimited =
            self.peek().is_none_or(|next| !next.is_ascii_alphanumeric() && next != b'_');
        is_delimited.then_some(letter.eq_ignore_ascii_case(&b'p'))
    }

    fn read_zone(&mut self) -> Zone {
        let Some((zone, length)) = parse_zone(self.get_rest()) else { return Zone::Unstated };
        self.position += length;
        zone
    }
}
