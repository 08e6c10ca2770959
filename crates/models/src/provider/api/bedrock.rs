//! Amazon Bedrock's Converse format.

use std::collections::BTreeMap;

use blackboard_core::{FinishReason, Reply, ToolCall, ToolResult, Usage};
use reqwest::Url;
use serde_json::{Value, json};

use super::delta::merge_delta;
use super::{Api, Call, get_count, get_text, omit_empty, parse_arguments, sanitize_arguments};
use crate::provider::http_error::HttpError;
use crate::settings::ReasoningEffort;

pub(super) struct Bedrock;

impl Api for Bedrock {
    fn get_name(&self) -> &'static str {
        "bedrock"
    }

    fn build_url(&self, call: &Call) -> Url {
        let method = if call.capabilities.stream { "converse-stream" } else { "converse" };
        call.build_url(&["model", call.model, method])
    }

    fn build_body(&self, call: &Call) -> Value {
        let mut content = Vec::new();
        for (text, is_breakpoint) in call.split_prompt() {
            content.push(json!({"text": text}));
            content.extend(is_breakpoint.then(|| json!({"cachePoint": {"type": "default"}})));
        }
        let mut messages = vec![json!({"role": "user", "content": content})];
        for (turn, step) in call.list_steps() {
            let results: Value = step.list_calls().map(build_result_block).collect();
            messages.push(json!({"role": "assistant", "content": turn}));
            messages.push(json!({"role": "user", "content": results}));
        }
        // An empty description is rejected.
        let tools = call.list_tools().map(|tool| {
            json!({"toolSpec": omit_empty(json!({
                "name": tool.name,
                "description": Some(&tool.description).filter(|text| !text.is_empty()),
                "inputSchema": {"json": tool.parameters},
            }))})
        });
        let effort = call.get_effort().map(|effort| effort.max(ReasoningEffort::Low));
        let text_format = call.build_schema().map(|schema| {
            json!({
                "type": "json_schema",
                "structure": {"jsonSchema": {"name": "reply", "schema": schema.to_string()}},
            })
        });
        omit_empty(json!({
            "messages": messages,
            "toolConfig": omit_empty(json!({"tools": tools.collect::<Value>()})),
            "inferenceConfig": omit_empty(json!({
                "maxTokens": call.capabilities.max_output_tokens, "temperature": call.get_temperature(),
            })),
            "outputConfig": omit_empty(json!({"textFormat": text_format, "effort": effort})),
        }))
    }

    fn merge_events(&self, events: Vec<Value>) -> Option<Value> {
        let mut response = json!({});
        let mut blocks = BTreeMap::<u64, Value>::new();
        for event in events {
            for (name, field) in [("contentBlockStart", "start"), ("contentBlockDelta", "delta")] {
                if let Some(payload) = event.get(name) {
                    let block = blocks.entry(get_count(&payload["contentBlockIndex"])).or_default();
                    merge_delta(block, payload[field].clone());
                }
            }
            merge_delta(
                &mut response,
                json!({
                    "stopReason": event["messageStop"]["stopReason"], "usage": event["metadata"]["usage"],
                }),
            );
        }
        // A message nests readable reasoning one level deeper than a delta does.
        for reasoning in blocks.values_mut().filter_map(|block| block.get_mut("reasoningContent")) {
            if reasoning["redactedContent"].is_null() {
                *reasoning = json!({"reasoningText": omit_empty(json!({
                    "text": get_text(&reasoning["text"]), "signature": reasoning["signature"],
                }))});
            }
        }
        response["output"] =
            json!({"message": {"content": blocks.into_values().collect::<Value>()}});
        response["stopReason"].is_string().then_some(response)
    }

    fn parse_reply(&self, response: &Value) -> Result<Reply, HttpError> {
        let Some(blocks) = response["output"]["message"]["content"].as_array() else {
            return Err(HttpError::from_success_body(response));
        };
        let parse_call = |call: &Value| ToolCall {
            id: get_text(&call["toolUseId"]).into(),
            name: get_text(&call["name"]).into(),
            arguments: parse_arguments(&call["input"]),
        };
        let mut calls: Vec<_> =
            blocks.iter().filter_map(|block| block.get("toolUse")).map(parse_call).collect();
        // The API rejects a blank text block, even one that it generated.
        let mut turn = blocks.clone();
        turn.retain(|block| block["text"].as_str().is_none_or(|text| !text.trim().is_empty()));
        for call in turn.iter_mut().filter_map(|block| block.get_mut("toolUse")?.as_object_mut()) {
            let input = call.entry("input").or_insert(Value::Null);
            *input = sanitize_arguments(input);
        }
        let finish = match get_text(&response["stopReason"]) {
            "max_tokens" | "model_context_window_exceeded" => FinishReason::CutOff,
            "guardrail_intervened" | "content_filtered" => FinishReason::Refused,
            reason @ "malformed_model_output" => return Err(HttpError::from_early_stop(reason)),
            reason @ "malformed_tool_use" if calls.is_empty() => {
                // The call is not returned, so a call with no name stands for it.
                turn.push(json!({"text": reason}));
                calls.push(ToolCall::default());
                FinishReason::Complete
            }
            _ => FinishReason::Complete,
        };
        let usage = &response["usage"];
        let cached_tokens = get_count(&usage["cacheReadInputTokens"]);
        let cache_write_tokens = get_count(&usage["cacheWriteInputTokens"]);
        let usage = Usage {
            input_tokens: get_count(&usage["inputTokens"])
                .saturating_add(cached_tokens)
                .saturating_add(cache_write_tokens),
            cached_tokens,
            cache_write_tokens,
            output_tokens: get_count(&usage["outputTokens"]),
            ..Usage::default()
        };
        let text = blocks.iter().map(|block| get_text(&block["text"])).collect();
        Ok(Reply { text, finish, usage, calls, native: turn.into() })
    }
}

fn build_result_block((call, result): (&ToolCall, &ToolResult)) -> Value {
    let block = json!({"text": if result.text.trim().is_empty() { "(no output)".into() } else { result.escape_text() }});
    if call.name.is_empty() {
        block
    } else {
        json!({"toolResult": {"toolUseId": call.id, "content": [block]}})
    }
}
