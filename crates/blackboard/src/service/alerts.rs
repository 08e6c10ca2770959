//! Diagnoses each alert group once, under an hourly budget, and tracks the undelivered results.

use std::collections::BTreeSet;
use std::time::Duration;

use blackboard_core::budget::Budget;
use blackboard_core::{BadInput, Mode, RunId, Status};
use blackboard_sources::{Window, parse_time_argument};
use blackboard_store::{StoreError, Summary};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Accepted, ServedTeam, Service, ServiceError};
use crate::collectors::Alert;
use crate::hash::hash_parts;
use crate::runtime::start::RunContext;
use crate::team::Team;
use crate::text::DIAGNOSIS_PROBLEM;

pub(super) const MAX_CONCURRENT_COLLECTIONS: usize = 4;
/// The tag of a run that counts against the hourly budget, and of one that awaits delivery.
const BUDGET_TAG: &str = "alert-budget";
const DELIVERY_TAG: &str = "alert-delivery";
/// The tag that links the start time of an alert to the run of its group.
const GROUP_TAG: &str = "alert-group";
const BUDGET_PERIOD: Duration = Duration::from_hours(1);
/// One run may use this fraction of the hourly budget.
const RUNS_PER_BUDGET: u64 = 4;
/// The data before an alert is its baseline, and has the changes that preceded it.
const LOOKBACK_SECONDS: i64 = 3600;
const MAX_DESCRIBED_ALERT_COUNT: usize = 5;
const MAX_ALERT_COUNT: usize = 1000;

/// The body of Alertmanager's webhook, in version 4.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AlertGroup {
    /// Identifies the group.
    pub group_key: String,
    /// The firing and the recently resolved alerts.
    pub alerts: Vec<Alert>,
}

/// How a service handles alerts.
#[derive(Debug, Clone, Copy)]
pub struct AlertPolicy {
    /// The maximum tokens of all diagnoses that start within an hour. Further ones use no model.
    pub hourly_tokens: u64,
    /// Their maximum cost, in US dollars.
    pub hourly_cost: Option<f64>,
    /// Whether each run is listed as undelivered until [`Service::mark_delivered`].
    pub tracks_delivery: bool,
}

impl Service {
    /// Starts the diagnosis of `group`. Returns `None` if no alert is firing, and `reused` if the
    /// group already has a run. A group that fires again after it was resolved gets a new run.
    pub async fn diagnose_alerts(
        &self,
        group: AlertGroup,
        team_name: Option<&str>,
        policy: AlertPolicy,
    ) -> Result<Option<Accepted>, ServiceError> {
        let served_team = self.find_served_team(team_name)?;
        let firing = group.alerts.iter().filter(|alert| alert.is_firing());
        let starts = firing
            .map(|alert| parse_time_argument(&alert.starts_at))
            .collect::<Result<Vec<_>, _>>();
        let to_error = |error: blackboard_sources::Error| {
            BadInput::new(error.to_string(), "correct `startsAt`")
        };
        let starts = starts.map_err(to_error).map_err(ServiceError::Invalid)?;
        let Some(&onset) = starts.iter().min() else { return Ok(None) };
        let build_key = |start: &i64| {
            hash_parts(&["alert", &served_team.name, &group.group_key, &start.to_string()])
        };

        // Repeats wait here, so that only the first collects the sources.
        let slot = self.in_flight_requests.get_slot(hash_parts(&["alert", &group.group_key]));
        let _guard = slot.lock().await;
        let run = self
            .assign_alert_run(build_key(&onset), starts.iter().map(build_key).collect())
            .await?;
        if self.find_summary(&run).await?.is_some() {
            return Ok(Some(Accepted { run, reused: true }));
        }
        let _permit = self.alert_permits.acquire().await;
        if policy.tracks_delivery {
            self.store.0.add_tag(DELIVERY_TAG, run.0.clone(), run.clone()).await?;
        }
        let team = attach_alerts(served_team.team.clone(), &group, onset)
            .map_err(ServiceError::Invalid)?;
        let start = |team| self.start_alert_run(served_team, &run, team, describe_alerts(&group));
        let warning = match self.reserve_alert_budget(&run, &team, policy).await? {
            Some(funded_team) => match start(funded_team).await {
                // An alert is worth the analyzers' answer even if the model cannot be used.
                Err(error) => format!("no model was used: {error}"),
                accepted => return accepted.map(Some),
            },
            None if team.needs_model() => {
                "no model was used, because the hourly budget for alerts is spent".to_owned()
            }
            None => return start(team).await.map(Some),
        };
        self.store.0.delete_tags(BUDGET_TAG, run.0.clone()).await?;
        start(remove_models(team, warning).map_err(ServiceError::Invalid)?).await.map(Some)
    }

    /// Returns the run id of the group whose earliest alert has `first_key`, and assigns all `keys`
    /// to it. The group then keeps its run when that alert resolves while a later one still fires.
    async fn assign_alert_run(
        &self,
        first_key: String,
        mut keys: BTreeSet<String>,
    ) -> Result<RunId, StoreError> {
        let tag = self.store.0.list_tags(GROUP_TAG, Some(first_key.clone())).await?.pop();
        let run = tag.map_or(RunId(first_key), |tag| tag.run);
        for tag in self.store.0.list_tags(GROUP_TAG, Some(run.0.clone())).await? {
            keys.remove(&tag.key);
        }
        for key in keys.into_iter().take(MAX_ALERT_COUNT) {
            self.store.0.add_tag(GROUP_TAG, key, run.clone()).await?;
        }
        Ok(run)
    }

    async fn start_alert_run(
        &self,
        served_team: &ServedTeam,
        run: &RunId,
        team: Team,
        problem: String,
    ) -> Result<Accepted, ServiceError> {
        let idempotency = Some((run.clone(), run.0.clone()));
        let execute = |context: RunContext| context.solve(team, problem);
        match self.spawn_run(served_team, idempotency, true, execute).await {
            // Another server that shares the store started it first.
            Err(_) if self.find_summary(run).await?.is_some() => {
                Ok(Accepted { run: run.clone(), reused: true })
            }
            result => result,
        }
    }

    /// Returns `team` with its share of the hourly budget, or `None` if it needs or gets no share.
    /// An unfinished run counts with its whole share. The tags make this survive a restart.
    async fn reserve_alert_budget(
        &self,
        run: &RunId,
        team: &Team,
        policy: AlertPolicy,
    ) -> Result<Option<Team>, StoreError> {
        let share = team.settings.budget.limit_to(&Budget {
            tokens: policy.hourly_tokens / RUNS_PER_BUDGET,
            cost_usd: policy.hourly_cost.map(|cost| cost / RUNS_PER_BUDGET as f64),
            time: None,
        });
        let _guard = self.alert_budget_lock.lock().await;
        let (mut tokens, mut cost_usd) = (share.tokens, share.cost_usd.unwrap_or(0.0));
        for tag in self.store.0.list_tags(BUDGET_TAG, None).await? {
            if tag.run == *run || tag.created.elapsed().is_ok_and(|age| age > BUDGET_PERIOD) {
                self.store.0.delete_tags(BUDGET_TAG, tag.key).await?;
                continue;
            }
            let has_ended =
                |summary: &Summary| matches!(summary.status, Status::Solved | Status::Unsolved);
            let usage =
                self.find_summary(&tag.run).await?.filter(has_ended).map(|summary| summary.usage);
            tokens += usage.map_or(share.tokens, |usage| usage.tokens());
            cost_usd += usage.map_or(share.cost_usd, |usage| usage.cost_usd).unwrap_or(0.0);
        }
        if !team.needs_model()
            || tokens > policy.hourly_tokens
            || policy.hourly_cost.is_some_and(|limit| cost_usd > limit + 1e-9)
        {
            return Ok(None);
        }
        self.store.0.add_tag(BUDGET_TAG, run.0.clone(), run.clone()).await?;
        let mut team = team.clone();
        team.settings.budget = share;
        Ok(Some(team))
    }

    /// Lists the alerts' runs whose result has not been delivered.
    pub async fn list_undelivered_runs(&self) -> Result<Vec<RunId>, StoreError> {
        let mut runs = Vec::new();
        for tag in self.store.0.list_tags(DELIVERY_TAG, None).await? {
            // Without a run, the alert was never accepted, so Alertmanager sends it again.
            runs.extend(self.find_summary(&tag.run).await?.map(|summary| summary.run));
        }
        Ok(runs)
    }

    /// Records that the result of `run` was delivered.
    pub async fn mark_delivered(&self, run: &RunId) -> Result<(), StoreError> {
        self.store.0.delete_tags(DELIVERY_TAG, run.0.clone()).await
    }
}

/// Adds the firing alerts as a source, and takes the time range from them. An alert fires minutes
/// after its incident begins, so the analyzers use its time only if they detect no onset.
fn attach_alerts(team: Team, group: &AlertGroup, onset: i64) -> Result<Team, BadInput> {
    let mut team = team.narrow_window(None, None)?.fresh(true);
    team.scope.onset = None;
    let firing = group.alerts.iter().filter(|alert| alert.is_firing()).take(MAX_ALERT_COUNT);
    let rows: String = firing.map(|alert| format!("{}\n", alert.to_row())).collect();
    team.uploads.push(("alertmanager/alerts.jsonl".to_owned(), rows.into_bytes().into()));
    let since = Some(onset - LOOKBACK_SECONDS);
    let window = team.settings.reading.window.intersect(Window { since, until: None });
    team.window(window).for_diagnosis()
}

/// Returns the analyzers, with the data of `team`.
fn remove_models(team: Team, warning: String) -> Result<Team, BadInput> {
    let mut analyzers = Team::analyzers();
    analyzers.sources = team.list_source_paths().cloned().collect();
    analyzers.warnings.push(warning);
    let Team { uploads, scope, settings, store, .. } = team;
    Team { uploads, scope, settings, store, ..analyzers }.mode(Mode::Witness).for_diagnosis()
}

fn describe_alerts(group: &AlertGroup) -> String {
    let describe = |alert: &Alert| {
        let row = alert.to_row();
        let [name, service, summary] =
            ["alertname", "service", "summary"].map(|key| row[key].as_str().unwrap_or(""));
        let service = if service.is_empty() { String::new() } else { format!(" on {service}") };
        format!("{name:.200} is firing{service:.200}. {summary:.500}").trim_end().to_owned() + "\n"
    };
    let firing = group.alerts.iter().filter(|alert| alert.is_firing());
    firing.take(MAX_DESCRIBED_ALERT_COUNT).map(describe).collect::<String>() + DIAGNOSIS_PROBLEM
}
