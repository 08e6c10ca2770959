//! Decides whether, and after how long, a failed call is retried.

use std::time::Duration;

use blackboard_core::FaultKind;

use crate::limits::Limits;

/// A longer `retry_after` is treated as an outage, and the call is not retried.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

/// An attempt that fails after this long counts as a timeout, of which a call may have two.
const MIN_SLOW_FAILURE: Duration = Duration::from_mins(5);

/// Exceeds the number of request parameters that a provider can reject.
const MAX_ADAPTATIONS: u32 = 12;

/// The retry counters of one call.
#[derive(Default)]
pub struct RetryState {
    retry_count: u32,
    timeout_count: u32,
    adaptation_count: u32,
}

impl RetryState {
    /// Counts a failed attempt and returns the delay before the next, or `None` to stop retrying.
    pub fn compute_delay(
        &mut self,
        kind: FaultKind,
        elapsed: Duration,
        limits: &Limits,
    ) -> Option<Duration> {
        let retry_after = match kind {
            FaultKind::Adapted => {
                self.adaptation_count += 1;
                return (self.adaptation_count <= MAX_ADAPTATIONS).then_some(Duration::ZERO);
            }
            FaultKind::Busy { retry_after } => retry_after,
            FaultKind::Broken => None,
            FaultKind::Fatal | FaultKind::Overflow { .. } | FaultKind::Rejected => return None,
        };
        self.retry_count += 1;
        self.timeout_count += u32::from(elapsed >= limits.timeout.min(MIN_SLOW_FAILURE));
        if self.retry_count > limits.retries
            || self.timeout_count > 1
            || retry_after > Some(MAX_RETRY_AFTER)
        {
            return None;
        }
        // Jitter prevents concurrent calls from retrying simultaneously.
        let backoff = Duration::from_millis(250 << self.retry_count.min(7));
        Some(match retry_after {
            Some(retry_after) => retry_after + backoff.mul_f64(fastrand::f64() / 4.0),
            None => backoff.mul_f64(0.5 + fastrand::f64() / 2.0),
        })
    }
}
