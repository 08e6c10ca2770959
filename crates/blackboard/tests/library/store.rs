//! Tests what the store persists and how it detects modification.

use std::time::Duration;

use blackboard::{Action, Board, Evidence, Expert, ExpertError, QuoteState, Script, Team};
use serde_json::json;

use crate::fixtures::{CAUSE, PROBLEM, build_stub_script, build_team};
use crate::stored::{FakeModel, StoreFixture};

#[tokio::test]
async fn modified_or_deleted_record_breaks_hash_chain() {
    let fixture = StoreFixture::new().await;
    fixture.build_team(&FakeModel::default()).solve(PROBLEM).await.unwrap();
    for (sql, expected) in [
        ("DELETE FROM records WHERE seq = (SELECT max(seq) FROM records)", "hash chain mismatch"),
        ("DELETE FROM records WHERE seq = 5", "record 5 is missing"),
        ("UPDATE records SET record = record || ' ' WHERE seq = 3", "record 3 does not match"),
    ] {
        fixture.execute_sql(sql);
        assert!(fixture.store.ledger("last").await.unwrap_err().to_string().contains(expected));
    }
    fixture.store.delete("last").await.unwrap();
}

#[tokio::test]
async fn any_modified_sqlite_record_byte_breaks_hash_chain() {
    let fixture = StoreFixture::with_url(None).await;
    fixture.build_team(&FakeModel::default()).solve(PROBLEM).await.unwrap();
    let (connection, mut random) = (fixture.open_sqlite(), fastrand::Rng::with_seed(6));
    let read_error_message = async || fixture.store.ledger("last").await.unwrap_err().to_string();
    let record_count = fixture.store.ledger("last").await.unwrap().get_records().len() as u32;
    for seq in 1..=record_count {
        let select_sql = "SELECT CAST(record AS BLOB) FROM records WHERE seq = ?";
        let original: Vec<u8> = connection.query_row(select_sql, [seq], |row| row.get(0)).unwrap();
        let update_sql = "UPDATE records SET record = CAST(? AS TEXT) WHERE seq = ?";
        for index in [0, random.usize(..original.len()), original.len() - 1] {
            let mut changed = original.clone();
            changed[index] ^= random.u8(1..);
            connection.execute(update_sql, (changed, seq)).unwrap();
            assert!(
                read_error_message()
                    .await
                    .contains(&format!("record {seq} does not match its hash"))
            );
        }
        connection.execute(update_sql, (original, seq)).unwrap();
    }
}

#[tokio::test]
async fn verify_checks_quotes_against_current_sources() {
    let fixture = StoreFixture::new().await;
    fixture.build_team(&FakeModel::default()).solve(PROBLEM).await.unwrap();
    let ledger = fixture.store.ledger("last").await.unwrap();
    for (text, expected_state, change_count) in [
        (Some(format!("start\nset {CAUSE}\n")), QuoteState::Found, 0),
        (Some(format!("new\nstart\nset {CAUSE}\n")), QuoteState::Moved(3), 1),
        (Some(format!("start\nset {CAUSE}0\n")), QuoteState::Missing, 1),
        (None, QuoteState::Missing, 1),
    ] {
        std::fs::remove_file(fixture.get_path("deploy.log")).unwrap();
        if let Some(text) = text {
            std::fs::write(fixture.get_path("deploy.log"), text).unwrap();
        }
        let verification = ledger.verify().await.unwrap();
        assert_eq!(
            (verification.quotes[0].state, verification.changes.len()),
            (expected_state, change_count)
        );
        assert_eq!(verification.is_ok(), expected_state != QuoteState::Missing);
    }
}

#[tokio::test]
async fn find_resolves_unique_prefix_and_delete_erases_data() {
    let fixture = StoreFixture::new().await;
    let (store, team) = (&fixture.store, Team::builtin().store(fixture.store.clone()));
    for number in 0..17 {
        team.solve(format!("What is {number} + 987654321?")).await.unwrap();
    }
    let runs = store.list_runs(99).await.unwrap();
    assert_eq!((runs.len(), runs[0].title.as_str()), (17, "What is 16 + 987654321?"));
    assert_eq!(
        store.resolve_run_id(&runs[3].run.0[..9].to_uppercase()).await.unwrap(),
        runs[3].run
    );
    let mut errors = String::new();
    for name in "0123456789abcdef".split("").chain(["%", "' OR 1"]) {
        errors.extend(store.resolve_run_id(name).await.err().map(|error| error.to_string()));
    }
    assert!(errors.contains("could be") && errors.contains("there is no run `%`"));

    assert_eq!(store.delete_older_than(Duration::MAX).await.unwrap(), []);
    fixture.execute_sql("UPDATE runs SET started = '2020-01-01T00:00:00.000Z' WHERE number < 17");
    assert_eq!(store.delete_older_than(Duration::from_secs(3600)).await.unwrap().len(), 16);
    assert_eq!(store.delete("last").await.unwrap(), runs[0].run);
    for file in ["runs.db", "runs.db-wal"].into_iter().filter(|_| fixture.url.is_none()) {
        let bytes = std::fs::read(fixture.get_path(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("987654321"));
    }
}

#[tokio::test]
async fn stored_run_is_under_three_times_its_text_size() {
    let (fixture, repeat_word) =
        (StoreFixture::with_url(None).await, |word: &str| format!("{word} ").repeat(100));
    let problem = "Checkout stalls. ".repeat(470);
    let build_script = || {
        let script = Script::new().selects(["logs", "db"]).adds("logs", &repeat_word("error"));
        let script = script
            .adds("db", &repeat_word("queue"))
            .selects(["net"])
            .adds("net", &repeat_word("quiet"));
        script.selects(["critic"]).solves("The pool.")
    };
    for _ in 0..20 {
        build_team(build_script()).store(fixture.store.clone()).solve(&problem).await.unwrap();
    }
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let size: u32 = fixture.open_sqlite().query_row(size, [], |row| row.get(0)).unwrap();
    let text_size = problem.len() + 3 * repeat_word("error").len();
    assert!(size as usize / 20 < 3 * text_size, "{} bytes for {text_size}", size / 20);
}

#[tokio::test]
async fn concurrent_runs_are_stored_completely() {
    let fixture = StoreFixture::new().await;
    let second_store = fixture.reopen_store().await;
    let runs = [&fixture.store, &second_store].into_iter().cycle().take(60).map(|store| {
        let team = build_team(build_stub_script()).store(store.clone());
        tokio::spawn(async move { team.solve(PROBLEM).await.unwrap() })
    });
    for outcome in futures::future::try_join_all(runs).await.unwrap() {
        assert_eq!(
            second_store.ledger(&outcome.run.0).await.unwrap().replay().await.unwrap(),
            outcome
        );
    }
}

#[tokio::test]
async fn any_finding_round_trips() {
    struct EdgeCaseExpert;
    impl Expert for EdgeCaseExpert {
        fn name(&self) -> &str {
            "odd"
        }
        fn capability(&self) -> &str {
            "finds odd values"
        }
        async fn contribute(&self, _: &Board) -> Result<Action, ExpertError> {
            let values = json!([0.1 + 0.2, 1e300, u64::MAX, i64::MIN, "\0\u{1b}\"é", {"event": 1}]);
            Ok(Evidence::new((0..130).fold(values, |inner, _| json!([inner])), 2.0 / 3.0)?.into())
        }
    }
    let fixture = StoreFixture::new().await;
    let outcome =
        Team::witnesses().expert(EdgeCaseExpert).store(fixture.store.clone()).solve(PROBLEM).await;
    assert_eq!(
        fixture.store.ledger("last").await.unwrap().replay().await.unwrap(),
        outcome.unwrap()
    );
}
