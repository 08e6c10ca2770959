//! Reads the tables of `kubectl get`, and infers the object kind from the column names.

use super::Attribute::*;
use super::{Attribute, Document, Event, Object, Quota, ServicePort};
use crate::static_regex;

/// The first entry whose columns are all in a table determines the object kind.
const KINDS_BY_COLUMNS: &[(&[&str], &str)] = &[
    (&["REASON", "MESSAGE"], "Event"),
    (&["RESTARTS"], "Pod"),
    (&["ROLES"], "Node"),
    (&["NODE SELECTOR"], "DaemonSet"),
    (&["UP-TO-DATE"], "Deployment"),
    (&["DESIRED", "CURRENT"], "ReplicaSet"),
    (&["CLUSTER-IP"], "Service"),
    (&["RECLAIM POLICY"], "PersistentVolume"),
    (&["VOLUME", "CAPACITY"], "PersistentVolumeClaim"),
    (&["PROVISIONER"], "StorageClass"),
    (&["SECRETS"], "ServiceAccount"),
    (&["REQUEST", "LIMIT"], "ResourceQuota"),
    (&["COMPLETIONS"], "Job"),
    (&["READY"], "StatefulSet"),
];
const COLUMN_ATTRIBUTES: &[(&str, Attribute)] = &[
    ("STATUS", Status),
    ("RESTARTS", RestartCount),
    ("NODE", Node),
    ("LABELS", Labels),
    ("SELECTOR", Selector),
    ("TYPE", Type),
    ("DESIRED", DesiredReplicas),
    ("CURRENT", CurrentReplicas),
    ("READY", Ready),
    ("CLUSTER-IP", Address),
    ("IP", Address),
    ("STORAGECLASS", StorageClass),
    ("CAPACITY", Capacity),
    ("ACCESS MODES", AccessModes),
    ("CLAIM", Claim),
];

/// Column names, each with the offset at which its cells start.
struct Header<'a> {
    columns: Vec<(&'a str, usize)>,
    kind: Option<&'static str>,
}

impl<'a> Header<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        if !static_regex!(r"^(?:NAMESPACE  +)?(?:NAME|LAST SEEN)  [A-Z() ,/%-]+$").is_match(line) {
            return None;
        }
        let columns: Vec<_> = static_regex!(r"\S+(?: \S+)*")
            .find_ranges(line)
            .map(|range| (&line[range.clone()], range.start))
            .collect();
        let has_column = |name: &&str| columns.iter().any(|(column, _)| column == name);
        let kind = KINDS_BY_COLUMNS
            .iter()
            .find(|(names, _)| names.iter().all(has_column))
            .map(|(_, kind)| *kind);
        Some(Self { columns, kind })
    }

    /// Splits `row` into cells. A row that was edited may not be aligned with the header.
    fn split_row<'r>(&self, row: &'r str) -> Option<Vec<&'r str>> {
        let is_cell_start = |offset: usize| {
            offset == 0
                || row.get(offset - 2..offset).map_or(offset > row.len(), |before| before == "  ")
        };
        let is_aligned = self
            .columns
            .iter()
            .all(|(_, offset)| is_cell_start(*offset) && !is_shifted(row, *offset));
        let separated: Vec<_> =
            static_regex!(r"\S+(?: \S+)*").find_ranges(row).map(|range| &row[range]).collect();
        if separated.len() == self.columns.len() || !is_aligned {
            return (separated.len() * 2 > self.columns.len()).then_some(separated);
        }
        let ends = self.columns.iter().skip(1).map(|(_, offset)| *offset).chain([row.len()]);
        let cells = self
            .columns
            .iter()
            .zip(ends)
            .map(|((_, start), end)| row.get(*start..end.min(row.len())).unwrap_or("").trim());
        (separated.len() > 1).then(|| cells.collect())
    }
}

/// Whether the cell at `offset` starts one or two bytes after its column.
fn is_shifted(row: &str, offset: usize) -> bool {
    row.get(offset..).is_some_and(|rest| {
        (1..3).contains(&(rest.len() - rest.trim_start().len())) && !rest.trim().is_empty()
    })
}

pub(super) fn parse(document: &Document<'_>) -> Vec<Object> {
    let (mut objects, mut header) = (Vec::new(), None);
    for line in document.text.lines() {
        if let Some(new_header) =
            line.starts_with(['N', 'L']).then(|| Header::parse(line.trim_end())).flatten()
        {
            header = Some(new_header);
        } else if line.trim().is_empty() || line.starts_with("Name: ") {
            header = None;
        } else if let Some(header) = &header {
            objects.extend(parse_row(document, header, line));
        }
    }
    objects
}

fn parse_row(document: &Document<'_>, header: &Header<'_>, row: &str) -> Option<Object> {
    let (kind, cells, location) = (header.kind?, header.split_row(row)?, document.locate(row));
    let get_cell = |name: &str| {
        header
            .columns
            .iter()
            .zip(&cells)
            .find(|((column, _), _)| *column == name)
            .map(|(_, cell)| *cell)
    };
    let name = get_cell("NAME").or(get_cell("OBJECT"))?.rsplit('/').next()?;
    let mut object = Object {
        kind: kind.into(),
        name: name.into(),
        namespace: get_cell("NAMESPACE").map(str::to_owned),
        location,
        ..Object::default()
    };
    let mut set =
        |attribute, value: &str| object.attributes.set(attribute, document.create_fact(value, row));
    for (column, attribute) in COLUMN_ATTRIBUTES {
        get_cell(column).into_iter().for_each(|value| set(*attribute, value));
    }
    match (kind, get_cell("READY").map(|ready| ready.split_once('/').ok_or(ready))) {
        ("Pod", _) | (_, None) => {}
        (_, Some(Ok((ready, desired)))) => [(ReadyReplicas, ready), (DesiredReplicas, desired)]
            .into_iter()
            .for_each(|(attribute, count)| set(attribute, count)),
        (_, Some(Err(ready))) => set(ReadyReplicas, ready),
    }
    if kind == "Event" {
        set(Owner, get_cell("OBJECT")?);
        let count = get_cell("LAST SEEN")
            .and_then(|age| static_regex!(r"x(\d+)").find_group(age)?.parse().ok())
            .unwrap_or(1);
        object.events.push(Event {
            reason: get_cell("REASON")?.into(),
            message: get_cell("MESSAGE")?.into(),
            count,
            time: None,
            location,
        });
    }
    for [number, protocol] in get_cell("PORT(S)")
        .unwrap_or("")
        .split(',')
        .filter_map(|port| static_regex!(r"^(\d+)(?::\d+)?/(\w+)").find_groups(port))
    {
        object.ports.push(ServicePort {
            is_unresolved: false,
            number: number.into(),
            protocol: protocol.into(),
            target: None,
            location,
        });
    }
    if kind == "ResourceQuota" {
        for range in static_regex!(r"\S+: \S+/[^\s,]+").find_ranges(row) {
            let [resource, used, hard] =
                static_regex!(r"(\S+): (\S+)/(\S+)").find_groups(&row[range])?;
            object.quotas.push(Quota {
                resource: resource.into(),
                used: used.into(),
                hard: hard.into(),
                location,
            });
        }
    }
    Some(object)
}
