//! The MCP tools that start and read runs.

use std::pin::pin;

use blackboard::service::{Accepted, CreateRunRequest, Service, ServiceError};
use blackboard::{Event, Outcome, Record};
use futures::TryStreamExt;
use rmcp::model::{ProgressNotificationParam, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, ToolOutput, create_tool};
use crate::http::openai::format_answer_with_quotes;
use crate::report::markdown::render_markdown_report;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AskArguments {
    /// The run's id, a unique prefix of that, or `last`.
    run: String,
    /// A further question, or the reply if the run stopped for input.
    question: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadRunArguments {
    /// The run's id, a unique prefix of that, or `last`.
    run: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListRunsArguments {
    /// How many to list; 20 by default.
    limit: Option<u16>,
}

/// Returns the schemas of the main fields of an outcome.
pub(super) fn build_outcome_properties() -> Value {
    json!({
        "run": {"type": "string"},
        "status": {"type": "string"},
        "solution": {"type": ["string", "null"]},
        "grounded": {"type": "boolean"},
        "unverified": {"type": "array", "items": {"type": "string"}},
    })
}

pub(super) fn list_tools(service: &Service) -> [Tool; 4] {
    let solve_description = format!(
        "Has a team of specialists investigate a problem, and gives a solution with checked \
         quotes, or says that it is unsolved. It may take minutes. The teams: {}",
        json!(service.get_served_teams())
    );
    let ask_description = "Follows up on a run that `solve` started, with its findings as context.";
    let mut history_properties = build_outcome_properties();
    history_properties["report"] =
        json!({"type": "string", "description": "The history, as Markdown."});
    let runs_properties = json!({"runs": {"type": "array", "items": {"type": "object"}}});
    [
        create_tool::<CreateRunRequest>(
            "solve",
            &solve_description,
            false,
            build_outcome_properties(),
        ),
        create_tool::<AskArguments>("ask", ask_description, false, build_outcome_properties()),
        create_tool::<ListRunsArguments>(
            "list_runs",
            "Lists the stored runs, newest first.",
            true,
            runs_properties,
        ),
        create_tool::<ReadRunArguments>(
            "read_run",
            "Gives a run's outcome, and all that happened in it.",
            true,
            history_properties,
        ),
    ]
}

pub(super) async fn solve_problem(
    service: &Service,
    request: CreateRunRequest,
    context: &Context,
) -> ToolOutput {
    wait_for_answer(service, service.start(request, None).await?, context).await
}

pub(super) async fn ask_question(
    service: &Service,
    arguments: AskArguments,
    context: &Context,
) -> ToolOutput {
    wait_for_answer(service, service.ask(&arguments.run, arguments.question, None).await?, context)
        .await
}

async fn wait_for_answer(service: &Service, accepted: Accepted, context: &Context) -> ToolOutput {
    match context.ct.run_until_cancelled(report_progress(service, &accepted, context)).await {
        Some(progress_result) => progress_result?,
        None => service.cancel(&accepted.run.0).await?,
    }
    match service.wait_for_outcome(&accepted).await? {
        Outcome { run, error: Some(error), .. } => {
            Err(format!("run {run} was interrupted: {error}").into())
        }
        outcome => Ok((
            format!("{}\n\nRun {}", format_answer_with_quotes(&outcome), outcome.run),
            json!(outcome),
        )),
    }
}

async fn report_progress(
    service: &Service,
    accepted: &Accepted,
    context: &Context,
) -> Result<(), ServiceError> {
    let mut records = pin!(service.get_store().subscribe_to_records(accepted.run.clone(), 0));
    while let Some((number, json)) = records.try_next().await? {
        if let Some(token) = context.meta.get_progress_token()
            && let Ok(Record { round, event: Event::Called { actor, .. }, .. }) =
                serde_json::from_str(&json)
        {
            let progress = ProgressNotificationParam::new(token, number.into());
            let progress = progress.with_message(format!("Round {round}: calling {actor}"));
            let _ = context.peer.notify_progress(progress).await;
        }
    }
    Ok(())
}

pub(super) async fn list_runs(service: &Service, arguments: ListRunsArguments) -> ToolOutput {
    let limit = arguments.limit.unwrap_or(20).into();
    let runs = json!({"runs": service.get_store().list_runs(limit).await?});
    Ok((runs.to_string(), runs))
}

pub(super) async fn read_run(service: &Service, arguments: ReadRunArguments) -> ToolOutput {
    let ledger = service.load_ledger(&arguments.run).await?;
    // Some clients show the model only the structured content.
    let report = render_markdown_report(&ledger, false);
    let mut data = json!(ledger.build_outcome());
    data["report"] = report.as_str().into();
    Ok((report, data))
}
