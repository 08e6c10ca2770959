//! Tools that specialists call: user-defined, MCP and built-in.

pub(crate) mod builtin;
pub(crate) mod command;
mod command_tool;
pub(crate) mod mcp;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use blackboard_core::ToolSpec;
pub use blackboard_models::Program;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

pub(crate) use self::builtin::{create_calculator_tool, create_source_tools};
pub use self::command::Command;
pub use self::mcp::McpServer;
use crate::experts::expert::ExpertError;

/// The default timeout of a tool call.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

type ToolFunction = dyn Fn(Value) -> BoxFuture<'static, Result<String, ExpertError>> + Send + Sync;

/// A function that a specialist's model can call. Its result can be quoted; its error cannot.
#[derive(Clone)]
#[must_use]
pub struct Tool {
    pub(crate) spec: ToolSpec,
    pub(crate) is_read_only: bool,
    timeout: Duration,
    function: Arc<ToolFunction>,
}

impl Tool {
    /// Creates a tool whose arguments have the JSON schema `parameters`. Arguments are not
    /// validated against it.
    pub fn new<F: Future<Output = Result<String, ExpertError>> + Send + 'static>(
        name: impl Into<String>,
        description: impl Into<String>,
        parameters: Value,
        function: impl Fn(Value) -> F + Send + Sync + 'static,
    ) -> Self {
        Self {
            spec: ToolSpec { name: name.into(), description: description.into(), parameters },
            is_read_only: false,
            timeout: DEFAULT_TIMEOUT,
            function: Arc::new(move |arguments| Box::pin(function(arguments))),
        }
    }

    /// Declares that the tool has no side effects, so that a call is safe to repeat.
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self }
    }

    /// Sets the timeout of each call; 60 seconds by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub(crate) async fn call(&self, arguments: Value) -> Result<String, String> {
        if !arguments.is_object() {
            return Err("the arguments must be a valid JSON object".into());
        }
        if has_lost_digits(&arguments) {
            return Err("a number of over 64 bits is exact only as a string".into());
        }
        let call = AssertUnwindSafe(async { (self.function)(arguments).await }).catch_unwind();
        match tokio::time::timeout(self.timeout, call).await {
            Ok(Ok(result)) => result.map_err(|error| error.to_string()),
            Ok(Err(_)) => Err("the tool panicked".into()),
            Err(_) => Err(format_timeout_error(self.timeout)),
        }
    }
}

/// Whether `value` contains an integer beyond 64 bits that was parsed as a float. A number with at
/// most 12 significant digits, such as 6.02e23, counts as an intended float.
fn has_lost_digits(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_lost_digits),
        Value::Object(fields) => fields.values().any(has_lost_digits),
        Value::Number(number) if number.is_f64() => number.as_f64().is_some_and(|float| {
            float.abs() >= i64::MAX as f64 && format!("{float:.11e}").parse() != Ok(float)
        }),
        _ => false,
    }
}

fn format_timeout_error(timeout: Duration) -> String {
    format!("timed out after {}", humantime::format_duration(timeout))
}
