//! Archives, compressed files and converted documents.

use std::io::{Cursor, Write};

use blackboard_sources::{Error, Options};

use crate::fixture::{Fixture, compress_gzip, generate_log, list_records, search_pattern};
use crate::reading::LOG;

fn pack_tar(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in entries {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

fn pack_zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in entries {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn compress_xz(bytes: &[u8]) -> Vec<u8> {
    let mut writer =
        lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    writer.write_all(bytes).unwrap();
    writer.finish().unwrap()
}

fn compress_bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_archive_format_gives_the_same_records() {
    let (log, expected) =
        (LOG.as_bytes(), list_records(&Fixture::with_file("app.log", LOG).load_view()));
    let nested = compress_xz(&pack_tar(&[(
        "inner.zip",
        &pack_zip(&[("logs/app.log.gz", &compress_gzip(log))]),
    )]));
    for content in [
        compress_xz(log),
        compress_bzip2(log),
        zstd::encode_all(log, 1).unwrap(),
        pack_tar(&[("a", log)]),
        pack_zip(&[("a", log)]),
        nested,
    ] {
        assert_eq!(list_records(&Fixture::with_file("data", content).load_view()), expected);
    }
}

#[test]
fn archive_entries_are_not_extracted_to_disk() {
    let archive = pack_tar(&[
        ("../escaped.log", LOG.as_bytes()),
        ("./logs/app.log", LOG.as_bytes()),
        ("app/.env", b"A=1"),
    ]);
    let fixture = Fixture::with_file("in/bundle.tar", archive);
    let (view, warnings) = fixture.load_path("in", Options::default()).unwrap();
    assert_eq!(
        view.find_quote("app.log", "ERROR café timed out", None).unwrap().source,
        "bundle.tar/logs/app.log"
    );
    assert_eq!(warnings, "skipped bundle.tar/app/.env: the name indicates a credential file");
    assert_eq!(std::fs::read_dir(fixture.0.path()).unwrap().count(), 1);
}

#[test]
fn truncated_archive_is_read_partially_with_warning() {
    let log = generate_log(20_000);
    let entries = [("first.log", LOG.as_bytes()), ("second.log", log.as_bytes())];
    for content in [
        compress_gzip([LOG, &log].concat().as_bytes()),
        compress_gzip(&pack_tar(&entries)),
        pack_tar(&entries),
        pack_zip(&entries),
    ] {
        let (view, warnings) = Fixture::with_file("bundle", &content[..content.len() / 2])
            .load_path("", Options::default())
            .unwrap();
        assert!(warnings.contains("is truncated"), "{warnings}");
        assert!(search_pattern(&view, "café").ends_with("[matching lines: 1]"));
    }
}

#[test]
fn nesting_entry_count_and_compression_ratio_are_limited() {
    let names: Vec<_> = (0..20_001).map(|index| index.to_string()).collect();
    let bomb = zstd::encode_all(&vec![b'\n'; 1 << 20][..], 1).unwrap().repeat(300);
    for (content, expected) in [
        ((0..10).fold(LOG.into(), |bytes: Vec<u8>, _| compress_gzip(&bytes)), "8 levels"),
        (
            pack_tar(&names.iter().map(|name| (name.as_str(), &b""[..])).collect::<Vec<_>>()),
            "20000 archive entries",
        ),
        (bomb, "1000 to 1"),
    ] {
        let error: Error =
            Fixture::with_file("bundle", content).load_path("", Options::default()).err().unwrap();
        assert!(error.to_string().contains(&format!("over the limit of {expected}")), "{error}");
    }
}

#[cfg(feature = "documents")]
mod documents {
    use parquet::data_type::DoubleType;

    use super::*;
    use crate::fixture::query_rows;

    #[test]
    fn word_document_is_read_as_paragraphs() {
        let xml = r#"<w:document><w:p><w:pPr><w:pStyle w:val="Heading1"/></w:pPr><w:r><w:t>Backups</w:t></w:r></w:p>
            <w:p><w:r><w:t>Kept by R&amp;D </w:t></w:r><w:r><w:t>for 35 days.</w:t></w:r></w:p></w:document>"#;
        let view = Fixture::with_file("policy", pack_zip(&[("word/document.xml", xml.as_bytes())]))
            .load_view();
        assert_eq!(
            view.read_lines("policy", 1, None).unwrap(),
            "== policy\n1: # Backups\n2: Kept by R&D for 35 days."
        );
    }

    #[test]
    fn workbook_is_read_as_a_table() {
        let workbook = r#"<workbook xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"><sheets><sheet name="S" sheetId="1" r:id="a"/></sheets></workbook>"#;
        let format_relationship = |kind: &str, target: &str| {
            format!(
                r#"<Relationships><Relationship Id="a" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>"#
            )
        };
        let sheet = r#"<worksheet><sheetData><row r="1"><c r="A1" t="str"><v>host</v></c><c r="B1" t="str"><v>load</v></c></row>
            <row r="2"><c r="A2" t="str"><v>a</v></c><c r="B2"><v>1.5</v></c></row><row r="3"><c r="A3" t="str"><v>b</v></c><c r="B3"><v>2</v></c></row></sheetData></worksheet>"#;
        let content = pack_zip(&[
            ("_rels/.rels", format_relationship("officeDocument", "xl/workbook.xml").as_bytes()),
            ("xl/workbook.xml", workbook.as_bytes()),
            (
                "xl/_rels/workbook.xml.rels",
                format_relationship("worksheet", "worksheets/s.xml").as_bytes(),
            ),
            ("xl/worksheets/s.xml", sheet.as_bytes()),
        ]);
        assert_eq!(
            query_rows(
                &Fixture::with_file("hosts.xlsx", content).load_view(),
                "SELECT sum(load) total FROM hosts"
            ),
            "total=3.5"
        );
    }

    #[test]
    fn parquet_file_is_read_as_a_table() {
        let schema = parquet::schema::parser::parse_message_type(
            "message m { required double load; required double cost; }",
        )
        .unwrap();
        let mut writer = parquet::file::writer::SerializedFileWriter::new(
            Vec::new(),
            schema.into(),
            Default::default(),
        )
        .unwrap();
        let mut group = writer.next_row_group().unwrap();
        while let Some(mut column) = group.next_column().unwrap() {
            column.typed::<DoubleType>().write_batch(&[1.5, 2.0], None, None).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
        let view = Fixture::with_file("hosts.parquet", writer.into_inner().unwrap()).load_view();
        assert_eq!(query_rows(&view, "SELECT sum(load) total FROM hosts"), "total=3.5");
    }

    #[test]
    fn pdf_is_read_as_text_or_skipped() {
        let stream = "BT /F 12 Tf 10 50 Td (Backups are kept for 35 days.) Tj ET";
        let objects = [
            "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
            "<</Type/Pages/Kids[3 0 R]/Count 1>>".into(),
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 99]/Contents 4 0 R/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>".into(),
            format!("<</Length {}>>\nstream\n{stream}\nendstream", stream.len()),
        ];
        let (mut pdf, mut index) =
            ("%PDF-1.4\n".to_owned(), "xref\n0 5\n0000000000 65535 f \n".to_owned());
        for (number, object) in (1..).zip(objects) {
            index += &format!("{:010} 00000 n \n", pdf.len());
            pdf += &format!("{number} 0 obj\n{object}\nendobj\n");
        }
        let pdf =
            format!("{pdf}{index}trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n{}\n%%EOF", pdf.len());
        let (view, warnings) = Fixture::with_file("policy", &pdf)
            .add_file("cut", &pdf[..60])
            .load_path("", Options::default())
            .unwrap();
        assert_eq!(
            view.read_lines("policy", 1, None).unwrap(),
            "== policy\n1: Backups are kept for 35 days."
        );
        assert!(warnings.starts_with("skipped cut: invalid PDF"), "{warnings}");
    }
}
