//! Writes sources to one archive, as their cleaned and masked text.

use std::io::{Seek, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::{Error, Source, View, Window};

/// The member of a bundle that holds the warnings of its collection, one on each line.
pub(super) const WARNINGS_MEMBER: &str = "blackboard-warnings.txt";
const MAX_BUFFERED_BYTES: usize = 16 << 20;

impl View {
    /// Writes a `.tar.gz` of the sources, which loads with `warnings`. Records outside the time
    /// window are omitted. Returns the warnings, with one more for each omitted database.
    pub fn write_bundle(
        &self,
        mut warnings: Vec<String>,
        output: impl Write,
    ) -> Result<Vec<String>, Error> {
        let mut archive = tar::Builder::new(GzEncoder::new(output, Compression::fast()));
        let create_header = |byte_count, modified_seconds: i64| {
            let mut header = tar::Header::new_gnu();
            header.set_size(byte_count);
            header.set_mode(0o600);
            // A date without a year takes it from the modification time.
            header.set_mtime(modified_seconds.max(0) as u64);
            header
        };
        for source in self.get_sources() {
            if source.database.is_some() {
                warnings.push(format!(
                    "skipped {}: a bundle cannot hold a database",
                    source.get_name()
                ));
                continue;
            }
            let mut text = tempfile::spooled_tempfile(MAX_BUFFERED_BYTES);
            source.write_text(&mut text)?;
            let mut header =
                create_header(text.stream_position()?, source.origin.modified.as_seconds());
            let segments =
                source.get_name().split('/').filter(|segment| !matches!(*segment, "" | "." | ".."));
            text.rewind()?;
            archive.append_data(&mut header, segments.collect::<Vec<_>>().join("/"), text)?;
        }
        if !warnings.is_empty() {
            let text: String =
                warnings.iter().map(|warning| warning.replace('\n', " ") + "\n").collect();
            archive.append_data(
                &mut create_header(text.len() as u64, 0),
                WARNINGS_MEMBER,
                text.as_bytes(),
            )?;
        }
        archive.into_inner()?.finish()?.flush()?;
        Ok(warnings)
    }
}

impl Source {
    fn write_text(&self, output: &mut impl Write) -> Result<(), Error> {
        let mut buffer = Vec::new();
        for chunk in &self.text.chunks {
            let text = self.read_chunk(chunk, &mut buffer)?;
            // Without some of its rows, a JSON document would be invalid.
            if self.format.is_parsed_whole() {
                output.write_all(text.as_bytes())?;
                continue;
            }
            for range in self.find_visible_ranges(chunk, text, Window::default()) {
                output.write_all(text[range].as_bytes())?;
            }
        }
        Ok(())
    }
}
