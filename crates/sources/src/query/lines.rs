//! Reads lines by number, within the time window.

use std::fmt::Write;
use std::ops::RangeInclusive;

use super::View;
use crate::syntax::{clip_around, count_newlines, list_line_ranges};
use crate::{Error, Source, Window, find_failure_word};

const DEFAULT_LINE_COUNT: u64 = 40;
const MAX_LINE_COUNT: u64 = 100;
const MAX_LINE_BYTES: usize = 2000;

/// Clips `line` to `max_bytes`, keeping the start unless a failure keyword occurs later.
pub(super) fn clip_line(line: &str, max_bytes: usize) -> String {
    let failure_offset = (line.len() > max_bytes).then(|| find_failure_word(line)).flatten();
    clip_around(
        line,
        failure_offset.filter(|offset| *offset > max_bytes * 2 / 3).unwrap_or(0),
        max_bytes,
    )
    .into_owned()
}

impl Source {
    /// Reads the visible lines in `numbers`. JSON rows outside the time window are removed from a
    /// line.
    pub(super) fn read_lines(
        &self,
        numbers: RangeInclusive<u64>,
        max_line_bytes: usize,
    ) -> Result<Vec<(u64, String)>, Error> {
        let (mut lines, mut buffer) = (Vec::new(), Vec::new());
        let chunks = self.text.chunks.iter().skip(self.text.find_chunk_index(*numbers.start()));
        for chunk in chunks.take_while(|chunk| chunk.first_line <= *numbers.end()) {
            let text = self.read_chunk(chunk, &mut buffer)?;
            let (mut first_number, mut counted_offset) = (chunk.first_line, 0);
            for range in self.find_visible_ranges(chunk, text, Window::default()) {
                first_number += count_newlines(&text[counted_offset..range.start]);
                counted_offset = range.start;
                let segment = &text[range];
                let numbered = (first_number..=*numbers.end())
                    .zip(list_line_ranges(segment))
                    .filter(|(number, _)| numbers.contains(number));
                lines.extend(numbered.map(|(number, range)| {
                    (number, clip_line(segment[range].trim_end(), max_line_bytes))
                }));
            }
        }
        Ok(lines)
    }
}

impl View {
    /// Formats lines `from` to `to` of source `name`, with the next line number if output is
    /// truncated.
    pub fn read_lines(&self, name: &str, from: u64, to: Option<u64>) -> Result<String, Error> {
        let (source, from) = (self.find_source(name)?, from.max(1));
        let line_count = source.text.line_count;
        let max_count = if to.is_some() { MAX_LINE_COUNT } else { DEFAULT_LINE_COUNT };
        let requested_last = to.unwrap_or(line_count).min(line_count);
        let last = requested_last.min(from.saturating_add(max_count - 1));
        let lines = source.read_lines(from..=last, MAX_LINE_BYTES)?;
        if lines.is_empty() {
            return Err(Error::NoSuchLines { line_count });
        }
        let mut output = format!("== {}", source.get_name());
        for (number, text) in lines {
            let _ = write!(output, "\n{number}: {text}");
        }
        if last < requested_last {
            let _ = write!(output, "\n[cut: read on from line {}]", last + 1);
        }
        Ok(output)
    }

    /// A line of a source, with `context_line_count` lines before and after it.
    pub fn read_context(
        &self,
        name: &str,
        line: u64,
        context_line_count: u64,
    ) -> Result<Vec<(u64, String)>, Error> {
        self.find_source(name)?.read_lines(
            line.saturating_sub(context_line_count).max(1)..=line + context_line_count,
            MAX_LINE_BYTES,
        )
    }
}
