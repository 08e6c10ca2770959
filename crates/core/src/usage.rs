//! Token and cost accounting for model calls.

use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Call and token counts for one reply, one turn or a whole run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// Model calls, failed attempts included.
    pub calls: u64,
    /// Prompt tokens, cached ones included.
    pub input_tokens: u64,
    /// The part of `input_tokens` that was read from a cache.
    pub cached_tokens: u64,
    /// The part of `input_tokens` that was written to a cache, which may cost extra.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// Reply tokens, reasoning included.
    pub output_tokens: u64,
    /// The tokens, out of the total, that were spent on unused speculative calls.
    #[serde(skip_serializing_if = "is_zero")]
    pub wasted_tokens: u64,
    /// The cost in US dollars; absent if a price is unknown.
    pub cost_usd: Option<f64>,
    /// Whether a count is estimated because the provider omitted it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// The usage of a run before its first call: all counts and the cost are zero.
    pub const NOTHING: Self = Self {
        calls: 0,
        input_tokens: 0,
        cached_tokens: 0,
        cache_write_tokens: 0,
        output_tokens: 0,
        wasted_tokens: 0,
        cost_usd: Some(0.0),
        estimated: false,
    };

    /// Returns the sum of input and output tokens.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost_usd = match (self.calls, other.calls) {
            (_, 0) => self.cost_usd,
            (0, _) => other.cost_usd,
            _ => self.cost_usd.zip(other.cost_usd).map(|(left, right)| left + right),
        };
        self.calls += other.calls;
        self.input_tokens += other.input_tokens;
        self.cached_tokens += other.cached_tokens;
        self.cache_write_tokens += other.cache_write_tokens;
        self.output_tokens += other.output_tokens;
        self.wasted_tokens += other.wasted_tokens;
        self.estimated |= other.estimated;
    }
}
