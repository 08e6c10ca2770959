//! Parsers that keep the byte range of every value, so that each can be quoted or masked in place.

pub(crate) mod delimited;
pub(crate) mod envelope;
pub(crate) mod json;
pub(crate) mod json_rows;
pub(crate) mod logfmt;
pub(crate) mod number;
pub(crate) mod severity;
pub(crate) mod stack_trace;
pub(crate) mod template;
mod tree;
pub(crate) mod yaml;

use std::borrow::Cow;
use std::ops::Range;

pub(crate) use self::tree::{Node, NodeKind, Tree};

/// One named value of a record. The keys of nested objects are joined by dots.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field<'a> {
    /// The key or column name.
    pub name: Cow<'a, str>,
    /// The field's value, without quoting or escapes.
    pub value: Cow<'a, str>,
}

impl<'a> Field<'a> {
    pub(crate) fn new(name: impl Into<Cow<'a, str>>, value: impl Into<Cow<'a, str>>) -> Self {
        Self { name: name.into(), value: value.into() }
    }
}

/// The byte range of each line of `text`, without its newline.
pub(crate) fn list_line_ranges(text: &str) -> impl Iterator<Item = Range<usize>> + Clone {
    let mut start = 0;
    std::iter::from_fn(move || {
        let range = (start < text.len()).then(|| start..find_line_end(text, start))?;
        start = range.end + 1;
        Some(range)
    })
}

/// The offset at which the line containing `offset` starts.
pub(crate) fn find_line_start(text: &str, offset: usize) -> usize {
    memchr::memrchr(b'\n', &text.as_bytes()[..offset]).map_or(0, |index| index + 1)
}

/// The offset of the newline that ends the line containing `offset`, or the end of `text`.
pub(crate) fn find_line_end(text: &str, offset: usize) -> usize {
    memchr::memchr(b'\n', &text.as_bytes()[offset..]).map_or(text.len(), |index| offset + index)
}

/// The lowest bit of each byte of a word.
const LOW_BITS: u64 = u64::from_le_bytes([1; 8]);

/// The offset of the first byte that satisfies `is_match`. It tests eight bytes at a time: the
/// lowest set bit of `mark_matches(word)` must be in the first such byte of `word`.
#[inline(always)]
fn find_byte(
    bytes: &[u8],
    mark_matches: impl Fn(u64) -> u64,
    is_match: impl Fn(&u8) -> bool,
) -> Option<usize> {
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let marks = mark_matches(u64::from_le_bytes(*word));
        if marks != 0 {
            return Some(index * 8 + marks.trailing_zeros() as usize / 8);
        }
    }
    Some(words.len() * 8 + rest.iter().position(is_match)?)
}

/// The offset of the first `first` or `second` in `bytes`. On a short cell or string, it is faster
/// than a call to `memchr2`.
#[inline]
pub(crate) fn find_either_byte(bytes: &[u8], first: u8, second: u8) -> Option<usize> {
    let mark_byte = |word: u64, byte: u8| {
        let difference = word ^ (LOW_BITS * u64::from(byte));
        difference.wrapping_sub(LOW_BITS) & !difference & (LOW_BITS << 7)
    };
    let mark_matches = |word| mark_byte(word, first) | mark_byte(word, second);
    find_byte(bytes, mark_matches, |byte| *byte == first || *byte == second)
}

/// The offset of the first digit in `bytes`.
#[inline]
fn find_digit(bytes: &[u8]) -> Option<usize> {
    let mark_digits = |word: u64| {
        // A digit becomes a value below 10, whose high bit stays clear when 118 is added.
        let values = word ^ (LOW_BITS * u64::from(b'0'));
        !(((values & (LOW_BITS * 127)) + LOW_BITS * 118) | values) & (LOW_BITS << 7)
    };
    find_byte(bytes, mark_digits, u8::is_ascii_digit)
}

pub(crate) fn count_newlines(text: &str) -> u64 {
    memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64
}

/// Clips `text` to at most `max_bytes`, centred on `offset`. `…` marks each truncated end.
pub fn clip_around(text: &str, offset: usize, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let start = offset.saturating_sub(max_bytes / 2).min(text.len() - max_bytes);
    let start = text.floor_char_boundary(start);
    let end = text.floor_char_boundary(start + max_bytes);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    [mark(start > 0), &text[start..end], mark(end < text.len())].concat().into()
}

/// `text` on one line, with each run of whitespace reduced to one space.
pub fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The words of an identifier in snake, kebab, dotted or camel case.
pub fn split_identifier(name: &str) -> impl Iterator<Item = &str> + Clone {
    let mut rest = name;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|character: char| !character.is_alphanumeric());
        let bytes = rest.as_bytes();
        let is_word_end = |&(index, character): &(usize, char)| {
            let starts_camel_word = index > 0
                && character.is_ascii_uppercase()
                && (!bytes[index - 1].is_ascii_uppercase()
                    || bytes.get(index + 1).is_some_and(u8::is_ascii_lowercase));
            !character.is_alphanumeric() || starts_camel_word
        };
        let end = rest.char_indices().find(is_word_end).map_or(rest.len(), |(index, _)| index);
        let word;
        (word, rest) = rest.split_at(end);
        Some(word).filter(|word| !word.is_empty())
    })
}
