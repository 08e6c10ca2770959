//! Tests the team that is derived from the sources, and follow-up runs.

use blackboard::{Event, Overrides, Script, StopReason, Team, TeamFile};
use serde_json::json;

use crate::fixtures::{CAUSE, LOGS, PROBLEM, build_team, run_team, run_team_on};
use crate::stored::StoreFixture;

fn build_default_team(script: &Script, source: impl Into<std::path::PathBuf>) -> Team {
    let overrides = Overrides { sources: vec![source.into()], ..Overrides::default() };
    TeamFile::default().build_team_with_model(script.clone(), &overrides).unwrap()
}

fn list_actors(script: &Script) -> Vec<String> {
    script.requests().into_iter().map(|request| request.call_id.actor).collect()
}

async fn find_first_hypothesis_id() -> u32 {
    let outcome = blackboard::diagnose_sources([LOGS]).await.unwrap();
    outcome.hypotheses[0].entries[0].0
}

#[tokio::test]
async fn analyzers_report_first_and_control_selects_among_analysts() {
    let script = Script::new().selects(["critic"]).objects("No.", "None.");
    let result = run_team(build_default_team(&script, LOGS).rounds(1)).await;
    assert_eq!(list_actors(&script), ["control", "critic"]);
    let control = &script.requests()[0];
    let names: Vec<_> = control.roster.get_members().iter().map(|member| &member.name).collect();
    assert_eq!(names, ["log-analyst", "metric-analyst", "critic"]);
    assert!(control.prompt.contains(CAUSE) && !result.get_outcome().hypotheses.is_empty());
}

#[tokio::test]
async fn diagnosis_takes_one_small_call_if_the_critic_agrees() {
    let script = Script::new().solves_from(
        "checkout's pool_size went from 50 to 5.",
        &[find_first_hypothesis_id().await],
    );
    let outcome = build_default_team(&script, LOGS).diagnose_sources([LOGS]).await.unwrap();
    assert!(outcome.is_solved() && outcome.grounded);
    assert!(list_actors(&script) == ["critic"] && script.requests()[0].prompt.len() <= 16_000);
}

#[tokio::test]
async fn paraphrase_is_completed_by_its_hypothesis_unless_it_is_invented() {
    let id = find_first_hypothesis_id().await;
    for (solution, is_solved) in
        [("The pool has 5 connections.", true), ("db-9 failed at 03:17.", false)]
    {
        let team = build_default_team(&Script::new().solves_from(solution, &[id]), LOGS);
        let outcome = team.rounds(1).diagnose_sources([LOGS]).await.unwrap();
        let completed = format!("{solution}\n{}", outcome.hypotheses[0].cause);
        assert_eq!(outcome.solution, is_solved.then_some(completed));
    }
}

#[tokio::test]
async fn objection_lets_a_specialist_overturn_the_analyzers() {
    let analysis = blackboard::diagnose_sources([LOGS]).await.unwrap();
    let next_id = analysis.board.entries().last().unwrap().id.0 + 1;
    let cites =
        json!([{"source": "checkout.log", "quote": "nightly subscription renewals started"}]);
    let solution = "The renewals job started 18,240 renewals at once.";
    let script = Script::new()
        .objects("The pool held for 19 minutes, so something else began at 02:00.", "The pool.")
        .selects(["log-analyst", "critic"])
        .calls("log-analyst", "compare", json!({"time": "2027-01-02T02:00Z"}))
        .says("log-analyst", json!({"add": solution, "cites": cites, "confidence": 0.9}))
        .solves_from(solution, &[next_id + 1]);
    let outcome = build_default_team(&script, LOGS).diagnose_sources([LOGS]).await.unwrap();
    assert_eq!((outcome.solution.as_deref(), outcome.rounds), (Some(solution), 2));
    assert!(
        script.requests()[3]
            .prompt
            .contains("renewals started, # due, count_before=0, count_after=1")
    );
}

#[tokio::test]
async fn question_over_many_documents_starts_from_ranked_passages() {
    let directory = tempfile::tempdir().unwrap();
    for index in 0..300 {
        let topic = if index == 217 {
            "Backups are retained for 35 days."
        } else {
            "Visitors sign in at the desk."
        };
        let text = format!("# Policy {index}\n\nThis policy applies to all staff.\n\n{topic}\n");
        std::fs::write(directory.path().join(format!("{index}.md")), text).unwrap();
    }
    let script = Script::new()
        .selects(["document-analyst"])
        .adds("document-analyst", "Hm.")
        .objects("No.", "None.");
    run_team_on(
        build_default_team(&script, directory.path()).rounds(1),
        "How long are backups retained?",
    )
    .await;
    assert!(
        script.requests()[1]
            .prompt
            .contains("the problem:\n== 217.md\n5: Backups are retained for 35 days.")
    );
}

#[tokio::test]
async fn follow_up_inherits_valid_entries_and_reads_current_sources() {
    let (fixture, directory) = (StoreFixture::new().await, tempfile::tempdir().unwrap());
    let path = directory.path().join("deploy.log");
    std::fs::copy(format!("{LOGS}/deploy.log"), &path).unwrap();
    let script = Script::new()
        .selects(["net", "db"])
        .adds("net", "It is DNS.")
        .quotes("db", "The pool shrank.", "deploy.log", CAUSE)
        .selects(["net", "critic"])
        .retracts("net", 2, "It is not.")
        .solves_from("The pool shrank to 5, for 913 users.", &[3])
        .selects(["db", "critic"])
        .says("db", json!({"add": "Yes.", "rests_on": [3], "cites": [{"source": "deploy.log", "quote": "pool_size 5 -> 40"}]}))
        .solves_from("It is now 40, for 913 users.", &[5]);
    let team = build_team(script).source(&path).store(fixture.store.clone());
    let earlier = team.solve(PROBLEM).await.unwrap();
    std::fs::write(&path, "2027-01-02 03:00:00 UTC checkout pool_size 5 -> 40\n").unwrap();

    let outcome = team.ask("last", "Was it fixed?").outcome().await.unwrap();
    let authors: Vec<_> = outcome.board.entries().map(|entry| &*entry.author).collect();
    assert_eq!(authors, ["user", "user", "db", "earlier run", "db"]);
    assert_eq!(
        (outcome.board.problem(), outcome.follows.as_ref()),
        ("Was it fixed?", Some(&earlier.run))
    );
    assert_eq!(
        (&*outcome.unverified, &*outcome.warnings),
        (&["913".to_owned()][..], &["source deploy.log has changed".to_owned()][..])
    );
    assert_eq!(fixture.store.ledger("last").await.unwrap().replay().await.unwrap(), outcome);
}

#[tokio::test]
async fn critic_question_stops_the_run_and_ask_takes_the_reply() {
    let fixture = StoreFixture::new().await;
    let question =
        json!({"solved": false, "objection": "Two services match.", "ask_user": "Which service?"});
    let script = Script::new()
        .selects(["critic"])
        .says("critic", &question)
        .selects(["db", "critic"])
        .quotes("db", "The pool shrank.", "deploy.log", CAUSE)
        .says("critic", &question)
        .selects(["critic"])
        .solves_from("The pool shrank to 5.", &[2]);
    let team = build_team(script).source(LOGS).store(fixture.store.clone());
    let stopped = team.solve(PROBLEM).await.unwrap();
    // The question of round 1 is ignored, because no specialist had looked for the answer.
    assert_eq!((stopped.stop, stopped.rounds), (Some(StopReason::Input), 2));
    assert!(
        stopped.to_string().ends_with("Question: Which service?")
            && stopped.get_resume_requirement().is_none()
    );

    let outcome = team.ask("last", "checkout").outcome().await.unwrap();
    assert!(outcome.is_solved() && outcome.question.is_none());
    assert_eq!(
        outcome.board.problem(),
        format!("{PROBLEM}\n\nThe team asked: Which service?\nThe user replied: checkout")
    );
    let ledger = fixture.store.ledger("last").await.unwrap();
    assert!(
        ledger
            .get_records()
            .iter()
            .any(|record| record.event == Event::Linked { from: stopped.run.clone() })
    );
}

#[tokio::test]
async fn preview_estimates_the_first_round_without_a_call() {
    let script = Script::new()
        .selects(["log-analyst", "metric-analyst", "critic"])
        .adds("log-analyst", "A.")
        .adds("metric-analyst", "B.")
        .objects("No.", "None.");
    let team = build_default_team(&script, LOGS).rounds(1);
    let estimate = team.preview(PROBLEM).await.unwrap().first_round;
    assert!(script.requests().is_empty());
    team.solve(PROBLEM).await.unwrap();
    let prompt_bytes: usize = script.requests().iter().map(|request| request.prompt.len()).sum();
    assert_eq!(estimate.calls, 4);
    assert!((2..=5).contains(&(prompt_bytes as u64 / estimate.input_tokens)));
}
