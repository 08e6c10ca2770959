//! Connects to PostgreSQL, applies migrations and retries transient errors.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use apalis_postgres::PostgresStorage;
use blackboard_core::BadInput;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::{Connection, PgConnection, Row};

use super::database::Database;
use crate::error::{FORMAT_VERSION, OpenError, StoreError};

const MIGRATIONS: [&str; FORMAT_VERSION as usize] = [
    include_str!("../../migrations/postgres/1.sql"),
    include_str!("../../migrations/postgres/2.sql"),
];
const MAX_CONNECTIONS: u32 = 8;
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long transient errors are retried.
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);

/// Parses a `postgres://` URL. For a remote host, TLS is verified unless the URL says otherwise.
///
/// There is no error message, because the parser's could contain part of the password.
pub fn parse_connect_options(url: &str) -> Option<PgConnectOptions> {
    let mut options: PgConnectOptions = url.parse().ok()?;
    let host = options.get_host().trim_matches(['[', ']']);
    let is_local = options.get_socket().is_some()
        || host == "localhost"
        || host.starts_with('/')
        || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    // The default `sslmode=prefer` falls back to plaintext and accepts any certificate.
    if !is_local
        && matches!(options.get_ssl_mode(), PgSslMode::Prefer)
        && !url.contains("mode=prefer")
    {
        options = options.ssl_mode(PgSslMode::VerifyFull);
    }
    Some(options.application_name("blackboard"))
}

pub(super) async fn connect_pool(url: &str) -> Result<Database, OpenError> {
    let help = "write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters in \
                the password percent-encoded, and check any sslmode";
    let mut options = parse_connect_options(url)
        .ok_or_else(|| BadInput::new("the store URL is invalid", help))?;
    let direct_connection = connect_directly(&options).await.map_err(StoreError::from)?;
    let is_behind_pooler = direct_connection.is_none();
    if is_behind_pooler {
        options = options.extra_float_digits(None).statement_cache_capacity(0);
    }
    let mut connection = match direct_connection {
        Some(connection) => connection,
        None => connect_with_timeout(&options).await.map_err(StoreError::from)?,
    };
    migrate_if_outdated(&mut connection).await?;
    let _ = connection.close().await;
    let pool = PgPoolOptions::new().max_connections(MAX_CONNECTIONS).test_before_acquire(false);
    Ok(Database {
        pool: pool.acquire_timeout(ATTEMPT_TIMEOUT).connect_lazy_with(options),
        is_behind_pooler,
    })
}

async fn connect_with_timeout(options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
    let connection =
        tokio::time::timeout(ATTEMPT_TIMEOUT, PgConnection::connect_with(options)).await;
    connection.unwrap_or(Err(sqlx::Error::PoolTimedOut))
}

/// Connects, or returns `None` if the peer is a pooler. sqlx sends `extra_float_digits = 2` at
/// startup, which a pooler either rejects or does not pass to the server.
async fn connect_directly(options: &PgConnectOptions) -> sqlx::Result<Option<PgConnection>> {
    let mut connection = match connect_with_timeout(options).await {
        Err(error) if error.to_string().contains("extra_float_digits") => return Ok(None),
        connection => connection?,
    };
    let row = sqlx::raw_sql("SHOW extra_float_digits").fetch_one(&mut connection).await?;
    Ok((row.try_get::<&str, _>(0)? == "2").then_some(connection))
}

async fn read_format(database: &mut PgConnection) -> Result<i64, StoreError> {
    let sql = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'blackboard' AND tablename = 'format')";
    if !sqlx::query_scalar(sql).fetch_one(&mut *database).await? {
        return Ok(0);
    }
    match sqlx::query_scalar("SELECT version FROM blackboard.format").fetch_one(database).await? {
        format if format > FORMAT_VERSION => Err(StoreError::UnsupportedFormat { format }),
        format => Ok(format),
    }
}

/// Creates the queue's tables first, so a store at the current format always has them. Everything
/// is in one transaction, which a pooler keeps on one server connection.
async fn migrate_if_outdated(connection: &mut PgConnection) -> Result<(), StoreError> {
    let mut transaction = connection.begin().await?;
    if read_format(&mut transaction).await? == FORMAT_VERSION {
        return Ok(transaction.commit().await?);
    }
    let sql = "SELECT pg_advisory_xact_lock(hashtext('blackboard'))";
    sqlx::query(sql).execute(&mut *transaction).await?;
    let current_format = read_format(&mut transaction).await?;
    let mut queue_migrator = PostgresStorage::migrations();
    queue_migrator
        .set_locking(false)
        .run_direct(None, &mut *transaction, false)
        .await
        .map_err(sqlx::Error::from)?;
    for migration in MIGRATIONS.into_iter().skip(current_format as usize) {
        sqlx::raw_sql(migration).execute(&mut *transaction).await?;
    }
    Ok(transaction.commit().await?)
}

pub(super) fn into_sqlx_error(error: apalis_postgres::Error) -> sqlx::Error {
    match error {
        apalis_postgres::Error::Database(error) => error,
        other => sqlx::Error::Decode(other.into()),
    }
}

/// Retries `operation` on transient errors for `RETRY_TIMEOUT`. It must be idempotent.
pub(super) async fn retry_transient<T, F: Future<Output = sqlx::Result<T>>>(
    operation: impl Fn() -> F,
) -> Result<T, StoreError> {
    let started = Instant::now();
    let mut retry_count = 0_u32;
    loop {
        let result = tokio::time::timeout(ATTEMPT_TIMEOUT, operation()).await;
        match result.unwrap_or(Err(sqlx::Error::PoolTimedOut)) {
            // A suspended process can exceed the timeout without retrying, so allow at least 3
            // retries.
            Err(error)
                if is_transient(&error)
                    && (retry_count < 3 || started.elapsed() < RETRY_TIMEOUT) =>
            {
                tracing::debug!(%error, retry_count, "retrying after a transient database error");
                let backoff = Duration::from_millis(fastrand::u64(..50 << retry_count.min(5)));
                tokio::time::sleep(backoff).await;
                retry_count += 1;
            }
            result => return Ok(result?),
        }
    }
}

/// Returns whether `error` is a lost connection, a server restart, the connection limit or a
/// deadlock.
fn is_transient(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
    matches!(error, sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::Protocol(_))
        || ["08", "57P", "53300", "40", "25P03"].iter().any(|class| code.starts_with(class))
}
