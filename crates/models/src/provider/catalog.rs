//! Lists the providers with their names, API key variables and base URLs.

use blackboard_core::{BadInput, suggest_name};
use reqwest::Url;

use crate::env::read_env_var;

/// A service that serves models over HTTP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    /// OpenAI, as `openai/NAME`.
    OpenAi,
    /// Anthropic, as `anthropic/NAME`.
    Anthropic,
    /// Google Gemini, as `gemini/NAME`.
    Gemini,
    /// An Ollama server, as `ollama/NAME`.
    Ollama,
    /// OpenRouter, as `openrouter/NAME`.
    OpenRouter,
    /// Azure OpenAI, as `azure/NAME`.
    Azure,
    /// Amazon Bedrock, as `bedrock/NAME`.
    Bedrock,
    /// Gemini and Claude on Google's Vertex AI, as `vertex/NAME`.
    Vertex,
    /// Any OpenAI-compatible server, as `compatible/NAME`.
    Compatible,
}

/// What executes a named model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    /// A provider's server.
    Remote(Provider),
    /// A program, as `command/NAME`.
    Command,
    /// The embedded inference engine, as `local/NAME`.
    Embedded,
}

/// The backend for each name prefix.
const PREFIXES: [(&str, Backend); 11] = [
    ("openai", Backend::Remote(Provider::OpenAi)),
    ("anthropic", Backend::Remote(Provider::Anthropic)),
    ("gemini", Backend::Remote(Provider::Gemini)),
    ("ollama", Backend::Remote(Provider::Ollama)),
    ("openrouter", Backend::Remote(Provider::OpenRouter)),
    ("azure", Backend::Remote(Provider::Azure)),
    ("bedrock", Backend::Remote(Provider::Bedrock)),
    ("vertex", Backend::Remote(Provider::Vertex)),
    ("compatible", Backend::Remote(Provider::Compatible)),
    ("command", Backend::Command),
    ("local", Backend::Embedded),
];

impl Backend {
    /// Parses `PROVIDER/NAME`. A provider is never inferred from a bare name, so data goes only to
    /// a provider that the user specified.
    pub fn split_model_name(name: &str) -> Result<(Self, &str), BadInput> {
        let prefixes = PREFIXES.map(|(name, _)| name);
        let Some((prefix, model)) =
            name.trim().split_once('/').filter(|(_, model)| !model.is_empty())
        else {
            let help = format!("write it as PROVIDER/NAME, with one of {}", prefixes.join(", "));
            return Err(BadInput::new(format!("model `{name}` lacks a provider or a name"), help));
        };
        let found = PREFIXES.iter().find(|(name, _)| name.eq_ignore_ascii_case(prefix));
        found.map(|(_, backend)| (*backend, model)).ok_or_else(|| {
            BadInput::new(
                format!("unknown provider `{prefix}` in `{name}`"),
                suggest_name(prefix, &prefixes),
            )
        })
    }
}

impl Provider {
    /// Returns the environment variables that may hold the API key, in order of precedence.
    pub(super) fn get_key_env_vars(self) -> &'static [&'static str] {
        match self {
            Self::OpenAi => &["OPENAI_API_KEY"],
            Self::Anthropic => &["ANTHROPIC_API_KEY"],
            Self::Gemini => &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
            Self::Ollama => &["OLLAMA_API_KEY"],
            Self::OpenRouter => &["OPENROUTER_API_KEY"],
            Self::Azure => &["AZURE_OPENAI_API_KEY"],
            Self::Bedrock => &["AWS_BEARER_TOKEN_BEDROCK"],
            Self::Vertex => &["CLOUDSDK_AUTH_ACCESS_TOKEN"],
            Self::Compatible => &["BLACKBOARD_API_KEY"],
        }
    }

    /// Returns the header for the API key, or `None` if the key is a bearer token.
    pub(super) fn get_key_header(self) -> Option<&'static str> {
        match self {
            Self::Anthropic => Some("x-api-key"),
            Self::Gemini => Some("x-goog-api-key"),
            Self::Azure => Some("api-key"),
            Self::OpenAi
            | Self::Ollama
            | Self::OpenRouter
            | Self::Bedrock
            | Self::Vertex
            | Self::Compatible => None,
        }
    }

    /// Returns the optional headers that the provider's SDK reads, each with its variable.
    pub(super) fn get_header_env_vars(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::OpenAi => {
                &[("OpenAI-Organization", "OPENAI_ORG_ID"), ("OpenAI-Project", "OPENAI_PROJECT_ID")]
            }
            _ => &[],
        }
    }

    /// Returns the base URL from the environment variable that the provider's SDK reads.
    pub fn read_env_base_url(self) -> Option<String> {
        match self {
            Self::OpenAi => read_env_var("OPENAI_BASE_URL"),
            Self::Anthropic => read_env_var("ANTHROPIC_BASE_URL"),
            Self::Gemini => read_env_var("GOOGLE_GEMINI_BASE_URL")
                .map(|url| format!("{}/v1beta", url.trim_end_matches('/'))),
            Self::Ollama => read_env_var("OLLAMA_HOST").map(|host| build_ollama_url(&host)),
            Self::Azure => read_env_var("AZURE_OPENAI_ENDPOINT"),
            Self::Bedrock => read_env_var("AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
            Self::OpenRouter | Self::Vertex | Self::Compatible => None,
        }
    }

    /// Returns whether the provider serves OpenAI's own API, including Responses.
    pub(super) fn is_openai(self) -> bool {
        matches!(self, Self::OpenAi | Self::Azure)
    }

    /// Returns whether the provider is typically self-hosted: it requires no API key, and its
    /// prompt cache does not depend on the schema.
    pub fn is_self_hosted(self) -> bool {
        matches!(self, Self::Ollama | Self::Compatible)
    }

    /// Returns the provider id in the price table, or `None` if prices are looked up by URL.
    pub(super) fn get_price_id(self) -> Option<&'static str> {
        match self {
            Self::OpenAi => Some("openai"),
            Self::Anthropic => Some("anthropic"),
            Self::Gemini | Self::Vertex => Some("google"),
            Self::Bedrock => Some("aws"),
            Self::OpenRouter => Some("openrouter"),
            Self::Azure => Some("azure"),
            Self::Ollama | Self::Compatible => None,
        }
    }

    /// Returns `configured`, the environment's base URL or the default one, validated and with a trailing slash.
    pub(super) fn resolve_base_url(self, configured: Option<&str>) -> Result<Url, BadInput> {
        let text = configured
            .map(str::to_owned)
            .or_else(|| self.read_env_base_url())
            .or_else(|| self.get_default_url());
        let text = text.ok_or_else(|| {
            let help = match self {
                Self::Azure => {
                    "set AZURE_OPENAI_ENDPOINT or `base_url` to https://RESOURCE.openai.azure.com"
                }
                Self::Bedrock => "set AWS_REGION",
                Self::Vertex => "set GOOGLE_CLOUD_PROJECT",
                _ => "set `base_url`, such as http://localhost:8080/v1",
            };
            BadInput::new("the base URL is missing", help).with_settings(&["base_url"])
        })?;
        // A URL can contain a secret, so errors do not include it.
        let url =
            Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or_else(|| {
            BadInput::new(
                "the base URL is not an http or https URL",
                "write it as in http://localhost:8080/v1",
            )
        })?;
        if !url.username().is_empty() || url.password().is_some() {
            let help = format!("put the key in {} instead", self.get_key_env_vars()[0]);
            return Err(BadInput::new("the base URL contains a user name or password", help));
        }
        let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        let path = match (self, path) {
            // Anthropic's SDK appends the version to any base URL.
            (Self::Anthropic, path) => format!("{}/v1", path.trim_suffix("/v1")),
            (Self::Gemini, "") => "/v1beta".into(),
            (Self::Azure, "") => "/openai/v1".into(),
            (Self::Ollama, path) => path.trim_suffix("/v1").trim_suffix("/api").into(),
            (_, path) => path.into(),
        };
        url.set_path(&format!("{path}/"));
        Ok(url)
    }

    fn get_default_url(self) -> Option<String> {
        Some(match self {
            Self::OpenAi => "https://api.openai.com/v1".into(),
            Self::Anthropic => "https://api.anthropic.com".into(),
            Self::Gemini => "https://generativelanguage.googleapis.com".into(),
            Self::OpenRouter => "https://openrouter.ai/api/v1".into(),
            Self::Ollama => build_ollama_url(""),
            Self::Bedrock => {
                format!("https://bedrock-runtime.{}.amazonaws.com", read_aws_region()?)
            }
            Self::Vertex => build_vertex_url()?,
            Self::Azure | Self::Compatible => return None,
        })
    }
}

/// Builds the Vertex AI base URL from the variables of Google's SDK, or else of Anthropic's.
fn build_vertex_url() -> Option<String> {
    let read_either = |names: [&str; 2]| names.into_iter().find_map(read_env_var);
    let project = read_either(["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"])?;
    let location =
        read_either(["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"]).unwrap_or("global".into());
    let host = match location.as_str() {
        "global" => "aiplatform".to_owned(),
        "us" | "eu" => format!("aiplatform.{location}.rep"),
        region => format!("{region}-aiplatform"),
    };
    let server = read_either(["GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL"])
        .unwrap_or(format!("https://{host}.googleapis.com"));
    let server = server.trim_end_matches('/').trim_suffix("/v1");
    Some(format!("{server}/v1/projects/{project}/locations/{location}"))
}

pub(super) fn read_aws_region() -> Option<String> {
    read_env_var("AWS_REGION").or_else(|| read_env_var("AWS_DEFAULT_REGION"))
}

/// Builds a URL from `OLLAMA_HOST`, which may omit the scheme, the host or the port.
fn build_ollama_url(host: &str) -> String {
    if host.contains("://") {
        return host.to_owned();
    }
    let (host, port) =
        host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, "11434"));
    format!("http://{}:{port}", if ["", "0.0.0.0"].contains(&host) { "127.0.0.1" } else { host })
}
