//! The time range of a collection, and the files and warnings that result from it.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::{SystemTime, UNIX_EPOCH};

use blackboard_sources::{Timestamp, Window};
use serde_json::Value;

/// The length of the time range if `since` is not set.
const DEFAULT_RANGE_SECONDS: i64 = 3600;

/// A closed range of Unix seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TimeRange {
    pub start: i64,
    pub end: i64,
}

impl TimeRange {
    /// Closes `window`: it ends now at the latest, and by default starts an hour before `onset` or
    /// before its end.
    pub fn new(window: Window, onset: Option<i64>) -> Self {
        let now =
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |age| age.as_secs() as i64);
        let end = window.until.map_or(now, |until| until.min(now));
        let default_start = onset.map_or(end, |onset| onset.min(end)) - DEFAULT_RANGE_SECONDS;
        Self { start: window.since.unwrap_or(default_start).min(end), end }
    }
}

pub(super) fn format_seconds(seconds: i64) -> String {
    Timestamp::from_seconds(seconds).format_utc("%FT%TZ")
}

#[derive(Debug, Default)]
pub(crate) struct Collection {
    /// The text of each file, by its path.
    pub files: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

impl Collection {
    pub(super) fn add_warning(&mut self, warning: impl Display) {
        self.warnings.push(warning.to_string());
    }

    /// Appends `row` to the JSON Lines file `path`, without its null fields.
    pub(super) fn append_row(&mut self, path: &str, mut row: Value) {
        row.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let _ = writeln!(self.files.entry(path.to_owned()).or_default(), "{row}");
    }
}

/// Returns the value of the first of `names` that `labels` has.
pub(super) fn find_label<'a>(labels: &'a Value, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| labels[name].as_str().filter(|value| !value.is_empty()))
}

/// Iterates over the items of `value`, if it is an array.
pub(super) fn list_items(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// The labels that name a component, most specific first. On the metrics of a Kubernetes exporter,
/// `service` is the exporter's own, so `pod` precedes it.
pub(super) const COMPONENT_LABELS: [&str; 8] =
    ["pod", "deployment", "service_name", "service", "app", "container", "job", "instance"];
