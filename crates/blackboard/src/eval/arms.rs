//! Builds, runs and scores the arms that an evaluation compares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use blackboard_core::{BadInput, Outcome, Status, Usage};
use futures::future::join_all;
use serde_json::json;

use super::progress::EvalProgress;
use super::teams::{
    attach_question_sources, build_ablated_team, build_analyzer_team, build_single_agent,
    build_witness,
};
use super::{Arm, Eval, Question, Scorer, Trial};
use crate::error::Error;
use crate::runtime::batch_budget::BatchBudget;
use crate::runtime::source_snapshot::SourceSnapshot;
use crate::runtime::start::{ExecutionMode, RunContext};
use crate::team::Team;
use crate::team::routing::BuiltinRouting;

/// The default self-consistency temperature; at 0 all samples would be identical.
const VOTING_TEMPERATURE: f64 = 0.7;
const MAX_CONCURRENT_SAMPLES: u64 = 64;
/// The seed offset between repeats, so that their samples never share a seed.
const SEEDS_PER_REPEAT: u64 = 1000;
/// The maximum number of self-consistency samples. At this limit the arm uses fewer tokens than the
/// team.
pub const MAX_SAMPLES: u64 = SEEDS_PER_REPEAT - 1;

pub(super) struct Arms {
    team: Team,
    selected: Vec<Arm>,
    without: Vec<String>,
    pub progress: Option<EvalProgress>,
    /// `None` if the team has no model.
    judge: Option<Team>,
    batch_budget: Option<Arc<BatchBudget>>,
    /// Snapshots for the team (index 0) and the agent (index 1), used for questions without facts
    /// or sources.
    snapshots: [Option<Arc<SourceSnapshot>>; 2],
}

/// A team and its source snapshot, configured for one question.
struct ArmConfig {
    team: Team,
    snapshot: Option<Arc<SourceSnapshot>>,
}

impl Arms {
    pub async fn new(team: &Team, eval: &Eval) -> Result<Self, Error> {
        if eval.arms.contains(&Arm::SelfConsistency) && !eval.arms.contains(&Arm::Team) {
            let cause = "self-consistency uses as many tokens as the team, so it needs that arm";
            return Err(BadInput::new(cause, "also select the arm `team`").into());
        }
        let progress = EvalProgress::new(team, &eval.batch.name);
        let mut team = team.clone().fresh(true);
        team.check_rereadable()?;
        team.builtin_routing = team.builtin_routing.min(BuiltinRouting::DeriveSpecialists);
        if team.model.is_none() && team.builtin_routing != BuiltinRouting::Never {
            return Ok(Self {
                team,
                selected: vec![Arm::NoModel],
                without: Vec::new(),
                progress: None,
                judge: None,
                batch_budget: None,
                snapshots: [None, None],
            });
        }
        let agent = build_single_agent(&team)?;
        let mut judge = build_witness(&agent, "judge", include_str!("../../prompts/judge.md"))?;
        judge = judge.schema(json!({"enum": ["correct", "incorrect"]})).min_confidence(0.0);
        judge.store = None;
        judge.settings.sampling = Default::default();
        if let Some(model) = &eval.judge {
            judge = judge.model(model.clone());
        }
        let prior_usage = match &progress {
            Some(progress) => progress.get_prior_usage().await?,
            None => Usage::NOTHING,
        };
        let batch_budget = BatchBudget::create(
            &team,
            eval.batch.total_tokens,
            eval.batch.total_cost,
            prior_usage,
        )?;
        BatchBudget::create(
            &judge,
            eval.batch.total_tokens,
            eval.batch.total_cost,
            Usage::NOTHING,
        )?;
        if let Some(model) = &eval.judge {
            model.check().await?;
        }
        team.prepare().await?;
        let snapshots = [
            SourceSnapshot::load_for_team(&team, &[]).await?,
            SourceSnapshot::load_for_team(&agent, &[]).await?,
        ];
        let mut without: Vec<_> =
            eval.without.iter().map(|name| name.trim().to_lowercase()).collect();
        let mut seen = BTreeSet::new();
        without.retain(|name| seen.insert(name.clone()));
        Ok(Self {
            team,
            selected: eval.arms.clone(),
            without,
            progress,
            judge: Some(judge),
            batch_budget,
            snapshots,
        })
    }

    /// Validates `question` for the team and each ablation before any model call.
    pub fn validate_question(&self, question: &Question) -> Result<(), BadInput> {
        let team = attach_question_sources(self.team.clone(), question)?;
        team.resolve_for_problem(&question.problem)?.check()?;
        let expects_object = team
            .solution_schema
            .iter()
            .flatten()
            .any(|solution_schema| solution_schema.get_schema()["type"] == "object");
        let is_text_scorer =
            matches!(question.scorer, Scorer::Number | Scorer::Choice(_) | Scorer::Exact);
        if expects_object && is_text_scorer && question.answer.is_some() {
            let help = r#"list the expected fields, as in "answer": {"choice": "B"}"#;
            return Err(BadInput::new("the team answers with a JSON object", help));
        }
        self.without
            .iter()
            .try_for_each(|name| build_ablated_team(team.clone(), name)?.check().map(drop))
    }

    pub async fn run_question(
        &self,
        number: usize,
        question: &Question,
        repeat_count: u32,
    ) -> Result<Vec<Trial>, BadInput> {
        let team = attach_question_sources(self.team.clone(), question)?;
        let uses_shared_sources = question.facts.is_empty() && question.sources.is_empty();
        let create_config = |team: Result<Team, BadInput>, snapshot_index: usize| {
            team.map(|team| ArmConfig {
                team,
                snapshot: self.snapshots[snapshot_index].clone().filter(|_| uses_shared_sources),
            })
        };
        let (agent, full_team) =
            (create_config(build_single_agent(&team), 1), create_config(Ok(team.clone()), 0));
        let mut trials = Vec::new();
        for repeat in 0..repeat_count {
            let seed = u64::from(repeat) * SEEDS_PER_REPEAT;
            let mut repeat_trials = Vec::new();
            if self.selected.contains(&Arm::Team) {
                repeat_trials.push(
                    self.run_trial((number, question), "team".into(), &full_team, seed).await,
                );
            }
            if self.selected.contains(&Arm::OneAgent) {
                repeat_trials.push(
                    self.run_trial((number, question), "one agent".into(), &agent, seed).await,
                );
            }
            if self.selected.contains(&Arm::SelfConsistency) {
                let tokens = repeat_trials[0].usage.tokens();
                repeat_trials.push(
                    self.run_self_consistency((number, question), &agent, seed, tokens).await,
                );
            }
            if self.selected.contains(&Arm::NoModel) && question.known_cause.is_some() {
                repeat_trials.push(
                    self.run_trial(
                        (number, question),
                        "no model".into(),
                        &create_config(build_analyzer_team(&team), 0),
                        seed,
                    )
                    .await,
                );
            }
            for name in &self.without {
                let ablated_team = create_config(build_ablated_team(team.clone(), name), 0);
                repeat_trials.push(
                    self.run_trial(
                        (number, question),
                        format!("without {name}"),
                        &ablated_team,
                        seed,
                    )
                    .await,
                );
            }
            for trial in repeat_trials {
                trials
                    .push(self.score_trial(question, Trial { repeat: repeat + 1, ..trial }).await);
            }
        }
        let has_failed = trials.iter().any(|trial| trial.error.is_some());
        if has_failed && let Some(batch_budget) = &self.batch_budget {
            batch_budget.check_remaining()?;
        }
        Ok(trials)
    }

    /// Returns the outcome, and the time that earlier attempts spent on the run. A run without
    /// `trial_key` is not resumable.
    async fn execute_run(
        &self,
        config: &ArmConfig,
        problem: String,
        seed_offset: u64,
        trial_key: Option<String>,
    ) -> (Result<Outcome, Error>, Duration) {
        let mut team = config.team.clone();
        let base_seed = &mut team.settings.sampling.seed;
        *base_seed = base_seed.map(|base_seed| base_seed.wrapping_add(seed_offset));
        let (snapshot, mode) =
            (config.snapshot.clone(), ExecutionMode::from_budget(self.batch_budget.clone()));
        let context = RunContext { source_snapshot: snapshot, mode, ..RunContext::default() };
        let Some((progress, trial_key)) = self.progress.as_ref().zip(trial_key) else {
            return (Box::pin(context.solve(team, problem)).await, Duration::ZERO);
        };
        match Box::pin(progress.solve_once(context, team, problem, &trial_key)).await {
            Ok((outcome, duration)) => (Ok(outcome), duration),
            Err(error) => (Err(error), Duration::ZERO),
        }
    }

    async fn run_trial(
        &self,
        (number, question): (usize, &Question),
        arm: String,
        config: &Result<ArmConfig, BadInput>,
        seed: u64,
    ) -> Trial {
        let (started, problem) =
            (Instant::now(), question.scorer.format_problem(&question.problem));
        let trial_key = json!([number, arm, seed]).to_string();
        let (result, prior_duration) = match config {
            Ok(config) => self.execute_run(config, problem, seed, Some(trial_key)).await,
            Err(error) => (Err(error.clone().into()), Duration::ZERO),
        };
        let outcome = result.as_ref().map_or_else(Error::get_outcome, Some);
        // The arbitrator applies this threshold to one agent, so it applies to every arm.
        let is_confident = |outcome: &&Outcome| {
            outcome.confidence.is_none_or(|value| value >= self.team.settings.min_confidence)
        };
        let solution = outcome.filter(is_confident).and_then(|outcome| outcome.solution.clone());
        let status = match result.as_ref().map_or(Status::Interrupted, |outcome| outcome.status) {
            Status::Solved if solution.is_none() => Status::Unsolved,
            status => status,
        };
        // A run that is unsolved because its turns failed counts as an error, never as correct.
        let lacks_output = |outcome: &&Outcome| {
            outcome.board.findings().next().is_none() || outcome.objection.is_none()
        };
        let empty_outcome = outcome.filter(|outcome| !outcome.is_solved()).filter(lacks_output);
        let turn_error = empty_outcome
            .and_then(|outcome| outcome.failed_turns.first())
            .map(|turn| turn.reason.clone());
        Trial {
            id: question.id.clone(),
            number,
            repeat: 0,
            arm,
            runs: outcome.iter().map(|outcome| outcome.run.0.clone()).collect(),
            status,
            answer: solution.as_ref().and_then(|text| question.scorer.extract_answer(text)),
            solution,
            expected: question.answer.clone(),
            correct: false,
            diagnosis: question
                .known_cause
                .as_ref()
                .filter(|cause| cause.component.is_some())
                .zip(outcome)
                .map(|(cause, outcome)| cause.score_outcome(outcome)),
            confidence: outcome.and_then(|outcome| outcome.confidence),
            usage: outcome.map_or(Usage::NOTHING, |outcome| outcome.usage),
            judge_usage: Usage::NOTHING,
            seconds: (prior_duration + started.elapsed()).as_secs_f64(),
            error: result.as_ref().err().map(Error::to_string).or(turn_error),
        }
    }

    /// Samples `agent` until the total token count is closest to `target_tokens`. The most frequent
    /// answer wins, "unsolved" counts as an answer, and the earliest sample wins a tie.
    async fn run_self_consistency(
        &self,
        (number, question): (usize, &Question),
        agent: &Result<ArmConfig, BadInput>,
        seed: u64,
        target_tokens: u64,
    ) -> Trial {
        let sampling_config =
            agent.as_ref().map_err(BadInput::clone).map(|ArmConfig { team, snapshot }| {
                let temperature =
                    team.settings.sampling.temperature.filter(|temperature| *temperature > 0.0);
                ArmConfig {
                    team: team.clone().temperature(temperature.unwrap_or(VOTING_TEMPERATURE)),
                    snapshot: snapshot.clone(),
                }
            });
        let (started, mut samples, mut usage) = (Instant::now(), Vec::new(), Usage::NOTHING);
        let mut target_count = 1;
        while target_count > samples.len() as u64 {
            let sample = |index| {
                self.run_trial(
                    (number, question),
                    "self-consistency".into(),
                    &sampling_config,
                    seed + index,
                )
            };
            for sample in join_all((samples.len() as u64 + 1..=target_count).map(sample)).await {
                usage += sample.usage;
                samples.push(sample);
            }
            let tokens_per_sample = usage.tokens() / target_count;
            let equal_token_count =
                (target_tokens + tokens_per_sample / 2).checked_div(tokens_per_sample).unwrap_or(0);
            target_count =
                equal_token_count.min(target_count + MAX_CONCURRENT_SAMPLES).min(MAX_SAMPLES);
        }
        let voters: Vec<_> = samples.iter().filter(|sample| sample.error.is_none()).collect();
        let mut solution_counts = BTreeMap::<_, usize>::new();
        for voter in &voters {
            *solution_counts.entry(&voter.solution).or_default() += 1;
        }
        let count_votes = |candidate: &Option<String>| {
            let is_equivalent = |other: &Option<String>| match (candidate, other) {
                (Some(answer), Some(solution)) => question.scorer.is_equivalent(answer, solution),
                (candidate, other) => candidate == other,
            };
            solution_counts
                .iter()
                .filter(|(other, _)| is_equivalent(other))
                .map(|(_, count)| count)
                .sum::<usize>()
        };
        let vote_counts: BTreeMap<_, _> =
            solution_counts.keys().map(|candidate| (*candidate, count_votes(candidate))).collect();
        let get_vote_count = |sample: &Trial| vote_counts[&sample.solution];
        let is_invalid = voters.is_empty()
            || self.batch_budget.iter().any(|batch_budget| batch_budget.check_remaining().is_err());
        let winner = voters
            .iter()
            .rev()
            .copied()
            .max_by_key(|sample| get_vote_count(sample))
            .unwrap_or(&samples[0]);
        Trial {
            runs: samples.iter().flat_map(|sample| sample.runs.clone()).collect(),
            confidence: (!voters.is_empty())
                .then(|| get_vote_count(winner) as f64 / voters.len() as f64),
            seconds: started.elapsed().as_secs_f64(),
            error: samples.iter().find_map(|sample| sample.error.clone()).filter(|_| is_invalid),
            usage,
            ..winner.clone()
        }
    }

    async fn score_trial(&self, question: &Question, mut trial: Trial) -> Trial {
        trial.correct = match (&question.answer, &trial.solution) {
            _ if trial.error.is_some() => false,
            (None, solution) => solution.is_none(),
            (Some(_), None) => false,
            _ if let Some(score) = &trial.diagnosis => score.is_cause_right,
            (Some(reference), Some(candidate))
                if let Some(judge) =
                    self.judge.as_ref().filter(|_| question.scorer == Scorer::Judge) =>
            {
                let case = json!({"question": question.problem, "reference": reference, "candidate": candidate});
                let judge = ArmConfig { team: judge.clone(), snapshot: None };
                let (result, _) = self.execute_run(&judge, format!("{case:#}"), 0, None).await;
                let outcome = result.as_ref().map_or_else(Error::get_outcome, Some);
                trial.judge_usage = outcome.map_or(Usage::NOTHING, |outcome| outcome.usage);
                let verdict = outcome.and_then(|outcome| outcome.answer.as_ref());
                let failure = outcome
                    .and_then(|outcome| outcome.failed_turns.first())
                    .map(|turn| &turn.reason);
                let reason = result.as_ref().err().map(Error::to_string).or(failure.cloned());
                let judge_error =
                    format!("the judge returned no verdict: {}", reason.unwrap_or_default());
                trial.error = verdict.is_none().then_some(judge_error);
                verdict.is_some_and(|verdict| verdict == "correct")
            }
            (Some(expected), Some(solution)) => question.scorer.is_correct(expected, solution),
        };
        trial
    }
}
