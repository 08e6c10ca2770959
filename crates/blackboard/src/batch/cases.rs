//! Reads the cases of a batch.

use std::io::Read;

use blackboard_core::BadInput;
use serde_json::Value;

use crate::rows::{Row, read_rows};

const HELP: &str = r#"write each line as {"id": "a", "problem": "Why?"}"#;

/// One problem of a batch.
#[derive(Debug, Clone, PartialEq)]
pub struct Case {
    /// The id that labels its result.
    pub id: Value,
    /// The problem, or the error from parsing its row.
    pub problem: Result<String, BadInput>,
}

impl Case {
    /// Creates a case from `id` and `problem`.
    pub fn new(id: impl Into<Value>, problem: impl Into<String>) -> Self {
        Self { id: id.into(), problem: Ok(problem.into()) }
    }
}

/// Reads lines of `{"id", "problem"}`, or CSV with those columns. `id` is optional.
pub fn read_cases<R: Read + Send + 'static>(
    source: R,
) -> Result<impl Iterator<Item = Case> + Send + use<R>, BadInput> {
    let parse_case = |row: Row| {
        let (id, problem) = row.parse_with(|row| match row.take_value("problem") {
            Some(Value::String(problem)) => Ok(problem),
            _ => Err(BadInput::new("it has no text under `problem`", HELP)),
        });
        Case { id, problem }
    };
    Ok(read_rows(source, &["problem"], HELP)?.map(parse_case))
}
