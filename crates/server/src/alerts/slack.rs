//! Formats a run as a Slack message. Slack parses no markup in `plain_text`, so all text is that.

use blackboard::text::{clip_around, collapse_whitespace};
use blackboard::{DIAGNOSIS_PROBLEM, Ledger};
use serde_json::{Value, json};

use crate::view::AnswerView;

/// Slack rejects a header of over 150 characters, and a section of over 3,000.
const MAX_HEADER_BYTES: usize = 140;
const MAX_SECTION_BYTES: usize = 2900;
const MAX_QUOTE_BYTES: usize = 300;
const MAX_ITEM_COUNT: usize = 5;

fn build_text(text: &str, max_bytes: usize) -> Value {
    json!({"type": "plain_text", "text": clip_around(text, 0, max_bytes), "emoji": false})
}

fn format_list(title: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let lines: String = items
        .take(MAX_ITEM_COUNT)
        .map(|item| format!("\n• {}", clip_around(&collapse_whitespace(&item), 0, MAX_QUOTE_BYTES)))
        .collect();
    (!lines.is_empty()).then(|| format!("{title}{lines}"))
}

pub(super) fn build_slack_message(ledger: &Ledger) -> Value {
    let view = AnswerView::new(&ledger.build_outcome()).for_sharing();
    let quotes = view.findings.iter().flat_map(|finding| &finding.quotes);
    let paragraphs = view
        .answer
        .iter()
        .chain(&view.reasons)
        .map(|part| format!("{}: {}", part.label, part.text));
    let lists = [
        view.error.clone(),
        format_list("Not found in the evidence", view.unverified.iter().cloned()),
        format_list("Evidence", quotes.map(|quote| format!("{}: {}", quote.location, quote.text))),
        format_list(
            "Other suspects",
            view.suspects
                .iter()
                .map(|suspect| format!("{:.2} {}", suspect.confidence, suspect.cause)),
        ),
        format_list("Warnings", view.warnings.iter().cloned()),
    ];
    let alerts = ledger.get_problem().trim_suffix(DIAGNOSIS_PROBLEM).trim().to_owned();
    let sections = [alerts]
        .into_iter()
        .chain(paragraphs.take(MAX_ITEM_COUNT))
        .chain(lists.into_iter().flatten());
    let confidence = view.confidence.map_or_default(|score| format!("Confidence {score:.2} · "));
    let footer = format!("{confidence}{} · run {}", view.cost, view.run);
    let mut blocks =
        vec![json!({"type": "header", "text": build_text(&view.headline, MAX_HEADER_BYTES)})];
    blocks.extend(
        sections
            .map(|text| json!({"type": "section", "text": build_text(&text, MAX_SECTION_BYTES)})),
    );
    blocks.push(json!({"type": "context", "elements": [build_text(&footer, MAX_SECTION_BYTES)]}));
    // Notifications show `text`, in which these three characters are markup.
    let text = view.headline.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "blocks": blocks})
}
