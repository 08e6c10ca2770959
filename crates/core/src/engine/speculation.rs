//! Predicts the control unit's selection, so that a host can start calls speculatively.

use super::round::Round;
use crate::board::author::CRITIC;
use crate::board::entry::Entry;
use crate::config::role::Role;
use crate::config::roster::Kind;
use crate::protocol::call::{CallId, Request};

/// The maximum number of speculative specialist calls, equal to the selection limit.
const MAX_SPECULATIVE_SPECIALISTS: usize = 3;

/// Builds the first requests of the specialists that contributed least recently, and the critic's
/// request if the newest entry is a finding.
pub(crate) fn predict_requests(round: &Round<'_>) -> Vec<Request> {
    let board = round.get_board();
    let models = round.rules.roster.list_specialists().filter(|member| member.kind == Kind::Model);
    let mut names: Vec<_> = models.map(|member| member.name.as_str()).collect();
    names.sort_by_cached_key(|name| {
        board.findings().rfind(|entry| entry.author == *name).map(|entry| entry.round)
    });
    let specialists =
        names.into_iter().take(MAX_SPECULATIVE_SPECIALISTS).map(|name| (Role::Specialist, name));
    let has_new_finding = board.entries().next_back().is_some_and(Entry::is_finding);
    let build_request = |(role, actor): (Role, &str)| {
        let call_id = CallId { round: round.number, actor: actor.to_owned(), step: 0, attempt: 1 };
        round.rules.build_request(role, call_id, board, &[])
    };
    specialists
        .chain(has_new_finding.then_some((Role::Critic, CRITIC)))
        .map(build_request)
        .collect()
}
