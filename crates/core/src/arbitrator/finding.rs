//! Normalizes findings and groups the equivalent ones.

use serde_json::Value;

use crate::board::entry::Entry;
use crate::quantity::Quantity;
use crate::text::normalize_text;

/// The canonical form of a finding, for comparison.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NormalizedFinding {
    Number(Box<Quantity>),
    Text(String),
    List(Vec<Self>),
    Fields(Vec<(String, Self)>),
}

impl NormalizedFinding {
    pub fn from_value(finding: &Value) -> Self {
        if let Some(quantity) = Quantity::parse_finding(finding) {
            return Self::Number(Box::new(quantity));
        }
        match finding {
            Value::Array(items) => Self::List(items.iter().map(Self::from_value).collect()),
            Value::Object(fields) => {
                let normalize_field =
                    |(name, value): (&String, _)| (name.to_lowercase(), Self::from_value(value));
                let mut fields: Vec<_> = fields.iter().map(normalize_field).collect();
                fields.sort();
                Self::Fields(fields)
            }
            Value::String(text) => {
                Self::Text(match normalize_text(text).collect::<String>().trim_end() {
                    "yes" => "true".to_owned(),
                    "no" => "false".to_owned(),
                    text => text.to_owned(),
                })
            }
            other => Self::Text(other.to_string()),
        }
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Number(left), Self::Number(right)) => left.agrees_with(right),
            _ => self == other,
        }
    }
}

/// Groups the entries that have a finding by agreement. The findings are sorted first, so the
/// groups do not depend on the order of `entries`.
pub(super) fn group_by_finding<'a>(entries: &[&'a Entry]) -> Vec<Vec<&'a Entry>> {
    let normalize = |entry: &&'a Entry| {
        Some((NormalizedFinding::from_value(entry.evidence.finding.as_ref()?), *entry))
    };
    let mut findings: Vec<_> = entries.iter().filter_map(normalize).collect();
    findings.sort_by(|left, right| left.0.cmp(&right.0));
    let mut groups: Vec<Vec<_>> = Vec::new();
    let mut group_start = 0;
    for (index, (finding, entry)) in findings.iter().enumerate() {
        // Also compare with the group's first finding, so that rounding tolerances do not
        // accumulate.
        let agrees = |other_index: usize| finding.agrees_with(&findings[other_index].0);
        match groups.last_mut() {
            Some(group) if agrees(index - 1) && agrees(group_start) => group.push(*entry),
            _ => {
                group_start = index;
                groups.push(vec![*entry]);
            }
        }
    }
    groups
}
