//! The storage, hashing and decoding of raw bytes.

mod clean;
mod scratch;

use std::fs::File;

use rayon::prelude::*;
use sha2::{Digest, Sha256};

pub use self::clean::clean_text;
pub(crate) use self::clean::decode_bytes;
pub(crate) use self::scratch::{Blob, MAX_BUFFERED_BYTES, Scratch};
use crate::Error;

/// The limit on one line, and on a document that is parsed whole.
pub(crate) const MAX_CHUNK_BYTES: u64 = 256 << 20;
const HASH_BLOCK_BYTES: u64 = 1 << 20;

/// Returns the SHA-256 of the blocks' SHA-256 hashes, which are computed in parallel.
pub(crate) fn hash_blob(blob: &Blob) -> Result<[u8; 32], Error> {
    let hash_block = |buffer: &mut Vec<u8>, index: u64| {
        let block = blob.slice(index * HASH_BLOCK_BYTES, HASH_BLOCK_BYTES);
        Ok(<[u8; 32]>::from(Sha256::digest(block.read(buffer)?)))
    };
    let indexes = (0..blob.byte_count.div_ceil(HASH_BLOCK_BYTES)).into_par_iter();
    let hashes: Result<Vec<_>, Error> = indexes.map_init(Vec::new, hash_block).collect();
    Ok(Sha256::digest(hashes?.concat()).into())
}

/// The content hash of a source, which stored runs record.
pub(crate) fn hash_content(raw: &Blob, database_files: &[File]) -> Result<String, Error> {
    let mut hasher = Sha256::new_with_prefix(hash_blob(raw)?);
    for file in database_files {
        hasher.update(hash_blob(&Blob::from_file(file.try_clone()?, file.metadata()?.len()))?);
    }
    Ok(hex::encode(hasher.finalize()))
}
