//! Opens a SQLite store: restricts its permissions, rejects foreign databases and migrates it.

use std::fs::{DirBuilder, File, OpenOptions};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::Connection;

use super::error::OperationError;
use super::writer_lock::WriterLocks;
use crate::error::FORMAT_VERSION;

/// "BKBD".
const APPLICATION_ID: i32 = 0x424b_4244;
/// The format version is the number of applied migrations. A released migration never changes.
const MIGRATIONS: [&str; FORMAT_VERSION as usize] =
    [include_str!("../../migrations/sqlite/1.sql"), include_str!("../../migrations/sqlite/2.sql")];

/// Returns the connection and the canonical path of the file.
pub(super) fn open_database(path: &Path) -> Result<(Connection, PathBuf), OperationError> {
    if !path.try_exists()? {
        create_private_directory(path.parent().unwrap_or(path))?;
        open_private_file(path)?;
    }
    let path = path.canonicalize()?;
    let mut database = Connection::open(&path)?;
    database.busy_timeout(Duration::from_secs(30))?;
    if read_version(&database)? < MIGRATIONS.len() {
        apply_migrations(&mut database, &path)?;
    }
    let pragmas = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON";
    database.execute_batch(pragmas)?;
    Ok((database, path))
}

fn read_version(database: &Connection) -> Result<usize, OperationError> {
    let sql = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
               FROM pragma_application_id, pragma_user_version";
    let max_version = MIGRATIONS.len();
    match database.query_row(sql, [], |row| <(i32, i32, u32)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, version, _) if version as usize <= max_version => Ok(version as usize),
        (APPLICATION_ID, version, _) => {
            Err(OperationError::UnsupportedFormat { format: version.into() })
        }
        _ => Err(OperationError::ForeignDatabase),
    }
}

fn apply_migrations(database: &mut Connection, path: &Path) -> Result<(), OperationError> {
    // SQLite ignores the busy timeout while it changes the journal mode.
    let _setup_lock = WriterLocks::new(path).lock_setup()?;
    let current_version = read_version(database)?;
    if current_version == 0 {
        #[cfg(unix)]
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o600))?;
        database.pragma_update(None, "journal_mode", "WAL")?;
    }
    for (index, sql) in MIGRATIONS.iter().enumerate().skip(current_version) {
        let transaction = database.transaction()?;
        transaction.execute_batch(sql)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", index as u32 + 1)?;
        transaction.commit()?;
    }
    Ok(())
}

pub(super) fn create_private_directory(path: &Path) -> std::io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

pub(super) fn open_private_file(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    options.mode(0o600);
    options.create(true).write(true).truncate(false).open(path)
}
