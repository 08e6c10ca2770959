//! Builds the graph of supporting and opposing links between entries.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::board::Board;
use crate::board::entry::EntryId;

/// A live entry that has links.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    /// The entry's id.
    pub id: EntryId,
    /// The valid entries that this entry depends on, and the checks that it passed.
    pub supported_by: BTreeSet<EntryId>,
    /// The valid entries that contradict this entry or that it contradicts, and the checks that it
    /// failed.
    pub opposed_by: BTreeSet<EntryId>,
    /// Whether a dependency of this entry was invalidated.
    pub undermined: bool,
}

pub(crate) fn build_evidence_graph(board: &Board) -> Vec<Node> {
    let mut nodes = BTreeMap::new();
    let mut add_edge = |id: EntryId, other_id: EntryId, supports: bool| {
        let Some(entry) = board.get(id) else { return };
        let node = nodes.entry(id).or_insert_with(|| Node {
            id,
            supported_by: BTreeSet::new(),
            opposed_by: BTreeSet::new(),
            undermined: entry.undermined,
        });
        let edges = if supports { &mut node.supported_by } else { &mut node.opposed_by };
        edges.extend(board.get_valid_entry(other_id).map(|neighbor| neighbor.id));
    };
    for entry in board.entries() {
        for &dependency_id in &entry.evidence.rests_on {
            add_edge(entry.id, dependency_id, true);
        }
        for &other_id in &entry.evidence.contradicts {
            add_edge(entry.id, other_id, false);
            add_edge(other_id, entry.id, false);
        }
        if let Some(check) = &entry.evidence.check {
            for &checked_id in &check.of {
                add_edge(checked_id, entry.id, check.passed);
            }
        }
    }
    nodes.into_values().collect()
}
