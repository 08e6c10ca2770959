//! Evaluates a team against one agent, and against self-consistency at equal token usage.

pub(crate) mod answer_extraction;
pub(crate) mod arms;
pub(crate) mod choices;
pub(crate) mod formats;
pub(crate) mod generate;
pub(crate) mod incidents;
mod negation;
mod progress;
pub(crate) mod report;
pub(crate) mod score;
pub mod stats;
mod teams;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use blackboard_core::{BadInput, Status, Usage};
use blackboard_models::NamedModel;
use futures::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::arms::Arms;
pub use self::arms::MAX_SAMPLES;
pub use self::formats::read_questions;
pub use self::generate::generate_investigations;
pub use self::incidents::{DiagnosisScore, KnownCause};
pub use self::report::{ArmSummary, Bin, DiagnosisSummary, Difference, Report};
pub use self::score::Scorer;
use crate::batch::{Batch, get_concurrency};
use crate::error::Error;
use crate::task::spawn_abort_on_drop;
use crate::team::Team;

/// A problem whose answer is known.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Question {
    /// The identifier of the question in the results.
    pub id: Value,
    /// The problem, with any choices.
    pub problem: String,
    /// The expected answer; `None` if the expected status is unsolved.
    pub answer: Option<String>,
    /// The method that compares a solution with `answer`.
    pub scorer: Scorer,
    /// Private text for each specialist, keyed by specialist name.
    pub facts: BTreeMap<String, String>,
    /// Source paths, each with its specialist's name, or `None` if shared by all specialists.
    pub sources: Vec<(Option<String>, PathBuf)>,
    /// The cause, if the question is an incident to diagnose.
    pub known_cause: Option<KnownCause>,
}

impl Question {
    /// Creates a question with no facts or sources.
    pub fn new(id: impl Into<Value>, problem: &str, answer: Option<&str>, scorer: Scorer) -> Self {
        let (id, problem, answer) = (id.into(), problem.to_owned(), answer.map(str::to_owned));
        Self {
            id,
            problem,
            answer,
            scorer,
            facts: BTreeMap::new(),
            sources: Vec::new(),
            known_cause: None,
        }
    }
}

/// A configuration that an evaluation runs on every question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Arm {
    /// The team.
    Team,
    /// One agent with all the team's sources and tools.
    OneAgent,
    /// A majority vote over samples of that agent, at the team's token usage.
    SelfConsistency,
    /// The analyzers alone; only for incidents.
    NoModel,
}

/// The configuration of an evaluation.
#[derive(Debug, Clone)]
pub struct Eval {
    /// The concurrency limit for questions, and the total budget of all runs.
    pub batch: Batch,
    /// The arms to run; all by default.
    pub arms: Vec<Arm>,
    /// The number of trials per question and arm.
    pub repeats: NonZeroU32,
    /// Names of roles or specialists to ablate. Each adds an arm that runs without it.
    pub without: Vec<String>,
    /// The model that judges answers; defaults to the team's model.
    pub judge: Option<NamedModel>,
}

impl Default for Eval {
    fn default() -> Self {
        let arms = vec![Arm::Team, Arm::OneAgent, Arm::SelfConsistency, Arm::NoModel];
        Self {
            batch: Batch::default(),
            arms,
            repeats: NonZeroU32::MIN,
            without: Vec::new(),
            judge: None,
        }
    }
}

/// The result of one arm on one repeat of one question.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The 1-based index of the question.
    pub number: usize,
    /// The question's id.
    pub id: Value,
    /// The 1-based index of the repeat.
    pub repeat: u32,
    /// `team`, `one agent`, `self-consistency`, `no model` or `without NAME`.
    pub arm: String,
    /// The run ids: one, or one per self-consistency sample.
    pub runs: Vec<String>,
    /// Solved, unsolved, or interrupted by an error.
    pub status: Status,
    /// The run's solution.
    pub solution: Option<String>,
    /// The answer that the scorer extracted from `solution`.
    pub answer: Option<String>,
    /// The expected answer.
    pub expected: Option<String>,
    /// Whether `solution` matches `expected`, or both are `None`.
    pub correct: bool,
    /// The ranking of the known cause, if the question is an incident.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<DiagnosisScore>,
    /// The run's confidence; for self-consistency, the winning answer's fraction of the votes.
    pub confidence: Option<f64>,
    /// The usage of the runs.
    pub usage: Usage,
    /// The usage of the judge.
    pub judge_usage: Usage,
    /// The wall-clock duration in seconds.
    pub seconds: f64,
    /// The error that prevented running or scoring the trial.
    pub error: Option<String>,
}

pub(crate) async fn run_evaluation(
    team: &Team,
    questions: Vec<Question>,
    eval: Eval,
) -> Result<impl Stream<Item = Result<Vec<Trial>, BadInput>> + use<>, Error> {
    let arms = Arc::new(Arms::new(team, &eval).await?);
    for question in &questions {
        let add_context = |error: BadInput| error.with_context(format!("question {}", question.id));
        arms.validate_question(question).map_err(add_context)?;
    }
    let (final_arms, is_complete) = (arms.clone(), Arc::new(AtomicBool::new(true)));
    let final_is_complete = is_complete.clone();
    let spawn_question = move |(number, question)| {
        let (arms, is_complete) = (arms.clone(), is_complete.clone());
        spawn_abort_on_drop(async move {
            let result = arms.run_question(number, &question, eval.repeats.get()).await;
            let has_ended = |trial: &Trial| trial.status != Status::Interrupted;
            let have_all_ended = result.as_ref().is_ok_and(|trials| trials.iter().all(has_ended));
            is_complete.fetch_and(have_all_ended, Ordering::Relaxed);
            result
        })
    };
    // Polled only after the caller has consumed the last result.
    let finalizer = stream::once(async move {
        let progress = final_arms.progress.as_ref();
        let progress = progress.filter(|_| final_is_complete.load(Ordering::Relaxed))?;
        let error = progress.mark_finished().await.err()?;
        Some(Err(BadInput::new(error.to_string(), "check the store")))
    });
    Ok(stream::iter((1..).zip(questions))
        .map(spawn_question)
        .buffer_unordered(get_concurrency(team, &eval.batch))
        .chain(finalizer.filter_map(std::future::ready).boxed()))
}
