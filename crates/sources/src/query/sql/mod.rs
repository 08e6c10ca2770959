//! Read-only SQL. A query imports only the tables and columns that it names.

mod import;
mod rollup;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;

use self::rollup::Rollup;
use super::View;
use super::tables::{Column, Table, UNION_PREFIX};
use crate::data::database::format_cell;
use crate::{Error, static_regex};

const MAX_ROW_COUNT: usize = 50;
const MAX_CELL_BYTES: usize = 300;
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_IDLE_SESSION_COUNT: usize = 4;
const MAX_HINTED_NAME_COUNT: usize = 100;
/// SQL functions that load external code, or that build text from character codes, which would let
/// a query return text that is in neither the sources nor the query.
const DENIED_FUNCTIONS: [&str; 4] = ["load_extension", "char", "unhex", "unistr"];

/// A temporary database that contains only one view's data.
pub(super) struct Session {
    connection: Connection,
    /// The signatures of the imported columns, for each table.
    imported: HashMap<String, BTreeSet<String>>,
    /// The signatures of the rollups that do not suit their table.
    rejected_rollups: Vec<BTreeSet<String>>,
}

/// The words of a query, in lower case.
struct QueryWords {
    words: HashSet<String>,
    needs_all_columns: bool,
}

impl QueryWords {
    fn new(query: &str) -> Self {
        let query = query.to_lowercase();
        let words = query
            .split(|character: char| !character.is_alphanumeric() && character != '_')
            .map(str::to_owned)
            .collect();
        Self {
            words,
            needs_all_columns: static_regex!(r"(?:select|distinct|all|[,.]|\*/)\s*\*|\bnatural\b")
                .is_match(&query),
        }
    }
}

impl Session {
    fn open() -> Result<Self, Error> {
        let connection = Connection::open("")?;
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")?;
        // Otherwise SQLite treats an unknown double-quoted identifier as a string literal.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 256 << 20)?;
        // Booleans are stored as 1 and 0, and also equal 'true' and 'false'.
        let is_true = |text: &str| text == "1" || text.eq_ignore_ascii_case("true");
        connection
            .create_collation("BOOLEAN", move |left, right| is_true(left).cmp(&is_true(right)))?;
        Ok(Self { connection, imported: HashMap::new(), rejected_rollups: Vec::new() })
    }

    /// Loads what `query` needs of `table`, and returns the table's columns. If `may_roll_up`, it
    /// may instead return an equivalent query over partial aggregates.
    fn prepare_table(
        &mut self,
        table: &Table<'_>,
        query: &str,
        words: &QueryWords,
        mut may_roll_up: bool,
    ) -> Result<(Vec<Column>, Option<Rollup>), Error> {
        let mut load_columns = |columns: Vec<Column>| {
            let mut rollup = if may_roll_up { Rollup::new(query, table, &columns) } else { None };
            if let Some(candidate) = &rollup
                && !self.import_rollup(table, candidate)?
            {
                (rollup, may_roll_up) = (None, false);
            }
            if rollup.is_none() {
                self.import_table(table, &columns, words)?;
            }
            Ok((columns, rollup))
        };
        // The scan for the sampled types also finds the true ones, and is repeated only if they differ.
        if let Some(columns) = table.sample_columns()? {
            load_columns(columns)?;
        }
        load_columns(table.list_columns()?)
    }

    /// Runs `query`. Its result has the column names `names`, if there are any.
    fn run_query(&mut self, query: &str, names: &[String]) -> Result<String, Error> {
        let has_count = static_regex!(r"(?i)\bcount\s*\(").is_match(query);
        let (connection, start) = (&mut self.connection, Instant::now());
        let import_limit = connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, 16 << 20)?;
        connection.progress_handler(1000, Some(move || start.elapsed() > QUERY_TIMEOUT))?;
        let reads_data = Arc::new(AtomicBool::new(false));
        let flag = reads_data.clone();
        connection.authorizer(Some(move |context: AuthContext<'_>| {
            // SQLite reports a table whose rows are only counted as the read of an unnamed column.
            let is_data = match context.action {
                AuthAction::Read { column_name, .. } => !column_name.is_empty() || has_count,
                _ => false,
            };
            flag.fetch_or(is_data, Ordering::Relaxed);
            authorize_action(&context.action)
        }))?;
        let result = format_rows(connection, query, names);
        connection.authorizer(None::<fn(AuthContext<'_>) -> Authorization>)?;
        connection.progress_handler(0, None::<fn() -> bool>)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, import_limit)?;
        if result.is_ok() && !reads_data.load(Ordering::Relaxed) {
            return Err(Error::ConstantQuery);
        }
        result.map_err(|error| {
            if start.elapsed() > QUERY_TIMEOUT {
                Error::QueryTimeout { seconds: QUERY_TIMEOUT.as_secs() }
            } else {
                error.into()
            }
        })
    }
}

/// Allows only reads of the imported tables.
fn authorize_action(action: &AuthAction<'_>) -> Authorization {
    match *action {
        AuthAction::Select | AuthAction::Recursive => Authorization::Allow,
        AuthAction::Read { table_name, .. }
            if !["sqlite_", "pragma_", "dbstat"]
                .iter()
                .any(|prefix| table_name.to_lowercase().starts_with(prefix)) =>
        {
            Authorization::Allow
        }
        AuthAction::Function { function_name } if !DENIED_FUNCTIONS.contains(&function_name) => {
            Authorization::Allow
        }
        _ => Authorization::Deny,
    }
}

impl View {
    /// Runs one `SELECT` on this view's tables, and formats its rows.
    pub fn query_sql(&self, query: &str) -> Result<String, Error> {
        // A concurrent query opens another session, so that a slow query delays no other.
        let idle_session = self.sql_sessions.lock().pop();
        let mut session = idle_session.map_or_else(Session::open, Ok)?;
        let result = self.query_session(&mut session, query);
        let mut idle_sessions = self.sql_sessions.lock();
        if idle_sessions.len() < MAX_IDLE_SESSION_COUNT {
            idle_sessions.push(session);
        }
        result
    }

    fn query_session(&self, session: &mut Session, query: &str) -> Result<String, Error> {
        let words = QueryWords::new(query);
        let mut tables: Vec<_> =
            self.sources.iter().filter_map(|source| Table::from_source(source)).collect();
        if words.words.iter().any(|word| word.starts_with(UNION_PREFIX)) {
            tables.extend(self.list_union_tables()?);
        }
        tables.retain(|table| words.words.contains(&table.name));
        let (mut column_names, mut rollup) = (Vec::new(), None);
        let may_roll_up = tables.len() == 1 && !words.needs_all_columns;
        for table in &tables {
            let columns;
            (columns, rollup) = session.prepare_table(table, query, &words, may_roll_up)?;
            column_names.extend(columns.into_iter().map(|column| column.name));
        }
        for source in self.sources.iter() {
            column_names.extend(session.import_database(source, &words)?);
        }
        let result = match rollup {
            Some(rollup) => session.run_rollup(query, &rollup),
            None => session.run_query(query, &[]),
        };
        let error = match result {
            Err(error @ Error::Sql(_)) => error,
            result => return result,
        };
        let reason = error.to_string();
        let (label, mut names) = match reason.split(':').next() {
            Some("no such column") => ("columns", column_names),
            Some("no such table") => ("tables", self.list_table_names()?),
            _ => return Err(error),
        };
        names.truncate(MAX_HINTED_NAME_COUNT);
        Err(Error::UnknownSqlName {
            reason,
            hint: format!("the {label} include {}", names.join(", ")),
        })
    }

    fn list_table_names(&self) -> Result<Vec<String>, Error> {
        let mut names: Vec<_> =
            self.list_union_tables()?.into_iter().map(|table| table.name).collect();
        for source in self.sources.iter() {
            names.extend(source.table_name.clone());
            names.extend(
                source
                    .database
                    .iter()
                    .flat_map(|database| &database.tables)
                    .map(|table| table.name.clone()),
            );
        }
        Ok(names)
    }
}

/// Formats each row with its column names, so that the row can be quoted alone.
fn format_rows(connection: &Connection, query: &str, names: &[String]) -> rusqlite::Result<String> {
    let mut statement = connection.prepare(query)?;
    let get_name = |(index, name)| names.get(index).map_or(name, String::as_str).replace('\n', " ");
    let names: Vec<_> = statement.column_names().enumerate().map(get_name).collect();
    let (mut rows, mut output, mut row_count) = (statement.query([])?, String::new(), 0);
    while let Some(row) = rows.next()? {
        row_count += 1;
        if row_count > MAX_ROW_COUNT {
            return Ok(format!(
                "{output}[cut after {MAX_ROW_COUNT} rows; aggregate, filter, or continue with OFFSET]"
            ));
        }
        let cells = names.iter().enumerate().map(|(index, name)| {
            Ok(format!("{name}={}", format_cell(row.get_ref(index)?, MAX_CELL_BYTES)))
        });
        let _ = writeln!(output, "{}", cells.collect::<rusqlite::Result<Vec<_>>>()?.join(", "));
    }
    Ok(format!("{output}[rows: {row_count}]"))
}
