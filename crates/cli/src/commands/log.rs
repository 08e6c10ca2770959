//! Implements `blackboard log`.

use crate::args::store::RunArg;
use crate::output::events::LogFormatter;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stdout};
use crate::output::outcome;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArg,
    /// Print every record as JSON, one per line
    #[arg(long)]
    json: bool,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let (ledger, mut formatter) = (args.run.load_ledger().await?, LogFormatter::default());
    let records = ledger.get_records().iter();
    let lines: Vec<_> = match args.json {
        true => records.map(outcome::format_json).collect(),
        false => records
            .flat_map(|record| formatter.format_lines(record))
            .map(|line| crate::output::style::wrap_lines(line, &std::io::stdout()))
            .chain([ledger.build_outcome().format_headline()])
            .collect(),
    };
    print_stdout(&lines.join("\n"))?;
    Ok(EXIT_SUCCESS)
}
