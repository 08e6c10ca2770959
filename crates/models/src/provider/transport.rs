//! Sends an HTTP request, and reads its response within a size limit and an idle timeout.

use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Duration;

use futures::{TryStreamExt, stream};
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use serde_json::Value;
use sse_stream::SseByteStream;

use super::http_error::HttpError;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A stream of 128,000 tokens, one for each event, has about 40 MiB.
const MAX_RESPONSE_BYTES: usize = 64 << 20;

/// The body of a successful response.
pub(super) enum Body {
    /// An unstreamed response, which some servers send even if a stream was requested.
    Json(Value),
    /// The events of a stream.
    Events(Vec<Value>),
}

/// Builds an HTTP client for `url` that follows no redirects and uses no proxy for loopback hosts.
pub fn get_http_client(url: &Url) -> reqwest::Result<reqwest::Client> {
    // A redirect would send the API key and the board to a server that the user did not configure.
    let mut builder = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        builder = builder.no_proxy();
        // Loading the system certificates would dominate the startup time.
        if url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build()
}

/// Returns `base_url` with the segments of `path` appended and percent-encoded.
pub(super) fn append_path(base_url: &Url, path: &[&str]) -> Url {
    let mut url = base_url.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}

/// Executes `request`. Fails if the server sends nothing for `idle_timeout`.
pub(super) async fn execute_request(
    client: &reqwest::Client,
    request: reqwest::Request,
    idle_timeout: Duration,
) -> Result<Body, HttpError> {
    let mut response = wait_for_data(idle_timeout, client.execute(request)).await?;
    let mut bytes = Vec::new();
    while let Some(chunk) = wait_for_data(idle_timeout, response.chunk()).await? {
        if bytes.len() + chunk.len() > MAX_RESPONSE_BYTES {
            let message = format!("the response exceeds {} MiB", MAX_RESPONSE_BYTES >> 20);
            return Err(HttpError::from_success_body(message));
        }
        bytes.extend_from_slice(&chunk);
    }
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let media_type = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    let body = match media_type.trim() {
        _ if !response.status().is_success() => None,
        "text/event-stream" => parse_server_sent_events(&bytes).await.map(Body::Events),
        #[cfg(feature = "bedrock")]
        "application/vnd.amazon.eventstream" => super::aws::parse_events(&bytes).map(Body::Events),
        // Ollama streams JSON Lines, under several media types.
        _ => match serde_json::Deserializer::from_slice(&bytes)
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
        {
            Ok(mut values) if values.len() <= 1 => values.pop().map(Body::Json),
            values => values.ok().map(Body::Events),
        },
    };
    if let Some(Body::Events(events)) = &body {
        // A rate limit that is reported in the stream may have a `Retry-After` header.
        let add_headers = |error| HttpError { headers: response.headers().clone(), ..error };
        events.iter().try_for_each(HttpError::check_body).map_err(add_headers)?;
    }
    body.ok_or_else(|| HttpError {
        status: Some(response.status().as_u16()),
        headers: response.headers().clone(),
        body: String::from_utf8_lossy_owned(bytes),
        is_unsent: false,
    })
}

async fn wait_for_data<T>(
    idle_timeout: Duration,
    read: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, HttpError> {
    let result = tokio::time::timeout(idle_timeout, read).await.map_err(|_| HttpError {
        body: format!("no data for {} (`idle_timeout`)", humantime::format_duration(idle_timeout)),
        ..HttpError::default()
    });
    result?.map_err(HttpError::from_transport)
}

/// Returns the data of each event as JSON or, for a marker such as `[DONE]`, as a string.
async fn parse_server_sent_events(bytes: &[u8]) -> Option<Vec<Value>> {
    let events = SseByteStream::new(stream::iter([Ok::<_, Infallible>(bytes)]));
    let parse_data = async |event: sse_stream::Sse| {
        Ok(event.data.map(|data| serde_json::from_str(&data).unwrap_or(Value::String(data))))
    };
    events.try_filter_map(parse_data).try_collect().await.ok()
}
