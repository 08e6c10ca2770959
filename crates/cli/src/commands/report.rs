//! Implements `blackboard report`.

use blackboard::text::is_terminal_control;

use crate::args::store::RunArg;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stdout};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Print Markdown instead of HTML
    #[arg(long)]
    markdown: bool,
    /// Add every round and, in HTML, the lines around each quote
    #[arg(long)]
    transcript: bool,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let ledger = args.run.load_ledger().await?;
    let report = match args.markdown {
        true => blackboard_server::render_markdown_report(&ledger, args.transcript),
        false if args.transcript => {
            blackboard_server::render_html_report(&ledger, Some(&ledger.check_citations().await?))?
        }
        false => blackboard_server::render_html_report(&ledger, None)?,
    };
    print_stdout(&report.replace(is_terminal_control, "\u{fffd}"))?;
    Ok(EXIT_SUCCESS)
}
