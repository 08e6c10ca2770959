//! Reads the output of `systemctl status`.

use super::{Attribute, Document, Object};
use crate::static_regex;

pub(super) fn parse(document: &Document<'_>) -> Vec<Object> {
    let text = document.text;
    if !text.contains(" Loaded: ") {
        return Vec::new();
    }
    let headings = static_regex!(r"(?m)^\S* ?\S+\.(?:service|socket|mount|timer)\b.*\n +Loaded: ")
        .find_ranges(text);
    let starts: Vec<_> = headings.map(|range| range.start).chain([text.len()]).collect();
    starts
        .array_windows()
        .filter_map(|&[start, end]| parse_unit(document, &text[start..end]))
        .collect()
}

fn parse_unit(document: &Document<'_>, section: &str) -> Option<Object> {
    let heading = section.lines().next()?;
    let name =
        static_regex!(r"([\w@.:-]+?)\.(?:service|socket|mount|timer)\b").find_group(heading)?;
    let journal = section.split_once("\n\n").map_or("", |(_, journal)| journal);
    let mut unit = Object {
        kind: "Unit".into(),
        name: name.into(),
        location: document.locate(heading),
        is_detailed: true,
        log_lines: document.list_last_lines(journal),
        ..Object::default()
    };
    let patterns = [
        (Attribute::Status, static_regex!(r"Active: (\w+(?: \([^)]*\))?)")),
        (Attribute::Type, static_regex!(r"Loaded: loaded \([^;]*; (\w+)")),
        (Attribute::ExitCode, static_regex!(r"Main PID: \d+ \((code=[^)]*)\)")),
        // The journal's second column is the host.
        (
            Attribute::Node,
            static_regex!(
                r"(?m)^\S+(?: +\d+ [\d:]+)? (\S+) [\w.@-]+\[\d+\]: |--hostname-override=(\S+)"
            ),
        ),
    ];
    for (attribute, pattern) in patterns {
        if let Some(value) = pattern.find_group(section) {
            unit.attributes.set(attribute, document.create_fact(value, value));
        }
    }
    Some(unit)
}
