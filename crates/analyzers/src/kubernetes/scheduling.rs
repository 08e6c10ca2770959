//! Explains why a pod is not scheduled.

use blackboard_sources::Attribute::{
    AllocatableCpu, AllocatableMemory, CpuRequest, Labels, MemoryRequest, Node, NodeAffinity,
    NodeSelector, Status,
};
use blackboard_sources::{Location, Object, static_regex};

use super::admission::parse_resource;
use super::cluster::{find_event, split_pairs};
use super::{Cluster, create_fault_finding, get_attribute_location};
use crate::finding::abbreviate_message;
use crate::{Category, Finding, Role};

pub(super) fn check_pending_pods(cluster: &Cluster) -> Vec<Finding> {
    let is_unscheduled = |pod: &&Object| {
        pod.attributes.get(Node).is_none()
            && matches!(pod.attributes.get_value(Status), "Pending" | "")
    };
    cluster
        .list_objects("Pod")
        .filter(is_unscheduled)
        .filter_map(|pod| explain_pending_pod(cluster, pod))
        .collect()
}

fn explain_pending_pod(cluster: &Cluster, pod: &Object) -> Option<Finding> {
    let workload = cluster.get_workload_name(pod);
    let condition = pod
        .conditions
        .iter()
        .find(|condition| condition.kind == "PodScheduled" && condition.detail.contains(' '));
    let event = find_event(pod, &["FailedScheduling"]);
    let Some((message, location)) = event
        .map(|event| (&event.message, event.location))
        .or(condition.map(|condition| (&condition.detail, condition.location)))
    else {
        let has_no_scheduler_activity =
            pod.is_detailed && pod.conditions.is_empty() && pod.events.is_empty();
        let (component, confidence, statement) = match has_no_scheduler_activity {
            true => (
                "kube-scheduler",
                0.6,
                format!(
                    "No scheduler has considered pod {} of {workload}: it is pending, with no event.",
                    pod.name
                ),
            ),
            false => (workload, 0.45, format!("Pod {} of {workload} is pending.", pod.name)),
        };
        return Some(
            create_fault_finding("scheduling", component, confidence, statement)
                .with_role_and_category(Role::Fault, Category::Availability)
                .with_quotes([get_attribute_location(pod, Status)?]),
        );
    };
    // The rest of the message is about preemption, and repeats the same reasons.
    let reasons = message.split(". preemption").next().unwrap_or(message);
    let (confidence, cause, quotes) = explain_reasons(cluster, pod, reasons);
    let finding = create_fault_finding(
        "scheduling",
        workload,
        confidence,
        format!("{workload} cannot be scheduled: {cause}."),
    );
    let finding = if confidence < 0.5 {
        finding.with_role_and_category(Role::Symptom, Category::Availability)
    } else {
        finding
    }
    .with_quotes([location])
    .with_quotes(quotes);
    Some(event.into_iter().fold(finding, Finding::with_event))
}

/// The scheduler reports the first filter that each node fails. The relevant reason is that of the
/// last filter, because those nodes passed all the other filters.
fn explain_reasons(cluster: &Cluster, pod: &Object, reasons: &str) -> (f64, String, Vec<Location>) {
    if static_regex!(r"(?i)persistentvolumeclaim").is_match(reasons) {
        return (
            0.45,
            format!(
                "its storage is not available (\"{}\")",
                abbreviate_message(reasons.rsplit("available: ").next().unwrap_or(reasons), 120)
            ),
            Vec::new(),
        );
    }
    for (resource, request, allocatable) in
        [("cpu", CpuRequest, AllocatableCpu), ("memory", MemoryRequest, AllocatableMemory)]
    {
        if reasons.contains(&format!("Insufficient {resource}")) {
            let get_amount =
                |fact: &&blackboard_sources::Fact| parse_resource(&fact.value).map(f64::to_bits);
            let largest_request = pod
                .containers
                .iter()
                .filter_map(|container| container.attributes.get(request))
                .max_by_key(get_amount);
            let largest_node = cluster
                .list_objects("Node")
                .filter_map(|node| node.attributes.get(allocatable))
                .max_by_key(get_amount);
            let amounts = largest_request
                .map_or_default(|fact| format!(" for its request of {}", fact.value))
                + &largest_node
                    .map_or_default(|fact| format!("; the largest has {} in all", fact.value));
            return (
                0.94,
                format!("no node has enough free {resource}{amounts}"),
                largest_request.into_iter().chain(largest_node).map(|fact| fact.location).collect(),
            );
        }
    }
    const LATE_FILTERS: [(&str, &str); 8] = [
        ("anti-affinity", "its pod anti-affinity rules exclude every remaining node"),
        ("pod affinity", "no node satisfies its pod affinity rules"),
        ("topology spread", "no node satisfies its topology spread constraints"),
        ("volume node affinity", "its volume's node affinity excludes every remaining node"),
        ("persistent volumes to bind", "no persistent volume can be bound on any node"),
        ("free ports", "its host port is in use on every remaining node"),
        ("Too many pods", "every remaining node is at its limit of pods"),
        ("Insufficient ", "no node has enough of a resource that it requests"),
    ];
    if let Some((_, cause)) = LATE_FILTERS.iter().find(|(substring, _)| reasons.contains(substring))
    {
        return (0.93, (*cause).to_owned(), Vec::new());
    }
    let selector = pod.attributes.get(NodeSelector);
    let matches_selector = |node: &Object| {
        selector.is_some_and(|selector| {
            split_pairs(&selector.value).all(|pair| {
                split_pairs(node.attributes.get_value(Labels)).any(|label| label == pair)
            })
        })
    };
    let is_affinity_reason = reasons.contains("node affinity") || reasons.contains("node selector");
    let labelled_nodes =
        || cluster.list_objects("Node").filter(|node| node.attributes.get(Labels).is_some());
    let is_selector_unmatched = selector.is_some()
        && labelled_nodes().next().is_some()
        && !labelled_nodes().any(matches_selector);
    let taints: Vec<_> = static_regex!(r"taint \{([^}]*)\}")
        .find_group_ranges(reasons)
        .map(|range| &reasons[range])
        .filter(|taint| !taint.starts_with("node-role."))
        .collect();
    let custom_taint = taints.iter().find(|taint| !taint.starts_with("node.kubernetes.io/"));
    match selector {
        _ if let Some(taint) = custom_taint.filter(|_| !is_selector_unmatched) => (
            0.93,
            format!(
                "it does not tolerate the taint {{{}}} on the nodes that it could use",
                taint.trim_end_matches([':', ' '])
            ),
            Vec::new(),
        ),
        Some(selector)
            if is_affinity_reason
                && (is_selector_unmatched || labelled_nodes().next().is_none()) =>
        {
            (
                0.94,
                format!("its node selector {} matches no node", selector.value),
                vec![selector.location],
            )
        }
        // Kubernetes sets these taints on nodes that have failed.
        _ if let Some(taint) = taints.first() => (
            0.45,
            format!(
                "the nodes that it could use have the taint {{{}}}",
                taint.trim_end_matches([':', ' '])
            ),
            Vec::new(),
        ),
        None if is_affinity_reason => (
            0.92,
            "its required node affinity matches no schedulable node".to_owned(),
            get_attribute_location(pod, NodeAffinity).into_iter().collect(),
        ),
        _ if reasons.contains("unschedulable") => (
            0.92,
            "every node that it could use is cordoned (unschedulable)".to_owned(),
            Vec::new(),
        ),
        _ => (0.85, format!("\"{}\"", abbreviate_message(reasons, 200)), Vec::new()),
    }
}
