//! Request extractors, and the JSON error response.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use blackboard::service::ServiceError;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::view::reword_error;

/// An HTTP error, serialized in the OpenAI error format.
pub(crate) struct ApiError {
    status: StatusCode,
    message: String,
}

impl ApiError {
    pub fn new(status: u16, message: impl ToString) -> Self {
        Self { status: status.try_into().unwrap_or_default(), message: message.to_string() }
    }

    pub fn to_json(&self) -> Value {
        let kind =
            self.status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
        json!({"error": {"message": self.message, "type": kind, "summary": reword_error(&self.message)}})
    }
}

impl From<ServiceError> for ApiError {
    fn from(error: ServiceError) -> Self {
        let status = match error {
            ServiceError::Invalid(_) => 400,
            ServiceError::Unknown(_) => 404,
            ServiceError::Conflict(_) => 409,
            ServiceError::Full => 429,
            ServiceError::Failed(_) => 503,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.to_json())).into_response();
        let (name, value) = match self.status.as_u16() {
            401 => (header::WWW_AUTHENTICATE, "Bearer"),
            429 => (header::RETRY_AFTER, "1"),
            // OpenAI clients retry these statuses by default, which would start another billed run.
            409 | 502 => (header::HeaderName::from_static("x-should-retry"), "false"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

/// Extracts a JSON object from the request body. An empty body is parsed as `{}`.
pub(crate) struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let bytes = Bytes::from_request(request, state).await;
        let bytes =
            bytes.map_err(|error| ApiError::new(error.status().as_u16(), error.body_text()))?;
        let json = match bytes.trim_ascii_start() {
            [] => b"{}",
            json @ [b'{', ..] => json,
            _ => return Err(ApiError::new(400, "the body must be a JSON object")),
        };
        let create_error = |error: &dyn std::fmt::Display| {
            ApiError::new(400, format!("invalid request body: {error}"))
        };
        let mut body = serde_json::from_slice(json).map_err(|error| create_error(&error))?;
        normalize_integers(&mut body);
        serde_path_to_error::deserialize(body).map(Self).map_err(|error| create_error(&error))
    }
}

/// Converts floats such as 3.0 to integers, since JSON Schema and many clients treat them as such.
fn normalize_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalize_integers),
        Value::Object(fields) => fields.values_mut().for_each(normalize_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(float) = number.as_f64()
                && float.fract() == 0.0
                && (0.0..9e15).contains(&float)
            {
                *number = (float as u64).into();
            }
        }
        _ => {}
    }
}

/// Extracts the query parameters.
pub(crate) struct QueryParameters<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for QueryParameters<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = Query::try_from_uri(&parts.uri)
            .map_err(|error| ApiError::new(400, error.body_text()))?;
        Ok(Self(query.0))
    }
}

/// Extracts the run id or model name from the path.
pub(crate) struct PathParameter(pub String);

impl<S: Send + Sync> FromRequestParts<S> for PathParameter {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(name)| Self(name))
            .map_err(|_| ApiError::new(404, "invalid run id or model name in the path"))
    }
}

/// Extracts the `Idempotency-Key` header.
pub(crate) struct IdempotencyKey(pub Option<String>);

impl<S: Send + Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let key = parts.headers.get("idempotency-key").filter(|key| !key.is_empty());
        Ok(Self(key.map(|key| key.as_bytes().escape_ascii().to_string())))
    }
}
