//! Executes the rounds of a run until a stop condition holds.

use std::sync::Arc;

use super::round::Round;
use super::state::State;
use super::{grounding, round, witness};
use crate::arbitrator::{Arbitrator, build_evidence_graph};
use crate::board::author::{CONTROL, CRITIC, USER};
use crate::board::entry::{Entry, EntryId};
use crate::board::evidence::Evidence;
use crate::config::role::Role;
use crate::config::roster::Kind;
use crate::error::BadInput;
use crate::protocol::call::{CallId, Request};
use crate::protocol::diagnosis::{build_timeline, list_hypotheses};
use crate::protocol::event::Event;
use crate::protocol::host::{AbortReason, Host, UserCommand};
use crate::protocol::outcome::{Outcome, RunId, Status, StopReason};
use crate::protocol::rules::{Mode, Rules};
use crate::usage::Usage;

/// The state machine of one run.
#[derive(Debug, Clone)]
pub struct RunEngine {
    id: RunId,
    rules: Rules,
    state: State,
}

impl RunEngine {
    /// The maximum problem size in bytes: several times the largest context window.
    pub const MAX_PROBLEM_BYTES: usize = 16 << 20;

    /// Creates a run with `problem` as entry 1.
    pub fn new(id: RunId, rules: Rules, problem: &str) -> Result<Self, BadInput> {
        Self::check_problem(problem)?;
        Ok(Self { id, rules, state: State::new(problem.trim().to_owned()) })
    }

    /// Rejects a `problem` that is empty or exceeds `MAX_PROBLEM_BYTES`.
    pub fn check_problem(problem: &str) -> Result<(), BadInput> {
        if problem.trim().is_empty() {
            return Err(BadInput::new("the problem is empty", "provide a problem statement"));
        }
        if problem.len() > Self::MAX_PROBLEM_BYTES {
            let limit_mib = Self::MAX_PROBLEM_BYTES >> 20;
            let cause = format!("the problem exceeds the size limit of {limit_mib} MiB");
            return Err(BadInput::new(cause, "remove irrelevant content from the problem"));
        }
        Ok(())
    }

    /// Builds the `Started` event, from which the run can be reconstructed.
    pub fn build_started_event(&self) -> Event {
        let problem = self.get_problem().to_owned();
        Event::Started { run: self.id.clone(), problem, rules: Box::new(self.rules.clone()) }
    }

    /// Returns the text of entry 1.
    pub fn get_problem(&self) -> &str {
        self.state.board.problem()
    }

    /// Returns the team, prompts and round limit.
    pub fn get_rules(&self) -> &Rules {
        &self.rules
    }

    /// Validates `command` and builds its event, without applying the event.
    pub fn build_command_event(&self, command: UserCommand) -> Result<Event, BadInput> {
        let State { board, rounds, .. } = &self.state;
        match command {
            UserCommand::Hint(text) if text.trim().is_empty() => {
                Err(BadInput::new("the hint is empty", "provide the hint text"))
            }
            UserCommand::Hint(text) => {
                let entry = board.create_next_entry(USER, *rounds, text, Evidence::default());
                Ok(Event::Hinted { entry: Arc::new(entry) })
            }
            UserCommand::Retract(id) => match board.get(id) {
                _ if id == EntryId::PROBLEM => Err(BadInput::new(
                    "entry 1 is the problem, which cannot be retracted",
                    "start a new run",
                )),
                None => Err(BadInput::new(
                    format!("entry {id} is not on the board after round {rounds}"),
                    "name an entry that is on the board",
                )),
                Some(entry) if entry.evidence.is_failed_check() => Err(BadInput::new(
                    format!("entry {id} is a failed check, which only its author can withdraw"),
                    "retract the entry that failed it",
                )),
                Some(_) => Ok(Event::Withdrawn { id }),
            },
        }
    }

    /// Applies a recorded event.
    pub fn apply_event(&mut self, round: u32, event: &Event) {
        self.rules.apply_event(event);
        self.state.apply_event(round, event);
    }

    /// Builds the request with which each model actor would start round 1, if round 0 had added
    /// `setup_entries`.
    pub fn build_first_requests<'a>(
        &self,
        setup_entries: impl Iterator<Item = &'a Entry>,
    ) -> Vec<Request> {
        let mut board = self.state.board.clone();
        setup_entries.for_each(|entry| board.push(Arc::new(entry.clone())));
        let models =
            self.rules.roster.list_specialists().filter(|member| member.kind == Kind::Model);
        let roles = [(Role::Control, CONTROL), (Role::Critic, CRITIC)];
        let roles = roles.into_iter().filter(|_| self.rules.mode == Mode::Board);
        let actors = roles.chain(models.map(|member| (Role::Specialist, member.name.as_str())));
        let build_request = |(role, actor): (Role, &str)| {
            let call_id = CallId { round: 1, actor: actor.to_owned(), step: 0, attempt: 1 };
            self.rules.build_request(role, call_id, &board, &[])
        };
        actors.map(build_request).collect()
    }

    /// Executes the run from its last committed round, and returns the outcome and any abort
    /// reason.
    pub async fn execute_run(mut self, host: &impl Host) -> (Outcome, Option<AbortReason>) {
        let abort_reason = self.run_rounds(host).await.err();
        let outcome = self.build_outcome(abort_reason.as_ref(), host.get_spent());
        let Outcome { status, stop, usage, .. } = outcome;
        let event = Event::Ended { status, stop, error: outcome.error.clone(), usage };
        match host.commit(outcome.rounds, vec![event]).await {
            Ok(()) => (outcome, abort_reason),
            Err(abort_reason) => {
                (self.build_outcome(Some(&abort_reason), usage), Some(abort_reason))
            }
        }
    }

    async fn run_rounds(&mut self, host: &impl Host) -> Result<(), AbortReason> {
        while self.get_stop_reason().is_none() {
            self.apply_user_commands(host).await?;
            let (state, events) = self.run_next_round(host).await?;
            for event in &events {
                self.rules.apply_event(event);
            }
            host.commit(state.rounds, events).await?;
            self.state = state;
        }
        Ok(())
    }

    /// Applies and commits the user's queued hints and retractions.
    async fn apply_user_commands(&mut self, host: &impl Host) -> Result<(), AbortReason> {
        let round = self.state.rounds;
        let mut events = Vec::new();
        for command in host.take_user_commands()? {
            let event = self
                .build_command_event(command)
                .unwrap_or_else(|error| Event::Noticed { notice: error.cause });
            self.apply_event(round, &event);
            events.push(event);
        }
        if events.is_empty() { Ok(()) } else { host.commit(round, events).await }
    }

    pub(crate) async fn run_next_round(
        &self,
        host: &impl Host,
    ) -> Result<(State, Vec<Event>), AbortReason> {
        let mut round = Round::new(&self.rules, &self.state);
        match self.rules.mode {
            Mode::Board if round.number == 0 => round::run_setup_round(&mut round, host).await?,
            Mode::Board => round::run_round(&mut round, host).await?,
            Mode::Witness => witness::run_round(&mut round, host).await?,
        }
        Ok(round.close())
    }

    /// Returns the stop condition that holds, if any.
    pub fn get_stop_reason(&self) -> Option<StopReason> {
        let State { solution, out_of_budget, is_locked, rounds, .. } = &self.state;
        match (solution, out_of_budget) {
            _ if self.state.question.is_some() => Some(StopReason::Input),
            (None, Some(_)) if *rounds > 0 => Some(StopReason::Budget),
            _ if *is_locked => Some(StopReason::Arbitrator),
            (Some(_), _) => Some(StopReason::Critic),
            _ => (*rounds >= self.rules.rounds.get()).then_some(StopReason::Rounds),
        }
    }

    pub(crate) fn build_outcome(
        &self,
        abort_reason: Option<&AbortReason>,
        usage: Usage,
    ) -> Outcome {
        let state = self.state.clone();
        let (status, stop, error) = match abort_reason {
            None if state.solution.is_some() => (Status::Solved, self.get_stop_reason(), None),
            None => (Status::Unsolved, self.get_stop_reason(), None),
            Some(AbortReason::Cancelled) => (Status::Unsolved, Some(StopReason::Cancelled), None),
            Some(AbortReason::Failed(error) | AbortReason::TooLarge(error)) => {
                (Status::Interrupted, None, Some(error.clone()))
            }
        };
        let (mut synthesis, entries) = match self.rules.mode {
            Mode::Board => (
                grounding::score_solution(&state),
                grounding::find_support(&state).referenced_entries,
            ),
            Mode::Witness => (Arbitrator::new(&state.board).synthesize_answer(), Vec::new()),
        };
        let answer_entries =
            (synthesis.answers.len() == 1).then(|| synthesis.answers.remove(0).entries);
        let entries = answer_entries.unwrap_or(entries);
        let schema_and_solution = self.rules.shape.as_ref().zip(state.solution.as_ref());
        let hypotheses = list_hypotheses(&state.board, &self.rules.roster);
        let claim = state.solution.as_ref().or(state.best_candidate.as_ref());
        let trace = claim
            .filter(|_| self.rules.requires_citations())
            .map(|claim| grounding::trace_answer(claim, &entries, &state.board, &self.rules));
        Outcome {
            unverified: trace.map_or_default(|trace| trace.unverified),
            question: state.question,
            follows: state.follows,
            timeline: build_timeline(&state.board, &self.rules.roster, &hypotheses),
            hypotheses,
            warnings: state.warnings,
            is_diagnosis: self.rules.is_diagnosis,
            answer: schema_and_solution
                .and_then(|(schema, solution)| schema.parse_solution(solution).ok()),
            open_questions: state.board.list_open_questions(),
            grounded: status == Status::Solved && state.board.is_quoted(&entries),
            entries,
            limit: state.out_of_budget.filter(|_| stop == Some(StopReason::Budget)),
            run: self.id.clone(),
            status,
            stop,
            error,
            usage,
            reused: false,
            confidence: synthesis.score.as_ref().map(|score| score.confidence),
            score: synthesis.score,
            conflicts: synthesis.conflicts,
            rivals: synthesis.answers,
            graph: build_evidence_graph(&state.board),
            rounds: state.rounds,
            solution: state.solution,
            best_candidate: state.best_candidate,
            objection: state.objection,
            failed_turns: state.failed_turns,
            board: state.board,
        }
    }
}
