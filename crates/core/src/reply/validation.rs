//! Validates a specialist's action against the board.

use super::InvalidReply;
use crate::board::Board;
use crate::board::action::Action;
use crate::board::entry::EntryId;
use crate::protocol::rules::Mode;

const MAX_CITATIONS: usize = 20;

impl Action {
    /// Validates the action against `board`, which must be the board that `author` was shown.
    pub fn check(&self, author: &str, board: &Board, mode: Mode) -> Result<(), InvalidReply> {
        let reject = |message: String| Err(InvalidReply::new(message));
        let new_entries = match self {
            Self::Add { content, evidence } | Self::Revise { content, evidence, .. } => {
                vec![(content, evidence)]
            }
            Self::AddAll { entries } => {
                entries.iter().map(|entry| (&entry.content, &entry.evidence)).collect()
            }
            Self::Retract { .. } | Self::Abstain { .. } => Vec::new(),
        };
        for (content, evidence) in new_entries {
            if content.trim().is_empty() {
                return reject("the entry is empty".into());
            }
            if evidence.cites.len() > MAX_CITATIONS {
                return reject(format!("it has more than {MAX_CITATIONS} cites"));
            }
            if let Some(id) = evidence.list_linked_ids().find(|id| board.get(*id).is_none()) {
                return reject(format!("entry {id} is not on the board"));
            }
        }
        let Some(id) = self.get_target_id() else { return Ok(()) };
        match board.get(id) {
            _ if mode == Mode::Witness => reject("a witness can only add an entry".into()),
            _ if id == EntryId::PROBLEM => {
                reject("entry 1 is the problem, which cannot be revised or retracted".into())
            }
            None => reject(format!("entry {id} is not on the board")),
            Some(target) if target.question => {
                reject(format!("entry {id} is a question; answer it"))
            }
            Some(target) if target.evidence.is_failed_check() && target.author != author => {
                reject(format!("entry {id} is a failed check, which only its author can withdraw"))
            }
            Some(_) => Ok(()),
        }
    }
}
