//! Implements `blackboard diagnose`.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;

use blackboard::{BadInput, DIAGNOSIS_PROBLEM};
use clap::ValueHint;

use crate::args::stdin::warn_of_unread_input;
use crate::args::store::StoreArgs;
use crate::args::team::{LIVE_SOURCES_HELP, TeamArgs};
use crate::foreground::ForegroundArgs;
use crate::output::exit::CommandError;

#[derive(clap::Args)]
#[command(after_help = LIVE_SOURCES_HELP)]
pub struct Args {
    /// Files, directories, archives or live sources [default: standard input]
    #[arg(value_name = "SOURCE", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// A description of the incident, for the model's prompt and the list of runs
    #[arg(long, value_name = "TEXT", default_value = DIAGNOSIS_PROBLEM, hide_default_value = true)]
    problem: String,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    foreground: ForegroundArgs,
    #[command(flatten)]
    team: TeamArgs,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let has_team_file = !args.team.run_overrides.team.is_empty();
    let (file, mut overrides) = args.team.resolve_without_default_model()?;
    overrides.sources.extend(args.paths);
    if overrides.sources.is_empty() && !has_team_file {
        if stdin().is_terminal() {
            return Err(BadInput::new(
                "no source is specified",
                "pass a file, a directory or an archive, or pipe one to standard input",
            )
            .into());
        }
        overrides.sources.push("-".into());
    }
    let team = file.build_team(&overrides)?.for_diagnosis()?;
    // Bad input is rejected before a store is created.
    drop(team.start(&args.problem)?);
    let foreground = args.foreground.with_steps(team.needs_model());
    let team = args.store.attach_store(team).await?;
    let run = foreground.execute_run(team, false, |team| team.start(&args.problem));
    let reads_stdin = overrides.sources.iter().any(|path| path.as_os_str() == "-");
    if reads_stdin { run.await } else { warn_of_unread_input(run).await }
}
