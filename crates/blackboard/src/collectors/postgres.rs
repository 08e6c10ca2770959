//! Collects PostgreSQL's sessions, locks, connection counts and replication state, and runs
//! read-only queries.

use blackboard_core::BadInput;
use blackboard_sources::static_regex;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{CollectResult, Collection, REQUEST_TIMEOUT};

const MAX_STATUS_ROW_COUNT: usize = 2000;
const MAX_ROW_CHARS: usize = 20_000;
const BEGIN_READ_ONLY: &str = "BEGIN READ ONLY; SET LOCAL statement_timeout = '10s'; \
    SET LOCAL lock_timeout = '2s'; SET LOCAL TimeZone = 'UTC'";

/// The path of each collected file, and its query.
const STATUS_QUERIES: [(&str, &str); 4] = [
    ("sessions.jsonl", include_str!("sql/sessions.sql")),
    ("connections.jsonl", include_str!("sql/connections.sql")),
    ("replicas.jsonl", include_str!("sql/replicas.sql")),
    ("slots.jsonl", include_str!("sql/slots.sql")),
];

/// Functions that PostgreSQL marks volatile because their result varies, but that change nothing.
const HARMLESS_FUNCTIONS: &str = "clock_timestamp random pg_blocking_pids pg_is_in_recovery \
    pg_current_wal_lsn pg_last_wal_receive_lsn pg_last_wal_replay_lsn pg_last_xact_replay_timestamp \
    pg_database_size pg_indexes_size pg_relation_size pg_table_size pg_total_relation_size \
    pg_stat_statements current_query system bernoulli";

#[derive(Debug, Clone)]
pub(crate) struct Server(PgConnectOptions);

impl Server {
    pub fn parse(url: &str) -> Result<Self, BadInput> {
        if static_regex!(r"(?i)^[^/]*//[^@/]*:[^@]*@|[?&]password=").is_match(url) {
            let cause = "the postgres URL has a password, which would be stored with the run";
            return Err(BadInput::new(cause, "set PGPASSWORD, or use ~/.pgpass"));
        }
        let options = blackboard_store::parse_connect_options(url).ok_or_else(|| {
            BadInput::new("the postgres URL is invalid", "write postgres://USER@HOST:PORT/DATABASE")
        })?;
        // A pooler rejects the parameter, and does not keep prepared statements.
        Ok(Self(options.extra_float_digits(None).statement_cache_capacity(0)))
    }

    async fn connect(&self) -> CollectResult<PgConnection> {
        let connection =
            tokio::time::timeout(REQUEST_TIMEOUT, PgConnection::connect_with(&self.0)).await;
        Ok(connection
            .map_err(|_| format!("connecting timed out after {} s", REQUEST_TIMEOUT.as_secs()))??)
    }

    pub async fn collect_status(&self, output: &mut Collection) -> CollectResult {
        let mut connection = self.connect().await?;
        for (path, query) in STATUS_QUERIES {
            match select_rows(&mut connection, query, MAX_STATUS_ROW_COUNT + 1).await {
                Err(error) => output.add_warning(format!("{path} was not collected: {error}")),
                Ok(rows) => {
                    if rows.len() > MAX_STATUS_ROW_COUNT {
                        output.add_warning(format!("{path} is cut at {MAX_STATUS_ROW_COUNT} rows"));
                    }
                    if rows.iter().any(|row| row["query"] == "<insufficient privilege>") {
                        output.add_warning(
                            "other roles' sessions are hidden; grant pg_monitor to this role",
                        );
                    }
                    rows.into_iter()
                        .take(MAX_STATUS_ROW_COUNT)
                        .for_each(|row| output.append_row(path, row));
                }
            }
        }
        Ok(connection.close().await?)
    }

    /// Runs a model's `query`, and returns at most `max_count` rows.
    ///
    /// A read-only transaction still lets a function end sessions, take locks or write files. Any
    /// function with such effects is volatile, so a query may not name one.
    pub async fn run_query(&self, query: &str, max_count: usize) -> CollectResult<Vec<Value>> {
        let text = query.to_lowercase();
        if static_regex!(r#"u&"|\b(?:pg_authid|pg_shadow|pg_user_mappings?|pg_subscription)\b"#)
            .is_match(&text)
        {
            return Err(
                "Unicode identifiers, and catalogs with credentials, are not allowed".into()
            );
        }
        if !static_regex!(r"^[\s(]*(?:select|with|table|values|--|/\*)").is_match(&text) {
            return Err("only a SELECT is allowed".into());
        }
        let mut connection = self.connect().await?;
        let volatile_query = "SELECT array_agg(DISTINCT lower(proname)) AS names FROM pg_proc WHERE provolatile = 'v'";
        let mut transaction = connection.begin_with(BEGIN_READ_ONLY).await?;
        let names: Vec<String> = sqlx::query_scalar(volatile_query)
            .persistent(false)
            .fetch_one(&mut *transaction)
            .await?;
        transaction.rollback().await?;
        let is_denied = |name: &&String| {
            !HARMLESS_FUNCTIONS.split(' ').any(|harmless| harmless == *name)
                && contains_identifier(&text, name)
        };
        if let Some(name) = names.iter().find(is_denied) {
            return Err(
                format!("the function {name} may have side effects, so it is not allowed").into()
            );
        }
        let rows = select_rows(&mut connection, query, max_count).await?;
        connection.close().await?;
        Ok(rows)
    }
}

fn contains_identifier(text: &str, name: &str) -> bool {
    // A digit before the name may be a number: `1pg_sleep` is two tokens in older versions.
    let name = name.replace('"', "\"\"");
    text.match_indices(&name).any(|(start, _)| {
        !text[..start].ends_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && !text[start + name.len()..]
                .starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
    })
}

/// Runs `query` as a subquery of one prepared statement, in a transaction that is rolled back.
async fn select_rows(
    connection: &mut PgConnection,
    query: &str,
    max_count: usize,
) -> CollectResult<Vec<Value>> {
    let query = query.trim().trim_end_matches(';');
    let sql = format!(
        "SELECT left(row_to_json(result_row)::text, {MAX_ROW_CHARS}) FROM (\n{query}\n) AS result_row LIMIT {max_count}"
    );
    let mut transaction = connection.begin_with(BEGIN_READ_ONLY).await?;
    let rows = sqlx::query_scalar(AssertSqlSafe(sql)).persistent(false).fetch(&mut *transaction);
    let rows: Result<Vec<String>, _> = rows.take(max_count).try_collect().await;
    transaction.rollback().await?;
    let parse_row = |row: &String| {
        serde_json::from_str(row).map_err(|_| {
            format!("a row exceeds {MAX_ROW_CHARS} characters; select fewer columns").into()
        })
    };
    // sqlx appends a line number of the server's source code to its message.
    let describe_error = |error: sqlx::Error| {
        error
            .as_database_error()
            .map_or_else(|| error.to_string(), |error| error.message().to_owned())
    };
    rows.map_err(describe_error)?.iter().map(parse_row).collect()
}
