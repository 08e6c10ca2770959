//! Runs a service as a worker, which claims its teams' runs from the queue and executes them.

use std::sync::Arc;
use std::time::Duration;

use blackboard_core::{BadInput, Event, RunId, Status};
use blackboard_store::{ClaimedJob, Postgres, Queue, RecordWriter, StoreError};
use futures::future::{join_all, try_join_all};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{RunLimits, ServedTeam, Service};
use crate::error::Error;
use crate::runs::source_ref::describe_source_changes;
use crate::runs::stored_run::Ledger;
use crate::runtime::start::{ExecutionMode, RunContext};
use crate::task::spawn_abort_on_drop;

/// A run is marked as failed after this many attempts have ended in an error or a worker crash.
const MAX_FAILURES: usize = 5;
const CANCELLATION_POLL_INTERVAL: Duration = Duration::from_secs(1);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

impl Service {
    /// Executes runs from the queue until `shutdown` completes, then releases the unfinished jobs.
    /// Passes messages for the operator to `report`.
    pub async fn run_worker(
        &self,
        shutdown: impl Future<Output = ()>,
        report: impl Fn(String) + Sync,
    ) -> Result<(), Error> {
        self.store.check_queue()?;
        let store = self.store.0.as_postgres().ok_or(StoreError::NoQueue)?;
        let queues = try_join_all(
            self.served_teams.iter().map(|served_team| store.register_worker(&served_team.queue)),
        )
        .await?;
        let names: Vec<_> =
            self.served_teams.iter().map(|served_team| &*served_team.name).collect();
        report(format!("taking runs of {}", names.join(", ")));
        if let unserved_count @ 1.. = store.count_unserved_jobs().await? {
            report(format!(
                "{unserved_count} queued runs match no worker's team, models and sources"
            ));
        }
        let (message_sender, mut message_receiver) = mpsc::unbounded_channel();
        let consumers = (self.served_teams.iter().zip(&queues)).map(|(served_team, queue)| {
            self.consume_queue(served_team, queue, message_sender.clone())
        });
        let report_messages = async {
            while let Some(message) = message_receiver.recv().await {
                report(message);
            }
        };
        tokio::select! {
            _ = join_all(consumers) => {}
            () = self.poll_cancellations(store) => {}
            () = report_messages => {}
            () = shutdown => {}
        }
        let release =
            timeout(RELEASE_TIMEOUT, try_join_all(queues.iter().map(Queue::release_jobs)));
        if !matches!(release.await, Ok(Ok(_))) {
            report("failed to release runs; they are requeued once the heartbeat expires".into());
        }
        Ok(())
    }

    /// Cancels each active run that a user has cancelled through the store.
    async fn poll_cancellations(&self, store: &Postgres) {
        loop {
            sleep(CANCELLATION_POLL_INTERVAL).await;
            let runs: Vec<_> = self.active_runs.lock().keys().map(|run| run.0.clone()).collect();
            let cancelled_runs = store.filter_cancelled_runs(&runs).await;
            if let Err(error) = &cancelled_runs {
                tracing::warn!(%error, "query for cancelled runs failed");
            }
            for run in cancelled_runs.into_iter().flatten() {
                if let Some(token) = self.active_runs.lock().get(&RunId(run)) {
                    token.cancel();
                }
            }
        }
    }

    async fn consume_queue(
        &self,
        served_team: &ServedTeam,
        queue: &Queue,
        message_sender: UnboundedSender<String>,
    ) {
        let semaphores = [served_team.queue_permits.clone(), self.run_permits.clone()];
        let (service, served_team) = (self.clone(), served_team.clone());
        let execute_job = move |job: ClaimedJob, permits| {
            let attempt =
                spawn_abort_on_drop(service.clone().attempt_job(served_team.clone(), job.clone()));
            let message_sender = message_sender.clone();
            async move {
                let result = attempt.await;
                if let Err(error) = &result {
                    let _ = message_sender.send(format!(
                        "run {}, attempt {}: {error}",
                        job.run,
                        job.failure_count + 1
                    ));
                    // Holding the permits during the backoff throttles a worker that fails every job.
                    sleep(Duration::from_secs(1 << job.failure_count.min(MAX_FAILURES))).await;
                }
                drop(permits);
                result
            }
        };
        queue.run_worker(move || acquire_free_permits(&semaphores), execute_job).await;
    }

    async fn attempt_job(self, served_team: ServedTeam, job: ClaimedJob) -> Result<(), String> {
        let ledger = match self.store.ledger(&job.run.0).await {
            Ok(ledger) if ledger.summary.status == Status::Running => ledger,
            // The run was deleted, or it ended without its job being completed.
            Ok(_) | Err(Error::RunNotFound { .. }) => return Ok(()),
            Err(error) if job.failure_count > MAX_FAILURES => {
                tracing::warn!(%error, "dropping a job whose run cannot be loaded");
                return Ok(());
            }
            Err(error) => return Err(error.to_string()),
        };
        let is_last_attempt = job.failure_count + 1 >= MAX_FAILURES;
        let result = match job.failure_count < MAX_FAILURES {
            true => Box::pin(self.execute_job(&served_team, ledger, &job))
                .await
                .map_err(|error| error.to_string()),
            false => Err("every worker that claimed the job exited".to_owned()),
        };
        self.active_runs.lock().remove(&job.run);
        match result {
            Ok(()) => Ok(()),
            Err(error) if !is_last_attempt => Err(error),
            Err(error) => {
                self.mark_run_failed(&job, &error).await.map_err(|error| error.to_string())
            }
        }
    }

    async fn execute_job(
        &self,
        served_team: &ServedTeam,
        ledger: Ledger,
        job: &ClaimedJob,
    ) -> Result<(), Error> {
        let team = served_team.restore_team(&ledger, RunLimits::default())?;
        let snapshot = served_team.source_cache.get_or_load_snapshot(&team).await?;
        let recorded_refs = ledger.get_config().map(|config| config.sources).unwrap_or_default();
        if let Some(change) = describe_source_changes(
            &recorded_refs,
            snapshot.as_ref().map_or(&[], |snapshot| &snapshot.source_refs),
        )
        .first()
        {
            let cause = format!("the worker refuses it, because {change}");
            return Err(
                BadInput::new(cause, "give servers and workers the same fixed files").into()
            );
        }
        let cancel = CancellationToken::new();
        self.active_runs.lock().insert(job.run.clone(), cancel.clone());
        let mode = ExecutionMode::Worker { job_id: job.id.clone() };
        RunContext { source_snapshot: snapshot, cancel, mode, ..RunContext::default() }
            .resume(ledger, &team)
            .await
            .map(drop)
    }

    /// Ends the run of `job` as interrupted with `error`. The run can be resumed.
    async fn mark_run_failed(&self, job: &ClaimedJob, error: &str) -> Result<(), Error> {
        let summary = self.store.ledger(&job.run.0).await?.summary;
        if summary.status != Status::Running {
            return Ok(());
        }
        let error = Some(format!("the job failed after {MAX_FAILURES} attempts: {error}"));
        let round = summary.rounds;
        let usage = summary.usage;
        let writer = RecordWriter::new(summary, Some(self.store.0.clone()), None);
        let writer = writer.acquire(Some(job.id.clone())).await?;
        writer
            .push(round, [Event::Ended { status: Status::Interrupted, stop: None, error, usage }]);
        Ok(writer.flush().await?)
    }
}

/// Acquires a pair of team and service permits for each job that may start now.
fn acquire_free_permits([team, service]: &[Arc<Semaphore>; 2]) -> Vec<[OwnedSemaphorePermit; 2]> {
    let try_acquire = |semaphore: &Arc<Semaphore>| semaphore.clone().try_acquire_owned().ok();
    std::iter::from_fn(|| Some([try_acquire(team)?, try_acquire(service)?])).collect()
}
