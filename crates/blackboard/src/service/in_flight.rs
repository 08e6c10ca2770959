//! Tracks the run of each request in flight, so that identical requests share it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use blackboard_core::RunId;
use parking_lot::Mutex;

/// The run of one request. It is locked while that run starts.
type Slot = tokio::sync::Mutex<Option<RunId>>;

#[derive(Default)]
pub(super) struct InFlightRequests(Mutex<HashMap<String, Weak<Slot>>>);

impl InFlightRequests {
    /// Returns the slot for `request_hash`, which exists for as long as it is referenced.
    pub fn get_slot(&self, request_hash: String) -> Arc<Slot> {
        let mut slots = self.0.lock();
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
        }
        let entry = slots.entry(request_hash).or_default();
        let slot = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&slot);
        slot
    }
}
