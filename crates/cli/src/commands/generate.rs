//! Implements `blackboard generate`.

use std::io::{BufWriter, ErrorKind, Write, stdout};

use blackboard::eval::generate_investigations;

use crate::output::exit::{CommandError, EXIT_SUCCESS};

#[derive(clap::Args)]
pub struct Args {
    /// Number of cases
    #[arg(long, short = 'n', value_name = "N", default_value_t = 100)]
    count: usize,
    /// The random seed; the same seed generates the same cases
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

pub fn run_command(args: &Args) -> Result<u8, CommandError> {
    let mut writer = BufWriter::new(stdout().lock());
    let write_result = generate_investigations(args.seed)
        .take(args.count)
        .try_for_each(|case| writeln!(writer, "{case}"));
    match write_result.and_then(|()| writer.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(EXIT_SUCCESS),
    }
}
