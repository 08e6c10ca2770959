//! Manages the speculative model calls that run concurrently with the control unit's call.

use std::future::poll_fn;
use std::pin::{Pin, pin};

use blackboard_core::{CallError, CallId, Event, Reply, Usage};
use futures::FutureExt;
use futures::future::{BoxFuture, MaybeDone, maybe_done};
use parking_lot::Mutex;

use super::executor::CallExecutor;

type CallFuture = BoxFuture<'static, Result<Reply, CallError>>;

pub(crate) struct SpeculativeCall {
    call_id: CallId,
    request_hash: String,
    call: MaybeDone<CallFuture>,
}

/// The speculative calls in flight. A call progresses only while it is polled and may hold a budget
/// reservation, so once the control unit has replied, each must be taken or discarded before
/// another call waits for the budget.
#[derive(Default)]
pub(crate) struct SpeculativeCalls(Mutex<Vec<SpeculativeCall>>);

impl SpeculativeCalls {
    pub fn add_call(&self, call_id: CallId, request_hash: String, call: CallFuture) {
        self.0.lock().push(SpeculativeCall { call_id, request_hash, call: maybe_done(call) });
    }

    /// Awaits `control_call`, polling it first, and polls the speculative calls while it is
    /// pending.
    pub async fn poll_during<T>(&self, control_call: impl Future<Output = T>) -> T {
        let mut control_call = pin!(control_call);
        poll_fn(|context| {
            let result = control_call.as_mut().poll(context);
            if result.is_pending() {
                for speculative in self.0.lock().iter_mut() {
                    _ = speculative.call.poll_unpin(context);
                }
            }
            result
        })
        .await
    }

    /// Removes and returns the speculative call with `request_hash`, if any. Discards all other
    /// speculative calls of `actor`.
    pub fn take_call(
        &self,
        executor: &CallExecutor,
        actor: &str,
        request_hash: &str,
    ) -> Option<CallFuture> {
        self.discard_calls(executor, |speculative| {
            speculative.call_id.actor == actor && speculative.request_hash != request_hash
        });
        let call = self
            .0
            .lock()
            .extract_if(.., |speculative| speculative.request_hash == request_hash)
            .next()?
            .call;
        match call {
            MaybeDone::Future(call) => Some(call),
            MaybeDone::Done(result) => Some(std::future::ready(result).boxed()),
            MaybeDone::Gone => None,
        }
    }

    pub fn retain_actors(&self, executor: &CallExecutor, actors: &[&str]) {
        self.discard_calls(executor, |speculative| {
            !actors.contains(&speculative.call_id.actor.as_str())
        });
    }

    fn discard_calls(
        &self,
        executor: &CallExecutor,
        should_discard: impl Fn(&SpeculativeCall) -> bool,
    ) {
        for SpeculativeCall { call_id, mut call, .. } in
            self.0.lock().extract_if(.., |speculative| should_discard(speculative))
        {
            let reply = Pin::new(&mut call).take_output().and_then(Result::ok);
            let cancellation_usage = executor.budget_tracker.cancel_and_charge(|| drop(call));
            let call_usage = reply.map_or(cancellation_usage, |reply| reply.usage);
            if call_usage.calls > 0 {
                let wasted_tokens = call_usage.tokens();
                executor.budget_tracker.charge_usage(Usage { wasted_tokens, ..Usage::default() });
                let usage = Usage { wasted_tokens, ..call_usage };
                let event = Event::Discarded { actor: call_id.actor, usage };
                executor.writer.push(call_id.round, [event]);
            }
        }
    }
}
