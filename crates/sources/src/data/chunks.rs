//! A source's cleaned and masked text, in chunks that each start at a record.
//!
//! Every source passes through [`Text::build`] once, regardless of its size or transport, and the
//! raw bytes are not read afterwards. No query can therefore return a secret that the overview
//! masks.

use std::borrow::Cow;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;
use crate::format::Format;
use crate::syntax::envelope::join_partial_lines;
use crate::syntax::{count_newlines, list_line_ranges};
use crate::text::{Blob, MAX_CHUNK_BYTES, Scratch, clean_text, decode_bytes};

const CHUNK_BYTES: u64 = 256 << 10;

/// The maximum search distance for a record boundary. Beyond it, a chunk ends at any line boundary.
const MAX_RECORD_BYTES: u64 = 4 << 20;

enum Storage {
    Memory(String),
    /// The checksum detects a log that was truncated and has regrown.
    File {
        blob: Blob,
        checksum: u64,
    },
}

pub(crate) struct Chunk {
    storage: Storage,
    pub first_line: u64,
}

impl Chunk {
    pub fn read<'a>(&'a self, buffer: &'a mut Vec<u8>) -> Result<&'a str, Error> {
        match &self.storage {
            Storage::Memory(text) => Ok(text),
            Storage::File { blob, checksum } => match blob.read(buffer) {
                Ok(bytes) if xxh3_64(bytes) == *checksum => {
                    str::from_utf8(bytes).map_err(|_| Error::Rewritten)
                }
                Err(error) if error.kind() != std::io::ErrorKind::UnexpectedEof => {
                    Err(error.into())
                }
                _ => Err(Error::Rewritten),
            },
        }
    }
}

#[derive(Default)]
pub(crate) struct Text {
    pub chunks: Vec<Chunk>,
    pub byte_count: u64,
    pub line_count: u64,
    pub has_masked_secrets: bool,
    pub has_legacy_encoding: bool,
    /// Whether the text differs from the raw bytes.
    pub is_altered: bool,
}

impl Text {
    pub fn build(
        raw: &Blob,
        format: &Format,
        masks_secrets: bool,
        scratch: &Scratch,
    ) -> Result<Self, Error> {
        let boundaries = find_chunk_boundaries(raw, format)?;
        let build_part = |buffer: &mut Vec<u8>, &[start, end]: &[u64; 2]| {
            let blob = raw.slice(start, end - start);
            let bytes = blob.read(buffer)?;
            let decoded = decode_bytes(bytes);
            let cleaned = clean_text(&decoded);
            let joined = join_partial_lines(&cleaned, format.get_envelope());
            let text = if masks_secrets {
                format.mask(&joined, start == 0)
            } else {
                Cow::Borrowed(&*joined)
            };
            let storage = if blob.is_in_file()
                && std::ptr::eq(text.as_bytes(), bytes)
                && !format.is_parsed_whole()
            {
                Storage::File { blob: blob.clone(), checksum: xxh3_64(bytes) }
            } else if format.is_parsed_whole() && text.len() as u64 > CHUNK_BYTES
                || scratch.reserve_memory(text.len())
            {
                Storage::Memory(text.to_string())
            } else {
                Storage::File {
                    blob: scratch.write_to_file(text.as_bytes())?,
                    checksum: xxh3_64(text.as_bytes()),
                }
            };
            Ok(Self {
                chunks: vec![Chunk { storage, first_line: 1 }],
                byte_count: text.len() as u64,
                line_count: count_newlines(&text)
                    + u64::from(!text.is_empty() && !text.ends_with('\n')),
                has_masked_secrets: matches!(text, Cow::Owned(_)),
                has_legacy_encoding: matches!(decoded, Cow::Owned(_)),
                is_altered: !std::ptr::eq(text.as_bytes(), bytes),
            })
        };
        let ranges: Vec<_> = boundaries.array_windows().collect();
        let parts: Result<Vec<Self>, Error> =
            ranges.into_par_iter().map_init(Vec::new, build_part).collect();
        Ok(parts?.into_iter().fold(Self::default(), Self::append))
    }

    fn append(mut self, other: Self) -> Self {
        let line_count = self.line_count;
        self.chunks.extend(
            other
                .chunks
                .into_iter()
                .map(|chunk| Chunk { first_line: chunk.first_line + line_count, ..chunk }),
        );
        self.byte_count += other.byte_count;
        self.line_count += other.line_count;
        self.has_masked_secrets |= other.has_masked_secrets;
        self.has_legacy_encoding |= other.has_legacy_encoding;
        self.is_altered |= other.is_altered;
        self
    }

    /// Returns the index of the chunk that contains `line`.
    pub fn find_chunk_index(&self, line: u64) -> usize {
        self.chunks.partition_point(|chunk| chunk.first_line <= line).saturating_sub(1)
    }
}

/// Returns the start offset of each chunk, followed by the length of `raw`.
fn find_chunk_boundaries(raw: &Blob, format: &Format) -> Result<Vec<u64>, Error> {
    let (mut boundaries, mut buffer) = (vec![0], Vec::new());
    let mut start = 0;
    while start < raw.byte_count {
        let (target, mut window_bytes) = (start + CHUNK_BYTES, 4 << 10);
        start = loop {
            if format.is_parsed_whole() || target + window_bytes >= raw.byte_count {
                break raw.byte_count;
            }
            let window = raw.slice(target, window_bytes);
            let bytes = window.read(&mut buffer)?;
            let any_line_start = || {
                memchr::memchr(b'\n', bytes)
                    .filter(|_| window_bytes >= MAX_RECORD_BYTES)
                    .map(|index| index + 1)
            };
            if let Some(offset) = find_record_start(bytes, format).or_else(any_line_start) {
                break target + offset as u64;
            }
            if window_bytes >= MAX_CHUNK_BYTES {
                return Err(Error::LimitExceeded(format!(
                    "{} MiB for one line",
                    MAX_CHUNK_BYTES >> 20
                )));
            }
            window_bytes *= 4;
        };
        boundaries.push(start);
    }
    Ok(boundaries)
}

/// The offset of the first line in `bytes` that starts a record and splits no multi-line secret.
fn find_record_start(bytes: &[u8], format: &Format) -> Option<usize> {
    let mut newlines = memchr::memchr_iter(b'\n', bytes);
    let (mut previous_start, mut start) = (newlines.next()? + 1, newlines.next()? + 1);
    for end in newlines {
        let decoded = decode_bytes(&bytes[previous_start..end]);
        let pair = clean_text(&decoded);
        let mut lines = list_line_ranges(&pair).map(|range| &pair[range]);
        if let (Some(previous), Some(line)) = (lines.next(), lines.next())
            && !may_continue_secret(previous, line)
            && format.is_record_start(previous, line)
        {
            return Some(start);
        }
        (previous_start, start) = (start, end + 1);
    }
    None
}

fn may_continue_secret(previous: &str, line: &str) -> bool {
    let ends_in_base64 = |line: &str| {
        let content = line.split_once("\\n\"").map_or(line, |(content, _)| content);
        let run = content
            .bytes()
            .rev()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte));
        run.count() >= 60
    };
    line.starts_with([' ', '\t'])
        || previous.contains("-----")
        || ends_in_base64(previous)
        || ends_in_base64(line)
        || line.contains("-----END")
}
