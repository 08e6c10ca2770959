//! Builds the problem and the initial board of a run that follows up on an earlier one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::board::Board;
use crate::board::author::{EARLIER_RUN, USER};
use crate::board::entry::{Entry, EntryId};
use crate::board::evidence::Evidence;
use crate::protocol::event::Event;
use crate::protocol::outcome::Outcome;
use crate::protocol::rules::Rules;

/// The start of a follow-up run.
#[derive(Debug, Clone)]
pub struct FollowUp {
    /// The problem of the new run.
    pub problem: String,
    /// The events that link the run and add its inherited entries.
    pub events: Vec<Event>,
}

impl FollowUp {
    /// Builds the follow-up to `earlier`, which ran with `rules`. `text` is the user's reply if
    /// that run stopped for input, and otherwise a new question.
    pub fn new(earlier: &Outcome, rules: &Rules, text: &str) -> Self {
        let earlier_problem = earlier.board.problem();
        let problem = match &earlier.question {
            Some(question) => {
                format!("{earlier_problem}\n\nThe team asked: {question}\nThe user replied: {text}")
            }
            None => text.to_owned(),
        };
        let mut builder = BoardBuilder {
            board: Board::new(""),
            new_ids: BTreeMap::new(),
            events: vec![Event::Linked { from: earlier.run.clone() }],
        };
        if earlier.question.is_none() {
            let content = format!("This follows up on an earlier problem: {earlier_problem}");
            builder.add_entry(USER, content, Evidence::default(), Vec::new());
        }
        for entry in list_inherited_entries(earlier, rules) {
            let id = builder.add_entry(
                &entry.author,
                entry.content.clone(),
                entry.evidence.clone(),
                entry.unverified.clone(),
            );
            builder.new_ids.insert(entry.id, id);
        }
        if let Some(solution) = &earlier.solution {
            let evidence = Evidence::default().rests_on(earlier.entries.iter().copied());
            let content = format!("The answer to the earlier problem was: {solution}");
            builder.add_entry(EARLIER_RUN, content, evidence, earlier.unverified.clone());
        }
        Self { problem, events: builder.events }
    }
}

/// Lists the valid findings of `earlier`. The analyzers run again on the current sources, so their
/// entries are included only if the answer or another entry rests on them.
fn list_inherited_entries<'a>(earlier: &'a Outcome, rules: &Rules) -> Vec<&'a Entry> {
    let board = &earlier.board;
    let is_claim = |entry: &&Entry| entry.is_finding() && entry.evidence.check.is_none();
    let findings = board.list_valid_entries().filter(is_claim);
    let others = findings.clone().filter(|entry| !rules.is_analyzer(&entry.author));
    let root_ids: Vec<_> = others.map(|entry| entry.id).chain(earlier.entries.clone()).collect();
    let ids: BTreeSet<_> =
        board.collect_dependencies(&root_ids).iter().map(|entry| entry.id).collect();
    findings.filter(|entry| ids.contains(&entry.id)).collect()
}

struct BoardBuilder {
    board: Board,
    /// The id on `board` of each inherited entry.
    new_ids: BTreeMap<EntryId, EntryId>,
    events: Vec<Event>,
}

impl BoardBuilder {
    /// Adds an entry without the `finding` and `metadata` of `evidence`, which answer the earlier
    /// problem.
    fn add_entry(
        &mut self,
        author: &str,
        content: String,
        evidence: Evidence,
        unverified: Vec<String>,
    ) -> EntryId {
        let map_ids =
            |ids: &[EntryId]| ids.iter().filter_map(|id| self.new_ids.get(id)).copied().collect();
        let evidence = Evidence {
            rests_on: map_ids(&evidence.rests_on),
            contradicts: map_ids(&evidence.contradicts),
            cites: evidence.cites,
            method: evidence.method,
            confidence: evidence.confidence,
            scope: evidence.scope,
            ..Evidence::default()
        };
        let entry = self.board.create_next_entry(author, 0, content, evidence);
        let (id, entry) = (entry.id, Arc::new(Entry { unverified, ..entry }));
        self.board.push(entry.clone());
        self.events.push(Event::Inherited { entry });
        id
    }
}
