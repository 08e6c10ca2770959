//! Parses metric names: the category, and in a wide table the component.

use std::collections::HashMap;

use blackboard_sources::split_identifier;

use crate::Category;
use crate::component::ComponentNames;

/// The first category with a matching keyword is used. A keyword of five or more letters also
/// matches as a substring.
const KEYWORDS: &[(Category, &[&str])] = &[
    (Category::Crash, &["restart", "crash", "oom"]),
    (
        Category::Latency,
        &[
            "latency", "duration", "lat", "rt", "rtt", "delay", "slow", "mrt", "p50", "p90", "p95",
            "p99", "elapsed",
        ],
    ),
    (
        Category::Errors,
        &[
            "error",
            "err",
            "errs",
            "fail",
            "failed",
            "failure",
            "5xx",
            "success",
            "exception",
            "timeouts",
        ],
    ),
    (Category::Cpu, &["cpu", "cfs", "cores", "processor", "load1", "load5", "loadavg"]),
    (Category::Memory, &["mem", "memory", "rss", "heap", "swap", "gc", "ram"]),
    (
        Category::Disk,
        &["disk", "diskio", "fs", "filesystem", "iops", "iowait", "inode", "volume", "storage"],
    ),
    (
        Category::Capacity,
        &[
            "connection",
            "conn",
            "conns",
            "pool",
            "thread",
            "goroutine",
            "queue",
            "backlog",
            "lag",
            "lock",
            "locks",
            "socket",
            "fds",
            "throttle",
        ],
    ),
    (
        Category::Traffic,
        &[
            "traffic",
            "throughput",
            "rps",
            "qps",
            "tps",
            "workload",
            "request",
            "receive",
            "transmit",
            "rx",
            "tx",
            "ops",
            "load",
        ],
    ),
    (Category::Network, &["retrans", "tcp", "loss", "dropped", "drops", "packet"]),
    (Category::Availability, &["up", "ready", "available", "healthy"]),
];

/// Words that begin a metric name, and so never end a component name.
const QUALIFIERS: [&str; 22] = [
    "http",
    "grpc",
    "rpc",
    "avg",
    "max",
    "min",
    "mean",
    "total",
    "container",
    "pod",
    "node",
    "host",
    "process",
    "jvm",
    "system",
    "network",
    "net",
    "response",
    "client",
    "active",
    "used",
    "istio",
];

fn matches_keyword(word: &str, keyword: &str) -> bool {
    word == keyword || (keyword.len() >= 5 && word.contains(keyword))
}

fn list_words(name: &str) -> Vec<String> {
    split_identifier(name).map(str::to_lowercase).collect()
}

pub(super) fn classify_metric(name: &str) -> Category {
    let words = list_words(name);
    let has_any = |keywords: &[&str]| {
        words.iter().any(|word| keywords.iter().any(|keyword| matches_keyword(word, keyword)))
    };
    match KEYWORDS.iter().find(|(_, keywords)| has_any(keywords)).map(|(category, _)| *category) {
        Some(Category::Traffic | Category::Errors) if has_any(&["retrans", "loss", "dropped"]) => {
            Category::Network
        }
        Some(Category::Latency) if has_any(&["gc"]) => Category::Memory,
        category => category.unwrap_or_default(),
    }
}

/// Properties of a metric that its name states.
pub(super) struct MetricTraits {
    pub category: Category,
    /// Whether a decrease indicates a failure.
    pub is_inverted: bool,
    pub is_percentage: bool,
    pub is_counter: bool,
    pub is_throttling: bool,
    /// Whether the metric measures queued work, whose consumer may be another component.
    pub is_backlog: bool,
    /// Whether the metric describes the node that the component runs on.
    pub is_host_metric: bool,
    pub milliseconds_per_unit: f64,
}

impl MetricTraits {
    pub fn new(name: &str) -> Self {
        let (words, category) = (list_words(name), classify_metric(name));
        let has_any = |keywords: &[&str]| {
            words.iter().any(|word| keywords.iter().any(|keyword| matches_keyword(word, keyword)))
        };
        Self {
            category,
            is_inverted: category == Category::Availability
                || has_any(&["success", "free", "idle", "avail"]),
            is_percentage: name.contains('%')
                || has_any(&["percent", "pct", "util", "utiliz", "utilis"]),
            is_counter: words
                .last()
                .is_some_and(|word| matches!(&**word, "total" | "count" | "sum")),
            is_throttling: category == Category::Cpu && has_any(&["throttl", "cfs"]),
            is_backlog: category == Category::Capacity && has_any(&["queue", "backlog", "lag"]),
            // An exporter's own `node_…` series belong to the node that their labels name.
            is_host_metric: words.first().is_some_and(|word| matches!(&**word, "node" | "host"))
                && !name.starts_with("node_"),
            milliseconds_per_unit: if has_any(&["s", "seconds", "sec"]) { 1000.0 } else { 1.0 },
        }
    }
}

/// Splits the column names of a wide table, such as `cart-cpu` or `cart_latency_p99`, into a
/// component and a metric. A column that names no component is omitted.
pub(super) fn split_wide_columns<'a>(
    columns: &[&'a str],
    names: &ComponentNames,
) -> HashMap<&'a str, (&'a str, &'a str)> {
    let list_splits = |column: &'a str| {
        let separators = column.match_indices(['-', '_', '.', ':', '/', ' ']);
        separators
            .map(move |(offset, _)| {
                (column[..offset].trim_end_matches(['-', '_', ':', ' ']), &column[offset + 1..])
            })
            .filter(|(component, metric)| !component.is_empty() && !metric.is_empty())
    };
    let starts_metric = |text: &str| {
        let first_word = split_identifier(text).next().unwrap_or("").to_lowercase();
        QUALIFIERS.contains(&&*first_word) || classify_metric(&first_word) != Category::Other
    };
    let mut metric_counts: HashMap<&str, usize> = HashMap::new();
    columns
        .iter()
        .flat_map(|column| list_splits(column))
        .for_each(|(_, metric)| *metric_counts.entry(metric).or_default() += 1);

    let mut splits = HashMap::new();
    for column in columns {
        let known =
            list_splits(column).rfind(|(component, _)| names.is_known(names.normalize(component)));
        let find_shared_metric = || {
            list_splits(column).find(|(component, metric)| {
                starts_metric(metric)
                    && metric_counts[metric] > 1
                    && !QUALIFIERS.contains(component)
            })
        };
        let find_unique_metric = || {
            list_splits(column)
                .find(|(_, metric)| starts_metric(metric))
                .filter(|_| !starts_metric(column))
        };
        splits.extend(
            known
                .or_else(find_shared_metric)
                .or_else(find_unique_metric)
                .map(|split| (*column, split)),
        );
    }
    let components: Vec<_> = splits.values().map(|(component, _)| *component).collect();
    for column in columns {
        let by_component =
            list_splits(column).rfind(|(component, _)| components.contains(component));
        if let Some(split) = by_component.or_else(|| {
            list_splits(column)
                .rfind(|(_, metric)| metric_counts[metric] > 2)
                .filter(|_| !starts_metric(column))
        }) {
            splits.entry(column).or_insert(split);
        }
    }
    splits
}
