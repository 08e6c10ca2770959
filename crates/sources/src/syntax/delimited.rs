//! Splits CSV and TSV rows into cells. An unmatched quote never consumes the following rows.

use std::borrow::Cow;
use std::ops::Range;

use super::{find_either_byte, find_line_end};

/// The maximum number of bytes that a quoted cell may extend past its first line.
const MAX_MULTILINE_CELL_BYTES: usize = 1 << 20;

#[derive(Debug, Clone)]
pub(crate) struct Cell {
    /// The byte range of the content, excluding enclosing quotes.
    pub range: Range<usize>,
    pub is_quoted: bool,
}

impl Cell {
    #[inline(always)]
    pub fn get_value<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let raw = text[self.range.clone()].trim_ascii();
        if self.is_quoted && raw.contains('"') { unescape_quotes(raw).into() } else { raw.into() }
    }
}

/// Resolves doubled quotes or, if there are none, quotes that follow a backslash.
fn unescape_quotes(raw: &str) -> String {
    let escape = if raw.contains("\"\"") { b'"' } else { b'\\' };
    let (mut output, mut start, mut search_start) = (String::with_capacity(raw.len()), 0, 0);
    for offset in memchr::memchr_iter(b'"', raw.as_bytes()) {
        if offset > search_start && raw.as_bytes()[offset - 1] == escape {
            output.push_str(&raw[start..offset - 1]);
            (start, search_start) = (offset, offset + 1);
        }
    }
    output + &raw[start..]
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Splitter {
    pub delimiter: u8,
    /// The header's cell count; 0 while it is unknown.
    pub column_count: usize,
}

/// The end offset of a row, and whether the row has an unmatched quote.
pub(crate) struct RowEnd {
    pub offset: usize,
    pub has_unmatched_quote: bool,
}

impl Splitter {
    /// Replaces `cells` with those of the row that starts at `start`.
    pub fn split_row(self, text: &str, start: usize, cells: &mut Vec<Cell>) -> RowEnd {
        let (bytes, mut position, mut has_unmatched_quote) = (text.as_bytes(), start, false);
        cells.clear();
        loop {
            let quote_offset = position + usize::from(bytes.get(position) == Some(&b' '));
            let mut closing_offset = None;
            if bytes.get(quote_offset) == Some(&b'"') {
                closing_offset = self
                    .find_closing_quote(text, quote_offset + 1, cells.len())
                    .or_else(|| self.find_unescaped_quote(text, quote_offset + 1));
                has_unmatched_quote |= closing_offset.is_none();
            }
            let unquoted_start = closing_offset.unwrap_or(position);
            let end = find_either_byte(&bytes[unquoted_start..], self.delimiter, b'\n')
                .map_or(bytes.len(), |index| unquoted_start + index);
            cells.push(match closing_offset {
                Some(closing_offset) => {
                    Cell { range: quote_offset + 1..closing_offset, is_quoted: true }
                }
                None => Cell { range: position..end, is_quoted: false },
            });
            if bytes.get(end) != Some(&self.delimiter) {
                return RowEnd { offset: end, has_unmatched_quote };
            }
            position = end + 1;
        }
    }

    fn find_closing_quote(self, text: &str, start: usize, column_index: usize) -> Option<usize> {
        let (bytes, mut position) = (text.as_bytes(), start);
        let mut search_end = bytes.len();
        let mut first_line_end = None;
        let closing_offset = loop {
            position += memchr::memchr2(b'"', b'\n', bytes.get(position..search_end)?)?;
            match (bytes[position], bytes.get(position + 1)) {
                (b'\n', _) => {
                    let line_end = *first_line_end.get_or_insert(position);
                    search_end = search_end.min(line_end + MAX_MULTILINE_CELL_BYTES);
                    if position == line_end
                        && self.ends_complete_row(text, start..line_end, column_index)
                    {
                        return None;
                    }
                    position += 1;
                }
                (_, Some(b'"')) => position += 2,
                _ => break position,
            }
        };
        let next = bytes[closing_offset + 1..].iter().find(|byte| **byte != b' ');
        next.is_none_or(|byte| *byte == self.delimiter || *byte == b'\n').then_some(closing_offset)
    }

    /// The end of a cell that escapes its quotes with backslashes, as MySQL's exports do.
    fn find_unescaped_quote(self, text: &str, start: usize) -> Option<usize> {
        let bytes = &text.as_bytes()[..find_line_end(text, start)];
        super::json::find_string_end(bytes, start)
            .filter(|end| bytes.get(end + 1).is_none_or(|next| *next == self.delimiter))
    }

    /// Whether an open quote's line, and the next line, are complete rows if the quote is literal.
    fn ends_complete_row(
        self,
        text: &str,
        rest_of_line: Range<usize>,
        column_index: usize,
    ) -> bool {
        let count_cells =
            |line: &str| line.bytes().filter(|byte| *byte == self.delimiter).count() + 1;
        let next_line = &text[rest_of_line.end + 1..find_line_end(text, rest_of_line.end + 1)];
        self.column_count > 1
            && column_index + count_cells(&text[rest_of_line]) == self.column_count
            && count_cells(next_line) == self.column_count
            && !next_line.contains('"')
    }

    /// Whether `line`, taken alone, is a complete row.
    pub fn is_complete_row(self, line: &str) -> bool {
        let mut cells = Vec::new();
        !self.split_row(line, 0, &mut cells).has_unmatched_quote
            && cells.len() >= self.column_count
            && cells.iter().all(|cell| cell.is_quoted || !line[cell.range.clone()].contains('"'))
    }
}
