//! The table of unambiguous units, and unit arithmetic. Months, gallons and tons are ambiguous and
//! therefore unsupported.

use num_rational::BigRational;

use super::units::BaseDimension::*;

#[derive(Clone, Copy, PartialEq, Eq)]
enum BaseDimension {
    Length,
    Time,
    Mass,
    Data,
    Volume,
    Dollar,
    Euro,
    Sterling,
    Celsius,
    Fahrenheit,
    Kelvin,
}

/// The exponent of each base dimension. Only quantities of equal dimension can be compared or
/// added.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dimension([i32; Kelvin as usize + 1]);

impl Dimension {
    /// Returns the dimension of `self` × `other`^`power`; `None` if the magnitude of an exponent
    /// reaches 100.
    pub fn multiply(mut self, other: Self, power: i32) -> Option<Self> {
        for (exponent, other_exponent) in self.0.iter_mut().zip(other.0) {
            let sum = exponent.checked_add(other_exponent.checked_mul(power)?)?;
            *exponent = Some(sum).filter(|sum| sum.abs() < 100)?;
        }
        Some(self)
    }

    /// Returns whether all exponents are zero.
    pub fn is_none(self) -> bool {
        self == Self::default()
    }

    /// Returns whether the dimension includes a temperature. Temperature scales have different zero
    /// points.
    pub fn has_temperature(self) -> bool {
        self.0[Celsius as usize..].iter().any(|power| *power != 0)
    }
}

/// The symbol, the space-separated aliases, the base dimension, and the numerator and denominator
/// of the scale relative to the base unit.
type UnitDefinition = (&'static str, &'static str, BaseDimension, u64, u64);

const UNITS: &[UnitDefinition] = &[
    ("m", "meter metre", Length, 1, 1),
    ("km", "kilometer kilometre", Length, 1000, 1),
    ("cm", "centimeter centimetre", Length, 1, 100),
    ("mm", "millimeter millimetre", Length, 1, 1000),
    ("in", "inch inches", Length, 254, 10_000),
    ("ft", "foot feet", Length, 3048, 10_000),
    ("yd", "yard", Length, 9144, 10_000),
    ("mi", "mile", Length, 1_609_344, 1000),
    ("s", "sec second", Time, 1, 1),
    ("ms", "msec millisecond", Time, 1, 1000),
    ("µs", "microsecond", Time, 1, 1_000_000),
    ("ns", "nanosecond", Time, 1, 1_000_000_000),
    ("min", "min minute", Time, 60, 1),
    ("h", "hr hour", Time, 3600, 1),
    ("days", "day", Time, 86_400, 1),
    ("weeks", "week", Time, 604_800, 1),
    ("g", "gram", Mass, 1, 1),
    ("kg", "kilogram", Mass, 1000, 1),
    ("mg", "milligram", Mass, 1, 1000),
    ("tonnes", "tonne", Mass, 1_000_000, 1),
    ("lb", "lb pound", Mass, 45_359_237, 100_000),
    ("oz", "ounce", Mass, 45_359_237, 1_600_000),
    ("bit", "bit", Data, 1, 8),
    ("Kb", "kbit kilobit", Data, 1000, 8),
    ("Mb", "mbit megabit", Data, 1_000_000, 8),
    ("Gb", "gbit gigabit", Data, 1_000_000_000, 8),
    ("Tb", "tbit terabit", Data, 1_000_000_000_000, 8),
    ("bytes", "byte", Data, 1, 1),
    ("kB", "kb kilobyte", Data, 1000, 1),
    ("MB", "mb megabyte", Data, 1_000_000, 1),
    ("GB", "gb gigabyte", Data, 1_000_000_000, 1),
    ("TB", "tb terabyte", Data, 1_000_000_000_000, 1),
    ("KiB", "kib kibibyte", Data, 1 << 10, 1),
    ("MiB", "mib mebibyte", Data, 1 << 20, 1),
    ("GiB", "gib gibibyte", Data, 1 << 30, 1),
    ("TiB", "tib tebibyte", Data, 1 << 40, 1),
    ("L", "l liter litre", Volume, 1, 1),
    ("mL", "ml milliliter millilitre", Volume, 1, 1000),
    ("$", "usd dollar", Dollar, 1, 1),
    ("€", "eur euro", Euro, 1, 1),
    ("£", "gbp", Sterling, 1, 1),
    ("°C", "c °c celsius", Celsius, 1, 1),
    ("°F", "f °f fahrenheit", Fahrenheit, 1, 1),
    ("kelvin", "kelvin", Kelvin, 1, 1),
];

const RATE_ALIASES: [(&str, &str); 8] = [
    ("mph", "mi/h"),
    ("kph", "km/h"),
    ("Kbps", "Kb/s"),
    ("kbps", "Kb/s"),
    ("Mbps", "Mb/s"),
    ("mbps", "Mb/s"),
    ("Gbps", "Gb/s"),
    ("gbps", "Gb/s"),
];

/// A product of named units with exponents. The default is dimensionless.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Unit(Vec<(usize, i32)>);

impl Unit {
    /// Parses a unit such as `km`, `miles per hour`, `m^2` or `Mbps`.
    pub fn parse(text: &str) -> Option<Self> {
        let text =
            RATE_ALIASES.iter().find(|(name, _)| *name == text).map_or(text, |(_, rate)| rate);
        let parse_factor = |text: &str, sign| {
            let (name, power) = text.split_once('^').unwrap_or((text, "1"));
            let power: i32 = power.trim().parse().ok().filter(|power| (1..=3).contains(power))?;
            Some((find_unit_index(name.trim())?, sign * power))
        };
        Some(Self(match text.split_once('/').or_else(|| text.split_once(" per ")) {
            Some((numerator, denominator)) => {
                vec![parse_factor(numerator, 1)?, parse_factor(denominator, -1)?]
            }
            None => vec![parse_factor(text, 1)?],
        }))
    }

    /// Returns the unit's dimension.
    pub fn get_dimension(&self) -> Dimension {
        let mut dimension = Dimension::default();
        for (index, power) in &self.0 {
            dimension.0[UNITS[*index].2 as usize] += power;
        }
        dimension
    }

    /// Returns the unit's scale in base units.
    pub fn get_scale(&self) -> BigRational {
        let get_scale = |(index, power): &(usize, i32)| {
            BigRational::new(UNITS[*index].3.into(), UNITS[*index].4.into()).pow(*power)
        };
        self.0.iter().map(get_scale).product()
    }

    /// Composes a unit of `dimension`, using for each base dimension the first matching unit in
    /// `candidates`.
    pub fn compose<'a>(
        dimension: Dimension,
        candidates: impl Iterator<Item = &'a Self> + Clone,
    ) -> Option<Self> {
        let indices = candidates.flat_map(|unit| &unit.0).map(|(index, _)| *index);
        let powers = dimension.0.into_iter().enumerate().filter(|(_, power)| *power != 0);
        let find_factor = |(base, power)| {
            Some((indices.clone().find(|index| UNITS[*index].2 as usize == base)?, power))
        };
        powers.map(find_factor).collect::<Option<_>>().map(Self)
    }

    /// Formats `number` with this unit, as in `5 km/h` or `$30`.
    pub fn format_label(&self, number: &str) -> String {
        let format_factors = |sign: i32| {
            let factors = self.0.iter().filter(|(_, power)| power.signum() == sign);
            let format_factor = |(index, power): &(usize, i32)| match power.abs() {
                1 => UNITS[*index].0.to_owned(),
                power => format!("{}^{power}", UNITS[*index].0),
            };
            factors.map(format_factor).collect::<Vec<_>>()
        };
        let denominator: String =
            format_factors(-1).iter().map(|factor| format!("/{factor}")).collect();
        match format_factors(1).join("·").as_str() {
            "" => format!("{number}{denominator}"),
            currency @ ("$" | "€" | "£") => format!("{currency}{number}{denominator}"),
            numerator => format!("{number} {numerator}{denominator}"),
        }
    }
}

/// Returns the index of `name` in `UNITS`. Symbols are case-sensitive (`Mb` and `MB`). Aliases are
/// case-insensitive and may be plural.
fn find_unit_index(name: &str) -> Option<usize> {
    UNITS.iter().position(|unit| unit.0 == name).or_else(|| {
        let name = name.to_lowercase();
        let name = name.strip_prefix("degrees ").unwrap_or(&name);
        let singular =
            name.strip_suffix('s').filter(|stem| stem.len() > 2 || ["lb", "hr"].contains(stem));
        let is_match = |alias| alias == name || Some(alias) == singular;
        UNITS.iter().position(|unit| unit.1.split(' ').any(is_match))
    })
}
