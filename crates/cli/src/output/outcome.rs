//! Formats an outcome as text or as JSON.

use std::fmt::Write;

use blackboard::text::{escape_control_chars, is_terminal_control};
use blackboard::{Outcome, RunId};
use blackboard_server::view::{AnswerView, FindingView};
use serde::Serialize;

use super::answer::{format_answer, format_finding};
use super::style::{HEADING, apply_style, wrap_lines};

/// Serializes `value`, and escapes the terminal control characters that serde_json does not.
pub fn format_json(value: &impl Serialize) -> String {
    let text = serde_json::to_string(value).unwrap_or_default();
    if text.is_ascii() && !text.contains('\x7f') {
        return text;
    }
    text.chars().fold(String::with_capacity(text.len()), |mut output, character| {
        let _ = if is_terminal_control(character) {
            write!(output, "\\u{:04x}", u32::from(character))
        } else {
            output.write_char(character)
        };
        output
    })
}

pub fn format_outcome(outcome: &Outcome, as_json: bool) -> String {
    if as_json { format_json(outcome) } else { format_text(outcome, false) }
}

/// Formats `outcome` for standard output. If `follows_log`, it omits what the log has shown.
pub fn format_text(outcome: &Outcome, follows_log: bool) -> String {
    wrap_lines(format_answer(&AnswerView::new(outcome), follows_log), &std::io::stdout())
}

/// Returns the first 12 characters of `run`, enough to be unique among millions of runs.
pub fn format_short_id(run: &RunId) -> String {
    escape_control_chars(run.0.get(..12).unwrap_or(&run.0))
}

/// Formats every live entry except the problem, under `title`.
pub fn format_board(outcome: &Outcome, title: &str) -> String {
    let findings = FindingView::list_findings(outcome.board.entries().skip(1), outcome, "");
    let entries = findings.iter().map(|finding| format!("\n  {}", format_finding(finding, false)));
    wrap_lines(apply_style(HEADING, title) + &entries.collect::<String>(), &std::io::stdout())
}
