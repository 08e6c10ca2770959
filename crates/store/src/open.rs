//! Chooses a backend from a path or a URL.

use std::path::Path;
use std::sync::Arc;

use blackboard_core::BadInput;

use crate::backend::RunStore;
use crate::error::OpenError;

/// Opens the SQLite file at `location`, creating it with owner-only permissions if necessary. With
/// the feature `postgres`, `location` may also be a `postgres://` URL.
pub async fn open_backend(location: impl AsRef<Path>) -> Result<Arc<dyn RunStore>, OpenError> {
    let url = location.as_ref().to_string_lossy();
    let cause = match url.split_once("://") {
        None if url
            .split(' ')
            .any(|setting| setting.starts_with("host=") || setting.starts_with("dbname=")) =>
        {
            "the store location is a key=value connection string"
        }
        None => return Ok(Arc::new(crate::sqlite::Sqlite::open(location.as_ref()).await?)),
        #[cfg(feature = "postgres")]
        Some(("postgres" | "postgresql", _)) => {
            return Ok(Arc::new(crate::postgres::Postgres::open(&url).await?));
        }
        Some(_) if cfg!(feature = "postgres") => "the store URL's scheme is not postgres://",
        Some(_) => "the store is a URL, and this build lacks the Cargo feature `postgres`",
    };
    Err(BadInput::new(cause, "specify the path of a SQLite file, or a postgres:// URL").into())
}
