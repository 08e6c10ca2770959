//! Spawns Tokio tasks.

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;

/// Spawns `future` as a task that is aborted when the returned future is dropped.
pub(crate) fn spawn_abort_on_drop<F: Future<Output: Send> + Send + 'static>(
    future: F,
) -> impl Future<Output = F::Output> {
    let task = AbortOnDropHandle::new(tokio::spawn(future));
    task.map(|result| result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
}

/// Runs `function` on the blocking thread pool. A panic is converted to an I/O error.
pub(crate) async fn run_blocking<T: Send + 'static, E: From<std::io::Error> + Send + 'static>(
    function: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    let result = tokio::task::spawn_blocking(function).await;
    result.unwrap_or_else(|panic| Err(std::io::Error::from(panic).into()))
}
