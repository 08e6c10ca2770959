//! Exit statuses, and the output of errors and results.

use std::io::{ErrorKind, Write};

use blackboard::text::escape_control_chars;
use blackboard::{BadInput, Error};

use crate::output::style::{FAILURE, apply_style};

pub const EXIT_SUCCESS: u8 = 0;
pub const EXIT_ERROR: u8 = 1;
const EXIT_BAD_INPUT: u8 = 2;
pub const EXIT_UNSOLVED: u8 = 3;

/// The error that ended a command, with its exit status.
pub struct CommandError {
    status: u8,
    message: String,
}

impl CommandError {
    pub fn new(message: impl ToString) -> Self {
        Self { status: EXIT_ERROR, message: message.to_string() }
    }

    /// Prints the message to standard error and returns the exit status.
    pub fn print_error(self) -> u8 {
        print_stderr(&format!(
            "{} {}",
            apply_style(FAILURE, "error:"),
            escape_control_chars(&self.message)
        ));
        self.status
    }
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        let status = if error.is_input_error() { EXIT_BAD_INPUT } else { EXIT_ERROR };
        Self { status, message: format_error(&error) }
    }
}

/// Formats `error`, with the settings in its help text spelled as command-line flags.
pub fn format_error(error: &Error) -> String {
    let Error::BadInput(error) = error else { return error.to_string() };
    let help = error.settings.iter().fold(error.help.clone(), |help, setting| {
        let flag = if *setting == "sources" { "source".into() } else { setting.replace('_', "-") };
        help.replace(&format!("`{setting}`"), &format!("--{flag}"))
    });
    BadInput::new(&error.cause, help).to_string()
}

impl From<BadInput> for CommandError {
    fn from(error: BadInput) -> Self {
        Error::from(error).into()
    }
}

impl From<std::io::Error> for CommandError {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

/// Writes `text` to standard output, with colour only on a terminal.
pub fn print_stdout(text: &str) -> Result<(), CommandError> {
    match writeln!(anstream::stdout().lock(), "{}", text.trim_end()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(CommandError::new(format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes `line` to standard error. A write error is ignored, since it must not abort a run.
pub fn print_stderr(line: &str) {
    let _ = anstream::stderr().write_all(format!("{line}\n").as_bytes());
}
