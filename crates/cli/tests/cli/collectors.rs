//! Tests the collectors against a mock Loki and a mock `kubectl`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;

use reqwest::Url;
use serde_json::{Value, json};
use test_support::mock::{Mock, ReceivedRequest, Response};

use crate::shell::Shell;

const START_NANOSECONDS: i64 = 1_798_848_000 * 1_000_000_000;
const TIME_RANGE: [&str; 4] =
    ["--since", "2027-01-02T00:00:00Z", "--until", "2027-01-02T01:00:00Z"];
const LINE_COUNT: i64 = 12_345;

/// Follows Loki's HTTP API reference: `start` is inclusive and `end` exclusive, `limit` counts lines
/// across streams and is capped at 5,000, and `backward` returns the newest. Seven lines share each
/// time, so that pages end inside a group.
fn respond_as_loki(request: &ReceivedRequest, _: usize) -> Response {
    let url = Url::parse(&request.target.replace("GET ", "http://loki")).unwrap();
    let parameters: BTreeMap<_, _> = url.query_pairs().collect();
    if request.headers.get("authorization").is_none_or(|value| value != "Bearer loki-credential") {
        return Response::new(401, "no credentials");
    }
    if url.path() == "/loki/api/v1/labels" {
        return Response::new(200, json!({"status": "success", "data": ["filename", "job"]}));
    }
    let [start, end, limit] =
        ["start", "end", "limit"].map(|name| parameters[name].parse::<i64>().unwrap());
    assert_eq!((url.path(), &*parameters["direction"]), ("/loki/api/v1/query_range", "backward"));
    if limit > 5000 || parameters["query"] != r#"{job=~".+"}"# {
        return Response::new(400, "max entries limit per query exceeded, or invalid selector");
    }
    let lines =
        (0..LINE_COUNT).rev().map(|index| (START_NANOSECONDS + index / 7 * 1_000_000_000, index));
    let mut streams = BTreeMap::<_, Vec<_>>::new();
    for (time, index) in lines.filter(|(time, _)| (start..end).contains(time)).take(limit as usize)
    {
        let job = ["cart", "search"][index as usize % 2];
        streams
            .entry(job)
            .or_default()
            .push(json!([time.to_string(), format!("INFO request {index}")]));
    }
    let result: Value = streams
        .iter()
        .map(|(job, values)| json!({"stream": {"job": job}, "values": values}))
        .collect();
    Response::new(
        200,
        json!({"status": "success", "data": {"resultType": "streams", "result": result}}),
    )
}

fn extract_file(shell: &Shell, name: &str) -> String {
    let mut tar = std::process::Command::new("tar");
    let output = tar.args(["-xzOf", "bundle.tar.gz", name]).current_dir(&shell.directory).output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[test]
fn loki_collector_reads_each_line_once_across_pages() {
    let (mut shell, loki) = (Shell::new(), Mock::new(respond_as_loki));
    shell.env.push(("LOKI_BEARER_TOKEN", "loki-credential".into()));
    let source = format!("loki:{}", loki.url);
    let result = shell
        .run_command(&[&["collect", &source, "-o", "bundle.tar.gz"][..], &TIME_RANGE].concat());
    assert_eq!((result.status, &*result.stderr), (0, ""));
    let text = extract_file(&shell, "loki/logs.jsonl");
    assert_eq!(
        [text.lines().count(), text.lines().collect::<BTreeSet<_>>().len()],
        [LINE_COUNT as usize; 2]
    );
    assert!(text.lines().map(|line| &line[..30]).is_sorted());
    assert!(loki.list_requests().iter().all(|request| request.target.starts_with("GET ")));

    shell.run_command(&[&["diagnose", &source][..], &TIME_RANGE].concat());
    let export = shell.run_command(&["export", "last"]).stdout;
    assert!(export.contains(&source) && !export.contains("loki-credential"));
}

#[test]
fn failed_sources_are_warnings_that_name_them() {
    let (shell, loki) = (Shell::new(), Mock::new(respond_as_loki));
    let other_host = Mock::new(|_, _| Response::new(200, "{}"));
    let location = format!("location: {}", other_host.url);
    let redirecting = Mock::new(move |_, _| Response::new(302, "").header(&location));
    shell.write_file("app.log", "2027-01-02T00:10:00Z INFO started\n");
    let sources = [
        format!("loki:{}", loki.url),
        format!("jaeger:{}", redirecting.url),
        "git:missing".into(),
        "kubernetes:shop".into(),
    ];
    let args =
        ["diagnose", "--json", "app.log"].into_iter().chain(sources.iter().map(String::as_str));
    let outcome = shell.run_command(&args.collect::<Vec<_>>()).parse_json();
    let warnings = outcome["warnings"].as_array().unwrap();
    assert_eq!(warnings.len(), sources.len(), "{warnings:?}");
    assert!(
        warnings
            .iter()
            .zip(&sources)
            .all(|(warning, source)| warning.as_str().unwrap().starts_with(source))
    );
    assert!(warnings[0].as_str().unwrap().contains("LOKI_BEARER_TOKEN"));
    assert!(other_host.list_requests().is_empty());
}

#[test]
fn source_url_with_password_is_rejected_without_echo() {
    for source in [
        "postgres://app:hunter2@127.0.0.1/shop",
        "postgres://127.0.0.1/shop?password=hunter2",
        "loki:http://app:hunter2@127.0.0.1",
    ] {
        let result = Shell::new().run_command(&["diagnose", source]);
        assert!(result.status == 2 && !result.stderr.contains("hunter2"), "{result:?}");
    }
}

#[test]
fn kubernetes_collector_only_reads_and_requests_no_secret() {
    let mut shell = Shell::new();
    let container = json!({"name": "app", "ready": false, "restartCount": 3, "state": {"running": {}}, "lastState": {"terminated": {"exitCode": 1}}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "cart-0"}, "status": {"containerStatuses": [container]}});
    shell.write_file(
        "pods.json",
        json!({"apiVersion": "v1", "kind": "List", "items": [pod]}).to_string(),
    );
    let script = r#"#!/bin/sh
echo "$*" >> calls.txt
case "$*" in
*"get pods"*) cat pods.json ;;
*"get nodes"*) echo "Error from server (Forbidden): nodes is forbidden" >&2; exit 1 ;;
*--previous=true*) echo "2027-01-02T00:30:00.1Z FATAL before the restart"; echo "2027-01-02T02:00:00Z after the range" ;;
*logs*) ;;
*) echo '{"items": []}' ;;
esac"#;
    shell.write_file("kubectl", script);
    std::fs::set_permissions(
        shell.directory.path().join("kubectl"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    shell.env.push(("PATH", format!("{}:/usr/bin:/bin", shell.directory.path().display())));
    let result = shell.run_command(
        &[&["collect", "kubernetes:--kubeconfig=x/shop", "-o", "bundle.tar.gz"][..], &TIME_RANGE]
            .concat(),
    );
    assert!(result.status == 0 && result.stderr.contains("nodes is forbidden"), "{result:?}");
    assert_eq!(
        extract_file(&shell, "kubernetes/previous-logs/app/cart-0.log"),
        "2027-01-02T00:30:00.1Z FATAL before the restart\n"
    );
    let calls = std::fs::read_to_string(shell.directory.path().join("calls.txt")).unwrap();
    for call in calls.lines() {
        let command = call.strip_prefix("--context=--kubeconfig=x --namespace=shop ").unwrap();
        assert!(command.starts_with("get ") || command.starts_with("logs pod/cart-0 "), "{call}");
        assert!(
            !["secret", "configmap", "get all"].iter().any(|resource| command.contains(resource)),
            "{call}"
        );
    }
}

#[test]
fn bundle_has_the_diagnosis_of_its_files() {
    let (shell, logs) =
        (Shell::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/outage/logs"));
    shell.run_command(&["collect", logs, "-o", "bundle.tar.gz"]);
    let [original, bundled] = [logs, "bundle.tar.gz"]
        .map(|path| shell.run_command(&["diagnose", path, "--json"]).parse_json());
    assert_eq!(original["hypotheses"], bundled["hypotheses"]);
    let result =
        shell.run_command(&["collect", logs, "--until", "2020-01-01", "-o", "empty.tar.gz"]);
    assert!(result.stderr.contains("the time range excludes all"), "{result:?}");
}

#[test]
fn server_rejects_an_invalid_live_source_at_start() {
    for source in ["prometheus:foo", "prometheus:http://127.0.0.1?query=up"] {
        assert_eq!(
            Shell::new().run_command(&["serve", "--listen=0", "--source", source]).status,
            2
        );
    }
}
