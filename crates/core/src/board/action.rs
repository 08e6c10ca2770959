//! The actions that a specialist can apply to the board.

use serde::{Deserialize, Serialize};

use super::entry::EntryId;
use super::evidence::Evidence;

/// The action that results from a specialist's turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's doc comment covers its fields")]
#[non_exhaustive]
pub enum Action {
    /// Adds an entry.
    Add { content: String, evidence: Evidence },
    /// Adds several entries. A model may do so only when it reviews a diff.
    AddAll { entries: Vec<NewEntry> },
    /// Adds an entry that supersedes entry `id`.
    Revise { id: EntryId, content: String, reason: String, evidence: Evidence },
    /// Removes entry `id` from the board.
    Retract { id: EntryId, reason: String },
    /// Leaves the board unchanged. Not available to models.
    Abstain { reason: String },
}

/// The content and evidence of an entry to add.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NewEntry {
    /// The entry's text.
    pub content: String,
    /// The entry's finding, confidence, citations and links.
    pub evidence: Evidence,
}

impl Action {
    /// Creates an action that adds an entry with `content`.
    pub fn add(content: impl Into<String>) -> Self {
        Self::Add { content: content.into(), evidence: Evidence::default() }
    }

    /// Creates an action that supersedes entry `id` with `content`.
    pub fn revise(id: EntryId, content: impl Into<String>, reason: impl Into<String>) -> Self {
        let evidence = Evidence::default();
        Self::Revise { id, content: content.into(), reason: reason.into(), evidence }
    }

    /// Creates an action that retracts entry `id`.
    pub fn retract(id: EntryId, reason: impl Into<String>) -> Self {
        Self::Retract { id, reason: reason.into() }
    }

    /// Creates an action that abstains with `reason`.
    pub fn abstain(reason: impl Into<String>) -> Self {
        Self::Abstain { reason: reason.into() }
    }

    /// Sets the evidence of an `Add` or `Revise` action. Other actions are unchanged.
    #[must_use]
    pub fn with(mut self, new_evidence: Evidence) -> Self {
        if let Self::Add { evidence, .. } | Self::Revise { evidence, .. } = &mut self {
            *evidence = new_evidence;
        }
        self
    }

    /// Returns the content and evidence of each entry that the action writes.
    pub fn list_written_mut(&mut self) -> Vec<(&mut String, &mut Evidence)> {
        match self {
            Self::Add { content, evidence } | Self::Revise { content, evidence, .. } => {
                vec![(content, evidence)]
            }
            Self::AddAll { entries } => {
                entries.iter_mut().map(|entry| (&mut entry.content, &mut entry.evidence)).collect()
            }
            Self::Retract { .. } | Self::Abstain { .. } => Vec::new(),
        }
    }

    /// Returns the id of the entry that the action revises or retracts.
    pub(crate) fn get_target_id(&self) -> Option<EntryId> {
        let (Self::Revise { id, .. } | Self::Retract { id, .. }) = self else { return None };
        Some(*id)
    }
}

impl From<Evidence> for Action {
    /// Creates an action that adds an entry whose content is the finding.
    fn from(evidence: Evidence) -> Self {
        Self::add(evidence.format_finding().unwrap_or_default()).with(evidence)
    }
}
