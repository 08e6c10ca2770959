//! The evidence API: a board that the caller writes directly, outside any run.

use std::sync::Arc;
use std::time::SystemTime;

use blackboard_core::{Arbitrator, BadInput, Board, CRITIC, Entry, EntryId, Evidence, Roster};

/// An entry, with the time at which it was written.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TimestampedEntry {
    /// The entry.
    pub entry: Arc<Entry>,
    /// When it was written.
    pub timestamp: SystemTime,
}

/// An append-only store of evidence for one request.
#[derive(Debug, Clone)]
pub struct Blackboard {
    board: Board,
    entries: Vec<TimestampedEntry>,
    is_locked: bool,
}

impl Blackboard {
    /// Creates an unlocked board for `request`.
    pub fn new(request: impl Into<String>) -> Self {
        Self { board: Board::new(request), entries: Vec::new(), is_locked: false }
    }

    /// Clears the board and unlocks it, for a new request.
    pub fn start_request(&mut self, request: impl Into<String>) {
        *self = Self::new(request);
    }

    /// Adds an expert's evidence and returns its id. Fails after [`lock`](Self::lock).
    pub fn write_evidence(
        &mut self,
        expert: &str,
        evidence: Evidence,
    ) -> Result<EntryId, BadInput> {
        if self.is_locked {
            return Err(BadInput::new("the board is locked", "call `start_request` for a new one"));
        }
        if expert.trim().is_empty() || Roster::is_same_name(expert, CRITIC) {
            return Err(BadInput::new(
                format!("invalid expert name `{expert}`: it is empty or reserved"),
                "choose another name",
            ));
        }
        let entry = self.board.post(expert, evidence)?;
        let id = entry.id;
        self.entries.push(TimestampedEntry { entry, timestamp: SystemTime::now() });
        Ok(id)
    }

    /// Returns the evidence, oldest first, optionally filtered by `expert` and `scope`.
    pub fn read_evidence(
        &self,
        expert: Option<&str>,
        scope: Option<&str>,
    ) -> Vec<&TimestampedEntry> {
        let matches_filters = |TimestampedEntry { entry, .. }: &&TimestampedEntry| {
            expert.is_none_or(|expert| Roster::is_same_name(expert, &entry.author))
                && scope.is_none_or(|scope| scope == entry.get_scope())
        };
        self.entries.iter().filter(matches_filters).collect()
    }

    /// Rejects all further writes.
    pub fn lock(&mut self) {
        self.is_locked = true;
    }

    /// Returns the read-only view that experts receive.
    pub fn board(&self) -> &Board {
        &self.board
    }

    /// Returns an arbitrator for the current evidence.
    pub fn arbitrator(&self) -> Arbitrator<'_> {
        Arbitrator::new(&self.board)
    }
}
