//! Builds an outcome's hypotheses and timeline from the entries of experts.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::board::Board;
use crate::board::entry::{Entry, EntryId};
use crate::config::roster::{Kind, Roster};

/// The minimum confidence of a timeline finding that does not support the top hypothesis.
const MIN_TIMELINE_CONFIDENCE: f64 = 0.4;

/// A component that may be the cause of an incident.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Hypothesis {
    /// The name of the component to fix.
    pub component: String,
    /// A score from 0 to 1.
    pub confidence: f64,
    /// The entry that states the hypothesis, followed by its supporting findings.
    pub entries: Vec<EntryId>,
    /// The description of the component's failure.
    pub cause: String,
}

impl Hypothesis {
    /// Returns whether `text` names the component, and every commit that `cause` names.
    pub(crate) fn is_named_in(&self, text: &str) -> bool {
        let (text, cause) = (text.to_lowercase(), self.cause.to_lowercase());
        let hashes = cause.split("commit ").skip(1).filter_map(|rest| rest.get(..7));
        let mut hashes = hashes.filter(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
        text.contains(&self.component.to_lowercase()) && hashes.all(|hash| text.contains(hash))
    }
}

/// An event that occurred during an incident.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct TimelineEvent {
    /// The timestamp, in RFC 3339 and UTC.
    pub time: String,
    /// The description of the event.
    pub text: String,
    /// The finding that reports the event.
    pub entry: EntryId,
}

/// Lists the findings by members of `kind`. Callers exclude models, whose metadata is untrusted.
fn list_entries_by_kind<'a>(
    board: &'a Board,
    roster: &'a Roster,
    kind: Kind,
) -> impl Iterator<Item = &'a Entry> {
    let is_of_kind =
        move |entry: &&Entry| roster.find(&entry.author).is_some_and(|member| member.kind == kind);
    board.findings().filter(|entry| !entry.undermined).filter(is_of_kind)
}

fn get_metadata_text(entry: &Entry, key: &str) -> Option<String> {
    entry.evidence.metadata.get(key)?.as_str().map(str::to_owned)
}

/// Lists the valid hypotheses in descending order of confidence.
pub(crate) fn list_hypotheses(board: &Board, roster: &Roster) -> Vec<Hypothesis> {
    let mut entries: Vec<_> = list_entries_by_kind(board, roster, Kind::Synthesizer).collect();
    entries.sort_by_key(|entry| Reverse(entry.evidence.confidence));
    let to_hypothesis = |entry: &Entry| {
        Some(Hypothesis {
            component: get_metadata_text(entry, "component")?,
            confidence: entry.evidence.confidence?.get(),
            entries: [entry.id]
                .into_iter()
                .chain(entry.evidence.rests_on.iter().copied())
                .collect(),
            cause: entry.content.clone(),
        })
    };
    entries.into_iter().filter_map(to_hypothesis).collect()
}

/// Returns the relevant timestamped findings in chronological order.
pub(crate) fn build_timeline(
    board: &Board,
    roster: &Roster,
    hypotheses: &[Hypothesis],
) -> Vec<TimelineEvent> {
    let is_relevant = |entry: &&Entry| {
        hypotheses.first().is_some_and(|hypothesis| hypothesis.entries.contains(&entry.id))
            || entry
                .evidence
                .confidence
                .is_some_and(|confidence| confidence.get() >= MIN_TIMELINE_CONFIDENCE)
    };
    let to_event = |entry: &Entry| {
        Some(TimelineEvent {
            time: get_metadata_text(entry, "time")?,
            text: get_metadata_text(entry, "event")?,
            entry: entry.id,
        })
    };
    let mut events: Vec<_> = list_entries_by_kind(board, roster, Kind::Finder)
        .filter(is_relevant)
        .filter_map(to_event)
        .collect();
    events.sort();
    events
}
