//! What a quoted line needs in order to be understood alone: a row's column names, and the file
//! and line that a diff's line changes.

use crate::format::Format;
use crate::{Error, Source, static_regex};

impl Source {
    /// Pairs each cell of the row `text`, at `line`, with its column name. Empty for other text.
    pub(super) fn split_cells(&self, line: u64, text: &str) -> Vec<(String, String)> {
        let Format::Delimited(format) = &self.format else { return Vec::new() };
        let mut cells = Vec::new();
        let is_one_row = format.splitter.split_row(text, 0, &mut cells).offset >= text.len()
            && cells.len() == format.columns.len()
            && line > format.preamble_line_count as u64;
        let values = cells.iter().filter(|_| is_one_row).map(|cell| cell.get_value(text).into());
        format.columns.iter().cloned().zip(values).collect()
    }

    /// Returns the `FILE:LINE` of `line`, if it is in a hunk of a diff. A removed line has the
    /// number of the line that follows it in the new file.
    pub(super) fn find_patched_line(&self, line: u64) -> Result<Option<String>, Error> {
        if !matches!(self.format, Format::Diff) {
            return Ok(None);
        }
        let (mut position, mut buffer) = (DiffPosition::default(), Vec::new());
        for chunk in &self.text.chunks {
            let lines = self.read_chunk(chunk, &mut buffer)?.lines();
            for (number, text) in (chunk.first_line..).zip(lines) {
                let new_line = position.advance(text);
                if number == line {
                    return Ok(new_line.map(|new_line| format!("{}:{new_line}", position.path)));
                }
            }
        }
        Ok(None)
    }
}

#[derive(Default)]
struct DiffPosition {
    path: String,
    new_line: u64,
    /// The lines of the old and of the new file that remain in the current hunk.
    remaining_counts: (u64, u64),
}

impl DiffPosition {
    /// Consumes the next line of the diff, and returns its number in the new file.
    fn advance(&mut self, text: &str) -> Option<u64> {
        let hunk_header = static_regex!(r"^@@ -\d+,?(\d*) \+(\d+),?(\d*) @@");
        if let Some([old_count, start, new_count]) = hunk_header.find_groups(text) {
            // A count of 1 is omitted.
            let [old_count, start, new_count] =
                [old_count, start, new_count].map(|digits| digits.parse().unwrap_or(1));
            (self.new_line, self.remaining_counts) = (start.max(1), (old_count, new_count));
            return None;
        }
        if self.remaining_counts == (0, 0) || text.starts_with(['\\', 'd']) {
            let file_header = static_regex!(r#"^(?:---|\+\+\+) "?(?:[ab]/)?([^\t"]+)"#);
            if let Some(path) = file_header.find_group(text).filter(|path| *path != "/dev/null") {
                path.clone_into(&mut self.path);
            }
            if text.starts_with("diff ") {
                self.remaining_counts = (0, 0);
            }
            return None;
        }
        let (old_step, new_step) = (!text.starts_with('+'), !text.starts_with('-'));
        let (old_count, new_count) = &mut self.remaining_counts;
        *old_count = old_count.saturating_sub(old_step.into());
        *new_count = new_count.saturating_sub(new_step.into());
        let number = self.new_line;
        self.new_line += u64::from(new_step);
        Some(number)
    }
}
