//! Imports into SQLite the tables and columns that a query names.

use rusqlite::types::Value;
use rusqlite::{Transaction, params_from_iter};

use super::{QueryWords, Session};
use crate::data::table_names::quote_identifier;
use crate::query::tables::{Column, Table};
use crate::syntax::template::TemplateBuilder;
use crate::{Error, Record, Source, static_regex};

/// The number of values in one `INSERT`, since executing a statement costs more than adding a row.
const BATCH_VALUE_COUNT: usize = 512;

/// Replaces the table `name` with an empty one that has the column `definitions`.
pub(super) fn create_table(
    transaction: &Transaction<'_>,
    name: &str,
    definitions: &[String],
) -> rusqlite::Result<()> {
    let name = quote_identifier(name);
    transaction.execute_batch(&format!(
        "DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({})",
        definitions.join(", ")
    ))
}

/// Appends `values` to the table `name`, as rows of `width` values.
pub(super) fn insert_rows(
    transaction: &Transaction<'_>,
    name: &str,
    width: usize,
    values: &[Value],
) -> rusqlite::Result<()> {
    let row = format!("({})", vec!["?"; width].join(", "));
    let prepare_insert = |row_count| {
        transaction.prepare_cached(&format!(
            "INSERT INTO {} VALUES {}",
            quote_identifier(name),
            vec![&*row; row_count].join(", ")
        ))
    };
    let row_count = BATCH_VALUE_COUNT.div_ceil(width);
    let batches = values.chunks_exact(row_count * width);
    for (row_count, batches) in
        [(row_count, batches.clone()), (1, batches.remainder().chunks_exact(width))]
    {
        let mut insert = prepare_insert(row_count)?;
        for batch in batches {
            insert.execute(params_from_iter(batch))?;
        }
    }
    Ok(())
}

impl Session {
    /// Imports those of the `columns` of `table` that `query` uses, unless they are present.
    pub(super) fn import_table(
        &mut self,
        table: &Table<'_>,
        columns: &[Column],
        query: &QueryWords,
    ) -> Result<(), Error> {
        let imported = self.imported.get(&table.name);
        let is_imported = |column: &&Column| {
            imported.is_some_and(|signatures| signatures.contains(&column.get_signature()))
        };
        let is_needed = |column: &&Column| {
            query.needs_all_columns || query.words.contains(&column.name) || is_imported(column)
        };
        let columns: Vec<_> = columns.iter().filter(is_needed).collect();
        if imported.is_some_and(|signatures| signatures.len() == columns.len())
            && columns.iter().all(is_imported)
        {
            return Ok(());
        }
        let mut definitions: Vec<_> =
            columns.iter().map(|column| column.format_definition()).collect();
        // A table needs a column even if the query only counts its rows.
        definitions.extend(columns.is_empty().then(|| "\"no column\"".to_owned()));
        let (transaction, mut result) = (self.connection.transaction()?, Ok(()));
        create_table(&transaction, &table.name, &definitions)?;
        for source in &table.sources {
            let read_row = |(values, builder): &mut (Vec<Value>, TemplateBuilder),
                            record: &Record<'_>| {
                values.extend(
                    columns.iter().map(|column| column.read_value(source, record, builder)),
                );
                values.extend(columns.is_empty().then_some(Value::Null));
            };
            source.fold_records(read_row, |(values, _)| {
                if result.is_ok() {
                    result = insert_rows(&transaction, &table.name, definitions.len(), &values);
                }
            })?;
        }
        result.and_then(|()| transaction.commit())?;
        self.imported.insert(
            table.name.clone(),
            columns.iter().map(|column| column.get_signature()).collect(),
        );
        Ok(())
    }

    /// Copies the tables of a SQLite source that a query names, or all of them if it names a view.
    pub(super) fn import_database(
        &mut self,
        source: &Source,
        query: &QueryWords,
    ) -> Result<Vec<String>, Error> {
        let Some(database) = &source.database else { return Ok(Vec::new()) };
        let is_named = |name: &str| QueryWords::new(name).words.is_subset(&query.words);
        let needs_views =
            database.supports_views() && database.views.iter().any(|(name, _)| is_named(name));
        let mut column_names = Vec::new();
        for table in database.tables.iter().filter(|table| needs_views || is_named(&table.name)) {
            if !self.imported.contains_key(&table.name) {
                let transaction = self.connection.transaction()?;
                database.copy_table(table, &transaction)?;
                transaction.commit()?;
                self.imported.insert(table.name.clone(), Default::default());
            }
            column_names.extend(table.columns.iter().cloned());
        }
        for (name, definition) in database.views.iter().filter(|_| needs_views) {
            if !self.imported.contains_key(name)
                && static_regex!(r"(?i)^CREATE\s+VIEW\s").is_match(definition)
            {
                self.connection.execute(definition, [])?;
                self.imported.insert(name.clone(), Default::default());
            }
        }
        Ok(column_names)
    }
}
