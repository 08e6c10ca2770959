//! Signs requests with AWS credentials, and decodes AWS event streams.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::header::HeaderValue;
use serde::Deserialize;
use serde_json::{Value, json};

use super::catalog::read_aws_region;

/// The output of `aws configure export-credentials --format process`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AccessKeys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
}

/// Adds a Signature Version 4 to `request`. `keys_json` has the fields of [`AccessKeys`].
pub(super) fn sign_request(
    request: &mut reqwest::Request,
    keys_json: &str,
) -> Result<(), Box<dyn std::error::Error>> {
    // The parse error is discarded, because it can quote a secret.
    let keys: AccessKeys = serde_json::from_str(keys_json)
        .map_err(|_| "the AWS credentials lack AccessKeyId or SecretAccessKey")?;
    let identity = Credentials::new(
        keys.access_key_id,
        keys.secret_access_key,
        keys.session_token,
        None,
        "blackboard",
    )
    .into();
    let region = read_aws_region().ok_or("AWS_REGION is not set")?;
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(&region)
        .name("bedrock")
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()?;
    let body =
        SignableBody::Bytes(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
    let signable = SignableRequest::new(
        request.method().as_str(),
        request.url().as_str(),
        std::iter::empty(),
        body,
    )?;
    let (instructions, _) = sign(signable, &parameters.into())?.into_parts();
    for header in instructions.into_parts().0 {
        request.headers_mut().insert(header.name(), HeaderValue::from_str(header.value())?);
    }
    Ok(())
}

/// Returns each event as `{TYPE: PAYLOAD}`, and each exception as an `error` with an HTTP status.
pub(super) fn parse_events(mut bytes: &[u8]) -> Option<Vec<Value>> {
    let mut events = Vec::new();
    while !bytes.is_empty() {
        let message = aws_smithy_eventstream::frame::read_message_from(&mut bytes).ok()?;
        let get_header = |name: &str| {
            let header = message.headers().iter().find(|header| header.name().as_str() == name)?;
            Some(header.value().as_string().ok()?.as_str())
        };
        let payload: Value = serde_json::from_slice(message.payload()).unwrap_or_default();
        events.push(match get_header(":event-type") {
            Some(event_type) => json!({event_type: payload}),
            None => {
                let status = match get_header(":exception-type") {
                    Some("validationException") => 400,
                    Some("throttlingException") => 429,
                    Some("serviceUnavailableException") => 503,
                    _ => 500,
                };
                let message = payload["message"].as_str().or(get_header(":error-message"));
                json!({"error": {"code": status, "message": message}})
            }
        });
    }
    Some(events)
}
