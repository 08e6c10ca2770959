//! The `traces` analyzer: the call graph, self time, network gaps, and where errors start.

use std::collections::BTreeMap;
use std::sync::Arc;

use blackboard_sources::{Error, RowRole, Span, View};
use rustc_hash::FxHashMap;

use crate::component::ComponentNames;
use crate::finding::{abbreviate_message, format_number, keep_most_confident};
use crate::statistics::Distribution;
use crate::{Analyzer, Category, Chart, Finding, Role, Topology, read_all_sources};

/// If the span data exceeds this size, a sample of whole traces is analysed.
const MAX_SPAN_BYTES: u64 = 200 << 20;
const MIN_SPAN_COUNT: usize = 3;
const MIN_CHANGE_CONFIDENCE: f64 = 0.5;
const MIN_DELAY_MS: f64 = 10.0;
const MIN_DELAY_RATIO: f64 = 3.0;

pub(crate) struct TraceSet {
    spans: Vec<Span>,
    /// The index in `spans` of the first baseline span.
    baseline_start: usize,
    parent_indexes: Vec<Option<usize>>,
    child_indexes: Vec<Vec<usize>>,
}

/// The part of a trace to which a span's self time is attributed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum TimingScope<'a> {
    /// Between a caller's client span and the callee's server span.
    Edge { caller: &'a str, callee: &'a str },
    /// Inside a span, outside its children.
    Operation { component: &'a str, operation: &'a str },
}

struct Delay<'a> {
    scope: TimingScope<'a>,
    baseline_ms: f64,
    delayed_ms: f64,
    span_count: usize,
    /// The index of a span that has the delay `delayed_ms`.
    example_index: usize,
    first_index: usize,
}

impl Delay<'_> {
    fn get_increase_ms(&self) -> f64 {
        self.delayed_ms - self.baseline_ms
    }

    fn get_confidence(&self) -> f64 {
        let log_ratio = (self.delayed_ms / self.baseline_ms.max(MIN_DELAY_MS / 2.0)).log10();
        (0.3 + 0.75 * log_ratio / (log_ratio + 0.9))
            * (0.66 + 0.08 * (self.span_count as f64).log2()).min(1.0)
    }
}

impl TraceSet {
    pub fn read(
        sources: &View,
        baseline: Option<&View>,
        names: &mut ComponentNames,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let tables = [Some(sources), baseline]
            .into_iter()
            .flatten()
            .flat_map(View::get_sources)
            .filter(|source| source.get_role() == RowRole::Span);
        let stride = tables
            .map(|source| source.get_byte_count())
            .sum::<u64>()
            .div_ceil(MAX_SPAN_BYTES)
            .max(1);
        warnings.extend(
            (stride > 1).then(|| format!("the traces analyzer read one trace in {stride}")),
        );
        let mut spans = read_all_sources(sources, |source| source.read_spans(stride))?;
        let baseline_start = spans.len();
        spans.extend(
            baseline
                .map(|view| read_all_sources(view, |source| source.read_spans(stride)))
                .transpose()?
                .into_iter()
                .flatten(),
        );
        let mut normalized_names: FxHashMap<Arc<str>, Arc<str>> = FxHashMap::default();
        for span in &mut spans {
            span.component = normalized_names
                .entry(span.component.clone())
                .or_insert_with(|| names.register(&span.component).into())
                .clone();
        }
        let indexes: FxHashMap<u64, usize> = spans.iter().map(|span| span.id).zip(0..).collect();
        let find_parent = |(index, span): (usize, &Span)| {
            indexes.get(&span.parent_id?).copied().filter(|parent| *parent != index)
        };
        let parent_indexes: Vec<_> = spans.iter().enumerate().map(find_parent).collect();
        let mut child_indexes = vec![Vec::new(); spans.len()];
        parent_indexes.iter().enumerate().for_each(|(index, parent)| {
            parent.iter().for_each(|parent| child_indexes[*parent].push(index))
        });
        Ok(Self { spans, baseline_start, parent_indexes, child_indexes })
    }

    pub fn analyze(&self, onset: Option<i64>) -> Vec<Finding> {
        let mut timings: BTreeMap<TimingScope<'_>, Vec<(usize, f64)>> = BTreeMap::new();
        (0..self.spans.len()).for_each(|index| {
            let (scope, milliseconds) = self.measure_self_time(index);
            timings.entry(scope).or_default().push((index, milliseconds));
        });
        let analyze_from = |onset: Option<i64>| {
            let is_incident = |index: usize| {
                index < self.baseline_start
                    && onset.is_none_or(|onset| self.spans[index].start.as_seconds() >= onset)
            };
            let edge_timings = timings
                .iter()
                .filter(|(scope, _)| matches!(scope, TimingScope::Edge { .. }))
                .flat_map(|(_, timings)| timings);
            let baseline_gaps: Distribution = edge_timings
                .filter(|(index, _)| !is_incident(*index))
                .map(|(_, milliseconds)| *milliseconds)
                .collect();
            let delays: Vec<_> = timings
                .iter()
                .filter_map(|(scope, timings)| {
                    self.find_delay(*scope, timings, &baseline_gaps, &is_incident)
                })
                .collect();
            [
                self.describe_delays(delays, &timings, &is_incident),
                self.describe_errors(&is_incident),
            ]
            .concat()
        };
        let get_max_confidence = |findings: &Vec<Finding>| {
            findings.iter().map(|finding| finding.confidence).fold(0.0, f64::max)
        };
        let mut findings = if onset.is_some() || self.baseline_start < self.spans.len() {
            analyze_from(onset)
        } else {
            // If no other data gives an onset, the split with the highest confidence is used.
            let starts: Distribution =
                self.spans.iter().map(|span| span.start.as_seconds() as f64).collect();
            let splits = [0.2, 0.35, 0.5, 0.65, 0.8, 0.9]
                .map(|fraction| analyze_from(Some(starts.get_quantile(fraction) as i64)));
            let compare = |left: &_, right: &_| {
                get_max_confidence(left).total_cmp(&get_max_confidence(right))
            };
            // Errors at a steady rate may be chronic, so they count only if nothing else changed.
            match splits.into_iter().max_by(compare) {
                Some(findings) if get_max_confidence(&findings) >= MIN_CHANGE_CONFIDENCE => {
                    findings
                }
                findings => findings
                    .into_iter()
                    .chain([analyze_from(None)])
                    .max_by(compare)
                    .unwrap_or_default(),
            }
        };
        findings = keep_most_confident(findings, 2, 6);
        findings.extend(self.describe_call_graph());
        findings
    }

    /// Returns the scope and the self time in milliseconds of the span at `index`.
    fn measure_self_time(&self, index: usize) -> (TimingScope<'_>, f64) {
        let span = &self.spans[index];
        let mut children: Vec<_> =
            self.child_indexes[index].iter().map(|child| &self.spans[*child]).collect();
        // A client span lies within another span of its component, and has one remote child.
        let is_nested = self.parent_indexes[index]
            .is_some_and(|parent| self.spans[parent].component == span.component);
        if let [child] = children[..]
            && is_nested
            && child.component != span.component
        {
            return (
                TimingScope::Edge { caller: &span.component, callee: &child.component },
                (span.duration_ms - child.duration_ms).max(0.0),
            );
        }
        children.sort_by_key(|child| child.start);
        let (mut covered_ms, mut covered_until) = (0.0, f64::NEG_INFINITY);
        for child in children {
            let start_ms = (child.start.0 - span.start.0) as f64 / 1e6;
            covered_ms += (start_ms + child.duration_ms - start_ms.max(covered_until)).max(0.0);
            covered_until = covered_until.max(start_ms + child.duration_ms);
        }
        (
            TimingScope::Operation { component: &span.component, operation: &span.operation },
            (span.duration_ms - covered_ms).max(0.0),
        )
    }

    /// An edge that has no baseline spans is compared with `baseline_gaps`, the gaps of all edges.
    fn find_delay<'a>(
        &self,
        scope: TimingScope<'a>,
        timings: &[(usize, f64)],
        baseline_gaps: &Distribution,
        is_incident: &dyn Fn(usize) -> bool,
    ) -> Option<Delay<'a>> {
        let (during, before): (Vec<_>, Vec<_>) =
            timings.iter().copied().partition(|(index, _)| is_incident(*index));
        let [baseline, observed] = [&before, &during].map(|timings| {
            timings.iter().map(|(_, milliseconds)| *milliseconds).collect::<Distribution>()
        });
        let baseline = if before.is_empty() && matches!(scope, TimingScope::Edge { .. }) {
            baseline_gaps
        } else {
            &baseline
        };
        // The upper quartile, because a fault may last for only part of the incident's period.
        let (baseline_ms, delayed_ms) = (baseline.get_median(), observed.get_quantile(0.75));
        let threshold_ms =
            (baseline.get_quantile(0.8) * MIN_DELAY_RATIO).max(baseline_ms + MIN_DELAY_MS);
        let delayed: Vec<_> = during
            .iter()
            .filter(|(_, milliseconds)| *milliseconds >= threshold_ms.max(delayed_ms / 3.0))
            .collect();
        if baseline.count() == 0 || delayed_ms < threshold_ms || delayed.len() < MIN_SPAN_COUNT {
            return None;
        }
        let example_index = during.iter().find(|(_, milliseconds)| *milliseconds == delayed_ms)?.0;
        let first_index =
            delayed.iter().map(|(index, _)| *index).min_by_key(|index| self.spans[*index].start)?;
        Some(Delay {
            scope,
            baseline_ms,
            delayed_ms,
            span_count: delayed.len(),
            example_index,
            first_index,
        })
    }

    fn describe_delays<'a>(
        &self,
        delays: Vec<Delay<'a>>,
        timings: &BTreeMap<TimingScope<'a>, Vec<(usize, f64)>>,
        is_incident: &dyn Fn(usize) -> bool,
    ) -> Vec<Finding> {
        let max_increase_ms = delays.iter().map(Delay::get_increase_ms).fold(0.0, f64::max);
        let compute_confidence = |delay: &Delay<'_>| {
            delay.get_confidence()
                * (0.55 + 0.45 * (delay.get_increase_ms() / max_increase_ms).sqrt())
        };
        let create_finding =
            |component: &str, statement, category, confidence, delay: &Delay<'a>| {
                let spans = [delay.example_index]
                    .into_iter()
                    .chain(self.child_indexes[delay.example_index].first().copied());
                let mut finding = Finding::new(
                    Analyzer::Traces,
                    "span timings against the baseline",
                    component,
                    statement,
                )
                .with_classification(Role::Fault, category, confidence)
                .with_quotes(spans.map(|index| self.spans[index].location))
                .with_timeline_event(
                    Some(self.spans[delay.first_index].start),
                    format!(
                        "{component}: spans slow down by {} ms",
                        format_number(delay.get_increase_ms())
                    ),
                );
                let observed =
                    timings[&delay.scope].iter().filter(|(index, _)| *index < self.baseline_start);
                let samples = observed.map(|(index, milliseconds)| {
                    (self.spans[*index].start.as_seconds(), *milliseconds)
                });
                let onset = self.spans[delay.first_index].start.as_seconds();
                finding.signal.chart =
                    Chart::from_samples("span time in ms", samples, delay.baseline_ms, onset);
                finding.keywords = self.spans[delay.example_index].operation.to_string();
                finding
            };
        let describe_times = |delay: &Delay<'_>| {
            format!(
                "{} ms, against {} ms before",
                format_number(delay.delayed_ms),
                format_number(delay.baseline_ms)
            )
        };
        let (mut findings, mut edges) = (Vec::new(), Vec::new());
        for delay in &delays {
            match delay.scope {
                TimingScope::Edge { caller, callee } => edges.push((caller, callee, delay)),
                TimingScope::Operation { component, operation } => {
                    let statement = format!(
                        "{component} is slow in itself: outside its calls, `{}` takes {}.",
                        abbreviate_message(operation, 80),
                        describe_times(delay)
                    );
                    findings.push(create_finding(
                        component,
                        statement,
                        Category::Latency,
                        compute_confidence(delay) * 0.9,
                        delay,
                    ));
                }
            }
        }
        // Each delayed edge is attributed to the endpoint whose other edges are also delayed.
        let count_active_edges = |component: &str, is_callee: bool| {
            let is_component_edge = |scope: &TimingScope<'_>| matches!(scope, TimingScope::Edge { caller, callee } if component == if is_callee { *callee } else { *caller });
            timings
                .iter()
                .filter(|(scope, spans)| {
                    is_component_edge(scope)
                        && spans.iter().filter(|(index, _)| is_incident(*index)).count()
                            >= MIN_SPAN_COUNT
                })
                .count()
        };
        while !edges.is_empty() {
            let score_endpoint = |&(component, is_callee): &(&str, bool)| {
                let component_edges = edges.iter().filter(|(caller, callee, _)| {
                    component == if is_callee { *callee } else { *caller }
                });
                let fraction = component_edges.clone().count() as f64
                    / count_active_edges(component, is_callee).max(1) as f64;
                component_edges.map(|(.., delay)| delay.get_increase_ms()).sum::<f64>()
                    * fraction.min(1.0)
                    * if is_callee { 1.0 } else { 0.9 }
            };
            let endpoints =
                edges.iter().flat_map(|(caller, callee, _)| [(*callee, true), (*caller, false)]);
            let Some((component, is_callee)) = endpoints
                .max_by(|left, right| score_endpoint(left).total_cmp(&score_endpoint(right)))
            else {
                break;
            };
            let component_edges: Vec<_> = edges
                .extract_if(.., |(caller, callee, _)| component == *caller || component == *callee)
                .collect();
            let Some((caller, callee, delay)) = component_edges.iter().max_by(|left, right| {
                compute_confidence(left.2).total_cmp(&compute_confidence(right.2))
            }) else {
                break;
            };
            let direction = if is_callee { "Calls to" } else { "Calls from" };
            let statement = format!(
                "{direction} {component} meet a network delay: between {caller} and {callee} they lose {}.",
                describe_times(delay)
            );
            findings.push(create_finding(
                component,
                statement,
                Category::Network,
                (compute_confidence(delay) + 0.03 * (component_edges.len() - 1) as f64).min(0.86),
                delay,
            ));
        }
        findings
    }

    /// Reports the components in which errors originate: failed spans that have no failed child.
    fn describe_errors(&self, is_incident: &dyn Fn(usize) -> bool) -> Vec<Finding> {
        #[derive(Default)]
        struct SpanCounts {
            /// Index 0 is the baseline, and index 1 the incident.
            span_counts: [usize; 2],
            error_counts: [usize; 2],
            first_index: Option<usize>,
        }
        let mut counts_by_component: BTreeMap<&str, SpanCounts> = BTreeMap::new();
        for (index, span) in self.spans.iter().enumerate() {
            let (counts, period) = (
                counts_by_component.entry(&span.component).or_default(),
                usize::from(is_incident(index)),
            );
            counts.span_counts[period] += 1;
            if span.error.is_some()
                && self.child_indexes[index].iter().all(|child| self.spans[*child].error.is_none())
            {
                counts.error_counts[period] += 1;
                if period == 1
                    && counts
                        .first_index
                        .is_none_or(|first_index| span.start < self.spans[first_index].start)
                {
                    counts.first_index = Some(index);
                }
            }
        }
        let describe_component = |(
            component,
            SpanCounts { span_counts, error_counts, first_index },
        ): (&str, SpanCounts)| {
            let (span, [baseline_rate, rate]) = (
                &self.spans[first_index?],
                [0, 1]
                    .map(|period| error_counts[period] as f64 / span_counts[period].max(1) as f64),
            );
            let error = span
                .error
                .as_deref()
                .filter(|error| error.contains(' '))
                .map_or_default(|error| format!(": \"{}\"", abbreviate_message(error, 120)));
            let extent = match error_counts[1] {
                1 => "one span fails with no failed call below it,".to_owned(),
                error_count => format!(
                    "{error_count} of its {} spans fail with no failed call below them, first",
                    span_counts[1]
                ),
            };
            let statement = format!(
                "Errors start in {component}: {extent} in `{}`{error}.",
                abbreviate_message(&span.operation, 80)
            );
            let confidence = (0.42 + 0.08 * (error_counts[1] as f64).log2()).min(0.78)
                - if span_counts[0] == 0 { 0.1 } else { 0.0 }
                - if rate < 0.02 { 0.2 } else { 0.0 };
            let finding =
                Finding::new(Analyzer::Traces, "deepest failed spans", component, statement)
                    .with_classification(Role::Fault, Category::Errors, confidence)
                    .with_quotes([span.location]);
            (rate >= 4.0 * baseline_rate).then(|| Finding {
                keywords: format!("{} {error}", span.operation),
                ..finding.with_timeline_event(
                    Some(span.start),
                    format!("{component}: spans begin to fail"),
                )
            })
        };
        counts_by_component.into_iter().filter_map(describe_component).collect()
    }

    fn describe_call_graph(&self) -> Option<Finding> {
        let edges = self.spans.iter().zip(&self.parent_indexes).filter_map(|(span, parent)| {
            Some((&*self.spans[(*parent)?].component, &*span.component))
        });
        let edges: std::collections::BTreeSet<_> =
            edges.filter(|(caller, callee)| caller != callee).collect();
        let mut topology = Topology::default();
        for (caller, callee) in &edges {
            topology.calls.entry((*caller).to_owned()).or_default().insert((*callee).to_owned());
        }
        let statement =
            format!("The call graph has {} edges, from {} spans.", edges.len(), self.spans.len());
        (!edges.is_empty())
            .then(|| Finding::from_topology(Analyzer::Traces, "call graph", statement, topology))
    }
}
