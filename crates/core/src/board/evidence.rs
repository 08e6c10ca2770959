//! The structured data of an entry: its finding, confidence, citations and links.

use std::cmp::Ordering;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::citation::Citation;
use super::entry::EntryId;
use crate::error::BadInput;

/// A score from 0 to 1. It is not a probability.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Confidence(f64);

impl Confidence {
    /// The minimum confidence.
    pub const ZERO: Self = Self(0.0);

    /// Creates a confidence. Fails if `value` is NaN or outside 0 to 1.
    pub fn new(value: f64) -> Result<Self, BadInput> {
        if !(0.0..=1.0).contains(&value) {
            let cause = format!("a confidence of {value} is out of range");
            return Err(BadInput::new(cause, "use a number from 0 to 1"));
        }
        Ok(Self(value.abs()))
    }

    /// Returns the value, from 0 to 1.
    pub fn get(self) -> f64 {
        self.0
    }

    pub(crate) fn to_thousandths(self) -> u32 {
        (self.0 * 1000.0).round() as u32
    }
}

impl TryFrom<f64> for Confidence {
    type Error = BadInput;

    fn try_from(value: f64) -> Result<Self, BadInput> {
        Self::new(value)
    }
}

impl Eq for Confidence {}

impl Ord for Confidence {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Confidence {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The result of checking other entries. Models cannot write checks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// Whether the checked entries passed.
    pub passed: bool,
    /// The ids of the checked entries. If empty, the check applies to every answer.
    pub of: Vec<EntryId>,
}

/// The structured part of an entry. Every field is optional.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Evidence {
    /// The citations that support the entry.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cites: Vec<Citation>,
    /// The result, as a JSON value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<Value>,
    /// The method that produced the finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The author's confidence in the entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<Confidence>,
    /// The entry's domain. Defaults to the author's name unless an expert or the team sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// Whether `confidence` is an upper bound on the answer's confidence.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub critical: bool,
    /// Arbitrary data for programs.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub metadata: Map<String, Value>,
    /// The ids of the entries that this entry depends on. Invalidating any of them undermines it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rests_on: Vec<EntryId>,
    /// The ids of the entries that are incompatible with this entry.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub contradicts: Vec<EntryId>,
    /// The ids of the questions that this entry answers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<EntryId>,
    /// Present if the entry checks other entries instead of giving an answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<Check>,
}

impl Evidence {
    /// Creates evidence. Fails if `finding` is null or `confidence` is outside 0 to 1.
    pub fn new(finding: impl Into<Value>, confidence: f64) -> Result<Self, BadInput> {
        let (finding, confidence) = (finding.into(), Some(Confidence::new(confidence)?));
        if finding.is_null() {
            return Err(BadInput::new("the finding is null, NaN or infinite", "abstain instead"));
        }
        Ok(Self { finding: Some(finding), confidence, ..Self::default() })
    }

    /// Creates a passed check of the entries `checked_ids`.
    pub fn passed(
        checked_ids: impl IntoIterator<Item = EntryId>,
        finding: impl Into<Value>,
        confidence: f64,
    ) -> Result<Self, BadInput> {
        let check = Some(Check { passed: true, of: checked_ids.into_iter().collect() });
        Ok(Self { check, ..Self::new(finding, confidence)? })
    }

    /// Creates a failed check of the entries `checked_ids`. An answer that depends on them does not
    /// count as solved.
    pub fn failed(
        checked_ids: impl IntoIterator<Item = EntryId>,
        finding: impl Into<Value>,
    ) -> Self {
        Self {
            finding: Some(finding.into()),
            confidence: Some(Confidence::ZERO),
            check: Some(Check { passed: false, of: checked_ids.into_iter().collect() }),
            ..Self::default()
        }
    }

    /// Sets the method that produced the finding.
    #[must_use]
    pub fn method(self, method: impl Into<String>) -> Self {
        Self { method: Some(method.into()), ..self }
    }

    /// Sets the scope.
    #[must_use]
    pub fn scope(self, scope: impl Into<String>) -> Self {
        Self { scope: Some(scope.into()), ..self }
    }

    /// Makes the confidence an upper bound on the answer's confidence.
    #[must_use]
    pub fn critical(self) -> Self {
        Self { critical: true, ..self }
    }

    /// Inserts `value` into the metadata under `key`.
    #[must_use]
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Adds a citation, which is verified before the entry is added to the board.
    #[must_use]
    pub fn cite(mut self, citation: Citation) -> Self {
        self.cites.push(citation);
        self
    }

    /// Sets the ids of the entries that this entry depends on.
    #[must_use]
    pub fn rests_on(self, ids: impl IntoIterator<Item = EntryId>) -> Self {
        Self { rests_on: ids.into_iter().collect(), ..self }
    }

    /// Sets the ids of the entries that this entry contradicts.
    #[must_use]
    pub fn contradicts(self, ids: impl IntoIterator<Item = EntryId>) -> Self {
        Self { contradicts: ids.into_iter().collect(), ..self }
    }

    /// Sets the ids of the questions that this entry answers.
    #[must_use]
    pub fn answers(self, ids: impl IntoIterator<Item = EntryId>) -> Self {
        Self { answers: ids.into_iter().collect(), ..self }
    }

    /// Formats the finding for display: a string without its quotes, any other value as JSON.
    pub fn format_finding(&self) -> Option<String> {
        self.finding.as_ref().map(|finding| match finding {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        })
    }

    /// Returns whether the evidence is a failed check.
    pub fn is_failed_check(&self) -> bool {
        self.check.as_ref().is_some_and(|check| !check.passed)
    }

    /// Iterates over the ids in `rests_on`, `contradicts` and `check`.
    pub(crate) fn list_linked_ids(&self) -> impl Iterator<Item = EntryId> {
        let checked = self.check.iter().flat_map(|check| &check.of);
        self.rests_on.iter().chain(&self.contradicts).chain(checked).copied()
    }
}
