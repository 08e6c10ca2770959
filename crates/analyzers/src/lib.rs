//! Finds the cause of an incident in code: pure functions from source records to findings, and from
//! findings to ranked hypotheses. This crate is independent of models, rounds and file formats.
//!
//! Each analyzer compares the incident with a baseline, if there is one. The input of
//! [`rank_hypotheses`] is only [`Evidence`], which can be read back from a board.

mod changes;
mod chart;
mod component;
mod diagnosis;
mod finding;
mod kubernetes;
mod logs;
mod metrics;
mod postgres;
mod statistics;
mod traces;

use blackboard_sources::{Error, Location, RowRole, Source, SourceKind, TimeSpan, View};
use rayon::prelude::*;

pub use self::chart::Chart;
use self::component::ComponentNames;
pub use self::diagnosis::{Evidence, Hypothesis, rank_hypotheses};
pub use self::finding::{Analyzer, Category, Finding, Role, Signal, Topology};

/// An alert fires up to this long after its incident begins.
const ALERT_DELAY_SECONDS: i64 = 600;

/// The data of one incident.
#[derive(Clone)]
pub struct Incident {
    /// The sources recorded around the time of the incident.
    pub sources: View,
    /// The sources recorded in a healthy period. If `None`, the baseline is the data before the
    /// onset.
    pub baseline: Option<View>,
    /// The start of the incident, in Unix seconds. If `None`, the onset is detected.
    pub onset: Option<i64>,
}

/// The result of [`analyze_incident`].
#[derive(Debug, Clone, Default)]
pub struct Analysis {
    /// Each analyzer's findings, the most confident first.
    pub findings: Vec<Finding>,
    /// The build log lines that explain a failed build, by descending score.
    pub build_log_lines: Vec<Location>,
    /// Warnings about limits that affected the analysis.
    pub warnings: Vec<String>,
}

impl Analyzer {
    /// Whether `source` contains the kind of data that this analyzer reads.
    pub fn reads(self, source: &Source) -> bool {
        match (self, source.get_role()) {
            (Self::Logs, role) => role == RowRole::Log,
            (Self::Metrics, role) => matches!(role, RowRole::Metric | RowRole::Alert),
            (Self::Traces, role) => role == RowRole::Span,
            (Self::Postgres, role) => role == RowRole::DatabaseStatus,
            (Self::Kubernetes, _) => source.get_kind() == SourceKind::ClusterState,
            // Deploys are often recorded only as lines of a log.
            (Self::Changes, role) => {
                role == RowRole::Change
                    || matches!(source.get_kind(), SourceKind::Diff | SourceKind::Log)
            }
        }
    }
}

/// Runs every analyzer on the data that it reads.
pub fn analyze_incident(incident: &Incident) -> Result<Analysis, Error> {
    let (sources, baseline) = (&incident.sources, incident.baseline.as_ref());
    let mut warnings = Vec::new();
    let cluster = kubernetes::Cluster::new(read_all_sources(sources, Source::read_objects)?);
    let mut names = ComponentNames::new(cluster.list_pod_workloads(), cluster.list_components());
    let alerts = read_all_sources(sources, Source::read_alerts)?;
    let changes = read_all_sources(sources, Source::read_changes)?;
    let series = metrics::MetricSet::read(sources, baseline, &mut names, &mut warnings)?;
    let spans = traces::TraceSet::read(sources, baseline, &mut names, &mut warnings)?;
    for component in alerts
        .iter()
        .map(|alert| &alert.component)
        .chain(changes.iter().map(|change| &change.component))
        .flatten()
    {
        names.register(component);
    }
    let logs = logs::LogSet::read(sources, baseline, &mut names)?;

    let alert_time =
        alerts.iter().filter_map(|alert| alert.time).min().map(|time| time.as_seconds());
    let stated_onset = validate_onset(incident, &mut warnings)?;
    let detect_onset = || logs.detect_onset().into_iter().chain(series.detect_onset()).min();
    let known_onset = stated_onset.or_else(detect_onset);
    let onset = known_onset.or(alert_time);

    warnings.extend(logs::list_long_build_logs(sources)?);
    let (build_findings, build_log_lines) = logs::analyze_build_logs(sources)?;
    let mut findings = kubernetes::check_cluster(&cluster, &logs);
    findings.extend(logs.analyze(onset, &names));
    findings.extend(build_findings);
    // A shift that began minutes ago is too brief to be detected, but an alert says where to look.
    let alert_onset =
        alert_time.filter(|_| known_onset.is_none()).map(|time| time - ALERT_DELAY_SECONDS);
    findings.extend(series.analyze(stated_onset.or(alert_onset), &alerts, &names, &cluster));
    findings.extend(spans.analyze(onset));
    findings
        .extend(postgres::check_database(&read_all_sources(sources, Source::read_status_rows)?));
    let change_findings = changes::analyze_changes(&changes, &logs, &findings, onset, &names);
    findings.extend(change_findings);
    findings.sort_by(|left, right| {
        left.analyzer.cmp(&right.analyzer).then(right.confidence.total_cmp(&left.confidence))
    });
    Ok(Analysis { findings, build_log_lines, warnings })
}

/// Returns `incident.onset`, or `None` with a warning if it is later than the last record.
fn validate_onset(incident: &Incident, warnings: &mut Vec<String>) -> Result<Option<i64>, Error> {
    let Some(onset) = incident.onset else { return Ok(None) };
    let time_spans =
        read_all_sources(&incident.sources, |source| Ok(vec![source.get_summary()?.time_span]))?;
    let Some(span) = time_spans.into_iter().fold(None, TimeSpan::merge) else {
        return Ok(Some(onset));
    };
    let [first, last] = [span.first, span.last].map(|time| time.format_local("%F %T %Z"));
    if onset > span.last.as_seconds() {
        warnings.push(format!(
            "the given onset is after the last record, at {last}, so it is detected instead"
        ));
        return Ok(None);
    }
    if onset <= span.first.as_seconds() && incident.baseline.is_none() {
        warnings.push(format!(
            "no record precedes the onset, so there is no baseline; the first is at {first}"
        ));
    }
    Ok(Some(onset))
}

/// Reads every source in parallel, and joins the results in the order of the sources.
fn read_all_sources<T: Send>(
    view: &View,
    read: impl Fn(&Source) -> Result<Vec<T>, Error> + Sync,
) -> Result<Vec<T>, Error> {
    let parts =
        view.get_sources().par_iter().map(|source| read(source)).collect::<Result<Vec<_>, _>>()?;
    Ok(parts.into_iter().flatten().collect())
}
