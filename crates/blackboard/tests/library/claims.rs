//! Tests that a solution stands only on data that contains what it states.

use blackboard::{Fault, FaultKind, Outcome, Script, Team};
use serde_json::{Value, json};

use crate::fixtures::{CAUSE, LOGS, build_team, run_team};

const INVENTED: &str = "The disk on db-9 failed at 03:17 and lost 4,812 orders";

/// Runs one round in which `db` makes `tool_call`, if any, and quotes `quote` for `solution`.
async fn solve_on_quote(
    tool_call: Option<(&str, Value)>,
    source: &str,
    quote: &str,
    solution: &str,
) -> Outcome {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("orders.json"), "{\n  \"retries\": true\n}\n").unwrap();
    let rows = "2027-01-02T02:00:00Z,error\n".repeat(27);
    std::fs::write(directory.path().join("events.csv"), format!("time,kind\n{rows}")).unwrap();
    let mut script = Script::new().selects(["db"]);
    if let Some((tool, arguments)) = tool_call {
        script = script.calls("db", tool, arguments);
    }
    let script = script.quotes("db", solution, source, quote).quotes("db", solution, source, quote);
    let team = build_team(script.solves_from(solution, &[2])).source(LOGS).source(directory.path());
    run_team(team.rounds(1)).await.result.unwrap()
}

fn build_query(query: &str) -> Option<(&'static str, Value)> {
    Some(("sql", json!({"query": query})))
}

#[tokio::test]
async fn invented_answer_is_unsolved_on_any_quote() {
    let literal_query = format!("SELECT '{INVENTED}' AS cause, count(*) AS n FROM events");
    for (tool_call, source, quote) in [
        (None, "deploy.log", "mailer v1.9.3 rolled out"),
        (None, "orders.json", "}"),
        (build_query("SELECT * FROM events WHERE kind = 'disk'"), "sql", "[rows: 0]"),
        (Some(("search", json!({"pattern": "disk"}))), "search", "[matching lines: 0]"),
        (Some(("calculate", json!({"expression": "4811+1"}))), "calculate", "4812"),
        (build_query("SELECT 4811+1 AS lost"), "sql", "lost=4812"),
        (build_query("SELECT 4811+1 AS lost FROM events LIMIT 1"), "sql", "lost=4812"),
        (build_query(&literal_query), "sql", "lost 4,812 orders, n=27"),
    ] {
        let outcome = solve_on_quote(tool_call, source, quote, INVENTED).await;
        assert!(!outcome.is_solved() && !outcome.grounded, "{quote}");
        assert_eq!(outcome.unverified, ["db-9", "03:17", "4,812"], "{quote}");
    }
}

#[tokio::test]
async fn count_is_evidence_although_its_digits_are_in_the_query() {
    let query = "SELECT count(*) AS error_count FROM events WHERE time > '2027-01-01' AND time < '2027-01-27'";
    let outcome =
        solve_on_quote(build_query(query), "sql", "error_count=27", "There are 27 errors.").await;
    assert!(outcome.is_solved() && outcome.grounded && outcome.unverified.is_empty());
}

#[tokio::test]
async fn unverified_terms_are_shown_to_the_critic_and_listed_in_the_outcome() {
    let solution = "The pool shrank from 50 to 5, which lost 913 orders.";
    let script = Script::new()
        .selects(["db"])
        .quotes("db", solution, "deploy.log", CAUSE)
        .solves_from(solution, &[2]);
    let outcome = run_team(build_team(script.clone()).source(LOGS).rounds(1)).await.result.unwrap();
    assert!(outcome.is_solved());
    assert_eq!(outcome.to_string(), format!("{solution}\nNot found in the evidence: 913"));
    assert!(script.requests()[2].prompt.contains("Not in its evidence: 913\n</entry>"));
}

#[tokio::test]
async fn query_is_shown_once_and_only_to_the_critic() {
    let query = "SELECT time, db_connections FROM metrics LIMIT 2";
    let cite = |time| json!({"source": "sql", "quote": format!("time=2027-01-02T{time}")});
    let script = Script::new()
        .selects(["db"])
        .calls("db", "sql", json!({"query": query}))
        .says("db", json!({"add": "It has 68.", "cites": [cite("01:00"), cite("01:05")]}))
        .selects(["critic"])
        .solves_from("It has 68.", &[2]);
    assert!(run_team(build_team(script.clone()).source(LOGS)).await.get_outcome().is_solved());
    let counts: Vec<_> = script.requests()[3..]
        .iter()
        .map(|request| request.prompt.matches(query).count())
        .collect();
    assert_eq!(counts, [0, 1]);
}

#[tokio::test]
async fn repeated_text_binds_to_the_line_that_was_shown() {
    for source in ["checkout.log", "read"] {
        let tool_call = Some(("read", json!({"source": "checkout.log", "from": 125, "to": 125})));
        let outcome =
            solve_on_quote(tool_call, source, "waiting for a database connection", "70 wait.")
                .await;
        assert_eq!(outcome.cited()[0].evidence.cites[0].format_location(), "checkout.log:125");
    }
}

#[tokio::test]
async fn quoted_row_has_its_column_names() {
    let outcome =
        solve_on_quote(None, "metrics.csv", "2027-01-02T01:05:00Z,2", "db_connections was 68.")
            .await;
    let row = outcome.cited()[0].evidence.cites[0].format_quote();
    assert!(
        row.contains("db_connections=68, db_max_connections=500") && outcome.unverified.is_empty()
    );
}

#[tokio::test]
async fn plain_solution_needs_existing_entries_and_a_successful_turn() {
    let fault = || Err(Fault::new(FaultKind::Rejected, "down"));
    let add_entry = || Script::new().selects(["db"]).adds("db", "The pool is full.");
    for (script, objection) in [
        (add_entry().solves_from("The pool.", &[9]), "entry 9, which is not on the board"),
        (add_entry().solves("The pool (entry 9)."), "entry 9, which is not on the board"),
        (
            Script::new().selects(["db"]).gives("db", fault()).solves("The pool."),
            "No specialist has contributed",
        ),
    ] {
        let outcome = run_team(build_team(script).rounds(1)).await.result.unwrap();
        assert!(!outcome.is_solved() && outcome.objection.unwrap().contains(objection));
    }
}

#[tokio::test]
async fn review_posts_several_findings_with_changed_file_and_line() {
    let diff = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/review/change.diff");
    let build_finding =
        |text, quote| json!({"add": text, "cites": [{"source": "change.diff", "quote": quote}]});
    let mut reply = build_finding("SQL injection through order_id.", "WHERE id = {order_id}");
    reply["also"] = json!([build_finding("It logs card_number.", "cents, order.card_number")]);
    let script = Script::new().selects(["safety", "critic"]).says("safety", reply);
    let team = Team::new(script.solves_from("It logs card_number, and allows injection.", &[2, 3]));
    let outcome =
        run_team(team.specialist("safety", "finds leaks").source(diff)).await.result.unwrap();
    let locations: Vec<_> =
        outcome.cited().iter().map(|entry| entry.evidence.cites[0].format_location()).collect();
    assert_eq!(locations, ["refunds.py:2 (change.diff:7)", "refunds.py:6 (change.diff:11)"]);
}
