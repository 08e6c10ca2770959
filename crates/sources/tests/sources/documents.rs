//! Parquet, Excel, Word and PDF files.

use std::io::{Cursor, Write};
use std::sync::Arc;

use parquet::data_type::Int64Type;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::fixture::{Fixture, query_rows, search_pattern};

fn create_zip(entries: &[(&str, &str)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content.as_bytes()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn parquet_timestamps_are_converted() {
    let schema = parse_message_type(
        "message m { required int64 at (TIMESTAMP(NANOS,true)); required int64 ms; }",
    )
    .unwrap();
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for values in [[1_800_000_000_000_000_000, 1_800_000_060_000_000_000], [5, 7]] {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int64Type>().write_batch(&values, None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    let view = Fixture::with_file("t", writer.into_inner().unwrap()).load_view();
    assert_eq!(
        query_rows(&view, "SELECT max(at) t, sum(ms) s FROM t"),
        "t=2027-01-15T08:01:00Z, s=12"
    );
}

#[test]
fn workbook_line_numbers_equal_row_numbers() {
    let format_row = |number: u8, host: &str, value: &str| {
        let format_cell = |column: char, text: &str| {
            format!(r#"<c r="{column}{number}" t="inlineStr"><is><t>{text}</t></is></c>"#)
        };
        format!(r#"<row r="{number}">{}{}</row>"#, format_cell('A', host), format_cell('B', value))
    };
    let rows =
        [format_row(3, "host", "ms"), format_row(4, "a", "5"), format_row(5, "b", "7")].concat();
    let relationship = |kind: &str, target: &str| {
        format!(
            r#"<Relationships><Relationship Id="r1" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let workbook = create_zip(&[
        ("_rels/.rels", &relationship("officeDocument", "xl/workbook.xml")),
        (
            "xl/workbook.xml",
            r#"<workbook><sheets><sheet name="Hosts" r:id="r1"/></sheets></workbook>"#,
        ),
        ("xl/_rels/workbook.xml.rels", &relationship("worksheet", "worksheets/sheet1.xml")),
        (
            "xl/worksheets/sheet1.xml",
            &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"),
        ),
    ]);
    let view = Fixture::with_file("t", workbook).load_view();
    assert_eq!(query_rows(&view, "SELECT sum(ms) s FROM t"), "s=12");
    assert_eq!(search_pattern(&view, "^b"), "== t\n5: b,7\n[matching lines: 1]");
}

#[test]
fn word_document_is_read_as_masked_text() {
    let paragraphs = "<w:p><w:r><w:t>Restart &amp; </w:t></w:r><w:r><w:t>wait.</w:t></w:r></w:p><w:p><w:r><w:t>password=hunter22</w:t></w:r></w:p>";
    let view = Fixture::with_file(
        "t",
        create_zip(&[("word/document.xml", &format!("<w:document>{paragraphs}</w:document>"))]),
    )
    .load_view();
    assert_eq!(
        search_pattern(&view, "."),
        "== t\n1: Restart & wait.\n2: password=[masked]\n[matching lines: 2]"
    );
}

#[test]
fn pdf_is_read_as_text() {
    let content = "BT /F1 12 Tf 72 720 Td (Drain the node first.) Tj ET";
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>",
        &format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ];
    let (mut pdf, mut index) =
        ("%PDF-1.4\n".to_owned(), "xref\n0 6\n0000000000 65535 f \n".to_owned());
    for (object, number) in objects.iter().zip(1..) {
        index += &format!("{:010} 00000 n \n", pdf.len());
        pdf += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    pdf += &format!("{index}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", pdf.len());
    assert_eq!(
        search_pattern(&Fixture::with_file("t", pdf).load_view(), "."),
        "== t\n1: Drain the node first.\n[matching lines: 1]"
    );
}
