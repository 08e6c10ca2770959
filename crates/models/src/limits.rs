//! Defines the limits on a model's calls and the download progress callback.

use std::sync::Arc;
use std::time::Duration;

use crate::rate_limiter::RateLimiter;

/// A download progress callback. Receives the file name, downloaded bytes and total bytes.
pub type DownloadCallback = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;

/// The limits on a model's calls.
#[derive(Debug, Clone)]
pub struct Limits {
    /// The maximum tokens of prompt plus reply. If unset, it is inferred from the responses.
    pub context_window: Option<u64>,
    /// The maximum tokens of a reply, including reasoning. Doubled after a truncated reply.
    pub max_output_tokens: u64,
    /// The timeout of one attempt, from its start to the last byte of the response.
    pub timeout: Duration,
    /// The maximum number of retries after transient errors.
    pub retries: u32,
    /// The rate limiter that its calls pass through, if any.
    pub rate_limiter: Option<Arc<RateLimiter>>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            context_window: None,
            max_output_tokens: 8192,
            timeout: Duration::from_secs(300),
            retries: 4,
            rate_limiter: None,
        }
    }
}
