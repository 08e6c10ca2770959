//! Defines the errors of opening, reading and writing a store.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use blackboard_core::RunId;
use rusqlite::ErrorCode;

/// The storage format version, which covers the tables and the records.
pub const FORMAT_VERSION: i64 = 2;

const FALLBACK_HELP: &str = "set BLACKBOARD_STORE to another file";

/// A read or write of the store failed. Previously stored data is intact.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another process has written to `run`.
    LeaseLost {
        /// The run whose lease was lost.
        run: RunId,
    },
    /// `run` has a live writer or is queued.
    AlreadyRunning {
        /// The requested run.
        run: RunId,
    },
    /// The operation requires a job queue, which only a PostgreSQL store has.
    NoQueue,
    /// A PostgreSQL store or an exported run has a newer format than this version supports.
    UnsupportedFormat {
        /// The format version found.
        format: i64,
    },
    /// A SQLite store has a newer format than this version supports.
    UnsupportedFileFormat {
        /// The database file.
        path: PathBuf,
        /// The format version found.
        format: i64,
    },
    /// `run` fails its integrity check.
    Damaged {
        /// The requested run.
        run: RunId,
        /// The check that failed.
        reason: String,
    },
    /// `run` was deleted concurrently.
    Deleted {
        /// The requested run.
        run: RunId,
    },
    /// The task that executes a run exited without a result.
    TaskExited,
    /// The thread that owns the SQLite connection exited before replying.
    ConnectionThreadExited {
        /// The database file.
        path: PathBuf,
    },
    /// The SQLite file belongs to another program.
    ForeignDatabase {
        /// The database file.
        path: PathBuf,
    },
    /// A SQLite operation failed.
    Sqlite {
        /// The database file.
        path: PathBuf,
        /// The driver's error.
        #[source]
        source: Arc<rusqlite::Error>,
    },
    /// An I/O operation on a SQLite store, its directory or its lock files failed.
    Io {
        /// The database file.
        path: PathBuf,
        /// The operating system's error.
        #[source]
        source: Arc<std::io::Error>,
    },
    /// A PostgreSQL operation failed.
    #[cfg(feature = "postgres")]
    Postgres {
        /// The driver's error.
        #[source]
        source: Arc<sqlx::Error>,
    },
}

impl StoreError {
    /// Returns the description of the failure, without the help.
    pub fn get_cause(&self) -> String {
        match self {
            Self::LeaseLost { run } => format!("another process has changed run {run}"),
            Self::AlreadyRunning { run } => {
                format!("run {run} is already running or queued, and a run has one writer")
            }
            Self::NoQueue => "workers need a PostgreSQL store".to_owned(),
            Self::UnsupportedFormat { format } => describe_unsupported_format(*format),
            Self::UnsupportedFileFormat { path, format } => {
                prefix_with_path(path, describe_unsupported_format(*format))
            }
            Self::Damaged { run, reason } => {
                format!("run {run} is damaged or was changed: {reason}")
            }
            Self::Deleted { run } => format!("run {run} has just been deleted"),
            Self::TaskExited => "the run's task exited without a result".to_owned(),
            Self::ConnectionThreadExited { path } => {
                prefix_with_path(path, "the SQLite connection thread exited before replying")
            }
            Self::ForeignDatabase { path } => {
                prefix_with_path(path, "it is another program's database")
            }
            Self::Sqlite { path, source } => {
                let (cause, _) = describe_sqlite_error(source);
                prefix_with_path(path, format!("{cause} ({source})"))
            }
            Self::Io { path, source } => prefix_with_path(path, source),
            #[cfg(feature = "postgres")]
            Self::Postgres { source } => {
                let (cause, _) = describe_postgres_error(source);
                format!("the PostgreSQL store: {cause}")
            }
        }
    }

    /// Returns the suggested remedy. It names no command-line flag; front ends add their own help.
    pub fn get_help(&self) -> String {
        match self {
            Self::LeaseLost { .. } => "inspect the run with `blackboard show`".to_owned(),
            Self::AlreadyRunning { .. } => "wait for it, or stop it".to_owned(),
            Self::NoQueue => "set BLACKBOARD_STORE to a postgres:// URL".to_owned(),
            Self::UnsupportedFormat { .. } | Self::UnsupportedFileFormat { .. } => {
                "upgrade blackboard".to_owned()
            }
            Self::Damaged { .. } => {
                "restore the store from a backup, or delete this run".to_owned()
            }
            Self::Deleted { .. } => "list the remaining runs with `blackboard runs`".to_owned(),
            Self::TaskExited | Self::ConnectionThreadExited { .. } => "try again".to_owned(),
            Self::ForeignDatabase { .. } => FALLBACK_HELP.to_owned(),
            Self::Sqlite { source, .. } => {
                let (_, help) = describe_sqlite_error(source);
                format!("{help}, or {FALLBACK_HELP}")
            }
            Self::Io { .. } => {
                format!("check the directory's permissions and free space, or {FALLBACK_HELP}")
            }
            #[cfg(feature = "postgres")]
            Self::Postgres { source } => {
                let (_, help) = describe_postgres_error(source);
                help.to_owned()
            }
        }
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}\n  help: {}", self.get_cause(), self.get_help())
    }
}

#[cfg(feature = "postgres")]
impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Postgres { source: Arc::new(error) }
    }
}

fn prefix_with_path(path: &Path, cause: impl fmt::Display) -> String {
    format!("store {}: {cause}", path.display())
}

fn describe_unsupported_format(format: i64) -> String {
    format!(
        "a newer version wrote it, in format {format}; the maximum supported format is {FORMAT_VERSION}"
    )
}

/// Returns the cause and the help for `error`.
fn describe_sqlite_error(error: &rusqlite::Error) -> (&'static str, &'static str) {
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull) => ("the disk is full", "free some space"),
        Some(ErrorCode::SystemIoFailure) => ("the disk is full or failing", "free some space"),
        Some(ErrorCode::ReadOnly) => ("it is read-only", "check its permissions"),
        Some(ErrorCode::CannotOpen) => ("it cannot be opened", "check its path and permissions"),
        Some(ErrorCode::DatabaseBusy) => {
            ("another process has locked the database", "stop that process")
        }
        Some(ErrorCode::NotADatabase) => ("it is damaged, or not a store", "restore a backup"),
        _ => ("it is damaged", "restore a backup"),
    }
}

/// Returns the cause and the help for `error`.
#[cfg(feature = "postgres")]
fn describe_postgres_error(error: &sqlx::Error) -> (String, &'static str) {
    let cause = match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::PoolTimedOut => "timed out waiting for the server".to_owned(),
        error => error.to_string(),
    };
    let help = match error {
        sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::NotFound => {
            "check the files that the URL names, such as sslrootcert"
        }
        _ if matches!(error, sqlx::Error::Tls(_)) || cause.contains("certificate") => {
            "set the CA certificate with ?sslrootcert=FILE; \
             or on a private network, ?sslmode=disable"
        }
        _ if cause.contains("permission denied") => {
            "grant the user CREATE on the database, \
             and access to the blackboard and apalis schemas"
        }
        _ => "check the server, and BLACKBOARD_STORE",
    };
    (cause, help)
}

/// An error from opening a store.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The path or URL is invalid.
    #[error(transparent)]
    BadInput(#[from] blackboard_core::BadInput),
    /// The database failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}
