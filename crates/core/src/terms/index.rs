//! Indexes the terms and words that occur in evidence.

use std::collections::HashSet;

use super::claim::{TermValue, parse_figure};
use super::compile_regex;
use super::figure::Figure;
use super::time::{Time, take_times};
use super::words::{JoinedText, list_stems};

#[derive(Default)]
pub(super) struct TermIndex {
    pub figures: Vec<Figure>,
    pub times: Vec<Time>,
    pub stems: HashSet<String>,
    identifiers: JoinedText,
}

impl TermIndex {
    pub fn from_text(text: &str) -> Self {
        let mut index = Self::default();
        index.add_text(text);
        index
    }

    pub fn add_text(&mut self, text: &str) {
        self.add_name(text);
        let mut text = text.to_owned();
        self.times.extend(take_times(&mut text).into_iter().map(|(_, time)| time));
        // A comma separates either thousands or cells, so both readings are indexed.
        for regex in [
            compile_regex!(r"(?-u)\b\d+(?:\.\d+)*[a-zA-Z]*\b"),
            compile_regex!(r"(?-u)\b\d{1,3}(?:,\d{3})+\b(?:\.\d+)?"),
        ] {
            for found in regex.find_iter(&text) {
                self.times.extend(Time::parse_unix_time(found.as_str()));
                self.figures.extend(parse_figure(&text, found.range()).map(|(figure, _)| figure));
            }
        }
    }

    /// Adds the identifiers and words in `name`, but not its numbers.
    pub fn add_name(&mut self, name: &str) {
        self.identifiers.push_text(name);
        self.stems.extend(list_stems(name));
    }

    pub fn contains(&self, term: &TermValue) -> bool {
        match term {
            TermValue::Figure(figure) => self.figures.iter().any(|known| figure.matches(known)),
            TermValue::Time(time) => self.times.iter().any(|known| time.matches(*known)),
            TermValue::Identifier(identifier) => self.identifiers.contains(identifier),
        }
    }
}
