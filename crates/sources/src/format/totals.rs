//! Distinguishes a spreadsheet's total rows from data rows that are named "Total".

use std::borrow::Cow;

use super::delimited::is_number_or_time;
use crate::static_regex;
use crate::syntax::number::{DecimalMark, is_missing_value, parse_quantity};

/// The type of label on a table's total rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TotalLabel {
    /// `Total`, `Subtotal`
    Bare,
    /// Also `East Total` and `Total for March`.
    Qualified,
}

impl TotalLabel {
    /// Returns the label type if exactly one of `cells` is text, and that text names a total.
    pub fn find<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut labels = cells.filter(|cell| !is_missing_value(cell) && !is_number_or_time(cell));
        let label = labels.next().filter(|_| labels.next().is_none())?;
        if static_regex!(r"(?i)^(?:(?:grand |sub-?)?total[se]?|sum|summe|gesamt|totaal):?$")
            .is_match(label)
        {
            return Some(Self::Bare);
        }
        static_regex!(r"(?i)^(?:sub-?)?total | (?:sub-?)?total:?$")
            .is_match(label)
            .then_some(Self::Qualified)
    }
}

/// `rows` are the first rows of data, and `last_rows` the last ones of a file that has more.
pub(super) fn detect_total_label(
    rows: &[&[Cow<'_, str>]],
    last_rows: &[Vec<Cow<'_, str>>],
    mark: DecimalMark,
) -> Option<TotalLabel> {
    let find_label = |cells: &[Cow<'_, str>]| TotalLabel::find(cells.iter().map(|cell| &**cell));
    let labels: Vec<_> = rows.iter().map(|row| find_label(row)).collect();
    let count_non_empty_cells =
        |cells: &[Cow<'_, str>]| cells.iter().filter(|cell| !cell.is_empty()).count();
    let parse = |row: &[Cow<'_, str>], column: usize| {
        Some(parse_quantity(row.get(column)?, mark)?.to_base_value())
    };
    let is_total = |index: usize| {
        let list_data_row_indexes = || (0..rows.len()).filter(|other| labels[*other].is_none());
        let group_start =
            labels[..index].iter().rposition(Option::is_some).map_or(0, |previous| previous + 1);
        let is_sum = |column: usize| {
            let sum_rows = |indexes: &mut dyn Iterator<Item = usize>| {
                indexes.filter_map(|other| parse(rows[other], column)).sum::<f64>()
            };
            let sums =
                [sum_rows(&mut list_data_row_indexes()), sum_rows(&mut (group_start..index))];
            // The tolerance allows for rounding errors in the cells.
            parse(rows[index], column).is_some_and(|total| {
                total != 0.0 && sums.iter().any(|sum| (sum - total).abs() <= total.abs() * 0.005)
            })
        };
        let has_fewer_cells = list_data_row_indexes()
            .all(|other| count_non_empty_cells(rows[other]) > count_non_empty_cells(rows[index]));
        let is_unverifiable =
            index == 0 && !last_rows.is_empty() && labels[0] == Some(TotalLabel::Bare);
        list_data_row_indexes().count() > 1
            && (has_fewer_cells || is_unverifiable || (0..rows[index].len()).any(is_sum))
    };
    let verified =
        labels.iter().enumerate().filter_map(|(index, label)| label.filter(|_| is_total(index)));
    verified
        .chain(
            last_rows
                .iter()
                .filter_map(|row| find_label(row))
                .filter(|label| *label == TotalLabel::Bare),
        )
        .max()
}
