//! Checks nodes, and the systemd units that run on them.

use blackboard_sources::Attribute::{ExitCode, Node, Status, Type};
use blackboard_sources::find_failure_word;

use super::{Cluster, create_fault_finding, get_attribute_location};
use crate::finding::abbreviate_message;
use crate::logs::classify_failure;
use crate::{Category, Finding, Role};

/// The daemons that a node requires, each with the consequence of its failure.
const NODE_DAEMONS: &[(&[&str], &str)] = &[
    (
        &["kubelet", "k3s", "k3s-agent", "rke2-agent", "rke2-server"],
        "the node cannot run or report its pods",
    ),
    (
        &["containerd", "crio", "docker", "cri-docker"],
        "its container runtime cannot start or manage containers",
    ),
    (&["kube-proxy"], "Service traffic from its pods is not routed"),
    (&["kube-scheduler"], "no new pod is scheduled"),
    (&["kube-controller-manager"], "no controller reconciles workloads"),
    (&["kube-apiserver", "etcd"], "the control plane is down"),
];

pub(super) fn check_units(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for unit in cluster.list_objects("Unit") {
        let (name, status) = (&*unit.name, unit.attributes.get_value(Status));
        let has_failed = status.starts_with("failed") || status.contains("auto-restart");
        let is_disabled = unit.attributes.get_value(Type) != "enabled";
        if !has_failed && !status.starts_with("inactive") {
            continue;
        }
        let failure_lines =
            unit.log_lines.iter().filter(|line| find_failure_word(&line.value).is_some());
        let reason = failure_lines
            .clone()
            .rfind(|line| classify_failure(&line.value).is_some())
            .or_else(|| failure_lines.clone().next())
            .filter(|_| has_failed);
        let explanation = reason.map_or_default(|line| {
            format!(
                " Its journal says: \"{}\".",
                abbreviate_message(
                    line.value.split_once("]: ").map_or(&line.value, |(_, message)| message),
                    160
                )
            )
        });
        let finding = match NODE_DAEMONS.iter().find(|(names, _)| names.contains(&name)) {
            // A runtime that is installed but not used is disabled.
            Some(_) if is_disabled && !has_failed && unit.log_lines.is_empty() => continue,
            Some((_, consequence)) => {
                let host = unit.attributes.get(Node).map_or(name, |node| &node.value);
                create_fault_finding(
                    "systemd units",
                    host,
                    0.97,
                    format!("{name} is {status} on {host}, so {consequence}.{explanation}"),
                )
            }
            None if has_failed => create_fault_finding(
                "systemd units",
                name,
                0.88,
                format!("Unit {name} is {status}.{explanation}"),
            ),
            None if is_disabled => continue,
            None => create_fault_finding(
                "systemd units",
                name,
                0.55,
                format!("Unit {name} is enabled, but {status}."),
            ),
        };
        let quotes = [
            Some(unit.location),
            get_attribute_location(unit, Status),
            get_attribute_location(unit, ExitCode),
            reason.map(|line| line.location),
        ];
        findings.push(
            finding
                .with_role_and_category(Role::Fault, Category::Host)
                .with_quotes(quotes.into_iter().flatten()),
        );
    }
    findings
}

pub(super) fn check_node_conditions(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for node in cluster.list_objects("Node") {
        let name = &node.name;
        let is_unhealthy = |kind: &str, status: &str| {
            if kind == "Ready" {
                status != "True"
            } else {
                status == "True" && (kind.ends_with("Pressure") || kind == "NetworkUnavailable")
            }
        };
        for condition in node
            .conditions
            .iter()
            .filter(|condition| is_unhealthy(&condition.kind, &condition.status))
        {
            let state = if condition.kind == "Ready" {
                "is not ready".to_owned()
            } else {
                format!("has {}", condition.kind)
            };
            let statement =
                format!("Node {name} {state}: \"{}\".", abbreviate_message(&condition.detail, 160));
            findings.push(
                create_fault_finding("node conditions", name, 0.92, statement)
                    .with_quotes([condition.location]),
            );
        }
        if !node.is_detailed && node.attributes.get_value(Status).starts_with("NotReady") {
            findings.push(
                create_fault_finding(
                    "node conditions",
                    name,
                    0.88,
                    format!("Node {name} is not ready."),
                )
                .with_quotes([node.location]),
            );
        }
    }
    findings
        .into_iter()
        .map(|finding| finding.with_role_and_category(Role::Fault, Category::Host))
        .collect()
}
