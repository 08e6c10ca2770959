//! Selects the entries to remove from the board. The problem entry is never removed.

use std::collections::HashMap;

use super::state::State;
use crate::board::Board;
use crate::board::entry::{Entry, EntryId, RemovalReason};
use crate::board::evidence::Evidence;
use crate::text::normalize_text;

/// Finds superseded, retracted and duplicate entries, and all objections except the newest.
pub(crate) fn find_stale_entries<'a>(state: &'a State) -> Vec<(EntryId, RemovalReason)> {
    let newest_objection = state.board.entries().rfind(|entry| entry.is_from_critic());
    let problem = state.board.problem();
    let mut entries_by_prefix = HashMap::<_, Vec<&Entry>>::new();
    let mut get_removal_reason = |entry: &'a Entry| {
        if let Some(&reason) = state.pending_removals.get(&entry.id) {
            return Some(reason);
        }
        if entry.is_from_critic() {
            return newest_objection
                .filter(|newest| newest.id != entry.id)
                .and(Some(RemovalReason::Superseded));
        }
        if !entry.about.is_empty() {
            return None;
        }
        // The problem can be long, so it is compared lazily and never copied.
        if entry.evidence == Evidence::default()
            && normalize_text(&entry.content).eq(normalize_text(problem))
        {
            return Some(RemovalReason::Repeats(EntryId::PROBLEM));
        }
        let prefix: String = normalize_text(&entry.content).take(32).collect();
        let earlier = entries_by_prefix.entry(prefix).or_default();
        let original = earlier.iter().find(|other| is_duplicate(entry, other));
        let removal = original.map(|original| RemovalReason::Repeats(original.id));
        earlier.push(entry);
        removal
    };
    state
        .board
        .entries()
        .skip(1)
        .filter_map(|entry| Some((entry.id, get_removal_reason(entry)?)))
        .collect()
}

fn is_duplicate(left: &Entry, right: &Entry) -> bool {
    left.evidence == right.evidence
        && (left.undermined, left.question) == (right.undermined, right.question)
        && normalize_text(&left.content).eq(normalize_text(&right.content))
}

/// Returns whether two boards have the same content, ignoring ids that a revision changed.
pub(crate) fn is_equivalent_board(before: &Board, after: &Board) -> bool {
    let is_existing = |entry: &Entry| {
        before.get(entry.id).is_some()
            || before.findings().any(|previous| is_duplicate(previous, entry))
    };
    before.entries().count() == after.entries().count() && after.entries().all(is_existing)
}

/// Estimates the size of `entry` in a prompt, in bytes.
pub(crate) fn estimate_prompt_bytes(entry: &Entry) -> usize {
    let citation_sizes = entry
        .evidence
        .cites
        .iter()
        .map(|citation| citation.source.len() + citation.quote.len() + 24);
    entry.content.len() + entry.author.len() + 46 + citation_sizes.sum::<usize>()
}

/// Selects the lowest-priority entries whose total size is at least `excess_bytes`.
///
/// An entry that cannot fit even alone is evicted first, then the oldest entries. The critic's
/// objection, failed checks and the dependencies of the best candidate are evicted last.
pub(crate) fn select_entries_to_evict(state: &State, excess_bytes: usize) -> Vec<EntryId> {
    let cited =
        state.board.find_referenced_ids(state.best_candidate.as_deref().unwrap_or_default());
    let cited = state.board.collect_dependencies(&cited);
    let mut entries: Vec<_> = state.board.entries().skip(1).collect();
    let capacity_bytes = entries
        .iter()
        .copied()
        .map(estimate_prompt_bytes)
        .sum::<usize>()
        .saturating_sub(excess_bytes);
    entries.sort_by_key(|entry| {
        (
            estimate_prompt_bytes(entry) <= capacity_bytes,
            entry.is_from_critic() || entry.evidence.is_failed_check() || cited.contains(entry),
        )
    });
    let mut freed_bytes = 0;
    let should_evict = |entry: &&Entry| {
        let previously_freed = freed_bytes;
        freed_bytes += estimate_prompt_bytes(entry);
        previously_freed < excess_bytes
    };
    entries.into_iter().take_while(should_evict).map(|entry| entry.id).collect()
}
