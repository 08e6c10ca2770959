//! Wraps a team's model with its inferred context window and calibrated token estimator.

use std::time::Duration;

use blackboard_core::budget::{Amount, CostEstimate};
use blackboard_core::{Fault, FaultKind, FinishReason, Reply, Request, RetryReason, Usage};
use tokio::time::Instant;

use crate::expiring::Expiring;
use crate::limits::Limits;
use crate::model::{AnyModel, Model};
use crate::token_estimator::{TokenEstimator, is_implausible_count};

/// An upper estimate, used to charge for the output of a call that fails during generation.
const OUTPUT_TOKENS_PER_SECOND: u64 = 200;

/// A model, plus the context window and token estimates inferred from its responses.
pub struct ModelHandle {
    /// The wrapped model.
    pub model: Box<dyn AnyModel>,
    /// The model name that error messages use.
    pub name: String,
    /// The cached result of [`Model::identity`].
    pub identity: Option<String>,
    /// The limits on the model's calls.
    pub limits: Limits,
    estimator: TokenEstimator,
    /// The smallest context window configured or reported; `u64::MAX` if unknown.
    window: Expiring<u64>,
    /// Whether a recent reply was longer than `max_output_tokens`, after a truncated one.
    needs_double_limit: Expiring<bool>,
}

impl ModelHandle {
    /// Wraps `model`, reading its name, identity and limits once.
    pub fn new(model: impl Model) -> Self {
        let name = model.name().to_owned();
        let limits = model.limits();
        let window = Expiring::new(limits.context_window.unwrap_or(u64::MAX));
        Self {
            identity: model.identity(),
            model: Box::new(model),
            name,
            limits,
            estimator: TokenEstimator::new(),
            window,
            needs_double_limit: Expiring::new(false),
        }
    }

    /// Returns the output token limit that fits the context window with the prompt of `request`, or
    /// the overflow error that the call would cause.
    pub fn compute_output_limit(&self, request: &Request) -> Result<u64, Fault> {
        let multiplier = if request.retry_reason == RetryReason::Truncated
            || self.needs_double_limit.get_value()
        {
            2
        } else {
            1
        };
        let cap = self.limits.max_output_tokens.saturating_mul(multiplier);
        let window = self.window.get_value();
        if window == u64::MAX {
            return Ok(cap);
        }
        let prompt_tokens = self.estimator.estimate_tokens(&request.prompt);
        let min_reply_tokens = self.get_min_reply_tokens(window);
        // If the board holds only the problem, reject on an estimate only if the user configured
        // `context_window`.
        let may_reject =
            request.board.entries().count() > 1 || self.limits.context_window.is_some();
        if prompt_tokens + min_reply_tokens > window && may_reject {
            return Err(self.build_overflow_error(request, None, Some(window)));
        }
        let available_tokens = window.saturating_sub(prompt_tokens + prompt_tokens / 20);
        Ok(cap.min(available_tokens).max(min_reply_tokens))
    }

    /// Returns an upper bound on the cost of `request`, with `extra_tokens` added to its prompt and
    /// an output limit of `cap`. The cost in USD is calculated only if `is_priced`.
    pub fn estimate_cost(
        &self,
        request: &Request,
        extra_tokens: u64,
        cap: u64,
        is_priced: bool,
    ) -> CostEstimate {
        let tokens =
            self.estimator.estimate_upper_bound(&request.prompt).saturating_add(extra_tokens);
        let cap = cap.max(1);
        // The whole prompt may be written to a cache, which can cost more than uncached input.
        let usd = |output_tokens| {
            let usage = Usage { input_tokens: tokens, output_tokens, ..Usage::default() };
            let cost = |usage| is_priced.then(|| self.model.cost(&usage)).flatten().unwrap_or(0.0);
            cost(usage).max(cost(Usage { cache_write_tokens: tokens, ..usage }))
        };
        let input = Amount { tokens, usd: usd(0) };
        CostEstimate {
            input_cost: input,
            output_limit: cap,
            usd_per_output_token: (usd(cap) - input.usd) / cap as f64,
        }
    }

    /// Returns the likely usage of `request`, if its reply has `output_tokens`.
    pub fn estimate_usage(&self, request: &Request, output_tokens: u64) -> Usage {
        let input_tokens = self.estimator.estimate_tokens(&request.prompt);
        let usage =
            Usage { calls: 1, input_tokens, output_tokens, estimated: true, ..Usage::default() };
        Usage { cost_usd: self.model.cost(&usage), ..usage }
    }

    fn get_min_reply_tokens(&self, window: u64) -> u64 {
        (window / 8).clamp(256, 4096).min(self.limits.max_output_tokens)
    }

    fn build_overflow_error(
        &self,
        request: &Request,
        prompt_tokens: Option<u64>,
        window: Option<u64>,
    ) -> Fault {
        let qualifier = if prompt_tokens.is_some() { "" } else { "about " };
        let prompt_tokens =
            prompt_tokens.unwrap_or_else(|| self.estimator.estimate_tokens(&request.prompt));
        let min_reply_tokens = self.get_min_reply_tokens(window.unwrap_or(0));
        let window_text = window.map_or("fewer".to_owned(), |window| window.to_string());
        let needed = Some(prompt_tokens.saturating_add(min_reply_tokens));
        Fault::new(
            FaultKind::Overflow { needed, window },
            format!(
                "the prompt does not fit the context window: it has {qualifier}{prompt_tokens} \
                 tokens and needs {min_reply_tokens} for the reply, but {} takes {window_text}",
                self.name
            ),
        )
    }

    /// Makes one attempt with the configured timeout. Returns its result and usage.
    pub async fn attempt_call(&self, request: &Request) -> (Result<Reply, Fault>, Usage) {
        let build_timeout_error = |_| {
            let timeout = humantime::format_duration(self.limits.timeout);
            Err(Fault::new(FaultKind::Broken, format!("timed out after {timeout}")))
        };
        let start_time = Instant::now();
        let result = tokio::time::timeout(self.limits.timeout, self.model.reply(request)).await;
        match result.unwrap_or_else(build_timeout_error) {
            Ok(reply) => {
                let usage = self.calculate_usage(request, &reply);
                let result = self.calibrate_from_reply(request, &reply);
                (result.map(|()| Reply { usage, ..reply }), usage)
            }
            Err(error) if error.kind == FaultKind::Broken => (
                Err(self.calibrate_from_error(request, error)),
                self.estimate_failed_usage(request, start_time.elapsed()),
            ),
            Err(error) => (
                Err(self.calibrate_from_error(request, error)),
                self.fill_cost(Usage { calls: 1, ..Usage::default() }),
            ),
        }
    }

    /// Returns the usage charged for a call that starts but returns no reply.
    pub fn estimate_cancelled_usage(&self, request: &Request) -> Usage {
        self.calculate_usage(request, &Reply::default())
    }

    /// Returns the usage charged for a call that failed after `elapsed`, and may have been billed.
    fn estimate_failed_usage(&self, request: &Request, elapsed: Duration) -> Usage {
        let output_tokens =
            (elapsed.as_secs() * OUTPUT_TOKENS_PER_SECOND).min(request.sampling.max_output_tokens);
        let usage = Usage { output_tokens, ..Usage::default() };
        self.calculate_usage(request, &Reply { usage, ..Reply::default() })
    }

    fn reduce_window(&self, tokens: u64) {
        self.window.update_value(|window| *window = tokens.min(*window));
    }

    /// Returns `usage` with `cost_usd` calculated from the model's price if it is unset.
    pub fn fill_cost(&self, usage: Usage) -> Usage {
        Usage { cost_usd: usage.cost_usd.or_else(|| self.model.cost(&usage)), ..usage }
    }

    /// Returns the usage of `reply`. A count of 0 for non-empty text is replaced by an estimate.
    fn calculate_usage(&self, request: &Request, reply: &Reply) -> Usage {
        let mut usage = Usage { calls: 1, ..reply.usage };
        for (count, text) in
            [(&mut usage.input_tokens, &request.prompt), (&mut usage.output_tokens, &reply.text)]
        {
            if *count == 0 && !text.is_empty() {
                *count = self.estimator.estimate_tokens(text);
                usage.estimated = true;
            }
        }
        self.fill_cost(usage)
    }

    /// Calibrates from `reply`, or returns an overflow error if the server truncated the prompt.
    fn calibrate_from_reply(&self, request: &Request, reply: &Reply) -> Result<(), Fault> {
        let input_tokens = reply.usage.input_tokens;
        // No server truncates a prompt to less than half of a 2,048-token window.
        if input_tokens >= 1024 && is_implausible_count(input_tokens, &request.prompt) {
            let error = self.build_overflow_error(request, None, Some(input_tokens));
            return Err(Fault {
                message: format!("{}; the provider truncated the prompt", error.message),
                ..error
            });
        }
        self.estimator.calibrate(&request.prompt, input_tokens);
        if reply.finish == FinishReason::Complete
            && reply.usage.output_tokens > self.limits.max_output_tokens
            && request.retry_reason == RetryReason::Truncated
        {
            self.needs_double_limit.update_value(|needs_double_limit| *needs_double_limit = true);
        }
        // A reply truncated below `max_output_tokens`, at a total that is a multiple of 256 or one
        // less, has reached the end of the context window.
        let total = reply.usage.tokens();
        let is_window_boundary = total >= 1023 && (total + 1) % 256 <= 1;
        if reply.finish == FinishReason::CutOff
            && reply.usage.output_tokens < request.sampling.max_output_tokens
            && is_window_boundary
        {
            self.reduce_window(total);
        }
        Ok(())
    }

    fn calibrate_from_error(&self, request: &Request, error: Fault) -> Fault {
        let FaultKind::Overflow { needed: prompt_tokens, window } = error.kind else {
            return Fault { message: format!("{}: {}", self.name, error.message), ..error };
        };
        // If no count is reported, the prompt exceeded the window minus `max_output_tokens`.
        let prompt_budget = window.unwrap_or(0).saturating_sub(request.sampling.max_output_tokens);
        let lower_bound = prompt_budget.saturating_add(prompt_budget / 5);
        let estimate = || self.estimator.estimate_tokens(&request.prompt).max(lower_bound);
        self.estimator.calibrate(&request.prompt, prompt_tokens.unwrap_or_else(estimate));
        self.reduce_window(window.unwrap_or(u64::MAX));
        // Some servers count `max_output_tokens` against the window, so a lower value may fit.
        let prompt_fits = prompt_tokens.zip(window).is_none_or(|(tokens, window)| tokens < window);
        if prompt_fits
            && self
                .compute_output_limit(request)
                .is_ok_and(|cap| cap < request.sampling.max_output_tokens)
        {
            let message = format!("{}: {}; lowering the output limit", self.name, error.message);
            return Fault::new(FaultKind::Adapted, message);
        }
        self.build_overflow_error(request, prompt_tokens, window)
    }
}
