//! Each format gives the same records and typed data, and is recognised by content.

use blackboard_sources::{Attribute, ChangeKind, SourceKind};

use crate::fixture::{Fixture, list_records};

pub const LOGS: &[(&str, &str)] = &[
    ("2027-01-02T02:00:31Z ERROR pool is full\n", "1 02:00:31 error - ERROR pool is full"),
    (
        r#"{"time":1798855231000,"level":50,"service":"api","msg":"pool is full"}"#,
        "1 02:00:31 error api pool is full",
    ),
    (
        r#"{"__REALTIME_TIMESTAMP":"1798855231000000","PRIORITY":"3","SYSLOG_IDENTIFIER":"api","MESSAGE":"pool is full"}"#,
        "1 02:00:31 error api pool is full",
    ),
    (
        "ts=2027-01-02T02:00:31Z level=error app=api msg=\"pool is full\"\n",
        "1 02:00:31 error api pool is full",
    ),
    (
        "2027-01-02T02:00:31Z stderr F {\"level\":\"error\",\"msg\":\"pool is full\"}\n",
        "1 02:00:31 error - pool is full",
    ),
    (
        r#"{"log":"[error] pool is full\n","stream":"stderr","time":"2027-01-02T02:00:31Z"}"#,
        "1 02:00:31 error - [error] pool is full",
    ),
    (
        "When;Pod;Level;Message\n2027-01-02T02:00:31Z;api;Error;pool is full\n",
        "2 02:00:31 error api pool is full",
    ),
    (
        "api-1  | 2027-01-02T02:00:31Z ERROR pool is full\n",
        "1 02:00:31 error api ERROR pool is full",
    ),
    (
        r#"{"data":{"resultType":"streams","result":[{"stream":{"app":"api"},"values":[["1798855231000000000","ERROR pool is full"]]}]}}"#,
        "1 02:00:31 error api ERROR pool is full",
    ),
    (
        r#"{"resourceLogs":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"api"}}]},"scopeLogs":[{"logRecords":[{"timeUnixNano":"1798855231000000000","severityNumber":17,"body":{"stringValue":"pool is full"}}]}]}]}"#,
        "1 02:00:31 error api pool is full",
    ),
];

pub const SPANS: &[&str] = &[
    "TraceID,SpanID,ParentID,Service,Operation,StartTime,Duration\nt,a,,web,GET,1798855231000000,9000\nt,b,a,api,list,1798855231001000,4000\n",
    r#"[{"traceId":"t","id":"a","name":"GET","timestamp":1798855231000000,"duration":9000,"localEndpoint":{"serviceName":"web"}},
        {"traceId":"t","id":"b","parentId":"a","name":"list","timestamp":1798855231001000,"duration":4000,"localEndpoint":{"serviceName":"api"}}]"#,
    r#"{"data":[{"spans":[{"traceID":"t","spanID":"a","operationName":"GET","startTime":1798855231000000,"duration":9000,"processID":"p"},
        {"traceID":"t","spanID":"b","references":[{"spanID":"a"}],"operationName":"list","startTime":1798855231001000,"duration":4000,"processID":"q"}],
        "processes":{"p":{"serviceName":"web"},"q":{"serviceName":"api"}}}]}"#,
    concat!(
        r#"{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"web"}}]},"scopeSpans":[{"spans":[{"traceId":"t","spanId":"a","name":"GET","startTimeUnixNano":"1798855231000000000","endTimeUnixNano":"1798855231009000000"}]}]}]}"#,
        "\n",
        r#"{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"api"}}]},"scopeSpans":[{"spans":[{"traceId":"t","spanId":"b","parentSpanId":"a","name":"list","startTimeUnixNano":"1798855231001000000","endTimeUnixNano":"1798855231005000000"}]}]}]}"#,
    ),
];

pub const METRICS: &[&str] = &[
    "time,pod,cpu\n2027-01-02T02:00:00Z,api,1\n2027-01-02T02:01:00Z,api,2.5\n",
    "timestamp,service,metric,value\n1798855200,api,cpu,1\n1798855260,api,cpu,2.5\n",
    r#"{"status":"success","data":{"resultType":"matrix","result":[{"metric":{"__name__":"cpu","pod":"api"},"values":[[1798855200,"1"],[1798855260,"2.5"]]}]}}"#,
];

pub const SERVICES: &[&str] = &[
    r#"{"kind":"ServiceList","items":[{"metadata":{"name":"api"},"spec":{"selector":{"app":"api"},"ports":[{"port":80}]}}]}"#,
    "apiVersion: v1\nkind: Service\nmetadata:\n  name: api # é\nspec:\n  selector:\n    app: api\n  ports:\n  - port: 80\n",
    "Name:              api\nNamespace:         shop\nSelector:          app=api\nPort:              <unset>  80/TCP\nTargetPort:        80/TCP\n",
    "$ kubectl get svc\nNAME   TYPE        CLUSTER-IP   PORT(S)   AGE   SELECTOR\napi    ClusterIP   10.0.0.1     80/TCP    9d    app=api\n",
];

pub const COMMITS: &[&str] = &[
    r#"[{"sha":"ab12cd3","timestamp":"2027-01-02T02:00:00Z","message":"Shrink the pool","files":["db.yaml"],"diff":"-size: 50\n+size: 5"}]"#,
    "commit ab12cd3\nAuthor: CI <ci@example.com>\nDate:   Sat Jan 2 03:00:00 2027 +0100\n\n    Shrink the pool\n\ndiff --git a/db.yaml b/db.yaml\n@@ -1 +1 @@\n-size: 50\n+size: 5\n",
];

#[test]
fn every_log_format_gives_time_severity_component_and_message() {
    for (content, expected) in LOGS {
        assert_eq!(list_records(&Fixture::with_file("data", content).load_view()), [*expected]);
    }
}

#[test]
fn stack_trace_is_one_record_without_following_output() {
    let trace = "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    g()\nKeyError: 'id'\n";
    let add_cri_prefix = |line: &str| format!("2027-01-02T02:00:31Z stderr F {line}\n");
    let plain = format!(
        "2027-01-02T02:00:31Z ERROR failed\n{trace}panic: boom\n2027-01-02T02:00:32Z INFO next\n"
    );
    for content in [
        plain,
        format!("ERROR failed\n{trace}panic: boom\nINFO next")
            .lines()
            .map(add_cri_prefix)
            .collect(),
    ] {
        let view = Fixture::with_file("data", content).load_view();
        let patterns = view.get_sources()[0].get_patterns().unwrap();
        let starts: Vec<_> = patterns
            .iter()
            .map(|pattern| (pattern.location.line, pattern.cause.as_deref()))
            .collect();
        assert_eq!(starts, [(1, Some("KeyError: 'id'")), (6, None), (7, None)]);
    }
}

#[test]
fn every_span_format_gives_the_same_spans() {
    for content in SPANS {
        let spans =
            Fixture::with_file("data", content).load_view().get_sources()[0].read_spans(1).unwrap();
        let described: Vec<_> = spans
            .iter()
            .map(|span| (&*span.component, &*span.operation, span.duration_ms))
            .collect();
        assert_eq!(described, [("web", "GET", 9.0), ("api", "list", 4.0)], "{content}");
        assert_eq!(spans[1].parent_id, Some(spans[0].id));
    }
}

#[test]
fn every_metric_format_gives_the_same_series() {
    for content in METRICS {
        let series =
            Fixture::with_file("data", content).load_view().get_sources()[0].read_series().unwrap();
        let samples: Vec<_> = series
            .iter()
            .flat_map(|series| &series.samples)
            .map(|sample| (sample.time.as_seconds(), sample.value))
            .collect();
        assert_eq!(
            (series[0].component.as_deref(), &*series[0].name, samples),
            (Some("api"), "cpu", vec![(1_798_855_200, 1.0), (1_798_855_260, 2.5)])
        );
    }
}

#[test]
fn every_cluster_format_gives_the_same_object() {
    for content in SERVICES {
        let view = Fixture::with_file("data", content).load_view();
        let [service] = &view.get_sources()[0].read_objects().unwrap()[..] else {
            panic!("{content}")
        };
        let selector = service.attributes.get(Attribute::Selector).unwrap();
        assert_eq!(
            [&service.kind, &service.name, &selector.value, &service.ports[0].number],
            ["Service", "api", "app=api", "80"]
        );
        assert!(view.quote(selector.location).unwrap().text.contains("app"));
    }
}

#[test]
fn every_commit_format_gives_the_same_commit() {
    for content in COMMITS {
        let [commit] = &Fixture::with_file("data", content).load_view().get_sources()[0]
            .read_changes()
            .unwrap()[..]
        else {
            panic!("{content}")
        };
        assert_eq!(
            (commit.kind, commit.time.unwrap().as_seconds(), &*commit.summary),
            (ChangeKind::Commit, 1_798_855_200, "Shrink the pool")
        );
        assert!(commit.files == ["db.yaml"] && commit.diff.contains("-size: 50\n+size: 5"));
    }
}

#[test]
fn source_kind_does_not_depend_on_file_name() {
    for (content, expected) in [
        ("2027-01-02 02:00:31,120 INFO a, b\n2027-01-02 02:00:32,120 INFO c, d\n", SourceKind::Log),
        (
            "# Runbook\n\nRun this:\n```\nNAME   READY   STATUS\napi    0/1     Error\n```\n",
            SourceKind::Document,
        ),
        ("First, stop the writer.\nThen, wait for the queue.\n", SourceKind::Document),
        ("{\n  \"retries\": 3,\n  \"region\": \"north\"\n}\n", SourceKind::Document),
        ("$ make\ncc a.c\nmake: *** [all] Error 1\n", SourceKind::BuildLog),
        ("--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a,1\n+a,2\n", SourceKind::Diff),
    ] {
        for name in ["data.csv", "data.log"] {
            assert_eq!(
                Fixture::with_file(name, content).load_view().get_sources()[0].get_kind(),
                expected,
                "{content}"
            );
        }
    }
}
