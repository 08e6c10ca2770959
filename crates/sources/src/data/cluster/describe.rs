//! Reads the output of `kubectl describe`, which names no kind and nests by indentation.

use super::Attribute::*;
use super::{
    Attribute, Attributes, Condition, Container, ContainerPort, Document, Event, Fact, Object,
    Probe, Quota, Reference, ServicePort,
};
use crate::static_regex;

/// The first key in this list that an object has determines the object's kind.
const KINDS_BY_KEY: &[(&str, &str)] = &[
    ("Roles", "Node"),
    ("Containers", "Pod"),
    ("StrategyType", "Deployment"),
    ("Desired Number of Nodes Scheduled", "DaemonSet"),
    ("Update Strategy", "StatefulSet"),
    ("Schedule", "CronJob"),
    ("Parallelism", "Job"),
    ("Pod Template", "ReplicaSet"),
    ("Session Affinity", "Service"),
    ("TargetPort", "Service"),
    ("Subsets", "Endpoints"),
    ("IsDefaultClass", "StorageClass"),
    ("Reclaim Policy", "PersistentVolume"),
    ("Used By", "PersistentVolumeClaim"),
    ("Mounted By", "PersistentVolumeClaim"),
    ("Image pull secrets", "ServiceAccount"),
    ("Ingress Class", "Ingress"),
    ("Default backend", "Ingress"),
    ("Min replicas", "HorizontalPodAutoscaler"),
    ("Created on", "NetworkPolicy"),
];
const OBJECT_KEYS: &[(&str, Attribute)] = &[
    ("Labels", Labels),
    ("Controlled By", Owner),
    ("Status", Status),
    ("Reason", Reason),
    ("Message", Message),
    ("Type", Type),
    ("Selector", Selector),
    ("Unschedulable", Unschedulable),
    ("IP", Address),
    ("StorageClass", StorageClass),
    ("Capacity", Capacity),
    ("Access Modes", AccessModes),
    ("Claim", Claim),
    ("Desired Number of Nodes Scheduled", DesiredReplicas),
    ("Current Number of Nodes Scheduled", CurrentReplicas),
    ("Number of Nodes Scheduled with Available Pods", ReadyReplicas),
];
const POD_KEYS: &[(&str, Attribute)] =
    &[("Node-Selectors", NodeSelector), ("Service Account", ServiceAccount)];

/// A line, and the lines indented below it.
#[derive(Clone, Copy)]
struct Block<'l, 'a> {
    line: &'a str,
    body: &'l [&'a str],
}

fn measure_indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn list_blocks<'l, 'a>(mut lines: &'l [&'a str]) -> impl Iterator<Item = Block<'l, 'a>> {
    std::iter::from_fn(move || {
        let (line, rest) = lines.split_first()?;
        let body;
        (body, lines) = rest.split_at(
            rest.iter().take_while(|other| measure_indent(other) > measure_indent(line)).count(),
        );
        Some(Block { line, body })
    })
}

impl<'l, 'a> Block<'l, 'a> {
    fn split(self) -> (&'a str, &'a str) {
        let (key, value) = self.line.split_once(':').unwrap_or((self.line, ""));
        (key.trim(), value.trim())
    }

    fn find(self, key: &str) -> Option<Self> {
        list_blocks(self.body).find(|child| child.split().0 == key)
    }

    fn list_at(self, key: &str) -> impl Iterator<Item = Self> + use<'l, 'a> {
        list_blocks(self.find(key).map_or(&[], |block| block.body))
    }

    /// Returns the block's value, joined with the remaining items of a list such as `Labels`.
    fn to_fact(self, document: &Document<'_>) -> Fact {
        let items = self.body.iter().map(|line| line.trim()).filter(|item| !item.contains(": "));
        document.create_fact(
            [self.split().1].into_iter().chain(items).collect::<Vec<_>>().join(","),
            self.line,
        )
    }

    fn set_attributes(
        self,
        document: &Document<'_>,
        keys: &[(&str, Attribute)],
        attributes: &mut Attributes,
    ) {
        for (key, attribute) in keys {
            if let Some(block) = self.find(key) {
                attributes.set(*attribute, block.to_fact(document));
            }
        }
    }
}

pub(super) fn parse(document: &Document<'_>) -> Vec<Object> {
    let lines: Vec<_> = document.text.lines().filter(|line| !line.trim().is_empty()).collect();
    let sections = lines
        .chunk_by(|_, next| !next.starts_with("Name: "))
        .filter(|section| section[0].starts_with("Name: "));
    sections.filter_map(|body| parse_object(document, Block { line: body[0], body })).collect()
}

fn parse_object(document: &Document<'_>, root: Block<'_, '_>) -> Option<Object> {
    let quota_header_index =
        root.body.iter().position(|line| line.starts_with("Resource ") && line.ends_with(" Hard"));
    let kind = KINDS_BY_KEY.iter().find(|(key, _)| root.find(key).is_some()).map(|(_, kind)| *kind);
    let kind = quota_header_index
        .map(|_| "ResourceQuota")
        .or(kind)
        .or(root.find("Kind").map(|block| block.split().1))?;
    let namespace = root.find("Namespace").map(|block| block.split().1.to_owned());
    let mut object = Object {
        kind: kind.into(),
        name: root.split().1.into(),
        namespace,
        location: document.locate(root.line),
        is_detailed: true,
        ..Object::default()
    };
    root.set_attributes(document, OBJECT_KEYS, &mut object.attributes);
    for line in quota_header_index.map_or(&[][..], |index| &root.body[index + 1..]) {
        if let Some([resource, used, hard]) =
            static_regex!(r"^([a-z]\S*) +(\S+) +(\S+)\s*$").find_groups(line)
        {
            object.quotas.push(Quota {
                resource: resource.into(),
                used: used.into(),
                hard: hard.into(),
                location: document.locate(line),
            });
        }
    }
    for block in list_blocks(root.body) {
        add_section(document, block, &mut object);
    }
    let template = root.find("Pod Template");
    template.into_iter().for_each(|template| {
        template.set_attributes(document, &[("Labels", TemplateLabels)], &mut object.attributes)
    });
    let pod = template.unwrap_or(root);
    pod.set_attributes(document, POD_KEYS, &mut object.attributes);
    for key in ["Init Containers", "Containers"] {
        object.containers.extend(pod.list_at(key).map(|block| Container {
            is_init: key != "Containers",
            ..parse_container(document, block)
        }));
    }
    let claims = pod.list_at("Volumes").filter_map(|volume| volume.find("ClaimName"));
    object.references.extend(
        claims.map(|claim| Reference {
            kind: "PersistentVolumeClaim",
            name: claim.to_fact(document),
        }),
    );
    Some(object)
}

fn add_section(document: &Document<'_>, block: Block<'_, '_>, object: &mut Object) {
    let ((key, value), location) = (block.split(), document.locate(block.line));
    let mut set = |attribute, value: &str, line| {
        object.attributes.set(attribute, document.create_fact(value, line))
    };
    match key {
        "Node" => set(Node, value.split('/').next().unwrap_or(value), block.line),
        "Replicas" => {
            for part in value.split(['|', '/']) {
                match part.trim().split_once(' ') {
                    Some((count, "desired")) => set(DesiredReplicas, count, block.line),
                    Some((count, "total" | "current")) => set(CurrentReplicas, count, block.line),
                    Some((count, "available")) => set(ReadyReplicas, count, block.line),
                    _ => {}
                }
            }
        }
        "Allocatable" => block.set_attributes(
            document,
            &[("cpu", AllocatableCpu), ("memory", AllocatableMemory)],
            &mut object.attributes,
        ),
        "Port" => {
            if let Some([number, protocol]) = static_regex!(r"(\d+)/(\w+)$").find_groups(value) {
                object.ports.push(ServicePort {
                    is_unresolved: false,
                    number: number.into(),
                    protocol: protocol.into(),
                    target: None,
                    location,
                });
            }
        }
        "TargetPort" if let Some(port) = object.ports.last_mut() => {
            port.target =
                Some(document.create_fact(value.split('/').next().unwrap_or(value), block.line))
        }
        "Endpoints" if let Some(port) = object.ports.last_mut() => {
            port.is_unresolved = value.contains('.') && !value.contains(':')
        }
        "Rules" => {
            for line in block.body {
                let name = static_regex!(r" ([a-z][\w-]*):[\w-]+ +\(").find_group(line);
                object.references.extend(name.map(|name| Reference {
                    kind: "Service",
                    name: document.create_fact(name, line),
                }));
            }
        }
        "Spec" => {
            for [heading, line] in block.body.array_windows() {
                if let Some(selector) = heading
                    .trim()
                    .strip_prefix("PodSelector:")
                    .filter(|selector| selector.contains('='))
                {
                    set(Selector, selector.trim(), heading);
                } else if line.trim().starts_with("<none> (Selected pods are isolated") {
                    set(
                        DeniedTraffic,
                        if heading.contains("ingress") { "Ingress" } else { "Egress" },
                        line,
                    );
                }
            }
        }
        "Conditions" => {
            for line in block.body {
                let pattern = static_regex!(
                    r"^\s*(\w+) +(True|False|Unknown)\b(?: +\w{3}, [^+-]+[+-]\d{4})* *(.*)"
                );
                let condition = pattern.find_groups(line).map(|[kind, status, detail]| Condition {
                    kind: kind.into(),
                    status: status.into(),
                    detail: crate::collapse_whitespace(detail),
                    location: document.locate(line),
                });
                object.conditions.extend(condition);
            }
        }
        "Events" => {
            for line in block.body {
                let pattern = static_regex!(
                    r"^\s*(?:Normal|Warning) +(\S+) +\S+(?: \(x(\d+) over \S+\))? +\S+(?: \S+)?  +(.*)"
                );
                let event = pattern.find_groups(line).map(|[reason, count, message]| Event {
                    reason: reason.into(),
                    message: message.into(),
                    count: count.parse().unwrap_or(1),
                    time: None,
                    location: document.locate(line),
                });
                object.events.extend(event);
            }
        }
        _ => {}
    }
}

fn parse_container(document: &Document<'_>, root: Block<'_, '_>) -> Container {
    let mut container = Container { name: root.split().0.into(), ..Container::default() };
    let attributes = &mut container.attributes;
    root.set_attributes(document, &[("Image", Image), ("Restart Count", RestartCount)], attributes);
    for block in list_blocks(root.body) {
        let ((key, value), location) = (block.split(), document.locate(block.line));
        match key {
            "Ready" => {
                attributes.set(Ready, document.create_fact(value.to_lowercase(), block.line))
            }
            "State" => {
                attributes.set(Status, document.create_fact(value.to_lowercase(), block.line));
                block.set_attributes(
                    document,
                    &[("Reason", Reason), ("Message", Message), ("Exit Code", ExitCode)],
                    attributes,
                );
            }
            "Last State" => block.set_attributes(
                document,
                &[("Reason", LastReason), ("Message", Message), ("Exit Code", LastExitCode)],
                attributes,
            ),
            "Limits" => block.set_attributes(document, &[("memory", MemoryLimit)], attributes),
            "Requests" => block.set_attributes(
                document,
                &[("cpu", CpuRequest), ("memory", MemoryRequest)],
                attributes,
            ),
            "Port" | "Ports" => {
                for [number, protocol, name] in value.split(',').filter_map(|port| {
                    static_regex!(r"(\d+)/(\w+)(?: \((.+)\))?").find_groups(port)
                }) {
                    container.ports.push(ContainerPort {
                        name: (!name.is_empty()).then(|| name.into()),
                        number: number.into(),
                        protocol: protocol.into(),
                        location,
                    });
                }
            }
            "Liveness" | "Readiness" | "Startup" => {
                let timing = static_regex!(r"delay=(\d+)s .*period=(\d+)s .*#failure=(\d+)")
                    .find_groups(value)
                    .unwrap_or(["0", "10", "3"]);
                let [initial_delay_seconds, period_seconds, failure_threshold] =
                    timing.map(|number| number.parse().unwrap_or(0));
                let port = static_regex!(r"^(?:http-get \w+://|tcp-socket |grpc )[^:\s]*:([\w-]+)")
                    .find_group(value)
                    .map(str::to_owned);
                container.probes.push(Probe {
                    kind: key.to_lowercase(),
                    port,
                    initial_delay_seconds,
                    period_seconds,
                    failure_threshold,
                    location,
                });
            }
            "Environment" => {
                let literals = list_blocks(block.body)
                    .filter(|variable| !variable.split().1.starts_with(['<', '(']));
                container.variables.extend(literals.map(|variable| {
                    (
                        variable.split().0.to_owned(),
                        document.create_fact(variable.split().1, variable.line),
                    )
                }));
            }
            _ => {}
        }
    }
    container
}
