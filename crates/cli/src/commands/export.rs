//! Implements `blackboard export`.

use std::io::{Write, stdout};

use blackboard::Store;

use crate::output::exit::{CommandError, EXIT_ERROR, EXIT_SUCCESS, print_stderr};
use crate::output::{events, outcome};

#[derive(clap::Args)]
pub struct Args {
    /// The runs: ids, unique id prefixes, or `last` [default: all, oldest first]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
}

pub async fn run_command(Args { mut runs }: Args) -> Result<u8, CommandError> {
    let store = Store::open_default().await?;
    let exports_all = runs.is_empty();
    if exports_all {
        let mut page = store.list_runs(1000).await?;
        while let Some(oldest) = page.last() {
            runs.extend(page.iter().map(|summary| summary.run.0.clone()));
            page = store.list_runs_before(&oldest.run.0, 1000).await?;
        }
        runs.reverse();
    }
    let mut exit_status = EXIT_SUCCESS;
    for run in runs {
        match store.export(&run).await {
            Ok(line) => writeln!(stdout(), "{}", outcome::format_json(&line))?,
            // One corrupt run must not prevent the export of the others.
            Err(error) if exports_all => {
                print_stderr(&events::format_notice(&format!("skipped a run: {error}")));
                exit_status = EXIT_ERROR;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(exit_status)
}
