//! Order statistics, which are robust to outliers.

/// Values in ascending order.
#[derive(Debug, Clone, Default)]
pub(crate) struct Distribution(Vec<f64>);

impl FromIterator<f64> for Distribution {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_unstable_by(f64::total_cmp);
        Self(values)
    }
}

impl Distribution {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The nearest-rank quantile; 0 if there are no values.
    pub fn get_quantile(&self, fraction: f64) -> f64 {
        let index = (self.0.len().saturating_sub(1) as f64 * fraction).round() as usize;
        self.0.get(index).copied().unwrap_or(0.0)
    }

    pub fn get_median(&self) -> f64 {
        self.get_quantile(0.5)
    }

    /// The interquartile range, scaled to equal the standard deviation of normal data.
    pub fn get_spread(&self) -> f64 {
        (self.get_quantile(0.75) - self.get_quantile(0.25)) / 1.35
    }
}
