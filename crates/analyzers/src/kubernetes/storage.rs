//! Checks persistent volume claims against volumes and storage classes.

use blackboard_sources::Attribute::{
    AccessModes, Capacity, Claim, Labels, RequestedStorage, Selector, Status, StorageClass,
};
use blackboard_sources::{Fact, Location, Object};

use super::admission::parse_resource;
use super::cluster::{find_event, split_pairs};
use super::{Cluster, create_fault_finding, get_attribute_location};
use crate::Finding;
use crate::finding::abbreviate_message;

/// A claim that a pod mounts, and that the scheduler reports as not existing.
pub(super) fn find_missing_claim(cluster: &Cluster) -> Option<&Fact> {
    cluster.list_objects("Pod").find_map(|pod| find_missing_claim_for_pod(cluster, pod))
}

fn find_missing_claim_for_pod<'a>(cluster: &Cluster, pod: &'a Object) -> Option<&'a Fact> {
    let mut messages = pod
        .events
        .iter()
        .map(|event| &event.message)
        .chain(pod.conditions.iter().map(|condition| &condition.detail));
    let mut absent = pod
        .references
        .iter()
        .filter(|claim| cluster.find_object(claim.kind, &claim.name.value, pod).is_none())
        .map(|claim| &claim.name);
    absent.find(|claim| {
        messages.any(|message| message.contains(&format!("\"{}\" not found", claim.value)))
    })
}

pub(super) fn check_claims(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for pod in cluster.list_objects("Pod") {
        let workload = cluster.get_workload_name(pod);
        let describe_missing_claim = |claim: &Fact| {
            create_fault_finding(
                "storage",
                workload,
                0.84,
                format!("{workload} mounts the claim {}, which does not exist.", claim.value),
            )
            .with_quotes([claim.location])
        };
        findings.extend(find_missing_claim_for_pod(cluster, pod).map(describe_missing_claim));
    }
    for claim in cluster
        .list_objects("PersistentVolumeClaim")
        .filter(|claim| matches!(claim.attributes.get_value(Status), "Pending" | "Lost"))
    {
        if claim.events.last().is_some_and(|event| event.reason == "WaitForFirstConsumer") {
            continue;
        }
        let consumer_pod = cluster
            .list_objects("Pod")
            .find(|pod| pod.references.iter().any(|reference| reference.name.value == claim.name));
        let component = consumer_pod.map_or(&*claim.name, |pod| cluster.get_workload_name(pod));
        let (cause, quotes) = explain_unbound_claim(cluster, claim);
        let owner = if consumer_pod.is_some() { format!(" of {component}") } else { String::new() };
        let statement = format!(
            "Claim {}{owner} is {}: {cause}.",
            claim.name,
            claim.attributes.get_value(Status).to_lowercase()
        );
        let finding = create_fault_finding(
            "storage",
            component,
            if consumer_pod.is_some() { 0.93 } else { 0.6 },
            statement,
        )
        .with_quotes(get_attribute_location(claim, Status))
        .with_quotes(quotes);
        findings.push(claim.events.last().into_iter().fold(finding, Finding::with_event));
    }
    findings
}

fn abbreviate_access_modes(modes: &str) -> String {
    modes
        .replace("ReadWriteOncePod", "RWOP")
        .replace("ReadWriteOnce", "RWO")
        .replace("ReadOnlyMany", "ROX")
        .replace("ReadWriteMany", "RWX")
}

fn explain_unbound_claim(cluster: &Cluster, claim: &Object) -> (String, Vec<Location>) {
    let class = claim.attributes.get_value(StorageClass);
    let failure = find_event(claim, &["ProvisioningFailed"]);
    let is_class_missing = cluster.list_objects("StorageClass").next().is_some()
        && !class.is_empty()
        && cluster.find_object("StorageClass", class, claim).is_none();
    if is_class_missing || failure.is_some_and(|event| event.message.contains("not found")) {
        return (
            format!("its storage class {class} does not exist"),
            get_attribute_location(claim, StorageClass).into_iter().collect(),
        );
    }
    if let Some(event) = failure {
        return (
            format!("provisioning failed: \"{}\"", abbreviate_message(&event.message, 160)),
            Vec::new(),
        );
    }
    let volumes: Vec<_> = cluster
        .list_objects("PersistentVolume")
        .filter(|volume| volume.attributes.get_value(StorageClass) == class)
        .collect();
    let Some(volume) = volumes
        .iter()
        .find(|volume| volume.attributes.get_value(Status) == "Available")
        .or(volumes.first())
    else {
        return (
            format!(
                "no volume of its storage class ({}) exists, and none is being provisioned",
                if class.is_empty() { "none" } else { class }
            ),
            Vec::new(),
        );
    };
    let (name, status, capacity) =
        (&volume.name, volume.attributes.get_value(Status), volume.attributes.get_value(Capacity));
    let [offered_modes, requested_modes] = [volume, &claim]
        .map(|object| abbreviate_access_modes(object.attributes.get_value(AccessModes)));
    let (requested, selector) =
        (claim.attributes.get_value(RequestedStorage), claim.attributes.get_value(Selector));
    let (cause, attribute) = if status != "Available" {
        (
            format!(
                "volume {name} is {}, to claim {}, and no other is available",
                status.to_lowercase(),
                volume.attributes.get_value(Claim)
            ),
            Claim,
        )
    } else if parse_resource(requested) > parse_resource(capacity) {
        (
            format!(
                "it requests {requested}, which is larger than the {capacity} capacity of volume {name}"
            ),
            Capacity,
        )
    } else if requested_modes.split(',').any(|mode| !offered_modes.contains(mode))
        || (requested_modes.is_empty() && offered_modes == "ROX")
    {
        (format!("volume {name} offers only the access mode {offered_modes}"), AccessModes)
    } else if !split_pairs(selector)
        .all(|pair| split_pairs(volume.attributes.get_value(Labels)).any(|label| label == pair))
    {
        (format!("its selector {selector} does not match the labels of volume {name}"), Labels)
    } else {
        // `kubectl describe` does not print the requests of a pending claim.
        (
            format!(
                "the available volume {name} ({capacity}, {offered_modes}) does not satisfy it, so the claim's size, access mode or selector must differ"
            ),
            Capacity,
        )
    };
    (
        cause,
        [
            Some(volume.location),
            get_attribute_location(volume, attribute),
            get_attribute_location(claim, RequestedStorage),
        ]
        .into_iter()
        .flatten()
        .collect(),
    )
}
