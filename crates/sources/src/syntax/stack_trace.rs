//! Recognises the frames of stack traces.

/// Whether a line is a frame of a stack trace.
pub(crate) fn is_stack_frame(line: &str) -> bool {
    let content = line.trim_ascii_start();
    let is_indented = content.len() < line.len();
    match content.as_bytes() {
        [b'a', b't', b' ', ..] => is_indented || content.ends_with(')'),
        [b'#', b'0'..=b'9', ..] => {
            content.contains("): ") || content.ends_with("{main}") || content.contains(" 0x")
        }
        [b'C', ..] => content.starts_with("Caused by"),
        [b'g', ..] => content.starts_with("goroutine ") && content.ends_with("]:"),
        [b'[', ..] => content == "[stacktrace]",
        [b'-', ..] => content.starts_with("--- End of ") || content.starts_with("---> "),
        _ => {
            is_indented
                && (content.starts_with("File \"")
                    || content.starts_with("... ")
                    || content.starts_with("from /")
                    || (line.starts_with("\t/") && content.contains(".go:")))
        }
    }
}
