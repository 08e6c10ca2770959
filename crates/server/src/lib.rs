//! The HTTP API, the web board, reports and the MCP server: thin layers on a
//! [`Service`](blackboard::service::Service) and its records.

mod alerts;
mod http;
pub mod mcp;
mod report;
pub mod view;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Extension, Json, Router, middleware};
use blackboard::service::Service;
use serde_json::json;
use tokio::net::TcpListener;

pub use self::alerts::{AlertConfig, Notifier, NotifyFormat};
pub use self::http::auth::AuthConfig;
use self::http::extract::ApiError;
pub use self::report::html::render_html_report;
pub use self::report::markdown::{render_markdown_report, render_markdown_summary};

/// Twice the maximum problem size, to allow for JSON escapes.
const MAX_BODY_BYTES: usize = 2 * blackboard::text::MAX_BYTES;

/// Serves HTTP requests on `listener` until the future is dropped.
pub async fn serve(
    listener: TcpListener,
    service: Service,
    guard: AuthConfig,
    alerts: AlertConfig,
) -> std::io::Result<()> {
    if let Some(notifier) = &alerts.notifier {
        notifier.resume_deliveries(&service).await.map_err(std::io::Error::other)?;
    }
    let openapi = Json(http::openapi::build_document(&service));
    let get_health = || async { Json(json!({"status": "ok"})) };
    let router = Router::new()
        .route("/", get(report::html::get_board_page))
        .route("/health", get(get_health))
        .route("/openapi.json", get(|| async { openapi }))
        .route("/v1/teams", get(http::runs::list_teams))
        .route("/v1/runs", get(http::runs::list_runs).post(http::runs::start_run))
        .route("/v1/runs/{run}", get(http::runs::get_outcome))
        .route("/v1/runs/{run}/events", get(http::runs::stream_events))
        .route("/v1/runs/{run}/view", get(http::runs::get_view))
        .route("/v1/runs/{run}/quotes", get(http::runs::get_quotes))
        .route("/v1/runs/{run}/report", get(http::runs::get_report))
        .route("/v1/runs/{run}/hints", post(http::runs::post_hint))
        .route("/v1/runs/{run}/retractions", post(http::runs::retract_entry))
        .route("/v1/runs/{run}/cancel", post(http::runs::cancel_run))
        .route("/v1/runs/{run}/resume", post(http::runs::resume_run))
        .route("/v1/runs/{run}/fork", post(http::runs::fork_run))
        .route("/v1/runs/{run}/ask", post(http::runs::ask_run))
        .route(
            "/v1/runs/{run}/shares",
            post(http::runs::share_run).delete(http::runs::revoke_shares),
        )
        .route(
            "/v1/diagnoses",
            post(http::uploads::start_diagnosis)
                .layer(DefaultBodyLimit::max(http::uploads::MAX_FORM_BYTES)),
        )
        .route("/v1/alerts", post(alerts::receive_alerts).layer(Extension(alerts)))
        .route("/v1/models", get(http::openai::list_models))
        .route("/v1/models/{model}", get(http::openai::get_model))
        .route("/v1/chat/completions", post(http::openai::create_chat_completion))
        .fallback(|| async { ApiError::new(404, "unknown path; see /openapi.json for the routes") })
        .method_not_allowed_fallback(|| async {
            ApiError::new(405, "method not allowed for this path")
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(
            (guard, service.clone()),
            http::auth::authorize_request,
        ))
        .with_state(service);
    axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), router).await
}
