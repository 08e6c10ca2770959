//! Finds the open questions and disputes of a board, and renders them into prompts.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::arbitrator::{Conflict, find_conflicts};
use crate::board::Board;
use crate::board::entry::{Entry, EntryId};
use crate::config::role::Role;

impl Board {
    /// Lists the planner's questions that no valid entry answers, and the resolver's questions
    /// whose conflict is unresolved.
    pub fn list_open_questions(&self) -> Vec<EntryId> {
        let is_open = |question: &&Entry| {
            if question.about.is_empty() {
                return !self
                    .list_valid_entries()
                    .any(|entry| entry.evidence.answers.contains(&question.id));
            }
            let disputed: Vec<_> =
                self.list_valid_entries().filter(|entry| is_in_dispute(entry, question)).collect();
            !find_conflicts(&disputed).is_empty()
        };
        self.entries()
            .filter(|entry| entry.question)
            .filter(is_open)
            .map(|entry| entry.id)
            .collect()
    }

    pub(crate) fn list_conflicts(&self) -> Vec<Conflict> {
        find_conflicts(&self.list_valid_entries().collect::<Vec<_>>())
    }

    /// Lists the live entries of conflicts that no dispute covers. A dispute also covers the
    /// entries that respond to it.
    pub(crate) fn list_unaddressed_conflict_entries(&self) -> Vec<EntryId> {
        let disputes: Vec<_> =
            self.list_valid_entries().filter(|entry| !entry.about.is_empty()).collect();
        let is_unaddressed = |conflict: &Conflict| {
            let entries = conflict.entries.iter().map(|id| self.get(*id));
            entries.collect::<Option<Vec<_>>>().is_some_and(|entries| {
                !disputes
                    .iter()
                    .any(|question| entries.iter().all(|entry| is_in_dispute(entry, question)))
            })
        };
        let entry_ids = self
            .list_conflicts()
            .into_iter()
            .filter(is_unaddressed)
            .flat_map(|conflict| conflict.entries);
        entry_ids.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(crate) fn get_latest_dispute(&self) -> Option<&Entry> {
        self.entries().rfind(|entry| !entry.about.is_empty())
    }

    /// Lists the entries by `author` in the latest dispute.
    pub(crate) fn list_disputed_entries(&self, author: &str) -> Vec<EntryId> {
        let entry_ids = self.get_latest_dispute().into_iter().flat_map(|question| &question.about);
        entry_ids
            .filter(|id| self.get(**id).is_some_and(|entry| entry.author == author))
            .copied()
            .collect()
    }

    /// Appends to `prompt` the questions and conflicts that are relevant to `role`.
    pub(crate) fn write_questions(
        &self,
        role: Role,
        disputed_entries: &[EntryId],
        prompt: &mut String,
    ) {
        let format_ids = |ids: &[EntryId]| {
            ids.iter().map(|id| format!("entry {id}")).collect::<Vec<_>>().join(", ")
        };
        let open_questions = self.list_open_questions();
        let _ = match (role, self.get_latest_dispute()) {
            (Role::Resolver, _) => {
                write!(
                    prompt,
                    "\n\nIn conflict: {}.",
                    format_ids(&self.list_unaddressed_conflict_entries())
                )
            }
            (_, Some(question)) if !disputed_entries.is_empty() => write!(
                prompt,
                "\n\nYour {} is disputed, and entry {} asks for what would settle it.\n{}",
                format_ids(disputed_entries),
                question.id,
                include_str!("../../prompts/hearing.md").trim_end()
            ),
            _ if open_questions.is_empty() => Ok(()),
            (Role::Specialist, _) => write!(
                prompt,
                "\n\nOpen questions: {}. If your entry answers any, give their ids as \"answers\".",
                format_ids(&open_questions)
            ),
            (Role::Control | Role::Critic, _) => {
                write!(prompt, "\n\nOpen questions: {}.", format_ids(&open_questions))
            }
            _ => Ok(()),
        };
    }
}

fn is_in_dispute(entry: &Entry, dispute: &Entry) -> bool {
    dispute.about.contains(&entry.id) || entry.evidence.answers.contains(&dispute.id)
}
