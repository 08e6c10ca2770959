//! Converts a run's records to OpenTelemetry spans that follow the GenAI semantic conventions.
//!
//! Spans are sent to the global tracer provider. If none is installed, no spans are created.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use blackboard_core::{Event, FinishReason, Record, RunId, Sampling, Usage};
use blackboard_models::read_env_var;
use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::trace::{Span, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use serde_json::json;

use crate::team::resolved::ResolvedTeam;

const CAPTURE_CONTENT_ENV_VAR: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

pub(crate) struct SpanRecorder {
    tracer: BoxedTracer,
    run: Context,
    round: Option<Context>,
    call_spans: HashMap<String, BoxedSpan>,
    /// The time of each actor's last reply, used as the start time of its tool spans.
    reply_times: HashMap<String, SystemTime>,
    /// Each actor's model name, or `None` for an expert. Generated specialists use `default_model`.
    models: BTreeMap<String, Option<String>>,
    default_model: Option<String>,
    /// The attributes that every `chat` span has.
    chat_attributes: Vec<KeyValue>,
    captures_content: bool,
}

impl SpanRecorder {
    pub fn start(team: &ResolvedTeam, run: &RunId, problem: &str) -> Option<Self> {
        let tracer = global::tracer("blackboard");
        let mut span = tracer.start("invoke_agent blackboard");
        if !span.is_recording() {
            return None;
        }
        let captures_content = read_env_var(CAPTURE_CONTENT_ENV_VAR).is_some_and(|value| {
            ["true", "span_only", "span_and_event"].contains(&value.to_lowercase().as_str())
        });
        span.set_attributes(build_operation_attributes("invoke_agent", "blackboard"));
        let conversation_id = KeyValue::new("gen_ai.conversation.id", run.0.clone());
        span.set_attribute(conversation_id.clone());
        span.set_attributes(
            captures_content.then(|| build_messages_attribute("input", "user", problem, None)),
        );
        let models =
            team.models.iter().map(|(actor, model)| (actor.clone(), Some(model.name.clone())));
        let Sampling { temperature, seed, .. } = team.settings.sampling;
        let temperature =
            temperature.map(|value| KeyValue::new("gen_ai.request.temperature", value));
        let seed = seed.map(|seed| KeyValue::new("gen_ai.request.seed", seed as i64));
        Some(Self {
            chat_attributes: temperature.into_iter().chain(seed).chain([conversation_id]).collect(),
            models: models
                .chain(team.experts.iter().map(|(name, _)| (name.clone(), None)))
                .collect(),
            default_model: team.default_model.as_ref().map(|model| model.name.clone()),
            run: Context::current_with_span(span),
            round: None,
            call_spans: HashMap::new(),
            reply_times: HashMap::new(),
            tracer,
            captures_content,
        })
    }

    pub fn observe_record(&mut self, Record { round, event, .. }: &Record) {
        match event {
            Event::Called { actor, .. } => {
                let span = self.start_call_span(*round, actor);
                self.call_spans.insert(actor.clone(), span);
            }
            Event::Replied { actor, reply, .. } => {
                let reason = match reply.finish {
                    FinishReason::Complete if reply.calls.is_empty() => "stop",
                    FinishReason::Complete => "tool_call",
                    FinishReason::CutOff => "length",
                    FinishReason::Refused => "content_filter",
                };
                self.reply_times.insert(actor.clone(), SystemTime::now());
                let Some(mut span) = self.call_spans.remove(actor) else { return };
                let reasons = opentelemetry::Value::Array(
                    vec![opentelemetry::StringValue::from(reason)].into(),
                );
                span.set_attribute(KeyValue::new("gen_ai.response.finish_reasons", reasons));
                span.set_attributes(build_usage_attributes("gen_ai", &reply.usage));
                let build_output =
                    || build_messages_attribute("output", "assistant", &reply.text, Some(reason));
                span.set_attributes(self.captures_content.then(build_output));
            }
            Event::Faulted { actor, fault, .. } => {
                let Some(mut span) = self.call_spans.remove(actor) else { return };
                // A provider's error message may quote the prompt, so only the fault kind is
                // exported.
                let kind = format!("{:?}", fault.kind).to_lowercase();
                span.set_attribute(KeyValue::new(
                    "error.type",
                    kind.split(' ').take(1).collect::<String>(),
                ));
                span.set_status(Status::error(""));
            }
            Event::Consulted { actor, .. }
            | Event::Discarded { actor, .. }
            | Event::Missed { actor, .. } => {
                self.call_spans.remove(actor);
            }
            Event::Used { actor, call, result, .. } => {
                // The name of an unknown tool is model output, so it is not exported.
                let name = if result.text.ends_with("no such tool") || call.name.is_empty() {
                    "unknown"
                } else {
                    &call.name
                };
                let span = self.tracer.span_builder(format!("execute_tool {name}"));
                let span = span.with_start_time(
                    self.reply_times.get(actor).copied().unwrap_or_else(SystemTime::now),
                );
                let parent = self.get_round_context(*round);
                let mut span = span.start_with_context(&self.tracer, &parent);
                span.set_attributes(build_operation_attributes("execute_tool", actor));
                span.set_attribute(KeyValue::new("gen_ai.tool.name", name.to_owned()));
                span.set_attributes(
                    (!call.id.is_empty())
                        .then(|| KeyValue::new("gen_ai.tool.call.id", call.id.clone())),
                );
                if result.is_error {
                    span.set_attribute(KeyValue::new("error.type", "tool_error"));
                    span.set_status(Status::error(""));
                }
            }
            Event::Closed { .. } => self.round = None,
            Event::Ended { status, stop, error, usage } => {
                let span = self.run.span();
                let to_text =
                    |value: serde_json::Value| value.as_str().unwrap_or_default().to_owned();
                span.set_attribute(KeyValue::new("blackboard.status", to_text(json!(status))));
                span.set_attribute(KeyValue::new("blackboard.stop", to_text(json!(stop))));
                // Under `gen_ai`, a sum over spans would count each token twice.
                span.set_attributes(build_usage_attributes("blackboard", usage));
                if error.is_some() {
                    span.set_attribute(KeyValue::new("error.type", "interrupted"));
                    span.set_status(Status::error(""));
                }
            }
            _ => {}
        }
    }

    fn get_round_context(&mut self, round: u32) -> Context {
        let start_round_span = || {
            let mut span = self.tracer.start_with_context("round", &self.run);
            span.set_attribute(KeyValue::new("blackboard.round", i64::from(round)));
            self.run.with_span(span)
        };
        self.round.get_or_insert_with(start_round_span).clone()
    }

    fn start_call_span(&mut self, round: u32, actor: &str) -> BoxedSpan {
        let parent = self.get_round_context(round);
        let Some(model_name) = self.models.get(actor).unwrap_or(&self.default_model) else {
            let mut span = self.tracer.start_with_context(format!("invoke_agent {actor}"), &parent);
            span.set_attributes(build_operation_attributes("invoke_agent", actor));
            return span;
        };
        let (provider, model) = match model_name.split_once('/').unwrap_or(("custom", model_name)) {
            ("gemini", model) => ("gcp.gemini", model),
            ("azure", model) => ("azure.ai.openai", model),
            ("bedrock", model) => ("aws.bedrock", model),
            ("vertex", model) => ("gcp.vertex_ai", model),
            other => other,
        };
        let span = self.tracer.span_builder(format!("chat {model}")).with_kind(SpanKind::Client);
        let mut span = span.start_with_context(&self.tracer, &parent);
        span.set_attributes(
            build_operation_attributes("chat", actor)
                .into_iter()
                .chain(self.chat_attributes.clone()),
        );
        span.set_attribute(KeyValue::new("gen_ai.provider.name", provider.to_owned()));
        span.set_attribute(KeyValue::new("gen_ai.request.model", model.to_owned()));
        span
    }
}

fn build_operation_attributes(name: &'static str, agent: &str) -> [KeyValue; 2] {
    [
        KeyValue::new("gen_ai.operation.name", name),
        KeyValue::new("gen_ai.agent.name", agent.to_owned()),
    ]
}

fn build_usage_attributes(namespace: &str, usage: &Usage) -> [KeyValue; 4] {
    [
        ("input_tokens", usage.input_tokens),
        ("output_tokens", usage.output_tokens),
        ("cache_read.input_tokens", usage.cached_tokens),
        ("cache_creation.input_tokens", usage.cache_write_tokens),
    ]
    .map(|(key, count)| KeyValue::new(format!("{namespace}.usage.{key}"), count as i64))
}

fn build_messages_attribute(
    direction: &str,
    role: &str,
    text: &str,
    finish_reason: Option<&str>,
) -> KeyValue {
    let mut message = json!({"role": role, "parts": [{"type": "text", "content": text}]});
    if let Some(reason) = finish_reason {
        message["finish_reason"] = reason.into();
    }
    KeyValue::new(format!("gen_ai.{direction}.messages"), json!([message]).to_string())
}
