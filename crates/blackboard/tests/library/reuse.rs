//! Tests the gate's reuse of stored solutions.

use std::time::Duration;

use blackboard::{Fork, Layout, Role, Team, Template, Window};

use crate::fixtures::{PROBLEM, build_stub_script, build_team};
use crate::stored::{FakeModel, StoreFixture};

async fn is_reused(team: &Team) -> bool {
    team.solve(PROBLEM).await.unwrap().reused
}

#[tokio::test]
async fn identical_inputs_reuse_solution_without_calls() {
    let (fixture, model) = (StoreFixture::new().await, FakeModel::default());
    let first = fixture.build_team(&FakeModel::default()).solve(PROBLEM).await.unwrap();
    let mut second = fixture.build_team(&model).solve(PROBLEM).await.unwrap();
    assert_eq!((second.reused, second.usage.calls, model.get_call_ids().len()), (true, 0, 0));
    second.reused = false;
    second.usage = first.usage;
    assert_eq!(second, first);
    assert!(!is_reused(&fixture.build_team(&model).fresh(true)).await);
    assert_eq!(fixture.store.list_runs(9).await.unwrap().len(), 2);
}

#[tokio::test]
async fn changed_input_is_cache_miss() {
    let fixture = StoreFixture::new().await;
    let build_base_team = || fixture.build_team(&FakeModel::default());
    let other_model = FakeModel { name: "other", ..FakeModel::default() };
    for team in [
        build_base_team(),
        fixture.build_team(&other_model),
        build_base_team().model_for("critic", other_model.clone()),
        build_base_team().specialist("dns", "knows names"),
        build_base_team().expert(blackboard::experts::Security),
        build_base_team().prompt(Role::Critic, Template::new(Role::Critic, "{{board}}").unwrap()),
        build_base_team().layout(Layout::AsWritten),
        build_base_team().rounds(7),
        build_base_team().max_tokens(400_000),
        build_base_team().timeout(Duration::from_secs(900)),
        build_base_team().temperature(0.5),
        build_base_team().seed(1),
        build_base_team().mask(false),
        build_base_team().window(Window { since: Some(0), until: None }),
    ] {
        assert_eq!([is_reused(&team).await, is_reused(&team).await], [false, true]);
    }
    assert!(!build_base_team().solve("Why else?").await.unwrap().reused);
}

#[tokio::test]
async fn edited_source_with_same_size_and_mtime_is_cache_miss() {
    let fixture = StoreFixture::new().await;
    let team = fixture.build_team(&FakeModel::default());
    let (log_path, large_text) =
        (fixture.get_path("app.log"), "a line of the log\n".repeat(300_000));
    let database = rusqlite::Connection::open(fixture.get_path("data.db")).unwrap();
    database.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 n").unwrap();
    for text in ["one".to_owned(), "two".to_owned(), large_text.clone() + "1", large_text + "2"] {
        std::fs::write(&log_path, text).unwrap();
        std::fs::File::open(&log_path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!([is_reused(&team).await, is_reused(&team).await], [false, true]);
    }
    database.execute_batch("UPDATE t SET n = 2").unwrap();
    assert_eq!([is_reused(&team).await, is_reused(&team).await], [false, true]);
}

#[tokio::test]
async fn custom_code_tools_failed_turns_forks_and_resumed_runs_are_not_reused() {
    let (fixture, model) = (StoreFixture::new().await, FakeModel::default());
    let failing_team =
        fixture.build_team(&FakeModel { failing_actor: Some("net"), ..FakeModel::default() });
    for team in
        [fixture.build_team(&model).tool_for("db", model.build_restart_tool()), failing_team]
    {
        assert_eq!([is_reused(&team).await, is_reused(&team).await], [false, false]);
    }
    for _ in 0..2 {
        assert!(!is_reused(&build_team(build_stub_script()).store(fixture.store.clone())).await);
    }
    let team = fixture.build_team(&model);
    fixture
        .build_team(&FakeModel { failing_actor: Some("critic"), ..FakeModel::default() })
        .solve(PROBLEM)
        .await
        .unwrap_err();
    assert!(team.resume("last").outcome().await.unwrap().is_solved());
    assert!(team.fork("last", Fork::default()).outcome().await.unwrap().is_solved());
    assert!(!is_reused(&team).await);
}
