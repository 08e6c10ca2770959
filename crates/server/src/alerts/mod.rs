//! Receives Alertmanager's webhook, and posts each diagnosis to the user's webhook.

mod notifier;
mod slack;

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use blackboard::service::{AlertGroup, AlertPolicy, Service, ServiceError};
use serde::Deserialize;
use serde_json::json;

pub use self::notifier::{Notifier, NotifyFormat};
use crate::http::extract::{ApiError, JsonBody, QueryParameters};

/// The budget for alerts, and where their diagnoses go.
#[derive(Clone)]
pub struct AlertConfig {
    /// The maximum tokens of the diagnoses that start within an hour.
    pub hourly_tokens: u64,
    /// Their maximum cost, in US dollars.
    pub hourly_cost: Option<f64>,
    /// The webhook that receives each result.
    pub notifier: Option<Notifier>,
}

#[derive(Deserialize)]
pub(crate) struct AlertQuery {
    team: Option<String>,
}

pub(crate) async fn receive_alerts(
    State(service): State<Service>,
    Extension(config): Extension<AlertConfig>,
    QueryParameters(query): QueryParameters<AlertQuery>,
    JsonBody(group): JsonBody<AlertGroup>,
) -> Result<Response, ApiError> {
    let AlertConfig { hourly_tokens, hourly_cost, notifier } = config;
    let policy = AlertPolicy { hourly_tokens, hourly_cost, tracks_delivery: notifier.is_some() };
    // In a task, so that the result is delivered even if Alertmanager stops waiting.
    let task = tokio::spawn(async move {
        let accepted = service.diagnose_alerts(group, query.team.as_deref(), policy).await?;
        if let Some((notifier, accepted)) = notifier.zip(accepted.as_ref())
            && !accepted.reused
        {
            notifier.spawn_delivery(service, accepted.run.clone());
        }
        Ok(accepted)
    });
    match task.await.map_err(|error| ApiError::new(503, error))? {
        Ok(Some(accepted)) => Ok((StatusCode::ACCEPTED, Json(accepted)).into_response()),
        Ok(None) => Ok(Json(json!({})).into_response()),
        Err(error @ (ServiceError::Invalid(_) | ServiceError::Unknown(_))) => Err(error.into()),
        // Alertmanager retries only after a 5xx status.
        Err(error) => {
            tracing::warn!(%error, "an alert was not diagnosed");
            Err(ApiError::new(503, error))
        }
    }
}
