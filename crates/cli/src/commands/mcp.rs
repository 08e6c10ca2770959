//! Implements `blackboard mcp`.

use blackboard::service::Capacity;

use crate::args::service::{ServiceArgs, wait_for_shutdown_signal};
use crate::output::exit::{CommandError, EXIT_SUCCESS};

pub async fn run_command(args: ServiceArgs) -> Result<u8, CommandError> {
    let (service, _store_directory) = args.open_service(Capacity::default(), false).await?;
    let result = tokio::select! {
        result = blackboard_server::mcp::serve(service.clone()) => result,
        () = wait_for_shutdown_signal() => Ok(()),
    };
    // The only client is gone, so no outcome can be delivered.
    service.cancel_all().await;
    result.map(|()| EXIT_SUCCESS).map_err(CommandError::new)
}
