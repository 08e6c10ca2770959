//! Compares log patterns and numeric series before and after a time.

use std::fmt::Write;

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use rustc_hash::FxHashMap;

use super::{Search, View};
use crate::syntax::clip_around;
use crate::syntax::number::parse_quantity;
use crate::syntax::template::TemplateBuilder;
use crate::{Error, Record, RowRole, Source, TimeSpan, Timestamp};

/// The number of patterns, and of series, in one result.
const MAX_SHOWN_COUNT: usize = 12;
const MAX_TEMPLATE_BYTES: usize = 200;
/// Further keys are ignored, which bounds memory usage.
const MAX_KEY_COUNT: usize = 100_000;
/// The spread of a flat series, as a fraction of its mean.
const MIN_RELATIVE_SPREAD: f64 = 0.05;

#[derive(Clone, Copy, Default)]
struct Moments {
    count: f64,
    sum: f64,
    square_sum: f64,
}

impl Moments {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.square_sum += other.square_sum;
    }

    fn get_mean(self) -> f64 {
        self.sum / self.count
    }
}

/// The moments of each key before and after the time.
#[derive(Default)]
struct Periods(FxHashMap<String, [Moments; 2]>);

impl Periods {
    fn add_value(&mut self, key: String, is_after: bool, value: f64) {
        let moments = Moments { count: 1.0, sum: value, square_sum: value * value };
        self.0.entry(key).or_default()[usize::from(is_after)].merge(moments);
    }

    fn merge(&mut self, other: Self) {
        for (key, [before, after]) in other.0 {
            if self.0.len() < MAX_KEY_COUNT || self.0.contains_key(&key) {
                let periods = self.0.entry(key).or_default();
                periods[0].merge(before);
                periods[1].merge(after);
            }
        }
    }
}

impl View {
    /// Formats the matching log patterns and series that differ most before and after `time`.
    pub fn compare_periods(&self, search: &Search, time: Timestamp) -> Result<String, Error> {
        let matcher = search.build_matcher()?;
        let (mut patterns, mut series, mut log_span) =
            (Periods::default(), Periods::default(), None);
        for source in self.select_sources(search.source.as_deref())? {
            if source.get_role() == RowRole::Log {
                count_patterns(source, &matcher, time, &mut patterns)?;
                log_span = TimeSpan::merge(log_span, source.get_summary()?.time_span);
            } else if source.format.get_schema().is_some() {
                sum_series(source, &matcher, time, &mut series)?;
            }
        }
        let mut output = String::new();
        if let Some(TimeSpan { first, last }) = log_span {
            let minutes =
                [time.0 - first.0, last.0 - time.0].map(|nanos| (nanos as f64 / 6e10).max(0.0));
            write_ranked("patterns", patterns, search, &mut output, |periods| {
                describe_pattern(periods.map(|moments| moments.count), minutes)
            });
        }
        write_ranked("series", series, search, &mut output, describe_series);
        Ok(output + "[the largest changes are first; data on only one side of the time is omitted]")
    }
}

fn is_match(matcher: &RegexMatcher, text: &str) -> bool {
    matcher.is_match(text.as_bytes()) == Ok(true)
}

fn count_patterns(
    source: &Source,
    matcher: &RegexMatcher,
    time: Timestamp,
    patterns: &mut Periods,
) -> Result<(), Error> {
    let count_record = |(periods, templates): &mut (Periods, TemplateBuilder),
                        record: &Record<'_>| {
        let Some(record_time) = record.time.filter(|_| is_match(matcher, record.text)) else {
            return;
        };
        let template =
            String::from_utf8_lossy(templates.build(&record.message, record.cause.as_deref()));
        let component = record.component.as_deref().unwrap_or(source.get_stem());
        let key = format!(
            "component={component}, pattern={}",
            clip_around(&template, 0, MAX_TEMPLATE_BYTES)
        );
        periods.add_value(key, record_time >= time, 1.0);
    };
    source.fold_records(count_record, |(periods, _)| patterns.merge(periods))
}

/// Adds the series of a metric table, or else the table's numeric columns by component.
fn sum_series(
    source: &Source,
    matcher: &RegexMatcher,
    time: Timestamp,
    total: &mut Periods,
) -> Result<(), Error> {
    let format_key = |component: Option<&str>, name: &str, labels: &str| {
        let component = component.unwrap_or(source.get_stem());
        let key = format!("component={component}, series={name} {labels}");
        is_match(matcher, &key).then(|| key.trim_end().to_owned())
    };
    if source.get_role() == RowRole::Metric {
        for series in source.read_series()? {
            let Some(key) = format_key(series.component.as_deref(), &series.name, &series.labels)
            else {
                continue;
            };
            for sample in series.samples {
                total.add_value(key.clone(), sample.time >= time, sample.value);
            }
        }
        return Ok(());
    }
    let columns: Vec<_> =
        source.get_columns()?.iter().filter(|column| column.is_measurement()).collect();
    let add_record = |periods: &mut Periods, record: &Record<'_>| {
        for field in &record.fields {
            if let Some(column) = columns.iter().find(|column| column.name == field.name)
                && let Some(quantity) = parse_quantity(&field.value, source.get_decimal_mark())
                && let Some((value, record_time)) =
                    quantity.convert_to(column.unit).zip(record.time)
                && let Some(key) = format_key(record.component.as_deref(), &field.name, "")
            {
                periods.add_value(key, record_time >= time, value);
            }
        }
    };
    source.fold_records(add_record, |periods| total.merge(periods))
}

/// Returns the counts as text, and their binomial z-score against a constant rate.
fn describe_pattern([before, after]: [f64; 2], minutes: [f64; 2]) -> Option<(f64, String)> {
    let share = Some(minutes[1] / (minutes[0] + minutes[1]))
        .filter(|share| 0.0 < *share && *share < 1.0)?;
    let score =
        (after - (before + after) * share) / ((before + after) * share * (1.0 - share)).sqrt();
    let [rate_before, rate_after] = [before / minutes[0], after / minutes[1]].map(round_figure);
    let text = format!(
        "count_before={before}, count_after={after}, per_minute_before={rate_before}, per_minute_after={rate_after}"
    );
    Some((score.abs(), text))
}

/// Returns the means as text, and their difference in units of the earlier spread.
fn describe_series([before, after]: [Moments; 2]) -> Option<(f64, String)> {
    let [mean_before, mean_after] = [before, after].map(Moments::get_mean);
    let deviation = (before.square_sum / before.count - mean_before.powi(2)).max(0.0).sqrt();
    let spread = deviation + MIN_RELATIVE_SPREAD * (mean_before.abs() + mean_after.abs() / 10.0);
    let score = (mean_after - mean_before).abs() / spread.max(f64::MIN_POSITIVE);
    let text = format!(
        "mean_before={}, mean_after={}",
        round_figure(mean_before),
        round_figure(mean_after)
    );
    (before.count > 0.0 && after.count > 0.0).then_some((score, text))
}

/// Rounds `value` to four significant digits.
fn round_figure(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

fn write_ranked(
    noun: &str,
    periods: Periods,
    search: &Search,
    output: &mut String,
    describe: impl Fn([Moments; 2]) -> Option<(f64, String)>,
) {
    if periods.0.len() >= MAX_KEY_COUNT {
        let _ = writeln!(
            output,
            "[cut: only {MAX_KEY_COUNT} {noun} were compared; narrow the pattern]"
        );
    }
    let rows = periods.0.into_iter().filter_map(|(key, periods)| Some((describe(periods)?, key)));
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(|left, right| right.0.0.total_cmp(&left.0.0).then_with(|| left.1.cmp(&right.1)));
    for ((_, figures), key) in rows.iter().skip(search.skip_count).take(MAX_SHOWN_COUNT) {
        let _ = writeln!(output, "{key}, {figures}");
    }
    let next_index = search.skip_count.saturating_add(MAX_SHOWN_COUNT);
    if next_index < rows.len() {
        let rest_count = rows.len() - next_index;
        let _ =
            writeln!(output, "[cut: {rest_count} more {noun}; call again with skip={next_index}]");
    }
}
