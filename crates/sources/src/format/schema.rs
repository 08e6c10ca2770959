//! Infers the role of a table's rows and columns, from conventional column names and content.

use std::collections::HashMap;

use crate::syntax::number::{DecimalMark, is_missing_value, parse_quantity};
use crate::syntax::{Field, split_identifier};
use crate::time::{
    ParsedTime, TimeFormat, Zone, is_time_name, parse_cell, parse_cell_as, parse_zone,
};

/// The kind of record that each row of a table contains.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum RowRole {
    /// A log record.
    Log,
    /// A span of a trace.
    Span,
    /// Metric samples.
    Metric,
    /// An alert.
    Alert,
    /// A commit, a deploy or a change of configuration.
    Change,
    /// A session, a connection count, a replica or a replication slot of a database server.
    DatabaseStatus,
    /// A row with none of the other roles.
    #[default]
    Plain,
}

/// The conventional names of each kind of column, in priority order. Matching ignores case and
/// separators.
pub(crate) mod names {
    pub const TIME: &[&str] = &[
        "timestamp",
        "time",
        "ts",
        "datetime",
        "event_time",
        "start_time",
        "start",
        "starts_at",
        "fired_at",
        "time_unix_nano",
        "start_time_unix_nano",
        "time_millis",
        "realtime_timestamp",
        "instant.epoch_second",
        "asctime",
        "date",
        "day",
        "t",
    ];
    pub const SEVERITY: &[&str] = &[
        "level",
        "severity",
        "severity_text",
        "log.level",
        "levelname",
        "lvl",
        "priority",
        "severity_number",
    ];
    pub const MESSAGE: &[&str] = &[
        "message",
        "msg",
        "log",
        "body",
        "text_payload",
        "log_message",
        "line",
        "log_line",
        "content",
        "event",
        "text",
    ];
    pub const COMPONENT: &[&str] = &[
        "service",
        "service.name",
        "svc",
        "component",
        "app",
        "application",
        "workload",
        "deployment",
        "pod_name",
        "pod",
        "container_name",
        "syslog_identifier",
        "systemd_unit",
        "cmdb_id",
        "hostname",
        "container",
        "host",
        "node",
        "instance",
        "job",
    ];
    pub const ERROR: &[&str] = &[
        "error",
        "err",
        "exception",
        "error.message",
        "exception.message",
        "exc_info",
        "stack_trace",
    ];
    pub const STATUS: &[&str] = &[
        "status",
        "status_code",
        "http.status_code",
        "http.status",
        "response_code",
        "http.response.status_code",
    ];
    pub const TRACE_ID: &[&str] = &["trace_id"];
    pub const SPAN_ID: &[&str] = &["span_id", "id"];
    pub const PARENT_ID: &[&str] = &["parent_id", "parent_span_id", "parent_span", "parent", "pid"];
    pub const END_TIME: &[&str] = &["end_time_unix_nano", "end_time", "end", "end_timestamp"];
    pub const DURATION: &[&str] = &[
        "duration_ms",
        "duration_us",
        "duration_ns",
        "duration_nano",
        "duration_millis",
        "duration_micros",
        "duration_s",
        "duration_seconds",
        "latency_ms",
        "elapsed_ms",
        "duration",
        "latency",
        "elapsed_time",
        "elapsed",
    ];
    pub const OPERATION: &[&str] =
        &["operation_name", "operation", "span_name", "name", "method_name", "endpoint"];
    pub const METRIC_NAME: &[&str] =
        &["metric", "metric_name", "kpi_name", "kpi", "name", "measurement", "series", "field"];
    pub const METRIC_VALUE: &[&str] = &["value", "val", "metric_value", "kpi_value"];
    pub const COMMIT: &[&str] =
        &["sha", "commit", "commit_sha", "commit_hash", "commit_id", "git_sha", "hash", "revision"];
    pub const DIFF: &[&str] = &["diff", "patch"];
    pub const FILES: &[&str] = &["files", "files_changed", "changed_files", "paths"];
    pub const SUBJECT: &[&str] = &["message", "subject", "title", "summary", "description"];
    pub const VERSION: &[&str] = &["version", "release", "image", "tag"];
    pub const FLAG: &[&str] = &[
        "flag",
        "feature_flag",
        "flag_key",
        "flag_name",
        "toggle",
        "feature",
        "setting",
        "parameter",
    ];
    pub const NEW_VALUE: &[&str] = &["change", "new_value", "new", "to", "enabled"];
    pub const DATABASE_STATUS: &[&str] =
        &["xact_start", "superuser_reserved_connections", "sync_state", "slot_type"];
    pub const ALERT: &[&str] = &["alertname", "alert", "alarm_name", "fired_at", "monitor"];
}

fn normalize_name(name: &str) -> String {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// The columns that may contain one kind of value, in priority order.
#[derive(Debug, Clone, Default)]
pub(crate) struct Selector {
    names: Vec<String>,
    /// Whether any of `names` occurs in the sample.
    pub is_present: bool,
}

impl Selector {
    /// Finds the first selected column that has a non-empty value in `fields`.
    pub fn find<'f, 'a>(&self, fields: &'f [Field<'a>]) -> Option<&'f Field<'a>> {
        self.names.iter().find_map(|name| {
            fields.iter().find(|field| field.name == **name && !field.value.is_empty())
        })
    }

    pub fn find_value<'f>(&self, fields: &'f [Field<'_>]) -> Option<&'f str> {
        self.find(fields).map(|field| &*field.value)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.names.iter().any(|selected_name| selected_name == name)
    }
}

/// A column of times, or a column of dates with a column of times of day.
#[derive(Debug, Clone)]
pub(crate) struct TimeColumn {
    pub name: String,
    time_of_day_name: Option<String>,
    format: TimeFormat,
    /// The time zone in the column name, as in `Time (PDT)`.
    zone: Zone,
}

impl TimeColumn {
    pub fn parse(&self, fields: &[Field<'_>]) -> Option<ParsedTime> {
        let find_value =
            |name: &str| fields.iter().find(|field| field.name == name).map(|field| &*field.value);
        let value = find_value(&self.name)?;
        let mut parsed = match self.time_of_day_name.as_deref().and_then(find_value) {
            Some(time_of_day) => parse_cell_as(&format!("{value} {time_of_day}"), self.format),
            None => parse_cell_as(value, self.format).or_else(|| {
                parse_cell(value).map(|(_, parsed)| parsed).filter(ParsedTime::has_year)
            }),
        }?;
        if parsed.zone == Zone::Unstated {
            parsed.zone = self.zone.clone();
        }
        Some(parsed)
    }
}

/// The columns of one file, inferred from a sample of its rows.
#[derive(Debug, Clone, Default)]
pub(crate) struct Schema {
    pub role: RowRole,
    columns: Vec<SampledColumn>,
    /// Whether rows past the sample can have other keys.
    is_open: bool,
    /// Mutually exclusive time columns, as in logs merged from several programs.
    pub time_columns: Vec<TimeColumn>,
    pub severity: Selector,
    pub component: Selector,
    pub message: Selector,
    pub error: Selector,
    pub status: Selector,
}

#[derive(Debug, Clone)]
struct SampledColumn {
    name: String,
    normalized_name: String,
    /// The normalized name without the keys of enclosing objects.
    normalized_leaf: String,
    is_numeric: bool,
    is_label: bool,
    is_time: bool,
}

impl Schema {
    pub fn infer(rows: &[Vec<Field<'_>>], is_open: bool) -> Self {
        let mut indexes = HashMap::new();
        let mut values: Vec<(&str, Vec<&str>)> = Vec::new();
        for field in rows.iter().flatten() {
            let index = *indexes.entry(&*field.name).or_insert(values.len());
            if index == values.len() {
                values.push((&field.name, Vec::new()));
            }
            values[index].1.extend(Some(&*field.value).filter(|value| !is_missing_value(value)));
        }
        let is_numeric = |values: &[&str]| {
            is_true_for_majority(values, |value| {
                parse_quantity(value, DecimalMark::Point).is_some()
            })
        };
        let has_repeated_value =
            |values: &[&str]| values.iter().skip(1).any(|value| *value == values[0]);
        let describe_column = |(name, values): &(&str, Vec<&str>)| SampledColumn {
            name: (*name).to_owned(),
            normalized_name: normalize_name(name),
            normalized_leaf: normalize_name(name.rsplit('.').next().unwrap_or(name)),
            is_numeric: is_numeric(values),
            is_time: !is_numeric(values)
                && is_true_for_majority(values, |value| parse_cell(value).is_some()),
            is_label: (!is_numeric(values)
                || matches!(*name, "le" | "quantile" | "code" | "status"))
                && has_repeated_value(values),
        };
        let mut schema = Self {
            columns: values.iter().map(describe_column).collect(),
            is_open,
            ..Self::default()
        };
        schema.time_columns = schema.choose_time_columns(&values, rows);
        schema.severity = schema.select(names::SEVERITY);
        schema.component = schema.select(names::COMPONENT);
        schema.message = schema.select_where(names::MESSAGE, |column| !column.is_numeric);
        if schema.message.is_present && !schema.severity.is_present && is_open {
            // MongoDB's key for the severity.
            schema.severity.names.push("s".to_owned());
        }
        schema.error = schema.select_where(names::ERROR, |column| !column.is_numeric);
        schema.status = schema.select(names::STATUS);
        schema.role = schema.infer_role(rows);
        schema
    }

    pub fn select(&self, candidates: &[&str]) -> Selector {
        self.select_where(candidates, |_| true)
    }

    fn select_where(
        &self,
        candidates: &[&str],
        is_allowed: fn(&SampledColumn) -> bool,
    ) -> Selector {
        let mut names: Vec<String> = Vec::new();
        for candidate in candidates.iter().map(|candidate| normalize_name(candidate)) {
            let exact = self.columns.iter().filter(|column| column.normalized_name == candidate);
            let nested = self.columns.iter().filter(|column| {
                column.normalized_name != candidate
                    && (column.normalized_leaf == candidate
                        || (candidate.len() > 8
                            && column.name.contains('.')
                            && column.normalized_name.ends_with(&candidate)))
            });
            names.extend(
                exact
                    .chain(nested)
                    .filter(|column| is_allowed(column))
                    .map(|column| column.name.clone()),
            );
        }
        let is_present = !names.is_empty();
        if self.is_open {
            let unseen = candidates
                .iter()
                .take(2)
                .filter(|candidate| self.columns.iter().all(|column| column.name != **candidate));
            names.extend(unseen.map(|candidate| (*candidate).to_owned()));
        }
        Selector { names, is_present }
    }

    pub fn parse_time(&self, fields: &[Field<'_>]) -> Option<ParsedTime> {
        self.time_columns.iter().find_map(|column| column.parse(fields))
    }

    fn choose_time_columns(
        &self,
        values: &[(&str, Vec<&str>)],
        rows: &[Vec<Field<'_>>],
    ) -> Vec<TimeColumn> {
        let conventional_names: Vec<_> =
            names::TIME.iter().map(|name| normalize_name(name)).collect();
        let mut candidates = Vec::new();
        for (column, (name, values)) in self.columns.iter().zip(values) {
            let Some((format, parsed)) = values.iter().take(5).find_map(|value| parse_cell(value))
            else {
                continue;
            };
            // A numeric column is an id or a size, unless its name indicates a time.
            let is_bare_number = values.first().is_some_and(|value| value.parse::<f64>().is_ok());
            if (is_bare_number && !is_time_name(name))
                || !is_true_for_majority(values, |value| parse_cell_as(value, format).is_some())
            {
                continue;
            }
            let name_rank = conventional_names
                .iter()
                .position(|conventional_name| *conventional_name == column.normalized_name);
            let is_secondary = split_identifier(name).any(|word| {
                ["end", "expires", "expiry", "due", "birth", "user", "updated"]
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(word))
            });
            let rank = (
                name_rank.unwrap_or(usize::MAX),
                is_secondary,
                parsed.time_of_day.is_none(),
                !is_time_name(name),
            );
            let zone_name = if name.ends_with("_utc") {
                Some("UTC")
            } else {
                name.rsplit_once('(').map(|(_, suffix)| suffix)
            };
            let zone = zone_name
                .and_then(|zone_name| parse_zone(zone_name.as_bytes()))
                .map_or(Zone::Unstated, |(zone, _)| zone);
            let time_column =
                TimeColumn { name: (*name).to_owned(), time_of_day_name: None, format, zone };
            candidates.push((rank, time_column, parsed.time_of_day.is_none()));
        }
        candidates.sort_by_key(|(rank, ..)| *rank);
        let time_of_day =
            candidates.iter().find(|(_, column, _)| column.format == TimeFormat::TimeOnly);
        let date = candidates.iter().find(|(.., is_date_only)| *is_date_only);
        let starts_with_part = candidates.first().is_some_and(|(_, column, is_date_only)| {
            *is_date_only || column.format == TimeFormat::TimeOnly
        });
        if let (Some((_, time_of_day, _)), Some((_, date, _)), true) =
            (time_of_day, date, starts_with_part)
        {
            return vec![TimeColumn {
                time_of_day_name: Some(time_of_day.name.clone()),
                ..date.clone()
            }];
        }
        let mut chosen: Vec<TimeColumn> = Vec::new();
        for ((name_rank, ..), column, _) in candidates {
            let has_column = |row: &Vec<Field<'_>>, column: &TimeColumn| {
                row.iter().any(|field| field.name == column.name)
            };
            let fills_gap = || {
                rows.iter().any(|row| {
                    has_column(row, &column) && !chosen.iter().any(|other| has_column(row, other))
                })
            };
            if (column.format != TimeFormat::TimeOnly || name_rank < usize::MAX)
                && (chosen.is_empty() || fills_gap())
            {
                chosen.push(column);
            }
        }
        chosen
    }

    fn infer_role(&self, rows: &[Vec<Field<'_>>]) -> RowRole {
        let has_any_column = |candidates: &[&str]| self.select(candidates).is_present;
        let has_time = !self.time_columns.is_empty();
        let commit = self.select(names::COMMIT);
        let is_hash =
            |value: &str| value.len() >= 7 && value.bytes().all(|byte| byte.is_ascii_hexdigit());
        let has_commit = rows.iter().any(|row| commit.find_value(row).is_some_and(is_hash));
        let has_level = rows.iter().any(|row| {
            self.severity
                .find(row)
                .and_then(crate::syntax::severity::parse_severity_field)
                .is_some()
        });
        let is_log = self.message.is_present || has_level;
        let is_measurement = |column: &SampledColumn| {
            column.is_numeric
                && !self.status.contains(&column.name)
                && self.time_columns.iter().all(|time| time.name != column.name)
        };
        let is_commit = has_commit
            && (has_any_column(names::DIFF)
                || has_any_column(names::FILES)
                || has_any_column(&["author", "author.name", "committer"]));
        let is_flag = has_any_column(names::FLAG) && has_any_column(names::NEW_VALUE);
        let is_release = has_commit
            || (has_any_column(names::VERSION) && !self.columns.iter().any(is_measurement));
        let is_deploy = self.component.is_present && !is_log && is_release;
        if has_any_column(names::DATABASE_STATUS)
            && has_any_column(&["pid", "application_name", "slot_name"])
        {
            RowRole::DatabaseStatus
        } else if has_time
            && has_any_column(names::TRACE_ID)
            && has_any_column(names::SPAN_ID)
            && (has_any_column(names::DURATION) || has_any_column(names::END_TIME))
            && (has_any_column(names::PARENT_ID) || !is_log)
        {
            RowRole::Span
        } else if has_any_column(&names::ALERT[..4])
            || (has_any_column(&["threshold"])
                && (has_any_column(names::ALERT) || has_any_column(&["observed"])))
        {
            RowRole::Alert
        } else if !has_level && (is_commit || (has_time && (is_flag || is_deploy))) {
            RowRole::Change
        } else if (is_log && (has_time || has_level || self.is_open))
            || (has_time
                && self.status.is_present
                && has_any_column(&["path", "url", "uri", "route", "request", "method"]))
        {
            RowRole::Log
        } else if has_time && self.columns.iter().any(is_measurement) {
            RowRole::Metric
        } else {
            RowRole::Plain
        }
    }

    /// Returns the name of the selected time column, if it is one of several and has no
    /// conventional name.
    pub fn find_inferred_time_column(&self) -> Option<&str> {
        let name = &self.time_columns.first()?.name;
        let is_conventional = names::TIME
            .iter()
            .any(|conventional_name| normalize_name(conventional_name) == normalize_name(name));
        (!is_conventional && self.columns.iter().filter(|column| column.is_time).count() > 1)
            .then_some(name)
    }

    pub fn has_numeric_column(&self) -> bool {
        self.columns.iter().any(|column| column.is_numeric)
    }

    pub fn has_columns(&self) -> bool {
        !self.columns.is_empty()
    }

    /// Lists the columns with repeated text values, which distinguish the series of a table.
    pub fn list_label_columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(|column| column.is_label).map(|column| &*column.name)
    }
}

fn is_true_for_majority(values: &[&str], predicate: impl Fn(&str) -> bool) -> bool {
    let sample = &values[..values.len().min(20)];
    sample.iter().filter(|value| predicate(value)).count() * 2 > sample.len()
}
