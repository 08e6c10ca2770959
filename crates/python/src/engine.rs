//! Executes runs on a Tokio runtime, and queues their messages for Python.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use blackboard::{Batch, Case, Error, Fork, Outcome, Run};
use futures::{StreamExt, stream};
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::team::Team;
use crate::{parse_json, to_python_error};

/// The channel id, the message kind, the call id and the JSON payload.
type Message = (u64, &'static str, u64, String);
type PendingCalls = HashMap<u64, oneshot::Sender<Result<String, String>>>;

/// The channel from one run or batch to Python.
#[derive(Clone)]
pub struct PythonChannel {
    id: u64,
    queue: Sender<Message>,
    pending_calls: Arc<Mutex<PendingCalls>>,
}

fn lock_mutex<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl PythonChannel {
    /// Creates a channel with no receiver, for a team that is only validated.
    pub fn closed() -> Self {
        Self { id: 0, queue: channel().0, pending_calls: Arc::default() }
    }

    fn send(&self, kind: &'static str, call_id: u64, value: &impl Serialize) {
        let _ = self.queue.send((
            self.id,
            kind,
            call_id,
            serde_json::to_string(value).unwrap_or_default(),
        ));
    }

    /// Calls one of the team's Python functions. Dropping the future cancels it, if it is async.
    pub async fn call(&self, function_index: usize, argument: Value) -> Result<String, String> {
        static NEXT_CALL_ID: AtomicU64 = AtomicU64::new(0);
        struct PendingCallGuard<'a>(&'a PythonChannel, u64);
        impl Drop for PendingCallGuard<'_> {
            fn drop(&mut self) {
                if lock_mutex(&self.0.pending_calls).remove(&self.1).is_some() {
                    self.0.send("abandon", self.1, &());
                }
            }
        }
        let (pending, (sender, receiver)) =
            (PendingCallGuard(self, NEXT_CALL_ID.fetch_add(1, Relaxed)), oneshot::channel());
        lock_mutex(&self.pending_calls).insert(pending.1, sender);
        self.send("call", pending.1, &(function_index, argument));
        receiver.await.map_err(|error| error.to_string())?
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Job {
    Solve(String),
    Resume(String),
    Fork(String, Fork),
    Ask(String, String),
    Batch {
        name: String,
        concurrency: NonZeroU32,
        total_tokens: Option<u64>,
        total_cost: Option<f64>,
    },
}

#[pyclass(frozen, module = "blackboard._native")]
pub struct Engine {
    /// Never shut down, because shutdown would block on a model that is still loading.
    pub runtime: &'static Runtime,
    python_channel: PythonChannel,
    messages: Mutex<Receiver<Message>>,
}

#[pymethods]
impl Engine {
    #[new]
    fn new() -> PyResult<Self> {
        let ((queue, messages), runtime) = (channel(), Box::leak(Box::new(Runtime::new()?)));
        Ok(Self {
            runtime,
            python_channel: PythonChannel { queue, ..PythonChannel::closed() },
            messages: messages.into(),
        })
    }

    /// Waits for the next messages.
    fn wait(&self, py: Python<'_>) -> Vec<Message> {
        py.detach(|| {
            let messages = lock_mutex(&self.messages);
            messages.recv().into_iter().chain(messages.try_iter()).collect()
        })
    }

    fn reply(&self, call_id: u64, is_ok: bool, text: String) {
        if let Some(sender) = lock_mutex(&self.python_channel.pending_calls).remove(&call_id) {
            let _ = sender.send(if is_ok { Ok(text) } else { Err(text) });
        }
    }

    /// Starts `job`. The last message on `channel_id` has the kind `end`.
    fn start(
        &self,
        channel_id: u64,
        team: &Team,
        job: &str,
        send_records: bool,
    ) -> PyResult<Handle> {
        let (python_channel, cancel) = (
            PythonChannel { id: channel_id, ..self.python_channel.clone() },
            CancellationToken::new(),
        );
        let (team, (cases, queue)) =
            (team.bind_functions(&python_channel), mpsc::unbounded_channel());
        let handle = Handle { cancel: cancel.clone(), cases: Some(cases).into() };
        let run = match parse_json(job)? {
            Job::Solve(problem) => team.start(problem).map_err(to_python_error)?,
            Job::Resume(run) => team.resume(&run),
            Job::Fork(run, fork) => team.fork(&run, fork),
            Job::Ask(run, question) => team.ask(&run, &question),
            Job::Batch { name, concurrency, total_tokens, total_cost } => {
                let batch = Batch { name, concurrency, total_tokens, total_cost, enqueue: false };
                self.runtime.spawn(async move {
                    let result = cancel
                        .run_until_cancelled(execute_batch(&team, queue, batch, &python_channel))
                        .await;
                    python_channel.send(
                        "end",
                        0,
                        &result.and_then(Result::err).map(|error| serialize_result(&Err(error))),
                    );
                });
                return Ok(handle);
            }
        };
        self.runtime.spawn(async move {
            let result = execute_run(run, &cancel, send_records.then_some(&python_channel)).await;
            python_channel.send("end", 0, &serialize_result(&result));
        });
        Ok(handle)
    }
}

async fn execute_run(
    mut run: Run,
    cancel: &CancellationToken,
    python_channel: Option<&PythonChannel>,
) -> Result<Outcome, Error> {
    loop {
        tokio::select! {
            () = cancel.cancelled() => break run.cancel(),
            record = run.next_record() => match record {
                Some(record) => {
                    if let Some(python_channel) = python_channel {
                        python_channel.send("item", 0, &record);
                    }
                }
                None => break,
            },
        };
    }
    run.outcome().await
}

async fn execute_batch(
    team: &blackboard::Team,
    mut cases: mpsc::UnboundedReceiver<Case>,
    batch: Batch,
    python_channel: &PythonChannel,
) -> Result<(), Error> {
    let results =
        team.batch(stream::poll_fn(move |context| cases.poll_recv(context)), batch).await?;
    results
        .for_each(async |(_, result)| python_channel.send("item", 0, &serialize_result(&result)))
        .await;
    Ok(())
}

/// Serializes an outcome with its headline, display text and cited entry ids.
pub fn serialize_outcome(outcome: &Outcome) -> Value {
    let cited: Vec<_> = outcome.cited().iter().map(|entry| entry.id).collect();
    json!({"fields": outcome, "headline": outcome.format_headline(), "text": outcome.to_string(), "cited": cited})
}

fn serialize_result(result: &Result<Outcome, Error>) -> Value {
    let error = result.as_ref().err().map(|error| {
        let class = match error {
            Error::Store(_) => "StoreError",
            Error::NotReady(_) => "NotReady",
            Error::TooLarge(_) => "TooLarge",
            Error::Interrupted(_) => "Interrupted",
            _ => "BadInput",
        };
        (class, error.to_string())
    });
    json!({"outcome": result.as_ref().map_or_else(Error::get_outcome, Some).map(serialize_outcome), "error": error})
}

/// Dropping it cancels its run or its batch.
#[pyclass(frozen, module = "blackboard._native")]
pub struct Handle {
    cancel: CancellationToken,
    cases: Mutex<Option<mpsc::UnboundedSender<Case>>>,
}

#[pymethods]
impl Handle {
    fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Submits one more problem to a batch.
    fn submit_case(&self, id: String, problem: String) {
        if let Some(cases) = &*lock_mutex(&self.cases) {
            let _ = cases.send(Case::new(id, problem));
        }
    }

    /// Ends the batch's input.
    fn close(&self) {
        lock_mutex(&self.cases).take();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
