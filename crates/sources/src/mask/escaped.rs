//! Finds secrets in escaped text inside a JSON string or a quoted cell.

use std::ops::Range;

use super::{Secret, find_secrets};
use crate::syntax::{find_line_end, find_line_start, json};

/// The secrets of `text[range]` once it is unescaped, with their ranges in `text`. `escape` is a
/// backslash, or a quote where quotes are doubled.
pub(super) fn find_escaped_secrets(text: &str, range: Range<usize>, escape: char) -> Vec<Secret> {
    let (mut unescaped, mut escape_offsets) = (String::with_capacity(range.len()), Vec::new());
    let mut characters = text[range.clone()].chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = characters.next_if(|next| {
            character == escape && (*next == '"' || (escape == '\\' && "\\/nrt".contains(*next)))
        });
        escape_offsets.extend(escaped.map(|_| unescaped.len()));
        unescaped.push(match escaped {
            Some('n') => '\n',
            Some('r' | 't') => ' ',
            other => other.unwrap_or(character),
        });
    }
    let restore_offset = |offset: usize| {
        range.start + offset + escape_offsets.partition_point(|other| *other < offset)
    };
    let restore = |secret: Secret| Secret {
        range: restore_offset(secret.range.start)..restore_offset(secret.range.end),
        quote: secret
            .quote
            .chars()
            .flat_map(|character| {
                [escape, character]
                    .into_iter()
                    .skip(usize::from(character != escape && character != '"'))
            })
            .collect(),
        ..secret
    };
    find_secrets(&unescaped).into_iter().map(restore).collect()
}

/// Iterates over the double-quoted strings of each line, and visits each string once.
#[derive(Default)]
pub(super) struct StringCursor {
    position: usize,
}

impl StringCursor {
    /// Returns the content range of the string that contains `offset`, unless an earlier call
    /// passed it.
    pub fn advance_to(&mut self, text: &str, offset: usize) -> Option<Range<usize>> {
        self.position += find_line_start(text.get(self.position..offset)?, offset - self.position);
        while let Some(index) = memchr::memchr(b'"', &text.as_bytes()[self.position..offset]) {
            let start = self.position + index + 1;
            let end = json::find_string_end(text.as_bytes(), start).unwrap_or(text.len());
            let content_end = find_line_end(&text[..end], start);
            self.position = content_end + 1;
            if content_end >= offset {
                return Some(start..content_end);
            }
        }
        self.position = offset;
        None
    }
}

/// Whether `content` may be embedded text that must be unescaped and scanned separately.
pub(super) fn may_contain_embedded_text(content: &str) -> bool {
    content.trim_suffix("\\n").contains('\\')
        || (content.contains(": ")
            && content.split(':').next().is_some_and(|name| name.contains('_')))
}
