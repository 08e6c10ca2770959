//! Diagnoses files that a test generates.

use blackboard_analyzers::{
    Analysis, Evidence, Hypothesis, Incident, analyze_incident, rank_hypotheses,
};
use blackboard_sources::{Loader, Options, Timestamp, View};

/// 2027-01-15T08:00:00Z
pub const START_SECOND: i64 = 1_800_000_000;

/// The time `offset_seconds` after [`START_SECOND`], in RFC 3339.
pub fn format_time(offset_seconds: i64) -> String {
    Timestamp::from_seconds(START_SECOND + offset_seconds).format_utc("%FT%TZ")
}

#[derive(Debug)]
pub struct Diagnosis {
    pub analysis: Analysis,
    pub hypotheses: Vec<Hypothesis>,
    /// The text of every finding's quotes.
    pub quotes: Vec<String>,
}

impl Diagnosis {
    pub fn is_solved(&self) -> bool {
        matches!(&self.hypotheses[..], [first, others @ ..] if first.confidence >= 0.5 && others.iter().all(|other| !other.is_leading))
    }

    #[track_caller]
    pub fn assert_cause(&self, component: &str, cause: &str) {
        let is_expected =
            |first: &Hypothesis| first.component == component && first.cause.contains(cause);
        assert!(
            self.is_solved() && is_expected(&self.hypotheses[0]),
            "expected {component}: {cause}\n{:#?}",
            self.hypotheses
        );
    }
}

pub fn load_view(files: &[(&str, &str)]) -> View {
    let mut loader = Loader::new(Options::default(), &[]).unwrap();
    View::new(
        files
            .iter()
            .flat_map(|(name, text)| loader.load_bytes(name, text.as_bytes()).unwrap())
            .collect::<Vec<_>>(),
    )
}

pub fn diagnose_files(files: &[(&str, &str)]) -> Diagnosis {
    diagnose_incident(&Incident { sources: load_view(files), baseline: None, onset: None })
}

/// Also checks that every quote is found again in its source.
pub fn diagnose_incident(incident: &Incident) -> Diagnosis {
    let analysis = analyze_incident(incident).unwrap();
    let evidence: Vec<_> = analysis.findings.iter().map(Evidence::from).collect();
    let mut quotes = Vec::new();
    for location in analysis.findings.iter().flat_map(|finding| &finding.quotes) {
        let quote = incident.sources.quote(*location).unwrap();
        incident.sources.find_recorded_quote(&quote.source, &quote.text, Some(quote.line)).unwrap();
        quotes.push(quote.text);
    }
    Diagnosis { hypotheses: rank_hypotheses(&evidence), analysis, quotes }
}

/// Generates twenty minutes of a log, with `fault_line` after each line from `fault_second` on.
pub fn generate_log(fault_second: i64, fault_line: &str) -> String {
    let format_lines = |second: i64| {
        let time = format_time(second);
        let extra =
            if second >= fault_second { format!("{time} {fault_line}\n") } else { String::new() };
        format!("{time} INFO served request {second} in {} ms\n{extra}", 10 + second % 7)
    };
    (0..1200).step_by(5).map(format_lines).collect()
}
