//! The `kubernetes` analyzer: a table of checks on the cluster state.
//!
//! Events persist after their fault is resolved, so each check first tests whether the object is
//! still unhealthy.

mod admission;
mod cluster;
mod containers;
mod nodes;
mod scheduling;
mod services;
mod storage;

use blackboard_sources::{Attribute, Event, Location, Object};

pub(crate) use self::cluster::Cluster;
use crate::finding::keep_most_confident;
use crate::logs::LogSet;
use crate::{Analyzer, Category, Finding, Role, Topology};

/// To add a check, write one function and list it here.
const CHECKS: &[fn(&Cluster) -> Vec<Finding>] = &[
    nodes::check_units,
    nodes::check_node_conditions,
    admission::check_pod_creation,
    admission::check_quota_usage,
    admission::check_workload_status,
    scheduling::check_pending_pods,
    storage::check_claims,
    services::check_selectors,
    services::check_target_ports,
    services::check_addresses,
    services::check_ingress_backends,
    services::check_network_policies,
];

pub(crate) fn check_cluster(cluster: &Cluster, logs: &LogSet) -> Vec<Finding> {
    let mut findings: Vec<_> = CHECKS.iter().flat_map(|check| check(cluster)).collect();
    findings.extend(containers::check_containers(cluster, logs));
    // Every replica of a workload fails in the same way.
    let mut findings = keep_most_confident(findings, usize::MAX, usize::MAX);
    let mut seen = std::collections::HashSet::new();
    findings.retain(|finding| seen.insert((finding.signal.component.clone(), finding.method)));
    let mut findings = keep_most_confident(findings, 2, 10);
    findings.extend(describe_topology(cluster));
    findings
}

fn describe_topology(cluster: &Cluster) -> Option<Finding> {
    let mut topology = Topology::default();
    for pod in
        cluster.list_objects("Pod").filter(|pod| pod.namespace.as_deref() != Some("kube-system"))
    {
        if let Some(node) = pod.attributes.get(Attribute::Node) {
            topology
                .nodes
                .entry(cluster.get_workload_name(pod).to_owned())
                .or_default()
                .insert(node.value.clone());
        }
    }
    for (caller, callee) in services::list_dependencies(cluster) {
        topology.calls.entry(caller.to_owned()).or_default().insert(callee.to_owned());
    }
    let call_count: usize = topology.calls.values().map(|callees| callees.len()).sum();
    let statement = format!(
        "The cluster state places {} workloads on nodes, and their variables give {call_count} dependencies.",
        topology.nodes.len()
    );
    (topology != Topology::default()).then(|| {
        Finding::from_topology(
            Analyzer::Kubernetes,
            "placement and dependencies",
            statement,
            topology,
        )
    })
}

/// Creates a finding with `Role::Fault` and `Category::Configuration`.
fn create_fault_finding(
    method: &'static str,
    component: &str,
    confidence: f64,
    statement: String,
) -> Finding {
    Finding::new(Analyzer::Kubernetes, method, component, statement).with_classification(
        Role::Fault,
        Category::Configuration,
        confidence,
    )
}

fn get_attribute_location(object: &Object, attribute: Attribute) -> Option<Location> {
    object.attributes.get(attribute).map(|fact| fact.location)
}

impl Finding {
    fn with_role_and_category(self, role: Role, category: Category) -> Self {
        let confidence = self.confidence;
        self.with_classification(role, category, confidence)
    }

    fn with_event(self, event: &Event) -> Self {
        let summary = format!("{}: {}", self.signal.component, event.reason);
        let mut finding =
            self.with_quotes([event.location]).with_timeline_event(event.time, summary);
        finding.keywords.clone_from(&event.message);
        finding
    }
}
