//! What a reader needs first: the answer, how sure it is, the evidence, the timeline and the cost.

use blackboard::text::format_local_time;
use blackboard::{EntryId, Hypothesis, Outcome, RunId, ScopeConfidence, Status, StopReason};
use serde::Serialize;

use super::figures::{CallGraph, ChartView};
use super::{FindingView, format_entry_ids, format_usage, redact_urls, reword_error};

/// An outcome, arranged for a reader. Each text occurs in it once.
#[derive(Debug, Clone, Serialize)]
pub struct AnswerView {
    /// The run id.
    pub run: RunId,
    /// The run's status.
    pub status: Status,
    /// How the run ended, with the component at fault if the analyzers name one.
    pub headline: String,
    /// Whether the analyzers gave the answer, with no model.
    pub is_by_analyzers: bool,
    /// The solution, or else the best candidate.
    pub answer: Option<LabelledText>,
    /// The confidence of `answer`.
    pub confidence: Option<f64>,
    /// The steps that give `confidence`.
    pub derivation: Vec<String>,
    /// The terms of `answer` that its evidence does not contain.
    pub unverified: Vec<String>,
    /// What was and was not checked about `answer`.
    pub caveat: Option<&'static str>,
    /// Why the run is unsolved: the objection, the question for the user, and rival answers.
    pub reasons: Vec<LabelledText>,
    /// The error that interrupted the run.
    pub error: Option<String>,
    /// The calls, tokens and cost.
    pub cost: String,
    /// The title of `findings`.
    pub findings_title: &'static str,
    /// The entries behind `answer`, or all findings if it names none.
    pub findings: Vec<FindingView>,
    /// The analyzers' events, in order.
    pub timeline: Vec<TimelineView>,
    /// The analyzers' hypotheses that `answer` does not state, best first.
    pub suspects: Vec<SuspectView>,
    /// The questions that no entry answers.
    pub open_questions: Vec<String>,
    /// The unresolved conflicts.
    pub conflicts: Vec<String>,
    /// The turns that produced no usable output, and why.
    pub failed_turns: Vec<String>,
    /// The warnings about input, and about hints that came too late.
    pub warnings: Vec<String>,
    pub(crate) charts: Vec<ChartView>,
    pub(crate) call_graph: Option<CallGraph>,
}

/// A paragraph with its heading.
#[derive(Debug, Clone, Serialize)]
pub struct LabelledText {
    /// The heading.
    pub label: &'static str,
    /// The paragraph.
    pub text: String,
}

/// An event of the timeline.
#[derive(Debug, Clone, Serialize)]
pub struct TimelineView {
    /// The local time, with its zone.
    pub time: String,
    /// What happened.
    pub text: String,
    /// Whether the event supports the first hypothesis.
    pub is_cause: bool,
    /// The numbers of the quotes that show it.
    pub footnotes: Vec<usize>,
}

/// A hypothesis other than the answer.
#[derive(Debug, Clone, Serialize)]
pub struct SuspectView {
    /// The component.
    pub component: String,
    /// The score, from 0 to 1.
    pub confidence: f64,
    /// What is wrong with the component.
    pub cause: String,
}

impl AnswerView {
    /// Arranges `outcome`.
    pub fn new(outcome: &Outcome) -> Self {
        let is_by_analyzers = outcome.is_diagnosis
            && outcome.stop == Some(StopReason::Arbitrator)
            && outcome.usage.calls == 0;
        let lead = outcome.hypotheses.first().filter(|_| is_by_analyzers);
        let label =
            |label, text: &Option<String>| text.clone().map(|text| LabelledText { label, text });
        let answer = match lead {
            Some(lead) => label(
                if outcome.is_solved() { "Cause" } else { "Best lead" },
                &Some(lead.cause.clone()),
            ),
            None => label("Solution", &outcome.solution)
                .or_else(|| label("Best candidate", &outcome.best_candidate)),
        };
        let answer_text = answer.as_ref().map_or("", |answer| &answer.text);
        let cited = lead.map_or_else(
            || outcome.cited(),
            |lead| lead.entries.iter().filter_map(|id| outcome.board.get(*id)).collect(),
        );
        let has_quote = cited.iter().any(|entry| !entry.evidence.cites.is_empty());
        let is_hypothesis =
            |id: EntryId| outcome.hypotheses.iter().any(|hypothesis| hypothesis.entries[0] == id);
        let (findings_title, entries) =
            match is_by_analyzers || (outcome.is_solved() && !cited.is_empty()) {
                true => (if has_quote { "Evidence" } else { "Reasoning" }, cited),
                false => (
                    "Board",
                    outcome.board.findings().filter(|entry| !is_hypothesis(entry.id)).collect(),
                ),
            };
        let findings = FindingView::list_findings(entries, outcome, answer_text);
        let is_listed = |hypothesis: &&Hypothesis| {
            !answer_text.contains(&hypothesis.cause)
                && findings.iter().all(|finding| finding.entry != hypothesis.entries[0])
        };
        let to_suspect =
            |Hypothesis { component, confidence, cause, .. }: &Hypothesis| SuspectView {
                component: component.clone(),
                confidence: *confidence,
                cause: cause.clone(),
            };
        let questions = outcome.open_questions.iter().filter_map(|id| outcome.board.get(*id));
        Self {
            run: outcome.run.clone(),
            status: outcome.status,
            headline: if is_by_analyzers {
                format_diagnosis_headline(outcome)
            } else {
                outcome.format_headline()
            },
            is_by_analyzers,
            confidence: outcome
                .confidence
                .or(lead.map(|lead| lead.confidence))
                .filter(|_| answer.is_some()),
            derivation: list_score_steps(outcome),
            unverified: outcome.unverified.clone(),
            caveat: answer.as_ref().and_then(|_| match has_quote {
                true => {
                    Some("Code has checked that the quotes exist, not that the inference is right.")
                }
                false => (outcome.usage.calls > 0).then_some("No quote stands behind this answer."),
            }),
            reasons: if is_by_analyzers { Vec::new() } else { list_reasons(outcome) },
            error: outcome.error.clone(),
            cost: format_usage(&outcome.usage),
            timeline: build_timeline(outcome, &findings),
            suspects: outcome.hypotheses.iter().filter(is_listed).map(to_suspect).collect(),
            open_questions: questions
                .map(|entry| format!("[{}] {}", entry.id, entry.content))
                .collect(),
            conflicts: outcome
                .conflicts
                .iter()
                .filter(|_| !is_by_analyzers)
                .map(|conflict| {
                    format!("{}: {}", format_entry_ids(&conflict.entries), conflict.reason)
                })
                .collect(),
            failed_turns: outcome
                .failed_turns
                .iter()
                .map(|turn| format!("{}, round {}: {}", turn.author, turn.round, turn.reason))
                .collect(),
            warnings: outcome.warnings.clone(),
            charts: ChartView::list_charts(outcome),
            call_graph: CallGraph::new(outcome),
            answer,
            findings_title,
            findings,
        }
    }

    /// Rewords the errors for a reader who is not at the terminal, and removes their URLs.
    #[must_use]
    pub fn for_sharing(mut self) -> Self {
        for error in self.error.iter_mut().chain(&mut self.failed_turns) {
            *error = redact_urls(error);
        }
        self.error = self.error.as_deref().map(reword_error);
        self.warnings.iter_mut().for_each(|warning| *warning = redact_urls(warning));
        self
    }
}

fn format_diagnosis_headline(outcome: &Outcome) -> String {
    let Some(Hypothesis { component, .. }) = outcome.hypotheses.first() else {
        let objection = outcome.objection.as_deref().unwrap_or("");
        return format!(
            "Unsolved: {}",
            objection.rsplit_once("abstains: ").map_or(objection, |(_, reason)| reason)
        );
    };
    match (outcome.is_solved(), outcome.rivals.is_empty()) {
        (true, _) => format!("Solved: {component}"),
        (false, true) => {
            format!("Unsolved, because the evidence is weak. The best lead is {component}")
        }
        (false, false) => {
            format!("Unsolved, because another suspect is as likely. The first is {component}")
        }
    }
}

fn list_reasons(outcome: &Outcome) -> Vec<LabelledText> {
    let texts = [("Objection", &outcome.objection), ("Question for you", &outcome.question)];
    let texts = texts
        .into_iter()
        .filter(|_| !outcome.is_solved())
        .filter_map(|(label, text)| Some((label, text.clone()?)));
    let rivals = outcome.rivals.iter().map(|rival| {
        ("Rival answer", format!("{} {}", format_entry_ids(&rival.entries), rival.text))
    });
    texts.chain(rivals).map(|(label, text)| LabelledText { label, text }).collect()
}

fn build_timeline(outcome: &Outcome, findings: &[FindingView]) -> Vec<TimelineView> {
    let to_view = |event: &blackboard::TimelineEvent| TimelineView {
        time: format_local_time(&event.time),
        text: event.text.clone(),
        is_cause: outcome
            .hypotheses
            .first()
            .is_some_and(|first| first.entries.contains(&event.entry)),
        footnotes: findings
            .iter()
            .find(|finding| finding.entry == event.entry)
            .map_or_default(|finding| finding.footnotes.clone()),
    };
    outcome.timeline.iter().map(to_view).collect()
}

fn list_score_steps(outcome: &Outcome) -> Vec<String> {
    let Some(score) = &outcome.score else { return Vec::new() };
    let format_link =
        |link: &ScopeConfidence| format!("[{}] {} at {}", link.entry, link.scope, link.confidence);
    let conflicts = outcome.conflicts.iter().filter(|conflict| conflict.counted);
    let conflicts: Vec<_> = conflicts.map(|conflict| format_entry_ids(&conflict.entries)).collect();
    let steps = [
        score.links.first().map(|weakest| format!("Weakest link: {}", format_link(weakest))),
        (score.links.len() > 1)
            .then(|| format!("Geometric mean of {} scopes: {:.3}", score.links.len(), score.mean)),
        (!conflicts.is_empty()).then(|| {
            format!("Conflict in {} costs {:.3}", conflicts.join(" and in "), score.conflict_cost)
        }),
        score
            .capped_by
            .as_ref()
            .map(|cap| format!("Capped by critical entry {}", format_link(cap))),
    ];
    steps.into_iter().flatten().collect()
}
