//! Scores an answer from its evidence. Agreement does not raise the score, and there is no voting.

mod conflict;
mod finding;
mod graph;
mod score;

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::conflict::Conflict;
pub(crate) use self::conflict::find_conflicts;
use self::finding::{NormalizedFinding, group_by_finding};
pub use self::graph::Node;
pub(crate) use self::graph::build_evidence_graph;
pub use self::score::{ScopeConfidence, Score};
use crate::board::Board;
use crate::board::entry::{Entry, EntryId};
use crate::board::evidence::Confidence;
use crate::text::normalize_text;

/// A candidate answer and the entries that state it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CandidateAnswer {
    /// The finding text of the entry with the highest confidence.
    pub text: String,
    /// The entry ids, in descending order of confidence.
    pub entries: Vec<EntryId>,
}

/// The result of evaluating the evidence on a board.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Synthesis {
    /// The distinct candidate answers. If there are several, they conflict.
    pub answers: Vec<CandidateAnswer>,
    /// The confidence and its derivation, if there is exactly one answer.
    pub score: Option<Score>,
    /// Every conflict on the board.
    pub conflicts: Vec<Conflict>,
    /// The reason why the problem is unsolved; `None` if it is solved.
    pub objection: Option<String>,
}

impl Synthesis {
    /// Returns the answer if it is the only one, failed no check and meets the minimum confidence.
    pub fn solution(&self) -> Option<&str> {
        self.answers.first().filter(|_| self.objection.is_none()).map(|answer| &*answer.text)
    }
}

/// Evaluates a board without modifying it.
#[derive(Debug, Clone)]
pub struct Arbitrator<'a> {
    board: &'a Board,
    min_confidence: f64,
}

impl<'a> Arbitrator<'a> {
    /// The default minimum confidence at which a problem counts as solved.
    pub const MIN_CONFIDENCE: f64 = 0.5;

    /// Creates an arbitrator for `board`.
    pub fn new(board: &'a Board) -> Self {
        Self { board, min_confidence: Self::MIN_CONFIDENCE }
    }

    /// Sets the minimum confidence at which a problem counts as solved.
    #[must_use]
    pub fn min_confidence(self, min_confidence: Confidence) -> Self {
        Self { min_confidence: min_confidence.get(), ..self }
    }

    /// Returns the answer's confidence; `None` unless there is exactly one answer and an entry
    /// states a confidence.
    pub fn aggregate_confidence(&self) -> Option<f64> {
        self.synthesize_answer().score.map(|score| score.confidence)
    }

    /// Returns every conflict on the board.
    pub fn detect_conflicts(&self) -> Vec<Conflict> {
        self.synthesize_answer().conflicts
    }

    /// Collects the candidate answers on the board and evaluates them.
    pub fn synthesize_answer(&self) -> Synthesis {
        let mut answers: Vec<_> =
            group_by_finding(&self.board.list_answers()).into_iter().map(build_answer).collect();
        answers.sort_by_key(|answer| answer.entries[0]);
        let entry_ids: Vec<_> =
            answers.iter().flat_map(|answer| &answer.entries).copied().collect();
        let mut synthesis = self.score_entries(&entry_ids, &entry_ids);
        if answers.len() > 1 {
            let conflict = Conflict::new(entry_ids, format!("{} rival answers", answers.len()));
            if synthesis.conflicts.iter().all(|other| other.entries != conflict.entries) {
                synthesis.conflicts.insert(0, Conflict { counted: true, ..conflict });
            }
            synthesis.score = None;
        }
        let objection = match (answers.len(), &synthesis.score) {
            (0, _) => Some("No expert gave an answer.".to_owned()),
            (1, None) => Some("No entry states a confidence.".to_owned()),
            (1, Some(Score { confidence, .. })) => (*confidence < self.min_confidence).then(|| {
                format!("A confidence of {confidence} is below the {} needed.", self.min_confidence)
            }),
            (count, _) => Some(format!("There are {count} rival answers, and no vote decides.")),
        };
        Synthesis { answers, objection: synthesis.objection.or(objection), ..synthesis }
    }

    /// Scores the answer that is stated by `answer_ids` and supported by `supporting_ids`. The
    /// result has an objection only if a check failed.
    pub(crate) fn score_entries(
        &self,
        answer_ids: &[EntryId],
        supporting_ids: &[EntryId],
    ) -> Synthesis {
        let support = self.board.collect_dependencies(supporting_ids);
        let mut scored_ids: BTreeSet<_> = support.iter().map(|entry| entry.id).collect();
        let valid_entries: Vec<_> = self.board.list_valid_entries().collect();
        let is_check_on_answer = |entry: &&&Entry| {
            let Some(check) = &entry.evidence.check else { return false };
            let covers = |id: &EntryId| {
                scored_ids.contains(id) || (!check.passed && self.is_duplicated(*id, &support))
            };
            check.of.is_empty() || check.of.iter().any(covers)
        };
        let checks: Vec<_> = valid_entries.iter().filter(is_check_on_answer).copied().collect();
        let entries = [support, checks].concat();
        scored_ids.extend(entries.iter().map(|entry| entry.id));

        let mut conflicts = find_conflicts(&valid_entries);
        let failed_check = entries.iter().find(|entry| entry.evidence.is_failed_check());
        conflicts
            .extend(conflict::find_spread_conflict(&entries).filter(|_| failed_check.is_none()));
        for conflict in &mut conflicts {
            conflict.counted = conflict.entries.iter().any(|id| scored_ids.contains(id));
        }
        let answer_ids: BTreeSet<_> = answer_ids.iter().collect();
        let has_conflict = conflicts.iter().any(|conflict| conflict.counted);
        Synthesis {
            answers: Vec::new(),
            score: Score::from_entries(&entries, |id| answer_ids.contains(&id), has_conflict),
            conflicts,
            objection: failed_check.map(|Entry { author, id, content, .. }| {
                format!("The answer failed the {author} check (entry {id}): {content}")
            }),
        }
    }

    /// Returns whether any of `others` duplicates entry `id`. This keeps a failed check in effect
    /// when the same answer is posted again.
    fn is_duplicated(&self, id: EntryId, others: &[&Entry]) -> bool {
        let Some(original) = self.board.get_including_removed(id) else { return false };
        let normalize =
            |entry: &Entry| entry.evidence.finding.as_ref().map(NormalizedFinding::from_value);
        let finding = normalize(original);
        others.iter().any(|other| match (&finding, normalize(other)) {
            (Some(left), Some(right)) => left.agrees_with(&right),
            _ => normalize_text(&original.content).eq(normalize_text(&other.content)),
        })
    }
}

fn build_answer(mut entries: Vec<&Entry>) -> CandidateAnswer {
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.evidence.confidence));
    let text = entries[0].evidence.format_finding().unwrap_or_default();
    CandidateAnswer { text, entries: entries.iter().map(|entry| entry.id).collect() }
}
