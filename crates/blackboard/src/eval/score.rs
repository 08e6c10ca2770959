//! Compares a solution with the expected answer.

use serde_json::Value;

use super::answer_extraction::{
    extract_choice, extract_number, find_marked_answer, matches_exact_answer, split_words,
    strip_markup,
};
use super::negation::asserts_phrase;

/// The method that compares a solution with the expected answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scorer {
    /// The extracted numbers are equal.
    Number,
    /// The solution selects the expected label among these `(label, text)` pairs.
    Choice(Vec<(String, String)>),
    /// The texts are equal, ignoring case, whitespace and commas.
    Exact,
    /// The solution contains at least one phrase of each list, as whole words and not negated.
    Phrases(Vec<Vec<String>>),
    /// The solution is a JSON object that contains every expected field.
    Fields,
    /// A judge model decides whether the solution agrees with the expected answer.
    Judge,
    /// The solution names the faulty component and matches the question's
    /// [`KnownCause`](super::KnownCause).
    Diagnosis,
}

impl Scorer {
    /// Appends the answer format instruction to `problem`. Every arm receives the same text.
    pub fn format_problem(&self, problem: &str) -> String {
        let format_instruction =
            |instruction| format!("End the solution with \"Answer:\" and {instruction}.");
        let instruction = match self {
            Self::Number => format_instruction("the number alone"),
            Self::Choice(_) => format_instruction("the label of one choice"),
            Self::Exact => format_instruction("the answer alone"),
            Self::Phrases(_) | Self::Judge => {
                "Only the solution, or the finding, is read. Give the whole answer there.".into()
            }
            Self::Fields | Self::Diagnosis => return problem.to_owned(),
        };
        format!("{}\n\n{instruction}", problem.trim_end())
    }

    /// Extracts the answer from `text`.
    pub fn extract_answer(&self, text: &str) -> Option<String> {
        let plain_text = strip_markup(text);
        let marked_answer = find_marked_answer(&plain_text);
        let line = marked_answer.and_then(|rest| rest.lines().next()).unwrap_or(plain_text.trim());
        match self {
            Self::Number => {
                extract_number(line, marked_answer.is_some()).map(|number| number.to_string())
            }
            Self::Choice(choices) => extract_choice(line, choices).cloned(),
            Self::Exact => {
                Some(marked_answer.unwrap_or(line).to_owned()).filter(|answer| !answer.is_empty())
            }
            Self::Phrases(_) | Self::Judge | Self::Fields | Self::Diagnosis => {
                Some(text.trim().to_owned())
            }
        }
    }

    /// Returns whether `solution` matches `expected`. [`Self::Judge`] requires a model, so for that
    /// variant this only compares the word sequences.
    pub fn is_correct(&self, expected: &str, solution: &str) -> bool {
        let (Some(expected), Some(actual)) =
            (self.extract_answer(expected), self.extract_answer(solution))
        else {
            return false;
        };
        match self {
            Self::Number | Self::Choice(_) => expected == actual,
            Self::Exact => matches_exact_answer(&actual, &expected),
            Self::Judge | Self::Diagnosis => split_words(&actual) == split_words(&expected),
            Self::Fields => {
                let [expected, actual] =
                    [expected, actual].map(|json| json.parse().unwrap_or(Value::Null));
                expected
                    .as_object()
                    .is_some_and(|fields| fields.iter().all(|(key, value)| actual[key] == *value))
            }
            Self::Phrases(required) => {
                let text = strip_markup(solution);
                let is_stated = |phrase: &String| asserts_phrase(&text, phrase);
                required.iter().all(|alternatives| alternatives.iter().any(is_stated))
            }
        }
    }

    /// Returns whether `solution` agrees with another sample's `answer`, without using the expected
    /// answer.
    pub(super) fn is_equivalent(&self, answer: &str, solution: &str) -> bool {
        let scorer = if matches!(self, Self::Phrases(_)) { &Self::Judge } else { self };
        answer == solution || scorer.is_correct(answer, solution)
    }
}
