//! Wakes this process's subscribers to a run when its records are stored.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use blackboard_core::RunId;
use tokio::sync::Notify;

/// Notifiers sharded by the hash of the run id. A collision causes a spurious wakeup and one extra
/// query.
static NOTIFIERS: [Notify; 4096] = [const { Notify::const_new() }; _];

/// Returns the notifier that is signalled when this process stores records of `run`.
pub fn get_notifier(run: &RunId) -> &'static Notify {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(run);
    &NOTIFIERS[hash as usize % NOTIFIERS.len()]
}

/// Wakes this process's subscribers to `run`.
pub fn notify_subscribers(run: &RunId) {
    get_notifier(run).notify_waiters();
}
