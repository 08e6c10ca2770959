//! Finds the entries that support the critic's solution, and validates that support.

use serde_json::Value;

use super::state::State;
use crate::arbitrator::{Arbitrator, Synthesis};
use crate::board::author::USER;
use crate::board::entry::{Entry, EntryId};
use crate::board::{Board, parse_id_ranges};
use crate::protocol::rules::{Mode, Rules};
use crate::terms::{ClaimBasis, ClaimTrace};

const MISSING_CITATION_OBJECTION: &str =
    "No checked quote stands behind the answer. Quote the evidence, or rest on an entry that does.";

#[derive(Default)]
pub(crate) struct Support {
    /// The entries that the critic referenced, in its order.
    pub referenced_entries: Vec<EntryId>,
    /// The entries that state the answer.
    pub answer_entries: Vec<EntryId>,
    /// `answer_entries` and the other entries that support the answer.
    pub supporting_entries: Vec<EntryId>,
}

/// Finds the support of the solution or the best candidate. The first valid entry that the critic
/// references states the answer. If there is none, any valid claim may.
pub(crate) fn find_support(state: &State) -> Support {
    let board = &state.board;
    let Some(text) = state.solution.as_ref().or(state.best_candidate.as_ref()) else {
        return Support::default();
    };
    let mut referenced_entries = state.verdict_entries.clone();
    if referenced_entries.is_empty() {
        let texts = [text].into_iter().chain(&state.best_candidate);
        referenced_entries = texts
            .map(|text| board.find_referenced_ids(text))
            .find(|cited| !cited.is_empty())
            .unwrap_or_default();
    }
    let is_claim = |entry: &&Entry| entry.is_finding() && entry.evidence.check.is_none();
    let is_valid_claim = |id: &EntryId| board.get_valid_entry(*id).filter(is_claim).is_some();
    let supporting_entries: Vec<_> =
        referenced_entries.iter().copied().filter(is_valid_claim).collect();
    if supporting_entries.is_empty() {
        let supporting_entries: Vec<_> =
            board.list_valid_entries().filter(is_claim).map(|entry| entry.id).collect();
        return Support {
            referenced_entries,
            answer_entries: supporting_entries.clone(),
            supporting_entries,
        };
    }
    Support {
        referenced_entries,
        answer_entries: supporting_entries[..1].to_vec(),
        supporting_entries,
    }
}

pub(crate) fn score_solution(state: &State) -> Synthesis {
    let Support { answer_entries, mut supporting_entries, referenced_entries } =
        find_support(state);
    // Other entries may state a rival's claim, so they give a candidate no confidence.
    if state.solution.is_none()
        && !referenced_entries.iter().any(|id| supporting_entries.contains(id))
    {
        let synthesis = Arbitrator::new(&state.board).score_entries(&[], &[]);
        return Synthesis { score: None, ..synthesis };
    }
    // Checks of a solution reference the entry that proposed it.
    supporting_entries.extend(state.proposal);
    Arbitrator::new(&state.board).score_entries(&answer_entries, &supporting_entries)
}

/// Returns an objection if the evidence does not support the critic's solution.
pub(crate) fn find_objection(state: &State, rules: &Rules) -> Option<String> {
    let Support { referenced_entries, supporting_entries, .. } = find_support(state);
    let (board, solution) = (&state.board, state.solution.as_ref()?);
    let is_undermined = |id: &&EntryId| board.get(**id).is_some_and(|entry| entry.undermined);
    // Unless citations are required, an undermined entry matters only if no referenced entry is
    // valid.
    let is_strict = rules.requires_citations()
        || !referenced_entries.iter().any(|id| supporting_entries.contains(id));
    let undermined =
        referenced_entries.iter().find(is_undermined).filter(|_| is_strict).map(|id| {
            format!("The solution rests on entry {id}, which is undermined. Revise it first.")
        });
    let find_missing_entry = || {
        let id = find_missing_entry(state, solution, rules)?;
        Some(format!("The solution rests on entry {id}, which is not on the board."))
    };
    let find_citation_objection = || match &state.verdict_entries[..] {
        _ if !rules.requires_citations() => None,
        [] => Some("The solution names no `entries` that it rests on.".into()),
        entries => find_evidence_objection(solution, entries, board, rules),
    };
    score_solution(state)
        .objection
        .or(undermined)
        .or_else(find_missing_entry)
        .or_else(|| find_failure_objection(state, rules))
        .or_else(find_citation_objection)
}

/// Finds an entry that the verdict names, but that never existed or, if citations are required, is
/// no longer on the board.
fn find_missing_entry(state: &State, solution: &str, rules: &Rules) -> Option<EntryId> {
    let board = &state.board;
    let never_existed = |id: &EntryId| board.get_including_removed(*id).is_none();
    let is_missing = |id: &EntryId| {
        never_existed(id) || (rules.requires_citations() && board.get(*id).is_none())
    };
    let find_mentioned = || {
        let mut ids = parse_id_ranges(solution, &["entry", "entries"])
            .into_iter()
            .map(|(_, last)| EntryId(last));
        let id = ids.find(never_existed).filter(|_| state.verdict_entries.is_empty())?;
        // The subject of the problem may itself have entries, such as those of a ledger.
        (!board.problem().to_lowercase().contains("entr")).then_some(id)
    };
    state.verdict_entries.iter().copied().find(is_missing).or_else(find_mentioned)
}

/// Returns an objection if specialists had turns, and all of them failed.
fn find_failure_objection(state: &State, rules: &Rules) -> Option<String> {
    let is_specialist =
        |name: &str| rules.roster.list_specialists().any(|member| member.name == name);
    let has_finding = state.board.list_valid_entries().any(|entry| is_specialist(&entry.author));
    let failure = state.failed_turns.iter().rfind(|turn| is_specialist(&turn.author));
    failure.filter(|_| !has_finding).map(|turn| {
        format!("No specialist has contributed, because its turn failed: {}", turn.reason)
    })
}

/// Returns an objection unless the quotes behind `entries` contain something that `answer` states.
pub(crate) fn find_evidence_objection(
    answer: &str,
    entries: &[EntryId],
    board: &Board,
    rules: &Rules,
) -> Option<String> {
    if !board.is_quoted(entries) {
        return Some(MISSING_CITATION_OBJECTION.to_owned());
    }
    let mut trace = trace_answer(answer, entries, board, rules);
    // A bare answer, such as "yes", has its reasons in the entry that gives it.
    if !trace.is_supported
        && !trace.has_terms
        && (rules.mode == Mode::Witness || rules.shape.is_some())
    {
        let entry = board.get_including_removed(*entries.first()?)?;
        trace = build_basis(entries, board, rules).trace_claim(&entry.content);
    }
    (!trace.is_supported).then(|| match trace.unverified.join(", ") {
        terms if terms.is_empty() => {
            "The quotes behind the answer show nothing that it states. Name the facts that they show."
                .to_owned()
        }
        terms => format!("No quote behind the answer has any of its terms: {terms}."),
    })
}

/// Traces `answer` to `entries`, and to the entries that it mentions.
pub(crate) fn trace_answer(
    answer: &str,
    entries: &[EntryId],
    board: &Board,
    rules: &Rules,
) -> ClaimTrace {
    let mut ids = board.find_referenced_ids(answer);
    ids.retain(|id| board.get_valid_entry(*id).is_some());
    ids.extend(entries);
    let claim = match serde_json::from_str(answer) {
        Ok(value @ (Value::Object(_) | Value::Array(_))) => join_json_values(&value),
        _ => answer.to_owned(),
    };
    build_basis(&ids, board, rules).trace_claim(&claim)
}

/// Lists the terms of a model's new `entry` that are not in its evidence.
pub(crate) fn list_unverified_terms(entry: &Entry, board: &Board, rules: &Rules) -> Vec<String> {
    if !rules.requires_citations() || !rules.is_model_finding(entry) {
        return Vec::new();
    }
    let mut basis = build_basis(&entry.evidence.rests_on, board, rules);
    basis.citations.extend(&entry.evidence.cites);
    basis.trace_claim(&entry.content).unverified
}

/// Collects the evidence of the entries `ids` and their dependencies. A model's own text is never
/// part of it.
fn build_basis<'a>(ids: &[EntryId], board: &'a Board, rules: &Rules) -> ClaimBasis<'a> {
    let mut basis = ClaimBasis::default();
    let user_entries = board.entries().filter(|entry| entry.author == USER);
    basis.premises.extend(user_entries.map(|entry| &*entry.content));
    for entry in board.collect_dependencies(ids) {
        basis.citations.extend(&entry.evidence.cites);
        match (rules.roster.is_code(&entry.author), board.is_quoted(&[entry.id])) {
            (true, true) => basis.statements.push(&entry.content),
            (true, false) => basis.premises.push(&entry.content),
            (false, _) => {}
        }
    }
    basis
}

/// Joins the values of a typed answer. Its keys come from the schema, so they claim nothing.
fn join_json_values(value: &Value) -> String {
    let parts: Vec<_> = match value {
        Value::Object(fields) => fields.values().map(join_json_values).collect(),
        Value::Array(items) => items.iter().map(join_json_values).collect(),
        Value::String(text) => return text.clone(),
        other => return other.to_string(),
    };
    parts.join(";\n")
}
