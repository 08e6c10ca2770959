//! Detects conflicts between entries.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::finding::group_by_finding;
use crate::board::entry::{Entry, EntryId};

/// The largest difference between confidences, in thousandths, that is not a conflict.
const MAX_CONFIDENCE_SPREAD: u32 = 300;

/// A set of valid entries that are mutually inconsistent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Conflict {
    /// The ids of the conflicting entries.
    pub entries: Vec<EntryId>,
    /// A description of the conflict.
    pub reason: String,
    /// Whether the conflict involves the answer's evidence, and therefore lowers its confidence.
    pub counted: bool,
}

impl Conflict {
    pub(super) fn new(entries: impl IntoIterator<Item = EntryId>, reason: String) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_unstable();
        Self { entries, reason, counted: false }
    }
}

/// Finds incompatible findings within a scope, `contradicts` links and competing revisions.
/// `valid_entries` must be sorted by id.
pub(crate) fn find_conflicts(valid_entries: &[&Entry]) -> Vec<Conflict> {
    let mut scopes: BTreeMap<&str, Vec<&Entry>> = BTreeMap::new();
    let mut revisions: BTreeMap<EntryId, Vec<EntryId>> = BTreeMap::new();
    let mut contradictions: BTreeMap<EntryId, Vec<EntryId>> = BTreeMap::new();
    for &entry in valid_entries {
        if entry.evidence.check.is_none() && entry.evidence.finding.is_some() {
            scopes.entry(entry.get_scope()).or_default().push(entry);
        }
        if let Some(revised_id) = entry.revises {
            revisions.entry(revised_id).or_default().push(entry.id);
        }
        for &target_id in &entry.evidence.contradicts {
            if valid_entries.binary_search_by_key(&target_id, |entry| entry.id).is_ok() {
                contradictions.entry(target_id).or_default().push(entry.id);
            }
        }
    }
    let scopes = scopes
        .into_iter()
        .filter(|(_, entries)| entries.len() > 1 && group_by_finding(entries).len() > 1);
    let findings = scopes.map(|(scope, entries)| {
        let reason = format!("incompatible findings in scope `{scope}`");
        Conflict::new(entries.iter().map(|entry| entry.id), reason)
    });
    let links = contradictions.into_iter().map(|(id, source_ids)| {
        Conflict::new(source_ids.into_iter().chain([id]), format!("entry {id} is contradicted"))
    });
    let competing = revisions.into_iter().filter(|(_, ids)| ids.len() > 1);
    let competing = competing.map(|(revised_id, ids)| {
        Conflict::new(ids, format!("rival revisions of entry {revised_id}"))
    });
    findings.chain(links).chain(competing).collect()
}

/// Returns a conflict between the entries with the lowest and highest confidence if their
/// difference exceeds `MAX_CONFIDENCE_SPREAD`.
pub(super) fn find_spread_conflict(entries: &[&Entry]) -> Option<Conflict> {
    let confidences =
        entries.iter().filter_map(|entry| Some((entry.evidence.confidence?, entry.id)));
    let (low, low_id) = confidences.clone().min()?;
    let (high, high_id) = confidences.max()?;
    (high.to_thousandths() - low.to_thousandths() > MAX_CONFIDENCE_SPREAD).then(|| {
        let (first, second) = if low_id < high_id { (low, high) } else { (high, low) };
        let reason = format!("confidences {first} and {second} are more than 0.3 apart");
        Conflict::new([low_id, high_id], reason)
    })
}
