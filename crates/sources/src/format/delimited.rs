//! Recognises CSV and TSV: the delimiter, and the header below any title.

use super::Schema;
use super::totals::{TotalLabel, detect_total_label};
use crate::mask::ColumnMasker;
use crate::syntax::Field;
use crate::syntax::delimited::Splitter;
use crate::syntax::number::{DecimalMark, infer_decimal_mark, is_missing_value, parse_quantity};
use crate::time::parse_cell;

const DELIMITERS: [u8; 4] = *b",\t;|";
const MAX_TITLE_ROWS: usize = 12;
const MAX_SAMPLE_ROWS: usize = 200;

#[derive(Debug, Clone)]
pub(crate) struct DelimitedFormat {
    pub splitter: Splitter,
    pub columns: Vec<String>,
    /// The number of lines before the first row of data: any title, and the header.
    pub preamble_line_count: usize,
    /// The text of the header, which is repeated in concatenated files.
    pub header_text: Option<String>,
    /// The text of a row of units below the header.
    pub units_text: Option<String>,
    /// The label type of the table's total rows, if there are any.
    pub total_label: Option<TotalLabel>,
    pub decimal_mark: DecimalMark,
    pub schema: Schema,
    pub masker: ColumnMasker,
}

struct SampleRow<'a> {
    cells: Vec<std::borrow::Cow<'a, str>>,
    range: std::ops::Range<usize>,
}

impl SampleRow<'_> {
    fn count_non_empty_cells(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

impl DelimitedFormat {
    /// `head` is the start of the file and `tail` its end, both in whole lines.
    pub fn detect(head: &str, tail: &str) -> Option<Self> {
        let candidates =
            DELIMITERS.into_iter().filter(|delimiter| head.as_bytes().contains(delimiter));
        let formats =
            candidates.filter_map(|delimiter| Self::try_delimiter(head, tail, delimiter, 2));
        // With decimal commas, the actual delimiter is the later candidate.
        formats
            .max_by_key(|format| format.columns.len())
            .or_else(|| Self::try_delimiter(head, tail, b'\t', 1))
    }

    fn try_delimiter(
        head: &str,
        tail: &str,
        delimiter: u8,
        min_column_count: usize,
    ) -> Option<Self> {
        let mut splitter = Splitter { delimiter, column_count: 0 };
        let rows = split_sample(head, splitter, 30);
        let counts = rows
            .iter()
            .filter(|row| row.count_non_empty_cells() >= min_column_count)
            .map(|row| row.cells.len());
        splitter.column_count = counts
            .clone()
            .max_by_key(|count| (counts.clone().filter(|other| other == count).count(), *count))?;
        let rows = split_sample(head, splitter, MAX_SAMPLE_ROWS);

        // A header may lack the name of one column, or be the only row that has all of them.
        let is_title = |row: &SampleRow<'_>| {
            let is_directive = head[row.range.clone()].starts_with("sep=")
                || head[row.range.clone()].starts_with("# ");
            let non_empty_count = row.count_non_empty_cells();
            is_directive
                || non_empty_count < min_column_count.min(splitter.column_count - 1).max(1)
                || (non_empty_count == 1 && splitter.column_count > 1 && !row.cells[0].is_empty())
                || non_empty_count * 2 < splitter.column_count
        };
        let header_index = find_header_below_title(head, &rows, splitter)
            .or_else(|| rows.iter().take(MAX_TITLE_ROWS).position(|row| !is_title(row)))?;
        let (first, rest) = rows[header_index..].split_first()?;
        let is_regular = |row: &&SampleRow<'_>| {
            row.cells.len() == splitter.column_count || row.cells.len() == first.cells.len()
        };
        if rest.iter().filter(is_regular).count() * 10 < rest.len() * 6 {
            return None;
        }
        let count_numbers_and_times =
            |row: &SampleRow<'_>| row.cells.iter().filter(|cell| is_number_or_time(cell)).count();
        // `docker compose logs` starts each line with a container name and `|`.
        let is_prefix = delimiter == b'|'
            && head[first.range.clone()].contains(" | ")
            && rest.iter().any(|row| row.cells[0] == first.cells[0]);
        let has_header = is_header(first, delimiter) && !is_prefix;
        let is_plausible = match (has_header, splitter.column_count) {
            (true, 1) => {
                rest.len() > 1
                    && rest.iter().filter(|row| count_numbers_and_times(row) == 1).count() * 10
                        >= rest.len() * 9
            }
            (true, _) => {
                let is_prose = rest.iter().all(|row| count_numbers_and_times(row) == 0)
                    && head[first.range.clone()].contains(", ");
                !is_prose && (!rest.is_empty() || (header_index == 0 && first.cells.len() > 2))
            }
            (false, count) => {
                header_index == 0
                    && !rest.is_empty()
                    && count > 1
                    && rows.iter().all(|row| count_numbers_and_times(row) * 3 >= count * 2)
            }
        };
        if !is_plausible {
            return None;
        }

        let mut columns: Vec<String> = Vec::new();
        let mut seen = std::collections::HashSet::new();
        for index in 0..first.cells.len().max(splitter.column_count) {
            let name = first.cells.get(index).filter(|name| has_header && !name.is_empty());
            let mut name =
                name.map_or_else(|| format!("column_{}", index + 1), ToString::to_string);
            while !seen.insert(name.clone()) {
                name = format!("{name}_{}", index + 1);
            }
            columns.push(name);
        }
        splitter.column_count = first.cells.len();
        let units_row =
            rest.first().filter(|row| has_header && rest.len() > 1 && is_units_row(row));
        let data = if has_header { &rest[usize::from(units_row.is_some())..] } else { &rows[..] };
        let fields: Vec<Vec<_>> = data
            .iter()
            .map(|row| {
                columns
                    .iter()
                    .zip(&row.cells)
                    .map(|(name, value)| Field::new(&**name, &**value))
                    .collect()
            })
            .collect();
        let decimal_mark =
            data.iter().flat_map(|row| &row.cells).find_map(|cell| infer_decimal_mark(cell));
        // The totals of a longer file cannot be checked against the sample.
        let is_whole_file = rows.len() < MAX_SAMPLE_ROWS && head.ends_with(tail);
        let last_rows = tail
            .lines()
            .rev()
            .take(6)
            .filter(|_| !is_whole_file)
            .flat_map(|line| split_sample(line, splitter, 1));
        let last_rows: Vec<_> = last_rows.map(|row| row.cells).collect();
        let total_label = detect_total_label(
            &data.iter().map(|row| &row.cells[..]).collect::<Vec<_>>(),
            &last_rows,
            decimal_mark.unwrap_or(DecimalMark::Point),
        );
        Some(Self {
            splitter,
            preamble_line_count: if has_header {
                head[..first.range.end].split('\n').count()
            } else {
                0
            },
            header_text: has_header.then(|| head[first.range.clone()].to_owned()),
            units_text: units_row.map(|row| head[row.range.clone()].to_owned()),
            total_label,
            decimal_mark: decimal_mark.unwrap_or(DecimalMark::Unknown),
            schema: Schema::infer(&fields, false),
            masker: ColumnMasker::new(&columns),
            columns,
        })
    }

    /// Whether `fields` has only non-numeric values, although the table has a numeric column.
    pub fn resembles_header(&self, fields: &[Field<'_>]) -> bool {
        self.schema.has_numeric_column()
            && fields
                .iter()
                .all(|field| !is_missing_value(&field.value) && !is_number_or_time(&field.value))
    }

    /// The offset of the first row of data in the file's first chunk.
    pub fn find_data_start(&self, text: &str) -> usize {
        text.split_inclusive('\n').take(self.preamble_line_count).map(str::len).sum()
    }

    /// The first rows of `head`, as fields.
    pub fn sample_fields<'a>(&'a self, head: &'a str) -> Vec<Vec<Field<'a>>> {
        let rows =
            split_sample(&head[self.find_data_start(head)..], self.splitter, MAX_SAMPLE_ROWS);
        rows.into_iter()
            .map(|row| {
                self.columns
                    .iter()
                    .zip(row.cells)
                    .map(|(name, value)| Field::new(&**name, value))
                    .collect()
            })
            .collect()
    }
}

fn split_sample(text: &str, splitter: Splitter, max_row_count: usize) -> Vec<SampleRow<'_>> {
    let (mut rows, mut cells, mut position) = (Vec::new(), Vec::new(), 0);
    while position < text.len() && rows.len() < max_row_count {
        let end = splitter.split_row(text, position, &mut cells).offset;
        let row = SampleRow {
            cells: cells.iter().map(|cell| cell.get_value(text)).collect(),
            range: position..end,
        };
        rows.extend((row.count_non_empty_cells() > 0).then_some(row));
        position = end + 1;
    }
    rows
}

pub(super) fn is_number_or_time(cell: &str) -> bool {
    parse_quantity(cell, DecimalMark::Point).is_some() || parse_cell(cell).is_some()
}

/// Whether `row` consists of column names, and not of data, prose, code or a log line.
fn is_header(row: &SampleRow<'_>, delimiter: u8) -> bool {
    let is_name = |(index, cell): (usize, &str)| {
        // A pivot table has years or dates as the names of all columns but the first.
        let is_period = || {
            let is_year = cell.len() == 4
                && cell.parse::<u16>().is_ok_and(|year| (1900..2100).contains(&year));
            index > 0
                && (is_year
                    || parse_cell(cell).is_some_and(|(_, parsed)| parsed.time_of_day.is_none()))
        };
        let is_code = cell.contains([';', '`'])
            || cell.ends_with(['{', '=', '.'])
            || cell.matches('(').count() != cell.matches(')').count();
        let has_time = crate::static_regex!(r"\d:\d\d:\d\d").is_match(cell);
        if is_number_or_time(cell) {
            is_period()
        } else {
            !is_code && !has_time && cell.split_whitespace().count() <= 8 && !cell.contains('\n')
        }
    };
    let is_markdown_table =
        delimiter == b'|' && row.cells.first().is_some_and(|cell| cell.is_empty());
    let is_indented = delimiter == b'\t' && row.cells.len() == 2 && row.cells[0].is_empty();
    !is_markdown_table
        && !is_indented
        && !row.cells[0].starts_with(['{', '[', '<'])
        && row.cells.iter().map(|cell| &**cell).enumerate().all(is_name)
}

/// Finds the index of a complete header row that is preceded only by title rows.
fn find_header_below_title(
    head: &str,
    rows: &[SampleRow<'_>],
    splitter: Splitter,
) -> Option<usize> {
    let has_empty_or_duplicate_cells = |row: &SampleRow<'_>| {
        row.cells
            .iter()
            .enumerate()
            .skip(1)
            .any(|(index, cell)| cell.is_empty() || row.cells[..index].contains(cell))
    };
    let is_caption = |row: &SampleRow<'_>| {
        let text = &head[row.range.clone()];
        let is_dated = text.contains(", ")
            && !text.contains('"')
            && crate::static_regex!(r"\b20\d\d\b").is_match(text);
        is_dated || row.cells.len() < splitter.column_count || row.cells[0].ends_with(':')
    };
    let index = rows
        .iter()
        .take(MAX_TITLE_ROWS)
        .position(|row| !is_caption(row) && !has_empty_or_duplicate_cells(row))?;
    let (header, next) = (&rows[index], rows.get(index + 1)?);
    // The actual header may also have empty cells, above a row without numbers or times.
    let is_unambiguous = rows[..index].iter().all(is_caption)
        || next.cells.iter().any(|cell| is_number_or_time(cell));
    let is_complete =
        !header.cells.iter().any(|cell| is_missing_value(cell) || is_number_or_time(cell));
    (is_unambiguous && is_complete && is_header(header, splitter.delimiter)).then_some(index)
}

fn is_units_row(row: &SampleRow<'_>) -> bool {
    let is_unit = |cell: &str| {
        parse_quantity(
            &format!("1 {}", cell.trim_matches(['(', ')', '[', ']'])),
            DecimalMark::Point,
        )
        .is_some_and(|quantity| quantity.unit.is_some())
    };
    let mut non_empty_cells = row.cells.iter().filter(|cell| !is_missing_value(cell)).peekable();
    non_empty_cells.peek().is_some()
        && non_empty_cells.all(|cell| !is_number_or_time(cell) && is_unit(cell))
}
