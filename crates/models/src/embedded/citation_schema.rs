//! Restricts the embedded model's quotes to lines that its prompt contains.

use std::collections::BTreeMap;

use blackboard_core::{Request, Step, build_object_schema};
use blackboard_sources::list_shown_lines;
use serde_json::{Value, json};

/// Lists the source name and the text of each numbered line in `output`.
fn list_lines(output: &str) -> Vec<(&str, &str)> {
    list_shown_lines(output).into_iter().map(|line| (line.source, line.text)).collect()
}

/// Builds the reply schema for `request`, in which a citation can only be a line of the prompt.
pub(super) fn build_schema(request: &Request) -> Value {
    let mut by_source: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    let overview =
        request.specialist_context.iter().flat_map(|context| list_lines(&context.overview));
    let results =
        request.steps.iter().flat_map(Step::list_calls).filter(|(_, result)| !result.is_error);
    let results = results.flat_map(|(call, result)| match list_lines(&result.text) {
        lines if lines.is_empty() => {
            result.text.lines().map(|line| (&*call.name, line.trim())).collect()
        }
        lines => lines,
    });
    for (source, line) in overview.chain(results).filter(|(_, line)| !line.is_empty()) {
        by_source.entry(source).or_default().push(line);
    }
    let build_variant = |(source, lines)| {
        build_object_schema([
            ("source", json!({"const": source})),
            ("quote", json!({"enum": lines})),
        ])
    };
    let variants: Vec<_> = by_source.into_iter().map(build_variant).collect();
    let citation = if variants.is_empty() { json!(false) } else { json!({"anyOf": variants}) };
    request.build_schema_with(citation)
}
