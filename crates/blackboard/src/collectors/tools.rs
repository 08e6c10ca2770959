//! The tools with which a specialist queries a live source. Only the query comes from the model.

use std::fmt::Write;

use blackboard_sources::{Timestamp, Window, clip_around, collapse_whitespace};
use serde_json::Value;

use super::collection::{format_seconds, list_items};
use super::http::Endpoint;
use super::prometheus::list_samples;
use super::{CollectResult, LiveSource, TimeRange, loki};
use crate::tools::Tool;
use crate::tools::builtin::{build_schema, get_optional_string, get_required_string};

const MAX_ROW_COUNT: usize = 50;
const MAX_SERIES_COUNT: usize = 20;
/// The number of steps in the result of a range query.
const STEP_COUNT: i64 = 12;
const MAX_TEXT_BYTES: usize = 400;

impl LiveSource {
    /// Creates the query tool of this source, if it has one. Queries stay within `range`.
    pub fn create_tool(&self, range: TimeRange) -> Option<Tool> {
        let (name, description, parameters): (_, _, &[&str]) = match self {
            Self::Prometheus(_) => (
                "promql",
                "Runs a PromQL query on Prometheus, and gives 12 steps of each series over the time range.",
                &["query", "since", "until"],
            ),
            Self::Loki(_) => (
                "logql",
                "Runs a LogQL query on Loki, and gives the newest lines, or 12 steps of each series.",
                &["query", "since", "until"],
            ),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => (
                "postgres_sql",
                "Runs one read-only SELECT on the live PostgreSQL server.",
                &["query"],
            ),
            Self::Git(_) | Self::Kubernetes(_) | Self::Jaeger(_) => return None,
        };
        let source = self.clone();
        let function = move |arguments: Value| {
            let source = source.clone();
            async move { source.run_query(&arguments, range).await }
        };
        Some(Tool::new(name, description, build_schema(parameters), function).read_only())
    }

    async fn run_query(&self, arguments: &Value, range: TimeRange) -> CollectResult<String> {
        let query = get_required_string(arguments, "query")?;
        let [since, until] = ["since", "until"].map(|name| get_optional_string(arguments, name));
        let Window { since, until } = Window::parse(since, until)?;
        let clamp = |seconds: i64| seconds.clamp(range.start, range.end);
        let range = TimeRange {
            start: since.map_or(range.start, clamp),
            end: until.map_or(range.end, clamp),
        };
        match self {
            Self::Prometheus(endpoint) => {
                query_range(endpoint, "/api/v1/query_range", query, range).await
            }
            Self::Loki(endpoint) => query_range(endpoint, loki::QUERY_PATH, query, range).await,
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => {
                Ok(format_rows(&server.run_query(query, MAX_ROW_COUNT + 1).await?))
            }
            Self::Git(_) | Self::Kubernetes(_) | Self::Jaeger(_) => {
                Err("the source has no query language".into())
            }
        }
    }
}

/// Prometheus and Loki share these parameters and the format of a matrix.
async fn query_range(
    endpoint: &Endpoint,
    path: &str,
    query: &str,
    range: TimeRange,
) -> CollectResult<String> {
    let step = ((range.end - range.start) / STEP_COUNT).max(1);
    // The last step is at the end of the range.
    let start = if path == loki::QUERY_PATH {
        range.start
    } else {
        range.end - (range.end - range.start) / step * step
    };
    let [start, end] = [start, range.end].map(format_seconds);
    let [step, limit] = [step.to_string(), (MAX_ROW_COUNT + 1).to_string()];
    let parameters =
        [("query", query), ("start", &start), ("end", &end), ("step", &step), ("limit", &limit)];
    let response = endpoint.get_json(path, &parameters).await?;
    Ok(if response["data"]["resultType"] == "streams" {
        format_lines(&response)
    } else {
        format_series(&response)
    })
}

/// Formats the fields of `object` as `name=value` pairs on one line.
fn format_fields(object: &Value) -> String {
    let format_field = |(name, value): (&String, &Value)| {
        let text =
            collapse_whitespace(&value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        format!("{name}={}", clip_around(&text, 0, MAX_TEXT_BYTES))
    };
    object.as_object().into_iter().flatten().map(format_field).collect::<Vec<_>>().join(", ")
}

fn format_series(response: &Value) -> String {
    let (all_series, mut output) = (list_items(&response["data"]["result"]), String::new());
    for series in all_series.clone().take(MAX_SERIES_COUNT) {
        let format_sample = |(seconds, value): (i64, f64)| {
            let rounded: f64 = format!("{value:.4e}").parse().unwrap_or(value);
            format!("{}={rounded}", Timestamp::from_seconds(seconds).format_utc("%TZ"))
        };
        let samples: Vec<_> = list_samples(series).into_iter().map(format_sample).collect();
        let _ = writeln!(output, "{{{}}} {}", format_fields(&series["metric"]), samples.join(" "));
    }
    match all_series.len() {
        count @ ..=MAX_SERIES_COUNT => format!("{output}[series: {count}]"),
        _ => format!("{output}[cut after {MAX_SERIES_COUNT} series; aggregate, or use topk]"),
    }
}

fn format_lines(response: &Value) -> String {
    let (lines, mut output) = (loki::list_lines(response), String::new());
    for line in lines.iter().take(MAX_ROW_COUNT) {
        let _ = writeln!(output, "{}", format_fields(&loki::to_row(line)));
    }
    match lines.len() {
        count @ ..=MAX_ROW_COUNT => format!("{output}[lines: {count}]"),
        _ => format!("{output}[cut after {MAX_ROW_COUNT} lines; filter them, or lower `until`]"),
    }
}

#[cfg(feature = "postgres")]
fn format_rows(rows: &[Value]) -> String {
    let output: String =
        rows.iter().take(MAX_ROW_COUNT).map(|row| format_fields(row) + "\n").collect();
    match rows.len() {
        count @ ..=MAX_ROW_COUNT => format!("{output}[rows: {count}]"),
        _ => format!(
            "{output}[cut after {MAX_ROW_COUNT} rows; aggregate, filter, or continue with OFFSET]"
        ),
    }
}
