//! Builds the additional HTTP headers that a user configures.

use std::collections::BTreeMap;

use blackboard_core::BadInput;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::env::read_env_var;

/// Builds headers from `headers` (name to value) and `headers_env` (name to environment variable).
/// Values that may be credentials are marked sensitive.
pub fn build_headers(
    headers: &BTreeMap<String, String>,
    headers_env: &BTreeMap<String, String>,
) -> Result<HeaderMap, BadInput> {
    let mut header_map = HeaderMap::new();
    let mut insert_header = |name: &str, value: &str, is_sensitive| {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, mut value) = header.ok_or_else(|| {
            BadInput::new(
                format!("header {name:?} has an invalid name or value"),
                "use printable ASCII on one line",
            )
        })?;
        value.set_sensitive(is_sensitive);
        header_map.insert(name, value);
        Ok::<_, BadInput>(())
    };
    for (name, value) in headers {
        let is_credential =
            ["auth", "key", "token"].iter().any(|word| name.to_lowercase().contains(word));
        insert_header(name, value, is_credential)?;
    }
    for (name, env_var) in headers_env {
        let value = read_env_var(env_var).ok_or_else(|| {
            BadInput::new(
                format!("the variable for header {name:?} is not set"),
                "in `headers_env`, name a variable that is set",
            )
        })?;
        insert_header(name, &value, true)?;
    }
    Ok(header_map)
}
