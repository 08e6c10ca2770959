//! Reads alerts, and changes: commits, deploys and flags.

use crate::format::{Format, RowRole, names};
use crate::syntax::{Field, NodeKind, Tree, collapse_whitespace, json, list_line_ranges};
use crate::time::parse_cell;
use crate::{Error, Location, Record, Source, Timestamp, static_regex};

/// One statement of an alert.
#[derive(Debug, Clone)]
pub struct Alert {
    /// The service, pod or node that the alert is about.
    pub component: Option<String>,
    /// The time at which the alert fired.
    pub time: Option<Timestamp>,
    /// The alert's name, metric and description.
    pub text: String,
    /// The location of the alert in its source.
    pub location: Location,
}

/// The kind of a [`Change`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeKind {
    /// A change to source code.
    Commit,
    /// A change to the running version of a component.
    Deploy,
    /// A change to a feature flag or a setting.
    Setting,
}

/// A commit, a deploy or a change of a setting.
#[derive(Debug, Clone)]
pub struct Change {
    /// The kind of change.
    pub kind: ChangeKind,
    /// The time of the change.
    pub time: Option<Timestamp>,
    /// The component that the change record names.
    pub component: Option<String>,
    /// The commit hash; for a deploy, the hash of the deployed commit.
    pub commit: Option<String>,
    /// A commit's subject, a deploy's version, or a setting with its new value.
    pub summary: String,
    /// The paths that a commit changes.
    pub files: Vec<String>,
    /// A commit's diff.
    pub diff: String,
    /// The location of the change in its source.
    pub location: Location,
}

/// Returns the strings of the JSON array `value`, or `value` itself if it is not an array.
fn split_list(value: &str) -> Vec<String> {
    let mut tree = Tree::default();
    match json::parse_value(value, 0, &mut tree)
        .and(tree.get_root())
        .filter(|root| root.get_kind() == NodeKind::List)
    {
        Some(list) => list
            .list_children()
            .map(|item| {
                item.find("filename").or(item.find("path")).unwrap_or(item).get_text().to_string()
            })
            .collect(),
        None => vec![value.to_owned()],
    }
}

/// Returns the location of `value` in `record`, or else the location of the whole record.
fn locate_value(record: &Record<'_>, value: &str) -> Location {
    let Some(offset) = record.text.find(value) else { return record.location };
    let start = record.location.start + offset as u32;
    let line = record.location.line + crate::syntax::count_newlines(&record.text[..offset]);
    Location { line, start, end: start + value.len() as u32, ..record.location }
}

impl Source {
    /// Reads the firing alerts. An alert that lists several observations gives one [`Alert`] for
    /// each.
    pub fn read_alerts(&self) -> Result<Vec<Alert>, Error> {
        let Some(schema) = self.format.get_schema().filter(|_| self.get_role() == RowRole::Alert)
        else {
            return Ok(Vec::new());
        };
        let name = schema.select(&["name", "target", "resource", "entity"]);
        let state = schema.select(&["status", "state"]);
        let descriptions = schema.select(&[
            "alertname",
            "alert",
            "alarm_name",
            "metric",
            "title",
            "summary",
            "description",
            "message",
            "reason",
        ]);
        let mut alerts = Vec::new();
        self.for_each_record(|record| {
            let is_resolved = |state: &str| {
                ["resolved", "ok", "normal", "inactive"]
                    .iter()
                    .any(|known| known.eq_ignore_ascii_case(state))
            };
            if state.find_value(&record.fields).is_some_and(is_resolved) {
                return;
            }
            let component =
                record.component.as_deref().or(name.find_value(&record.fields)).map(str::to_owned);
            let mut add = |text: String, location| {
                alerts.push(Alert {
                    component: component.clone(),
                    time: record.time,
                    text,
                    location,
                })
            };
            let described = record
                .fields
                .iter()
                .filter(|field| descriptions.contains(&field.name) && !field.value.is_empty());
            let parts: Vec<_> = described.map(|field| &*field.value).collect();
            if let Some(longest) = parts.iter().max_by_key(|part| part.len()) {
                add(parts.join(": "), locate_value(record, longest));
            }
            let lists = record.fields.iter().filter(|field| field.value.starts_with('['));
            for observation in lists
                .flat_map(|field| split_list(&field.value))
                .filter(|item| item.contains(' ') && !item.starts_with('{'))
            {
                add(observation.clone(), locate_value(record, &observation));
            }
        })?;
        Ok(alerts)
    }

    /// Reads the source's commits, deploys and setting changes.
    pub fn read_changes(&self) -> Result<Vec<Change>, Error> {
        if matches!(self.format, Format::Diff) {
            return self.read_git_log();
        }
        let Some(schema) = self.format.get_schema().filter(|_| self.get_role() == RowRole::Change)
        else {
            return Ok(Vec::new());
        };
        let [commit, diff, files, subject, version, flag, new_value] = [
            names::COMMIT,
            names::DIFF,
            names::FILES,
            names::SUBJECT,
            names::VERSION,
            names::FLAG,
            names::NEW_VALUE,
        ]
        .map(|names| schema.select(names));
        let mut changes = Vec::new();
        self.for_each_record(|record| {
            let find = |selector: &crate::format::Selector| selector.find_value(&record.fields);
            let is_commit = find(&commit).is_some()
                && (find(&diff).or(find(&files)).is_some()
                    || (record.component.is_none() && find(&subject).is_some()));
            let (kind, summary) = match (find(&flag), find(&subject)) {
                (_, subject) if is_commit => (
                    ChangeKind::Commit,
                    subject.and_then(|text| text.lines().next()).unwrap_or("").to_owned(),
                ),
                (Some(flag), _) => {
                    (ChangeKind::Setting, format!("{flag} {}", find(&new_value).unwrap_or("")))
                }
                (None, subject) => (
                    ChangeKind::Deploy,
                    collapse_whitespace(
                        &[find(&version), subject].map(|part| part.unwrap_or("")).join(" "),
                    ),
                ),
            };
            let key_field: Option<&Field<'_>> =
                if is_commit { commit.find(&record.fields) } else { None };
            changes.push(Change {
                kind,
                time: record.time,
                component: record.component.as_deref().map(str::to_owned),
                commit: find(&commit).map(str::to_owned),
                summary,
                files: find(&files).map_or_default(split_list),
                diff: find(&diff)
                    .or(find(&files).filter(|files| files.contains("\"patch\"")))
                    .map_or_default(|diff| diff.replace("\\n", "\n")),
                location: key_field
                    .filter(|_| record.line_count > 1)
                    .map_or(record.location, |field| locate_value(record, &field.value)),
            });
        })?;
        Ok(changes)
    }

    /// Reads the output of `git log`, with or without patches, and of `git format-patch`.
    fn read_git_log(&self) -> Result<Vec<Change>, Error> {
        let (mut commits, mut buffer): (Vec<Change>, _) = (Vec::new(), Vec::new());
        for chunk in &self.text.chunks {
            let text = self.read_chunk(chunk, &mut buffer)?;
            for (line_number, range) in (chunk.first_line..).zip(list_line_ranges(text)) {
                let line = &text[range.clone()];
                if let Some(hash) = line
                    .starts_with(['c', 'F'])
                    .then(|| static_regex!(r"^(?:commit|From) ([0-9a-f]{7,64})\b").find_group(line))
                    .flatten()
                {
                    let location = Location {
                        source_id: self.origin.id,
                        line: line_number,
                        start: range.start as u32,
                        end: range.end as u32,
                    };
                    let (summary, diff) = Default::default();
                    commits.push(Change {
                        kind: ChangeKind::Commit,
                        time: None,
                        component: None,
                        commit: Some(hash.to_owned()),
                        summary,
                        files: Vec::new(),
                        diff,
                        location,
                    });
                } else if let Some(commit) = commits.last_mut() {
                    self.add_git_log_line(commit, line);
                }
            }
        }
        Ok(commits)
    }

    fn add_git_log_line(&self, commit: &mut Change, line: &str) {
        if let Some((_, path)) =
            line.strip_prefix("diff --git ").and_then(|paths| paths.rsplit_once(" b/"))
        {
            commit.files.push(path.to_owned());
            commit.diff.push('\n');
        } else if !commit.diff.is_empty() {
            commit.diff.extend([line, "\n"]);
        } else if let Some(date) = line.strip_prefix("Date:").or(line.strip_prefix("CommitDate:")) {
            commit.time =
                parse_cell(date.trim()).and_then(|(_, parsed)| self.calendar.resolve(&parsed));
        } else if let Some(subject) = line.strip_prefix("    ").or(line.strip_prefix("Subject: ")) {
            if commit.summary.is_empty() {
                subject.trim().clone_into(&mut commit.summary);
            }
        } else if let Some(path) = static_regex!(r"^ (\S+) +\| |^[AMD]\t(\S+)$").find_group(line) {
            commit.files.push(path.to_owned());
        }
    }
}
