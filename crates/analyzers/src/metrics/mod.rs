//! The `metrics` analyzer: reports level shifts in time series, and alerts.

mod alerts;
mod naming;
mod shift;

use std::collections::{BTreeMap, HashMap};

use blackboard_sources::{Alert, Error, Sample, Series, View};
use rayon::prelude::*;

use self::naming::{MetricTraits, split_wide_columns};
use self::shift::{Shift, detect_shift, measure_shift};
use crate::component::ComponentNames;
use crate::finding::{format_number, format_time, keep_most_confident};
use crate::kubernetes::Cluster;
use crate::{Analyzer, Category, Chart, Finding, Role, read_all_sources};

const SATURATION_PERCENT: f64 = 80.0;
/// The maximum confidence for an increase in resource usage if no component has a symptom.
const MAX_CONFIDENCE_WITHOUT_SYMPTOM: f64 = 0.4;
/// A rise from zero to this level counts as a doubling.
const NEGLIGIBLE_LEVEL: f64 = 0.02;
/// A cause may be detected this long after its effect, because of the sampling interval.
const MAX_CAUSE_LAG_SECONDS: i64 = 65;

/// One time series, with a normalized component name and samples in time order.
struct Metric {
    component: String,
    name: String,
    traits: MetricTraits,
    samples: Vec<Sample>,
    /// The samples from the baseline sources.
    baseline_samples: Vec<Sample>,
}

pub(crate) struct MetricSet(Vec<Metric>);

/// A change in one metric, from a series or from an alert.
struct Anomaly {
    finding: Finding,
    /// The name of the metric. Anomalies of the same metric are compared by `increase`.
    metric_name: String,
    increase: Option<f64>,
    is_saturated: bool,
    /// The start of the shift, in Unix seconds; `None` for an alert.
    start_second: Option<i64>,
}

impl MetricSet {
    pub fn read(
        sources: &View,
        baseline: Option<&View>,
        names: &mut ComponentNames,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let mut metrics: BTreeMap<(String, String, String), Metric> = BTreeMap::new();
        for (view, is_baseline) in
            [(sources, false)].into_iter().chain(baseline.map(|view| (view, true)))
        {
            let tables = read_all_sources(view, |source| Ok(vec![source.read_series()?]))?;
            for (source, table) in
                view.get_sources().iter().zip(&tables).filter(|(_, table)| !table.is_empty())
            {
                warnings.extend(source.list_series_warnings(table));
                let wide_columns: Vec<_> = table
                    .iter()
                    .filter(|series| series.component.is_none())
                    .map(|series| &*series.name)
                    .collect();
                let splits = split_wide_columns(&wide_columns, names);
                let path_component = names.infer_from_path(source);
                for Series { component, name, labels, samples } in table {
                    // The pods of one workload stay separate series, unless a baseline has other pods.
                    let instance = if baseline.is_some() {
                        labels.clone()
                    } else {
                        format!("{labels} {}", component.as_ref().unwrap_or(name))
                    };
                    let (component, name) = match (component, splits.get(&**name)) {
                        (Some(component), _) => (names.register(component), &**name),
                        (None, Some((component, name))) => (names.register(component), *name),
                        (None, None) => (path_component.clone(), &**name),
                    };
                    let create_metric = || Metric {
                        component: component.clone(),
                        name: name.to_owned(),
                        traits: MetricTraits::new(name),
                        samples: Vec::new(),
                        baseline_samples: Vec::new(),
                    };
                    let metric = metrics
                        .entry((component.clone(), name.to_owned(), instance))
                        .or_insert_with(create_metric);
                    if is_baseline { &mut metric.baseline_samples } else { &mut metric.samples }
                        .extend(samples);
                }
            }
        }
        let mut metrics: Vec<_> = metrics.into_values().collect();
        metrics.par_iter_mut().for_each(|metric| {
            for samples in [&mut metric.samples, &mut metric.baseline_samples] {
                samples.sort_by_key(|sample| sample.time);
            }
            // A name such as `error_count` may also belong to a gauge.
            metric.traits.is_counter &= is_cumulative(&metric.samples);
            if metric.traits.is_counter {
                [&mut metric.samples, &mut metric.baseline_samples]
                    .into_iter()
                    .for_each(convert_counter_to_increments);
            }
        });
        Ok(Self(metrics))
    }

    fn find_anomalies(&self, onset: Option<i64>) -> Vec<Anomaly> {
        self.0
            .par_iter()
            .filter_map(|metric| metric.describe_shift(&metric.find_shift(onset)?, onset.is_some()))
            .collect()
    }

    /// Returns the earliest start among the shifts whose confidence is close to the maximum.
    pub fn detect_onset(&self) -> Option<i64> {
        let anomalies = self.find_anomalies(None);
        let max_confidence =
            anomalies.iter().map(|anomaly| anomaly.finding.confidence).fold(0.0, f64::max);
        let confident_anomalies = anomalies
            .iter()
            .filter(|anomaly| anomaly.finding.confidence >= (max_confidence - 0.15).max(0.42));
        confident_anomalies.filter_map(|anomaly| anomaly.start_second).min()
    }

    pub fn analyze(
        &self,
        onset: Option<i64>,
        alerts: &[Alert],
        names: &ComponentNames,
        cluster: &Cluster,
    ) -> Vec<Finding> {
        let mut anomalies = self.find_anomalies(onset);
        anomalies.extend(alerts.iter().filter_map(|alert| alerts::describe_alert(alert, names)));
        // A node that runs none of the workloads cannot cause their latency.
        anomalies.retain(|anomaly| {
            anomaly.is_saturated || !cluster.is_idle_node(&anomaly.finding.signal.component)
        });

        let is_confident_symptom =
            |finding: &Finding| finding.signal.role == Role::Symptom && finding.confidence >= 0.42;
        let has_symptom = anomalies.iter().any(|anomaly| is_confident_symptom(&anomaly.finding));
        let first_symptom_second = anomalies
            .iter()
            .filter(|anomaly| is_confident_symptom(&anomaly.finding))
            .filter_map(|anomaly| anomaly.start_second)
            .min();
        let mut max_increases: HashMap<String, f64> = HashMap::new();
        for anomaly in &anomalies {
            let max_increase = max_increases.entry(anomaly.metric_name.clone()).or_default();
            *max_increase = max_increase.max(anomaly.increase.unwrap_or(0.0));
        }
        let adjust_confidence =
            |Anomaly { finding, metric_name, increase, is_saturated, start_second }: Anomaly| {
                let (role, category, mut confidence) =
                    (finding.signal.role, finding.signal.category, finding.confidence);
                if role == Role::Fault && !is_saturated {
                    // Among components with the same anomaly, the largest increase marks the
                    // origin.
                    confidence *= increase
                        .map_or(1.0, |increase| 0.6 + 0.4 * increase / max_increases[&metric_name]);
                    let is_late = start_second
                        .zip(first_symptom_second)
                        .is_some_and(|(start, first)| start > first + MAX_CAUSE_LAG_SECONDS);
                    confidence *= if is_late { 0.85 } else { 1.0 };
                    confidence = if has_symptom || confidence >= 0.72 {
                        confidence
                    } else {
                        confidence.min(MAX_CONFIDENCE_WITHOUT_SYMPTOM)
                    };
                }
                finding.with_classification(role, category, confidence)
            };
        let mut findings = keep_most_confident(
            anomalies.into_iter().map(adjust_confidence).collect(),
            usize::MAX,
            usize::MAX,
        );
        // Percentiles of one latency are redundant, so only the largest increase is kept.
        let mut latency_increases: HashMap<String, f64> = HashMap::new();
        for signal in findings.iter().map(|finding| &finding.signal) {
            let increase = latency_increases.entry(signal.component.clone()).or_default();
            *increase = increase.max(signal.latency_increase.unwrap_or(0.0));
        }
        let mut seen = std::collections::BTreeSet::new();
        findings.retain(|finding| {
            seen.insert((finding.signal.component.clone(), finding.signal.category))
        });
        for signal in findings
            .iter_mut()
            .map(|finding| &mut finding.signal)
            .filter(|signal| signal.latency_increase.is_some())
        {
            signal.latency_increase = latency_increases
                .get(&signal.component)
                .map(|increase| (increase * 1000.0).round() / 1000.0);
        }
        keep_most_confident(findings, 3, 12)
    }
}

/// Whether `samples` increase monotonically, apart from rare counter resets.
fn is_cumulative(samples: &[Sample]) -> bool {
    samples.array_windows().filter(|[earlier, later]| later.value < earlier.value).count() * 20
        <= samples.len()
}

fn convert_counter_to_increments(samples: &mut Vec<Sample>) {
    *samples = samples
        .array_windows()
        .map(|[earlier, later]| Sample { value: (later.value - earlier.value).max(0.0), ..*later })
        .collect();
}

/// Converts the `ratio` of an increase to a confidence, before adjustment for the sample count.
fn convert_ratio_to_confidence(role: Role, ratio: f64) -> f64 {
    let log_ratio = ratio.max(1.0).log10();
    match role {
        Role::Fault => 0.3 + 0.65 * log_ratio / (log_ratio + 0.45),
        _ => 0.25 + 0.45 * log_ratio / (log_ratio + 1.0),
    }
}

fn get_role(category: Category) -> Role {
    match category {
        Category::Latency | Category::Errors | Category::Traffic | Category::Other => Role::Symptom,
        _ => Role::Fault,
    }
}

impl Metric {
    fn find_shift(&self, onset: Option<i64>) -> Option<Shift> {
        let find = |sign| {
            let split_index = self.samples.partition_point(|sample| {
                onset.is_some_and(|onset| sample.time.as_seconds() < onset)
            });
            let (before, incident) = self.samples.split_at(split_index);
            match onset {
                _ if !self.baseline_samples.is_empty() => {
                    measure_shift(&self.baseline_samples, incident, sign)
                }
                Some(_) => measure_shift(before, incident, sign),
                None => detect_shift(&self.samples, sign),
            }
        };
        match self.traits.category {
            _ if self.traits.is_inverted => find(-1.0),
            Category::Traffic | Category::Other => find(1.0).or_else(|| find(-1.0)),
            _ => find(1.0),
        }
    }

    fn describe_shift(&self, shift: &Shift, is_onset_known: bool) -> Option<Anomaly> {
        let Self { component, name, traits, .. } = self;
        let (category, difference) = (traits.category, (shift.level - shift.baseline).abs());
        let is_increase = shift.level > shift.baseline;
        // A zero baseline has no ratio, and a decrease in successes is an increase in failures.
        let ratio = match (shift.baseline_bound.abs(), shift.level.abs()) {
            _ if traits.is_inverted && category == Category::Errors => {
                1.0 + 100.0 * difference / shift.baseline.abs()
            }
            (0.0, level) => (1.0 + level / NEGLIGIBLE_LEVEL).min(8.0),
            (_, 0.0) => 8.0,
            (limit, level) => (level / limit).max(limit / level),
        };
        let percent = if shift.level.max(shift.baseline) <= 1.0 && !name.contains('%') {
            shift.level * 100.0
        } else {
            shift.level
        };
        let is_resource = matches!(
            category,
            Category::Cpu | Category::Memory | Category::Disk | Category::Capacity
        ) && !traits.is_host_metric;
        let is_saturated = is_resource
            && traits.is_percentage
            && if traits.is_inverted {
                percent <= 100.0 - SATURATION_PERCENT
            } else {
                percent >= SATURATION_PERCENT
            };
        if ratio < if category == Category::Memory || is_saturated { 1.15 } else { 1.5 } {
            return None;
        }
        let role = if traits.is_host_metric || traits.is_backlog {
            Role::Symptom
        } else {
            get_role(category)
        };
        // Searching all onsets gives more false positives for brief shifts than testing one onset.
        let may_be_noise = !is_onset_known && shift.sample_count < 5;
        let duration_factor = (0.62 + 0.12 * (shift.sample_count as f64).log2()).min(1.0)
            * if may_be_noise { 0.85 } else { 1.0 };
        let confidence = match category {
            _ if is_saturated => 0.9,
            Category::Traffic | Category::Other => 0.25 * duration_factor,
            _ if traits.is_host_metric && role != get_role(category) => 0.2,
            _ if is_resource && traits.is_percentage && percent < 50.0 && !traits.is_inverted => {
                convert_ratio_to_confidence(role, ratio).min(0.5) * duration_factor
            }
            Category::Memory => convert_ratio_to_confidence(role, ratio * ratio) * duration_factor,
            _ => convert_ratio_to_confidence(role, ratio) * duration_factor,
        };
        let interpretation = match category {
            Category::Cpu if is_saturated => "is saturating its CPU",
            Category::Cpu if traits.is_throttling => "has its CPU throttled",
            Category::Cpu => "uses far more CPU",
            Category::Memory if shift.is_gradual => "appears to leak memory",
            Category::Memory if is_saturated => "is running out of memory",
            Category::Memory => "uses far more memory",
            Category::Disk if is_saturated => "has a full or saturated disk",
            Category::Disk => "uses far more disk",
            Category::Capacity if traits.is_backlog => "has a backlog",
            Category::Capacity if shift.is_gradual => "appears to leak connections or threads",
            Category::Capacity => "is short of capacity",
            Category::Network => "has network loss or delay",
            Category::Crash => "is restarting",
            Category::Availability => "is down",
            Category::Latency => "is slow",
            Category::Errors => "is failing",
            _ => "has shifted",
        };
        let value_change = format!(
            "{name} {} from {} to {}",
            if is_increase { "rose" } else { "fell" },
            format_number(shift.baseline),
            format_number(shift.level)
        );
        let per_sample = if traits.is_counter { " per sample" } else { "" };
        let statement = format!(
            "{component} {interpretation}: {value_change}{per_sample}, starting at {}.",
            format_time(shift.start.time)
        );
        let mut finding = Finding::new(
            Analyzer::Metrics,
            "shift of a series against its baseline",
            component,
            statement,
        )
        .with_classification(role, category, confidence)
        .with_quotes([shift.peak.location])
        .with_timeline_event(Some(shift.start.time), format!("{component}: {value_change}"));
        finding.signal.latency_increase =
            (category == Category::Latency).then_some(difference * traits.milliseconds_per_unit);
        let samples = self.samples.iter().map(|sample| (sample.time.as_seconds(), sample.value));
        finding.signal.chart =
            Chart::from_samples(name, samples, shift.baseline, shift.start.time.as_seconds());
        finding.keywords.clone_from(name);
        Some(Anomaly {
            finding,
            metric_name: name.clone(),
            increase: Some(difference),
            is_saturated,
            start_second: Some(shift.start.time.as_seconds()),
        })
    }
}
