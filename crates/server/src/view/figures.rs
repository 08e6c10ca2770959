//! The charts and the call graph of a diagnosis, from the analyzers' findings.

use std::collections::{BTreeMap, BTreeSet};

use blackboard::{EntryId, Outcome};
use blackboard_analyzers::{Chart, Role, Signal};
use blackboard_sources::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_CHART_COUNT: usize = 12;
const MAX_NODE_COUNT: usize = 16;

/// Lists the signals of the analyzers, which precede the hypotheses. A model's metadata is untrusted.
fn list_signals(outcome: &Outcome) -> BTreeMap<EntryId, Signal> {
    let first_id = outcome.hypotheses.iter().map(|hypothesis| hypothesis.entries[0]).min();
    let entries =
        outcome.board.findings().filter(|entry| Some(entry.id) < first_id && !entry.undermined);
    let parse_signal = |metadata| Signal::deserialize(Value::Object(metadata)).ok();
    entries
        .filter_map(|entry| Some((entry.id, parse_signal(entry.evidence.metadata.clone())?)))
        .collect()
}

/// A chart in which both coordinates are scaled to the range from 0 to 1.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct ChartView {
    title: String,
    is_cause: bool,
    points: Vec<[f64; 2]>,
    onset: f64,
    baseline: Option<f64>,
    /// The times of the left edge, the onset and the right edge.
    time_labels: [String; 3],
    max_label: String,
    baseline_label: Option<String>,
}

impl ChartView {
    /// Lists the charts of the findings behind each hypothesis, best first.
    pub fn list_charts(outcome: &Outcome) -> Vec<Self> {
        let mut signals = list_signals(outcome);
        let ranked = outcome.hypotheses.iter().enumerate();
        let ids = ranked
            .flat_map(|(rank, hypothesis)| hypothesis.entries.iter().map(move |id| (rank, id)));
        let to_view = |(rank, id)| {
            let signal = signals.remove(id)?;
            Some(Self::new(&signal.component, signal.chart?, rank == 0))
        };
        ids.filter_map(to_view).take(MAX_CHART_COUNT).collect()
    }

    fn new(component: &str, chart: Chart, is_cause: bool) -> Self {
        let Chart { name, start, step, values, baseline, onset } = chart;
        let length = step.saturating_mul(values.len().max(2) as i64 - 1).max(1);
        let all_values = values.iter().flatten().copied().chain(baseline);
        let (min, max) = (all_values.clone().fold(0.0, f64::min), all_values.fold(0.0, f64::max));
        let scale_value = |value: f64| if max > min { (value - min) / (max - min) } else { 0.0 };
        let to_point = |(index, value): (usize, &Option<f64>)| {
            Some([index as f64 * step as f64 / length as f64, scale_value((*value)?)])
        };
        let format = if length > 86_400 { "%m-%d %H:%M %Z" } else { "%T %Z" };
        Self {
            title: format!("{component}: {name}"),
            is_cause,
            points: values.iter().enumerate().filter_map(to_point).collect(),
            // The step that includes the onset is drawn at its start.
            onset: (onset.saturating_sub(start) / step.max(1) * step) as f64 / length as f64,
            baseline: baseline.map(scale_value),
            time_labels: [start, onset, start.saturating_add(length)]
                .map(|seconds| Timestamp::from_seconds(seconds).format_local(format)),
            max_label: format_value(max),
            baseline_label: baseline.map(format_value),
        }
    }
}

fn format_value(value: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M")];
    let unit = units.into_iter().find(|(size, _)| value.abs() >= *size);
    unit.map_or_else(|| value.to_string(), |(size, suffix)| format!("{:.1}{suffix}", value / size))
}

/// The cause, all that depends on it and its own dependencies, in columns from callers to callees.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct CallGraph {
    columns: Vec<Vec<GraphNode>>,
    /// The caller and the callee of each edge.
    edges: Vec<[String; 2]>,
    omitted_count: usize,
}

#[derive(Debug, Clone, Serialize)]
struct GraphNode {
    name: String,
    /// `cause`, `victim` or `other`.
    role: &'static str,
}

impl CallGraph {
    /// Returns `None` unless a known call involves the first hypothesis's component.
    pub fn new(outcome: &Outcome) -> Option<Self> {
        let (cause, signals) = (&*outcome.hypotheses.first()?.component, list_signals(outcome));
        let mut edges = BTreeSet::new();
        for signal in signals.values() {
            for (caller, callees) in signal.topology.iter().flat_map(|topology| &topology.calls) {
                edges.extend(callees.iter().map(|callee| [caller.as_str(), callee.as_str()]));
            }
            edges.extend(signal.dependency.as_deref().map(|callee| [&*signal.component, callee]));
        }
        edges.retain(|[caller, callee]| caller != callee);
        let callers =
            list_reachable(cause, edges.iter().map(|[caller, callee]| [*callee, *caller]));
        let callees =
            edges.iter().filter(|[caller, callee]| *caller == cause && !callers.contains(callee));
        let mut names: Vec<_> =
            callers.iter().copied().chain(callees.map(|[_, callee]| *callee)).collect();
        let omitted_count = names.len().saturating_sub(MAX_NODE_COUNT);
        names.truncate(MAX_NODE_COUNT);
        edges.retain(|edge| edge.iter().all(|name| names.contains(name)));
        let get_role = |name: &str| {
            let is_degraded = |signal: &Signal| {
                signal.component == name && matches!(signal.role, Role::Fault | Role::Symptom)
            };
            let is_victim = callers.contains(&name) && signals.values().any(is_degraded);
            if name == cause {
                "cause"
            } else if is_victim {
                "victim"
            } else {
                "other"
            }
        };
        // Each pass moves the callees one column to the right. A cycle's back edge is ignored.
        let mut depths: BTreeMap<_, _> = names.iter().map(|name| (*name, 0)).collect();
        let is_forward = |[caller, callee]: &&[&str; 2]| {
            !list_reachable(callee, edges.iter().copied()).contains(caller)
        };
        let forward_edges: Vec<_> = edges.iter().filter(is_forward).collect();
        for [caller, callee] in forward_edges.repeat(names.len()) {
            depths.insert(callee, depths[callee].max(depths[caller] + 1));
        }
        let mut columns = vec![Vec::new(); depths.values().max()? + 1];
        for name in names {
            columns[depths[name]].push(GraphNode { name: name.to_owned(), role: get_role(name) });
        }
        let edges: Vec<_> = edges.iter().map(|edge| edge.map(str::to_owned)).collect();
        (!edges.is_empty()).then_some(Self { columns, edges, omitted_count })
    }
}

/// Lists `start` and the nodes that `edges` lead to from it, nearest first.
fn list_reachable<'a>(
    start: &'a str,
    edges: impl Iterator<Item = [&'a str; 2]> + Clone,
) -> Vec<&'a str> {
    let (mut names, mut index) = (vec![start], 0);
    while let Some(&name) = names.get(index) {
        for [_, next] in edges.clone().filter(|[from, _]| *from == name) {
            names.extend((!names.contains(&next)).then_some(next));
        }
        index += 1;
    }
    names
}
