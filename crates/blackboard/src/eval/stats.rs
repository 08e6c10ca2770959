//! Statistics for evaluation reports. All confidence intervals are at 95%.

const Z_SCORE: f64 = 1.959_963_984_540_054;

/// Returns the Wilson score interval for `proportion` of `case_count` cases.
pub fn compute_wilson_interval(proportion: f64, case_count: usize) -> [f64; 2] {
    let (n, correction) = (case_count as f64, Z_SCORE * Z_SCORE / case_count as f64);
    let margin = Z_SCORE * (proportion * (1.0 - proportion) / n + correction / (4.0 * n)).sqrt();
    [-margin, margin].map(|margin| {
        ((proportion + correction / 2.0 + margin) / (1.0 + correction)).clamp(0.0, 1.0)
    })
}

/// Returns the Agresti-Min interval for the difference of two paired proportions. Of `case_count`
/// cases, only the first arm is correct on `wins`, and only the second on `losses`.
pub fn compute_paired_interval(wins: f64, losses: f64, case_count: usize) -> [f64; 2] {
    let (n, difference) = (case_count as f64 + 2.0, wins - losses);
    let margin = Z_SCORE * (wins + losses + 1.0 - difference * difference / n).sqrt() / n;
    [-margin, margin].map(|margin| (difference / n + margin).clamp(-1.0, 1.0))
}

/// Returns the two-sided p-value of the exact sign test (McNemar's test for binary outcomes).
pub fn compute_sign_test(wins: usize, losses: usize) -> f64 {
    let n = wins + losses;
    let mut log_term = -(n as f64) * std::f64::consts::LN_2;
    let term = |k: usize| {
        let term = log_term.exp();
        log_term += ((n - k) as f64 / (k + 1) as f64).ln();
        term
    };
    (2.0 * (0..=wins.min(losses)).map(term).sum::<f64>()).min(1.0)
}

/// Returns the probability that a correct answer scores higher than an incorrect one, counting ties
/// as half. `samples` holds `(score, is_correct)`; `None` unless both classes occur.
pub fn compute_auroc(samples: &[(f64, bool)]) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(|left, right| left.0.total_cmp(&right.0));
    let (mut correct_count, mut incorrect_count, mut concordant_pairs) = (0.0, 0.0, 0.0);
    for tied in sorted.chunk_by(|left, right| left.0 == right.0) {
        let tied_correct = tied.iter().filter(|sample| sample.1).count() as f64;
        let tied_incorrect = tied.len() as f64 - tied_correct;
        concordant_pairs += tied_correct * (incorrect_count + tied_incorrect / 2.0);
        correct_count += tied_correct;
        incorrect_count += tied_incorrect;
    }
    (correct_count * incorrect_count > 0.0)
        .then(|| concordant_pairs / (correct_count * incorrect_count))
}

/// Returns the arithmetic mean, or `None` if `values` is empty.
pub fn compute_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) =
        values.into_iter().fold((0.0, 0.0), |(sum, n), value| (sum + value, n + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// Returns the sample standard deviation, or `None` if `values` has fewer than two elements.
pub fn compute_standard_deviation(values: &[f64]) -> Option<f64> {
    let mean = compute_mean(values.iter().copied()).filter(|_| values.len() > 1)?;
    let sum_of_squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    Some((sum_of_squares / (values.len() - 1) as f64).sqrt())
}
