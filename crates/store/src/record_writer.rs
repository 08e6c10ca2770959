//! Sends a run's records to the stream immediately and to the store at the next flush.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use blackboard_core::{Event, EventCategory, Record, RunId, UserCommand};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, ready};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use crate::backend::{Append, Lease, RunStore};
use crate::error::StoreError;
use crate::hash_chain::Row;
use crate::inbox::Inbox;
use crate::notifier::notify_subscribers;
use crate::summary::Summary;

/// A write that resolves to the inbox. A failed write leaves a gap in the hash chain, so no other
/// write may follow it.
type SharedWrite = Shared<BoxFuture<'static, Result<String, StoreError>>>;

type Observer = Box<dyn FnMut(&Record) + Send>;

/// The channel on which a run's records are sent as they are pushed.
#[derive(Clone)]
pub struct RecordStream {
    /// The sending end.
    pub sender: UnboundedSender<Record>,
    /// Whether a round's events are sent as they occur, instead of when the round commits.
    pub has_previews: Arc<AtomicBool>,
}

/// The buffered writer of one run's records. Dropping it releases the run's lease.
pub struct RecordWriter {
    stream: Option<RecordStream>,
    store: Option<Arc<dyn RunStore>>,
    lease: Lease,
    buffer: Mutex<WriteBuffer>,
    /// The latest write. Any caller that awaits it drives it, so dropping a `flush` future loses no
    /// records.
    last_write: Mutex<SharedWrite>,
}

struct WriteBuffer {
    summary: Summary,
    rows: Vec<Row>,
    inbox: Inbox,
    observer: Option<Observer>,
    /// When the latest write started.
    last_write_time: Instant,
    /// Whether the last buffered record is `Event::Ended`.
    is_ended: bool,
    notices: Vec<String>,
    /// The number of events of the open round that have been streamed.
    preview_count: usize,
}

impl RecordWriter {
    /// Creates a writer that continues from `summary`.
    pub fn new(
        summary: Summary,
        store: Option<Arc<dyn RunStore>>,
        stream: Option<RecordStream>,
    ) -> Self {
        let lease = Lease::new(summary.run.clone());
        let last_write = Mutex::new(ready(Ok(summary.inbox.clone())).boxed().shared());
        let buffer = Mutex::new(WriteBuffer {
            summary,
            rows: Vec::new(),
            inbox: Inbox::default(),
            observer: None,
            last_write_time: Instant::now(),
            is_ended: false,
            notices: Vec::new(),
            preview_count: 0,
        });
        Self { stream, store, lease, buffer, last_write }
    }

    /// Acquires the lease on a stored run. A worker passes the `job_id` that it claimed.
    pub async fn acquire(mut self, job_id: Option<String>) -> Result<Self, StoreError> {
        self.lease.job_id = job_id;
        let record_count = self.buffer.lock().summary.head.record_count;
        if let Some(store) = &self.store {
            store.acquire(&self.lease, record_count).await?;
        }
        Ok(self)
    }

    /// Releases the lease and adds the run to `queue`. All records must already be flushed.
    pub async fn enqueue(mut self, queue: &str) -> Result<(), StoreError> {
        let store = self.store.clone().ok_or(StoreError::NoQueue)?;
        store.as_job_queue().ok_or(StoreError::NoQueue)?.enqueue(&self.lease, queue).await?;
        self.store = None;
        Ok(())
    }

    /// Returns whether the last write is old enough that another worker may have claimed the run.
    pub fn lease_may_have_expired(&self) -> bool {
        self.lease.job_id.is_some()
            && self.buffer.lock().last_write_time.elapsed() > Duration::from_secs(5)
    }

    /// Returns the run id.
    pub fn get_run_id(&self) -> &RunId {
        &self.lease.run
    }

    /// Calls `observer` with each record that is pushed from now on.
    pub fn observe(&self, observer: Observer) {
        self.buffer.lock().observer = Some(observer);
    }

    /// Returns whether the inbox contained a cancellation at the last flush.
    pub fn is_cancelled(&self) -> bool {
        self.buffer.lock().inbox.has_cancellation()
    }

    /// Takes the pending hints and retractions. The next flush removes them from the store, so it
    /// must include the records that result from them.
    pub fn take_user_commands(&self) -> Vec<UserCommand> {
        self.buffer.lock().inbox.take_commands()
    }

    /// Records `events` for `round`. They are always flushed together.
    pub fn push(&self, round: u32, events: impl IntoIterator<Item = Event>) {
        let mut buffer = self.buffer.lock();
        for event in events {
            if let Event::Noticed { notice } = &event {
                buffer.notices.push(notice.clone());
            }
            let record = Record::new(round, SystemTime::now(), event);
            if let Some(observer) = &mut buffer.observer {
                observer(&record);
            }
            if self.store.is_some() {
                buffer.add_record(&record);
            }
            if buffer.preview_count > 0 && record.event.get_category() == EventCategory::Round {
                buffer.preview_count -= 1;
            } else if let Some(stream) = &self.stream {
                let _ = stream.sender.send(record);
            }
        }
    }

    /// Streams the new ones among the uncommitted `events` of `round`, if the stream has previews.
    pub fn preview_events(&self, round: u32, events: &[Event]) {
        let Some(stream) = self.stream.as_ref().filter(|stream| stream.has_previews.load(Relaxed))
        else {
            return;
        };
        let preview_count = &mut self.buffer.lock().preview_count;
        let round_events =
            events.iter().filter(|event| event.get_category() == EventCategory::Round);
        for event in round_events.skip(*preview_count) {
            let _ = stream.sender.send(Record::new(round, SystemTime::now(), event.clone()));
            *preview_count += 1;
        }
    }

    /// Takes the pushed notices, which the outcome lists as warnings.
    pub fn take_warnings(&self) -> Vec<String> {
        take(&mut self.buffer.lock().notices)
    }

    /// Buffers a `record` copied from another run, without streaming it.
    pub fn copy_record(&self, record: &Record) {
        self.buffer.lock().add_record(record);
    }

    /// Waits until all pushed records are durable and the stream's receiver has been able to run.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let Some(store) = &self.store else {
            if self.stream.is_some() {
                tokio::task::yield_now().await;
            }
            return Ok(());
        };
        loop {
            let previous_write = self.last_write.lock().clone();
            let inbox = previous_write.clone().await?;
            let mut last_write = self.last_write.lock();
            if !last_write.ptr_eq(&previous_write) {
                continue;
            }
            let WriteBuffer { summary, rows, inbox: cached_inbox, last_write_time, .. } =
                &mut *self.buffer.lock();
            if cached_inbox.consumed_chars == 0 {
                cached_inbox.lines = inbox;
            }
            if rows.is_empty() {
                return Ok(());
            }
            *last_write_time = Instant::now();
            let append = Append {
                rows: take(rows),
                summary: summary.clone(),
                consumed_chars: take(&mut cached_inbox.consumed_chars),
            };
            let store = store.clone();
            let lease = self.lease.clone();
            let write = async move { store.append(&lease, append).await };
            let run = self.get_run_id().clone();
            *last_write = write.inspect(move |_| notify_subscribers(&run)).boxed().shared();
        }
    }
}

impl WriteBuffer {
    fn add_record(&mut self, record: &Record) {
        self.is_ended = matches!(record.event, Event::Ended { .. });
        self.summary.apply_record(record);
        self.rows.push(self.summary.head.append_record(record.to_json()));
    }
}

impl Drop for RecordWriter {
    fn drop(&mut self) {
        // The write that ends a run also releases its lease.
        let has_ended = self.buffer.lock().is_ended
            && self.last_write.lock().clone().now_or_never().is_some_and(|result| result.is_ok());
        if let Some(store) = self.store.as_ref().filter(|_| !has_ended) {
            store.release(&self.lease);
        }
    }
}
