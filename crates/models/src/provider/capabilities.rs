//! Tracks the request parameters that a server accepts, based on its earlier rejections.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use blackboard_core::{Request, RetryReason};
use regex::Regex;

use super::Provider;
use super::api::ApiKind;
use super::http_error::{HttpError, capture_number};
use crate::settings::ReasoningEffort;

/// How strictly the reply format is enforced, weakest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Format {
    PromptOnly,
    JsonMode,
    FlatSchema,
    ExactSchema,
}

/// The parameters that a server is assumed to accept or, after `restrict_to_request`, that are sent.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Capabilities {
    pub api: ApiKind,
    /// Whether the server has no `/responses` route.
    lacks_responses_api: bool,
    pub format: Format,
    pub max_output_tokens: u64,
    /// The Chat Completions name of the output limit: `max_tokens` or `max_completion_tokens`.
    pub output_limit_name: &'static str,
    pub temperature: bool,
    pub seed: bool,
    pub reasoning_effort: Option<ReasoningEffort>,
    pub stream: bool,
    /// Whether a Chat Completions request may have `stream_options`.
    pub stream_usage: bool,
    pub cache_key: bool,
    /// Whether the server caches only up to breakpoints, or charges for cache writes without them.
    pub cache_breakpoints: bool,
    /// Whether tools use the native tool-calling API instead of a description in the prompt.
    pub tools: bool,
    /// The `hash_tool_input` of each request whose native tools were rejected.
    rejected_tool_hashes: Vec<u64>,
}

impl Capabilities {
    pub fn new(provider: Provider, model: &str, reasoning_effort: Option<ReasoningEffort>) -> Self {
        let is_claude = model.contains("claude");
        let is_current_gpt = provider.is_openai() && parse_gpt_version(model) >= Some((5, 6));
        let api = match provider {
            _ if is_current_gpt => ApiKind::Responses,
            Provider::OpenAi | Provider::Azure
                if model
                    .split('-')
                    .any(|part| ["pro", "codex", "cyber", "research"].contains(&part)) =>
            {
                ApiKind::Responses
            }
            Provider::Anthropic => ApiKind::Anthropic,
            Provider::Vertex if is_claude => ApiKind::Anthropic,
            Provider::Gemini | Provider::Vertex => ApiKind::Gemini,
            Provider::Ollama => ApiKind::Ollama,
            Provider::Bedrock => ApiKind::Bedrock,
            Provider::OpenAi | Provider::Azure | Provider::OpenRouter | Provider::Compatible => {
                ApiKind::ChatCompletions
            }
        };
        Self {
            api,
            lacks_responses_api: false,
            format: if provider.is_self_hosted() {
                Format::ExactSchema
            } else {
                Format::FlatSchema
            },
            max_output_tokens: u32::MAX.into(),
            output_limit_name: if provider.is_openai() {
                "max_completion_tokens"
            } else {
                "max_tokens"
            },
            temperature: true,
            seed: true,
            reasoning_effort,
            stream: true,
            stream_usage: true,
            cache_key: provider == Provider::OpenAi,
            cache_breakpoints: match provider {
                Provider::Anthropic => true,
                Provider::OpenRouter | Provider::Vertex | Provider::Bedrock => is_claude,
                _ => is_current_gpt,
            },
            tools: true,
            rejected_tool_hashes: Vec::new(),
        }
    }

    /// Returns the parameters to send for `request`. A schema per role would fragment a hosted
    /// provider's prompt cache, so a hosted provider receives a schema only on a retry.
    /// `has_native_steps` is whether this model and API produced every step of `request`.
    pub fn restrict_to_request(
        self,
        provider: Provider,
        request: &Request,
        has_native_steps: bool,
    ) -> Self {
        // A schema prevents tool calls, so it is sent only when no native tools are offered.
        let tools = request.can_call_tools
            && has_native_steps
            && (self.rejected_tool_hashes.is_empty()
                || !self.rejected_tool_hashes.contains(&hash_tool_input(request)));
        let needs_schema =
            !tools && (provider.is_self_hosted() || request.retry_reason != RetryReason::None);
        let has_json_mode = !matches!(self.api, ApiKind::Anthropic | ApiKind::Bedrock);
        let has_format = needs_schema && (has_json_mode || self.format > Format::JsonMode);
        Self {
            format: if has_format { self.format } else { Format::PromptOnly },
            max_output_tokens: self.max_output_tokens.min(request.sampling.max_output_tokens),
            temperature: self.temperature && request.sampling.temperature.is_some(),
            seed: self.seed && request.sampling.seed.is_some(),
            tools,
            ..self
        }
    }

    /// Changes the parameter of `sent` that `error` names, and describes the change.
    pub fn adapt_to_error(
        &mut self,
        provider: Provider,
        request: &Request,
        sent: &Self,
        error: &HttpError,
    ) -> Option<&'static str> {
        static OUTPUT_LIMIT: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"at most (\d+)|> (\d+)|\[1, ?(\d+)\]|less than or equal to `?(\d+)|model limit of (\d+)|to (\d+) \(exclusive").ok()
        });
        let text = error.body.to_lowercase();
        let mentions =
            |phrases: &[&str]| phrases.iter().any(|phrase| contains_word_prefix(&text, phrase));
        let status = error.get_status_code();
        if sent.api == ApiKind::ChatCompletions
            && provider.is_openai()
            && !self.lacks_responses_api
            && mentions(&[
                "v1/responses",
                "responses api",
                "chatcompletion operation does not work",
            ])
        {
            self.api = ApiKind::Responses;
            return Some("switching to the Responses API");
        }
        if sent.api == ApiKind::Responses
            && matches!(status, Some(404 | 405))
            && !mentions(&["model", "deployment", "item"])
        {
            self.api = ApiKind::ChatCompletions;
            self.lacks_responses_api = true;
            return Some("switching to the Chat Completions API");
        }
        if sent.stream && mentions(&["invokemodelwithresponsestream"]) {
            self.stream = false;
            return Some("disabling streaming");
        }
        // With a template whose tool calls are bare JSON, the server misreads a JSON answer.
        if sent.tools && mentions(&["failed to parse input", "error parsing tool call"]) {
            self.rejected_tool_hashes.push(hash_tool_input(request));
            return Some("describing the tools in the prompt");
        }
        let is_rejection = matches!(status, Some(400 | 422 | 501))
            || mentions(&[
                "requested parameters",
                "--jinja",
                "support tool use",
                "validation error",
            ]);
        if !is_rejection {
            return None;
        }
        let mentions_limit = mentions(&[
            "max_tokens",
            "max_completion_tokens",
            "maxoutputtokens",
            "max_output_tokens",
            "maximum tokens",
        ]);
        let output_limit = capture_number(&OUTPUT_LIMIT, &error.extract_message())
            .map(|limit| limit - u64::from(mentions(&["(exclusive"])))
            .filter(|output_limit| mentions_limit && *output_limit < sent.max_output_tokens);
        let is_unknown_parameter =
            mentions(&["unsupported", "unrecognized", "unknown", "not supported", "not permitted"]);
        if let Some(output_limit) = output_limit {
            self.max_output_tokens = self.max_output_tokens.min(output_limit);
            Some("lowering the output limit")
        } else if sent.api == ApiKind::ChatCompletions
            && is_unknown_parameter
            && mentions(&[sent.output_limit_name])
        {
            self.output_limit_name = if sent.output_limit_name == "max_tokens" {
                "max_completion_tokens"
            } else {
                "max_tokens"
            };
            Some("renaming the output limit parameter")
        } else if sent.temperature && mentions(&["temperature"]) {
            self.temperature = false;
            Some("omitting the temperature")
        } else if sent.seed && mentions(&["seed"]) {
            self.seed = false;
            Some("omitting the seed")
        } else if sent.tools
            && !request.steps.is_empty()
            && mentions(&["signature", "reasoning_content", "encrypted"])
        {
            self.rejected_tool_hashes.push(hash_tool_input(request));
            Some("sending the tool steps as text")
        } else if let Some(effort) =
            sent.reasoning_effort.filter(|_| mentions(&["effort", "think"]))
        {
            let common_effort = effort.clamp(ReasoningEffort::Low, ReasoningEffort::High);
            self.reasoning_effort =
                Some(common_effort).filter(|common_effort| *common_effort != effort);
            Some(if common_effort == effort {
                "omitting the reasoning effort"
            } else {
                "using the nearest common reasoning effort"
            })
        } else if sent.stream_usage && mentions(&["stream_options"]) {
            self.stream_usage = false;
            Some("omitting `stream_options`")
        } else if sent.stream && mentions(&["stream"]) {
            self.stream = false;
            Some("disabling streaming")
        } else if sent.cache_key && mentions(&["prompt_cache_key"]) {
            self.cache_key = false;
            Some("omitting the cache key")
        } else if sent.cache_breakpoints && mentions(&["cache", "caching"]) {
            self.cache_breakpoints = false;
            Some("omitting the cache breakpoints")
        } else if sent.tools && mentions(&["tool", "function", "encrypted"]) {
            self.rejected_tool_hashes.push(hash_tool_input(request));
            Some("describing the tools in the prompt")
        } else if sent.format > Format::PromptOnly
            && mentions(&[
                "format",
                "schema",
                "structured_output",
                "structured output",
                "output_config",
                "outputconfig",
                "json_object",
                "grammar",
                "requested parameters",
            ])
        {
            let weaker_format = match sent.format {
                Format::ExactSchema
                    if mentions(&["invalid schema", "anyof", "minlength", "items"]) =>
                {
                    Format::FlatSchema
                }
                Format::ExactSchema | Format::FlatSchema => Format::JsonMode,
                Format::JsonMode | Format::PromptOnly => Format::PromptOnly,
            };
            self.format = self.format.min(weaker_format);
            Some("requesting a less strict format")
        } else {
            None
        }
    }
}

/// Hashes what a rejection of native tools can concern: the tools or, if the server accepted them
/// for an earlier step, only this request's steps.
fn hash_tool_input(request: &Request) -> u64 {
    let mut hasher = DefaultHasher::new();
    for tool in request.specialist_context.iter().flat_map(|context| &context.tools) {
        (&tool.name, &tool.parameters).hash(&mut hasher);
    }
    for step in &request.steps {
        step.reply.native.hash(&mut hasher);
    }
    hasher.finish()
}

/// Whether `phrase` starts a word of `text`, so that "information" does not contain "format".
fn contains_word_prefix(text: &str, phrase: &str) -> bool {
    text.match_indices(phrase).any(|(start, _)| !text[..start].ends_with(char::is_alphabetic))
}

/// Parses `(5, 6)` from `gpt-5.6-mini`. Azure names GPT-3.5 `gpt-35`.
fn parse_gpt_version(model: &str) -> Option<(u32, u32)> {
    let version =
        model.strip_prefix("gpt-")?.split('-').next().filter(|version| *version != "35")?;
    let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
    major.parse().ok().zip(minor.parse().ok())
}
