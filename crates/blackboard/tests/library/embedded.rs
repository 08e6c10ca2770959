//! Tests the embedded model on real weights, which are downloaded once (270 MB).

use std::sync::Arc;

use blackboard::{Model, Script, Status};
use blackboard_local::{Engine, GenerationRequest, Location};

use crate::fixtures::{build_team, run_team, run_team_on};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

#[tokio::test]
async fn prefix_cache_skips_two_thirds_of_tokens_and_matches_cold_run() {
    let problem: String = (0..90)
        .map(|index| {
            format!(
                "02:{index:02} checkout: request {index} waited {} ms for the pool\n",
                index * 37 + 100
            )
        })
        .collect();
    let format_entry = |name| {
        format!(
            "The {name} evidence is in. {}",
            "It shows that requests wait for a free connection. ".repeat(10)
        )
    };
    let script = Script::new()
        .selects(["logs", "db"])
        .selects(["net"])
        .selects(["critic"])
        .solves("The pool.");
    let script = ["logs", "db", "net"]
        .into_iter()
        .fold(script, |script, name| script.adds(name, &format_entry(name)));
    run_team_on(build_team(script.clone()), &problem).await.get_outcome();

    let files = Location::parse(MODEL).unwrap().fetch(Arc::new(|_, _, _| ())).await.unwrap();
    let build_job = |request: &blackboard::Request| GenerationRequest {
        prompt: request.prompt.clone(),
        schema: request.schema(),
        max_tokens: 24,
        ..GenerationRequest::default()
    };
    let jobs: Vec<_> = script.requests().iter().map(build_job).collect();
    let mut engine = Engine::load(&files).unwrap();
    let replies: Vec<_> = jobs.iter().map(|job| engine.generate(job).unwrap()).collect();
    let sent_tokens: usize = replies.iter().map(|reply| reply.prompt_tokens).sum();
    let evaluated_tokens =
        sent_tokens - replies.iter().map(|reply| reply.cached_tokens).sum::<usize>();
    println!(
        "evaluated {evaluated_tokens} of {sent_tokens} prompt tokens; the first prompt has {}",
        replies[0].prompt_tokens
    );
    assert!(
        replies.len() == 7
            && replies[0].prompt_tokens > 2000
            && 3 * evaluated_tokens <= sent_tokens
    );

    let cold_reply = Engine::load(&files).unwrap().generate(&jobs[6]).unwrap();
    assert_eq!((&cold_reply.text, cold_reply.cached_tokens), (&replies[6].text, 0));
}

#[tokio::test]
async fn tiny_model_never_solves_run() {
    let model = Model::named(format!("local/{MODEL}")).unwrap();
    let run_result = run_team(build_team(model).rounds(1)).await;
    let outcome = run_result.get_outcome();
    assert_eq!((outcome.status, &outcome.best_candidate), (Status::Unsolved, &None));
    assert!(
        outcome.objection.as_ref().unwrap().contains("too small")
            && outcome.usage.cached_tokens > 0
    );
}
