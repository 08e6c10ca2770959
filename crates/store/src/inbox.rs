//! Holds user commands for a live run in the store, so they reach any process and survive a crash.

use blackboard_core::{RunId, UserCommand};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::backend::RunStore;
use crate::error::StoreError;

/// The inbox line of a cancellation. It is removed when the run ends.
pub(super) const CANCEL_LINE: &str = "\"cancel\"\n";
const MAX_CHARS: u32 = 1 << 20;

/// A message to a live run, stored as one JSON line of its inbox.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Cancels the run.
    Cancel,
    /// A command to apply between rounds.
    Steer(UserCommand),
}

/// A run's inbox as of its last write.
#[derive(Default)]
pub struct Inbox {
    /// The pending messages, one JSON value per line.
    pub lines: String,
    /// The number of characters consumed since the last write.
    pub consumed_chars: u32,
}

impl Inbox {
    fn parse_messages(&self) -> impl Iterator<Item = Message> {
        self.lines.lines().filter_map(|line| serde_json::from_str(line).ok())
    }

    /// Returns whether the inbox contains a cancellation.
    pub fn has_cancellation(&self) -> bool {
        self.parse_messages().any(|message| message == Message::Cancel)
    }

    /// Empties the inbox and returns its user commands.
    pub fn take_commands(&mut self) -> Vec<UserCommand> {
        let commands = self.parse_messages().filter_map(|message| match message {
            Message::Steer(command) => Some(command),
            Message::Cancel => None,
        });
        let commands = commands.collect();
        self.consumed_chars += std::mem::take(&mut self.lines).chars().count() as u32;
        commands
    }
}

impl dyn RunStore {
    /// Posts a message to a run's inbox. Returns false if it is full, or if the run has ended and
    /// `accepts_ended` is false.
    pub async fn post_message(
        &self,
        run: &RunId,
        message: Message,
        accepts_ended: bool,
    ) -> Result<bool, StoreError> {
        let max_chars = if message == Message::Cancel { 2 * MAX_CHARS } else { MAX_CHARS };
        self.append_to_inbox(run, format!("{}\n", json!(message)), max_chars, accepts_ended).await
    }
}
