//! Parses numbers as spreadsheets and dashboards format them: with separators, currencies and units.

/// The decimal separator of a table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
    /// The separator cannot be inferred, so `1,234` is ambiguous and is not parsed.
    Unknown,
}

/// A number with its unit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quantity {
    /// The number as written.
    pub value: f64,
    /// The unit, if the number has one.
    pub unit: Option<&'static Unit>,
}

/// A unit of measurement.
#[derive(Debug, PartialEq)]
pub struct Unit {
    /// The unit's symbol, such as `ms`.
    pub symbol: &'static str,
    /// The symbol of the base unit, such as `s`.
    pub base: &'static str,
    /// The factor that converts a value to the base unit.
    pub scale: f64,
}

const fn define_unit(symbol: &'static str, base: &'static str, scale: f64) -> Unit {
    Unit { symbol, base, scale }
}

const KIBI: f64 = 1024.0;

#[rustfmt::skip]
static UNITS: &[Unit] = &[
    define_unit("ns", "s", 1e-9), define_unit("us", "s", 1e-6), define_unit("µs", "s", 1e-6),
    define_unit("μs", "s", 1e-6), define_unit("ms", "s", 1e-3), define_unit("s", "s", 1.0),
    define_unit("sec", "s", 1.0), define_unit("min", "s", 60.0), define_unit("mins", "s", 60.0),
    define_unit("h", "s", 3600.0), define_unit("hour", "s", 3600.0), define_unit("hours", "s", 3600.0),
    define_unit("second", "s", 1.0), define_unit("seconds", "s", 1.0), define_unit("minute", "s", 60.0),
    define_unit("minutes", "s", 60.0), define_unit("day", "s", 86400.0), define_unit("days", "s", 86400.0),
    define_unit("B/s", "B/s", 1.0), define_unit("kB/s", "B/s", 1e3), define_unit("KB/s", "B/s", 1e3),
    define_unit("MB/s", "B/s", 1e6), define_unit("GB/s", "B/s", 1e9),
    define_unit("B", "B", 1.0), define_unit("kB", "B", 1e3), define_unit("KB", "B", 1e3),
    define_unit("MB", "B", 1e6), define_unit("GB", "B", 1e9), define_unit("TB", "B", 1e12),
    define_unit("KiB", "B", KIBI), define_unit("MiB", "B", KIBI * KIBI),
    define_unit("GiB", "B", KIBI * KIBI * KIBI), define_unit("TiB", "B", KIBI * KIBI * KIBI * KIBI),
    define_unit("Ki", "B", KIBI), define_unit("Mi", "B", KIBI * KIBI),
    define_unit("Gi", "B", KIBI * KIBI * KIBI), define_unit("Ti", "B", KIBI * KIBI * KIBI * KIBI),
    define_unit("%", "%", 1.0), define_unit("req/s", "req/s", 1.0), define_unit("ops/s", "ops/s", 1.0),
    define_unit("$", "$", 1.0), define_unit("€", "€", 1.0), define_unit("£", "£", 1.0), define_unit("¥", "¥", 1.0),
];

const CURRENCY_SYMBOLS: [char; 4] = ['$', '€', '£', '¥'];
const GROUP_SEPARATORS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

impl Quantity {
    /// Parses a number with a decimal point and an optional unit, such as `4.2 s` or `64Mi`.
    pub fn parse(text: &str) -> Option<Self> {
        parse_quantity(text, DecimalMark::Point)
    }

    /// The value in its unit's base: seconds, bytes, or as written.
    pub fn to_base_value(self) -> f64 {
        self.value * self.unit.map_or(1.0, |unit| unit.scale)
    }

    /// Converts the value to `unit`; `None` if the base units differ.
    pub(crate) fn convert_to(self, unit: Option<&Unit>) -> Option<f64> {
        match (self.unit, unit) {
            (Some(source_unit), Some(other)) if source_unit != other => {
                (source_unit.base == other.base).then(|| self.to_base_value() / other.scale)
            }
            (Some(_), None) => None,
            _ => Some(self.value),
        }
    }
}

/// Whether `cell` represents a missing value.
pub(crate) fn is_missing_value(cell: &str) -> bool {
    const MARKERS: [&str; 11] =
        ["-", "--", "—", "n/a", "na", "#n/a", "nan", "null", "none", "nil", "\\n"];
    cell.len() <= 4
        && !cell.starts_with(|character: char| character.is_ascii_digit())
        && (cell.is_empty() || MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(cell)))
}

#[inline]
pub(crate) fn parse_quantity(cell: &str, mark: DecimalMark) -> Option<Quantity> {
    match parse_short_decimal(cell).filter(|_| mark != DecimalMark::Comma) {
        Some(value) => Some(Quantity { value, unit: None }),
        None => parse_formatted_quantity(cell, mark),
    }
}

/// Parses at most 15 digits with an optional point. Both operands of the division are then exact,
/// so the result is the one that `str::parse` gives.
#[inline]
pub(crate) fn parse_short_decimal(cell: &str) -> Option<f64> {
    let (mut digits, mut divisor, mut factor) = (0_i64, 1_i64, 1);
    cell.as_bytes().first().filter(|first| first.is_ascii_digit() && cell.len() <= 15)?;
    for byte in cell.bytes() {
        match byte {
            b'0'..=b'9' => {
                (digits, divisor) = (digits * 10 + i64::from(byte - b'0'), divisor * factor)
            }
            b'.' if factor == 1 => factor = 10,
            _ => return None,
        }
    }
    Some(digits as f64 / divisor as f64)
}

fn parse_formatted_quantity(cell: &str, mark: DecimalMark) -> Option<Quantity> {
    // No number begins with a letter, and most text does.
    if cell.starts_with(|first: char| first.is_ascii_alphabetic()) {
        return None;
    }
    if mark != DecimalMark::Comma
        && let Ok(value) = cell.parse::<f64>()
    {
        return value.is_finite().then_some(Quantity { value, unit: None });
    }
    let Some((sign, digits, unit)) = split_quantity(cell) else { return parse_shorthand(cell) };
    let (decimal, group) = match (infer_mark_from_digits(digits), mark) {
        (Some(DecimalMark::Comma), _) | (None, DecimalMark::Comma) => (',', '.'),
        (None, DecimalMark::Unknown) if digits.contains(',') => return None,
        _ => ('.', ','),
    };
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, "0"));
    let groups: Vec<_> = whole
        .split(|character| character == group || GROUP_SEPARATORS.contains(&character))
        .collect();
    if groups.len() > 1 && (groups[0].len() > 3 || groups[1..].iter().any(|group| group.len() != 3))
    {
        return None;
    }
    let exponent_form = || cell.replace(',', ".").parse().ok();
    let value: f64 = match digits.contains(['e', 'E']) {
        true => exponent_form()?,
        false => sign * format!("{}.{fraction}", groups.concat()).parse::<f64>().ok()?,
    };
    value.is_finite().then_some(Quantity { value, unit })
}

/// Parses a duration in several units, such as `1m30s`, or a multiple, such as `1.2k`.
fn parse_shorthand(cell: &str) -> Option<Quantity> {
    if cell.len() > 24 || !cell.starts_with(|first: char| first.is_ascii_digit()) {
        return None;
    }
    if let Some(index) = cell.chars().next_back().and_then(|last| "kKMGT".find(last)) {
        let value =
            cell[..cell.len() - 1].parse::<f64>().ok()? * 1000_f64.powi(index.max(1) as i32);
        return value.is_finite().then_some(Quantity { value, unit: None });
    }
    cell.ends_with(['h', 'm', 's']).then_some(())?;
    let parts = crate::static_regex!(r"^(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+(?:\.\d+)?)s)?$")
        .find_groups::<4>(cell)?;
    let seconds: Vec<f64> = parts
        .iter()
        .zip([86400.0, 3600.0, 60.0, 1.0])
        .filter_map(|(part, scale)| Some(part.parse::<f64>().ok()? * scale))
        .collect();
    // `5m` alone may be minutes, metres or millicores.
    (seconds.len() > 1).then(|| Quantity {
        value: seconds.iter().sum(),
        unit: UNITS.iter().find(|unit| unit.symbol == "s"),
    })
}

/// Returns the decimal mark of `cell`, if it is unambiguous.
pub(crate) fn infer_decimal_mark(cell: &str) -> Option<DecimalMark> {
    let mark = infer_mark_from_digits(split_quantity(cell)?.1)?;
    parse_quantity(cell, mark).map(|_| mark)
}

/// Whether a cell such as `1,234` is a number only once the decimal mark is known.
pub(crate) fn is_ambiguous_number(cell: &str) -> bool {
    cell.contains(',')
        && parse_quantity(cell, DecimalMark::Unknown).is_none()
        && parse_quantity(cell, DecimalMark::Point).is_some()
}

fn infer_mark_from_digits(digits: &str) -> Option<DecimalMark> {
    let last_offset = digits.rfind(['.', ','])?;
    let (before, after) = (&digits[..last_offset], &digits[last_offset + 1..]);
    let last_mark = char::from(digits.as_bytes()[last_offset]);
    let is_group_mark = before.contains(last_mark);
    let is_ambiguous =
        after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0');
    if !is_group_mark && is_ambiguous && !before.contains(['.', ',']) {
        return None;
    }
    Some(if (last_mark == ',') != is_group_mark { DecimalMark::Comma } else { DecimalMark::Point })
}

/// Splits a cell into its sign, its digits with their separators, and its unit.
fn split_quantity(cell: &str) -> Option<(f64, &str, Option<&'static Unit>)> {
    let negated = cell.strip_circumfix('(', ')').or_else(|| cell.strip_prefix(['-', '−']));
    let unsigned = negated.unwrap_or(cell.trim_prefix('+'));
    let after_currency = unsigned.trim_prefix(CURRENCY_SYMBOLS);
    let currency = &unsigned[..unsigned.len() - after_currency.len()];
    let after_currency = after_currency.trim_start();
    let number = after_currency.trim_prefix('-');
    let is_negative = negated.is_some() || number.len() < after_currency.len();
    if !number.starts_with(|character: char| character.is_ascii_digit()) {
        return None;
    }
    let digits_end = number.rfind(|character: char| character.is_ascii_digit())? + 1;
    let (digits, suffix) = number.split_at(digits_end);
    let is_number_character = |character: char| {
        character.is_ascii_digit()
            || ".,eE+-".contains(character)
            || GROUP_SEPARATORS.contains(&character)
    };
    let unit = match (currency, suffix.trim_start()) {
        _ if !digits.chars().all(is_number_character) => return None,
        ("", "") => None,
        (symbol, "") | ("", symbol) => Some(UNITS.iter().find(|unit| unit.symbol == symbol)?),
        _ => return None,
    };
    Some((if is_negative { -1.0 } else { 1.0 }, digits, unit))
}
