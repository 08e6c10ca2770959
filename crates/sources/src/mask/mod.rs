//! Finds secrets and masks them. Masking replaces values, and never changes lines, rows or cells.

mod escaped;
mod formats;
mod keywords;
mod manifests;
mod names;
mod pairs;
mod settings;
mod structure;

use std::borrow::Cow;
use std::ops::Range;

use self::formats::{RULES, Rule};
use self::keywords::{Trigger, for_each_keyword};
pub(crate) use self::structure::{ColumnMasker, mask_json};
use crate::syntax::{find_line_end, find_line_start};

/// The text that replaces a secret.
pub const MASK: &str = "[masked]";

/// A secret in a text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Secret {
    /// The byte range of the secret in the text.
    pub range: Range<usize>,
    /// A description of the secret's type, such as "a private key".
    pub kind: &'static str,
    /// The quote character to put around the mask, if the secret is a JSON number.
    quote: String,
}

impl Secret {
    fn new(range: Range<usize>, kind: &'static str) -> Self {
        Self { range, kind, quote: String::new() }
    }
}

/// Returns the sorted offsets of the keywords and `@` signs that `find_secrets` examines.
fn find_candidate_offsets(text: &str) -> Vec<usize> {
    let mut offsets: Vec<_> = memchr::memchr_iter(b'@', text.as_bytes()).collect();
    for_each_keyword(text, |_, offset| offsets.push(offset));
    offsets.sort_unstable();
    offsets
}

/// The secrets in a text, in order and without overlaps.
pub fn find_secrets(text: &str) -> Vec<Secret> {
    let (mut secrets, mut checked_ends, mut has_json_secret) =
        (Vec::new(), [0; RULES.len()], false);
    let mut strings = escaped::StringCursor::default();
    for_each_keyword(text, |trigger, offset| match trigger {
        Trigger::SettingName => {
            if let Some(range) = strings
                .advance_to(text, offset)
                .filter(|range| escaped::may_contain_embedded_text(&text[range.clone()]))
            {
                secrets.extend(escaped::find_escaped_secrets(text, range, '\\'));
            }
            let (before, after) = text.split_at(offset);
            if after.starts_with("KEY")
                && before.ends_with("PRIVATE ")
                && before.rsplit('-').next().is_some_and(|label| label.starts_with("BEGIN "))
            {
                formats::find_private_key(text, offset + "KEY".len(), &mut secrets);
            }
            if after.starts_with("Secret")
                && before.trim_end_matches(['"', ' ', ':']).ends_with("kind")
            {
                has_json_secret |= before.ends_with('"');
                manifests::find_yaml_secret_data(text, offset, &mut secrets);
            }
            settings::find_assigned_secrets(text, offset, &mut secrets);
        }
        Trigger::Rule(index) if offset >= checked_ends[index] => {
            checked_ends[index] = find_line_end(text, offset);
            Rule::find_secrets(
                index,
                text,
                find_line_start(text, offset)..checked_ends[index],
                &mut secrets,
            );
        }
        Trigger::Rule(_) => {}
    });
    formats::find_address_credentials(text, &mut secrets);
    if has_json_secret {
        manifests::find_json_secret_data(text, &mut secrets);
    }
    secrets.retain(|secret| !secret.range.is_empty());
    secrets.sort_by_key(|secret| secret.range.start);
    secrets.dedup_by(|later, earlier| {
        let overlaps = later.range.start < earlier.range.end;
        if overlaps {
            earlier.range.end = earlier.range.end.max(later.range.end);
        }
        overlaps
    });
    secrets
}

/// Replaces each secret in `text` with [`MASK`]. Line numbers are preserved.
pub fn mask(text: &str) -> Cow<'_, str> {
    replace_secrets(text, &find_secrets(text))
}

/// Whether `value` is a secret because of its field's `name`.
pub fn is_secret_field(name: &str, value: &str) -> bool {
    names::classify_name(name).is_some_and(|class| names::is_secret_value(class, value))
}

fn replace_secrets<'a>(text: &'a str, secrets: &[Secret]) -> Cow<'a, str> {
    if secrets.is_empty() {
        return text.into();
    }
    let (mut output, mut position) = (String::with_capacity(text.len()), 0);
    for Secret { range, quote, .. } in secrets {
        output.push_str(&text[position..range.start]);
        for (index, line) in text[range.clone()].split('\n').enumerate() {
            let content = line.trim_start();
            output.extend([if index > 0 { "\n" } else { "" }, &line[..line.len() - content.len()]]);
            if !content.is_empty() {
                output.extend([quote, MASK, quote]);
            }
        }
        position = range.end;
    }
    output.push_str(&text[position..]);
    if output == text { text.into() } else { output.into() }
}
