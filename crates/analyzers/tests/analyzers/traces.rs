//! Self time, network gaps and the origin of errors.

use serde_json::{Value, json};

use crate::incident::{START_SECOND, diagnose_files};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    SlowStock,
    NetworkToStock,
    FailingStock,
}

/// Jaeger's JSON for calls from `shop` through `cart` to `stock`, whose last third has the fault.
fn generate_traces(fault: Fault, has_chronic_errors: bool) -> String {
    let generate_trace = |index: i64| {
        let fault = if index >= 40 { fault } else { Fault::None };
        let stock_ms = 5 + index % 3 + if fault == Fault::SlowStock { 400 } else { 0 };
        let client_ms = stock_ms + 1 + if fault == Fault::NetworkToStock { 400 } else { 0 };
        let chain = [
            ("shop", client_ms + 6),
            ("shop", client_ms + 4),
            ("cart", client_ms + 3),
            ("cart", client_ms),
            ("stock", stock_ms),
        ];
        let to_span = |((service, duration_ms), depth): ((&str, i64), i64)| {
            let parents = Vec::from_iter((depth > 0).then(
                || json!({"refType": "CHILD_OF", "spanID": format!("{index:04x}{}", depth - 1)}),
            ));
            let is_failed = fault == Fault::FailingStock || (has_chronic_errors && depth == 2);
            let tags = Vec::from_iter(is_failed.then(|| json!({"key": "error", "value": true})));
            // As in Jaeger's clients, the root span has the id of its trace.
            json!({"traceID": format!("{index:04x}0"), "spanID": format!("{index:04x}{depth}"), "operationName": format!("{service}.call{depth}"), "references": parents,
                "startTime": (START_SECOND + index * 10) * 1_000_000 + depth * 100, "duration": duration_ms * 1000, "processID": service, "tags": tags})
        };
        let processes: serde_json::Map<_, _> = chain
            .iter()
            .map(|(service, _)| ((*service).to_owned(), json!({"serviceName": service})))
            .collect();
        json!({"spans": chain.into_iter().zip(0..).map(to_span).collect::<Vec<_>>(), "processes": processes})
    };
    json!({"data": (0..60).map(generate_trace).collect::<Value>()}).to_string()
}

#[test]
fn propagated_failure_is_attributed_to_deepest_callee() {
    for (fault, expected) in [
        (Fault::SlowStock, "is slow in itself"),
        (Fault::NetworkToStock, "network delay"),
        (Fault::FailingStock, "Errors start in stock"),
    ] {
        diagnose_files(&[("export", &generate_traces(fault, false))])
            .assert_cause("stock", expected);
    }
}

#[test]
fn new_delay_is_the_only_suspect_despite_chronic_errors() {
    let diagnosis = diagnose_files(&[("export", &generate_traces(Fault::SlowStock, true))]);
    diagnosis.assert_cause("stock", "is slow in itself");
    assert_eq!(diagnosis.hypotheses.len(), 1);
}

#[test]
fn healthy_traces_have_no_hypothesis() {
    assert_eq!(diagnose_files(&[("export", &generate_traces(Fault::None, false))]).hypotheses, []);
}
