//! A lenient parser for model-generated JSON that never completes truncated input.
//!
//! It accepts unambiguous deviations: single quotes, unquoted keys, Python literals, comments,
//! trailing commas, raw newlines and unescaped backslashes. JSON repair libraries also complete
//! truncated input, which must be rejected here.

use serde_json::{Map, Number, Value};

const MAX_DEPTH: usize = 32;

/// The parser's state at a parse failure.
#[derive(Debug)]
pub(super) struct ParseFailure {
    /// The byte offset of the failure; the length of the text if the input is truncated.
    pub offset: usize,
    /// The number of unclosed objects at that offset.
    pub open: usize,
    /// The keys of the outermost object that were parsed before the failure.
    pub keys: Vec<String>,
}

/// Parses the object whose `{` is at `start`, and returns it with the offset after its `}`.
pub(super) fn parse_object(
    text: &str,
    start: usize,
) -> Result<(Map<String, Value>, usize), ParseFailure> {
    let mut parser = Parser { text, offset: start, ..Parser::default() };
    match parser.parse_object() {
        Some(object) => Ok((object, parser.offset)),
        None => Err(ParseFailure {
            offset: parser.offset,
            open: parser.open_objects,
            keys: parser.keys,
        }),
    }
}

/// Parses the value at the start of `text`.
pub(crate) fn parse_value(text: &str) -> Option<Value> {
    Parser { text, ..Parser::default() }.parse_value()
}

#[derive(Default)]
struct Parser<'a> {
    text: &'a str,
    offset: usize,
    depth: usize,
    open_objects: usize,
    keys: Vec<String>,
}

impl<'a> Parser<'a> {
    fn get_remaining(&self) -> &'a str {
        &self.text[self.offset..]
    }

    /// Skips whitespace and comments, and returns the next byte without consuming it.
    fn peek_byte(&mut self) -> Option<u8> {
        loop {
            self.offset = self.text.len() - self.get_remaining().trim_start().len();
            let end = match self.get_remaining().as_bytes() {
                [b'/', b'/', ..] | [b'#', b' ', ..] => "\n",
                [b'/', b'*', ..] => "*/",
                bytes => return bytes.first().copied(),
            };
            let comment = self.get_remaining();
            self.offset +=
                comment[2..].find(end).map_or(comment.len(), |index| 2 + index + end.len());
        }
    }

    fn consume_byte(&mut self, byte: u8) -> bool {
        let is_match = self.peek_byte() == Some(byte);
        self.offset += usize::from(is_match);
        is_match
    }

    /// Consumes an opening bracket, then calls `parse_item` for each item until `closing_bracket`.
    fn parse_items(
        &mut self,
        closing_bracket: u8,
        mut parse_item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.offset += 1;
        self.depth += 1;
        (self.depth <= MAX_DEPTH).then_some(())?;
        while !self.consume_byte(closing_bracket) {
            parse_item(self)?;
            (self.consume_byte(b',') || self.peek_byte() == Some(closing_bracket)).then_some(())?;
        }
        self.depth -= 1;
        Some(())
    }

    fn parse_object(&mut self) -> Option<Map<String, Value>> {
        let mut object = Map::new();
        self.open_objects += 1;
        self.parse_items(b'}', |parser| {
            let key = match parser.peek_byte()? {
                quote @ (b'"' | b'\'') => parser.parse_string(quote)?,
                _ => parser.parse_word()?.to_owned(),
            };
            parser.consume_byte(b':').then_some(())?;
            if parser.depth == 1 {
                parser.keys.push(key.clone());
            }
            let value = parser.parse_value()?;
            // A duplicate key with a different value is ambiguous.
            object.get(&key).is_none_or(|previous| *previous == value).then_some(())?;
            object.insert(key, value);
            Some(())
        })?;
        self.open_objects -= 1;
        Some(object)
    }

    fn parse_value(&mut self) -> Option<Value> {
        match self.peek_byte()? {
            b'{' => self.parse_object().map(Value::Object),
            b'[' => {
                let mut array = Vec::new();
                self.parse_items(b']', |parser| {
                    parser.parse_value().map(|value| array.push(value))
                })?;
                Some(Value::Array(array))
            }
            quote @ (b'"' | b'\'') => self.parse_string(quote).map(Value::String),
            _ => match self.parse_word()? {
                "true" | "True" => Some(Value::Bool(true)),
                "false" | "False" => Some(Value::Bool(false)),
                "null" | "None" => Some(Value::Null),
                word => parse_number(word),
            },
        }
    }

    fn parse_word(&mut self) -> Option<&'a str> {
        let rest = self.get_remaining();
        let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_+-.".contains(c));
        let word = &rest[..end.unwrap_or(rest.len())];
        self.offset += word.len();
        Some(word).filter(|word| !word.is_empty())
    }

    fn parse_string(&mut self, quote: u8) -> Option<String> {
        let body = &self.get_remaining()[1..];
        let mut end = 0;
        while let Some(&byte) = body.as_bytes().get(end) {
            if byte == quote {
                self.offset += end + 2;
                let raw = &body[..end];
                return unescape_string(raw, false).or_else(|| unescape_string(raw, true));
            }
            end += if byte == b'\\' { 2 } else { 1 };
        }
        self.offset = self.text.len();
        None
    }
}

/// Parses a number. An integer that would lose precision as a float is returned as a string.
fn parse_number(word: &str) -> Option<Value> {
    let number: Number = word.parse().ok()?;
    let is_rounded =
        number.is_f64() && !word.contains(['.', 'e', 'E']) && number.as_f64()?.to_string() != word;
    Some(if is_rounded { word.into() } else { number.into() })
}

/// Resolves the escape sequences in `raw`. Returns `None` for an invalid one, unless `is_literal`.
///
/// An invalid escape shows that the model did not escape its backslashes. With `is_literal`,
/// `\frac` and `C:\new` are therefore kept verbatim, and contain no form feed or newline.
fn unescape_string(raw: &str, is_literal: bool) -> Option<String> {
    let mut output = String::with_capacity(raw.len());
    let mut rest = raw;
    let has_math = raw.contains('$');
    while let Some((prefix, escaped)) = rest.split_once('\\') {
        output.push_str(prefix);
        let is_word_start =
            matches!(escaped.as_bytes(), [b'b' | b'f' | b'n' | b'r' | b't', b'a'..=b'z', ..]);
        let is_verbatim = is_word_start && (is_literal || starts_latex_command(escaped, has_math));
        let (c, length) = match decode_escape(escaped).filter(|_| !is_verbatim) {
            Some(decoded) => decoded,
            None if is_literal || is_verbatim => ('\\', 0),
            None => return None,
        };
        output.push(c);
        rest = &escaped[length..];
    }
    Some(output + rest)
}

/// Whether the word that starts `text` is a LaTeX command that also parses as a JSON escape. No
/// reply means a backspace or a form feed. A command that could be a newline or a tab before an
/// English word counts only if the string `has_math`.
fn starts_latex_command(text: &str, has_math: bool) -> bool {
    const COMMANDS: [&str; 18] = [
        "nabla",
        "neq",
        "notin",
        "rangle",
        "rceil",
        "rfloor",
        "rho",
        "right",
        "rightarrow",
        "tanh",
        "text",
        "textbf",
        "textit",
        "tfrac",
        "theta",
        "tilde",
        "times",
        "triangle",
    ];
    const AMBIGUOUS_COMMANDS: [&str; 7] = ["ne", "neg", "nu", "tan", "tau", "to", "top"];
    let word = text.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    word.starts_with(['b', 'f'])
        || COMMANDS.contains(&word)
        || (has_math && AMBIGUOUS_COMMANDS.contains(&word))
}

/// Decodes the escape sequence that follows a backslash. Returns the character and the sequence's
/// length in bytes.
fn decode_escape(text: &str) -> Option<(char, usize)> {
    let c = match text.bytes().next()? {
        byte @ (b'"' | b'\'' | b'\\' | b'/') => char::from(byte),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        // One code unit, or a surrogate pair.
        b'u' => {
            return [5, 11].into_iter().find_map(|length| {
                let quoted = format!("\"\\{}\"", text.get(..length)?);
                Some((serde_json::from_str(&quoted).ok()?, length))
            });
        }
        _ => return None,
    };
    Some((c, 1))
}
