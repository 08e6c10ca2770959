//! Reads Kubernetes objects in the API schema: JSON, YAML and `cluster-info dump`.

use super::Attribute::*;
use super::{
    Attribute, Attributes, Condition, Container, ContainerPort, Document, Event, Fact, Object,
    Probe, Quota, Reference, ServicePort,
};
use crate::static_regex;
use crate::syntax::{Node, NodeKind, Tree, find_line_end, json, yaml};

/// If two paths map to one attribute, the first path that is present is used.
const OBJECT_PATHS: &[(&str, Attribute)] = &[
    ("metadata.labels", Labels),
    ("status.phase", Status),
    ("status.reason", Reason),
    ("status.message", Message),
    ("spec.type", Type),
    ("spec.selector.matchLabels", Selector),
    ("spec.podSelector.matchLabels", Selector),
    ("spec.template.metadata.labels", TemplateLabels),
    ("spec.replicas", DesiredReplicas),
    ("status.desiredNumberScheduled", DesiredReplicas),
    ("status.replicas", CurrentReplicas),
    ("status.currentNumberScheduled", CurrentReplicas),
    ("status.readyReplicas", ReadyReplicas),
    ("status.numberReady", ReadyReplicas),
    ("status.allocatable.cpu", AllocatableCpu),
    ("status.allocatable.memory", AllocatableMemory),
    ("spec.unschedulable", Unschedulable),
    ("spec.clusterIP", Address),
    ("status.podIP", Address),
    ("spec.storageClassName", StorageClass),
    ("spec.capacity.storage", Capacity),
    ("spec.resources.requests.storage", RequestedStorage),
    ("spec.accessModes", AccessModes),
    ("spec.claimRef.name", Claim),
];
const POD_PATHS: &[(&str, Attribute)] = &[
    ("nodeName", Node),
    ("nodeSelector", NodeSelector),
    ("serviceAccountName", ServiceAccount),
    (
        "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms",
        NodeAffinity,
    ),
];
const CONTAINER_PATHS: &[(&str, Attribute)] = &[
    ("image", Image),
    ("resources.requests.cpu", CpuRequest),
    ("resources.requests.memory", MemoryRequest),
    ("resources.limits.memory", MemoryLimit),
];
const CONTAINER_STATUS_PATHS: &[(&str, Attribute)] = &[
    ("ready", Ready),
    ("restartCount", RestartCount),
    ("state.waiting.reason", Reason),
    ("state.waiting.message", Message),
    ("state.terminated.reason", Reason),
    ("state.terminated.message", Message),
    ("state.terminated.exitCode", ExitCode),
    ("lastState.terminated.reason", LastReason),
    ("lastState.terminated.exitCode", LastExitCode),
    ("lastState.terminated.message", Message),
];

pub(super) fn parse_json(document: &Document<'_>) -> Vec<Object> {
    let (text, mut tree) = (document.text, Tree::default());
    let (mut objects, mut position) = (Vec::new(), 0);
    while position < text.len() {
        let line_end = find_line_end(text, position);
        let line = &text[position..line_end];
        if line.starts_with("==== START logs")
            && let Some([namespace, pod]) =
                static_regex!(r"of pod ([^/ ]+)/(\S+)").find_groups(line)
        {
            position =
                text[line_end..].find("==== END logs").map_or(text.len(), |index| line_end + index);
            let log_lines = document.list_last_lines(&text[line_end..position]);
            objects.push(Object {
                kind: "Pod".into(),
                name: pod.into(),
                namespace: Some(namespace.into()),
                location: document.locate(line),
                log_lines,
                ..Object::default()
            });
        } else if let Some(end) = line
            .trim_start()
            .starts_with(['{', '['])
            .then(|| json::parse_value(text, position, &mut tree))
            .flatten()
        {
            tree.list_roots().for_each(|root| add_objects(document, root, "", &mut objects));
            position = end;
        } else {
            position = line_end + 1;
        }
    }
    objects
}

pub(super) fn parse_yaml(document: &Document<'_>) -> Vec<Object> {
    let mut objects = Vec::new();
    yaml::parse_documents(document.text)
        .0
        .list_roots()
        .for_each(|root| add_objects(document, root, "", &mut objects));
    objects
}

/// `default_kind` applies to the items of a typed list such as `PodList`, which have no `kind`.
fn add_objects(
    document: &Document<'_>,
    node: Node<'_, '_>,
    default_kind: &str,
    objects: &mut Vec<Object>,
) {
    let kind = node.find_text("kind").unwrap_or(default_kind);
    match node.find("items").or(Some(node).filter(|node| node.get_kind() == NodeKind::List)) {
        Some(items) => items
            .list_children()
            .filter(|item| item.get_kind() == NodeKind::Map)
            .for_each(|item| add_objects(document, item, kind.trim_suffix("List"), objects)),
        None => objects.extend(parse_object(document, node, kind)),
    }
}

fn create_fact(document: &Document<'_>, node: Node<'_, '_>) -> Fact {
    let describe_child = |child: Node<'_, '_>| match (node.get_kind(), child.get_kind()) {
        (NodeKind::Map, _) => format!("{}={}", child.get_key(), child.get_text()),
        (_, NodeKind::Map) => child
            .list_subtree()
            .filter(|leaf| leaf.get_kind() == NodeKind::String)
            .map(|leaf| leaf.get_text().to_string())
            .collect::<Vec<_>>()
            .join(" "),
        _ => child.get_text().to_string(),
    };
    let value = match node.get_kind() {
        NodeKind::Map | NodeKind::List => {
            node.list_children().map(describe_child).collect::<Vec<_>>().join(",")
        }
        _ => node.get_text().to_string(),
    };
    Fact { value, location: document.locate_range(node.get_range()) }
}

fn set_attributes(
    document: &Document<'_>,
    node: Node<'_, '_>,
    paths: &[(&str, Attribute)],
    attributes: &mut Attributes,
) {
    for (path, attribute) in paths {
        if let Some(value) = node.find(path) {
            attributes.set(*attribute, create_fact(document, value));
        }
    }
}

fn get_text(node: Node<'_, '_>, path: &str) -> String {
    node.find_text(path).unwrap_or("").to_owned()
}

fn parse_object(document: &Document<'_>, node: Node<'_, '_>, kind: &str) -> Option<Object> {
    let locate = |node: Node<'_, '_>| document.locate_range(node.get_range());
    let name = node.find("metadata.name").or(node.find("involvedObject.name"))?;
    let namespace = node.find_text("metadata.namespace").map(str::to_owned);
    let mut object = Object {
        kind: kind.into(),
        name: name.get_text().to_string(),
        namespace,
        location: locate(name),
        is_detailed: true,
        ..Object::default()
    };
    let subject = node.find("involvedObject").or(node.find("regarding"));
    if let Some(owner) = subject.or(node.list_at("metadata.ownerReferences").next()) {
        object.attributes.set(
            Owner,
            Fact {
                value: format!("{}/{}", get_text(owner, "kind"), get_text(owner, "name")),
                location: locate(owner),
            },
        );
    }
    set_attributes(document, node, OBJECT_PATHS, &mut object.attributes);
    for condition in node.list_at("status.conditions") {
        let detail =
            format!("{} {}", get_text(condition, "reason"), get_text(condition, "message"))
                .trim()
                .to_owned();
        let location = locate(condition.find("message").unwrap_or(condition));
        object.conditions.push(Condition {
            kind: get_text(condition, "type"),
            status: get_text(condition, "status"),
            detail,
            location,
        });
    }
    match kind {
        "Event" => {
            let message = node.find("message").or(node.find("note"))?;
            let time = ["firstTimestamp", "eventTime", "lastTimestamp"]
                .into_iter()
                .find_map(|key| document.parse_time(node.find_text(key)?));
            let count = node
                .find_text("count")
                .or(node.find_text("series.count"))
                .and_then(|count| count.parse().ok())
                .unwrap_or(1);
            object.events.push(Event {
                reason: get_text(node, "reason"),
                message: message.get_text().to_string(),
                count,
                time,
                location: locate(message),
            });
        }
        "Service" => {
            set_attributes(document, node, &[("spec.selector", Selector)], &mut object.attributes);
            for port in node.list_at("spec.ports") {
                let target = port
                    .find("targetPort")
                    .or(port.find("port"))
                    .map(|target| create_fact(document, target));
                object.ports.push(ServicePort {
                    is_unresolved: false,
                    number: get_text(port, "port"),
                    protocol: port.find_text("protocol").unwrap_or("TCP").into(),
                    target,
                    location: locate(port),
                });
            }
        }
        "ResourceQuota" => {
            for hard in node.list_at("status.hard") {
                let used =
                    node.find("status.used").and_then(|used| used.find_child(hard.get_key()));
                let (resource, used) = (
                    hard.get_key().to_string(),
                    used.map_or_default(|used| used.get_text().to_string()),
                );
                object.quotas.push(Quota {
                    resource,
                    used,
                    hard: hard.get_text().to_string(),
                    location: locate(hard),
                });
            }
        }
        "Ingress" => {
            let backends = node.list_subtree().filter_map(|node| node.find("service.name"));
            object.references.extend(
                backends
                    .map(|name| Reference { kind: "Service", name: create_fact(document, name) }),
            );
        }
        "NetworkPolicy" => {
            for direction in node.list_at("spec.policyTypes").filter(|direction| {
                node.list_at(&format!("spec.{}", direction.get_text().to_lowercase()))
                    .next()
                    .is_none()
            }) {
                object.attributes.set(DeniedTraffic, create_fact(document, direction));
            }
        }
        _ => add_pod_spec(document, node, &mut object),
    }
    Some(object)
}

fn add_pod_spec(document: &Document<'_>, node: Node<'_, '_>, object: &mut Object) {
    let Some(spec) = ["spec.template.spec", "spec.jobTemplate.spec.template.spec", "spec"]
        .into_iter()
        .find_map(|path| node.find(path))
    else {
        return;
    };
    set_attributes(document, spec, POD_PATHS, &mut object.attributes);
    let claims =
        spec.list_at("volumes").filter_map(|volume| volume.find("persistentVolumeClaim.claimName"));
    object.references.extend(claims.map(|name| Reference {
        kind: "PersistentVolumeClaim",
        name: create_fact(document, name),
    }));
    for (key, status_path) in [
        ("initContainers", "status.initContainerStatuses"),
        ("containers", "status.containerStatuses"),
    ] {
        for container_spec in spec.list_at(key) {
            let mut container = parse_container(document, container_spec);
            container.is_init = key == "initContainers";
            for status in node
                .list_at(status_path)
                .filter(|status| status.find_text("name") == Some(&container.name))
            {
                set_attributes(document, status, CONTAINER_STATUS_PATHS, &mut container.attributes);
                for state in status.list_at("state") {
                    container.attributes.set(
                        Status,
                        Fact {
                            value: state.get_key().to_lowercase(),
                            location: document.locate_range(state.get_range()),
                        },
                    );
                }
            }
            object.containers.push(container);
        }
    }
}

fn parse_container(document: &Document<'_>, spec: Node<'_, '_>) -> Container {
    let mut container = Container { name: get_text(spec, "name"), ..Container::default() };
    set_attributes(document, spec, CONTAINER_PATHS, &mut container.attributes);
    for port in spec.list_at("ports") {
        let Some(Fact { value: number, location }) =
            port.find("containerPort").map(|number| create_fact(document, number))
        else {
            continue;
        };
        container.ports.push(ContainerPort {
            name: Some(get_text(port, "name")),
            number,
            protocol: port.find_text("protocol").unwrap_or("TCP").into(),
            location,
        });
    }
    for kind in ["liveness", "readiness", "startup"] {
        let Some(probe) = spec.find(&format!("{kind}Probe")) else { continue };
        let get_number = |key, default| {
            probe.find_text(key).and_then(|number| number.parse().ok()).unwrap_or(default)
        };
        container.probes.push(Probe {
            kind: kind.to_owned(),
            port: probe
                .list_children()
                .find_map(|handler| handler.find_text("port"))
                .map(str::to_owned),
            initial_delay_seconds: get_number("initialDelaySeconds", 0),
            period_seconds: get_number("periodSeconds", 10),
            failure_threshold: get_number("failureThreshold", 3),
            location: document.locate_range(probe.get_range()),
        });
    }
    let variables = spec.list_at("env").filter_map(|variable| {
        Some((get_text(variable, "name"), create_fact(document, variable.find("value")?)))
    });
    container.variables.extend(variables);
    container
}
