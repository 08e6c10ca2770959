//! Reads the rows of a database server's status views.

use std::collections::HashMap;

use crate::{Error, Location, RowRole, Source};

/// A session, a connection count, a replica or a replication slot.
#[derive(Debug, Clone)]
pub struct StatusRow {
    cells: HashMap<String, String>,
    /// The location of the row in its source.
    pub location: Location,
}

impl StatusRow {
    /// Returns the cell of `column`, which is empty if the row has none.
    pub fn get_text(&self, column: &str) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// Returns the cell of `column`, if it is a number.
    pub fn get_number(&self, column: &str) -> Option<f64> {
        self.get_text(column).parse().ok()
    }
}

impl Source {
    /// Reads the rows. Empty unless the source is a table of database status.
    pub fn read_status_rows(&self) -> Result<Vec<StatusRow>, Error> {
        let mut rows = Vec::new();
        if self.get_role() == RowRole::DatabaseStatus {
            self.for_each_record(|record| {
                let cells = record
                    .fields
                    .iter()
                    .map(|field| (field.name.to_string(), field.value.to_string()));
                rows.push(StatusRow { cells: cells.collect(), location: record.location });
            })?;
        }
        Ok(rows)
    }
}
