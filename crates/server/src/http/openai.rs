//! The OpenAI-compatible routes, which expose each team as a model.

use std::convert::Infallible;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Json;
use axum::extract::State;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use blackboard::Outcome;
use blackboard::service::{Accepted, CreateRunRequest, Service};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::extract::{ApiError, IdempotencyKey, JsonBody, PathParameter};

/// A Chat Completions request. Sampling is the team's own, so such fields are ignored.
#[derive(Deserialize, JsonSchema)]
pub struct Chat {
    /// A team's name. With only one team on offer, any name will do.
    model: String,
    /// The conversation. Its last user message is the problem, and the others are given after it.
    #[schemars(length(min = 1))]
    messages: Vec<Message>,
    /// Whether to answer with server-sent events.
    stream: Option<bool>,
    stream_options: Option<Map<String, Value>>,
    /// With `json_schema`, the solution must meet that schema.
    response_format: Option<Map<String, Value>>,
    /// Ignored, unless `tool_choice` forces one function.
    tools: Option<Vec<Value>>,
    /// If it forces one function, the solution is returned as a call that meets its parameters.
    tool_choice: Option<Value>,
    /// The `id` of an earlier completion. The last user message is then asked as its follow-up.
    previous_completion_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Message {
    role: String,
    content: Option<Content>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`content` must be text, or parts that are text")]
enum Content {
    Text(String),
    Parts(Vec<Part>),
}

#[derive(Deserialize, JsonSchema)]
struct Part {
    text: String,
}

impl Message {
    fn to_text(&self) -> String {
        match &self.content {
            None => String::new(),
            Some(Content::Text(text)) => text.clone(),
            Some(Content::Parts(parts)) => {
                parts.iter().map(|part| &*part.text).collect::<Vec<_>>().join("\n")
            }
        }
    }
}

impl Chat {
    /// Returns the function that `tool_choice` forces, as clients do for structured output.
    fn find_forced_function(&self) -> Option<&Value> {
        let (tools, choice) = self.tools.as_ref().zip(self.tool_choice.as_ref())?;
        let is_forced = |function: &&Value| {
            function["name"].is_string()
                && (choice["function"]["name"] == function["name"]
                    || (choice == "required" && tools.len() == 1))
        };
        tools.iter().map(|tool| &tool["function"]).find(is_forced)
    }

    fn to_run_request(&self, service: &Service) -> Result<CreateRunRequest, ApiError> {
        let mut messages: Vec<_> =
            self.messages.iter().filter(|message| !message.to_text().trim().is_empty()).collect();
        let last_index = messages
            .iter()
            .rposition(|message| message.role == "user")
            .or(messages.len().checked_sub(1));
        let last = messages
            .remove(last_index.ok_or_else(|| ApiError::new(400, "`messages` contains no text"))?);
        let history: String = messages
            .iter()
            .filter(|_| self.previous_completion_id.is_none())
            .map(|message| format!("\n\n{}: {}", message.role, message.to_text()))
            .collect();
        let heading = if history.is_empty() { "" } else { "\n\nThe conversation before that:" };
        let problem = format!("{}{heading}{history}", last.to_text());
        let format = self.response_format.clone().map_or(Value::Null, Value::Object);
        let schema = match format["type"].as_str() {
            Some("json_schema") => Some(format["json_schema"]["schema"].clone()),
            Some("json_object") => Some(json!({"type": "object"})),
            _ => self.find_forced_function().map(|function| {
                function.get("parameters").cloned().unwrap_or(json!({"type": "object"}))
            }),
        };
        let team = (service.get_served_teams().len() > 1).then(|| self.model.clone());
        Ok(CreateRunRequest { problem, team, schema, ..CreateRunRequest::default() })
    }
}

fn build_model_object(name: &str) -> Value {
    json!({"id": name, "object": "model", "created": 0, "owned_by": "blackboard"})
}

pub async fn list_models(State(service): State<Service>) -> Json<Value> {
    let data: Vec<_> =
        service.get_served_teams().iter().map(|team| build_model_object(&team.name)).collect();
    Json(json!({"object": "list", "data": data}))
}

pub async fn get_model(
    State(service): State<Service>,
    PathParameter(name): PathParameter,
) -> Result<Json<Value>, ApiError> {
    Ok(Json(build_model_object(&service.find_served_team(Some(&name))?.name)))
}

pub async fn create_chat_completion(
    State(service): State<Service>,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(chat): JsonBody<Chat>,
) -> Result<Response, ApiError> {
    let request = chat.to_run_request(&service)?;
    let format = match chat.find_forced_function() {
        Some(function) => AnswerFormat::FunctionCall(function["name"].clone()),
        None if request.schema.is_some() => AnswerFormat::Json,
        None => AnswerFormat::Text,
    };
    let accepted = match &chat.previous_completion_id {
        Some(_) if request.schema.is_some() => {
            return Err(ApiError::new(400, "`previous_completion_id` allows only a text answer"));
        }
        Some(id) => {
            service.ask(id.trim_prefix("chatcmpl-"), request.problem, key.as_deref()).await?
        }
        None => service.start(request, key.as_deref()).await?,
    };
    let created = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let (id, model) = (format!("chatcmpl-{}", accepted.run), chat.model);
    let build_response = move |kind: &str, choices: Value| {
        json!({"id": id, "object": kind,
        "created": created, "model": model, "choices": choices})
    };
    let build_choices = |key: &str, message: Value, finish_reason: Option<&str>| {
        json!([{"index": 0,
        key: message, "finish_reason": finish_reason}])
    };
    if chat.stream != Some(true) {
        let outcome = match wait_for_outcome(&service, &accepted).await {
            Ok(outcome) => outcome,
            // The openai SDK would otherwise retry, and pay for another run.
            Err(error) => return Ok(([("x-should-retry", "false")], error).into_response()),
        };
        let mut completion = build_response(
            "chat.completion",
            build_choices("message", build_message(&outcome, &format), Some("stop")),
        );
        completion["usage"] = build_usage(&outcome);
        completion["blackboard"] = build_run_summary(&outcome);
        return Ok(Json(completion).into_response());
    }
    let include_usage = chat
        .stream_options
        .is_some_and(|options| options.get("include_usage") == Some(&json!(true)));
    let build_chunk = move |choices| build_response("chat.completion.chunk", choices);
    let first_chunk =
        build_chunk(build_choices("delta", json!({"role": "assistant", "content": ""}), None));
    let remaining_chunks = async move {
        let outcome = match wait_for_outcome(&service, &accepted).await {
            Ok(outcome) => outcome,
            Err(error) => return vec![error.to_json().to_string()],
        };
        let mut delta = build_message(&outcome, &format);
        if let Some(fields) = delta.as_object_mut() {
            fields.remove("role");
        }
        let (mut final_chunk, mut usage_chunk) =
            (build_chunk(build_choices("delta", json!({}), Some("stop"))), build_chunk(json!([])));
        final_chunk["blackboard"] = build_run_summary(&outcome);
        usage_chunk["usage"] = build_usage(&outcome);
        let chunks = [build_chunk(build_choices("delta", delta, None)), final_chunk]
            .into_iter()
            .chain(include_usage.then_some(usage_chunk));
        chunks.map(|chunk| chunk.to_string()).chain(["[DONE]".into()]).collect()
    };
    let lines = stream::iter([first_chunk.to_string()])
        .chain(stream::once(remaining_chunks).flat_map(stream::iter));
    let events = lines.map(|line| Ok::<_, Infallible>(Event::default().data(line)));
    Ok(Sse::new(events)
        .keep_alive(KeepAlive::new().interval(Duration::from_secs(5)))
        .into_response())
}

async fn wait_for_outcome(service: &Service, accepted: &Accepted) -> Result<Outcome, ApiError> {
    match service.wait_for_outcome(accepted).await? {
        outcome if outcome.stop.is_some() => Ok(outcome),
        Outcome { run, error, .. } => Err(ApiError::new(
            502,
            format!("run {run} was interrupted: {}", error.unwrap_or_default()),
        )),
    }
}

/// The form in which the client expects the solution.
enum AnswerFormat {
    Text,
    Json,
    /// The arguments of a call to the function with this name.
    FunctionCall(Value),
}

/// Builds the assistant message. Unless `format` is text, an unsolved run is a refusal, so that
/// clients do not parse it as JSON.
fn build_message(outcome: &Outcome, format: &AnswerFormat) -> Value {
    match (&outcome.answer, format) {
        (Some(answer), AnswerFormat::FunctionCall(name)) => {
            let function = json!({"name": name, "arguments": answer.to_string()});
            let call = json!({"index": 0, "id": format!("call_{}", outcome.run), "type": "function", "function": function});
            json!({"role": "assistant", "content": null, "tool_calls": [call]})
        }
        (Some(answer), _) => json!({"role": "assistant", "content": answer.to_string()}),
        (None, AnswerFormat::Text) => {
            json!({"role": "assistant", "content": format_answer_with_quotes(outcome)})
        }
        (None, _) => json!({"role": "assistant", "content": null, "refusal": outcome.to_string()}),
    }
}

/// Formats `outcome`, followed by its distinct citations.
pub fn format_answer_with_quotes(outcome: &Outcome) -> String {
    let mut quotes = Vec::new();
    for citation in outcome.cited().into_iter().flat_map(|entry| &entry.evidence.cites) {
        let quote = format!("\n- {}", crate::report::escape::format_citation(citation));
        if !quotes.contains(&quote) {
            quotes.push(quote);
        }
    }
    let heading = if quotes.is_empty() { "" } else { "\n\nChecked quotes:" };
    format!("{outcome}{heading}{}", quotes.concat())
}

fn build_usage(Outcome { usage, .. }: &Outcome) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.tokens(),
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    })
}

fn build_run_summary(outcome: &Outcome) -> Value {
    let Outcome { run, status, grounded, confidence, unverified, question, .. } = outcome;
    json!({"run": run, "status": status, "grounded": grounded, "confidence": confidence,
        "unverified": unverified, "question": question})
}
