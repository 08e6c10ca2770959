//! Renders a run as a post-mortem in Markdown, with its evidence as footnotes.

use std::fmt::Write;

use blackboard::text::{clip_around, collapse_whitespace};
use blackboard::{DIAGNOSIS_PROBLEM, Ledger, Outcome};

use super::escape::{escape_lines, escape_markdown, format_code_span};
use super::transcript::render_transcript;
use crate::view::{AnswerView, FindingView, LabelledText, SuspectView, TimelineView};

const MAX_QUOTE_BYTES: usize = 1000;
const MAX_TITLE_BYTES: usize = 140;
/// GitHub rejects a comment of more than 65,536 characters.
const MAX_COMMENT_BYTES: usize = 60_000;

/// Renders the report of `ledger`, followed by every round if `has_transcript` is true.
pub fn render_markdown_report(ledger: &Ledger, has_transcript: bool) -> String {
    let (view, problem) =
        (AnswerView::new(&ledger.build_outcome()).for_sharing(), ledger.get_problem());
    let first_line = clip_around(problem.trim().lines().next().unwrap_or(""), 0, MAX_TITLE_BYTES);
    let title = if problem == DIAGNOSIS_PROBLEM { "Diagnosis" } else { &first_line };
    let mut output = format!("# {}\n\n{}", escape_markdown(title), render_body(&view));
    if first_line != problem.trim() {
        append_section(&mut output, "Problem", [format!("> {}", escape_lines(problem, "> "))]);
    }
    output.extend(has_transcript.then(|| render_transcript(ledger.get_records())));
    let _ = writeln!(
        output,
        "\nRun `{}`. The ledger's last hash is `{}`.",
        view.run,
        ledger.get_head_hash()
    );
    output + &render_footnotes(&view)
}

/// Renders `outcome` at a size that fits a pull request comment.
pub fn render_markdown_summary(outcome: &Outcome) -> String {
    let view = AnswerView::new(outcome).for_sharing();
    let limit_size = |text: String, max_bytes: usize| match text.len() > max_bytes {
        true => {
            text[..text.floor_char_boundary(max_bytes)]
                .rsplit_once('\n')
                .unwrap_or_default()
                .0
                .to_owned()
                + "\n\n*Cut to fit a comment.*\n"
        }
        false => text,
    };
    limit_size(render_body(&view), MAX_COMMENT_BYTES / 2)
        + &limit_size(render_footnotes(&view), MAX_COMMENT_BYTES / 2)
}

fn render_body(view: &AnswerView) -> String {
    let confidence = view
        .confidence
        .map_or_default(|score| format!(" · confidence {score:.2}, a score and not a probability"));
    let mut output = format!(
        "**{}**{confidence} · {}\n",
        escape_markdown(&view.headline),
        escape_markdown(&view.cost)
    );
    if let Some(LabelledText { label, text }) = &view.answer {
        // The findings that the answer includes are not listed again.
        let included = view.findings.iter().filter(|finding| finding.text.is_none());
        let footnotes: String =
            included.map(|finding| format_footnotes(&finding.footnotes)).collect();
        let caveat = view.caveat.map_or_default(|caveat| format!("\n\n*{caveat}*"));
        append_section(
            &mut output,
            label,
            [format!("{}{footnotes}{caveat}", escape_lines(text, ""))],
        );
    }
    let terms = view.unverified.iter().map(|term| format!("- {}", format_code_span(term)));
    append_section(&mut output, "Not found in the evidence", terms);
    let reasons = view.reasons.iter().map(|reason| (reason.label, &reason.text));
    for (label, text) in reasons.chain(view.error.iter().map(|error| ("Error", error))) {
        append_section(&mut output, label, [escape_lines(text, "")]);
    }
    append_section(&mut output, "Timeline", view.timeline.iter().map(format_event));
    append_section(
        &mut output,
        view.findings_title,
        view.findings.iter().filter_map(format_finding),
    );
    append_section(&mut output, "Other suspects", view.suspects.iter().map(format_suspect));
    for (title, items) in [
        ("Open questions", &view.open_questions),
        ("Conflicts", &view.conflicts),
        ("Failed turns", &view.failed_turns),
        ("Warnings", &view.warnings),
    ] {
        append_section(
            &mut output,
            title,
            items.iter().map(|item| format!("- {}", escape_lines(item, "  "))),
        );
    }
    output
}

fn append_section(output: &mut String, title: &str, lines: impl IntoIterator<Item = String>) {
    let lines: Vec<_> = lines.into_iter().collect();
    if !lines.is_empty() {
        let _ = writeln!(output, "\n## {title}\n\n{}", lines.join("\n"));
    }
}

fn format_footnotes(numbers: &[usize]) -> String {
    numbers.iter().map(|number| format!(" [^{number}]")).collect()
}

fn format_event(event: &TimelineView) -> String {
    format!(
        "- **{}** {}{}",
        escape_markdown(&event.time),
        escape_lines(&event.text, "  "),
        format_footnotes(&event.footnotes)
    )
}

fn format_finding(finding: &FindingView) -> Option<String> {
    let source = [format!("{}, entry {}", finding.author, finding.entry)]
        .into_iter()
        .chain(finding.remarks.clone());
    let source = escape_markdown(&source.collect::<Vec<_>>().join("; "));
    Some(format!(
        "- {} *({source})*{}",
        escape_lines(finding.text.as_ref()?, "  "),
        format_footnotes(&finding.footnotes)
    ))
}

fn format_suspect(suspect: &SuspectView) -> String {
    format!(
        "1. **{}** ({:.2}): {}",
        escape_markdown(&suspect.component),
        suspect.confidence,
        escape_lines(&suspect.cause, "   ")
    )
}

fn render_footnotes(view: &AnswerView) -> String {
    let quotes = view.findings.iter().flat_map(|finding| &finding.quotes);
    let lines = quotes.map(|quote| {
        let text = collapse_whitespace(&quote.text);
        format!(
            "\n[^{}]: {} {}\n",
            quote.number,
            format_code_span(&quote.location),
            format_code_span(&clip_around(&text, 0, MAX_QUOTE_BYTES))
        )
    });
    lines.collect()
}
