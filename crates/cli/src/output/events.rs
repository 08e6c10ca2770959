//! Formats records as log lines.

use blackboard::{Event, EventCategory, Record, RemovalReason, Usage, Verdict};
use blackboard_server::view::{format_count, format_entry_ids};

use super::outcome::format_short_id;
use super::style::{
    DIMMED, FAILURE, HEADING, NAME, SUCCESS, WARNING, apply_style, indent_continuation_lines,
};

const INDENT: usize = 4;

/// Formats records in order, and inserts a heading before each round.
#[derive(Default)]
pub struct LogFormatter {
    pub round: Option<u32>,
}

impl LogFormatter {
    pub fn format_lines(&mut self, record: &Record) -> Vec<String> {
        let is_between_rounds = record.event.get_category() == EventCategory::Run;
        let heading = (!is_between_rounds && Some(record.round) > self.round).then(|| {
            self.round = Some(record.round);
            apply_style(HEADING, format!("Round {}", record.round))
        });
        heading.into_iter().chain(format_record(record)).collect()
    }
}

/// Formats `record`, or returns `None` for an internal event that the log omits.
fn format_record(record: &Record) -> Option<String> {
    let indent_text = |text: &str| indent_continuation_lines(text, INDENT);
    let (actor, description, usage): (&str, _, Option<&Usage>) = match &record.event {
        Event::Selected { selection, usage } => {
            let names = if selection.activate.is_empty() {
                "no specialist".into()
            } else {
                selection.activate.join(", ")
            };
            let dropped = match selection.dropped.as_slice() {
                [] => String::new(),
                names => format!(" (dropped: {})", indent_text(&names.join(", "))),
            };
            (
                "control",
                format!(
                    "selects {}{dropped}: {}",
                    indent_text(&names),
                    indent_text(&selection.why)
                ),
                Some(usage),
            )
        }
        Event::Formed { roster, usage } => {
            let members = roster.list_specialists().map(|member| {
                format!(
                    "\n{:INDENT$}{}: {}",
                    "",
                    apply_style(NAME, &member.name),
                    indent_text(&member.capability)
                )
            });
            ("recruiter", format!("forms the team:{}", members.collect::<String>()), Some(usage))
        }
        Event::Planned { usage } => ("planner", "reads the problem".into(), Some(usage)),
        Event::Disputed { entries, usage } => (
            "resolver",
            format!("examines the conflict in {}", format_entry_ids(entries)),
            Some(usage),
        ),
        Event::Asked { entry } => {
            (&entry.author, format!("asks [{}]: {}", entry.id, indent_text(&entry.content)), None)
        }
        Event::Tidied { usage } => ("cleaner", "checks for duplicates".into(), Some(usage)),
        Event::Spared { id, reason } => {
            ("cleaner", format!("may not remove [{id}]: {}", indent_text(reason)), None)
        }
        Event::Added { entry, usage } => (
            &entry.author,
            format!("adds [{}]: {}", entry.id, indent_text(&entry.content)),
            Some(usage),
        ),
        Event::Revised { entry, reason, usage } => {
            let (old, new, content) = (entry.revises?, entry.id, indent_text(&entry.content));
            (
                &entry.author,
                format!("revises [{old}] as [{new}]: {content} Reason: {}", indent_text(reason)),
                Some(usage),
            )
        }
        Event::Retracted { author, id, reason, usage } => {
            (author, format!("retracts [{id}]: {}", indent_text(reason)), Some(usage))
        }
        Event::Abstained { author, reason } => {
            (author, format!("abstains: {}", indent_text(reason)), None)
        }
        Event::Spent { author, reason, usage } => (
            author,
            format!("{} {}", apply_style(WARNING, "exceeds the budget:"), indent_text(reason)),
            Some(usage),
        ),
        Event::Deferred { error } => {
            return Some(format_notice(&format!("a worker requeued the run: {error}")));
        }
        Event::Resumed { .. } => return Some(apply_style(HEADING, "Resumed")),
        Event::Linked { from } => {
            return Some(apply_style(HEADING, format!("Follows up on {}", format_short_id(from))));
        }
        Event::Forked { from, .. } => {
            return Some(apply_style(
                HEADING,
                format!("Forked from {} after round {}", format_short_id(from), record.round),
            ));
        }
        Event::Hinted { entry } => {
            ("user", format!("adds [{}]: {}", entry.id, indent_text(&entry.content)), None)
        }
        Event::Withdrawn { id } => ("user", format!("retracts [{id}]"), None),
        Event::Noticed { notice: text } => return Some(format_notice(text)),
        Event::Used { actor, call, result, .. } => {
            let failure = if result.is_error {
                format!(": {}", indent_text(result.text.lines().next()?))
            } else {
                String::new()
            };
            (
                actor,
                format!(
                    "calls {}{failure}",
                    indent_text(&format!("{} {}", call.name, call.arguments))
                ),
                None,
            )
        }
        Event::Discarded { actor, usage } => (
            actor,
            apply_style(
                DIMMED,
                format!(
                    "was started speculatively and discarded ({})",
                    format_count(usage.wasted_tokens, "token")
                ),
            ),
            None,
        ),
        Event::Routed { experts } => {
            ("router", format!("picks {}", indent_text(&experts.join(", "))), None)
        }
        Event::Proposed { entry } => {
            ("critic", format!("submits [{}] to the checkers", entry.id), None)
        }
        Event::Overruled { entry } => (
            "arbitrator",
            format!("{} {}", apply_style(WARNING, "overrules:"), indent_text(&entry.content)),
            None,
        ),
        Event::Failed { author, reason, usage } => (
            author,
            format!("{} {}", apply_style(FAILURE, "fails:"), indent_text(reason)),
            Some(usage),
        ),
        Event::Faulted { actor, fault, .. } => (
            actor,
            format!(
                "{} {}",
                apply_style(WARNING, "gets a model error:"),
                indent_text(fault.message.lines().next()?)
            ),
            None,
        ),
        Event::Cleaned { id, reason } => {
            ("cleaner", format!("removes [{id}]: {}", format_removal_reason(*reason)), None)
        }
        Event::Judged { verdict: Verdict::Solved { .. }, usage } => {
            ("critic", apply_style(SUCCESS, "finds a solution"), Some(usage))
        }
        Event::Judged { verdict: Verdict::Open { objection, .. }, usage } => {
            ("critic", format!("objects: {}", indent_text(objection)), Some(usage))
        }
        _ => return None,
    };
    let tokens = usage.filter(|usage| usage.calls > 0).map(|usage| {
        let qualifier = if usage.estimated { "about " } else { "" };
        apply_style(DIMMED, format!(" ({qualifier}{})", format_count(usage.tokens(), "token")))
    });
    Some(format!("  {} {description}{}", apply_style(NAME, actor), tokens.unwrap_or_default()))
}

pub fn format_notice(text: &str) -> String {
    format!("{} {}", apply_style(WARNING, "note:"), indent_continuation_lines(text, INDENT))
}

fn format_removal_reason(reason: RemovalReason) -> String {
    match reason {
        RemovalReason::Superseded => "superseded".into(),
        RemovalReason::Retracted => "retracted".into(),
        RemovalReason::Repeats(id) => format!("duplicate of [{id}]"),
        RemovalReason::NoRoom => "context window overflow".into(),
    }
}
