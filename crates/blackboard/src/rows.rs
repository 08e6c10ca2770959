//! Reads the rows of a JSON Lines or CSV file, one at a time.

use std::io::{BufRead, BufReader, Cursor, Read};

use blackboard_core::BadInput;
use csv::{ByteRecord, ReaderBuilder};
use serde_json::{Map, Value};

use crate::text::{MAX_BYTES, decode_stream};

/// The maximum number of lines searched for a header.
const MAX_HEADER_LINES: usize = 20;
/// Appended after the last row. If it is not parsed as a row, a quote is unterminated.
const END_SENTINEL: &str = "\u{1e}";

/// The fields of one row, and its parse error, if any.
pub(crate) struct Row {
    /// The unit ("line" or "item") and the 1-based number.
    location: (&'static str, u64),
    fields: Map<String, Value>,
    error: Option<BadInput>,
}

impl Row {
    fn from_line(line: u64, fields: Result<Map<String, Value>, BadInput>) -> Self {
        Self {
            location: ("line", line),
            error: fields.as_ref().err().cloned(),
            fields: fields.unwrap_or_default(),
        }
    }

    /// Creates a row from item `number` of a JSON array.
    pub fn from_item(number: u64, item: Value) -> Self {
        let to_format_error =
            |_| BadInput::new("its format differs from that of item 1", "check the file");
        Self {
            location: ("item", number),
            ..Self::from_line(number, serde_json::from_value(item).map_err(to_format_error))
        }
    }

    /// Takes the value of field `name`, matched case-insensitively.
    pub fn take_value(&mut self, name: &str) -> Option<Value> {
        let found = self.fields.iter_mut().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.take())
    }

    /// Takes each field for whose name `parse_key` returns a key, paired with that key.
    pub fn take_all<K>(&mut self, parse_key: impl Fn(&str) -> Option<K>) -> Vec<(K, Value)> {
        self.fields
            .iter_mut()
            .filter_map(|(name, value)| Some((parse_key(name)?, value.take())))
            .collect()
    }

    /// Returns the row's id (by default its number) and the result of `parse`.
    pub fn parse_with<T>(
        mut self,
        parse: impl FnOnce(&mut Self) -> Result<T, BadInput>,
    ) -> (Value, Result<T, BadInput>) {
        let (unit, number) = self.location;
        let id = self
            .take_value("id")
            .or(self.take_value("questionID"))
            .filter(|id| !id.is_null() && id != "");
        let parsed = self.error.take().map_or_else(|| parse(&mut self), Err);
        (
            id.unwrap_or(number.into()),
            parsed.map_err(|error| error.with_context(format!("{unit} {number}"))),
        )
    }
}

type Rows = Box<dyn Iterator<Item = Row> + Send>;

/// Detects the format and returns the rows. A CSV header must contain one of `problem_columns`.
/// `help` shows an example JSON line.
pub(crate) fn read_rows(
    source: impl Read + Send + 'static,
    problem_columns: &[&str],
    help: &'static str,
) -> Result<Rows, BadInput> {
    let (mut input, mut head) = (BufReader::new(decode_stream(source)), Vec::new());
    for header_offset in 0..MAX_HEADER_LINES {
        let start = head.len();
        read_line(&mut input, &mut head)?;
        let line = head[start..].trim_ascii();
        if line.starts_with(b"{") {
            return Ok(read_json_lines(Cursor::new(head).chain(input), help));
        }
        if let Some(columns) = Columns::parse_header(line, problem_columns) {
            let is_crlf = head.ends_with(b"\r\n");
            return Ok(columns.into_rows(
                header_offset as u64,
                is_crlf,
                Cursor::new(head.split_off(start)).chain(input),
            ));
        }
        if line.starts_with(b"[") && head[..start].trim_ascii().is_empty() {
            return Err(BadInput::new("the input is a JSON array, not JSON Lines", help));
        }
    }
    if head.trim_ascii().is_empty() && input.fill_buf().is_ok_and(<[u8]>::is_empty) {
        return Ok(Box::new(std::iter::empty()));
    }
    Err(BadInput::new("the input is neither JSON Lines nor CSV with a `problem` column", help))
}

/// Appends one line to `buffer`, truncated to `2 * MAX_BYTES` to bound memory.
fn read_line(input: &mut impl BufRead, buffer: &mut Vec<u8>) -> Result<usize, BadInput> {
    let mut read_bounded = || {
        let byte_count = input.take(2 * MAX_BYTES as u64).read_until(b'\n', buffer)?;
        if byte_count == 2 * MAX_BYTES && !buffer.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            buffer.push(b'\n');
        }
        Ok(byte_count)
    };
    read_bounded().map_err(|error: std::io::Error| to_read_error(&error))
}

fn to_read_error(error: &dyn std::error::Error) -> BadInput {
    BadInput::new(format!("cannot read it: {error}"), "check the file")
}

fn read_json_lines(mut input: impl BufRead + Send + 'static, help: &'static str) -> Rows {
    let mut has_failed = false;
    let lines = std::iter::from_fn(move || {
        let mut line = Vec::new();
        let result = Some(read_line(&mut input, &mut line))
            .filter(|result| !has_failed && *result != Ok(0))?;
        has_failed = result.is_err();
        Some(result.map(|_| line))
    });
    Box::new((1..).zip(lines).filter_map(move |(number, line)| match line {
        Ok(line) if line.trim_ascii().is_empty() => None,
        line => Some(Row::from_line(number, line.and_then(|line| parse_json_object(&line, help)))),
    }))
}

fn parse_json_object(line: &[u8], help: &str) -> Result<Map<String, Value>, BadInput> {
    if line.len() >= 2 * MAX_BYTES {
        let cause = format!("the line is over the limit of {} MiB", (2 * MAX_BYTES) >> 20);
        return Err(BadInput::new(cause, "shorten the line"));
    }
    serde_json::from_slice(line.trim_ascii_end()).map_err(|error| {
        let reason = error.to_string().replace("at line 1 column", "at column");
        BadInput::new(format!("it is not a JSON object: {reason}"), help)
    })
}

struct Columns {
    separator: u8,
    names: Vec<String>,
    problem_index: usize,
}

impl Columns {
    /// Parses `header` if it has one of `problem_columns`. The first separator tried never occurs
    /// in text, so that commas do not split the rows of a single-column file.
    fn parse_header(header: &[u8], problem_columns: &[&str]) -> Option<Self> {
        b"\x1f,;\t|".iter().find_map(|&separator| {
            let names = create_csv_reader(separator, header).into_byte_records().next()?.ok()?;
            let names =
                names.iter().map(|name| String::from_utf8_lossy(name).trim().to_lowercase());
            let names: Vec<_> = names.collect();
            let problem_index = problem_columns
                .iter()
                .find_map(|expected| names.iter().position(|name| name == expected))?;
            Some(Self { separator, names, problem_index })
        })
    }

    fn into_rows(
        self,
        header_offset: u64,
        is_crlf: bool,
        input: impl Read + Send + 'static,
    ) -> Rows {
        let ending = if is_crlf { "\r\n" } else { "\n" };
        let input = input.chain(Cursor::new(format!("{ending}{END_SENTINEL}")));
        let mut rows = create_csv_reader(self.separator, input).into_byte_records();
        let numbered =
            std::iter::from_fn(move || Some((rows.next()?, rows.reader().position().line())));
        Box::new(numbered.skip(1).filter_map(move |(row, end_line)| match row {
            Ok(row)
                if &row[0] == END_SENTINEL.as_bytes() || row.as_slice().trim_ascii().is_empty() =>
            {
                None
            }
            Ok(row) => {
                // A record's position precedes any blank lines, so count back from its end.
                let newline_count =
                    row.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
                let is_on_next_line =
                    !is_crlf && !row.as_slice().ends_with(END_SENTINEL.as_bytes());
                Some(self.parse_row(
                    header_offset + end_line - newline_count - u64::from(is_on_next_line),
                    &row,
                ))
            }
            Err(error) => {
                Some(Row::from_line(header_offset + end_line, Err(to_read_error(&error))))
            }
        }))
    }

    fn parse_row(&self, line: u64, row: &ByteRecord) -> Row {
        let create_error = |cause: &str, help| Some(BadInput::new(cause, help));
        let error = if row.as_slice().ends_with(END_SENTINEL.as_bytes()) {
            create_error(
                "a quote is never closed, so no later row was read",
                "add the closing quote",
            )
        } else if row.iter().skip(self.names.len()).any(|field| !field.is_empty()) {
            create_error("it has more fields than the header", "put quotes around the problem")
        } else if str::from_utf8(row.get(self.problem_index).unwrap_or_default()).is_err() {
            create_error("it is not UTF-8 text", "save the file as CSV UTF-8")
        } else {
            None
        };
        let mut fields = Map::new();
        for (index, name) in self.names.iter().enumerate() {
            let text =
                String::from_utf8_lossy(row.get(index).unwrap_or_default()).replace("\r\n", "\n");
            if index == self.problem_index || !text.trim().is_empty() {
                fields.entry(name).or_insert(text.trim().into());
            }
        }
        Row { location: ("line", line), fields, error }
    }
}

/// Creates a reader that returns the header as a row and accepts rows of any length.
pub(crate) fn create_csv_reader<R: Read>(separator: u8, input: R) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(input)
}
