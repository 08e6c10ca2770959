//! The result of a run, which is identical in every interface.

use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::diagnosis::{Hypothesis, TimelineEvent};
use crate::arbitrator::{CandidateAnswer, Conflict, Node, Score};
use crate::board::Board;
use crate::board::entry::{Entry, EntryId};
use crate::usage::Usage;

/// The identifier of a run.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct RunId(pub String);

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether a run found a solution.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The run has a solution.
    Solved,
    /// The run ended without a solution.
    Unsolved,
    /// An error or a crash ended the run.
    Interrupted,
    /// The run has not ended.
    Running,
}

/// The condition that ended a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StopReason {
    /// The critic judged the problem solved.
    Critic,
    /// The arbitrator judged the locked board.
    Arbitrator,
    /// Another call would have exceeded the budget.
    Budget,
    /// The round limit was reached.
    Rounds,
    /// Only the user can supply what is missing. The outcome's `question` asks for it.
    Input,
    /// The user cancelled the run.
    Cancelled,
}

/// The precondition for resuming a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResumeRequirement {
    /// No precondition: the run was stopped, or a witness failed and can be retried.
    Nothing,
    /// A higher round limit.
    Rounds,
    /// A larger budget.
    Budget,
}

/// A turn that produced no usable output.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FailedTurn {
    /// The round number.
    pub round: u32,
    /// The name of the actor.
    pub author: String,
    /// The error message.
    pub reason: String,
}

/// The result of a run. It displays as a short plain-text answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// The run id.
    pub run: RunId,
    /// Whether the run found a solution.
    pub status: Status,
    /// The condition that ended the run; absent after an error.
    pub stop: Option<StopReason>,
    /// The number of completed rounds.
    pub rounds: u32,
    /// Whether the result was reused from an earlier run.
    pub reused: bool,
    /// The answer, only when solved.
    pub solution: Option<String>,
    /// The solution as JSON, if a solution schema is configured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Value>,
    /// The critic's latest best answer.
    pub best_candidate: Option<String>,
    /// The critic's latest objection, unless solved.
    pub objection: Option<String>,
    /// The critic's question for the user, if the run stopped for input.
    #[serde(default)]
    pub question: Option<String>,
    /// The run that this run follows up on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<RunId>,
    /// The entries that the solution or the best candidate references. The first states the answer.
    pub entries: Vec<EntryId>,
    /// The budget limit that stopped the run.
    pub limit: Option<String>,
    /// The error that interrupted the run.
    pub error: Option<String>,
    /// Turns that failed.
    pub failed_turns: Vec<FailedTurn>,
    /// Whether a verified citation supports the solution. If not, only the critic's verdict does.
    pub grounded: bool,
    /// The numbers, times and identifiers of the solution or the best candidate that its evidence
    /// does not contain. Empty in a run with no sources or tools.
    #[serde(default)]
    pub unverified: Vec<String>,
    /// A score from 0 to 1, if the entries state a confidence.
    pub confidence: Option<f64>,
    /// The breakdown of `confidence`.
    pub score: Option<Score>,
    /// The answers of witnesses that disagree.
    pub rivals: Vec<CandidateAnswer>,
    /// The supporting and opposing entries of each linked entry.
    pub graph: Vec<Node>,
    /// The unresolved conflicts.
    pub conflicts: Vec<Conflict>,
    /// The questions on the board that are still open.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open_questions: Vec<EntryId>,
    /// The candidate causes of an incident, in descending order of confidence.
    #[serde(default)]
    pub hypotheses: Vec<Hypothesis>,
    /// The events that the analyzers observed, in chronological order.
    #[serde(default)]
    pub timeline: Vec<TimelineEvent>,
    /// Warnings about input that was skipped, masked, truncated or not filtered.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// Whether the run diagnosed an incident.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_diagnosis: bool,
    /// The final board.
    #[schemars(with = "Vec<Entry>")]
    pub board: Board,
    /// The total usage of the run.
    pub usage: Usage,
}

impl Outcome {
    /// Returns whether the run has a solution.
    pub fn is_solved(&self) -> bool {
        self.status == Status::Solved
    }

    /// Appends `warnings`, skipping duplicates.
    pub fn add_warnings(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    /// Returns the precondition for resuming the run, or `None` if it cannot be resumed.
    pub fn get_resume_requirement(&self) -> Option<ResumeRequirement> {
        match self.stop {
            None | Some(StopReason::Cancelled) => Some(ResumeRequirement::Nothing),
            Some(StopReason::Rounds) => Some(ResumeRequirement::Rounds),
            Some(StopReason::Budget) => Some(ResumeRequirement::Budget),
            Some(StopReason::Input) => None,
            Some(_) if self.is_solved() || self.failed_turns.is_empty() => None,
            Some(_) => Some(ResumeRequirement::Nothing),
        }
    }

    /// Deserializes `answer`. Returns `None` unless the run is solved and has a solution schema.
    pub fn answer_as<T: DeserializeOwned>(&self) -> serde_json::Result<Option<T>> {
        self.answer.as_ref().map(T::deserialize).transpose()
    }

    /// Returns the live entries that support the solution or the best candidate, transitively.
    pub fn cited(&self) -> Vec<&Entry> {
        let mut cited = self.board.collect_dependencies(&self.entries);
        cited.retain(|entry| entry.is_finding() && self.board.get(entry.id).is_some());
        cited
    }

    /// Formats the caveat that lists `unverified`, if it has any terms.
    pub fn format_unverified(&self) -> Option<String> {
        (!self.unverified.is_empty())
            .then(|| format!("Not found in the evidence: {}", self.unverified.join("; ")))
    }

    /// Formats a one-sentence summary of how the run ended.
    pub fn format_headline(&self) -> String {
        let rounds = format!("{} round{}", self.rounds, if self.rounds == 1 { "" } else { "s" });
        match (self.status, self.stop) {
            (Status::Running, _) => format!("Running, after {rounds}."),
            (Status::Solved, Some(StopReason::Arbitrator)) => "Solved.".to_owned(),
            (_, Some(StopReason::Arbitrator)) => "Unsolved.".to_owned(),
            (_, Some(StopReason::Budget)) => {
                format!("Unsolved after {rounds}: {}.", self.limit.as_deref().unwrap_or_default())
            }
            (Status::Solved, _) => format!("Solved in {rounds}."),
            (_, Some(StopReason::Cancelled)) => format!("Unsolved: cancelled after {rounds}."),
            (_, Some(StopReason::Input)) => {
                format!("Unsolved after {rounds}: it needs your input.")
            }
            (_, Some(_)) => format!("Unsolved after {rounds}."),
            (_, None) if self.error.is_none() => format!("Unsolved: interrupted after {rounds}."),
            (_, None) => format!("Unsolved: interrupted by an error after {rounds}."),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![self.solution.clone().unwrap_or_else(|| self.format_headline())];
        if self.solution.is_none() {
            for (label, text) in [
                ("Best candidate", &self.best_candidate),
                ("Objection", &self.objection),
                ("Question", &self.question),
            ] {
                lines.extend(text.iter().map(|text| format!("{label}: {text}")));
            }
            lines.extend(self.rivals.iter().map(|rival| format!("Rival answer: {}", rival.text)));
        }
        lines.extend(self.format_unverified());
        f.write_str(&crate::text::escape_control_chars(&lines.join("\n")))
    }
}
