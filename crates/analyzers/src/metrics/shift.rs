//! Measures the deviation of a series from its baseline, in units of the baseline's spread.

use blackboard_sources::Sample;

use crate::statistics::Distribution;

const MIN_BASELINE_COUNT: usize = 3;
/// The minimum distance of a sustained level from the baseline median, in spreads.
const MIN_DEVIATION: f64 = 6.0;
/// The minimum spread as a fraction of the baseline median, for nearly constant series.
const MIN_RELATIVE_SPREAD: f64 = 0.03;

/// A sustained level shift in a series.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shift {
    pub baseline: f64,
    /// The level that the series sustained.
    pub level: f64,
    /// The bound of the baseline's normal range, in the direction of the shift.
    pub baseline_bound: f64,
    /// The first sample of the shift. `peak` is a sample whose value equals `level`.
    pub start: Sample,
    pub peak: Sample,
    /// The number of samples that are at least halfway from `baseline` to `level`.
    pub sample_count: usize,
    /// Whether the series approached `level` gradually, as with a memory leak.
    pub is_gradual: bool,
}

/// Compares `incident` with `baseline`. `sign` is 1 to detect an increase and -1 for a decrease.
pub(super) fn measure_shift(baseline: &[Sample], incident: &[Sample], sign: f64) -> Option<Shift> {
    let distribution: Distribution = baseline.iter().map(|sample| sample.value * sign).collect();
    let (median, get_value) = (distribution.get_median(), |sample: &Sample| sample.value * sign);
    let window_length = (incident.len() / 5).clamp(2, 8).min(incident.len().max(1));
    let find_lowest =
        |window: &[Sample]| window.iter().map(get_value).fold(f64::INFINITY, f64::min);
    let (peak_index, level) = incident
        .windows(window_length)
        .map(find_lowest)
        .enumerate()
        .rev()
        .max_by(|left, right| left.1.total_cmp(&right.1))?;
    let spread = distribution.get_spread().max(median.abs() * MIN_RELATIVE_SPREAD);
    let baseline_bound = distribution.get_quantile(0.8).max(median + 2.0 * spread);
    if distribution.count() < MIN_BASELINE_COUNT
        || level - median <= MIN_DEVIATION * spread
        || level - median < 2.0 * (baseline_bound - median)
    {
        return None;
    }
    let is_above = |fraction: f64| {
        move |sample: &&Sample| {
            get_value(sample) >= baseline_bound.max(median + fraction * (level - median))
                && get_value(sample) > median
        }
    };
    let start_index =
        peak_index - incident[..peak_index].iter().rev().take_while(is_above(0.1)).count();
    // An earlier fault that ends during the incident is not part of it.
    if start_index == 0
        && baseline.iter().last().filter(is_above(0.5)).is_some()
        && incident.iter().last().filter(is_above(0.5)).is_none()
    {
        return None;
    }
    let ramp = &incident[start_index..=peak_index];
    let rising_count = ramp
        .array_windows()
        .filter(|[earlier, later]| get_value(later) > get_value(earlier))
        .count();
    let is_gradual = ramp.len() >= 8
        && rising_count * 10 >= ramp.len() * 8
        && get_value(&ramp[ramp.len() / 2]) < median + 0.8 * (level - median);
    let peak = *incident[peak_index..].iter().find(|sample| get_value(sample) == level)?;
    let sample_count = incident.iter().filter(is_above(0.5)).count();
    Some(Shift {
        baseline: median * sign,
        level: level * sign,
        baseline_bound: baseline_bound * sign,
        start: incident[start_index],
        peak,
        sample_count,
        is_gradual,
    })
}

/// Detects a shift with an unknown onset, and measures it against all preceding samples.
pub(super) fn detect_shift(samples: &[Sample], sign: f64) -> Option<Shift> {
    let first_length = (samples.len() / 5).max(MIN_BASELINE_COUNT + 1);
    let (first_part, rest) = samples.split_at_checked(first_length)?;
    let start = measure_shift(first_part, rest, sign).filter(|_| rest.len() > 1)?.start;
    let (baseline, incident) =
        samples.split_at(samples.partition_point(|sample| sample.time < start.time));
    measure_shift(baseline, incident, sign)
}
