//! Unpacks compressed files and archives, recognised by content. No entry is written under its name.

use std::io;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::convert;
use super::walk::{CREDENTIAL_SKIP_REASON, Exclusions, MAX_FILE_COUNT, is_credential_path};
use crate::text::{Blob, Scratch};
use crate::{Error, Timestamp};

const MAX_UNPACKED_BYTES: u64 = 16 << 30;
const MAX_NESTING_DEPTH: usize = 8;
/// Above `RATIO_EXEMPT_BYTES`, a higher compression ratio is treated as a decompression bomb.
const MAX_COMPRESSION_RATIO: u64 = 1000;
const RATIO_EXEMPT_BYTES: u64 = 256 << 20;
const SNIFFED_BYTES: u64 = 8 << 10;

/// A file, or an entry of an archive.
pub(super) struct Member {
    /// The member's path inside the archive; empty for a top-level file.
    pub path: String,
    pub data: Blob,
    pub modified: Timestamp,
}

impl Member {
    fn create_child(&self, name: &str, data: Blob) -> Self {
        let name = name.trim_start_matches("./").trim_start_matches('/');
        let path =
            if self.path.is_empty() { name.to_owned() } else { format!("{}/{name}", self.path) };
        Self { path, data, modified: self.modified }
    }
}

/// The result of unpacking one file.
#[derive(Default)]
pub(super) struct Unpacked {
    /// UTF-8 text with `\n` line endings, or SQLite databases.
    pub members: Vec<Member>,
    /// The path of each unreadable member, with the reason.
    pub skipped: Vec<(String, String)>,
    /// The path of each truncated member, with the error.
    pub truncated: Vec<(String, String)>,
}

pub(super) struct Unpacker<'a> {
    scratch: &'a Scratch,
    exclusions: &'a Exclusions,
    /// The number of unpacked bytes, shared by all files of a run.
    total_bytes: &'a AtomicU64,
    remaining_bytes: u64,
    entry_count: usize,
    output: Unpacked,
}

pub(super) fn is_database(data: &Blob) -> io::Result<bool> {
    Ok(data.slice(0, 16).read(&mut Vec::new())? == b"SQLite format 3\0")
}

impl<'a> Unpacker<'a> {
    pub fn unpack(
        file: Member,
        scratch: &'a Scratch,
        exclusions: &'a Exclusions,
        total_bytes: &'a AtomicU64,
    ) -> Result<Unpacked, Error> {
        let remaining_bytes =
            RATIO_EXEMPT_BYTES.max(file.data.byte_count.saturating_mul(MAX_COMPRESSION_RATIO));
        let mut unpacker = Self {
            scratch,
            exclusions,
            total_bytes,
            remaining_bytes,
            entry_count: 0,
            output: Unpacked::default(),
        };
        unpacker.visit(file, 0)?;
        Ok(unpacker.output)
    }

    fn visit(&mut self, member: Member, depth: usize) -> Result<(), Error> {
        if depth > MAX_NESTING_DEPTH {
            return Err(Error::LimitExceeded(format!(
                "{MAX_NESTING_DEPTH} levels of nested archives"
            )));
        }
        let path = member.path.clone();
        match self.decode(member, depth) {
            Err(error) if !error.is_fatal() => self.output.skipped.push((path, error.to_string())),
            result => result?,
        }
        Ok(())
    }

    fn decode(&mut self, mut member: Member, depth: usize) -> Result<(), Error> {
        let head = member.data.slice(0, SNIFFED_BYTES).read_to_vec()?;
        let reader = member.data.open_reader();
        let stream: Box<dyn Read> = match &head[..] {
            [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(reader)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                Box::new(zstd::Decoder::new(reader)?)
            }
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
                Box::new(lzma_rust2::XzReader::new(reader, true))
            }
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, 0x41 | 0x72, ..] => {
                Box::new(bzip2::read::MultiBzDecoder::new(reader))
            }
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(reader))
            }
            [0xef, 0xbb, 0xbf, ..] => {
                member.data = member.data.slice(3, u64::MAX);
                return self.visit(member, depth + 1);
            }
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => {
                return self.unpack_zip(&member, depth);
            }
            [b'%', b'P', b'D', b'F', b'-', ..] => {
                return self.convert(&member, convert::convert_pdf);
            }
            [b'P', b'A', b'R', b'1', 0x15, ..] => {
                return self.convert(&member, convert::convert_parquet);
            }
            [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                return self.convert(&member, convert::convert_workbook);
            }
            // UTF-16 without a byte order mark, as some Windows programs write it.
            [1..128, 0, 1..128, 0, 1..128, 0, 1..128, 0, ..] => Box::new(
                DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_16LE)).build(reader),
            ),
            _ if head.get(257..262) == Some(b"ustar") && head.contains(&0) => {
                return self.unpack_tar(&member, depth);
            }
            _ if is_binary(&head) && !is_database(&member.data)? => {
                return Err(Error::Unsupported("the file is binary"));
            }
            _ if has_carriage_return_endings(&head, &member.data)? => {
                Box::new(CarriageReturnReader(reader))
            }
            _ => {
                self.output.members.push(member);
                return Ok(());
            }
        };
        member.data = self.spool(&member.path, stream)?;
        self.visit(member, depth + 1)
    }

    /// Copies `stream` within the size limits. Data before a truncation or a corrupt block is kept.
    fn spool(&mut self, path: &str, stream: impl Read) -> Result<Blob, Error> {
        let remaining_total_bytes =
            MAX_UNPACKED_BYTES.saturating_sub(self.total_bytes.load(Ordering::Relaxed));
        let (data, read_error) =
            self.scratch.spool(stream.take(self.remaining_bytes.min(remaining_total_bytes) + 1))?;
        self.count_bytes(data.byte_count)?;
        match read_error {
            Some(error) if data.byte_count == 0 => {
                return Err(Error::malformed("compressed data", error));
            }
            Some(error) => self.output.truncated.push((path.to_owned(), error.to_string())),
            None => {}
        }
        Ok(data)
    }

    fn count_bytes(&mut self, byte_count: u64) -> Result<(), Error> {
        if self.total_bytes.fetch_add(byte_count, Ordering::Relaxed) + byte_count
            > MAX_UNPACKED_BYTES
        {
            return Err(Error::LimitExceeded(format!(
                "{} GiB of unpacked data",
                MAX_UNPACKED_BYTES >> 30
            )));
        }
        let ratio_error =
            || Error::LimitExceeded(format!("{MAX_COMPRESSION_RATIO} to 1 for compression"));
        self.remaining_bytes =
            self.remaining_bytes.checked_sub(byte_count).ok_or_else(ratio_error)?;
        Ok(())
    }

    /// Counts `entry` against `MAX_FILE_COUNT`, and returns whether to read it.
    fn register_entry(&mut self, entry: &Member) -> Result<bool, Error> {
        self.entry_count += 1;
        if self.entry_count > MAX_FILE_COUNT {
            return Err(Error::LimitExceeded(format!("{MAX_FILE_COUNT} archive entries")));
        }
        let path = Path::new(&entry.path);
        let is_resource_fork =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"));
        if is_resource_fork || self.exclusions.is_excluded(path) {
            return Ok(false);
        }
        if is_credential_path(path) {
            self.output.skipped.push((entry.path.clone(), CREDENTIAL_SKIP_REASON.to_owned()));
        }
        Ok(!is_credential_path(path))
    }

    fn unpack_tar(&mut self, archive: &Member, depth: usize) -> Result<(), Error> {
        let mut reader = tar::Archive::new(archive.data.open_reader());
        for entry in reader.entries_with_seek()? {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    self.output.truncated.push((archive.path.clone(), error.to_string()));
                    break;
                }
            };
            let data = archive.data.slice(entry.raw_file_position(), entry.size());
            let mut child =
                archive.create_child(&String::from_utf8_lossy(&entry.path_bytes()), data);
            let entry_type = entry.header().entry_type();
            if entry_type.is_dir()
                || entry_type.is_pax_global_extensions()
                || !self.register_entry(&child)?
            {
                continue;
            }
            if !entry_type.is_file() {
                self.output
                    .skipped
                    .push((child.path, "the entry is not a regular file".to_owned()));
                continue;
            }
            if child.data.byte_count < entry.size() {
                self.output.truncated.push((
                    child.path.clone(),
                    "the archive ends before the end of the entry".to_owned(),
                ));
            }
            // Reproducible archives set every time to 0.
            if let Ok(seconds @ 1_000_000_000..5_000_000_000) = entry.header().mtime() {
                child.modified = Timestamp::from_seconds(seconds as i64);
            }
            self.visit(child, depth + 1)?;
        }
        Ok(())
    }

    fn unpack_zip(&mut self, archive: &Member, depth: usize) -> Result<(), Error> {
        let Ok(mut reader) = zip::ZipArchive::new(archive.data.open_reader()) else {
            // A truncated zip file has no central directory, but its first entries are intact.
            self.output
                .truncated
                .push((archive.path.clone(), "the zip index is missing".to_owned()));
            let mut stream = archive.data.open_reader();
            while let Ok(Some(entry)) = zip::read::read_zipfile_from_stream(&mut stream) {
                self.unpack_zip_entry(archive, entry, depth)?;
            }
            return Ok(());
        };
        if reader.len() > MAX_FILE_COUNT {
            return Err(Error::LimitExceeded(format!("{MAX_FILE_COUNT} archive entries")));
        }
        let has_entry = |name| reader.index_for_name(name).is_some();
        let is_workbook = has_entry("xl/workbook.xml") || has_entry("xl/workbook.bin");
        if is_workbook || has_entry("word/document.xml") {
            self.count_bytes(
                reader.decompressed_size().map_or(0, |size| size.min(u64::MAX as u128 / 2) as u64),
            )?;
            return self.convert(
                archive,
                if is_workbook {
                    convert::convert_workbook
                } else {
                    convert::convert_word_document
                },
            );
        }
        for index in 0..reader.len() {
            match reader.by_index(index) {
                Ok(entry) => self.unpack_zip_entry(archive, entry, depth)?,
                Err(error) => self
                    .output
                    .skipped
                    .push((archive.path.clone(), format!("entry {}: {error}", index + 1))),
            }
        }
        Ok(())
    }

    fn unpack_zip_entry(
        &mut self,
        archive: &Member,
        entry: zip::read::ZipFile<'_, impl Read>,
        depth: usize,
    ) -> Result<(), Error> {
        let mut child = archive
            .create_child(&String::from_utf8_lossy(entry.name_raw()), Blob::from_bytes(Vec::new()));
        if entry.is_dir() || !self.register_entry(&child)? {
            return Ok(());
        }
        match self.spool(&child.path, entry) {
            Ok(data) => child.data = data,
            Err(error) if error.is_fatal() => return Err(error),
            Err(error) => {
                self.output.skipped.push((child.path, error.to_string()));
                return Ok(());
            }
        }
        self.visit(child, depth + 1)
    }

    fn convert(&mut self, file: &Member, convert: convert::Converter) -> Result<(), Error> {
        let mut emit = |name: &str, stream: &mut dyn Read| {
            let data = self.spool(&file.path, stream)?;
            let member = if name.is_empty() {
                Member { data, path: file.path.clone(), ..*file }
            } else {
                file.create_child(name, data)
            };
            self.output.members.push(member);
            Ok(())
        };
        // Some of these parsers panic on malformed files.
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            convert(&file.data, &mut emit)
        }));
        result.unwrap_or(Err(Error::Unsupported("the file is malformed")))
    }
}

/// Tolerates a few control bytes, and runs of NUL bytes from in-place log rotation.
fn is_binary(head: &[u8]) -> bool {
    let runs = head.chunk_by(|left, right| *left == 0 && *right == 0).filter(|run| run.len() < 64);
    let (mut byte_count, mut control_count) = (0, 0);
    for run in runs {
        byte_count += run.len();
        control_count +=
            if run[0] < 32 && !b"\t\n\r\x07\x08\x0c\x1b".contains(&run[0]) { run.len() } else { 0 };
    }
    control_count > 4 + byte_count / 20
}

fn has_carriage_return_endings(head: &[u8], data: &Blob) -> io::Result<bool> {
    Ok(head.contains(&b'\r')
        && !head.contains(&b'\n')
        && !data.slice(0, 1 << 20).read(&mut Vec::new())?.contains(&b'\n'))
}

struct CarriageReturnReader<R>(R);

impl<R: Read> Read for CarriageReturnReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        buffer[..length].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        Ok(length)
    }
}
