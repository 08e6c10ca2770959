//! The `changes` analyzer: the deploys, commits and flags that match the onset and the component.
//!
//! Recency alone never makes a change the trigger. The change must affect the failing component,
//! and its content must be related to the failure.

mod risk;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use blackboard_sources::{Change, ChangeKind, Location, Timestamp};

use self::risk::{Diff, affects_runtime, list_terms};
use crate::component::ComponentNames;
use crate::diagnosis::{MIN_TRIGGER_CONFIDENCE, rank_findings};
use crate::finding::{abbreviate_message, format_time};
use crate::logs::LogSet;
use crate::{Analyzer, Category, Finding, Role};

/// A change this soon after the detected onset may still have caused it.
const ONSET_TOLERANCE_SECONDS: i64 = 90;
/// A change is reported as the trigger only with at least this score, and at least
/// `MIN_TRIGGER_MARGIN` more than the second-ranked change.
const MIN_TRIGGER_SCORE: f64 = 0.62;
const MIN_TRIGGER_MARGIN: f64 = 0.12;
const MIN_CANDIDATE_SCORE: f64 = 0.2;
const MAX_FINDING_COUNT: usize = 4;
/// The weight of a term that is in a commit's message or paths, but not in its diff.
const DESCRIPTION_WEIGHT: f64 = 0.3;

/// The properties of the failure that each change is compared with.
struct Failure<'a> {
    component: &'a str,
    component_terms: BTreeSet<String>,
    terms: BTreeSet<String>,
    categories: BTreeSet<Category>,
    /// The code that the findings observed running.
    code: Vec<&'a str>,
    /// The latest Unix time at which a change could have caused the failure.
    max_change_second: Option<i64>,
}

struct Candidate<'a> {
    change: &'a Change,
    /// The deploy that contains `change`.
    deploy: Option<&'a Change>,
    /// The likelihood, from 0 to 1, that `change` affects the failing component.
    impact_likelihood: f64,
    risk: f64,
    /// The weight of each term in the diff, value and description of `change`.
    term_weights: BTreeMap<String, f64>,
}

pub(crate) fn analyze_changes(
    changes: &[Change],
    logs: &LogSet,
    findings: &[Finding],
    onset: Option<i64>,
    names: &ComponentNames,
) -> Vec<Finding> {
    let changes = [changes, &list_logged_changes(logs, names)].concat();
    let hypotheses = if changes.is_empty() { Vec::new() } else { rank_findings(findings) };
    let Some(component) = hypotheses.first().map(|hypothesis| &*hypothesis.component) else {
        return Vec::new();
    };
    let component_findings = findings.iter().filter(|finding| {
        finding.signal.component == component
            || finding.signal.dependency.as_deref() == Some(component)
    });
    let component_terms = list_terms(component.trim_suffix("service"));
    let terms = &list_terms(
        &component_findings
            .clone()
            .map(|finding| finding.keywords.replace(component, " "))
            .collect::<Vec<_>>()
            .join(" "),
    ) - &component_terms;
    let code = component_findings.clone().map(|finding| &*finding.code).collect();
    let categories = component_findings.map(|finding| finding.signal.category).collect();
    let failure = Failure {
        component,
        component_terms,
        terms,
        categories,
        code,
        max_change_second: onset.map(|second| second + ONSET_TOLERANCE_SECONDS),
    };

    let candidates: Vec<_> = changes
        .iter()
        .filter_map(|change| failure.create_candidate(change, &changes, names))
        .collect();
    let mut frequencies: HashMap<&str, f64> = HashMap::new();
    candidates
        .iter()
        .flat_map(|candidate| candidate.term_weights.keys())
        .for_each(|term| *frequencies.entry(term).or_default() += 1.0);
    let compute_score = |candidate: &Candidate<'_>| {
        // Each term's weight is divided by the number of candidates that contain the term.
        let overlap: f64 = failure
            .terms
            .iter()
            .filter_map(|term| Some(candidate.term_weights.get(term)? / frequencies[&**term]))
            .sum();
        0.36 * candidate.impact_likelihood
            + 0.42 * overlap / (overlap + 1.0)
            + 0.36 * candidate.risk
    };
    let mut scored_candidates: Vec<_> = candidates
        .iter()
        .map(|candidate| (compute_score(candidate), candidate))
        .filter(|(score, _)| *score >= MIN_CANDIDATE_SCORE)
        .collect();
    scored_candidates.sort_by(|left, right| right.0.total_cmp(&left.0));

    // Certificates expire and hosts fail without any change to the code.
    let has_external_cause = hypotheses[0].finding_indexes.first().is_some_and(|index| {
        matches!(
            findings[*index].signal.category,
            Category::Environment | Category::Host | Category::Network
        )
    });
    let second_highest_score = scored_candidates.get(1).map_or(0.0, |(score, _)| *score);
    let create_finding = |(score, candidate): &(f64, &Candidate<'_>)| {
        // Term overlap alone is insufficient: the code that logs an error has the same terms.
        let is_trigger = *score >= MIN_TRIGGER_SCORE
            && score - second_highest_score >= MIN_TRIGGER_MARGIN
            && candidate.risk > 0.0
            && !has_external_cause;
        failure.describe_candidate(
            candidate,
            if is_trigger {
                (score + 0.1).clamp(MIN_TRIGGER_CONFIDENCE, 0.9)
            } else {
                0.14 + 0.35 * score.min(1.0)
            },
        )
    };
    scored_candidates.iter().take(MAX_FINDING_COUNT).map(create_finding).collect()
}

/// Lists the deploys and setting changes that are recorded only as rare log patterns.
fn list_logged_changes(logs: &LogSet, names: &ComponentNames) -> Vec<Change> {
    let rare_groups = logs.groups.iter().filter(|group| {
        group.pattern.count <= 2
            && group.pattern.time_span.is_some()
            && group.pattern.mentions_change()
    });
    let to_change = |group: &crate::logs::LogGroup| {
        let summary = group.get_full_message();
        // A line of a deploy log begins with the name of the deployed component.
        let is_deploy_log = !group.is_known_component
            && logs
                .groups
                .iter()
                .filter(|other| other.component == group.component)
                .all(|other| other.pattern.count <= 2);
        let component = names
            .find_mentions(&summary)
            .next()
            .or((!is_deploy_log).then_some(&*group.component))
            .map(str::to_owned);
        let time = group.pattern.time_span.map(|span| span.first);
        Change {
            kind: ChangeKind::Setting,
            time,
            component,
            commit: None,
            summary,
            files: Vec::new(),
            diff: String::new(),
            location: group.pattern.location,
        }
    };
    rare_groups.take(200).map(to_change).collect()
}

fn is_same_commit(left: &Change, right: &Change) -> bool {
    left.commit
        .as_ref()
        .zip(right.commit.as_ref())
        .is_some_and(|(left, right)| left.starts_with(&**right) || right.starts_with(&**left))
}

impl Failure<'_> {
    /// Whether `change` has no time, or a time of at most `max_change_second`.
    fn is_before_onset(&self, change: &Change) -> bool {
        change
            .time
            .zip(self.max_change_second)
            .is_none_or(|(time, max_change_second)| time.as_seconds() <= max_change_second)
    }

    fn create_candidate<'c>(
        &self,
        change: &'c Change,
        changes: &'c [Change],
        names: &ComponentNames,
    ) -> Option<Candidate<'c>> {
        let targets_component = |change: &Change| {
            change.component.as_deref().is_some_and(|name| names.normalize(name) == self.component)
        };
        let is_covered_by_commit = change.kind == ChangeKind::Deploy
            && changes
                .iter()
                .any(|other| other.kind == ChangeKind::Commit && is_same_commit(other, change));
        let has_no_runtime_effect =
            !change.files.is_empty() && !change.files.iter().any(|path| affects_runtime(path));
        if !self.is_before_onset(change) || is_covered_by_commit || has_no_runtime_effect {
            return None;
        }
        let described_terms = list_terms(&format!("{} {}", change.summary, change.files.join(" ")));
        if change.kind != ChangeKind::Commit {
            let changes_value =
                blackboard_sources::static_regex!(r"\d ?(?:->|→|to) ?\d").is_match(&change.summary);
            let risk = if changes_value {
                0.45 + Diff::parse(&format!("+{}", change.summary)).estimate_risk(&self.categories)
            } else {
                0.0
            };
            return targets_component(change).then(|| Candidate {
                change,
                deploy: None,
                impact_likelihood: 0.9,
                risk,
                term_weights: described_terms.into_iter().map(|term| (term, 1.0)).collect(),
            });
        }
        let deploys = changes.iter().filter(|other| other.kind == ChangeKind::Deploy);
        let commit_deploy = deploys
            .clone()
            .filter(|deploy| is_same_commit(deploy, change))
            .min_by_key(|deploy| (!targets_component(deploy), deploy.time));
        // A deploy also contains every earlier commit to its component's code.
        let later_deploy = deploys
            .clone()
            .filter(|deploy| {
                targets_component(deploy)
                    && self.is_before_onset(deploy)
                    && deploy.time >= change.time
            })
            .min_by_key(|deploy| deploy.time);
        let path_terms = list_terms(&change.files.join(" "));
        let is_in_component =
            !self.component_terms.is_disjoint(&path_terms) || targets_component(change);
        let is_undeployed = deploys.clone().next().is_some() && later_deploy.is_none();
        let diff = Diff::parse(&change.diff);
        let adds_observed_code = self.code.iter().any(|code| diff.adds_code(code));
        let impact_likelihood = match commit_deploy {
            Some(deploy) if !self.is_before_onset(deploy) => return None,
            _ if adds_observed_code => 1.0,
            Some(deploy) if targets_component(deploy) => 1.0,
            Some(_) => 0.3,
            None if is_undeployed => 0.2,
            None if is_in_component => 1.0,
            None if change.files.iter().any(|path| names.find_mentions(path).next().is_some()) => {
                0.3
            }
            None if later_deploy.is_some() => 0.8,
            None => 0.45,
        };
        let term_weights = described_terms
            .into_iter()
            .map(|term| (term, DESCRIPTION_WEIGHT))
            .chain(diff.compute_term_weights())
            .collect();
        Some(Candidate {
            change,
            deploy: commit_deploy.or(later_deploy),
            impact_likelihood,
            risk: diff.estimate_risk(&self.categories).max(if adds_observed_code {
                0.6
            } else {
                -1.0
            }),
            term_weights,
        })
    }

    fn describe_candidate(
        &self,
        Candidate { change, deploy, .. }: &Candidate<'_>,
        confidence: f64,
    ) -> Finding {
        let (component, summary) = (self.component, abbreviate_message(&change.summary, 120));
        let time: Option<Timestamp> = deploy.and_then(|deploy| deploy.time).or(change.time);
        let time_suffix = time.map_or_default(|time| format!(" at {}", format_time(time)));
        let hash = change.commit.as_deref().map_or("", |hash| &hash[..hash.floor_char_boundary(7)]);
        let (statement, event) = match change.kind {
            ChangeKind::Commit => {
                let files =
                    change.files.first().map_or_default(|path| format!(", which changes {path},"));
                let action = if deploy.is_some() { "deployed" } else { "made" };
                (
                    format!("Commit {hash} \"{summary}\"{files} was {action}{time_suffix}."),
                    format!("commit {hash} {action}: {}", abbreviate_message(&summary, 60)),
                )
            }
            ChangeKind::Deploy => (
                format!(
                    "{component} was deployed{time_suffix}: {}.",
                    abbreviate_message(&format!("{summary} {hash}"), 140)
                ),
                format!("{component} deployed: {summary}"),
            ),
            ChangeKind::Setting => (
                format!("{component} was changed{time_suffix}: \"{summary}\"."),
                abbreviate_message(&summary, 90),
            ),
        };
        let quotes: [Option<Location>; 2] =
            [Some(change.location), deploy.map(|deploy| deploy.location)];
        Finding::new(
            Analyzer::Changes,
            "changes against the onset and the failure",
            component,
            statement,
        )
        .with_classification(Role::Change, Category::Other, confidence)
        .with_quotes(quotes.into_iter().flatten())
        .with_timeline_event(time, event)
    }
}
