//! The default team for sources: the analyzers, and one model specialist for each kind of data.

use std::collections::BTreeMap;
use std::sync::Arc;

use blackboard_core::{Kind, Member};
use blackboard_sources::{RowRole, Source, SourceKind, View};

use super::Team;
use crate::experts::SourceExpert;

/// A model specialist for one kind of data. Its tools reach all shared sources.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Analyst {
    name: &'static str,
    capability: &'static str,
}

impl Analyst {
    /// Returns the analyst whose overview shows `source`, or `None` if `source` is empty.
    fn find(source: &Source) -> Option<Self> {
        let (name, capability) = match (source.get_kind(), source.get_role()) {
            (SourceKind::Database, _) => Self::TABLES,
            _ if source.get_byte_count() == 0 => return None,
            (SourceKind::ClusterState, _) => (
                "cluster-analyst",
                "reads Kubernetes objects, events and unit status, and cross-checks their settings",
            ),
            (SourceKind::Diff, _) | (_, RowRole::Change) => (
                "change-analyst",
                "reads diffs, commits and deploys, and finds what a change does and breaks",
            ),
            (SourceKind::Document, _) => {
                ("document-analyst", "ranks and reads passages of documents, code and settings")
            }
            (_, RowRole::Log) => (
                "log-analyst",
                "searches and counts log records, and compares them before and after a time",
            ),
            (_, RowRole::Metric | RowRole::Alert) => (
                "metric-analyst",
                "queries metrics and alerts with SQL, and finds which series shifted and when",
            ),
            (_, RowRole::Span) => (
                "trace-analyst",
                "queries spans with SQL, and finds where time is spent and where errors start",
            ),
            (_, RowRole::DatabaseStatus) => (
                "database-analyst",
                "reads PostgreSQL's sessions, locks and replication state, and queries the server",
            ),
            _ => Self::TABLES,
        };
        Some(Self { name, capability })
    }

    const TABLES: (&str, &str) = ("table-analyst", "filters, joins and aggregates tables with SQL");
}

/// Returns the number of analysts that the data in `view` needs.
pub(crate) fn count_analysts(view: &View) -> usize {
    group_sources(view).len()
}

fn group_sources(view: &View) -> BTreeMap<Analyst, Vec<Arc<Source>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for source in view.get_sources() {
        if let Some(analyst) = Analyst::find(source) {
            groups.entry(analyst).or_default().push(source.clone());
        }
    }
    groups
}

impl Team {
    /// Replaces all members except checkers with the analyzers and analysts for the data in `view`.
    /// Also returns the sources that each analyst's overview shows.
    pub(crate) fn replace_members_for_data(
        mut self,
        view: &View,
    ) -> (Self, BTreeMap<&'static str, View>) {
        self.members.retain(|member| member.kind == Kind::Checker);
        self.resources.retain(|_, resources| resources.source_expert.is_none());
        self = self
            .add_source_experts(SourceExpert::list_all().filter(|expert| expert.has_data(view)));
        let mut groups = group_sources(view);
        if groups.is_empty() {
            let (name, capability) = Analyst::TABLES;
            groups.insert(Analyst { name, capability }, view.get_sources().to_vec());
        }
        let mut views = BTreeMap::new();
        for (Analyst { name, capability }, sources) in groups {
            self = self.member(Member::new(name, capability, Kind::Model));
            views.insert(name, View::new(sources));
        }
        (self, views)
    }
}
