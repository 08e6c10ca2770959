//! Recomputes arithmetic without rationals, independently of the math expert's evaluator.

use blackboard_core::quantity::{BigRational, Dimension, Quantity, power_of_ten};
use num_bigint::BigInt;
use num_traits::{ToPrimitive, Zero};

use super::math::{OutputUnit, Question, Step};

const PRIME: u64 = (1 << 61) - 1;

/// A value computed both in floating point, which detects errors of magnitude, and modulo `PRIME`,
/// which detects errors in digits beyond `f64` precision.
#[derive(Clone)]
pub(super) struct Estimate {
    value: f64,
    /// An upper bound on the accumulated rounding error.
    error: f64,
    /// The value modulo `PRIME`; `None` after a square root.
    remainder: Option<u64>,
    pub dimension: Dimension,
    /// The size of the requested output unit, which applies to a claim without a unit.
    output_unit_size: Option<BigRational>,
}

impl Estimate {
    pub fn from_expression(text: &str) -> Option<Self> {
        let question =
            Question::parse(text).and_then(Question::rewrite_temperature_conversion).ok()?;
        let mut stack: Vec<Self> = Vec::new();
        for step in &question.steps {
            let mut result = match step {
                Step::Push(value, unit) => {
                    Self::from_rational(&(value * unit.get_scale()), unit.get_dimension())
                }
                Step::SquareRoot => stack.pop()?.compute_square_root()?,
                _ => stack.pop().and_then(|right| stack.pop()?.apply_operator(step, &right))?,
            };
            result.error += result.value.abs() * 4.0 * f64::EPSILON + f64::MIN_POSITIVE;
            stack.push(result);
        }
        let output_unit_size = match question.output_unit {
            OutputUnit::Inferred => None,
            OutputUnit::Percent => Some(power_of_ten(-2)),
            OutputUnit::Explicit(unit) => Some(unit.get_scale()),
        };
        Some(Self { output_unit_size, ..stack.pop()? })
    }

    fn from_rational(value: &BigRational, dimension: Dimension) -> Self {
        let (float, remainder) = (value.to_f64().unwrap_or(f64::NAN), compute_remainder(value));
        Self { value: float, error: 0.0, remainder, dimension, output_unit_size: None }
    }

    fn compute_square_root(self) -> Option<Self> {
        (self.dimension.is_none() && self.value >= -self.error).then(|| {
            let value = self.value.max(0.0).sqrt();
            Self {
                value,
                error: self.error.sqrt().min(self.error / value),
                remainder: None,
                ..self
            }
        })
    }

    fn apply_operator(self, step: &Step, right: &Self) -> Option<Self> {
        let remainders = self.remainder.zip(right.remainder);
        let (error_sum, magnitude) = (self.error + right.error, self.value.abs());
        Some(match step {
            Step::Add | Step::Subtract if self.dimension != right.dimension => return None,
            Step::Add => {
                let remainder = remainders.map(|(lhs, rhs)| (lhs + rhs) % PRIME);
                Self { value: self.value + right.value, error: error_sum, remainder, ..self }
            }
            Step::Subtract => {
                let remainder = remainders.map(|(lhs, rhs)| (lhs + PRIME - rhs) % PRIME);
                Self { value: self.value - right.value, error: error_sum, remainder, ..self }
            }
            Step::Multiply => Self {
                value: self.value * right.value,
                error: magnitude * right.error + (right.value.abs() + right.error) * self.error,
                remainder: remainders.map(|(lhs, rhs)| multiply_modular(lhs, rhs)),
                dimension: self.dimension.multiply(right.dimension, 1)?,
                ..self
            },
            Step::Divide => {
                self.apply_operator(&Step::Multiply, &right.clone().raise_to_power(-1)?)?
            }
            _ => {
                let exponent = right.value.round();
                let is_integer =
                    right.error < 0.25 && (right.value - exponent).abs() <= right.error;
                self.raise_to_power(
                    exponent.to_i32().filter(|_| is_integer && right.dimension.is_none())?,
                )?
            }
        })
    }

    fn raise_to_power(self, exponent: i32) -> Option<Self> {
        let (magnitude, float_exponent) = (self.value.abs(), f64::from(exponent));
        if exponent < 0
            && self.remainder.map_or(magnitude <= self.error, |remainder| remainder == 0)
        {
            return None;
        }
        let bounds = [(magnitude - self.error).max(0.0), magnitude + self.error]
            .map(|bound| bound.powf(float_exponent));
        let reduced_exponent = i64::from(exponent).rem_euclid(PRIME as i64 - 1).unsigned_abs();
        Some(Self {
            value: self.value.powf(float_exponent),
            error: (bounds[1] - bounds[0]).abs(),
            remainder: self.remainder.map(|base| power_modular(base, reduced_exponent)),
            dimension: Dimension::default().multiply(self.dimension, exponent)?,
            ..self
        })
    }

    /// Returns `Ok(true)` if `claim` matches, `Ok(false)` if it is not comparable, and otherwise a
    /// unit error or `mismatch_message`.
    pub fn check_claim(
        &self,
        claim: &Quantity,
        mismatch_message: &'static str,
    ) -> Result<bool, &'static str> {
        let output_unit_match = self
            .output_unit_size
            .as_ref()
            .filter(|_| claim.dimension.is_none())
            .map(|size| self.compare_value(&(&claim.value * size), &(&claim.tolerance * size)));
        let base_unit_match = (claim.dimension == self.dimension)
            .then(|| self.compare_value(&claim.value, &claim.tolerance));
        match [output_unit_match, base_unit_match] {
            [None, None] if claim.dimension.is_none() => Ok(false),
            [None, None] => Err("has the wrong kind of unit"),
            results if results.contains(&Some(Some(true))) => Ok(true),
            results if results.contains(&Some(None)) => Ok(false),
            _ => Err(mismatch_message),
        }
    }

    /// Returns whether `value` matches within `tolerance`; `None` if both methods are inconclusive.
    fn compare_value(&self, value: &BigRational, tolerance: &BigRational) -> Option<bool> {
        let (claim, margin) = (value.to_f64()?, tolerance.to_f64()? + 2.0 * self.error);
        let difference = (claim - self.value).abs();
        let float_match = (difference + margin)
            .is_finite()
            .then(|| difference <= margin + claim.abs() * f64::EPSILON);
        let remainder_match = self
            .remainder
            .zip(compute_remainder(value))
            .map(|(expected, actual)| expected == actual);
        match remainder_match {
            Some(true) => Some(float_match.unwrap_or(true)),
            Some(false) if tolerance.is_zero() => Some(false),
            _ => float_match,
        }
    }
}

fn multiply_modular(left: u64, right: u64) -> u64 {
    (u128::from(left) * u128::from(right) % u128::from(PRIME)) as u64
}

fn power_modular(base: u64, exponent: u64) -> u64 {
    let step = |result, bit| {
        multiply_modular(
            multiply_modular(result, result),
            if exponent >> bit & 1 == 1 { base } else { 1 },
        )
    };
    (0..u64::BITS).rev().fold(1, step)
}

fn compute_remainder(value: &BigRational) -> Option<u64> {
    let reduce = |number: &BigInt| ((number % PRIME + PRIME) % PRIME).to_u64();
    let denominator = reduce(value.denom()).filter(|denominator| *denominator != 0)?;
    Some(multiply_modular(reduce(value.numer())?, power_modular(denominator, PRIME - 2)))
}
