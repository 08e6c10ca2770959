//! Reads metrics as time series, from wide, long and per-component tables.

use rustc_hash::FxHashMap;

use crate::format::{RowRole, Schema, Selector, names};
use crate::syntax::number::{DecimalMark, parse_quantity};
use crate::syntax::{Field, split_identifier};
use crate::{Error, Location, Record, Source, Timestamp};

/// A larger table is reduced to about this many samples, by averaging consecutive ones.
const MAX_SAMPLE_COUNT: u64 = 500_000;
/// The minimum size of one sample in a table.
const MIN_SAMPLE_BYTES: u64 = 8;
/// Further series are ignored: a table with more is a list of events with ids.
const MAX_SERIES_COUNT: usize = 50_000;

/// One measurement.
#[derive(Debug, Clone, Copy)]
pub struct Sample {
    /// The time of the measurement.
    pub time: Timestamp,
    /// The measured value, converted to seconds or bytes if the cell has a time or size unit.
    pub value: f64,
    /// The location of the sample's row.
    pub location: Location,
}

/// The samples of one metric.
#[derive(Debug, Clone)]
pub struct Series {
    /// The value of the component column. In a wide table the component is part of `name`.
    pub component: Option<String>,
    /// The column name, or in a long table the value of the metric column.
    pub name: String,
    /// The remaining labels, as `key=value` pairs.
    pub labels: String,
    /// The samples, in row order.
    pub samples: Vec<Sample>,
}

/// Series under construction, each with the number of values averaged in its last sample.
#[derive(Default)]
struct SeriesTable {
    series: Vec<(Series, u64)>,
    /// From a row's component, metric and labels to the series of each of its columns.
    indexes: FxHashMap<String, Vec<(String, usize)>>,
    key: String,
}

struct SeriesReader<'a> {
    schema: &'a Schema,
    /// The columns of a long table.
    metric_name: Selector,
    value: Selector,
    label_names: Vec<&'a str>,
    /// Whether each column of the header is in `label_names`.
    header_labels: Vec<bool>,
    decimal_mark: DecimalMark,
    values_per_sample: u64,
}

impl SeriesReader<'_> {
    fn add_record(&self, table: &mut SeriesTable, record: &Record<'_>) {
        let Some(time) = record.time else { return };
        let value_field = self.value.find(&record.fields);
        let metric_name = value_field.and(self.metric_name.find_value(&record.fields));
        let key = &mut table.key;
        key.clear();
        key.extend([
            record.component.as_deref().unwrap_or(""),
            "\n",
            metric_name.unwrap_or(""),
            "\n",
        ]);
        let labels_start = key.len();
        let is_label = |(index, field): &(usize, &Field<'_>)| {
            self.header_labels
                .get(*index)
                .copied()
                .unwrap_or_else(|| self.label_names.contains(&&*field.name))
                && Some(&*field.value) != record.component.as_deref()
        };
        for (_, field) in record.fields.iter().enumerate().filter(is_label) {
            key.extend([
                if key.len() > labels_start { "," } else { "" },
                &field.name,
                "=",
                &field.value,
            ]);
        }
        let columns = match table.indexes.get_mut(key.as_str()) {
            Some(columns) => columns,
            None if table.series.len() < MAX_SERIES_COUNT => {
                table.indexes.entry(key.clone()).or_default()
            }
            None => return,
        };
        let fields = if metric_name.is_some() {
            value_field.map_or(&[][..], std::slice::from_ref)
        } else {
            &record.fields
        };
        for (position, field) in fields.iter().enumerate() {
            let column_index = match columns.get(position) {
                _ if metric_name.is_none() && position < self.header_labels.len() => {
                    position.min(columns.len())
                }
                Some((name, _)) if *name == field.name => position,
                _ => columns
                    .iter()
                    .position(|(name, _)| *name == field.name)
                    .unwrap_or(columns.len()),
            };
            if column_index == columns.len() {
                let is_measurement = metric_name.is_some() || self.is_measurement(&field.name);
                columns.push((
                    field.name.to_string(),
                    if is_measurement { table.series.len() } else { usize::MAX },
                ));
                let (component, name) = (
                    record.component.as_deref().map(str::to_owned),
                    metric_name.unwrap_or(&field.name).to_owned(),
                );
                table.series.extend(is_measurement.then(|| {
                    (
                        Series {
                            component,
                            name,
                            labels: key[labels_start..].to_owned(),
                            samples: Vec::new(),
                        },
                        0,
                    )
                }));
            }
            if let Some((series, value_count)) = table.series.get_mut(columns[column_index].1)
                && let Some(quantity) = parse_quantity(&field.value, self.decimal_mark)
            {
                add_sample(
                    series,
                    value_count,
                    Sample { time, value: quantity.to_base_value(), location: record.location },
                    1,
                    self.values_per_sample,
                );
            }
        }
    }

    /// Whether a column is neither a time, an id nor a label.
    fn is_measurement(&self, name: &str) -> bool {
        let last_word = split_identifier(name).last().unwrap_or("").to_lowercase();
        !self.label_names.contains(&name)
            && !self.schema.component.contains(name)
            && !self.schema.time_columns.iter().any(|column| column.name == name)
            && !matches!(
                &*last_word,
                "id" | "stamp" | "timestamp" | "index" | "port" | "pid" | "epoch" | "nano"
            )
    }
}

/// Adds `sample`, which is the mean of `weight` values, to the last sample or as a new one.
fn add_sample(
    series: &mut Series,
    value_count: &mut u64,
    sample: Sample,
    weight: u64,
    values_per_sample: u64,
) {
    match series.samples.last_mut() {
        Some(last) if *value_count + weight <= values_per_sample => {
            *value_count += weight;
            last.value += (sample.value - last.value) * weight as f64 / *value_count as f64;
        }
        _ => {
            series.samples.push(sample);
            *value_count = weight;
        }
    }
}

impl Source {
    fn count_values_per_sample(&self) -> u64 {
        (self.text.byte_count / MIN_SAMPLE_BYTES / MAX_SAMPLE_COUNT).max(1)
    }

    /// Lists warnings about downsampled or omitted data in `series`, the result of
    /// [`Self::read_series`].
    pub fn list_series_warnings(&self, series: &[Series]) -> Vec<String> {
        let (name, value_count) = (self.get_name(), self.count_values_per_sample());
        let averaged = (value_count > 1).then(|| {
            format!(
                "{name}: the metrics analyzer read the means of {value_count} consecutive values"
            )
        });
        let capped = (series.len() >= MAX_SERIES_COUNT).then(|| {
            format!("{name}: the metrics analyzer read only its first {MAX_SERIES_COUNT} series")
        });
        averaged.into_iter().chain(capped).collect()
    }

    /// Reads the time series. Empty unless the source is a table of metrics.
    pub fn read_series(&self) -> Result<Vec<Series>, Error> {
        let Some(schema) = self
            .format
            .get_schema()
            .filter(|schema| self.get_role() == RowRole::Metric && schema.has_columns())
        else {
            return Ok(Vec::new());
        };
        let (metric_name, value) =
            (schema.select(names::METRIC_NAME), schema.select(names::METRIC_VALUE));
        let is_label = |name: &&str| {
            !(value.is_present && metric_name.contains(name))
                && schema.time_columns.iter().all(|column| column.name != *name)
        };
        let label_names: Vec<_> = schema.list_label_columns().filter(is_label).collect();
        let values_per_sample = self.count_values_per_sample();
        let reader = SeriesReader {
            schema,
            metric_name,
            value,
            header_labels: self
                .get_header()
                .iter()
                .map(|name| label_names.contains(&&**name))
                .collect(),
            label_names,
            decimal_mark: self.get_decimal_mark(),
            values_per_sample,
        };
        let (mut merged, mut indexes): (Vec<(Series, u64)>, _) = (Vec::new(), FxHashMap::default());
        let merge = |table: SeriesTable| {
            for (series, value_count) in table.series {
                let key = (series.component.clone(), series.name.clone(), series.labels.clone());
                match indexes.get(&key).map(|index: &usize| &mut merged[*index]) {
                    Some((known, known_count)) if let [sample] = series.samples[..] => {
                        add_sample(known, known_count, sample, value_count, values_per_sample)
                    }
                    Some((known, known_count)) => {
                        known.samples.extend(series.samples);
                        *known_count = value_count;
                    }
                    None if indexes.len() < MAX_SERIES_COUNT => {
                        indexes.insert(key, merged.len());
                        merged.push((series, value_count));
                    }
                    None => {}
                }
            }
        };
        self.fold_records(|table, record| reader.add_record(table, record), merge)?;
        Ok(merged
            .into_iter()
            .map(|(series, _)| series)
            .filter(|series| !series.samples.is_empty())
            .collect())
    }
}
