//! The request and response formats of the providers, a module for each.
//!
//! The formats are written here instead of taken from a multi-provider client, because an assistant
//! turn must go back byte for byte, with signatures and fields that such a client drops.

mod anthropic;
mod bedrock;
mod call;
mod chat_completions;
mod delta;
mod gemini;
mod ollama;
mod responses;

use blackboard_core::Reply;
use reqwest::Url;
use serde_json::{Value, json};

pub(super) use self::call::Call;
use super::http_error::HttpError;

/// Identifies a request format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ApiKind {
    ChatCompletions,
    Responses,
    Anthropic,
    Gemini,
    Ollama,
    Bedrock,
}

impl ApiKind {
    pub fn get_api(self) -> &'static dyn Api {
        match self {
            Self::ChatCompletions => &chat_completions::ChatCompletions,
            Self::Responses => &responses::Responses,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Gemini => &gemini::Gemini,
            Self::Ollama => &ollama::Ollama,
            Self::Bedrock => &bedrock::Bedrock,
        }
    }
}

/// Converts between the engine's types and one provider format, with no I/O.
pub(super) trait Api: Sync {
    /// Returns the name that is stored with each assistant turn in this format.
    fn get_name(&self) -> &'static str;

    fn build_url(&self, call: &Call) -> Url;

    fn build_body(&self, call: &Call) -> Value;

    /// Merges the `events` of a stream into the equivalent unstreamed response. Returns `None` if
    /// the final event is missing.
    fn merge_events(&self, events: Vec<Value>) -> Option<Value>;

    /// Parses `response`. `Reply::native` is the assistant turn as the provider must receive it.
    fn parse_reply(&self, response: &Value) -> Result<Reply, HttpError>;
}

/// Removes the top-level fields of `object` that are null or empty, which stand for unset options.
fn omit_empty(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| match value {
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            value => !value.is_null(),
        });
    }
    object
}

/// Returns the items of `value`, or none if it is not an array.
fn get_items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the text of `value`, or an empty string if it is not a string.
fn get_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the token count in `value`, or 0 if it is absent.
fn get_count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Parses a tool call's `arguments`, which may be JSON text. Absent arguments are an empty object.
/// Invalid JSON stays a string, so that the tool reports the error to the model.
fn parse_arguments(arguments: &Value) -> Value {
    match arguments {
        Value::String(text) if !text.trim().is_empty() => {
            serde_json::from_str(text).unwrap_or_else(|_| arguments.clone())
        }
        Value::String(_) | Value::Null => json!({}),
        other => other.clone(),
    }
}

/// Returns `arguments` as an object, since servers reject a history with any other arguments.
fn sanitize_arguments(arguments: &Value) -> Value {
    Some(parse_arguments(arguments)).filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// Returns the reply text. Some servers put it in `reasoning`, which is used only if `content` is
/// blank, generation stopped normally and it is exactly one JSON object.
fn select_reply_text(content: String, reasoning: &str, is_normal_stop: bool) -> String {
    let is_object = || serde_json::from_str::<Value>(reasoning).is_ok_and(|json| json.is_object());
    if is_normal_stop && content.trim().is_empty() && is_object() {
        reasoning.into()
    } else {
        content
    }
}
