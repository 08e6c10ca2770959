//! The selection of the change that triggered an incident.

use serde_json::json;

use crate::incident::{Diagnosis, diagnose_files, format_time, generate_log};

fn diagnose_with_commits(error: &str) -> Diagnosis {
    let commits = [
        ("a1a1a1a", 100, "mailer/config.py", "-SMTP_POOL_SIZE = 40\n+SMTP_POOL_SIZE = 2"),
        ("b2b2b2b", 500, "mailer/send.py", "-logger.debug('queued')\n+logger.debug('queued mail')"),
        ("c3c3c3c", 800, "docs/smtp-pool.md", "+The SMTP pool has connections."),
        ("d4d4d4d", 1100, "mailer/config.py", "-SMTP_POOL_TIMEOUT = 5\n+SMTP_POOL_TIMEOUT = 9"),
    ];
    let commits = commits.map(|(hash, second, path, diff)| json!({"sha": hash, "timestamp": format_time(second), "message": "Tidy up", "files": [path], "diff": diff}));
    diagnose_files(&[
        ("mailer.log", &generate_log(900, error)),
        ("history", &json!(commits).to_string()),
    ])
}

#[test]
fn matching_commit_before_onset_is_reported_as_trigger() {
    let diagnosis = diagnose_with_commits("ERROR smtp pool exhausted: no available connection");
    diagnosis.assert_cause("mailer", "a1a1a1a");
    let causes: String = diagnosis.hypotheses.iter().map(|hypothesis| &*hypothesis.cause).collect();
    assert!(
        !causes.contains("c3c3c3c")
            && !causes.contains("d4d4d4d")
            && !diagnosis.hypotheses[0].cause.contains("b2b2b2b")
    );
}

#[test]
fn expired_certificate_has_no_trigger_commit() {
    let diagnosis = diagnose_with_commits("ERROR smtp pool: x509: certificate has expired");
    diagnosis.assert_cause("mailer", "expired certificate");
    assert!(!diagnosis.hypotheses[0].cause.contains("Commit"));
}
