//! Enforces the concurrency and rate limits that all calls to one provider share.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::expiring::Expiring;

static LIMITERS: LazyLock<Mutex<HashMap<String, Arc<RateLimiter>>>> = LazyLock::new(Mutex::default);

/// A FIFO queue for model calls, shared by every run in the process.
#[derive(Debug)]
pub struct RateLimiter {
    permits: Semaphore,
    limits: Mutex<RateLimits>,
    is_serial: Expiring<bool>,
    /// Held during each call while `is_serial`.
    serial_lock: tokio::sync::Mutex<()>,
    last_start: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Debug)]
struct RateLimits {
    concurrency: usize,
    /// The number of permits in the semaphore, which exceeds `concurrency` after a reduction.
    permit_count: usize,
    min_interval: Duration,
}

impl RateLimiter {
    /// Returns the process-wide limiter for `provider`. `concurrency` applies only if it is new.
    pub fn get_shared(provider: &str, concurrency: NonZeroU32) -> Arc<Self> {
        let concurrency = concurrency.get() as usize;
        let limits = Mutex::new(RateLimits {
            concurrency,
            permit_count: concurrency,
            min_interval: Duration::ZERO,
        });
        let limiter = Self {
            permits: Semaphore::new(concurrency),
            limits,
            is_serial: Expiring::new(false),
            serial_lock: Default::default(),
            last_start: Default::default(),
        };
        let mut limiters = LIMITERS.lock();
        limiters.entry(provider.to_owned()).or_insert(Arc::new(limiter)).clone()
    }

    /// Sets the maximum number of concurrent calls. Permits that are in use are not revoked.
    pub fn set_concurrency(&self, concurrency: NonZeroU32) {
        let mut limits = self.limits.lock();
        limits.concurrency = concurrency.get() as usize;
        self.permits.add_permits(limits.concurrency.saturating_sub(limits.permit_count));
        limits.permit_count = limits.permit_count.max(limits.concurrency);
    }

    /// Temporarily allows only one call at a time.
    pub(crate) fn serialize_calls(&self) {
        self.is_serial.update_value(|is_serial| *is_serial = true);
    }

    /// Limits calls to `rate` per minute, with evenly spaced start times.
    pub fn set_requests_per_minute(&self, rate: NonZeroU32) {
        self.limits.lock().min_interval = Duration::from_secs(60) / rate.get();
    }

    /// Waits for a concurrency permit, then for `min_interval` since the previous call's start.
    pub async fn acquire_permit(&self) -> Option<impl Sized> {
        let permit = loop {
            let permit = self.permits.acquire().await.ok()?;
            let mut limits = self.limits.lock();
            if limits.permit_count <= limits.concurrency {
                break permit;
            }
            permit.forget();
            limits.permit_count -= 1;
        };
        let serial_guard =
            OptionFuture::from(self.is_serial.get_value().then(|| self.serial_lock.lock())).await;
        let min_interval = self.limits.lock().min_interval;
        if !min_interval.is_zero() {
            let mut last_start = self.last_start.lock().await;
            if let Some(previous_start) = *last_start {
                tokio::time::sleep_until(previous_start + min_interval).await;
            }
            *last_start = Some(Instant::now());
        }
        Some((permit, serial_guard))
    }
}
