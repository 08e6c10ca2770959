//! Implements `blackboard show`.

use crate::args::store::RunArg;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stdout};
use crate::output::outcome;
use crate::output::style::{HEADING, apply_style, indent_continuation_lines};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Show the board as it was after this round
    #[arg(long, value_name = "N")]
    round: Option<u32>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let ledger = args.run.load_ledger().await?;
    let outcome = ledger.build_outcome_after(args.round.unwrap_or(ledger.get_summary().rounds))?;
    if args.json {
        print_stdout(&outcome::format_json(&outcome))?;
        return Ok(EXIT_SUCCESS);
    }
    let body = match args.round {
        Some(round) => outcome::format_board(&outcome, &format!("Board after round {round}")),
        None => outcome::format_outcome(&outcome, false),
    };
    let error = outcome.error.map(|error| {
        format!("\n\n{}\n  {}", apply_style(HEADING, "Error"), indent_continuation_lines(&error, 2))
    });
    let (title, problem) =
        (apply_style(HEADING, format!("Run {}", outcome.run)), ledger.get_problem());
    let excerpt = &problem[..problem.floor_char_boundary(2000)];
    let ellipsis = if excerpt.len() < problem.len() { "…" } else { "" };
    print_stdout(&format!(
        "{title}\n  {}{ellipsis}\n\n{body}{}",
        indent_continuation_lines(excerpt, 2),
        error.unwrap_or_default()
    ))?;
    Ok(EXIT_SUCCESS)
}
