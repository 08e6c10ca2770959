//! Formats the view of an outcome for a terminal: the answer first, then its evidence.

use std::fmt::Write;

use blackboard::text::{clip_around, collapse_whitespace};
use blackboard_server::view::{AnswerView, FindingView, QuoteView, SuspectView, format_count};

use super::outcome::format_short_id;
use super::style::{
    DIMMED, HEADING, NAME, SUCCESS, WARNING, apply_style, indent_continuation_lines,
};

/// These limits keep a diagnosis on one screen.
const MAX_QUOTE_COUNT: usize = 7;
const MAX_QUOTE_BYTES: usize = 180;
const MAX_EVENT_COUNT: usize = 5;
const MAX_SUSPECT_COUNT: usize = 3;
const MAX_SUSPECT_BYTES: usize = 240;
const MAX_WARNING_COUNT: usize = 3;

/// Formats `view`. If `follows_log`, it omits what the log of the run has just shown.
pub fn format_answer(view: &AnswerView, follows_log: bool) -> String {
    let style = if view.status == blackboard::Status::Solved { SUCCESS } else { WARNING };
    let mut output = apply_style(style, &view.headline);
    let format_paragraph = |text: &String| indent_continuation_lines(text, 2);
    if let Some((confidence, answer)) =
        view.confidence.zip(view.answer.as_ref()).filter(|_| view.is_by_analyzers)
    {
        let _ =
            write!(output, " (confidence {confidence:.2})\n  {}", format_paragraph(&answer.text));
    }
    let mut add_section = |title: &str, items: Vec<String>| {
        if !items.is_empty() {
            let _ = write!(output, "\n\n{}\n  {}", apply_style(HEADING, title), items.join("\n  "));
        }
    };
    if view.is_by_analyzers {
        add_section(view.findings_title, list_diagnosis_evidence(&view.findings));
    } else {
        for answer in view.answer.iter() {
            let caveat = view.caveat.map(|caveat| apply_style(DIMMED, caveat));
            add_section(
                answer.label,
                [format_paragraph(&answer.text)].into_iter().chain(caveat).collect(),
            );
        }
        for reasons in view.reasons.chunk_by(|left, right| left.label == right.label) {
            let unlogged =
                reasons.iter().filter(|reason| !follows_log || reason.label != "Objection");
            add_section(
                reasons[0].label,
                unlogged.map(|reason| format_paragraph(&reason.text)).collect(),
            );
        }
        add_section(
            "Not found in the evidence",
            view.unverified.iter().map(|term| apply_style(WARNING, term)).collect(),
        );
        for confidence in view.confidence.iter() {
            add_section(
                &format!("Confidence {confidence:.3}"),
                view.derivation.iter().map(format_paragraph).collect(),
            );
        }
        let findings =
            view.findings.iter().filter(|finding| !follows_log || !finding.quotes.is_empty());
        add_section(
            view.findings_title,
            findings.map(|finding| format_finding(finding, follows_log)).collect(),
        );
    }
    add_section("Timeline", list_events(view));
    add_section("Conflicts", view.conflicts.iter().map(format_paragraph).collect());
    if !follows_log {
        add_section(
            "Other suspects",
            view.suspects.iter().take(MAX_SUSPECT_COUNT).map(format_suspect).collect(),
        );
        add_section("Open questions", view.open_questions.iter().map(format_paragraph).collect());
        add_section("Failed turns", view.failed_turns.iter().map(format_paragraph).collect());
        let omitted_count = view.warnings.len().saturating_sub(MAX_WARNING_COUNT) as u64;
        let omitted = (omitted_count > 0).then(|| {
            format!("and {}, which --json lists", format_count(omitted_count, "more warning"))
        });
        add_section(
            "Warnings",
            view.warnings
                .iter()
                .take(MAX_WARNING_COUNT)
                .map(format_paragraph)
                .chain(omitted)
                .collect(),
        );
    }
    let footer = match view.is_by_analyzers {
        true => format!("Run {}, with no model calls", format_short_id(&view.run)),
        false => view.cost.clone(),
    };
    format!("{output}\n\n{}", apply_style(DIMMED, footer))
}

fn list_diagnosis_evidence(findings: &[FindingView]) -> Vec<String> {
    let format_quote = |quote: &QuoteView| {
        let text =
            apply_style(DIMMED, clip_around(&collapse_whitespace(&quote.text), 0, MAX_QUOTE_BYTES));
        format!("{} {text}", apply_style(NAME, format!("{}:", quote.location)))
    };
    let mut lines = Vec::new();
    for finding in findings {
        lines.extend(finding.text.iter().map(|text| indent_continuation_lines(text, 2)));
        lines.extend(
            finding.quotes.iter().take((MAX_QUOTE_COUNT / findings.len()).max(2)).map(format_quote),
        );
    }
    lines
}

pub fn format_finding(finding: &FindingView, omits_text: bool) -> String {
    let mut output = format!(
        "[{}] {}, round {}",
        finding.entry,
        apply_style(NAME, &finding.author),
        finding.round
    );
    if let Some(text) = finding.text.as_ref().filter(|_| !omits_text) {
        let _ = write!(output, ": {}", indent_continuation_lines(text, 6));
    }
    if !finding.remarks.is_empty() {
        output += &apply_style(DIMMED, format!(" ({})", finding.remarks.join("; ")));
    }
    for quote in &finding.quotes {
        let location = apply_style(HEADING, format!("{}:", quote.location));
        let _ = write!(output, "\n      {location} {}", indent_continuation_lines(&quote.text, 8));
    }
    output
}

fn format_suspect(SuspectView { component, confidence, cause }: &SuspectView) -> String {
    let rest = cause
        .strip_prefix(&format!("{component} "))
        .map_or_else(|| format!(": {cause}"), |rest| format!(" {rest}"));
    let rest = blackboard::text::escape_control_chars(&clip_around(
        &rest.replace('\n', " "),
        0,
        MAX_SUSPECT_BYTES,
    ));
    format!(
        "{} {}{rest}",
        apply_style(DIMMED, format!("{confidence:.2}")),
        apply_style(NAME, component)
    )
}

/// Formats up to `MAX_EVENT_COUNT` events: those of the cause, then the earliest others.
fn list_events(view: &AnswerView) -> Vec<String> {
    let mut events: Vec<_> = view.timeline.iter().enumerate().collect();
    events.sort_by_key(|(_, event)| !event.is_cause);
    events.truncate(MAX_EVENT_COUNT);
    events.sort_by_key(|(index, _)| *index);
    let lines = events.iter().map(|(_, event)| {
        format!(
            "{} {}",
            apply_style(DIMMED, &event.time),
            indent_continuation_lines(&event.text, 4)
        )
    });
    lines.collect()
}
