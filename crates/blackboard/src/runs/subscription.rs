//! Streams a run's records as they are stored. A subscriber holds only a sequence number, so a
//! stalled subscriber buffers nothing and misses no record.

use std::pin::pin;

use blackboard_core::{Outcome, RunId, Status};
use blackboard_store::{Row, StoreError, get_notifier};
use futures::future::select;
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::store::Store;
use crate::error::Error;

impl Store {
    /// Streams each record after `after_sequence` as `(sequence number, stored JSON)`, until the
    /// run ends or its writer exits. The writer may be in another process.
    pub fn subscribe_to_records(
        &self,
        run: RunId,
        after_sequence: u32,
    ) -> impl Stream<Item = Result<(u32, String), StoreError>> + Send + use<> {
        let store = self.clone();
        let batches = stream::try_unfold(Some(after_sequence), move |after_sequence| {
            let (store, run) = (store.clone(), run.clone());
            async move {
                let Some(after_sequence) = after_sequence else { return Ok(None) };
                let (rows, is_running) = store.wait_for_rows(&run, after_sequence).await?;
                let next_sequence = rows.last().filter(|_| is_running).map(|row| row.seq);
                let decode_row =
                    |row: Row| Ok((row.seq, String::from_utf8_lossy(&row.json).into_owned()));
                Ok::<_, StoreError>(Some((stream::iter(rows).map(decode_row), next_sequence)))
            }
        });
        batches.try_flatten()
    }

    /// Waits until `run` ends or its writer exits, and returns its outcome.
    pub async fn wait_for_outcome(&self, run: &RunId) -> Result<Outcome, Error> {
        self.wait_for_rows(run, u32::MAX).await?;
        Ok(self.ledger(&run.0).await?.build_outcome())
    }

    async fn wait_for_rows(
        &self,
        run: &RunId,
        after_sequence: u32,
    ) -> Result<(Vec<Row>, bool), StoreError> {
        loop {
            let notified = get_notifier(run).notified();
            let (summary, rows) = self.0.read_run(run, after_sequence).await?;
            if !rows.is_empty() || summary.status != Status::Running {
                return Ok((rows, summary.status == Status::Running));
            }
            select(pin!(notified), self.0.wait_for_change(run, after_sequence)).await;
        }
    }
}
