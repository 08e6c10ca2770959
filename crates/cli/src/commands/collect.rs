//! Implements `blackboard collect`.

use std::path::PathBuf;

use blackboard_server::view::format_count;
use clap::ValueHint;

use crate::args::team::{LIVE_SOURCES_HELP, ReadOptionArgs};
use crate::output::events::format_notice;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stderr, print_stdout};
use crate::output::progress::Progress;

#[derive(clap::Args)]
#[command(after_help = LIVE_SOURCES_HELP, mut_arg("baselines", |baselines| baselines.hide(true).conflicts_with("output")))]
pub struct Args {
    /// Live sources, files, directories or archives
    #[arg(required = true, value_name = "SOURCE", value_hint = ValueHint::AnyPath)]
    sources: Vec<PathBuf>,
    /// The bundle to create, such as incident.tar.gz
    #[arg(long, short, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    #[command(flatten)]
    read_options: ReadOptionArgs,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let (reading, scope) = args.read_options.parse_options()?;
    let progress = Progress::new(false);
    let (file_count, warnings) =
        blackboard::collect_sources(&args.sources, &args.output, reading, &scope).await?;
    drop(progress);
    warnings.iter().for_each(|warning| print_stderr(&format_notice(warning)));
    print_stdout(&format!(
        "Wrote {} to {}.",
        format_count(file_count as u64, "file"),
        args.output.display()
    ))?;
    Ok(EXIT_SUCCESS)
}
