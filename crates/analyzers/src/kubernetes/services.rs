//! Checks how traffic reaches pods: Services, addresses in variables, Ingresses and NetworkPolicies.

use std::collections::BTreeSet;

use blackboard_sources::Attribute::{Address, DeniedTraffic, Selector, Type};
use blackboard_sources::{Fact, Object, static_regex};

use super::cluster::{get_pod_labels, is_same_namespace, split_pairs};
use super::{Cluster, create_fault_finding, get_attribute_location};
use crate::Finding;

/// Names with at least this normalized Levenshtein similarity are treated as a typo.
const MIN_SIMILARITY: f64 = 0.75;

/// Reports each Service whose selector matches no pod, and no pod that a workload would create.
pub(super) fn check_selectors(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for service in
        cluster.list_objects("Service").filter(|service| cluster.list_selected(service).is_empty())
    {
        let Some(selector) = service.attributes.get(Selector) else { continue };
        let labelled = cluster
            .list_workloads()
            .chain(cluster.list_objects("Pod"))
            .filter(|other| is_same_namespace(other, service))
            .filter_map(|other| Some((other, get_pod_labels(other)?)));
        let measure_similarity = |(other, labels): &(&Object, &Fact)| {
            let label_similarities = split_pairs(&labels.value).flat_map(|label| {
                split_pairs(&selector.value)
                    .map(move |pair| strsim::normalized_levenshtein(label, pair))
            });
            label_similarities.fold(0.0, f64::max)
                + f64::from(u8::from(cluster.get_workload_name(other) == service.name))
        };
        let Some(nearest) = labelled
            .max_by(|left, right| measure_similarity(left).total_cmp(&measure_similarity(right)))
        else {
            continue;
        };
        let statement =
            format!("The selector {} of Service {} matches no pod", selector.value, service.name);
        let ((other, labels), similarity) = (nearest, measure_similarity(&nearest));
        let workload = cluster.get_workload_name(other);
        // A workload that already has a Service of its own name is not this Service's target.
        let has_other_service = workload != service.name
            && !service.name.starts_with(workload)
            && cluster.find_object("Service", workload, other).is_some();
        findings.push(match similarity >= MIN_SIMILARITY && !has_other_service {
            true => create_fault_finding(
                "service selectors",
                workload,
                0.93,
                format!("{statement}: those of {workload} are labelled {}.", labels.value),
            )
            .with_quotes([selector.location, labels.location]),
            false => create_fault_finding(
                "service selectors",
                &service.name,
                0.4,
                format!("{statement}."),
            )
            .with_quotes([selector.location]),
        });
    }
    findings
}

/// Reports each Service whose target port or protocol matches no port of the pods that it selects.
pub(super) fn check_target_ports(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for service in cluster.list_objects("Service") {
        let selected = cluster.list_selected(service);
        let Some(pod) = selected.iter().find(|pod| !pod.containers.is_empty()) else { continue };
        let (name, workload) = (&service.name, cluster.get_workload_name(pod));
        // A container may listen on undeclared ports, so a pod is skipped if one declares no port.
        if pod.containers.iter().any(|container| !container.is_init && container.ports.is_empty()) {
            continue;
        }
        let declared: Vec<_> = selected
            .iter()
            .flat_map(|pod| &pod.containers)
            .flat_map(|container| &container.ports)
            .collect();
        let Some(main_port) = pod
            .containers
            .iter()
            .filter(|container| !container.is_init)
            .find_map(|container| container.ports.first())
        else {
            continue;
        };
        for port in &service.ports {
            let target = port.target.as_ref().map_or(&port.number, |target| &target.value);
            let matching: Vec<_> = declared
                .iter()
                .filter(|declared| {
                    declared.number == *target || declared.name.as_ref() == Some(target)
                })
                .collect();
            let is_checkable = port.target.is_some()
                && (target.parse::<u16>().is_ok()
                    || port.is_unresolved
                    || declared.iter().any(|declared| declared.name.is_some()));
            if let Some(declared) = matching
                .first()
                .filter(|_| matching.iter().all(|declared| declared.protocol != port.protocol))
            {
                let statement = format!(
                    "Service {name} uses the protocol {} for port {}, but its container listens on {}/{}.",
                    port.protocol, port.number, declared.number, declared.protocol
                );
                findings.push(
                    create_fault_finding("service ports", workload, 0.92, statement)
                        .with_quotes([port.location, declared.location]),
                );
            } else if matching.is_empty() && is_checkable {
                let statement = format!(
                    "Service {name} sends to targetPort {target}, but its container listens on port {}.",
                    main_port.number
                );
                let quotes =
                    port.target.iter().map(|target| target.location).chain([main_port.location]);
                findings.push(
                    create_fault_finding(
                        "service ports",
                        workload,
                        if service.ports.len() == 1 { 0.86 } else { 0.5 },
                        statement,
                    )
                    .with_quotes(quotes),
                );
            }
        }
    }
    findings
}

/// An in-cluster address in an environment variable.
struct Dependency<'a> {
    caller: &'a Object,
    variable: &'a str,
    value: &'a Fact,
    host: &'a str,
    port: Option<&'a str>,
}

fn list_addresses(cluster: &Cluster) -> Vec<Dependency<'_>> {
    let mut addresses = Vec::new();
    let has_workloads = cluster.list_workloads().any(|workload| workload.is_detailed);
    for caller in
        cluster.list_workloads().chain(cluster.list_objects("Pod").filter(|_| !has_workloads))
    {
        for container in caller.containers.iter().filter(|container| !container.is_init) {
            for (variable, value) in &container.variables {
                let pattern = static_regex!(
                    r"^(?:[\w:+]+://(?:[^@/]*@)?)?([a-z][\w-]*)(?:\.([\w-]+)\.svc[\w.]*)?(?::(\d+))?(?:[/?].*)?$"
                );
                let Some([host, namespace, port]) = pattern.find_groups(&value.value) else {
                    continue;
                };
                let is_address = !port.is_empty()
                    || static_regex!(
                        r"(?i)(?:^|_)(?:addr|address|host|hostname|url|uri|endpoint)$"
                    )
                    .is_match(variable);
                let is_in_other_namespace =
                    !namespace.is_empty() && caller.namespace.as_deref() != Some(namespace);
                let port_variable = variable.strip_suffix("HOST").and_then(|prefix| {
                    container
                        .variables
                        .iter()
                        .find(|(other, _)| other.strip_prefix(prefix) == Some("PORT"))
                });
                let port = Some(port)
                    .filter(|port| !port.is_empty())
                    .or(port_variable.map(|(_, port)| &*port.value));
                addresses.extend(
                    (is_address && !is_in_other_namespace && host != "localhost")
                        .then_some(Dependency { caller, variable, value, host, port }),
                );
            }
        }
    }
    addresses
}

/// Lists the (caller, callee) pairs that the addresses in environment variables define.
pub(super) fn list_dependencies(cluster: &Cluster) -> BTreeSet<(&str, &str)> {
    let resolve_callee = |address: Dependency<'_>| {
        let service = cluster.find_object("Service", address.host, address.caller)?;
        Some(
            cluster
                .list_selected(service)
                .first()
                .map_or(&*service.name, |pod| cluster.get_workload_name(pod)),
        )
    };
    let pairs = list_addresses(cluster).into_iter().filter_map(|address| {
        Some((cluster.get_workload_name(address.caller), resolve_callee(address)?))
    });
    pairs.filter(|(caller, callee)| caller != callee).collect()
}

/// Finds a workload that declares a port and that no Service selects, preferring one with callers.
pub(super) fn find_workload_without_service(cluster: &Cluster) -> Option<&Object> {
    let selected_workloads: BTreeSet<_> = cluster
        .list_objects("Service")
        .flat_map(|service| cluster.list_selected(service))
        .map(|pod| cluster.get_workload_name(pod))
        .collect();
    let addresses = list_addresses(cluster);
    let has_port = |workload: &&Object| {
        workload.containers.iter().any(|container| !container.ports.is_empty())
    };
    let unselected_workloads = cluster
        .list_workloads()
        .filter(has_port)
        .filter(|workload| !selected_workloads.contains(&*workload.name));
    unselected_workloads
        .min_by_key(|workload| addresses.iter().all(|address| address.host != workload.name))
}

/// Reports each variable whose address matches no Service, or no port of its Service.
pub(super) fn check_addresses(cluster: &Cluster) -> Vec<Finding> {
    let (mut findings, addresses) = (Vec::new(), list_addresses(cluster));
    for Dependency { caller, variable, value, host, port } in
        addresses.iter().filter(|_| cluster.list_objects("Service").count() > 1)
    {
        let workload = cluster.get_workload_name(caller);
        let subject = format!(
            "The environment variable {variable} of {workload} has the address {}",
            value.value
        );
        if let Some(service) = cluster.find_object("Service", host, caller) {
            // A headless Service resolves to the pods themselves, on any port.
            let is_proxied = service.attributes.get_value(Address) != "None"
                && service.attributes.get_value(Type) != "ExternalName";
            if let Some((port, first)) = port.zip(service.ports.first()).filter(|(port, _)| {
                is_proxied && service.ports.iter().all(|service_port| service_port.number != *port)
            }) {
                let statement =
                    format!("{subject}, but Service {host} has port {}, not {port}.", first.number);
                // If several callers use the same wrong port, the Service's port has changed.
                let caller_count = addresses
                    .iter()
                    .filter(|other| other.host == *host && other.port == Some(port))
                    .map(|other| &other.caller.name)
                    .collect::<BTreeSet<_>>()
                    .len();
                let has_changed_service = caller_count > 1
                    || first.target.as_ref().is_some_and(|target| target.value == port);
                findings.push(
                    create_fault_finding(
                        "addresses in variables",
                        if has_changed_service { host } else { workload },
                        0.9,
                        statement,
                    )
                    .with_quotes([value.location, first.location]),
                );
            }
        } else if let Some(callee) = cluster.find_workload(host, caller) {
            findings.push(
                create_fault_finding(
                    "addresses in variables",
                    host,
                    0.84,
                    format!("{host} has no Service, although {workload} calls {}.", value.value),
                )
                .with_quotes([value.location, callee.location]),
            );
        } else {
            let same_variable_service = addresses
                .iter()
                .filter(|other| other.variable == *variable)
                .find_map(|other| cluster.find_object("Service", other.host, caller));
            let variable_letters = variable.to_lowercase().replace('_', "");
            let is_similar = |service: &&Object| {
                strsim::normalized_levenshtein(&service.name, host) >= MIN_SIMILARITY
                    || host
                        .strip_prefix(&service.name)
                        .is_some_and(|suffix| suffix.starts_with('-'))
                    || variable_letters.starts_with(&service.name.replace('-', ""))
            };
            let is_unreferenced = |service: &&Object| {
                addresses
                    .iter()
                    .all(|other| other.caller.name != caller.name || other.host != service.name)
                    && service.name != workload
            };
            findings.push(
                match same_variable_service
                    .or(cluster.list_objects("Service").filter(is_unreferenced).find(is_similar))
                {
                    Some(intended_service) => create_fault_finding(
                        "addresses in variables",
                        workload,
                        0.88,
                        format!(
                            "{subject}, but no such Service exists; there is {}.",
                            intended_service.name
                        ),
                    )
                    .with_quotes([value.location, intended_service.location]),
                    // The variable may belong to an optional feature.
                    None => create_fault_finding(
                        "addresses in variables",
                        workload,
                        0.25,
                        format!("{subject}, but no such Service exists."),
                    )
                    .with_quotes([value.location]),
                },
            );
        }
    }
    findings
}

pub(super) fn check_ingress_backends(cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for ingress in
        cluster.list_objects("Ingress").filter(|_| cluster.list_objects("Service").next().is_some())
    {
        for backend in ingress.references.iter().filter(|backend| {
            cluster.find_object(backend.kind, &backend.name.value, ingress).is_none()
        }) {
            let statement = format!(
                "Ingress {} routes to the Service {}, which does not exist.",
                ingress.name, backend.name.value
            );
            findings.push(
                create_fault_finding("ingress backends", &ingress.name, 0.85, statement)
                    .with_quotes([backend.name.location]),
            );
        }
    }
    findings
}

/// Reports a policy that denies all traffic of some pods, unless another policy may allow some.
pub(super) fn check_network_policies(cluster: &Cluster) -> Vec<Finding> {
    let (denying, allowing): (Vec<_>, Vec<_>) = cluster
        .list_objects("NetworkPolicy")
        .partition(|policy| policy.attributes.get(DeniedTraffic).is_some());
    let describe_policy = |policy: &Object| {
        let component = match policy.attributes.get(Selector) {
            Some(_) => cluster.get_workload_name(cluster.list_selected(policy).first()?),
            None => super::admission::get_namespace(policy),
        };
        let direction = policy.attributes.get_value(DeniedTraffic).to_lowercase();
        let confidence =
            if allowing.iter().any(|other| is_same_namespace(other, policy)) { 0.3 } else { 0.8 };
        let statement =
            format!("NetworkPolicy {} denies all {direction} traffic of {component}.", policy.name);
        Some(
            create_fault_finding("network policies", component, confidence, statement).with_quotes(
                [Some(policy.location), get_attribute_location(policy, DeniedTraffic)]
                    .into_iter()
                    .flatten(),
            ),
        )
    };
    denying.into_iter().filter_map(describe_policy).collect()
}
