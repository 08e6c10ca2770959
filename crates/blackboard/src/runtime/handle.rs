//! Exposes a run in progress as a stream of records.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use blackboard_core::{Outcome, Record};
use blackboard_store::RecordStream;
use futures::future::{BoxFuture, MaybeDone, maybe_done};
use futures::{FutureExt, Stream};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio_util::sync::CancellationToken;

use super::start::RunContext;
use crate::error::Error;

type RunFuture = BoxFuture<'static, Result<Outcome, Error>>;

/// A started run: a [`Stream`] of its records, then an [`outcome`](Self::outcome).
///
/// It advances only while it is polled, and dropping it cancels every call in flight.
#[must_use = "a run does nothing unless it is polled"]
pub struct Run {
    future: MaybeDone<RunFuture>,
    records: UnboundedReceiver<Record>,
    cancel: CancellationToken,
    has_previews: Arc<AtomicBool>,
}

impl Run {
    pub(crate) fn new<F>(execute: impl FnOnce(RunContext) -> F) -> Self
    where
        F: Future<Output = Result<Outcome, Error>> + Send + 'static,
    {
        let (sender, records) = unbounded_channel();
        let has_previews = Arc::<AtomicBool>::default();
        let cancel = CancellationToken::new();
        let future = execute(RunContext {
            record_stream: Some(RecordStream { sender, has_previews: has_previews.clone() }),
            cancel: cancel.clone(),
            ..RunContext::default()
        });
        Self { future: maybe_done(future.boxed()), records, cancel, has_previews }
    }

    /// Yields the events of each round as they occur, and not when the round commits. Those of a
    /// round that is then cancelled or fails never reach the board.
    pub fn preview_rounds(self) -> Self {
        self.has_previews.store(true, Ordering::Relaxed);
        self
    }

    /// Returns the next record, or `None` once the run has ended.
    pub async fn next_record(&mut self) -> Option<Record> {
        futures::StreamExt::next(self).await
    }

    /// Cancels the current round. The outcome is then unsolved and contains the current board.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Executes the run to completion, discarding unread records.
    pub async fn outcome(self) -> Result<Outcome, Error> {
        drop(self.records);
        match self.future {
            MaybeDone::Future(future) => future.await,
            MaybeDone::Done(result) => result,
            MaybeDone::Gone => unreachable!("only this method takes the result"),
        }
    }
}

impl Stream for Run {
    type Item = Record;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Record>> {
        if self.records.is_empty() {
            let _ = self.future.poll_unpin(context);
        }
        self.records.poll_recv(context)
    }
}
