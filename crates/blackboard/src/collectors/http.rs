//! Sends GET requests to an endpoint that the user named, with credentials from the environment.

use std::error::Error;

use blackboard_core::BadInput;
use blackboard_models::{get_http_client, read_env_var};
use blackboard_sources::{clip_around, collapse_whitespace};
use reqwest::{Client, RequestBuilder, Url};
use serde_json::Value;

use super::{CollectResult, MAX_RESPONSE_BYTES, REQUEST_TIMEOUT};

const MAX_ERROR_BYTES: usize = 300;

#[derive(Debug, Clone)]
pub(crate) struct Endpoint {
    base_url: String,
    /// Follows no redirect, which could send a query or a tenant header to another host.
    client: Client,
    /// The prefix of the environment variables with its credentials.
    env_prefix: String,
    /// The `query` parameter of the source's URL, which narrows what is collected.
    pub filter: Option<String>,
}

impl Endpoint {
    pub fn parse(scheme: &str, text: &str) -> Result<Self, BadInput> {
        let env_prefix = scheme.to_uppercase();
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| {
            let help = format!("write {scheme}:http://HOST:PORT or {scheme}:https://HOST");
            BadInput::new(format!("the {scheme} source has no valid URL"), help)
        })?;
        if url.password().is_some()
            || !url.username().is_empty()
            || url.query_pairs().any(|(name, _)| name != "query")
        {
            return Err(BadInput::new(
                format!("the {scheme} URL has credentials, or a parameter other than `query`"),
                format!(
                    "set {env_prefix}_BEARER_TOKEN, or {env_prefix}_USERNAME and {env_prefix}_PASSWORD"
                ),
            ));
        }
        // A selector is typed by hand, so `+` in it is not a space.
        let query = url.query().map(|query| query.replace('+', "%2B"));
        url.set_query(query.as_deref());
        let filter = url.query_pairs().next().map(|(_, value)| value.into_owned());
        if scheme != "jaeger"
            && filter.as_ref().is_some_and(|filter| !filter.trim_start().starts_with('{'))
        {
            return Err(BadInput::new(
                format!("`query` of the {scheme} URL is not a label selector"),
                r#"write ?query={LABEL="VALUE"}"#,
            ));
        }
        url.set_query(None);
        url.set_fragment(None);
        let client = get_http_client(&url).map_err(|error| {
            BadInput::new(error.to_string(), "check the system's certificates and proxy")
        })?;
        Ok(Self {
            client,
            base_url: url.as_str().trim_end_matches('/').to_owned(),
            env_prefix,
            filter,
        })
    }

    pub async fn get_json(&self, path: &str, parameters: &[(&str, &str)]) -> CollectResult<Value> {
        let url = Url::parse_with_params(&format!("{}{path}", self.base_url), parameters)?;
        let request = self.client.get(url).timeout(REQUEST_TIMEOUT);
        let mut response = self.add_credentials(request).send().await.map_err(describe_error)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(describe_error)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_RESPONSE_BYTES {
                return Err(format!(
                    "the response of {path} exceeds {} MiB",
                    MAX_RESPONSE_BYTES >> 20
                )
                .into());
            }
        }
        let (status, prefix) = (response.status(), &self.env_prefix);
        let detail = match status.as_u16() {
            200 => {
                return serde_json::from_slice(&body).map_err(|_| {
                    format!("the response of {path} is not JSON; check the URL").into()
                });
            }
            401 | 403 => format!(
                "set {prefix}_BEARER_TOKEN, or {prefix}_USERNAME and {prefix}_PASSWORD, and any {prefix}_ORG_ID"
            ),
            300..=399 => "redirects are not followed; name the final URL".to_owned(),
            _ => clip_around(
                &collapse_whitespace(&String::from_utf8_lossy(&body)),
                0,
                MAX_ERROR_BYTES,
            )
            .into_owned(),
        };
        Err(format!("{path} returned {status}: {detail}").into())
    }

    fn add_credentials(&self, request: RequestBuilder) -> RequestBuilder {
        let read_setting = |suffix| read_env_var(&format!("{}_{suffix}", self.env_prefix));
        let request = match (read_setting("BEARER_TOKEN"), read_setting("USERNAME")) {
            (Some(token), _) => request.bearer_auth(token),
            (None, Some(username)) => request.basic_auth(username, read_setting("PASSWORD")),
            (None, None) => request,
        };
        match read_setting("ORG_ID") {
            Some(tenant) => request.header("x-scope-orgid", tenant),
            None => request,
        }
    }
}

/// Returns the innermost cause of `error`, since the outer ones only repeat the URL.
fn describe_error(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("a request timed out after {} s", REQUEST_TIMEOUT.as_secs());
    }
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    format!("a request failed: {}", causes.last().unwrap_or(&error))
}
