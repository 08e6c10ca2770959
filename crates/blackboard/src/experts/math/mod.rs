//! Exact arithmetic, with percentages and units.

mod parse;
mod token;

use blackboard_core::quantity::{BigRational, Dimension, MAX_DIGITS, Unit, power_of_ten};
use blackboard_core::{Action, Board, Evidence};
use num_traits::{Signed, ToPrimitive, Zero};
use serde_json::Value;

use self::MathError::Unsupported;
pub(super) use self::parse::{OutputUnit, Question, Step};
use super::expert::{Expert, ExpertError};

const MAX_BITS: u64 = MAX_DIGITS as u64 * 33 / 10;
const SIGNIFICANT_DIGITS: i32 = 15;
const TOO_LARGE: MathError = Unsupported("a number in it would have about 10,000 digits or more");
const DIVISION_BY_ZERO: MathError = Unsupported("it divides by zero");
const UNIT_MISMATCH: MathError = Unsupported("its units do not match");

/// Answers a problem that consists entirely of arithmetic, and abstains on any other.
#[derive(Debug, Clone, Copy)]
pub struct Math;

impl Expert for Math {
    fn name(&self) -> &str {
        "math"
    }

    fn capability(&self) -> &str {
        "does exact arithmetic, percentages and unit conversions, when that is the whole question"
    }

    async fn contribute(&self, board: &Board) -> Result<Action, ExpertError> {
        let Calculation { text, rounded_from } = match calculate(board.problem()) {
            Ok(calculation) => calculation,
            Err(error) => return Ok(Action::abstain(error.to_string())),
        };
        // Use a JSON number only if it preserves every digit.
        let number = text.parse().ok().filter(|number: &Value| number.to_string().eq(&text));
        let evidence = Evidence::new(number.unwrap_or_else(|| text.as_str().into()), 1.0)?;
        let evidence = evidence.method("exact rational arithmetic");
        Ok(match rounded_from {
            None => evidence.into(),
            Some(exact) => Action::add(format!("{text}, rounded from {exact}"))
                .with(evidence.metadata("exact", exact)),
        })
    }
}

/// The reason that an expression cannot be evaluated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(crate) enum MathError {
    #[error("it is not plain arithmetic")]
    NotArithmetic,
    #[error("{0}")]
    Unsupported(&'static str),
}

pub(crate) struct Calculation {
    pub text: String,
    /// The exact fraction, if `text` is rounded.
    pub rounded_from: Option<String>,
}

pub(crate) fn calculate(text: &str) -> Result<Calculation, MathError> {
    let Question { steps, output_unit } =
        Question::parse(text)?.rewrite_temperature_conversion()?;
    let (value, dimension) = evaluate_steps(&steps)?;
    let (unit_size, unit) = match &output_unit {
        OutputUnit::Percent if dimension.is_none() => (power_of_ten(-2), None),
        OutputUnit::Explicit(unit) if unit.get_dimension() == dimension => {
            (unit.get_scale(), Some(unit.clone()))
        }
        OutputUnit::Inferred => {
            let units = steps.iter().filter_map(|step| match step {
                Step::Push(_, unit) => Some(unit),
                _ => None,
            });
            let unit = Unit::compose(dimension, units).ok_or(UNIT_MISMATCH)?;
            (unit.get_scale(), Some(unit))
        }
        _ => return Err(UNIT_MISMATCH),
    };
    let value = value / unit_size;
    let format_with_unit = |number: &str| {
        let labelled = unit.as_ref().map_or(format!("{number}%"), |unit| unit.format_label(number));
        format!("{}{labelled}", if value.is_negative() { "-" } else { "" })
    };
    let (digits, is_exact) = format_decimal(&value.abs());
    let rounded_from = (!is_exact).then(|| format_with_unit(&value.abs().to_string()));
    Ok(Calculation { text: format_with_unit(&digits), rounded_from })
}

impl Question {
    /// Rewrites a conversion between temperature scales as arithmetic. The scales have different
    /// zero points, so any other operation on a temperature is an error.
    pub(in crate::experts) fn rewrite_temperature_conversion(self) -> Result<Self, MathError> {
        let is_temperature = |step: &Step| matches!(step, Step::Push(_, unit) if unit.get_dimension().has_temperature());
        if !self.steps.iter().any(is_temperature) {
            return Ok(self);
        }
        let error = Unsupported("a temperature can only be converted");
        let create_ratio = |numerator: i32, denominator: i32| {
            BigRational::new(numerator.into(), denominator.into())
        };
        // Returns the size of a degree in kelvins, and the scale's value at absolute zero.
        let get_scale = |unit: &Unit| match unit.format_label("").trim() {
            "°C" => Ok((create_ratio(1, 1), create_ratio(-27_315, 100))),
            "°F" => Ok((create_ratio(5, 9), create_ratio(-45_967, 100))),
            "kelvin" => Ok((create_ratio(1, 1), create_ratio(0, 1))),
            _ => Err(error),
        };
        let ([Step::Push(temperature, from), rest @ ..], OutputUnit::Explicit(to)) =
            (&self.steps[..], &self.output_unit)
        else {
            return Err(error);
        };
        let create_scalar_step = |value| Step::Push(value, Unit::default());
        let temperature = match rest {
            [] => temperature.clone(),
            _ if rest == [create_scalar_step(create_ratio(-1, 1)), Step::Multiply] => -temperature,
            _ => return Err(error),
        };
        let ((from_degree, from_zero), (to_degree, to_zero)) = (get_scale(from)?, get_scale(to)?);
        let steps = vec![
            create_scalar_step(temperature),
            create_scalar_step(from_zero),
            Step::Subtract,
            Step::Push(from_degree / to_degree, to.clone()),
            Step::Multiply,
            Step::Push(to_zero, to.clone()),
            Step::Add,
        ];
        Ok(Self { steps, ..self })
    }
}

fn evaluate_steps(steps: &[Step]) -> Result<(BigRational, Dimension), MathError> {
    let mut stack: Vec<(BigRational, Dimension)> = Vec::new();
    for step in steps {
        let mut pop_operand = || stack.pop().ok_or(MathError::NotArithmetic);
        let result = match step {
            Step::Push(value, unit) => (value * unit.get_scale(), unit.get_dimension()),
            Step::SquareRoot => compute_square_root(pop_operand()?)?,
            _ => {
                let ((right, right_dimension), (left, dimension)) =
                    (pop_operand()?, pop_operand()?);
                let combine_dimensions =
                    |exponent| dimension.multiply(right_dimension, exponent).ok_or(UNIT_MISMATCH);
                match step {
                    Step::Multiply => (left * right, combine_dimensions(1)?),
                    Step::Divide if right.is_zero() => return Err(DIVISION_BY_ZERO),
                    Step::Divide => (left / right, combine_dimensions(-1)?),
                    Step::Power if right_dimension.is_none() => {
                        compute_power(left, dimension, &right)?
                    }
                    Step::Add if dimension == right_dimension => (left + right, dimension),
                    Step::Subtract if dimension == right_dimension => (left - right, dimension),
                    _ => return Err(UNIT_MISMATCH),
                }
            }
        };
        if count_bits(&result.0) > MAX_BITS {
            return Err(TOO_LARGE);
        }
        stack.push(result);
    }
    stack.pop().ok_or(MathError::NotArithmetic)
}

fn count_bits(value: &BigRational) -> u64 {
    value.numer().bits().max(value.denom().bits())
}

fn compute_power(
    base: BigRational,
    dimension: Dimension,
    exponent: &BigRational,
) -> Result<(BigRational, Dimension), MathError> {
    if !exponent.is_integer() {
        return Err(Unsupported("a fractional power is seldom exact"));
    }
    let is_within_limit =
        |exponent: &i32| (count_bits(&base) - 1) * u64::from(exponent.unsigned_abs()) <= MAX_BITS;
    match exponent.to_i32().filter(is_within_limit).ok_or(TOO_LARGE)? {
        0 if base.is_zero() => Err(Unsupported("0 to the power of 0 has no agreed value")),
        ..0 if base.is_zero() => Err(DIVISION_BY_ZERO),
        exponent => Ok((
            base.pow(exponent),
            Dimension::default().multiply(dimension, exponent).ok_or(UNIT_MISMATCH)?,
        )),
    }
}

fn compute_square_root(
    (value, dimension): (BigRational, Dimension),
) -> Result<(BigRational, Dimension), MathError> {
    let root = BigRational::new(value.numer().abs().sqrt(), value.denom().sqrt());
    let is_exact = dimension.is_none() && &root * &root == value;
    is_exact.then_some((root, dimension)).ok_or(Unsupported("its square root is not exact"))
}

/// Formats the non-negative `value` as a decimal, and returns whether the result is exact. A value
/// that needs over 40 decimal places is rounded to 15 significant digits, with at least 3 decimal
/// places.
fn format_decimal(value: &BigRational) -> (String, bool) {
    let count_digits = |number: &dyn ToString| number.to_string().len() as i32;
    let leading_zeros = count_digits(value.denom()) - count_digits(value.numer());
    let exact_precision =
        (0..=40).find(|precision| (power_of_ten(*precision).numer() % value.denom()).is_zero());
    let precision = exact_precision.unwrap_or((SIGNIFICANT_DIGITS + leading_zeros).max(3));
    let (digits, precision) =
        ((value * power_of_ten(precision)).round().to_string(), precision as usize);
    let digits = format!("{}{digits}", "0".repeat((precision + 1).saturating_sub(digits.len())));
    let (integer_part, fraction) = digits.split_at(digits.len() - precision);
    (
        if precision == 0 { digits.clone() } else { format!("{integer_part}.{fraction}") },
        exact_precision.is_some(),
    )
}
