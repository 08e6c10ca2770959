//! Reduces a message to its template: the words that records of one kind share.
//!
//! Typical template miners remove the rare word or status that identifies an incident, so only
//! numbers and ids are replaced here. Variable words are merged later, by frequency.

use super::find_digit;

const PLACEHOLDER: u8 = b'#';

fn is_word_byte(byte: &u8) -> bool {
    const IS_WORD: [bool; 256] = {
        let (mut table, mut index) = ([true; 256], 0);
        while index < 128 {
            table[index] = (index as u8).is_ascii_alphanumeric() || index as u8 == b'_';
            index += 1;
        }
        table
    };
    IS_WORD[usize::from(*byte)]
}

/// Whether the only whitespace in `text` is single spaces. It has no early exit, so it vectorizes.
fn has_plain_spacing(text: &str) -> bool {
    let bytes = text.as_bytes();
    let pairs = bytes.iter().zip(bytes.get(1..).unwrap_or(&[]));
    let has_double_space =
        pairs.fold(false, |found, (left, right)| found | (*left == b' ') & (*right == b' '));
    !has_double_space && !bytes.iter().fold(false, |found, byte| found | (byte.cast_signed() < 32))
}

/// Replaces each run of whitespace and control characters with one space.
fn collapse_spacing(text: &str) -> Vec<u8> {
    let mut bytes = match text.is_ascii() {
        true => text.as_bytes().to_vec(),
        false => text.replace(char::is_whitespace, " ").into_bytes(),
    };
    bytes.iter_mut().for_each(|byte| *byte = b' '.max(*byte));
    bytes.dedup_by(|later, earlier| *later == b' ' && *earlier == b' ');
    bytes
}

/// Builds templates in a reused buffer.
#[derive(Default)]
pub(crate) struct TemplateBuilder {
    bytes: Vec<u8>,
    /// The HTTP status in the last message. The template retains this status.
    pub status: Option<u16>,
    /// The first duration in the last message.
    pub duration_ms: Option<f64>,
}

impl TemplateBuilder {
    pub fn build(&mut self, message: &str, cause: Option<&str>) -> &[u8] {
        (self.status, self.duration_ms) = (None, None);
        self.bytes.clear();
        self.append(message);
        if let Some(cause) = cause {
            self.bytes.extend_from_slice(b" | ");
            self.append(cause.lines().next().unwrap_or("").trim_start());
        }
        self.get_template()
    }

    pub fn get_template(&self) -> &[u8] {
        self.bytes.trim_ascii()
    }

    fn append(&mut self, message: &str) {
        let collapsed;
        let mut rest = message.as_bytes();
        if !has_plain_spacing(message) {
            collapsed = collapse_spacing(message);
            rest = &collapsed;
        }
        while let Some(digit_offset) = find_digit(rest) {
            let start = digit_offset
                - rest[..digit_offset].iter().rev().take_while(|byte| is_word_byte(byte)).count();
            let end = digit_offset
                + rest[digit_offset..].iter().take_while(|byte| is_word_byte(byte)).count();
            self.append_literal(&rest[..start]);
            self.append_variable(&rest[start..end], &rest[start..]);
            rest = &rest[end..];
        }
        self.append_literal(rest);
    }

    /// Appends `text`, which has no digit.
    #[inline]
    fn append_literal(&mut self, mut text: &[u8]) {
        // A segment of a UUID or of a pod's name may happen to have no digit.
        while let [b'-', rest @ ..] = text
            && self.bytes.last() == Some(&PLACEHOLDER)
            && let length @ 1..=5 = rest.iter().take_while(|byte| is_word_byte(byte)).count()
        {
            text = &rest[length..];
        }
        self.bytes.extend_from_slice(text);
    }

    /// `rest` is the message from `word` on.
    fn append_variable(&mut self, word: &[u8], rest: &[u8]) {
        if matches!(self.bytes[..], [.., PLACEHOLDER, b'.' | b'-' | b':' | b',' | b'/']) {
            self.bytes.pop();
            return;
        }
        if word[0].is_ascii_digit() && word.len() <= 12 {
            let duration_ms = self.parse_duration_ms(rest);
            self.duration_ms = self.duration_ms.or(duration_ms);
            if let [hundreds @ b'1'..=b'5', tens @ b'0'..=b'9', ones @ b'0'..=b'9'] = *word
                && duration_ms.is_none()
                && self.status.is_none()
                && !matches!(rest[3..], [b'.', b'0'..=b'9', ..])
                && self.expects_status()
            {
                self.status = Some(
                    [hundreds, tens, ones]
                        .iter()
                        .fold(0, |number, digit| number * 10 + u16::from(digit - b'0')),
                );
                self.bytes.extend_from_slice(word);
                return;
            }
        }
        self.bytes.push(PLACEHOLDER);
    }

    /// Whether the template so far ends with a request or with a label such as `status=`.
    fn expects_status(&self) -> bool {
        let previous_word =
            self.bytes.trim_ascii_end().rsplit(|byte| *byte == b' ').next().unwrap_or(&[]);
        let follows_request = self.bytes.ends_with(b" ")
            && (previous_word.starts_with(b"/")
                || previous_word.ends_with(b"\"")
                || previous_word.starts_with(b"HTTP"));
        follows_request
            || self.ends_with_label(&[
                "status",
                "status_code",
                "statuscode",
                "returned",
                "response_code",
            ])
    }

    #[inline(always)]
    fn ends_with_label(&self, labels: &[&str]) -> bool {
        let length = self
            .bytes
            .iter()
            .rposition(|byte| !b" =:\"".contains(byte))
            .map_or(0, |index| index + 1);
        let ends_with = |label: &&str| {
            length.checked_sub(label.len()).is_some_and(|start| {
                self.bytes[start..length].eq_ignore_ascii_case(label.as_bytes())
            })
        };
        length < self.bytes.len() && labels.iter().any(ends_with)
    }

    fn parse_duration_ms(&self, rest: &[u8]) -> Option<f64> {
        let length = rest.iter().take_while(|byte| byte.is_ascii_digit() || **byte == b'.').count();
        let suffix = rest[length..].strip_prefix(b" ").unwrap_or(&rest[length..]);
        let scale = match &suffix
            [..suffix.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()]
        {
            b"ms" | b"millis" | b"milliseconds" => 1.0,
            b"s" | b"sec" | b"secs" | b"seconds" => 1000.0,
            _ if matches!(self.bytes.last(), Some(b'=' | b':'))
                && self.ends_with_label(&["_ms", "duration", "latency", "elapsed", "took"]) =>
            {
                1.0
            }
            _ => return None,
        };
        Some(str::from_utf8(&rest[..length]).ok()?.parse::<f64>().ok()? * scale)
    }
}
