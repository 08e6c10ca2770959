//! Implements `blackboard import`.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use blackboard::{BadInput, Error, Store};
use blackboard_server::view::format_count;
use clap::ValueHint;

use crate::args::batch::read_input;
use crate::output::events;
use crate::output::exit::{CommandError, EXIT_ERROR, EXIT_SUCCESS, print_stderr, print_stdout};

const MAX_LINE_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Args {
    /// The output of `export`, or - for standard input
    #[arg(default_value = "-", value_hint = ValueHint::FilePath)]
    file: PathBuf,
}

pub async fn run_command(Args { file }: Args) -> Result<u8, CommandError> {
    let build_read_error = |error| {
        BadInput::new(
            format!("cannot read {}: {error}", file.display()),
            "pass the output of `export`",
        )
    };
    let mut reader = BufReader::new(blackboard::text::decode_stream(read_input(&file, Ok)?));
    let store = Store::open_default().await?;
    let [mut imported_count, mut existing_count, mut skipped_count] = [0; 3];
    for line_number in 1.. {
        let mut line = String::new();
        match (&mut reader).take(MAX_LINE_BYTES).read_line(&mut line).map_err(build_read_error)?
            as u64
        {
            0 => break,
            MAX_LINE_BYTES => {
                return Err(BadInput::new(
                    format!("line {line_number} exceeds the limit of 1 GiB"),
                    "check the file",
                )
                .into());
            }
            _ if line.trim().is_empty() => continue,
            _ => {}
        }
        match store.import(&line).await {
            Ok((_, true)) => imported_count += 1,
            Ok((_, false)) => existing_count += 1,
            Err(Error::BadInput(error)) => {
                print_stderr(&events::format_notice(&format!(
                    "skipped line {line_number}: {error}"
                )));
                skipped_count += 1;
            }
            Err(error) => return Err(error.into()),
        }
    }
    print_stdout(&format!(
        "Imported {}; {existing_count} already stored, {skipped_count} skipped.",
        format_count(imported_count, "run")
    ))?;
    Ok(if skipped_count > 0 { EXIT_ERROR } else { EXIT_SUCCESS })
}
