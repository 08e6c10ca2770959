//! Defines the error of an operation on the connection thread, which has no file path yet.

use std::path::Path;
use std::sync::Arc;

use crate::error::StoreError;

/// `Clone`, because a failed commit fails every write in its group.
#[derive(Debug, Clone)]
pub(super) enum OperationError {
    Sqlite(Arc<rusqlite::Error>),
    Io(Arc<std::io::Error>),
    ForeignDatabase,
    UnsupportedFormat {
        format: i64,
    },
    /// An error about one run, which is the same for every backend.
    Run(StoreError),
}

impl OperationError {
    /// Converts this error to the public error for the database file at `path`.
    pub fn attach_path(self, path: &Path) -> StoreError {
        let path = path.to_owned();
        match self {
            Self::Sqlite(source) => StoreError::Sqlite { path, source },
            Self::Io(source) => StoreError::Io { path, source },
            Self::ForeignDatabase => StoreError::ForeignDatabase { path },
            Self::UnsupportedFormat { format } => {
                StoreError::UnsupportedFileFormat { path, format }
            }
            Self::Run(error) => error,
        }
    }
}

impl From<rusqlite::Error> for OperationError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(Arc::new(error))
    }
}

impl From<std::io::Error> for OperationError {
    fn from(error: std::io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

impl From<StoreError> for OperationError {
    fn from(error: StoreError) -> Self {
        Self::Run(error)
    }
}
