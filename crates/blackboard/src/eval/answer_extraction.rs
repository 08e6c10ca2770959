//! Extracts the final number, choice or text from a solution. An ambiguous answer yields `None`.

use std::sync::LazyLock;

use regex::Regex;

macro_rules! pattern {
    ($name:ident = $($part:expr),+) => {
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(concat!($($part),+)).expect("a valid pattern"));
    };
}

pattern!(
    CITATION = r"(?i)\(?(?:\b(?:see|per|from|in|by|based on) )?\b(?:entry(?: id)?:? \[?#?\d+\]?",
    r"|entries:? \[?#?\d+\]?(?:(?:, and |, | and |-| & )\[?#?\d+\]?)*)\)?|(?<kept>[^:\s])\s+\[\d+(?:, ?\d+)*\]"
);
pattern!(STYLED_TEXT = r"\\(?:text|textbf|mathrm)\{([^{}]*)\}|\B\*(\w[^*\n]*?)\*\B");
pattern!(MARKUP = r"\*\*|__|`|\$\$|\\[()\[\]$,!]");
pattern!(FRACTION = r"\\d?frac\{(\d+)\}\{(\d+)\}");
pattern!(BOXED = r"\\boxed\s*\{([^{}]*)\}");
pattern!(ANSWER_MARKER = r"(?i)####|\banswer(?:\s+is)?\s*[:=]");
pattern!(WEAK_ANSWER_MARKER = r"(?i)\banswer\s+is\b");

pattern!(NEGATED_NUMBER = r"(?i)\b(?:not|instead of|rather than)\s+[$€£]?-?\d[\d,.]*\d?");
pattern!(
    NUMBER = r"(?i)(?<minus>\B-|\bnegative |\bminus )?[$€£]?(?<sign>\B-)?(?:(?<whole>\d+) (?<numerator>\d+)/(?<denominator>\d+)",
    r"|(?<digits>(?:\d{1,3}(?:[, ]\d{3})+\b|\d+)(?:\.\d+)?|\B\.\d+)(?:e(?<power>-?\d{1,3})|/(?<divisor>\d+))?)",
    r"(?<scale>k\b| (?:thousand|million|billion)\b)?"
);
pattern!(EXPLANATION_START = r"(?i)\(|;|\. |\b(?:since|because|as|from)\b");
pattern!(
    AMBIGUOUS_SUFFIX = r"(?i)^[^\d.;]{0,16}?\b(?:or|to)\s+[$€£]?-?\d|^\s*(?:[-,]|and)\s*[$€£]?\d|^\s*(?:\^|\\sqrt|√)"
);

pattern!(
    LEADING_LABEL = r"^(?:(?i:option|choice) )?(?:\((?<a>\w)\)|(?<b>[A-Z])\b)(?<hedge>\s*(?:or|and|/|,)\s*\(?[A-Z]\b\)?(?:\W*$|\.))?"
);
pattern!(LABEL = r"\((?<a>\w)\)|(?i:\b(?:option|choice) )(?<b>[A-Z0-9])\b|\b(?<c>[A-Z])\b");
pattern!(
    NEGATED_LABEL =
        r"(?i:\bnot|\bnor|instead of|rather than)\s+(?:(?i:option|choice) )?\(?[A-Z]\b\)?",
    r"|\(?\b[A-Z]\)? is (?:wrong|incorrect|not\b|false)"
);
pattern!(TOKEN = r"\w+|[-+<>=/^]");

const NUMBER_WORDS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen \
                     fourteen fifteen sixteen seventeen eighteen nineteen twenty";
const UNSUPPORTED_NUMBER_SUFFIXES: [&str; 5] = ["ty", "hundred", "thousand", "llion", "half"];

/// Removes entry references and Markdown or LaTeX markup from `text`.
pub(super) fn strip_markup(text: &str) -> String {
    let text = text.replace(['−', '–', '—', '‑'], "-").replace("{,}", ",");
    let text = MARKUP.replace_all(&text, "");
    let text = STYLED_TEXT.replace_all(&text, "$1$2");
    let text = FRACTION.replace_all(&text, "$1/$2");
    let text = BOXED.replace_all(&text, "\nAnswer: $1\n");
    CITATION.replace_all(&text, "$kept").into_owned()
}

/// Returns the text after the last "Answer:", or else after the last "answer is".
pub(super) fn find_marked_answer(text: &str) -> Option<&str> {
    let find_suffix = |marker: &Regex| {
        let suffixes = marker.find_iter(text).map(|found| text[found.end()..].trim());
        suffixes.filter(|suffix| !suffix.is_empty()).last()
    };
    find_suffix(&ANSWER_MARKER).or_else(|| find_suffix(&WEAK_ANSWER_MARKER))
}

pub(super) fn split_words(text: &str) -> Vec<String> {
    let tokens =
        text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    tokens.map(str::to_lowercase).collect()
}

/// Extracts the first number if `is_marked` or if `text` starts with one, and otherwise the last.
/// For an equation, extracts the right-hand side.
pub(super) fn extract_number(text: &str, is_marked: bool) -> Option<f64> {
    let text = NEGATED_NUMBER.replace_all(text, "");
    let Some(first) = NUMBER.find(&text) else { return parse_number_word(&text) };
    let head = &text[..EXPLANATION_START
        .find_at(&text, first.end())
        .map_or(text.len(), |reason| reason.start())];
    let is_leading = is_marked || (first.start() == 0 && !head.contains('='));
    let segment = if is_leading { head } else { &text };
    let result = segment.rsplit('=').next()?;
    let matches: Vec<_> = NUMBER.captures_iter(result).collect();
    let is_first = is_leading || (segment.contains('=') && !result.contains(". "));
    let index = if is_first { 0 } else { matches.len().checked_sub(1)? };
    let is_unambiguous =
        |found: &regex::Captures| !AMBIGUOUS_SUFFIX.is_match(&result[found.get_match().end()..]);
    let found = matches
        .get(index)
        .filter(|_| matches[index.saturating_sub(1)..=index].iter().all(is_unambiguous))?;

    let get_group = |name| found.name(name).map(|group| group.as_str().trim().to_lowercase());
    let parse_group = |name| get_group(name).and_then(|digits| digits.parse::<f64>().ok());
    let scales = [("k", 3), ("thousand", 3), ("million", 6), ("billion", 9)];
    let scale = scales
        .iter()
        .find(|entry| get_group("scale").as_deref() == Some(entry.0))
        .map_or(0, |entry| entry.1);
    let magnitude = match get_group("digits") {
        Some(digits) => {
            let exponent = scale + parse_group("power").unwrap_or(0.0) as i32;
            let digits = format!("{}e{exponent}", digits.replace([',', ' '], ""));
            digits.parse::<f64>().ok()? / parse_group("divisor").unwrap_or(1.0)
        }
        None => {
            (parse_group("whole")? + parse_group("numerator")? / parse_group("denominator")?)
                * 10f64.powi(scale)
        }
    };
    let is_negative = get_group("minus").or(get_group("sign")).is_some() && magnitude != 0.0;
    magnitude.is_finite().then_some(if is_negative { -magnitude } else { magnitude })
}

/// Parses the only number word in `text`, if its value is at most twenty.
fn parse_number_word(text: &str) -> Option<f64> {
    let parse_word = |word: &String| match NUMBER_WORDS.split(' ').position(|name| name == word) {
        None => {
            UNSUPPORTED_NUMBER_SUFFIXES.iter().any(|suffix| word.ends_with(suffix)).then_some(None)
        }
        small_number => Some(small_number),
    };
    let [candidate] = split_words(text).iter().filter_map(parse_word).collect::<Vec<_>>()[..]
    else {
        return None;
    };
    candidate.map(|number| number as f64)
}

/// Extracts a label of `choices`: the leading label of `text`, else the only label that it
/// mentions, else the label of the only choice whose text it contains.
pub(super) fn extract_choice<'a>(
    text: &str,
    choices: &'a [(String, String)],
) -> Option<&'a String> {
    let find_label = |name: &str| {
        choices.iter().map(|(label, _)| label).find(|label| label.eq_ignore_ascii_case(name))
    };
    let tokenize = |text: &str| {
        TOKEN.find_iter(text).map(|token| token.as_str().to_lowercase()).collect::<Vec<_>>()
    };
    let text_tokens = tokenize(text);
    let exact_match =
        choices.iter().find(|choice| !text_tokens.is_empty() && tokenize(&choice.1) == text_tokens);
    if let Some(label) = find_label(&text_tokens.concat()).or(exact_match.map(|choice| &choice.0)) {
        return Some(label);
    }
    let text = NEGATED_LABEL.replace_all(text, "");
    // "A" and "I" are also English words.
    let is_word = |name: regex::Match| {
        let next_word = split_words(&text[name.end()..]).into_iter().next().unwrap_or_default();
        ["A", "I"].contains(&name.as_str())
            && text[name.end()..].starts_with([' ', '\''])
            && text[name.end() + 1..].starts_with(char::is_lowercase)
            && !["or", "and", "is", "because", "since", "as"].contains(&next_word.as_str())
    };
    if let Some(found) = LEADING_LABEL.captures(&text)
        && let Some(name) = found.name("a").or(found.name("b").filter(|name| !is_word(*name)))
        && let Some(label) = find_label(name.as_str())
    {
        return found.name("hedge").is_none().then_some(label);
    }
    let (mut explicit_labels, mut bare_labels) = (Vec::new(), Vec::new());
    for found in LABEL.captures_iter(&text) {
        explicit_labels
            .extend(found.name("a").or(found.name("b")).and_then(|name| find_label(name.as_str())));
        bare_labels.extend(
            found
                .name("c")
                .filter(|name| !is_word(*name))
                .and_then(|name| find_label(name.as_str())),
        );
    }
    let is_mentioned = |choice: &&(String, String)| {
        let choice_tokens = tokenize(&choice.1);
        let is_negated =
            |index: usize| index > 0 && ["not", "-"].contains(&&*text_tokens[index - 1]);
        !choice_tokens.is_empty()
            && text_tokens
                .windows(choice_tokens.len())
                .enumerate()
                .any(|(index, window)| window == choice_tokens && !is_negated(index))
    };
    let mentioned_labels = choices.iter().filter(is_mentioned).map(|choice| &choice.0).collect();
    let candidates = [explicit_labels, bare_labels, mentioned_labels]
        .into_iter()
        .find(|candidates| !candidates.is_empty())?;
    candidates.iter().all(|candidate| *candidate == candidates[0]).then(|| candidates[0])
}

/// Returns whether `text` matches `expected`, ignoring case, whitespace, quotes and commas.
pub(super) fn matches_exact_answer(text: &str, expected: &str) -> bool {
    let normalize = |text: &str| {
        let text = text.to_lowercase().replace(
            |character: char| character.is_whitespace() || ",\"'“”".contains(character),
            "",
        );
        let text = text.trim_end_matches(['.', '!']);
        let bracketed = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        bracketed.filter(|text| text.contains(char::is_alphanumeric)).unwrap_or(text).to_owned()
    };
    let (line, normalized_expected) =
        (text.lines().next().unwrap_or_default(), normalize(expected));
    if normalize(text) == normalized_expected || normalize(line) == normalized_expected {
        return true;
    }
    if expected.contains(' ') || !expected.contains(char::is_alphabetic) {
        return false;
    }
    // An id may occur inside a sentence, provided that no other id has the same pattern.
    if expected.contains(char::is_numeric) {
        let ids = line
            .split(|character: char| !character.is_alphanumeric() && !expected.contains(character))
            .map(normalize);
        let strip_digits = |id: &str| id.replace(char::is_numeric, "");
        let ids: Vec<_> = ids
            .filter(|id| {
                id.contains(char::is_numeric)
                    && strip_digits(id) == strip_digits(&normalized_expected)
            })
            .collect();
        return !ids.is_empty()
            && ids.iter().all(|id| *id == normalized_expected)
            && !split_words(line).contains(&"not".into());
    }
    // A one-word answer may be followed by an explanation, but not by an alternative answer.
    let separators = [", ", ". ", "; ", ": ", " (", " - ", " because "];
    let end =
        separators.iter().filter_map(|separator| line.find(separator)).min().unwrap_or(line.len());
    let reason = split_words(&line[end..]);
    normalize(&line[..end]) == normalized_expected && reason.len() > 1 && reason[0] != "or"
}
