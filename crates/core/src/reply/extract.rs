//! Extracts the JSON objects of a reply from the surrounding prose, code fences and reasoning.

use serde_json::{Map, Value};

use super::InvalidReply;
use crate::json;
use crate::json::ParseFailure;

const MAX_REPLY_BYTES: usize = 1 << 20;

/// The opening and closing delimiters of inline reasoning, by model family.
const REASONING_DELIMITERS: [(&str, &str); 14] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<reflection>", "</reflection>"),
    ("<scratchpad>", "</scratchpad>"),
    ("<analysis>", "</analysis>"),
    ("<seed:think>", "</seed:think>"),
    ("[think]", "[/think]"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|start_thinking|>", "<|end_thinking|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", FINAL_CHANNEL),
    ("<|channel|>commentary", FINAL_CHANNEL),
];
const FINAL_CHANNEL: &str = "<|channel|>final";

/// Returns every object in `text` that is outside reasoning and has one of `fields`.
///
/// Each object is parsed as a unit, so a delimiter or a brace inside a string has no effect.
pub(super) fn extract_objects(
    text: &str,
    fields: &[&str],
) -> Result<Vec<Map<String, Value>>, InvalidReply> {
    if text.len() > MAX_REPLY_BYTES {
        return Err(InvalidReply::new("it is over the limit of 1 MiB"));
    }
    let mut scanner =
        Scanner { text, fields, backtrack_budget: 8 * text.len(), ..Scanner::default() };
    while let Some(distance) =
        text.as_bytes()[scanner.offset..].iter().position(|byte| b"{}<[".contains(byte))
    {
        scanner.offset += distance;
        match text.as_bytes()[scanner.offset] {
            b'{' => scanner.scan_object()?,
            b'}' => {
                scanner.offset += 1;
                scanner.open_braces = scanner.open_braces.saturating_sub(1);
            }
            _ => scanner.scan_delimiter(),
        }
    }
    if scanner.has_malformed_answer || (scanner.has_template && scanner.objects.is_empty()) {
        return Err(InvalidReply::new("its JSON is malformed"));
    }
    Ok(scanner.objects)
}

#[derive(Default)]
struct Scanner<'a> {
    text: &'a str,
    fields: &'a [&'a str],
    offset: usize,
    objects: Vec<Map<String, Value>>,
    /// The closing delimiter of the current reasoning block, if the scanner is inside one.
    closing_delimiter: Option<&'static str>,
    seen_final_channel: bool,
    /// The number of braces that malformed objects left open. Objects inside them are fragments.
    open_braces: usize,
    /// Whether a malformed object may have been the answer.
    has_malformed_answer: bool,
    /// Whether a malformed object is a copy of the prompt's template, such as `{"revise": <id>}`.
    has_template: bool,
    /// The remaining bytes that failed parses may consume, which keeps the scan linear.
    backtrack_budget: usize,
}

impl Scanner<'_> {
    fn scan_object(&mut self) -> Result<(), InvalidReply> {
        let start = self.offset;
        let is_expected_key =
            |key: &String| self.fields.iter().any(|field| field.eq_ignore_ascii_case(key));
        match json::parse_object(self.text, start) {
            Ok((object, end)) => {
                if self.closing_delimiter.is_none() && object.keys().any(is_expected_key) {
                    self.has_malformed_answer |= self.open_braces > 0;
                    self.objects.push(object);
                }
                self.offset = end;
            }
            // A draft may be truncated anywhere, and must not consume the closing delimiter.
            Err(ParseFailure { offset: at, .. }) if self.closing_delimiter.is_some() => {
                let remaining = self.backtrack_budget.checked_sub(at - start);
                self.backtrack_budget =
                    remaining.ok_or_else(|| InvalidReply::new("its JSON is malformed"))?;
                self.offset += 1;
            }
            Err(ParseFailure { offset: at, .. }) if at == self.text.len() => {
                return Err(InvalidReply::new("it stops in the middle of a JSON object"));
            }
            Err(ParseFailure { offset: at, open, keys }) => {
                let (parsed, rest) = self.text.split_at(at);
                let is_template = rest.starts_with(['<', '|']) || parsed.ends_with("...");
                let has_expected_key = keys.iter().any(is_expected_key);
                self.has_template |= has_expected_key && is_template;
                self.has_malformed_answer |=
                    has_expected_key && !(is_template && self.objects.is_empty());
                // A brace that no key follows is prose.
                self.open_braces += if keys.is_empty() && self.open_braces == 0 { 0 } else { open };
                self.offset = at;
            }
        }
        Ok(())
    }

    fn scan_delimiter(&mut self) {
        let rest = &self.text.as_bytes()[self.offset..];
        let starts_with = |delimiter: &str| {
            rest.get(..delimiter.len())
                .is_some_and(|prefix| prefix.eq_ignore_ascii_case(delimiter.as_bytes()))
        };
        self.offset += 1;
        if let Some(close) = self.closing_delimiter {
            self.closing_delimiter = Some(close).filter(|close| !starts_with(close));
        } else if let Some((_, close)) =
            REASONING_DELIMITERS.iter().find(|(open, _)| starts_with(open))
        {
            self.closing_delimiter = Some(close);
        } else if let Some(&(_, close)) =
            REASONING_DELIMITERS.iter().find(|(_, close)| starts_with(close))
        {
            // The chat template opened the reasoning block, so all preceding text is a draft. After
            // a malformed object the delimiter may be inside a string, so it must end a line.
            let ends_line = matches!(rest.get(close.len()), None | Some(b'\n' | b'\r'));
            let is_second_answer = close == FINAL_CHANNEL && self.seen_final_channel;
            if !is_second_answer && (ends_line || self.open_braces == 0) {
                self.objects.clear();
                self.open_braces = 0;
                self.has_malformed_answer = false;
            }
        }
        self.seen_final_channel |= starts_with(FINAL_CHANNEL);
    }
}
