//! Executes statements on a connection pool, directly or through a pooler such as PgBouncer.
//!
//! sqlx prepares a statement and executes it in separate round trips. In transaction mode a pooler
//! may route them to different server connections, so each statement then has its own transaction.

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use sqlx::postgres::{PgQueryResult, PgRow, PgStatement, PgTypeInfo};
use sqlx::{Either, Execute, Executor, PgConnection, PgPool, Postgres, SqlStr, Transaction};

use super::connection::into_sqlx_error;

#[derive(Debug, Clone)]
pub(super) struct Database {
    pub pool: PgPool,
    pub is_behind_pooler: bool,
}

impl Database {
    /// Begins a transaction whose locks are released if this process is suspended.
    pub async fn begin_transaction(&self) -> sqlx::Result<Transaction<'static, Postgres>> {
        self.pool.begin_with("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'").await
    }

    /// Calls `query`, which uses apalis's queries, with a connection.
    pub async fn run_queue_query<T>(
        &self,
        query: impl AsyncFnOnce(&mut PgConnection) -> Result<T, apalis_postgres::Error>,
    ) -> sqlx::Result<T> {
        if !self.is_behind_pooler {
            return query(&mut *self.pool.acquire().await?).await.map_err(into_sqlx_error);
        }
        let mut transaction = self.begin_transaction().await?;
        let output = query(&mut transaction).await.map_err(into_sqlx_error)?;
        transaction.commit().await.map(|()| output)
    }
}

impl<'c> Executor<'c> for &'c Database {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(
        self,
        query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        if !self.is_behind_pooler {
            return self.pool.fetch_many(query);
        }
        let fetch_all = async move {
            let mut transaction = self.begin_transaction().await?;
            let items: Vec<_> = transaction.fetch_many(query).try_collect().await?;
            transaction.commit().await?;
            Ok(stream::iter(items).map(Ok))
        };
        fetch_all.try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        self.fetch_all(query).map_ok(|rows| rows.into_iter().next()).boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'c: 'e,
    {
        self.pool.prepare_with(sql, parameters)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<sqlx::Describe<Postgres>>>
    where
        'c: 'e,
    {
        self.pool.describe(sql)
    }
}
