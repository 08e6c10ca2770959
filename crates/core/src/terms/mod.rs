//! Traces the numbers, times and identifiers of a claim to its evidence.
//!
//! This shows where a claim's figures came from, not that its inference is right.

mod claim;
mod figure;
mod index;
mod time;
mod words;

use self::claim::{Term, TermValue, list_terms};
use self::figure::{Figure, Measure};
use self::index::TermIndex;
use self::time::Time;
use self::words::list_stems;
use crate::board::citation::Citation;

/// Compiles a regular expression once.
macro_rules! compile_regex {
    ($pattern:literal) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
        &*REGEX
    }};
}
use compile_regex;

/// Conversion factors, which a calculation may use although no evidence states them.
const CONVERSION_FACTORS: [f64; 10] = [1.0, 2.0, 7.0, 8.0, 24.0, 60.0, 100.0, 1e3, 1024.0, 3600.0];
/// With more operands than this, almost any number is the result of some pair.
const MAX_OPERAND_COUNT: usize = 12;

/// The evidence that a claim rests on.
#[derive(Debug, Clone, Default)]
pub struct ClaimBasis<'a> {
    /// The verified citations.
    pub citations: Vec<&'a Citation>,
    /// What code computed from the cited data, such as an analyzer's findings.
    pub statements: Vec<&'a str>,
    /// Text whose terms a claim may repeat, but which is not evidence: the problem and hints.
    pub premises: Vec<&'a str>,
}

/// The result of tracing a claim.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClaimTrace {
    /// The terms that are neither in the basis nor calculated from it, as the claim writes them.
    pub unverified: Vec<String>,
    /// Whether the claim has a term that its evidence could confirm.
    pub has_terms: bool,
    /// Whether a term is in the evidence or, if the claim has none, a content word is.
    pub is_supported: bool,
}

/// One quote or statement, and the part of a tool's arguments that its result may merely repeat.
struct IndexedEvidence {
    content: TermIndex,
    arguments: TermIndex,
}

impl IndexedEvidence {
    fn from_citation(citation: &Citation) -> Self {
        let mut content = TermIndex::from_text(&citation.format_quote());
        content.add_name(&citation.source);
        content.add_name(citation.patched_line.as_deref().unwrap_or_default());
        Self { content, arguments: TermIndex::from_text(&citation.format_echoed_arguments()) }
    }
}

impl ClaimBasis<'_> {
    /// Traces each term of `claim`.
    pub fn trace_claim(&self, claim: &str) -> ClaimTrace {
        let (calculations, quotes): (Vec<&Citation>, Vec<_>) =
            self.citations.iter().partition(|citation| citation.is_calculation());
        let statements = self.statements.iter().map(|statement| IndexedEvidence {
            content: TermIndex::from_text(statement),
            arguments: TermIndex::default(),
        });
        let evidence: Vec<_> =
            statements.chain(quotes.into_iter().map(IndexedEvidence::from_citation)).collect();
        let is_quoted = |term: &TermValue| {
            evidence
                .iter()
                .any(|item| item.content.contains(term) && !item.arguments.contains(term))
        };
        let (mut premises, mut results) = (self.index_premises(), TermIndex::default());
        for calculation in calculations {
            let expression = calculation.format_echoed_arguments();
            let mut operands = list_terms(&expression.replace(['/', '-'], " "))
                .into_iter()
                .map(|term| term.value)
                .collect::<Vec<_>>();
            operands.retain(|operand| {
                !matches!(operand, TermValue::Figure(figure) if CONVERSION_FACTORS.contains(&figure.value))
            });
            let is_from_data =
                |operand: &TermValue| is_quoted(operand) || results.contains(operand);
            if operands.iter().all(|operand| is_from_data(operand) || premises.contains(operand)) {
                let uses_data = operands.iter().any(is_from_data);
                if uses_data { &mut results } else { &mut premises }.add_text(&calculation.quote);
            }
        }

        let (traced, others): (Vec<_>, Vec<_>) = list_terms(claim)
            .into_iter()
            .partition(|term| is_quoted(&term.value) || results.contains(&term.value));
        let statements = &evidence[..self.statements.len()];
        let operand_groups =
            list_operand_groups(&traced, statements.iter().map(|item| &item.content));
        let mut trace = ClaimTrace { is_supported: !traced.is_empty(), ..ClaimTrace::default() };
        for Term { text, value, .. } in others.into_iter().filter(|term| !term.is_optional) {
            if matches!(value, TermValue::Figure(figure)
                if operand_groups.iter().any(|operands| figure.is_calculated_from(operands)))
            {
                trace.is_supported = true;
                continue;
            }
            // A tool's result cannot confirm its own argument, so such a term decides nothing.
            trace.has_terms |= !evidence.iter().any(|item| item.arguments.contains(&value));
            if !premises.contains(&value) && !trace.unverified.iter().any(|listed| listed == text) {
                trace.unverified.push(text.to_owned());
            }
        }
        trace.has_terms |= trace.is_supported;
        let is_shared = |stem: String| {
            evidence.iter().any(|item| {
                item.content.stems.contains(&stem) && !item.arguments.stems.contains(&stem)
            })
        };
        trace.is_supported |= !trace.has_terms && list_stems(claim).any(is_shared);
        trace
    }

    /// Indexes `premises`, and the line numbers of the citations.
    fn index_premises(&self) -> TermIndex {
        let mut index = TermIndex::default();
        self.premises.iter().for_each(|premise| index.add_text(premise));
        for citation in &self.citations {
            index
                .figures
                .extend(citation.line.map(|line| Figure::new(line as f64, Measure::Plain)));
            index.add_text(citation.patched_line.as_deref().unwrap_or_default());
        }
        index
    }
}

/// Lists the groups of figures that a claim may combine without `calculate`: its own traced
/// figures, those of each statement, and the times of all of them.
fn list_operand_groups<'a>(
    traced: &[Term<'_>],
    statements: impl Iterator<Item = &'a TermIndex>,
) -> Vec<Vec<Figure>> {
    let (mut figures, mut times) = (Vec::new(), Vec::new());
    for term in traced {
        match term.value {
            TermValue::Figure(figure) => figures.push(figure),
            TermValue::Time(time) => times.push(time),
            TermValue::Identifier(_) => {}
        }
    }
    let mut groups = vec![figures];
    for statement in statements {
        groups.push(statement.figures.clone());
        times.extend(&statement.times);
    }
    let to_duration = |time| match time {
        Time::Clock { seconds, .. } => Some(Figure::new(seconds as f64, Measure::parse("s")?)),
        Time::Date { .. } => None,
    };
    groups.push(times.into_iter().filter_map(to_duration).collect());
    groups.iter_mut().for_each(|operands| operands.truncate(MAX_OPERAND_COUNT));
    groups
}
