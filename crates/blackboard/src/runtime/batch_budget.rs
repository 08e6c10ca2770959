//! Tracks the token and cost budget shared by all runs of a batch.

use std::sync::{Arc, OnceLock};

use blackboard_core::budget::{Amount, Budget, CostEstimate};
use blackboard_core::{AbortReason, BadInput, Usage};

use super::budget::{BudgetTracker, Reservation};
use crate::team::Team;
use crate::team::resolved::check_prices;

const EXHAUSTED_HELP: &str = "raise the batch's total tokens or total cost, and run it again";

pub(crate) struct BatchBudget {
    pub budget_tracker: BudgetTracker,
    pub has_cost_limit: bool,
    /// The reason for the first denied reservation.
    exhaustion_reason: OnceLock<String>,
}

impl BatchBudget {
    /// Returns `None` if neither `total_tokens` nor `total_cost` is set.
    pub fn create(
        team: &Team,
        total_tokens: Option<u64>,
        total_cost: Option<f64>,
        prior_usage: Usage,
    ) -> Result<Option<Arc<Self>>, BadInput> {
        if let Some(cost) = total_cost {
            team.clone().max_cost(cost).settings.check()?;
            check_prices(team)?;
        }
        let tokens = total_tokens.unwrap_or(u64::MAX);
        let budget_tracker =
            BudgetTracker::new(Budget { tokens, cost_usd: total_cost, time: None });
        budget_tracker.charge_usage(prior_usage);
        let has_cost_limit = total_cost.is_some();
        let batch_budget =
            Self { budget_tracker, has_cost_limit, exhaustion_reason: OnceLock::new() };
        Ok((total_tokens.is_some() || has_cost_limit).then(|| Arc::new(batch_budget)))
    }

    /// Reserves `estimate`. A denial interrupts the run instead of ending it, so it can be resumed.
    pub async fn reserve(&self, estimate: &CostEstimate) -> Result<Reservation<'_>, AbortReason> {
        self.budget_tracker.reserve(estimate, Amount::default()).await.map_err(|reason| {
            let reason =
                self.exhaustion_reason.get_or_init(|| format!("for the whole batch, {reason}"));
            AbortReason::Failed(BadInput::new(reason, EXHAUSTED_HELP).to_string())
        })
    }

    /// Returns an error once a reservation has been denied, so that no further run starts.
    pub fn check_remaining(&self) -> Result<(), BadInput> {
        self.exhaustion_reason
            .get()
            .map_or(Ok(()), |reason| Err(BadInput::new(reason, EXHAUSTED_HELP)))
    }
}
