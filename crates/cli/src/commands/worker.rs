//! Implements `blackboard worker`.

use std::num::NonZeroU32;

use blackboard::service::Capacity;

use crate::args::service::{ServiceArgs, wait_for_shutdown_signal};
use crate::output::events;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stderr};

/// Low enough that the first worker to start does not claim every queued run.
const DEFAULT_CONCURRENCY: NonZeroU32 = NonZeroU32::MIN.saturating_add(63);

pub async fn run_command(args: ServiceArgs) -> Result<u8, CommandError> {
    // A worker with an invalid API key would fail every run in the queue.
    let (service, _) = args
        .open_service(Capacity { concurrency: DEFAULT_CONCURRENCY, ..Capacity::default() }, true)
        .await?;
    service
        .run_worker(wait_for_shutdown_signal(), |line| print_stderr(&events::format_notice(&line)))
        .await?;
    Ok(EXIT_SUCCESS)
}
