//! Checks whether controllers can create their pods: quotas, admission, and replica counts.

use blackboard_sources::Attribute::{CurrentReplicas, DesiredReplicas, ReadyReplicas};
use blackboard_sources::{Object, Quantity, Quota, static_regex};

use super::cluster::{WORKLOAD_KINDS, find_event};
use super::{Cluster, create_fault_finding, get_attribute_location};
use crate::finding::abbreviate_message;
use crate::{Category, Finding, Role};

/// Parses a Kubernetes quantity, such as `500m` or `2Gi`.
pub(super) fn parse_resource(text: &str) -> Option<f64> {
    let suffixes = [('m', 1e-3), ('k', 1e3), ('M', 1e6), ('G', 1e9), ('T', 1e12)];
    let scaled = suffixes
        .into_iter()
        .find_map(|(suffix, scale)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * scale));
    scaled.or_else(|| Quantity::parse(text).map(Quantity::to_base_value))
}

pub(super) fn is_exhausted(quota: &Quota) -> bool {
    parse_resource(&quota.used)
        .zip(parse_resource(&quota.hard))
        .is_some_and(|(used, hard)| hard > 0.0 && used >= hard)
}

pub(super) fn get_namespace(object: &Object) -> &str {
    object.namespace.as_deref().unwrap_or("the namespace")
}

/// Reports each controller that has fewer pods than desired, because pod creation is rejected.
pub(super) fn check_pod_creation(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for controller in ["ReplicaSet", "Job"]
        .into_iter()
        .chain(WORKLOAD_KINDS)
        .flat_map(|kind| cluster.list_objects(kind))
    {
        let desired_count = controller.attributes.get_number(DesiredReplicas);
        let current_count = controller
            .attributes
            .get_number(CurrentReplicas)
            .or(controller.attributes.get_number(ReadyReplicas))
            .unwrap_or(0);
        let has_missing_pods = match desired_count {
            Some(desired_count) => current_count < desired_count,
            None => controller.events.last().is_some_and(|event| event.reason == "FailedCreate"),
        };
        // The service account is often created a moment after the workload.
        let is_current = |message: &&str| {
            static_regex!(r#"serviceaccount "([^"]+)" not found"#).find_group(message).is_none_or(
                |name| cluster.find_object("ServiceAccount", name, controller).is_none(),
            )
        };
        let conditions = controller
            .conditions
            .iter()
            .filter(|condition| {
                condition.kind == "ReplicaFailure" && condition.detail.contains(": ")
            })
            .map(|condition| (&*condition.detail, condition.location));
        let events = controller
            .events
            .iter()
            .filter(|event| event.reason == "FailedCreate")
            .map(|event| (&*event.message, event.location));
        let rejections: Vec<_> = events
            .chain(conditions)
            .filter(|(message, _)| has_missing_pods && is_current(message))
            .collect();
        let Some((message, location)) = rejections
            .iter()
            .rfind(|(message, _)| message.contains("quota"))
            .or(rejections.last())
            .copied()
        else {
            continue;
        };
        let (workload, namespace) =
            (cluster.get_workload_name(controller), get_namespace(controller));
        let finding = if let Some([quota, requested, used, limit]) =
            static_regex!(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)")
                .find_groups(message)
        {
            let statement = format!(
                "Namespace {namespace} has exhausted its resource quota {quota}: a pod of {workload} requests {requested}, with {used} used of {limit}."
            );
            create_fault_finding("quotas", namespace, 0.96, statement)
        } else if let Some(account) =
            static_regex!(r#"serviceaccount "([^"]+)" not found"#).find_group(message)
        {
            create_fault_finding(
                "admission",
                workload,
                0.94,
                format!(
                    "{workload} cannot create pods, because its service account {account} does not exist."
                ),
            )
        } else {
            let reason = message.split_once("forbidden: ").map_or(message, |(_, reason)| reason);
            create_fault_finding(
                "admission",
                workload,
                0.92,
                format!(
                    "{workload} cannot create pods, because admission refuses them: \"{}\".",
                    abbreviate_message(reason, 200)
                ),
            )
        };
        findings.push(
            finding.with_quotes(
                [Some(location), get_attribute_location(controller, DesiredReplicas)]
                    .into_iter()
                    .flatten(),
            ),
        );
    }
    findings
}

/// Reports each exhausted quota. Only controllers record a rejection as an event, so for other
/// kinds the evidence is a missing object.
pub(super) fn check_quota_usage(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for object in cluster.list_objects("ResourceQuota") {
        let namespace = get_namespace(object);
        for quota in &object.quotas {
            let (resource, is_exhausted) = (&*quota.resource, is_exhausted(quota));
            let missing =
                if resource.contains("storage") || resource.ends_with("persistentvolumeclaims") {
                    super::storage::find_missing_claim(cluster)
                        .map(|claim| (format!("claim {}", claim.value), claim.location))
                } else if resource.contains("services") && is_exhausted {
                    super::services::find_workload_without_service(cluster).map(|workload| {
                        (format!("the Service of {}", workload.name), workload.location)
                    })
                } else {
                    None
                };
            let usage = format!(
                "resource quota {} ({resource}: {} used of {})",
                object.name, quota.used, quota.hard
            );
            findings.extend(match missing {
                Some((missing_object, location)) => Some(create_fault_finding("quotas", namespace, 0.94, format!("In namespace {namespace}, {usage} leaves no room for {missing_object}, which does not exist.")).with_quotes([quota.location, location])),
                None => is_exhausted.then(|| create_fault_finding("quotas", namespace, 0.55, format!("Namespace {namespace} has used up its {usage}.")).with_quotes([quota.location])),
            });
        }
    }
    findings
}

/// Reports workloads that are scaled to zero or have too few ready pods, and failed Jobs.
pub(super) fn check_workload_status(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for workload in cluster.list_workloads() {
        let (name, quotes) = (&workload.name, get_attribute_location(workload, DesiredReplicas));
        let has_status = workload
            .attributes
            .get(CurrentReplicas)
            .or(workload.attributes.get(ReadyReplicas))
            .is_some();
        match (
            workload.attributes.get_number(DesiredReplicas),
            workload.attributes.get_number(ReadyReplicas).unwrap_or(0),
        ) {
            (Some(0), _) if workload.kind != "DaemonSet" => {
                let has_service = cluster.find_object("Service", name, workload).is_some();
                findings.push(
                    create_fault_finding(
                        "replica counts",
                        name,
                        if has_service { 0.8 } else { 0.4 },
                        format!("{} {name} is scaled to zero replicas.", workload.kind),
                    )
                    .with_quotes(quotes),
                );
            }
            (Some(desired_count), ready_count) if ready_count < desired_count && has_status => {
                let finding = create_fault_finding(
                    "replica counts",
                    name,
                    0.4,
                    format!(
                        "{} {name} has {ready_count} of {desired_count} replicas ready.",
                        workload.kind
                    ),
                );
                findings.push(
                    finding
                        .with_role_and_category(Role::Symptom, Category::Availability)
                        .with_quotes(quotes),
                );
            }
            _ => {}
        }
    }
    for job in cluster.list_objects("Job") {
        let condition = job
            .conditions
            .iter()
            .find(|condition| condition.kind == "Failed" && condition.status == "True")
            .map(|condition| (&condition.detail, condition.location));
        if let Some((reason, location)) =
            condition.or(find_event(job, &["BackoffLimitExceeded", "DeadlineExceeded"])
                .map(|event| (&event.message, event.location)))
        {
            let name = cluster.get_workload_name(job);
            findings.push(
                create_fault_finding(
                    "jobs",
                    name,
                    0.6,
                    format!("Job {name} failed: \"{}\".", abbreviate_message(reason, 160)),
                )
                .with_role_and_category(Role::Fault, Category::Crash)
                .with_quotes([location]),
            );
        }
    }
    findings
}
