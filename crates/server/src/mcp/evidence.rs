//! The MCP tools that query the served sources. None of them calls a model.

use std::fmt::Write;

use blackboard::service::{QuoteClaim, Service, SourceSelection};
use blackboard::{OVERVIEW_TOKENS, Search};
use rmcp::model::Tool;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::runs::build_outcome_properties;
use super::{ToolOutput, create_tool};
use crate::http::openai::format_answer_with_quotes;

const MAX_OVERVIEW_TOKENS: u64 = 50_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct OverviewArguments {
    /// Ranks the passages of long documents.
    question: Option<String>,
    /// The size of the overview, from 200 to 50,000; 2,000 by default.
    tokens: Option<u64>,
    #[serde(flatten)]
    selection: SourceSelection,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SearchArguments {
    /// A regular expression without look-around, case-sensitive only if it has a capital letter.
    pattern: String,
    /// The name of the one source to search.
    source: Option<String>,
    /// The number of lines to show on each side of a match, up to 10.
    context: Option<u64>,
    /// The number of results to omit, to continue a result that was cut.
    skip: Option<usize>,
    #[serde(flatten)]
    selection: SourceSelection,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct SqlArguments {
    /// One SQLite SELECT.
    query: String,
    #[serde(flatten)]
    selection: SourceSelection,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct VerifyArguments {
    /// The quotes to find.
    quotes: Vec<QuoteClaim>,
    /// An answer whose numbers, times and identifiers are traced to the quotes.
    answer: Option<String>,
    #[serde(flatten)]
    selection: SourceSelection,
}

pub(super) fn list_tools() -> [Tool; 5] {
    let text = || json!({"text": {"type": "string"}});
    let strings = json!({"type": "array", "items": {"type": "string"}});
    [
        create_tool::<SourceSelection>(
            "diagnose_sources",
            "Finds the cause of an incident or a failed build in logs, metrics, traces, cluster state \
             and changes. Gives ranked hypotheses with quoted lines, in about a second. Start here.",
            true,
            build_outcome_properties(),
        ),
        create_tool::<OverviewArguments>(
            "get_overview",
            "Summarizes the sources: findings, log patterns with exact counts, and SQL tables with their columns.",
            true,
            text(),
        ),
        create_tool::<SearchArguments>(
            "search_sources",
            "Finds lines by regular expression, also in archives. Near-identical log lines are shown once, with a count.",
            true,
            text(),
        ),
        create_tool::<SqlArguments>(
            "query_sql",
            "Runs a read-only SQLite query. Each CSV, JSON Lines file and log is a table; `get_overview` names them.",
            true,
            text(),
        ),
        create_tool::<VerifyArguments>(
            "verify_quotes",
            "Checks that quotes are in the sources, and lists the terms of an answer that they do not contain.",
            true,
            json!({"found": {"type": "array"}, "errors": strings, "unverified": strings}),
        ),
    ]
}

fn wrap_text(text: String) -> ToolOutput {
    let data = json!({"text": text});
    Ok((text, data))
}

pub(super) async fn diagnose_sources(service: &Service, selection: SourceSelection) -> ToolOutput {
    let outcome = service.open_evidence_tools(&selection)?.diagnose_sources().await?;
    let mut text = format_answer_with_quotes(&outcome) + "\n";
    for hypothesis in &outcome.hypotheses {
        let blackboard::Hypothesis { component, confidence, cause, .. } = hypothesis;
        write!(text, "\nHypothesis ({confidence:.2}) {component}: {cause}")?;
    }
    outcome.warnings.iter().try_for_each(|warning| write!(text, "\nWarning: {warning}"))?;
    Ok((format!("{text}\n\nRun {}", outcome.run), json!(outcome)))
}

pub(super) async fn get_overview(service: &Service, arguments: OverviewArguments) -> ToolOutput {
    let tokens = arguments.tokens.unwrap_or(OVERVIEW_TOKENS).clamp(200, MAX_OVERVIEW_TOKENS);
    let tools = service.open_evidence_tools(&arguments.selection)?;
    wrap_text(tools.get_overview(tokens, arguments.question).await?)
}

pub(super) async fn search_sources(service: &Service, arguments: SearchArguments) -> ToolOutput {
    let SearchArguments { pattern, source, context, skip, selection } = arguments;
    let (context, skip_count) = (context.unwrap_or(0), skip.unwrap_or(0));
    let search = Search { pattern, source, context, skip_count, ..Search::default() };
    wrap_text(service.open_evidence_tools(&selection)?.search_sources(search).await?)
}

pub(super) async fn query_sql(service: &Service, arguments: SqlArguments) -> ToolOutput {
    wrap_text(service.open_evidence_tools(&arguments.selection)?.query_sql(arguments.query).await?)
}

pub(super) async fn verify_quotes(service: &Service, arguments: VerifyArguments) -> ToolOutput {
    let tools = service.open_evidence_tools(&arguments.selection)?;
    let report = json!(tools.verify_quotes(arguments.quotes, arguments.answer).await?);
    Ok((report.to_string(), report))
}
