//! One model of cluster state, parsed from JSON, YAML, or the output of kubectl or systemctl.

mod api;
mod describe;
mod get;
mod systemctl;

use std::collections::BTreeMap;
use std::ops::Range;

use crate::format::{ClusterSyntax, Format};
use crate::time::{Calendar, parse_cell};
use crate::{Error, Location, Source, Timestamp};

/// A value with its source location.
#[derive(Debug, Clone)]
pub struct Fact {
    /// The value as text.
    pub value: String,
    /// The line or lines that contain `value`.
    pub location: Location,
}

/// A scalar property of an object or a container. Maps are written as `key=value,key=value`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is named after its Kubernetes field")]
pub enum Attribute {
    Labels,
    /// The controller, or an event's object, as `Kind/name`.
    Owner,
    /// A phase, a container's state, a unit's active state, or kubectl's STATUS column.
    Status,
    Reason,
    Message,
    Type,
    Node,
    NodeSelector,
    NodeAffinity,
    ServiceAccount,
    Selector,
    TemplateLabels,
    DesiredReplicas,
    CurrentReplicas,
    ReadyReplicas,
    /// `true` or `false` for a container, and `1/2` in kubectl's READY column.
    Ready,
    RestartCount,
    ExitCode,
    LastReason,
    LastExitCode,
    Image,
    CpuRequest,
    MemoryRequest,
    MemoryLimit,
    AllocatableCpu,
    AllocatableMemory,
    Unschedulable,
    Address,
    StorageClass,
    Capacity,
    RequestedStorage,
    AccessModes,
    Claim,
    /// The traffic directions that a NetworkPolicy denies entirely.
    DeniedTraffic,
}

/// The known scalar properties of an object or a container.
#[derive(Debug, Clone, Default)]
pub struct Attributes(BTreeMap<Attribute, Fact>);

impl Attributes {
    /// Returns the value and the location of `attribute`.
    pub fn get(&self, attribute: Attribute) -> Option<&Fact> {
        self.0.get(&attribute)
    }

    /// Returns the value of `attribute`, or an empty string if it is unknown.
    pub fn get_value(&self, attribute: Attribute) -> &str {
        self.get(attribute).map_or("", |fact| &fact.value)
    }

    /// Parses the leading integer in the value of `attribute`.
    pub fn get_number(&self, attribute: Attribute) -> Option<u64> {
        self.get_value(attribute)
            .split(|character: char| !character.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    }

    /// Adds the attributes that only `other` has.
    pub fn fill_from(&mut self, other: Self) {
        other.0.into_iter().for_each(|(attribute, fact)| self.set(attribute, fact));
    }

    /// Sets `attribute` unless it is already set. kubectl's placeholders, such as `<none>`, are
    /// ignored.
    fn set(&mut self, attribute: Attribute, fact: Fact) {
        if !matches!(&*fact.value, "" | "<none>" | "<unset>" | "<nil>" | "<unknown>") {
            self.0.entry(attribute).or_insert(fact);
        }
    }
}

/// A Kubernetes object, or a systemd unit with the kind `Unit`.
#[derive(Debug, Clone, Default)]
#[expect(missing_docs, reason = "most fields are named after their Kubernetes fields")]
pub struct Object {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub location: Location,
    /// Whether the object has all its fields, unlike a row of `kubectl get`. If so, a missing
    /// attribute is absent in the cluster too.
    pub is_detailed: bool,
    pub attributes: Attributes,
    pub conditions: Vec<Condition>,
    pub events: Vec<Event>,
    /// A pod's containers, or those of a workload's template.
    pub containers: Vec<Container>,
    pub ports: Vec<ServicePort>,
    pub quotas: Vec<Quota>,
    /// The claims that a pod mounts, or the Services behind an Ingress.
    pub references: Vec<Reference>,
    /// The last lines of the object's log, if the source includes them.
    pub log_lines: Vec<Fact>,
}

/// A status condition.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "each field is named after its Kubernetes field")]
pub struct Condition {
    pub kind: String,
    pub status: String,
    /// The condition's reason and message.
    pub detail: String,
    pub location: Location,
}

/// An event about an object.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "each field is named after its Kubernetes field")]
pub struct Event {
    pub reason: String,
    pub message: String,
    pub count: u64,
    pub time: Option<Timestamp>,
    pub location: Location,
}

/// A container's specification and status.
#[derive(Debug, Clone, Default)]
#[expect(missing_docs, reason = "each field is named after its Kubernetes field")]
pub struct Container {
    pub name: String,
    pub is_init: bool,
    pub attributes: Attributes,
    pub ports: Vec<ContainerPort>,
    pub probes: Vec<Probe>,
    /// Environment variables that have literal values.
    pub variables: Vec<(String, Fact)>,
}

/// A port that a container declares.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "each field is named after its Kubernetes field")]
pub struct ContainerPort {
    /// The port name: empty if the port is unnamed, and `None` if the source omits names.
    pub name: Option<String>,
    pub number: String,
    pub protocol: String,
    pub location: Location,
}

/// A liveness, readiness or startup probe.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "each field is named after its Kubernetes field")]
pub struct Probe {
    /// `liveness`, `readiness` or `startup`.
    pub kind: String,
    pub port: Option<String>,
    pub initial_delay_seconds: u64,
    pub period_seconds: u64,
    pub failure_threshold: u64,
    pub location: Location,
}

/// A port of a Service.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "each field is named after its Kubernetes field")]
pub struct ServicePort {
    pub number: String,
    pub protocol: String,
    pub target: Option<Fact>,
    /// Whether the endpoints have addresses but no port, as when `target` names no container port.
    pub is_unresolved: bool,
    pub location: Location,
}

/// One resource of a ResourceQuota.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "each field is named after its Kubernetes field")]
pub struct Quota {
    pub resource: String,
    pub used: String,
    pub hard: String,
    pub location: Location,
}

/// The name of another object.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "each field is named after its Kubernetes field")]
pub struct Reference {
    pub kind: &'static str,
    pub name: Fact,
}

/// The maximum number of log lines that are kept for one object.
const MAX_LOG_LINE_COUNT: usize = 40;

/// The text being parsed, with the newline offsets that map a range to a location.
struct Document<'a> {
    text: &'a str,
    source_id: u32,
    newline_offsets: Vec<usize>,
    calendar: &'a Calendar,
}

impl Document<'_> {
    fn locate_range(&self, range: Range<usize>) -> Location {
        let line = 1 + self.newline_offsets.partition_point(|offset| *offset < range.start) as u64;
        Location {
            source_id: self.source_id,
            line,
            start: range.start as u32,
            end: range.end as u32,
        }
    }

    /// The location of `part`, which is a slice of the text.
    fn locate(&self, part: &str) -> Location {
        self.locate_range(self.text.substr_range(part).map_or(0..0, Into::into))
    }

    fn create_fact(&self, value: impl Into<String>, source_text: &str) -> Fact {
        Fact { value: value.into(), location: self.locate(source_text) }
    }

    fn parse_time(&self, text: &str) -> Option<Timestamp> {
        self.calendar.resolve(&parse_cell(text)?.1)
    }

    /// The last non-empty lines of `log`, which is a slice of the text.
    fn list_last_lines(&self, log: &str) -> Vec<Fact> {
        let lines =
            log.lines().rev().filter(|line| !line.trim().is_empty()).take(MAX_LOG_LINE_COUNT);
        let mut facts: Vec<_> = lines.map(|line| self.create_fact(line, line)).collect();
        facts.reverse();
        facts
    }
}

impl Source {
    /// Reads the Kubernetes objects or systemd units. Empty unless the source is cluster state.
    pub fn read_objects(&self) -> Result<Vec<Object>, Error> {
        let (Format::Cluster(syntax), Some(chunk)) = (&self.format, self.text.chunks.first())
        else {
            return Ok(Vec::new());
        };
        let mut buffer = Vec::new();
        let text = self.read_chunk(chunk, &mut buffer)?;
        let newline_offsets = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let document =
            Document { text, source_id: self.origin.id, newline_offsets, calendar: &self.calendar };
        Ok(match syntax {
            ClusterSyntax::Json => api::parse_json(&document),
            ClusterSyntax::Yaml => api::parse_yaml(&document),
            ClusterSyntax::Kubectl | ClusterSyntax::Systemctl => {
                [describe::parse(&document), get::parse(&document), systemctl::parse(&document)]
                    .concat()
            }
        })
    }
}
