//! A quote from a source or a tool result.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The name of the built-in arithmetic tool, whose results are not evidence.
pub const CALCULATOR_TOOL: &str = "calculate";

/// A quote from a source or tool result. Citations on the board are verified and expanded to the
/// full line.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Citation {
    /// The name of the source or tool.
    pub source: String,
    /// The line number in the source; absent for a tool result.
    pub line: Option<u64>,
    /// The quoted text.
    pub quote: String,
    /// The arguments of the tool call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    /// The column name and the value of each cell, if the quote is a row of a CSV file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cells: Vec<(String, String)>,
    /// The `FILE:LINE` that the quote changes, if it is a line of a diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patched_line: Option<String>,
}

impl Citation {
    /// Creates a citation of `quote` in `source`, at `line` if known.
    pub fn new(source: impl Into<String>, line: Option<u64>, quote: impl Into<String>) -> Self {
        Self { source: source.into(), line, quote: quote.into(), ..Self::default() }
    }

    /// Formats the source and the line, after the changed file and line if the source is a diff.
    pub fn format_location(&self) -> String {
        match (&self.patched_line, self.line) {
            (Some(patched_line), Some(line)) => format!("{patched_line} ({}:{line})", self.source),
            (None, Some(line)) => format!("{}:{line}", self.source),
            (_, None) => self.source.clone(),
        }
    }

    /// Formats the quote, with the column name before each cell of a row.
    pub fn format_quote(&self) -> String {
        if self.cells.is_empty() { self.quote.clone() } else { format_cells(&self.cells) }
    }

    /// Returns whether the quote is a result of the calculator, which may have a numeric suffix.
    pub fn is_calculation(&self) -> bool {
        let suffix = self.source.strip_prefix(CALCULATOR_TOOL).filter(|_| self.line.is_none());
        suffix.is_some_and(|suffix| !suffix.contains(char::is_alphabetic))
    }

    /// Returns the text of `arguments` that the tool's result may merely repeat.
    pub(crate) fn format_echoed_arguments(&self) -> String {
        self.arguments.as_ref().map_or_default(format_echoed_arguments)
    }
}

pub(crate) fn format_cells<'a>(cells: impl IntoIterator<Item = &'a (String, String)>) -> String {
    let pairs: Vec<_> = cells.into_iter().map(|(name, value)| format!("{name}={value}")).collect();
    pairs.join(", ")
}

/// Joins the values in `arguments`, without a query's filters: the `WHERE` clauses of SQL, and the
/// label selectors of PromQL and LogQL. A filter's value reaches a result only from the data.
pub(crate) fn format_echoed_arguments(arguments: &Value) -> String {
    let format_field = |(name, value): (&String, &Value)| match value.as_str() {
        Some(query) if name == "query" => remove_filters(query),
        _ => format_echoed_arguments(value),
    };
    let parts: Vec<_> = match arguments {
        Value::Object(fields) => fields.iter().map(format_field).collect(),
        Value::Array(items) => items.iter().map(format_echoed_arguments).collect(),
        Value::String(text) => return text.clone(),
        other => return other.to_string(),
    };
    parts.join("\n")
}

fn remove_filters(query: &str) -> String {
    let mut is_filter = false;
    let is_retained = |token: &&str| {
        let word = token.trim_end_matches(|c: char| !c.is_alphanumeric());
        let was_filter = is_filter;
        if word.eq_ignore_ascii_case("where") || token.ends_with('{') {
            is_filter = true;
        } else if word.eq_ignore_ascii_case("select") || token.ends_with('}') {
            is_filter = false;
        }
        !was_filter
    };
    query.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_').filter(is_retained).collect()
}
