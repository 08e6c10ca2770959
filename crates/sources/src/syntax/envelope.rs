//! Parses the log formats of container runtimes, and joins the lines that they split.

use std::borrow::Cow;

use super::{json, list_line_ranges};

/// The format in which a container runtime wraps each log line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Envelope {
    None,
    Cri,
    Docker,
}

/// Splits a CRI line into its time, stream, tag and payload.
pub(crate) fn split_cri_line(line: &str) -> Option<(&str, &str, &str, &str)> {
    let mut parts = line.splitn(4, ' ');
    let (time, stream, tag) = (parts.next()?, parts.next()?, parts.next()?);
    (matches!(stream, "stdout" | "stderr") && matches!(tag, "F" | "P"))
        .then(|| (time, stream, tag, parts.next().unwrap_or("")))
}

/// A line of a container log: the range of its payload, its stream, and whether it is continued.
struct Fragment {
    payload: std::ops::Range<usize>,
    stream_index: usize,
    is_partial: bool,
}

fn parse_fragment(line: &str, envelope: Envelope) -> Option<Fragment> {
    match envelope {
        Envelope::Cri => {
            let (_, stream, tag, payload) = split_cri_line(line)?;
            let payload = line.len() - payload.len()..line.len();
            Some(Fragment {
                payload,
                stream_index: usize::from(stream == "stderr"),
                is_partial: tag == "P",
            })
        }
        Envelope::Docker => {
            let start = line.len() - line.strip_prefix("{\"log\":\"")?.len();
            let end = json::find_string_end(line.as_bytes(), start)?;
            // Docker splits a line only when it fills its buffer of 16 KiB.
            let is_partial = !line[..end].ends_with("\\n") && end - start >= 16 << 10;
            Some(Fragment {
                payload: start..end,
                stream_index: usize::from(line[end..].contains("stderr")),
                is_partial,
            })
        }
        Envelope::None => None,
    }
}

pub(crate) fn is_partial_line(line: &str, envelope: Envelope) -> bool {
    parse_fragment(line, envelope).is_some_and(|fragment| fragment.is_partial)
}

/// Appends the fragments of a split line to the first fragment, and leaves the other fragments'
/// lines empty. Search, quotes and masking then operate on the whole line.
pub(crate) fn join_partial_lines(text: &str, envelope: Envelope) -> Cow<'_, str> {
    if envelope == Envelope::None || !text.lines().any(|line| is_partial_line(line, envelope)) {
        return text.into();
    }
    let mut lines: Vec<String> = Vec::new();
    // For each stream, the index of the line being continued and the offset of its payload's end.
    let mut open_lines: [Option<(usize, usize)>; 2] = [None; 2];
    for line in list_line_ranges(text).map(|range| &text[range]) {
        lines.push(line.to_owned());
        let Some(Fragment { payload, stream_index, is_partial }) = parse_fragment(line, envelope)
        else {
            continue;
        };
        let last_index = lines.len() - 1;
        let open_line = match open_lines[stream_index] {
            Some((index, offset)) => {
                lines[last_index].clear();
                lines[index].insert_str(offset, &line[payload.clone()]);
                (index, offset + payload.len())
            }
            None => (last_index, payload.end),
        };
        open_lines[stream_index] = is_partial.then_some(open_line);
    }
    (lines.join("\n") + if text.ends_with('\n') { "\n" } else { "" }).into()
}
