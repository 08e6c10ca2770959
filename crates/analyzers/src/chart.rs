//! The series behind a finding, reduced to a size that is stored with it.

use serde::{Deserialize, Serialize};

const MAX_POINT_COUNT: i64 = 60;

/// A series at equal time steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    /// What the values measure.
    pub name: String,
    /// The time of the first value, in Unix seconds.
    pub start: i64,
    /// The seconds between values.
    pub step: i64,
    /// The values; `None` where there is no data.
    pub values: Vec<Option<f64>>,
    /// The usual value, if there is a baseline.
    pub baseline: Option<f64>,
    /// When the finding begins, in Unix seconds.
    pub onset: i64,
}

impl Chart {
    /// Charts the mean of `samples` in each step. Returns `None` if they have only one time.
    pub(crate) fn from_samples(
        name: &str,
        samples: impl Iterator<Item = (i64, f64)> + Clone,
        baseline: f64,
        onset: i64,
    ) -> Option<Self> {
        let seconds = samples.clone().map(|(second, _)| second);
        let start = seconds.clone().min()?;
        let (step, sums) = sum_by_step(samples, start, seconds.max()?)?;
        let compute_mean =
            |(sum, count): (f64, u32)| (count > 0).then(|| round_value(sum / f64::from(count)));
        let values = sums.into_iter().map(compute_mean).collect();
        Some(Self {
            name: name.to_owned(),
            start,
            step,
            values,
            baseline: Some(round_value(baseline)),
            onset,
        })
    }

    /// Charts the sum of `counts` in each step from `start` to `end`.
    pub(crate) fn from_counts(
        noun: &str,
        counts: &[(i64, u64)],
        [start, end]: [i64; 2],
        onset: i64,
    ) -> Option<Self> {
        let (step, sums) =
            sum_by_step(counts.iter().map(|(second, count)| (*second, *count as f64)), start, end)?;
        let before = &sums[..((onset - start) / step).clamp(0, sums.len() as i64) as usize];
        let baseline = (!before.is_empty()).then(|| {
            round_value(before.iter().map(|(sum, _)| sum).sum::<f64>() / before.len() as f64)
        });
        let values = sums.iter().map(|(sum, _)| Some(*sum)).collect();
        Some(Self { name: format!("{noun} in {step} s"), start, step, values, baseline, onset })
    }
}

/// Returns the length of a step, and the sum and the number of the values in each.
fn sum_by_step(
    samples: impl Iterator<Item = (i64, f64)>,
    start: i64,
    end: i64,
) -> Option<(i64, Vec<(f64, u32)>)> {
    let length = Some(end - start).filter(|length| *length > 0)?;
    let step = length / MAX_POINT_COUNT + 1;
    let mut sums = vec![(0.0, 0); (length / step + 1) as usize];
    for (second, value) in samples {
        let (sum, count) = &mut sums[((second - start).clamp(0, length) / step) as usize];
        (*sum, *count) = (*sum + value, *count + 1);
    }
    Some((step, sums))
}

/// Rounds `value` to three significant digits. JSON has no infinity.
fn round_value(value: f64) -> f64 {
    format!("{value:.2e}").parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or(0.0)
}
