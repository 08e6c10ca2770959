//! Collects the log lines of a time range from Loki, newest first and in pages.

use std::collections::HashSet;

use blackboard_sources::Timestamp;
use serde_json::{Value, json};

use super::collection::{COMPONENT_LABELS, find_label, list_items};
use super::http::Endpoint;
use super::{CollectResult, Collection, TimeRange};

/// Loki's default `max_entries_limit_per_query`.
const PAGE_SIZE: usize = 5000;
const MAX_LINE_COUNT: usize = 200_000;
const MAX_TOTAL_BYTES: usize = 128 << 20;
/// Loki requires a selector, so without the user's, the first of these labels that exists is used.
const SELECTOR_LABELS: [&str; 5] = ["service_name", "job", "app", "namespace", "container"];
pub(super) const QUERY_PATH: &str = "/loki/api/v1/query_range";

/// A log line, with its time in Unix nanoseconds and the labels of its stream.
pub(super) struct Line<'a> {
    pub nanoseconds: i64,
    pub labels: &'a Value,
    pub text: &'a str,
}

/// Lists the lines of a `streams` response, newest first.
pub(super) fn list_lines(response: &Value) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for stream in list_items(&response["data"]["result"]) {
        lines.extend(list_items(&stream["values"]).filter_map(|entry| {
            let nanoseconds = entry[0].as_str()?.parse().ok()?;
            Some(Line { nanoseconds, labels: &stream["stream"], text: entry[1].as_str()? })
        }));
    }
    lines.sort_by_key(|line| std::cmp::Reverse(line.nanoseconds));
    lines
}

pub(super) async fn collect_logs(
    endpoint: &Endpoint,
    range: TimeRange,
    output: &mut Collection,
) -> CollectResult {
    let [start, mut end] =
        [range.start, range.end + 1].map(|seconds| Timestamp::from_seconds(seconds).0);
    let (start, limit) = (start.to_string(), PAGE_SIZE.to_string());
    let Some(selector) = choose_selector(endpoint, &start, &end.to_string()).await? else {
        return Ok(());
    };
    // The lines at the oldest time of the last page, which the next page includes again.
    let mut boundary_lines = HashSet::new();
    let mut line_count = 0;
    loop {
        let parameters = [
            ("query", &*selector),
            ("start", &start),
            ("end", &end.to_string()),
            ("limit", &limit),
            ("direction", "backward"),
        ];
        let response = endpoint.get_json(QUERY_PATH, &parameters).await?;
        let (lines, mut page) = (list_lines(&response), Collection::default());
        let identify =
            |line: &Line<'_>| (line.nanoseconds, line.labels.to_string(), line.text.to_owned());
        let is_new = |line: &&Line<'_>| {
            line.nanoseconds < end - 1 || !boundary_lines.contains(&identify(line))
        };
        for line in lines.iter().rev().filter(is_new) {
            line_count += 1;
            page.append_row("logs.jsonl", to_row(line));
        }
        let mut byte_count = 0;
        for (path, text) in page.files {
            let file = output.files.entry(path).or_default();
            file.insert_str(0, &text);
            byte_count = file.len();
        }
        let Some(oldest) = lines.get(PAGE_SIZE - 1).map(|line| line.nanoseconds) else {
            return Ok(());
        };
        let oldest_time = Timestamp(oldest).format_utc("%FT%TZ");
        if line_count >= MAX_LINE_COUNT || byte_count >= MAX_TOTAL_BYTES {
            output.add_warning(format!("only the newest {line_count} lines, from {oldest_time}, were collected; narrow them with ?query={{LABEL=\"VALUE\"}}"));
            return Ok(());
        }
        boundary_lines =
            lines.iter().filter(|line| line.nanoseconds == oldest).map(identify).collect();
        // `end` is exclusive.
        end = oldest + 1;
        if lines[0].nanoseconds == oldest {
            output.add_warning(format!(
                "over {PAGE_SIZE} lines have the time {oldest_time}, and the others were skipped"
            ));
            end = oldest;
        }
    }
}

async fn choose_selector(
    endpoint: &Endpoint,
    start: &str,
    end: &str,
) -> CollectResult<Option<String>> {
    if endpoint.filter.is_some() {
        return Ok(endpoint.filter.clone());
    }
    let response =
        endpoint.get_json("/loki/api/v1/labels", &[("start", start), ("end", end)]).await?;
    let names: Vec<_> = list_items(&response["data"])
        .filter_map(Value::as_str)
        .filter(|name| !name.starts_with("__"))
        .collect();
    let name =
        SELECTOR_LABELS.into_iter().find(|name| names.contains(name)).or(names.first().copied());
    Ok(name.map(|name| format!(r#"{{{name}=~".+"}}"#)))
}

pub(super) fn to_row(line: &Line<'_>) -> Value {
    json!({
        "time": Timestamp(line.nanoseconds).format_utc("%FT%T%.6fZ"),
        "service": find_label(line.labels, &COMPONENT_LABELS),
        "level": find_label(line.labels, &["level", "detected_level"]).filter(|level| *level != "unknown"),
        "message": line.text.trim_end(),
    })
}
