//! Numbers as prose states them: rounded, and possibly in another unit than the data's.

use num_traits::ToPrimitive;

use crate::quantity::{Dimension, Unit};

/// The relative tolerance of a number that follows a word such as "about".
const APPROXIMATE_TOLERANCE: f64 = 0.1;
/// The maximum relative tolerance of an integer's trailing zeros. It is small enough that port 8000
/// does not match port 8080.
const TRAILING_ZERO_TOLERANCE: f64 = 0.005;
/// The units that a bare number in the data may have, when only its column or key names one.
const IMPLICIT_UNITS: [&str; 7] = ["ns", "µs", "ms", "s", "bytes", "KiB", "MiB"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Measure {
    Plain,
    /// A dimension, and the size of the unit in base units.
    Physical(Dimension, f64),
    Percent,
    Cores,
    /// A factor, as in `3x`.
    Ratio,
}

impl Measure {
    /// Parses the unit that follows a number.
    pub fn parse(word: &str) -> Option<Self> {
        let unit = match word {
            "%" | "percent" => return Some(Self::Percent),
            "x" | "×" | "fold" | "times" => return Some(Self::Ratio),
            "core" | "cores" | "CPU" | "CPUs" | "vCPU" | "vCPUs" => return Some(Self::Cores),
            // These are ambiguous: `500m` is millicores or minutes, and "in" is a preposition.
            "m" | "in" | "c" | "f" | "l" | "g" => return None,
            "Ki" | "Mi" | "Gi" | "Ti" => Unit::parse(&format!("{word}B")),
            "us" => Unit::parse("µs"),
            _ => Unit::parse(word),
        }?;
        Some(Self::Physical(unit.get_dimension(), unit.get_scale().to_f64()?))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Figure {
    pub value: f64,
    /// The maximum rounding error of `value`.
    tolerance: f64,
    pub measure: Measure,
}

impl Figure {
    pub fn new(value: f64, measure: Measure) -> Self {
        Self { value, tolerance: 0.5, measure }
    }

    /// Parses a decimal number, with any thousands separators.
    pub fn parse(literal: &str) -> Option<Self> {
        let digits = literal.replace(',', "");
        let value: f64 = digits.parse().ok()?;
        let tolerance = match digits.split_once('.') {
            Some((_, fraction)) => 0.5 / 10_f64.powi(fraction.len() as i32),
            None if digits.ends_with("00") => (value * TRAILING_ZERO_TOLERANCE).max(0.5),
            None => 0.5,
        };
        Some(Self { value, tolerance, measure: Measure::Plain })
    }

    /// Multiplies the number by a magnitude such as `k` or `million`.
    pub fn apply_magnitude(self, word: &str) -> Option<Self> {
        let factor = match word {
            "hundred" => 1e2,
            "k" | "K" | "thousand" => 1e3,
            "M" | "million" => 1e6,
            "bn" | "billion" => 1e9,
            _ => return None,
        };
        Some(Self { value: self.value * factor, tolerance: self.tolerance * factor, ..self })
    }

    pub fn to_approximate(self) -> Self {
        Self { tolerance: self.tolerance.max(self.value * APPROXIMATE_TOLERANCE), ..self }
    }

    /// Returns whether `known` rounds to this figure, after any conversion of units.
    pub fn matches(&self, known: &Self) -> bool {
        let is_near = |value: f64| (value - self.value).abs() <= self.tolerance;
        match (self.measure, known.measure) {
            (Measure::Physical(dimension, scale), Measure::Physical(other, known_scale)) => {
                // MB is often written for MiB.
                let is_same_prefix = (0.9..1.1).contains(&(known_scale / scale));
                dimension == other
                    && (is_near(known.value * known_scale / scale)
                        || (is_same_prefix && is_near(known.value)))
            }
            (Measure::Physical(..), Measure::Plain) => {
                let mut measures = IMPLICIT_MEASURES.iter();
                is_near(known.value)
                    || measures.any(|measure| self.matches(&Self { measure: *measure, ..*known }))
            }
            (Measure::Percent, Measure::Plain) => {
                is_near(known.value) || is_near(known.value * 100.0)
            }
            (Measure::Cores, Measure::Plain) => {
                is_near(known.value) || is_near(known.value / 1000.0)
            }
            (Measure::Plain, _) | (_, Measure::Plain) => is_near(known.value),
            (measure, known_measure) => measure == known_measure && is_near(known.value),
        }
    }

    /// Returns whether this figure is the ratio, percentage, sum or difference of two `operands`.
    pub fn is_calculated_from(&self, operands: &[Self]) -> bool {
        let is_result = |left: &Self, right: &Self| {
            let right_value = match (left.measure, right.measure) {
                (Measure::Physical(dimension, scale), Measure::Physical(other, right_scale))
                    if dimension == other =>
                {
                    right.value * right_scale / scale
                }
                (measure, other) if measure == other => right.value,
                _ => return false,
            };
            let (ratio, difference) = (left.value / right_value, left.value - right_value);
            let results = match self.measure {
                Measure::Ratio => [ratio, ratio],
                Measure::Percent if left.measure != Measure::Percent => {
                    [ratio * 100.0, (ratio - 1.0).abs() * 100.0]
                }
                _ => [difference, left.value + right_value],
            };
            let is_relative = matches!(self.measure, Measure::Ratio | Measure::Percent);
            let measure = if is_relative { self.measure } else { left.measure };
            results.into_iter().any(|value| self.matches(&Self::new(value, measure)))
        };
        operands.iter().enumerate().any(|(index, left)| {
            operands[..index].iter().any(|right| is_result(left, right) || is_result(right, left))
        })
    }
}

static IMPLICIT_MEASURES: std::sync::LazyLock<Vec<Measure>> =
    std::sync::LazyLock::new(|| IMPLICIT_UNITS.into_iter().filter_map(Measure::parse).collect());
