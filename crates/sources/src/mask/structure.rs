//! Structure-aware masking of table cells and JSON strings.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::escaped::find_escaped_secrets;
use super::names::{NameClass, classify_name, is_secret_value};
use super::{Secret, find_secrets, replace_secrets};
use crate::syntax::delimited::Splitter;
use crate::syntax::number::is_missing_value;
use crate::syntax::{find_line_start, json};

const CELL_KIND: &str = "a secret in a table";

/// Masks the columns of a table that contain secrets.
#[derive(Debug, Clone)]
pub(crate) struct ColumnMasker {
    classes: Vec<Option<NameClass>>,
    /// The column whose cells are named by another cell of their row, as in `name,value`.
    value_column: Option<usize>,
    name_column: usize,
}

impl ColumnMasker {
    pub fn new(columns: &[String]) -> Self {
        let is_value_name = |name: &String| {
            ["value", "val", "content", "data"]
                .iter()
                .any(|ending| name.to_lowercase().ends_with(ending))
        };
        let classes = columns.iter().map(|name| classify_name(name)).collect();
        let value_column = columns.iter().position(is_value_name).filter(|index| *index > 0);
        let is_name = |name: &String| {
            ["name", "key", "setting"].iter().any(|ending| name.to_lowercase().ends_with(ending))
        };
        let before_value = &columns[..value_column.unwrap_or(0)];
        let name_column =
            before_value.iter().rposition(is_name).unwrap_or(before_value.len().saturating_sub(1));
        Self { classes, value_column, name_column }
    }

    /// Whether the whole cell at `column_index` is a secret. `get_cell` returns another cell of the
    /// row.
    pub fn is_secret_cell<'a>(
        &self,
        column_index: usize,
        value: &str,
        get_cell: impl Fn(usize) -> &'a str,
    ) -> bool {
        let row_class = || {
            (self.value_column == Some(column_index))
                .then(|| classify_name(get_cell(self.name_column)))
                .flatten()
        };
        let class = self.classes.get(column_index).copied().flatten().or_else(row_class);
        class.is_some_and(|class| !is_missing_value(value) && is_secret_value(class, value))
    }

    /// Masks the rows of `text` from `start` on, cell by cell, so that no mask crosses a delimiter.
    pub fn mask_rows<'a>(&self, text: &'a str, start: usize, splitter: Splitter) -> Cow<'a, str> {
        let keyword_offsets = super::find_candidate_offsets(text);
        let has_secret_column =
            self.value_column.is_some() || self.classes.iter().any(Option::is_some);
        // A long table repeats a few names in every row.
        let mut secret_names = FxHashMap::default();
        let mut secrets = find_secrets(&text[..start]);
        let (mut position, mut cells) = (start, Vec::new());
        // Without quotes, a row is a line, so the rows that have no keyword can be skipped.
        let can_skip_rows = !has_secret_column && !text.contains('"');
        let mut keywords = keyword_offsets.into_iter().peekable();
        while position < text.len() {
            while keywords.next_if(|offset| *offset < position).is_some() {}
            match keywords.peek() {
                Some(offset) if can_skip_rows => {
                    position = find_line_start(text, *offset).max(position)
                }
                None if !has_secret_column => break,
                _ => {}
            }
            position = splitter.split_row(text, position, &mut cells).offset + 1;
            for (index, cell) in cells.iter().enumerate() {
                let value = &text[cell.range.clone()];
                while keywords.next_if(|offset| *offset < cell.range.start).is_some() {}
                let has_keyword = keywords.peek().is_some_and(|offset| *offset < cell.range.end);
                let mut has_secret_name = || {
                    let name = &text[cells[self.name_column].range.clone()];
                    *secret_names
                        .entry(name)
                        .or_insert_with(|| classify_name(name.trim()).is_some())
                };
                let may_be_secret = (self.value_column == Some(index) && has_secret_name())
                    || self.classes.get(index).is_some_and(Option::is_some);
                if may_be_secret
                    && self.is_secret_cell(index, value.trim(), |other| {
                        text[cells[other].range.clone()].trim()
                    })
                {
                    secrets.push(Secret::new(cell.range.clone(), CELL_KIND));
                } else if has_keyword && !is_short_word(value) {
                    secrets.extend(find_escaped_secrets(text, cell.range.clone(), '"'));
                }
            }
        }
        replace_secrets(text, &secrets)
    }
}

/// Whether `cell` is a word such as `auth`: it assigns no value, and is shorter than any token.
fn is_short_word(cell: &str) -> bool {
    cell.len() <= 12 && cell.bytes().all(|byte| byte.is_ascii_alphabetic())
}

/// Masks JSON `text` and keeps it valid: no mask extends past its string, and a masked number is
/// quoted.
pub(crate) fn mask_json(text: &str) -> Cow<'_, str> {
    let (bytes, mut secrets) = (text.as_bytes(), find_secrets(text));
    // The string that ends at `string_end` is the last one to start before the current secret.
    let mut string_end = 0;
    let mut position = 0;
    for secret in &mut secrets {
        let line_start = find_line_start(
            &text[position.min(secret.range.start)..],
            secret.range.start.saturating_sub(position),
        );
        position += line_start;
        while position < secret.range.start
            && let Some(index) = memchr::memchr(b'"', &bytes[position..secret.range.start])
        {
            string_end = json::find_string_end(bytes, position + index + 1).unwrap_or(bytes.len());
            position = string_end + 1;
        }
        position = position.max(secret.range.start).min(text.len());
        if secret.range.start <= string_end {
            secret.range.end = secret.range.end.min(string_end);
        }
    }
    secrets.retain(|secret| !secret.range.is_empty());
    replace_secrets(text, &secrets)
}
