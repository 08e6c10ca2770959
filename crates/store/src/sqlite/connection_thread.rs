//! Runs the thread that owns the SQLite connection and commits queued writes as a group.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;

use super::error::OperationError;
use super::open;
use super::writer_lock::WriterLocks;
use crate::error::StoreError;

type Result<T, E = OperationError> = std::result::Result<T, E>;
type Operation<T> = Box<dyn FnOnce(&Connection, &mut WriterLocks) -> T + Send>;

enum Task {
    Read(Operation<()>),
    Write(Operation<Result<()>>, oneshot::Sender<Result<()>>),
}

pub(super) struct ConnectionThread {
    pub path: PathBuf,
    /// `None` only during `drop`.
    worker: Option<(Sender<Task>, JoinHandle<()>)>,
}

impl ConnectionThread {
    pub async fn start(path: &Path) -> Result<Self, StoreError> {
        let (task_sender, task_receiver) = channel();
        let (path_sender, receiver) = oneshot::channel();
        let database_path = path.to_owned();
        let builder = std::thread::Builder::new();
        let thread = builder.spawn(move || match open::open_database(&database_path) {
            Ok((database, path)) => {
                let writers = WriterLocks::new(&path);
                let _ = path_sender.send(Ok(path));
                process_tasks(database, writers, &task_receiver);
            }
            Err(error) => drop(path_sender.send(Err(error))),
        });
        let thread = thread.map_err(|error| OperationError::from(error).attach_path(path))?;
        let path = receive_result(path, receiver).await?;
        Ok(Self { path, worker: Some((task_sender, thread)) })
    }

    fn send_task(&self, task: Task) {
        if let Some((task_sender, _)) = &self.worker {
            let _ = task_sender.send(task);
        }
    }

    pub async fn run_read<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Connection, &mut WriterLocks) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (sender, receiver) = oneshot::channel();
        self.send_task(Task::Read(Box::new(|database, writers| {
            drop(sender.send(operation(database, writers)))
        })));
        receive_result(&self.path, receiver).await
    }

    /// Queues the write immediately, whether or not the returned future is awaited.
    pub fn run_write<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Connection, &mut WriterLocks) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T, StoreError>> {
        let (sender, commit_receiver) = oneshot::channel();
        let (value_sender, value_receiver) = oneshot::channel();
        let operation = |database: &Connection, writers: &mut WriterLocks| {
            operation(database, writers).map(|value| drop(value_sender.send(Ok(value))))
        };
        self.send_task(Task::Write(Box::new(operation), sender));
        async {
            receive_result(&self.path, commit_receiver).await?;
            receive_result(&self.path, value_receiver).await
        }
    }
}

/// Drains the queue, so that the database is closed cleanly before the process exits.
impl Drop for ConnectionThread {
    fn drop(&mut self) {
        if let Some((task_sender, thread)) = self.worker.take() {
            drop(task_sender);
            let _ = thread.join();
        }
    }
}

async fn receive_result<T>(
    path: &Path,
    receiver: oneshot::Receiver<Result<T>>,
) -> Result<T, StoreError> {
    match receiver.await {
        Ok(result) => result.map_err(|error| error.attach_path(path)),
        Err(_) => Err(StoreError::ConnectionThreadExited { path: path.to_owned() }),
    }
}

fn process_tasks(
    mut database: Connection,
    mut writers: WriterLocks,
    task_receiver: &Receiver<Task>,
) {
    while let Ok(first) = task_receiver.recv() {
        let mut reads = Vec::new();
        let mut writes = Vec::new();
        let mut senders = Vec::new();
        for task in [first].into_iter().chain(task_receiver.try_iter()) {
            match task {
                Task::Read(operation) => reads.push(operation),
                Task::Write(operation, sender) => {
                    writes.push(operation);
                    senders.push(sender);
                }
            }
        }
        if !writes.is_empty() {
            let results = commit_writes(&mut database, &mut writers, writes);
            let results = results.unwrap_or_else(|error| vec![Err(error); senders.len()]);
            for (sender, result) in senders.into_iter().zip(results) {
                if let Err(Err(error)) = sender.send(result) {
                    tracing::warn!(?error, "lease release or other unawaited write failed");
                }
            }
        }
        for operation in reads {
            operation(&database, &mut writers);
        }
    }
}

/// Commits `writes` in one transaction. A failed write rolls back only its own savepoint, unless
/// SQLite aborts the whole transaction.
fn commit_writes(
    database: &mut Connection,
    writers: &mut WriterLocks,
    writes: Vec<Operation<Result<()>>>,
) -> Result<Vec<Result<()>>> {
    let mut transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let mut results = Vec::new();
    for operation in writes {
        let savepoint = transaction.savepoint()?;
        let result = operation(&savepoint, writers).and_then(|()| Ok(savepoint.commit()?));
        match result {
            Err(error) if transaction.is_autocommit() => return Err(error),
            result => results.push(result),
        }
    }
    transaction.commit()?;
    Ok(results)
}
