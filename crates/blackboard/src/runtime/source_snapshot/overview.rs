//! Builds the overview of a snapshot's sources.

use std::path::PathBuf;

use blackboard_analyzers::{Analysis, Role};
use blackboard_core::BadInput;
use blackboard_models::estimate_token_upper_bound;
use blackboard_sources::{Error, Highlights, Options, SourceKind, View};

use super::{SourceSnapshot, convert_source_error};
use crate::runs::source_ref::SourceScope;
use crate::task::run_blocking;

/// The token limit of a specialist's source overview.
pub const OVERVIEW_TOKENS: u64 = 2000;
const MAX_LEAD_FINDING_COUNT: usize = 5;
/// Documents of more bytes than this for each token of the overview cannot be shown whole.
const BYTES_PER_TOKEN: u64 = 3;

#[derive(Clone, Copy)]
pub(crate) struct OverviewRequest<'a> {
    /// The text by which the passages of long documents are ranked.
    pub question: Option<&'a str>,
    /// False if the findings are already on the board.
    pub includes_findings: bool,
    pub tokens: u64,
}

/// Returns the overview of `paths` that a specialist receives, limited to `tokens`, and warnings
/// about skipped or masked content.
pub async fn build_overview(
    paths: &[PathBuf],
    tokens: u64,
    options: Options,
    scope: &SourceScope,
) -> Result<(String, Vec<String>), BadInput> {
    let snapshot = SourceSnapshot::load_paths(paths, options, scope).await?;
    let build_overview = move || {
        snapshot.prepare_for_overview();
        let (view, analysis) = (&snapshot.shared_view, snapshot.analyze(&snapshot.shared_view)?);
        let request = OverviewRequest { question: None, includes_findings: true, tokens };
        let overview = snapshot.format_overview(view, &analysis, request)?;
        Ok((overview, snapshot.list_warnings(view, Some(&analysis))?))
    };
    run_blocking(build_overview).await.map_err(convert_source_error)
}

impl SourceSnapshot {
    pub fn format_overview(
        &self,
        view: &View,
        analysis: &Analysis,
        request: OverviewRequest<'_>,
    ) -> Result<String, Error> {
        let mut findings: Vec<_> = analysis
            .findings
            .iter()
            .filter(|finding| finding.signal.role != Role::Context && finding.confidence >= 0.3)
            .collect();
        findings.sort_by(|left, right| right.confidence.total_cmp(&left.confidence));
        let statements = findings
            .iter()
            .filter(|_| request.includes_findings)
            .take(MAX_LEAD_FINDING_COUNT)
            .map(|finding| finding.statement.clone());
        let quotes = findings.iter().flat_map(|finding| &finding.quotes);
        let highlights = Highlights {
            findings: statements.collect(),
            locations: quotes.chain(&analysis.build_log_lines).copied().collect(),
            warnings: self.list_warnings(view, Some(analysis))?,
        };
        let passages = format_ranked_passages(view, request)?;
        let tokens = request.tokens.saturating_sub(estimate_token_upper_bound(&passages));
        Ok(passages + &view.format_overview(&highlights, tokens, estimate_token_upper_bound)?)
    }
}

/// Formats the passages that best match the question, if the documents are too long to show whole.
/// They get three quarters of the documents' share of the overview.
fn format_ranked_passages(view: &View, request: OverviewRequest<'_>) -> Result<String, Error> {
    let sources = view.get_sources();
    let documents = sources.iter().filter(|source| source.get_kind() == SourceKind::Document);
    let byte_count: u64 = documents.clone().map(|source| source.get_byte_count()).sum();
    let Some(question) = request.question.filter(|_| byte_count > request.tokens * BYTES_PER_TOKEN)
    else {
        return Ok(String::new());
    };
    let max_tokens = request.tokens * 3 / 4 * documents.count() as u64 / sources.len() as u64;
    let (mut output, mut tokens) = (String::new(), 0);
    for passage in view.rank_passages(question)?.0 {
        tokens += estimate_token_upper_bound(&passage);
        if tokens > max_tokens {
            break;
        }
        output += &passage;
    }
    Ok(match output.is_empty() {
        true => output,
        false => format!("The passages that best match the problem:\n{output}\n"),
    })
}
