//! Implements `blackboard replay`.

use serde_json::json;

use crate::args::store::RunArg;
use crate::foreground::get_exit_status;
use crate::output::exit::{CommandError, print_stderr, print_stdout};
use crate::output::{events, outcome};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Print the outcome, or the difference, as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let ledger = args.run.load_ledger().await?;
    match ledger.replay().await {
        Ok(outcome) => {
            print_stdout(&outcome::format_outcome(&outcome, args.json))?;
            print_stderr(&events::format_notice("the replay matches the record, and made no call"));
            Ok(get_exit_status(&outcome))
        }
        Err(difference) => {
            if args.json {
                print_stdout(&outcome::format_json(
                    &json!({"run": ledger.get_summary().run, "difference": difference}),
                ))?;
            }
            Err(CommandError::new(difference))
        }
    }
}
