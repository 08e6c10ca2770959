//! The flags of commands that run many problems.

use std::fs::File;
use std::io::{Read, stdin};
use std::num::NonZeroU32;
use std::path::Path;

use blackboard::service::Capacity;
use blackboard::{BadInput, Batch};
use indicatif::ProgressBar;

use super::team::parse_dollars;
use crate::output::progress;

#[derive(clap::Args)]
pub struct BatchArgs {
    /// Maximum number of concurrent problems [default: 16, or 1024 with --enqueue]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU32>,
    /// Maximum total tokens of all runs
    #[arg(long, value_name = "N")]
    total_tokens: Option<u64>,
    /// Maximum total cost of all runs, in US dollars
    #[arg(long, value_name = "USD", value_parser = parse_dollars)]
    total_cost: Option<f64>,
    /// Show no progress
    #[arg(long, short)]
    pub quiet: bool,
}

impl BatchArgs {
    pub fn build_batch(&self, name: String, enqueue: bool) -> Batch {
        raise_file_limit();
        let Self { concurrency, total_tokens, total_cost, .. } = *self;
        let default_concurrency =
            if enqueue { Capacity::default().concurrency } else { Batch::default().concurrency };
        Batch {
            name,
            concurrency: concurrency.unwrap_or(default_concurrency),
            total_tokens,
            total_cost,
            enqueue,
        }
    }

    pub fn create_progress_bar(&self) -> ProgressBar {
        let bar = if self.quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        bar.with_style(progress::build_style(
            "{wide_bar:.cyan} {human_pos} of {human_len}, {eta} left",
        ))
    }
}

/// Raises the soft limit on file descriptors: one provider's connections can exhaust macOS's 256.
pub fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let target_limit = limit.maximum.unwrap_or(u64::MAX).min(10_240);
        let current = limit.current.map(|soft_limit| soft_limit.max(target_limit));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

/// Calls `read` on the file at `path`, or on standard input for `-`. Errors include `path`.
pub fn read_input<T>(
    path: &Path,
    read: impl FnOnce(Box<dyn Read + Send>) -> Result<T, BadInput>,
) -> Result<T, BadInput> {
    let build_read_error =
        |error| BadInput::new(format!("cannot read the file: {error}"), "check the path");
    let reader: Result<Box<dyn Read + Send>, _> = match path == Path::new("-") {
        true => Ok(Box::new(stdin())),
        false => File::open(path).map(|file| Box::new(file) as _).map_err(build_read_error),
    };
    reader.and_then(read).map_err(|error| error.with_context(path.display()))
}
