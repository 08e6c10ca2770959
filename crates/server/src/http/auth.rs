//! Authorizes requests by bearer token, and validates the `Host` and `Origin` headers.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use blackboard::service::Service;
use sha2::{Digest, Sha256};

use super::extract::ApiError;

/// Paths that need no token, because they expose no run data.
const PUBLIC_PATHS: [&str; 2] = ["/", "/health"];

/// The parts of one run that a share token can read.
const SHARED_RESOURCES: [&str; 3] = ["view", "quotes", "report"];

/// What the token of a request allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Full,
    SharedRun,
}

pub(crate) fn generate_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// The required bearer token and the allowed host names.
#[derive(Clone)]
pub struct AuthConfig {
    token: Arc<str>,
    hosts: Arc<[String]>,
}

impl AuthConfig {
    /// Creates a guard, generating a random token if `token` is `None`. `localhost` and IP
    /// addresses are allowed in addition to `hosts`, because DNS rebinding requires a domain name.
    pub fn new(token: Option<String>, hosts: Vec<String>) -> Self {
        let token = token.unwrap_or_else(generate_token);
        let strip_port = |host: &String| host.split(':').take(1).collect();
        Self { token: token.into(), hosts: hosts.iter().map(strip_port).collect() }
    }

    /// Returns the bearer token.
    pub fn get_token(&self) -> &str {
        &self.token
    }

    fn is_listed_host(&self, host: &str) -> bool {
        self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host))
    }

    fn validate_origin(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let get_header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let is_allowed_host = |authority: &Authority| {
            let host = authority.host();
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || host.eq_ignore_ascii_case("localhost")
                || self.is_listed_host(host)
        };
        let host =
            get_header(header::HOST).and_then(|host| host.parse().ok()).filter(is_allowed_host);
        let host =
            host.ok_or_else(|| ApiError::new(403, "this Host is not allowed; see --allow-host"))?;
        if let Some(origin) = get_header(header::ORIGIN) {
            let origin = origin.parse::<Uri>().ok().and_then(|uri| uri.into_parts().authority);
            if !origin.is_some_and(|origin| origin == host || self.is_listed_host(origin.host())) {
                return Err(ApiError::new(403, "requests from another origin are not allowed"));
            }
        }
        Ok(())
    }

    async fn check_access(&self, service: &Service, request: &Parts) -> Result<Access, ApiError> {
        self.validate_origin(&request.headers)?;
        let authorization =
            request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let credentials = authorization.and_then(|value| value.split_once(' '));
        let token = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        // Compare hashes, so that the comparison time does not leak the token.
        let is_valid =
            token.is_some_and(|token| Sha256::digest(token) == Sha256::digest(&*self.token));
        if is_valid || PUBLIC_PATHS.contains(&request.uri.path()) {
            return Ok(Access::Full);
        }
        if let Some((run, resource)) =
            request.uri.path().strip_prefix("/v1/runs/").and_then(|rest| rest.split_once('/'))
            && request.method == Method::GET
            && SHARED_RESOURCES.contains(&resource)
            && let Some(token) = token
            && service.find_shared_run(token).await?.is_some_and(|shared_run| shared_run.0 == run)
        {
            return Ok(Access::SharedRun);
        }
        Err(ApiError::new(401, "missing or invalid token; send `Authorization: Bearer TOKEN`"))
    }
}

pub(crate) async fn authorize_request(
    State((guard, service)): State<(AuthConfig, Service)>,
    request: Request,
    next: Next,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let mut response = match guard.check_access(&service, &parts).await {
        Ok(access) => {
            parts.extensions.insert(access);
            next.run(Request::from_parts(parts, body)).await
        }
        Err(error) => error.into_response(),
    };
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
