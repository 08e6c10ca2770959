//! Finds the runs of a stopped evaluation in the store, so that running it again resumes it.

use std::time::Duration;

use blackboard_core::{Event, Outcome, StopReason, Usage};
use blackboard_store::{Query, RunOwner};
use serde_json::json;

use crate::error::Error;
use crate::hash::{VERSION, hash_parts};
use crate::runs::store::Store;
use crate::runs::stored_run::Ledger;
use crate::runtime::fingerprint::{format_scope, hash_team};
use crate::runtime::start::RunContext;
use crate::team::Team;

/// The stored runs of one unfinished evaluation.
pub(super) struct EvalProgress {
    store: Store,
    key: String,
    /// Whether to ignore the runs of an earlier attempt.
    is_fresh: bool,
}

impl EvalProgress {
    /// Returns `None` if `team` has no store.
    pub fn new(team: &Team, name: &str) -> Option<Self> {
        let key = hash_parts(&["eval", name, &hash_team(team, None)]);
        Some(Self { store: team.store.clone()?, key, is_fresh: team.settings.is_fresh })
    }

    /// Returns the usage of earlier attempts, which counts against a total budget.
    pub async fn get_prior_usage(&self) -> Result<Usage, Error> {
        if self.is_fresh {
            self.mark_finished().await?;
        }
        Ok(self.store.0.get_batch_cost(self.key.clone()).await?)
    }

    /// Detaches the runs from the evaluation, so that running it again starts from the beginning.
    pub async fn mark_finished(&self) -> Result<(), Error> {
        Ok(self.store.0.finish_batch(self.key.clone()).await?)
    }

    /// Returns the stored outcome of the trial `trial_key` with its duration, or else resumes or
    /// starts its run.
    pub async fn solve_once(
        &self,
        mut context: RunContext,
        team: Team,
        problem: String,
        trial_key: &str,
    ) -> Result<(Outcome, Duration), Error> {
        let snapshot = context.get_or_capture_snapshot(&team, &[]).await?;
        let limits = json!([team.settings.rounds, team.settings.budget]).to_string();
        let team_key = hash_team(&team, snapshot.as_deref());
        let key = hash_parts(&[
            VERSION,
            &team_key,
            &limits,
            &format_scope(&team.scope),
            trial_key,
            &problem,
        ]);
        context.source_snapshot = snapshot;
        context.owner =
            RunOwner { request_key: Some(key.clone()), owner_key: Some(self.key.clone()) };
        let previous = self.store.0.list_runs(Query::ByRequestKey(key)).await?.pop();
        let Some(previous) = previous.filter(|summary| summary.owner == context.owner) else {
            return Ok((context.solve(team, problem).await?, Duration::ZERO));
        };
        let ledger = self.store.ledger(&previous.run.0).await?;
        let (outcome, duration) = (ledger.build_outcome(), measure_duration(&ledger));
        match outcome.stop {
            None | Some(StopReason::Cancelled) => {
                Ok((context.resume(ledger, &team).await?, duration))
            }
            Some(_) => Ok((outcome, duration)),
        }
    }
}

/// Returns the time for which the run has executed, without the pauses before it was resumed.
fn measure_duration(ledger: &Ledger) -> Duration {
    let steps = ledger.get_records().array_windows();
    let steps = steps.filter(|[_, next]| !matches!(next.event, Event::Resumed { .. }));
    steps.filter_map(|[previous, next]| next.at.duration_since(previous.at).ok()).sum()
}
