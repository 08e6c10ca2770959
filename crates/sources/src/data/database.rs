//! A SQLite source. Queries run on masked copies of its tables, with their types and collations.

use std::fs::File;
use std::path::{Path, PathBuf};

use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, OpenFlags, params_from_iter};

use super::table_names::{NameAllocator, quote_identifier};
use crate::mask::{ColumnMasker, MASK};
use crate::text::{Blob, decode_bytes};
use crate::{Error, clip_around, mask};

pub(crate) struct Database {
    path: PathBuf,
    /// Owns the temporary file of a database that was read from an archive or a pipe.
    _copy: Option<tempfile::TempDir>,
    masks_secrets: bool,
    pub(crate) tables: Vec<DatabaseTable>,
    /// The name and the definition of each view.
    pub(crate) views: Vec<(String, String)>,
}

pub(crate) struct DatabaseTable {
    original_name: String,
    pub name: String,
    pub columns: Vec<String>,
}

impl Database {
    pub fn open(path: &Path, data: Option<&Blob>, masks_secrets: bool) -> Result<Self, Error> {
        let copy = data.map(|_| tempfile::tempdir()).transpose().map_err(Error::Scratch)?;
        let path =
            copy.as_ref().map_or(path.to_owned(), |directory| directory.path().join("source.db"));
        if let Some(data) = data {
            File::create(&path)
                .and_then(|mut file| std::io::copy(&mut data.open_reader(), &mut file))
                .map_err(Error::Scratch)?;
        }
        let mut database =
            Self { path, _copy: copy, masks_secrets, tables: Vec::new(), views: Vec::new() };
        let connection = database.connect()?;
        let mut statement = connection.prepare(
            "SELECT name, type, sql FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' AND sql NOT LIKE 'CREATE VIRTUAL%'",
        )?;
        for row in statement.query_map([], |row| <(String, String, String)>::try_from(row))? {
            let (name, kind, definition) = row?;
            if kind == "view" {
                database.views.push((name, definition));
            } else {
                let select =
                    connection.prepare(&format!("SELECT * FROM {}", quote_identifier(&name)))?;
                let columns = select.column_names().map(str::to_owned).collect();
                database.tables.push(DatabaseTable { original_name: name.clone(), name, columns });
            }
        }
        Ok(database)
    }

    fn connect(&self) -> Result<Connection, Error> {
        Ok(Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY)?)
    }

    /// Opens the database file, and the write-ahead log if that is not empty.
    pub fn open_files(&self) -> Result<Vec<File>, Error> {
        let mut log_path = self.path.clone().into_os_string();
        log_path.push("-wal");
        let has_log = std::fs::metadata(&log_path).is_ok_and(|metadata| metadata.len() > 0);
        Ok([File::open(&self.path)]
            .into_iter()
            .chain(has_log.then(|| File::open(log_path)))
            .collect::<Result<_, _>>()?)
    }

    /// A table keeps its original name unless another source already uses that name.
    pub fn allocate_table_names(&mut self, names: &mut NameAllocator) {
        self.tables.iter_mut().for_each(|table| table.name = names.allocate(&table.original_name));
        self.views.iter().for_each(|(name, _)| drop(names.allocate(name)));
    }

    /// Whether the view definitions are still valid, because no table that they use was renamed.
    pub(crate) fn supports_views(&self) -> bool {
        let is_renamed =
            |table: &DatabaseTable| !table.name.eq_ignore_ascii_case(&table.original_name);
        let is_in_view = |table: &DatabaseTable| {
            self.views.iter().any(|(_, definition)| {
                definition.to_lowercase().contains(&table.original_name.to_lowercase())
            })
        };
        !self.tables.iter().any(|table| is_renamed(table) && is_in_view(table))
    }

    pub fn list_warnings(&self, name: &str) -> Option<String> {
        (!self.supports_views()).then(|| {
            format!("the views of {name} cannot be queried, because its tables were renamed")
        })
    }

    pub(crate) fn count_rows(&self, table: &DatabaseTable) -> Result<i64, Error> {
        let query = format!("SELECT count(*) FROM {}", quote_identifier(&table.original_name));
        Ok(self.connect()?.query_row(&query, [], |row| row.get(0))?)
    }

    pub(crate) fn copy_table(
        &self,
        table: &DatabaseTable,
        target: &Connection,
    ) -> Result<(), Error> {
        let origin = self.connect()?;
        let mut definitions = Vec::new();
        for column in &table.columns {
            let (declared_type, collation, ..) =
                origin.column_metadata(None, table.original_name.as_str(), column.as_str())?;
            let declared_type =
                declared_type.map_or_default(|name| quote_identifier(&name.to_string_lossy()));
            let collation = collation.map_or_default(|name| name.to_string_lossy().to_uppercase());
            let collation =
                if matches!(&*collation, "NOCASE" | "RTRIM") { &*collation } else { "BINARY" };
            definitions
                .push(format!("{} {declared_type} COLLATE {collation}", quote_identifier(column)));
        }
        let name = quote_identifier(&table.name);
        target.execute(&format!("CREATE TABLE {name} ({})", definitions.join(", ")), [])?;
        let mut insert = target.prepare(&format!(
            "INSERT INTO {name} VALUES ({})",
            vec!["?"; definitions.len()].join(", ")
        ))?;
        let mut select =
            origin.prepare(&format!("SELECT * FROM {}", quote_identifier(&table.original_name)))?;
        let (mut rows, masker) = (select.query([])?, ColumnMasker::new(&table.columns));
        while let Some(row) = rows.next()? {
            let (mut values, mut texts) = (Vec::new(), Vec::<String>::new());
            for index in 0..table.columns.len() {
                let cell = row.get_ref(index)?;
                let text = match cell {
                    ValueRef::Text(bytes) => decode_bytes(bytes).into_owned(),
                    other => format_cell(other, usize::MAX),
                };
                values.push(match cell {
                    _ if self.masks_secrets
                        && masker.is_secret_cell(index, &text, |other| &texts[other]) =>
                    {
                        Value::Text(MASK.to_owned())
                    }
                    ValueRef::Text(_) | ValueRef::Blob(_) => Value::Text(if self.masks_secrets {
                        mask(&text).into_owned()
                    } else {
                        text.clone()
                    }),
                    ValueRef::Integer(integer) => Value::Integer(integer),
                    ValueRef::Real(real) => Value::Real(real),
                    ValueRef::Null => Value::Null,
                });
                texts.push(text);
            }
            insert.execute(params_from_iter(values))?;
        }
        Ok(())
    }
}

pub(crate) fn format_cell(cell: ValueRef<'_>, max_bytes: usize) -> String {
    match cell {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(bytes) => {
            clip_around(&String::from_utf8_lossy(bytes), 0, max_bytes).replace(['\n', '\r'], " ")
        }
        ValueRef::Blob(bytes) => format!("[{} bytes]", bytes.len()),
    }
}
