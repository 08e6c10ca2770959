//! Executes a run in the foreground: shows progress, handles Ctrl-C and prints the outcome.

use std::io::{IsTerminal, stderr, stdout};

use blackboard::{BadInput, Event, Outcome, ResumeRequirement, Run, Team};

use crate::output::exit::{
    CommandError, EXIT_ERROR, EXIT_SUCCESS, EXIT_UNSOLVED, print_stderr, print_stdout,
};
use crate::output::progress::Progress;
use crate::output::{events, outcome};

#[derive(clap::Args)]
pub struct ForegroundArgs {
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    /// Print the outcome as Markdown, for a job summary or a pull request comment
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
    #[arg(skip = true)]
    shows_steps: bool,
}

impl ForegroundArgs {
    /// Sets whether each step of the run is logged to standard error.
    pub fn with_steps(self, shows_steps: bool) -> Self {
        Self { shows_steps, ..self }
    }

    /// Formats `outcome` as the flags select. If `follows_log`, text omits what the log has shown.
    pub fn format_outcome(&self, outcome: &Outcome, follows_log: bool) -> String {
        match self {
            Self { json: true, .. } => outcome::format_json(outcome),
            Self { markdown: true, .. } => blackboard_server::render_markdown_summary(outcome),
            _ => outcome::format_text(outcome, follows_log),
        }
    }

    /// Executes the run that `start` creates, prints its outcome and returns the exit status.
    /// `is_stored` is true if the run is already in the store.
    pub async fn execute_run(
        &self,
        team: Team,
        mut is_stored: bool,
        start: impl FnOnce(&Team) -> Result<Run, BadInput>,
    ) -> Result<u8, CommandError> {
        let mut progress = Progress::new(self.quiet);
        let mut run =
            start(&team.on_download(progress.create_download_callback()))?.preview_rounds();
        let mut is_log_complete = !is_stored;
        let consume_records = async {
            while let Some(record) = run.next_record().await {
                is_stored |= matches!(record.event, Event::Configured { .. });
                is_log_complete &=
                    !matches!(record.event, Event::Linked { .. } | Event::Forked { .. });
                if self.shows_steps {
                    progress.show_record(&record);
                }
            }
        };
        tokio::select! {
            biased;
            Ok(()) = tokio::signal::ctrl_c() => run.cancel(),
            () = consume_records => {}
        }
        drop(progress);

        let result = run.outcome().await;
        if let Some(outcome) = result.as_ref().map_or_else(|error| error.get_outcome(), Some) {
            if self.json || result.is_ok() || outcome.rounds > 0 {
                let is_log_visible = self.shows_steps
                    && !self.quiet
                    && stdout().is_terminal()
                    && stderr().is_terminal();
                print_stdout(&self.format_outcome(
                    outcome,
                    is_log_visible && is_log_complete && !outcome.reused,
                ))?;
            }
            if !self.quiet
                && (is_stored || outcome.reused)
                && let Some(next_step) = format_next_step(outcome)
            {
                print_stderr(&events::format_notice(&next_step));
            }
        }
        Ok(get_exit_status(&result?))
    }
}

/// Maps `outcome` to the exit status of the process.
pub fn get_exit_status(outcome: &Outcome) -> u8 {
    match outcome.stop {
        _ if outcome.is_solved() => EXIT_SUCCESS,
        Some(_) => EXIT_UNSOLVED,
        None => EXIT_ERROR,
    }
}

/// Returns the notice that explains how to resume or repeat the run of a stored `outcome`.
pub fn format_next_step(outcome: &Outcome) -> Option<String> {
    let run_id = outcome::format_short_id(&outcome.run);
    if outcome.reused {
        return Some(format!("reused run {run_id}, which had the same inputs; --fresh runs again"));
    }
    if outcome.question.is_some() {
        return Some(format!("to reply, run `blackboard ask {run_id} \"YOUR REPLY\"`"));
    }
    let requirement = match outcome.get_resume_requirement()? {
        ResumeRequirement::Nothing => "",
        ResumeRequirement::Rounds => &format!(" with --rounds above {}", outcome.rounds),
        ResumeRequirement::Budget => " with that limit raised",
    };
    Some(format!("to continue, run `blackboard resume {run_id}`{requirement}"))
}
