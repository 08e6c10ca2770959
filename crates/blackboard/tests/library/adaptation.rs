//! Tests that a rejected request is adapted, and that no error degrades a model permanently.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use blackboard::{
    Fault, FaultKind, FinishReason, Model, ModelSettings, NamedModel, ReasoningEffort, Reply,
    Request, Script, Team, Tool, ToolCall, Usage,
};
use serde_json::{Value, json};
use test_support::mock::{Mock, Response, build_valid_reply};

use crate::faults::{build_model, build_request, run_with_responses};
use crate::fixtures::{LOGS, build_stub_script, build_team, run_team};
use crate::wire::build_settings;

fn build_tool_team(model: NamedModel) -> Team {
    build_team(Script::new().selects(["db"]).objects("No.", "None."))
        .model_for("db", model)
        .rounds(1)
}

fn create_tool(name: &str) -> Tool {
    Tool::new(
        name,
        "Searches the intranet.",
        json!({"type": "object"}),
        async |_| Ok(String::new()),
    )
}

#[tokio::test]
async fn output_limit_error_is_truncation_and_renames_nothing() {
    let message = "Could not finish the message because max_tokens or model output limit was reached. Please try again with higher max_tokens.";
    let (run_result, bodies) =
        run_with_responses("openai/m", [Response::error(400, message)]).await;
    assert!(
        run_result.get_outcome().is_solved()
            && run_result.get_outcome().usage.output_tokens > 16_384
    );
    let limits: Vec<_> =
        bodies.iter().map(|body| body["max_completion_tokens"].as_u64().unwrap()).collect();
    assert_eq!(limits, [16_384, 32_768, 16_384, 16_384]);
}

#[tokio::test]
async fn refused_rename_is_undone() {
    let responses = ["max_completion_tokens", "max_tokens"]
        .map(|name| Response::error(400, &format!("Unsupported parameter: '{name}'")));
    let (run_result, bodies) = run_with_responses("azure/m", responses).await;
    assert!(run_result.get_outcome().is_solved() && bodies[1]["max_tokens"].is_u64());
    assert!(bodies[2..].iter().all(|body| body["max_completion_tokens"].is_u64()));
}

#[tokio::test]
async fn truncated_turn_keeps_tools_and_larger_limit_is_remembered() {
    let mock = Mock::new(|request, _| {
        let limit = request.body["max_tokens"].as_u64().unwrap();
        let choice = json!({"message": {"content": r#"{"add": "So."}"#}, "finish_reason": if limit > 20_000 { "stop" } else { "length" }});
        Response::new(
            200,
            json!({"choices": [choice], "usage": {"prompt_tokens": 900, "completion_tokens": limit.min(20_000)}}),
        )
    });
    let team = Team::new(Script::new().selects(["db"]).selects(["db"]).objects("No.", "None."));
    let team =
        team.specialist("db", "knows pools").model_for("db", build_model("compatible/m", &mock));
    run_team(team.source(LOGS).rounds(2)).await.get_outcome();
    let bodies: Vec<_> = mock.list_requests().into_iter().map(|request| request.body).collect();
    assert!(bodies.len() == 3 && bodies.iter().all(|body| body["tools"].is_array()));
}

#[tokio::test]
async fn api_switches_when_server_requires_other_one() {
    let message = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Use /v1/responses.";
    for (name, response, expected) in [
        ("azure/deployment", Response::error(400, message), "/responses"),
        ("openai/gpt-6", Response::new(404, "Not Found"), "/chat/completions"),
    ] {
        let mock = Mock::with_initial_responses([response, Response::error(401, "")]);
        run_team(build_team(build_model(name, &mock))).await;
        let targets: Vec<_> =
            mock.list_requests().iter().map(|request| request.target.ends_with(expected)).collect();
        assert_eq!(targets, [false, true], "{name}");
    }
}

#[tokio::test]
async fn gateway_without_responses_route_gets_tools_in_prompt() {
    let mock = Mock::new(|request, _| match request.target.ends_with("/responses") {
        true => Response::new(404, "Not Found"),
        false if request.body["tools"].is_array() => {
            Response::error(400, "For tools, use /v1/responses.")
        }
        false => Response::from_content(json!({"add": "So."})),
    });
    let run_result =
        run_team(build_tool_team(build_model("openai/gpt-6", &mock)).source(LOGS)).await;
    assert!(run_result.get_outcome().failed_turns.is_empty() && mock.list_requests().len() == 3);
}

#[tokio::test]
async fn rejected_effort_moves_to_nearest_common_level_and_limit_range_is_parsed() {
    let errors = [
        "Thinking level is not supported",
        "maxOutputTokens value of 8192 but the supported range is from 1 (inclusive) to 4097 (exclusive)",
    ];
    let mock = Mock::with_initial_responses(errors.map(|message| Response::error(400, message)));
    let settings =
        ModelSettings { reasoning_effort: Some(ReasoningEffort::Max), ..build_settings(&mock.url) };
    let (model, request) = (NamedModel::new("vertex/m", settings).unwrap(), build_request().await);
    for _ in 0..3 {
        let _ = model.reply(&request).await;
    }
    let config = &mock.list_requests()[2].body["generationConfig"];
    assert!(
        config["thinkingConfig"]["thinkingLevel"] == "HIGH" && config["maxOutputTokens"] == 4096,
        "{config}"
    );
}

#[tokio::test]
async fn answer_that_server_misreads_as_tool_call_is_requested_without_native_tools() {
    let error = json!({"error": {"code": 500, "message": r#"Failed to parse input at pos 40: {"add": "So."}"#}});
    let mock = Mock::with_initial_responses([Response::from_events([error])]);
    let run_result =
        run_team(build_tool_team(build_model("compatible/m", &mock)).source(LOGS)).await;
    assert!(
        run_result.get_outcome().failed_turns.is_empty()
            && mock.list_requests()[1].body["tools"].is_null()
    );
}

#[tokio::test]
async fn rejected_tool_schema_affects_only_that_tool_set() {
    let mock = Mock::new(|request, _| match request.body["tools"].to_string().contains("broken") {
        true => Response::error(400, "Invalid schema for function 'broken'"),
        false => Response::from_content(build_valid_reply(request)),
    });
    let model = build_model("compatible/m", &mock);
    for name in ["broken", "valid"] {
        run_team(build_tool_team(model.clone()).tool_for("db", create_tool(name)))
            .await
            .get_outcome();
    }
    let has_tools: Vec<_> =
        mock.list_requests().iter().map(|request| request.body["tools"].is_array()).collect();
    assert_eq!(has_tools, [true, false, true]);
}

#[tokio::test]
async fn adaptation_expires_and_unrelated_error_causes_none() {
    let errors = ["This information is not allowed", "response_format is unavailable"]
        .map(|text| Response::error(400, text));
    let mock = Mock::with_initial_responses(errors);
    let (model, request) = (build_model("compatible/m", &mock), build_request().await);
    for _ in 0..3 {
        let _ = model.reply(&request).await;
    }
    tokio::time::pause();
    tokio::time::advance(Duration::from_mins(10)).await;
    tokio::time::resume();
    model.reply(&request).await.unwrap();
    let formats: Vec<_> = mock
        .list_requests()
        .iter()
        .map(|request| request.body["response_format"]["type"].clone())
        .collect();
    assert_eq!(formats, ["json_schema", "json_schema", "json_object", "json_schema"]);
}

#[tokio::test]
async fn tool_named_like_hosted_tool_is_sent_as_user_tool() {
    for (name, tool_name, pointer) in [
        ("anthropic/m", "web_search", "/tools/0"),
        ("gemini/m", "googleSearch", "/tools/0/functionDeclarations/0"),
    ] {
        let mock = Mock::new(|_, _| Response::error(401, ""));
        run_team(build_tool_team(build_model(name, &mock)).tool_for("db", create_tool(tool_name)))
            .await;
        let body = mock.list_requests().remove(0).body;
        let tool = body.pointer(pointer).unwrap();
        assert!(
            tool["name"] == tool_name
                && tool["description"] == "Searches the intranet."
                && tool["type"].is_null(),
            "{tool}"
        );
    }
}

#[tokio::test]
async fn reasoning_effort_headers_and_extra_body_are_sent() {
    for (name, pointer, expected) in [
        ("openai/gpt-6", "/reasoning/effort", "high"),
        ("compatible/m", "/reasoning_effort", "high"),
        ("openrouter/m", "/reasoning/effort", "high"),
        ("anthropic/m", "/output_config/effort", "high"),
        ("gemini/m", "/generationConfig/thinkingConfig/thinkingLevel", "HIGH"),
        ("ollama/m", "/think", "high"),
    ] {
        let mock = Mock::new(|_, _| Response::error(401, ""));
        let settings = ModelSettings {
            reasoning_effort: Some(ReasoningEffort::High),
            headers: [("X-Team".into(), "sre".into())].into(),
            extra_body: json!({"generationConfig": {"topK": 4}}).as_object().cloned().unwrap(),
            ..build_settings(&mock.url)
        };
        run_team(build_team(NamedModel::new(name, settings).unwrap())).await;
        let request = mock.list_requests().remove(0);
        assert_eq!(request.body.pointer(pointer), Some(&json!(expected)), "{name}");
        assert!(
            request.headers["x-team"] == "sre" && request.body["generationConfig"]["topK"] == 4
        );
    }
}

#[tokio::test]
async fn openrouter_cost_includes_upstream_cost_only_with_own_key() {
    for (is_byok, expected) in [(json!(true), 21.0), (Value::Null, 21.0), (json!(false), 1.0)] {
        let usage =
            json!({"cost": 1, "is_byok": is_byok, "cost_details": {"upstream_inference_cost": 20}});
        let mock = Mock::with_initial_responses([Response::new(
            200,
            json!({"choices": [{"message": {}}], "usage": usage}),
        )]);
        let reply = build_model("openrouter/m", &mock).reply(&build_request().await).await.unwrap();
        assert_eq!(reply.usage.cost_usd, Some(expected));
    }
}

#[test]
fn recent_models_have_prices() {
    for (name, input_tokens, expected) in [
        ("anthropic/claude-opus-5-6", 100_000, 0.4),
        ("vertex/claude-sonnet-5-6@20261201", 100_000, 0.2),
        ("openrouter/anthropic/claude-fable-5.2", 100_000, 0.8),
        ("azure/gpt-6.2-sol", 100_000, 0.2),
        ("openai/gpt-6.3-astra", 1_000_000, 16.0),
    ] {
        let model = NamedModel::new(name, build_settings("http://127.0.0.1:1")).unwrap();
        let cost = model.cost(&Usage { input_tokens, ..Usage::default() }).unwrap();
        assert!((cost - expected).abs() < 1e-9, "{name}: {cost}");
    }
}

#[tokio::test]
async fn gemini_finish_reasons_other_than_stop_are_not_complete() {
    for (reason, expected) in [
        ("CONTINUATION", FinishReason::CutOff),
        ("MODEL_ARMOR", FinishReason::Refused),
        ("PUP_LIMITED_DISABLED", FinishReason::Refused),
        ("ESCALATION", FinishReason::Refused),
    ] {
        let mock = Mock::with_initial_responses([Response::new(
            200,
            json!({"candidates": [{"finishReason": reason}]}),
        )]);
        assert_eq!(
            build_model("gemini/m", &mock).reply(&build_request().await).await.unwrap().finish,
            expected
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn token_command_supplies_bearer_token_and_reruns_after_401() {
    let directory = tempfile::tempdir().unwrap();
    let mock = Mock::new(|request, _| match request.headers["authorization"].as_str() {
        "Bearer secret-token-2" => Response::from_content(build_valid_reply(request)),
        token => Response::error(401, &format!("{token} has expired")),
    });
    let settings = ModelSettings {
        base_url: Some(mock.url.clone()),
        token_command: Some(
            ["sh", "-c", "echo >> calls; echo secret-token-$(($(wc -l < calls)))"]
                .map(String::from)
                .into(),
        ),
        directory: Some(directory.path().to_owned()),
        ..ModelSettings::default()
    };
    let run_result = run_team(build_team(NamedModel::new("azure/m", settings).unwrap())).await;
    assert!(
        run_result.get_outcome().is_solved()
            && !json!(run_result.records).to_string().contains("secret-token")
    );
    assert_eq!(std::fs::read_to_string(directory.path().join("calls")).unwrap(), "\n\n");
}

#[tokio::test]
async fn eviction_discards_reasoning_that_was_signed_for_previous_prompt() {
    let call = ToolCall {
        id: "c1".into(),
        name: "calculate".into(),
        arguments: json!({"expression": "6*7"}),
    };
    let overflow = Fault::new(FaultKind::Overflow { needed: None, window: None }, "too long");
    let script = Script::new()
        .selects(["net"])
        .adds("net", "No packets were lost.")
        .selects(["db"])
        .gives("db", Ok(Reply { calls: vec![call], native: json!("signed"), ..Reply::default() }))
        .gives("db", Err(overflow))
        .adds("db", "So.")
        .objects("No.", "None.");
    run_team(build_team(script.clone()).source(LOGS).rounds(2)).await.get_outcome();
    let turns: Vec<_> = script
        .requests()
        .iter()
        .filter_map(|request| Some(request.steps.first()?.reply.native.clone()))
        .collect();
    assert_eq!(turns, [json!("signed"), Value::Null]);
}

/// Panics in its first call, and then behaves as the script.
struct PanickingModel(Arc<AtomicBool>, Script);

impl Model for PanickingModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        assert!(self.0.swap(true, SeqCst), "first call");
        self.1.reply(request).await
    }
}

#[tokio::test]
async fn panic_in_model_fails_one_run() {
    let team = build_team(PanickingModel(Arc::default(), build_stub_script()));
    assert!(run_team(team.clone()).await.get_error_message().contains("the model panicked"));
    assert!(run_team(team).await.get_outcome().is_solved());
}
