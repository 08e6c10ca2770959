//! Converts Parquet files and workbooks to CSV, and PDF and Word documents to text.

use std::io::Read;

use crate::Error;
use crate::text::Blob;

/// Receives one converted part, with its name; the name is empty if the file has only one part.
pub(super) type Emit<'a> = &'a mut dyn FnMut(&str, &mut dyn Read) -> Result<(), Error>;
pub(super) type Converter = fn(&Blob, Emit<'_>) -> Result<(), Error>;

cfg_select! {
    feature = "documents" => {
        pub(super) use self::enabled::{convert_parquet, convert_pdf, convert_word_document, convert_workbook};
    }
    _ => {
        pub(super) use self::return_unsupported_error as convert_parquet;
        pub(super) use self::return_unsupported_error as convert_pdf;
        pub(super) use self::return_unsupported_error as convert_word_document;
        pub(super) use self::return_unsupported_error as convert_workbook;

        pub(super) fn return_unsupported_error(_: &Blob, _: Emit<'_>) -> Result<(), Error> {
            Err(Error::Unsupported("this build lacks the `documents` feature, which reads Parquet, Excel, PDF and Word files"))
        }
    }
}

#[cfg(feature = "documents")]
mod enabled {
    use std::io::{self, Seek};

    use calamine::{Data, Reader};
    use parquet::basic::LogicalType;
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use parquet::record::Field;
    use quick_xml::events::Event;

    use super::Emit;
    use crate::text::Blob;
    use crate::{Error, Timestamp};

    pub fn convert_pdf(data: &Blob, emit: Emit<'_>) -> Result<(), Error> {
        let text = pdf_extract::extract_text_from_mem(data.read(&mut Vec::new())?)
            .map_err(|error| Error::malformed("PDF", error))?;
        if text.trim().is_empty() {
            return Err(Error::Unsupported("the PDF has no text layer"));
        }
        emit("", &mut text.trim().as_bytes())
    }

    /// Emits one line for each paragraph or table row, with a Markdown `#` before each heading.
    pub fn convert_word_document(data: &Blob, emit: Emit<'_>) -> Result<(), Error> {
        let malformed = |error: &dyn std::error::Error| Error::malformed("Word document", error);
        let mut archive =
            zip::ZipArchive::new(data.open_reader()).map_err(|error| malformed(&error))?;
        let entry = archive.by_name("word/document.xml").map_err(|error| malformed(&error))?;
        let mut reader = quick_xml::Reader::from_reader(io::BufReader::new(entry));
        let (mut text, mut buffer) = (String::new(), Vec::new());
        let (mut is_in_text, mut is_in_cell) = (false, false);
        loop {
            match reader.read_event_into(&mut buffer).map_err(|error| malformed(&error))? {
                Event::Start(tag) if tag.name().as_ref() == "w:t" => is_in_text = true,
                Event::Start(tag) if tag.name().as_ref() == "w:tc" => is_in_cell = true,
                Event::End(tag) => match tag.name().as_ref() {
                    "w:t" => is_in_text = false,
                    "w:p" if is_in_cell => text.push(' '),
                    "w:p" => text.push('\n'),
                    "w:tr" => {
                        text.truncate(text.trim_suffix(" | ").len());
                        text.push('\n');
                    }
                    "w:tc" => {
                        is_in_cell = false;
                        text.push_str("| ");
                    }
                    _ => {}
                },
                Event::Empty(tag) => match tag.name().as_ref() {
                    "w:tab" | "w:br" if !text.ends_with('\n') => text.push(' '),
                    "w:pStyle" if tag.attributes_raw().contains("Heading") => text.push_str("# "),
                    _ => {}
                },
                Event::Text(content) if is_in_text => text.push_str(&content.xml10_content()),
                Event::GeneralRef(name) if is_in_text => {
                    let entity = format!("&{};", name.xml10_content());
                    text.push_str(
                        &quick_xml::escape::unescape(&entity).map_err(|error| malformed(&error))?,
                    );
                }
                Event::Eof => return emit("", &mut text.as_bytes()),
                _ => {}
            }
            buffer.clear();
        }
    }

    /// One CSV for each sheet, whose line numbers are the sheet's row numbers.
    pub fn convert_workbook(data: &Blob, emit: Emit<'_>) -> Result<(), Error> {
        let malformed = |error| Error::malformed("workbook", error);
        let mut workbook =
            calamine::open_workbook_auto_from_rs(io::Cursor::new(data.read_to_vec()?))
                .map_err(malformed)?;
        let mut sheets = Vec::new();
        for name in workbook.sheet_names() {
            let cells = workbook.worksheet_range(&name).map_err(malformed)?;
            let Some((first_row, _)) = cells.start() else { continue };
            let mut writer = csv::Writer::from_writer("\n".repeat(first_row as usize).into_bytes());
            for row in cells.rows() {
                writer
                    .write_record(row.iter().map(format_workbook_cell))
                    .map_err(io::Error::from)?;
            }
            sheets.push((name, writer.into_inner().map_err(csv::IntoInnerError::into_error)?));
        }
        let has_one_sheet = sheets.len() == 1;
        sheets
            .iter()
            .try_for_each(|(name, csv)| emit(if has_one_sheet { "" } else { name }, &mut &csv[..]))
    }

    fn format_workbook_cell(cell: &Data) -> String {
        match cell {
            Data::DateTime(time) if time.is_duration() => {
                format!("{} s", (time.as_f64() * 86_400_000.0).round() / 1000.0)
            }
            Data::DateTime(time) => match time.to_ymd_hms_milli() {
                (_, _, _, hour, minute, second, _) if time.as_f64() < 1.0 => {
                    format!("{hour:02}:{minute:02}:{second:02}")
                }
                (year, month, day, 0, 0, 0, 0) => format!("{year}-{month:02}-{day:02}"),
                (year, month, day, hour, minute, second, _) => {
                    format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
                }
            },
            other => other.to_string().replace(['\n', '\r'], " "),
        }
    }

    pub fn convert_parquet(data: &Blob, emit: Emit<'_>) -> Result<(), Error> {
        let malformed = |error| Error::malformed("Parquet file", error);
        let mut copy = tempfile::tempfile().map_err(Error::Scratch)?;
        io::copy(&mut data.open_reader(), &mut copy).map_err(Error::Scratch)?;
        let reader = SerializedFileReader::new(copy).map_err(malformed)?;
        let mut writer = csv::Writer::from_writer(tempfile::tempfile().map_err(Error::Scratch)?);
        let columns = reader.metadata().file_metadata().schema().get_fields();
        writer.write_record(columns.iter().map(|column| column.name())).map_err(io::Error::from)?;
        for row in reader.get_row_iter(None).map_err(malformed)? {
            let row = row.map_err(malformed)?;
            let cells = row.get_column_iter().zip(columns).map(|((_, field), column)| {
                format_parquet_field(field, column.get_basic_info().logical_type_ref())
            });
            writer.write_record(cells).map_err(|error| Error::Scratch(error.into()))?;
        }
        let mut csv = writer.into_inner().map_err(|error| Error::Scratch(error.into_error()))?;
        csv.rewind()?;
        emit("", &mut csv)
    }

    fn format_parquet_field(field: &Field, logical_type: Option<&LogicalType>) -> String {
        let is_local = matches!(logical_type, Some(LogicalType::Timestamp(timestamp)) if !timestamp.is_adjusted_to_u_t_c);
        let format_time = |nanoseconds| {
            Timestamp(nanoseconds).format_utc(if is_local { "%FT%T%.f" } else { "%FT%T%.fZ" })
        };
        match field {
            // The reader converts only milliseconds and microseconds.
            Field::Long(time) if matches!(logical_type, Some(LogicalType::Timestamp(_))) => {
                format_time(*time)
            }
            Field::Null => String::new(),
            Field::Str(text) => text.clone(),
            Field::Float(number) => number.to_string(),
            Field::Double(number) => number.to_string(),
            Field::Bytes(bytes) => format!("[{} bytes]", bytes.len()),
            Field::TimestampMillis(time) => format_time(time.saturating_mul(1_000_000)),
            Field::TimestampMicros(time) => format_time(time.saturating_mul(1000)),
            Field::Group(_) | Field::ListInternal(_) | Field::MapInternal(_) => {
                field.to_json_value().to_string()
            }
            other => other.to_string(),
        }
    }
}
