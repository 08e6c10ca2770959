//! The live entries of a run, and the links between them.

pub(crate) mod action;
pub(crate) mod author;
pub(crate) mod citation;
pub(crate) mod entry;
pub(crate) mod evidence;
pub(crate) mod markup;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use self::author::USER;
use self::entry::{Entry, EntryId, RemovalReason};
use self::evidence::Evidence;
use self::markup::write_entry;
use crate::error::BadInput;

/// The live entries in id order, starting with the problem. Cheap to clone.
///
/// Experts receive only a shared reference, so they cannot modify the board.
#[derive(Debug, Clone, Default)]
pub struct Board(Vec<Slot>);

/// A removed entry keeps its slot, because links and checks may still refer to it.
#[derive(Debug, Clone)]
struct Slot {
    entry: Arc<Entry>,
    removal: Option<RemovalReason>,
}

impl Slot {
    /// Returns the entry unless it is undermined or removed. Removal for context overflow does not
    /// invalidate it.
    fn get_valid_entry(&self) -> Option<&Entry> {
        let is_invalidated = self.removal.is_some_and(|reason| reason != RemovalReason::NoRoom);
        (!is_invalidated && !self.entry.undermined).then_some(&self.entry)
    }
}

impl Board {
    /// Creates a board that contains only `problem`.
    pub fn new(problem: impl Into<String>) -> Self {
        let mut board = Self::default();
        board.push(Arc::new(board.create_next_entry(USER, 0, problem.into(), Evidence::default())));
        board
    }

    /// Returns the content of entry 1.
    pub fn problem(&self) -> &str {
        self.get(EntryId::PROBLEM).map_or("", |entry| &entry.content)
    }

    /// Iterates over the live entries, oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> + Clone {
        self.0.iter().filter(|slot| slot.removal.is_none()).map(|slot| &*slot.entry)
    }

    /// Iterates over the live entries except the problem, questions and objections.
    pub fn findings(&self) -> impl DoubleEndedIterator<Item = &Entry> + Clone {
        self.entries().filter(|entry| entry.is_finding())
    }

    /// Returns the live entry with `id`.
    pub fn get(&self, id: EntryId) -> Option<&Entry> {
        self.get_slot(id).filter(|slot| slot.removal.is_none()).map(|slot| &*slot.entry)
    }

    /// Returns the critic's latest entry if it is a solution submitted to the checkers.
    pub fn get_proposal(&self) -> Option<&Entry> {
        self.entries()
            .rfind(|entry| entry.is_from_critic())
            .filter(|entry| entry.evidence.finding.is_some())
    }

    /// Returns the valid entries that state an answer: those that have a finding, are not checks,
    /// and are not a dependency of another such entry.
    pub fn list_answers(&self) -> Vec<&Entry> {
        let claims = self.list_valid_entries().filter(|entry| entry.evidence.check.is_none());
        let claims = claims.filter(|entry| entry.is_finding() && entry.evidence.finding.is_some());
        let dependencies: BTreeSet<_> =
            claims.clone().flat_map(|entry| &entry.evidence.rests_on).collect();
        claims.filter(|entry| !dependencies.contains(&entry.id)).collect()
    }

    /// Adds an entry outside a run, for the standalone evidence API.
    pub fn post(&mut self, author: &str, evidence: Evidence) -> Result<Arc<Entry>, BadInput> {
        if let Some(id) = evidence.list_linked_ids().find(|id| self.get(*id).is_none()) {
            let cause = format!("entry {id} is not on the board");
            return Err(BadInput::new(cause, "link only to entries of this request"));
        }
        if !evidence.cites.is_empty() {
            return Err(BadInput::new(
                "citations cannot be verified outside a run",
                "put the quote in `metadata` instead of `cites`",
            ));
        }
        let content = evidence.format_finding().unwrap_or_default();
        let entry = Arc::new(self.create_next_entry(author, 1, content, evidence));
        self.push(entry.clone());
        Ok(entry)
    }

    /// Returns the ids of the findings that `text` refers to, in order of mention. Recognizes
    /// "entry 2", "entries 3, 4 and 6-8", "\[5\]" and "#5".
    pub fn find_referenced_ids(&self, text: &str) -> Vec<EntryId> {
        let spans = parse_id_ranges(
            &text.replace(['[', '#'], " entry "),
            &["entry", "entries", "id", "ids"],
        );
        let find_span = |id| spans.iter().position(|&(start, end)| (start..=end).contains(&id));
        let mentions = self.findings().filter_map(|entry| Some((find_span(entry.id.0)?, entry.id)));
        mentions.collect::<BTreeSet<_>>().into_iter().map(|(_, id)| id).collect()
    }

    fn get_slot(&self, id: EntryId) -> Option<&Slot> {
        self.0.get(self.0.binary_search_by_key(&id, |slot| slot.entry.id).ok()?)
    }

    /// Returns the entry with `id`, even if it was removed.
    pub(crate) fn get_including_removed(&self, id: EntryId) -> Option<&Entry> {
        self.get_slot(id).map(|slot| &*slot.entry)
    }

    /// Iterates over the entries that are neither invalidated nor undermined.
    pub(crate) fn list_valid_entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.0.iter().filter_map(Slot::get_valid_entry)
    }

    pub(crate) fn get_valid_entry(&self, id: EntryId) -> Option<&Entry> {
        self.get_slot(id)?.get_valid_entry()
    }

    /// Returns whether any entry in `ids`, or any transitive dependency, quotes data.
    pub(crate) fn is_quoted(&self, ids: &[EntryId]) -> bool {
        let entries = self.collect_dependencies(ids);
        entries.iter().flat_map(|entry| &entry.evidence.cites).any(|cite| !cite.is_calculation())
    }

    /// Returns the entries `ids` and their transitive `rests_on` dependencies, in id order.
    pub(crate) fn collect_dependencies(&self, ids: &[EntryId]) -> Vec<&Entry> {
        let mut visited = BTreeMap::new();
        let mut pending = ids.to_vec();
        while let Some(id) = pending.pop() {
            if let Some(entry) = self.get_including_removed(id)
                && visited.insert(id, entry).is_none()
            {
                pending.extend(&entry.evidence.rests_on);
            }
        }
        visited.into_values().collect()
    }

    /// Builds the entry with the next id, without adding it. Drops duplicate links, and links to
    /// the problem or an objection, which carry no information.
    pub(crate) fn create_next_entry(
        &self,
        author: &str,
        round: u32,
        content: String,
        mut evidence: Evidence,
    ) -> Entry {
        for links in [&mut evidence.rests_on, &mut evidence.contradicts] {
            let mut seen = BTreeSet::new();
            links.retain(|id| {
                self.get_including_removed(*id).is_some_and(Entry::is_finding) && seen.insert(*id)
            });
        }
        let mut seen = BTreeSet::new();
        evidence.answers.retain(|id| {
            self.get_including_removed(*id).is_some_and(|entry| entry.question) && seen.insert(*id)
        });
        if evidence.finding.is_some() || evidence.confidence.is_some() {
            evidence.scope.get_or_insert_with(|| author.to_owned());
        }
        let id = EntryId(self.0.last().map_or(1, |slot| slot.entry.id.0 + 1));
        Entry {
            id,
            author: author.to_owned(),
            round,
            content,
            revises: None,
            question: false,
            about: Vec::new(),
            evidence,
            unverified: Vec::new(),
            undermined: false,
        }
    }

    pub(crate) fn push(&mut self, entry: Arc<Entry>) {
        self.0.push(Slot { entry, removal: None });
        self.mark_undermined(self.0.len() - 1);
    }

    pub(crate) fn remove(&mut self, id: EntryId, reason: RemovalReason) {
        if let Ok(index) = self.0.binary_search_by_key(&id, |slot| slot.entry.id) {
            self.0[index].removal = Some(reason);
            self.mark_undermined(index);
        }
    }

    /// Marks the entries from `start_index` on that depend on an invalid entry. Links point only to
    /// earlier entries, so one pass reaches all transitive dependents.
    fn mark_undermined(&mut self, start_index: usize) {
        for index in start_index..self.0.len() {
            let entry = &self.0[index].entry;
            let is_invalid = |id: &EntryId| self.get_valid_entry(*id).is_none();
            if !entry.undermined && entry.evidence.rests_on.iter().any(is_invalid) {
                Arc::make_mut(&mut self.0[index].entry).undermined = true;
            }
        }
    }

    /// Renders the `{{board}}` placeholder. A new entry only appends text, so prefix caches stay
    /// valid. Returns `(round, end offset)` for the problem and for each round's entries.
    pub(crate) fn write_to_prompt(
        &self,
        is_code: impl Fn(&Entry) -> bool,
        output: &mut String,
    ) -> Vec<(u32, usize)> {
        let mut end_offsets = BTreeMap::new();
        for (index, entry) in self.entries().enumerate() {
            if index > 0 {
                output.push('\n');
            }
            write_entry(entry, is_code(entry), output);
            end_offsets.insert((index > 0, entry.round), (entry.round, output.len()));
        }
        end_offsets.into_values().collect()
    }
}

/// Parses the inclusive ranges of ids that follow one of `keywords` in `text`.
pub(crate) fn parse_id_ranges(text: &str, keywords: &[&str]) -> Vec<(u32, u32)> {
    let normalized = text.to_lowercase().replace(['-', '–'], " to ");
    let tokens = normalized.split(|c: char| c.is_whitespace() || ",;()=\"'".contains(c));
    let mut spans: Vec<(u32, u32)> = Vec::new();
    let mut in_list = false;
    let mut in_range = false;
    for token in tokens.filter(|token| !token.is_empty()) {
        let trimmed = token.trim_end_matches(['.', ':', ']']);
        match (trimmed, trimmed.parse()) {
            _ if keywords.contains(&trimmed) => in_list = true,
            ("and" | "&" | "to", _) => {}
            (_, Ok(id)) if in_list => {
                let start = spans.last().filter(|_| in_range).map_or(id, |span| span.1);
                spans.push((start, id));
                in_list = trimmed == token;
            }
            _ => in_list = false,
        }
        in_range = in_list && trimmed == "to";
    }
    spans
}

impl PartialEq for Board {
    fn eq(&self, other: &Self) -> bool {
        self.entries().eq(other.entries())
    }
}

impl Serialize for Board {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.entries())
    }
}

impl<'de> Deserialize<'de> for Board {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let to_slot = |entry| Slot { entry, removal: None };
        Ok(Self(Vec::deserialize(deserializer)?.into_iter().map(to_slot).collect()))
    }
}
