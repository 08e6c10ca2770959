//! Tests specialists that are implemented in code.

use blackboard::{Action, Board, EntryId, Expert, ExpertError, Script};

use crate::fixtures::{build_team, run_team};

pub struct FnExpert(pub &'static str, pub fn(&Board) -> Result<Action, ExpertError>);

impl Expert for FnExpert {
    fn name(&self) -> &str {
        self.0
    }

    fn capability(&self) -> &str {
        "is code"
    }

    async fn contribute(&self, board: &Board) -> Result<Action, ExpertError> {
        self.1(board)
    }
}

#[tokio::test]
async fn expert_adds_entry_without_model_call() {
    let counter =
        FnExpert("counter", |board| Ok(Action::add(format!("{} bytes.", board.problem().len()))));
    let script = Script::new().selects(["counter", "quiet", "critic"]).solves("S.");
    let run_result = run_team(
        build_team(script)
            .expert(counter)
            .expert(FnExpert("quiet", |_| Ok(Action::abstain("nothing to add")))),
    )
    .await;
    let outcome = run_result.get_outcome();
    assert_eq!(
        outcome.board.findings().map(|entry| &entry.content).collect::<Vec<_>>(),
        ["33 bytes."]
    );
    assert_eq!((outcome.usage.calls, outcome.failed_turns.len()), (2, 0));
}

#[tokio::test]
async fn expert_error_panic_or_invalid_action_fails_only_its_turn() {
    let team = build_team(Script::new().selects(["a", "b", "c"]).solves("S."))
        .expert(FnExpert("a", |_| Err("no database".into())))
        .expert(FnExpert("b", |_| panic!("on purpose")))
        .expert(FnExpert("c", |_| Ok(Action::retract(EntryId::PROBLEM, "Done."))));
    let run_result = run_team(team.rounds(1)).await;
    let reasons: Vec<_> =
        run_result.get_outcome().failed_turns.iter().map(|turn| turn.reason.as_str()).collect();
    assert_eq!(
        reasons,
        [
            "no database",
            "the expert panicked",
            "entry 1 is the problem, which cannot be revised or retracted"
        ]
    );
    assert!(
        !run_result.get_outcome().is_solved()
            && run_result.get_outcome().board.findings().next().is_none()
    );
}
