//! Gemini's generateContent format, on the Gemini API and on Vertex AI.

use blackboard_core::{FinishReason, Reply, ToolCall, ToolResult, Usage};
use reqwest::Url;
use serde_json::{Value, json};

use super::delta::merge_delta;
use super::{Api, Call, get_count, get_items, get_text, omit_empty, parse_arguments};
use crate::provider::Provider;
use crate::provider::capabilities::Format;
use crate::provider::http_error::HttpError;
use crate::settings::ReasoningEffort;

pub(super) struct Gemini;

impl Api for Gemini {
    fn get_name(&self) -> &'static str {
        "gemini"
    }

    fn build_url(&self, call: &Call) -> Url {
        let method =
            if call.capabilities.stream { "streamGenerateContent" } else { "generateContent" };
        let target = format!("{}:{method}", call.model);
        let mut url = match call.provider {
            Provider::Vertex => call.build_url(&["publishers", "google", "models", &target]),
            _ => call.build_url(&["models", &target]),
        };
        if call.capabilities.stream {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }

    fn build_body(&self, call: &Call) -> Value {
        let declarations: Vec<_> = call.list_tools().map(|tool| json!({
            "name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters,
        })).collect();
        let thinking_config = call.get_effort().map(|effort| match effort {
            ReasoningEffort::None => json!({"thinkingBudget": 0}),
            effort => {
                let level = json!(effort.min(ReasoningEffort::XHigh));
                json!({"thinkingLevel": get_text(&level).to_uppercase()})
            }
        });
        omit_empty(json!({
            "contents": build_contents(call),
            "tools": (!declarations.is_empty()).then(|| json!([{"functionDeclarations": declarations}])),
            "generationConfig": omit_empty(json!({
                "maxOutputTokens": call.capabilities.max_output_tokens,
                "temperature": call.get_temperature(),
                // The field is a signed 32-bit integer.
                "seed": call.get_seed().map(|seed| seed as i32),
                "thinkingConfig": thinking_config,
                "responseMimeType": (call.capabilities.format > Format::PromptOnly).then_some("application/json"),
                "responseJsonSchema": call.build_schema(),
            })),
        }))
    }

    fn merge_events(&self, events: Vec<Value>) -> Option<Value> {
        let mut response = json!({});
        let mut candidate = json!({});
        for event in events {
            merge_delta(&mut candidate, event["candidates"][0].clone());
            merge_delta(
                &mut response,
                json!({
                    "usageMetadata": event["usageMetadata"], "promptFeedback": event["promptFeedback"],
                }),
            );
        }
        let is_complete = candidate["finishReason"].is_string()
            || response["promptFeedback"]["blockReason"].is_string();
        response["candidates"] = json!([candidate]);
        is_complete.then_some(response)
    }

    fn parse_reply(&self, response: &Value) -> Result<Reply, HttpError> {
        let candidate = &response["candidates"][0];
        let mut parts = get_items(&candidate["content"]["parts"]).to_vec();
        parts.retain(|part| *part != json!({"text": ""}));
        let answer_parts = parts.iter().filter(|part| part["thought"] != true);
        let text = answer_parts.map(|part| get_text(&part["text"])).collect();
        let parse_call = |call: &Value| ToolCall {
            id: get_text(&call["id"]).into(),
            name: get_text(&call["name"]).into(),
            arguments: parse_arguments(&call["args"]),
        };
        let mut calls: Vec<_> =
            parts.iter().filter_map(|part| part.get("functionCall")).map(parse_call).collect();
        let finish = match get_text(&candidate["finishReason"]) {
            _ if response["promptFeedback"]["blockReason"].is_string() => FinishReason::Refused,
            _ if !candidate.is_object() => return Err(HttpError::from_success_body(response)),
            "" | "STOP" | "FINISH_REASON_UNSPECIFIED" => FinishReason::Complete,
            "MAX_TOKENS" | "CONTINUATION" => FinishReason::CutOff,
            reason @ ("MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL") => {
                // The call is not returned, so a call with no name stands for it.
                parts.push(json!({"text": candidate["finishMessage"].as_str().unwrap_or(reason)}));
                calls.push(ToolCall::default());
                FinishReason::Complete
            }
            reason @ ("MALFORMED_RESPONSE" | "MISSING_THOUGHT_SIGNATURE") => {
                return Err(HttpError::from_early_stop(reason));
            }
            _ => FinishReason::Refused,
        };
        let usage = &response["usageMetadata"];
        let usage = Usage {
            input_tokens: get_count(&usage["promptTokenCount"]),
            cached_tokens: get_count(&usage["cachedContentTokenCount"]),
            output_tokens: get_count(&usage["candidatesTokenCount"])
                .saturating_add(get_count(&usage["thoughtsTokenCount"])),
            ..Usage::default()
        };
        Ok(Reply { text, finish, usage, calls, native: parts.into() })
    }
}

fn build_contents(call: &Call) -> Vec<Value> {
    let mut contents = vec![json!({"role": "user", "parts": [{"text": call.get_prompt()}]})];
    for (turn, step) in call.list_steps() {
        contents.push(json!({"role": "model", "parts": turn}));
        contents.push(json!({"role": "user", "parts": step.list_calls().map(build_result_part).collect::<Value>()}));
    }
    contents
}

fn build_result_part((call, result): (&ToolCall, &ToolResult)) -> Value {
    if call.name.is_empty() {
        return json!({"text": result.escape_text()});
    }
    let field = if result.is_error { "error" } else { "output" };
    json!({"functionResponse": omit_empty(json!({
        "id": Some(&call.id).filter(|id| !id.is_empty()),
        "name": call.name,
        "response": {field: result.escape_text()},
    }))})
}
