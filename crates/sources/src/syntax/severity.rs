//! A record's severity: the explicit level, or else a level inferred from keywords.

use super::Field;
use crate::static_regex;

/// The maximum byte offset of a level in a line.
const MAX_LEVEL_OFFSET: usize = 120;

/// The level of a log record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "these are the standard log levels")]
pub enum Severity {
    Debug,
    Info,
    Warning,
    Error,
    Fatal,
}

impl Severity {
    /// Returns the level's name in lower case.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
            Self::Fatal => "fatal",
        }
    }

    pub(crate) fn from_http_status(status: u16) -> Self {
        match status {
            500.. => Self::Error,
            401 | 403 | 408 | 429 | 499 => Self::Warning,
            _ => Self::Info,
        }
    }

    fn from_word(word: &[u8]) -> Option<Self> {
        match word {
            b"DEBUG" => return Some(Self::Debug),
            b"INFO" => return Some(Self::Info),
            _ => {}
        }
        let mut buffer = [0; 13];
        let lower_case = buffer.get_mut(..word.len())?;
        lower_case.copy_from_slice(word);
        lower_case.make_ascii_lowercase();
        Some(match &*lower_case {
            b"trace" | b"debug" | b"dbug" | b"dbg" | b"verbose" | b"fine" => Self::Debug,
            b"info" | b"inf" | b"information" | b"informational" | b"notice" | b"log" => Self::Info,
            b"warn" | b"warning" | b"wrn" => Self::Warning,
            b"error" | b"err" | b"erro" | b"eror" | b"severe" | b"fail" => Self::Error,
            b"fatal" | b"ftl" | b"panic" | b"crit" | b"critical" | b"alert" | b"emerg"
            | b"emergency" => Self::Fatal,
            _ => return None,
        })
    }

    fn from_letter(letter: u8) -> Option<Self> {
        Some(match letter {
            b'V' | b'D' => Self::Debug,
            b'I' => Self::Info,
            b'W' => Self::Warning,
            b'E' => Self::Error,
            b'F' => Self::Fatal,
            _ => return None,
        })
    }
}

/// Parses a level field: a word, a letter, or a number of syslog, OpenTelemetry or pino.
pub(crate) fn parse_severity_field(field: &Field<'_>) -> Option<Severity> {
    let value = field.value.as_bytes();
    let Ok(number) = field.value.parse::<u8>() else {
        return if let [letter] = value {
            Severity::from_letter(*letter)
        } else {
            Severity::from_word(value)
        };
    };
    let thresholds = match &*field.name {
        "PRIORITY" => {
            return [2, 3, 4, 6, 7]
                .iter()
                .position(|max| number <= *max)
                .map(|index| LEVELS[4 - index]);
        }
        name if name.ends_with("umber") => [1, 9, 13, 17, 21],
        name if name.eq_ignore_ascii_case("level") && number % 10 == 0 => [10, 30, 40, 50, 60],
        _ => return None,
    };
    thresholds.iter().rposition(|min| number >= *min).map(|index| LEVELS[index])
}

const LEVELS: [Severity; 5] =
    [Severity::Debug, Severity::Info, Severity::Warning, Severity::Error, Severity::Fatal];

/// Finds the explicit level in `line`: a word in upper case, in brackets, or as a label.
pub(crate) fn find_severity(line: &str) -> Option<Severity> {
    find_severity_after(line, 0)
}

/// Finds the explicit level in `line`, which has none before the offset `start`.
pub(crate) fn find_severity_after(line: &str, start: usize) -> Option<Severity> {
    let bytes = line.as_bytes();
    if let [letter, b'0'..=b'1', b'0'..=b'9', b'0'..=b'3', b'0'..=b'9', b' ', ..] = bytes {
        return Severity::from_letter(*letter);
    }
    // Syslog's priority is the facility times 8, plus the level.
    if let Some(priority) =
        line.strip_prefix('<').and_then(|rest| rest.get(..rest.find('>')?)?.parse::<u8>().ok())
    {
        return parse_severity_field(&Field::new("PRIORITY", (priority % 8).to_string()));
    }
    let (mut position, mut word_count) = (start, 0);
    let searched = &bytes[..bytes.len().min(MAX_LEVEL_OFFSET)];
    while word_count < 10 {
        position += searched.get(position..)?.iter().position(u8::is_ascii_alphabetic)?;
        let start = position;
        position += bytes[start..]
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_')
            .count();
        let (word, before, after) = (&bytes[start..position], &bytes[..start], &bytes[position..]);
        let severity = match word {
            // Android's logcat writes one letter after the thread id or before a tag.
            [letter]
                if word_count == 0
                    && matches!(before, [.., b'0'..=b'9', b' '])
                    && matches!(after, [b' ' | b'/', ..]) =>
            {
                Severity::from_letter(*letter)
            }
            _ if word.len() < 3 || before.ends_with(b"/") => None,
            _ if word.iter().all(u8::is_ascii_uppercase) => Severity::from_word(word),
            _ => {
                let is_bracketed = matches!(before, [.., b'[' | b'<' | b':' | b'|'])
                    && matches!(after.trim_ascii_start(), [b']' | b'>' | b'|', ..]);
                let is_label = after.starts_with(b":") && word_count == 0;
                let is_value = before.strip_suffix(b"\"").unwrap_or(before).ends_with(b"level=");
                let is_column = before.ends_with(b"\t") && after.starts_with(b"\t");
                (is_bracketed || is_label || is_value || is_column)
                    .then(|| Severity::from_word(word))
                    .flatten()
            }
        };
        if severity.is_some() {
            return severity;
        }
        word_count += usize::from(!before.last().is_some_and(u8::is_ascii_digit));
    }
    None
}

/// Returns the offset of the first failure keyword in `text`.
pub fn find_failure_word(text: &str) -> Option<usize> {
    let failure = static_regex!(
        r"(?ix) error | exception | fail(?:ed|ure|ing|s|\b) | fatal | panic | traceback | timed\ out | timeout\b | refused | denied
        | kill(?:ed|ing) | \boom | out\ of\ memory | no\ space | not\ found | no\ such | unable | cannot | can't | could\ not | crash
        | back-?off | unhealthy | unreachable | unavailable | evict | deadlock | corrupt | segfault | segmentation\ fault | expired
        | exhaust | exceeded | reject | abort | invalid | mismatch | forbidden | too\ many | reset\ by | broken\ pipe | insufficient
        | throttl | already\ in\ use | read-only\ file | no\ route | exit\ (?:code|status):?\s+[1-9]"
    );
    // Keywords in a setting, a path or a negation do not indicate a failure.
    let false_positive = static_regex!(
        r#"(?ix) \w*(?:error|fail|exception)\w*"?\s*[=:]\s*(?:null|nil|<nil>|none|false|0\b|""|\[\]|\{\})
        | \b(?:0|no|without)\ (?:error|fail)\w* | \w*timeout\w*"?\s*[=:]\s*\d+ | /[\w.-]*(?:error|fail)[\w./-]*"#
    );
    let mut failures = failure.find_ranges(text).peekable();
    failures.peek()?;
    let false_positive_ranges: Vec<_> = false_positive.find_ranges(text).collect();
    failures.map(|range| range.start).find(|offset| {
        let index = false_positive_ranges.partition_point(|range| range.end <= *offset);
        !false_positive_ranges.get(index).is_some_and(|range| range.contains(offset))
    })
}

/// Infers the severity of a `message` that has no explicit level.
pub(crate) fn infer_severity(message: &str) -> Severity {
    if find_failure_word(message).is_some() { Severity::Error } else { Severity::Info }
}
