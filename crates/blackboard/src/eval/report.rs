//! Aggregates an evaluation's trials into statistics per arm.

use blackboard_core::Usage;
use serde::Serialize;

use super::stats::{
    compute_auroc, compute_mean, compute_paired_interval, compute_sign_test,
    compute_standard_deviation, compute_wilson_interval,
};
use super::{DiagnosisScore, Trial};

const BIN_COUNT: usize = 5;

/// The results of an evaluation.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The number of questions.
    pub questions: usize,
    /// The number of repeats per question.
    pub repeats: u32,
    /// The summary of each arm, the team first.
    pub arms: Vec<ArmSummary>,
    /// The judge's usage, which is not included in any arm's usage.
    pub judge_usage: Usage,
    /// Every trial.
    pub trials: Vec<Trial>,
}

/// One arm's statistics. `tokens`, `cost_usd` and `seconds` are means per trial.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ArmSummary {
    /// The arm's name.
    pub arm: String,
    /// The fraction of trials that were correct.
    pub accuracy: f64,
    /// The confidence interval of `accuracy`. Repeats use the same questions, so they do not narrow
    /// it.
    pub interval: [f64; 2],
    /// The accuracy of each repeat.
    pub by_repeat: Vec<f64>,
    /// The standard deviation of `by_repeat`.
    pub spread: Option<f64>,
    /// The team's accuracy minus this arm's; `None` for the team.
    pub team_lead: Option<Difference>,
    /// Input plus output tokens.
    pub tokens: f64,
    /// The cost in US dollars, if every price is known.
    pub cost_usd: Option<f64>,
    /// The wall-clock duration in seconds.
    pub seconds: f64,
    /// The number of solved trials.
    pub solved: usize,
    /// The fraction of solved trials that were incorrect.
    pub wrong_solved: Option<f64>,
    /// The number of trials with an error. They count as incorrect.
    pub errors: usize,
    /// The AUROC of confidence as a predictor of correctness, over solved trials.
    pub auroc: Option<f64>,
    /// The ranking accuracy on incidents with a known cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<DiagnosisSummary>,
    /// Solved trials, grouped into five equal-width confidence bins.
    pub calibration: Vec<Bin>,
}

/// Fractions of the incidents with a known cause, whether or not their runs ended solved.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DiagnosisSummary {
    /// The expected component ranks first.
    pub top_1: f64,
    /// The expected component ranks in the top three.
    pub top_3: f64,
    /// The expected component ranks first, and its explanation is correct.
    pub cause: f64,
    /// A top-three candidate names the causal commit, among the incidents that have one.
    pub commit_top_3: Option<f64>,
}

impl DiagnosisSummary {
    fn new(scores: &[&DiagnosisScore]) -> Option<Self> {
        let compute_fraction = |is_hit: fn(&DiagnosisScore) -> bool| {
            compute_mean(scores.iter().map(|score| f64::from(u8::from(is_hit(score)))))
        };
        let commit_ranks =
            scores.iter().filter(|score| score.has_commit).map(|score| score.commit_rank);
        Some(Self {
            top_1: compute_fraction(|score| score.component_rank == Some(1))?,
            top_3: compute_fraction(|score| matches!(score.component_rank, Some(1..=3)))?,
            cause: compute_fraction(|score| score.is_cause_right)?,
            commit_top_3: compute_mean(
                commit_ranks.map(|rank| f64::from(u8::from(matches!(rank, Some(1..=3))))),
            ),
        })
    }
}

/// One arm's accuracy minus another's, on the same questions.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The mean difference in accuracy.
    pub mean: f64,
    /// The confidence interval of `mean`.
    pub interval: [f64; 2],
    /// The number of questions on which the first arm was more accurate.
    pub wins: usize,
    /// The number of questions on which the first arm was less accurate.
    pub losses: usize,
    /// The sign test's p-value.
    pub p: f64,
}

/// The solved trials in one confidence range.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bin {
    /// The mean confidence.
    pub confidence: f64,
    /// The fraction of the trials that were correct.
    pub accuracy: f64,
    /// The number of trials.
    pub trials: usize,
}

impl Report {
    /// Aggregates `by_question`, which holds the trials of each question.
    pub fn new(mut by_question: Vec<Vec<Trial>>) -> Self {
        by_question.sort_by_key(|trials| trials.first().map(|trial| trial.number));
        let first_trials = by_question.first().into_iter().flatten();
        let repeats = first_trials.clone().map(|trial| trial.repeat).max().unwrap_or(0);
        let names = first_trials.filter(|trial| trial.repeat == 1).map(|trial| &*trial.arm);
        let arms = names.map(|arm| ArmSummary::new(arm, &by_question, repeats)).collect();
        let mut judge_usage = Usage::NOTHING;
        for trial in by_question.iter().flatten() {
            judge_usage += trial.judge_usage;
        }
        Self {
            questions: by_question.len(),
            repeats,
            arms,
            judge_usage,
            trials: by_question.concat(),
        }
    }
}

fn compute_accuracy<'a>(trials: impl IntoIterator<Item = &'a Trial>) -> Option<f64> {
    compute_mean(trials.into_iter().map(|trial| f64::from(u8::from(trial.correct))))
}

impl ArmSummary {
    fn new(arm: &str, by_question: &[Vec<Trial>], repeats: u32) -> Self {
        let trials = || by_question.iter().flatten().filter(|trial| trial.arm == arm);
        let average_trials =
            |get_metric: fn(&Trial) -> f64| compute_mean(trials().map(get_metric)).unwrap_or(0.0);
        let solved = || trials().filter(|trial| trial.solution.is_some() && trial.error.is_none());
        let samples: Vec<_> =
            solved().filter_map(|trial| Some((trial.confidence?, trial.correct))).collect();
        let compute_repeat_accuracy =
            |repeat| compute_accuracy(trials().filter(|trial| trial.repeat == repeat));
        let by_repeat: Vec<_> = (1..=repeats).filter_map(compute_repeat_accuracy).collect();
        let costs: Option<Vec<_>> = trials().map(|trial| trial.usage.cost_usd).collect();
        let (overall_accuracy, team) =
            (compute_accuracy(trials()).unwrap_or(0.0), &*by_question[0][0].arm);
        Self {
            arm: arm.to_owned(),
            accuracy: overall_accuracy,
            interval: compute_wilson_interval(overall_accuracy, by_question.len()),
            spread: compute_standard_deviation(&by_repeat),
            by_repeat,
            team_lead: (arm != team).then(|| Difference::new(team, arm, by_question)),
            tokens: average_trials(|trial| trial.usage.tokens() as f64),
            cost_usd: costs.and_then(compute_mean),
            seconds: average_trials(|trial| trial.seconds),
            solved: solved().count(),
            wrong_solved: compute_accuracy(solved()).map(|accuracy| 1.0 - accuracy),
            errors: trials().filter(|trial| trial.error.is_some()).count(),
            auroc: compute_auroc(&samples),
            diagnosis: DiagnosisSummary::new(
                &trials().filter_map(|trial| trial.diagnosis.as_ref()).collect::<Vec<_>>(),
            ),
            calibration: (0..BIN_COUNT)
                .filter_map(|bin_index| Bin::new(bin_index, &samples))
                .collect(),
        }
    }
}

impl Difference {
    fn new(first_arm: &str, second_arm: &str, by_question: &[Vec<Trial>]) -> Self {
        let compute_difference = |trials: &Vec<Trial>| {
            let compute_arm_accuracy = |arm| {
                compute_accuracy(trials.iter().filter(|trial| trial.arm == arm)).unwrap_or(0.0)
            };
            compute_arm_accuracy(first_arm) - compute_arm_accuracy(second_arm)
        };
        let (positive_deltas, negative_deltas): (Vec<_>, Vec<_>) = by_question
            .iter()
            .map(compute_difference)
            .filter(|delta| *delta != 0.0)
            .partition(|delta| *delta > 0.0);
        let [total_gain, total_loss] =
            [&positive_deltas, &negative_deltas].map(|deltas| deltas.iter().sum::<f64>().abs());
        Self {
            mean: (total_gain - total_loss) / by_question.len() as f64,
            interval: compute_paired_interval(total_gain, total_loss, by_question.len()),
            wins: positive_deltas.len(),
            losses: negative_deltas.len(),
            p: compute_sign_test(positive_deltas.len(), negative_deltas.len()),
        }
    }
}

impl Bin {
    fn new(bin_index: usize, samples: &[(f64, bool)]) -> Option<Self> {
        let bin_samples = samples.iter().filter(|sample| {
            ((sample.0 * BIN_COUNT as f64) as usize).min(BIN_COUNT - 1) == bin_index
        });
        Some(Self {
            confidence: compute_mean(bin_samples.clone().map(|sample| sample.0))?,
            accuracy: compute_mean(
                bin_samples.clone().map(|sample| f64::from(u8::from(sample.1))),
            )?,
            trials: bin_samples.count(),
        })
    }
}
