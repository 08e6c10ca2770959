//! Answers an aggregate query over a large table from partial aggregates, which one parallel scan
//! computes. SQLite would have to import and sort every row.
//!
//! A column inside `sum`, `total`, `avg`, `min` or `max` is a measure, and any other named column
//! is a key. The rows with equal keys become one row, and each aggregate is rewritten to combine
//! those. A query in any other form is not rewritten.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::types::Value;
use rustc_hash::FxHashMap;

use super::import::{create_table, insert_rows};
use super::{QueryWords, Session};
use crate::query::tables::{Column, Table};
use crate::syntax::template::TemplateBuilder;
use crate::{Error, Record, static_regex};

const MIN_TABLE_BYTES: u64 = 256 << 10;
/// With more groups, an import is as fast, and needs less memory.
const MAX_GROUP_COUNT: usize = 50_000;
/// Below this magnitude, a sum of integers is exact as a float.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;
const ROLLUP_TABLE: &str = "partial aggregates";
/// Functions and keywords whose result does not depend on how often a row occurs.
const SCALAR_NAMES: &str = "abs and as between by cast coalesce date datetime else having ifnull iif in \
    instr julianday length like lower max min not nullif or replace round select strftime substr \
    substring then time trim unixepoch upper when where";

pub(super) struct Rollup {
    query: String,
    table_name: String,
    keys: Vec<Column>,
    measures: Vec<Column>,
    /// The definitions of the columns that the original query names.
    definitions: Vec<String>,
}

impl Rollup {
    pub fn new(query: &str, table: &Table<'_>, columns: &[Column]) -> Option<Self> {
        let byte_count: u64 = table.sources.iter().map(|source| source.get_byte_count()).sum();
        let is_complex = static_regex!(
            r"(?i)\b(?:join|over|filter|with|values|(?:row|o)id|_rowid_)\b|--|/\*|[`\[]|(?s:\bselect\b.*\bselect\b|\bfrom\b.*\bfrom\b)"
        );
        let mut quoted_ranges = static_regex!(r#"'[^']*'|"[^"]*""#).find_ranges(query);
        let has_code_in_literal =
            quoted_ranges.any(|range| static_regex!(r"(?i)\(|\bfrom\b").is_match(&query[range]));
        if byte_count < MIN_TABLE_BYTES || is_complex.is_match(query) || has_code_in_literal {
            return None;
        }
        let (mut rewritten, mut rest, mut measures, mut end) =
            (String::new(), String::new(), Vec::<Column>::new(), 0);
        let part = static_regex!(
            r#"(?i)\b(count|sum|total|avg|min|max)\s*\(\s*"?(\*|\w+)"?\s*\)|\bfrom\s+"?(\w+)"?(?:\s+(?:where|group|order|limit|having)\b|\s*;?\s*$)"#
        );
        let (mut has_aggregate, mut has_table) = (false, false);
        for range in part.find_ranges(query) {
            let [function, name, table_name] =
                part.find_groups(&query[range.clone()])?.map(str::to_lowercase);
            let before = &query[end..range.start];
            rest.extend([before, " "]);
            let replacement = if function.is_empty() {
                has_table = table_name == table.name;
                let after_name = &query[range.clone()]["from".len()..]
                    .trim_start()
                    .trim_prefix('"')[table_name.len()..];
                format!(
                    "FROM \"{ROLLUP_TABLE}\" AS \"{table_name}\" {}",
                    after_name.trim_prefix('"')
                )
            } else {
                has_aggregate = true;
                rewrite_aggregate(&function, &name, columns, &mut measures)?
            };
            rewritten.extend([before, &replacement]);
            end = range.end;
        }
        rewritten += &query[end..];
        rest += &query[end..];
        let called = static_regex!(r#"(?:\w+|")\s*\("#);
        let is_scalar = |call: &str| {
            SCALAR_NAMES
                .split(' ')
                .any(|name| name.eq_ignore_ascii_case(call.trim_suffix('(').trim()))
        };
        if !has_aggregate
            || !has_table
            || !called.find_ranges(&rest).all(|range| is_scalar(&rest[range]))
        {
            return None;
        }
        let words = QueryWords::new(&rest).words;
        let keys: Vec<_> =
            columns.iter().filter(|column| words.contains(&column.name)).cloned().collect();
        let others = measures.iter().filter(|measure| !words.contains(&measure.name));
        let definitions = keys
            .iter()
            .chain(others)
            .map(Column::format_definition)
            .chain(["\"no column\"".to_owned()])
            .collect();
        Some(Self { query: rewritten, table_name: table.name.clone(), keys, measures, definitions })
    }

    /// A query with a bracket is not rewritten, so no alias can equal one of these names.
    fn list_definitions(&self) -> Vec<String> {
        let mut definitions: Vec<_> = self.keys.iter().map(Column::format_definition).collect();
        definitions.push("\"[rows]\" INTEGER".to_owned());
        for measure in &self.measures {
            let (name, sql_type) = (&measure.name, measure.get_sql_type());
            definitions.push(format!("\"[{name} count]\" INTEGER"));
            definitions.extend(
                ["sum", "min", "max"].map(|part| format!("\"[{name} {part}]\" {sql_type}")),
            );
        }
        definitions
    }
}

/// Rewrites `function(name)`, and adds its column to `measures`. Returns `None` unless that is a
/// column of numbers.
fn rewrite_aggregate(
    function: &str,
    name: &str,
    columns: &[Column],
    measures: &mut Vec<Column>,
) -> Option<String> {
    if function == "count" && matches!(name, "*" | "1") {
        return Some("coalesce(sum(\"[rows]\"), 0)".to_owned());
    }
    let column = columns.iter().find(|column| {
        column.name == name && matches!(column.get_sql_type(), "INTEGER" | "REAL")
    })?;
    measures.extend(measures.iter().all(|known| known.name != name).then(|| column.clone()));
    Some(match function {
        "count" => format!("coalesce(sum(\"[{name} count]\"), 0)"),
        "avg" => format!("(total(\"[{name} sum]\") / sum(\"[{name} count]\"))"),
        "sum" | "total" => format!("{function}(\"[{name} sum]\")"),
        _ => format!("{function}(\"[{name} {function}]\")"),
    })
}

#[derive(Clone, Copy)]
struct Partial {
    count: i64,
    sum: f64,
    /// The rounding error of `sum`. SQLite also compensates for it.
    error: f64,
    min: f64,
    max: f64,
}

impl Partial {
    const EMPTY: Self =
        Self { count: 0, sum: 0.0, error: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY };

    fn merge(&mut self, other: Self) {
        let sum = self.sum + other.sum;
        let [large, small] = if self.sum.abs() > other.sum.abs() {
            [self.sum, other.sum]
        } else {
            [other.sum, self.sum]
        };
        self.error += (large - sum) + small + other.error;
        (self.count, self.sum) = (self.count + other.count, sum);
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
    }

    fn is_exact_for_integers(&self) -> bool {
        self.count == 0
            || self.min.abs().max(self.max.abs()) * (self.count as f64) < MAX_EXACT_INTEGER
    }

    fn to_values(self) -> [Value; 4] {
        let to_value = |number: f64| (self.count > 0).then_some(number).into();
        [self.count.into(), to_value(self.sum + self.error), to_value(self.min), to_value(self.max)]
    }
}

struct Group {
    key: String,
    key_values: Vec<Value>,
    row_count: i64,
    partials: Vec<Partial>,
}

/// The groups, in order of first appearance.
#[derive(Default)]
struct GroupTable {
    groups: Vec<Group>,
    indexes: FxHashMap<String, usize>,
}

impl GroupTable {
    fn get_group(&mut self, key: &str, key_values: &[Value], measure_count: usize) -> &mut Group {
        let index = self.indexes.get(key).copied().unwrap_or_else(|| {
            self.indexes.insert(key.to_owned(), self.groups.len());
            let partials = vec![Partial::EMPTY; measure_count];
            self.groups.push(Group {
                key: key.to_owned(),
                key_values: key_values.to_vec(),
                row_count: 0,
                partials,
            });
            self.groups.len() - 1
        });
        &mut self.groups[index]
    }
}

/// Writes a text that differs for different `values`.
fn write_key(values: &[Value], key: &mut String) {
    key.clear();
    for value in values {
        // Cleaning has removed NUL from the text.
        _ = match value {
            Value::Text(text) => key.write_char('\'').and(key.write_str(text)),
            other => write!(key, "{other:?}"),
        };
        key.push('\0');
    }
}

/// Returns the groups of `table`, or `None` if they are too many or their sums would be inexact.
fn compute_groups(table: &Table<'_>, rollup: &Rollup) -> Result<Option<Vec<Group>>, Error> {
    let (mut merged, is_too_large, measure_count) =
        (GroupTable::default(), AtomicBool::new(false), rollup.measures.len());
    for source in &table.sources {
        let add_record = |(groups, builder, key, values): &mut (
            GroupTable,
            TemplateBuilder,
            String,
            Vec<Value>,
        ),
                          record: &Record<'_>| {
            if is_too_large.load(Ordering::Relaxed) {
                return;
            }
            values.clear();
            values.extend(
                rollup.keys.iter().map(|column| column.read_value(source, record, builder)),
            );
            write_key(values, key);
            let group = groups.get_group(key, values, measure_count);
            group.row_count += 1;
            for (partial, column) in group.partials.iter_mut().zip(&rollup.measures) {
                let number = match column.read_value(source, record, builder) {
                    Value::Integer(integer) => integer as f64,
                    Value::Real(number) => number,
                    _ => continue,
                };
                partial.merge(Partial {
                    count: 1,
                    sum: number,
                    error: 0.0,
                    min: number,
                    max: number,
                });
            }
        };
        source.fold_records(add_record, |(GroupTable { groups, .. }, ..)| {
            for Group { key, key_values, row_count, partials } in groups {
                let group = merged.get_group(&key, &key_values, measure_count);
                group.row_count += row_count;
                group
                    .partials
                    .iter_mut()
                    .zip(partials)
                    .for_each(|(partial, other)| partial.merge(other));
            }
            is_too_large.store(merged.groups.len() > MAX_GROUP_COUNT, Ordering::Relaxed);
        })?;
    }
    let is_exact = |(partial, column): (&Partial, &Column)| {
        (partial.sum + partial.error).is_finite()
            && (column.get_sql_type() == "REAL" || partial.is_exact_for_integers())
    };
    let is_usable = !is_too_large.into_inner()
        && merged
            .groups
            .iter()
            .all(|group| group.partials.iter().zip(&rollup.measures).all(is_exact));
    Ok(is_usable.then_some(merged.groups))
}

impl Session {
    /// Computes the partial aggregates of `rollup`, unless they are present. Returns false if the
    /// table's data does not suit them.
    pub(super) fn import_rollup(
        &mut self,
        table: &Table<'_>,
        rollup: &Rollup,
    ) -> Result<bool, Error> {
        let parts = [("key", &rollup.keys), ("measure", &rollup.measures)];
        let describe_columns = |(role, columns): (&str, &Vec<Column>)| {
            let signatures: Vec<_> = columns.iter().map(Column::get_signature).collect();
            format!("{} {role} {signatures:?}", table.name)
        };
        let signatures = parts.map(describe_columns).into();
        if self.imported.get(ROLLUP_TABLE) == Some(&signatures) {
            return Ok(true);
        }
        if self.rejected_rollups.contains(&signatures) {
            return Ok(false);
        }
        let Some(groups) = compute_groups(table, rollup)? else {
            self.rejected_rollups.push(signatures);
            return Ok(false);
        };
        let to_values = |group: Group| {
            let partials = group.partials.into_iter().flat_map(Partial::to_values);
            group.key_values.into_iter().chain([group.row_count.into()]).chain(partials)
        };
        let (values, definitions) =
            (groups.into_iter().flat_map(to_values).collect::<Vec<_>>(), rollup.list_definitions());
        let transaction = self.connection.transaction()?;
        create_table(&transaction, ROLLUP_TABLE, &definitions)?;
        insert_rows(&transaction, ROLLUP_TABLE, definitions.len(), &values)?;
        transaction.commit()?;
        self.imported.insert(ROLLUP_TABLE.to_owned(), signatures);
        Ok(true)
    }

    /// Runs the rewritten form of `query`, with the column names and the errors of the original.
    pub(super) fn run_rollup(&mut self, query: &str, rollup: &Rollup) -> Result<String, Error> {
        let mut empty_session = Self::open()?;
        let transaction = empty_session.connection.transaction()?;
        create_table(&transaction, &rollup.table_name, &rollup.definitions)?;
        let names: Vec<_> = transaction.prepare(query)?.column_names().map(str::to_owned).collect();
        self.run_query(&rollup.query, &names)
    }
}
