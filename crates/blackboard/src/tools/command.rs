//! A specialist that is implemented by an external program.

use std::time::Duration;

use blackboard_core::{Action, Board};
use serde_json::json;
use tokio::sync::Semaphore;

use super::Program;
use crate::experts::expert::{Expert, ExpertError};

/// Limits the concurrent child processes, and so the open file descriptors.
static PROCESS_PERMITS: Semaphore = Semaphore::const_new(64);

/// An expert that runs a program for each turn. The program reads `{"name", "problem", "board"}`
/// on standard input, and prints a specialist's JSON reply, or nothing to abstain.
#[derive(Debug, Clone)]
pub struct Command {
    name: String,
    capability: String,
    program: Program,
    is_read_only: bool,
}

impl Command {
    /// Creates an expert that runs `program`.
    pub fn new(name: impl Into<String>, capability: impl Into<String>, program: Program) -> Self {
        Self { name: name.into(), capability: capability.into(), program, is_read_only: false }
    }

    /// Declares that the program has no side effects, so that an interrupted turn runs again.
    #[must_use]
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }
}

impl Expert for Command {
    fn name(&self) -> &str {
        &self.name
    }

    fn capability(&self) -> &str {
        &self.capability
    }

    /// The program's own timeout applies instead.
    fn get_timeout(&self) -> Duration {
        Duration::MAX
    }

    fn has_side_effects(&self) -> bool {
        !self.is_read_only
    }

    async fn contribute(&self, board: &Board) -> Result<Action, ExpertError> {
        let _permit = PROCESS_PERMITS.acquire().await;
        let request = json!({"name": self.name, "problem": board.problem(), "board": board});
        let text = self.program.run_with_input(&request.to_string()).await?;
        Ok(if text.trim().is_empty() {
            Action::abstain("it printed nothing")
        } else {
            Action::parse_reply(&text)?
        })
    }
}
