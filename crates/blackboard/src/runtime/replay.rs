//! Replays a stored run by executing the engine on its recorded replies.

use blackboard_core::{History, Outcome, Record};
use serde::Serialize;

use super::host::RecordingHost;
use crate::hash::VERSION;
use crate::runs::stored_run::Ledger;

/// The first divergence between a replay and the stored records.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("the replay differs in round {round}: {what}")]
pub struct Difference {
    /// The round in which the replay diverges.
    pub round: u32,
    /// A description of the divergence.
    pub what: String,
}

impl Ledger {
    /// Executes the engine on the recorded replies, without calling any model, tool or expert.
    pub async fn replay(&self) -> Result<Outcome, Difference> {
        let initial_history = History::new(&self.get_records()[0].event);
        let mut history =
            initial_history.map_err(|error| Difference { round: 0, what: error.cause })?;
        let version_note = self.get_version().filter(|version| *version != VERSION).map_or_default(|version| {
            format!("; version {version} recorded the run, and the rules of version {VERSION} may differ")
        });
        let mut host = RecordingHost::default();
        for Record { round, event, .. } in self.get_records() {
            history
                .verify_event(event, &host)
                .await
                .map_err(|what| Difference { round: *round, what: what + &version_note })?;
            history.apply_event(*round, event);
            host.replay_cache.apply_event(event);
        }
        Ok(self.build_outcome())
    }
}
