//! Anthropic's Messages format, on Anthropic's API and on Vertex AI.

use blackboard_core::{FinishReason, Reply, ToolCall, Usage};
use reqwest::Url;
use serde_json::{Value, json};

use super::delta::merge_delta;
use super::{Api, Call, get_count, get_text, omit_empty, parse_arguments, sanitize_arguments};
use crate::provider::Provider;
use crate::provider::http_error::HttpError;
use crate::settings::ReasoningEffort;

pub(super) struct Anthropic;

impl Api for Anthropic {
    fn get_name(&self) -> &'static str {
        "anthropic"
    }

    fn build_url(&self, call: &Call) -> Url {
        if call.provider != Provider::Vertex {
            return call.build_url(&["messages"]);
        }
        let method = if call.capabilities.stream { "streamRawPredict" } else { "rawPredict" };
        call.build_url(&["publishers", "anthropic", "models", &format!("{}:{method}", call.model)])
    }

    fn build_body(&self, call: &Call) -> Value {
        let is_vertex = call.provider == Provider::Vertex;
        let is_thinking_disabled = call.get_effort() == Some(ReasoningEffort::None);
        let effort = call.get_effort().filter(|_| !is_thinking_disabled);
        let tools = call.list_tools().map(|tool| {
            json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})
        });
        omit_empty(json!({
            "model": (!is_vertex).then_some(call.model),
            "anthropic_version": is_vertex.then_some("vertex-2023-10-16"),
            "messages": build_messages(call),
            "tools": tools.collect::<Value>(),
            "max_tokens": call.capabilities.max_output_tokens,
            "temperature": call.get_temperature(),
            "thinking": is_thinking_disabled.then(|| json!({"type": "disabled"})),
            "output_config": omit_empty(json!({
                "effort": effort.map(|effort| effort.max(ReasoningEffort::Low)),
                "format": call.build_schema().map(|schema| json!({"type": "json_schema", "schema": schema})),
            })),
            "stream": call.capabilities.stream,
        }))
    }

    fn merge_events(&self, events: Vec<Value>) -> Option<Value> {
        let mut message = json!({});
        let mut blocks = Vec::new();
        for mut event in events {
            match get_text(&event["type"]) {
                "message_start" => {
                    merge_delta(&mut message, json!({"usage": event["message"]["usage"]}))
                }
                "content_block_start" => blocks.push(event["content_block"].take()),
                "content_block_delta" => {
                    let block = blocks.get_mut(get_count(&event["index"]) as usize)?;
                    event["delta"].as_object_mut()?.shift_remove("type");
                    merge_delta(block, event["delta"].take());
                }
                "message_delta" => merge_delta(
                    &mut message,
                    json!({"stop_reason": event["delta"]["stop_reason"], "usage": event["usage"]}),
                ),
                _ => {}
            }
        }
        for block in blocks.iter_mut().filter_map(Value::as_object_mut) {
            if let Some(input) = block.shift_remove("partial_json") {
                block.insert("input".into(), input);
            }
        }
        message["content"] = blocks.into();
        message["stop_reason"].is_string().then_some(message)
    }

    fn parse_reply(&self, response: &Value) -> Result<Reply, HttpError> {
        let Some(blocks) = response["content"].as_array() else {
            return Err(HttpError::from_success_body(response));
        };
        let filter_blocks =
            |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
        let finish = match get_text(&response["stop_reason"]) {
            "max_tokens" | "model_context_window_exceeded" => FinishReason::CutOff,
            "refusal" | "pause_turn" | "schema_enforcement_failed" => FinishReason::Refused,
            _ => FinishReason::Complete,
        };
        let usage = &response["usage"];
        let cached_tokens = get_count(&usage["cache_read_input_tokens"]);
        let cache_write_tokens = get_count(&usage["cache_creation_input_tokens"]);
        let parse_call = |block: &Value| ToolCall {
            id: get_text(&block["id"]).into(),
            name: get_text(&block["name"]).into(),
            arguments: parse_arguments(&block["input"]),
        };
        // The API rejects a blank text block, even one that it generated.
        let mut turn = blocks.clone();
        turn.retain(|block| block["type"] != "text" || !get_text(&block["text"]).trim().is_empty());
        for block in turn.iter_mut().filter(|block| block["type"] == "tool_use") {
            block["input"] = sanitize_arguments(&block["input"]);
        }
        Ok(Reply {
            text: filter_blocks("text").map(|block| get_text(&block["text"])).collect(),
            finish,
            usage: Usage {
                input_tokens: get_count(&usage["input_tokens"])
                    .saturating_add(cached_tokens)
                    .saturating_add(cache_write_tokens),
                cached_tokens,
                cache_write_tokens,
                output_tokens: get_count(&usage["output_tokens"]),
                ..Usage::default()
            },
            calls: filter_blocks("tool_use").map(parse_call).collect(),
            native: turn.into(),
        })
    }
}

fn build_messages(call: &Call) -> Vec<Value> {
    let build_block = |(text, is_breakpoint): (&str, bool)| {
        let cache_control = is_breakpoint.then(|| json!({"type": "ephemeral"}));
        omit_empty(json!({"type": "text", "text": text, "cache_control": cache_control}))
    };
    let content = match &call.split_prompt()[..] {
        [(text, false)] => json!(text),
        blocks => blocks.iter().copied().map(build_block).collect(),
    };
    let mut messages = vec![json!({"role": "user", "content": content})];
    for (turn, step) in call.list_steps() {
        let results = step.list_calls().map(|(call, result)| {
            json!({
                "type": "tool_result", "tool_use_id": call.id, "content": result.escape_text(),
                "is_error": result.is_error,
            })
        });
        messages.push(json!({"role": "assistant", "content": turn}));
        messages.push(json!({"role": "user", "content": results.collect::<Value>()}));
    }
    messages
}
