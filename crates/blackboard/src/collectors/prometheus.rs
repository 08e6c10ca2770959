//! Collects firing alerts, and the saturation, error and latency series that Prometheus has.

use std::collections::BTreeSet;

use blackboard_sources::static_regex;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::collection::{COMPONENT_LABELS, find_label, format_seconds, list_items};
use super::http::Endpoint;
use super::{Alert, CONCURRENT_REQUEST_COUNT, CollectResult, Collection, TimeRange};

const MAX_QUERY_COUNT: usize = 150;
const MAX_SERIES_COUNT: usize = 100;
/// The number of samples of each series, over the time range and the baseline before it.
const SAMPLE_COUNT: i64 = 120;
/// A rate needs several scrapes, which are usually 15 to 60 seconds apart.
const MIN_RATE_SECONDS: i64 = 120;
const STATUS_LABELS: [&str; 5] =
    ["code", "status", "status_code", "http_status_code", "http_response_status_code"];

/// A PromQL expression, and the name of its result.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Query {
    /// Queries with a lower priority are dropped last.
    priority: u8,
    name: String,
    expression: String,
}

pub(super) async fn collect_metrics(
    endpoint: &Endpoint,
    range: TimeRange,
    output: &mut Collection,
) -> CollectResult {
    // The baseline is as long as the time range, and precedes it.
    let start = range.start - (range.end - range.start);
    let step = ((range.end - start) / SAMPLE_COUNT).max(1);
    let [start, end, step_text] = [start, range.end, step].map(|number| number.to_string());
    let selector = endpoint.filter.as_deref().unwrap_or("");
    let mut parameters = vec![("start", &*start), ("end", &*end)];
    parameters.extend(endpoint.filter.as_deref().map(|selector| ("match[]", selector)));
    let names = endpoint.get_json("/api/v1/label/__name__/values", &parameters).await?;
    if let Err(error) = collect_alerts(endpoint, range, output).await {
        output.add_warning(format!("alerts were not collected: {error}"));
    }
    // A server that only receives remote writes has no metadata, and the suffix then gives the type.
    let metadata = endpoint.get_json("/api/v1/metadata", &[]).await.unwrap_or(Value::Null);
    let rate_window = format!("[{}s]", step.max(MIN_RATE_SECONDS));
    let queries: BTreeSet<_> = list_items(&names["data"])
        .filter_map(Value::as_str)
        .flat_map(|name| {
            build_queries(name, metadata["data"][name][0]["type"].as_str(), selector, &rate_window)
        })
        .collect();
    if queries.len() > MAX_QUERY_COUNT {
        let count = queries.len();
        output.add_warning(format!("only {MAX_QUERY_COUNT} of {count} metrics were collected; narrow them with ?query={{LABEL=\"VALUE\"}}"));
    }
    let run_query = async |query: Query| {
        let parameters =
            [("query", &*query.expression), ("start", &start), ("end", &end), ("step", &step_text)];
        (endpoint.get_json("/api/v1/query_range", &parameters).await, query.name)
    };
    let requests: Vec<_> = queries.into_iter().take(MAX_QUERY_COUNT).map(run_query).collect();
    let mut results = stream::iter(requests).buffered(CONCURRENT_REQUEST_COUNT);
    while let Some((result, name)) = results.next().await {
        match result {
            Ok(response) => append_series(&name, &response, output),
            Err(error) => output.add_warning(format!("{name} was not collected: {error}")),
        }
    }
    Ok(())
}

async fn collect_alerts(
    endpoint: &Endpoint,
    range: TimeRange,
    output: &mut Collection,
) -> CollectResult {
    let response = endpoint.get_json("/api/v1/alerts", &[]).await?;
    for alert in Vec::<Alert>::deserialize(&response["data"]["alerts"])? {
        if alert.is_firing()
            && blackboard_sources::parse_time_argument(&alert.starts_at)? <= range.end
        {
            output.append_row("alerts.jsonl", alert.to_row());
        }
    }
    Ok(())
}

/// Builds the queries for the metric `name`, if it measures errors, latency or saturation.
fn build_queries(
    name: &str,
    metric_type: Option<&str>,
    selector: &str,
    rate_window: &str,
) -> Vec<Query> {
    let is_ignored = static_regex!(
        r"^(?:go|prometheus|promhttp|alertmanager|scrape|net_conntrack|python_gc)_|^ALERTS|_(?:created|info|sum|limit|max_fds)$|_max_|virtual_memory|[^\w:]"
    );
    if is_ignored.is_match(name) {
        return Vec::new();
    }
    let labels = COMPONENT_LABELS.join(", ");
    let matchers = selector.trim().trim_prefix('{').trim_suffix('}');
    let select = |extra: &str| format!("{name}{{{extra}{matchers}}}");
    let sum_rate =
        |extra: &str| format!("sum by ({labels}) (rate({}{rate_window}))", select(extra));
    let is_counter = metric_type
        .map_or(name.ends_with("_total") || name.ends_with("_count"), |kind| kind == "counter");
    let is_error = static_regex!(r"error|fail|timeout|restart|oom|drop|reject").is_match(name);
    let is_latency =
        static_regex!(r"duration|latency|response_time|request_seconds").is_match(name);
    let is_request =
        static_regex!(r"requests?(?:_\w+)?_(?:total|count)$|responses_total$").is_match(name);
    let is_saturation = static_regex!(
        r"cpu|throttl|resident_memory|working_set|heap_used|memory_used|(?i:MemAvailable)|filesystem_avail|connections|pool|queue|lag|in_?flight|open_fds|threads|load1$"
    ).is_match(name);
    let create_query = |priority, name: String, expression| Query { priority, name, expression };
    let stem = name.trim_suffix("_total");
    match name.strip_suffix("_bucket") {
        Some(stem) if is_latency => {
            let rates = format!("sum by (le, {labels}) (rate({}{rate_window}))", select(""));
            vec![create_query(
                1,
                format!("{stem}_p95"),
                format!("histogram_quantile(0.95, {rates})"),
            )]
        }
        Some(_) => Vec::new(),
        None if is_counter && is_request && !is_error => {
            let failures =
                STATUS_LABELS.map(|label| sum_rate(&format!(r#"{label}=~"5..","#))).join(" or ");
            // A series of failures begins with the first one, so the zeros give it a baseline.
            let expression = format!("{failures} or 0 * {}", sum_rate(""));
            let stem =
                static_regex!(r"^(.*?(?:requests?|responses))").find_group(name).unwrap_or(stem);
            vec![
                create_query(0, format!("{stem}_5xx_errors_per_second"), expression),
                create_query(3, format!("{stem}_per_second"), sum_rate("")),
            ]
        }
        None if name.ends_with("_count") && is_counter => Vec::new(),
        None if is_counter && (is_error || is_saturation) => {
            let busy_modes = if name == "node_cpu_seconds_total" { r#"mode!="idle","# } else { "" };
            vec![create_query(
                if is_error { 0 } else { 2 },
                format!("{stem}_rate"),
                sum_rate(busy_modes),
            )]
        }
        None if name == "up" => {
            vec![create_query(0, name.into(), format!("min by ({labels}) ({})", select("")))]
        }
        None if !is_counter && (is_error || is_latency || is_saturation) => {
            vec![create_query(2, name.into(), format!("max by ({labels}) ({})", select("")))]
        }
        None => Vec::new(),
    }
}

fn append_series(name: &str, response: &Value, output: &mut Collection) {
    let mut series: Vec<_> = list_items(&response["data"]["result"])
        .map(|series| (&series["metric"], list_samples(series)))
        .collect();
    if series.len() > MAX_SERIES_COUNT {
        output.add_warning(format!(
            "{name} has {} series, and only the {MAX_SERIES_COUNT} that vary most were collected",
            series.len()
        ));
        let measure_range = |samples: &[(i64, f64)]| {
            let values = samples.iter().map(|(_, value)| *value);
            values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min)
        };
        series.sort_by(|left, right| measure_range(&right.1).total_cmp(&measure_range(&left.1)));
        series.truncate(MAX_SERIES_COUNT);
    }
    for (labels, samples) in series {
        // The node exporter's job says nothing about which node a series is from.
        let names = if name.starts_with("node_") { &["instance"][..] } else { &COMPONENT_LABELS };
        let (service, instance) = (find_label(labels, names), find_label(labels, &["instance"]));
        for (seconds, value) in samples {
            let value: f64 = format!("{value:.5e}").parse().unwrap_or(value);
            let row = json!({"time": format_seconds(seconds), "service": service, "instance": instance, "metric": name, "value": value});
            output.append_row("metrics.jsonl", row);
        }
    }
}

/// Lists the finite samples of `series`: its `values`, or the `value` of an instant vector.
pub(super) fn list_samples(series: &Value) -> Vec<(i64, f64)> {
    let parse_sample = |sample: &Value| {
        let value: f64 = sample[1].as_str()?.parse().ok()?;
        value.is_finite().then_some((sample[0].as_f64()? as i64, value))
    };
    list_items(&series["values"]).chain([&series["value"]]).filter_map(parse_sample).collect()
}
