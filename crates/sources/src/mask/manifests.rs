//! Finds the values of Kubernetes Secret objects, in manifests, diffs and logs.

use super::Secret;
use crate::static_regex;
use crate::syntax::{Node, NodeKind, Tree, find_line_end, find_line_start, json, list_line_ranges};

const KIND: &str = "a Kubernetes Secret";

/// The width of a YAML line's indentation, with any list or diff markers.
pub(super) fn measure_indent(line: &str) -> usize {
    line.len() - line.trim_start_matches([' ', '\t', '-', '+']).len()
}

/// Finds the data of the YAML object whose `kind: Secret` line contains `kind_offset`. The text around
/// the object need not be YAML.
pub(super) fn find_yaml_secret_data(text: &str, kind_offset: usize, secrets: &mut Vec<Secret>) {
    let mut start = find_line_start(text, kind_offset);
    let kind_line = &text[start..find_line_end(text, kind_offset)];
    let column = measure_indent(kind_line);
    if kind_line[column..].replace('"', "").trim_end() != "kind: Secret" {
        return;
    }
    let starts_item = |line: &str| measure_indent(line) == column && line[..column].ends_with("- ");
    let is_member = |line: &str| match measure_indent(line) {
        _ if line.trim_start_matches([' ', '+']).starts_with("---") && !line.contains("-----") => {
            false
        }
        indent if indent == column => {
            static_regex!(r"^(?:\w+:(?: |$)|#|$)").is_match(&line[column..])
        }
        indent => indent > column || indent == line.len(),
    };
    let mut is_item_start = starts_item(kind_line);
    for line in text[..start].split_terminator('\n').rev() {
        if is_item_start || !is_member(line) {
            break;
        }
        (start, is_item_start) = (start - line.len() - 1, starts_item(line));
    }

    let (mut is_in_data, mut entry_indent) = (false, None);
    for range in
        list_line_ranges(&text[start..]).map(|range| start + range.start..start + range.end)
    {
        let line = &text[range.clone()];
        if range.start > start && (!is_member(line) || starts_item(line)) {
            return;
        }
        let indent = measure_indent(line);
        let (key, assigned) = line[indent..].split_once(':').unwrap_or_default();
        if indent == column {
            (is_in_data, entry_indent) = (matches!(key, "data" | "stringData"), None);
        }
        let value = match is_in_data {
            true if indent == column
                || (indent < line.len() && indent == *entry_indent.get_or_insert(indent)) =>
            {
                assigned.trim()
            }
            // `kubectl apply` copies the whole object, data included, into an annotation.
            false if !line.contains("ata\":") && !line.contains("ata\\\":") => continue,
            _ => line[indent..].trim_end(),
        };
        if !matches!(value.trim_end_matches(['-', '+']), "|" | ">" | "{}") {
            secrets.extend(text.substr_range(value).map(|range| Secret::new(range.into(), KIND)));
        }
    }
}

/// Finds the data of the Secrets in every JSON object that starts a line or follows a log's prefix.
pub(super) fn find_json_secret_data(text: &str, secrets: &mut Vec<Secret>) {
    let (mut tree, mut position) = (Tree::default(), 0);
    while let Some(index) = text[position..].find('{') {
        let start = position + index;
        let is_top_level =
            text[..start].bytes().next_back().is_none_or(|byte| b"\n\t [".contains(&byte));
        let end = is_top_level.then(|| json::parse_value(text, start, &mut tree)).flatten();
        for node in tree.list_roots().flat_map(Node::list_subtree).filter(|_| end.is_some()) {
            match node.find_text("kind") {
                Some("Secret") => add_object_data(text, node, secrets),
                Some("SecretList") => {
                    node.list_at("items").for_each(|item| add_object_data(text, item, secrets))
                }
                _ => {}
            }
        }
        position = end.unwrap_or(start + 1);
    }
}

fn add_object_data(text: &str, object: Node<'_, '_>, secrets: &mut Vec<Secret>) {
    let copies = object
        .list_at("metadata.annotations")
        .filter(|annotation| annotation.get_text().contains("ata\":"));
    for value in object
        .list_at("data")
        .chain(object.list_at("stringData"))
        .chain(copies)
        .filter(|value| value.get_kind() == NodeKind::String)
    {
        let range = value.get_range();
        let quote_length = usize::from(text[range.clone()].starts_with('"'));
        secrets.push(Secret::new(range.start + quote_length..range.end - quote_length, KIND));
    }
}
