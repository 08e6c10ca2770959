//! Tests of the reply parser: a model-generated, model-labeled corpus, edge cases and properties.

use blackboard_core::{Action, Board, EntryId, Kind, Member, Mode, Roster, Selection, Verdict};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

/// Parses `reply` for a team of logs, db, net and critic and a board with entries 1 to 3. Returns
/// `None` if the reply is rejected.
fn parse_reply(role: &str, reply: &str) -> Option<Value> {
    let create_member = |name: &str| Member::new(name, "x", Kind::Model);
    let roster = Roster::new(["logs", "db", "net"].map(create_member)).unwrap();
    let create_entry = |id| json!({"id": id, "author": "logs", "round": 1, "content": "x"});
    let board: Board =
        serde_json::from_value(json!([create_entry(1), create_entry(2), create_entry(3)])).unwrap();
    Some(match role {
        "control" => json!({"activate": Selection::parse_reply(reply, &roster).ok()?.activate}),
        "specialist" => match Action::parse_reply(reply)
            .ok()
            .filter(|action| action.check("db", &board, Mode::Board).is_ok())?
        {
            Action::Revise { id: EntryId(id), content, .. } => {
                json!({"revise": id, "content": content})
            }
            Action::Retract { id: EntryId(id), .. } => json!({"retract": id}),
            Action::Add { content, .. } => json!({"add": content}),
            other => panic!("{other:?}"),
        },
        _ => match Verdict::parse_reply(reply).ok()? {
            Verdict::Solved { solution, .. } => json!({"solved": true, "solution": solution}),
            Verdict::Open { objection, .. } => json!({"solved": false, "objection": objection}),
        },
    })
}

#[test]
fn corpus_replies_match_labels() {
    let rows: Vec<Value> = include_str!("replies.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(rows.len(), 91);
    for row in rows {
        let actual = parse_reply(row["role"].as_str().unwrap(), row["reply"].as_str().unwrap());
        assert_eq!(actual.unwrap_or(json!("reject")), row["expect"], "{}", row["id"]);
    }
}

#[test]
fn extracts_object_from_surrounding_text() {
    for reply in [
        r#"<THINK>{"retract": 2, "reason": "no"}</THINK>{"add": "A"}"#,
        r#"[THINK]{"add": "draft"}[/THINK]{"add": "A"}"#,
        r#"<think>It starts {"add": "unfinished</think>{"add": "A"}"#,
        r#"<think>{"add": "a </think> in a draft"} or {"add": "B"}</think>{"add": "A"}"#,
        r#"{"add": "A"}<think>Or rather {"add": "B"}?</think>"#,
        "The form is {\"add\": and so on.\n</think>\n{\"add\": \"A\"}",
        r#"With \frac{a}{b} and {host: db1} in mind: {"add": "A"}"#,
        r#"[{"Add": "A", "revise": "", "retract": null}]"#,
        r#"{"add": "\u0041", "add": "A"}"#,
        r#"{"add": "A", "revise": false, "retract": 0}"#,
    ] {
        assert_eq!(parse_reply("specialist", reply), Some(json!({"add": "A"})), "{reply}");
    }
}

#[test]
fn rejects_ambiguous_replies() {
    for reply in [
        r#"<think>{"add": "A"}"#,
        r#"{"add": "A"}</think>"#,
        r#"{"add": "A"} {"add": "B"#,
        r#"{"add": "A", "retract": 2, "reason": "r"}"#,
        r#"{"add": "..."}"#,
        r#"{"add": "<your finding here>"}"#,
        r#"{"retract": 2}"#,
        r#"{"retract": -2, "reason": "r"}"#,
        r#"{"example": {"add": "A"}}"#,
        r#"{"thought": hmm, "draft": {"add": "A"}}"#,
        r#"{"add": "He said "go" </think> {'retract': 2, 'reason': 'r'}"}"#,
        r#"{'add': 'The replica didn't catch up'}"#,
        r#"<|channel|>final<|message|>{"add": "A"}<|channel|>final<|message|>{"add": "B"}"#,
    ] {
        assert_eq!(parse_reply("specialist", reply), None, "{reply}");
    }
    let template_echo =
        r#"{"solved": true, "solution": "the solution, assembled from the board, if solved"}"#;
    assert_eq!(parse_reply("critic", template_echo), None);
    assert_eq!(parse_reply("control", r#"{"activate": ["<name>"], "why": "w"}"#), None);
}

#[test]
fn preserves_unescaped_backslashes() {
    for text in
        [r"C:\new\data\table.log", r"\underbrace{x} \neq \beta", r"\ud800 alone", "two\nlines"]
    {
        assert_eq!(
            parse_reply("specialist", &format!(r#"{{"add": "{text}"}}"#)),
            Some(json!({"add": text}))
        );
    }
}

#[test]
fn rejects_deep_oversized_and_repetitive_replies() {
    let oversized = json!({"add": "a".repeat(1 << 20)}).to_string();
    for reply in [
        r#"{"add":"#.repeat(100_000),
        "[{".repeat(400_000),
        "<think>{/*</think>".repeat(50_000),
        oversized,
    ] {
        assert_eq!(parse_reply("specialist", &reply), None);
    }
}

/// Generates text from fragments that are significant to the parser.
fn generate_noise() -> impl Strategy<Value = String> {
    let fragments = vec![
        "{",
        "}",
        "[",
        "]",
        "\"",
        "'",
        "\\",
        ":",
        ",",
        "\n",
        " ",
        "```",
        "<think>",
        "</think>",
        "</think>\n",
        "//",
        "/*",
        "\\u12",
        "\"add\"",
        "solved",
        "true",
        "<|channel|>final",
        "{'retract': 2, 'reason': 'x'}",
        "é",
        "😀",
    ];
    let fragment = prop_oneof![
        4 => prop::sample::select(fragments).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(fragment, 0..24).prop_map(|fragments| fragments.concat())
}

/// Generates a role, a valid reply and the expected parse result.
fn generate_valid_reply() -> impl Strategy<Value = (&'static str, String, Value)> {
    (generate_noise(), 0..6, any::<bool>()).prop_map(|(text, variant, pretty)| {
        let text = format!("So {text}");
        let (role, expected) = match variant {
            0 => ("control", json!({"activate": ["db", "critic"]})),
            1 => ("specialist", json!({"add": text})),
            2 => ("specialist", json!({"revise": 2, "content": text})),
            3 => ("specialist", json!({"retract": 3})),
            4 => ("critic", json!({"solved": true, "solution": text})),
            _ => ("critic", json!({"solved": false, "objection": text})),
        };
        let mut reply = expected.clone();
        reply[if variant == 0 { "why" } else { "reason" }] = text.into();
        (role, if pretty { format!("{reply:#}") } else { reply.to_string() }, expected)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 400,
        ..Default::default()
    })]

    #[test]
    fn parsed_noise_round_trips(
        prefix in generate_noise(),
        suffix in generate_noise(),
    ) {
        for role in ["control", "specialist", "critic"] {
            if let Some(parsed) = parse_reply(role, &format!("{prefix}{suffix}")) {
                let mut canonical = parsed.clone();
                canonical["reason"] = "r".into();
                prop_assert_eq!(parse_reply(role, &canonical.to_string()), Some(parsed));
            }
        }
    }

    #[test]
    fn valid_reply_round_trips((role, reply, expected) in generate_valid_reply()) {
        let fenced = format!("<think>{reply} hm</think>Here:\n```json\n{reply}\n```");
        for wrapped in [reply.clone(), fenced] {
            prop_assert_eq!(parse_reply(role, &wrapped), Some(expected.clone()));
        }
    }

    #[test]
    fn rejects_every_proper_prefix((role, reply, _) in generate_valid_reply()) {
        for (end, _) in reply.char_indices() {
            prop_assert_eq!(parse_reply(role, &reply[..end]), None, "{}", &reply[..end]);
        }
    }
}
