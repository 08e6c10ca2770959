//! Tokenizes a question into numbers, units and operators. Any other word is an error.

use blackboard_core::quantity::{BigRational, Unit, parse_number, power_of_ten};

use super::MathError;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token {
    Number(BigRational),
    Unit(Unit),
    /// An operator or keyword, in its canonical spelling.
    Operator(&'static str),
}

/// The spellings of each operator, the canonical one first. The longest match wins.
const OPERATORS: &[&[&str]] = &[
    &["what %", "what percentage", "what percent"],
    &["as %", "as a percentage", "as a percent", "as percent", "in percent"],
    &["^", "**", "raised to the power of", "to the power of", "raised to"],
    &["more %", "increased by"],
    &["less %", "decreased by", "reduced by"],
    &["+", "plus"],
    &["-", "−", "minus"],
    &["negative"],
    &["*", "×", "·", "x", "times", "multiplied by"],
    &["/", "÷", "divided by", "over"],
    &["%", "percent", "per cent"],
    &["squared", "²"],
    &["cubed", "³"],
    &["sqrt", "√", "the square root of", "square root of"],
    &["half", "half of"],
    &["twice", "double"],
    &["sum", "the sum of", "sum of", "add"],
    &["product", "the product of", "product of"],
    &["how many"],
    &["are in", "are there in", "is in"],
    &["in", "into", "to", "as"],
    &["a", "an"],
    &["off"],
    &["of"],
    &["is"],
    &["and"],
    &["(", "["],
    &[")", "]"],
];

const NUMBERS_BELOW_TWENTY: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen \
    fourteen fifteen sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";
const SCALES: [(&str, i32); 4] =
    [("trillion", 12), ("billion", 9), ("million", 6), ("thousand", 3)];

/// Strips the case-insensitive prefix `phrase` from `text`; `None` if the match ends inside a word.
pub(super) fn strip_phrase<'a>(text: &'a str, phrase: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(phrase.len())?;
    let splits_word =
        phrase.ends_with(char::is_alphabetic) && rest.starts_with(char::is_alphabetic);
    (start.eq_ignore_ascii_case(phrase) && !splits_word).then(|| rest.trim_start())
}

pub(super) fn tokenize(mut text: &str) -> Result<Vec<Token>, MathError> {
    let mut tokens = Vec::new();
    while !text.is_empty() {
        let (currency, unprefixed) =
            text.split_at(text.len() - text.trim_start_matches(['$', '€', '£']).len());
        if let Some((value, rest)) = parse_number_token(unprefixed)? {
            tokens.push(Token::Number(value));
            if !currency.is_empty() {
                tokens.push(Token::Unit(Unit::parse(currency).ok_or(MathError::NotArithmetic)?));
            }
            text = rest.trim_start();
        } else {
            let (token, rest) = parse_operator(text)
                .or_else(|| parse_unit(text))
                .ok_or(MathError::NotArithmetic)?;
            tokens.push(token);
            text = rest.trim_start();
        }
    }
    // In `5 in to cm`, the first `in` is inches.
    for index in 1..tokens.len() {
        let is_inches = matches!(
            (&tokens[index - 1], &tokens[index], tokens.get(index + 1)),
            (Token::Number(_), Token::Operator("in"), Some(Token::Operator("in")))
        );
        if let Some(inches) = Unit::parse("in").filter(|_| is_inches) {
            tokens[index] = Token::Unit(inches);
        }
    }
    Ok(tokens)
}

fn parse_operator(text: &str) -> Option<(Token, &str)> {
    let spellings =
        OPERATORS.iter().flat_map(|aliases| aliases.iter().map(|spelling| (aliases[0], spelling)));
    let found = spellings
        .filter_map(|(operator, spelling)| Some((operator, strip_phrase(text, spelling)?)));
    found
        .min_by_key(|(_, rest)| rest.len())
        .map(|(operator, rest)| (Token::Operator(operator), rest))
}

/// Parses the longest unit at the start of `text`.
fn parse_unit(text: &str) -> Option<(Token, &str)> {
    let ends = text.char_indices().take(40).map(|(index, character)| index + character.len_utf8());
    let splits = ends.map(|end| text.split_at(end)).filter(|(name, rest)| {
        !name.ends_with(' ')
            && !rest.starts_with(|character: char| {
                character.is_alphanumeric() || ".^".contains(character)
            })
    });
    splits.filter_map(|(name, rest)| Some((Token::Unit(Unit::parse(name)?), rest))).last()
}

/// Parses a number in digits or words, with an optional scale: `1,200`, `2.5 million`,
/// `twenty-three`.
fn parse_number_token(text: &str) -> Result<Option<(BigRational, &str)>, MathError> {
    if !text.trim_start_matches('.').starts_with(|character: char| character.is_ascii_digit()) {
        return Ok(parse_number_words(text));
    }
    let error_message =
        "a number is unclear: write it with a decimal point, and commas only for thousands";
    let (value, _, rest) = parse_number(text).ok_or(MathError::Unsupported(error_message))?;
    let apply_scale = |(name, exponent): &(&str, i32)| {
        Some((&value * power_of_ten(*exponent), strip_phrase(rest.trim_start(), name)?))
    };
    Ok(SCALES.iter().chain(&[("hundred", 2)]).find_map(apply_scale).or(Some((value, rest))))
}

fn parse_number_words(text: &str) -> Option<(BigRational, &str)> {
    let (mut group, mut rest) = parse_below_thousand(text)?;
    let mut total = 0;
    for (name, exponent) in SCALES {
        if let Some(suffix) = strip_phrase(rest, name) {
            total += group * 10_i64.pow(exponent.unsigned_abs());
            (group, rest) = parse_below_thousand(strip_phrase(suffix, "and").unwrap_or(suffix))
                .unwrap_or((0, suffix));
        }
    }
    Some((BigRational::from_integer((total + group).into()), rest))
}

fn parse_below_thousand(text: &str) -> Option<(i64, &str)> {
    let (number, rest) = parse_below_hundred(text)?;
    let Some(rest) = strip_phrase(rest, "hundred") else { return Some((number, rest)) };
    let (remainder, rest) =
        parse_below_hundred(strip_phrase(rest, "and").unwrap_or(rest)).unwrap_or((0, rest));
    Some((number * 100 + remainder, rest))
}

fn parse_below_hundred(text: &str) -> Option<(i64, &str)> {
    fn parse_word<'a>(text: &'a str, number_names: &str) -> Option<(i64, &'a str)> {
        (0..)
            .zip(number_names.split(' '))
            .find_map(|(index, word)| Some((index, strip_phrase(text, word)?)))
    }
    let Some((tens, rest)) = parse_word(text, TENS) else {
        return parse_word(text, NUMBERS_BELOW_TWENTY);
    };
    let is_joined = !text[..text.len() - rest.len()].ends_with(' ');
    let ones = parse_word(
        rest.strip_prefix('-').filter(|_| is_joined).unwrap_or(rest),
        NUMBERS_BELOW_TWENTY,
    );
    let (ones, rest) = ones.filter(|(ones, _)| (1..10).contains(ones)).unwrap_or((0, rest));
    Some(((tens + 2) * 10 + ones, rest))
}
