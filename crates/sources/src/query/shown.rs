//! Binds a quote to a line that an overview or a tool result showed.

use super::{Quote, View};
use crate::Error;

/// A numbered line in the output of an overview, a search or a read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ShownLine<'a> {
    /// The source's name.
    pub source: &'a str,
    /// The line number.
    pub number: u64,
    /// The line's text, which may be clipped.
    pub text: &'a str,
}

/// Lists the numbered lines in the output of an overview, a search or a read.
pub fn list_shown_lines(output: &str) -> Vec<ShownLine<'_>> {
    let (mut source, mut lines) = (None, Vec::new());
    for line in output.lines() {
        if let Some(heading) = line.strip_prefix("== ") {
            let name = heading.rsplit_once(" (").filter(|_| heading.ends_with(')'));
            source = Some(name.map_or(heading, |(name, _)| name));
        } else if let (Some(source), Some((number, text))) = (source, split_line_number(line)) {
            let text = text.trim_matches('…').trim();
            lines.extend((!text.is_empty()).then_some(ShownLine { source, number, text }));
        }
    }
    lines
}

/// Splits `12: text` or `12 (30x, …): text` into the number and the text.
pub(super) fn split_line_number(line: &str) -> Option<(u64, &str)> {
    let regex = crate::static_regex!(r"^\s*(\d+)(?: \(\d+x[^)]*\))?:(.*)");
    let [number, text] = regex.find_groups(line)?;
    let text = if text.is_empty() { text } else { text.strip_prefix(' ')? };
    Some((number.parse().ok()?, text))
}

impl View {
    /// Finds `quote` as [`Self::find_quote`] does, but at the first of `shown_lines` that has it.
    /// If `name` is not a source, such as the name of a tool, that line may be in any source.
    pub fn find_shown_quote(
        &self,
        name: &str,
        quote: &str,
        shown_lines: &[ShownLine<'_>],
    ) -> Result<Quote, Error> {
        let strip_whitespace = |text: &str| text.split_whitespace().collect::<String>();
        let first_line = quote.trim().lines().next().unwrap_or("").trim_matches('…');
        let numbered = split_line_number(first_line);
        let (expected, source) = (strip_whitespace(first_line), self.find_source(name).ok());
        let has_quote = |line: &&ShownLine<'_>| {
            source.is_none_or(|source| source.get_name() == line.source)
                && (strip_whitespace(line.text).contains(&expected)
                    || numbered.is_some_and(|(number, _)| number == line.number))
        };
        // `app.log:12` names its line itself.
        let shown = shown_lines.iter().filter(|_| source.is_some() || !name.contains(':'));
        let mut quotes = shown
            .filter(has_quote)
            .take(3)
            .flat_map(|line| self.find_quote(line.source, quote, Some(line.number)));
        quotes.next().map_or_else(|| self.find_quote(name, quote, None), Ok)
    }
}
