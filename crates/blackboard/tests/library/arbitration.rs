//! Tests the evidence API and the arbitrator.

use blackboard::{Blackboard, EntryId, Evidence};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

pub fn build_proptest_config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() }
}

fn build_board<'a>(entries: impl IntoIterator<Item = (&'a str, Evidence)>) -> Blackboard {
    let mut board = Blackboard::new("Q");
    for (expert, evidence) in entries {
        board.write_evidence(expert, evidence).unwrap();
    }
    board
}

fn build_finding(finding: impl Into<Value>, confidence: f64) -> Evidence {
    Evidence::new(finding, confidence).unwrap()
}

fn build_passed_check(confidence: f64) -> Evidence {
    Evidence::passed([], "fine", confidence).unwrap()
}

#[test]
fn weakest_link_score_matches_specification() {
    let security = build_passed_check(0.6).critical();
    let board = build_board([
        ("math", build_finding(150.0, 1.0)),
        ("logic", build_passed_check(0.95)),
        ("security", security),
    ]);
    let synthesis = board.arbitrator().synthesize_answer();
    let score = synthesis.score.as_ref().unwrap();
    assert_eq!((score.mean, score.conflict_cost, score.confidence), (0.829, 0.249, 0.58));
    assert_eq!((score.links[0].scope.as_str(), synthesis.solution()), ("security", Some("150.0")));
    assert_eq!(board.arbitrator().detect_conflicts()[0].entries, [EntryId(2), EntryId(4)]);
}

#[test]
fn confidence_gap_of_exactly_threshold_is_not_conflict() {
    for (low_confidence, conflict_count) in [(0.7, 0), (0.699, 1)] {
        let board =
            build_board([("a", build_finding(1, 1.0)), ("b", build_passed_check(low_confidence))]);
        assert_eq!(board.arbitrator().detect_conflicts().len(), conflict_count);
    }
}

#[test]
fn read_evidence_filters_and_lock_rejects_writes() {
    let mut board = build_board([
        ("a", build_finding(1, 1.0).scope("x")),
        ("b", build_finding(1, 1.0).scope("x")),
        ("a", build_finding(1, 1.0)),
    ]);
    let count_entries = |expert, scope| board.read_evidence(expert, scope).len();
    assert_eq!(
        [
            count_entries(None, None),
            count_entries(Some("a"), None),
            count_entries(None, Some("x")),
            count_entries(Some("a"), Some("a"))
        ],
        [3, 2, 2, 1]
    );
    assert!(board.write_evidence("c", build_finding(1, 1.0).rests_on([EntryId(9)])).is_err());
    board.lock();
    assert!(board.write_evidence("c", build_finding(1, 1.0)).unwrap_err().cause.contains("locked"));
    board.start_request("Next");
    assert_eq!(board.write_evidence("c", build_finding(1, 1.0)), Ok(EntryId(2)));
    assert!([f64::NAN, -0.1, 1.01].iter().all(|invalid| Evidence::new(1, *invalid).is_err()));
    assert!(Evidence::new(f64::NAN, 1.0).is_err());
}

#[test]
fn findings_compare_with_units_and_tolerance() {
    for (left, right, expected_equal) in [
        (json!(345), json!("345.0"), true),
        (json!("1,500 m"), json!("1.5 km"), true),
        (json!({"value": 90, "unit": "min"}), json!("1.5 hours"), true),
        (json!("50%"), json!("1/2"), true),
        (json!(0.1 + 0.2), json!(0.3), true),
        (json!("33.3"), json!("100/3"), true),
        (json!("-$5"), json!("-5 USD"), true),
        (json!("The Pool."), json!(" the  pool"), true),
        (json!(true), json!("Yes"), true),
        (json!({"a": 1, "b": "X"}), json!({"b": "x", "a": 1.0}), true),
        (json!(1_000_000_000_000_u64), json!(1_000_000_000_001_u64), false),
        (json!(19.99), json!(19.98), false),
        (json!("5 MB"), json!("5 Mb"), false),
        (json!("5 km"), json!("5 kg"), false),
        (json!("-5"), json!("5"), false),
        (json!("v2"), json!("2"), false),
        (json!("1,5"), json!("15"), false),
        (json!("it is the pool"), json!("it is not the pool"), false),
    ] {
        let board = build_board([
            ("a", build_finding(left.clone(), 0.9)),
            ("b", build_finding(right.clone(), 0.9)),
        ]);
        assert_eq!(
            board.arbitrator().synthesize_answer().solution().is_some(),
            expected_equal,
            "{left} {right}"
        );
    }
}

#[test]
fn scope_has_one_conflict_and_no_majority_vote() {
    let board = build_board([1, 1, 1, 2, 3].map(|finding| ("a", build_finding(finding, 0.9))));
    let synthesis = board.arbitrator().synthesize_answer();
    assert_eq!(
        (synthesis.solution(), synthesis.answers.len(), synthesis.conflicts.len()),
        (None, 3, 1)
    );
    assert_eq!(synthesis.conflicts[0].reason, "incompatible findings in scope `a`");
}

#[test]
fn dependency_affects_confidence_and_is_not_rival() {
    let board = build_board([
        ("a", build_finding("pool is 5", 0.64)),
        ("b", build_finding("the pool", 0.81).rests_on([EntryId(2)])),
    ]);
    assert_eq!(board.arbitrator().aggregate_confidence(), Some(0.72));
}

/// `(scope_index, confidence, is_check, is_critical)`.
type Row = (usize, f64, bool, bool);

fn generate_rows() -> impl Strategy<Value = Vec<Row>> {
    let row = (0..4_usize, 0.0..=1.0, any::<bool>(), any::<bool>());
    prop::collection::vec(row, 1..9).prop_map(|mut rows| {
        rows[0].2 = false;
        rows
    })
}

fn compute_confidence(rows: &[Row]) -> f64 {
    let board = build_board(rows.iter().map(|&(scope, confidence, is_check, is_critical)| {
        let evidence =
            if is_check { build_passed_check(confidence) } else { build_finding(7, confidence) };
        (["a", "b", "c", "d"][scope], if is_critical { evidence.critical() } else { evidence })
    }));
    board.arbitrator().aggregate_confidence().unwrap()
}

proptest! {
    #![proptest_config(build_proptest_config())]

    #[test]
    fn confidence_never_exceeds_lowest_critical_entry(rows in generate_rows()) {
        let aggregate = compute_confidence(&rows);
        prop_assert!(rows.iter().filter(|row| !row.2 || row.3).all(|row| aggregate <= row.1));
    }

    #[test]
    fn agreement_in_scope_never_raises_confidence(rows in generate_rows(), index in 0..99_usize, extra_confidence in 0.0..=1.0) {
        let (scope, _, is_check, _) = rows[index % rows.len()];
        let extended_rows = [rows.clone(), vec![(scope, extra_confidence, is_check, false)]].concat();
        prop_assert!(compute_confidence(&extended_rows) <= compute_confidence(&rows));
    }

    #[test]
    fn confidence_is_order_independent(rows in generate_rows(), seed: u64) {
        let mut shuffled = rows.clone();
        fastrand::Rng::with_seed(seed).shuffle(&mut shuffled);
        prop_assert_eq!(compute_confidence(&rows), compute_confidence(&shuffled));
    }
}
