//! A specialist's source overview, tool specifications and tool calls.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::call::Reply;
use crate::board::citation::{Citation, format_echoed_arguments};
use crate::board::markup::write_escaped;

/// The maximum number of tool-calling replies in one turn.
pub const MAX_STEPS: usize = 6;
/// The maximum number of tool calls that are executed per reply.
pub const MAX_CALLS: usize = 4;
const MAX_RESULT_BYTES: usize = 8000;
/// A quote with fewer characters must match a whole line.
const MIN_PARTIAL_QUOTE_CHARS: usize = 12;

/// One specialist's sources and tools.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SpecialistContext {
    /// The overview of the specialist's sources; empty if it has none.
    pub overview: String,
    /// The tools that the specialist may call.
    pub tools: Vec<ToolSpec>,
    /// Whether the specialist acts in round 0, before the control unit is called.
    pub reports_first: bool,
    /// Whether the specialist is a built-in expert that reports all its findings in round 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_analyzer: bool,
    /// Whether the specialist may add several entries in a turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub can_add_several: bool,
}

/// The specification of a tool, as sent to a model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    /// The tool name.
    pub name: String,
    /// The tool description.
    pub description: String,
    /// The JSON schema of the arguments.
    pub parameters: Value,
}

/// A model's request to run a tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The provider's call id; empty if the call was parsed from text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The tool name.
    pub name: String,
    /// The arguments.
    pub arguments: Value,
}

/// The result of a tool call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The output or the error message.
    pub text: String,
    /// Whether the call failed.
    pub is_error: bool,
}

impl ToolResult {
    /// Creates a result, truncating text over `MAX_RESULT_BYTES` and appending a notice.
    pub fn new(result: Result<String, String>) -> Self {
        let is_error = result.is_err();
        let mut text = result.unwrap_or_else(|error| format!("The tool failed: {error}"));
        if text.len() > MAX_RESULT_BYTES {
            let total_bytes = text.len();
            let max_bytes = text.floor_char_boundary(MAX_RESULT_BYTES);
            text.truncate(
                text[..max_bytes]
                    .rfind('\n')
                    .filter(|end| *end > max_bytes / 2)
                    .unwrap_or(max_bytes),
            );
            let _ = write!(
                text,
                "\n[cut: {} of {total_bytes} bytes; narrow the arguments for the rest]",
                text.len()
            );
        }
        Self { text, is_error }
    }

    /// Returns `text` with prompt tags escaped, so that it cannot imitate an entry.
    pub fn escape_text(&self) -> String {
        let mut escaped = String::new();
        write_escaped(&self.text, &mut escaped);
        escaped
    }
}

/// A reply that called tools, and a result for each call.
#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    /// The reply.
    pub reply: Reply,
    /// The results, in the calls' order.
    pub results: Vec<ToolResult>,
}

impl Step {
    /// Iterates over each tool call and its result.
    pub fn list_calls(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        self.reply.calls.iter().zip(&self.results)
    }

    /// Finds the result lines that contain `quote`. Errors, framing text and echoed arguments are
    /// excluded, because they are not data.
    pub(crate) fn find_quote(&self, quote: &str) -> Option<Citation> {
        self.list_calls()
            .filter(|(call, result)| !result.is_error && !is_argument_echo(call, quote))
            .find_map(|(call, result)| {
                let lines: Vec<_> = result.text.lines().filter(|line| !is_framing(line)).collect();
                let citation = Citation::new(&call.name, None, find_lines(&lines, quote)?);
                Some(Citation { arguments: Some(call.arguments.clone()), ..citation })
            })
    }
}

/// Returns the first consecutive `lines` that contain `quote`, ignoring whitespace.
fn find_lines(lines: &[&str], quote: &str) -> Option<String> {
    let strip_whitespace = |text: &str| text.split_whitespace().collect::<String>();
    let expected = strip_whitespace(quote);
    let stripped: Vec<_> = lines.iter().map(|line| strip_whitespace(line)).collect();
    if quote.trim().chars().count() < MIN_PARTIAL_QUOTE_CHARS {
        return Some(lines[stripped.iter().position(|line| *line == expected)?].trim().to_owned());
    }
    let start = stripped.concat().find(&expected)?;
    let mut offset = 0;
    let overlapping = lines.iter().zip(&stripped).filter(|(_, line)| {
        offset += line.len();
        start < offset && offset - line.len() < start + expected.len()
    });
    Some(overlapping.map(|(line, _)| line.trim()).collect::<Vec<_>>().join("\n"))
}

/// Returns whether `line` is a heading or a note of a built-in tool, such as `[rows: 0]`.
fn is_framing(line: &str) -> bool {
    let note = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    line.starts_with("== ")
        || note.is_some_and(|note| note.starts_with(char::is_lowercase) && !note.contains(']'))
}

/// Returns whether `quote` may echo the arguments of `call`: they contain all its tokens, or all
/// but a label such as "echo".
fn is_argument_echo(call: &ToolCall, quote: &str) -> bool {
    let split_tokens = |text: &str| -> Vec<String> {
        let tokens = text.split(|character: char| !character.is_alphanumeric());
        tokens.filter(|token| !token.is_empty()).map(str::to_lowercase).collect()
    };
    let argument_tokens = split_tokens(&format_echoed_arguments(&call.arguments));
    // A query can concatenate words. A number must match whole: 27 is not an echo of 2027.
    let joined_arguments = argument_tokens.concat();
    let (echoed, novel): (Vec<_>, Vec<_>) = split_tokens(quote).into_iter().partition(|token| {
        match token.chars().all(char::is_numeric) {
            true => argument_tokens.contains(token),
            false => joined_arguments.contains(token),
        }
    });
    novel.is_empty()
        || (echoed.len() >= 4
            && echoed.len() >= 4 * novel.len()
            && !novel.iter().any(|token| token.contains(char::is_numeric)))
}

/// Formats the properties of a JSON schema, with only the type name for a property that has no more.
fn format_parameters(parameters: &Value) -> Value {
    let mut properties = parameters["properties"].clone();
    for schema in properties.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        if schema.as_object().is_some_and(|keywords| keywords.keys().eq(["type"])) {
            *schema = schema["type"].take();
        }
    }
    properties
}

impl SpecialistContext {
    /// Appends the source overview and the citation instructions to `prompt`.
    pub(crate) fn write_overview(&self, prompt: &mut String) {
        if !self.overview.is_empty() {
            prompt.push_str("\n\n<sources>\n");
            write_escaped(&self.overview, prompt);
            prompt.push_str("\n</sources>");
        }
        prompt.extend(["\n\n", include_str!("../../prompts/cites.md").trim_end()]);
    }

    /// Appends the tool list and `steps` to `prompt`, for models without native tool calling.
    pub(crate) fn write_steps(&self, steps: &[Step], prompt: &mut String) {
        if !self.tools.is_empty() {
            prompt.extend(["\n\n", include_str!("../../prompts/tools.md").trim_end()]);
        }
        for ToolSpec { name, description, parameters } in &self.tools {
            let arguments = format_parameters(parameters);
            write_escaped(&format!("\n- {name}: {description} Arguments: {arguments}"), prompt);
        }
        for (call, result) in steps.iter().flat_map(Step::list_calls) {
            write_escaped(
                &format!("\n\nYou called {} with {}.", call.name, call.arguments),
                prompt,
            );
            prompt.extend(["\n<tool-result>\n", &result.escape_text(), "\n</tool-result>"]);
        }
    }
}
