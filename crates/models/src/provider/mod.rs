//! Calls models over HTTP.

mod api;
#[cfg(feature = "bedrock")]
mod aws;
mod capabilities;
mod catalog;
mod credentials;
mod diagnostics;
mod http_error;
mod transport;

use std::num::NonZeroU32;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use blackboard_core::{BadInput, Fault, FaultKind, FinishReason, Reply, Request, Usage};
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Map, Value, json};

use self::api::{ApiKind, Call};
use self::capabilities::Capabilities;
pub use self::catalog::{Backend, Provider};
use self::credentials::Credentials;
use self::http_error::HttpError;
use self::transport::Body;
pub use self::transport::get_http_client;
use crate::expiring::Expiring;
use crate::limits::Limits;
use crate::rate_limiter::RateLimiter;
use crate::settings::{ModelSettings, ReasoningEffort};
use crate::token_estimator::TokenEstimator;

const MIN_OLLAMA_CONTEXT_WINDOW: u64 = 8192;

/// A client for one model on one server.
pub struct Remote {
    pub provider: Provider,
    model: String,
    pub base_url: Url,
    credentials: Credentials,
    context_window: Option<u64>,
    /// The largest context window requested from Ollama so far.
    largest_window: AtomicU64,
    idle_timeout: Duration,
    extra_body: Map<String, Value>,
    capabilities: Expiring<Capabilities>,
    client: OnceLock<Result<reqwest::Client, String>>,
}

impl Remote {
    pub fn new(
        provider: Provider,
        model: &str,
        settings: &ModelSettings,
    ) -> Result<Self, BadInput> {
        if provider == Provider::Bedrock && !cfg!(feature = "bedrock") {
            return Err(BadInput::new(
                "this build has no Bedrock support",
                "enable the Cargo feature `bedrock`",
            ));
        }
        let model =
            if provider == Provider::Gemini { model.trim_start_matches("models/") } else { model };
        Ok(Self {
            provider,
            model: model.to_owned(),
            base_url: provider.resolve_base_url(settings.base_url.as_deref())?,
            credentials: Credentials::resolve(provider, settings)?,
            context_window: settings.context_window.map(u64::from),
            largest_window: AtomicU64::new(0),
            idle_timeout: settings
                .idle_timeout
                .or(settings.timeout)
                .unwrap_or(Duration::from_mins(10)),
            extra_body: settings.extra_body.clone(),
            capabilities: Expiring::new(Capabilities::new(
                provider,
                model,
                settings.reasoning_effort,
            )),
            client: OnceLock::new(),
        })
    }

    pub fn get_default_limits(&self) -> Limits {
        // Reasoning counts against the limit, and Ollama allocates memory for all of it.
        let base_tokens = if self.provider == Provider::Ollama { 8192 } else { 16_384 };
        let is_high_effort =
            self.capabilities.get_value().reasoning_effort >= Some(ReasoningEffort::High);
        Limits {
            rate_limiter: self.get_rate_limiter(),
            max_output_tokens: if is_high_effort { 2 * base_tokens } else { base_tokens },
            timeout: Duration::from_mins(30),
            ..Limits::default()
        }
    }

    fn get_rate_limiter(&self) -> Option<Arc<RateLimiter>> {
        // Ollama queues excess requests, and that wait would count against the timeout.
        let concurrency = if self.provider == Provider::Ollama { 4 } else { 256 };
        Some(RateLimiter::get_shared(&self.get_origin(), NonZeroU32::new(concurrency)?))
    }

    pub async fn generate_reply(&self, request: &Request) -> Result<Reply, Fault> {
        let sent_secret = self.credentials.renew_token().await.map_err(|cause| {
            Fault::new(
                FaultKind::Fatal,
                BadInput::new(cause, self.format_credentials_help()).to_string(),
            )
        })?;
        let capabilities = self.capabilities.get_value();
        // A signature is valid only for the model that made it, and a format only for its API.
        let producer = format!("{}/{}", capabilities.api.get_api().get_name(), self.model);
        let has_native_steps =
            request.steps.iter().all(|step| step.reply.native["producer"] == *producer);
        let sent = capabilities.restrict_to_request(self.provider, request, has_native_steps);
        match self.call_api(request, &sent).await {
            Ok(reply) if reply.calls.is_empty() => Ok(Reply {
                text: self.credentials.redact_reply(reply.text),
                native: Value::Null,
                ..reply
            }),
            Ok(reply) => {
                let reply =
                    Reply { native: json!({"producer": producer, "turn": reply.native}), ..reply };
                let redacted =
                    serde_json::from_str(&self.credentials.redact_reply(json!(reply).to_string()));
                Ok(redacted.unwrap_or(Reply { usage: reply.usage, ..Reply::default() }))
            }
            Err(error) if error.is_output_limit_error() => {
                let usage = Usage {
                    output_tokens: sent.max_output_tokens,
                    estimated: true,
                    ..Usage::default()
                };
                Ok(Reply { finish: FinishReason::CutOff, usage, ..Reply::default() })
            }
            Err(error)
                if error.status == Some(401)
                    && self.credentials.replace_rejected_token(&sent_secret).await =>
            {
                Err(Fault::new(
                    FaultKind::Adapted,
                    format!("{}; renewing the token", self.format_error(&error)),
                ))
            }
            Err(error) => Err(self.handle_error(request, &sent, &error)),
        }
    }

    async fn call_api(
        &self,
        request: &Request,
        capabilities: &Capabilities,
    ) -> Result<Reply, HttpError> {
        let api = capabilities.api.get_api();
        let call = Call {
            provider: self.provider,
            model: &self.model,
            base_url: &self.base_url,
            request,
            capabilities,
            context_window: (capabilities.api == ApiKind::Ollama)
                .then(|| self.select_context_window(request, capabilities)),
        };
        let body = self.encode_body(api.build_body(&call), request.prompt.len())?;
        let response = match self.send_request(api.build_url(&call), Some(body)).await? {
            Body::Json(response) => response,
            Body::Events(events) => {
                let build_error = || HttpError::from_success_body("the stream has no final event");
                api.merge_events(events).ok_or_else(build_error)?
            }
        };
        HttpError::check_body(&response)?;
        api.parse_reply(&response)
    }

    /// Encodes `body` with the configured extra fields. The buffer is held while the call is in
    /// flight, so it is sized from `prompt_bytes` instead of by doubling.
    fn encode_body(&self, mut body: Value, prompt_bytes: usize) -> Result<Vec<u8>, HttpError> {
        merge_fields(&mut body, &self.extra_body);
        let mut bytes = Vec::with_capacity(prompt_bytes + prompt_bytes / 16 + 512);
        serde_json::to_writer(&mut bytes, &body).map_err(HttpError::from_unsent)?;
        Ok(bytes)
    }

    /// Returns the configured context window, or else one that fits the reply and 1.5 times the
    /// prompt. A change makes Ollama reload the model, so the window only grows, in powers of two.
    /// Ollama clamps it to the model's maximum.
    fn select_context_window(&self, request: &Request, capabilities: &Capabilities) -> u64 {
        self.context_window.unwrap_or_else(|| {
            let prompt_tokens = TokenEstimator::new().estimate_tokens(&request.prompt);
            let required = (prompt_tokens * 3 / 2 + capabilities.max_output_tokens)
                .next_power_of_two()
                .max(MIN_OLLAMA_CONTEXT_WINDOW);
            self.largest_window.fetch_max(required, Relaxed).max(required)
        })
    }

    /// Classifies `error`, and adapts later requests to it if that can make them succeed.
    fn handle_error(&self, request: &Request, sent: &Capabilities, error: &HttpError) -> Fault {
        // llama.cpp's slots share one KV cache, which concurrent calls have exhausted.
        if error.body.contains("Context size has been exceeded")
            && let Some(rate_limiter) = self.get_rate_limiter()
        {
            rate_limiter.serialize_calls();
        }
        let kind = error.classify();
        let cause = self.format_error(error);
        let adapt = |capabilities: &mut Capabilities| {
            capabilities.adapt_to_error(self.provider, request, sent, error)
        };
        let is_adaptable = !matches!(kind, FaultKind::Overflow { .. });
        let adaptation = is_adaptable.then(|| self.capabilities.update_value(adapt)).flatten();
        match (adaptation, kind) {
            (Some(action), _) => Fault::new(FaultKind::Adapted, format!("{cause}; {action}")),
            _ if kind == FaultKind::Fatal || error.is_unsent => {
                Fault::new(kind, BadInput::new(cause, self.format_help(error)).to_string())
            }
            // No adaptation made this request succeed, so the earlier ones may have been wrong.
            (None, FaultKind::Rejected) => {
                self.capabilities.reset_value();
                Fault::new(kind, cause)
            }
            _ => Fault::new(kind, cause),
        }
    }

    /// A self-hosted server without HTTPS has no listed price, regardless of the model name.
    fn may_have_listed_price(&self) -> bool {
        !self.provider.is_self_hosted() || self.base_url.scheme() == "https"
    }

    pub fn preload_price(&self) {
        if self.may_have_listed_price() {
            crate::pricing::preload_price_table(self.provider.get_price_id(), &self.model);
        }
    }

    pub fn calculate_cost(&self, usage: &Usage) -> Option<f64> {
        let look_up_cost = || {
            let price_id = self.provider.get_price_id();
            crate::pricing::calculate_listed_cost(
                price_id,
                self.base_url.as_str(),
                &self.model,
                usage,
            )
        };
        self.may_have_listed_price().then(look_up_cost).flatten()
    }

    fn get_origin(&self) -> String {
        self.base_url.origin().ascii_serialization()
    }

    /// Sends a POST request with the JSON `body`, or a GET request if it is `None`.
    async fn send_request(&self, url: Url, body: Option<Vec<u8>>) -> Result<Body, HttpError> {
        let build_client = || {
            get_http_client(&self.base_url).map_err(|error| HttpError::from_transport(error).body)
        };
        let client =
            self.client.get_or_init(build_client).as_ref().map_err(HttpError::from_unsent)?;
        let request = match body {
            Some(body) => client.post(url).header(CONTENT_TYPE, "application/json").body(body),
            None => client.get(url),
        };
        let mut request = request.build().map_err(HttpError::from_transport)?;
        self.credentials.authorize_request(&mut request).map_err(HttpError::from_unsent)?;
        transport::execute_request(client, request, self.idle_timeout).await
    }
}

/// Sets `fields` in the object `target`, merging nested objects.
fn merge_fields(target: &mut Value, fields: &Map<String, Value>) {
    for (name, value) in fields {
        match (&mut target[name], value) {
            (nested @ Value::Object(_), Value::Object(fields)) => merge_fields(nested, fields),
            (field, value) => *field = value.clone(),
        }
    }
}
