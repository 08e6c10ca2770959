//! A finding: one fact about one component, with its quotes.

use std::collections::{BTreeMap, BTreeSet};

use blackboard_sources::{Location, Timestamp, clip_around, collapse_whitespace};
use serde::{Deserialize, Serialize};

use crate::Chart;

/// A built-in expert that reads one kind of data.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "`get_capability` describes each")]
pub enum Analyzer {
    Kubernetes,
    Logs,
    Metrics,
    Traces,
    Postgres,
    Changes,
}

impl Analyzer {
    /// Every analyzer, in the order in which they report.
    pub const ALL: [Self; 6] =
        [Self::Kubernetes, Self::Logs, Self::Metrics, Self::Traces, Self::Postgres, Self::Changes];

    /// Returns the analyzer's name on the board and in team files.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Kubernetes => "kubernetes",
            Self::Logs => "logs",
            Self::Metrics => "metrics",
            Self::Traces => "traces",
            Self::Postgres => "postgres",
            Self::Changes => "changes",
        }
    }

    /// Returns a one-line description of what the analyzer reports.
    pub fn get_capability(self) -> &'static str {
        match self {
            Self::Kubernetes => {
                "checks admission, scheduling, images, probes, crashes, Services, storage and nodes"
            }
            Self::Logs => {
                "reports log patterns that appear, surge or vanish, and why a build failed"
            }
            Self::Metrics => "reports alerts, and the series that shifted or saturated",
            Self::Traces => "reports where time is spent and where errors start in the call graph",
            Self::Postgres => {
                "reports blocking and long transactions, exhausted connections and replication lag"
            }
            Self::Changes => "reports the deploys, commits and flags that fit the incident",
        }
    }
}

/// The role of a finding's component in the incident.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The component has an internal fault.
    Fault,
    /// The component is degraded, possibly because of another component.
    Symptom,
    /// The component was changed before the incident.
    Change,
    /// The finding only describes the system.
    #[default]
    Context,
}

/// The category of a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Category {
    /// An invalid setting, manifest, quota or permission.
    Configuration,
    /// A node, or a daemon on it.
    Host,
    /// CPU saturation or throttling.
    Cpu,
    /// Memory exhaustion or a memory leak.
    Memory,
    /// A full, saturated or read-only disk.
    Disk,
    /// Packet loss, network delay or a missing route.
    Network,
    /// Pools, threads, locks and queues.
    Capacity,
    /// Certificates, DNS and credentials, which fail without any change to the code.
    Environment,
    /// A process that exits abnormally or restarts.
    Crash,
    /// A component that is not ready, is down or refuses connections.
    Availability,
    /// Failed requests or logged errors that have no more specific category.
    Errors,
    /// Slow operations and timeouts.
    Latency,
    /// A change in the request rate or the throughput.
    Traffic,
    /// A failed build step or test.
    Build,
    /// A failure that has none of the other categories.
    #[default]
    Other,
}

/// The call graph of the components, and their placement on nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topology {
    /// The callees of each component.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub calls: BTreeMap<String, BTreeSet<String>>,
    /// For each component, the nodes that it runs on.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<String, BTreeSet<String>>,
}

/// The machine-readable part of a finding. On the board it is the entry's metadata.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    /// The normalized name of the workload, node, namespace, test or build step.
    pub component: String,
    /// The role of `component` in the incident.
    pub role: Role,
    /// The category of the failure.
    pub category: Category,
    /// The dependency of `component` that the evidence names, such as a callee or a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dependency: Option<String>,
    /// The latency increase, in milliseconds if the unit is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_increase: Option<f64>,
    /// The start time of `event`, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// A short description of the finding, for the timeline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<String>,
    /// The structure of the system, on a context finding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology: Option<Topology>,
    /// The series behind the finding.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<Chart>,
}

/// One fact that an analyzer found.
#[derive(Debug, Clone)]
pub struct Finding {
    /// The analyzer that produced the finding.
    pub analyzer: Analyzer,
    /// The name of the check that produced the finding. It is also a deduplication key: the
    /// `kubernetes` analyzer keeps one finding for each pair of component and `method`.
    pub method: &'static str,
    /// The fact, as a sentence.
    pub statement: String,
    /// The strength of the evidence against `signal.component`, from 0 to 1.
    pub confidence: f64,
    /// The locations of the source lines that support `statement`.
    pub quotes: Vec<Location>,
    /// The machine-readable fields that hypothesis ranking uses.
    pub signal: Signal,
    /// The source text that describes the failure. The `changes` analyzer matches its terms against
    /// those of each change.
    pub(crate) keywords: String,
    /// The code that the finding observed running, such as a SQL statement.
    pub(crate) code: String,
}

impl Finding {
    pub(crate) fn new(
        analyzer: Analyzer,
        method: &'static str,
        component: &str,
        statement: String,
    ) -> Self {
        let signal = Signal { component: component.to_owned(), ..Signal::default() };
        Self {
            analyzer,
            method,
            statement,
            confidence: 0.0,
            quotes: Vec::new(),
            signal,
            keywords: String::new(),
            code: String::new(),
        }
    }

    pub(crate) fn with_classification(
        mut self,
        role: Role,
        category: Category,
        confidence: f64,
    ) -> Self {
        (self.signal.role, self.signal.category) = (role, category);
        self.confidence = round_confidence(confidence);
        self
    }

    pub(crate) fn with_quotes(mut self, locations: impl IntoIterator<Item = Location>) -> Self {
        for location in locations {
            if !self.quotes.iter().any(|known| {
                (known.source_id, known.line) == (location.source_id, location.line)
                    && known.line > 1
                    || *known == location
            }) {
                self.quotes.push(location);
            }
        }
        self
    }

    /// Sets the timeline `event`, unless `time` is `None`.
    pub(crate) fn with_timeline_event(
        mut self,
        time: Option<Timestamp>,
        event: impl Into<String>,
    ) -> Self {
        self.signal.time = time.map(|time| time.format_utc("%FT%TZ"));
        self.signal.event = time.map(|_| event.into());
        self
    }

    pub(crate) fn with_dependency(mut self, dependency: Option<impl Into<String>>) -> Self {
        self.signal.dependency = dependency.map(Into::into);
        self
    }

    pub(crate) fn from_topology(
        analyzer: Analyzer,
        method: &'static str,
        statement: String,
        topology: Topology,
    ) -> Self {
        let mut finding = Self::new(analyzer, method, "", statement);
        finding.signal.topology = Some(topology);
        finding
    }
}

pub(crate) fn round_confidence(confidence: f64) -> f64 {
    (confidence.clamp(0.01, 0.99) * 100.0).round() / 100.0
}

/// Keeps the most confident findings: at most `max_per_component` for each component, and
/// `max_count` in total.
pub(crate) fn keep_most_confident(
    mut findings: Vec<Finding>,
    max_per_component: usize,
    max_count: usize,
) -> Vec<Finding> {
    findings.sort_by(|left, right| right.confidence.total_cmp(&left.confidence));
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    findings.retain(|finding| {
        let count = counts.entry(finding.signal.component.clone()).or_default();
        *count += 1;
        *count <= max_per_component
    });
    findings.truncate(max_count);
    findings
}

/// Collapses `message` to one line and truncates it to `max_bytes`, for use in a statement.
pub(crate) fn abbreviate_message(message: &str, max_bytes: usize) -> String {
    clip_around(collapse_whitespace(message).trim_end_matches('.'), 0, max_bytes).into_owned()
}

pub(crate) fn format_time(time: Timestamp) -> String {
    time.format_local("%T %Z")
}

/// Formats `value` with about three significant digits.
pub(crate) fn format_number(value: f64) -> String {
    let decimal_count =
        if value == 0.0 { 0 } else { (2 - value.abs().log10().floor() as i32).clamp(0, 6) };
    let text = format!("{value:.*}", decimal_count as usize);
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        text
    }
}
