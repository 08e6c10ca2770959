//! The SQL tables over a view's records: one for each file, and one over files of the same columns.

use std::collections::{BTreeMap, HashMap};

use rayon::prelude::*;
use rusqlite::types::Value;

use super::View;
use crate::data::table_names::{NameAllocator, quote_identifier};
use crate::data::{ColumnProfile, ColumnType, infer_record_severity};
use crate::format::Format;
use crate::syntax::number::{is_missing_value, parse_quantity};
use crate::syntax::template::TemplateBuilder;
use crate::time::parse_cell;
use crate::{Error, Record, RowRole, Source};

pub(super) const UNION_PREFIX: &str = "all_";

/// The origin of a column's values.
#[derive(Clone)]
pub(super) enum ColumnContent {
    /// A field, with its usual index in a record.
    Field(Box<ColumnProfile>, usize),
    /// The non-numeric cells of the named numeric field.
    NonNumericText(String),
    SourceName,
    Line,
    Time,
    Severity,
    Component,
    Message,
    Pattern,
    /// All fields, as a JSON object.
    Fields,
}

const LOG_COLUMNS: [(&str, ColumnContent); 7] = [
    ("line", ColumnContent::Line),
    ("time", ColumnContent::Time),
    ("severity", ColumnContent::Severity),
    ("component", ColumnContent::Component),
    ("message", ColumnContent::Message),
    ("pattern", ColumnContent::Pattern),
    ("fields", ColumnContent::Fields),
];

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub content: ColumnContent,
}

impl Column {
    pub fn format_definition(&self) -> String {
        format!("{} {}", quote_identifier(&self.name), self.get_sql_type())
    }

    /// Returns a text that differs between two columns of a table unless they have equal values.
    pub fn get_signature(&self) -> String {
        let origin = match &self.content {
            ColumnContent::Field(profile, _) => {
                format!("{} {:?} {:?}", profile.name, profile.get_type(), profile.unit)
            }
            ColumnContent::NonNumericText(name) => name.clone(),
            _ => String::new(),
        };
        format!("{} {origin}", self.format_definition())
    }

    pub fn get_sql_type(&self) -> &'static str {
        match &self.content {
            ColumnContent::Line => "INTEGER",
            ColumnContent::Field(profile, _) => match profile.get_type() {
                ColumnType::Number if profile.has_fractions => "REAL",
                ColumnType::Number => "INTEGER",
                ColumnType::Boolean => "TEXT COLLATE BOOLEAN",
                ColumnType::Time | ColumnType::Text => "TEXT",
            },
            _ => "TEXT",
        }
    }

    pub fn read_value(
        &self,
        source: &Source,
        record: &Record<'_>,
        builder: &mut TemplateBuilder,
    ) -> Value {
        let find_cell = |name: &str, index_hint: usize| {
            let hinted =
                record.fields.get(index_hint).filter(|_| index_hint < source.get_header().len());
            let mut fields = hinted.into_iter().chain(&record.fields);
            fields.find(|field| field.name == name).map(|field| &*field.value)
        };
        let parse_number = |cell: &str| parse_quantity(cell, source.get_decimal_mark());
        match &self.content {
            ColumnContent::Field(profile, index) => {
                match (find_cell(&profile.name, *index), profile.get_type()) {
                    (None | Some(""), _) => Value::Null,
                    // `none` and `NA` may be valid values in a text column.
                    (Some(cell), ColumnType::Text)
                        if !matches!(cell, "N/A" | "n/a" | "#N/A" | "NULL" | "null" | "NaN") =>
                    {
                        cell.to_owned().into()
                    }
                    (Some(cell), _) if is_missing_value(cell) => Value::Null,
                    (Some(cell), ColumnType::Boolean) => {
                        if cell.eq_ignore_ascii_case("true") { "1" } else { "0" }.to_owned().into()
                    }
                    (Some(cell), ColumnType::Number) if let Ok(integer) = cell.parse::<i64>() => {
                        integer.into()
                    }
                    (Some(cell), ColumnType::Number) => parse_number(cell)
                        .and_then(|quantity| quantity.convert_to(profile.unit))
                        .into(),
                    (Some(cell), _) => parse_cell(cell)
                        .and_then(|(_, parsed)| source.calendar.format_sortable(&parsed))
                        .into(),
                }
            }
            ColumnContent::NonNumericText(name) => find_cell(name, usize::MAX)
                .filter(|cell| !is_missing_value(cell) && parse_number(cell).is_none())
                .map(str::to_owned)
                .into(),
            ColumnContent::SourceName => source.origin.name.clone().into(),
            ColumnContent::Line => (record.location.line as i64).into(),
            ColumnContent::Time => record.time.map(|time| time.format_utc("%FT%T%.3fZ")).into(),
            ColumnContent::Severity => {
                let infer_severity = || {
                    builder.build(&record.message, None);
                    infer_record_severity(record, record.status.or(builder.status))
                };
                record.severity.unwrap_or_else(infer_severity).get_name().to_owned().into()
            }
            ColumnContent::Component => {
                record.component.as_deref().unwrap_or(source.get_stem()).to_owned().into()
            }
            ColumnContent::Message => record.message.to_string().into(),
            ColumnContent::Pattern => {
                String::from_utf8_lossy(builder.build(&record.message, record.cause.as_deref()))
                    .into_owned()
                    .into()
            }
            ColumnContent::Fields => {
                let to_json = |value: &str| {
                    value
                        .parse::<serde_json::Number>()
                        .map_or_else(|_| value.into(), serde_json::Value::Number)
                };
                let object: serde_json::Map<_, _> = record
                    .fields
                    .iter()
                    .map(|field| (field.name.to_string(), to_json(&field.value)))
                    .collect();
                serde_json::Value::Object(object).to_string().into()
            }
        }
    }
}

pub(super) struct Table<'a> {
    pub name: String,
    pub sources: Vec<&'a Source>,
    /// Whether `sources` may have different fields, which are then only in the `fields` column.
    pub is_mixed: bool,
}

impl<'a> Table<'a> {
    pub fn from_source(source: &'a Source) -> Option<Self> {
        Some(Self { name: source.table_name.clone()?, sources: vec![source], is_mixed: false })
    }

    pub fn count_rows(&self) -> Result<u64, Error> {
        self.sources.iter().map(|source| Ok(source.get_summary()?.record_count)).sum()
    }

    pub fn list_columns(&self) -> Result<Vec<Column>, Error> {
        let mut profiles =
            if self.is_mixed { Vec::new() } else { self.sources[0].get_columns()?.to_vec() };
        for source in self.sources.iter().skip(1).filter(|_| !self.is_mixed) {
            let others: HashMap<_, _> =
                source.get_columns()?.iter().map(|other| (&other.name, other)).collect();
            for profile in &mut profiles {
                others.get(&profile.name).into_iter().for_each(|other| profile.merge(other));
            }
        }
        Ok(self.build_columns(profiles))
    }

    /// Guesses the columns of a large table that has not been profiled, and makes its next scan
    /// profile it.
    pub fn sample_columns(&self) -> Result<Option<Vec<Column>>, Error> {
        let [source] = self.sources[..] else { return Ok(None) };
        source.request_columns();
        Ok(source.sample_columns()?.map(|profiles| self.build_columns(profiles)))
    }

    fn build_columns(&self, profiles: Vec<ColumnProfile>) -> Vec<Column> {
        let (mut names, mut columns) = (NameAllocator::default(), Vec::new());
        let field_names: Vec<_> =
            profiles.iter().map(|profile| names.allocate(&profile.name)).collect();
        for (index, (name, profile)) in field_names.into_iter().zip(profiles).enumerate() {
            let non_numeric_text = profile.has_non_numeric_cells().then(|| Column {
                name: names.allocate(&format!("{name}_text")),
                content: ColumnContent::NonNumericText(profile.name.clone()),
            });
            columns.push(Column { name, content: ColumnContent::Field(Box::new(profile), index) });
            columns.extend(non_numeric_text);
        }
        if self.sources[0].get_role() == RowRole::Log {
            let missing = LOG_COLUMNS.into_iter().filter(|(name, _)| !names.is_allocated(name));
            columns
                .extend(missing.map(|(name, content)| Column { name: name.to_owned(), content }));
        }
        if self.sources.len() > 1 {
            columns.push(Column {
                name: names.allocate("source"),
                content: ColumnContent::SourceName,
            });
        }
        columns
    }
}

impl View {
    /// A table over each set of files with the same columns, and one over all logs.
    pub(super) fn list_union_tables(&self) -> Result<Vec<Table<'_>>, Error> {
        let tabular: Vec<&Source> = self
            .sources
            .iter()
            .map(|source| &**source)
            .filter(|source| source.table_name.is_some())
            .collect();
        let mut names = NameAllocator::default();
        tabular
            .iter()
            .filter_map(|source| source.table_name.as_deref())
            .filter(|name| name.starts_with(UNION_PREFIX))
            .for_each(|name| drop(names.allocate(name)));
        let logs: Vec<_> =
            tabular.iter().copied().filter(|source| source.get_role() == RowRole::Log).collect();
        let mut tables: Vec<_> = (logs.len() > 1)
            .then(|| Table { name: names.allocate("all_logs"), sources: logs, is_mixed: true })
            .into_iter()
            .collect();

        let list_names = |source: &&Source| match &source.format {
            // A log's keys are known only after a full scan, which `all_logs` makes unnecessary.
            _ if source.get_role() == RowRole::Log
                && !matches!(source.format, Format::Delimited(_)) =>
            {
                Ok(Vec::new())
            }
            Format::Delimited(format) if source.get_role() == RowRole::Log => {
                Ok(format.columns.clone())
            }
            _ => Ok(source.get_columns()?.iter().map(|profile| profile.name.clone()).collect()),
        };
        let mut column_names =
            tabular.par_iter().map(list_names).collect::<Result<Vec<Vec<String>>, Error>>()?;
        column_names.iter_mut().for_each(|columns| columns.sort_unstable());
        let mut groups: BTreeMap<&[String], Vec<&Source>> = BTreeMap::new();
        for (source, columns) in
            tabular.iter().zip(&column_names).filter(|(_, columns)| !columns.is_empty())
        {
            groups.entry(columns).or_default().push(source);
        }
        for sources in groups.into_values().filter(|sources| sources.len() > 1) {
            let list_words = |source: &Source| {
                source
                    .get_stem()
                    .split(|character: char| !character.is_alphabetic())
                    .map(str::to_owned)
                    .collect::<Vec<_>>()
            };
            let mut shared_words = list_words(sources[0]);
            shared_words.retain(|word| {
                word.len() > 2
                    && sources.iter().all(|source| source.get_stem().contains(word.as_str()))
            });
            let name = names.allocate(&format!(
                "{UNION_PREFIX}{}",
                shared_words.last().map_or("rows", String::as_str)
            ));
            tables.push(Table { name, sources, is_mixed: false });
        }
        Ok(tables)
    }
}
