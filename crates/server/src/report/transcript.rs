//! Renders every round of a run as Markdown.

use blackboard::{Entry, Event, Record, RemovalReason, Verdict};

use super::escape::{escape_lines, escape_markdown, format_citation};
use crate::view::redact_urls;

pub(super) fn render_transcript(records: &[Record]) -> String {
    let render_round = |round: &[Record]| {
        let steps: String = round.iter().filter_map(format_record).collect();
        (!steps.is_empty()).then(|| format!("\n## Round {}\n\n{steps}", round[0].round))
    };
    records.chunk_by(|left, right| left.round == right.round).filter_map(render_round).collect()
}

fn format_record(record: &Record) -> Option<String> {
    let format_line = |author: &str, description: String| {
        format!("- **{}** {}\n", escape_markdown(author), escape_lines(&description, "  "))
    };
    Some(match &record.event {
        Event::Formed { roster, .. } => {
            let names: Vec<_> = roster.list_specialists().map(|member| &*member.name).collect();
            format_line("recruiter", format!("formed the team: {}", names.join(", ")))
        }
        Event::Selected { selection, .. } => format_line(
            "control",
            format!("selected {}: {}", selection.activate.join(", "), selection.why),
        ),
        Event::Revised { entry, reason, .. } => format_entry(
            &entry.author,
            &format!("revised entry {} ({reason}) as", entry.revises?),
            entry,
        ),
        Event::Objected { entry } => format_entry(&entry.author, "objected in", entry),
        Event::Overruled { entry } => format_entry("arbitrator", "overruled the critic in", entry),
        Event::Asked { entry } => format_entry(&entry.author, "asked", entry),
        Event::Retracted { author, id, reason, .. } => {
            format_line(author, format!("retracted entry {id}: {reason}"))
        }
        Event::Withdrawn { id } => format_line("user", format!("retracted entry {id}")),
        Event::Cleaned { id, reason: RemovalReason::Repeats(kept) } => {
            format_line("cleaner", format!("removed entry {id}, which repeats entry {kept}"))
        }
        Event::Cleaned { id, reason: RemovalReason::NoRoom } => {
            format_line("cleaner", format!("evicted entry {id} to fit the context window"))
        }
        Event::Used { actor, call, .. } => {
            format_line(actor, format!("called {} with {}", call.name, call.arguments))
        }
        Event::Failed { author, reason, .. } => {
            format_line(author, format!("failed: {}", redact_urls(reason)))
        }
        Event::Spent { author, reason, .. } => format_line(author, format!("was denied: {reason}")),
        Event::Abstained { author, reason } => format_line(author, format!("abstained: {reason}")),
        Event::Judged { verdict: Verdict::Solved { .. }, .. } => {
            format_line("critic", "proposed a solution".into())
        }
        Event::Noticed { notice } => format_line("note:", redact_urls(notice)),
        other => other.get_entry().map(|entry| format_entry(&entry.author, "added", entry))?,
    })
}

fn format_entry(author: &str, action: &str, entry: &Entry) -> String {
    let quotes: String = entry
        .evidence
        .cites
        .iter()
        .map(|citation| format!("  - {}\n", format_citation(citation)))
        .collect();
    let finding = entry.evidence.format_finding().filter(|finding| *finding != entry.content);
    let finding = finding.map(|finding| format!("\nFinding: {finding}")).unwrap_or_default();
    let confidence_suffix = entry
        .evidence
        .confidence
        .map(|value| format!(", with confidence {value}"))
        .unwrap_or_default();
    let description =
        format!("{action} entry {}{confidence_suffix}: {}{finding}", entry.id, entry.content);
    format!("- **{}** {}\n{quotes}", escape_markdown(author), escape_lines(&description, "  "))
}
