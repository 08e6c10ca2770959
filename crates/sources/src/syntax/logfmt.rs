//! Parses `key=value` pairs.

use super::{Field, json};

/// Appends a field for each pair in `line`, and returns the number of words that are not pairs.
pub(crate) fn parse_pairs<'a>(line: &'a str, fields: &mut Vec<Field<'a>>) -> usize {
    let (bytes, mut position, mut other_word_count) = (line.as_bytes(), 0, 0);
    let find_word_end = |start: usize| {
        memchr::memchr(b' ', &bytes[start..]).map_or(bytes.len(), |index| start + index)
    };
    while position < bytes.len() {
        let is_key_byte = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.-@".contains(byte);
        let key_end = position + bytes[position..].iter().take_while(is_key_byte).count();
        if key_end == position || bytes.get(key_end) != Some(&b'=') {
            other_word_count += usize::from(bytes[position] != b' ');
            position = find_word_end(position) + 1;
            continue;
        }
        let (key, start) = (&line[position..key_end], key_end + 1);
        if bytes.get(start) == Some(&b'"') {
            let end = json::find_string_end(bytes, start + 1).unwrap_or(bytes.len());
            fields.push(Field::new(key, json::unescape(&line[start + 1..end])));
            position = end + 1;
        } else {
            position = find_word_end(start);
            fields.push(Field::new(key, &line[start..position]));
        }
    }
    other_word_count
}
