//! Tests evaluation arms and reports. The model is a stub, so no value measures real accuracy.

use std::sync::{Arc, Mutex};

use blackboard::eval::{Arm, Eval, Question, Report, Scorer};
use blackboard::{Batch, Fault, FaultKind, Model, Reply, Request, Role, Script, Team};
use futures::StreamExt;
use serde_json::{Value, json};

use crate::fixtures::build_team;
use crate::stored::StoreFixture;

/// Each call costs 100 tokens, except that the team's calls on a `Long` problem cost 5,000.
/// The team answers 7, and the single agent answers with the result of the function in field 0.
#[derive(Clone)]
struct StubModel(fn(&Request) -> Option<Value>, Arc<Mutex<Vec<Request>>>);

impl StubModel {
    fn new(agent_answer: fn(&Request) -> Option<Value>) -> Self {
        Self(agent_answer, Arc::default())
    }

    fn get_requests(&self, actor: &str) -> Vec<Request> {
        self.1
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.call_id.actor == actor)
            .cloned()
            .collect()
    }
}

impl Model for StubModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        self.1.lock().unwrap().push(request.clone());
        let build_witness_reply =
            |finding| json!({"add": "So.", "finding": finding, "confidence": 0.9});
        let body = match &*request.call_id.actor {
            "agent" => {
                build_witness_reply(self.0(request).ok_or(Fault::new(FaultKind::Rejected, "down"))?)
            }
            "judge" if request.prompt.contains("candidate\": \"It is 7") => {
                build_witness_reply(json!("correct"))
            }
            "judge" => build_witness_reply(json!("incorrect")),
            "control" => json!({"activate": ["logs", "db", "critic"]}),
            "planner" => json!({"questions": []}),
            "critic" if request.board.problem().starts_with("Hard") => {
                json!({"solved": false, "best_candidate": "7", "objection": "Unsure."})
            }
            "critic" => json!({"solved": true, "solution": "It is 7 (entry 2)."}),
            name => json!({"add": format!("{name} says 7.")}),
        };
        let mut reply = Reply::new(body.to_string());
        let is_long =
            request.call_id.actor != "agent" && request.board.problem().starts_with("Long");
        reply.usage.input_tokens = if is_long { 4990 } else { 90 };
        reply.usage.output_tokens = 10;
        Ok(reply)
    }

    fn identity(&self) -> Option<String> {
        Some("stub".into())
    }
}

async fn run_eval(team: Team, questions: Vec<Question>, eval: Eval) -> Report {
    Report::new(team.eval(questions, eval).await.unwrap().map(Result::unwrap).collect().await)
}

fn build_question(problem: &str, answer: Option<&str>) -> Question {
    Question::new(problem, problem, answer, Scorer::Number)
}

fn get_accuracies(report: &Report) -> Vec<(&str, f64)> {
    report.arms.iter().map(|arm| (&*arm.arm, arm.accuracy)).collect()
}

#[tokio::test]
async fn self_consistency_matches_team_tokens_without_reuse() {
    let stub = StubModel::new(|request| {
        Some(json!(if request.sampling.seed? % 1000 < 2 { 6 } else { 7 }))
    });
    let fixture = StoreFixture::new().await;
    let team = build_team(stub.clone()).seed(0).store(fixture.store.clone());
    let eval = Eval { repeats: 2.try_into().unwrap(), ..Eval::default() };
    let report =
        run_eval(team, vec![build_question("a", Some("7")), build_question("b", Some("7"))], eval)
            .await;
    assert_eq!(
        get_accuracies(&report),
        [("team", 1.0), ("one agent", 0.0), ("self-consistency", 1.0)]
    );
    assert_eq!(report.arms.iter().map(|arm| arm.tokens).collect::<Vec<_>>(), [400.0, 100.0, 400.0]);
    assert_eq!((report.trials[2].confidence, report.arms[1].wrong_solved), (Some(0.75), Some(1.0)));
    let lead = report.arms[1].team_lead.as_ref().unwrap();
    assert_eq!((lead.mean, lead.wins, lead.p, report.arms[0].spread), (1.0, 2, 0.5, Some(0.0)));
    let sampled_requests = stub
        .get_requests("agent")
        .into_iter()
        .filter(|request| request.sampling.temperature == Some(0.7));
    assert_eq!(
        (sampled_requests.count(), fixture.store.list_runs(99).await.unwrap().len()),
        (16, 24)
    );
}

#[tokio::test]
async fn self_consistency_scales_to_hundreds_of_samples() {
    let team = build_team(StubModel::new(|_| Some(json!(7))));
    let report = run_eval(team, vec![build_question("Long", Some("7"))], Eval::default()).await;
    assert_eq!([report.arms[0].tokens, report.arms[2].tokens], [20_000.0; 2]);
}

#[tokio::test]
async fn unsolved_is_correct_only_without_answer_and_error_never_is() {
    let questions = vec![
        build_question("Hard", None),
        build_question("Hard", Some("7")),
        build_question("a", None),
    ];
    let report =
        run_eval(build_team(StubModel::new(|_| None)).rounds(1), questions, Eval::default()).await;
    let team_trials = report.trials.iter().filter(|trial| trial.arm == "team");
    assert_eq!(team_trials.map(|trial| trial.correct).collect::<Vec<_>>(), [true, false, false]);
    assert_eq!((report.arms[1].accuracy, report.arms[1].errors), (0.0, 3));
}

#[tokio::test]
async fn single_agent_receives_all_specialists_facts() {
    let (stub, mut question) = (StubModel::new(|_| Some(json!(7))), build_question("a", Some("7")));
    question.facts = [("db", "The pool has 5."), ("extra", "It needs 12.")]
        .map(|(owner, fact)| (owner.into(), fact.into()))
        .into();
    run_eval(build_team(stub.clone()).rounds(1), vec![question], Eval::default()).await;
    let find_facts_in_prompt = |actor| {
        ["The pool has 5.", "It needs 12."]
            .map(|fact| stub.get_requests(actor)[0].prompt.contains(fact))
    };
    assert_eq!(
        [find_facts_in_prompt("db"), find_facts_in_prompt("extra"), find_facts_in_prompt("agent")],
        [[true, false], [false, true], [true, true]]
    );
    assert_eq!(
        stub.get_requests("agent")[0].specialist_context.as_ref().unwrap().tools,
        stub.get_requests("db")[0].specialist_context.as_ref().unwrap().tools
    );
}

#[tokio::test]
async fn ablation_disables_any_role_or_specialist() {
    let team = build_team(StubModel::new(|_| Some(json!(7)))).with(Role::Planner).rounds(1);
    let build_eval = |names: &[&str]| Eval {
        without: names.iter().map(|name| name.to_string()).collect(),
        ..Eval::default()
    };
    let questions = vec![build_question("Hard", Some("7"))];
    let report = run_eval(
        team.clone(),
        questions.clone(),
        build_eval(&["planner", "control", "db", "critic"]),
    )
    .await;
    let arms: Vec<_> = report.arms.iter().map(|arm| (arm.tokens, arm.accuracy)).collect();
    assert_eq!(
        [&arms[..1], &arms[3..]].concat(),
        [(500.0, 0.0), (400.0, 0.0), (500.0, 0.0), (400.0, 0.0), (500.0, 1.0)]
    );
    let error = team.eval(questions, build_eval(&["planer"])).await.err().unwrap();
    assert!(error.to_string().contains("did you mean `planner`?"), "{error}");
}

#[tokio::test]
async fn judge_tokens_are_excluded_from_arms() {
    let question = Question::new(1, "a", Some("seven"), Scorer::Judge);
    let report =
        run_eval(build_team(StubModel::new(|_| Some(json!(6)))), vec![question], Eval::default())
            .await;
    assert_eq!(
        get_accuracies(&report),
        [("team", 1.0), ("one agent", 0.0), ("self-consistency", 0.0)]
    );
    assert_eq!((report.judge_usage.tokens(), report.arms[0].tokens), (300, 400.0));
}

#[tokio::test]
async fn question_interrupted_by_batch_budget_is_excluded() {
    let batch =
        Batch { total_tokens: Some(3000), concurrency: 1.try_into().unwrap(), ..Batch::default() };
    let (team, questions) =
        (build_team(StubModel::new(|_| Some(json!(7)))), vec![build_question("a", Some("7")); 9]);
    let results: Vec<_> =
        team.eval(questions, Eval { batch, ..Eval::default() }).await.unwrap().collect().await;
    let report = Report::new(results.into_iter().flatten().collect());
    assert!(
        (1..9).contains(&report.questions) && report.arms.iter().all(|arm| arm.accuracy == 1.0)
    );
}

#[tokio::test]
async fn self_consistency_groups_answers_ignoring_explanation() {
    let stub = StubModel::new(|request| {
        Some(json!(["", "No", "Yes, since he is", "Yes", "Maybe"][request.sampling.seed? as usize]))
    });
    let question = Question::new(1, "a", Some("yes"), Scorer::Exact);
    assert_eq!(
        run_eval(build_team(stub).seed(0), vec![question], Eval::default()).await.arms[2].accuracy,
        1.0
    );
}

#[tokio::test]
async fn stopped_evaluation_resumes_and_a_finished_one_starts_again() {
    let (stub, fixture) = (StubModel::new(|_| Some(json!(7))), StoreFixture::new().await);
    let team = build_team(stub.clone()).store(fixture.store.clone());
    let questions = vec![build_question("a", Some("7")); 4];
    let batch = Batch { concurrency: 1.try_into().unwrap(), ..Batch::default() };
    let eval = Eval { batch, arms: vec![Arm::Team, Arm::OneAgent], ..Eval::default() };
    team.eval(questions.clone(), eval.clone()).await.unwrap().take(2).count().await;

    let report = run_eval(team.clone(), questions.clone(), eval.clone()).await;
    assert_eq!((report.questions, report.arms[0].tokens, report.arms[1].tokens), (4, 400.0, 100.0));
    assert_eq!(stub.get_requests("agent").len(), 4);
    run_eval(team, questions, eval).await;
    assert_eq!(stub.get_requests("agent").len(), 8);
}

#[tokio::test]
async fn confidence_below_the_minimum_is_an_abstention_in_every_arm() {
    let reply = json!({"add": "It is 7.", "finding": 7, "confidence": 0.3});
    let script = Script::new()
        .selects(["db", "critic"])
        .says("db", &reply)
        .solves_from("7", &[2])
        .says("agent", &reply);
    let eval = Eval { arms: vec![Arm::Team, Arm::OneAgent], ..Eval::default() };
    let report =
        run_eval(build_team(script).evidence(true), vec![build_question("a", None)], eval).await;
    assert_eq!(get_accuracies(&report), [("team", 1.0), ("one agent", 1.0)]);
}
