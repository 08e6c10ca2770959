//! Sends user commands to an active run, and reads the citations of a run.

use std::path::Path;

use blackboard_core::{BadInput, Status, UserCommand};
use blackboard_store::Message;
use tokio_util::sync::CancellationToken;

use super::{Service, ServiceError};
use crate::runs::stored_run::Ledger;
use crate::runtime::verify::CitationStatus;

const MAX_HINT_BYTES: usize = 64 << 10;

pub(super) fn check_hint(hint: &str) -> Result<(), ServiceError> {
    if hint.trim().is_empty() || hint.len() > MAX_HINT_BYTES {
        let cause = format!("a hint is empty, or over the limit of {} KiB", MAX_HINT_BYTES >> 10);
        return Err(ServiceError::Invalid(BadInput::new(cause, "pass a short, non-empty hint")));
    }
    Ok(())
}

impl Service {
    /// Posts a hint or a retraction, which takes effect in the next round of `run`. After a
    /// cancellation or an error, it waits for the run to be resumed.
    pub async fn post_command(&self, run: &str, command: UserCommand) -> Result<(), ServiceError> {
        let ledger = self.load_ledger(run).await?;
        let team = &self.find_owner(&ledger)?.team;
        let validation = ledger.history.get_engine().build_command_event(command.clone());
        let command = match command {
            UserCommand::Hint(hint) => check_hint(&hint).map(|()| {
                UserCommand::Hint(crate::runtime::start::mask_user_text(team, hint, "").0)
            })?,
            retraction => validation.map(|_| retraction).map_err(ServiceError::Conflict)?,
        };
        self.post_message(&ledger, Message::Steer(command)).await
    }

    /// Cancels `run` and discards its current round. The run can be resumed.
    pub async fn cancel(&self, run: &str) -> Result<(), ServiceError> {
        let ledger = self.load_ledger(run).await?;
        self.find_owner(&ledger)?;
        self.post_message(&ledger, Message::Cancel).await?;
        if let Some(token) = self.active_runs.lock().get(&ledger.summary.run) {
            token.cancel();
        }
        Ok(())
    }

    /// Cancels every run of this process, and waits until the cancellations are recorded.
    pub async fn cancel_all(&self) {
        self.active_runs.lock().values().for_each(CancellationToken::cancel);
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Returns the citations of `run`, with context lines only for the sources of served teams.
    pub async fn check_citations(&self, run: &str) -> Result<Vec<CitationStatus>, ServiceError> {
        let paths =
            self.served_teams.iter().flat_map(|served_team| served_team.team.list_source_paths());
        let ledger = self.load_ledger(run).await?;
        let bundle = ledger.find_bundle();
        let roots: Vec<_> =
            paths.chain(&bundle).filter_map(|path| path.canonicalize().ok()).collect();
        let is_served_path = |path: &Path| {
            let canonical_path = path.canonicalize().unwrap_or_else(|_| path.into());
            roots.iter().any(|root| canonical_path.starts_with(root))
        };
        ledger.check_citations_within(is_served_path).await.map_err(ServiceError::Conflict)
    }

    async fn post_message(&self, ledger: &Ledger, message: Message) -> Result<(), ServiceError> {
        let is_running = ledger.summary.status == Status::Running;
        let awaits_resume = !is_running && message != Message::Cancel && ledger.accepts_commands();
        if (is_running || awaits_resume)
            && self.store.0.post_message(&ledger.summary.run, message, awaits_resume).await?
        {
            return Ok(());
        }
        let cause = if is_running || awaits_resume {
            "the run has ended, or too many hints are queued"
        } else {
            "the run is not running"
        };
        Err(ServiceError::Conflict(BadInput::new(cause, "resume it or fork it to continue")))
    }
}
