//! Checks a numeric finding by methods independent of the one that produced it.

use blackboard_core::quantity::{Dimension, Quantity, Unit, power_of_ten};
use blackboard_core::{Action, Board, Entry, Evidence};
use num_bigint::BigInt;
use num_traits::{Signed, Zero};

use super::estimate::Estimate;
use super::expert::{Expert, ExpertError};

/// The confidence of a pass when the problem itself was recomputed.
const RECOMPUTED_CONFIDENCE: f64 = 0.95;
/// The confidence of a pass when only the entry's `method` expression was recomputed. That
/// expression may not model the problem correctly.
const CONSISTENT_CONFIDENCE: f64 = 0.8;

/// Recomputes a numeric answer in floating point and modulo a prime, and checks its units and range.
#[derive(Debug, Clone, Copy)]
pub struct Logic;

impl Expert for Logic {
    fn name(&self) -> &str {
        "logic"
    }

    fn capability(&self) -> &str {
        "checks a numeric finding by recomputing it, and checks its units and range"
    }

    fn is_check(&self) -> bool {
        true
    }

    async fn contribute(&self, board: &Board) -> Result<Action, ExpertError> {
        let answers = match board.get_proposal() {
            Some(proposal) => {
                let supporting_entry =
                    proposal.evidence.rests_on.first().and_then(|id| board.get(*id));
                supporting_entry.into_iter().chain([proposal]).collect()
            }
            None => board.list_answers(),
        };
        let problem = Problem::new(board.problem());
        let (mut passed, mut failed, mut failure_messages) = (Vec::new(), Vec::new(), Vec::new());
        for entry in answers {
            match problem.check_entry(entry) {
                Ok(is_checked) => passed.extend(is_checked.then_some(entry.id)),
                Err(reason) => {
                    failed.push(entry.id);
                    failure_messages.push(format!("Entry {} {reason}.", entry.id));
                }
            }
        }
        let evidence = match (failed.is_empty(), passed.is_empty(), &problem.estimate) {
            (false, ..) => Evidence::failed(failed, failure_messages.join(" ")),
            (_, true, _) => return Ok(Action::abstain("there is no number that it can recompute")),
            (.., Some(_)) => {
                Evidence::passed(passed, "Result passes sanity checks", RECOMPUTED_CONFIDENCE)?
            }
            (.., None) => Evidence::passed(
                passed,
                "The stated working gives the result",
                CONSISTENT_CONFIDENCE,
            )?,
        };
        Ok(evidence
            .method("recomputation in floating point and modulo a prime; units; range")
            .into())
    }
}

/// The constraints that a problem places on its answer.
struct Problem {
    estimate: Option<Estimate>,
    /// The problem's last question, in lower case.
    last_question: String,
}

impl Problem {
    fn new(text: &str) -> Self {
        let question = text.rsplit_once('?').map_or(text, |(before, _)| before);
        let sentence =
            question.rsplit(['\n', '?', '!']).next().and_then(|line| line.rsplit(". ").next());
        Self {
            estimate: Estimate::from_expression(text),
            last_question: sentence.unwrap_or_default().to_lowercase(),
        }
    }

    /// Returns whether the finding of `entry` could be recomputed, or the reason that it is wrong.
    fn check_entry(&self, entry: &Entry) -> Result<bool, &'static str> {
        let Some(claim) = entry.evidence.finding.as_ref().and_then(Quantity::parse_finding) else {
            return Ok(false);
        };
        if let Some(estimate) = &self.estimate {
            return estimate.check_claim(&claim, "does not match a recomputation of the question");
        }
        self.check_range(&claim)?;
        let Some(method_estimate) = entry
            .evidence
            .method
            .as_deref()
            .and_then(|method| Estimate::from_expression(method.split('=').next()?))
        else {
            return Ok(false);
        };
        // The expression usually omits units, and its result may be rounded to any precision.
        let text = entry.evidence.format_finding().unwrap_or_default();
        let Some(stated) =
            parse_stated_number(&text).filter(|_| method_estimate.dimension.is_none())
        else {
            return Ok(false);
        };
        let unit =
            if stated.value.is_zero() { power_of_ten(0) } else { &claim.value / &stated.value };
        let scaled =
            Quantity { tolerance: &stated.tolerance * unit, value: claim.value, ..stated.clone() };
        let reason = "is not what its own working gives";
        method_estimate
            .check_claim(&stated, reason)
            .or_else(|_| method_estimate.check_claim(&scaled, reason))
    }

    fn check_range(&self, claim: &Quantity) -> Result<(), &'static str> {
        let contains_any =
            |phrases: &[&str]| phrases.iter().any(|phrase| self.last_question.contains(phrase));
        let counted_noun =
            self.last_question.split_once("how many ").and_then(|(_, rest)| rest.split(' ').next());
        let unit = counted_noun
            .and_then(Unit::parse)
            .filter(|_| !contains_any(&[" per ", " an ", " a ", "/", " each"]));
        let is_money = counted_noun.is_some_and(|word| word.starts_with("pound"));
        if unit.is_some_and(|unit| {
            !is_money && !claim.dimension.is_none() && unit.get_dimension() != claim.dimension
        }) {
            return Err("is not in the kind of unit that was asked for");
        }
        if contains_any(&["what is the probability", "what's the probability"])
            && !contains_any(&["percent", "%", "density"])
            && (claim.value.is_negative() || claim.value > power_of_ten(0))
        {
            return Err("is a probability outside 0 to 1");
        }
        let is_amount = contains_any(&["how many", "how long", "how old", "how far"]);
        if is_amount && !contains_any(&["degree", " more ", " net "]) && claim.value.is_negative() {
            return Err("is a negative count or size");
        }
        Ok(())
    }
}

/// Parses the number in `text` without its unit, with a tolerance of half its last decimal place.
fn parse_stated_number(text: &str) -> Option<Quantity> {
    let (sign, digits) = text.split_at(text.find(|character: char| character.is_ascii_digit())?);
    let (value, _, rest) = blackboard_core::quantity::parse_number(digits)?;
    let decimals = digits[..digits.len() - rest.len()]
        .split_once('.')
        .map_or(0, |(_, decimals)| decimals.len());
    Some(Quantity {
        dimension: Dimension::default(),
        value: if sign.contains(['-', '−']) { -value } else { value },
        tolerance: power_of_ten(-(decimals as i32)) / BigInt::from(2),
    })
}
