//! Builds and verifies the hash chain that links each record to its predecessors.

use std::borrow::Borrow;

use blackboard_core::{Record, RunId};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::summary::Summary;

/// A record in its stored form.
pub struct Row {
    /// The sequence number in the run, starting at 1.
    pub seq: u32,
    /// The serialized record. The hash covers exactly these bytes.
    pub json: Vec<u8>,
    /// The SHA-256 of the previous [`Head::hash`] followed by `json`.
    pub hash: Vec<u8>,
}

/// The head of a hash chain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Head {
    /// The number of records in the chain.
    pub record_count: u32,
    /// The last hash in hexadecimal, or the run's id before the first record.
    pub hash: String,
}

impl Head {
    /// Creates the head of an empty chain for `run`.
    pub fn new(run: &RunId) -> Self {
        Self { record_count: 0, hash: run.0.clone() }
    }

    /// Appends the serialized record `json` to the chain and returns its row.
    pub fn append_record(&mut self, json: Vec<u8>) -> Row {
        let hash = self.advance_hash(&json);
        Row { seq: self.record_count, json, hash }
    }

    /// Advances the head by one record and returns that record's hash.
    fn advance_hash(&mut self, json: &[u8]) -> Vec<u8> {
        let hash = Sha256::new_with_prefix(&self.hash).chain_update(json).finalize().to_vec();
        *self = Self { record_count: self.record_count + 1, hash: hex::encode(&hash) };
        hash
    }
}

/// Verifies `rows` against `summary.head`. Returns the records, or describes the first mismatch.
pub fn check_hash_chain(
    summary: &Summary,
    rows: impl IntoIterator<Item: Borrow<Row>>,
) -> Result<Vec<Record>, String> {
    let mut head = Head::new(&summary.run);
    let mut records = Vec::new();
    for row in rows {
        let Row { seq, json, hash } = row.borrow();
        let expected = head.advance_hash(json);
        if head.record_count != *seq {
            return Err(format!("record {} is missing", head.record_count));
        }
        if expected != *hash {
            return Err(format!("record {seq} does not match its hash"));
        }
        // An expert's finding may be nested to any depth.
        let mut deserializer = serde_json::Deserializer::from_slice(json);
        deserializer.disable_recursion_limit();
        let record = Record::deserialize(&mut deserializer);
        records.push(record.map_err(|error| format!("record {seq} cannot be parsed: {error}"))?);
    }
    if head != summary.head || records.is_empty() {
        return Err(format!(
            "hash chain mismatch: expected {} records ending in {}, found {} ending in {}",
            summary.head.record_count, summary.head.hash, head.record_count, head.hash
        ));
    }
    Ok(records)
}
