//! Tests witness mode with models and with code experts.

use blackboard::experts::{Logic, Math, Security};
use blackboard::{
    Action, Board, Event, Expert, ExpertError, Mode, Script, Status, StopReason, Team,
};
use serde_json::{Value, json};

use crate::fixtures::{build_team, run_team, run_team_on};

fn build_witness_script(findings: [(Value, f64); 3]) -> Script {
    let witnesses = ["logs", "db", "net"].into_iter().zip(findings);
    witnesses.fold(Script::new(), |script, (name, (finding, confidence))| {
        script.says(
            name,
            json!({"add": "See.", "finding": finding, "confidence": confidence, "scope": "mine"}),
        )
    })
}

#[tokio::test]
async fn each_witness_runs_once_and_agreement_adds_no_confidence() {
    let script = build_witness_script([
        (json!("The pool"), 0.9),
        (json!("the pool."), 0.8),
        (json!("THE POOL"), 0.9),
    ]);
    let run_result = run_team(build_team(script.clone()).mode(Mode::Witness)).await;
    let outcome = run_result.get_outcome();
    assert_eq!((outcome.solution.as_deref(), outcome.confidence), (Some("The pool"), Some(0.8)));
    assert_eq!(
        (outcome.stop, outcome.usage.calls, outcome.rounds),
        (Some(StopReason::Arbitrator), 3, 1)
    );
    assert!(outcome.board.findings().all(|entry| entry.get_scope() == entry.author));
    assert!(script.requests().iter().all(|request| request.board.entries().count() == 1));
    assert!(run_result.records.iter().any(|record| record.event == Event::Locked));
}

#[tokio::test]
async fn rival_or_low_confidence_answers_are_unsolved() {
    let rival_script =
        build_witness_script([(json!(7), 0.9), (json!("7.0"), 0.9), (json!(8), 0.1)]);
    let outcome = build_team(rival_script).mode(Mode::Witness).solve("How many?").await.unwrap();
    let texts: Vec<_> = outcome.rivals.iter().map(|rival| rival.text.as_str()).collect();
    assert_eq!(
        (outcome.status, texts, outcome.best_candidate),
        (Status::Unsolved, vec!["7", "8"], None)
    );

    for (min_confidence, is_solved) in [(0.5, false), (0.4, true)] {
        let low_confidence_team =
            build_team(build_witness_script([0; 3].map(|_| (json!(7), 0.4)))).mode(Mode::Witness);
        let outcome =
            low_confidence_team.min_confidence(min_confidence).solve("How many?").await.unwrap();
        assert_eq!(
            (outcome.is_solved(), outcome.best_candidate.as_deref()),
            (is_solved, Some("7"))
        );
    }
}

#[tokio::test]
async fn witness_reply_requires_finding_and_valid_confidence() {
    let valid_reply = json!({"add": "A", "finding": 7, "confidence": "0.9"});
    for invalid_reply in [
        json!({"add": "A"}),
        json!({"add": "A", "finding": 8, "confidence": 90}),
        json!({"retract": 1, "reason": "r"}),
    ] {
        let script = Script::new().says("a", invalid_reply).says("a", &valid_reply);
        let team = Team::new(script).specialist("a", "knows").mode(Mode::Witness);
        let outcome = team.solve("How many?").await.unwrap();
        assert_eq!((outcome.solution.as_deref(), outcome.usage.calls), (Some("7"), 2));
    }
}

#[tokio::test]
async fn checkers_run_after_solvers_and_can_fail_unanimous_answer() {
    let script = build_witness_script([0; 3].map(|_| (json!(354), 1.0)));
    let team = build_team(script).expert(Logic).expert(Security).mode(Mode::Witness);
    let outcome = team.solve("What is 15 times 23?").await.unwrap();
    assert_eq!((outcome.status, outcome.confidence), (Status::Unsolved, Some(0.0)));
    assert!(outcome.objection.unwrap().contains("failed the logic check"));
}

struct FailingChecker {
    is_relevant: bool,
}

impl Expert for FailingChecker {
    fn name(&self) -> &str {
        "broken"
    }

    fn capability(&self) -> &str {
        "checks"
    }

    fn is_check(&self) -> bool {
        true
    }

    fn is_relevant(&self, _: &str) -> bool {
        self.is_relevant
    }

    async fn contribute(&self, _: &Board) -> Result<Action, ExpertError> {
        Err("no licence".into())
    }
}

#[tokio::test]
async fn failed_relevant_checker_leaves_run_unsolved() {
    for is_relevant in [true, false] {
        let run_result = run_team_on(
            Team::witnesses().expert(Math).expert(FailingChecker { is_relevant }),
            "2 + 2",
        )
        .await;
        assert_eq!(run_result.get_outcome().is_solved(), !is_relevant);
    }
}

#[test]
fn specialist_without_model_is_rejected() {
    let error = Team::witnesses().specialist("a", "knows").check().unwrap_err();
    assert_eq!(error.cause, "no model is named for `a`");
}
