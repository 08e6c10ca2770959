//! The configuration that the engine needs to execute a run.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::event::Event;
use super::tool::SpecialistContext;
use crate::board::Board;
use crate::board::entry::Entry;
use crate::board::evidence::Confidence;
use crate::config::reply_format::ReplyFormat;
use crate::config::role::Role;
use crate::config::roster::{Kind, Roster};
use crate::config::solution_schema::SolutionSchema;
use crate::config::template::Prompts;

/// The execution mode of a team.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// The team runs in rounds, with a control unit and a critic.
    #[default]
    Board,
    /// Each expert writes once, and the arbitrator answers.
    Witness,
}

/// The engine's configuration for one run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// The members that can be selected.
    pub roster: Arc<Roster>,
    /// The enabled roles. Without a control unit every member acts, and without a critic the first
    /// verdict's candidate is accepted.
    #[serde(default = "Role::list_default_roles")]
    pub roles: BTreeSet<Role>,
    /// The schema that a solution must conform to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<SolutionSchema>,
    /// The prompt templates.
    pub prompts: Arc<Prompts>,
    /// The set of fields that replies must contain.
    pub form: ReplyFormat,
    /// The execution mode.
    pub mode: Mode,
    /// The maximum number of rounds.
    pub rounds: NonZeroU32,
    /// The minimum confidence of a solution in witness mode.
    pub min_confidence: Confidence,
    /// The experts that the router skips because they do not apply to the problem.
    pub passed_over: Vec<String>,
    /// Whether the run diagnoses an incident, in which case the critic judges a hypothesis first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_diagnosis: bool,
    /// The context of each specialist that has sources or tools, keyed by name.
    pub desks: BTreeMap<String, Arc<SpecialistContext>>,
}

impl Rules {
    /// Applies `event` if it changes the round limit or the roster.
    pub(crate) fn apply_event(&mut self, event: &Event) {
        match event {
            Event::Resumed { rounds, .. } | Event::Forked { rounds, .. } => self.rounds = *rounds,
            Event::Formed { roster, .. } => self.roster = roster.clone(),
            _ => {}
        }
    }

    /// Returns whether a solution must be supported by a verified citation.
    pub(crate) fn requires_citations(&self) -> bool {
        !self.desks.is_empty()
    }

    /// Returns whether the member `name` is an analyzer or the `diagnosis` expert.
    pub fn is_analyzer(&self, name: &str) -> bool {
        self.desks.get(name).is_some_and(|context| context.is_analyzer)
    }

    /// Returns whether a model specialist wrote `entry`.
    pub(crate) fn is_model_finding(&self, entry: &Entry) -> bool {
        entry.is_finding()
            && self.roster.find(&entry.author).is_some_and(|member| member.kind == Kind::Model)
    }

    /// The critic may ask the user only after a specialist has looked for the answer.
    pub(crate) fn can_ask_user(&self, board: &Board) -> bool {
        self.form == ReplyFormat::Evidence
            && board.entries().any(|entry| self.is_model_finding(entry))
    }

    /// Returns whether the run has a setup round (round 0).
    pub(crate) fn has_setup_round(&self) -> bool {
        self.mode == Mode::Board
            && (self.roles.contains(&Role::Recruiter) || !self.list_setup_specialists().is_empty())
    }

    pub(crate) fn list_setup_specialists(&self) -> Vec<&str> {
        let names = self.roster.list_specialists().map(|member| member.name.as_str());
        names
            .filter(|name| self.desks.get(*name).is_some_and(|context| context.reports_first))
            .collect()
    }

    /// Groups `actors` so that each runs after the actors whose entries it reads.
    pub(crate) fn split_into_stages<'a>(&self, actors: Vec<&'a str>) -> [Vec<&'a str>; 3] {
        let mut stages = [const { Vec::new() }; 3];
        for actor in actors {
            let stage_index = match self.roster.find(actor).map(|member| member.kind) {
                Some(Kind::Synthesizer) => 1,
                Some(Kind::Checker) if self.mode == Mode::Witness => 2,
                _ => 0,
            };
            stages[stage_index].push(actor);
        }
        stages
    }
}
