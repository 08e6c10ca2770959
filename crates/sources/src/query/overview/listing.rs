//! Lists a view's sources, with their tables and columns.

use super::headings::{
    describe_source_tables, describe_table, format_source_heading, get_category, is_text_log,
};
use crate::query::tables::Table;
use crate::{Error, View};

/// The listing stops at the first source beyond this size.
const MAX_LISTING_BYTES: usize = 6000;
/// The number of columns that are named for each table, unless only one source is listed.
const MAX_COLUMN_COUNT: usize = 12;

impl View {
    /// Formats the sources and tables whose name contains `filter`, after the first `skip_count`.
    /// A single match is listed with all its columns.
    pub fn list_sources(&self, filter: &str, skip_count: usize) -> Result<String, Error> {
        let filter = filter.to_lowercase();
        let is_match = |name: &str| name.to_lowercase().contains(&filter);
        let mut union_tables = self.list_union_tables()?;
        union_tables.retain(|table| is_match(&table.name));
        let mut sources = self.select_sources(None)?;
        sources.retain(|source| {
            is_match(source.get_name()) || source.table_name.as_deref().is_some_and(is_match)
        });
        let total_count = union_tables.len() + sources.len();
        let max_column_count = if total_count == 1 { usize::MAX } else { MAX_COLUMN_COUNT };
        let tables = union_tables.iter().map(|table| describe_table(table, max_column_count));
        let sources = sources.iter().map(|source| {
            let heading = format_source_heading(source)?;
            let mut lines =
                vec![format!("{}: {}", get_category(source), heading.trim_prefix("== "))];
            lines.extend(describe_source_tables(source, max_column_count)?);
            if let Some(table) = Table::from_source(source).filter(|_| is_text_log(source)) {
                lines.push(describe_table(&table, max_column_count)?);
            }
            Ok(lines.join("\n  "))
        });
        let mut output = String::new();
        for (index, description) in tables.chain(sources).enumerate().skip(skip_count) {
            if output.len() > MAX_LISTING_BYTES {
                let rest_count = total_count - index;
                return Ok(format!(
                    "{output}[cut: {rest_count} more; call again with skip={index}]"
                ));
            }
            output += &(description? + "\n");
        }
        let hint = if total_count > 1 { "; name one for all its columns" } else { "" };
        Ok(format!("{output}[sources and tables: {total_count}{hint}]"))
    }
}
