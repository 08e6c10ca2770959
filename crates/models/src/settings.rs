//! Defines the settings of a named model and the result of a readiness check.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::limits::Limits;
use crate::pricing::Price;

/// The connection settings and call limits of a named model. Unset fields use defaults.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSettings {
    /// Overrides the provider's default base URL.
    pub base_url: Option<String>,
    /// Overrides the API key from the environment. Cannot be set in a team file.
    #[serde(skip)]
    pub api_key: Option<SecretString>,
    /// Overrides the name of the environment variable that holds the API key.
    pub api_key_env: Option<String>,
    /// See [`Limits::context_window`].
    pub context_window: Option<NonZeroU64>,
    /// See [`Limits::max_output_tokens`].
    pub max_output_tokens: Option<NonZeroU64>,
    /// See [`Limits::timeout`].
    #[serde(default, deserialize_with = "deserialize_duration")]
    pub timeout: Option<Duration>,
    /// See [`Limits::retries`].
    pub retries: Option<u32>,
    /// The maximum concurrent calls from this process to the model's server.
    pub concurrency: Option<NonZeroU32>,
    /// The maximum calls per minute from this process to the model's server.
    pub requests_per_minute: Option<NonZeroU32>,
    /// Overrides the price from the built-in table.
    pub price: Option<Price>,
    /// The maximum time without data from the server. Defaults to `timeout` if that is set.
    #[serde(default, deserialize_with = "deserialize_duration")]
    pub idle_timeout: Option<Duration>,
    /// How much the model reasons before it replies. Defaults to the model's own setting.
    pub reasoning_effort: Option<ReasoningEffort>,
    /// Fields to merge into each request body.
    #[serde(default)]
    pub extra_body: Map<String, Value>,
    /// Additional HTTP headers, from name to value.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Additional HTTP headers, from name to the environment variable that holds the value.
    #[serde(default)]
    pub headers_env: BTreeMap<String, String>,
    /// A program and its arguments that print a bearer token, which replaces the API key.
    pub token_command: Option<Vec<String>>,
    /// The program and arguments of a `command/` model.
    pub command: Option<Vec<String>>,
    /// The names of additional environment variables that `command` inherits.
    #[serde(default)]
    pub env: Vec<String>,
    /// The working directory of `command` and `token_command`. A settings file sets its own.
    #[serde(skip)]
    pub directory: Option<PathBuf>,
}

/// How much a model reasons, least first. If a provider rejects a level, the nearest of `Low`,
/// `Medium` and `High` is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the variants are the providers' own level names")]
pub enum ReasoningEffort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    XHigh,
    Max,
}

impl ModelSettings {
    /// Fills the settings that are unset here from `fallback`.
    #[must_use]
    pub fn merge(self, fallback: Self) -> Self {
        let inherited_token_command = fallback.token_command.filter(|_| self.api_key_env.is_none());
        let has_command = self.command.is_some() || self.token_command.is_some();
        let inherits_command = fallback.command.is_some() || inherited_token_command.is_some();
        Self {
            base_url: self.base_url.or(fallback.base_url),
            api_key: self.api_key.or(fallback.api_key),
            api_key_env: self.api_key_env.or(fallback.api_key_env),
            context_window: self.context_window.or(fallback.context_window),
            max_output_tokens: self.max_output_tokens.or(fallback.max_output_tokens),
            timeout: self.timeout.or(fallback.timeout),
            retries: self.retries.or(fallback.retries),
            concurrency: self.concurrency.or(fallback.concurrency),
            requests_per_minute: self.requests_per_minute.or(fallback.requests_per_minute),
            price: self.price.or(fallback.price),
            idle_timeout: self.idle_timeout.or(fallback.idle_timeout),
            reasoning_effort: self.reasoning_effort.or(fallback.reasoning_effort),
            extra_body: fallback.extra_body.into_iter().chain(self.extra_body).collect(),
            headers: fallback.headers.into_iter().chain(self.headers).collect(),
            headers_env: fallback.headers_env.into_iter().chain(self.headers_env).collect(),
            token_command: self.token_command.or(inherited_token_command),
            command: self.command.or(fallback.command),
            env: [fallback.env, self.env].concat(),
            directory: if inherits_command && !has_command {
                fallback.directory
            } else {
                self.directory
            },
        }
    }

    /// Returns `defaults` overridden by these settings, and configures the shared rate limiter.
    pub fn apply_limits(&self, defaults: Limits) -> Limits {
        if let Some(rate_limiter) = &defaults.rate_limiter {
            if let Some(concurrency) = self.concurrency {
                rate_limiter.set_concurrency(concurrency);
            }
            if let Some(rate) = self.requests_per_minute {
                rate_limiter.set_requests_per_minute(rate);
            }
        }
        Limits {
            context_window: self.context_window.map(u64::from),
            max_output_tokens: self.max_output_tokens.map_or(defaults.max_output_tokens, u64::from),
            timeout: self.timeout.unwrap_or(defaults.timeout),
            retries: self.retries.unwrap_or(defaults.retries),
            rate_limiter: defaults.rate_limiter,
        }
    }
}

/// Deserializes a non-zero duration such as `"90s"`, for `#[serde(deserialize_with)]`.
pub fn deserialize_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    let duration = String::deserialize(deserializer)
        .ok()
        .and_then(|text| humantime::parse_duration(&text).ok());
    let duration = duration.filter(|duration| !duration.is_zero());
    duration
        .map(Some)
        .ok_or_else(|| serde::de::Error::custom(r#"expected a duration, such as "90s" or "5m""#))
}

/// The result of a [`NamedModel`](crate::NamedModel) readiness check.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Readiness {
    /// The server accepted the API key, or the model files are cached.
    Ready,
    /// The first run will download the model.
    NotDownloaded,
    /// The check was inconclusive. Holds the reason.
    Unconfirmed(String),
}
