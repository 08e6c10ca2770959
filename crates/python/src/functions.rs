//! Python functions as models, experts and tools.

use std::num::NonZeroU32;

use blackboard::text::mask;
use blackboard::{
    Action, Board, Entry, Expert, ExpertError, Fault, FaultKind, Limits, Model, ModelSettings,
    RateLimiter, Reply, Request, Team, Tool, Usage,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::PythonChannel;

/// How a Python function is used in a team.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FunctionSpec {
    /// The model of `actor`, or the default model if `actor` is `None`.
    Model {
        actor: Option<String>,
        name: String,
        settings: Box<ModelSettings>,
    },
    Expert {
        name: String,
        capability: String,
        is_check: bool,
    },
    Tool {
        specialist: String,
        name: String,
        description: String,
        schema: Value,
        is_read_only: bool,
        seconds: f64,
    },
}

/// A Python function, addressed by a run's channel and its index in the team.
#[derive(Clone)]
pub struct Function {
    pub python_channel: PythonChannel,
    pub index: usize,
}

impl FunctionSpec {
    pub fn add_to_team(self, team: Team, function: Function) -> Team {
        match self {
            Self::Model { actor, name, settings } => {
                assign_model(team, actor, PythonModel { function, name, settings: *settings })
            }
            Self::Expert { name, capability, is_check } => {
                team.expert(PythonExpert { function, name, capability, is_check })
            }
            Self::Tool { specialist, name, description, schema, is_read_only, seconds } => {
                let call = move |arguments| {
                    let Function { python_channel, index } = function.clone();
                    async move { Ok(python_channel.call(index, arguments).await?) }
                };
                let tool = Tool::new(name, description, schema, call)
                    .timeout(std::time::Duration::try_from_secs_f64(seconds).unwrap_or_default());
                team.tool_for(&specialist, if is_read_only { tool.read_only() } else { tool })
            }
        }
    }
}

/// Sets the model of `actor`, or the default model if `actor` is `None`.
pub fn assign_model(team: Team, actor: Option<String>, model: impl Model) -> Team {
    match actor {
        Some(actor) => team.model_for(actor, model),
        None => team.model(model),
    }
}

struct PythonModel {
    function: Function,
    name: String,
    settings: ModelSettings,
}

impl Model for PythonModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        let Request { prompt, call_id, role, sampling, .. } = request;
        let prompt = json!({
            "text": prompt, "role": role, "actor": call_id.actor, "schema": request.schema(),
            "max_output_tokens": sampling.max_output_tokens,
            "temperature": sampling.temperature, "seed": sampling.seed,
        });
        let reply = self.function.python_channel.call(self.function.index, prompt).await;
        let reply =
            reply.and_then(|json| serde_json::from_str(&json).map_err(|error| error.to_string()));
        // The user's client has already retried, and its error may contain an API key.
        reply.map_err(|error| Fault::new(FaultKind::Rejected, mask(&error)))
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn limits(&self) -> Limits {
        let ModelSettings { concurrency, requests_per_minute, .. } = self.settings;
        let rate_limiter = concurrency
            .or(requests_per_minute)
            .map(|_| RateLimiter::get_shared(&self.name, NonZeroU32::MAX));
        self.settings.apply_limits(Limits { rate_limiter, ..Limits::default() })
    }

    fn cost(&self, usage: &Usage) -> Option<f64> {
        self.settings.price.map(|price| price.calculate_cost(usage))
    }
}

struct PythonExpert {
    function: Function,
    name: String,
    capability: String,
    is_check: bool,
}

impl Expert for PythonExpert {
    fn name(&self) -> &str {
        &self.name
    }

    fn capability(&self) -> &str {
        &self.capability
    }

    fn is_check(&self) -> bool {
        self.is_check
    }

    async fn contribute(&self, board: &Board) -> Result<Action, ExpertError> {
        let action =
            self.function.python_channel.call(self.function.index, serialize_board(board)).await?;
        Ok(match serde_json::from_value(serde_json::from_str(&action)?)? {
            Action::Add { content, evidence } if content.is_empty() => evidence.into(),
            action => action,
        })
    }
}

pub fn serialize_board(board: &Board) -> Value {
    let get_id = |entry: &Entry| entry.id;
    let (findings, answers): (Vec<_>, Vec<_>) = (
        board.findings().map(get_id).collect(),
        board.list_answers().into_iter().map(get_id).collect(),
    );
    json!({"entries": board, "findings": findings, "answers": answers, "proposal": board.get_proposal().map(get_id)})
}
