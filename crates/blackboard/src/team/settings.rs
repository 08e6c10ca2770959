//! A team's settings, their defaults and their validation.

use blackboard_core::budget::Budget;
use blackboard_core::{Arbitrator, BadInput, Mode, Sampling};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Settings {
    pub mode: Mode,
    pub rounds: u32,
    pub min_confidence: f64,
    pub evidence: bool,
    pub is_fresh: bool,
    pub speculate: bool,
    pub budget: Budget,
    pub sampling: Sampling,
    pub reading: blackboard_sources::Options,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::Board,
            rounds: 8,
            min_confidence: Arbitrator::MIN_CONFIDENCE,
            evidence: false,
            is_fresh: false,
            speculate: false,
            budget: Budget::default(),
            sampling: Sampling::default(),
            reading: Default::default(),
        }
    }
}

impl Settings {
    pub fn check(&self) -> Result<(), BadInput> {
        if let Some(temperature) = self.sampling.temperature
            && !(0.0..=2.0).contains(&temperature)
        {
            let cause = format!("temperature {temperature} is out of range");
            return Err(BadInput::new(cause, "use a number from 0 to 2"));
        }
        if let Some(cost) = self.budget.cost_usd.filter(|cost| !cost.is_finite() || *cost < 0.0) {
            return Err(BadInput::new(
                format!("`max_cost` must be finite and non-negative, but is {cost}"),
                "use a non-negative amount in US dollars, such as 0.50",
            ));
        }
        Ok(())
    }
}
