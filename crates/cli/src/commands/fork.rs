//! Implements `blackboard fork`.

use blackboard::{EntryId, Fork};

use crate::args::store::RunArg;
use crate::args::team::RunOverrideArgs;
use crate::foreground::ForegroundArgs;
use crate::output::exit::CommandError;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Keep the rounds up to this one [default: the last round; 0 in witness mode]
    #[arg(long, value_name = "N")]
    round: Option<u32>,
    /// Add this hint to the board (repeatable)
    #[arg(long, value_name = "TEXT")]
    hint: Vec<String>,
    /// Retract this entry from the board (repeatable)
    #[arg(long, value_name = "ID")]
    retract: Vec<u32>,
    #[command(flatten)]
    foreground: ForegroundArgs,
    #[command(flatten)]
    run_overrides: RunOverrideArgs,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let ledger = args.run.load_ledger().await?;
    let retract = args.retract.into_iter().map(EntryId).collect();
    let fork = Fork { round: args.round, hints: args.hint, retract };
    let team = args.run_overrides.restore_team(&ledger)?;
    args.foreground
        .execute_run(team, false, |team| Ok(team.fork(&ledger.get_summary().run.0, fork)))
        .await
}
