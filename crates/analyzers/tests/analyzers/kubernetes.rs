//! One fault at a time, in a cluster that is otherwise healthy.

use serde_json::{Value, json};

use crate::incident::{Diagnosis, diagnose_files};

const POD_NAME: &str = "api-7d9c5b6f48-x2x4q";

fn create_object(kind: &str, name: &str, spec: Value, status: Value) -> Value {
    let namespace = (!matches!(kind, "Node" | "StorageClass")).then_some("shop");
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec, "status": status})
}

/// Objects by a short name: `web` calls `api`, and each has a Deployment, a pod and a Service.
fn create_cluster() -> Value {
    let mut objects = json!({"node": create_object("Node", "worker-1", json!({}), json!({"conditions": [{"type": "Ready", "status": "True"}]}))});
    for (name, pod_name) in [("web", "web-5f6d8c7b94-k8m2z"), ("api", POD_NAME)] {
        let variables = Vec::from_iter(
            (name == "web").then(|| json!({"name": "API_URL", "value": "http://api:80"})),
        );
        let probe = json!({"httpGet": {"path": "/healthz", "port": 9000}});
        let container = json!({"name": name, "image": format!("shop/{name}:1"), "ports": [{"containerPort": 9000}], "env": variables, "readinessProbe": probe, "resources": {"limits": {"memory": "64Mi"}}});
        let template =
            json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
        objects[format!("{name}-deployment")] = create_object(
            "Deployment",
            name,
            json!({"replicas": 1, "template": template}),
            json!({"replicas": 1, "readyReplicas": 1}),
        );
        objects[format!("{name}-service")] = create_object(
            "Service",
            name,
            json!({"selector": {"app": name}, "ports": [{"port": 80, "targetPort": 9000}]}),
            json!({}),
        );
        let status = json!({"phase": "Running", "containerStatuses": [{"name": name, "ready": true, "restartCount": 0, "state": {"running": {}}}]});
        let mut pod = create_object(
            "Pod",
            pod_name,
            json!({"nodeName": "worker-1", "containers": [container]}),
            status,
        );
        pod["metadata"]["labels"] = json!({"app": name});
        objects[format!("{name}-pod")] = pod;
    }
    objects
}

fn create_event(kind: &str, name: &str, reason: &str, message: &str) -> Value {
    let subject = json!({"kind": kind, "name": name, "namespace": "shop"});
    json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "event", "namespace": "shop"}, "type": "Warning", "involvedObject": subject, "reason": reason, "message": message})
}

fn set_container_state(cluster: &mut Value, state: Value, last_state: Value) {
    cluster["api-pod"]["status"]["containerStatuses"][0] = json!({"name": "api", "ready": false, "restartCount": 4, "state": state, "lastState": last_state});
}

fn set_pending(cluster: &mut Value, message: &str) {
    cluster["api-pod"]["spec"]["nodeName"] = Value::Null;
    cluster["api-pod"]["status"] = json!({"phase": "Pending"});
    cluster["event"] = create_event("Pod", POD_NAME, "FailedScheduling", message);
}

fn diagnose_cluster(inject_fault: fn(&mut Value)) -> Diagnosis {
    let mut cluster = create_cluster();
    inject_fault(&mut cluster);
    let items: Vec<_> = cluster.as_object().unwrap().values().collect();
    diagnose_files(&[(
        "state",
        &format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": items})),
    )])
}

#[test]
fn healthy_cluster_has_no_hypothesis() {
    assert_eq!(diagnose_cluster(|_| {}).hypotheses, []);
}

#[test]
fn service_faults_are_found() {
    diagnose_cluster(|cluster| {
        cluster["api-service"]["spec"]["ports"][0]["targetPort"] = json!(8080)
    })
    .assert_cause("api", "targetPort 8080, but its container listens on port 9000");
    diagnose_cluster(|cluster| cluster["api-service"]["spec"]["selector"]["app"] = json!("apl"))
        .assert_cause("api", "matches no pod");
    diagnose_cluster(|cluster| {
        cluster["api-service"]["spec"]["ports"][0]["protocol"] = json!("UDP")
    })
    .assert_cause("api", "protocol UDP");
    diagnose_cluster(|cluster| {
        cluster["web-deployment"]["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] =
            json!("http://api:81")
    })
    .assert_cause("web", "has port 80, not 81");
    diagnose_cluster(|cluster| {
        cluster["api-service"]["spec"]["ports"][0]["targetPort"] = json!("http")
    })
    .assert_cause("api", "targetPort http");
    diagnose_cluster(|cluster| {
        cluster["web-deployment"]["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] =
            json!("http://api-old:80")
    })
    .assert_cause("web", "no such Service");
    diagnose_cluster(|cluster| cluster["api-deployment"]["spec"]["replicas"] = json!(0))
        .assert_cause("api", "scaled to zero");
}

#[test]
fn container_faults_are_found() {
    let diagnosis = diagnose_cluster(|cluster| {
        set_container_state(
            cluster,
            json!({"waiting": {"reason": "ImagePullBackOff", "message": "manifest unknown"}}),
            json!({}),
        )
    });
    diagnosis.assert_cause("api", "does not exist in the registry");
    let diagnosis = diagnose_cluster(|cluster| {
        set_container_state(
            cluster,
            json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}}),
        )
    });
    diagnosis.assert_cause("api", "OOM-killed, at its limit of 64Mi");
    let diagnosis = diagnose_cluster(|cluster| {
        set_container_state(
            cluster,
            json!({"waiting": {"reason": "CreateContainerConfigError", "message": "secret \"db\" not found"}}),
            json!({}),
        )
    });
    diagnosis.assert_cause("api", "the secret db does not exist");
    let diagnosis = diagnose_cluster(|cluster| {
        set_container_state(cluster, json!({"running": {}}), json!({}));
        cluster["api-pod"]["spec"]["containers"][0]["readinessProbe"]["httpGet"]["port"] =
            json!(9001);
    });
    diagnosis.assert_cause("api", "9001");
}

#[test]
fn scheduling_faults_are_found() {
    diagnose_cluster(|cluster| {
        set_pending(cluster, "0/1 nodes are available: 1 Insufficient memory.")
    })
    .assert_cause("api", "enough free memory");
    diagnose_cluster(|cluster| {
        set_pending(
            cluster,
            "0/1 nodes are available: 1 node(s) had untolerated taint {gpu: only}.",
        )
    })
    .assert_cause("api", "taint {gpu: only}");
    diagnose_cluster(|cluster| {
        set_pending(
            cluster,
            "0/1 nodes are available: 1 node(s) didn't match pod anti-affinity rules.",
        )
    })
    .assert_cause("api", "anti-affinity");
}

#[test]
fn unbound_claim_is_cause_of_pending_pod() {
    let diagnosis = diagnose_cluster(|cluster| {
        set_pending(
            cluster,
            "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims.",
        );
        cluster["api-pod"]["spec"]["volumes"] =
            json!([{"name": "data", "persistentVolumeClaim": {"claimName": "uploads"}}]);
        cluster["claim"] = create_object(
            "PersistentVolumeClaim",
            "uploads",
            json!({"storageClassName": "fast"}),
            json!({"phase": "Pending"}),
        );
        cluster["class"] = create_object("StorageClass", "standard", json!({}), json!({}));
    });
    diagnosis.assert_cause("api", "storage class fast does not exist");
}

#[test]
fn exceeded_quota_is_attributed_to_namespace() {
    let diagnosis = diagnose_cluster(|cluster| {
        cluster["replicas"] = create_object(
            "ReplicaSet",
            "api-7d9c5b6f48",
            json!({"replicas": 2}),
            json!({"replicas": 1}),
        );
        let message = "Error creating: pods \"api\" is forbidden: exceeded quota: team, requested: pods=1, used: pods=2, limited: pods=2";
        cluster["event"] = create_event("ReplicaSet", "api-7d9c5b6f48", "FailedCreate", message);
    });
    diagnosis.assert_cause("shop", "resource quota team");
}

#[test]
fn failed_node_ranks_above_its_pods() {
    let diagnosis = diagnose_cluster(|cluster| {
        cluster["node"]["status"]["conditions"][0] = json!({"type": "Ready", "status": "Unknown", "message": "Kubelet stopped posting node status."});
        set_container_state(
            cluster,
            json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            json!({"terminated": {"reason": "Error", "exitCode": 1}}),
        );
    });
    diagnosis.assert_cause("worker-1", "is not ready");
}

#[test]
fn failed_unit_cause_includes_journal_error() {
    let status = "× nginx.service - A web server\n     Loaded: loaded (/lib/systemd/system/nginx.service; enabled)\n     Active: failed (Result: exit-code) since Fri 2027-01-15 08:00:00 UTC\n\n\
        Jan 15 08:00:00 edge nginx[71]: bind() to 0.0.0.0:80 failed (98: Address already in use)\n";
    diagnose_files(&[("status", status)]).assert_cause("nginx", "Address already in use");
}
