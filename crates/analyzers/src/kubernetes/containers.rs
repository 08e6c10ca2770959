//! Explains why a scheduled pod does not run: images, mounts, memory, probes and crashes.

use blackboard_sources::Attribute::{
    ExitCode, Image, LastExitCode, LastReason, MemoryLimit, Message, Node, Ready, Reason,
    RestartCount, Status,
};
use blackboard_sources::{
    Container, Event, Location, Object, Probe, Severity, find_failure_word, static_regex,
};

use super::cluster::{find_event, is_pod_healthy};
use super::{Cluster, create_fault_finding, get_attribute_location};
use crate::finding::abbreviate_message;
use crate::logs::{LogSet, classify_failure};
use crate::{Category, Finding, Role};

struct Pod<'a> {
    object: &'a Object,
    workload: &'a str,
    logs: &'a LogSet,
}

/// Checks in priority order. Only the first finding for a pod is reported.
const POD_CHECKS: &[fn(&Pod<'_>) -> Option<Finding>] =
    &[check_image, check_memory, check_start, check_probes, check_crash, check_readiness];

pub(super) fn check_containers(cluster: &Cluster, logs: &LogSet) -> Vec<Finding> {
    let needs_check = |pod: &&Object| {
        let has_restarted = pod
            .containers
            .iter()
            .any(|container| container.attributes.get_number(RestartCount) > Some(0));
        let is_unscheduled =
            pod.attributes.get(Node).is_none() && pod.attributes.get_value(Status) == "Pending";
        !is_unscheduled && (!is_pod_healthy(pod) || has_restarted)
    };
    let check_pod = |object: &Object| {
        let pod = Pod { object, workload: cluster.get_workload_name(object), logs };
        Some(
            POD_CHECKS
                .iter()
                .find_map(|check| check(&pod))?
                .with_dependency(object.attributes.get(Node).map(|node| &node.value)),
        )
    };
    cluster.list_objects("Pod").filter(needs_check).filter_map(check_pod).collect()
}

impl Pod<'_> {
    /// Finds a pod or container state that is one of `reasons`. Returns the location of the state,
    /// and the container if there is one.
    fn find_state(&self, reasons: &[&str]) -> Option<(Location, Option<&Container>)> {
        let is_listed =
            |fact: &&blackboard_sources::Fact| reasons.contains(&fact.value.trim_prefix("Init:"));
        let container_state = self.object.containers.iter().find_map(|container| {
            Some((container.attributes.get(Reason).filter(is_listed)?.location, Some(container)))
        });
        container_state.or_else(|| {
            [Status, Reason].into_iter().find_map(|attribute| {
                Some((self.object.attributes.get(attribute).filter(is_listed)?.location, None))
            })
        })
    }

    fn find_event_by_message(&self, substring: &str) -> Option<&Event> {
        self.object.events.iter().rfind(|event| event.message.contains(substring))
    }
}

fn check_image(pod: &Pod<'_>) -> Option<Finding> {
    const CAUSES: [(&str, &str); 6] = [
        (
            r"no such host|server misbehaving|name resolution|lookup \S+.*timeout",
            "DNS cannot resolve its registry's host",
        ),
        (r"toomanyrequests|rate limit", "the registry rate-limits the pull"),
        (r"x509|certificate", "the registry's TLS certificate is not trusted"),
        (
            r"not found|manifest unknown|NotFound|no match for platform",
            "the image reference does not exist in the registry",
        ),
        (
            r"authoriz|401|403|denied|authentication|credentials",
            "the registry refuses authorization, so its image pull secret is missing or wrong",
        ),
        (r"timeout|connection refused|unreachable", "the registry cannot be reached"),
    ];
    let event = pod
        .find_event_by_message("Failed to pull image")
        .or(pod.find_event_by_message("image name"));
    let state = pod.find_state(&[
        "ErrImagePull",
        "ImagePullBackOff",
        "InvalidImageName",
        "ErrImageNeverPull",
    ]);
    let (location, container) = state.or(event
        .filter(|_| pod.object.attributes.get(Status).is_none())
        .map(|event| (event.location, None)))?;
    let image = container.and_then(|container| container.attributes.get(Image));
    let detail = event.map_or(
        container.map_or("", |container| container.attributes.get_value(Message)),
        |event| &event.message,
    );
    let detail = image.map_or(detail.to_owned(), |image| detail.replace(&image.value, ""));
    let cause = CAUSES
        .iter()
        .find(|(pattern, _)| blackboard_sources::TextRegex::compile(pattern).is_match(&detail))
        .map_or_default(|(_, cause)| format!(": {cause}"));
    let statement = format!(
        "{} cannot pull its image{}{cause}.",
        pod.workload,
        image.map_or_default(|image| format!(" {}", image.value))
    );
    let finding = create_fault_finding("image pulls", pod.workload, 0.95, statement)
        .with_quotes([location])
        .with_quotes(image.map(|image| image.location));
    Some(event.into_iter().fold(finding, Finding::with_event))
}

fn check_memory(pod: &Pod<'_>) -> Option<Finding> {
    let killed = pod.object.containers.iter().find_map(|container| {
        let reason = [Reason, LastReason]
            .into_iter()
            .filter_map(|attribute| container.attributes.get(attribute))
            .find(|reason| reason.value == "OOMKilled")?;
        Some((reason.location, Some(container)))
    });
    let event = pod.find_event_by_message("OOM-killed").filter(|_| !is_pod_healthy(pod.object));
    let (location, container) =
        killed.or(pod.find_state(&["OOMKilled"])).or(event.map(|event| (event.location, None)))?;
    let limit = container
        .or(pod.object.containers.iter().find(|container| !container.is_init))
        .and_then(|container| container.attributes.get(MemoryLimit));
    let statement = format!(
        "{} runs out of memory and is OOM-killed{}.",
        pod.workload,
        limit.map_or_default(|limit| format!(", at its limit of {}", limit.value))
    );
    let finding = create_fault_finding(
        "container states",
        pod.workload,
        if is_pod_healthy(pod.object) { 0.75 } else { 0.95 },
        statement,
    );
    Some(
        finding
            .with_role_and_category(Role::Fault, Category::Memory)
            .with_quotes([location])
            .with_quotes(limit.map(|limit| limit.location)),
    )
}

/// Reports failures before a container starts: secrets, mounts, command, sandbox and eviction.
fn check_start(pod: &Pod<'_>) -> Option<Finding> {
    let workload = pod.workload;
    if let Some((location, _)) = pod.find_state(&["Evicted"]) {
        let statement = format!(
            "A pod of {workload} was evicted: \"{}\".",
            abbreviate_message(pod.object.attributes.get_value(Message), 160)
        );
        return Some(
            create_fault_finding("container states", workload, 0.7, statement)
                .with_quotes([location])
                .with_quotes(get_attribute_location(pod.object, Message)),
        );
    }
    let has_start_error = |container: &&Container| {
        matches!(container.attributes.get_value(LastReason), "StartError" | "ContainerCannotRun")
    };
    let state = pod.find_state(&[
        "CreateContainerConfigError",
        "CreateContainerError",
        "RunContainerError",
        "StartError",
    ]);
    let state = state.or_else(|| {
        pod.object.containers.iter().find(has_start_error).and_then(|container| {
            Some((container.attributes.get(LastReason)?.location, Some(container)))
        })
    });
    let is_starting =
        matches!(pod.object.attributes.get_value(Status), "Pending" | "ContainerCreating" | "");
    let event = match state {
        Some(_) => find_event(pod.object, &["Failed"]),
        None => {
            let event = find_event(pod.object, &["FailedAttachVolume"]).or(find_event(
                pod.object,
                &["FailedMount", "FailedCreatePodSandBox", "NetworkNotReady"],
            ));
            Some(event.filter(|_| is_starting && find_event(pod.object, &["Started"]).is_none())?)
        }
    };
    let message = event.map_or(
        state
            .and_then(|(_, container)| container)
            .map_or("", |container| container.attributes.get_value(Message)),
        |event| &event.message,
    );
    let cause =
        match static_regex!(r#"(secret|configmap)s? "([^"]+)" not found"#).find_groups(message) {
            Some([kind, name]) => format!(", because the {kind} {name} does not exist"),
            None if message.is_empty() => String::new(),
            None => format!(": \"{}\"", abbreviate_message(message, 220)),
        };
    let finding = create_fault_finding(
        "container states",
        workload,
        0.92,
        format!("{workload} cannot start its container{cause}."),
    )
    .with_quotes(state.map(|(location, _)| location));
    Some(event.into_iter().fold(finding, Finding::with_event))
}

fn check_probes(pod: &Pod<'_>) -> Option<Finding> {
    let probes = pod
        .object
        .containers
        .iter()
        .flat_map(|container| container.probes.iter().map(move |probe| (container, probe)));
    probes
        .filter_map(|(container, probe)| check_probe(pod, container, probe))
        .reduce(|best, next| if next.confidence > best.confidence { next } else { best })
}

fn check_probe(pod: &Pod<'_>, container: &Container, probe: &Probe) -> Option<Finding> {
    let kind = &*probe.kind;
    let is_failure = |event: &&Event| {
        event.reason == "Unhealthy"
            && event.message.get(..kind.len()).is_some_and(|start| start.eq_ignore_ascii_case(kind))
    };
    let failures: Vec<_> = pod.object.events.iter().filter(is_failure).collect();
    let is_killed = pod
        .find_event_by_message(&format!("Container {} failed {kind} probe", container.name))
        .is_some();
    // SIGKILL and SIGTERM from the kubelet produce these exit codes.
    let was_signalled = matches!(container.attributes.get_value(LastExitCode), "137" | "143");
    let is_failing = match kind {
        "readiness" => {
            container.attributes.get_value(Ready) == "false"
                && container.attributes.get_value(Status) == "running"
        }
        _ => {
            container.attributes.get_number(RestartCount) > Some(0)
                && (is_killed || !failures.is_empty() || was_signalled)
        }
    };
    let (event, failure_count) =
        (failures.last().copied(), failures.iter().map(|event| event.count).sum::<u64>());
    let message = event.map_or("", |event| &event.message);
    let is_numeric = |port: &&String| port.parse::<u16>().is_ok();
    // A sidecar may rewrite probes to a port of its own.
    let is_declared = |port: &&String| {
        pod.object
            .containers
            .iter()
            .flat_map(|container| &container.ports)
            .any(|declared| declared.number == **port)
            || port.starts_with("1502")
    };
    let port_mismatch = probe
        .port
        .as_ref()
        .filter(is_numeric)
        .filter(|port| !is_declared(port))
        .zip(container.ports.first());
    let deadline_seconds =
        probe.initial_delay_seconds + probe.period_seconds * probe.failure_threshold;
    let (confidence, cause) = match port_mismatch {
        _ if !is_failing => return None,
        Some((port, declared)) => (0.95, format!("checks port {port}, but the container listens on port {}", declared.number)),
        _ if static_regex!(r"malformed HTTP|HTTP response to HTTPS|does not implement the grpc|first record does not look").is_match(message) => (0.94, "uses a protocol that its port does not speak".to_owned()),
        _ if message.contains("statuscode: 404") => (0.93, "requests a path that does not exist (404)".to_owned()),
        _ if kind != "readiness" && deadline_seconds <= 10 && (is_killed || !failures.is_empty()) => (0.91, format!("allows it only {deadline_seconds} s to start, so it is killed before it is up")),
        _ if is_killed => (if kind == "readiness" { 0.6 } else { 0.78 }, format!("keeps failing, so the container is restarted: \"{}\"", abbreviate_message(message, 140))),
        _ if kind == "readiness" && failure_count >= 5 => (0.72, format!("keeps failing: \"{}\"", abbreviate_message(message, 140))),
        _ => return None,
    };
    let finding = create_fault_finding(
        "probes",
        pod.workload,
        confidence,
        format!("The {kind} probe of {} {cause}.", pod.workload),
    )
    .with_quotes([probe.location])
    .with_quotes(port_mismatch.map(|(_, declared)| declared.location));
    // A probe that is set up correctly may fail because a dependency is down.
    let finding = if confidence < 0.9 {
        finding.with_role_and_category(Role::Fault, Category::Availability)
    } else {
        finding
    };
    Some(event.into_iter().fold(finding, Finding::with_event))
}

fn check_crash(pod: &Pod<'_>) -> Option<Finding> {
    let is_crashing = |container: &&Container| {
        container.attributes.get_number(RestartCount) >= Some(2)
            && container.attributes.get_value(Ready) == "false"
    };
    let find_restart_state = || {
        pod.object.containers.iter().find(is_crashing).and_then(|container| {
            Some((container.attributes.get(RestartCount)?.location, Some(container)))
        })
    };
    let find_back_off_event = || {
        find_event(pod.object, &["BackOff"])
            .filter(|_| !is_pod_healthy(pod.object))
            .map(|event| (event.location, None))
    };
    let (location, container) = pod
        .find_state(&["CrashLoopBackOff", "Error"])
        .or_else(find_restart_state)
        .or_else(find_back_off_event)?;
    let exit_code = container.and_then(|container| {
        container.attributes.get(ExitCode).or(container.attributes.get(LastExitCode))
    });
    let subject = match container {
        Some(container) if container.is_init => {
            format!("The init container {} of {}", container.name, pod.workload)
        }
        _ => pod.workload.to_owned(),
    };
    let last_error = find_last_error(pod);
    let failure = last_error.as_ref().and_then(|(message, _)| classify_failure(message));
    let statement = format!(
        "{subject} crashes{}{}{}.",
        exit_code.map_or_default(|code| format!(" with exit code {}", code.value)),
        failure
            .filter(|failure| failure.category != Category::Crash)
            .map_or_default(|failure| format!(", because it {}", failure.description)),
        last_error
            .as_ref()
            .map_or_default(|(message, _)| format!(": \"{}\"", abbreviate_message(message, 180))),
    );
    let is_local = failure.is_some_and(|failure| !failure.is_remote);
    let finding = create_fault_finding(
        "container states",
        pod.workload,
        if is_local { 0.92 } else { 0.82 },
        statement,
    );
    let finding = if is_local {
        finding
    } else {
        finding.with_role_and_category(Role::Fault, Category::Crash)
    };
    let quotes = [
        Some(location),
        exit_code.map(|code| code.location),
        last_error.as_ref().map(|(_, location)| *location),
    ];
    Some(Finding {
        keywords: last_error.map_or_default(|(message, _)| message),
        ..finding.with_quotes(quotes.into_iter().flatten())
    })
}

/// Finds the error that best explains a crash, in the workload's log or a log of unknown origin.
fn find_last_error(pod: &Pod<'_>) -> Option<(String, Location)> {
    let embedded = pod
        .object
        .log_lines
        .iter()
        .rev()
        .filter(|line| find_failure_word(&line.value).is_some())
        .map(|line| (line.value.clone(), line.location));
    let is_relevant = |group: &&crate::logs::LogGroup| {
        let is_at_end_of_log = pod.logs.is_at_end_of_log(group);
        group.pattern.severity >= Severity::Error
            && (group.component == pod.workload || (!group.is_known_component && is_at_end_of_log))
    };
    let mut groups: Vec<_> = pod.logs.groups.iter().filter(is_relevant).collect();
    groups.sort_by_key(|group| {
        (
            group.component != pod.workload,
            !pod.logs.is_at_end_of_log(group),
            std::cmp::Reverse(group.pattern.last_line),
        )
    });
    let errors: Vec<_> = embedded
        .chain(groups.into_iter().map(|group| (group.get_full_message(), group.pattern.location)))
        .take(10)
        .collect();
    let get_priority = |(message, _): &&(String, Location)| {
        classify_failure(message).map_or(2, |failure| u8::from(failure.is_remote))
    };
    errors.iter().min_by_key(get_priority).cloned()
}

fn check_readiness(pod: &Pod<'_>) -> Option<Finding> {
    let status = pod.object.attributes.get(Status).filter(|_| !is_pod_healthy(pod.object))?;
    let statement = format!(
        "Pod {} of {} is not ready; its status is {}.",
        pod.object.name, pod.workload, status.value
    );
    Some(
        create_fault_finding("pod status", pod.workload, 0.35, statement)
            .with_role_and_category(Role::Fault, Category::Availability)
            .with_quotes([status.location]),
    )
}
