//! A lenient JSON parser that accepts `NaN`, lone surrogates and any nesting depth, as loggers
//! emit.
//!
//! serde_json rejects such input, and reports no byte ranges.

use std::borrow::Cow;

use super::{NodeKind, Tree, find_either_byte};

/// Containers nested deeper than this are kept as unparsed text.
const MAX_DEPTH: usize = 64;

/// Parses the value that starts at `start` into `tree`, and returns its end offset.
pub(crate) fn parse_value<'a>(text: &'a str, start: usize, tree: &mut Tree<'a>) -> Option<usize> {
    tree.nodes.clear();
    let mut parser = Parser { text, position: start, tree };
    parser.parse_value(Cow::Borrowed(""), 0)?;
    Some(parser.position)
}

/// Parses `text` into `tree` if it is exactly one object.
pub(crate) fn parse_object<'a>(text: &'a str, tree: &mut Tree<'a>) -> bool {
    text.starts_with('{')
        && parse_value(text, 0, tree)
            .is_some_and(|end| matches!(text[end..].trim_ascii(), "" | ","))
}

/// The offset of the quote that closes the string whose content starts at `start`.
pub(crate) fn find_string_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut position = start;
    loop {
        position += memchr::memchr2(b'"', b'\\', bytes.get(position..)?)?;
        if bytes[position] == b'"' {
            return Some(position);
        }
        position += 2;
    }
}

struct Parser<'t, 'a> {
    text: &'a str,
    position: usize,
    tree: &'t mut Tree<'a>,
}

impl<'a> Parser<'_, 'a> {
    fn peek_token(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.position)?;
            if byte > b' ' {
                return Some(byte);
            }
            self.position += 1;
        }
    }

    #[inline(always)]
    fn parse_value(&mut self, key: Cow<'a, str>, depth: usize) -> Option<()> {
        let (first, start) = (self.peek_token()?, self.position);
        let (kind, text) = match first {
            b'"' => (NodeKind::String, self.parse_string()?),
            b'{' | b'[' if depth < MAX_DEPTH => return self.parse_container(key, first, depth),
            b'{' | b'[' => {
                self.skip_container()?;
                (NodeKind::String, self.text[start..self.position].into())
            }
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' | b'N' | b'I' => {
                let is_literal_byte =
                    |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                self.position +=
                    self.text.as_bytes()[start..].iter().take_while(is_literal_byte).count();
                let literal = &self.text[start..self.position];
                let is_word = matches!(literal, "true" | "false" | "null" | "NaN" | "Infinity");
                (is_word || first <= b'9').then_some((NodeKind::Literal, literal.into()))?
            }
            _ => return None,
        };
        self.tree.push(kind, key, text, start..self.position);
        Some(())
    }

    fn parse_container(&mut self, key: Cow<'a, str>, opener: u8, depth: usize) -> Option<()> {
        let (kind, closer) =
            if opener == b'{' { (NodeKind::Map, b'}') } else { (NodeKind::List, b']') };
        let index = self.tree.push(kind, key, Cow::Borrowed(""), self.position..self.position);
        self.position += 1;
        while self.peek_token()? != closer {
            let mut child_key = Cow::Borrowed("");
            if kind == NodeKind::Map {
                child_key = self.parse_string()?;
                (self.peek_token()? == b':').then_some(())?;
                self.position += 1;
            }
            self.parse_value(child_key, depth + 1)?;
            match self.peek_token()? {
                b',' => self.position += 1,
                next if next == closer => {}
                _ => return None,
            }
        }
        self.position += 1;
        self.tree.close(index, self.text, self.position);
        Some(())
    }

    fn skip_container(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match self.peek_token()? {
                b'"' => self.position = find_string_end(self.text.as_bytes(), self.position + 1)?,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            self.position += 1;
            if depth == 0 {
                return Some(());
            }
        }
    }

    #[inline(always)]
    fn parse_string(&mut self) -> Option<Cow<'a, str>> {
        let (bytes, start) = (self.text.as_bytes(), self.position + 1);
        (bytes[self.position] == b'"').then_some(())?;
        let first_special = start + find_either_byte(&bytes[start..], b'"', b'\\')?;
        if bytes[first_special] == b'"' {
            self.position = first_special + 1;
            return Some(self.text[start..first_special].into());
        }
        let end = find_string_end(bytes, first_special)?;
        self.position = end + 1;
        Some(unescape(&self.text[start..end]))
    }
}

/// Resolves backslash escapes. An invalid escape stays as written.
pub(crate) fn unescape(escaped: &str) -> Cow<'_, str> {
    if !escaped.contains('\\') {
        return escaped.into();
    }
    let (mut output, mut rest) = (String::with_capacity(escaped.len()), escaped);
    while let Some((before, after)) = rest.split_once('\\') {
        output.push_str(before);
        let (character, length) = match after.as_bytes().first() {
            Some(b'n') => ('\n', 1),
            Some(b't') => ('\t', 1),
            Some(b'r') => ('\r', 1),
            Some(b'b' | b'f') => (' ', 1),
            Some(&byte @ (b'"' | b'\\' | b'/')) => (byte.into(), 1),
            Some(b'u') => decode_unicode_escape(after).unwrap_or(('\\', 0)),
            _ => ('\\', 0),
        };
        output.push(character);
        rest = &after[length..];
    }
    (output + rest).into()
}

/// Decodes `uXXXX` or a surrogate pair, and returns the character with the length consumed.
fn decode_unicode_escape(text: &str) -> Option<(char, usize)> {
    let parse_unit = |start: usize| u16::from_str_radix(text.get(start..start + 4)?, 16).ok();
    let low_unit = text.get(5..7).filter(|marker| *marker == "\\u").and_then(|_| parse_unit(7));
    Some(match char::decode_utf16([parse_unit(1)?].into_iter().chain(low_unit)).next()? {
        Ok(character) => (character, character.len_utf16() * 6 - 1),
        Err(_) => (char::REPLACEMENT_CHARACTER, 5),
    })
}
