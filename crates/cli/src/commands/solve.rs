//! Implements `blackboard solve`.

use std::io::{IsTerminal, stderr, stdin};
use std::path::PathBuf;

use blackboard::{BadInput, Model, Readiness, text};
use clap::ValueHint;

use crate::args::stdin::warn_of_unread_input;
use crate::args::store::StoreArgs;
use crate::args::team::{DEFAULT_MODEL, DEFAULT_MODEL_SIZE, TeamArgs};
use crate::foreground::ForegroundArgs;
use crate::output::exit::CommandError;

#[derive(clap::Args)]
pub struct Args {
    /// The problem [default: --file, or standard input]
    #[arg(conflicts_with = "file", allow_negative_numbers = true)]
    problem: Option<String>,
    /// Read the problem from a file
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    foreground: ForegroundArgs,
    #[command(flatten)]
    team: TeamArgs,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let (file, overrides) = args.team.resolve_team_file()?;
    let team = file.build_team(&overrides)?;
    let is_piped = args
        .problem
        .as_deref()
        .or(args.file.as_ref().and_then(|path| path.to_str()))
        .is_none_or(|argument| argument == "-");
    let has_piped_source = overrides.sources.iter().any(|path| path.as_os_str() == "-");
    if is_piped && has_piped_source {
        return Err(BadInput::new(
            "standard input cannot supply both the problem and a source",
            "pass the problem as an argument",
        )
        .into());
    }
    let problem = read_problem(args.problem, args.file)?;
    let team = team.for_problem(&problem).into_owned();
    // Bad input is rejected before the download prompt, and before a store is created.
    drop(team.start(&problem)?);
    if team.needs_model() && file.lacks_model(&overrides) {
        confirm_download().await?;
    }
    let team = args.store.attach_store(team).await?;
    let run = args.foreground.execute_run(team, false, |team| team.start(&problem));
    if is_piped || has_piped_source { run.await } else { warn_of_unread_input(run).await }
}

fn read_problem(argument: Option<String>, file: Option<PathBuf>) -> Result<String, BadInput> {
    match (argument, file) {
        (Some(problem), _) if problem != "-" => Ok(problem),
        (_, Some(path)) if path.as_os_str() != "-" => text::read_file(&path),
        (None, None) if stdin().is_terminal() => Err(BadInput::new(
            "no problem is specified",
            "pass it as an argument, with --file, or on standard input",
        )),
        _ => text::read_text(stdin()).map_err(|error| error.with_context("standard input")),
    }
}

/// Prompts before downloading `DEFAULT_MODEL`, which the user did not request explicitly.
pub async fn confirm_download() -> Result<(), CommandError> {
    if Model::named(DEFAULT_MODEL)?.check().await? == Readiness::Ready {
        return Ok(());
    }
    let cause = format!(
        "no model is named, and the embedded default needs a download of {DEFAULT_MODEL_SIZE}"
    );
    if stdin().is_terminal() && stderr().is_terminal() {
        anstream::eprint!(
            "The embedded default model, {DEFAULT_MODEL}, needs a download of {DEFAULT_MODEL_SIZE}.\nDownload it now? [y/N] "
        );
        let mut answer = String::new();
        stdin().read_line(&mut answer)?;
        if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
            return Ok(());
        }
    }
    let help = format!(
        "to download it, run `blackboard solve --model {DEFAULT_MODEL} ...`\n  \
         help: or name another model, as in --model anthropic/NAME or --model ollama/NAME"
    );
    Err(BadInput::new(cause, help).into())
}
