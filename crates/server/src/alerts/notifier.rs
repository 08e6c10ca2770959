//! Posts the result of a run to a webhook, at least once.

use std::time::Duration;

use blackboard::service::{Accepted, Service, ServiceError};
use blackboard::{BadInput, Outcome, RunId, Status};
use reqwest::{Client, StatusCode, Url};
use serde_json::{Value, json};

use super::slack::build_slack_message;
use crate::view::redact_urls;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_RETRY_DELAY: Duration = Duration::from_mins(5);
/// With delays that double from one second, the attempts span about an hour.
const MAX_ATTEMPT_COUNT: u32 = 20;

/// The body that a webhook receives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NotifyFormat {
    /// The outcome, with the problem.
    Json,
    /// A message for a Slack incoming webhook.
    Slack,
}

/// A webhook. Its URL is a credential, so no message includes it.
#[derive(Clone)]
pub struct Notifier {
    url: Url,
    format: NotifyFormat,
    client: Client,
}

impl Notifier {
    /// Creates a notifier. `format` defaults to Slack's for its host, and to JSON for any other.
    pub fn new(url: &str, format: Option<NotifyFormat>) -> Result<Self, BadInput> {
        let help = "pass an http:// or https:// URL";
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| BadInput::new("the webhook's URL is invalid", help))?;
        let is_slack = matches!(url.host_str(), Some("hooks.slack.com" | "hooks.slack-gov.com"));
        let format =
            format.unwrap_or(if is_slack { NotifyFormat::Slack } else { NotifyFormat::Json });
        let client = blackboard_models::get_http_client(&url);
        Ok(Self {
            url,
            format,
            client: client.map_err(|error| BadInput::new(error.to_string(), help))?,
        })
    }

    /// Delivers the results that an earlier process did not.
    pub(crate) async fn resume_deliveries(&self, service: &Service) -> Result<(), ServiceError> {
        for run in service.list_undelivered_runs().await? {
            self.clone().spawn_delivery(service.clone(), run);
        }
        Ok(())
    }

    pub(crate) fn spawn_delivery(self, service: Service, run: RunId) {
        tokio::spawn(async move {
            if let Err(error) = self.deliver_result(&service, &run).await {
                tracing::warn!(%run, error, "the result is not delivered; the next start tries again");
            }
        });
    }

    async fn deliver_result(
        &self,
        service: &Service,
        run: &RunId,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut outcome =
            service.wait_for_outcome(&Accepted { run: run.clone(), reused: false }).await?;
        if let Outcome { status: Status::Interrupted, error: None, .. } = outcome {
            return Err("the run has not ended".into());
        }
        let ledger = service.load_ledger(&run.0).await?;
        let body = match self.format {
            NotifyFormat::Slack => build_slack_message(&ledger),
            NotifyFormat::Json => {
                let reasons = outcome.failed_turns.iter_mut().map(|turn| &mut turn.reason);
                reasons.chain(&mut outcome.error).for_each(|error| *error = redact_urls(error));
                json!({"problem": ledger.get_problem(), "outcome": outcome})
            }
        };
        self.post_with_retries(&body).await?;
        Ok(service.mark_delivered(run).await?)
    }

    async fn post_with_retries(&self, body: &Value) -> Result<(), String> {
        let mut attempt = 0;
        loop {
            let (error, is_transient) = match self
                .client
                .post(self.url.clone())
                .json(body)
                .timeout(REQUEST_TIMEOUT)
                .send()
                .await
            {
                Ok(response) if response.status().is_success() => return Ok(()),
                Ok(response) => {
                    let status = response.status();
                    let is_busy = matches!(
                        status,
                        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS
                    );
                    (format!("the webhook returned {status}"), is_busy || status.is_server_error())
                }
                Err(error) => {
                    (format!("the webhook is unreachable: {}", error.without_url()), true)
                }
            };
            if !is_transient || attempt + 1 == MAX_ATTEMPT_COUNT {
                return Err(error);
            }
            tracing::warn!(error, "a notification failed, and is retried");
            tokio::time::sleep(Duration::from_secs(1 << attempt).min(MAX_RETRY_DELAY)).await;
            attempt += 1;
        }
    }
}
