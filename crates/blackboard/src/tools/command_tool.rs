//! A tool that runs a fixed program, with a model's values as arguments.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use blackboard_core::{BadInput, build_object_schema};
use blackboard_models::ProgramOutput;
use blackboard_sources::{clean_text, static_regex};
use serde_json::{Value, json};

use super::{Program, Tool};
use crate::experts::expert::ExpertError;

const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_VALUE_BYTES: usize = 4096;
/// Programs that join their arguments into a command line for a shell.
const JOINING_PROGRAMS: [&str; 6] = ["ssh", "watch", "su", "cmd", "powershell", "pwsh"];

/// A program whose arguments have `{name}` placeholders.
struct CommandTemplate {
    program: Program,
    parameter_names: Vec<String>,
}

impl Tool {
    /// Creates a tool that runs `program` without a shell. `parameters` maps the name of each
    /// `{name}` placeholder in its arguments to a description. A value fills part of one argument,
    /// and may not begin with `-`.
    pub fn from_command(
        name: &str,
        description: &str,
        program: Program,
        parameters: BTreeMap<String, String>,
    ) -> Result<Self, BadInput> {
        if !static_regex!(r"^[a-zA-Z0-9_-]{1,64}$").is_match(name) {
            let cause = format!("the tool name {name:?} cannot be used");
            return Err(BadInput::new(cause, "use up to 64 letters, digits, `_` and `-`"));
        }
        let template = Arc::new(CommandTemplate {
            program,
            parameter_names: parameters.keys().cloned().collect(),
        });
        template.validate().map_err(|error| error.with_context(format!("tool `{name}`")))?;
        let properties = parameters
            .iter()
            .map(|(name, text)| (&**name, json!({"type": "string", "description": text})));
        let function = move |arguments| {
            let template = template.clone();
            async move { template.run_program(&arguments).await }
        };
        // The program's own timeout applies instead.
        Ok(Self::new(name, description, build_object_schema(properties), function)
            .timeout(Duration::MAX))
    }
}

fn get_program_name(argument: &str) -> &str {
    Path::new(argument).file_stem().and_then(|stem| stem.to_str()).unwrap_or(argument)
}

impl CommandTemplate {
    fn has_placeholder(&self, argument: &str) -> bool {
        self.parameter_names.iter().any(|name| argument.contains(&format!("{{{name}}}")))
    }

    fn validate(&self) -> Result<(), BadInput> {
        let argv = &self.program.argv;
        if argv.first().is_none_or(|program| self.has_placeholder(program)) {
            return Err(BadInput::new(
                "the command has no fixed program",
                "start it with the program's name",
            ));
        }
        let is_unused =
            |name: &&String| !argv.iter().any(|argument| argument.contains(&format!("{{{name}}}")));
        if let Some(name) = self.parameter_names.iter().find(is_unused) {
            return Err(BadInput::new(
                format!("the command does not use `{name}`"),
                format!("write {{{name}}} in an argument"),
            ));
        }
        let is_undeclared = |argument: &&String| {
            static_regex!(r"^\{\w+\}$").is_match(argument) && !self.has_placeholder(argument)
        };
        if let Some(placeholder) = argv.iter().find(is_undeclared) {
            return Err(BadInput::new(
                format!("{placeholder} is not a parameter"),
                "describe it in `parameters`",
            ));
        }
        let interpreter =
            static_regex!(r"^(?:\w{0,2}sh|python[\d.]*|node|perl|ruby|php|psql|mysql)$");
        for (index, [flag, argument]) in argv.array_windows().enumerate() {
            let is_script = static_regex!(r"^(?:-[a-zA-Z]*[ce]|--command|--eval|--execute)$")
                .is_match(flag)
                && argv[..index]
                    .iter()
                    .any(|earlier| interpreter.is_match(get_program_name(earlier)));
            // An argument of several words is code in some language, as for `awk` or `sh`.
            if self.has_placeholder(argument)
                && (is_script || argument.contains(char::is_whitespace))
            {
                return Err(BadInput::new(
                    format!("a value in {argument:?} could become code"),
                    r#"pass it as its own argument, as in ["sh", "-c", "grep -- \"$1\" app.log", "sh", "{text}"]"#,
                ));
            }
        }
        Ok(())
    }

    fn read_value(&self, arguments: &Value, name: &str) -> Result<String, String> {
        let value = match &arguments[name] {
            Value::String(text) => text.clone(),
            value @ (Value::Number(_) | Value::Bool(_)) => value.to_string(),
            _ => return Err(format!("`{name}` must be a string")),
        };
        let is_joined = self
            .program
            .argv
            .iter()
            .any(|argument| JOINING_PROGRAMS.contains(&get_program_name(argument)));
        let reason = match &*value {
            text if text.trim().is_empty() || text.len() > MAX_VALUE_BYTES => {
                "must have 1 to 4096 bytes"
            }
            text if text.trim_start().starts_with('-') => "may not begin with `-`",
            text if text.contains(char::is_control) => "may not contain a control character",
            text if is_joined && !static_regex!(r"^[\w@+=:,./-]+$").is_match(text) => {
                "may contain only letters, digits and @+=:,./_- because a shell reads it"
            }
            _ => return Ok(value),
        };
        Err(format!("`{name}` {reason}"))
    }

    /// Replaces the placeholders of `template` in one pass, so that a value is never expanded.
    fn fill_argument(&self, template: &str, arguments: &Value) -> Result<String, String> {
        let mut parts = template.split('{');
        let mut argument = parts.next().unwrap_or("").to_owned();
        for part in parts {
            match part
                .split_once('}')
                .filter(|(name, _)| self.parameter_names.iter().any(|known| known == name))
            {
                Some((name, rest)) => argument.extend([&*self.read_value(arguments, name)?, rest]),
                None => argument.extend(["{", part]),
            }
        }
        Ok(argument)
    }

    async fn run_program(&self, arguments: &Value) -> Result<String, ExpertError> {
        let argv = self.program.argv.iter().map(|template| self.fill_argument(template, arguments));
        let program = Program { argv: argv.collect::<Result<_, _>>()?, ..self.program.clone() };
        let ProgramOutput { stdout, stderr, status } =
            program.capture_output("", MAX_OUTPUT_BYTES).await?;
        let text = clean_text(&stdout);
        // `grep` and `systemctl status` report a result with a failure status.
        match status.filter(|status| !status.success()) {
            Some(status) if text.trim().is_empty() => {
                Err(format!("the program printed nothing, and ended with {status}. {stderr}")
                    .trim_end()
                    .into())
            }
            Some(status) => Ok(format!("[the program ended with {status}]\n{text}")),
            None if text.trim().is_empty() => Ok("[no output]".to_owned()),
            None => Ok(text.into_owned()),
        }
    }
}
