//! Profiles a table's columns over all its rows: their types, units and ranges.

use crate::syntax::number::{
    DecimalMark, Unit, is_ambiguous_number, is_missing_value, parse_quantity, parse_short_decimal,
};
use crate::syntax::{clip_around, split_identifier};
use crate::time::{Calendar, TimeFormat, parse_cell, parse_cell_as};

/// A text column with more values than this is described by its range.
const MAX_LISTED_VALUE_COUNT: usize = 6;
const MAX_SHOWN_VALUE_BYTES: usize = 40;

/// Numbers are printed with either a fixed or a minimal count of decimals. A column that has only
/// the forms `3.10` and `3.9`, and has both, contains versions.
const PADDED_FORM: u8 = 1;
const SHORT_FORM: u8 = 2;
const OTHER_FORM: u8 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ColumnType {
    Number,
    Boolean,
    /// Times whose text does not sort in time order.
    Time,
    Text,
}

/// The minimum and the maximum value, each with its text.
#[derive(Debug, Clone, Default)]
struct MinMax<T>(Option<[(T, String); 2]>);

impl<T: PartialOrd + Copy> MinMax<T> {
    #[inline(always)]
    fn add(&mut self, value: T, text: &str) {
        if self.0.as_ref().is_none_or(|[min, max]| value < min.0 || value > max.0) {
            self.extend_range(value, text);
        }
    }

    fn extend_range(&mut self, value: T, text: &str) {
        let extremes =
            self.0.get_or_insert_with(|| [(value, text.to_owned()), (value, text.to_owned())]);
        for (extreme, ordering) in
            extremes.iter_mut().zip([std::cmp::Ordering::Less, std::cmp::Ordering::Greater])
        {
            if value.partial_cmp(&extreme.0) == Some(ordering) {
                extreme.0 = value;
                text.clone_into(&mut extreme.1);
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().flatten().for_each(|(value, text)| self.add(*value, text));
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ColumnProfile {
    pub name: String,
    /// The first unit that occurs in the column. All numbers are converted to this unit.
    pub unit: Option<&'static Unit>,
    number_count: u64,
    time_count: u64,
    boolean_count: u64,
    /// The number of non-missing cells that are not numbers, times or booleans.
    pub text_count: u64,
    pub has_ambiguous_numbers: bool,
    /// Whether parsing a cell as a number would lose digits, as in `007` or a 20-digit id.
    has_identifiers: bool,
    has_mixed_units: bool,
    /// A bit set of `PADDED_FORM`, `SHORT_FORM` and `OTHER_FORM`.
    decimal_forms: u8,
    pub has_fractions: bool,
    numbers: MinMax<f64>,
    times: MinMax<i64>,
    time_format: Option<TimeFormat>,
    /// The length and a hash of the zone suffix of the first time cell, to detect mixed formats.
    time_signature: Option<(usize, u32)>,
    has_unsortable_times: bool,
    texts: Option<[String; 2]>,
    /// The distinct values with their counts; at most `MAX_LISTED_VALUE_COUNT + 1`.
    values: Vec<(String, u64)>,
}

impl ColumnProfile {
    pub(super) fn new(name: &str) -> Self {
        let has_identifiers = split_identifier(name).last().is_some_and(|word| {
            ["version", "ver", "release", "tag", "sha", "commit"]
                .iter()
                .any(|known| known.eq_ignore_ascii_case(word))
        });
        Self { name: name.to_owned(), has_identifiers, ..Self::default() }
    }

    pub fn get_type(&self) -> ColumnType {
        let total_count =
            self.number_count + self.time_count + self.boolean_count + self.text_count;
        match total_count {
            0 => ColumnType::Text,
            _ if self.boolean_count == total_count => ColumnType::Boolean,
            _ if self.time_count == total_count && self.has_unsortable_times => ColumnType::Time,
            _ if self.number_count * 2 >= total_count
                && !self.has_identifiers
                && self.decimal_forms != PADDED_FORM | SHORT_FORM
                && !self.has_ambiguous_numbers
                && !self.has_mixed_units =>
            {
                ColumnType::Number
            }
            _ => ColumnType::Text,
        }
    }

    /// Whether the column contains numbers other than Unix times.
    pub fn is_measurement(&self) -> bool {
        self.get_type() == ColumnType::Number
            && self.numbers.0.as_ref().is_some_and(|[_, max]| max.0 < 1e9)
    }

    /// Whether the column is numeric but has some non-numeric cells.
    pub fn has_non_numeric_cells(&self) -> bool {
        self.get_type() == ColumnType::Number
            && self.text_count + self.time_count + self.boolean_count > 0
    }

    #[inline]
    pub(super) fn add_cell(&mut self, cell: &str, mark: DecimalMark, calendar: &Calendar) {
        // Once a column has an ordinary number, a further one can change only these fields.
        if self.decimal_forms & OTHER_FORM != 0
            && !self.has_identifiers
            && self.time_format.is_none()
            && mark != DecimalMark::Comma
            && !matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..])
            && let Some(value) = parse_short_decimal(cell)
        {
            self.add_value(cell, 1);
            self.number_count += 1;
            self.has_fractions = self.has_fractions || cell.bytes().any(|byte| byte == b'.');
            return self.numbers.add(value, cell);
        }
        self.classify_cell(cell, mark, calendar);
    }

    fn classify_cell(&mut self, cell: &str, mark: DecimalMark, calendar: &Calendar) {
        if is_missing_value(cell) {
            return;
        }
        // A text that occurred before changes nothing but the counts.
        if self.add_value(cell, 1)
            && self.text_count > 0
            && self.number_count + self.time_count + self.boolean_count == 0
        {
            self.text_count += 1;
            return;
        }
        let could_be_time = self.time_format.is_some() || self.number_count + self.text_count == 0;
        if self.time_format.is_none()
            && let Some(quantity) = parse_quantity(cell, mark)
        {
            self.number_count += 1;
            self.set_unit(quantity.unit);
            self.has_fractions = self.has_fractions
                || quantity.unit.is_some()
                || cell.contains(['.', ',', 'e', 'E']);
            self.numbers.add(quantity.to_base_value(), cell);
            let is_padded_or_long = matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..])
                || (cell.len() >= 19 && cell.parse::<i64>().is_err());
            self.has_identifiers |=
                is_padded_or_long && cell.bytes().all(|byte| byte.is_ascii_digit());
            // A telephone number.
            self.has_identifiers |=
                cell.len() > 9 && cell.starts_with('+') && !cell.contains(['.', ',']);
            self.decimal_forms |= match cell.as_bytes() {
                [b'1'..=b'9', b'.', b'1'..=b'9', b'0'] => PADDED_FORM,
                [b'1'..=b'9', b'.', b'1'..=b'9'] => SHORT_FORM,
                [b'1'..=b'9', b'.', _] | [b'1'..=b'9', b'.', _, _] => 0,
                _ => OTHER_FORM,
            };
            if !self.has_identifiers {
                return;
            }
        } else if could_be_time && self.add_time(cell, calendar) {
            return;
        } else if cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false") {
            self.boolean_count += 1;
        } else {
            self.text_count += 1;
            // A hash or a three-part version implies that the numeric cells are identifiers too.
            self.has_identifiers |= self.text_count <= 100
                && crate::static_regex!(r"^(?:[0-9a-f]{7,}|\d+\.\d+\.\d+)$").is_match(cell);
            self.has_ambiguous_numbers |= mark == DecimalMark::Unknown && is_ambiguous_number(cell);
        }
        self.add_text(&cell[..cell.floor_char_boundary(MAX_SHOWN_VALUE_BYTES + 1)]);
    }

    fn add_time(&mut self, cell: &str, calendar: &Calendar) -> bool {
        let known =
            self.time_format.and_then(|format| Some((format, parse_cell_as(cell, format)?)));
        let Some((format, parsed)) =
            known.or_else(|| parse_cell(cell)).filter(|(_, parsed)| parsed.has_year())
        else {
            return false;
        };
        let Some(time) = calendar.resolve(&parsed) else { return false };
        let zone_text = cell
            .get(19..)
            .unwrap_or("")
            .trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
        self.set_time_signature((
            cell.len(),
            zone_text
                .bytes()
                .fold(0, |sum: u32, byte| sum.wrapping_mul(31).wrapping_add(byte.into())),
        ));
        self.has_unsortable_times |= format != TimeFormat::YearFirst || cell.as_bytes()[4] != b'-';
        self.time_format = Some(format);
        self.time_count += 1;
        self.times.add(time.0, cell);
        true
    }

    fn set_time_signature(&mut self, signature: (usize, u32)) {
        self.has_unsortable_times |= *self.time_signature.get_or_insert(signature) != signature;
    }

    fn set_unit(&mut self, unit: Option<&'static Unit>) {
        if let Some(unit) = unit {
            self.has_mixed_units |= self.unit.get_or_insert(unit).base != unit.base;
        }
    }

    fn add_text(&mut self, text: &str) {
        let [min, max] = self.texts.get_or_insert_with(|| [text.to_owned(), text.to_owned()]);
        if text < min.as_str() {
            text.clone_into(min);
        } else if text > max.as_str() {
            text.clone_into(max);
        }
    }

    /// Counts `value` while the column is categorical, and returns whether it was already listed.
    #[inline(always)]
    fn add_value(&mut self, value: &str, count: u64) -> bool {
        if self.values.len() > MAX_LISTED_VALUE_COUNT {
            return false;
        }
        let known = self
            .values
            .iter_mut()
            .find(|(known, _)| known.len() == value.len() && known.bytes().eq(value.bytes()));
        if let Some((_, known_count)) = known {
            *known_count += count;
            return true;
        }
        self.values.push((value.to_owned(), count));
        false
    }

    /// Adds the cells of a later chunk, or of another file with the same columns.
    pub fn merge(&mut self, other: &Self) {
        self.number_count += other.number_count;
        self.time_count += other.time_count;
        self.boolean_count += other.boolean_count;
        self.text_count += other.text_count;
        self.has_ambiguous_numbers |= other.has_ambiguous_numbers;
        self.has_identifiers |= other.has_identifiers;
        self.has_mixed_units |= other.has_mixed_units;
        self.decimal_forms |= other.decimal_forms;
        self.has_fractions |= other.has_fractions;
        self.has_unsortable_times |= other.has_unsortable_times;
        self.set_unit(other.unit);
        other.time_signature.into_iter().for_each(|signature| self.set_time_signature(signature));
        self.numbers.merge(&other.numbers);
        self.times.merge(&other.times);
        other.texts.iter().flatten().for_each(|text| self.add_text(text));
        other.values.iter().for_each(|(value, count)| _ = self.add_value(value, *count));
    }

    /// Formats the values with their counts if the column is categorical, and otherwise the range.
    pub fn describe_values(&self) -> String {
        let format_text =
            |text: &str| crate::collapse_whitespace(&clip_around(text, 0, MAX_SHOWN_VALUE_BYTES));
        let format_range = |min: &str, max: &str| {
            if min == max {
                format_text(min)
            } else {
                format!("{} to {}", format_text(min), format_text(max))
            }
        };
        let is_categorical = (2..=MAX_LISTED_VALUE_COUNT).contains(&self.values.len())
            && self.values.iter().any(|(_, count)| *count > 1);
        match (&self.numbers.0, &self.times.0, &self.texts) {
            (Some([min, max]), ..) if self.get_type() == ColumnType::Number => {
                let format_bound = |(value, text): &(f64, String)| match self.unit {
                    None if text.parse::<i64>().is_err() => format_number(*value),
                    _ => text.clone(),
                };
                let range = format_range(&format_bound(min), &format_bound(max));
                let unit = self
                    .unit
                    .filter(|_| min.1 != max.1)
                    .map_or_default(|unit| format!(" (in {})", unit.symbol));
                let non_numeric_text = self.texts.as_ref().map_or_default(|[_, text]| {
                    format!(", and text such as {}", format_text(text))
                });
                format!("{range}{unit}{non_numeric_text}")
            }
            (_, Some([min, max]), None) => format_range(&min.1, &max.1),
            _ if is_categorical => self
                .values
                .iter()
                .map(|(value, count)| format!("{} ({count})", format_text(value)))
                .collect::<Vec<_>>()
                .join(", "),
            (.., Some([min, max])) => format_range(min, max),
            (Some([min, max]), ..) => format_range(&min.1, &max.1),
            _ => "empty".to_owned(),
        }
    }
}

/// Formats `value`, rounding a long fraction to remove floating-point error.
fn format_number(value: f64) -> String {
    let text = value.to_string();
    if text.len() <= 10 || value.fract() == 0.0 {
        text
    } else {
        format!("{value:.6e}").parse::<f64>().map_or(text, |rounded| rounded.to_string())
    }
}
