//! OpenAI's Responses format, which current OpenAI models require for tools.

use blackboard_core::{FinishReason, Reply, ToolCall, Usage};
use reqwest::Url;
use serde_json::{Value, json};

use super::{
    Api, Call, get_count, get_items, get_text, omit_empty, parse_arguments, sanitize_arguments,
};
use crate::provider::capabilities::Format;
use crate::provider::http_error::HttpError;

pub(super) struct Responses;

impl Api for Responses {
    fn get_name(&self) -> &'static str {
        "responses"
    }

    fn build_url(&self, call: &Call) -> Url {
        call.build_url(&["responses"])
    }

    fn build_body(&self, call: &Call) -> Value {
        let capabilities = call.capabilities;
        let format = match call.build_schema() {
            Some(schema) => Some(json!({
                "type": "json_schema", "name": "reply", "schema": schema,
                "strict": capabilities.format == Format::FlatSchema,
            })),
            None => {
                (capabilities.format == Format::JsonMode).then(|| json!({"type": "json_object"}))
            }
        };
        // Strict mode is the default here, and would make every optional argument required.
        let tools = call.list_tools().map(|tool| {
            json!({
                "type": "function", "name": tool.name, "description": tool.description,
                "parameters": tool.parameters, "strict": false,
            })
        });
        omit_empty(json!({
            "model": call.model,
            "input": build_input(call),
            "tools": tools.collect::<Value>(),
            "max_output_tokens": capabilities.max_output_tokens,
            "temperature": call.get_temperature(),
            "reasoning": omit_empty(json!({"effort": call.get_effort()})),
            "text": omit_empty(json!({"format": format})),
            "prompt_cache_key": call.build_cache_key(),
            "prompt_cache_options": capabilities.cache_breakpoints.then(|| json!({"mode": "explicit"})),
            // The server would otherwise retain the prompt, so reasoning goes back encrypted.
            "store": false,
            "include": capabilities.tools.then_some(["reasoning.encrypted_content"]),
            "stream": capabilities.stream,
        }))
    }

    fn merge_events(&self, events: Vec<Value>) -> Option<Value> {
        events.into_iter().find_map(|mut event| match get_text(&event["type"]) {
            "error" => Some(json!({"error": event})),
            "response.completed" | "response.incomplete" | "response.failed" => {
                Some(event["response"].take())
            }
            _ => None,
        })
    }

    fn parse_reply(&self, response: &Value) -> Result<Reply, HttpError> {
        let Some(output) = response["output"].as_array() else {
            return Err(HttpError::from_success_body(response));
        };
        let filter_items =
            |kind: &'static str| output.iter().filter(move |item| item["type"] == kind);
        // Commentary before the final answer may also be valid JSON.
        let has_final_answer = output.iter().any(|item| item["phase"] == "final_answer");
        let list_parts = || {
            filter_items("message")
                .filter(|message| !has_final_answer || message["phase"] == "final_answer")
                .flat_map(|message| get_items(&message["content"]))
        };
        let finish = match get_text(&response["incomplete_details"]["reason"]) {
            "content_filter" => FinishReason::Refused,
            _ if response["status"] == "incomplete" => FinishReason::CutOff,
            _ if list_parts().any(|part| part["type"] == "refusal") => FinishReason::Refused,
            _ => FinishReason::Complete,
        };
        let usage = &response["usage"];
        let parse_call = |item: &Value| ToolCall {
            id: get_text(&item["call_id"]).into(),
            name: get_text(&item["name"]).into(),
            arguments: parse_arguments(&item["arguments"]),
        };
        let mut turn = output.clone();
        for item in turn.iter_mut().filter(|item| item["type"] == "function_call") {
            item["arguments"] = sanitize_arguments(&item["arguments"]).to_string().into();
        }
        Ok(Reply {
            text: list_parts().map(|part| get_text(&part["text"])).collect(),
            finish,
            usage: Usage {
                input_tokens: get_count(&usage["input_tokens"]),
                cached_tokens: get_count(&usage["input_tokens_details"]["cached_tokens"]),
                cache_write_tokens: get_count(&usage["input_tokens_details"]["cache_write_tokens"]),
                output_tokens: get_count(&usage["output_tokens"]),
                ..Usage::default()
            },
            calls: filter_items("function_call").map(parse_call).collect(),
            native: turn.into(),
        })
    }
}

fn build_input(call: &Call) -> Vec<Value> {
    let parts = call.split_prompt().into_iter().map(|(text, is_breakpoint)| {
        let breakpoint = is_breakpoint.then(|| json!({"mode": "explicit"}));
        omit_empty(
            json!({"type": "input_text", "text": text, "prompt_cache_breakpoint": breakpoint}),
        )
    });
    let mut input = vec![json!({"role": "user", "content": parts.collect::<Value>()})];
    for (turn, step) in call.list_steps() {
        input.extend_from_slice(get_items(turn));
        input.extend(step.list_calls().map(|(call, result)| {
            json!({"type": "function_call_output", "call_id": call.id, "output": result.escape_text()})
        }));
    }
    input
}
