//! Implements `blackboard batch`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use blackboard::{BadInput, Case, CaseResult, Outcome, Usage, read_cases};
use blackboard_server::view::format_usage;
use clap::ValueHint;
use futures::{Stream, StreamExt};
use serde::Serialize;
use serde_json::{Value, json};

use crate::args::batch::{BatchArgs, read_input};
use crate::args::service::format_no_worker_notice;
use crate::args::store::StoreArgs;
use crate::args::team::TeamArgs;
use crate::output::exit::{CommandError, EXIT_ERROR, EXIT_SUCCESS, print_stderr};
use crate::output::{events, outcome};

#[derive(clap::Args)]
pub struct Args {
    /// Lines of {"id", "problem"}, or CSV with those columns; - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Have workers execute the runs, through a PostgreSQL store
    #[arg(long)]
    enqueue: bool,
    /// No effect: the output is always JSON Lines
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    batch: BatchArgs,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    team: TeamArgs,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let time_range = args.team.read_options.get_raw_time_range();
    // A batch never prompts for a download, so it has no default model.
    let (file, mut overrides) = args.team.resolve_without_default_model()?;
    overrides.is_enqueue_only = args.enqueue;
    let team = file.build_team(&overrides)?;
    if args.file == Path::new("-") && overrides.sources.contains(&args.file) {
        let cause = "standard input cannot supply both the problems and a source";
        return Err(BadInput::new(cause, "put one of them in a file").into());
    }
    let bar = args.batch.create_progress_bar();
    let mut cases = read_input(&args.file, read_cases)?.peekable();
    // The first problem distinguishes different pipes, and different contents of the same path.
    let first_problem = cases.peek().and_then(|case| case.problem.as_ref().ok());
    let name = format!("{:?}", (args.file.canonicalize().ok(), first_problem, time_range));
    if !bar.is_hidden() && args.file.is_file() {
        let (bar, counted_cases) = (bar.clone(), read_input(&args.file, read_cases)?);
        std::thread::spawn(move || bar.set_length(counted_cases.count() as u64));
    }

    let team = args.store.attach_store(team).await?;
    let results =
        team.batch(read_in_background(cases), args.batch.build_batch(name, args.enqueue)).await?;
    if args.enqueue && !team.has_worker().await? {
        bar.suspend(|| print_stderr(&format_no_worker_notice("this team")));
    }
    let mut is_stopped = false;
    let ctrl_c = async { is_stopped = tokio::signal::ctrl_c().await.is_ok() };
    let mut results = Box::pin(results.take_until(ctrl_c));
    let mut summary = BatchSummary { usage: Usage::NOTHING, ..BatchSummary::default() };
    while let Some(result) = results.next().await {
        let line = summary.record_result(&result) + "\n";
        let write_result = bar.suspend(|| stdout().write_all(line.as_bytes()));
        write_result
            .map_err(|error| CommandError::new(format!("cannot write a result: {error}")))?;
        bar.inc(1);
    }
    bar.finish_and_clear();
    drop(results);
    if !args.batch.quiet {
        print_stderr(&summary.format_counts());
    }
    if is_stopped {
        print_stderr(&events::format_notice(
            "stopped; the same command resumes the batch, unless it has --no-store",
        ));
    }
    Ok(if is_stopped || summary.failed_count > 0 { EXIT_ERROR } else { EXIT_SUCCESS })
}

/// Reads `cases` on a separate thread, so that a blocking read from a pipe cannot stall the runs.
fn read_in_background(
    mut cases: impl Iterator<Item = Case> + Send + 'static,
) -> impl Stream<Item = Case> {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(16);
    std::thread::spawn(move || cases.all(|case| sender.blocking_send(case).is_ok()));
    futures::stream::poll_fn(move |context| receiver.poll_recv(context))
}

#[derive(Default)]
struct BatchSummary {
    solved_count: u64,
    unsolved_count: u64,
    failed_count: u64,
    usage: Usage,
}

impl BatchSummary {
    /// Counts `result` and returns its JSON line.
    fn record_result(&mut self, (id, result): &CaseResult) -> String {
        #[derive(Serialize)]
        struct ResultLine<'a> {
            id: &'a Value,
            #[serde(flatten)]
            outcome: &'a Outcome,
        }
        *match result {
            Ok(outcome) if outcome.is_solved() => &mut self.solved_count,
            Ok(outcome)
                if !outcome.failed_turns.is_empty() && outcome.board.findings().count() == 0 =>
            {
                &mut self.failed_count
            }
            Ok(_) => &mut self.unsolved_count,
            Err(_) => &mut self.failed_count,
        } += 1;
        match result.as_ref().or_else(|error| error.get_outcome().ok_or(error)) {
            Ok(outcome) => {
                self.usage += outcome.usage;
                outcome::format_json(&ResultLine { id, outcome })
            }
            Err(error) => outcome::format_json(&json!({"id": id, "status": "error",
                    "error": error.to_string()})),
        }
    }

    fn format_counts(&self) -> String {
        let Self { solved_count, unsolved_count, failed_count, usage } = self;
        format!(
            "{solved_count} solved, {unsolved_count} unsolved, {failed_count} failed. {}",
            format_usage(usage)
        )
    }
}
