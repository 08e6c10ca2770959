//! Implements [`Host`] with record and replay: a call returns its recorded result if there is one,
//! and is otherwise executed and committed before its result is used. Without an executor, the host
//! only replays.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use blackboard_core::{
    AbortReason, Action, Board, CallError, CallId, Citation, CitationCheck, Event, Fault,
    FaultKind, Host, Reply, Request, Role, ShownText, StopReason, ToolCall, ToolResult, Usage,
    UserCommand,
};
use futures::FutureExt;
use serde_json::json;

use super::executor::CallExecutor;
use super::speculation::SpeculativeCalls;

const INTERRUPTED_TOOL_MESSAGE: &str = "it was started before the run stopped, and may or may not have taken \
     effect. It is not read-only, so it was not run again";

/// The recorded call results of the current round, by request hash.
#[derive(Default)]
pub(crate) struct ReplayCache {
    results: HashMap<String, Event>,
    /// Request hashes of the started tool and expert calls that may have had side effects.
    invoked_tools: HashSet<String>,
}

impl ReplayCache {
    pub fn apply_event(&mut self, event: &Event) {
        match (event, event.get_request_hash()) {
            (Event::Invoked { request, .. }, _) => drop(self.invoked_tools.insert(request.clone())),
            (_, Some(request)) => drop(self.results.insert(request.to_owned(), event.clone())),
            (Event::Closed { .. }, _) => *self = Self::default(),
            // Retry the calls that failed before an interruption or under another configuration.
            (
                Event::Ended { .. }
                | Event::Deferred { .. }
                | Event::Configured { .. }
                | Event::Forked { .. },
                _,
            ) => self.results.retain(|_, call| !matches!(call, Event::Missed { .. })),
            _ => {}
        }
    }
}

#[derive(Default)]
pub(crate) struct RecordingHost {
    pub replay_cache: ReplayCache,
    pub executor: Option<Arc<CallExecutor>>,
    pub speculative_calls: SpeculativeCalls,
    pub has_committed: AtomicBool,
}

fn build_late_command_warning(command: UserCommand) -> Event {
    let notice = match command {
        UserCommand::Hint(hint) => format!("the run ended before it could take this hint: {hint}"),
        UserCommand::Retract(id) => format!("the run ended before entry {id} could be retracted"),
    };
    Event::Noticed { notice }
}

fn hash_request(kind: &str, call_id: &CallId, payload: &str) -> String {
    let CallId { round, actor, step, attempt } = call_id;
    crate::hash::hash_parts(&[&format!("{kind} {round} {step} {attempt}"), actor, payload])
}

fn build_unrecorded_call_error(call_id: &CallId) -> CallError {
    let message = format!("replay has no recorded result for a call by {}", call_id.actor);
    CallError::Halt(AbortReason::Failed(message))
}

async fn commit_events(
    executor: &CallExecutor,
    round: u32,
    events: impl IntoIterator<Item = Event>,
) -> Result<(), AbortReason> {
    executor.writer.push(round, events);
    executor.writer.flush().await.map_err(|error| AbortReason::Failed(error.to_string()))?;
    if executor.writer.is_cancelled() {
        executor.cancel.cancel();
    }
    Ok(())
}

impl RecordingHost {
    /// Commits the intent to make `call`, which may have side effects. Returns false, with a
    /// notice, if the run had already started it.
    async fn record_first_invocation(
        &self,
        executor: &CallExecutor,
        call_id: &CallId,
        request: &str,
        call: &ToolCall,
    ) -> Result<bool, CallError> {
        let actor = call_id.actor.clone();
        let is_first = !self.replay_cache.invoked_tools.contains(request);
        let event = match is_first {
            true => Event::Invoked { actor, request: request.to_owned(), call: call.clone() },
            false => Event::Noticed {
                notice: format!("{actor} called {}: {INTERRUPTED_TOOL_MESSAGE}", call.name),
            },
        };
        commit_events(executor, call_id.round, [event]).await.map_err(CallError::Halt)?;
        Ok(is_first)
    }

    /// Returns the result event for the hash `request`. Calls `execute` only if none is recorded.
    async fn replay_or_execute<'a, F: Future<Output = Result<Event, CallError>>>(
        &'a self,
        call_id: &CallId,
        request: &str,
        execute: impl FnOnce(&'a CallExecutor, String, String) -> F,
    ) -> Result<Event, CallError> {
        let event = match (self.replay_cache.results.get(request), &self.executor) {
            (Some(event), _) => event.clone(),
            (None, None) => return Err(build_unrecorded_call_error(call_id)),
            (None, Some(executor)) => {
                let actor = call_id.actor.clone();
                let request = request.to_owned();
                let event = match execute(executor, actor.clone(), request.clone()).await {
                    Ok(event) => event,
                    Err(CallError::Halt(reason)) => return Err(CallError::Halt(reason)),
                    Err(miss) => Event::Missed { actor, request, miss },
                };
                commit_events(executor, call_id.round, [event.clone()])
                    .await
                    .map_err(CallError::Halt)?;
                event
            }
        };
        match event {
            Event::Missed { miss, .. } => Err(miss),
            event => Ok(event),
        }
    }
}

impl Host for RecordingHost {
    async fn call_model(&self, model_request: Request) -> Result<Reply, CallError> {
        let call_id = model_request.call_id.clone();
        let attempt = call_id.attempt;
        let request = hash_request("model", &call_id, &model_request.prompt);
        let pending_event =
            self.replay_or_execute(&call_id, &request, |executor, actor, request| async move {
                let reply = match self.speculative_calls.take_call(executor, &actor, &request) {
                    Some(speculative_call) => speculative_call.await?,
                    None if model_request.role == Role::Control => {
                        self.speculative_calls
                            .poll_during(executor.call_model(model_request).boxed())
                            .await?
                    }
                    None => executor.call_model(model_request).boxed().await?,
                };
                Ok(Event::Replied { actor, attempt, request, reply })
            });
        let Event::Replied { reply, .. } = pending_event.await? else {
            return Err(build_unrecorded_call_error(&call_id));
        };
        Ok(reply)
    }

    fn start_speculative_calls(&self, predict_requests: impl FnOnce() -> Vec<Request>) {
        let Some(executor) =
            self.executor.as_ref().filter(|executor| executor.team.settings.speculate)
        else {
            return;
        };
        for model_request in executor.filter_affordable(predict_requests()) {
            let call_id = model_request.call_id.clone();
            let request = hash_request("model", &call_id, &model_request.prompt);
            if !self.replay_cache.results.contains_key(&request) {
                let executor = executor.clone();
                self.speculative_calls.add_call(
                    call_id,
                    request,
                    async move { executor.call_model(model_request).await }.boxed(),
                );
            }
        }
    }

    fn cancel_speculative_calls_except(&self, actors: &[&str]) {
        if let Some(executor) = &self.executor {
            self.speculative_calls.retain_actors(executor, actors);
        }
    }

    async fn call_expert(&self, call_id: CallId, board: &Board) -> Result<Action, CallError> {
        let call_id = &call_id;
        let request = hash_request("expert", call_id, &json!(board).to_string());
        let pending_event =
            self.replay_or_execute(call_id, &request, |executor, actor, request| async move {
                if executor.team.get_expert(&actor).is_some_and(|expert| expert.has_side_effects())
                {
                    let call = ToolCall {
                        name: actor.clone(),
                        arguments: json!({}),
                        ..ToolCall::default()
                    };
                    if !self.record_first_invocation(executor, call_id, &request, &call).await? {
                        return Err(CallError::Fault(Fault::new(
                            FaultKind::Rejected,
                            INTERRUPTED_TOOL_MESSAGE,
                        )));
                    }
                }
                let action = executor.call_expert(call_id, board).await?;
                Ok(Event::Consulted { actor, request, action })
            });
        let Event::Consulted { action, .. } = pending_event.await? else {
            return Err(build_unrecorded_call_error(call_id));
        };
        Ok(action)
    }

    async fn call_tool(
        &self,
        call_id: &CallId,
        index: usize,
        call: &ToolCall,
    ) -> Result<ToolResult, CallError> {
        let request =
            hash_request("tool", call_id, &json!([index, call.name, call.arguments]).to_string());
        let pending_event =
            self.replay_or_execute(call_id, &request, |executor, actor, request| async move {
                let may_run = !(executor.has_side_effects(&actor, call)
                    || self.replay_cache.invoked_tools.contains(&request))
                    || self.record_first_invocation(executor, call_id, &request, call).await?;
                let result = match may_run {
                    true => executor.call_tool(&actor, call).await?,
                    false => ToolResult::new(Err(INTERRUPTED_TOOL_MESSAGE.into())),
                };
                Ok(Event::Used {
                    actor,
                    attempt: call_id.attempt,
                    request,
                    call: call.clone(),
                    result,
                })
            });
        let Event::Used { result, .. } = pending_event.await? else {
            return Err(build_unrecorded_call_error(call_id));
        };
        Ok(result)
    }

    async fn verify_citations(
        &self,
        call_id: &CallId,
        citations: &[Citation],
        shown: ShownText<'_>,
    ) -> Result<Vec<CitationCheck>, CallError> {
        let request = hash_request("quotes", call_id, &json!(citations).to_string());
        let pending_event =
            self.replay_or_execute(call_id, &request, |executor, actor, request| async move {
                let quotes = executor.verify_citations(&actor, citations, shown).await?;
                Ok(Event::Checked { quotes, actor, request })
            });
        let Event::Checked { quotes, .. } = pending_event.await? else {
            return Err(build_unrecorded_call_error(call_id));
        };
        Ok(quotes)
    }

    fn preview_events(&self, round: u32, events: &[Event]) {
        if let Some(executor) = &self.executor {
            executor.writer.preview_events(round, events);
        }
    }

    async fn commit(&self, round: u32, mut events: Vec<Event>) -> Result<(), AbortReason> {
        let Some(executor) = &self.executor else { return Ok(()) };
        self.cancel_speculative_calls_except(&[]);
        self.has_committed.store(true, Relaxed);
        if let [Event::Ended { error: Some(error), .. }] = &events[..]
            && executor.requeues_on_error
        {
            events = vec![Event::Deferred { error: error.clone() }];
        }
        // After an error or a cancellation, user commands stay queued until the run is resumed.
        if matches!(events[..],
            [Event::Ended { stop: Some(stop), .. }] if stop != StopReason::Cancelled)
        {
            let commands = executor.writer.take_user_commands();
            executor.writer.push(round, commands.into_iter().map(build_late_command_warning));
        }
        commit_events(executor, round, events).await
    }

    fn take_user_commands(&self) -> Result<Vec<UserCommand>, AbortReason> {
        let is_active = |executor: &&Arc<CallExecutor>| {
            !executor.cancel.is_cancelled() && !executor.writer.is_cancelled()
        };
        let executor = self.executor.as_ref().filter(is_active).ok_or(AbortReason::Cancelled)?;
        // Changing the board would invalidate the recorded calls of a round that is being resumed.
        let is_between_rounds =
            self.has_committed.load(Relaxed) || self.replay_cache.results.is_empty();
        Ok(if is_between_rounds { executor.writer.take_user_commands() } else { Vec::new() })
    }

    fn get_spent(&self) -> Usage {
        self.executor
            .as_ref()
            .map_or(Usage::NOTHING, |executor| executor.budget_tracker.get_usage())
    }
}
