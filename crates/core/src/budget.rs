//! Budget limits, and the state from which each call reserves its cost before it starts.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::usage::Usage;

/// The resource limits of one run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// The maximum of input plus output tokens, summed over all attempts.
    pub tokens: u64,
    /// The maximum cost in US dollars, if limited.
    pub cost_usd: Option<f64>,
    /// The maximum time since the start of the run, if limited.
    pub time: Option<Duration>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { tokens: 500_000, cost_usd: None, time: None }
    }
}

impl Budget {
    /// Returns the minimum of each limit of `self` and `other`.
    #[must_use]
    pub fn limit_to(&self, other: &Self) -> Self {
        Self {
            tokens: self.tokens.min(other.tokens),
            cost_usd: self.cost_usd.into_iter().chain(other.cost_usd).reduce(f64::min),
            time: self.time.into_iter().chain(other.time).min(),
        }
    }

    /// Returns whether any limit is higher than the same limit of `other`.
    pub fn exceeds(&self, other: &Self) -> bool {
        let usd = |budget: &Self| budget.cost_usd.unwrap_or(f64::INFINITY);
        let time = |budget: &Self| budget.time.unwrap_or(Duration::MAX);
        self.tokens > other.tokens || usd(self) > usd(other) || time(self) > time(other)
    }
}

/// A token count and a cost.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Amount {
    /// The token count.
    pub tokens: u64,
    /// The cost in US dollars; 0 if the budget has no cost limit.
    pub usd: f64,
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens.saturating_add(other.tokens), usd: self.usd + other.usd }
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let usd = (self.usd - other.usd).max(0.0);
        Self { tokens: self.tokens.saturating_sub(other.tokens), usd }
    }
}

/// An upper bound on the cost of a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CostEstimate {
    /// A conservative estimate of the prompt's cost.
    pub input_cost: Amount,
    /// The requested maximum number of output tokens.
    pub output_limit: u64,
    /// The price of one output token in US dollars.
    pub usd_per_output_token: f64,
}

impl CostEstimate {
    /// The lowest useful output limit: below it, the reply would be truncated.
    const MIN_OUTPUT_TOKENS: u64 = 256;
    /// Below this output limit, a call waits for calls in flight to release unused reservations.
    const WAIT_THRESHOLD_TOKENS: u64 = 2048;

    /// Returns the cost at `max_output_tokens`, or at the requested limit if that is lower.
    pub fn compute_amount(&self, max_output_tokens: u64) -> Amount {
        let tokens = max_output_tokens.min(self.output_limit);
        self.input_cost + Amount { tokens, usd: tokens as f64 * self.usd_per_output_token }
    }

    /// Returns the cost at the lowest useful output limit.
    pub fn compute_min_amount(&self) -> Amount {
        self.compute_amount(Self::MIN_OUTPUT_TOKENS)
    }
}

/// The result of a reservation request.
#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    /// The call may start with this output token limit. The cost at that limit
    /// (`CostEstimate::compute_cost`) stays reserved until the call settles.
    Granted(u64),
    /// The caller should retry after another call has settled.
    Wait,
    /// The remaining budget is insufficient. Holds the reason.
    Denied(String),
}

/// The usage of settled calls and the reservations of calls in flight.
#[derive(Debug, Clone)]
pub struct BudgetState {
    budget: Budget,
    usage: Usage,
    /// Separate from `usage`, whose cost becomes unknown if the cost of any call is unknown.
    spent_usd: f64,
    reserved: Amount,
    in_flight_count: usize,
}

impl BudgetState {
    /// Creates a state with no usage and no reservations.
    pub fn new(budget: Budget) -> Self {
        let usage = Usage::NOTHING;
        Self { budget, usage, spent_usd: 0.0, reserved: Amount::default(), in_flight_count: 0 }
    }

    /// Returns the total usage of settled calls.
    pub fn get_spent(&self) -> Usage {
        self.usage
    }

    /// Returns whether at least half of the budget would remain after spending `additional`.
    pub fn leaves_half_after(&self, additional: Amount) -> bool {
        let committed = Amount { tokens: self.usage.tokens(), usd: self.spent_usd }
            + self.reserved
            + additional;
        committed.tokens <= self.budget.tokens / 2
            && self.budget.cost_usd.is_none_or(|limit| committed.usd <= limit / 2.0)
    }

    /// Reserves the cost in `estimate`, keeping `withheld` of the budget available.
    pub fn reserve(&mut self, estimate: &CostEstimate, withheld: Amount) -> Decision {
        let spent = Amount { tokens: self.usage.tokens(), usd: self.spent_usd };
        let committed = spent + self.reserved + withheld + estimate.input_cost;
        let token_bound = self.budget.tokens.saturating_sub(committed.tokens);
        let cost_bound = match self.budget.cost_usd {
            Some(limit) if limit < committed.usd => 0,
            Some(limit) if estimate.usd_per_output_token > 0.0 => {
                ((limit - committed.usd) / estimate.usd_per_output_token) as u64
            }
            _ => u64::MAX,
        };
        let granted = estimate.output_limit.min(token_bound).min(cost_bound);
        if self.in_flight_count > 0
            && granted < estimate.output_limit.min(CostEstimate::WAIT_THRESHOLD_TOKENS)
        {
            return Decision::Wait;
        }
        if granted < estimate.output_limit.min(CostEstimate::MIN_OUTPUT_TOKENS) {
            return Decision::Denied(
                match self.budget.cost_usd.filter(|_| cost_bound < token_bound) {
                    Some(limit) => format!("the limit of ${limit} cannot cover another call"),
                    None => {
                        format!(
                            "the limit of {} tokens cannot cover another call",
                            self.budget.tokens
                        )
                    }
                },
            );
        }
        self.reserved = self.reserved + estimate.compute_amount(granted);
        self.in_flight_count += 1;
        Decision::Granted(granted)
    }

    /// Releases a granted call's `reserved` amount and charges its actual `usage`.
    pub fn settle(&mut self, reserved: Amount, usage: Usage) {
        self.reserved = self.reserved - reserved;
        self.in_flight_count -= 1;
        self.charge(usage);
    }

    /// Adds `usage` to the spent totals.
    pub fn charge(&mut self, usage: Usage) {
        self.usage += usage;
        self.spent_usd += usage.cost_usd.unwrap_or(0.0);
    }
}
