//! Tests streamed tool turns against mocks that reject an assistant turn that has changed.

use std::time::Duration;

use blackboard::{FaultKind, ModelSettings, NamedModel, Script, Usage};
use serde_json::{Value, json};
use test_support::mock::{Mock, Response};

use crate::faults::get_model_error;
use crate::fixtures::{CAUSE, LOGS, RunResult, build_team, run_team};
use crate::tools::get_tool_results;
use crate::wire::build_settings;

const ARGUMENTS: &str = r#"{"pattern":"pool_size"}"#;
const ANSWER: &str = r#"{"add": "The pool shrank.", "cites": [{"source": "deploy.log", "quote": "pool_size 50 -> 5"}]}"#;

/// Runs one specialist turn on the model `name`, which sends `tool_reply` and then `answer`. The
/// second request is rejected unless it has `expected_turn` at `pointer`. Returns that request too.
async fn run_tool_turn(
    name: &str,
    [tool_reply, answer]: [Response; 2],
    (pointer, expected_turn): (&'static str, Value),
) -> (RunResult, Value) {
    let mock = Mock::new(move |request, index| match index {
        0 => tool_reply.clone(),
        _ if request.body.pointer(pointer) == Some(&expected_turn) => answer.clone(),
        _ => Response::error(401, &format!("changed turn: {:?}", request.body.pointer(pointer))),
    });
    let model = NamedModel::new(name, build_settings(&mock.url)).unwrap();
    let team = build_team(Script::new().selects(["db"]).solves_from("The pool.", &[2]));
    let run_result = run_team(team.model_for("db", model).source(LOGS).rounds(1)).await;
    assert!(run_result.get_outcome().grounded, "{name}");
    assert_eq!(mock.list_requests().len(), 2, "{name}");
    (run_result, mock.list_requests().remove(1).body)
}

fn get_first_usage(run_result: &RunResult, actor_name: &str) -> Usage {
    let get_usage = |record: &blackboard::Record| match &record.event {
        blackboard::Event::Replied { actor, reply, .. } if actor == actor_name => Some(reply.usage),
        _ => None,
    };
    run_result.records.iter().find_map(get_usage).unwrap()
}

fn build_chat_stream(deltas: Vec<Value>, finish_reason: &str) -> Response {
    let chunks = deltas.into_iter().map(|delta| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}], "usage": null}));
    Response::from_events(chunks.chain([
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]}),
        json!({"choices": [], "usage": {"prompt_tokens": 900, "completion_tokens": 30}}),
    ]))
}

/// Returns a stream of `deltas` and a call to `search` with `arguments`, then an answer.
fn build_chat_replies(mut deltas: Vec<Value>, arguments: &str) -> [Response; 2] {
    let (head, tail) = arguments.split_at(arguments.len() / 2);
    deltas.extend([
        json!({"role": "assistant", "tool_calls": [{"index": 0, "id": "c1", "type": "function", "function": {"name": "search", "arguments": head}}]}),
        json!({"role": "assistant", "tool_calls": [{"index": 0, "id": "", "function": {"arguments": tail}}]}),
    ]);
    let (head, tail) = ANSWER.split_at(9);
    [
        build_chat_stream(deltas, "tool_calls"),
        build_chat_stream(vec![json!({"content": head}), json!({"content": tail})], "stop"),
    ]
}

fn build_chat_turn(fields: Value, arguments: &str) -> (&'static str, Value) {
    let call = json!({"id": "c1", "type": "function", "function": {"name": "search", "arguments": arguments}});
    let mut turn = json!({"role": "assistant", "content": null, "tool_calls": [call]});
    turn.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    ("/messages/1", turn)
}

#[tokio::test]
async fn deepseek_receives_reasoning_content_even_if_empty() {
    for (fragments, expected) in
        [(json!(["Look ", "at it.", null]), "Look at it."), (json!([null]), "")]
    {
        let deltas =
            fragments.as_array().unwrap().iter().map(|text| json!({"reasoning_content": text}));
        let replies = build_chat_replies(deltas.collect(), ARGUMENTS);
        let turn = build_chat_turn(json!({"reasoning_content": expected}), ARGUMENTS);
        let (run_result, body) = run_tool_turn("compatible/deepseek-chat", replies, turn).await;
        assert_eq!(body["messages"][2]["tool_call_id"], "c1");
        assert_eq!(get_first_usage(&run_result, "db").tokens(), 930);
    }
}

#[tokio::test]
async fn openrouter_receives_reasoning_details_and_cache_breakpoints() {
    let encrypted = json!({"type": "reasoning.encrypted", "data": "opaque", "index": 0});
    let details = [
        json!({"type": "reasoning.text", "text": "Look ", "format": "anthropic-claude-v1", "index": 0}),
        json!({"type": "reasoning.text", "text": "at it.", "format": "anthropic-claude-v1", "index": 0}),
        json!({"type": "reasoning.text", "signature": "signed", "index": 0}),
        encrypted.clone(),
    ];
    let replies = build_chat_replies(
        details.map(|detail| json!({"reasoning_details": [detail]})).into(),
        ARGUMENTS,
    );
    let merged = json!({"type": "reasoning.text", "text": "Look at it.", "format": "anthropic-claude-v1", "index": 0, "signature": "signed"});
    let turn = build_chat_turn(json!({"reasoning_details": [merged, encrypted]}), ARGUMENTS);
    let (_, body) = run_tool_turn("openrouter/anthropic/claude-x", replies, turn).await;
    let last_part = body["messages"][0]["content"].as_array().unwrap().last().unwrap();
    assert_eq!(last_part["cache_control"], json!({"type": "ephemeral"}));
}

#[tokio::test]
async fn parallel_calls_without_index_keep_their_signatures() {
    let build_call = |id: &str| {
        json!({
            "id": id, "type": "function", "function": {"name": "search", "arguments": ARGUMENTS},
            "extra_content": {"google": {"thought_signature": id}},
        })
    };
    let deltas = ["a", "b"].map(|id| json!({"tool_calls": [build_call(id)]}));
    let replies = [build_chat_stream(deltas.into(), "stop"), Response::from_content(ANSWER)];
    run_tool_turn(
        "compatible/gemini",
        replies,
        ("/messages/1/tool_calls", json!([build_call("a"), build_call("b")])),
    )
    .await;
}

#[tokio::test]
async fn malformed_arguments_are_reported_to_model_and_tools_stay_available() {
    for (arguments, expected) in [(r#"{"pattern": "#, "valid JSON object"), ("", "pattern")] {
        let replies = build_chat_replies(Vec::new(), arguments);
        let (run_result, body) =
            run_tool_turn("compatible/m", replies, build_chat_turn(json!({}), "{}")).await;
        assert!(get_tool_results(&run_result)[0].is_error && body["tools"].is_array());
        assert!(body["messages"][2]["content"].as_str().unwrap().contains(expected), "{body}");
    }
}

#[tokio::test]
async fn responses_api_receives_encrypted_reasoning_and_stores_nothing() {
    let reasoning =
        json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"});
    let call = json!({"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "search", "arguments": ARGUMENTS});
    let messages = [("commentary", r#"{"add": "A draft."}"#), ("final_answer", ANSWER)].map(|(phase, text)| {
        json!({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]})
    });
    let usage = json!({"input_tokens": 900, "input_tokens_details": {"cached_tokens": 500, "cache_write_tokens": 100}, "output_tokens": 30});
    let replies = [json!([reasoning, call]), json!(messages)].map(|output| {
        Response::from_events([
            json!({"type": "response.created", "response": {"output": [], "error": null}}),
            json!({"type": "response.completed", "response": {"status": "completed", "error": null, "output": output, "usage": usage}}),
        ])
    });
    let (run_result, body) =
        run_tool_turn("openai/gpt-6.2-sol", replies, ("/input/1", reasoning)).await;
    assert_eq!(
        [&body["input"][2], &body["input"][3]["call_id"], &body["store"]],
        [&call, &json!("c1"), &json!(false)]
    );
    assert!(body["input"][3]["output"].as_str().unwrap().contains(CAUSE));
    let expected_cost = (300.0 * 2.0 + 500.0 * 0.1 + 100.0 * 2.5 + 30.0 * 10.0) / 1e6;
    assert!((get_first_usage(&run_result, "db").cost_usd.unwrap() - expected_cost).abs() < 1e-12);
}

fn build_anthropic_stream(blocks: Vec<(Value, Vec<Value>)>, stop_reason: &str) -> Response {
    let usage = json!({"input_tokens": 400, "cache_read_input_tokens": 500, "output_tokens": 1});
    let mut events = vec![
        json!({"type": "message_start", "message": {"content": [], "usage": usage}}),
        json!({"type": "ping"}),
    ];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            deltas.into_iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 30}}));
    Response::from_events(events.into_iter().chain([json!({"type": "message_stop"})]))
}

#[tokio::test]
async fn anthropic_receives_signed_and_redacted_thinking_in_order() {
    let redacted = json!({"type": "redacted_thinking", "data": "opaque"});
    let text_block = json!({"type": "text", "text": ""});
    let (head, tail) = ARGUMENTS.split_at(7);
    let blocks = vec![
        (
            json!({"type": "thinking", "thinking": "", "signature": ""}),
            vec![
                json!({"type": "thinking_delta", "thinking": "Look."}),
                json!({"type": "signature_delta", "signature": "signed"}),
            ],
        ),
        (text_block.clone(), Vec::new()),
        (
            json!({"type": "tool_use", "id": "c1", "name": "search", "input": {}}),
            ["", head, tail]
                .map(|part| json!({"type": "input_json_delta", "partial_json": part}))
                .into(),
        ),
        (redacted.clone(), Vec::new()),
    ];
    let replies = [
        build_anthropic_stream(blocks, "tool_use"),
        build_anthropic_stream(
            vec![(text_block, vec![json!({"type": "text_delta", "text": ANSWER})])],
            "end_turn",
        ),
    ];
    let turn = json!([
        {"type": "thinking", "thinking": "Look.", "signature": "signed"},
        {"type": "tool_use", "id": "c1", "name": "search", "input": {"pattern": "pool_size"}},
        redacted,
    ]);
    for name in ["anthropic/m", "vertex/claude-x"] {
        let (run_result, body) =
            run_tool_turn(name, replies.clone(), ("/messages/1/content", turn.clone())).await;
        assert_eq!(body["messages"][2]["content"][0]["is_error"], false);
        let usage = get_first_usage(&run_result, "db");
        assert_eq!([usage.input_tokens, usage.cached_tokens, usage.output_tokens], [900, 500, 30]);
    }
}

fn build_gemini_stream(parts: &[Value], finish_reason: &str) -> Response {
    let chunks = parts
        .iter()
        .map(|part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]}));
    Response::from_events(chunks.chain([json!({
        "candidates": [{"content": {"parts": [{"text": ""}]}, "finishReason": finish_reason}],
        "usageMetadata": {"promptTokenCount": 900, "candidatesTokenCount": 10, "thoughtsTokenCount": 20},
    })]))
}

#[tokio::test]
async fn gemini_receives_thought_signatures_and_reports_of_malformed_calls() {
    let answer = build_gemini_stream(
        &[json!({"text": &ANSWER[..9]}), json!({"text": &ANSWER[9..]})],
        "STOP",
    );
    let parts =
        [json!({"functionCall": {"id": "c1", "name": "search"}, "thoughtSignature": "signed"})];
    let replies = [build_gemini_stream(&parts, "STOP"), answer.clone()];
    let (run_result, body) =
        run_tool_turn("gemini/m", replies, ("/contents/1/parts", json!(parts))).await;
    assert_eq!(body["contents"][2]["parts"][0]["functionResponse"]["id"], "c1");
    assert!(get_tool_results(&run_result)[0].text.contains("pattern"));
    assert_eq!(get_first_usage(&run_result, "db").output_tokens, 30);

    let replies = [build_gemini_stream(&[], "MALFORMED_FUNCTION_CALL"), answer];
    let (_, body) =
        run_tool_turn("vertex/gemini-x", replies, ("/contents/1/role", json!("model"))).await;
    assert!(body["contents"][2]["parts"][0]["text"].as_str().unwrap().contains("malformed"));
    assert!(body["tools"].is_array());
}

#[tokio::test]
async fn ollama_receives_thinking() {
    let call =
        json!({"function": {"index": 0, "name": "search", "arguments": {"pattern": "pool_size"}}});
    let build_stream = |messages: &[Value]| {
        let lines: String = messages
            .iter()
            .map(|message| format!("{}\n", json!({"message": message, "done": false})))
            .collect();
        let last_line = json!({"message": {"role": "assistant", "content": ""}, "done": true, "done_reason": "stop"});
        Response::new(200, format!("{lines}{last_line}\n"))
            .header("content-type: application/x-ndjson")
    };
    let replies = [
        build_stream(&[
            json!({"thinking": "Lo"}),
            json!({"thinking": "ok."}),
            json!({"tool_calls": [call]}),
        ]),
        build_stream(&[json!({"content": ANSWER})]),
    ];
    let turn =
        json!({"role": "assistant", "content": "", "thinking": "Look.", "tool_calls": [call]});
    run_tool_turn("ollama/m", replies, ("/messages/1", turn)).await;
}

#[tokio::test]
async fn truncated_or_failed_stream_is_retryable_error() {
    for (name, event) in [
        ("compatible/m", json!({"choices": [{"delta": {"content": "{}"}}]})),
        ("openrouter/m", json!({"error": {"code": 502, "message": "Upstream"}})),
        ("openai/gpt-6", json!({"type": "response.output_text.delta", "delta": "{}"})),
        ("openai/gpt-6", json!({"type": "error", "code": "server_error", "message": "Oops"})),
        (
            "openai/gpt-6",
            json!({"type": "response.failed", "response": {"output": [], "error": {"code": "server_error"}}}),
        ),
        ("anthropic/m", json!({"type": "message_start", "message": {}})),
        ("anthropic/m", json!({"type": "error", "error": {"type": "api_error"}})),
        ("gemini/m", json!({"candidates": [{"content": {"parts": [{"text": "{}"}]}}]})),
    ] {
        let error = get_model_error(name, Response::from_events([event.clone()])).await;
        assert_eq!(error.kind, FaultKind::Broken, "{event}");
    }
}

#[tokio::test]
async fn rate_limit_in_stream_keeps_retry_after() {
    let event = json!({"type": "error", "error": {"type": "too_many_requests", "code": "rate_limit_exceeded"}});
    let error =
        get_model_error("azure/gpt-6", Response::from_events([event]).header("retry-after: 30"))
            .await;
    assert_eq!(error.kind, FaultKind::Busy { retry_after: Some(Duration::from_secs(30)) });
}

#[tokio::test]
async fn call_fragments_in_one_chunk_are_merged_and_done_marker_ends_stream() {
    let calls = json!([
        {"index": 0, "id": "c1", "type": "function", "function": {"name": "search"}},
        {"index": 0, "function": {"arguments": ARGUMENTS}},
    ]);
    let body = format!(
        "data: {}\n\ndata: [DONE]\n\n",
        json!({"choices": [{"delta": {"tool_calls": calls}}]})
    );
    let replies = [
        Response::new(200, body).header("content-type: text/event-stream"),
        Response::from_content(ANSWER),
    ];
    run_tool_turn("compatible/m", replies, build_chat_turn(json!({}), ARGUMENTS)).await;
}

#[tokio::test]
async fn oversized_response_is_rejected() {
    let error = get_model_error("compatible/m", Response::new(200, " ".repeat(65 << 20))).await;
    assert!(error.message.contains("exceeds 64 MiB"), "{error}");
}

#[tokio::test]
async fn silent_server_hits_idle_timeout_but_active_stream_does_not() {
    for (is_silent, expected) in [(true, "idle_timeout"), (false, "timed out after 3s")] {
        let mock = Mock::new(move |_, _| {
            std::thread::sleep(Duration::from_secs(if is_silent { 10 } else { 0 }));
            Response::Endless
        });
        let settings = ModelSettings {
            idle_timeout: Some(Duration::from_secs(2)),
            timeout: Some(Duration::from_secs(3)),
            retries: Some(0),
            ..build_settings(&mock.url)
        };
        let run_result =
            run_team(build_team(NamedModel::new("compatible/m", settings).unwrap())).await;
        assert!(run_result.get_error_message().contains(expected));
        // The server may have generated and billed output.
        assert!(run_result.result.unwrap_err().get_outcome().unwrap().usage.output_tokens > 0);
    }
}
