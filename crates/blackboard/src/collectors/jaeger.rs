//! Collects the traces of a time range from Jaeger's query service, as one row for each span.

use std::collections::HashSet;

use blackboard_sources::Timestamp;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::collection::list_items;
use super::http::Endpoint;
use super::{CONCURRENT_REQUEST_COUNT, CollectResult, Collection, TimeRange};

const MAX_SERVICE_COUNT: usize = 100;
const MAX_TRACE_COUNT: usize = 6000;
const PAGE_SIZE: usize = 50;
/// The range is searched in slices, so that a capped sample still includes the healthy period.
const SLICE_COUNT: i64 = 12;
const MICROSECONDS_PER_SECOND: i64 = 1_000_000;

/// The traces of one service in one slice of the time range.
#[derive(Default)]
struct SliceResult {
    /// The id and the span rows of each trace.
    traces: Vec<(String, Vec<Value>)>,
    is_capped: bool,
}

pub(super) async fn collect_spans(
    endpoint: &Endpoint,
    range: TimeRange,
    output: &mut Collection,
) -> CollectResult {
    let mut services = list_services(endpoint).await?;
    if services.len() > MAX_SERVICE_COUNT {
        output.add_warning(format!(
            "only {MAX_SERVICE_COUNT} of {} services were searched; name some with ?query=A,B",
            services.len()
        ));
        services.truncate(MAX_SERVICE_COUNT);
    }
    let max_count = (MAX_TRACE_COUNT / services.len().max(1) / SLICE_COUNT as usize).max(1);
    let [start, end] =
        [range.start, range.end + 1].map(|seconds| seconds * MICROSECONDS_PER_SECOND);
    let get_boundary = |index| start + (end - start) * index / SLICE_COUNT;
    let mut searches = Vec::new();
    for index in 0..SLICE_COUNT {
        let slice = (get_boundary(index), get_boundary(index + 1));
        searches.extend(
            services.iter().map(|service| search_slice(endpoint, service, slice, max_count)),
        );
    }
    let mut results = stream::iter(searches).buffered(CONCURRENT_REQUEST_COUNT);
    let (mut seen_ids, mut is_sampled) = (HashSet::new(), false);
    while let Some(result) = results.next().await {
        let SliceResult { traces, is_capped } = result?;
        is_sampled |= is_capped;
        let new_traces = traces.into_iter().filter(|(id, _)| seen_ids.insert(id.clone()));
        new_traces.flat_map(|(_, rows)| rows).for_each(|row| output.append_row("spans.jsonl", row));
    }
    if is_sampled {
        output.add_warning(format!(
            "only a sample of {} traces, from all parts of the time range, was collected",
            seen_ids.len()
        ));
    }
    Ok(())
}

async fn list_services(endpoint: &Endpoint) -> CollectResult<Vec<String>> {
    if let Some(names) = &endpoint.filter {
        return Ok(names.split(',').map(|name| name.trim().to_owned()).collect());
    }
    let response = endpoint.get_json("/api/services", &[]).await?;
    let names = list_items(&response["data"]).filter_map(Value::as_str);
    let mut names: Vec<_> =
        names.filter(|name| !name.starts_with("jaeger")).map(str::to_owned).collect();
    names.sort();
    Ok(names)
}

/// The API has no cursor, and its order depends on the storage backend. So a range that fills a
/// page is split in two.
async fn search_slice(
    endpoint: &Endpoint,
    service: &str,
    slice: (i64, i64),
    max_count: usize,
) -> CollectResult<SliceResult> {
    let (mut result, mut seen_ids) = (SliceResult::default(), HashSet::new());
    let (mut pending, limit) =
        (std::collections::VecDeque::from([slice]), PAGE_SIZE.min(max_count));
    while result.traces.len() < max_count
        && let Some((start, end)) = pending.pop_front()
    {
        let [start_text, end_text, limit_text] =
            [start, end, limit as i64].map(|number| number.to_string());
        let parameters = [
            ("service", service),
            ("start", &start_text),
            ("end", &end_text),
            ("limit", &limit_text),
        ];
        let response = endpoint.get_json("/api/traces", &parameters).await?;
        let traces = list_items(&response["data"]);
        match (traces.len() >= limit, start.midpoint(end)) {
            (true, middle) if end - start > MICROSECONDS_PER_SECOND => {
                pending.extend([(start, middle), (middle, end)])
            }
            (is_full, _) => result.is_capped |= is_full,
        }
        for trace in traces {
            let id = trace["traceID"].as_str().unwrap_or("").to_owned();
            let rows = list_items(&trace["spans"]).map(|span| to_row(trace, span));
            result.traces.extend(seen_ids.insert(id.clone()).then(|| (id, rows.collect())));
        }
    }
    result.is_capped |= !pending.is_empty();
    Ok(result)
}

fn to_row(trace: &Value, span: &Value) -> Value {
    let find_tag = |keys: &[&str]| {
        let tag = list_items(&span["tags"]).find(|tag| keys.iter().any(|key| tag["key"] == *key));
        tag.map(|tag| &tag["value"])
    };
    let is_failed = find_tag(&["error"]).is_some_and(|value| *value == true || value == "true");
    let description = find_tag(&["otel.status_description"]).and_then(Value::as_str);
    let mut references = list_items(&span["references"]);
    let parent = references.find(|reference| reference["traceID"] == span["traceID"]);
    let start =
        span["startTime"].as_i64().map(|microseconds| Timestamp(microseconds.saturating_mul(1000)));
    json!({
        "start_time": start.map(|time| time.format_utc("%FT%T%.6fZ")),
        "service": trace["processes"][span["processID"].as_str().unwrap_or("")]["serviceName"],
        "operation": span["operationName"],
        "duration_ms": span["duration"].as_f64().map(|microseconds| microseconds / 1e3),
        "error": if is_failed { description.unwrap_or("failed") } else { "" },
        "status_code": find_tag(&["http.status_code", "http.response.status_code"]),
        "trace_id": span["traceID"],
        "span_id": span["spanID"],
        "parent_id": parent.map_or(json!(""), |reference| reference["spanID"].clone()),
    })
}
