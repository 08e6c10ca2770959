//! The analyzers and the `diagnosis` expert as specialists on the board.

use std::sync::Arc;

use blackboard_analyzers::{Analysis, Analyzer, Finding, Hypothesis, Signal, rank_hypotheses};
use blackboard_core::{
    Action, Board, Citation, Confidence, Entry, Evidence, Kind, Member, NewEntry,
};
use blackboard_sources::{Quote, View};
use serde::Deserialize;
use serde_json::{Value, json};

use super::expert::{Expert, ExpertError};
use crate::task::run_blocking;

/// A built-in expert that works on sources.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SourceExpert {
    Analyzer(Analyzer),
    Diagnosis,
}

impl SourceExpert {
    pub fn list_all() -> impl Iterator<Item = Self> {
        Analyzer::ALL.into_iter().map(Self::Analyzer).chain([Self::Diagnosis])
    }

    pub fn find(name: &str) -> Option<Self> {
        Self::list_all().find(|expert| expert.get_name() == name)
    }

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Analyzer(analyzer) => analyzer.get_name(),
            Self::Diagnosis => "diagnosis",
        }
    }

    pub fn create_member(self, name: &str) -> Member {
        match self {
            Self::Analyzer(analyzer) => Member::new(name, analyzer.get_capability(), Kind::Finder),
            Self::Diagnosis => Member::new(
                name,
                "ranks the causes that the analyzers' findings point to",
                Kind::Synthesizer,
            ),
        }
    }

    /// Returns whether `view` contains any data that this expert reads.
    pub fn has_data(self, view: &View) -> bool {
        match self {
            Self::Analyzer(analyzer) => {
                view.get_sources().iter().any(|source| analyzer.reads(source))
            }
            Self::Diagnosis => {
                Analyzer::ALL.into_iter().any(|analyzer| Self::Analyzer(analyzer).has_data(view))
            }
        }
    }
}

/// A source expert bound to one run's data.
pub(crate) struct BoundSourceExpert {
    pub expert: SourceExpert,
    pub view: View,
    pub analysis: Arc<Analysis>,
    /// Whether hypotheses answer the run's problem. Analyzers do not parse the problem text, so
    /// this is true only for a diagnosis.
    pub answers_problem: bool,
}

impl Expert for BoundSourceExpert {
    fn name(&self) -> &str {
        self.expert.get_name()
    }

    fn capability(&self) -> &str {
        ""
    }

    fn is_relevant(&self, _: &str) -> bool {
        self.expert == SourceExpert::Diagnosis || self.expert.has_data(&self.view)
    }

    async fn contribute(&self, board: &Board) -> Result<Action, ExpertError> {
        let entries = match self.expert {
            SourceExpert::Diagnosis => self.list_hypothesis_entries(board)?,
            SourceExpert::Analyzer(analyzer) => {
                let (view, analysis) = (self.view.clone(), self.analysis.clone());
                let list_entries = move || {
                    let findings =
                        analysis.findings.iter().filter(|finding| finding.analyzer == analyzer);
                    findings
                        .map(|finding| create_finding_entry(finding, &view))
                        .collect::<Result<Vec<_>, _>>()
                };
                run_blocking(list_entries).await?
            }
        };
        Ok(match self.expert {
            _ if !entries.is_empty() => Action::AddAll { entries },
            SourceExpert::Analyzer(_) if !self.expert.has_data(&self.view) => {
                Action::abstain("the sources hold none of its kind of data")
            }
            SourceExpert::Diagnosis
                if !self.view.get_sources().is_empty() && !self.expert.has_data(&self.view) =>
            {
                Action::abstain(
                    "the sources hold no logs, metrics, traces, cluster state or changes",
                )
            }
            SourceExpert::Analyzer(Analyzer::Changes) => Action::abstain("no change fits"),
            SourceExpert::Analyzer(_) => Action::abstain("nothing stands out"),
            SourceExpert::Diagnosis => Action::abstain("no anomaly was found"),
        })
    }
}

impl BoundSourceExpert {
    fn list_hypothesis_entries(&self, board: &Board) -> Result<Vec<NewEntry>, ExpertError> {
        let read_signal = |entry: &Entry| {
            Signal::deserialize(Value::Object(entry.evidence.metadata.clone())).ok()
        };
        let findings: Vec<_> = board
            .findings()
            .filter(|entry| !entry.undermined)
            .filter_map(|entry| Some((entry, read_signal(entry)?)))
            .collect();
        let evidence: Vec<_> = findings
            .iter()
            .map(|(entry, signal)| blackboard_analyzers::Evidence {
                statement: &entry.content,
                confidence: entry.evidence.confidence.map_or(0.0, Confidence::get),
                signal,
            })
            .collect();
        let create_entry = |hypothesis: Hypothesis| {
            let mut evidence = Evidence::default()
                .method("ranking of findings")
                .metadata("component", hypothesis.component)
                .rests_on(hypothesis.finding_indexes.iter().map(|index| findings[*index].0.id));
            evidence.confidence = Some(Confidence::new(hypothesis.confidence)?);
            // Each leading hypothesis is an answer, so that the arbitrator reports near ties.
            evidence.finding =
                (self.answers_problem && hypothesis.is_leading).then(|| json!(hypothesis.cause));
            Ok(NewEntry { content: hypothesis.cause, evidence })
        };
        rank_hypotheses(&evidence).into_iter().map(create_entry).collect()
    }
}

pub(crate) fn create_citation(quote: Quote) -> Citation {
    let mut citation = Citation::new(quote.source, Some(quote.line), quote.text);
    citation.cells = quote.cells;
    citation.patched_line = quote.patched_line;
    citation
}

fn create_finding_entry(finding: &Finding, view: &View) -> Result<NewEntry, ExpertError> {
    let mut evidence = Evidence::default().method(finding.method);
    evidence.metadata = serde_json::from_value(serde_json::to_value(&finding.signal)?)?;
    evidence.confidence =
        (finding.confidence > 0.0).then(|| Confidence::new(finding.confidence)).transpose()?;
    for location in &finding.quotes {
        evidence = evidence.cite(create_citation(view.quote(*location)?));
    }
    Ok(NewEntry { content: finding.statement.clone(), evidence })
}
