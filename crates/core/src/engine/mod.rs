//! Executes rounds, and folds their events into the state of a run.

pub(crate) mod cleaner;
pub(crate) mod cleanup;
pub(crate) mod follow_up;
pub(crate) mod grounding;
pub(crate) mod history;
pub(crate) mod planner;
pub(crate) mod recruiter;
pub(crate) mod resolver;
pub(crate) mod role_output;
pub(crate) mod round;
pub(crate) mod run;
pub(crate) mod speculation;
pub(crate) mod state;
pub(crate) mod turn;
pub(crate) mod witness;

use self::role_output::RoleOutput;
use self::round::Round;
use self::turn::run_turn;
use crate::protocol::host::{AbortReason, Host};
use crate::usage::Usage;

/// Calls the optional role `T::ROLE`. Returns `None` if the role is disabled, the budget is
/// exhausted or the turn fails.
async fn call_optional_role<T: RoleOutput>(
    round: &mut Round<'_>,
    host: &impl Host,
) -> Result<Option<(T, Usage)>, AbortReason> {
    if !round.rules.roles.contains(&T::ROLE) || round.get_state().out_of_budget.is_some() {
        return Ok(None);
    }
    // Speculative calls would hold the model's concurrency permits during this call.
    host.cancel_speculative_calls_except(&[]);
    let turn = Box::pin(run_turn(T::ROLE.get_name(), round, host)).await?;
    let usage = turn.usage;
    Ok(round.take_output(turn).map(|output| (output, usage)))
}
