//! The `logs` analyzer: patterns that appear, surge or stop, and the first error of a cascade.

mod build;
mod failures;

use std::collections::{BTreeMap, HashMap};

use blackboard_sources::{Error, Histogram, Pattern, Severity, SourceKind, TimeSpan, View};

pub(crate) use self::build::{analyze_build_logs, list_long_build_logs};
pub(crate) use self::failures::classify_failure;
use self::failures::find_host;
use crate::component::ComponentNames;
use crate::finding::{abbreviate_message, format_number, format_time, keep_most_confident};
use crate::{Analyzer, Category, Chart, Finding, Role, read_all_sources};

/// A stated onset is rarely exact, so records this much earlier still belong to the incident.
const ONSET_TOLERANCE_SECONDS: i64 = 30;
/// A pattern is new only if its rate during the incident predicts at least this many records in the
/// baseline.
const MIN_EXPECTED_COUNT: f64 = 4.0;
const MIN_SURGE_RATIO: f64 = 5.0;
/// Errors that begin within this many seconds of the first are treated as simultaneous.
const CASCADE_SECONDS: i64 = 2;
/// Errors that begin at most this many seconds before the main error belong to the same incident.
const MAX_CASCADE_SECONDS: i64 = 900;
const LONG_OPERATION_MS: f64 = 3000.0;
const MAX_ANALYZED_PATTERN_COUNT: usize = 2000;

/// One component's records of one pattern, from all its files.
pub(crate) struct LogGroup {
    pub component: String,
    /// Whether the data names `component`. Otherwise `component` is derived from the file name.
    pub is_known_component: bool,
    pub pattern: Pattern,
    /// The pattern's record count in the baseline sources.
    baseline_count: u64,
}

impl LogGroup {
    pub fn get_first_second(&self) -> Option<i64> {
        self.pattern.time_span.map(|span| span.first.as_seconds())
    }

    /// Returns the pattern's message, followed by the cause from its stack trace or error field.
    pub fn get_full_message(&self) -> String {
        let message = blackboard_sources::static_regex!(r"^(?:[\s\]:|-]|\[\s*\])*(?:\[?(?:[\d:.,]+\s+)?\[?(?:FATAL|ERROR|WARN(?:ING)?|INFO|CRITICAL|error|warn)\]?[\s:|-]+)?").remove_all(&self.pattern.message);
        self.pattern.cause.iter().fold(message, |message, cause| {
            format!("{message}: {}", cause.lines().next().unwrap_or(""))
        })
    }

    fn is_failure(&self) -> bool {
        self.pattern.severity >= Severity::Warning || self.pattern.is_slow
    }
}

/// Record statistics of one component, or of all components.
#[derive(Default)]
struct LogStatistics {
    record_count: u64,
    baseline_count: u64,
    histogram: Histogram,
    time_span: Option<TimeSpan>,
    last_line: u64,
}

impl LogStatistics {
    fn add_pattern(&mut self, pattern: &Pattern) {
        self.record_count += pattern.count;
        self.histogram.merge(&pattern.histogram);
        self.time_span = TimeSpan::merge(self.time_span, pattern.time_span);
        self.last_line = self.last_line.max(pattern.last_line);
    }
}

#[derive(Default)]
pub(crate) struct LogSet {
    pub groups: Vec<LogGroup>,
    statistics_by_component: BTreeMap<String, LogStatistics>,
    overall: LogStatistics,
}

/// The result of comparing a pattern's rate with the baseline.
#[derive(Clone, Copy, PartialEq)]
enum Novelty {
    New,
    Surge {
        ratio: f64,
    },
    /// The pattern is absent from the baseline, but the baseline is too short for significance.
    InsufficientBaseline,
    NoBaseline,
}

/// The record counts of a pattern and of its component, before and during the incident.
struct PeriodCounts {
    before: f64,
    during: f64,
    total_before: f64,
    total_during: f64,
}

impl LogSet {
    pub fn read(
        sources: &View,
        baseline: Option<&View>,
        names: &mut ComponentNames,
    ) -> Result<Self, Error> {
        let mut set = Self::default();
        let mut indexes: HashMap<(String, String, Severity, bool), usize> = HashMap::new();
        for (view, is_baseline) in
            [(sources, false)].into_iter().chain(baseline.map(|view| (view, true)))
        {
            let logs = View::new(
                view.get_sources()
                    .iter()
                    .filter(|source| source.get_kind() == SourceKind::Log)
                    .cloned(),
            );
            read_all_sources(&logs, |source| source.get_patterns().map(|_| Vec::<()>::new()))?;
            for source in logs.get_sources() {
                let path_component = names.infer_from_path(source);
                for pattern in source.get_patterns()? {
                    let component = pattern
                        .component
                        .as_deref()
                        .map_or_else(|| path_component.clone(), |name| names.register(name));
                    let key = (
                        component.clone(),
                        pattern.template.clone(),
                        pattern.severity,
                        pattern.is_slow,
                    );
                    let statistics =
                        set.statistics_by_component.entry(component.clone()).or_default();
                    if is_baseline {
                        statistics.baseline_count += pattern.count;
                        set.overall.baseline_count += pattern.count;
                        // A baseline file may have a different name, and so a different inferred
                        // component.
                        let find_by_template = || {
                            set.groups.iter().position(|group| {
                                !group.is_known_component
                                    && group.pattern.template == pattern.template
                                    && group.pattern.is_slow == pattern.is_slow
                            })
                        };
                        if let Some(index) = indexes.get(&key).copied().or_else(find_by_template) {
                            set.groups[index].baseline_count += pattern.count;
                        }
                        continue;
                    }
                    statistics.add_pattern(pattern);
                    set.overall.add_pattern(pattern);
                    let index = *indexes.entry(key).or_insert(set.groups.len());
                    match set.groups.get_mut(index) {
                        Some(group) => group.pattern.merge(pattern.clone()),
                        None => set.groups.push(LogGroup {
                            is_known_component: names.is_known(&component),
                            component,
                            pattern: pattern.clone(),
                            baseline_count: 0,
                        }),
                    }
                }
            }
        }
        // If no data names a component, the file names are registered as components.
        if set.statistics_by_component.len() > 1
            && set.groups.iter().all(|group| !group.is_known_component)
        {
            set.statistics_by_component
                .keys()
                .for_each(|component| drop(names.register(component)));
        }
        set.groups.retain(|group| !group.pattern.is_ungrouped);
        Ok(set)
    }

    /// Whether `group` occurs in the last four lines of its component's log.
    pub fn is_at_end_of_log(&self, group: &LogGroup) -> bool {
        group.pattern.last_line + 3 >= self.statistics_by_component[&group.component].last_line
    }

    fn count_before_and_during(&self, group: &LogGroup, split_second: Option<i64>) -> PeriodCounts {
        let split_counts = |statistics: &LogStatistics| {
            let before = split_second.map_or(0, |second| statistics.histogram.count_before(second));
            ((before + statistics.baseline_count) as f64, (statistics.record_count - before) as f64)
        };
        // A component that logs only failures has no baseline records, so all logs are used.
        let (mut total_before, mut total_during) =
            split_counts(&self.statistics_by_component[&group.component]);
        if total_before == 0.0 {
            (total_before, total_during) = split_counts(&self.overall);
        }
        let before = split_second.map_or(0, |second| group.pattern.histogram.count_before(second));
        PeriodCounts {
            before: (before + group.baseline_count) as f64,
            during: (group.pattern.count - before) as f64,
            total_before,
            total_during,
        }
    }

    fn classify_novelty(&self, group: &LogGroup, split_second: Option<i64>) -> Option<Novelty> {
        let PeriodCounts { before, during, total_before, total_during } =
            self.count_before_and_during(group, split_second);
        let expected_before = during * total_before / total_during;
        match before {
            _ if during == 0.0 => None,
            _ if total_before == 0.0
                || (group.pattern.time_span.is_none() && self.overall.baseline_count == 0) =>
            {
                Some(Novelty::NoBaseline)
            }
            0.0 if expected_before >= MIN_EXPECTED_COUNT => Some(Novelty::New),
            0.0 => Some(Novelty::InsufficientBaseline),
            // The margin of one standard deviation prevents random noise from counting as a surge.
            _ => (during >= 10.0 && expected_before >= MIN_SURGE_RATIO * (before + before.sqrt()))
                .then(|| Novelty::Surge { ratio: expected_before / before }),
        }
    }

    fn list_failures(&self) -> Vec<&LogGroup> {
        let mut failures: Vec<_> = self.groups.iter().filter(|group| group.is_failure()).collect();
        failures.sort_by_key(|group| {
            std::cmp::Reverse((group.pattern.severity.min(Severity::Error), group.pattern.count))
        });
        failures.truncate(MAX_ANALYZED_PATTERN_COUNT);
        failures
    }

    /// Returns the start of the most significant new or surging failure, or of an earlier failure
    /// within `MAX_CASCADE_SECONDS`.
    pub fn detect_onset(&self) -> Option<i64> {
        let mut starts = Vec::new();
        for group in
            self.list_failures().into_iter().filter(|group| group.pattern.count >= 3).take(100)
        {
            let compute_likelihood_ratio = |second: i64| {
                let PeriodCounts { before, during, total_before, total_during } =
                    self.count_before_and_during(group, Some(second));
                // Twice the log-likelihood ratio of two rates against one.
                let compute_log_likelihood = |count: f64, total: f64| {
                    if count > 0.0 { count * (count / total).ln() } else { 0.0 }
                };
                let is_shift = matches!(
                    self.classify_novelty(group, Some(second)),
                    Some(Novelty::New | Novelty::Surge { .. })
                );
                is_shift.then(|| {
                    2.0 * (compute_log_likelihood(before, total_before)
                        + compute_log_likelihood(during, total_during)
                        - compute_log_likelihood(before + during, total_before + total_during))
                })
            };
            let candidates = group
                .pattern
                .histogram
                .get_buckets()
                .iter()
                .filter_map(|(second, _)| Some((compute_likelihood_ratio(*second)?, *second)));
            starts.extend(
                candidates
                    .max_by(|left, right| left.0.total_cmp(&right.0))
                    .filter(|(likelihood_ratio, _)| *likelihood_ratio >= 10.0),
            );
        }
        let (_, main_second) = *starts.iter().max_by(|left, right| left.0.total_cmp(&right.0))?;
        starts
            .iter()
            .map(|(_, second)| *second)
            .filter(|second| main_second - second <= MAX_CASCADE_SECONDS)
            .min()
    }

    pub fn analyze(&self, onset: Option<i64>, names: &ComponentNames) -> Vec<Finding> {
        let split_second = onset.map(|second| second - ONSET_TOLERANCE_SECONDS);
        let classify_group = |group| Some((group, self.classify_novelty(group, split_second)?));
        let anomalies: Vec<_> =
            self.list_failures().into_iter().filter_map(classify_group).collect();
        let is_new_error = |(group, novelty): &&(&LogGroup, Novelty)| {
            group.pattern.severity >= Severity::Error && *novelty == Novelty::New
        };
        let first_error_second = anomalies
            .iter()
            .filter(is_new_error)
            .filter_map(|(group, _)| group.get_first_second())
            .min();
        let describe_anomaly = |(group, novelty): &(&LogGroup, Novelty)| {
            self.describe_failure(group, *novelty, onset, first_error_second, names)
        };
        let mut findings: Vec<_> =
            anomalies.iter().take(200).filter_map(describe_anomaly).collect();
        findings.extend(
            self.groups
                .iter()
                .filter_map(|group| self.describe_stopped_pattern(group, split_second)),
        );
        findings.extend(
            self.groups
                .iter()
                .filter_map(|group| self.describe_long_operation(group, split_second)),
        );
        keep_most_confident(findings, 3, 10)
    }

    /// Reports, with low confidence, a long operation that has no baseline for comparison.
    fn describe_long_operation(
        &self,
        group: &LogGroup,
        split_second: Option<i64>,
    ) -> Option<Finding> {
        let (pattern, component) = (&group.pattern, &group.component);
        let is_long = !group.is_failure()
            && pattern.count >= 3
            && pattern.duration_ms >= Some(LONG_OPERATION_MS);
        if !is_long || self.classify_novelty(group, split_second)? != Novelty::NoBaseline {
            return None;
        }
        let statement = format!(
            "{component} logs {} operations such as \"{}\", with no baseline to compare them with.",
            pattern.count,
            abbreviate_message(&group.get_full_message(), 160)
        );
        let finding =
            Finding::new(Analyzer::Logs, "durations in log patterns", component, statement);
        Some(
            finding
                .with_classification(Role::Symptom, Category::Other, 0.3)
                .with_quotes([pattern.location]),
        )
    }

    fn describe_failure(
        &self,
        group: &LogGroup,
        novelty: Novelty,
        onset: Option<i64>,
        first_error_second: Option<i64>,
        names: &ComponentNames,
    ) -> Option<Finding> {
        let (pattern, component, message) =
            (&group.pattern, &group.component, group.get_full_message());
        let failure = classify_failure(&message);
        let is_error = pattern.severity >= Severity::Error;
        let is_local = failure.is_some_and(|failure| !failure.is_remote);
        let mentioned = names.find_mentions(&message).find(|name| name != component);
        let dependency = mentioned
            .or_else(|| {
                find_host(&message).filter(|host| {
                    failure.is_some_and(|failure| failure.is_remote) && host != component
                })
            })
            .filter(|_| !is_local);

        let mut confidence = if is_error { 0.6 } else { 0.42 }
            + if is_local { 0.14 } else { 0.0 }
            + if pattern.count >= 10 { 0.04 } else { 0.0 };
        let is_first = first_error_second
            .zip(group.get_first_second())
            .map(|(first, start_second)| start_second <= first + CASCADE_SECONDS);
        match novelty {
            Novelty::New if is_first == Some(true) => confidence += 0.06,
            Novelty::New if is_first == Some(false) => confidence -= 0.1,
            Novelty::New => {}
            Novelty::Surge { .. } => confidence -= 0.06,
            // Without a baseline, only an error that ends or dominates the log is a likely cause.
            Novelty::InsufficientBaseline | Novelty::NoBaseline => {
                let is_dominant = pattern.count >= 3
                    && pattern.count * 5 >= self.statistics_by_component[component].record_count;
                let is_terminal = self.is_at_end_of_log(group)
                    && (pattern.severity == Severity::Fatal || is_local || pattern.cause.is_some());
                if is_error
                    && (is_terminal
                        || (is_dominant && (failure.is_some() || pattern.status.is_some())))
                {
                    confidence -= 0.08;
                } else if is_error && (failure.is_some() || pattern.count >= 3) {
                    confidence *= 0.5;
                } else {
                    return None;
                }
            }
        }
        let start = match novelty {
            Novelty::Surge { .. } => onset.map(blackboard_sources::Timestamp::from_seconds),
            _ => pattern.time_span.map(|span| span.first),
        };
        let (noun, plural) = match pattern.severity {
            _ if pattern.is_slow && !is_error => ("slow operation", "slow operations"),
            Severity::Error | Severity::Fatal => ("error", "errors"),
            _ => ("warning", "warnings"),
        };
        let since = start.map_or_default(|time| {
            format!(" {} {}", if pattern.count == 1 { "at" } else { "from" }, format_time(time))
        });
        let frequency = match novelty {
            Novelty::Surge { ratio } => {
                format!("{} times its usual rate of {plural}{since}", format_number(ratio.round()))
            }
            Novelty::New => format!(
                "{} new {}{since}",
                pattern.count,
                if pattern.count == 1 { noun } else { plural }
            ),
            _ => format!(
                "{} {}{since}",
                pattern.count,
                if pattern.count == 1 { noun } else { plural }
            ),
        };
        let quoted = abbreviate_message(&message, 160);
        let statement = match failure {
            Some(failure) => {
                format!("{component} {}, with {frequency}: \"{quoted}\".", failure.description)
            }
            None => format!("{component} logs {frequency}: \"{quoted}\"."),
        };
        let is_fault = dependency.is_none()
            && (is_local
                || (is_error
                    && failure.is_none_or(|failure| failure.category != Category::Latency)));
        let category = failure
            .map_or(if is_error { Category::Errors } else { Category::Latency }, |failure| {
                failure.category
            });
        let mut finding =
            Finding::new(Analyzer::Logs, "log patterns against the baseline", component, statement)
                .with_classification(
                    if is_fault { Role::Fault } else { Role::Symptom },
                    category,
                    confidence,
                )
                .with_dependency(dependency)
                .with_quotes([pattern.location])
                .with_timeline_event(
                    start,
                    format!("{component}: {}", abbreviate_message(&message, 70)),
                );
        let period = self.statistics_by_component[component]
            .time_span
            .zip(start)
            .filter(|_| pattern.count > 1);
        finding.signal.chart = period.and_then(|(span, start)| {
            let range = [span.first, span.last].map(|time| time.as_seconds());
            Chart::from_counts(plural, pattern.histogram.get_buckets(), range, start.as_seconds())
        });
        Some(Finding { keywords: message, ..finding })
    }

    /// Reports a non-failure pattern that stops, as when a function returns early or a process
    /// hangs.
    fn describe_stopped_pattern(
        &self,
        group: &LogGroup,
        split_second: Option<i64>,
    ) -> Option<Finding> {
        let PeriodCounts { before, during, total_before, total_during } =
            self.count_before_and_during(group, split_second);
        let has_no_incident_records = total_during == 0.0;
        let overall_before = self.overall.histogram.count_before(split_second?) as f64;
        let expected_count = before
            * if has_no_incident_records {
                (self.overall.record_count as f64 - overall_before) / overall_before
            } else {
                total_during / total_before
            };
        let is_regular = group.pattern.histogram.get_buckets().len() >= 10;
        if group.is_failure()
            || during > 0.0
            || !is_regular
            || !(20.0..f64::INFINITY).contains(&expected_count)
        {
            return None;
        }
        let (component, last_time) = (&group.component, group.pattern.time_span?.last);
        let quoted = abbreviate_message(&group.get_full_message(), 120);
        let statement = format!(
            "{component} stopped logging \"{quoted}\" after {}, having logged it {before} times.",
            format_time(last_time)
        );
        let finding =
            Finding::new(Analyzer::Logs, "log patterns against the baseline", component, statement)
                .with_classification(
                    Role::Symptom,
                    Category::Other,
                    if has_no_incident_records { 0.3 } else { 0.36 },
                );
        Some(finding.with_quotes([group.pattern.location]).with_timeline_event(
            Some(last_time),
            format!("{component} stops logging \"{}\"", abbreviate_message(&quoted, 50)),
        ))
    }
}
