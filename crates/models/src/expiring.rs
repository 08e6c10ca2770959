//! Holds a value that is inferred from a server's errors, and discards it after a while.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const LIFETIME: Duration = Duration::from_mins(10);

/// A value that reverts to `initial` `LIFETIME` after its last change, so that one error cannot
/// degrade a model for the life of the process.
#[derive(Debug)]
pub(crate) struct Expiring<T> {
    initial: T,
    changed: Mutex<Option<(T, Instant)>>,
}

impl<T: Clone + PartialEq> Expiring<T> {
    pub fn new(initial: T) -> Self {
        Self { initial, changed: Mutex::new(None) }
    }

    pub fn get_value(&self) -> T {
        self.update_value(|value| value.clone())
    }

    /// Calls `update` with the current value, and stores the value if `update` changed it.
    pub fn update_value<R>(&self, update: impl FnOnce(&mut T) -> R) -> R {
        let mut changed = self.changed.lock();
        changed.take_if(|(_, change_time)| change_time.elapsed() >= LIFETIME);
        let current = changed.as_ref().map_or(&self.initial, |(value, _)| value);
        let mut value = current.clone();
        let result = update(&mut value);
        if value != *current {
            *changed = Some((value, Instant::now()));
        }
        result
    }

    pub fn reset_value(&self) {
        *self.changed.lock() = None;
    }
}
