//! Computes an answer's confidence and records its derivation.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::board::entry::{Entry, EntryId};
use crate::board::evidence::Confidence;

const CONFLICT_FACTOR: f64 = 0.7;

/// An entry that contributes to the aggregate confidence.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct ScopeConfidence {
    /// The entry's confidence.
    pub confidence: Confidence,
    /// The entry's id.
    pub entry: EntryId,
    /// The entry's scope.
    pub scope: String,
}

/// The derivation of an aggregate confidence. Values are rounded to three decimals.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    /// The entry with the lowest confidence in each scope, in ascending order of confidence.
    pub links: Vec<ScopeConfidence>,
    /// The geometric mean of the confidences in `links`.
    pub mean: f64,
    /// The total amount that the counted conflicts subtracted from `mean`.
    pub conflict_cost: f64,
    /// The critical entry with the lowest confidence, if it limited the result.
    pub capped_by: Option<ScopeConfidence>,
    /// The aggregate confidence.
    pub confidence: f64,
}

impl Score {
    /// Scores `entries`. Returns `None` if no entry states a confidence.
    pub(super) fn from_entries(
        entries: &[&Entry],
        is_answer_entry: impl Fn(EntryId) -> bool,
        has_conflict: bool,
    ) -> Option<Self> {
        let confidences =
            entries.iter().filter_map(|entry| Some((entry.evidence.confidence?, *entry)));
        let to_scope_confidence = |(confidence, entry): (_, &Entry)| ScopeConfidence {
            confidence,
            entry: entry.id,
            scope: entry.get_scope().to_owned(),
        };
        let mut minimums = BTreeMap::new();
        for (confidence, entry) in confidences.clone() {
            let minimum = minimums.entry(entry.get_scope()).or_insert((confidence, entry));
            if confidence < minimum.0 {
                *minimum = (confidence, entry);
            }
        }
        let mut links: Vec<_> = minimums.into_values().map(to_scope_confidence).collect();
        links.sort_unstable();
        links.first()?;

        let log_sum: f64 = links.iter().map(|link| link.confidence.get().ln()).sum();
        let mean = (log_sum / links.len() as f64).exp();
        let penalized =
            round_to_thousandths(if has_conflict { mean * CONFLICT_FACTOR } else { mean });
        let critical =
            confidences.filter(|(_, entry)| entry.evidence.critical || is_answer_entry(entry.id));
        let cap = critical.min_by_key(|(confidence, _)| *confidence).map(to_scope_confidence);
        let capped_by = cap.filter(|cap| cap.confidence.get() < penalized);
        Some(Self {
            links,
            mean: round_to_thousandths(mean),
            conflict_cost: round_to_thousandths(round_to_thousandths(mean) - penalized),
            confidence: capped_by.as_ref().map_or(penalized, |cap| cap.confidence.get()),
            capped_by,
        })
    }
}

fn round_to_thousandths(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}
