//! Provides read access to one stored run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use blackboard_core::{
    BadInput, Event, History, Mode, Outcome, Record, Rules, RunId, Status, StopReason, UserCommand,
};
use blackboard_store::{Inbox, Summary};
use serde::Deserialize;

use super::store::Store;
use super::stored_config::StoredConfig;

/// A run's records, with a verified hash chain.
#[derive(Debug, Clone)]
pub struct Ledger {
    pub(crate) store: Store,
    records: Vec<Record>,
    pub(crate) summary: Summary,
    pub(crate) history: History,
    /// One configuration for each time that the run started or resumed with a different one.
    pub(crate) configs: Vec<StoredConfig>,
}

impl Ledger {
    /// `records` must not be empty.
    pub(crate) fn new(
        store: Store,
        summary: Summary,
        records: Vec<Record>,
    ) -> Result<Self, BadInput> {
        let mut configs = Vec::new();
        for record in &records {
            if let Event::Configured { setup: config } = &record.event {
                let build_decode_error = |error| {
                    BadInput::new(
                        format!(
                            "the stored configuration of run {} cannot be decoded: {error}",
                            summary.run
                        ),
                        "upgrade blackboard",
                    )
                };
                configs.push(StoredConfig::deserialize(config).map_err(build_decode_error)?);
            }
        }
        Ok(Self { history: build_history(&records)?, store, summary, records, configs })
    }

    /// Returns the run's id, status and usage.
    pub fn get_summary(&self) -> &Summary {
        &self.summary
    }

    /// Returns all records in order.
    pub fn get_records(&self) -> &[Record] {
        &self.records
    }

    /// Returns the hash of the last record, which identifies the whole ledger.
    pub fn get_head_hash(&self) -> &str {
        &self.summary.head.hash
    }

    /// Returns the problem text.
    pub fn get_problem(&self) -> &str {
        self.history.get_engine().get_problem()
    }

    /// Returns the hints and retractions that are queued for the next round.
    pub fn list_pending_commands(&self) -> Vec<UserCommand> {
        Inbox { lines: self.summary.inbox.clone(), consumed_chars: 0 }.take_commands()
    }

    /// Returns whether a hint or a retraction can still take effect: the run is active, or was
    /// cancelled or interrupted.
    pub fn accepts_commands(&self) -> bool {
        let is_open =
            matches!(self.history.build_outcome().stop, None | Some(StopReason::Cancelled));
        self.summary.status == Status::Running || (is_open && self.get_rules().mode == Mode::Board)
    }

    /// Returns the model names in the most recent configuration.
    pub fn list_model_names(&self) -> BTreeSet<String> {
        self.get_config().into_iter().flat_map(|config| config.models.into_values()).collect()
    }

    /// Returns the id of the run that this run was forked from.
    pub fn get_parent_run(&self) -> Option<&RunId> {
        self.records.iter().rev().find_map(|record| match &record.event {
            Event::Forked { from, .. } => Some(from),
            _ => None,
        })
    }

    /// Returns the current outcome.
    pub fn build_outcome(&self) -> Outcome {
        let mut outcome = self.history.build_outcome();
        if outcome.status == Status::Running && self.summary.status != Status::Running {
            outcome.status = Status::Interrupted;
        }
        outcome
    }

    /// Returns the outcome at the end of `round`.
    pub fn build_outcome_after(&self, round: u32) -> Result<Outcome, BadInput> {
        if round == self.summary.rounds {
            return Ok(self.build_outcome());
        }
        Ok(build_history(self.get_records_through(round)?)?.build_outcome())
    }

    /// Returns whether a source was standard input, which must be supplied again to resume the run.
    pub fn reads_stdin(&self) -> bool {
        self.get_config().is_some_and(|config| config.paths.iter().any(|path| path == "-"))
    }

    /// Returns the run's members, prompts and round limit.
    pub fn get_rules(&self) -> &Rules {
        self.history.get_engine().get_rules()
    }

    /// Returns the version of blackboard that started the run, if it is recorded.
    pub fn get_version(&self) -> Option<&str> {
        self.configs.first().map(|config| &*config.version)
    }

    /// Returns the path of the run's collected and uploaded data, if it has any.
    pub(crate) fn find_bundle(&self) -> Option<PathBuf> {
        let path = self.store.get_bundle_path(&self.summary.run);
        path.filter(|path| !self.summary.is_imported && path.exists())
    }

    /// Returns the most recent configuration.
    pub(crate) fn get_config(&self) -> Option<StoredConfig> {
        self.configs.last().cloned()
    }

    /// Returns the records that produce the board at the start of round `round + 1`.
    pub(crate) fn get_records_through(&self, round: u32) -> Result<&[Record], BadInput> {
        let last_round = self.summary.rounds;
        if round > last_round {
            let cause = format!("the run has no round {round}");
            return Err(BadInput::new(cause, format!("choose one from 0 to {last_round}")));
        }
        let is_round_boundary = |record: &Record| {
            matches!(
                record.event,
                Event::Closed { .. }
                    | Event::Inherited { .. }
                    | Event::Hinted { .. }
                    | Event::Withdrawn { .. }
            )
        };
        let end_index = self
            .records
            .iter()
            .rposition(|record| record.round <= round && is_round_boundary(record));
        Ok(&self.records[..=end_index.unwrap_or(0)])
    }
}

fn build_history(records: &[Record]) -> Result<History, BadInput> {
    let mut history = History::new(&records[0].event)?;
    for record in records {
        history.apply_event(record.round, &record.event);
    }
    Ok(history)
}
