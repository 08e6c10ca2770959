//! Formats the overview's metadata lines: source headings, table descriptions and the inventory.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::format::Format;
use crate::query::tables::{ColumnContent, Table};
use crate::{Error, RowRole, Source, SourceKind, TimeSpan, View};

/// Further columns are listed only by name, and beyond `MAX_NAMED_COLUMN_COUNT` only counted.
const MAX_DESCRIBED_COLUMN_COUNT: usize = 24;
pub(super) const MAX_NAMED_COLUMN_COUNT: usize = 60;

pub(super) fn format_count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Returns the `strftime` format for times in `span`, omitting the date if the span is within one
/// day.
pub(super) fn choose_time_format(span: Option<TimeSpan>) -> &'static str {
    match span {
        Some(span) if span.first.format_local("%Y") != span.last.format_local("%Y") => "%F %T",
        Some(span) if span.first.format_local("%F") != span.last.format_local("%F") => "%m-%d %T",
        _ => "%T",
    }
}

pub(super) fn format_source_heading(source: &Source) -> Result<String, Error> {
    let (summary, line_count) = (source.get_summary()?, source.text.line_count);
    let is_filtered = !source.intersect_window(source.window).is_unbounded()
        && (summary.time_span.is_some() || summary.excluded_record_count > 0);
    let mut details = match source.format {
        Format::Database => "a database".to_owned(),
        _ if !is_filtered => format_count(line_count, "line"),
        Format::Json { is_line_delimited: false, .. } => {
            format!(
                "{} of {} records in the time window",
                summary.record_count,
                summary.record_count + summary.excluded_record_count
            )
        }
        _ => format!(
            "{} of {line_count} lines in the time window",
            line_count.saturating_sub(summary.excluded_line_count)
        ),
    };
    if let Some(TimeSpan { first, last }) = summary.time_span {
        let last_format = format!("{} %Z", choose_time_format(summary.time_span));
        let _ = write!(
            details,
            ", {} to {}",
            first.format_local("%F %T"),
            last.format_local(&last_format)
        );
    }
    Ok(format!("== {} ({details})", source.get_name()))
}

/// Returns a line for each table of `source`. A text log's table is described once, in the
/// inventory.
pub(super) fn describe_source_tables(
    source: &Source,
    max_column_count: usize,
) -> Result<Vec<String>, Error> {
    let mut lines = Vec::new();
    if let Some(database) = &source.database {
        for table in &database.tables {
            lines.push(format!(
                "table {}, {}: {}",
                table.name,
                format_count(database.count_rows(table)? as u64, "row"),
                table.columns.join("; ")
            ));
        }
        lines.extend(
            database
                .views
                .iter()
                .filter(|_| database.supports_views())
                .map(|(name, _)| format!("view {name}")),
        );
    } else if let Some(table) = Table::from_source(source).filter(|_| !is_text_log(source)) {
        lines.push(describe_table(&table, max_column_count)?);
    }
    Ok(lines)
}

pub(super) fn is_text_log(source: &Source) -> bool {
    matches!(&source.format, Format::Log(format) if !format.is_json || !format.schema.has_columns())
}

pub(super) fn describe_table(table: &Table<'_>, max_column_count: usize) -> Result<String, Error> {
    let columns = table.list_columns()?;
    let is_log = table.sources[0].get_role() == RowRole::Log;
    let mut descriptions = Vec::new();
    let mut has_ambiguous_numbers = false;
    for (index, column) in columns.iter().enumerate().take(max_column_count) {
        descriptions.push(match &column.content {
            ColumnContent::Field(profile, _)
                if index < MAX_DESCRIBED_COLUMN_COUNT && (!is_log || profile.is_measurement()) =>
            {
                has_ambiguous_numbers |= profile.has_ambiguous_numbers;
                format!("{} {}", column.name, profile.describe_values())
            }
            _ => column.name.clone(),
        });
    }
    descriptions.extend(
        (columns.len() > max_column_count)
            .then(|| format!("and {} more", columns.len() - max_column_count)),
    );
    let files = if table.sources.len() > 1 {
        format!(" of {} files", table.sources.len())
    } else {
        String::new()
    };
    let note = if has_ambiguous_numbers {
        " (a mark as in 1,234 could be decimal or for thousands, so such cells are text)"
    } else {
        ""
    };
    Ok(format!(
        "table {}, {}{files}: {}{note}",
        table.name,
        format_count(table.count_rows()?, "row"),
        descriptions.join("; ")
    ))
}

pub(super) fn get_category(source: &Source) -> &'static str {
    match (source.get_kind(), source.get_role()) {
        _ if source.get_byte_count() == 0 && source.database.is_none() => "empty file",
        (SourceKind::Log, _) => "log",
        (SourceKind::BuildLog, _) => "build log",
        (SourceKind::ClusterState, _) => "cluster state file",
        (SourceKind::Diff, _) => "diff",
        (SourceKind::Document, _) => "document",
        (SourceKind::Database, _) => "database",
        (SourceKind::Table, RowRole::Metric) => "metric table",
        (SourceKind::Table, RowRole::Span) => "span table",
        (SourceKind::Table, RowRole::Alert) => "alert file",
        (SourceKind::Table, RowRole::Change) => "change table",
        (SourceKind::Table, RowRole::DatabaseStatus) => "database status table",
        (SourceKind::Table, _) => "table",
    }
}

/// Formats the file count and the line count of each category of source.
pub(super) fn format_inventory(view: &View) -> Result<Option<String>, Error> {
    if let [source] = &view.sources[..] {
        let table = Table::from_source(source)
            .filter(|_| is_text_log(source) && source.get_kind() == SourceKind::Log);
        return table.map(|table| describe_table(&table, MAX_NAMED_COLUMN_COUNT)).transpose();
    }
    let mut categories: BTreeMap<_, (u64, u64)> = BTreeMap::new();
    for source in view.sources.iter() {
        let (file_count, line_count) = categories.entry(get_category(source)).or_default();
        *file_count += 1;
        *line_count += source.text.line_count;
    }
    let describe_category = |(category, (file_count, line_count))| match line_count {
        0 => format_count(file_count, category),
        _ => {
            format!("{} ({})", format_count(file_count, category), format_count(line_count, "line"))
        }
    };
    let mut inventory = format!(
        "Sources: {}.",
        categories.into_iter().map(describe_category).collect::<Vec<_>>().join(", ")
    );
    let mut logs = view.sources.iter().filter(|source| source.get_role() == RowRole::Log);
    if let (Some(log), None) = (logs.next(), logs.next())
        && let Some(table) = Table::from_source(log).filter(|_| is_text_log(log))
    {
        let _ = write!(inventory, "\n{}", describe_table(&table, MAX_NAMED_COLUMN_COUNT)?);
    }
    Ok(Some(inventory))
}
