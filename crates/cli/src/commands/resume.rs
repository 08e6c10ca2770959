//! Implements `blackboard resume`.

use blackboard::{BadInput, ResumeRequirement};
use blackboard_server::view::format_count;

use crate::args::store::RunArg;
use crate::args::team::RunOverrideArgs;
use crate::foreground::{ForegroundArgs, format_next_step, get_exit_status};
use crate::output::events;
use crate::output::exit::{CommandError, print_stderr, print_stdout};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    #[command(flatten)]
    foreground: ForegroundArgs,
    #[command(flatten)]
    run_overrides: RunOverrideArgs,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let ledger = args.run.load_ledger().await?;
    let outcome = ledger.build_outcome();
    if outcome.get_resume_requirement().is_some_and(|requirement| {
        requirement == ResumeRequirement::Nothing || args.run_overrides.has_limit_override()
    }) {
        if args.run_overrides.rounds.is_some_and(|rounds| rounds <= outcome.rounds) {
            let cause = format!(
                "the run has already completed {}",
                format_count(outcome.rounds.into(), "round")
            );
            return Err(BadInput::new(cause, "pass a higher --rounds").into());
        }
        let team = args.run_overrides.restore_team(&ledger)?;
        return args
            .foreground
            .execute_run(team, true, |team| Ok(team.resume(&outcome.run.0)))
            .await;
    }
    // A run that has ended needs no team, and therefore no API key.
    print_stdout(&args.foreground.format_outcome(&outcome, false))?;
    let next_step =
        format_next_step(&outcome).unwrap_or("`blackboard fork` branches from it".to_owned());
    print_stderr(&events::format_notice(&format!("the run had already ended; {next_step}")));
    Ok(get_exit_status(&outcome))
}
