//! Tests stores of format 1, written by the first release. The files in `frozen/` never change.

use std::path::{Path, PathBuf};

use blackboard::{PageQuery, ReplyFormat, Script, Status, Store, Team};
use serde_json::{Value, json};

use test_support::database;

/// Returns whether `actual` contains every field of `expected`. Later releases may add fields.
pub fn is_json_superset(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (_, Value::Object(fields)) => {
            fields.iter().all(|(key, expected)| is_json_superset(&actual[key], expected))
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual
                    .iter()
                    .zip(expected)
                    .all(|(actual, expected)| is_json_superset(actual, expected))
        }
        _ => actual == expected,
    }
}

#[tokio::test]
async fn format_1_store_opens_replays_and_resumes() {
    let frozen_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/library/frozen");
    let directory = tempfile::tempdir().unwrap();
    let (location, outcomes) = match database::create_database() {
        Some(url) => {
            database::run_psql(
                &url,
                &["--file", frozen_directory.join("postgres-1.sql").to_str().unwrap()],
            );
            (PathBuf::from(url), "postgres-1.jsonl")
        }
        None => {
            std::fs::copy(frozen_directory.join("sqlite-1.db"), directory.path().join("runs.db"))
                .unwrap();
            (directory.path().join("runs.db"), "sqlite-1.jsonl")
        }
    };
    let (store, outcomes) = (
        Store::open(location).await.unwrap(),
        std::fs::read_to_string(frozen_directory.join(outcomes)).unwrap(),
    );
    assert_eq!(store.list_runs(99).await.unwrap().len(), outcomes.lines().count());
    for line in outcomes.lines() {
        let expected: Value = line.parse().unwrap();
        let ledger = store.ledger(expected["run"].as_str().unwrap()).await.unwrap();
        assert!(is_json_superset(&json!(ledger.build_outcome()), &expected), "{line}");
        // The migration makes the solution searchable.
        if let Some(solution) = expected["solution"].as_str() {
            let search = solution.chars().take(100).collect();
            let runs = store.search_runs(PageQuery { limit: 99, search, ..PageQuery::default() });
            assert!(runs.await.unwrap().contains(ledger.get_summary()), "{solution}");
        }
        // Only the prompts of a plain team never change.
        if let Err(difference) = ledger.replay().await {
            assert_ne!(ledger.get_rules().form, ReplyFormat::Plain);
            assert!(
                difference.what.contains("0.1.0")
                    && difference.what.contains(env!("CARGO_PKG_VERSION"))
            );
        }
        assert!(!ledger.list_model_names().is_empty() || expected["usage"]["calls"] == 0);
    }

    // The newest run was killed during the critic's call.
    assert_eq!(store.list_runs(1).await.unwrap()[0].status, Status::Interrupted);
    let team =
        Team::new(Script::new().solves("The pool (entry 2).")).specialist("db", "knows pools");
    assert!(team.store(store).resume("last").outcome().await.unwrap().is_solved());
}
