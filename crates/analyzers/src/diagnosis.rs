//! Ranks hypotheses across all findings, and distinguishes root causes from propagated failures.

use std::collections::{BTreeMap, BTreeSet};

use crate::component::UNNAMED_COMPONENT;
use crate::finding::round_confidence;
use crate::{Category, Finding, Role, Signal};

/// The minimum confidence at which a change is reported as the trigger. A change with a lower
/// confidence becomes a separate hypothesis.
pub(crate) const MIN_TRIGGER_CONFIDENCE: f64 = 0.7;
/// A hypothesis whose confidence is within this margin of the highest is tied with it.
const TIE_MARGIN: f64 = 0.06;
/// A finding supports a hypothesis only if their confidences differ by at most this margin.
const SUPPORT_MARGIN: f64 = 0.29;
/// The minimum confidence at which a fault explains the failures of dependent components.
const EXPLAINING_CONFIDENCE: f64 = 0.5;
/// The weight multiplier for a finding that another component's fault explains.
const EXPLAINED_FACTOR: f64 = 0.55;
const MIN_CONFIDENCE: f64 = 0.27;
const MAX_HYPOTHESIS_COUNT: usize = 5;

/// A component that may be the cause.
#[derive(Debug, Clone, PartialEq)]
pub struct Hypothesis {
    /// The name of the faulty component.
    pub component: String,
    /// A description of the fault.
    pub cause: String,
    /// The score of the hypothesis, from 0 to 1.
    pub confidence: f64,
    /// The indexes of the supporting findings, the primary finding first.
    pub finding_indexes: Vec<usize>,
    /// Whether the hypothesis ranks first or is tied with the first.
    pub is_leading: bool,
}

/// The fields of a finding that [`rank_hypotheses`] reads.
#[derive(Debug, Clone, Copy)]
pub struct Evidence<'a> {
    /// The finding's statement, which becomes part of [`Hypothesis::cause`].
    pub statement: &'a str,
    /// The finding's confidence, from 0 to 1.
    pub confidence: f64,
    /// The finding's component, role and category.
    pub signal: &'a Signal,
}

impl<'a> From<&'a Finding> for Evidence<'a> {
    fn from(finding: &'a Finding) -> Self {
        Self {
            statement: &finding.statement,
            confidence: finding.confidence,
            signal: &finding.signal,
        }
    }
}

pub(crate) fn rank_findings(findings: &[Finding]) -> Vec<Hypothesis> {
    rank_hypotheses(&findings.iter().map(Evidence::from).collect::<Vec<_>>())
}

/// Ranks the components in `evidence` as root causes, by descending confidence.
pub fn rank_hypotheses(evidence: &[Evidence<'_>]) -> Vec<Hypothesis> {
    let graph = DependencyGraph::new(evidence);
    let mut by_component: BTreeMap<&str, Vec<(f64, usize)>> = BTreeMap::new();
    for (index, Evidence { confidence, signal, .. }) in evidence
        .iter()
        .enumerate()
        .filter(|(_, Evidence { signal, .. })| matches!(signal.role, Role::Fault | Role::Symptom))
    {
        by_component
            .entry(&signal.component)
            .or_default()
            .push((graph.compute_finding_weight(signal, *confidence), index));
        if let Some(dependency) =
            signal.dependency.as_deref().filter(|_| signal.role == Role::Symptom)
        {
            by_component
                .entry(dependency)
                .or_default()
                .push((graph.compute_dependency_weight(dependency, *confidence), index));
        }
    }
    // System-wide symptoms identify no component.
    if by_component.len() > 1 && graph.get_fault_confidence(UNNAMED_COMPONENT) == 0.0 {
        by_component.remove(UNNAMED_COMPONENT);
    }
    let mut hypotheses: Vec<_> = by_component
        .into_iter()
        .map(|(component, weights)| create_hypothesis(component, weights, evidence))
        .collect();
    hypotheses.retain(|hypothesis| hypothesis.confidence >= MIN_CONFIDENCE);
    hypotheses.sort_by(|left, right| right.confidence.total_cmp(&left.confidence));
    let min_leading_confidence =
        hypotheses.first().map_or(0.0, |first| first.confidence - TIE_MARGIN + 1e-9);
    hypotheses.iter_mut().for_each(|hypothesis| {
        hypothesis.is_leading = hypothesis.confidence > min_leading_confidence
    });
    add_change_hypotheses(&mut hypotheses, evidence);
    hypotheses.truncate(MAX_HYPOTHESIS_COUNT);
    hypotheses
}

fn create_hypothesis(
    component: &str,
    mut weights: Vec<(f64, usize)>,
    evidence: &[Evidence<'_>],
) -> Hypothesis {
    // An internal fault is preferred as the primary finding over symptoms that callers report.
    let is_internal = |index: usize| {
        evidence[index].signal.role == Role::Fault && evidence[index].signal.component == component
    };
    weights.sort_by(|left, right| right.0.total_cmp(&left.0));
    let best_weight = weights[0].0;
    let main_index = weights
        .iter()
        .position(|(weight, index)| is_internal(*index) && *weight >= best_weight - 0.1)
        .unwrap_or(0);
    weights[..=main_index].rotate_right(1);
    let Evidence { statement, confidence: main_confidence, signal } = evidence[weights[0].1];

    // Only findings that differ in role or category corroborate each other.
    let corroborating: BTreeSet<_> = weights
        .iter()
        .filter(|(weight, _)| *weight >= 0.3)
        .map(|(_, index)| {
            (evidence[*index].signal.role == Role::Fault, evidence[*index].signal.category)
        })
        .collect();
    let confidence = round_confidence(
        best_weight
            + (1.0 - best_weight) * 0.1 * corroborating.len().saturating_sub(1).min(2) as f64,
    );
    let has_candidate_change = evidence.iter().any(|Evidence { confidence, signal, .. }| {
        signal.role == Role::Change
            && signal.component == component
            && *confidence >= MIN_CONFIDENCE
    });
    let cause = match signal.category {
        _ if signal.component != component => {
            format!("{component} is failing its callers. {statement}")
        }
        Category::Latency if signal.role == Role::Symptom && !has_candidate_change => format!(
            "{statement} No fault inside it was found, which points to a network delay or to a dependency that the data does not cover."
        ),
        _ => statement.to_owned(),
    };
    let is_supporting = |index: &usize| {
        (evidence[*index].confidence - confidence.max(main_confidence)).abs() <= SUPPORT_MARGIN
            && evidence[*index].confidence >= confidence.min(EXPLAINING_CONFIDENCE)
    };
    let supporting = weights[1..].iter().map(|(_, index)| *index).filter(is_supporting).take(2);
    Hypothesis {
        component: component.to_owned(),
        cause,
        confidence,
        finding_indexes: [weights[0].1].into_iter().chain(supporting).collect(),
        is_leading: false,
    }
}

/// Adds the trigger to the first hypothesis, and inserts the other candidate changes after the
/// leading hypotheses.
fn add_change_hypotheses(hypotheses: &mut Vec<Hypothesis>, evidence: &[Evidence<'_>]) {
    let Some(first) = hypotheses.first().cloned() else { return };
    let changes = evidence.iter().enumerate().filter(|(_, Evidence { signal, .. })| {
        signal.role == Role::Change && signal.component == first.component
    });
    let mut insertion_index =
        hypotheses.iter().take_while(|hypothesis| hypothesis.is_leading).count();
    for (index, Evidence { statement, confidence, .. }) in changes.take(3) {
        if *confidence >= MIN_TRIGGER_CONFIDENCE {
            hypotheses[0].cause = format!("{} The likely trigger: {statement}", first.cause);
            hypotheses[0].finding_indexes.insert(1, index);
        } else if *confidence >= MIN_CONFIDENCE {
            let confidence =
                round_confidence(confidence.min(hypotheses[insertion_index - 1].confidence - 0.01));
            let cause = format!("A change may have triggered the failure. {statement}");
            hypotheses.insert(
                insertion_index,
                Hypothesis {
                    component: first.component.clone(),
                    cause,
                    confidence,
                    finding_indexes: vec![index],
                    is_leading: false,
                },
            );
            insertion_index += 1;
        }
    }
    // The remaining hypotheses are mostly propagated failures, so they rank below the changes.
    for index in insertion_index.max(1)..hypotheses.len() {
        hypotheses[index].confidence =
            hypotheses[index].confidence.min(hypotheses[index - 1].confidence);
    }
}

/// The dependencies between components, and the fault confidence of each component.
struct DependencyGraph<'a> {
    /// Calls and placements, from the topology and from errors that name another component.
    dependencies: BTreeMap<&'a str, BTreeSet<&'a str>>,
    fault_confidences: BTreeMap<&'a str, f64>,
    /// The components with a host fault, which affects every workload on the host.
    faulty_hosts: BTreeSet<&'a str>,
    latency_increases: BTreeMap<&'a str, f64>,
    /// The components whose errors name one of their dependencies.
    dependency_error_reporters: BTreeSet<&'a str>,
}

impl<'a> DependencyGraph<'a> {
    fn new(evidence: &[Evidence<'a>]) -> Self {
        let mut graph = Self {
            dependencies: BTreeMap::new(),
            fault_confidences: BTreeMap::new(),
            faulty_hosts: BTreeSet::new(),
            latency_increases: BTreeMap::new(),
            dependency_error_reporters: BTreeSet::new(),
        };
        let update_max = |values: &mut BTreeMap<&'a str, f64>, component: &'a str, value: f64| {
            let known = values.entry(component).or_default();
            *known = known.max(value);
        };
        for Evidence { confidence, signal, .. } in evidence {
            for (component, others) in signal
                .topology
                .iter()
                .flat_map(|topology| topology.calls.iter().chain(&topology.nodes))
            {
                graph
                    .dependencies
                    .entry(component)
                    .or_default()
                    .extend(others.iter().map(String::as_str));
            }
            graph
                .dependencies
                .entry(&signal.component)
                .or_default()
                .extend(signal.dependency.as_deref());
            graph.dependency_error_reporters.extend(
                signal
                    .dependency
                    .as_ref()
                    .filter(|_| *confidence >= 0.4)
                    .map(|_| &*signal.component),
            );
            signal.latency_increase.into_iter().for_each(|increase| {
                update_max(&mut graph.latency_increases, &signal.component, increase)
            });
            if signal.role == Role::Fault {
                update_max(&mut graph.fault_confidences, &signal.component, *confidence);
                graph
                    .faulty_hosts
                    .extend((signal.category == Category::Host).then_some(&*signal.component));
            }
        }
        graph
    }

    /// Lists the direct and transitive dependencies of `component`.
    fn list_dependencies(&self, component: &'a str) -> BTreeSet<&'a str> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![component]);
        while let Some(next) = pending.pop() {
            pending.extend(
                self.dependencies
                    .get(next)
                    .into_iter()
                    .flatten()
                    .filter(|other| found.insert(**other)),
            );
        }
        found.remove(component);
        found
    }

    fn get_fault_confidence(&self, component: &str) -> f64 {
        self.fault_confidences.get(component).copied().unwrap_or(0.0)
    }

    /// Computes the weight of a finding as evidence against `signal.component`.
    fn compute_finding_weight(&self, signal: &'a Signal, confidence: f64) -> f64 {
        let component = &*signal.component;
        let dependencies = self.list_dependencies(component);
        let max_dependency_confidence =
            dependencies.iter().map(|other| self.get_fault_confidence(other)).fold(0.0, f64::max);
        if signal.role == Role::Fault {
            // A slow or unavailable dependency can cause these categories, but no misconfiguration.
            let is_explainable = matches!(
                signal.category,
                Category::Crash
                    | Category::Errors
                    | Category::Availability
                    | Category::Capacity
                    | Category::Latency
            );
            // Blocked requests retain memory, so a moderate memory increase is also explainable.
            let is_explainable =
                is_explainable || (signal.category == Category::Memory && confidence < 0.6);
            let is_on_faulty_host =
                signal.dependency.as_deref().is_some_and(|host| self.faulty_hosts.contains(host));
            let is_explained = is_on_faulty_host
                || (is_explainable
                    && max_dependency_confidence >= EXPLAINING_CONFIDENCE.max(confidence - 0.1));
            return confidence * if is_explained { EXPLAINED_FACTOR } else { 1.0 };
        }
        let get_increase =
            |component: &str| self.latency_increases.get(component).copied().unwrap_or(0.0);
        let is_explained_by_latency = |component: &'a str| {
            self.list_dependencies(component).iter().any(|other| {
                get_increase(other) > 0.0 && get_increase(other) >= 0.25 * get_increase(component)
            })
        };
        if signal.dependency.is_some()
            || max_dependency_confidence >= EXPLAINING_CONFIDENCE
            || is_explained_by_latency(component)
        {
            return confidence * EXPLAINED_FACTOR;
        }
        let mut weight = confidence;
        if let Some(increase) = signal.latency_increase {
            let unexplained =
                self.latency_increases.iter().filter(|(other, _)| !is_explained_by_latency(other));
            weight *= 0.55
                + 0.45
                    * (increase
                        / unexplained.map(|(_, increase)| *increase).fold(increase, f64::max))
                    .sqrt();
            let has_slow_caller = self
                .latency_increases
                .keys()
                .any(|other| self.list_dependencies(other).contains(component));
            weight += if has_slow_caller { 0.06 } else { 0.0 };
        }
        self.cap_weight_below_faults(component, weight)
    }

    /// Computes the weight of an error as evidence against the `dependency` that it names.
    fn compute_dependency_weight(&self, dependency: &'a str, confidence: f64) -> f64 {
        let is_propagated_failure = self.dependency_error_reporters.contains(dependency)
            && self.get_fault_confidence(dependency) < EXPLAINING_CONFIDENCE;
        self.cap_weight_below_faults(
            dependency,
            confidence * if is_propagated_failure { EXPLAINED_FACTOR } else { 0.92 },
        )
    }

    /// Caps `weight` so that `component` ranks below any other component with a confident fault.
    fn cap_weight_below_faults(&self, component: &str, weight: f64) -> f64 {
        let others = self.fault_confidences.iter().filter(|(other, _)| **other != component);
        match others.map(|(_, confidence)| *confidence).fold(0.0, f64::max) {
            max_fault_confidence if max_fault_confidence >= 0.6 => {
                weight.min(max_fault_confidence - 2.5 * TIE_MARGIN)
            }
            _ => weight,
        }
    }
}
