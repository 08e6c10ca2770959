//! Tracks the token, cost and time budget of a run or a batch, with a reservation for each call.

use std::time::Duration;

use blackboard_core::budget::{Amount, Budget, BudgetState, CostEstimate, Decision};
use blackboard_core::{BadInput, Usage};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Minimum output tokens reserved for the critic's final verdict.
const MIN_FINAL_VERDICT_OUTPUT_TOKENS: u64 = 512;
/// Minimum tokens that a round's entries are expected to add to the final verdict's prompt.
const MIN_PROMPT_GROWTH_TOKENS: u64 = 400;

/// Measures the time that a run spends on its sources before its first round.
#[derive(Default)]
pub(crate) struct ReadingTimer(Mutex<Duration>);

impl ReadingTimer {
    pub fn get_elapsed(&self) -> Duration {
        *self.0.lock()
    }

    /// Awaits `step` for as long as is left of `time_limit`.
    pub async fn limit_time<T>(
        &self,
        time_limit: Option<Duration>,
        step: impl Future<Output = T>,
    ) -> Result<T, BadInput> {
        let Some(time_limit) = time_limit else { return Ok(step.await) };
        let start_time = Instant::now();
        let result =
            tokio::time::timeout(time_limit.saturating_sub(self.get_elapsed()), step).await;
        *self.0.lock() += start_time.elapsed();
        result.map_err(|_| {
            let cause = format!(
                "reading the sources takes over the limit of {}",
                humantime::format_duration(time_limit)
            );
            BadInput::new(cause, "raise `timeout`, or name fewer sources")
                .with_settings(&["timeout"])
        })
    }
}

pub(crate) struct BudgetTracker {
    budget: Budget,
    start_time: Instant,
    state: Mutex<BudgetTrackerState>,
    settled: Notify,
}

struct BudgetTrackerState {
    budget_state: BudgetState,
    max_reply_tokens: u64,
    max_call_duration: Option<Duration>,
    /// The usage charged for the most recently cancelled call.
    last_cancellation_usage: Usage,
}

impl BudgetTracker {
    pub fn new(budget: Budget) -> Self {
        let state = BudgetTrackerState {
            budget_state: BudgetState::new(budget),
            max_reply_tokens: 0,
            max_call_duration: None,
            last_cancellation_usage: Usage::NOTHING,
        };
        Self {
            budget,
            start_time: Instant::now(),
            state: Mutex::new(state),
            settled: Notify::new(),
        }
    }

    /// Counts `elapsed` against the time limit.
    pub fn with_elapsed(self, elapsed: Duration) -> Self {
        Self { start_time: self.start_time - elapsed, ..self }
    }

    /// Charges `usage` that has no reservation, such as the usage of a run before it was resumed.
    pub fn charge_usage(&self, usage: Usage) {
        self.state.lock().budget_state.charge(usage);
    }

    /// Calls `drop_call` and returns the usage that this charged: zero unless the call was in
    /// flight.
    pub fn cancel_and_charge(&self, drop_call: impl FnOnce()) -> Usage {
        self.state.lock().last_cancellation_usage = Usage::NOTHING;
        drop_call();
        self.state.lock().last_cancellation_usage
    }

    pub fn has_headroom_for(&self, amount: Amount) -> bool {
        self.state.lock().budget_state.leaves_half_after(amount)
    }

    pub fn get_usage(&self) -> Usage {
        self.state.lock().budget_state.get_spent()
    }

    /// Returns the tokens to reserve for the final verdict: `(additional prompt, output)`.
    pub fn get_final_verdict_reserve(&self) -> (u64, u64) {
        let max_reply_tokens = self.state.lock().max_reply_tokens;
        (
            MIN_PROMPT_GROWTH_TOKENS,
            MIN_FINAL_VERDICT_OUTPUT_TOKENS
                .max(max_reply_tokens.saturating_add(max_reply_tokens / 2)),
        )
    }

    /// Awaits `call` until the run's deadline, minus the time for the final verdict if
    /// `reserves_for_verdict` is set.
    pub async fn run_with_deadline<T>(
        &self,
        reserves_for_verdict: bool,
        call: impl Future<Output = T>,
    ) -> Result<T, String> {
        let Some(time_limit) = self.budget.time else { return Ok(call.await) };
        let verdict_time = self
            .state
            .lock()
            .max_call_duration
            .map_or(time_limit / 4, |duration| duration.mul_f64(1.5).min(time_limit / 2));
        let timeout = if reserves_for_verdict { time_limit - verdict_time } else { time_limit };
        let format_timeout_error = || {
            format!(
                "the limit of {} cannot cover another call",
                humantime::format_duration(time_limit)
            )
        };
        let remaining =
            timeout.checked_sub(self.start_time.elapsed()).filter(|remaining| !remaining.is_zero());
        tokio::time::timeout(remaining.ok_or_else(format_timeout_error)?, call)
            .await
            .map_err(|_| format_timeout_error())
    }

    /// Waits until the budget covers `estimate` plus `verdict_reserve`. The error names the limit
    /// that can never cover it.
    pub async fn reserve(
        &self,
        estimate: &CostEstimate,
        verdict_reserve: Amount,
    ) -> Result<Reservation<'_>, String> {
        loop {
            let settled = self.settled.notified();
            let decision = self.state.lock().budget_state.reserve(estimate, verdict_reserve);
            match decision {
                Decision::Granted(output_limit) => {
                    let amount = estimate.compute_amount(output_limit);
                    let start_time = Instant::now();
                    return Ok(Reservation {
                        budget_tracker: self,
                        output_limit,
                        amount,
                        start_time,
                        usage: Usage::NOTHING,
                    });
                }
                Decision::Wait => settled.await,
                Decision::Denied(reason) => return Err(reason),
            }
        }
    }
}

/// The budget reserved for one call. Dropping it releases `amount` and charges `usage`.
pub(crate) struct Reservation<'a> {
    budget_tracker: &'a BudgetTracker,
    /// The maximum number of output tokens that the reservation covers.
    pub output_limit: u64,
    amount: Amount,
    start_time: Instant,
    usage: Usage,
}

/// Holds a started call's `reservations`. If dropped before `settle`, charges the result of
/// `estimate_cancelled_usage` to each budget.
pub(crate) struct InFlightCall<'a, F: Fn() -> Usage> {
    pub reservations: Vec<Reservation<'a>>,
    pub estimate_cancelled_usage: F,
}

impl<F: Fn() -> Usage> InFlightCall<'_, F> {
    pub fn settle(mut self, usage: Usage) {
        for reservation in &mut self.reservations {
            reservation.usage = usage;
        }
        self.reservations.clear();
    }
}

impl<F: Fn() -> Usage> Drop for InFlightCall<'_, F> {
    fn drop(&mut self) {
        for reservation in &mut self.reservations {
            reservation.usage = (self.estimate_cancelled_usage)();
            reservation.budget_tracker.state.lock().last_cancellation_usage = reservation.usage;
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let usage = self.usage;
        let mut state = self.budget_tracker.state.lock();
        state.budget_state.settle(self.amount, usage);
        if usage.output_tokens > 0 {
            state.max_reply_tokens = state.max_reply_tokens.max(usage.output_tokens);
            state.max_call_duration = state.max_call_duration.max(Some(self.start_time.elapsed()));
        }
        self.budget_tracker.settled.notify_waiters();
    }
}
