//! Reconstructs a run from its records, for display, resume and replay.

use serde_json::Value;

use super::run::RunEngine;
use crate::error::BadInput;
use crate::protocol::event::{Event, EventCategory};
use crate::protocol::host::{AbortReason, Host};
use crate::protocol::outcome::{Outcome, Status, StopReason};
use crate::usage::Usage;

/// The maximum length of a value in a mismatch message.
const MAX_DIFF_VALUE_BYTES: usize = 400;

/// A fold over one run's records. A round's events are applied only when the round is committed.
#[derive(Debug, Clone)]
pub struct History {
    run: RunEngine,
    uncommitted_events: Vec<Event>,
    usage: Usage,
    /// The `Ended` event, unless the run has since resumed.
    end_event: Option<Event>,
}

impl History {
    /// Creates a history from `first_event`, which must be `Started`.
    pub fn new(first_event: &Event) -> Result<Self, BadInput> {
        let Event::Started { run, problem, rules } = first_event else {
            return Err(BadInput::new(
                "the first record is not a `started` event",
                "verify the run",
            ));
        };
        let run = RunEngine::new(run.clone(), (**rules).clone(), problem)?;
        Ok(Self { run, uncommitted_events: Vec::new(), usage: Usage::NOTHING, end_event: None })
    }

    /// Applies the next event.
    pub fn apply_event(&mut self, round: u32, event: &Event) {
        event.accumulate_usage(&mut self.usage);
        match event.get_category() {
            EventCategory::Call => {}
            EventCategory::Run => {
                if matches!(event, Event::Ended { .. }) {
                    self.end_event = Some(event.clone());
                } else if matches!(event, Event::Resumed { .. } | Event::Forked { .. }) {
                    self.uncommitted_events.clear();
                    self.end_event = None;
                }
                self.run.apply_event(round, event);
            }
            EventCategory::Round => {
                self.uncommitted_events.push(event.clone());
                if matches!(event, Event::Closed { .. }) {
                    for event in self.uncommitted_events.drain(..) {
                        self.run.apply_event(round, &event);
                    }
                }
            }
        }
    }

    /// Returns the run as of its last committed round.
    pub fn get_engine(&self) -> &RunEngine {
        &self.run
    }

    /// Returns the total usage so far.
    pub fn get_spent(&self) -> Usage {
        self.usage
    }

    /// Builds the outcome, whose status is `Running` if the run has not ended.
    pub fn build_outcome(&self) -> Outcome {
        let Some(Event::Ended { stop, error, .. }) = &self.end_event else {
            let outcome = self.run.build_outcome(Some(&AbortReason::Cancelled), self.usage);
            return Outcome {
                status: Status::Running,
                stop: None,
                solution: None,
                answer: None,
                ..outcome
            };
        };
        let abort_reason = match stop {
            Some(StopReason::Cancelled) => Some(AbortReason::Cancelled),
            _ => error.clone().map(AbortReason::Failed),
        };
        self.run.build_outcome(abort_reason.as_ref(), self.usage)
    }

    /// Verifies `event` before it is applied. If it commits a round or ends the run, re-executes
    /// that step and reports the first difference from the recorded events.
    pub async fn verify_event(&self, event: &Event, host: &impl Host) -> Result<(), String> {
        match event {
            Event::Closed { .. } if self.run.get_stop_reason().is_some() => {
                Err("a stop condition holds, but the ledger has another round".into())
            }
            Event::Closed { .. } => {
                let (_, replayed) = self.run.run_next_round(host).await.map_err(
                    |abort_reason| match abort_reason {
                        AbortReason::Failed(message) | AbortReason::TooLarge(message) => message,
                        AbortReason::Cancelled => "the replay was cancelled".into(),
                    },
                )?;
                self.uncommitted_events
                    .iter()
                    .chain([event])
                    .zip(&replayed)
                    .try_for_each(compare_events)
            }
            Event::Ended { stop: Some(stop), usage, .. } if *stop != StopReason::Cancelled => {
                let Outcome { status, stop, error, .. } = self.run.build_outcome(None, *usage);
                compare_events((event, &Event::Ended { status, stop, error, usage: *usage }))
            }
            _ => Ok(()),
        }
    }
}

fn compare_events((recorded, replayed): (&Event, &Event)) -> Result<(), String> {
    let [recorded, replayed] = [recorded, replayed].map(|event| serde_json::json!(event));
    let mut path = Vec::new();
    let mut values = (&recorded, &replayed);
    while let (Value::Object(expected), Value::Object(actual)) = values
        && let Some(key) =
            expected.keys().chain(actual.keys()).find(|key| expected.get(*key) != actual.get(*key))
    {
        path.push(key.as_str());
        values = (&values.0[key], &values.1[key]);
    }
    if path.is_empty() {
        return Ok(());
    }
    let [expected, actual] = [values.0, values.1].map(|value| {
        let text = value.to_string();
        text[..text.floor_char_boundary(MAX_DIFF_VALUE_BYTES)].to_owned()
    });
    let kind = recorded["event"].as_str().unwrap_or_default();
    let path = path.join(".");
    Err(format!("the `{kind}` record has {expected} as its `{path}`, but the rules give {actual}"))
}
