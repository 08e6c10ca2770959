//! The `/v1/runs` routes.

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use blackboard::service::{
    Accepted, CreateRunRequest, RunLimits, ServedTeam, Service, ServiceError,
};
use blackboard::{CitationStatus, EntryId, Fork, Outcome, PageQuery, Status, Summary, UserCommand};
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::auth::{Access, generate_token};
use super::extract::{ApiError, IdempotencyKey, JsonBody, PathParameter, QueryParameters};
use crate::report::html;
use crate::report::markdown::render_markdown_report;
use crate::view::run::build_run_view;

pub const MAX_PAGE_SIZE: u32 = 1000;

type JsonResult<T> = Result<Json<T>, ApiError>;
type ServiceState = State<Service>;

pub fn build_accepted_response(accepted: Accepted) -> Response {
    let location_header = [(header::LOCATION, format!("/v1/runs/{}", accepted.run))];
    (StatusCode::ACCEPTED, location_header, Json(accepted)).into_response()
}

fn build_empty_response() -> Response {
    (StatusCode::ACCEPTED, Json(json!({}))).into_response()
}

pub async fn list_teams(State(service): ServiceState) -> Json<Vec<ServedTeam>> {
    Json(service.get_served_teams().to_vec())
}

pub async fn start_run(
    State(service): ServiceState,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(request): JsonBody<CreateRunRequest>,
) -> Result<Response, ApiError> {
    Ok(build_accepted_response(service.start(request, key.as_deref()).await?))
}

#[derive(Deserialize)]
pub struct ListRunsQuery {
    limit: Option<u32>,
    before: Option<String>,
    #[serde(default)]
    search: String,
    status: Option<Status>,
}

pub async fn list_runs(
    State(service): ServiceState,
    QueryParameters(query): QueryParameters<ListRunsQuery>,
) -> JsonResult<Vec<Summary>> {
    let (limit, store) = (query.limit.unwrap_or(100), service.get_store());
    if limit > MAX_PAGE_SIZE {
        return Err(ApiError::new(
            400,
            format!("`limit` {limit} exceeds {MAX_PAGE_SIZE}; paginate with `before`"),
        ));
    }
    let before = match query.before {
        Some(before) => Some(service.resolve_run_id(&before).await?),
        None => None,
    };
    let page = PageQuery { limit, before, search: query.search, status: query.status };
    Ok(Json(store.search_runs(page).await.map_err(ServiceError::from)?))
}

#[derive(Deserialize)]
pub struct OutcomeQuery {
    round: Option<u32>,
}

pub async fn get_outcome(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
    QueryParameters(query): QueryParameters<OutcomeQuery>,
) -> JsonResult<Outcome> {
    let ledger = service.load_ledger(&run).await?;
    let outcome = ledger.build_outcome_after(query.round.unwrap_or(ledger.get_summary().rounds));
    Ok(Json(outcome.map_err(ServiceError::Unknown)?))
}

pub async fn stream_events(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let last_event_id =
        headers.get("last-event-id").map(|id| id.to_str().ok().and_then(|id| id.parse().ok()));
    let last_event_id = last_event_id
        .unwrap_or(Some(0))
        .ok_or_else(|| ApiError::new(400, "`Last-Event-ID` is not a number"))?;
    let records = service
        .get_store()
        .subscribe_to_records(service.resolve_run_id(&run).await?, last_event_id);
    let events =
        records.map_ok(|(number, json)| Event::default().id(number.to_string()).data(json));
    // Disable response buffering in proxies such as nginx.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::new()))
        .into_response())
}

#[derive(Deserialize)]
pub struct ViewQuery {
    round: Option<u32>,
    /// The number of records that the page has.
    #[serde(default)]
    after: usize,
    /// The version of the page's view. If it is current, the response is `null`.
    version: Option<String>,
}

pub async fn get_view(
    State(service): ServiceState,
    Extension(access): Extension<Access>,
    PathParameter(run): PathParameter,
    QueryParameters(query): QueryParameters<ViewQuery>,
) -> JsonResult<Value> {
    let run = service.resolve_run_id(&run).await?;
    let is_shared = service.is_shared(&run).await?;
    let format_version = |summary: &Summary| {
        format!(
            "{} {:?} {} {is_shared} {:?}",
            summary.head.hash,
            summary.status,
            summary.inbox.len(),
            query.round
        )
    };
    let summary = service.find_summary(&run).await.map_err(ServiceError::from)?;
    if summary.is_some_and(|summary| query.version == Some(format_version(&summary))) {
        return Ok(Json(Value::Null));
    }
    let ledger = service.load_ledger(&run.0).await?;
    let mut view =
        build_run_view(&ledger, query.round, query.after).map_err(ServiceError::Unknown)?;
    let team = service.find_owner(&ledger).ok().filter(|_| access == Access::Full);
    view["team"] = json!(team.map(|team| &team.name));
    view["is_shared"] = json!(is_shared);
    view["version"] = json!(format_version(ledger.get_summary()));
    Ok(Json(view))
}

pub async fn share_run(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
) -> JsonResult<Value> {
    let (run, token) = (service.resolve_run_id(&run).await?, generate_token());
    service.add_share_token(&run, &token).await?;
    Ok(Json(json!({"run": run, "token": token})))
}

pub async fn revoke_shares(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
) -> JsonResult<Value> {
    service.revoke_share_tokens(&service.resolve_run_id(&run).await?).await?;
    Ok(Json(json!({})))
}

pub async fn get_quotes(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
) -> JsonResult<Vec<CitationStatus>> {
    Ok(Json(service.check_citations(&run).await?))
}

#[derive(Deserialize)]
pub struct ReportQuery {
    format: Option<ReportFormat>,
    #[serde(default)]
    transcript: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum ReportFormat {
    Html,
    Markdown,
}

pub async fn get_report(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
    QueryParameters(query): QueryParameters<ReportQuery>,
) -> Result<Response, ApiError> {
    let ledger = service.load_ledger(&run).await?;
    let (media_type, text) = match query.format.unwrap_or(ReportFormat::Html) {
        ReportFormat::Html => {
            let quotes =
                if query.transcript { Some(service.check_citations(&run).await?) } else { None };
            (
                "text/html",
                html::render_html_report(&ledger, quotes.as_deref())
                    .map_err(ServiceError::Conflict)?,
            )
        }
        ReportFormat::Markdown => {
            ("text/markdown", render_markdown_report(&ledger, query.transcript))
        }
    };
    Ok(([(header::CONTENT_TYPE, format!("{media_type}; charset=utf-8"))], text).into_response())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hint {
    /// What the team should know. It goes on the board, by `user`.
    #[schemars(regex(pattern = r"[^\s\u0085]"))]
    hint: String,
}

pub async fn post_hint(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
    JsonBody(body): JsonBody<Hint>,
) -> Result<Response, ApiError> {
    service.post_command(&run, UserCommand::Hint(body.hint)).await?;
    Ok(build_empty_response())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Retraction {
    /// The entry to take off the board.
    entry: EntryId,
}

pub async fn retract_entry(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
    JsonBody(body): JsonBody<Retraction>,
) -> Result<Response, ApiError> {
    service.post_command(&run, UserCommand::Retract(body.entry)).await?;
    Ok(build_empty_response())
}

pub async fn cancel_run(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
) -> Result<Response, ApiError> {
    service.cancel(&run).await?;
    Ok(build_empty_response())
}

pub async fn resume_run(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
    JsonBody(limits): JsonBody<RunLimits>,
) -> Result<Response, ApiError> {
    Ok(build_accepted_response(service.resume(&run, limits).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// A further question, or the reply if the run stopped for input.
    #[schemars(regex(pattern = r"[^\s\u0085]"))]
    question: String,
}

pub async fn ask_run(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(body): JsonBody<Question>,
) -> Result<Response, ApiError> {
    Ok(build_accepted_response(service.ask(&run, body.question, key.as_deref()).await?))
}

pub async fn fork_run(
    State(service): ServiceState,
    PathParameter(run): PathParameter,
    IdempotencyKey(key): IdempotencyKey,
    JsonBody(fork): JsonBody<Fork>,
) -> Result<Response, ApiError> {
    Ok(build_accepted_response(service.fork(&run, fork, key.as_deref()).await?))
}
