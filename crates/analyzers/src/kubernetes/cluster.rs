//! A cluster's objects, each merged from all the files that mention it.

use std::collections::{BTreeSet, HashMap};

use blackboard_sources::Attribute::{Labels, Node, Owner, Ready, Selector, Status, TemplateLabels};
use blackboard_sources::{Event, Object};

use crate::component::strip_generated_suffix;

pub(super) const WORKLOAD_KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

#[derive(Default)]
pub(crate) struct Cluster {
    objects: Vec<Object>,
    /// Indexes into `objects`, keyed by lower-case kind and name.
    indexes_by_name: HashMap<(String, String), Vec<usize>>,
    /// Indexes into `objects`, keyed by each `key=value` label of a pod or a pod template.
    indexes_by_label: HashMap<String, Vec<usize>>,
    nodes_with_pods: BTreeSet<String>,
}

/// `kubectl get` does not print the namespace, so an unknown one matches any.
pub(super) fn is_same_namespace(left: &Object, right: &Object) -> bool {
    left.namespace.as_ref().zip(right.namespace.as_ref()).is_none_or(|(left, right)| left == right)
}

/// The `key=value` pairs of labels or of a selector.
pub(super) fn split_pairs(labels: &str) -> impl Iterator<Item = &str> + Clone {
    labels.split(',').map(str::trim).filter(|pair| pair.contains('='))
}

/// The labels of a pod, or those that a workload gives its pods.
pub(super) fn get_pod_labels(object: &Object) -> Option<&blackboard_sources::Fact> {
    match &*object.kind {
        "Pod" => object.attributes.get(Labels),
        kind if WORKLOAD_KINDS.contains(&kind) => {
            object.attributes.get(TemplateLabels).or(object.attributes.get(Selector))
        }
        _ => None,
    }
}

/// Finds the latest event of `object` that has one of `reasons`.
pub(super) fn find_event<'a>(object: &'a Object, reasons: &[&str]) -> Option<&'a Event> {
    object.events.iter().rfind(|event| reasons.contains(&&*event.reason))
}

/// Whether a pod runs with all its containers ready, or has finished successfully.
pub(super) fn is_pod_healthy(pod: &Object) -> bool {
    let is_ready = match pod.attributes.get_value(Ready).split_once('/') {
        _ if pod.is_detailed => pod
            .containers
            .iter()
            .filter(|container| !container.is_init)
            .all(|container| container.attributes.get_value(Ready) != "false"),
        Some((ready_count, total_count)) => ready_count == total_count,
        None => true,
    };
    match pod.attributes.get_value(Status) {
        "Succeeded" | "Completed" => true,
        "Running" => is_ready,
        // A manifest has no status, and a pod known only from its events has none either.
        "" => pod.events.is_empty(),
        _ => false,
    }
}

impl Cluster {
    pub fn new(mut objects: Vec<Object>) -> Self {
        objects.sort_by_key(|object| (object.kind == "Event", !object.is_detailed));
        let listed_kinds: BTreeSet<_> =
            objects.iter().map(|object| object.kind.to_lowercase()).collect();
        let mut cluster = Self::default();
        for mut object in objects {
            let is_event = object.kind == "Event";
            if is_event {
                let subject = object.attributes.get_value(Owner).to_owned();
                let (kind, name) = subject.split_once('/').unwrap_or(("", ""));
                let kind = ["Pod", "Node", "ReplicaSet", "Job", "PersistentVolumeClaim"]
                    .into_iter()
                    .chain(WORKLOAD_KINDS)
                    .find(|known| known.eq_ignore_ascii_case(kind))
                    .unwrap_or(kind);
                object = Object {
                    kind: kind.into(),
                    name: name.into(),
                    namespace: object.namespace,
                    location: object.location,
                    events: object.events,
                    ..Object::default()
                };
            }
            let indexes = cluster
                .indexes_by_name
                .entry((object.kind.to_lowercase(), object.name.clone()))
                .or_default();
            let is_same = |index: &&usize| {
                object.kind != "Unit"
                    && (object.kind == "Node"
                        || is_same_namespace(&cluster.objects[**index], &object))
            };
            match indexes.iter().find(is_same) {
                Some(index) => merge_object(&mut cluster.objects[*index], object),
                // The event's object has since been deleted.
                None if is_event && listed_kinds.contains(&object.kind.to_lowercase()) => {}
                None => {
                    indexes.push(cluster.objects.len());
                    cluster.objects.push(object);
                }
            }
        }
        for (index, object) in cluster.objects.iter().enumerate() {
            for pair in
                get_pod_labels(object).into_iter().flat_map(|labels| split_pairs(&labels.value))
            {
                cluster.indexes_by_label.entry(pair.to_owned()).or_default().push(index);
            }
        }
        let application_pods = cluster
            .list_objects("Pod")
            .filter(|pod| pod.is_detailed && pod.namespace.as_deref() != Some("kube-system"));
        cluster.nodes_with_pods =
            application_pods.map(|pod| pod.attributes.get_value(Node).to_owned()).collect();
        cluster
    }

    pub(super) fn list_objects(&self, kind: &str) -> impl Iterator<Item = &Object> + Clone {
        self.objects.iter().filter(move |object| object.kind == kind)
    }

    pub(super) fn list_workloads(&self) -> impl Iterator<Item = &Object> + Clone {
        self.objects.iter().filter(|object| WORKLOAD_KINDS.contains(&&*object.kind))
    }

    /// Finds the object with `kind` and `name` in the namespace of `referrer`.
    pub(super) fn find_object(&self, kind: &str, name: &str, referrer: &Object) -> Option<&Object> {
        let indexes = self.indexes_by_name.get(&(kind.to_lowercase(), name.to_owned()))?;
        indexes
            .iter()
            .map(|index| &self.objects[*index])
            .find(|object| is_same_namespace(object, referrer))
    }

    pub(super) fn find_workload(&self, name: &str, referrer: &Object) -> Option<&Object> {
        WORKLOAD_KINDS.iter().find_map(|kind| self.find_object(kind, name, referrer))
    }

    /// The pods that an object's selector matches, and the workloads whose pods it would match.
    pub(super) fn list_selected(&self, object: &Object) -> Vec<&Object> {
        let pairs = split_pairs(object.attributes.get_value(Selector));
        let candidate_indexes = pairs
            .clone()
            .map(|pair| self.indexes_by_label.get(pair).map_or(&[][..], Vec::as_slice))
            .min_by_key(|indexes| indexes.len());
        let has_all_pairs = |other: &&Object| {
            get_pod_labels(other).is_some_and(|labels| {
                pairs.clone().all(|pair| split_pairs(&labels.value).any(|label| label == pair))
            })
        };
        candidate_indexes
            .into_iter()
            .flatten()
            .map(|index| &self.objects[*index])
            .filter(|other| is_same_namespace(other, object))
            .filter(has_all_pairs)
            .collect()
    }

    /// The name of the top-level controller of a pod, a ReplicaSet or a Job.
    pub(super) fn get_workload_name<'a>(&'a self, object: &'a Object) -> &'a str {
        let Some((kind, name)) =
            object.attributes.get_value(Owner).split_once('/').filter(|(kind, _)| *kind != "Node")
        else {
            return if matches!(&*object.kind, "Pod" | "ReplicaSet") {
                strip_generated_suffix(&object.name)
            } else {
                &object.name
            };
        };
        let owner = self
            .find_object(kind, name, object)
            .and_then(|owner| owner.attributes.get_value(Owner).split_once('/'));
        match (owner, kind) {
            (Some((_, name)), _) => name,
            (None, "ReplicaSet") => {
                name.rsplit_once('-').map_or(name, |(deployment, _)| deployment)
            }
            (None, _) => name,
        }
    }

    pub fn list_pod_workloads(&self) -> HashMap<String, String> {
        self.list_objects("Pod")
            .map(|pod| (pod.name.clone(), self.get_workload_name(pod).to_owned()))
            .collect()
    }

    pub fn list_components(&self) -> BTreeSet<String> {
        let named = self
            .list_workloads()
            .chain(self.list_objects("Service"))
            .chain(self.list_objects("Node"))
            .map(|object| object.name.clone());
        named.chain(self.list_pod_workloads().into_values()).collect()
    }

    /// Whether `name` is a node that runs none of the described pods.
    pub fn is_idle_node(&self, name: &str) -> bool {
        self.nodes_with_pods.len() > 1
            && !self.nodes_with_pods.contains(name)
            && self.find_object("Node", name, &Object::default()).is_some()
    }
}

fn merge_object(known: &mut Object, other: Object) {
    known.attributes.fill_from(other.attributes);
    known.namespace = known.namespace.take().or(other.namespace);
    known.log_lines.extend(other.log_lines);
    for event in other.events {
        if known.events.iter().rev().take(50).all(|seen| seen.message != event.message) {
            known.events.push(event);
        }
    }
    if known.ports.is_empty() {
        known.ports = other.ports;
    }
    if known.quotas.is_empty() {
        known.quotas = other.quotas;
    }
}
