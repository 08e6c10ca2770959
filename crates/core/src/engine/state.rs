//! The state of a run, derived from its events.

use std::collections::BTreeMap;

use crate::board::Board;
use crate::board::entry::{EntryId, RemovalReason};
use crate::protocol::decision::Verdict;
use crate::protocol::event::Event;
use crate::protocol::outcome::{FailedTurn, RunId};

/// A pure fold over events. Nothing else modifies it, so replaying a ledger restores it.
#[derive(Debug, Clone, Default)]
pub(crate) struct State {
    pub board: Board,
    /// Revised or retracted entries that the next cleanup removes.
    pub pending_removals: BTreeMap<EntryId, RemovalReason>,
    pub rounds: u32,
    /// Whether the last committed round left the board unchanged and had no critic turn.
    pub stalled: bool,
    pub solution: Option<String>,
    pub best_candidate: Option<String>,
    pub objection: Option<String>,
    /// The latest verdict's question for the user.
    pub question: Option<String>,
    /// The run that this run follows up on.
    pub follows: Option<RunId>,
    /// The `entries` of the latest verdict.
    pub verdict_entries: Vec<EntryId>,
    /// The entry that proposed the latest verdict's solution to the checkers.
    pub proposal: Option<EntryId>,
    pub failed_turns: Vec<FailedTurn>,
    pub warnings: Vec<String>,
    /// The budget limit that denied a call, if any.
    pub out_of_budget: Option<String>,
    pub is_locked: bool,
    /// Whether any round is committed, including round 0.
    pub has_committed_round: bool,
}

impl State {
    pub fn new(problem: String) -> Self {
        Self { board: Board::new(problem), ..Self::default() }
    }

    pub fn apply_event(&mut self, round: u32, event: &Event) {
        if let Some(entry) = event.get_entry() {
            self.pending_removals
                .extend(entry.revises.map(|revised_id| (revised_id, RemovalReason::Superseded)));
            self.board.push(entry.clone());
        }
        match event {
            Event::Proposed { entry } => self.proposal = Some(entry.id),
            Event::Overruled { entry } => {
                self.solution = None;
                self.objection = Some(entry.content.clone());
            }
            Event::Resumed { raised: true, .. } => self.out_of_budget = None,
            Event::Forked { .. } => {
                self.solution = None;
                self.question = None;
                self.out_of_budget = None;
            }
            Event::Linked { from } => self.follows = Some(from.clone()),
            Event::Hinted { .. } => self.stalled = false,
            Event::Withdrawn { id } => {
                self.board.remove(*id, RemovalReason::Retracted);
                // The best candidate may depend on the removed entry, so it is discarded.
                self.best_candidate = None;
                self.verdict_entries.clear();
                self.stalled = false;
            }
            Event::Retracted { id, .. } => {
                self.pending_removals.insert(*id, RemovalReason::Retracted);
            }
            Event::Cleaned { id, reason } => {
                self.pending_removals.remove(id);
                self.board.remove(*id, *reason);
            }
            Event::Failed { author, reason, .. } => {
                let (author, reason) = (author.clone(), reason.clone());
                self.failed_turns.push(FailedTurn { round, author, reason });
            }
            Event::Spent { reason, .. } => self.out_of_budget = Some(reason.clone()),
            Event::Judged { verdict, .. } => self.apply_verdict(verdict.clone()),
            Event::Noticed { notice } if !self.warnings.contains(notice) => {
                self.warnings.push(notice.clone())
            }
            Event::Locked => self.is_locked = true,
            Event::Arbitrated { answer, objection } => {
                self.solution = answer.clone().filter(|_| objection.is_none());
                self.best_candidate = answer.clone();
                self.objection = objection.clone();
            }
            Event::Closed { stalled } => {
                self.rounds = round;
                self.stalled = *stalled;
                self.has_committed_round = true;
            }
            _ => {}
        }
    }

    fn apply_verdict(&mut self, verdict: Verdict) {
        self.proposal = None;
        match verdict {
            Verdict::Solved { solution, best_candidate, entries } => {
                self.solution = Some(solution.clone());
                self.objection = None;
                self.best_candidate = best_candidate.or(Some(solution));
                self.verdict_entries = entries;
            }
            Verdict::Open { objection, best_candidate, question } => {
                self.question = question;
                self.solution = None;
                self.objection = Some(objection);
                self.best_candidate = best_candidate.or(self.best_candidate.take());
                self.verdict_entries.clear();
            }
        }
    }
}
