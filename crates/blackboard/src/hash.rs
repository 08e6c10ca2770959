//! Computes the hashes that identify runs in the store.

use sha2::{Digest, Sha256};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns the first 128 bits of the SHA-256 of the length-prefixed `parts`, in hex.
pub(crate) fn hash_parts(parts: &[&str]) -> String {
    let append_part = |hasher: Sha256, part: &&str| {
        hasher.chain_update((part.len() as u64).to_le_bytes()).chain_update(part)
    };
    hex::encode(&parts.iter().fold(Sha256::new(), append_part).finalize()[..16])
}
