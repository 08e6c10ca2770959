//! Checks that a remote model is usable, and describes its errors.

use blackboard_core::{BadInput, FaultKind, escape_control_chars};
use serde_json::json;

use super::http_error::HttpError;
use super::transport::{CONNECT_TIMEOUT, append_path};
use super::{Provider, Remote};
use crate::settings::Readiness;

const MAX_MESSAGE_CHARS: usize = 500;

impl Remote {
    /// Sends a free request that requires the credentials.
    pub async fn check_readiness(&self) -> Result<Readiness, BadInput> {
        let renewal = self.credentials.renew_token().await;
        renewal.map_err(|cause| BadInput::new(cause, self.format_credentials_help()))?;
        let (path, body) = match self.provider {
            Provider::OpenAi | Provider::Anthropic | Provider::Gemini => {
                (vec!["models", &self.model], None)
            }
            Provider::Azure | Provider::Compatible => (vec!["models"], None),
            Provider::OpenRouter => (vec!["key"], None),
            Provider::Ollama => (vec!["api", "show"], Some(json!({"model": self.model}))),
            Provider::Bedrock | Provider::Vertex => {
                let reason = "credentials were found, but this provider has no free request";
                return Ok(Readiness::Unconfirmed(reason.into()));
            }
        };
        let body = body.map(|body| body.to_string().into_bytes());
        let request = self.send_request(append_path(&self.base_url, &path), body);
        let Ok(result) = tokio::time::timeout(CONNECT_TIMEOUT, request).await else {
            return Ok(Readiness::Unconfirmed(format!("{} did not respond", self.get_origin())));
        };
        let Err(error) = result else { return Ok(Readiness::Ready) };
        // A server may not support listing models, and a valid key may lack permission to list
        // them.
        let is_conclusive = match error.get_status_code() {
            Some(400 | 401) => error.classify() == FaultKind::Fatal,
            Some(404) => error.body.contains(&self.model),
            _ => false,
        };
        if is_conclusive {
            return Err(BadInput::new(self.format_error(&error), self.format_help(&error)));
        }
        Ok(Readiness::Unconfirmed(self.format_error(&error)))
    }

    /// Formats `error` for display and storage: secrets redacted, truncated, control characters
    /// escaped.
    pub(super) fn format_error(&self, error: &HttpError) -> String {
        let message: String = error.extract_message().chars().take(2 * MAX_MESSAGE_CHARS).collect();
        let message: String =
            self.credentials.redact_error(&message).chars().take(MAX_MESSAGE_CHARS).collect();
        let message = escape_control_chars(&message);
        let server = self.get_origin();
        match error.status {
            None if error.is_unsent => format!("cannot reach {server}: {message}"),
            None => format!("the connection to {server} broke: {message}"),
            Some(200) => format!("{server} answered 200 without a reply: {message}"),
            Some(status) => format!("{server} answered {status}: {message}"),
        }
    }

    pub(super) fn format_help(&self, error: &HttpError) -> String {
        match (error.get_status_code(), self.provider) {
            _ if error.is_certificate_error() => {
                "for a private certificate authority, set SSL_CERT_FILE to a bundle that has its certificate".into()
            }
            (None, _) => "check the network, HTTPS_PROXY and the base URL, and that the server is running".into(),
            (Some(300..=399), _) => "redirects are not followed; give the final address as the base URL".into(),
            (Some(404), Provider::Ollama) => format!("run `ollama pull {}`", self.model),
            (Some(404 | 405), Provider::Compatible) => {
                "check the model's name and the base URL, which often ends in /v1".into()
            }
            (Some(404), _) => "check the model's name".into(),
            (Some(401 | 403), _) => self.format_credentials_help(),
            (Some(402 | 429), _) => "add credit or raise the account's limit".into(),
            _ => format!(
                "check the model's name, the account's credit and the credentials from {}",
                self.credentials.describe_origin()
            ),
        }
    }

    pub(super) fn format_credentials_help(&self) -> String {
        format!("check the credentials from {}", self.credentials.describe_origin())
    }
}
