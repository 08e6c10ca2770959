//! Finds secrets that are not joined to their name by a separator: in name-value pairs, calls,
//! sentences, printed tables and SQL statements.

use super::names::{NameClass, is_generated_value, is_likely_random};
use super::settings::Assignment;
use crate::static_regex;
use crate::syntax::{find_line_end, find_line_start, list_line_ranges};

/// The maximum distance before a name that is searched for its value.
const MAX_LOOKBEHIND_BYTES: usize = 4096;

impl<'a> Assignment<'a> {
    /// `rest` is the text after the name and its closing quote.
    pub(super) fn find_detached_value(&mut self, rest: &'a str, name_quote: &'a str) {
        let name = &self.text[self.name.clone()];
        let before = &self.text[self
            .text
            .ceil_char_boundary(self.name.start.saturating_sub(MAX_LOOKBEHIND_BYTES))
            ..self.name.start];
        let before = &before[find_line_start(before, before.len())..];
        let is_pair_name =
            static_regex!(r#"(?i)(?:name|key)[\\"']*\s*[:=>]\s*[\\"']*[\w/:]*$"#).is_match(before);
        if (is_pair_name || name.contains('_')) && self.read_following_value(rest, is_pair_name) {
            return;
        }
        let found = if is_pair_name && !name_quote.is_empty() {
            let object = &before[before.rfind('{').unwrap_or(0)..];
            static_regex!(r#"[vV]alue\\*["']\s*:\s*\\*["']([^"'\\]+)"#).find_group(object)
        } else if static_regex!(r"<(?:\w+:)?$").is_match(before) {
            static_regex!(r"^(?:\w[^<>\n]*)?>(?:<!\[CDATA\[([^\n]*?)\]\]>|([^<\n]*))</")
                .find_group(rest)
        } else if name.starts_with("--") {
            return self.read_flag_value(rest, name_quote);
        } else if !name_quote.is_empty() {
            // The first of two arguments, as in `define('DB_PASSWORD', '…')`.
            let is_argument = static_regex!(r#"\(b?[\\"']+$"#).is_match(before);
            let value = static_regex!(r#"^,\s*b?\\*["']([^"'\\\n]+)"#)
                .find_group(rest)
                .filter(|_| is_argument);
            value.filter(|value| {
                self.class == NameClass::Authorization
                    || name.contains('_') && !name.contains(char::is_lowercase)
                    || is_likely_random(value)
            })
        } else if rest.starts_with('(') {
            static_regex!(r#"^\(\\*["']([^"'\\\n]+)"#).find_group(rest).filter(|_| {
                name.rsplit('.')
                    .next()
                    .is_some_and(|method| method.starts_with("set") || method.starts_with("with"))
            })
        } else if rest.starts_with('\'') && name.eq_ignore_ascii_case("password") {
            static_regex!(r"^'([^'\n]+)'").find_group(rest)
        } else if rest.starts_with('|') || before.trim_end().ends_with('|') {
            return self.read_printed_column(before, rest);
        } else if rest.starts_with([',', ')'])
            && static_regex!(r"(?i)insert into [^()]+\([^()]*$").is_match(before)
        {
            return self.read_inserted_values(before, rest);
        } else {
            self.find_spaced_value(before, rest)
        };
        self.add_substring(found);
    }

    /// Reads the value of `{"name": "DB_PASSWORD", "value": …}`, in JSON, YAML, a diff or XML.
    fn read_following_value(&mut self, rest: &'a str, may_skip_keys: bool) -> bool {
        if let Some(value) = static_regex!(r"^</\w+>\s*<value>([^<\n]*)<").find_group(rest) {
            self.add_substring(Some(value));
            return true;
        }
        let adjacent = static_regex!(r#"^[,\s+-]*[\\"']*\w*[vV]alue([\\"']*)\s*[:=]"#);
        let after_other_keys = static_regex!(
            r#"^(?:,\s*[\\"']+\w+[\\"']+\s*:\s*[\\"']*[\w -]*[\\"']*){1,4},\s*[\\"']+\w*[vV]alue([\\"']*)\s*:"#
        );
        let regex =
            if may_skip_keys && !adjacent.is_match(rest) { after_other_keys } else { adjacent };
        let Some((range, key_quote)) = regex.find_ranges(rest).next().zip(regex.find_group(rest))
        else {
            return false;
        };
        let value_start = self.text.len() - rest.len() + range.end;
        self.name.start = self.name.end;
        self.read_value(value_start, key_quote, false);
        // A diff has the old value and then the new one.
        let next_line = &self.text[find_line_end(self.text, value_start)..];
        if next_line.starts_with("\n+") {
            self.read_following_value(next_line, false);
        }
        true
    }

    /// Reads the argument after `--password`, in a command or in a JSON or YAML list.
    fn read_flag_value(&mut self, rest: &'a str, name_quote: &'a str) {
        let separator = static_regex!(r"^(?:\n\s*- |,?[ \t]*)").find_group(rest).unwrap_or("");
        if !rest[separator.len()..].trim_start_matches(['\\', '"', '\'']).starts_with(['-', '\n']) {
            self.read_value(self.text.len() - rest.len() + separator.len(), name_quote, false);
        }
    }

    /// The value after spaces, a comma or a few words, as in a Dockerfile, `.netrc` or a message.
    fn find_spaced_value(&self, before: &str, rest: &'a str) -> Option<&'a str> {
        let name = &self.text[self.name.clone()];
        let value =
            static_regex!(r#"^(?:,|is:? |provided: |is generated for \S+ )?([^\s"'\\,;]+)"#)
                .find_group(rest)?;
        let is_last = rest.starts_with(',')
            && !value.is_empty()
            && rest[1 + value.len()..].chars().next().is_none_or(|next| "\n\"".contains(next));
        let is_setting = match before.trim_start() {
            "ENV " => true,
            start if rest.starts_with(',') => {
                (start.is_empty() || start.ends_with('"'))
                    && is_last
                    && name.contains(['_', '.'])
                    && is_likely_random(value)
            }
            "" => matches!(name, "requirepass" | "masterauth"),
            _ => name.starts_with('-') && self.class == NameClass::Password,
        };
        let is_named_secret =
            matches!(self.class, NameClass::Password | NameClass::Token) && !rest.starts_with(',');
        (is_setting || (is_named_secret && is_generated_value(value))).then_some(value)
    }

    /// Reads the column under the name, in a table as Markdown, psql or mysql prints it, or else the
    /// cell beside the name.
    fn read_printed_column(&mut self, before: &str, rest: &'a str) {
        let below = rest.split_once('\n').map_or("", |(_, below)| below);
        let mut lines = list_line_ranges(below).map(|range| &below[range]);
        if !lines.next().is_some_and(|line| static_regex!(r"^[|+: -]*---[|+: -]*$").is_match(line))
        {
            let cell = static_regex!(r"^\| *([^\s|]+) *(?:\||\n|$)").find_group(rest);
            return self.add_substring(cell.filter(|cell| is_generated_value(cell)));
        }
        let column_index = before.matches('|').count();
        for line in lines.take_while(|line| line.contains('|')) {
            self.add_substring(line.split('|').nth(column_index).map(str::trim));
        }
    }

    /// Reads the named column of each row of `INSERT INTO t (…) VALUES (…)`.
    fn read_inserted_values(&mut self, before: &str, rest: &'a str) {
        let column_index =
            before.rsplit('(').next().map_or(0, |columns| columns.matches(',').count());
        let Some(start) = static_regex!(r"(?i)^[^()]*\)\s*values").find_group(rest).map(str::len)
        else {
            return;
        };
        let (rows, mut index, mut depth) = (&rest[start..], 0, 0);
        for token in
            static_regex!(r"'(?:[^']|'')*'|[(),;]").find_ranges(rows).map(|range| &rows[range])
        {
            match token {
                ";" => return,
                "(" | ")" => {
                    depth += if token == "(" { 1 } else { -1 };
                    index = if depth == 0 { 0 } else { index };
                }
                "," => index += usize::from(depth == 1),
                _ => self.add_substring(
                    token.strip_circumfix('\'', '\'').filter(|_| index == column_index),
                ),
            }
        }
    }

    /// `value` is a slice of the text.
    pub(super) fn add_substring(&mut self, value: Option<&str>) {
        if let Some(range) = value.and_then(|value| self.text.substr_range(value)) {
            self.add_if_secret(range.into());
        }
    }
}
