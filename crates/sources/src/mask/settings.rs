//! Finds the value that follows a secret's name, in settings, headers, flags, JSON, YAML and XML.

use std::ops::Range;

use super::Secret;
use super::manifests::measure_indent;
use super::names::{NameClass, classify_name, is_likely_random, is_placeholder, is_secret_value};
use crate::static_regex;
use crate::syntax::{find_line_end, find_line_start, list_line_ranges};

/// The name of every secret contains one of these substrings.
pub(super) const KEYWORDS: [&str; 11] =
    ["pass", "pwd", "_pw", "secret", "token", "key", "auth", "cookie", "sig", "sess", "credential"];

const KIND: &str = "a password or key in a setting";
const MAX_NAME_BYTES: usize = 80;
const MAX_VALUE_BYTES: usize = 16 << 10;

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)
}

/// Adds the secrets assigned to the name that contains `keyword_offset`.
pub(super) fn find_assigned_secrets(text: &str, keyword_offset: usize, secrets: &mut Vec<Secret>) {
    let bytes = text.as_bytes();
    let count_name_bytes = |side: &mut dyn Iterator<Item = &u8>| {
        side.take(MAX_NAME_BYTES).take_while(|byte| is_name_byte(**byte)).count()
    };
    let end = keyword_offset + count_name_bytes(&mut bytes[keyword_offset..].iter());
    if !bytes.get(end).is_some_and(|next| b"=:\"'\\>, \t\n]%*<()|".contains(next)) {
        return;
    }
    let start = keyword_offset - count_name_bytes(&mut bytes[..keyword_offset].iter().rev());
    let is_api_key = text[..start]
        .get(start.saturating_sub(4)..)
        .is_some_and(|word| word.eq_ignore_ascii_case("api "));
    let name_start = if is_api_key { start - 4 } else { start };
    let previous = start.checked_sub(1).map(|index| bytes[index]);
    // A bare `key` is a secret in a URL's query, and a lookup key anywhere else.
    let is_lookup_key =
        text[name_start..end].eq_ignore_ascii_case("key") && !matches!(previous, Some(b'?' | b'&'));
    // Neither the last word of a line of prose nor a logger name in brackets has a value.
    let is_bare_word = !text[start..end].contains(['_', '-'])
        && (bytes[end] == b'\n' && !text[..start].trim_end_matches(' ').ends_with('|')
            || matches!(bytes[end..], [b']', b' ', b'A'..=b'Z', ..]));
    if is_lookup_key || is_bare_word {
        return;
    }
    let Some(mut class) = classify_name(&text[name_start..end]) else { return };
    if matches!(previous, Some(b'?' | b'&'))
        && class == NameClass::Opaque
        && text[start..end].len() > 3
    {
        class = NameClass::Token;
    }
    // The name is the end of a path, or a segment of a resource name such as an ARN.
    let is_path = previous == Some(b'/')
        || (previous == Some(b':') && start > 1 && bytes[start - 2].is_ascii_alphanumeric());
    // Test runners print `PASS: name`.
    if (is_path || &text[start..end] == "PASS") && bytes[end] == b':' {
        return;
    }
    let limit = text.floor_char_boundary(end + MAX_VALUE_BYTES);
    Assignment { text: &text[..limit], name: start..end, class, secrets }.find_value();
}

/// A secret's name, and the text that is searched for its value.
pub(super) struct Assignment<'a> {
    pub text: &'a str,
    pub name: Range<usize>,
    pub class: NameClass,
    secrets: &'a mut Vec<Secret>,
}

impl<'a> Assignment<'a> {
    fn find_value(mut self) {
        let name_quote = self.read_quote(self.name.end, true);
        let after_name = self.name.end + name_quote.len();
        let closer = ["]", "**", "%5D"]
            .into_iter()
            .find(|closer| self.text[after_name..].starts_with(closer));
        let after_name = after_name + closer.map_or(0, str::len);
        let separator_start = self.skip_spaces(after_name);
        let rest = &self.text[separator_start..];
        match ["=>", ":=", "==", "::", ":**", ":", "=", "%3D"]
            .into_iter()
            .find(|separator| rest.starts_with(separator))
        {
            Some("==" | "::") => {}
            Some(separator) => {
                let may_be_prose = separator.starts_with(':') || separator_start > after_name;
                self.read_value(separator_start + separator.len(), name_quote, may_be_prose);
            }
            None => self.find_detached_value(rest, name_quote),
        }
    }

    /// `may_be_prose` is set where the separator also occurs in sentences and source code.
    pub(super) fn read_value(
        &mut self,
        after_separator: usize,
        name_quote: &'a str,
        may_be_prose: bool,
    ) {
        let mut start = self.skip_spaces(after_separator);
        let rest = &self.text[start..];
        if rest.starts_with(super::MASK) {
            return;
        }
        // Skips what may precede a string: a bracket, a literal prefix, a wrapper or a type
        // annotation.
        let opener = static_regex!(
            r#"^(\[\s*)|^([bur]|(?:Some|Optional|Secret\w*)\(|[\w\[\]| ]{3,20} = )[\\"']"#
        );
        start += opener.find_group(rest).map_or(0, str::len);
        let quote = self.read_quote(start, name_quote == "\"\"");
        if !quote.is_empty() {
            return self.read_quoted_values(start, quote, rest.starts_with('['));
        }
        if self.class == NameClass::Opaque && rest.starts_with('(') {
            // A user and a password, as in `auth=("ann", "…")`.
            self.class = NameClass::Password;
            return self.add_substring(
                static_regex!(r#"^\(["'][^"'\n]*["'], *["']([^"'\n]+)["']\)"#).find_group(rest),
            );
        }
        if rest.starts_with('{') {
            // An object with a `value`, as in Terraform's outputs, or a value in ODBC's braces.
            let nested = static_regex!(r#"^\{[^{}]*?"value":\s*"([^"\n]+)"|^\{([^\s{}"']+)\}"#)
                .find_group(rest);
            return self.add_substring(nested.filter(|value| {
                rest.contains('"') && !rest[1..].starts_with(*value) || is_likely_random(value)
            }));
        }
        let line = &self.text[start..find_line_end(self.text, start)];
        let is_block_marker = line.len() <= 3
            && line.trim_end_matches(['-', '+', ' ']).trim_start_matches(['|', '>']).is_empty();
        if is_block_marker && name_quote.is_empty() {
            return self.read_indented_block(start + line.len(), !line.is_empty());
        }
        if matches!(self.class, NameClass::Authorization | NameClass::Cookie) {
            let length = line.find(['"', '\'', '\\', ']', '}']).unwrap_or(line.len());
            return self.add_if_secret(start..start + length);
        }
        let word = start..start + measure_unquoted_value(line, !name_quote.is_empty());
        let value = &self.text[word.clone()];
        let name = &self.text[self.name.clone()];
        let is_environment_variable = !may_be_prose && !name.contains(char::is_lowercase);
        let is_reference = name.ends_with(value) && name.len() > value.len()
            || (name == "secret"
                && static_regex!(r"^[a-z][a-z0-9-]*/[a-z][a-z0-9.-]*$").is_match(value));
        if value.is_empty()
            || is_placeholder(value)
            || is_reference
            || (!is_environment_variable && is_code(value, &line[value.len()..]))
        {
            return;
        }
        let is_whole_line = line.trim_end().len() == value.len();
        if !name_quote.is_empty() {
            if is_secret_value(self.class, value) {
                let is_number = value.parse::<f64>().is_ok();
                self.secrets.push(Secret {
                    quote: if is_number { name_quote.to_owned() } else { String::new() },
                    ..Secret::new(word, KIND)
                });
            }
        } else if self.is_setting_line(line)
            && (is_whole_line || self.class == NameClass::Password)
            && !value.ends_with(':')
        {
            let length = line.find(" #").unwrap_or(line.len());
            self.add_if_secret(start..start + line[..length].trim_end().len());
        } else if !may_be_prose
            || (!value.ends_with(':') && !value.contains('/') && is_likely_random(value))
            || (is_whole_line && self.is_named_password() && !value.ends_with([':', '.']))
        {
            self.add_if_secret(word);
        }
    }

    /// Reads the string whose `quote` is at `start`, and any that follow it in a list or after `->`.
    fn read_quoted_values(&mut self, mut start: usize, quote: &str, is_list: bool) {
        loop {
            start += quote.len();
            let line = &self.text[start..find_line_end(self.text, start)];
            // The quote closed an enclosing string, so the name was that string's last word.
            if static_regex!(r#"^(?:[,:]\s*[\\"']|[,}\]) ]*$|[}\])]+,)"#).is_match(line) {
                return;
            }
            let is_unescaped = |(offset, _): &(usize, &str)| {
                let backslash_count =
                    line[..*offset].bytes().rev().take_while(|byte| *byte == b'\\').count();
                backslash_count % (2 * quote.len()) == 0
            };
            let length = line
                .match_indices(quote)
                .find(is_unescaped)
                .map_or(line.len(), |(offset, _)| offset);
            self.add_if_secret(start..start + length);
            let rest = self.text[start + length..].trim_prefix(quote);
            match rest.strip_prefix(if is_list { "," } else { " -> " }).map(str::trim_start) {
                Some(next) if next.starts_with(quote) => start = self.text.len() - next.len(),
                _ => return,
            }
        }
    }

    /// Reads a YAML scalar or a list of scalars from the lines below the key.
    fn read_indented_block(&mut self, line_end: usize, has_block_marker: bool) {
        let Some(below) = self.text.get(line_end + 1..) else { return };
        let key_column = if self.starts_line() {
            self.name.start - find_line_start(self.text, self.name.start)
        } else {
            0
        };
        for line in list_line_ranges(below).map(|range| &below[range]) {
            let (indent, content) = (measure_indent(line), line[measure_indent(line)..].trim_end());
            let is_structure = content.ends_with(':')
                || content.contains(' ')
                || (line[..indent].ends_with("- ") && !is_likely_random(content));
            if !content.is_empty() && (indent <= key_column || (is_structure && !has_block_marker))
            {
                return;
            }
            self.add_substring(Some(content));
        }
    }

    pub(super) fn add_if_secret(&mut self, mut range: Range<usize>) {
        if self.class == NameClass::Authorization {
            let value = &self.text[range.clone()];
            let (first_word, rest) = value.split_once(' ').unwrap_or((value, ""));
            let has_scheme = static_regex!(r"(?i)^(?:basic|bearer|token|api-?key|digest|negotiate|ntlm|bot|key|oauth|splunk|ssws|aws4-\S+|\w*key)$").is_match(first_word);
            let credentials = if has_scheme { rest } else { first_word };
            range.start += if has_scheme { value.len() - rest.len() } else { 0 };
            // Only schemes with named parameters have spaces in their credentials.
            let has_parameters = credentials.contains(", ")
                && credentials
                    .split(' ')
                    .next()
                    .is_some_and(|word| word.trim_end_matches([',', '=']).contains('='));
            let credentials = if has_parameters {
                credentials
            } else {
                credentials.split([' ', ',']).next().unwrap_or("")
            };
            range.end = range.start + credentials.len();
            if credentials.len() < 6 || !(has_scheme || is_likely_random(credentials)) {
                return;
            }
        }
        let value = &self.text[range.clone()];
        let is_cookie_list = || {
            value.split(' ').next().is_some_and(|word| word.contains('=') || is_likely_random(word))
        };
        if is_secret_value(self.class, value)
            && (self.class != NameClass::Cookie || is_cookie_list())
        {
            self.secrets.push(Secret::new(range, KIND));
        }
    }

    /// The quote token at `offset`: a quote with the backslashes that escape it, or a doubled one.
    fn read_quote(&self, offset: usize, allows_doubled: bool) -> &'a str {
        let rest = &self.text[offset..];
        let backslash_count = rest.bytes().take_while(|byte| *byte == b'\\').count();
        match &rest.as_bytes()[backslash_count..] {
            [b'"', b'"', ..] if allows_doubled && backslash_count == 0 => &rest[..2],
            [b'"', b'"', b'"', next, ..] if backslash_count == 0 && !b",\n".contains(next) => {
                &rest[..3]
            }
            [b'"' | b'\'' | b'`', ..] => &rest[..=backslash_count],
            _ => "",
        }
    }

    fn skip_spaces(&self, offset: usize) -> usize {
        self.text.len() - self.text[offset..].trim_start_matches([' ', '\t']).len()
    }

    fn starts_line(&self) -> bool {
        let before = self.text[..self.name.start]
            .trim_end_matches([' ', '\t', '-', '>', '<', '+'])
            .trim_suffix("export");
        before.is_empty() || before.ends_with('\n')
    }

    /// Whether the line is one setting, whose value runs to the end of the line.
    fn is_setting_line(&self, value: &str) -> bool {
        let starts_sentence =
            matches!(self.text[self.name.clone()].as_bytes(), [b'A'..=b'Z', b'a'..=b'z', ..])
                && value.contains(' ');
        self.starts_line()
            && !starts_sentence
            && !static_regex!(r"[ ;&,]\s*[\w.-]+=").is_match(value)
    }

    fn is_named_password(&self) -> bool {
        split_last_word(&self.text[self.name.clone()]).to_ascii_lowercase().starts_with("passw")
    }
}

fn split_last_word(name: &str) -> &str {
    crate::syntax::split_identifier(name).last().unwrap_or(name)
}

/// The length of the unquoted value that starts `line`.
fn measure_unquoted_value(line: &str, is_in_json: bool) -> usize {
    let mut open_bracket_count = 0;
    for (offset, byte) in line.bytes().enumerate() {
        let is_end = match byte {
            b' ' | b'\t' | b'"' | b'\'' | b'\\' => true,
            b'<' => offset > 0 && line[offset..].starts_with("</"),
            b',' if is_in_json => true,
            b'&' | b';' | b',' => {
                static_regex!(r#"^(?:\s|$|["']|(?:amp;)?[A-Za-z_][\w .-]{0,40}=)"#)
                    .is_match(&line[offset + 1..])
            }
            b'(' | b'[' | b'{' => {
                open_bracket_count += 1;
                false
            }
            b')' | b']' | b'}' => {
                open_bracket_count -= 1;
                open_bracket_count < 0
                    && !line[offset + 1..].starts_with(|next: char| next.is_ascii_alphanumeric())
            }
            _ => false,
        };
        if is_end {
            return offset;
        }
    }
    line.len()
}

/// Whether a value is an expression of source code, such as a call or an attribute.
fn is_code(value: &str, following: &str) -> bool {
    let is_call =
        static_regex!(r"^[A-Za-z_$][\w.:$>-]*(?:[(\[]$|\(.*\)[\w.()]*$|\[\w*\]$)").is_match(value);
    let is_attribute = static_regex!(r"^[A-Za-z_$]+(?:(?:\.|->|::)[A-Za-z_]+)+$").is_match(value);
    let is_variable = !is_likely_random(value)
        && classify_name(value).is_some()
        && following.starts_with([',', ')', ';']);
    let is_keyword = matches!(value, "await" | "new" | "lambda" | "self" | "&str" | "String");
    is_call
        || is_variable
        || is_keyword
        || (is_attribute && (classify_name(value).is_some() || value.starts_with("self.")))
}
