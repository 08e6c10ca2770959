//! Tests resuming, forking and replaying stored runs.

use blackboard::experts::{Math, Security};
use blackboard::{
    EntryId, Error, Event, Fault, FaultKind, Fork, Ledger, Mode, Model, Outcome, Reply, Request,
    Script, Status, StopReason, Team,
};
use serde_json::json;

use crate::fixtures::{PROBLEM, build_stub_script, build_team};
use crate::stored::{FakeModel, StoreFixture};

async fn load_last_run(fixture: &StoreFixture) -> Ledger {
    let ledger = fixture.store.ledger("last").await.unwrap();
    assert_eq!(ledger.replay().await.unwrap(), ledger.build_outcome());
    ledger
}

fn count_events(ledger: &Ledger, is_counted: impl Fn(&Event) -> bool) -> usize {
    ledger.get_records().iter().filter(|record| is_counted(&record.event)).count()
}

fn get_notices(ledger: &Ledger) -> Vec<&str> {
    let notices = ledger.get_records().iter().filter_map(|record| match &record.event {
        Event::Noticed { notice } => Some(notice.as_str()),
        _ => None,
    });
    notices.collect()
}

#[tokio::test]
async fn resume_after_any_record_gives_same_outcome_without_repeated_calls() {
    let fixture = StoreFixture::new().await;
    let build_team = |model: &FakeModel| {
        fixture.build_team(model).tool_for("db", model.build_restart_tool()).expert(Security)
    };
    for failing_actor in [None, Some("net")] {
        let build_model = || FakeModel { failing_actor, ..FakeModel::default() };
        for record_count in 1.. {
            let (original_model, resumed_model) = (build_model(), build_model());
            let original = build_team(&original_model).solve(PROBLEM).await.unwrap();
            assert!(original.grounded);
            if record_count > load_last_run(&fixture).await.get_records().len() {
                assert!(record_count > 30);
                break;
            }
            fixture.truncate_records(record_count);
            let truncated = fixture.store.ledger("last").await.unwrap();
            let resumed = build_team(&resumed_model).resume("last").outcome().await.unwrap();

            // An attempt with a `Faulted` record but no `Missed` record is repeated and charged again.
            let is_failed_attempt = |event: &Event| matches!(event, Event::Faulted { .. });
            let is_abandoned_call = |event: &Event| matches!(event, Event::Missed { .. });
            let mut expected = original.clone();
            if count_events(&truncated, is_failed_attempt)
                > count_events(&truncated, is_abandoned_call)
            {
                expected.usage.calls += 1;
            }
            assert!(resumed.warnings.iter().all(|warning| warning.contains("was not run again")));
            expected.warnings.clone_from(&resumed.warnings);
            assert_eq!(resumed, expected, "cut after {record_count}");
            assert_eq!(load_last_run(&fixture).await.build_outcome(), resumed);
            let completed_count = count_events(&truncated, |event| {
                matches!(event, Event::Replied { .. }) || is_abandoned_call(event)
            });
            assert_eq!(
                resumed_model.get_call_ids().len(),
                original_model.get_call_ids().len() - completed_count,
                "cut after {record_count}"
            );
            let invoked_count =
                count_events(&truncated, |event| matches!(event, Event::Invoked { .. }));
            assert_eq!(*resumed_model.restart_count.lock().unwrap() as usize, 1 - invoked_count);
        }
    }
}

#[tokio::test]
async fn resume_reports_interrupted_tool_without_rerunning_it() {
    let (fixture, original_model, resumed_model) =
        (StoreFixture::new().await, FakeModel::default(), FakeModel::default());
    fixture
        .build_team(&original_model)
        .tool_for("db", original_model.build_restart_tool())
        .solve(PROBLEM)
        .await
        .unwrap();
    let records = load_last_run(&fixture).await.get_records().to_vec();
    fixture.truncate_records(
        1 + records
            .iter()
            .position(|record| matches!(record.event, Event::Invoked { .. }))
            .unwrap(),
    );
    fixture
        .build_team(&resumed_model)
        .tool_for("db", resumed_model.build_restart_tool())
        .resume("last")
        .outcome()
        .await
        .unwrap();
    assert_eq!(*resumed_model.restart_count.lock().unwrap(), 0);
    assert!(
        get_notices(&load_last_run(&fixture).await)[0]
            .starts_with("db called restart: it was started before")
    );
    let requests = resumed_model.requests.lock().unwrap();
    assert!(
        requests.iter().any(|request| request.prompt.contains("may or may not have taken effect"))
    );
}

#[tokio::test]
async fn resume_retries_only_failed_call_and_reports_changed_sources() {
    let (fixture, healthy_model) = (StoreFixture::new().await, FakeModel::default());
    std::fs::write(fixture.get_path("old.log"), "old").unwrap();
    let failing_model = FakeModel { failing_actor: Some("critic"), ..FakeModel::default() };
    let error = fixture.build_team(&failing_model).solve(PROBLEM).await.unwrap_err();
    assert_eq!(&load_last_run(&fixture).await.build_outcome(), error.get_outcome().unwrap());
    std::fs::rename(fixture.get_path("old.log"), fixture.get_path("new.log")).unwrap();
    std::fs::write(fixture.get_path("deploy.log"), "rotated").unwrap();

    let outcome = fixture.build_team(&healthy_model).resume("last").outcome().await.unwrap();
    assert!(outcome.is_solved());
    assert_eq!(
        (healthy_model.get_call_ids().len(), outcome.usage.calls),
        (1, failing_model.get_call_ids().len() as u64 + 1)
    );
    assert_eq!(
        get_notices(&load_last_run(&fixture).await),
        [
            "source deploy.log has changed",
            "source old.log no longer exists",
            "source new.log is new"
        ]
    );
}

#[tokio::test]
async fn resume_continues_only_if_limit_is_raised() {
    let fixture = StoreFixture::new().await;
    let script = Script::new().selects(["db"]).adds("db", "Full.").objects("Why?", "The pool.");
    let round_limited = build_team(script.clone()).store(fixture.store.clone()).rounds(1);
    let first = round_limited.solve(PROBLEM).await.unwrap();
    assert_eq!(round_limited.resume("last").outcome().await.unwrap(), first);
    let _ = script.selects(["critic"]).solves("The pool.");
    let second = round_limited.rounds(2).resume("last").outcome().await.unwrap();
    assert_eq!((second.status, second.rounds, second.usage.calls), (Status::Solved, 2, 5));
    assert_eq!(load_last_run(&fixture).await.build_outcome(), second);

    let token_limited =
        build_team(NeverSolvingModel).store(fixture.store.clone()).max_tokens(9000).rounds(20);
    let first = token_limited.solve(PROBLEM).await.unwrap();
    assert_eq!(first.stop, Some(StopReason::Budget));
    assert_eq!(token_limited.resume("last").outcome().await.unwrap(), first);
    let error = token_limited.clone().max_tokens(9001).resume("last").outcome().await.unwrap_err();
    assert!(error.to_string().contains("cannot pay for another round"));
    let second = token_limited.max_tokens(20_000).resume("last").outcome().await.unwrap();
    assert_eq!(second.stop, Some(StopReason::Budget));
    assert!((9001..=20_000).contains(&second.usage.tokens()) && second.rounds > first.rounds);
    assert_eq!(load_last_run(&fixture).await.build_outcome(), second);
}

/// Never solves the problem. As a witness, it reports the finding 84.
struct NeverSolvingModel;

impl Model for NeverSolvingModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        let text = match request.call_id.actor.as_str() {
            "control" => json!({"activate": ["db"], "why": "More."}),
            "critic" => json!({"solved": false, "objection": "More."}),
            _ => {
                json!({"add": format!("{}", request.call_id.round), "finding": 84, "confidence": 1})
            }
        };
        let mut reply = Reply::new(text.to_string());
        reply.usage.input_tokens = 900;
        reply.usage.output_tokens = 250;
        Ok(reply)
    }
}

#[tokio::test]
async fn resume_witness_run_after_budget_forks_and_keeps_replies() {
    let fixture = StoreFixture::new().await;
    let team = build_team(NeverSolvingModel).mode(Mode::Witness).store(fixture.store.clone());
    let first = team.clone().max_tokens(2600).solve(PROBLEM).await.unwrap();
    assert_eq!(first.stop, Some(StopReason::Budget));
    let second = team.resume("last").outcome().await.unwrap();
    assert!(second.is_solved() && second.run != first.run);
    assert_eq!(first.usage.calls + second.usage.calls, 3);
    assert_eq!(load_last_run(&fixture).await.build_outcome(), second);
}

#[tokio::test]
async fn resume_retries_only_failed_witness() {
    let fixture = StoreFixture::new().await;
    let build_reply = |confidence| json!({"add": "So.", "finding": 84, "confidence": confidence});
    let failure = Err(Fault::new(FaultKind::Rejected, "down"));
    let script =
        Script::new().says("p", build_reply(0.2)).gives("q", failure).says("q", build_reply(0.9));
    let team = Team::new(script.clone()).specialist("p", "counts").specialist("q", "counts");
    let team = team.mode(Mode::Witness).store(fixture.store.clone());
    assert_eq!(team.solve(PROBLEM).await.unwrap().failed_turns.len(), 1);
    let outcome = team.resume("last").outcome().await.unwrap();
    assert_eq!((outcome.board.findings().count(), script.requests().len()), (2, 3));
}

#[tokio::test]
async fn resume_applies_lower_round_limit() {
    let fixture = StoreFixture::new().await;
    build_team(Script::new()).store(fixture.store.clone()).solve(PROBLEM).await.unwrap_err();
    let team = build_team(NeverSolvingModel).store(fixture.store.clone()).rounds(2);
    assert_eq!(team.resume("last").outcome().await.unwrap().rounds, 2);
}

#[tokio::test]
async fn run_has_single_writer_until_dropped_or_cancelled() {
    let fixture = StoreFixture::new().await;
    let team = fixture.build_team(&FakeModel::default());
    let mut run = team.start(PROBLEM).unwrap();
    while !matches!(run.next_record().await.unwrap().event, Event::Replied { .. }) {}
    assert_eq!(fixture.store.list_runs(1).await.unwrap()[0].status, Status::Running);
    for result in [
        team.resume("last").outcome().await.map(drop),
        fixture.store.delete("last").await.map(drop),
    ] {
        assert!(result.unwrap_err().to_string().contains("is already running"));
    }
    drop(run);
    assert_eq!(load_last_run(&fixture).await.build_outcome().status, Status::Interrupted);

    let mut run = team.resume("last");
    while !matches!(run.next_record().await.unwrap().event, Event::Closed { .. }) {}
    run.cancel();
    assert_eq!(run.outcome().await.unwrap().stop, Some(StopReason::Cancelled));
    assert!(team.resume("last").outcome().await.unwrap().is_solved());
    load_last_run(&fixture).await;
}

#[tokio::test]
async fn fork_applies_hint_retraction_and_model_and_survives_parent_deletion() {
    let fixture = StoreFixture::new().await;
    let build_team = |script| build_team(script).store(fixture.store.clone());
    let parent = build_team(build_stub_script()).solve(PROBLEM).await.unwrap();
    let script = Script::new().selects(["critic"]).solves("The deploy.");
    let hints = vec!["A deploy ran, with password=hunter2secret.".into()];
    let fork = Fork { round: Some(1), hints, retract: vec![EntryId(3)] };
    let child = build_team(script.clone()).fork(&parent.run.0[..8], fork).outcome().await.unwrap();

    let list_findings = |outcome: &Outcome| -> Vec<String> {
        outcome.board.findings().map(|entry| format!("{} {}", entry.id, entry.author)).collect()
    };
    assert_eq!(
        (list_findings(&child), child.rounds, child.usage.calls),
        (vec!["2 logs".into(), "4 user".into()], 2, 2)
    );
    let prompt = &script.requests()[0].prompt;
    assert!(
        prompt.contains("A deploy ran")
            && !prompt.contains("hunter2")
            && !prompt.contains("is full")
    );
    let ledger = fixture.store.ledger(&parent.run.0).await.unwrap();
    assert_eq!(ledger.build_outcome(), parent);
    assert_eq!(list_findings(&ledger.build_outcome_after(1).unwrap()), ["2 logs", "3 db"]);
    fixture.store.delete(&parent.run.0).await.unwrap();
    assert_eq!(load_last_run(&fixture).await.build_outcome(), child);

    // Forking reopens a solved run. A fork past the round limit gets that many more rounds.
    let script = Script::new().selects([]).objects("Which?", "The deploy.");
    let second_fork =
        build_team(script).rounds(1).fork("last", Fork::default()).outcome().await.unwrap();
    assert_eq!((second_fork.status, second_fork.rounds), (Status::Unsolved, 3));
}

#[tokio::test]
async fn invalid_fork_stores_nothing() {
    let fixture = StoreFixture::new().await;
    let team = build_team(build_stub_script()).expert(Math).store(fixture.store.clone());
    team.solve(PROBLEM).await.unwrap();
    let team_without_math: Team =
        crate::fixtures::build_team(Script::new()).store(fixture.store.clone());
    for (team, fork, cause) in [
        (&team, Fork { round: Some(4), ..Fork::default() }, "no round 4"),
        (&team, Fork { retract: vec![EntryId(1)], ..Fork::default() }, "is the problem"),
        (
            &team,
            Fork { round: Some(1), retract: vec![EntryId(4)], hints: vec![] },
            "not on the board",
        ),
        (&team, Fork { hints: vec![" ".into()], ..Fork::default() }, "hint is empty"),
        (&team_without_math, Fork::default(), "an expert `math`, which this team lacks"),
    ] {
        let Err(Error::BadInput(error)) = team.fork("last", fork).outcome().await else { panic!() };
        assert!(error.cause.contains(cause), "{error}");
    }
    assert_eq!(fixture.store.list_runs(9).await.unwrap().len(), 1);
}

#[tokio::test]
async fn replay_reports_first_difference() {
    for (event, old, new, round, expected) in [
        ("added", "is full", "is fine", 1, r#"has "The pool is fine." as its `entry.content`"#),
        (
            "started",
            "knows the network",
            "knows DNS",
            1,
            "no recorded result for a call by control",
        ),
        ("replied", "No packets", "All packets", 2, r#"the rules give "All packets were lost.""#),
        ("ended", "solved", "unsolved", 3, "`status`"),
    ] {
        let fixture = StoreFixture::new().await;
        build_team(build_stub_script()).store(fixture.store.clone()).solve(PROBLEM).await.unwrap();
        fixture.tamper_record(event, old, new).await;
        let difference = fixture.store.ledger("last").await.unwrap().replay().await.unwrap_err();
        assert!(difference.round == round && difference.what.contains(expected), "{difference}");
    }
}
