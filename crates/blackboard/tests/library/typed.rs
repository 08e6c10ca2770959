//! Tests solutions that must conform to a JSON Schema.

use blackboard::schemars::JsonSchema;
use blackboard::{Mode, Script, Team};
use serde::Deserialize;
use serde_json::json;

use crate::fixtures::{PROBLEM, build_team};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[schemars(crate = "blackboard::schemars")]
struct Cause {
    service: String,
    pool_size: u32,
}

#[tokio::test]
async fn schema_violation_is_retried_and_solution_deserializes() {
    let build_verdict =
        |size| json!({"solved": true, "solution": {"service": "db", "pool_size": size}});
    let script = Script::new().selects(["critic"]).says("critic", build_verdict(json!("five")));
    let script = script.says("critic", build_verdict(json!(5)));
    let outcome = build_team(script.clone()).answer_type::<Cause>().solve(PROBLEM).await.unwrap();
    assert_eq!(outcome.answer_as().unwrap(), Some(Cause { service: "db".into(), pool_size: 5 }));
    let retry_request = script.requests().pop().unwrap();
    assert!(
        retry_request.prompt.contains("does not meet the schema at /pool_size"),
        "{}",
        retry_request.prompt
    );
    assert!(retry_request.schema().to_string().contains("pool_size"));
}

#[tokio::test]
async fn persistent_schema_violation_leaves_run_unsolved() {
    let script = Script::new().selects(["critic"]).solves("The pool.").solves("{}");
    let outcome = build_team(script).answer_type::<Cause>().rounds(1).solve(PROBLEM).await.unwrap();
    assert_eq!(
        (outcome.is_solved(), &outcome.answer, outcome.failed_turns.len()),
        (false, &None, 1)
    );
}

#[tokio::test]
async fn solution_text_is_parsed_according_to_schema_type() {
    for (schema_type, text, expected) in
        [("integer", "42", json!(42)), ("string", "42", json!("42")), ("array", "[1]", json!([1]))]
    {
        let team = build_team(Script::new().selects(["critic"]).solves(text))
            .schema(json!({"type": schema_type}));
        assert_eq!(team.solve(PROBLEM).await.unwrap().answer, Some(expected));
    }
}

#[tokio::test]
async fn integer_over_64_bits_is_never_rounded() {
    let digits = "1267650600228229401496703205376";
    let solve_with_type = async |solution: &str, schema_type: Option<&str>| {
        let verdict = format!(r#"{{"solved": true, "solution": {solution}}}"#);
        let script = Script::new().selects(["critic"]).says("critic", &verdict);
        let team = build_team(script.says("critic", &verdict)).rounds(1);
        let schema = schema_type.map(|schema_type| json!({"type": schema_type}));
        schema.into_iter().fold(team, Team::schema).solve(PROBLEM).await.unwrap()
    };
    assert_eq!(solve_with_type(digits, None).await.solution.unwrap(), digits);
    assert_eq!(solve_with_type(digits, Some("string")).await.answer, Some(json!(digits)));
    assert_eq!(
        solve_with_type(&format!("[{digits}]"), Some("array")).await.answer,
        Some(json!([digits]))
    );
    assert!(
        solve_with_type(digits, Some("integer")).await.failed_turns[0].reason.contains("64 bits")
    );
    let float_outcome = solve_with_type("602214076000000000000000", Some("number")).await;
    assert_eq!(float_outcome.answer, Some(json!(6.02214076e23)));
}

#[tokio::test]
async fn schema_applies_to_witnesses_and_experts() {
    let build_reply = |finding| json!({"add": "So.", "finding": finding, "confidence": 1});
    let script = Script::new().says("a", build_reply("maybe")).says("a", build_reply("yes"));
    let witness = Team::new(script).specialist("a", "is a").mode(Mode::Witness);
    let outcome = witness.schema(json!({"enum": ["yes", "no"]})).solve(PROBLEM).await.unwrap();
    assert_eq!(outcome.answer, Some(json!("yes")));
    let outcome = Team::builtin().schema(json!({"maximum": 9})).solve("15 times 23").await.unwrap();
    let typed_team = Team::builtin().schema(json!({"type": "integer", "maximum": 9}));
    assert!(!outcome.is_solved(), "{outcome:?}");
    assert!(typed_team.solve("15 times 23").await.unwrap().objection.unwrap().contains("schema"));
}

#[test]
fn invalid_schema_or_external_reference_is_rejected() {
    for schema in [json!({"type": "text"}), json!({"$ref": "other.json"}), json!(7)] {
        let error = build_team(Script::new()).schema(schema).check().unwrap_err();
        assert!(error.cause.starts_with("the schema is not valid"), "{error}");
    }
}
