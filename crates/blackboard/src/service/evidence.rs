//! Lends the evidence tools to a caller's own agent, within the served sources and with no model.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use blackboard_core::{BadInput, Citation, ClaimBasis, Mode, Outcome};
use blackboard_sources::{Loader, Search, parse_time_argument};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Service, ServiceError};
use crate::experts::create_citation;
use crate::runtime::source_snapshot::cache::SourceCache;
use crate::runtime::source_snapshot::{OverviewRequest, SourceSnapshot, convert_source_error};
use crate::runtime::start::RunContext;
use crate::task::run_blocking;
use crate::team::Team;
use crate::text::DIAGNOSIS_PROBLEM;

/// The part of the served sources that a request reads.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SourceSelection {
    /// Files or directories inside the served paths, absolute or relative to one; all by default.
    pub paths: Vec<PathBuf>,
    /// Excludes records before this time, such as `2027-01-02 02:00` or `2h`.
    pub since: Option<String>,
    /// Excludes records after this time.
    pub until: Option<String>,
    /// When the incident began; detected by default.
    pub onset: Option<String>,
}

/// A quote that a caller attributes to a source.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct QuoteClaim {
    /// The source's name.
    pub source: String,
    /// A whole line, or at least 12 characters of one.
    pub quote: String,
    /// The line number, if known.
    pub line: Option<u64>,
}

/// The result of [`EvidenceTools::verify_quotes`].
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct QuoteReport {
    /// The quotes that were found, each with its whole line.
    pub found: Vec<Citation>,
    /// The reason for each quote that was not found.
    pub errors: Vec<String>,
    /// The numbers, times and identifiers of the answer that no found quote contains.
    pub unverified: Vec<String>,
    /// Whether the found quotes contain anything that the answer states; absent without an answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_supported: Option<bool>,
}

/// Queries over a selection of the served sources.
pub struct EvidenceTools {
    team: Team,
    source_cache: Arc<SourceCache>,
}

impl Service {
    /// Returns the evidence tools for `selection`, within the default team's shared sources.
    pub fn open_evidence_tools(
        &self,
        selection: &SourceSelection,
    ) -> Result<EvidenceTools, ServiceError> {
        let served_team = self.find_served_team(None)?;
        let team = select_sources(&served_team.team, selection).map_err(ServiceError::Invalid)?;
        Ok(EvidenceTools { team, source_cache: served_team.source_cache.clone() })
    }
}

/// Builds a team of the analyzers for the `selection` of the sources of `served`.
fn select_sources(served: &Team, selection: &SourceSelection) -> Result<Team, BadInput> {
    if served.sources.is_empty() {
        let error = BadInput::new("no sources are served", "start the server with `sources`");
        return Err(error.with_settings(&["sources"]));
    }
    let to_time_error =
        |error: blackboard_sources::Error| BadInput::new(error.to_string(), "correct the time");
    let onset = selection.onset.as_deref().map(parse_time_argument).transpose();
    let mut team = Team::analyzers();
    team.settings = served.settings;
    team.store = served.store.clone();
    team.scope = served.scope.clone();
    team.scope.onset = onset.map_err(to_time_error)?.or(served.scope.onset);
    team.sources = match &selection.paths[..] {
        [] => served.sources.clone(),
        paths => paths.iter().map(|path| resolve_inside(served, path)).collect::<Result<_, _>>()?,
    };
    team.relative_window = served.relative_window.clone();
    team.mode(Mode::Witness).narrow_window(selection.since.as_deref(), selection.until.as_deref())
}

/// Resolves `path` to a file or directory that loading the sources of `served` would read.
fn resolve_inside(served: &Team, path: &Path) -> Result<PathBuf, BadInput> {
    let loader = Loader::new(served.settings.reading, &served.scope.excluded_globs);
    let loader = loader.map_err(convert_source_error)?;
    let resolve_in = |root: PathBuf| {
        let directories = [Some(&*root), root.parent()].into_iter().flatten();
        let mut targets = directories.flat_map(|directory| directory.join(path).canonicalize());
        targets
            .find(|target| target.strip_prefix(&root).is_ok_and(|inner| !loader.is_skipped(inner)))
    };
    let mut roots = served.sources.iter().flat_map(|root| root.canonicalize());
    // One message for every reason, so that it does not reveal which files exist elsewhere.
    roots.find_map(resolve_in).ok_or_else(|| {
        let cause = format!("{} is not a readable path inside the served sources", path.display());
        BadInput::new(cause, "omit `paths` for an overview of all of them")
    })
}

impl EvidenceTools {
    /// Runs the analyzers, and stores the run.
    pub async fn diagnose_sources(&self) -> Result<Outcome, ServiceError> {
        let team = self.team.clone().for_diagnosis().map_err(ServiceError::Invalid)?;
        let context =
            RunContext { source_cache: Some(self.source_cache.clone()), ..RunContext::default() };
        Ok(context.solve(team, DIAGNOSIS_PROBLEM.to_owned()).await?)
    }

    /// Returns the overview in at most `tokens`, starting with the passages that match `question`.
    pub async fn get_overview(
        &self,
        tokens: u64,
        question: Option<String>,
    ) -> Result<String, ServiceError> {
        self.query_snapshot(move |snapshot| {
            let request =
                OverviewRequest { question: question.as_deref(), includes_findings: true, tokens };
            let view = &snapshot.shared_view;
            snapshot.prepare_for_overview();
            snapshot.format_overview(view, &*snapshot.analyze(view)?, request)
        })
        .await
    }

    /// Returns the lines that match `search`.
    pub async fn search_sources(&self, search: Search) -> Result<String, ServiceError> {
        self.query_snapshot(move |snapshot| snapshot.shared_view.search(&search)).await
    }

    /// Returns the rows of a SQL `SELECT`.
    pub async fn query_sql(&self, query: String) -> Result<String, ServiceError> {
        self.query_snapshot(move |snapshot| snapshot.shared_view.query_sql(&query)).await
    }

    /// Finds each of `quotes`, and traces the terms of `answer` to those that are found.
    pub async fn verify_quotes(
        &self,
        quotes: Vec<QuoteClaim>,
        answer: Option<String>,
    ) -> Result<QuoteReport, ServiceError> {
        self.query_snapshot(move |snapshot| {
            let mut report = QuoteReport::default();
            for (number, QuoteClaim { source, quote, line }) in (1..).zip(quotes) {
                match snapshot.shared_view.find_quote(&source, &quote, line) {
                    Ok(found) => report.found.push(create_citation(found)),
                    Err(error) => report.errors.push(format!("quote {number}: {error}")),
                }
            }
            let basis =
                ClaimBasis { citations: report.found.iter().collect(), ..ClaimBasis::default() };
            let Some(trace) = answer.map(|answer| basis.trace_claim(&answer)) else {
                return Ok(report);
            };
            Ok(QuoteReport {
                unverified: trace.unverified,
                is_supported: Some(trace.is_supported),
                ..report
            })
        })
        .await
    }

    async fn query_snapshot<T: Send + 'static>(
        &self,
        query: impl FnOnce(&SourceSnapshot) -> Result<T, blackboard_sources::Error> + Send + 'static,
    ) -> Result<T, ServiceError> {
        let snapshot = self.source_cache.get_or_load_snapshot(&self.team).await;
        let snapshot = snapshot.map_err(ServiceError::Invalid)?;
        let no_sources_error = || BadInput::new("no sources are selected", "omit `paths`");
        let snapshot = snapshot.ok_or_else(no_sources_error).map_err(ServiceError::Invalid)?;
        let to_error = |error: blackboard_sources::Error| {
            BadInput::new(error.to_string(), "correct the arguments")
        };
        run_blocking(move || query(&snapshot))
            .await
            .map_err(to_error)
            .map_err(ServiceError::Invalid)
    }
}
