//! Styles and text formatting that all output shares.

use std::fmt::Display;
use std::io::IsTerminal;

use anstyle::{AnsiColor, Style};
use blackboard::text::escape_control_chars;

pub const SUCCESS: Style = AnsiColor::Green.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const FAILURE: Style = AnsiColor::Red.on_default().bold();
pub const NAME: Style = AnsiColor::Cyan.on_default();
pub const HEADING: Style = Style::new().bold();
pub const DIMMED: Style = Style::new().dimmed();

/// Applies `style` to `text` and escapes its control characters, since it may come from a model.
pub fn apply_style(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", escape_control_chars(&text.to_string()))
}

/// Indents each line of `text` after the first, so that model output cannot spoof a log line.
pub fn indent_continuation_lines(text: &str, indent: usize) -> String {
    escape_control_chars(text.trim()).replace('\n', &format!("\n{:indent$}", ""))
}

/// Wraps each line of `text` at words, if `stream` is a terminal. Output for a file or a pipe keeps
/// its lines, so that it can be searched.
pub fn wrap_lines(text: String, stream: &impl IsTerminal) -> String {
    if !stream.is_terminal() {
        return text;
    }
    let wrap_line = |line: &str| {
        let content = line.trim_start_matches(' ');
        // A line that begins with a label is an item of a list, and has a hanging indent.
        let hanging_width = if content.starts_with(['\x1b', '[']) { 2 } else { 0 };
        let indent = " ".repeat(line.len() - content.len() + hanging_width);
        let options = textwrap::Options::new(textwrap::termwidth().min(120))
            .subsequent_indent(&indent)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::fill(line, options)
    };
    text.split('\n').map(wrap_line).collect::<Vec<_>>().join("\n")
}
