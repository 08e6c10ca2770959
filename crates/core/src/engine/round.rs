//! Executes one round: selection, contributions, cleanup and verdict.

use std::sync::Arc;

use super::state::State;
use super::turn::{Turn, TurnError, run_turn, run_turns};
use super::{cleaner, cleanup, grounding, planner, recruiter, resolver, speculation};
use crate::board::Board;
use crate::board::action::{Action, NewEntry};
use crate::board::author::{CONTROL, CRITIC};
use crate::board::entry::{Entry, EntryId, RemovalReason};
use crate::board::evidence::Evidence;
use crate::config::role::Role;
use crate::config::roster::Kind;
use crate::protocol::call::Stage;
use crate::protocol::decision::{Selection, Verdict};
use crate::protocol::diagnosis::list_hypotheses;
use crate::protocol::event::Event;
use crate::protocol::host::{AbortReason, Host};
use crate::protocol::rules::Rules;
use crate::usage::Usage;

/// Runs one round in board mode. An optional role that the team lacks is a no-op.
pub(crate) async fn run_round(round: &mut Round<'_>, host: &impl Host) -> Result<(), AbortReason> {
    planner::run_planner(round, host).await?;
    let selection = select_specialists(round, host).await?;

    // Selection order determines entry ids, regardless of completion order.
    for turn in run_turns(selection.get_specialists(), round, host).await? {
        round.apply_turn(turn);
    }
    round.remove_stale_entries();
    resolver::resolve_conflicts(round, host).await?;
    cleaner::remove_duplicates(round, host).await?;

    if round.is_critic_due(&selection) {
        let verdict = run_turn(CRITIC, round, host).await?;
        round.apply_verdict(verdict);
        verify_solution(round, host).await?;
        round.remove_stale_entries();
    }
    Ok(())
}

async fn select_specialists(
    round: &mut Round<'_>,
    host: &impl Host,
) -> Result<Selection, AbortReason> {
    if let Some(selection) = round.get_fixed_selection() {
        round.record_event(Event::Selected { selection: selection.clone(), usage: Usage::NOTHING });
        return Ok(selection);
    }
    host.start_speculative_calls(|| speculation::predict_requests(round));
    let turn = run_turn(CONTROL, round, host)
        .await
        .inspect_err(|_| host.cancel_speculative_calls_except(&[]))?;
    let selection = round.apply_selection(turn);
    let mut next_actors = selection.get_specialists();
    if next_actors.is_empty() && round.is_critic_due(&selection) {
        next_actors.push(CRITIC);
    }
    host.cancel_speculative_calls_except(&next_actors);
    Ok(selection)
}

/// Runs the checkers on the critic's solution, if any, and overrules it if it is unsupported.
async fn verify_solution(round: &mut Round<'_>, host: &impl Host) -> Result<(), AbortReason> {
    let checkers = round.propose_solution();
    for turn in run_turns(checkers, round, host).await? {
        round.apply_turn(turn);
    }
    round.validate_solution();
    Ok(())
}

/// Runs round 0, in which the recruiter generates the team or specialists report on their sources.
pub(crate) async fn run_setup_round(
    round: &mut Round<'_>,
    host: &impl Host,
) -> Result<(), AbortReason> {
    recruiter::run_recruiter(round, host).await?;
    for actors in round.rules.split_into_stages(round.rules.list_setup_specialists()) {
        for turn in run_turns(actors, round, host).await? {
            round.apply_turn(turn);
        }
    }
    round.remove_stale_entries();
    Ok(())
}

/// A round in progress. It modifies a copy of the state, so an abandoned round has no effect.
pub(crate) struct Round<'run> {
    pub rules: &'run Rules,
    pub number: u32,
    pub stage: Stage,
    previous_state: &'run State,
    state: State,
    events: Vec<Event>,
    /// The length of `events` when the critic's turn ended, if it has.
    verdict_event_index: Option<usize>,
}

impl<'run> Round<'run> {
    pub fn new(rules: &'run Rules, previous_state: &'run State) -> Self {
        let is_setup = !previous_state.has_committed_round && rules.has_setup_round();
        let number = if is_setup { 0 } else { previous_state.rounds + 1 };
        Self {
            rules,
            number,
            stage: Stage::Contribution,
            previous_state,
            state: previous_state.clone(),
            events: Vec::new(),
            verdict_event_index: None,
        }
    }

    /// Ends the round, and returns the resulting state and the round's events.
    pub fn close(mut self) -> (State, Vec<Event>) {
        self.record_event(Event::Closed {
            stalled: self.number > 0 && !self.is_judged() && self.is_unchanged(),
        });
        (self.state, self.events)
    }

    pub fn get_state(&self) -> &State {
        &self.state
    }

    pub fn get_events(&self) -> &[Event] {
        &self.events
    }

    pub fn get_board(&self) -> &Board {
        &self.state.board
    }

    fn is_judged(&self) -> bool {
        self.verdict_event_index.is_some()
    }

    /// Evicts the lowest-priority entries to shorten the prompt by `excess_bytes`.
    pub fn evict_entries(&mut self, excess_bytes: usize) {
        for id in cleanup::select_entries_to_evict(&self.state, excess_bytes) {
            self.record_event(Event::Cleaned { id, reason: RemovalReason::NoRoom });
        }
    }

    pub fn record_event(&mut self, event: Event) {
        self.state.apply_event(self.number, &event);
        self.events.push(event);
    }

    /// Returns the output of `turn`, or records its error and returns `None`.
    pub fn take_output<T>(&mut self, turn: Turn<'_, T>) -> Option<T> {
        let Turn { actor, usage, result } = turn;
        let author = actor.to_owned();
        let event = match result {
            Ok(output) => return Some(output),
            Err(TurnError::Failed(reason)) => Event::Failed { author, reason, usage },
            Err(TurnError::Denied(reason)) => Event::Spent { author, reason, usage },
        };
        self.record_event(event);
        None
    }

    fn build_entry(&self, author: &str, content: String, mut evidence: Evidence) -> Entry {
        if let Some(member) = self.rules.roster.find(author) {
            evidence.scope = member.scope.clone().or(evidence.scope);
            evidence.critical |= member.critical;
        }
        let entry = self.get_board().create_next_entry(author, self.number, content, evidence);
        Entry {
            unverified: grounding::list_unverified_terms(&entry, self.get_board(), self.rules),
            ..entry
        }
    }

    /// Returns the selection if it is determined without calling the control unit.
    fn get_fixed_selection(&self) -> Option<Selection> {
        if self.is_critic_first() {
            return Some(Selection {
                activate: vec![CRITIC.to_owned()],
                why: "The analyzers have a hypothesis.".to_owned(),
                ..Selection::default()
            });
        }
        let has_control_unit = self.rules.roles.contains(&Role::Control);
        (!has_control_unit).then(|| Selection::from_roster(&self.rules.roster))
    }

    fn apply_selection(&mut self, turn: Turn<'_, Selection>) -> Selection {
        let usage = turn.usage;
        let Some(selection) = self.take_output(turn) else { return Selection::default() };
        self.record_event(Event::Selected { selection: selection.clone(), usage });
        selection
    }

    pub fn apply_turn(&mut self, turn: Turn<'_, Action>) {
        let Turn { actor, usage, .. } = turn;
        let Some(action) = self.take_output(turn) else { return };
        let event = match action {
            Action::AddAll { entries } => {
                for NewEntry { content, evidence } in entries {
                    self.record_event(Event::Added {
                        entry: Arc::new(self.build_entry(actor, content, evidence)),
                        usage,
                    });
                }
                return;
            }
            Action::Add { content, evidence } => {
                Event::Added { entry: Arc::new(self.build_entry(actor, content, evidence)), usage }
            }
            Action::Revise { id, content, reason, mut evidence } => {
                evidence.rests_on.retain(|dependency| *dependency != id);
                let entry =
                    Entry { revises: Some(id), ..self.build_entry(actor, content, evidence) };
                Event::Revised { entry: Arc::new(entry), reason, usage }
            }
            Action::Retract { id, reason } => {
                Event::Retracted { author: actor.to_owned(), id, reason, usage }
            }
            Action::Abstain { reason } => Event::Abstained { author: actor.to_owned(), reason },
        };
        self.record_event(event);
    }

    /// Adds a question by `role` to the board.
    pub fn add_question(&mut self, role: Role, question: String, about: Vec<EntryId>) {
        let entry = self.get_board().create_next_entry(
            role.get_name(),
            self.number,
            question,
            Evidence::default(),
        );
        self.record_event(Event::Asked {
            entry: Arc::new(Entry { question: true, about, ..entry }),
        });
    }

    pub fn remove_stale_entries(&mut self) {
        for (id, reason) in cleanup::find_stale_entries(&self.state) {
            self.record_event(Event::Cleaned { id, reason });
        }
    }

    fn apply_verdict(&mut self, turn: Turn<'_, Verdict>) {
        let usage = turn.usage;
        self.verdict_event_index = Some(self.events.len());
        self.stage = Stage::Verification;
        let verdict = match self.take_output(turn) {
            None => return,
            Some(Verdict::Open { best_candidate: Some(solution), .. })
                if !self.rules.roles.contains(&Role::Critic) =>
            {
                let entries = self.get_board().find_referenced_ids(&solution);
                Verdict::Solved { solution, best_candidate: None, entries }
            }
            Some(verdict) => self.complete_diagnosis(verdict),
        };
        self.record_event(Event::Judged { verdict: verdict.clone(), usage });
        if let Verdict::Open { objection, .. } = verdict {
            self.record_event(Event::Objected { entry: self.build_critic_entry(objection) });
        }
    }

    /// Appends the hypothesis that the critic accepts to a solution that omits its component or
    /// its commit, so that a model's paraphrase never says less than the analyzers alone.
    fn complete_diagnosis(&self, mut verdict: Verdict) -> Verdict {
        if let Verdict::Solved { solution, entries, .. } = &mut verdict
            && self.rules.is_diagnosis
            && self.rules.shape.is_none()
            && let hypotheses = list_hypotheses(self.get_board(), &self.rules.roster)
            && let Some(accepted) =
                hypotheses.iter().find(|item| item.entries.first() == entries.first())
            && !accepted.is_named_in(solution)
            && grounding::trace_answer(solution, entries, self.get_board(), self.rules).is_supported
        {
            solution.extend(["\n", &accepted.cause]);
        }
        verdict
    }

    fn build_critic_entry(&self, content: String) -> Arc<Entry> {
        Arc::new(self.get_board().create_next_entry(
            CRITIC,
            self.number,
            content,
            Evidence::default(),
        ))
    }

    /// Adds the solution to the board, and returns all checkers, selected or not, to verify it.
    fn propose_solution(&mut self) -> Vec<&'run str> {
        let checkers =
            self.rules.roster.list_specialists().filter(|member| member.kind == Kind::Checker);
        let checkers: Vec<_> = checkers.map(|member| member.name.as_str()).collect();
        let Some(solution) = self.state.solution.clone().filter(|_| !checkers.is_empty()) else {
            return Vec::new();
        };
        let rests_on: Vec<EntryId> = grounding::find_support(&self.state).supporting_entries;
        let evidence =
            Evidence { finding: Some(solution.as_str().into()), rests_on, ..Evidence::default() };
        let entry = self.get_board().create_next_entry(CRITIC, self.number, solution, evidence);
        self.record_event(Event::Proposed { entry: Arc::new(entry) });
        checkers
    }

    /// Overrules the solution with an objection if the evidence does not support it.
    fn validate_solution(&mut self) {
        if self.state.solution.is_some()
            && let Some(objection) =
                grounding::find_objection(&self.state, self.rules).or(self.find_incomplete_check())
        {
            self.record_event(Event::Overruled { entry: self.build_critic_entry(objection) });
        }
    }

    /// Returns an objection if a checker's turn failed, because the answer is then unverified.
    pub fn find_incomplete_check(&self) -> Option<String> {
        self.events[self.verdict_event_index.unwrap_or(0)..].iter().find_map(|event| {
            let (Event::Failed { author, reason, .. } | Event::Spent { author, reason, .. }) =
                event
            else {
                return None;
            };
            (self.rules.roster.find(author)?.kind == Kind::Checker)
                .then(|| format!("The {author} check did not finish: {reason}"))
        })
    }

    /// Lists the abstention reasons of the experts that are not checkers.
    pub fn list_abstentions(&self) -> impl Iterator<Item = String> {
        self.events.iter().filter_map(|event| {
            let Event::Abstained { author, reason } = event else { return None };
            (self.rules.roster.find(author)?.kind != Kind::Checker)
                .then(|| format!("{author} abstains: {reason}."))
        })
    }

    /// An empty selection also leaves the board unchanged.
    fn is_unchanged(&self) -> bool {
        cleanup::is_equivalent_board(&self.previous_state.board, self.get_board())
    }

    /// A hypothesis from the analyzers needs only a verdict, so the control unit call is skipped.
    fn is_critic_first(&self) -> bool {
        self.rules.is_diagnosis
            && self.number == 1
            && !list_hypotheses(self.get_board(), &self.rules.roster).is_empty()
    }

    fn is_critic_due(&self, selection: &Selection) -> bool {
        selection.has_critic() || self.is_repeated_stall() || self.is_final_round()
    }

    fn is_repeated_stall(&self) -> bool {
        self.previous_state.stalled && self.is_unchanged()
    }

    /// With the budget exhausted, a final verdict is due only if the board changed since the last
    /// one.
    fn is_final_round(&self) -> bool {
        let is_board_judged = self.get_board().entries().last().is_some_and(Entry::is_from_critic);
        match self.state.out_of_budget {
            Some(_) => !is_board_judged,
            None => self.number == self.rules.rounds.get(),
        }
    }
}
