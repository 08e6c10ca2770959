//! The findings behind an answer, with their numbered quotes.

use blackboard::{Citation, Entry, EntryId, Outcome};
use serde::Serialize;

use super::format_entry_ids;

/// An entry as evidence.
#[derive(Debug, Clone, Serialize)]
pub struct FindingView {
    /// The entry's id.
    pub entry: EntryId,
    /// Its author.
    pub author: String,
    /// The round in which it was written.
    pub round: u32,
    /// Its text; `None` if the answer already includes that.
    pub text: Option<String>,
    /// Its confidence, links and unverified terms.
    pub remarks: Vec<String>,
    /// Its quotes, except those that an earlier finding has.
    pub quotes: Vec<QuoteView>,
    /// The numbers of all its quotes.
    pub footnotes: Vec<usize>,
}

/// A quote from a source or a tool result.
#[derive(Debug, Clone, Serialize)]
pub struct QuoteView {
    /// Its footnote number, from 1.
    pub number: usize,
    /// The file and line, or the tool and its arguments.
    pub location: String,
    /// The quote on one line, with a row's column names.
    pub text: String,
    /// The citation as recorded.
    pub citation: Citation,
}

impl QuoteView {
    fn new(number: usize, citation: &Citation) -> Self {
        let arguments =
            citation.arguments.as_ref().map_or_default(|arguments| format!(" {arguments}"));
        let location = citation.format_location() + &arguments;
        Self { number, location, text: citation.format_quote(), citation: citation.clone() }
    }
}

impl FindingView {
    /// Converts `entries`, and numbers their distinct quotes. Text that `answer` has is omitted.
    pub fn list_findings<'a>(
        entries: impl IntoIterator<Item = &'a Entry>,
        outcome: &Outcome,
        answer: &str,
    ) -> Vec<Self> {
        let (mut findings, mut citations) = (Vec::new(), Vec::new());
        for entry in entries {
            let (mut quotes, mut footnotes) = (Vec::new(), Vec::new());
            for citation in &entry.evidence.cites {
                let index = citations
                    .iter()
                    .position(|known| *known == citation)
                    .unwrap_or(citations.len());
                if index == citations.len() {
                    citations.push(citation);
                    quotes.push(QuoteView::new(index + 1, citation));
                }
                footnotes.push(index + 1);
            }
            let text = (!answer.contains(&entry.content)).then(|| entry.content.clone());
            let (author, remarks) = (entry.author.clone(), list_remarks(entry, outcome));
            if text.is_some() || !footnotes.is_empty() {
                findings.push(Self {
                    entry: entry.id,
                    author,
                    round: entry.round,
                    text,
                    remarks,
                    quotes,
                    footnotes,
                });
            }
        }
        findings
    }
}

fn list_remarks(entry: &Entry, outcome: &Outcome) -> Vec<String> {
    let node = outcome.graph.iter().find(|node| node.id == entry.id);
    let format_links =
        |label: &str, ids: String| (!ids.is_empty()).then(|| format!("{label} {ids}"));
    let remarks = [
        entry.evidence.confidence.map(|score| format!("confidence {score}")),
        node.and_then(|node| format_links("supported by", format_entry_ids(&node.supported_by))),
        node.and_then(|node| format_links("opposed by", format_entry_ids(&node.opposed_by))),
        format_links("answers", format_entry_ids(&entry.evidence.answers)),
        entry.undermined.then(|| "undermined".to_owned()),
        (!entry.unverified.is_empty())
            .then(|| format!("not in its evidence: {}", entry.unverified.join(", "))),
    ];
    remarks.into_iter().flatten().collect()
}
