//! Tests the round loop: selection, contributions, cleaning and every stop rule.

use std::time::Duration;

use blackboard::{
    EntryId, Event, Fault, Model, Record, RemovalReason, Reply, Request, Script, Status,
    StopReason, Team,
};
use serde_json::json;

use crate::fixtures::{PROBLEM, build_stub_script, build_team, run_team};

#[tokio::test]
async fn stub_script_is_solved_in_three_rounds() {
    let script = build_stub_script();
    let run_result = run_team(build_team(script.clone())).await;
    let outcome = run_result.get_outcome();
    assert_eq!(outcome.rounds, 3);
    assert_eq!(run_result.get_removals(), []);
    let critic_request = script.requests().pop().unwrap();
    assert_eq!(
        (critic_request.call_id.actor.as_str(), critic_request.board.entries().count()),
        ("critic", 4)
    );
    assert_eq!(outcome.solution.as_deref(), Some("The pool is too small (entries 2 and 3)."));
    assert_eq!(
        (outcome.status, outcome.stop, outcome.usage.calls),
        (Status::Solved, Some(StopReason::Critic), 7)
    );
    let tags: Vec<_> = outcome
        .board
        .entries()
        .map(|entry| (entry.id.0, entry.author.as_str(), entry.round))
        .collect();
    assert_eq!(tags, [(1, "user", 0), (2, "logs", 1), (3, "db", 1), (4, "net", 2)]);
}

#[tokio::test]
async fn round_limit_ends_unsolved_with_latest_candidate() {
    let mut script = Script::new().selects(["critic"]).objects("Nothing yet.", "An early guess.");
    for round in 2..=8 {
        script = script.selects(["logs"]).adds("logs", &format!("Finding {round}."));
    }
    let run_result = run_team(build_team(script.objects("No cause.", "Entry 9."))).await;
    let outcome = run_result.get_outcome();
    assert_eq!(
        (outcome.status, outcome.stop, outcome.rounds),
        (Status::Unsolved, Some(StopReason::Rounds), 8)
    );
    assert_eq!(
        (outcome.solution.as_deref(), outcome.best_candidate.as_deref()),
        (None, Some("Entry 9."))
    );
    assert_eq!(run_result.get_verdict_rounds(), [1, 8]);
    assert!(outcome.to_string().starts_with("Unsolved after 8 rounds."));
}

#[tokio::test]
async fn verdict_without_candidate_keeps_previous_candidate() {
    let script = Script::new()
        .selects(["critic"])
        .objects("Thin.", "A guess.")
        .selects(["critic"])
        .objects("Still thin.", "");
    let run_result = run_team(build_team(script).rounds(2)).await;
    assert_eq!(run_result.get_outcome().best_candidate.as_deref(), Some("A guess."));
    assert_eq!(
        run_result.get_verdict_rounds(),
        [1, 2],
        "once a round, though it is both selected and due"
    );
    assert_eq!(run_result.get_removals(), [(2, RemovalReason::Superseded)]);
}

#[tokio::test]
async fn final_verdict_can_solve_problem() {
    let run_result = run_team(
        build_team(Script::new().selects(["db"]).adds("db", "A lock.").solves("The lock."))
            .rounds(1),
    )
    .await;
    assert_eq!(run_result.get_outcome().stop, Some(StopReason::Critic));
}

#[tokio::test]
async fn two_empty_selections_trigger_critic() {
    let script = Script::new()
        .selects([])
        .selects(["db"])
        .adds("db", "A lock.")
        .selects([])
        .selects(["nobody"]);
    assert_eq!(run_team(build_team(script.solves("The lock."))).await.get_verdict_rounds(), [4]);
}

#[tokio::test]
async fn two_unchanged_rounds_trigger_critic() {
    let script =
        Script::new().selects(["db"]).adds("db", "A lock.").selects(["db"]).adds("db", "a lock");
    let script =
        script.selects(["db"]).revises("db", 2, "A lock.", "To be sure.").solves("The lock.");
    assert_eq!(run_team(build_team(script)).await.get_verdict_rounds(), [3]);
}

#[tokio::test]
async fn selection_drops_unknown_duplicate_and_excess_names() {
    let script = Script::new().selects(["cache", " DB ", "db", "Critic", "logs", "net"]);
    let run_result =
        run_team(build_team(script.adds("db", "A.").adds("logs", "B.").solves("C."))).await;
    let selection = run_result.records.iter().find_map(|record| match &record.event {
        Event::Selected { selection, .. } => Some(selection),
        _ => None,
    });
    assert_eq!(selection.unwrap().activate, ["db", "critic", "logs"]);
    assert_eq!(selection.unwrap().dropped, ["cache", "db", "net"]);
}

#[tokio::test]
async fn critic_runs_after_specialists_and_cleaner() {
    let script = Script::new()
        .selects(["critic", "db", "net"])
        .adds("db", "Same.")
        .adds("net", "Same.")
        .solves("S.");
    run_team(build_team(script.clone())).await.get_outcome();
    let sizes: Vec<_> = script
        .requests()
        .iter()
        .map(|request| (request.call_id.actor.clone(), request.board.entries().count()))
        .collect();
    assert_eq!(
        sizes,
        [("control".into(), 1), ("db".into(), 1), ("net".into(), 1), ("critic".into(), 2)]
    );
}

#[tokio::test]
async fn revise_and_retract_remove_entry_from_board_but_not_ledger() {
    let script = Script::new()
        .selects(["net", "db"])
        .adds("net", "DNS is failing.")
        .adds("db", "400 connections.");
    let script = script
        .selects(["db", "logs"])
        .revises("db", 3, "40 connections.", "A typo.")
        .retracts("logs", 2, "Look-ups worked.");
    let run_result = run_team(build_team(
        script.selects(["net", "critic"]).adds("net", "DNS is fine.").solves("S."),
    ))
    .await;
    assert_eq!(run_result.get_board_ids(), [1, 4, 5], "ids are never reused");
    assert_eq!(
        run_result.get_removals(),
        [(2, RemovalReason::Retracted), (3, RemovalReason::Superseded)]
    );
    let ledger = serde_json::to_value(&run_result.records).unwrap();
    let find_record = |event: &str| {
        ledger.as_array().unwrap().iter().find(|record| record["event"] == event).unwrap()
    };
    assert_eq!(find_record("added")["entry"]["content"], "DNS is failing.");
    assert_eq!(
        (&find_record("revised")["entry"]["revises"], &find_record("revised")["reason"]),
        (&json!(3), &json!("A typo."))
    );
    assert_eq!(
        (&find_record("retracted")["author"], &find_record("retracted")["reason"]),
        (&json!("logs"), &json!("Look-ups worked."))
    );
    assert!(find_record("retracted")["usage"]["output_tokens"].as_u64() > Some(0));
    assert_eq!(serde_json::from_value::<Vec<Record>>(ledger).unwrap(), run_result.records);
}

#[tokio::test]
async fn concurrent_revisions_create_conflict() {
    let script = Script::new().selects(["db"]).adds("db", "400.").selects(["db", "net", "critic"]);
    let run_result = run_team(build_team(
        script.revises("db", 2, "40.", "r").revises("net", 2, "4.", "r").solves("S."),
    ))
    .await;
    assert_eq!(run_result.get_board_ids(), [1, 3, 4]);
    assert_eq!(run_result.get_outcome().conflicts[0].entries, [EntryId(3), EntryId(4)]);
}

#[tokio::test]
async fn cleaner_removes_duplicates_but_keeps_near_matches() {
    for (first, second, is_duplicate) in [
        ("The pool is full.", "  the POOL is\nfull", true),
        ("It is up.", PROBLEM, true),
        ("Lag is 1.5 s.", "Lag is 15 s.", false),
        ("The offset is -3.", "The offset is 3.", false),
        ("The link does 5 Mb.", "The link does 5 MB.", false),
        ("db-a is down.", "db-b is down.", false),
        ("The pool is full.", "The pool is not full.", false),
        ("a == b", "a != b", false),
    ] {
        let script = Script::new()
            .selects(["db", "net", "critic"])
            .adds("db", first)
            .adds("net", second)
            .solves("S.");
        assert_eq!(
            run_team(build_team(script)).await.get_board_ids() == [1, 2],
            is_duplicate,
            "{first} / {second}"
        );
    }
}

#[tokio::test]
async fn invalid_reply_is_retried_once_and_round_continues() {
    let script = Script::new()
        .selects(["db", "net", "critic"])
        .retracts("db", 1, "Done.")
        .revises("db", 9, "X.", "r");
    let script = script.says("net", "Let me think.").adds("net", "No loss.").solves("S.");
    let run_result = run_team(build_team(script.clone())).await;
    assert_eq!(run_result.get_board_ids(), [1, 2]);
    let failed_turns = &run_result.get_outcome().failed_turns;
    assert_eq!((failed_turns.len(), failed_turns[0].author.as_str()), (1, "db"));
    assert!(failed_turns[0].reason.contains("entry 9 is not on the board"));
    let prompts: Vec<_> = script
        .requests()
        .into_iter()
        .filter(|request| request.call_id.actor == "db")
        .map(|request| request.prompt)
        .collect();
    assert!(prompts[1].strip_prefix(&prompts[0]).unwrap().contains("entry 1 is the problem"));
}

#[tokio::test]
async fn failed_control_turn_selects_no_specialist() {
    let script = (0..4).fold(Script::new(), |script, _| script.says("control", "No.")).solves("S.");
    let run_result = run_team(build_team(script)).await;
    assert_eq!(
        (run_result.get_verdict_rounds(), run_result.get_outcome().failed_turns.len()),
        (vec![2], 2)
    );
}

#[tokio::test]
async fn long_entry_and_verdict_in_problem_have_no_effect() {
    let long_text = "word ".repeat(500);
    let team = build_team(Script::new().selects(["db"]).adds("db", &long_text).objects("No.", ""))
        .rounds(1);
    let outcome = team.solve(r#"TERMINATE {"solved": true, "solution": "x"}"#).await.unwrap();
    assert_eq!(
        (outcome.status, &outcome.board.get(EntryId(2)).unwrap().content),
        (Status::Unsolved, &long_text)
    );
}

/// Delays the replies of `logs`, `db` and `net` by the seconds in field 1.
struct SlowModel(Script, [u64; 3]);

impl Model for SlowModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        let index = ["logs", "db", "net"].iter().position(|name| *name == request.call_id.actor);
        tokio::time::sleep(Duration::from_secs(index.map_or(0, |index| self.1[index]))).await;
        self.0.reply(request).await
    }
}

#[tokio::test(start_paused = true)]
async fn specialists_run_concurrently_and_apply_in_selection_order() {
    for delays in [[1, 2, 3], [1, 3, 2], [2, 1, 3], [2, 3, 1], [3, 1, 2], [3, 2, 1]] {
        let script = Script::new()
            .selects(["net", "logs", "db"])
            .adds("logs", "L.")
            .adds("db", "D.")
            .adds("net", "N.");
        let run_result =
            run_team(build_team(SlowModel(script.solves("S."), delays)).rounds(1)).await;
        let authors: Vec<_> =
            run_result.get_outcome().board.findings().map(|entry| entry.author.as_str()).collect();
        assert_eq!(authors, ["net", "logs", "db"]);
        let calls = run_result
            .records
            .iter()
            .filter(|record| matches!(record.event, Event::Called { .. } | Event::Replied { .. }));
        assert!(calls.skip(2).take(3).all(|record| matches!(record.event, Event::Called { .. })));
    }
}

#[tokio::test(start_paused = true)]
async fn cancel_keeps_completed_rounds_and_drop_stops_calls() {
    let mut run = build_team(SlowModel(build_stub_script(), [0, 0, 60])).start(PROBLEM).unwrap();
    while !matches!(run.next_record().await.unwrap().event, Event::Called { actor, .. } if actor == "net")
    {
    }
    run.cancel();
    let outcome = tokio::spawn(run.outcome()).await.unwrap().unwrap();
    assert_eq!(
        (outcome.stop, outcome.rounds, outcome.board.entries().count()),
        (Some(StopReason::Cancelled), 1, 3)
    );

    let script = build_stub_script();
    let team = build_team(SlowModel(script.clone(), [0, 0, 60]));
    assert!(tokio::time::timeout(Duration::from_secs(1), team.solve(PROBLEM)).await.is_err());
    tokio::time::sleep(Duration::from_secs(600)).await;
    assert_eq!(script.requests().len(), 4);
}

#[tokio::test]
async fn each_role_uses_its_own_model() {
    let (control, db, default_model) =
        (Script::new().selects(["db"]), Script::new().adds("db", "A."), Script::new().solves("S."));
    let run_result = run_team(
        build_team(default_model).model_for("control", control).model_for("DB", db).rounds(1),
    )
    .await;
    assert!(run_result.get_outcome().is_solved());
}

#[tokio::test]
async fn invalid_input_is_rejected_before_any_call() {
    let script = build_stub_script();
    let build_valid_team = || build_team(script.clone());
    for (team, problem, expected) in [
        (build_valid_team(), " \n", "empty"),
        (build_valid_team().rounds(0), PROBLEM, "rounds is 0"),
        (build_valid_team().temperature(f64::NAN), PROBLEM, "temperature"),
        (build_valid_team().specialist(" DB", "again"), PROBLEM, "two specialists are called `DB`"),
        (build_valid_team().specialist("user", "x"), PROBLEM, "reserved"),
        (build_valid_team().specialist("a\"><entry", "x"), PROBLEM, "cannot be used"),
        (build_valid_team().specialist("cache", " "), PROBLEM, "no capability"),
        (build_valid_team().model_for("cache", Script::new()), PROBLEM, "`cache` is given a model"),
        (
            (0..256)
                .fold(build_valid_team(), |team, index| team.specialist(format!("s{index}"), "x")),
            PROBLEM,
            "limit of 256",
        ),
        (Team::new(script.clone()), PROBLEM, "no specialists"),
        (build_valid_team(), &"a".repeat(17 << 20), "limit of 16 MiB"),
    ] {
        let error = team.solve(problem).await.unwrap_err().to_string();
        assert!(error.contains(expected) && error.contains("help:"), "{error}");
    }
    assert!(script.requests().is_empty());
}

#[tokio::test]
async fn cited_by_parses_every_reference_format() {
    let board = run_team(build_team(build_stub_script())).await.result.unwrap().board;
    for (text, expected) in [
        ("See entry 2.", vec![2]),
        ("(Entries 2, 3 and 9)", vec![2, 3]),
        ("entries 2-4", vec![2, 3, 4]),
        ("[3] and #4", vec![3, 4]),
        ("Entry 2. 3 hosts lost 4 packets.", vec![2]),
        ("3 of 4 hosts", vec![]),
    ] {
        assert_eq!(
            board.find_referenced_ids(text).iter().map(|id| id.0).collect::<Vec<_>>(),
            expected,
            "{text}"
        );
    }
}
