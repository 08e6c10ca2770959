//! Implements `blackboard ask`.

use blackboard::TeamFile;

use super::solve::confirm_download;
use crate::args::store::RunArg;
use crate::args::team::{DEFAULT_MODEL, TeamArgs, apply_default_model};
use crate::foreground::ForegroundArgs;
use crate::output::exit::CommandError;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// A further question, or your reply if the run stopped for input
    #[arg(allow_negative_numbers = true)]
    question: String,
    #[command(flatten)]
    foreground: ForegroundArgs,
    #[command(flatten)]
    team: TeamArgs,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let ledger = args.run.load_ledger().await?;
    args.team.run_overrides.check_stdin_source(&ledger)?;
    let has_team_file = !args.team.run_overrides.team.is_empty();
    let (file, overrides) = args.team.resolve_team_file()?;
    let default_file = apply_default_model(TeamFile::default());
    let team = ledger.restore_team_for_question(
        has_team_file.then_some(file),
        default_file,
        &overrides,
    )?;
    if overrides.model.is_none() && team.model_name("critic") == Some(DEFAULT_MODEL) {
        confirm_download().await?;
    }
    args.foreground
        .execute_run(team, false, |team| Ok(team.ask(&ledger.get_summary().run.0, &args.question)))
        .await
}
