//! The cleaner role: a model proposes paraphrased duplicates, and code validates each removal.

use super::role_output::RoleOutput;
use super::round::Round;
use crate::board::Board;
use crate::board::author::USER;
use crate::board::entry::{EntryId, RemovalReason};
use crate::config::role::Role;
use crate::protocol::event::Event;
use crate::protocol::host::{AbortReason, Host};
use crate::reply::{Fields, InvalidReply, parse_single_object};

/// Pairs of an entry to remove and the entry that it duplicates.
struct Duplicates(Vec<(EntryId, EntryId)>);

pub(crate) async fn remove_duplicates(
    round: &mut Round<'_>,
    host: &impl Host,
) -> Result<(), AbortReason> {
    let mut newest_first = round.get_board().findings().rev();
    let is_due = newest_first.next().is_some_and(|entry| entry.round == round.number)
        && newest_first.next().is_some();
    drop(newest_first);
    if is_due
        && let Some((Duplicates(duplicates), usage)) =
            super::call_optional_role(round, host).await?
    {
        round.record_event(Event::Tidied { usage });
        for (id, kept_id) in duplicates {
            round.record_event(match find_retention_reason(round.get_board(), id, kept_id) {
                Some(reason) => Event::Spared { id, reason: reason.into() },
                None => Event::Cleaned { id, reason: RemovalReason::Repeats(kept_id) },
            });
        }
    }
    Ok(())
}

fn find_retention_reason(board: &Board, id: EntryId, kept_id: EntryId) -> Option<&'static str> {
    let Some(entry) = board.get(id).filter(|entry| entry.is_finding() && entry.author != USER)
    else {
        return Some("it is not a specialist's entry on the board");
    };
    let kept = board
        .get(kept_id)
        .filter(|entry| entry.id != id && entry.is_finding() && !entry.undermined);
    let Some(kept) = kept else { return Some("no standing entry takes its place") };
    let removed = &entry.evidence;
    let retained = &kept.evidence;
    if board.entries().any(|other| other.evidence.rests_on.contains(&id)) {
        Some("a live entry rests on it")
    } else if board.list_conflicts().iter().any(|conflict| conflict.entries.contains(&id)) {
        Some("it is in a conflict")
    } else if removed.check.is_some() || retained.check.is_some() || removed.critical {
        Some("checks and critical entries stay")
    } else if removed.cites.iter().any(|citation| !retained.cites.contains(citation))
        || removed.answers.iter().any(|question| !retained.answers.contains(question))
    {
        Some("it has a quote or an answer that the other lacks")
    } else {
        None
    }
}

impl RoleOutput for Duplicates {
    const ROLE: Role = Role::Cleaner;

    fn parse(text: &str, _: &str, _: &Round<'_>) -> Result<Self, InvalidReply> {
        let parse_pair = |fields: Fields| Ok((fields.get_id("remove")?, fields.get_id("keep")?));
        let parse_pairs = |fields: Fields| {
            fields.get_object_list("repeats")?.into_iter().map(parse_pair).collect()
        };
        parse_single_object(text, &["repeats"], parse_pairs).map(Self)
    }
}
