//! Tests evaluation scorers, statistics, file formats and generated cases.

use std::path::Path;

use blackboard::eval::stats::{
    compute_auroc, compute_paired_interval, compute_sign_test, compute_standard_deviation,
    compute_wilson_interval,
};
use blackboard::eval::{Question, Scorer, generate_investigations, read_questions};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn assert_scores(scorer: &Scorer, expected: &str, accepted: &[&str], rejected: &[&str]) {
    for (texts, is_accepted) in [(accepted, true), (rejected, false)] {
        for text in texts {
            assert_eq!(
                scorer.is_correct(expected, text),
                is_accepted,
                "{text:?}: {:?}",
                scorer.extract_answer(text)
            );
        }
    }
}

#[test]
fn number_scorer_extracts_answer_from_text() {
    assert_scores(
        &Scorer::Number,
        "1234",
        &["$1,234.00", "It costs 1234 dollars.", "#### 1,234"],
        &["1.234", "12,34"],
    );
    let accepted = [
        "18 eggs, not 16",
        "Not 16 but 18.",
        "She makes $18 (entries 2 and 3).",
        "9 * 2 = 18 [4]",
        "She has 16 eggs and sells 9, so she makes 18",
        "Answer: **18** dollars from 9 eggs",
        "The answer is 16.\nNo: the final answer is 9 × 2 = 18.",
        "\\boxed{18}",
        "18. She sells 9 eggs at $2.",
        "eighteen",
        "Answer: 18\n\nThis answer is based on 9 eggs.",
        "Answer: 18 dollars (16 - 3 - 4 = 9 eggs)",
        "Answer: 18, since 16-3-4 = 9 eggs are sold",
        "Answer:\n$$\n18\n$$",
        "Answer: [18]",
        "Answer: Approx. 18",
        "Answer: \\boxed{\\text{\\$}18}",
        "Per entry 2, 18 dollars",
    ];
    let rejected = [
        "16 eggs, not 18",
        "16 or 18",
        "Answer: 18 or 16",
        "18-20",
        "-18",
        "180",
        "See entry 18.",
        "",
    ];
    assert_scores(&Scorer::Number, "18", &accepted, &rejected);
    assert_scores(&Scorer::Number, "-5", &["−5", "a change of -$5", "3 - 8 = -5"], &["5"]);
    assert_scores(&Scorer::Number, "0.75", &["3/4", ".75", "0.750"], &["75", "3/0"]);
    assert_scores(
        &Scorer::Number,
        "70000",
        &["\\boxed{70{,}000}", "70,\\!000", "70 000", "70k"],
        &["70"],
    );
    assert_scores(&Scorer::Number, "2.5", &["2 1/2", "\\frac{5}{2}", "25e-1"], &["2,5"]);
    assert_scores(
        &Scorer::Number,
        "2",
        &[],
        &[
            "2^10",
            "2\\sqrt{3}",
            "between 2 and 3",
            "2, 3",
            "forty-two",
            "two hundred",
            "negative 2",
            "–2",
        ],
    );
    assert_scores(&Scorer::Number, "1200000", &["$1.2 million"], &["1.2"]);
}

#[test]
fn choice_scorer_matches_label_or_text() {
    let choices = [("A", "oxygen"), ("B", "carbon dioxide"), ("C", "vitamin D"), ("D", "water")];
    let scorer = Scorer::Choice(choices.map(|(label, text)| (label.into(), text.into())).into());
    let accepted = [
        "(B)",
        "b",
        "B) carbon dioxide",
        "B. A plant takes it in, unlike vitamin D.",
        "The answer is (b), see entry 3.",
        "A plant needs carbon dioxide.",
        "B, not A",
        "(A) is wrong, so option B.",
        "Carbon dioxide",
    ];
    assert_scores(
        &scorer,
        "(B)",
        &accepted,
        &["(A)", "A or B", "(B) or (C)", "Not B.", "Both are", "oxygen or carbon dioxide"],
    );
    let accepted = [
        "Answer: B (option A is a product)",
        "Answer: B - 100 °C",
        "Answer: (B) Both (A) and (C)",
        "Answer: B, because (A) is not",
    ];
    assert_scores(
        &scorer,
        "B",
        &accepted,
        &[
            "Answer: C, although (B) is tempting",
            "Answer: A since carbon dioxide is out",
            "(B) or D",
            "not carbon dioxide",
        ],
    );
    let signs = [("A", "-1"), ("B", "1"), ("C", "x < 2"), ("D", "x > 2")];
    let signs = Scorer::Choice(signs.map(|(label, text)| (label.into(), text.into())).into());
    assert_scores(&signs, "B", &["1"], &["-1"]);
    assert_scores(&signs, "D", &["x>2"], &["x < 2"]);
    assert_scores(&scorer, "C", &["vitamin D"], &["D"]);
    assert_scores(&scorer, "A", &["A", "Answer: A because it burns"], &["A guess."]);
}

#[test]
fn exact_scorer_ignores_only_formatting() {
    assert_scores(
        &Scorer::Exact,
        "valid",
        &["Valid.", "Answer: \"valid\" (entry 2)", "valid, since P"],
        &["invalid", "not valid", "valid or invalid"],
    );
    let accepted = [
        "no",
        "*No*",
        "\\boxed{\\text{No}}",
        "No, no one returns",
        "No – he does not",
        "\"no\" (it fails)",
    ];
    assert_scores(&Scorer::Exact, "No", &accepted, &["No one knows", "Nothing", "No, yes"]);
    assert_scores(
        &Scorer::Exact,
        "a b c",
        &["a,b,c", "[a, b, c]", "\"a\", \"b\", \"c\"", "Answer:\na\nb\nc"],
        &["a b"],
    );
    assert_scores(
        &Scorer::Exact,
        "CHG-1",
        &["Answer: Change CHG‑1"],
        &["CHG-1 is ruled out; it is CHG-4", "not CHG-1"],
    );
    assert_scores(
        &Scorer::Fields,
        r#"{"pick": "B"}"#,
        &[r#"{"why": "A", "pick": "B"}"#],
        &[r#"{"pick": "A"}"#, "B"],
    );
    assert_scores(
        &Scorer::Exact,
        "ant bee cat",
        &["ant, bee, cat"],
        &["bee ant cat", "ant bee cat dog"],
    );
    assert_scores(&Scorer::Exact, "] ) >", &["Answer: ])>"], &["] )"]);
    assert_scores(
        &Scorer::Exact,
        "CHG-12",
        &["CHG-12 cut the pool."],
        &["CHG-123", "CHG-12 or CHG-13", "CHG-12, CHG-13"],
    );
}

#[test]
fn phrase_scorer_requires_all_phrases_as_whole_words() {
    let scorer =
        Scorer::Phrases(vec![vec!["pool size".into(), "max_connections".into()], vec!["5".into()]]);
    assert_scores(
        &scorer,
        "",
        &["POOL_SIZE fell to 5.", "max connections: 5"],
        &["pool size 50", "5", "pool size (entry 5)"],
    );
}

#[test]
fn phrase_scorer_ignores_a_negated_phrase() {
    assert_scores(
        &Scorer::Phrases(vec![vec!["pool size".into()]]),
        "",
        &[
            "It is not DNS but the pool size.",
            "Not the network: the pool size was cut.",
            "The pool size is not large enough.",
            "Requests did not finish because the pool size fell.",
        ],
        &[
            "It was not the pool size.",
            "It isn't caused by the new pool size.",
            "DNS failed, rather than the pool size.",
            "The pool size change was not the cause.",
            "We ruled out the pool size.",
        ],
    );
}

#[test]
fn statistics_match_reference_values() {
    let assert_close = |actual: &[f64], expected: &[f64]| {
        assert!(
            actual.iter().zip(expected).all(|(left, right)| (left - right).abs() < 1e-4),
            "{actual:?} {expected:?}"
        );
    };
    // From statsmodels' proportion_confint and SciPy's binomtest.
    assert_close(&compute_wilson_interval(81.0 / 263.0, 263), &[0.2553, 0.3662]);
    assert_close(&compute_wilson_interval(0.0, 20), &[0.0, 0.1611]);
    assert_close(
        &[compute_sign_test(1, 9), compute_sign_test(5, 5), compute_sign_test(0, 0)],
        &[0.0215, 1.0, 1.0],
    );
    assert_close(&[compute_sign_test(2600, 2400)], &[0.0049]);
    // The Wald interval of a table with off-diagonal counts 12.5 and 4.5, and a total of 52.
    assert_close(&compute_paired_interval(12.0, 4.0, 50), &[0.0042, 0.3035]);
    assert_close(
        &[compute_auroc(&[(0.1, false), (0.4, false), (0.35, true), (0.8, true)]).unwrap()],
        &[0.75],
    );
    assert_close(
        &[compute_standard_deviation(&[2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0]).unwrap()],
        &[2.1381],
    );
    assert_eq!(
        (compute_auroc(&[(0.5, true), (0.5, false)]), compute_auroc(&[(0.5, true)])),
        (Some(0.5), None)
    );
}

fn parse_questions(text: &str) -> Vec<Result<Question, blackboard::BadInput>> {
    read_questions(std::io::Cursor::new(text.to_owned()), Path::new("data"), None).unwrap()
}

#[test]
fn read_questions_parses_published_formats() {
    let arc_rows = r#"[{"text": "ice", "label": "1"}, {"text": "steam", "label": "2"}]"#;
    for (text, accepted, rejected) in [
        (
            r#"{"question": "How many?", "answer": "6*200=<<6*200=1200>>1200\n#### 1,200"}"#,
            "1200",
            "6",
        ),
        (
            "{\n \"canary\": \"x\",\n \"examples\": [{\"input\": \"Hot?\\nOptions:\\n(A) ice\\n(B) steam\", \"target\": \"(B)\"}]}",
            "steam",
            "A",
        ),
        (r#"{"examples": [{"input": "not True is", "target": "False"}]}"#, "false", "True"),
        ("\"Hot,\nreally?\",ice,steam,snow,hail,B\r\n", "(B)", "ice"),
        (r#"{"question": "Hot?", "choices": ["ice", "steam"], "answer": 1}"#, "B", "A"),
        (
            &format!(
                r#"{{"question": {{"stem": "Hot?", "choices": {arc_rows}}}, "answerKey": "2"}}"#
            ),
            "(2)",
            "1",
        ),
        (
            r#"{"question": "Hot?", "choices": {"text": ["ice", "steam"], "label": ["A", "B"]}, "answerKey": "B"}"#,
            "B",
            "A",
        ),
        ("Question,A,B,C,D,Answer\nHot?,ice,steam,snow,hail,B\n", "steam", "ice"),
        ("question,choice0,choice1,choice2,answer\nHow many?,8,2,24,2\n", "24", "2"),
        ("question,Option B,Option A,answer\nHot?,steam,ice,b\n", "steam", "A"),
        ("question,option_1,option_2,answer\nHow many?,7,9,9\n", "B", "7"),
        ("Heat\nHot?;ice;steam;snow;hail;B\n", "steam", "ice"),
        ("questionID,AnswerKey,question\nq1,B,Hot? (A) ice (B) steam\n", "steam", "ice"),
        ("\u{feff}Quiz\n\nProblem;Answer\nHow many?;7\n;\n", "7.0", "8"),
    ] {
        let [Ok(question)] = &parse_questions(text)[..] else {
            panic!("{text}: {:?}", parse_questions(text))
        };
        assert_scores(
            &question.scorer,
            question.answer.as_ref().unwrap(),
            &[accepted],
            &[rejected],
        );
    }
}

#[test]
fn ambiguous_choice_columns_are_rejected() {
    for (text, expected) in [
        ("question,A,B,C,D,answer\nHow many?,8,2,24,120,2\n", "is ambiguous"),
        ("question,option1,option2,answer\nHot?,ice,steam,1\n", "is ambiguous"),
        ("question,A,B,C,D,answer\nHot?,ice,,snow,steam,D\n", "is empty"),
        ("question,A,B,C,D,answer\nHot?,,ice,snow,steam,C\n", "is empty"),
    ] {
        let [Err(error)] = &parse_questions(text)[..] else {
            panic!("{text}: {:?}", parse_questions(text))
        };
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn native_format_parses_facts_and_sources_and_reports_invalid_lines() {
    let lines = parse_questions(concat!(
        r#"{"problem": "Why?", "answer": null, "facts": {"db": ["a", "b"]}, "sources": {"net": "n.log"}}"#,
        "\n",
        r#"{"problem": "Why?"}"#,
        "\n",
        r#"{"problem": "Why?", "answer": "x", "score": "nmuber"}"#,
        "\n",
        r#"{"problem": "Why?", "answer": "x", "score": "number"}"#,
    ));
    let first = lines[0].as_ref().unwrap();
    assert_eq!((&first.answer, &*first.facts["db"]), (&None, "a\nb"));
    assert_eq!(first.sources, [(Some("net".into()), Path::new("data/n.log").into())]);
    for (line, expected) in
        lines[1..].iter().zip(["line 2: it has no `answer`", "`number`?", "line 4"])
    {
        assert!(line.as_ref().unwrap_err().to_string().contains(expected), "{line:?}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    /// Derives the answer from the facts: the failing address, its system, and a harmful change
    /// to that system before the first error.
    #[test]
    fn generated_facts_determine_unique_answer(seed: u64) {
        let cases: Vec<_> = generate_investigations(seed).take(4).collect();
        prop_assert_eq!(&cases, &generate_investigations(seed).take(4).collect::<Vec<_>>());
        prop_assert_eq!(cases.iter().filter(|case| case["answer"].is_null()).count(), 1);
        for case in cases {
            let question = parse_questions(&case.to_string()).remove(0).unwrap();
            let get_fact_lines = |specialist: &str| question.facts[specialist].lines();
            let get_token = |line: &str, index| line.split([' ']).nth(index).unwrap().trim_end_matches(':').to_owned();
            let error = get_fact_lines("service").find(|line| line.contains("ERROR")).unwrap();
            let owner = get_fact_lines("inventory").find(|line| get_token(line, 0) == get_token(error, 3)).unwrap();
            let is_harmless = |line: &&str| ["runbook", "dashboard", "label", "schedule"].iter().any(|suffix| line.ends_with(suffix));
            let candidates = get_fact_lines("changes").filter(|line| get_token(line, 3) == get_token(owner, 5) && line[..5] < error[..5]);
            let causes: Vec<_> = candidates.filter(|line| !is_harmless(line)).map(|line| get_token(line, 1)).collect();
            prop_assert_eq!(causes, Vec::from_iter(question.answer.clone()));
        }
    }

    #[test]
    fn scorers_accept_own_extraction_on_arbitrary_text(text in "(Answer:|[(A-D) =.,/$é−-]|[0-9]|not |or |\\\\boxed\\{){0,24}") {
        for scorer in [Scorer::Number, Scorer::Exact, Scorer::Choice(vec![("A".into(), "é".into())])] {
            prop_assert!(scorer.extract_answer(&text).is_none() || scorer.is_correct(&text, &text));
        }
    }

    #[test]
    fn wilson_interval_contains_proportion(correct_count in 0..50usize, incorrect_count in 1..50usize) {
        let proportion = correct_count as f64 / (correct_count + incorrect_count) as f64;
        let [low, high] = compute_wilson_interval(proportion, correct_count + incorrect_count);
        prop_assert!(0.0 <= low && low <= proportion + 1e-12 && proportion < high && high <= 1.0);
    }
}
