//! The built-in tools: queries over sources, and the calculator.

use blackboard_core::CALCULATOR_TOOL;
use blackboard_sources::{Grouping, Search, Timestamp, View, Window, parse_time_argument};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Tool;
use crate::experts::calculate;
use crate::experts::expert::ExpertError;
use crate::task::run_blocking;

/// A tool over a specialist's sources. Only the first of `parameters` is required.
struct SourceTool {
    name: &'static str,
    description: &'static str,
    parameters: &'static [&'static str],
    is_applicable: fn(&View) -> bool,
    run: fn(&View, &Value) -> Result<String, ExpertError>,
}

const SOURCE_TOOLS: &[SourceTool] = &[
    SourceTool {
        name: "search",
        description: "Finds lines by regular expression (no look-around), in all your sources or in \
            one. `context` adds lines around each. Times are written as 2027-01-02 02:00.",
        parameters: &["pattern", "source", "context", "since", "until", "skip"],
        is_applicable: |_| true,
        run: |view, arguments| {
            get_required_string(arguments, "pattern")?;
            Ok(view.search(&parse_search(arguments)?)?)
        },
    },
    SourceTool {
        name: "read",
        description: "Reads up to 100 lines of a source, by their numbers.",
        parameters: &["source", "from", "to"],
        is_applicable: |_| true,
        run: |view, arguments| {
            let (from, to) = (get_integer(arguments, "from"), get_integer(arguments, "to"));
            Ok(view.read_lines(get_required_string(arguments, "source")?, from.unwrap_or(1), to)?)
        },
    },
    SourceTool {
        name: "count",
        description: "Counts the records that match a regular expression, in groups. `match` groups \
            by the pattern's first capture group.",
        parameters: &["pattern", "group_by", "source", "since", "until", "skip"],
        is_applicable: |_| true,
        run: |view, arguments| {
            let grouping = Option::<Grouping>::deserialize(&arguments["group_by"])?;
            Ok(view.count_matches(&parse_search(arguments)?, grouping.unwrap_or_default())?)
        },
    },
    SourceTool {
        name: "compare",
        description: "Ranks the log patterns and series that changed most from before to after \
            `time`. `pattern` selects records and series names.",
        parameters: &["time", "pattern", "source", "skip"],
        is_applicable: View::has_tables,
        run: |view, arguments| {
            let seconds = parse_time_argument(get_required_string(arguments, "time")?)?;
            Ok(view.compare_periods(&parse_search(arguments)?, Timestamp::from_seconds(seconds))?)
        },
    },
    SourceTool {
        name: "sql",
        description: "Runs one SQLite SELECT on the tables in your sources. Each log is a table too.",
        parameters: &["query"],
        is_applicable: View::has_tables,
        run: |view, arguments| Ok(view.query_sql(get_required_string(arguments, "query")?)?),
    },
    SourceTool {
        name: "find_passages",
        description: "Ranks the passages of your documents by the words of a question.",
        parameters: &["query"],
        is_applicable: View::has_documents,
        run: |view, arguments| Ok(view.search_passages(get_required_string(arguments, "query")?)?),
    },
    SourceTool {
        name: "list_sources",
        description: "Lists the sources and tables whose name contains `name`, which may be empty, \
            with their columns.",
        parameters: &["name", "skip"],
        is_applicable: |_| true,
        run: |view, arguments| {
            let name = get_optional_string(arguments, "name").unwrap_or("");
            Ok(view.list_sources(name, parse_search(arguments)?.skip_count)?)
        },
    },
];

pub(crate) fn create_source_tools(view: &View) -> Vec<Tool> {
    let create_tool = |&SourceTool { name, description, parameters, run, .. }: &SourceTool| {
        let view = view.clone();
        let function = move |arguments| {
            let view = view.clone();
            async move { run_blocking(move || run(&view, &arguments)).await }
        };
        Tool::new(name, description, build_schema(parameters), function).read_only()
    };
    SOURCE_TOOLS.iter().filter(|tool| (tool.is_applicable)(view)).map(create_tool).collect()
}

pub(crate) fn create_calculator_tool() -> Tool {
    let description = "Does exact arithmetic, with percentages and units.";
    let function = |arguments: Value| async move {
        let expression = get_required_string(&arguments, "expression")?;
        Ok(calculate(expression)?.text)
    };
    Tool::new(CALCULATOR_TOOL, description, build_schema(&["expression"]), function).read_only()
}

/// Builds an object schema in which only the first of `parameters` is required.
pub(crate) fn build_schema(parameters: &[&str]) -> Value {
    let build_property = |name: &&str| {
        let schema = match *name {
            "context" | "from" | "to" | "skip" => json!({"type": "integer"}),
            "group_by" => {
                json!({"type": "string", "enum": ["source", "component", "minute", "hour", "match"]})
            }
            _ => json!({"type": "string"}),
        };
        (name.to_string(), schema)
    };
    let properties = Value::Object(parameters.iter().map(build_property).collect());
    json!({"type": "object", "properties": properties, "required": parameters[..1], "additionalProperties": false})
}

fn parse_search(arguments: &Value) -> Result<Search, ExpertError> {
    let get_string = |name| get_optional_string(arguments, name);
    Ok(Search {
        pattern: get_string("pattern").unwrap_or("").to_owned(),
        source: get_string("source").map(str::to_owned),
        context: get_integer(arguments, "context").unwrap_or(0),
        window: Window::parse(get_string("since"), get_string("until"))?,
        skip_count: get_integer(arguments, "skip").unwrap_or(0) as usize,
    })
}

pub(crate) fn get_optional_string<'a>(arguments: &'a Value, name: &str) -> Option<&'a str> {
    arguments[name].as_str().filter(|text| !text.is_empty())
}

pub(crate) fn get_required_string<'a>(
    arguments: &'a Value,
    name: &str,
) -> Result<&'a str, ExpertError> {
    get_optional_string(arguments, name).ok_or_else(|| format!("`{name}` is missing").into())
}

fn get_integer(arguments: &Value, name: &str) -> Option<u64> {
    arguments[name].as_u64().or_else(|| get_optional_string(arguments, name)?.parse().ok())
}
