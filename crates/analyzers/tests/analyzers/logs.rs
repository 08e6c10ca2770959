//! Log patterns against their baseline.

use blackboard_analyzers::Incident;

use crate::incident::{START_SECOND, diagnose_files, diagnose_incident, generate_log, load_view};

#[test]
fn error_message_determines_failure_category() {
    for (message, expected) in [
        ("write /data/wal: no space left on device", "has a full disk"),
        ("open /etc/app/state: read-only file system", "read-only file system"),
        ("listen tcp :8080: bind: address already in use", "its port is in use"),
        ("x509: certificate has expired or is not yet valid", "expired certificate"),
        ("FATAL: sorry, too many clients already", "is out of connections"),
        ("open /run/app.sock: permission denied", "is denied permission"),
    ] {
        diagnose_files(&[("billing.log", &generate_log(900, &format!("ERROR {message}")))])
            .assert_cause("billing", expected);
    }
}

#[test]
fn faulty_dependency_ranks_above_its_callers() {
    let diagnosis = diagnose_files(&[
        ("web.log", &generate_log(905, "ERROR call to orders failed: status 503")),
        ("orders.log", &generate_log(905, "ERROR dial tcp ledger:7000: connection refused")),
        ("ledger.log", &generate_log(900, "ERROR fsync failed: no space left on device")),
    ]);
    diagnosis.assert_cause("ledger", "full disk");
}

#[test]
fn error_present_before_onset_is_not_the_cause() {
    let noisy = generate_log(0, "ERROR telemetry export failed: connection refused");
    assert!(
        !diagnose_files(&[("web.log", &(noisy.clone() + &generate_log(1200, "").repeat(8)))])
            .is_solved()
    );
    diagnose_files(&[
        ("web.log", &noisy),
        ("jobs.log", &generate_log(900, "ERROR cannot allocate memory")),
    ])
    .assert_cause("jobs", "out of memory");
}

#[test]
fn errors_present_in_baseline_sources_are_ignored() {
    let log = generate_log(0, "ERROR open /tmp/cache: permission denied");
    let create_incident = |baseline: &str| Incident {
        sources: load_view(&[("web.log", &log)]),
        baseline: Some(load_view(&[("web.log", baseline)])),
        onset: None,
    };
    assert!(diagnose_incident(&create_incident(&log)).hypotheses.is_empty());
    diagnose_incident(&create_incident(&generate_log(1200, "")))
        .assert_cause("web", "denied permission");
}

#[test]
fn onset_after_the_data_is_replaced_with_a_warning() {
    let sources = load_view(&[("web.log", &generate_log(900, "ERROR too many open files"))]);
    let diagnosis = diagnose_incident(&Incident {
        sources,
        baseline: None,
        onset: Some(START_SECOND + 86_400),
    });
    diagnosis.assert_cause("web", "file descriptors");
    assert!(diagnosis.analysis.warnings[0].contains("after the last record"));
}

#[test]
fn healthy_log_has_no_hypothesis() {
    assert_eq!(diagnose_files(&[("web.log", &generate_log(1200, ""))]).hypotheses, []);
}

#[test]
fn long_operation_without_baseline_has_low_confidence() {
    let diagnosis = diagnose_files(&[(
        "logs_shop_web-5f6d8c7b94-k8m2z.txt",
        &"INFO query finished in 8.2 seconds\n".repeat(9),
    )]);
    assert!(
        !diagnosis.is_solved()
            && diagnosis.hypotheses[0].cause.starts_with("web logs 9 operations")
    );
}

#[test]
fn onset_in_a_long_log_is_the_first_error() {
    let format_lines = |second: i64| {
        let time = crate::incident::format_time(second);
        let error = (second >= 45_000 && second % 20 == 0)
            .then(|| format!("{time} [db] ERROR no space left on device\n"));
        format!("{time} [db] INFO served\n{}", error.unwrap_or_default())
    };
    let log: String = (0..49_700).step_by(2).map(format_lines).collect();
    let diagnosis = diagnose_files(&[("store.log", &log)]);
    diagnosis.assert_cause("store", "235 new errors");
    diagnosis.assert_cause("store", "\"[db] ERROR no space");
}
