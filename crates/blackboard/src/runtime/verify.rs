//! Verifies a stored run's citations against the current contents of its sources.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use blackboard_core::{BadInput, Citation, EntryId, Event, Record};
use blackboard_sources::{Loader, Options as Reading, View};
use serde::Serialize;

use super::source_snapshot::convert_source_error;
use crate::runs::source_ref::{SourceRef, describe_source_changes};
use crate::runs::stored_run::Ledger;
use crate::task::run_blocking;

/// Number of context lines before and after a quote.
const CONTEXT_LINE_COUNT: u64 = 3;

/// The result of [`Ledger::verify`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// One message for each source that has changed or no longer exists.
    pub changes: Vec<String>,
    /// The status of every citation, including those of removed entries.
    pub quotes: Vec<CitationStatus>,
    /// One message for each thing that could not be checked against the sources.
    pub unchecked: Vec<String>,
}

/// A citation and the result of verifying it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CitationStatus {
    /// The id of the citing entry.
    pub entry: EntryId,
    /// The citation as recorded.
    #[serde(flatten)]
    pub cite: Citation,
    /// The verification result.
    #[serde(flatten)]
    pub state: QuoteState,
    /// The context lines as `(line number, text)`. Empty if not requested or the quote was not
    /// found.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub around: Vec<(u64, String)>,
}

/// The result of searching for a quote in the current contents of its source.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(tag = "state", content = "now", rename_all = "snake_case")]
pub enum QuoteState {
    /// The quote is on its recorded line.
    Found,
    /// The quote has moved to this line number.
    Moved(u64),
    /// The cited line has changed, or the source no longer exists.
    Missing,
    /// The quote is from a tool result or a pipe, which cannot be reread.
    Recorded,
}

impl Verification {
    /// Returns whether no quote is [`QuoteState::Missing`].
    pub fn is_ok(&self) -> bool {
        self.quotes.iter().all(|quote| quote.state != QuoteState::Missing)
    }
}

impl Ledger {
    /// Searches for each quote in the current contents of its source. The hash chain was already
    /// verified when the ledger was loaded.
    pub async fn verify(&self) -> Result<Verification, BadInput> {
        let verification = self.verify_sources(0, |_| !self.summary.is_imported).await?;
        Ok(Verification { unchecked: self.list_unchecked(&verification.quotes), ..verification })
    }

    fn list_unchecked(&self, quotes: &[CitationStatus]) -> Vec<String> {
        let outcome = self.build_outcome();
        let recorded_count =
            quotes.iter().filter(|quote| quote.state == QuoteState::Recorded).count();
        let origin = match self.summary.is_imported {
            true => "an imported run, whose paths are never opened",
            false => "a tool result, a pipe or collected data that is not stored",
        };
        let recorded = (recorded_count > 0)
            .then(|| format!("{recorded_count} of {} quotes come from {origin}", quotes.len()));
        let ungrounded = (quotes.is_empty() || (outcome.is_solved() && !outcome.grounded))
            .then(|| "no quote from data stands behind the answer".to_owned());
        let terms = (!outcome.unverified.is_empty()).then(|| {
            format!("these terms of the answer are in no quote: {}", outcome.unverified.join("; "))
        });
        [recorded, ungrounded, terms].into_iter().flatten().collect()
    }

    /// Returns each citation with its current context lines. Never opens the source paths of an
    /// imported run.
    pub async fn check_citations(&self) -> Result<Vec<CitationStatus>, BadInput> {
        self.check_citations_within(|_| !self.summary.is_imported).await
    }

    pub(crate) async fn check_citations_within(
        &self,
        is_path_allowed: impl Fn(&Path) -> bool,
    ) -> Result<Vec<CitationStatus>, BadInput> {
        let entries = self.get_records().iter().filter_map(|record| record.event.get_entry());
        let citations = entries.flat_map(|entry| &entry.evidence.cites);
        let cited_sources: HashSet<_> = citations.map(|citation| &citation.source).collect();
        let should_load = |source_ref: &SourceRef| {
            cited_sources.contains(&source_ref.name) && is_path_allowed(Path::new(&source_ref.path))
        };
        Ok(self.verify_sources(CONTEXT_LINE_COUNT, should_load).await?.quotes)
    }

    /// Verifies every citation, opening only the sources for which `should_load` returns true.
    async fn verify_sources(
        &self,
        context_line_count: u64,
        should_load: impl Fn(&SourceRef) -> bool,
    ) -> Result<Verification, BadInput> {
        let entries = self.get_records().iter().filter_map(|record| record.event.get_entry());
        let citations = entries
            .flat_map(|entry| {
                entry.evidence.cites.iter().map(|citation| (entry.id, citation.clone()))
            })
            .collect();
        // Each host that executed the run recorded its own path for a source. Prefer the most
        // recent path that exists on this host.
        let mut source_refs: Vec<_> =
            self.configs.iter().cloned().flat_map(|config| config.sources).collect();
        source_refs.sort_by_cached_key(|source_ref| {
            should_load(source_ref) && Path::new(&source_ref.path).exists()
        });
        let source_refs =
            source_refs.into_iter().map(|source_ref| (source_ref.name.clone(), source_ref));
        let source_refs = source_refs.collect::<BTreeMap<_, _>>().into_values();
        let (source_refs, skipped_refs) = source_refs.partition(|source_ref| {
            should_load(source_ref)
                && !is_pipe(&source_ref.path)
                && (!source_ref.is_transient || Path::new(&source_ref.path).exists())
        });
        let mask = self.get_config().is_none_or(|config| config.reading.mask);
        let excluded_globs = self.get_config().map_or_default(|config| config.scope.excluded_globs);
        let create_loader =
            move || Loader::new(Reading { mask, ..Reading::default() }, &excluded_globs);
        let mut verification = run_blocking(move || {
            let loader = create_loader()?;
            // Inside the thread pool, loading each of many small files needs no switch of threads.
            Ok(rayon::scope(|_| {
                verify_citations(loader, [source_refs, skipped_refs], citations, context_line_count)
            }))
        })
        .await
        .map_err(convert_source_error)?;
        let missing_quotes =
            verification.quotes.iter_mut().filter(|quote| quote.state == QuoteState::Missing);
        missing_quotes
            .filter(|quote| self.is_from_earlier_collection(quote))
            .for_each(|quote| quote.state = QuoteState::Recorded);
        Ok(verification)
    }

    /// Returns whether this run inherited `quote` from live data, which it has collected anew.
    fn is_from_earlier_collection(&self, quote: &CitationStatus) -> bool {
        let is_inherited = |record: &Record| matches!(&record.event, Event::Inherited { entry } if entry.id == quote.entry);
        let mut source_refs = self.configs.iter().flat_map(|config| &config.sources);
        self.get_records().iter().any(is_inherited)
            && source_refs.clone().any(|source_ref| source_ref.is_transient)
            && source_refs
                .all(|source_ref| source_ref.is_transient || source_ref.name != quote.cite.source)
    }
}

fn verify_citations(
    mut loader: Loader,
    [source_refs, skipped_refs]: [Vec<SourceRef>; 2],
    citations: Vec<(EntryId, Citation)>,
    context_line_count: u64,
) -> Verification {
    let mut current_refs = Vec::new();
    let mut views = HashMap::new();
    let names: HashSet<_> = source_refs.iter().map(|source_ref| &source_ref.name).collect();
    for source_ref in &source_refs {
        if views.contains_key(&source_ref.name) {
            continue;
        }
        source_ref.reserve_name(&mut loader);
        // An unreadable file is reported as missing.
        for source in loader.load_path(source_ref.path.as_ref()).into_iter().flatten() {
            if names.contains(&source.origin.name) {
                current_refs.push(SourceRef {
                    is_transient: source_ref.is_transient,
                    ..SourceRef::new(&source)
                });
                views.insert(source.origin.name.clone(), View::new([source]));
            }
        }
    }
    let check_citation = |(entry, citation): (EntryId, Citation)| {
        let state = match views.get(&citation.source) {
            _ if citation.line.is_none()
                || skipped_refs.iter().any(|source_ref| source_ref.name == citation.source) =>
            {
                QuoteState::Recorded
            }
            view => {
                view.and_then(|view| locate_quote(view, &citation)).unwrap_or(QuoteState::Missing)
            }
        };
        let line = match state {
            QuoteState::Found => citation.line,
            QuoteState::Moved(line) => Some(line),
            QuoteState::Missing | QuoteState::Recorded => None,
        };
        let location = views.get(&citation.source).zip(line).filter(|_| context_line_count > 0);
        let around = location.and_then(|(view, line)| {
            view.read_context(&citation.source, line, context_line_count).ok()
        });
        CitationStatus { entry, cite: citation, state, around: around.unwrap_or_default() }
    };
    Verification {
        quotes: citations.into_iter().map(check_citation).collect(),
        unchecked: Vec::new(),
        changes: describe_source_changes(&source_refs, &current_refs),
    }
}

/// Returns whether `path` is a pipe or another special file. Reopening it would block on a writer.
fn is_pipe(path: &str) -> bool {
    let is_special = Path::new(path).metadata().is_ok_and(|metadata| !metadata.is_file());
    path == "-" || path.starts_with("/dev/") || is_special
}

fn locate_quote(view: &View, citation: &Citation) -> Option<QuoteState> {
    let found = view.find_recorded_quote(&citation.source, &citation.quote, citation.line).ok()?;
    Some(if Some(found.line) == citation.line {
        QuoteState::Found
    } else {
        QuoteState::Moved(found.line)
    })
}
