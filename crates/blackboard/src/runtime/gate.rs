//! The gate: reuses a stored solution, and rejects a budget that cannot cover one round.

use blackboard_core::budget::Amount;
use blackboard_core::{BadInput, Mode, Outcome, Role, RunEngine, Usage};
use blackboard_store::Query;

use super::budget::BudgetTracker;
use crate::error::Error;
use crate::team::Team;
use crate::team::resolved::ResolvedTeam;

/// Returns the outcome of the most recent solved run with the hash `inputs`.
pub(crate) async fn find_stored_solution(
    team: &Team,
    inputs: Option<String>,
) -> Result<Option<Outcome>, Error> {
    let store = team.store.as_ref().filter(|_| !team.settings.is_fresh);
    let Some((store, inputs)) = store.zip(inputs) else { return Ok(None) };
    let Some(summary) = store.0.list_runs(Query::Solved { inputs }).await?.pop() else {
        return Ok(None);
    };
    let outcome = store.ledger(&summary.run.0).await?.build_outcome();
    let outcome = mark_reused(outcome);
    if !outcome.is_solved() {
        return Ok(None);
    }
    store.set_last_run(&outcome.run);
    tracing::debug!(run_id = %outcome.run, "reusing stored solution");
    Ok(Some(outcome))
}

/// Returns an error if the budget cannot cover `prior_usage` plus the cheapest possible round.
pub(crate) fn check_budget(
    team: &ResolvedTeam,
    run: &RunEngine,
    prior_usage: Usage,
) -> Result<(), BadInput> {
    let budget = team.settings.budget;
    let (verdict_prompt_tokens, verdict_output_tokens) =
        BudgetTracker::new(budget).get_final_verdict_reserve();
    let mut minimum =
        Amount { tokens: prior_usage.tokens(), usd: prior_usage.cost_usd.unwrap_or(0.0) };
    let mut requests = run.build_first_requests(std::iter::empty());
    // The cheapest round in board mode has the control unit, the critic and one specialist.
    requests.truncate(if run.get_rules().mode == Mode::Board { 3 } else { usize::MAX });
    for request in requests {
        let model_handle = team.get_model(&request.call_id.actor)?;
        let estimate = |extra_prompt_tokens, output_limit| {
            model_handle.estimate_cost(
                &request,
                extra_prompt_tokens,
                output_limit,
                budget.cost_usd.is_some(),
            )
        };
        minimum = minimum
            + match request.role {
                Role::Critic => estimate(verdict_prompt_tokens, verdict_output_tokens)
                    .compute_amount(verdict_output_tokens),
                _ => estimate(0, model_handle.limits.max_output_tokens).compute_min_amount(),
            };
    }
    let build_error = |limit: String, required: String, setting| {
        let round = if prior_usage.calls > 0 {
            "another round, which may raise the total to"
        } else {
            "one round, which may use"
        };
        let cause = format!("a budget of {limit} cannot pay for {round} {required}");
        let help = format!("raise `{setting}`, or shorten the problem");
        Err(BadInput::new(cause, help).with_settings(&["max_tokens", "max_cost"]))
    };
    match budget.cost_usd {
        _ if minimum.tokens > budget.tokens => build_error(
            format!("{} tokens", budget.tokens),
            minimum.tokens.to_string(),
            "max_tokens",
        ),
        Some(limit) if minimum.usd > limit => {
            build_error(format!("${limit}"), format!("${:.4}", minimum.usd), "max_cost")
        }
        _ => Ok(()),
    }
}

/// Marks a stored `outcome` as reused, with zero usage.
pub(crate) fn mark_reused(mut outcome: Outcome) -> Outcome {
    outcome.reused = true;
    outcome.usage = Usage::NOTHING;
    outcome
}
