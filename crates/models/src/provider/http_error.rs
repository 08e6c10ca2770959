//! Classifies a provider's errors: retry, abort, shrink the prompt, or change the request.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use blackboard_core::FaultKind;
use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

/// Codes and phrases for exhausted credit or quota, which a retry cannot fix.
const QUOTA_PHRASES: [&str; 10] = [
    "insufficient_quota",
    "monthly spending cap",
    "free-models-per-day",
    "credit_balance_exhausted",
    "credit balance is too low",
    "usage_limit_exceeded",
    "spend_limit_exceeded",
    "enforced_spend_limit_reached",
    "specified api usage limits",
    "specified workspace api usage limits",
];

/// Codes and phrases for invalid keys and unknown models that arrive with status 400 or 200.
const ACCESS_PHRASES: [&str; 10] = [
    "model identifier is invalid",
    "on-demand throughput",
    "api_key_invalid",
    "invalid_api_key",
    "authentication_error",
    "permission_error",
    "model_not_found",
    "not a valid model",
    "model not exist",
    "failed_precondition",
];

const OVERFLOW_PHRASES: [&str; 14] = [
    "input is too long",
    "cannot be greater than max_model_len",
    "context_length_exceeded",
    "exceed_context_size_error",
    "maximum context length",
    "prompt is too long",
    "exceeds the maximum number of tokens",
    "exceeds the context",
    "exceeds the available context",
    "exceed context limit",
    "longer than the context length",
    "longer than the maximum model length",
    "request too large",
    "request_too_large",
];

/// The raw error of a failed request. It may contain the API key.
#[derive(Debug, Default)]
pub(super) struct HttpError {
    /// `None` if no response was received.
    pub status: Option<u16>,
    pub headers: HeaderMap,
    pub body: String,
    /// Whether the request failed before it was sent.
    pub is_unsent: bool,
}

impl HttpError {
    pub fn from_transport(error: reqwest::Error) -> Self {
        let is_unsent = error.is_connect() || error.is_builder();
        let error = error.without_url();
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self {
            body: causes.last().map(ToString::to_string).unwrap_or_default(),
            is_unsent,
            ..Self::default()
        }
    }

    /// Creates an error from the `body` of a response with status 200.
    pub fn from_success_body(body: impl ToString) -> Self {
        Self { status: Some(200), body: body.to_string(), ..Self::default() }
    }

    pub fn from_unsent(message: impl ToString) -> Self {
        Self { body: message.to_string(), is_unsent: true, ..Self::default() }
    }

    /// Creates the error for a generation that the server aborted with the finish reason `reason`.
    pub fn from_early_stop(reason: &str) -> Self {
        Self::from_success_body(format!("generation stopped early, with `{reason}`"))
    }

    /// Fails if `body`, a response or a stream event with status 200, has an `error` field.
    pub fn check_body(body: &Value) -> Result<(), Self> {
        match &body["error"] {
            Value::Null => Ok(()),
            error => Err(Self::from_success_body(json!({"error": error}))),
        }
    }

    /// Whether this is the 400 that OpenAI sends when reasoning uses the whole output limit.
    pub fn is_output_limit_error(&self) -> bool {
        self.body.contains("model output limit was reached")
    }

    pub fn is_certificate_error(&self) -> bool {
        self.is_unsent && self.body.contains("certificate")
    }

    /// Returns the error object, whose location in the body depends on the provider.
    fn parse_error_object(&self) -> Value {
        let body: Value = serde_json::from_str(&self.body).unwrap_or_default();
        let pointers = ["/error", "/0/error", "/choices/0/error"];
        let found = pointers
            .iter()
            .filter_map(|pointer| body.pointer(pointer))
            .find(|error| !error.is_null());
        found.unwrap_or(&body).clone()
    }

    /// Returns the server's error message, limited to 200 words.
    pub fn extract_message(&self) -> String {
        let error = self.parse_error_object();
        let message = error["message"].as_str().or(error.as_str()).unwrap_or(&self.body);
        let words = message
            .split_whitespace()
            .chain(error["metadata"]["raw"].as_str().unwrap_or("").split_whitespace());
        words.take(200).collect::<Vec<_>>().join(" ")
    }

    /// Returns the HTTP status or, for status 200, the code that the error object reports.
    pub fn get_status_code(&self) -> Option<u16> {
        let error = self.parse_error_object();
        let parse_status = |field: &str| match error[field].as_str() {
            Some("rate_limit_exceeded" | "rate_limit_error" | "too_many_requests") => Some(429),
            Some("overloaded_error") => Some(529),
            Some("invalid_prompt" | "invalid_request_error" | "bio_policy") => Some(400),
            _ => error[field].as_u64().filter(|code| (400..600).contains(code)),
        };
        let reported = parse_status("code").or(parse_status("type"));
        self.status
            .map(|status| reported.filter(|_| status == 200).map_or(status, |code| code as u16))
    }

    pub fn classify(&self) -> FaultKind {
        let text = self.body.to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let retry_after = self.parse_retry_after();
        match self.get_status_code() {
            None if self.is_certificate_error() => FaultKind::Fatal,
            None if self.is_unsent => FaultKind::Busy { retry_after },
            None => FaultKind::Broken,
            Some(code) if code == 413 || mentions(&OVERFLOW_PHRASES) => parse_overflow(&text),
            Some(_) if mentions(&QUOTA_PHRASES) || mentions(&ACCESS_PHRASES) => FaultKind::Fatal,
            Some(_) if self.is_daily_quota() => FaultKind::Fatal,
            // OpenRouter's moderation and guardrails reject one input, not the API key.
            Some(403) if mentions(&["flagged", "request blocked"]) => FaultKind::Rejected,
            Some(402) if retry_after.is_some() => FaultKind::Busy { retry_after },
            Some(300..=399 | 401..=405 | 410) => FaultKind::Fatal,
            Some(409 | 425 | 429 | 503 | 529) => FaultKind::Busy { retry_after },
            Some(200..=299 | 408 | 500..) if retry_after.is_some() => {
                FaultKind::Busy { retry_after }
            }
            Some(200..=299 | 408 | 500..) => FaultKind::Broken,
            Some(_) => FaultKind::Rejected,
        }
    }

    fn get_details(&self) -> Vec<Value> {
        self.parse_error_object()["details"].as_array().cloned().unwrap_or_default()
    }

    fn is_daily_quota(&self) -> bool {
        let is_daily = |violation: &Value| {
            violation["quotaId"].as_str().is_some_and(|id| id.contains("PerDay"))
        };
        self.get_details()
            .iter()
            .filter_map(|detail| detail["violations"].as_array())
            .flatten()
            .any(is_daily)
    }

    fn parse_retry_after(&self) -> Option<Duration> {
        let get_header = |name| self.headers.get(name)?.to_str().ok();
        let parse_seconds =
            |text: &str| Duration::try_from_secs_f64(text.trim().parse().ok()?).ok();
        let parse_date = |text| {
            Some(
                httpdate::parse_http_date(text)
                    .ok()?
                    .duration_since(SystemTime::now())
                    .unwrap_or_default(),
            )
        };
        let parse_gemini_delay =
            |detail: &Value| parse_seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?);
        let parse_delay = |text| parse_seconds(text).or_else(|| parse_date(text));
        (get_header("retry-after-ms").and_then(parse_seconds).map(|delay| delay / 1000))
            .or_else(|| get_header("retry-after").and_then(parse_delay))
            .or_else(|| self.get_details().iter().find_map(parse_gemini_delay))
    }
}

/// Parses the prompt size and the context window from a provider's overflow message.
fn parse_overflow(text: &str) -> FaultKind {
    static PROMPT: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r#"(?x) n_prompt_tokens\\?":\s*(\d+) | too\ long:\ (\d+) | token\ count\ \((\d+) | resulted\ in\ (\d+)
            | (\d+)\ (?:in\ the\ messages|in\ your\ prompt|of\ text\ input|input\ tokens) | context\ limit:\ (\d+)
            | request\ \((\d+)\ tokens | prompt\ \(length\ (\d+)"#,
        )
        .ok()
    });
    static WINDOW: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r#"(?x) n_ctx\\?":\s*(\d+) | context\ length\ (?:is|of)\ (?:only\ )?(\d+) | (?:>|u003e)\ (\d+)
            | allowed\ \(?(\d+) | context\ size\ \((\d+) | model\ length\ of\ (\d+) | \blimit\ (?:of\ )?(\d+)
            | max_model_len=(?:max_total_tokens=)?(\d+)"#,
        )
        .ok()
    });
    // vLLM stops counting at the first excess token, so its count is only a bound.
    let is_exact = !text.contains("at least") && !text.contains("upper bound for");
    FaultKind::Overflow {
        needed: capture_number(&PROMPT, text).filter(|_| is_exact),
        window: capture_number(&WINDOW, text),
    }
}

/// Returns the positive number in the first matching capture group of `pattern`.
pub(super) fn capture_number(pattern: &Option<Regex>, text: &str) -> Option<u64> {
    let groups = pattern.as_ref()?.captures(text)?;
    groups.iter().skip(1).flatten().next()?.as_str().parse().ok().filter(|number| *number > 0)
}
