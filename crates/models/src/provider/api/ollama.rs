//! Ollama's native chat format. Its `/v1` API cannot set the context window, and silently truncates
//! prompts.

use blackboard_core::{FinishReason, Reply, ToolCall, Usage};
use reqwest::Url;
use serde_json::{Value, json};

use super::delta::merge_delta;
use super::{
    Api, Call, get_count, get_items, get_text, omit_empty, parse_arguments, select_reply_text,
};
use crate::provider::capabilities::Format;
use crate::provider::http_error::HttpError;
use crate::settings::ReasoningEffort;

pub(super) struct Ollama;

impl Api for Ollama {
    fn get_name(&self) -> &'static str {
        "ollama"
    }

    fn build_url(&self, call: &Call) -> Url {
        call.build_url(&["api", "chat"])
    }

    fn build_body(&self, call: &Call) -> Value {
        let mut messages = vec![json!({"role": "user", "content": call.get_prompt()})];
        for (turn, step) in call.list_steps() {
            messages.push(turn.clone());
            messages.extend(step.list_calls().map(|(call, result)| {
                json!({"role": "tool", "tool_name": call.name, "content": result.escape_text()})
            }));
        }
        let tools = call.list_tools().map(|tool| json!({"type": "function", "function": tool}));
        let json_mode = (call.capabilities.format == Format::JsonMode).then(|| json!("json"));
        let think = call.get_effort().map(|effort| match effort {
            ReasoningEffort::None => json!(false),
            effort => json!(effort.clamp(ReasoningEffort::Low, ReasoningEffort::High)),
        });
        omit_empty(json!({
            "model": call.model,
            "messages": messages,
            "tools": tools.collect::<Value>(),
            "format": call.build_schema().or(json_mode),
            "think": think,
            "stream": call.capabilities.stream,
            "truncate": false,
            "shift": false,
            "options": omit_empty(json!({
                "num_ctx": call.context_window,
                "num_predict": call.capabilities.max_output_tokens,
                "temperature": call.get_temperature(),
                "seed": call.get_seed(),
            })),
        }))
    }

    fn merge_events(&self, events: Vec<Value>) -> Option<Value> {
        let mut response = Value::Null;
        for event in events {
            merge_delta(&mut response, event);
        }
        (response["done"] == true).then_some(response)
    }

    fn parse_reply(&self, response: &Value) -> Result<Reply, HttpError> {
        if response["done"] != true {
            return Err(HttpError::from_success_body(response));
        }
        let message = &response["message"];
        let reason = &response["done_reason"];
        let content = get_text(&message["content"]).to_owned();
        let parse_call = |call: &Value| ToolCall {
            id: get_text(&call["id"]).into(),
            name: get_text(&call["function"]["name"]).into(),
            arguments: parse_arguments(&call["function"]["arguments"]),
        };
        Ok(Reply {
            text: select_reply_text(content, get_text(&message["thinking"]), reason == "stop"),
            finish: if reason == "length" { FinishReason::CutOff } else { FinishReason::Complete },
            usage: Usage {
                input_tokens: get_count(&response["prompt_eval_count"]),
                cached_tokens: get_count(&response["prompt_eval_cached_count"]),
                output_tokens: get_count(&response["eval_count"]),
                ..Usage::default()
            },
            calls: get_items(&message["tool_calls"]).iter().map(parse_call).collect(),
            native: message.clone(),
        })
    }
}
