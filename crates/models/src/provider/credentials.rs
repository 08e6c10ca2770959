//! Resolves a provider's credentials, adds them to requests, and redacts them from text.

use std::time::Duration;

use blackboard_core::BadInput;
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Provider;
use crate::env::read_env_var;
use crate::headers::build_headers;
use crate::process::Program;
use crate::settings::ModelSettings;

const MASK: &str = "[key]";
/// A shorter key is a placeholder such as `none`, which a reply may legitimately contain.
const MIN_SECRET_LENGTH: usize = 10;
/// The cloud CLIs renew a token when less than about 4 minutes of its lifetime remain.
const TOKEN_CACHE_DURATION: Duration = Duration::from_mins(3);

/// A model's secret, and the additional headers of its requests.
pub(super) struct Credentials {
    provider: Provider,
    source: SecretSource,
    /// The current secret: an API key, a bearer token or AWS keys as JSON. Empty if there is none.
    secret: Mutex<SecretString>,
    headers: HeaderMap,
}

enum SecretSource {
    /// An API key from `env_var`, or from the settings.
    ApiKey { env_var: String },
    /// A bearer token or AWS keys from `env_var`.
    Token { env_var: &'static str },
    /// A program that prints a bearer token or AWS keys.
    Command { program: Program, last_run: tokio::sync::Mutex<Option<Instant>> },
}

impl Credentials {
    pub fn resolve(provider: Provider, settings: &ModelSettings) -> Result<Self, BadInput> {
        let (source, secret) = resolve_secret(provider, settings)?;
        if !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            let cause =
                "the API key contains whitespace or a character that is not printable ASCII";
            return Err(BadInput::new(
                cause,
                format!("set {} to the key alone", source.describe_origin()),
            ));
        }
        let mut headers_env = settings.headers_env.clone();
        for (header, env_var) in provider.get_header_env_vars() {
            if read_env_var(env_var).is_some() {
                headers_env.entry(header.to_string()).or_insert(env_var.to_string());
            }
        }
        let mut headers = build_headers(&settings.headers, &headers_env)?;
        if provider == Provider::Anthropic {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        Ok(Self { provider, source, secret: Mutex::new(secret.into()), headers })
    }

    /// Returns the environment variable or the command that supplies the secret.
    pub fn describe_origin(&self) -> String {
        self.source.describe_origin()
    }

    /// Runs the token command, if there is one and its last output is too old. Returns the secret.
    pub async fn renew_token(&self) -> Result<SecretString, String> {
        if let SecretSource::Command { program, last_run } = &self.source
            && let mut last_run = last_run.lock().await
            && last_run.is_none_or(|time| time.elapsed() >= TOKEN_CACHE_DURATION)
        {
            let output = program.run_with_input("").await;
            let output =
                output.map_err(|error| format!("{} failed: {error}", self.describe_origin()))?;
            *self.secret.lock() = output.trim().into();
            *last_run = Some(Instant::now());
        }
        Ok(self.secret.lock().clone())
    }

    /// Renews the `rejected` token, unless a concurrent call has. Returns whether the token differs.
    pub async fn replace_rejected_token(&self, rejected: &SecretString) -> bool {
        let SecretSource::Command { last_run, .. } = &self.source else { return false };
        let is_rejected =
            |secret: &SecretString| secret.expose_secret() == rejected.expose_secret();
        last_run.lock().await.take_if(|_| is_rejected(&self.secret.lock()));
        self.renew_token().await.is_ok_and(|secret| !is_rejected(&secret))
    }

    /// Adds the authentication header and the additional headers to `request`.
    pub fn authorize_request(&self, request: &mut reqwest::Request) -> Result<(), String> {
        request.headers_mut().extend(self.headers.clone());
        let secret = self.secret.lock().clone();
        let secret = secret.expose_secret();
        let (name, value) = match (&self.source, self.provider.get_key_header()) {
            _ if secret.is_empty() => return Ok(()),
            #[cfg(feature = "bedrock")]
            _ if self.provider == Provider::Bedrock && secret.starts_with('{') => {
                return super::aws::sign_request(request, secret)
                    .map_err(|error| error.to_string());
            }
            (SecretSource::ApiKey { .. }, Some(name)) => (name, secret.to_owned()),
            _ => ("authorization", format!("Bearer {secret}")),
        };
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| format!("{} must print only a token", self.describe_origin()))?;
        value.set_sensitive(true);
        request.headers_mut().insert(name, value);
        Ok(())
    }

    /// Returns the secret, or each of the AWS keys, and the sensitive header values.
    fn list_secrets(&self) -> Vec<String> {
        let secret = self.secret.lock().expose_secret().to_owned();
        let keys: Value = serde_json::from_str(&secret).unwrap_or_default();
        let keys = ["SecretAccessKey", "SessionToken"]
            .into_iter()
            .filter_map(|name| keys.get(name)?.as_str());
        let headers = self.headers.values().filter(|value| value.is_sensitive());
        let headers = headers.filter_map(|value| value.to_str().ok());
        let plain_secret = Some(secret.as_str()).filter(|secret| !secret.starts_with('{'));
        plain_secret.into_iter().chain(keys).chain(headers).map(str::to_owned).collect()
    }

    pub fn redact_reply(&self, text: String) -> String {
        let secrets =
            self.list_secrets().into_iter().filter(|secret| secret.len() >= MIN_SECRET_LENGTH);
        secrets.fold(text, |text, secret| text.replace(&secret, MASK))
    }

    /// Masks each word that contains a secret or `MIN_SECRET_LENGTH` consecutive bytes of one,
    /// because servers also echo truncated keys.
    pub fn redact_error(&self, text: &str) -> String {
        let secrets = self.list_secrets();
        let fragments: Vec<_> = (secrets.iter().filter(|secret| secret.len() >= 4))
            .flat_map(|secret| secret.as_bytes().windows(secret.len().min(MIN_SECRET_LENGTH)))
            .filter_map(|fragment| str::from_utf8(fragment).ok())
            .collect();
        let leaks_secret = |word: &str| fragments.iter().any(|fragment| word.contains(fragment));
        let words: Vec<_> =
            text.split(' ').map(|word| if leaks_secret(word) { MASK } else { word }).collect();
        words.join(" ")
    }
}

impl SecretSource {
    fn from_command(
        argv: impl IntoIterator<Item = impl Into<String>>,
        settings: &ModelSettings,
    ) -> Self {
        // A cloud CLI reads its profile, proxy and certificates from the environment.
        let env = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).collect();
        let program =
            Program { env, working_directory: settings.directory.clone(), ..Program::new(argv) };
        Self::Command { program, last_run: Default::default() }
    }

    fn describe_origin(&self) -> String {
        match self {
            Self::ApiKey { env_var } => env_var.clone(),
            Self::Token { env_var } => env_var.to_string(),
            Self::Command { program, .. } => {
                format!("the token command `{}`", program.argv.first().map_or("", String::as_str))
            }
        }
    }
}

/// Returns the source of the secret and, unless a command supplies it, the secret.
fn resolve_secret(
    provider: Provider,
    settings: &ModelSettings,
) -> Result<(SecretSource, String), BadInput> {
    let names = settings
        .api_key_env
        .as_deref()
        .map_or(provider.get_key_env_vars().to_vec(), |name| vec![name]);
    if names[0].contains(|c: char| !c.is_ascii_uppercase() && !c.is_ascii_digit() && c != '_') {
        let help = "set `api_key_env` to the upper-case name of the API key's variable";
        return Err(BadInput::new("`api_key_env` is not a valid variable name", help));
    }
    let key_source = SecretSource::ApiKey { env_var: names[0].to_owned() };
    if let Some(key) = &settings.api_key {
        return Ok((key_source, key.expose_secret().trim().to_owned()));
    }
    if let Some(argv) = &settings.token_command {
        return Ok((SecretSource::from_command(argv, settings), String::new()));
    }
    if let Some(key) = names.iter().find_map(|name| read_env_var(name)) {
        return Ok((key_source, key));
    }
    let read_token = |env_var| Some((SecretSource::Token { env_var }, read_env_var(env_var)?));
    let use_command =
        |argv: &[&str]| (SecretSource::from_command(argv.iter().copied(), settings), String::new());
    let fallback = match provider {
        _ if settings.api_key_env.is_some() => None,
        Provider::Anthropic => read_token("ANTHROPIC_AUTH_TOKEN"),
        Provider::Azure => read_token("AZURE_OPENAI_AD_TOKEN"),
        Provider::Vertex => {
            Some(use_command(&["gcloud", "auth", "application-default", "print-access-token"]))
        }
        Provider::Bedrock => Some(match read_token("AWS_ACCESS_KEY_ID") {
            Some((source, key_id)) => {
                let keys = json!({
                    "AccessKeyId": key_id,
                    "SecretAccessKey": read_env_var("AWS_SECRET_ACCESS_KEY"),
                    "SessionToken": read_env_var("AWS_SESSION_TOKEN"),
                });
                (source, keys.to_string())
            }
            None => use_command(&["aws", "configure", "export-credentials", "--format", "process"]),
        }),
        Provider::Ollama | Provider::Compatible => Some((key_source, String::new())),
        Provider::OpenAi | Provider::Gemini | Provider::OpenRouter => None,
    };
    fallback.ok_or_else(|| BadInput::new("the API key is missing", format!("set {}", names[0])))
}
