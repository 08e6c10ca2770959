//! Renders entries for prompts, escaping content so that it cannot be mistaken for markup.

use std::fmt::Write;

use super::citation::{Citation, format_cells};
use super::entry::{Entry, EntryId};

const RESERVED_TAGS: [&str; 6] =
    ["entry", "blackboard", "specialists", "sources", "quote", "tool-result"];

/// The maximum size of a quote by code, whose entry already states what the quote shows.
const MAX_EXCERPT_BYTES: usize = 240;
/// Below this confidence, a prompt shows only the location of the first quote of an entry by code.
const MIN_QUOTED_CONFIDENCE: f64 = 0.5;

pub(crate) fn write_entry(entry: &Entry, is_code: bool, output: &mut String) {
    let Entry { id, author, round, evidence, .. } = entry;
    let _ = write!(output, r#"<entry id="{id}" author="{author}" round="{round}""#);
    let join_ids =
        |ids: &[EntryId]| ids.iter().map(EntryId::to_string).collect::<Vec<_>>().join(" ");
    let check = evidence.check.as_ref();
    for (name, value) in [
        ("revises", join_ids(entry.revises.as_slice())),
        ("question", if entry.question { "true" } else { "" }.into()),
        ("about", join_ids(&entry.about)),
        ("answers", join_ids(&evidence.answers)),
        ("confidence", evidence.confidence.map(|value| value.to_string()).unwrap_or_default()),
        ("rests_on", join_ids(&evidence.rests_on)),
        ("contradicts", join_ids(&evidence.contradicts)),
        ("check", check.map_or("", |check| if check.passed { "passed" } else { "failed" }).into()),
        ("of", check.map(|check| join_ids(&check.of)).unwrap_or_default()),
        ("undermined", if entry.undermined { "true" } else { "" }.into()),
    ] {
        if !value.is_empty() {
            output.extend([" ", name, "=\"", &value, "\""]);
        }
    }
    output.push_str(">\n");
    write_escaped(&entry.content, output);
    if let Some(finding) = evidence.format_finding().filter(|finding| *finding != entry.content) {
        output.push_str("\nFinding: ");
        write_escaped(&finding, output);
    }
    let is_weak =
        is_code && evidence.confidence.is_some_and(|value| value.get() < MIN_QUOTED_CONFIDENCE);
    for citation in evidence.cites.iter().take(if is_weak { 1 } else { usize::MAX }) {
        let quote = match is_code {
            _ if is_weak => "…".to_owned(),
            true => format_excerpt(citation, entry),
            false => citation.format_quote(),
        };
        output.push_str("\n<quote>");
        write_escaped(&format!("{}: {quote}", citation.format_location()), output);
        output.push_str("</quote>");
    }
    if !entry.unverified.is_empty() {
        output.push_str("\nNot in its evidence: ");
        write_escaped(&entry.unverified.join(", "), output);
    }
    output.push_str("\n</entry>");
}

/// Shortens a quote to `MAX_EXCERPT_BYTES`. A wide row is reduced to the cells that `entry` names,
/// or else loses its ids.
fn format_excerpt(citation: &Citation, entry: &Entry) -> String {
    let mut text = citation.format_quote();
    if text.len() > MAX_EXCERPT_BYTES && !citation.cells.is_empty() {
        let is_id = |value: &str| value.len() >= 16 && value.bytes().all(|b| b.is_ascii_hexdigit());
        let cells = citation.cells.iter().filter(|(_, value)| !is_id(value));
        let (named, others): (Vec<_>, _) =
            cells.partition(|(name, _)| name.len() > 3 && entry.content.contains(name));
        text = format_cells(if named.is_empty() { others } else { named }) + ", …";
    }
    let mut text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() > MAX_EXCERPT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_EXCERPT_BYTES));
        text.push('…');
    }
    text
}

/// Appends `text` to `output`, escaping only a `<` that could open or close one of the prompt's
/// tags.
pub(crate) fn write_escaped(text: &str, output: &mut String) {
    let mut segments = text.split('<');
    output.extend(segments.next());
    for segment in segments {
        let name = segment.trim_start_matches(|c: char| !c.is_alphanumeric());
        let is_reserved = RESERVED_TAGS.iter().any(|tag| {
            name.get(..tag.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(tag))
        });
        output.push_str(if is_reserved { "&lt;" } else { "<" });
        output.push_str(segment);
    }
}
