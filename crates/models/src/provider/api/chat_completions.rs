//! OpenAI's Chat Completions format, which OpenRouter and compatible servers also use.

use blackboard_core::{FinishReason, Reply, ToolCall, Usage};
use reqwest::Url;
use serde_json::{Value, json};

use super::delta::merge_delta;
use super::{
    Api, Call, get_count, get_items, get_text, omit_empty, parse_arguments, sanitize_arguments,
    select_reply_text,
};
use crate::provider::Provider;
use crate::provider::capabilities::Format;
use crate::provider::http_error::HttpError;

pub(super) struct ChatCompletions;

impl Api for ChatCompletions {
    fn get_name(&self) -> &'static str {
        "chat-completions"
    }

    fn build_url(&self, call: &Call) -> Url {
        call.build_url(&["chat", "completions"])
    }

    fn build_body(&self, call: &Call) -> Value {
        let capabilities = call.capabilities;
        let is_openrouter = call.provider == Provider::OpenRouter;
        let response_format = match call.build_schema() {
            Some(schema) => json!({"type": "json_schema", "json_schema": {
                "name": "reply", "strict": capabilities.format == Format::FlatSchema, "schema": schema,
            }}),
            None => json!(
                (capabilities.format == Format::JsonMode).then(|| json!({"type": "json_object"}))
            ),
        };
        let tools = call.list_tools().map(|tool| json!({"type": "function", "function": tool}));
        let mut body = json!({
            "model": call.model,
            "messages": build_messages(call),
            "tools": tools.collect::<Value>(),
            capabilities.output_limit_name: capabilities.max_output_tokens,
            "temperature": call.get_temperature(),
            "seed": call.get_seed(),
            "response_format": response_format,
            "prompt_cache_key": call.build_cache_key(),
            "stream": capabilities.stream,
        });
        if capabilities.stream && capabilities.stream_usage {
            body["stream_options"] = json!({"include_usage": true});
        }
        if is_openrouter {
            body["reasoning"] = omit_empty(json!({"effort": call.get_effort()}));
            // OpenRouter would otherwise remove the middle of a prompt that is too long.
            body["plugins"] = json!([{"id": "context-compression", "enabled": false}]);
        } else {
            body["reasoning_effort"] = json!(call.get_effort());
        }
        if capabilities.cache_breakpoints && call.provider.is_openai() {
            body["prompt_cache_options"] = json!({"mode": "explicit"});
        }
        omit_empty(body)
    }

    fn merge_events(&self, events: Vec<Value>) -> Option<Value> {
        let mut response = json!({});
        let mut choice = json!({"message": {"role": "assistant", "content": null}});
        let has_done_marker = events.last().is_some_and(|event| event == "[DONE]");
        for event in events {
            let chunk = &event["choices"][0];
            merge_delta(
                &mut choice,
                json!({
                    "message": chunk["delta"], "finish_reason": chunk["finish_reason"], "error": chunk["error"],
                }),
            );
            merge_delta(
                &mut response,
                json!({"usage": event["usage"], "timings": event["timings"]}),
            );
        }
        let is_complete = has_done_marker || !get_text(&choice["finish_reason"]).is_empty();
        response["choices"] = json!([choice]);
        is_complete.then_some(response)
    }

    fn parse_reply(&self, response: &Value) -> Result<Reply, HttpError> {
        let choice = &response["choices"][0];
        if !choice.is_object() || !choice["error"].is_null() {
            return Err(HttpError::from_success_body(response));
        }
        let message = &choice["message"];
        let reason = get_text(&choice["finish_reason"]).to_lowercase();
        let finish = match reason.as_str() {
            "error" | "abort" | "aborted" | "insufficient_system_resource" => {
                return Err(HttpError::from_early_stop(&reason));
            }
            "length" | "max_tokens" | "model_length" => FinishReason::CutOff,
            "content_filter" | "refusal" | "safety" => FinishReason::Refused,
            _ if !get_text(&message["refusal"]).is_empty() => FinishReason::Refused,
            _ => FinishReason::Complete,
        };
        let content = match &message["content"] {
            Value::Array(parts) => parts.iter().map(|part| get_text(&part["text"])).collect(),
            content => get_text(content).to_owned(),
        };
        let reasoning =
            message["reasoning_content"].as_str().unwrap_or(get_text(&message["reasoning"]));
        let parse_call = |call: &Value| ToolCall {
            id: get_text(&call["id"]).into(),
            name: get_text(&call["function"]["name"]).into(),
            arguments: parse_arguments(&call["function"]["arguments"]),
        };
        Ok(Reply {
            text: select_reply_text(content, reasoning, reason == "stop"),
            finish,
            usage: parse_usage(response),
            calls: get_items(&message["tool_calls"]).iter().map(parse_call).collect(),
            native: build_assistant_turn(message),
        })
    }
}

fn build_messages(call: &Call) -> Vec<Value> {
    let build_part = |(text, is_breakpoint): (&str, bool)| match is_breakpoint {
        true if call.provider.is_openai() => {
            json!({"type": "text", "text": text, "prompt_cache_breakpoint": {"mode": "explicit"}})
        }
        true => json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}),
        false => json!({"type": "text", "text": text}),
    };
    let content = match &call.split_prompt()[..] {
        [(text, false)] => json!(text),
        blocks => blocks.iter().copied().map(build_part).collect(),
    };
    let mut messages = vec![json!({"role": "user", "content": content})];
    for (turn, step) in call.list_steps() {
        messages.push(turn.clone());
        messages.extend(step.list_calls().map(|(call, result)| {
            json!({"role": "tool", "tool_call_id": call.id, "content": result.escape_text()})
        }));
    }
    messages
}

/// Returns `message` with every field that the server sent, such as `reasoning_content`,
/// `reasoning_details` and `extra_content`, except those that are only valid in a response.
fn build_assistant_turn(message: &Value) -> Value {
    let mut fields = message.as_object().cloned().unwrap_or_default();
    // DeepSeek requires `reasoning_content` to be a string, even if the model did not reason.
    if let Some(reasoning @ Value::Null) = fields.get_mut("reasoning_content") {
        *reasoning = "".into();
    }
    fields.retain(|name, value| name == "content" || (name != "annotations" && !value.is_null()));
    fields.insert("role".into(), "assistant".into());
    let calls = fields.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for call in calls.filter_map(Value::as_object_mut) {
        call.shift_remove("index");
        call.entry("type").or_insert("function".into());
        if let Some(Value::Object(function)) = call.get_mut("function") {
            let arguments = function.entry("arguments").or_insert(Value::Null);
            *arguments = sanitize_arguments(arguments).to_string().into();
        }
    }
    fields.into()
}

fn parse_usage(response: &Value) -> Usage {
    let usage = &response["usage"];
    // With the user's own provider key, OpenRouter's `cost` is only its fee.
    let upstream_cost = usage["cost_details"]["upstream_inference_cost"].as_f64();
    let upstream_cost = upstream_cost.filter(|_| usage["is_byok"] != false).unwrap_or(0.0);
    let input_tokens = get_count(&usage["prompt_tokens"]);
    Usage {
        input_tokens,
        // DeepSeek and llama.cpp use their own field names.
        cached_tokens: (usage["prompt_tokens_details"]["cached_tokens"].as_u64())
            .or(usage["prompt_cache_hit_tokens"].as_u64())
            .unwrap_or(get_count(&response["timings"]["cache_n"])),
        cache_write_tokens: get_count(&usage["prompt_tokens_details"]["cache_write_tokens"]),
        // xAI and Gemini count reasoning tokens in the total only.
        output_tokens: get_count(&usage["completion_tokens"])
            .max(get_count(&usage["total_tokens"]).saturating_sub(input_tokens)),
        cost_usd: usage["cost"]
            .as_f64()
            .map(|cost| cost + upstream_cost)
            .filter(|cost| *cost > 0.0),
        ..Usage::default()
    }
}
