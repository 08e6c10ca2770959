//! Converts raw bytes to the text that a terminal would display. Line numbers are preserved.

use std::borrow::Cow;

use crate::static_regex;

/// Decodes UTF-8. Bytes that are not valid UTF-8 are read as Windows-1252.
pub(crate) fn decode_bytes(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.push_str(&encoding_rs::WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
    }
    text.into()
}

/// Removes terminal escapes, NUL bytes, carriage returns and redrawn progress bars.
pub fn clean_text(text: &str) -> Cow<'_, str> {
    let (bytes, mut cleaned) = (text.as_bytes(), Cow::Borrowed(text));
    let contains = |needle: &str| memchr::memmem::find(bytes, needle.as_bytes()).is_some();
    let has_control_byte = memchr::memchr3(0x1b, 0, b'\r', bytes).is_some();
    // Escapes also occur in JSON's notation, in caret notation, and as syslog writes them.
    if has_control_byte || contains("\\u001") || contains("^[[") || contains("#033[") {
        let escapes = static_regex!(
            r"(?x) (?:\x1b|\\+u001[bB]|\^\[|\#033) \[ [0-9;:?]* [A-Za-z] | \x1b\] [^\x07\x1b\n]* (?:\x07|\x1b\\)?
            | \x1b [()][0-9A-B] | \x1b [78=>M]? | \x00+"
        );
        if escapes.is_match(text) {
            cleaned = escapes.remove_all(text).into();
        }
    }
    if has_control_byte && cleaned.contains('\r') {
        cleaned = remove_carriage_returns(&cleaned).into();
    }
    cleaned
}

fn remove_carriage_returns(text: &str) -> String {
    fn list_letters(segment: &str) -> impl Iterator<Item = u8> {
        segment.bytes().filter(u8::is_ascii_lowercase)
    }
    let mut output = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let content = line.trim_end_matches(['\r', '\n']);
        if content.contains('\r') {
            // Of consecutive redraws that differ only in numbers and symbols, only the last is
            // kept.
            let segments: Vec<_> =
                content.split('\r').filter(|segment| !segment.trim().is_empty()).collect();
            let runs = segments.chunk_by(|left, right| list_letters(left).eq(list_letters(right)));
            output.push_str(
                &runs.filter_map(|run| run.last().copied()).collect::<Vec<_>>().join(" "),
            );
        } else {
            output.push_str(content);
        }
        output.extend(line.ends_with('\n').then_some('\n'));
    }
    output
}
