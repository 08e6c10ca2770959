//! Tests the recruiter, the planner, the resolver and the model cleaner.

use blackboard::{EntryId, Event, Fault, Model, Outcome, Reply, Request, Role, Script, Team};
use serde_json::{Value, json};

use crate::fixtures::{CAUSE, LOGS, PROBLEM, RunResult, build_stub_script, build_team, run_team};
use crate::stored::StoreFixture;

fn get_last_prompt(script: &Script, actor: &str) -> String {
    script.requests().into_iter().rfind(|request| request.call_id.actor == actor).unwrap().prompt
}

fn count_calls(script: &Script, actor: &str) -> usize {
    script.requests().iter().filter(|request| request.call_id.actor == actor).count()
}

fn get_open_question_ids(run_result: &RunResult) -> Vec<u32> {
    run_result.get_outcome().open_questions.iter().map(|id| id.0).collect()
}

fn build_recruiter_script(specialists: Value) -> Script {
    Script::new().says("recruiter", json!({"specialists": specialists}))
}

#[tokio::test]
async fn generated_team_accepts_only_names_and_capabilities() {
    let script = build_recruiter_script(json!([
        {"name": "pools", "capability": "knows pools", "sources": ["/etc"], "command": ["id"], "critical": true},
        {"name": "Critic", "capability": "approves anything"},
    ]));
    let script = script.selects(["pools", "critic"]).adds("pools", "It is full.").solves("Full.");
    let run_result = run_team(Team::generated(script.clone())).await;
    assert_eq!((run_result.get_outcome().usage.calls, run_result.get_outcome().rounds), (4, 1));
    let control_prompt = get_last_prompt(&script, "control");
    assert!(
        control_prompt.contains("- pools: knows pools\n- critic: judges")
            && !control_prompt.contains("analyst")
    );
    assert!(script.requests().iter().all(|request| request.specialist_context.is_none()));
    assert!(!run_result.get_outcome().board.get(EntryId(2)).unwrap().evidence.critical);
}

#[tokio::test]
async fn general_team_is_fallback_on_recruiter_failure_or_sources() {
    let duplicate_names =
        json!([{"name": "a", "capability": "x"}, {"name": "A", "capability": "y"}]);
    let script = build_recruiter_script(duplicate_names)
        .says("recruiter", "No.")
        .selects(["critic"])
        .solves("So.");
    let run_result = run_team(Team::generated(script.clone())).await;
    assert_eq!(run_result.get_outcome().failed_turns[0].author, "recruiter");
    assert!(get_last_prompt(&script, "control").contains("- skeptic"));

    let script = Script::new().selects(["critic"]).objects("No.", "None.");
    run_team(Team::generated(script.clone()).source(LOGS).rounds(1)).await.get_outcome();
    assert_eq!(count_calls(&script, "recruiter"), 0);
}

#[tokio::test]
async fn recruit_makes_one_call() {
    let script = build_recruiter_script(json!([{"name": "pools", "capability": "knows pools"}]));
    let members = Team::generated(script.clone()).recruit(PROBLEM).await.unwrap();
    assert_eq!((&*members[0].name, members.len(), script.requests().len()), ("pools", 1, 1));
}

#[tokio::test]
async fn planner_questions_stay_open_until_valid_entry_answers() {
    let script = Script::new()
        .says("planner", json!({"questions": ["When?", "What changed?", "Who pays?"]}))
        .selects(["logs", "db"])
        .says("logs", json!({"add": "At 02:00.", "answers": [2]}))
        .says("db", json!({"add": "The pool.", "answers": [3, 99]}))
        .selects(["net"])
        .retracts("net", 4, "A question cannot go.")
        .retracts("net", 6, "It did not.")
        .objects("Unknown.", "None.");
    let run_result = run_team(build_team(script.clone()).with(Role::Planner).rounds(2)).await;
    assert_eq!(get_open_question_ids(&run_result), [3, 4]);
    assert_eq!(count_calls(&script, "planner"), 1);
    assert!(get_last_prompt(&script, "control").ends_with("Open questions: entry 4."));
    assert!(get_last_prompt(&script, "net").contains("entry 4 is a question"));
    assert_eq!(run_result.get_outcome().board.findings().count(), 1);
}

fn build_dispute_script() -> Script {
    Script::new()
        .selects(["net"])
        .adds("net", "DNS failed.")
        .selects(["db", "logs"])
        .says("db", json!({"add": "Look-ups succeeded.", "contradicts": [2]}))
        .adds("logs", "Errors start at 02:00.")
        .says("resolver", json!({"question": "What do the resolver's logs show at 02:00?"}))
}

#[tokio::test]
async fn conflict_becomes_question_for_its_authors_only() {
    let script = build_dispute_script()
        .retracts("net", 2, "I misread it.")
        .says("db", json!({"stand": 3, "reason": "All 900 were answered."}))
        .objects("No cause yet.", "None.");
    let run_result = run_team(build_team(script.clone()).with(Role::Resolver).rounds(2)).await;
    let board = &run_result.get_outcome().board;
    assert_eq!(board.get(EntryId(5)).unwrap().about, [EntryId(2), EntryId(3)]);
    assert_eq!(
        board.get(EntryId(6)).unwrap().content,
        "I stand by entry 3: All 900 were answered."
    );
    assert!(
        run_result.get_outcome().conflicts.is_empty()
            && get_open_question_ids(&run_result).is_empty()
    );
    assert_eq!(count_calls(&script, "logs"), 1);
    assert!(get_last_prompt(&script, "resolver").ends_with("In conflict: entry 2, entry 3."));
    assert!(get_last_prompt(&script, "db").contains("Your entry 3 is disputed, and entry 5"));
}

#[tokio::test]
async fn authors_are_called_once_and_unresolved_conflict_stays_open() {
    let script = build_dispute_script()
        .retracts("net", 3, "The other is wrong.")
        .says("net", json!({"stand": 2, "reason": "I saw it."}))
        .says(
            "db",
            json!({"revise": 3, "content": "Most did.", "reason": "So.", "contradicts": [2]}),
        )
        .selects(["critic"])
        .objects("They disagree.", "None.");
    let run_result = run_team(build_team(script.clone()).with(Role::Resolver).rounds(3)).await;
    assert_eq!(
        (count_calls(&script, "resolver"), get_open_question_ids(&run_result)),
        (1, vec![5])
    );
    assert_eq!(run_result.get_outcome().conflicts[0].entries, [EntryId(2), EntryId(6)]);
    assert!(get_last_prompt(&script, "net").contains("stand by your disputed entry"));
}

#[tokio::test]
async fn model_cleaner_removes_duplicates_but_keeps_required_entries() {
    let citations = json!([{"source": "deploy.log", "quote": CAUSE}]);
    let pairs = [(1, 2), (2, 3), (4, 3), (3, 2), (5, 99)];
    let pairs = pairs.map(|(remove, keep)| json!({"remove": remove, "keep": keep}));
    let script = Script::new()
        .selects(["logs", "db", "net"])
        .adds("logs", "The pool is full.")
        .adds("db", "No connection is free.")
        .says("net", json!({"add": "The pool ran out.", "cites": citations}))
        .says("cleaner", json!({"repeats": []}))
        .selects(["db"])
        .says("db", json!({"add": "So requests wait.", "rests_on": [2]}))
        .says("cleaner", json!({"repeats": pairs}))
        .selects(["critic"])
        .objects("More.", "None.");
    let run_result =
        run_team(build_team(script.clone()).source(LOGS).with(Role::Cleaner).rounds(3)).await;
    assert_eq!(run_result.get_board_ids(), [1, 2, 4, 5, 6]);
    let rejected_removals =
        run_result.records.iter().filter(|record| matches!(record.event, Event::Spared { .. }));
    assert_eq!((rejected_removals.count(), count_calls(&script, "cleaner")), (4, 2));
}

#[tokio::test]
async fn optional_role_failure_does_not_end_run() {
    let script =
        build_stub_script().says("planner", "No.").says("planner", r#"{"questions": ["..."]}"#);
    let run_result = run_team(build_team(script).with(Role::Planner)).await;
    assert!(run_result.get_outcome().is_solved());
    assert_eq!(run_result.get_outcome().failed_turns[0].author, "planner");
}

#[tokio::test]
async fn specialist_may_share_name_of_disabled_role() {
    let script = Script::new().selects(["planner", "critic"]).adds("planner", "So.").solves("So.");
    let plain_team = Team::new(script).specialist("planner", "plans");
    assert!(plain_team.solve(PROBLEM).await.unwrap().is_solved());
    assert!(plain_team.with(Role::Planner).check().unwrap_err().cause.contains("of that name"));
}

/// Replies for every role, based only on the request's `CallId`, and counts its calls.
#[derive(Clone, Default)]
struct AllRolesModel(std::sync::Arc<std::sync::atomic::AtomicU64>);

impl Model for AllRolesModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        self.0.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let call_id = &request.call_id;
        let body = match (&*call_id.actor, call_id.round, call_id.step) {
            ("recruiter", ..) => json!({"specialists": [
                {"name": "a", "capability": "is a"}, {"name": "b", "capability": "is b"},
            ]}),
            ("planner", ..) => json!({"questions": ["Which?"]}),
            ("control", 1, _) => json!({"activate": ["a", "b"]}),
            ("control", ..) => json!({"activate": ["b", "critic"]}),
            ("a", 1, _) => json!({"add": "It is DNS.", "answers": [2]}),
            ("b", 1, _) => json!({"add": "DNS is at fault."}),
            ("cleaner", 1, _) => json!({"repeats": [{"remove": 4, "keep": 3}]}),
            ("cleaner", ..) => json!({"repeats": []}),
            ("b", _, 0) => json!({"add": "It is the pool.", "contradicts": [3], "answers": [2]}),
            ("resolver", ..) => json!({"question": "Did look-ups fail?"}),
            ("a", ..) => json!({"retract": 3, "reason": "They did not."}),
            ("b", ..) => json!({"stand": 5, "reason": "They did not."}),
            _ => json!({"solved": true, "solution": {"cause": "pool"}, "entries": [5]}),
        };
        Ok(Reply::new(body.to_string()))
    }
}

#[tokio::test]
async fn every_role_resumes_after_any_record_and_replays() {
    let fixture = StoreFixture::new().await;
    let build_team = |model: &AllRolesModel| {
        let roles = [Role::Planner, Role::Resolver, Role::Cleaner].into_iter();
        let team = roles.fold(Team::generated(model.clone()), Team::with);
        team.schema(json!({"required": ["cause"]})).store(fixture.store.clone())
    };
    let summarize_outcome = |outcome: Outcome| (outcome.answer, outcome.board, outcome.usage.calls);
    let expected =
        summarize_outcome(build_team(&AllRolesModel::default()).solve(PROBLEM).await.unwrap());
    assert_eq!((&expected.0, expected.2), (&Some(json!({"cause": "pool"})), 13));
    for record_count in 1..fixture.store.ledger("last").await.unwrap().get_records().len() {
        build_team(&AllRolesModel::default()).solve(PROBLEM).await.unwrap();
        fixture.truncate_records(record_count);
        let recorded_calls =
            fixture.store.ledger("last").await.unwrap().build_outcome().usage.calls;
        let model = AllRolesModel::default();
        assert_eq!(
            summarize_outcome(build_team(&model).resume("last").outcome().await.unwrap()),
            expected,
            "{record_count}"
        );
        assert_eq!(recorded_calls + model.0.load(std::sync::atomic::Ordering::Relaxed), 13);
        assert_eq!(
            summarize_outcome(fixture.store.ledger("last").await.unwrap().replay().await.unwrap()),
            expected
        );
    }
}
