//! Validates solutions against a user-supplied JSON Schema.

use std::sync::Arc;

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind::{AnyOf, Constant, Enum, Type};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::board::markup::write_escaped;
use crate::error::BadInput;
use crate::json;

const MAX_SCHEMA_BYTES: usize = 256 << 10;

/// A compiled JSON Schema for the solution. It can contain only internal references.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub struct SolutionSchema(Arc<(Value, Validator)>);

impl SolutionSchema {
    /// Compiles `schema`. Fails if it is invalid, exceeds 256 KiB, or refers to a file or URL.
    pub fn new(schema: Value) -> Result<Self, BadInput> {
        if schema.to_string().len() > MAX_SCHEMA_BYTES {
            let cause = format!("the schema exceeds the limit of {} KiB", MAX_SCHEMA_BYTES >> 10);
            return Err(BadInput::new(
                cause,
                "remove the definitions that the answer does not need",
            ));
        }
        let validator = jsonschema::options().should_validate_formats(true).build(&schema);
        let validator = validator.map_err(|error| {
            let help = "provide a JSON Schema that refers only to its own `$defs`";
            BadInput::new(format!("the schema is not valid: {error}"), help)
        })?;
        Ok(Self(Arc::new((schema, validator))))
    }

    /// Returns the schema as JSON.
    pub fn get_schema(&self) -> &Value {
        &self.0.0
    }

    /// Parses `text` as JSON, or else as a plain string, and validates the value. Returns the
    /// validation message on failure.
    pub(crate) fn parse_solution(&self, text: &str) -> Result<Value, String> {
        let validator = &self.0.1;
        let string_value = Value::from(text);
        // Number and object constraints do not apply to strings, so the string is only a fallback.
        let has_wrong_type = |value: &Value| {
            validator.iter_errors(value).any(|error| {
                let is_type_error = matches!(
                    error.kind(),
                    Type { .. } | Enum { .. } | Constant { .. } | AnyOf { .. }
                );
                is_type_error && error.instance_path().is_empty()
            })
        };
        let value = match serde_json::from_str(text).ok() {
            Some(value) if !has_wrong_type(&value) || !validator.is_valid(&string_value) => {
                if json::parse_value(text).is_some_and(|exact| exact != value) {
                    return Err("does not meet the schema: a whole number of over 64 bits is exact only as a string".into());
                }
                value
            }
            _ => string_value,
        };
        match validator.validate(&value) {
            Ok(()) => Ok(value),
            Err(error) => {
                let path = error.instance_path().to_string();
                let location = if path.is_empty() { path } else { format!(" at {path}") };
                Err(format!("does not meet the schema{location}: {}", error.masked()))
            }
        }
    }

    /// Appends the instruction that the reply's `field` must satisfy the schema.
    pub(crate) fn write_to_prompt(&self, field: &str, output: &mut String) {
        output.extend([
            "\n\nGive \"",
            field,
            "\" as JSON, and nothing else, that meets this schema:\n",
        ]);
        write_escaped(&self.get_schema().to_string(), output);
    }
}

impl PartialEq for SolutionSchema {
    fn eq(&self, other: &Self) -> bool {
        self.get_schema() == other.get_schema()
    }
}

impl From<SolutionSchema> for Value {
    fn from(solution_schema: SolutionSchema) -> Self {
        solution_schema.get_schema().clone()
    }
}

impl TryFrom<Value> for SolutionSchema {
    type Error = BadInput;

    fn try_from(schema: Value) -> Result<Self, BadInput> {
        Self::new(schema)
    }
}
