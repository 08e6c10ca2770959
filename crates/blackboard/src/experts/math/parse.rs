//! Parses an arithmetic question into steps for a stack machine, and rejects ambiguous input.

use blackboard_core::quantity::{BigRational, Unit, power_of_ten};

use super::MathError;
use super::MathError::{NotArithmetic, Unsupported};
use super::token::Token::Operator;
use super::token::{Token, strip_phrase, tokenize};

const MAX_BYTES: usize = 8192;
const MAX_DEPTH: usize = 128;
const QUESTION_PREFIXES: [&str; 12] = [
    "please",
    "what is",
    "what's",
    "what’s",
    "whats",
    "how much is",
    "calculate",
    "compute",
    "evaluate",
    "convert",
    "work out",
    "the value of",
];

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Step {
    Push(BigRational, Unit),
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    SquareRoot,
}

/// The requested unit of the result.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum OutputUnit {
    Inferred,
    Percent,
    Explicit(Unit),
}

#[derive(Debug)]
pub(crate) struct Question {
    pub steps: Vec<Step>,
    pub output_unit: OutputUnit,
}

impl Question {
    pub fn parse(text: &str) -> Result<Self, MathError> {
        if text.len() > MAX_BYTES {
            return Err(NotArithmetic);
        }
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut text = text.trim_end_matches(['?', '.', '=', ' ']);
        for prefix in QUESTION_PREFIXES {
            text =
                strip_phrase(text, prefix).map_or(text, |rest| rest.trim_start_matches([':', ' ']));
        }
        if text.split(' ').any(is_date) || text.contains("0x") {
            return Err(NotArithmetic);
        }
        let tokens = tokenize(text)?;
        let mut parser = Parser { rest: &tokens, steps: Vec::new(), depth: 0 };
        let output_unit = parser.parse_question()?;
        let is_single_value = parser.steps.len() < 2 && output_unit == OutputUnit::Inferred;
        if !parser.rest.is_empty() || is_single_value {
            return Err(NotArithmetic);
        }
        Ok(Self { steps: parser.steps, output_unit })
    }
}

fn is_date(word: &str) -> bool {
    ['-', '/'].into_iter().any(|separator| {
        let lengths: Vec<_> = word.split(separator).map(str::len).collect();
        word.chars().all(|character| character == separator || character.is_ascii_digit())
            && matches!(lengths[..], [4, 1..=2, 1..=2] | [1..=2, 1..=2, 4])
    })
}

/// The kind of a parsed subexpression, tracked to detect ambiguous input.
#[derive(Clone, Copy, PartialEq)]
enum OperandKind {
    Plain,
    Percent,
    WithUnit,
}

struct Parser<'a> {
    rest: &'a [Token],
    steps: Vec<Step>,
    depth: usize,
}

impl Parser<'_> {
    fn consume_operator(&mut self, operators: &[&str]) -> Option<&'static str> {
        let [Operator(operator), rest @ ..] = self.rest else { return None };
        operators.contains(operator).then(|| {
            self.rest = rest;
            *operator
        })
    }

    fn expect_operator(&mut self, operators: &[&str]) -> Result<(), MathError> {
        self.consume_operator(operators).map(drop).ok_or(NotArithmetic)
    }

    fn consume_unit(&mut self) -> Option<Unit> {
        let [Token::Unit(unit), rest @ ..] = self.rest else { return None };
        self.rest = rest;
        Some(unit.clone())
    }

    fn push_constant_operation(&mut self, number: i32, step: Step) {
        let number = BigRational::from_integer(number.into());
        self.steps.extend([Step::Push(number, Unit::default()), step]);
    }

    fn parse_question(&mut self) -> Result<OutputUnit, MathError> {
        if self.consume_operator(&["how many"]).is_some() {
            let unit = self.consume_unit().ok_or(NotArithmetic)?;
            self.expect_operator(&["are in", "in", "is"])?;
            return self.parse_sum().map(|_| OutputUnit::Explicit(unit));
        }
        if self.consume_operator(&["what %"]).is_some() {
            self.expect_operator(&["of"])?;
            self.parse_sum()?;
            self.expect_operator(&["is"])?;
            let denominator_steps = std::mem::take(&mut self.steps);
            self.parse_sum()?;
            self.steps.extend(denominator_steps.into_iter().chain([Step::Divide]));
            return Ok(OutputUnit::Percent);
        }
        let kind = self.parse_sum()?;
        let conversion = self.consume_operator(&["in", "is", "as %"]);
        if conversion == Some("is") {
            self.expect_operator(&["what %"])?;
        }
        if conversion == Some("is") || (conversion == Some("as %") && !self.rest.is_empty()) {
            self.expect_operator(&["of"])?;
            self.parse_sum()?;
            self.steps.push(Step::Divide);
        }
        Ok(match conversion {
            Some("in") => OutputUnit::Explicit(self.consume_unit().ok_or(NotArithmetic)?),
            None if kind != OperandKind::Percent => OutputUnit::Inferred,
            None if self.steps.len() == 1 => return Err(NotArithmetic),
            _ => OutputUnit::Percent,
        })
    }

    fn parse_sum(&mut self) -> Result<OperandKind, MathError> {
        let mut kind = self.parse_product()?;
        let mut is_first = true;
        while let Some(operator) = self.consume_operator(&["+", "-", "more %", "less %"]) {
            let step = if ["+", "more %"].contains(&operator) { Step::Add } else { Step::Subtract };
            let start = self.steps.len();
            let right_kind = self.parse_product()?;
            match (kind, right_kind) {
                (_, OperandKind::Percent) if operator.ends_with('%') => {
                    if !is_first || kind == OperandKind::Percent || self.steps.len() > start + 1 {
                        return Err(Unsupported("it is unclear what the percentage applies to"));
                    }
                    self.steps.insert(start, Step::Push(power_of_ten(0), Unit::default()));
                    self.steps.extend([step, Step::Multiply]);
                }
                _ if (kind == OperandKind::Percent) != (right_kind == OperandKind::Percent) => {
                    return Err(Unsupported(
                        "adding a percentage is ambiguous: write `250 increased by 10%` or `250 + 0.1`",
                    ));
                }
                _ => self.steps.push(step),
            }
            if right_kind == OperandKind::WithUnit {
                kind = right_kind;
            }
            is_first = false;
        }
        Ok(kind)
    }

    fn parse_product(&mut self) -> Result<OperandKind, MathError> {
        let mut kind = self.parse_unary()?;
        while let Some(operator) = self.consume_operator(&["*", "/"]) {
            let right_kind = self.parse_unary()?;
            if operator == "/"
                && right_kind == OperandKind::WithUnit
                && kind != OperandKind::WithUnit
            {
                return Err(Unsupported("a fraction before a unit is ambiguous: write a decimal"));
            }
            self.steps.push(if operator == "*" { Step::Multiply } else { Step::Divide });
            kind = if [kind, right_kind].contains(&OperandKind::WithUnit) {
                OperandKind::WithUnit
            } else {
                OperandKind::Plain
            };
        }
        Ok(kind)
    }

    fn parse_unary(&mut self) -> Result<OperandKind, MathError> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Unsupported("it is nested more than 128 deep"));
        }
        let kind = match self.consume_operator(&["-", "negative", "+"]) {
            None => self.parse_power()?,
            Some("+") => self.parse_unary()?,
            Some(operator) => {
                let is_ambiguous = matches!(
                    (operator, self.rest.get(1)),
                    (_, Some(Operator("squared"))) | ("negative", Some(Operator("^")))
                );
                if is_ambiguous {
                    return Err(Unsupported("a power of a negative number needs brackets"));
                }
                let kind = self.parse_unary()?;
                self.push_constant_operation(-1, Step::Multiply);
                kind
            }
        };
        self.depth -= 1;
        Ok(kind)
    }

    fn parse_power(&mut self) -> Result<OperandKind, MathError> {
        let is_bracketed = self.rest.first() == Some(&Operator("("));
        let (start, kind) = (self.steps.len(), self.parse_atom()?);
        let Some(operator) = self.consume_operator(&["^", "squared", "cubed", "of", "off"]) else {
            return Ok(kind);
        };
        match operator {
            "of" | "off" if kind != OperandKind::Percent => return Err(NotArithmetic),
            "of" | "off" => {
                if operator == "off" {
                    self.steps.insert(start, Step::Push(power_of_ten(0), Unit::default()));
                    self.steps.push(Step::Subtract);
                }
                let base_kind = self.parse_unary()?;
                self.steps.push(Step::Multiply);
                return Ok(base_kind);
            }
            _ if kind != OperandKind::Plain && !is_bracketed => {
                return Err(Unsupported("a power of an amount with a unit needs brackets"));
            }
            "^" => self.parse_unary().map(|_| self.steps.push(Step::Power))?,
            _ => {
                self.push_constant_operation(if operator == "squared" { 2 } else { 3 }, Step::Power)
            }
        }
        Ok(if kind == OperandKind::Percent { OperandKind::Plain } else { kind })
    }

    fn parse_atom(&mut self) -> Result<OperandKind, MathError> {
        let (first, rest) = self.rest.split_first().ok_or(NotArithmetic)?;
        self.rest = rest;
        let (value, unit, kind) = match first {
            Token::Number(value) => match self.consume_unit() {
                Some(unit) => (value.clone(), unit, OperandKind::WithUnit),
                None if self.consume_operator(&["%"]).is_some() => {
                    (value * power_of_ten(-2), Unit::default(), OperandKind::Percent)
                }
                None => (value.clone(), Unit::default(), OperandKind::Plain),
            },
            Operator("a") => {
                (power_of_ten(0), self.consume_unit().ok_or(NotArithmetic)?, OperandKind::WithUnit)
            }
            Operator("(") => {
                return self
                    .parse_sum()
                    .and_then(|kind| self.expect_operator(&[")"]).map(|()| kind));
            }
            Operator("sqrt") if self.rest.first() == Some(&Operator("(")) => {
                return self.parse_atom().inspect(|_| self.steps.push(Step::SquareRoot));
            }
            Operator(phrase @ ("sqrt" | "half" | "twice" | "sum" | "product")) => {
                return self.parse_prefix_phrase(phrase);
            }
            _ => return Err(NotArithmetic),
        };
        self.steps.push(Step::Push(value, unit));
        Ok(kind)
    }

    /// Parses a prefix phrase such as "half of". Its precedence is ambiguous, so no operator may
    /// follow its operand.
    fn parse_prefix_phrase(&mut self, phrase: &str) -> Result<OperandKind, MathError> {
        let kind = self.parse_unary()?;
        match phrase {
            "sqrt" => self.steps.push(Step::SquareRoot),
            "half" => self.push_constant_operation(2, Step::Divide),
            "twice" => self.push_constant_operation(2, Step::Multiply),
            _ => {
                self.expect_operator(&["and"])?;
                if [kind, self.parse_unary()?].contains(&OperandKind::Percent) {
                    return Err(Unsupported("it is unclear what the percentage applies to"));
                }
                self.steps.push(if phrase == "sum" { Step::Add } else { Step::Multiply });
            }
        }
        match self.rest.first() {
            None | Some(Operator(")" | "in")) => Ok(kind),
            Some(_) => Err(Unsupported("it is ambiguous: add parentheses")),
        }
    }
}
