//! Tests the math expert and the logic expert's check of its results.

use blackboard::experts::Logic;
use blackboard::{Action, Blackboard, Evidence, Expert, Outcome, StopReason, Team};
use fastrand::Rng;

async fn solve_question(question: &str) -> Outcome {
    Team::builtin().solve(question).await.unwrap()
}

#[tokio::test]
async fn specification_questions_are_solved_without_model() {
    for (question, expected) in
        [("What is 15 times 23?", "345"), ("What is 100 divided by 4?", "25")]
    {
        let outcome = solve_question(question).await;
        assert_eq!(
            (outcome.solution.as_deref(), outcome.confidence),
            (Some(expected), Some(0.975))
        );
        assert_eq!(
            (outcome.stop, outcome.usage.calls, outcome.conflicts.len()),
            (Some(StopReason::Arbitrator), 0, 0)
        );
        assert_eq!(outcome.board, solve_question(question).await.board);
    }
}

#[tokio::test]
async fn operators_words_percentages_and_units_are_evaluated() {
    for (question, expected) in [
        ("0.1 + 0.2", "0.3"),
        ("2^3^2 =", "512"),
        ("-2^2", "-4"),
        ("(-2) ** 3 - -1", "-7"),
        ("1 + 1/3e20", "1.000000000000000"),
        ("2^-2", "0.25"),
        ("2^64 + 1", "18446744073709551617"),
        ("(1e20 + 1) - 1e20", "1"),
        ("1/3", "0.333333333333333"),
        ("10^20 / 3", "33333333333333333333.333"),
        ("1,200 × 3 ÷ 8", "450"),
        ("3x4", "12"),
        (".5 + 1", "1.5"),
        ("WHAT'S twenty-three plus one hundred and five?", "128"),
        ("twenty - three", "17"),
        ("two million three hundred thousand over ten", "230000"),
        ("Calculate: 2.5 million minus 1", "2499999"),
        ("What is negative 3 times 4?", "-12"),
        ("5 squared plus 2 to the power of 10", "1049"),
        ("What is the square root of 144?", "12"),
        ("sqrt(9) + 7", "10"),
        ("half of 9", "4.5"),
        ("the sum of 3 and 4", "7"),
        ("What is 15% of 200?", "30"),
        ("15 percent of $200", "$30"),
        ("20% off 80", "64"),
        ("250 increased by 10%", "275"),
        ("10% + 5%", "15%"),
        ("30 is what percent of 120?", "25%"),
        ("What percentage of 120 is 30?", "25%"),
        ("3/8 as a percentage", "37.5%"),
        ("Convert 5 km to miles", "3.106855961186670 mi"),
        ("How many seconds are in a day?", "86400 s"),
        ("2 GiB in MB", "2147.483648 MB"),
        ("12 in in cm", "30.48 cm"),
        ("1 km + 500 m", "1.5 km"),
        ("150 km / 2 hours", "75 km/h"),
        ("60 mph in km per hour", "96.56064 km/h"),
        ("1 GB / 100 Mbps", "80 s"),
        ("3 m * 4 m", "12 m^2"),
        ("-40 °C in Fahrenheit", "-40 °F"),
        ("98.6 degrees F to C", "37 °C"),
    ] {
        let outcome = solve_question(question).await;
        assert_eq!(
            (outcome.solution.as_deref(), outcome.confidence),
            (Some(expected), Some(0.975)),
            "{question}"
        );
    }
}

#[tokio::test]
async fn ambiguous_or_unsupported_input_abstains_with_reason() {
    let deeply_nested = format!("{}1+1{}", "(".repeat(1000), ")".repeat(1000));
    for (question, expected_reason) in [
        ("1 / (2 - 2)", "zero"),
        ("0^-1", "zero"),
        ("0^0", "no agreed value"),
        ("9^9^9", "digits"),
        ("(9^9999)^9999", "digits"),
        (&deeply_nested, "nested"),
        (&format!("{}1", "-".repeat(5000)), "nested"),
        ("1,5 + 1", "unclear"),
        ("1.000.000 + 1", "unclear"),
        ("010 + 1", "unclear"),
        ("250 + 10%", "is ambiguous"),
        ("square root of 9 plus 7", "is ambiguous"),
        ("1/2 hour in minutes", "is ambiguous"),
        ("negative 2 squared", "brackets"),
        ("sqrt(2)", "not exact"),
        ("5 kg + 3 m", "units"),
        ("$5 in euros", "units"),
        ("20 °C * 2", "temperature"),
        ("6/2(1+2)", "not plain"),
        ("5! + 1", "not plain"),
        ("1 1/2 + 1", "not plain"),
        ("0x10", "not plain"),
        ("What is 2027-11-12?", "not plain"),
        ("What is 42?", "not plain"),
        ("Is 2 + 2 5?", "not plain"),
        ("What is 2 + 2 in base 3?", "not plain"),
        ("Tom has 15 apples and buys 23 times more. How many has he?", "not plain"),
        ("Why did 15 times 23 requests fail?", "not plain"),
        ("5 errors in 10,5 minutes, why?", "not plain"),
    ] {
        let outcome = solve_question(question).await;
        assert_eq!(outcome.best_candidate, None, "{question}");
        assert!(
            outcome.objection.as_ref().unwrap().contains(expected_reason),
            "{question}: {outcome}"
        );
    }
}

/// Returns `(text, precedence, value)`. `value` is a fraction, or `None` on division by zero.
fn generate_expression(random: &mut Rng, depth: u8) -> (String, u8, Option<(i128, i128)>) {
    if depth == 0 || random.u8(..6) == 0 {
        let number = random.i128(-30..30);
        return (number.to_string(), 2, Some((number, 1)));
    }
    let operator = random.usize(..4);
    let precedence = (operator / 2) as u8;
    let mut generate_operand = |min_precedence| match generate_expression(random, depth - 1) {
        (text, operand_precedence, value)
            if operand_precedence < min_precedence || random.u8(..9) == 0 =>
        {
            (format!("({text})"), value)
        }
        (text, _, value) => (text, value),
    };
    let ((left, left_value), (right, right_value)) =
        (generate_operand(precedence), generate_operand(precedence + 1));
    let value = left_value.zip(right_value).map(|((a, b), (c, d))| {
        [(a * d + c * b, b * d), (a * d - c * b, b * d), (a * c, b * d), (a * d, b * c)][operator]
    });
    let spellings = [["+", "plus"], ["-", "minus"], ["*", "times"], ["/", "divided by"]][operator];
    (
        format!("{left} {} {right}", spellings[random.usize(..2)]),
        precedence,
        value.filter(|value| value.1 != 0),
    )
}

#[tokio::test]
async fn generated_expressions_evaluate_correctly() {
    let mut random = Rng::with_seed(1);
    for (text, precedence, value) in
        (0..4000).map(|_| generate_expression(&mut random, 4)).filter(|generated| generated.1 < 2)
    {
        let outcome = solve_question(&format!("What is {text}?")).await;
        let Some((numerator, denominator)) = value else {
            assert!(outcome.objection.unwrap().contains("zero"), "{text} {precedence}");
            continue;
        };
        assert_eq!(outcome.confidence, Some(0.975), "{text}: {outcome}");
        let (solution, expected) =
            (outcome.solution.unwrap(), numerator as f64 / denominator as f64);
        assert!(
            (solution.parse::<f64>().unwrap() - expected).abs() <= expected.abs() * 1e-13,
            "{text}"
        );
        assert!(
            numerator % denominator != 0 || solution == (numerator / denominator).to_string(),
            "{text}"
        );
    }
}

#[tokio::test]
async fn logic_check_passes_fails_or_abstains() {
    for (question, finding, method, expected) in [
        ("What is 15 times 23?", "345", "", Some(true)),
        ("What is 15 times 23?", "354", "", Some(false)),
        ("123456789 * 987654321", "121932631112635268", "", Some(false)),
        ("100 / 3", "33.33", "", Some(true)),
        ("100 / 3", "33.34", "", Some(false)),
        ("2 h in minutes", "120", "", Some(true)),
        ("2 h in minutes", "7200 s", "", Some(true)),
        ("2 h in minutes", "120 kg", "", Some(false)),
        ("Ann buys 12 boxes of 7. How many is that?", "84 ", "12 * 7 = 84", Some(true)),
        ("Ann buys 12 boxes of 7. How many is that?", "86", "12 * 7 = 86", Some(false)),
        ("Ann buys 12 boxes of 7. How many are left?", "-3", "", Some(false)),
        ("Ann walks for a while. How many km is that?", "3 kg", "", Some(false)),
        ("Two dice fall. What is the probability of a 7?", "1.2", "", Some(false)),
        ("Two dice fall. What is the probability of a 7?", "16.7%", "6/36", Some(true)),
        ("Two dice fall. What is the probability of a 7?", "17%", "6/36", Some(true)),
        ("Ann buys 12 boxes of 7. How many is that?", "84", "counted", None),
        ("What is 15 times 23?", "a lot", "", None),
    ] {
        let mut board = Blackboard::new(question);
        board.write_evidence("model", Evidence::new(finding, 0.9).unwrap().method(method)).unwrap();
        let result = match Logic.contribute(board.board()).await.unwrap() {
            Action::Add { evidence, .. } => evidence.check.map(|check| check.passed),
            _ => None,
        };
        assert_eq!(result, expected, "{question} {finding}");
    }
}

#[tokio::test]
async fn random_token_sequence_abstains_or_passes_check() {
    let tokens = "0|1|2|7|0.5|1,000|1e3|ten|million|+|-|*|/|^|(|)|%|of|off|half|sqrt|squared|km|h|m|°C|$|in|a|is|what percent|increased by";
    let (tokens, mut random): (Vec<_>, _) = (tokens.split('|').collect(), Rng::with_seed(2));
    for _ in 0..20_000 {
        let question: Vec<_> =
            (0..random.usize(2..7)).map(|_| *random.choice(&tokens).unwrap()).collect();
        let outcome = solve_question(&question.join(" ")).await;
        assert!(outcome.failed_turns.is_empty(), "{question:?}");
        assert_eq!(
            outcome.is_solved(),
            outcome.best_candidate.is_some(),
            "{question:?}: {outcome}"
        );
    }
}
