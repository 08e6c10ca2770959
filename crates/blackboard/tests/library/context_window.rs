//! Tests boards and problems that exceed the model's context window.

use blackboard::{Error, FaultKind, ModelSettings, NamedModel, RemovalReason, Script};
use serde_json::{Value, json};

use crate::faults::get_model_error;
use crate::fixtures::{PROBLEM, RunResult, build_team, run_team, run_team_on};
use crate::wire::build_settings;
use test_support::mock::{Mock, ReceivedRequest, Response, build_valid_reply};

fn estimate_tokens(request: &ReceivedRequest) -> usize {
    request.get_prompt().len() / 4
}

fn build_response(request: &ReceivedRequest, prompt_tokens: usize) -> Response {
    let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 10});
    Response::new(
        200,
        json!({"choices": [{"message": {"content": build_valid_reply(request).to_string()}}], "usage": usage}),
    )
}

/// Adds five entries of 1,000 tokens each, then calls a critic whose model is served by `mock`.
async fn run_with_large_board(mock: &Mock, context_window: u64) -> RunResult {
    let add_entry = |script: Script, index| {
        script.selects(["db"]).adds("db", &format!("{index} {}", "the pool ".repeat(440)))
    };
    let settings = ModelSettings {
        context_window: context_window.try_into().ok(),
        ..build_settings(&mock.url)
    };
    let critic = NamedModel::new("compatible/m", settings).unwrap();
    run_team(
        build_team((0..5).fold(Script::new(), add_entry)).model_for("critic", critic).rounds(5),
    )
    .await
}

fn assert_oldest_evicted(run_result: &RunResult) {
    assert!(run_result.get_outcome().is_solved());
    assert_eq!(run_result.get_outcome().board.problem(), PROBLEM);
    assert_eq!(
        run_result.get_removals()[..2],
        [(2, RemovalReason::NoRoom), (3, RemovalReason::NoRoom)]
    );
    assert!(run_result.get_board_ids().ends_with(&[5, 6]), "{:?}", run_result.get_board_ids());
}

#[tokio::test]
async fn overflow_error_is_parsed_for_each_provider() {
    let llama_error = json!({"error": {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 4096}});
    let build_400_response = |message| Response::error(400, message);
    for (name, response) in [
        (
            "openai/m",
            build_400_response(
                "This model's maximum context length is 4096 tokens. However, your messages resulted in 9000 tokens.",
            ),
        ),
        ("anthropic/m", build_400_response("prompt is too long: 9000 tokens > 4096 maximum")),
        (
            "anthropic/m",
            build_400_response(
                "input length and `max_tokens` exceed context limit: 9000 + 8192 > 4096",
            ),
        ),
        (
            "gemini/m",
            build_400_response(
                "The input token count (9000) exceeds the maximum number of tokens allowed (4096).",
            ),
        ),
        (
            "openrouter/m",
            build_400_response(
                "This endpoint's maximum context length is 4096 tokens. However, you requested about 17192 tokens (9000 of text input, 8192 in the output).",
            ),
        ),
        (
            "compatible/m",
            build_400_response(
                "This model's maximum context length is 4096 tokens. However, you requested 17192 tokens (9000 in the messages, 8192 in the completion).",
            ),
        ),
        ("compatible/m", Response::new(500, &llama_error)),
        ("compatible/m", Response::new(200, &llama_error)),
        ("ollama/m", Response::new(400, json!({"error": llama_error.to_string()}))),
    ] {
        let error = get_model_error(name, response).await;
        assert_eq!(
            error.kind,
            FaultKind::Overflow { needed: Some(9000), window: Some(4096) },
            "{error}"
        );
    }
}

#[tokio::test]
async fn known_window_evicts_oldest_entries_before_call() {
    let mock = Mock::new(|request, _| build_response(request, estimate_tokens(request)));
    assert_oldest_evicted(&run_with_large_board(&mock, 4096).await);
    assert!(mock.list_requests().len() == 1 && estimate_tokens(&mock.list_requests()[0]) < 4096);
}

#[tokio::test]
async fn overflow_error_evicts_entries_with_or_without_sizes() {
    for message in [
        "prompt is too long: SIZE tokens > 4096 maximum",
        "the input length exceeds the context length",
    ] {
        let mock = Mock::new(move |request, _| match estimate_tokens(request) {
            size @ 4096.. => Response::error(400, &message.replace("SIZE", &size.to_string())),
            size => build_response(request, size),
        });
        assert_oldest_evicted(&run_with_large_board(&mock, 0).await);
    }
}

#[tokio::test]
async fn reply_to_truncated_prompt_is_discarded() {
    let mock = Mock::new(|request, _| match estimate_tokens(request) {
        4096.. => Response::new(
            200,
            json!({
                "choices": [{"message": {"content": r#"{"solved": true, "solution": "From half a board."}"#}}],
                "usage": {"prompt_tokens": 2050, "completion_tokens": 10},
            }),
        ),
        size => build_response(request, size),
    });
    let run_result = run_with_large_board(&mock, 0).await;
    assert_eq!(
        run_result.get_outcome().solution.as_deref(),
        Some("The pool is too small (entry 2).")
    );
    assert_eq!(run_result.get_removals()[0], (2, RemovalReason::NoRoom));
}

#[tokio::test]
async fn output_limit_is_lowered_without_eviction() {
    let mock = Mock::new(|request, _| {
        match (estimate_tokens(request), request.body["max_tokens"].as_u64().unwrap() as usize) {
            (size, max_tokens) if size + max_tokens > 8192 => Response::error(
                400,
                &format!(
                    "This model's maximum context length is 8192 tokens ({size} in the messages, {max_tokens} in the completion)."
                ),
            ),
            (size, _) => build_response(request, size),
        }
    });
    let run_result = run_with_large_board(&mock, 0).await;
    assert!(run_result.get_outcome().is_solved() && run_result.get_removals().is_empty());
}

#[tokio::test]
async fn vllm_errors_lower_output_limit_within_two_retries() {
    let mock = Mock::new(|request, _| {
        let (size, max_tokens) =
            (estimate_tokens(request), request.body["max_tokens"].as_u64().unwrap() as usize);
        let message = match 7500_usize.checked_sub(max_tokens) {
            None => format!("max_tokens={max_tokens} cannot be greater than max_model_len=7500."),
            Some(available_tokens) if size > available_tokens => format!(
                "This model's maximum context length is 7500 tokens. However, you requested {max_tokens} \
                 output tokens and your prompt contains at least {} input tokens.",
                available_tokens + 1
            ),
            Some(_) => return build_response(request, size),
        };
        Response::error(400, &message)
    });
    let run_result = run_with_large_board(&mock, 0).await;
    assert!(run_result.get_outcome().is_solved() && run_result.get_removals().is_empty());
    assert!(mock.list_requests().len() <= 3);
}

#[tokio::test]
async fn oversized_problem_is_rejected_with_sizes() {
    let mock =
        Mock::new(|_, _| Response::error(400, "prompt is too long: 9000 tokens > 4096 maximum"));
    let run_result =
        run_team(build_team(NamedModel::new("anthropic/m", build_settings(&mock.url)).unwrap()))
            .await;
    assert!(
        run_result.get_error_message().contains("it has 9000 tokens")
            && run_result.get_error_message().contains("anthropic/m takes 4096")
    );
    assert!(matches!(run_result.result, Err(Error::TooLarge(_))));
    assert_eq!(mock.list_requests().len(), 1);
}

#[tokio::test]
async fn specialist_with_small_window_causes_no_eviction() {
    let small_window_settings = ModelSettings {
        context_window: 512.try_into().ok(),
        ..build_settings("http://127.0.0.1:1")
    };
    let team = build_team(crate::fixtures::build_stub_script())
        .model_for("net", NamedModel::new("compatible/m", small_window_settings).unwrap());
    let run_result = run_team_on(team, &"word ".repeat(1000)).await;
    assert_eq!(
        (run_result.get_board_ids(), run_result.get_outcome().failed_turns.len()),
        (vec![1, 2, 3], 1)
    );
}

#[tokio::test]
async fn ollama_window_grows_to_fit_prompt() {
    let mock = Mock::new(|request, _| {
        Response::new(
            200,
            json!({"message": {"content": build_valid_reply(request).to_string()}, "done": true}),
        )
    });
    let team = build_team(NamedModel::new("ollama/m", build_settings(&mock.url)).unwrap());
    for problem in [PROBLEM, &"word ".repeat(12_000), PROBLEM] {
        team.solve(problem).await.unwrap();
    }
    let windows: Vec<Value> = mock
        .list_requests()
        .iter()
        .step_by(3)
        .map(|request| request.body["options"]["num_ctx"].clone())
        .collect();
    assert_eq!(windows, [16384, 32768, 32768]);
}
