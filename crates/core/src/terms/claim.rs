//! Extracts the terms of a claim: its numbers, times and identifiers.

use std::ops::Range;

use super::compile_regex;
use super::figure::{Figure, Measure};
use super::time::{Time, take_times};
use super::words::{is_stop_word, split_segments};

const NUMBER_WORDS: [&str; 21] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
];
const APPROXIMATION_WORDS: [&str; 13] = [
    "~",
    "≈",
    "about",
    "almost",
    "approx.",
    "approximately",
    "around",
    "close to",
    "nearly",
    "over",
    "roughly",
    "some",
    "under",
];
/// A name in camelCase or with hyphens is taken for an identifier from this many segments on.
const MIN_IDENTIFIER_SEGMENTS: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum TermValue {
    Figure(Figure),
    Time(Time),
    Identifier(String),
}

#[derive(Debug, Clone)]
pub(super) struct Term<'a> {
    pub text: &'a str,
    pub value: TermValue,
    /// Whether it may be an ordinary word, such as `read-only`, so that its absence means nothing.
    pub is_optional: bool,
}

/// Lists the terms of `claim` in order. References to entries and list markers are not terms.
pub(super) fn list_terms(claim: &str) -> Vec<Term<'_>> {
    let reference = compile_regex!(
        r"(?imx-u) \b entr(?:y|ies) (?:\x20ids?)? [\x20:]* \#?\d+ \b (?: (?:,|,?\x20and|\x20&|\x20to|-) \x20? \#?\d{1,3} \b )*
        | \B \[ \d{1,3} (?: ,\x20? \d{1,3} )* \] | \B \#\d{1,2} \b | ^ \x20* \d{1,2} [.)] \x20"
    );
    let mut text = reference
        .replace_all(claim, |found: &regex::Captures| " ".repeat(found[0].len()))
        .into_owned();
    let times = take_times(&mut text).into_iter();
    let mut terms: Vec<_> =
        times.map(|(range, time)| (range, TermValue::Time(time), false)).collect();
    let token =
        compile_regex!(r"(?-u)\d{1,3}(?:,\d{3})+\b(?:\.\d+)?|(?:\B/)?\w+(?:(?:[./-]|::)\w+)*");
    let mut pending: Vec<_> = token.find_iter(&text).map(|found| found.range()).collect();
    while let Some(range) = pending.pop() {
        let word = &text[range.clone()];
        if let Some((figure, end)) = parse_figure(&text, range.clone()) {
            terms.push((range.start..end, TermValue::Figure(figure), false));
        } else if let Some(offset) = find_split_offset(word) {
            pending
                .extend([range.start..range.start + offset, range.start + offset + 1..range.end]);
        } else {
            let is_code = text[..range.start].ends_with('`') && text[range.end..].starts_with('`');
            let identifier = TermValue::Identifier(word.to_owned());
            let is_optional = if is_code { Some(false) } else { classify_identifier(word) };
            terms.extend(is_optional.map(|is_optional| (range, identifier, is_optional)));
        }
    }
    terms.sort_by_key(|(range, ..)| range.start);
    terms
        .into_iter()
        .map(|(range, value, is_optional)| Term { text: &claim[range], value, is_optional })
        .collect()
}

/// Parses the token at `range` as a number, with any unit in or after it. Also returns its end.
pub(super) fn parse_figure(text: &str, range: Range<usize>) -> Option<(Figure, usize)> {
    let token = &text[range.clone()];
    let is_numeral = token.starts_with(|first: char| first.is_ascii_digit());
    let literal_length = match is_numeral {
        true => token.find(|c: char| !c.is_ascii_digit() && !",.".contains(c)),
        false => token.find('-'),
    };
    let (literal, suffix) = token.split_at(literal_length.unwrap_or(token.len()));
    let mut figure = match is_numeral {
        true => Figure::parse(literal)?,
        false => {
            let value = NUMBER_WORDS.iter().position(|word| word.eq_ignore_ascii_case(literal))?;
            Figure::new(value as f64, Measure::Plain)
        }
    };
    let mut end = range.end;
    let mut unit = suffix.trim_prefix('-');
    if suffix.is_empty() {
        let next_word = compile_regex!(r"^ ?(?:[%×]|µs|[a-zA-Z]+)").find(&text[end..]);
        unit = next_word.map_or("", |word| word.as_str().trim_start());
        end += next_word.map_or(0, |word| word.len());
    }
    match (Measure::parse(unit), figure.apply_magnitude(unit)) {
        (Some(measure), _) => figure.measure = measure,
        (None, Some(multiplied)) => figure = multiplied,
        // "one" and "two" without a unit usually count what the claim itself lists.
        _ if !is_numeral => return None,
        _ if ["", "m", "st", "nd", "rd", "th"].contains(&suffix) => end = range.end,
        _ => return None,
    }
    let preceding = text[..range.start].trim_end().as_bytes();
    let is_approximate = APPROXIMATION_WORDS.iter().any(|word| {
        preceding[preceding.len().saturating_sub(word.len())..]
            .eq_ignore_ascii_case(word.as_bytes())
    });
    Some((if is_approximate { figure.to_approximate() } else { figure }, end))
}

/// Finds the separator of a range, a fraction or a pair of words, as in `5-10`, `0/1` or `and/or`.
fn find_split_offset(token: &str) -> Option<usize> {
    let is_pair = token.matches('/').count() == 1 && !token.contains(['.', '_']);
    let offset = token.find(['-', '/'])?;
    let starts_with_figure = parse_figure(token, 0..offset).is_some();
    if starts_with_figure { Some(offset) } else { token.find('/').filter(|_| is_pair) }
}

/// Returns `None` for an ordinary word, and otherwise whether `token` may be one.
fn classify_identifier(token: &str) -> Option<bool> {
    let segments: Vec<_> = split_segments(token).collect();
    let is_jargon =
        compile_regex!(r"(?i-u)^(?:p\d\d|\dxx|k8s|ipv\d|utf-?8|e\.g|i\.e)$").is_match(token);
    let has_code_character = token.contains(|c: char| c.is_ascii_digit() || "_./:".contains(c));
    let is_long_name = segments.len() >= MIN_IDENTIFIER_SEGMENTS
        && !(token.contains('-') && segments.iter().any(|segment| is_stop_word(segment)));
    (segments.len() > 1).then_some(is_jargon || !(has_code_character || is_long_name))
}
