//! Executes an actor's turn: the model call, tool calls, reply validation, one retry and error
//! handling.

use futures::future::join_all;

use super::cleanup;
use super::role_output::RoleOutput;
use super::round::Round;
use crate::board::Board;
use crate::config::role::Role;
use crate::protocol::call::{CallId, Fault, FaultKind, FinishReason, Reply, Request, RetryReason};
use crate::protocol::host::{AbortReason, CallError, CitationCheck, Host, ShownText};
use crate::protocol::tool::{MAX_CALLS, MAX_STEPS, Step, ToolCall, ToolResult};
use crate::usage::Usage;

/// A completed turn, with its output or error.
pub(crate) struct Turn<'a, T> {
    pub actor: &'a str,
    pub usage: Usage,
    pub result: Result<T, TurnError>,
}

impl<'a, T> Turn<'a, T> {
    pub fn map<U>(self, transform: impl FnOnce(T) -> U) -> Turn<'a, U> {
        Turn { actor: self.actor, usage: self.usage, result: self.result.map(transform) }
    }
}

pub(crate) enum TurnError {
    Failed(String),
    /// The call would exceed the budget.
    Denied(String),
}

/// Runs the turn of a single `actor`.
pub(crate) async fn run_turn<'a, T: RoleOutput>(
    actor: &'a str,
    round: &mut Round<'_>,
    host: &impl Host,
) -> Result<Turn<'a, T>, AbortReason> {
    Ok(run_turns(vec![actor], round, host).await?.swap_remove(0))
}

/// Runs the turns of `actors` concurrently on the same board, and returns them in that order.
///
/// If a prompt overflows a model's context window, entries are evicted and that call is retried.
pub(crate) async fn run_turns<'a, T: RoleOutput>(
    actors: Vec<&'a str>,
    round: &mut Round<'_>,
    host: &impl Host,
) -> Result<Vec<Turn<'a, T>>, AbortReason> {
    host.preview_events(round.number, round.get_events());
    let mut turns: Vec<_> = actors.into_iter().map(PendingTurn::new).collect();
    while turns.iter().any(|turn| turn.result.is_none()) {
        // Await every call before propagating an abort, so that no billed reply is lost.
        let calls: Vec<_> = turns.iter_mut().map(|turn| turn.advance(round, host)).collect();
        let overflows: Result<Vec<_>, _> = join_all(calls).await.into_iter().collect();
        if let Some(excess_bytes) = overflows?.into_iter().flatten().max() {
            round.evict_entries(excess_bytes);
            // Signed reasoning is bound to its prompt, so the steps are now sent as text.
            for step in turns.iter_mut().flat_map(|turn| &mut turn.steps) {
                step.reply.native = serde_json::Value::Null;
            }
        }
    }
    let to_completed_turn =
        |PendingTurn { actor, usage, result, .. }| Some(Turn { actor, usage, result: result? });
    Ok(turns.into_iter().filter_map(to_completed_turn).collect())
}

struct PendingTurn<'a, T> {
    actor: &'a str,
    attempt_count: u32,
    usage: Usage,
    retry_reason: RetryReason,
    /// The validation error of the first reply.
    validation_error: Option<String>,
    steps: Vec<Step>,
    result: Option<Result<T, TurnError>>,
}

impl<'a, T: RoleOutput> PendingTurn<'a, T> {
    fn new(actor: &'a str) -> Self {
        Self {
            actor,
            attempt_count: 0,
            usage: Usage::default(),
            retry_reason: RetryReason::None,
            validation_error: None,
            steps: Vec::new(),
            result: None,
        }
    }

    /// Runs until the turn has a result, or returns the number of bytes to evict from the board.
    async fn advance(
        &mut self,
        round: &Round<'_>,
        host: &impl Host,
    ) -> Result<Option<usize>, AbortReason> {
        let is_expert = round.rules.roster.is_code(self.actor);
        while self.result.is_none() {
            self.attempt_count += 1;
            let call_id = CallId {
                round: round.number,
                actor: self.actor.to_owned(),
                step: round.stage as u32,
                attempt: self.attempt_count,
            };
            let mut prompt_bytes = 0;
            let call_result = if is_expert {
                self.call_expert(call_id, round, host).await
            } else {
                let request = self.build_request(call_id, round);
                prompt_bytes = request.prompt.len();
                self.call_model(request, round, host).await
            };
            match call_result {
                Ok(()) => {}
                Err(CallError::Halt(abort_reason)) => return Err(abort_reason),
                Err(CallError::Denied(reason)) => {
                    self.result = Some(Err(TurnError::Denied(reason)))
                }
                Err(CallError::Fault(error)) => {
                    match compute_excess_bytes(&error, T::ROLE, prompt_bytes, round.get_board()) {
                        None => self.handle_call_error(error)?,
                        excess_bytes => return Ok(excess_bytes),
                    }
                }
            }
        }
        Ok(None)
    }

    fn build_request(&self, call_id: CallId, round: &Round<'_>) -> Request {
        let mut request =
            round.rules.build_request(T::ROLE, call_id, round.get_board(), &self.steps);
        let prompt = &mut request.prompt;
        if request.can_call_tools
            && (self.steps.len() >= MAX_STEPS || self.retry_reason == RetryReason::InvalidReply)
        {
            request.can_call_tools = false;
            prompt.push_str("\n\nYou can call no more tools. Answer from what you have.");
        }
        // The invalid reply is omitted: it would lengthen the prompt, and the model may copy it.
        if let Some(validation_error) = &self.validation_error {
            prompt.extend(["\n\nYour last reply could not be used: ", validation_error, ". "]);
            prompt.push_str("Reply again with exactly one JSON object, in the form given above.");
        }
        Request { retry_reason: self.retry_reason, ..request }
    }

    async fn call_model(
        &mut self,
        request: Request,
        round: &Round<'_>,
        host: &impl Host,
    ) -> Result<(), CallError> {
        let call_id = request.call_id.clone();
        let can_call_tools = request.can_call_tools;
        let mut reply = host.call_model(request).await?;
        self.usage += reply.usage;
        if can_call_tools && reply.calls.is_empty() {
            reply.calls.extend(ToolCall::parse(&reply.text));
        }
        let result = match reply.finish {
            FinishReason::Complete if can_call_tools && !reply.calls.is_empty() => {
                return self.run_tool_calls(&call_id, reply, host).await;
            }
            FinishReason::Complete => match T::parse(&reply.text, self.actor, round) {
                Ok(output) => self.verify_citations(output, &call_id, round, host).await?,
                Err(reason) => Err(reason.0),
            },
            FinishReason::CutOff => Err("it was cut off at the output limit".to_owned()),
            FinishReason::Refused => Err("it was a refusal, or a filter stopped it".to_owned()),
        };
        match result {
            Err(validation_error) if self.validation_error.is_none() => {
                let is_truncated = reply.finish == FinishReason::CutOff;
                self.retry_reason =
                    if is_truncated { RetryReason::Truncated } else { RetryReason::InvalidReply };
                self.validation_error = Some(validation_error);
            }
            result => {
                let to_turn_error =
                    |reason| TurnError::Failed(format!("asked twice, no usable reply: {reason}"));
                self.result = Some(result.map_err(to_turn_error));
            }
        }
        Ok(())
    }

    async fn run_tool_calls(
        &mut self,
        call_id: &CallId,
        reply: Reply,
        host: &impl Host,
    ) -> Result<(), CallError> {
        let calls = reply.calls.iter().take(MAX_CALLS).enumerate();
        let calls: Vec<_> =
            calls.map(|(index, call)| host.call_tool(call_id, index, call)).collect();
        let mut results: Vec<_> = join_all(calls).await.into_iter().collect::<Result<_, _>>()?;
        let limit_error = ToolResult::new(Err(format!("only {MAX_CALLS} calls are run at once")));
        results.resize(reply.calls.len(), limit_error);
        self.steps.push(Step { reply, results });
        Ok(())
    }

    /// Calls an expert. Experts are deterministic, so an invalid action is not retried.
    async fn call_expert(
        &mut self,
        call_id: CallId,
        round: &Round<'_>,
        host: &impl Host,
    ) -> Result<(), CallError> {
        let action = host.call_expert(call_id.clone(), round.get_board()).await?;
        let result = match (
            action.check(self.actor, round.get_board(), round.rules.mode),
            T::from_expert(action),
        ) {
            (Ok(()), Some(output)) => self.verify_citations(output, &call_id, round, host).await?,
            (Ok(()), None) => Err("an expert cannot implement this role".to_owned()),
            (Err(reason), _) => Err(reason.0),
        };
        self.result = Some(result.map_err(TurnError::Failed));
        Ok(())
    }

    /// Replaces each citation with the line that contains its quote, from a source or else from a
    /// tool result of this turn.
    async fn verify_citations(
        &mut self,
        mut output: T,
        call_id: &CallId,
        round: &Round<'_>,
        host: &impl Host,
    ) -> Result<Result<T, String>, CallError> {
        let citations = output.get_citations_mut();
        let unverified: Vec<_> = citations.iter().map(|citation| (**citation).clone()).collect();
        let checks = if unverified.is_empty() {
            Vec::new()
        } else {
            let overview =
                round.rules.desks.get(self.actor).map_or("", |context| &context.overview);
            let shown = ShownText { steps: &self.steps, board: round.get_board(), overview };
            host.verify_citations(call_id, &unverified, shown).await?
        };
        for (index, citation) in citations.into_iter().enumerate() {
            let source_match = match checks.get(index).cloned() {
                Some(CitationCheck::Found(line)) => Ok(line),
                Some(CitationCheck::Absent(reason)) => Err(reason),
                None => Err(String::new()),
            };
            match source_match.or_else(|reason| {
                self.steps.iter().find_map(|step| step.find_quote(&citation.quote)).ok_or(reason)
            }) {
                Ok(verified) => *citation = verified,
                Err(reason) => {
                    return Ok(Err(format!("quote {} of `cites` is false: {reason}", index + 1)));
                }
            }
        }
        Ok(Ok(output))
    }

    /// Fails only the turn, unless `error` is fatal or the role is the control unit or the critic.
    fn handle_call_error(&mut self, error: Fault) -> Result<(), AbortReason> {
        match (error.kind, T::ROLE) {
            (FaultKind::Fatal, _) => Err(AbortReason::Failed(error.message)),
            (_, role) if !role.is_essential() => {
                self.result = Some(Err(TurnError::Failed(error.message)));
                Ok(())
            }
            (FaultKind::Overflow { .. }, _) => Err(AbortReason::TooLarge(error.message)),
            _ => Err(AbortReason::Failed(error.message)),
        }
    }
}

/// Returns the bytes of entries to evict for the prompt to fit, or `None` if eviction cannot help.
fn compute_excess_bytes(
    error: &Fault,
    role: Role,
    prompt_bytes: usize,
    board: &Board,
) -> Option<usize> {
    let FaultKind::Overflow { needed, window } = error.kind else { return None };
    let removable_bytes: usize = board.entries().skip(1).map(cleanup::estimate_prompt_bytes).sum();
    let excess_bytes = match needed.zip(window) {
        Some((needed_tokens, window_tokens)) if needed_tokens > window_tokens => {
            (prompt_bytes as f64 * (1.0 - window_tokens as f64 / needed_tokens as f64)) as usize
        }
        _ => removable_bytes / 3,
    };
    // Only the control unit and the critic justify evicting every entry.
    let should_evict =
        if role.is_essential() { removable_bytes > 0 } else { excess_bytes < removable_bytes };
    should_evict.then_some(excess_bytes + 1)
}
