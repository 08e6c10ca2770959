//! Executes the engine's model, expert and tool calls, with limits and retries.

use std::sync::Arc;

use blackboard_core::budget::Amount;
use blackboard_core::{
    AbortReason, Action, Board, CRITIC, CallError, CallId, Citation, CitationCheck, Event, Fault,
    FaultKind, Mode, Reply, Request, Role, ShownText, ToolCall, ToolResult, Usage,
};
use blackboard_models::{ModelHandle, RetryState};
use blackboard_store::RecordWriter;
use futures::future::{OptionFuture, join};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::batch_budget::BatchBudget;
use super::budget::{BudgetTracker, InFlightCall};
use super::tool_registry::ToolRegistry;
use crate::team::resolved::ResolvedTeam;

pub(crate) struct CallExecutor {
    pub team: ResolvedTeam,
    pub tool_registry: ToolRegistry,
    pub writer: RecordWriter,
    pub cancel: CancellationToken,
    pub budget_tracker: BudgetTracker,
    pub batch_budget: Option<Arc<BatchBudget>>,
    /// Whether subscribers follow the run through the store, so each call's start is flushed.
    pub is_observed: bool,
    /// Whether an error requeues the run instead of ending it.
    pub requeues_on_error: bool,
}

impl CallExecutor {
    pub async fn call_model(&self, request: Request) -> Result<Reply, CallError> {
        let model_handle = self.team.get_model(&request.call_id.actor);
        let model_handle = model_handle
            .map_err(|error| CallError::Halt(AbortReason::Failed(error.to_string())))?;
        self.run_within_limits(
            self.reserves_for_verdict(request.role),
            self.call_with_retries(model_handle, request),
        )
        .await
    }

    pub async fn call_expert(&self, call_id: &CallId, board: &Board) -> Result<Action, CallError> {
        let record_rejection = |error| {
            self.record_failure(call_id, Fault::new(FaultKind::Rejected, error), Usage::NOTHING)
        };
        let expert = self
            .team
            .get_expert(&call_id.actor)
            .ok_or_else(|| record_rejection("no such expert".into()))?;
        let turn = async {
            self.record_call_start(call_id);
            let result = tokio::time::timeout(expert.get_timeout(), expert.contribute(board)).await;
            let result = result.unwrap_or_else(|_| Err("the expert timed out".into()));
            let mut action = result.map_err(|error| {
                record_rejection(self.tool_registry.mask_text(error.to_string()))
            })?;
            self.tool_registry.mask_action(&mut action);
            Ok(action)
        };
        self.run_within_limits(
            self.reserves_for_verdict(Role::Specialist) && board.get_proposal().is_none(),
            turn,
        )
        .await
    }

    pub fn has_side_effects(&self, actor: &str, call: &ToolCall) -> bool {
        self.tool_registry.find_tool(actor, &call.name).is_some_and(|tool| !tool.is_read_only)
    }

    pub async fn call_tool(&self, actor: &str, call: &ToolCall) -> Result<ToolResult, CallError> {
        let tool_call = async { Ok(self.tool_registry.call_tool(actor, call).await) };
        self.run_within_limits(self.reserves_for_verdict(Role::Specialist), tool_call).await
    }

    pub async fn verify_citations(
        &self,
        actor: &str,
        citations: &[Citation],
        shown: ShownText<'_>,
    ) -> Result<Vec<CitationCheck>, CallError> {
        self.run_within_limits(false, async {
            Ok(self.tool_registry.verify_citations(actor, citations, shown).await)
        })
        .await
    }

    /// Returns the leading speculative `requests` whose total cost leaves half of the budget
    /// unused.
    pub fn filter_affordable(&self, mut requests: Vec<Request>) -> Vec<Request> {
        let mut total_amount = Amount::default();
        requests.retain(|request| {
            let Ok(model_handle) = self.team.get_model(&request.call_id.actor) else {
                return false;
            };
            let output_limit = model_handle.limits.max_output_tokens;
            total_amount = total_amount
                + model_handle
                    .estimate_cost(request, 0, output_limit, self.has_any_cost_limit())
                    .compute_amount(output_limit);
            self.budget_tracker.has_headroom_for(total_amount)
                && self
                    .batch_budget
                    .iter()
                    .all(|batch_budget| batch_budget.budget_tracker.has_headroom_for(total_amount))
        });
        requests
    }

    fn has_any_cost_limit(&self) -> bool {
        self.team.settings.budget.cost_usd.is_some()
            || self.batch_budget.as_ref().is_some_and(|batch_budget| batch_budget.has_cost_limit)
    }

    fn record_call_start(&self, call_id: &CallId) {
        let actor = call_id.actor.clone();
        let attempt = call_id.attempt;
        self.writer.push(call_id.round, [Event::Called { actor, attempt }]);
    }

    fn record_failure(&self, call_id: &CallId, fault: Fault, usage: Usage) -> CallError {
        let actor = call_id.actor.clone();
        let attempt = call_id.attempt;
        self.writer
            .push(call_id.round, [Event::Faulted { actor, attempt, fault: fault.clone(), usage }]);
        CallError::Fault(fault)
    }

    async fn run_within_limits<T>(
        &self,
        reserves_for_verdict: bool,
        call: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        // Each wrapper would otherwise hold its own copies of the future's state.
        let call = std::pin::pin!(call);
        let result = self
            .cancel
            .run_until_cancelled(self.budget_tracker.run_with_deadline(reserves_for_verdict, call))
            .await;
        result.ok_or(CallError::Halt(AbortReason::Cancelled))?.map_err(CallError::Denied)?
    }

    /// Returns whether the budget must still cover the final verdict after a call by `role`.
    fn reserves_for_verdict(&self, role: Role) -> bool {
        self.team.settings.mode == Mode::Board && role != Role::Critic
    }

    fn estimate_verdict_reserve(&self, request: &Request) -> Amount {
        let critic =
            self.team.get_model(CRITIC).ok().filter(|_| self.reserves_for_verdict(request.role));
        let Some(critic) = critic else { return Amount::default() };
        let (extra_prompt_tokens, output_limit) = self.budget_tracker.get_final_verdict_reserve();
        let output_limit = output_limit.min(critic.limits.max_output_tokens);
        critic
            .estimate_cost(request, extra_prompt_tokens, output_limit, self.has_any_cost_limit())
            .compute_amount(output_limit)
    }

    async fn call_with_retries(
        &self,
        model_handle: &ModelHandle,
        mut request: Request,
    ) -> Result<Reply, CallError> {
        let mut retry_state = RetryState::default();
        request.sampling = self.team.settings.sampling;
        loop {
            let permit = match &model_handle.limits.rate_limiter {
                Some(rate_limiter) => rate_limiter.acquire_permit().await,
                None => None,
            };
            let start_time = Instant::now();
            let fault = match self.attempt_call(model_handle, &mut request).await {
                Err(CallError::Fault(fault)) => fault,
                other => return other,
            };
            drop(permit);
            let elapsed = start_time.elapsed();
            let Some(delay) = retry_state.compute_delay(fault.kind, elapsed, &model_handle.limits)
            else {
                return Err(CallError::Fault(fault));
            };
            tracing::debug!(fault_kind = ?fault.kind, ?delay, "retrying model call");
            tokio::time::sleep(delay).await;
        }
    }

    async fn attempt_call(
        &self,
        model_handle: &ModelHandle,
        request: &mut Request,
    ) -> Result<Reply, CallError> {
        let output_limit = model_handle.compute_output_limit(request);
        let output_limit = output_limit
            .map_err(|fault| self.record_failure(&request.call_id, fault, Usage::NOTHING))?;
        let mut estimate =
            model_handle.estimate_cost(request, 0, output_limit, self.has_any_cost_limit());
        let reservation =
            self.budget_tracker.reserve(&estimate, self.estimate_verdict_reserve(request)).await;
        let mut reservations = vec![reservation.map_err(CallError::Denied)?];
        if let Some(batch_budget) = &self.batch_budget {
            estimate.output_limit = reservations[0].output_limit;
            reservations.push(batch_budget.reserve(&estimate).await.map_err(CallError::Halt)?);
        }
        request.sampling.max_output_tokens = reservations[reservations.len() - 1].output_limit;
        tracing::debug!(
            actor = %request.call_id.actor,
            round = request.call_id.round,
            attempt = request.call_id.attempt,
            "model call started"
        );
        self.record_call_start(&request.call_id);
        if self.writer.lease_may_have_expired() {
            self.writer
                .flush()
                .await
                .map_err(|error| CallError::Halt(AbortReason::Failed(error.to_string())))?;
        }
        let call = InFlightCall {
            reservations,
            estimate_cancelled_usage: || model_handle.estimate_cancelled_usage(request),
        };
        let flush = OptionFuture::from(self.is_observed.then(|| self.writer.flush()));
        let ((result, usage), _) = join(model_handle.attempt_call(request), flush).await;
        call.settle(usage);
        result.map_err(|fault| self.record_failure(&request.call_id, fault, usage))
    }
}
