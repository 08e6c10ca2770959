//! Past incidents with known causes, and how a diagnosis is scored against them.

use std::path::Path;

use blackboard_core::{BadInput, Outcome};
use blackboard_sources::{parse_time_argument, static_regex};
use regex::{Regex, RegexBuilder};
use serde::Serialize;
use serde_json::Value;

use crate::rows::Row;
use crate::runs::source_ref::SourceScope;

/// The ground truth of an incident.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct KnownCause {
    /// The faulty component; `None` if the data is healthy.
    pub component: Option<String>,
    /// A case-insensitive pattern that a correct explanation matches.
    pub cause_pattern: Option<Regex>,
    /// The hash of the causal commit, or a prefix of it.
    pub commit: Option<String>,
    /// Whether the row has a `commit` field, even a null one.
    pub states_commit: bool,
    /// The incident's onset and baselines.
    pub scope: SourceScope,
}

impl PartialEq for KnownCause {
    fn eq(&self, other: &Self) -> bool {
        let [own_pattern, other_pattern] =
            [self, other].map(|cause| cause.cause_pattern.as_ref().map(Regex::as_str));
        (&self.component, own_pattern, &self.commit, &self.scope)
            == (&other.component, other_pattern, &other.commit, &other.scope)
    }
}

/// How a diagnosis ranks the known cause, whether or not it ended solved.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DiagnosisScore {
    /// The 1-based rank of the expected component among the candidates.
    pub component_rank: Option<usize>,
    /// Whether the first candidate has the expected component and a correct explanation.
    pub is_cause_right: bool,
    /// Whether the case has a causal commit.
    pub has_commit: bool,
    /// The 1-based rank of the candidate that names the causal commit.
    pub commit_rank: Option<usize>,
}

impl KnownCause {
    /// Parses `row` if it has a `component` field. Paths are resolved against `directory`.
    pub(super) fn take_from_row(row: &mut Row, directory: &Path) -> Result<Option<Self>, BadInput> {
        let Some(component) = row.take_value("component") else { return Ok(None) };
        let to_text = |value: Value| {
            value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let create_error = |key: &str, error: &dyn std::error::Error| {
            BadInput::new(format!("invalid `{key}`: {error}"), "correct or remove the field")
        };
        let cause_pattern = row
            .take_value("cause_pattern")
            .and_then(to_text)
            .map(|pattern| RegexBuilder::new(&pattern).case_insensitive(true).build());
        let onset = row.take_value("onset").and_then(|onset| {
            onset.as_i64().map(Ok).or_else(|| to_text(onset).map(|text| parse_time_argument(&text)))
        });
        let baselines = row
            .take_value("baseline")
            .and_then(super::formats::parse_string_list)
            .unwrap_or_default();
        let commit = row.take_value("commit");
        Ok(Some(Self {
            component: to_text(component),
            cause_pattern: cause_pattern
                .transpose()
                .map_err(|error| create_error("cause_pattern", &error))?,
            states_commit: commit.is_some(),
            commit: commit.and_then(to_text),
            scope: SourceScope {
                onset: onset.transpose().map_err(|error| create_error("onset", &error))?,
                baselines: baselines.iter().map(|path| directory.join(path)).collect(),
                excluded_globs: Vec::new(),
            },
        }))
    }

    pub(super) fn score_outcome(&self, outcome: &Outcome) -> DiagnosisScore {
        let expected = self.component.as_deref().unwrap_or("");
        let names_component = |text: &str| {
            text.split(|character: char| !character.is_alphanumeric() && !"-_".contains(character))
                .any(|word| word.eq_ignore_ascii_case(expected))
        };
        // A model's solution is free text, and ranks before the analyzers' hypotheses.
        let solution = outcome
            .solution
            .as_deref()
            .filter(|_| outcome.usage.calls > 0)
            .map(|solution| (names_component(solution), solution));
        let hypotheses = outcome.hypotheses.iter().map(|hypothesis| {
            (hypothesis.component.eq_ignore_ascii_case(expected), &*hypothesis.cause)
        });
        let candidates: Vec<_> = solution.into_iter().chain(hypotheses).collect();
        let is_causal_commit = |hash: &str| {
            self.commit
                .as_ref()
                .is_some_and(|commit| commit.starts_with(hash) || hash.starts_with(&**commit))
        };
        let list_commits = |cause: &str| -> Vec<String> {
            let ranges =
                static_regex!(r"(?i)\bcommit `?([0-9a-f]{7,40})\b").find_group_ranges(cause);
            ranges.map(|range| cause[range].to_lowercase()).collect()
        };
        let is_explanation_correct = |cause: &str| {
            let names_wrong_commit = self.states_commit
                && !list_commits(cause).iter().all(|hash| is_causal_commit(hash));
            !names_wrong_commit
                && self.cause_pattern.as_ref().is_none_or(|pattern| pattern.is_match(cause))
        };
        let find_rank = |is_match: &dyn Fn(&(bool, &str)) -> bool| {
            candidates.iter().position(is_match).map(|index| index + 1)
        };
        DiagnosisScore {
            component_rank: find_rank(&|(is_component, _)| *is_component),
            is_cause_right: candidates.first().is_some_and(|(is_component, cause)| {
                *is_component && is_explanation_correct(cause)
            }),
            has_commit: self.commit.is_some(),
            commit_rank: find_rank(&|(_, cause)| {
                self.commit
                    .as_ref()
                    .is_some_and(|commit| cause.contains(&commit[..commit.floor_char_boundary(7)]))
            }),
        }
    }
}
