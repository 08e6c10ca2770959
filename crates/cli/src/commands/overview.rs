//! Implements `blackboard overview`.

use std::path::PathBuf;

use blackboard::text::escape_control_chars;
use clap::ValueHint;

use crate::args::team::ReadOptionArgs;
use crate::output::events::format_notice;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stderr, print_stdout};
use crate::output::progress::Progress;

#[derive(clap::Args)]
pub struct Args {
    /// Files, directories, archives or live sources, or - for standard input
    #[arg(required = true, value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// Maximum number of tokens
    #[arg(long, value_name = "N", default_value_t = blackboard::OVERVIEW_TOKENS, value_parser = clap::value_parser!(u64).range(100..=10_000_000))]
    tokens: u64,
    #[command(flatten)]
    read_options: ReadOptionArgs,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let (reading, scope) = args.read_options.parse_options()?;
    let progress = Progress::new(false);
    let (text, notices) =
        blackboard::build_overview(&args.paths, args.tokens, reading, &scope).await?;
    drop(progress);
    notices.iter().for_each(|text| print_stderr(&format_notice(text)));
    print_stdout(&escape_control_chars(&text))?;
    Ok(EXIT_SUCCESS)
}
