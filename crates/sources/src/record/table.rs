//! Reads the rows of CSV and JSON tables as records. No row is dropped without being counted.

use super::{Irregularity, Record, RecordSink};
use crate::format::{DelimitedFormat, Schema, TotalLabel};
use crate::syntax::json_rows::for_each_json_row;
use crate::syntax::{Field, count_newlines};

pub(super) fn read_delimited_rows<'a>(
    text: &'a str,
    format: &'a DelimitedFormat,
    sink: &mut RecordSink<'_>,
) {
    let (mut record, mut cells) = (Record::default(), Vec::new());
    let (mut position, mut line) = (0, sink.first_line);
    if line == 1 {
        position = format.find_data_start(text);
        line += format.preamble_line_count as u64;
    }
    let mut follows_empty_row = false;
    while position < text.len() {
        let end = format.splitter.split_row(text, position, &mut cells);
        let range = position..end.offset;
        let has_quotes = cells.iter().any(|cell| cell.is_quoted);
        let line_count = 1 + if has_quotes { count_newlines(&text[range.clone()]) } else { 0 };
        record.clear();
        record.fields.extend(
            format
                .columns
                .iter()
                .zip(&cells)
                .map(|(name, cell)| Field::new(&**name, cell.get_value(text))),
        );
        for (index, cell) in cells
            .iter()
            .enumerate()
            .skip(format.columns.len())
            .filter(|(_, cell)| !cell.range.is_empty())
        {
            record.fields.push(Field::new(format!("column_{}", index + 1), cell.get_value(text)));
        }
        let is_empty = record.fields.iter().all(|field| field.value.is_empty());
        if is_empty {
            // An empty row is not data, and needs no warning.
        } else if let Some(kind) = classify_non_data(format, &text[range.clone()], &record.fields) {
            sink.summary.count_irregularity(kind, line);
        } else {
            if follows_empty_row && format.resembles_header(&record.fields) {
                sink.summary.count_irregularity(Irregularity::SecondHeader, line);
            }
            if end.has_unmatched_quote {
                sink.summary.count_irregularity(Irregularity::UnmatchedQuote, line);
            }
            if record
                .fields
                .iter()
                .skip(format.splitter.column_count)
                .any(|field| !field.value.is_empty())
            {
                sink.summary.count_irregularity(Irregularity::ExtraCells, line);
            }
            record.message = text[range.clone()].into();
            record.apply_schema(&format.schema, sink.calendar);
            sink.locate(&mut record, range, line, line_count);
            sink.emit(text, &mut record);
        }
        (position, line, follows_empty_row) = (end.offset + 1, line + line_count, is_empty);
    }
}

fn classify_non_data(
    format: &DelimitedFormat,
    row_text: &str,
    fields: &[Field<'_>],
) -> Option<Irregularity> {
    let is_total = |table_label| {
        TotalLabel::find(fields.iter().map(|field| &*field.value))
            .is_some_and(|label| label <= table_label)
    };
    if format.header_text.as_deref() == Some(row_text.trim_prefix('\u{feff}')) {
        Some(Irregularity::RepeatedHeader)
    } else if format.total_label.is_some_and(is_total) {
        Some(Irregularity::TotalRow)
    } else {
        let is_comment = fields.len() == 1
            && format.columns.len() > 1
            && (row_text.trim().contains(' ') || row_text.starts_with(['#', '`']));
        (is_comment || format.units_text.as_deref() == Some(row_text))
            .then_some(Irregularity::Comment)
    }
}

pub(super) fn read_json_rows(
    text: &str,
    schema: &Schema,
    is_line_delimited: bool,
    sink: &mut RecordSink<'_>,
) {
    let mut record = Record::default();
    let (mut line, mut counted_offset) = (sink.first_line, 0);
    for_each_json_row(text, is_line_delimited, &mut |row| {
        line += count_newlines(&text[counted_offset..row.range.start.max(counted_offset)]);
        counted_offset = row.range.start.max(counted_offset);
        if row.top_level.is_none() {
            sink.summary.count_irregularity(Irregularity::InvalidJson, line);
            return true;
        }
        record.clear();
        std::mem::swap(&mut record.fields, row.fields);
        record.message = text[row.range.clone()].into();
        record.apply_schema(schema, sink.calendar);
        let line_count = if is_line_delimited { 1 } else { 1 + count_newlines(&record.message) };
        sink.locate(&mut record, row.range, line, line_count);
        sink.emit(text, &mut record);
        true
    });
}
