//! Tests each provider's documented wire format against a mock server.

use blackboard::{ModelSettings, NamedModel, Readiness, Script};
use serde_json::{Value, json};

use crate::fixtures::{build_team, run_team};
use test_support::mock::{Mock, ReceivedRequest, Response};

pub const KEY: &str = "sk-test-0123456789abcdefghij";
const VERDICT: &str = r#"{"solved": true, "solution": "The pool."}"#;

pub fn build_settings(url: &str) -> ModelSettings {
    ModelSettings {
        base_url: Some(url.into()),
        api_key: Some(KEY.into()),
        ..ModelSettings::default()
    }
}

/// Returns the critic's initial request, and a retry that has a temperature and a seed. Asserts
/// that usage parses as 120 input tokens, `cached_tokens` of them cached, and 30 output tokens.
async fn capture_requests(
    name: &str,
    path: &str,
    cached_tokens: u64,
    build_response: fn(&str) -> Value,
) -> [ReceivedRequest; 2] {
    let mock = Mock::new(move |_, index| {
        Response::new(200, build_response(if index == 1 { "Hm." } else { VERDICT }))
    });
    let model = NamedModel::new(name, build_settings(&format!("{}{path}", mock.url))).unwrap();
    let build_team =
        || build_team(Script::new().selects(["critic"])).model_for("critic", model.clone());
    let run_result = run_team(build_team()).await;
    assert_eq!(run_result.get_outcome().solution.as_deref(), Some("The pool."));
    let records = serde_json::to_value(&run_result.records).unwrap();
    let usage = &records
        .as_array()
        .unwrap()
        .iter()
        .find(|record| record["event"] == "judged")
        .unwrap()["usage"];
    assert_eq!(
        [&usage["input_tokens"], &usage["cached_tokens"], &usage["output_tokens"]],
        [120, cached_tokens, 30]
    );
    assert!(run_team(build_team().temperature(0.5).seed(7)).await.get_outcome().is_solved());
    let received = mock.list_requests();
    assert!(
        received[0].get_prompt().starts_with("<blackboard>")
            && !received[0].body.to_string().contains("temperature")
    );
    [received[0].clone(), received[2].clone()]
}

fn build_chat_completion(text: &str) -> Value {
    json!({
        "id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "m", "service_tier": "unheard-of",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text, "refusal": null}, "logprobs": null, "finish_reason": "stop"}],
        "usage": {
            "prompt_tokens": 120, "completion_tokens": 30, "total_tokens": 150,
            "prompt_tokens_details": {"cached_tokens": 64, "audio_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 20},
        },
    })
}

fn get_sorted_keys(value: &Value) -> Vec<&str> {
    let mut get_sorted_keys: Vec<_> =
        value.as_object().unwrap().keys().map(String::as_str).collect();
    get_sorted_keys.sort_unstable();
    get_sorted_keys
}

fn assert_strict(schema: &Value) {
    assert_eq!(
        (&schema["type"], &schema["additionalProperties"]),
        (&json!("object"), &json!(false))
    );
    assert_eq!(
        schema["required"].as_array().unwrap().len(),
        get_sorted_keys(&schema["properties"]).len()
    );
}

#[tokio::test]
async fn openai_wire_format() {
    let [first, second] =
        capture_requests("openai/gpt-5.1-max", "/v1", 64, build_chat_completion).await;
    assert_eq!(first.target, "POST /v1/chat/completions");
    assert_eq!(first.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        get_sorted_keys(&first.body),
        [
            "max_completion_tokens",
            "messages",
            "model",
            "prompt_cache_key",
            "stream",
            "stream_options"
        ]
    );
    assert_eq!(
        (&first.body["model"], &first.body["messages"][0]["role"]),
        (&json!("gpt-5.1-max"), &json!("user"))
    );
    assert_eq!(first.body["prompt_cache_key"], second.body["prompt_cache_key"]);
    assert_eq!((&second.body["temperature"], &second.body["seed"]), (&json!(0.5), &json!(7)));
    let format = &second.body["response_format"];
    assert_eq!(
        (&format["type"], &format["json_schema"]["strict"]),
        (&json!("json_schema"), &json!(true))
    );
    assert_strict(&format["json_schema"]["schema"]);
}

#[tokio::test]
async fn azure_wire_format() {
    let [first, _] = capture_requests("azure/my-deployment", "", 64, build_chat_completion).await;
    assert_eq!(first.target, "POST /openai/v1/chat/completions");
    assert_eq!(
        (first.headers["api-key"].as_str(), first.headers.get("authorization")),
        (KEY, None)
    );
    assert_eq!(
        get_sorted_keys(&first.body),
        ["max_completion_tokens", "messages", "model", "stream", "stream_options"]
    );
    assert_eq!(first.body["model"], "my-deployment");
}

#[tokio::test]
async fn openrouter_wire_format() {
    let [first, second] =
        capture_requests("openrouter/qwen/qwen3-max", "/api/v1", 64, build_chat_completion).await;
    assert_eq!(first.target, "POST /api/v1/chat/completions");
    assert_eq!(first.headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(
        get_sorted_keys(&first.body),
        ["max_tokens", "messages", "model", "plugins", "stream", "stream_options"]
    );
    assert_eq!(first.body["model"], "qwen/qwen3-max");
    assert_eq!(first.body["plugins"], json!([{"id": "context-compression", "enabled": false}]));
    assert_strict(&second.body["response_format"]["json_schema"]["schema"]);
}

#[tokio::test]
async fn compatible_server_receives_schema_on_first_request() {
    let [first, _] =
        capture_requests("compatible/deepseek-r1:8b", "/v1/?tenant=a", 64, build_chat_completion)
            .await;
    assert_eq!(first.target, "POST /v1/chat/completions?tenant=a");
    assert_eq!(
        get_sorted_keys(&first.body),
        ["max_tokens", "messages", "model", "response_format", "stream", "stream_options"]
    );
    assert_eq!(first.body["model"], "deepseek-r1:8b");
}

#[tokio::test]
async fn anthropic_wire_format() {
    let build_response = |text: &str| {
        json!({
            "id": "msg_1", "type": "message", "role": "assistant", "model": "m", "stop_reason": "end_turn", "stop_sequence": null,
            "content": [{"type": "thinking", "thinking": r#"{"solved": false}"#, "signature": "s"}, {"type": "text", "text": text}],
            "usage": {"input_tokens": 40, "cache_creation_input_tokens": 16, "cache_read_input_tokens": 64, "output_tokens": 30},
        })
    };
    let [first, second] = capture_requests("anthropic/claude-high", "", 64, build_response).await;
    assert_eq!(first.target, "POST /v1/messages");
    assert_eq!(
        [&first.headers["x-api-key"], &first.headers["anthropic-version"]],
        [KEY, "2023-06-01"]
    );
    assert_eq!(get_sorted_keys(&first.body), ["max_tokens", "messages", "model", "stream"]);
    assert_eq!(
        (&first.body["model"], &first.body["max_tokens"]),
        (&json!("claude-high"), &json!(16384))
    );
    assert_eq!(
        get_sorted_keys(&second.body),
        ["max_tokens", "messages", "model", "output_config", "stream", "temperature"]
    );
    assert_eq!(second.body["output_config"]["format"]["type"], "json_schema");
    assert_strict(&second.body["output_config"]["format"]["schema"]);
}

#[tokio::test]
async fn gemini_wire_format() {
    let build_response = |text: &str| {
        json!({
            "candidates": [{"content": {"role": "model", "parts": [{"text": r#"{"solved": false}"#, "thought": true}, {"text": text}]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 120, "cachedContentTokenCount": 64, "candidatesTokenCount": 10, "thoughtsTokenCount": 20, "totalTokenCount": 150},
            "modelVersion": "m",
        })
    };
    let [first, second] = capture_requests("gemini/gemini-low", "", 64, build_response).await;
    assert_eq!(first.target, "POST /v1beta/models/gemini-low:streamGenerateContent?alt=sse");
    assert_eq!(first.headers["x-goog-api-key"], KEY);
    assert_eq!(get_sorted_keys(&first.body), ["contents", "generationConfig"]);
    assert_eq!(first.body["generationConfig"], json!({"maxOutputTokens": 16384}));
    let config = &second.body["generationConfig"];
    assert_eq!(
        get_sorted_keys(config),
        ["maxOutputTokens", "responseJsonSchema", "responseMimeType", "seed", "temperature"]
    );
    assert_eq!(config["responseMimeType"], "application/json");
}

#[tokio::test]
async fn ollama_wire_format() {
    let build_response = |text: &str| {
        json!({
            "model": "m", "created_at": "2027-01-01T00:00:00Z", "message": {"role": "assistant", "content": text},
            "done": true, "done_reason": "stop", "prompt_eval_count": 120, "eval_count": 30,
        })
    };
    let [first, second] = capture_requests("ollama/deepseek-r1:8b", "/v1", 0, build_response).await;
    assert_eq!(first.target, "POST /api/chat");
    assert_eq!(first.body["model"], "deepseek-r1:8b");
    assert_eq!(
        [&first.body["stream"], &first.body["truncate"], &first.body["shift"]],
        [true, false, false]
    );
    assert_eq!(first.body["options"], json!({"num_ctx": 16384, "num_predict": 8192}));
    assert_strict(&first.body["format"]);
    assert_eq!(
        (&second.body["options"]["temperature"], &second.body["options"]["seed"]),
        (&json!(0.5), &json!(7))
    );
}

#[tokio::test]
async fn check_validates_key_without_billable_request() {
    for (name, target) in [
        ("openai/m", "GET /models/m"),
        ("anthropic/m", "GET /v1/models/m"),
        ("gemini/m", "GET /v1beta/models/m"),
        ("azure/m", "GET /openai/v1/models"),
        ("openrouter/m", "GET /key"),
        ("compatible/m", "GET /models"),
        ("ollama/m", "POST /api/show"),
    ] {
        let mock = Mock::with_initial_responses([
            Response::new(200, "{}"),
            Response::error(401, "Bad key"),
            Response::error(500, "Down"),
        ]);
        let model = NamedModel::new(name, build_settings(&mock.url)).unwrap();
        assert_eq!(model.check().await, Ok(Readiness::Ready));
        assert!(model.check().await.unwrap_err().help.contains("_API_KEY"));
        assert!(matches!(model.check().await, Ok(Readiness::Unconfirmed(_))));
        assert_eq!(mock.list_requests()[0].target, target);
    }
}
