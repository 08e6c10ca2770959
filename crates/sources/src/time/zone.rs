//! Time zones: the local one, and those written after a time.

use jiff::tz::TimeZone;

use crate::Error;

/// The zone that a timestamp states.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Zone {
    Unstated,
    OffsetSeconds(i32),
    Named(TimeZone),
    /// An abbreviation that several zones use.
    Ambiguous(&'static str),
}

const AMBIGUOUS_ABBREVIATIONS: [&str; 2] = ["CST", "IST"];

/// Offsets in minutes, as the tz database uses each abbreviation.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, i32)] = &[
    ("Z", 0), ("UT", 0), ("UTC", 0), ("GMT", 0), ("WET", 0), ("WEST", 60), ("BST", 60),
    ("CET", 60), ("MET", 60), ("MEZ", 60), ("CEST", 120), ("MEST", 120), ("MESZ", 120),
    ("EET", 120), ("EEST", 180), ("MSK", 180), ("IDT", 180), ("WAT", 60), ("CAT", 120),
    ("SAST", 120), ("EAT", 180), ("PKT", 300), ("ICT", 420), ("WIB", 420), ("WITA", 480),
    ("HKT", 480), ("SGT", 480), ("AWST", 480), ("JST", 540), ("KST", 540), ("ACST", 570),
    ("ACDT", 630), ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780), ("BRT", -180),
    ("NST", -210), ("NDT", -150), ("AST", -240), ("ADT", -180), ("EST", -300), ("EDT", -240),
    ("CDT", -300), ("MST", -420), ("MDT", -360), ("PST", -480), ("PDT", -420), ("AKST", -540),
    ("AKDT", -480), ("HST", -600), ("ART", -180), ("UYT", -180), ("CLST", -180), ("CLT", -240),
    ("BOT", -240), ("VET", -240), ("COT", -300), ("PET", -300), ("TRT", 180), ("IRST", 210),
    ("GST", 240), ("NPT", 345), ("MYT", 480), ("PHT", 480),
];

/// Parses the zone at the start of `bytes`, and returns it with its length.
pub(crate) fn parse_zone(bytes: &[u8]) -> Option<(Zone, usize)> {
    if bytes.first() == Some(&b'Z') && !bytes.get(1).is_some_and(u8::is_ascii_alphabetic) {
        return Some((Zone::OffsetSeconds(0), 1));
    }
    let start = usize::from(bytes.first() == Some(&b' '));
    let rest = &bytes[start..];
    if let [b'[', b'A'..=b'Z', ..] = rest
        && let Some((zone @ Zone::Named(_), length)) = parse_zone(&rest[1..])
    {
        return Some((zone, start + length + 1 + usize::from(rest.get(length + 1) == Some(&b']'))));
    }
    // PostgreSQL writes a zone that has no abbreviation as ` -03`.
    if let Some((seconds, length)) =
        parse_offset(rest, start == 0 || matches!(rest.get(3), None | Some(b' ' | b']' | b':')))
    {
        return Some((Zone::OffsetSeconds(seconds), start + length));
    }
    let name_length = rest.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
    let (name, suffix) = rest.split_at(name_length);
    if !name.first()?.is_ascii_uppercase() {
        return None;
    }
    if suffix.first() == Some(&b'/') {
        let is_name_byte = |byte: &&u8| byte.is_ascii_alphabetic() || b"/_".contains(byte);
        let length = rest.iter().take_while(is_name_byte).count();
        let zone = TimeZone::get(str::from_utf8(&rest[..length]).ok()?).ok()?;
        return Some((Zone::Named(zone), start + length));
    }
    if matches!(name, b"UTC" | b"GMT")
        && let Some((seconds, length)) = parse_prefixed_offset(suffix)
    {
        return Some((Zone::OffsetSeconds(seconds), start + name_length + length));
    }
    // Fast path: the most common words after a time are log levels.
    if matches!(name, b"INFO" | b"DEBUG" | b"WARN" | b"ERROR") {
        return None;
    }
    let zone = match AMBIGUOUS_ABBREVIATIONS.iter().find(|known| known.as_bytes() == name) {
        Some(abbreviation) => Zone::Ambiguous(abbreviation),
        None => {
            let (_, minutes) = ABBREVIATIONS.iter().find(|(known, _)| known.as_bytes() == name)?;
            Zone::OffsetSeconds(minutes * 60)
        }
    };
    Some((zone, start + name_length))
}

/// Parses `+02:00` or `+0200`, or `+02` if `allows_bare_hours`. A process id is rejected.
fn parse_offset(bytes: &[u8], allows_bare_hours: bool) -> Option<(i32, usize)> {
    let (sign, digits) = split_sign(bytes)?;
    let digit_count = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (minutes, length) = match (digit_count, digits.get(2)) {
        (4, _) => (parse_two_digits(&digits[2..])?, 4),
        (2, Some(b':')) => (parse_two_digits(&digits[3..])?, 5),
        (2, _) if allows_bare_hours => (0, 2),
        _ => return None,
    };
    let hours = parse_two_digits(digits)?;
    let is_delimited = digits.get(length).is_none_or(|next| {
        !next.is_ascii_alphanumeric() && (*next != b'-' || length == 5 || sign > 0)
    });
    (hours <= 14 && matches!(minutes, 0 | 30 | 45) && is_delimited)
        .then_some((sign * (hours * 3600 + minutes * 60), length + 1))
}

/// Parses the offset of `GMT+8` or `UTC+05:30`.
fn parse_prefixed_offset(bytes: &[u8]) -> Option<(i32, usize)> {
    parse_offset(bytes, true).or_else(|| {
        let (sign, digits) = split_sign(bytes)?;
        let hours = char::from(*digits.first()?).to_digit(10)? as i32;
        match digits.get(1) {
            Some(b':') => Some((sign * (hours * 3600 + parse_two_digits(&digits[2..])? * 60), 5)),
            _ => Some((sign * hours * 3600, 2)),
        }
    })
}

fn split_sign(bytes: &[u8]) -> Option<(i32, &[u8])> {
    match bytes {
        [b'+', rest @ ..] => Some((1, rest)),
        [b'-', rest @ ..] => Some((-1, rest)),
        _ => None,
    }
}

fn parse_two_digits(bytes: &[u8]) -> Option<i32> {
    let [tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..] = *bytes else { return None };
    Some(i32::from(tens - b'0') * 10 + i32::from(ones - b'0'))
}

/// Returns the zone for timestamps that have none. An invalid `TZ` is an error, not UTC.
pub(crate) fn get_local_zone() -> Result<TimeZone, Error> {
    let zone = TimeZone::system();
    match std::env::var("TZ") {
        Ok(name) if zone.is_unknown() && !name.is_empty() => Err(Error::InvalidTimeZone(name)),
        _ => Ok(zone),
    }
}

/// Identifies the local time zone, which decides how timestamps without a zone are read.
pub fn get_time_zone_id() -> String {
    let zone = TimeZone::system();
    match zone.iana_name() {
        Some(name) => name.to_owned(),
        // An unnamed zone is identified by its UTC offsets in January and in July.
        None => [1_800_000_000, 1_815_000_000]
            .map(|seconds| super::Timestamp::from_seconds(seconds).format_local("%z"))
            .join("/"),
    }
}
