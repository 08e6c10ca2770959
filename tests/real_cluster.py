"""The collectors against a real kube-apiserver and Jaeger. Run by scripts/real-cluster.sh."""

import json
import os
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from conftest import BINARY
from servers import fetch_json, find_free_port, is_serving, run_server, wait_until


def run_diagnosis(source, env):
    command = [BINARY, "diagnose", source, "--json"]
    env = {**env, "PATH": os.environ["PATH"]}
    return json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE).stdout)


def build_workload(name, selected_name):
    labels, container = {"app": name}, {"name": name, "image": f"example/{name}:1"}
    container["ports"] = [{"containerPort": 8080}]
    template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    deployment = {"selector": {"matchLabels": labels}, "template": template}
    service = {"selector": {"app": selected_name}, "ports": [{"port": 80, "targetPort": 8080}]}
    return [
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name},
            "spec": deployment,
        },
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service},
    ]


def test_diagnosis_names_service_whose_selector_matches_no_pod(env, tmp_path):
    client_url, peer_url = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
    port, env = (
        find_free_port(),
        {**env, "HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig")},
    )
    subprocess.run(["openssl", "genrsa", "-out", tmp_path / "key.pem"], check=True)
    (tmp_path / "tokens.csv").write_text("admin-token,admin,1\nreader-token,reader,2\n")
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy"}
    policy["rules"] = [{"level": "Metadata", "users": ["reader"]}]
    (tmp_path / "audit.json").write_text(json.dumps(policy))
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
    config = {"current-context": "admin", "clusters": [{"name": "test", "cluster": cluster}]}
    names = ("admin", "reader")
    config["users"] = [{"name": name, "user": {"token": f"{name}-token"}} for name in names]
    config["contexts"] = [{"name": n, "context": {"cluster": "test", "user": n}} for n in names]
    (tmp_path / "kubeconfig").write_text(json.dumps(config))

    def run_kubectl(*args, manifest=None):
        command = ["kubectl", "--kubeconfig", tmp_path / "kubeconfig", "--namespace=shop", *args]
        command.insert(1, f"--cache-dir={tmp_path}")
        return subprocess.run(command, input=json.dumps(manifest), text=True, capture_output=True)

    etcd = ["etcd", "--data-dir=etcd", f"--listen-peer-urls={peer_url}"]
    etcd += [f"--listen-client-urls={client_url}", f"--advertise-client-urls={client_url}"]
    api_server = f"""kube-apiserver --etcd-servers={client_url} --secure-port={port} --cert-dir=.
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --token-auth-file=tokens.csv --service-account-issuer=test
        --service-account-key-file=key.pem --service-account-signing-key-file=key.pem
        --audit-policy-file=audit.json --audit-log-path=audit.log"""
    controllers = "kube-controller-manager --kubeconfig=kubeconfig --secure-port=0"
    with run_server(etcd, cwd=tmp_path), run_server(api_server.split(), cwd=tmp_path):
        wait_until(lambda: run_kubectl("create", "namespace", "shop").returncode == 0)
        with run_server([*controllers.split(), "--leader-elect=false"], cwd=tmp_path):
            items = build_workload("cart", "cart") + build_workload("payments", "payment")
            manifest = {"apiVersion": "v1", "kind": "List", "items": items}
            run_kubectl("apply", "--filename=-", manifest=manifest).check_returncode()
            run_kubectl(
                "create", "secret", "generic", "db", "--from-literal=a=b"
            ).check_returncode()
            wait_until(lambda: len(run_kubectl("get", "pods", "-o=name").stdout.split()) == 2)
            # There is no kubelet, so the test reports the pods as ready.
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            for pod in run_kubectl("get", "pods", "-o=name").stdout.split():
                patch = f"--patch={json.dumps({'status': status})}"
                run_kubectl("patch", pod, "--subresource=status", patch).check_returncode()
            run_kubectl(
                "wait", "deployments", "--all", "--for=condition=Available"
            ).check_returncode()
            outcome = run_diagnosis("kubernetes:reader/shop", env)
    assert (outcome["status"], outcome["warnings"]) == ("solved", [])
    assert outcome["hypotheses"][0]["component"] == "payments"
    assert "app=payment" in outcome["solution"]
    requests = [json.loads(line) for line in (tmp_path / "audit.log").read_text().splitlines()]
    assert {request["verb"] for request in requests} == {"get", "list"}
    assert not [request for request in requests if "secret" in request["requestURI"]]


def test_diagnosis_names_slow_service_in_hotrod(env):
    query, collector, admin, grpc, query_grpc, http, zipkin = (
        f"127.0.0.1:{find_free_port()}" for _ in range(7)
    )
    jaeger = f"""jaeger-all-in-one --query.http-server.host-port={query}
        --query.grpc-server.host-port={query_grpc} --admin.http.host-port={admin}
        --collector.http-server.host-port={collector} --collector.grpc-server.host-port={grpc}
        --http-server.host-port={http} --processor.jaeger-binary.server-host-port=127.0.0.1:0
        --processor.jaeger-compact.server-host-port={zipkin}
        --processor.zipkin-compact.server-host-port=127.0.0.1:0"""
    frontend_port, *ports = (find_free_port() for _ in range(4))
    hotrod = ["example-hotrod", "all", f"--frontend-service-port={frontend_port}"]
    for name, port in zip(("customer", "driver", "route"), ports, strict=True):
        hotrod.append(f"--{name}-service-port={port}")
    hotrod_env = {"PATH": os.environ["PATH"], "JAEGER_ENDPOINT": f"http://{collector}/api/traces"}
    frontend = f"http://127.0.0.1:{frontend_port}"

    def request_ride(number):
        urllib.request.urlopen(f"{frontend}/dispatch?customer=123&nonse={number}").close()

    with run_server(jaeger.split(), f"http://{admin}"), run_server(hotrod, env=hotrod_env):
        wait_until(lambda: is_serving(f"{frontend}/dispatch?customer=123"))
        for number in range(20):
            request_ride(number)
        # Concurrent requests queue for the demo's one database connection.
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(request_ride, range(36)))
        url = f"http://{query}/api/traces?service=mysql&limit=100"
        wait_until(lambda: len(fetch_json(url)["data"] or []) >= 57)
        time.sleep(2)
        outcome = run_diagnosis(f"jaeger:http://{query}", env)
    assert (outcome["status"], outcome["hypotheses"][0]["component"]) == ("solved", "mysql")
