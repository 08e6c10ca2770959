//! Parses and compares exact numbers with units, as they appear in findings.

mod units;

use num_bigint::BigInt;
pub use num_rational::BigRational;
use num_traits::{Signed, Zero};
use serde_json::Value;

pub use self::units::{Dimension, Unit};

/// The maximum number of digits in a number.
pub const MAX_DIGITS: usize = 10_000;

/// A quantity in base units.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity {
    /// The physical dimension.
    pub dimension: Dimension,
    /// The value in base units.
    pub value: BigRational,
    /// The maximum rounding error of `value`; zero if the number is written as an exact one.
    pub tolerance: BigRational,
}

impl Quantity {
    /// Parses a JSON number, a string such as `1,200.5 km`, `$30`, `3/4` or `15%`, or an object
    /// with the keys `value` and `unit`.
    pub fn parse_finding(finding: &Value) -> Option<Self> {
        match finding {
            Value::Number(number) => Self::parse(&number.to_string()),
            Value::String(text) => Self::parse(text),
            Value::Object(fields) if fields.len() == 2 => {
                let (value, unit) = (fields.get("value")?.as_number()?, fields.get("unit")?);
                Self::parse(&format!("{value} {}", unit.as_str()?))
            }
            _ => None,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_end_matches('.');
        let (prefix, text) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
        let currency = prefix.trim_matches(['-', '−', '+', ' ']);
        (currency.chars().count() <= 1 && prefix.len() <= 6).then_some(())?;
        let (mut value, mut tolerance, mut rest) = parse_number(text)?;
        if let Some((denominator, _, suffix)) = rest.strip_prefix('/').and_then(parse_number) {
            if denominator.is_zero() {
                return None;
            }
            value /= denominator;
            rest = suffix;
        }
        let (dimension, scale) = match format!("{currency}{rest}").trim() {
            "" => (Dimension::default(), power_of_ten(0)),
            "%" | "percent" => (Dimension::default(), power_of_ten(-2)),
            _ if !["", "$", "€", "£"].contains(&currency) => return None,
            unit => Unit::parse(unit).map(|unit| (unit.get_dimension(), unit.get_scale()))?,
        };
        if scale != power_of_ten(0) {
            value *= &scale;
            tolerance *= scale;
        }
        Some(Self {
            dimension,
            value: if prefix.contains(['-', '−']) { -value } else { value },
            tolerance,
        })
    }

    /// Returns whether the dimensions match and the values differ by at most the larger tolerance.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.dimension == other.dimension
            && (self.value == other.value
                || (&self.value - &other.value).abs() <= *(&self.tolerance).max(&other.tolerance))
    }
}

/// Parses the unsigned number at the start of `text`. Returns its value, its rounding tolerance and
/// the remaining text.
///
/// Commas are valid only as thousands separators. A decimal fraction with three or more significant
/// digits is treated as rounded, and digits after the 14th as floating-point error. All other
/// numbers are exact.
pub fn parse_number(text: &str) -> Option<(BigRational, BigRational, &str)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !",.".contains(c)).unwrap_or(text.len());
    let (literal, mut rest) = text.split_at(text[..end].trim_end_matches([',', '.']).len());
    let (integer_part, fraction) = literal.split_once('.').unwrap_or((literal, ""));
    let is_grouped = |(first, others): (&str, &str)| {
        (1..=3).contains(&first.len()) && others.split(',').all(|group| group.len() == 3)
    };
    let has_leading_zero = integer_part.len() > 1 && integer_part.starts_with('0');
    let has_valid_commas = integer_part.split_once(',').is_none_or(is_grouped);
    if has_leading_zero || literal.len() > MAX_DIGITS || !has_valid_commas {
        return None;
    }
    let mut exponent = 0;
    if let Some(exponent_text) = rest.strip_prefix(['e', 'E']) {
        let unsigned = exponent_text.strip_prefix(['-', '+']).unwrap_or(exponent_text);
        let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
        if suffix.len() < unsigned.len() {
            let parsed = exponent_text[..exponent_text.len() - suffix.len()].parse().ok();
            exponent = parsed.filter(|power| (-400..=400).contains(power))?;
            rest = suffix;
        }
    }
    let digits = integer_part.replace(',', "") + fraction;
    let last_digit_exponent = exponent - fraction.len() as i32;
    let integer = BigRational::from(digits.parse::<BigInt>().ok()?);
    let value = if last_digit_exponent == 0 {
        integer
    } else {
        integer * power_of_ten(last_digit_exponent)
    };
    let significant_digits = digits.trim_start_matches('0').len() as i32;
    let tolerance = if significant_digits < 3 || last_digit_exponent >= 0 {
        BigRational::zero()
    } else {
        let noise_digits = (significant_digits - 14).max(0);
        power_of_ten((last_digit_exponent + noise_digits).min(0)) / BigInt::from(2)
    };
    Some((value, tolerance, rest))
}

/// Returns exactly 10 raised to `exponent`.
pub fn power_of_ten(exponent: i32) -> BigRational {
    BigRational::from(BigInt::from(10)).pow(exponent)
}
