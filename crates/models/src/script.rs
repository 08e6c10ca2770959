//! Provides a scripted model for tests.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use blackboard_core::{CONTROL, CRITIC, Fault, FaultKind, Reply, Request};
use parking_lot::Mutex;
use serde_json::json;

use crate::model::Model;

/// A fake model that returns predefined replies, in order for each actor.
///
/// Clones share state, so keep one to inspect the [`requests`](Self::requests) afterwards. A
/// request for an actor with no replies left ends the run with an error.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Script(Arc<Mutex<ScriptState>>);

#[derive(Debug, Default)]
struct ScriptState {
    replies: HashMap<String, VecDeque<Result<Reply, Fault>>>,
    requests: Vec<Request>,
}

impl Script {
    /// Creates an empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// The control unit selects these names.
    pub fn selects<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: Vec<_> = names.into_iter().collect();
        self.says(CONTROL, json!({"activate": names, "why": "It is in the script."}))
    }

    /// A specialist adds an entry.
    pub fn adds(self, specialist: &str, content: &str) -> Self {
        self.says(specialist, json!({"add": content}))
    }

    /// A specialist revises entry `id`.
    pub fn revises(self, specialist: &str, id: u32, content: &str, reason: &str) -> Self {
        self.says(specialist, json!({"revise": id, "content": content, "reason": reason}))
    }

    /// A specialist retracts entry `id`.
    pub fn retracts(self, specialist: &str, id: u32, reason: &str) -> Self {
        self.says(specialist, json!({"retract": id, "reason": reason}))
    }

    /// A specialist adds an entry with a quote from a source or a tool.
    pub fn quotes(self, specialist: &str, content: &str, source: &str, quote: &str) -> Self {
        self.says(
            specialist,
            json!({"add": content, "cites": [{"source": source, "quote": quote}]}),
        )
    }

    /// A specialist calls a tool.
    pub fn calls(self, specialist: &str, tool: &str, arguments: serde_json::Value) -> Self {
        self.says(specialist, json!({"tool": tool, "arguments": arguments}))
    }

    /// The critic accepts `solution`, supported by `entries`.
    pub fn solves_from(self, solution: &str, entries: &[u32]) -> Self {
        self.says(CRITIC, json!({"solved": true, "solution": solution, "entries": entries}))
    }

    /// The critic returns `objection` and `best_candidate`.
    pub fn objects(self, objection: &str, best_candidate: &str) -> Self {
        self.says(
            CRITIC,
            json!({"solved": false, "best_candidate": best_candidate, "objection": objection}),
        )
    }

    /// The critic accepts `solution`.
    pub fn solves(self, solution: &str) -> Self {
        self.says(CRITIC, json!({"solved": true, "solution": solution}))
    }

    /// A specialist, `control` or `critic` replies with exactly this text.
    pub fn says(self, actor: &str, text: impl ToString) -> Self {
        self.gives(actor, Ok(Reply::new(text.to_string())))
    }

    /// Queues `result` as the outcome of an attempt by `actor`.
    pub fn gives(self, actor: &str, result: Result<Reply, Fault>) -> Self {
        self.0.lock().replies.entry(actor.to_owned()).or_default().push_back(result);
        self
    }

    /// Returns all requests received so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.0.lock().requests.clone()
    }
}

impl Model for Script {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        let call_id = &request.call_id;
        let mut state = self.0.lock();
        state.requests.push(request.clone());
        state.replies.get_mut(&call_id.actor).and_then(VecDeque::pop_front).unwrap_or_else(|| {
            Err(Fault::new(
                FaultKind::Fatal,
                format!("no queued reply for `{}` in round {}", call_id.actor, call_id.round),
            ))
        })
    }

    fn name(&self) -> &str {
        "script"
    }
}
