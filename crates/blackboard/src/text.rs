//! Decodes text from files, and escapes text for terminals.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use blackboard_core::{BadInput, RunEngine};
pub use blackboard_core::{escape_control_chars, is_terminal_control};
pub use blackboard_sources::{clip_around, collapse_whitespace, mask};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The maximum size of a problem, team file or prompt, in bytes.
pub const MAX_BYTES: usize = RunEngine::MAX_PROBLEM_BYTES;

/// Reads a file as [`read_text`] does. Errors include `path`.
pub fn read_file(path: &Path) -> Result<String, BadInput> {
    File::open(path)
        .map_err(to_read_error)
        .and_then(read_text)
        .map_err(|error| error.with_context(path.display()))
}

/// Reads UTF-8, or UTF-16 with a byte order mark, and normalizes line endings to `\n`.
pub fn read_text(source: impl Read) -> Result<String, BadInput> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(to_read_error)?;
    if bytes.len() > MAX_BYTES {
        let cause = format!("the input is over the limit of {} MiB", MAX_BYTES >> 20);
        return Err(BadInput::new(cause, "shorten the input"));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let invalid_line_index = text
        .lines()
        .position(|line| line.contains('\0') || (is_malformed && line.contains('\u{fffd}')));
    if let Some(index) = invalid_line_index {
        let cause =
            format!("line {} is not UTF-8 text, nor UTF-16 with a byte order mark", index + 1);
        return Err(BadInput::new(cause, "save it as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Transcodes a stream of UTF-8, or of UTF-16 with a byte order mark, to UTF-8.
pub fn decode_stream(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// Formats an RFC 3339 time in the local time zone. Other text is returned with control characters
/// escaped.
pub fn format_local_time(time: &str) -> String {
    let seconds = blackboard_sources::parse_time_argument(time);
    seconds.map_or_else(
        |_| escape_control_chars(time),
        |seconds| blackboard_sources::Timestamp::from_seconds(seconds).format_local("%F %T %Z"),
    )
}

fn to_read_error(error: std::io::Error) -> BadInput {
    BadInput::new(format!("cannot read it: {error}"), "check the path and its permissions")
}

/// The default problem of a diagnosis.
pub const DIAGNOSIS_PROBLEM: &str = "Which component is at fault, and what is the root cause?";
