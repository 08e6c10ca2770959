//! Tests tool calls, in text and in each provider's native format, and command specialists.

use std::time::Duration;

use blackboard::{Event, NamedModel, Script, Team, Tool, ToolResult};
use serde_json::{Value, json};

use crate::fixtures::{CAUSE, LOGS, RunResult, build_team, run_team};
use crate::wire::build_settings;
use test_support::mock::{Mock, Response};

pub fn get_tool_results(run_result: &RunResult) -> Vec<&ToolResult> {
    let results = run_result.records.iter().map(|record| match &record.event {
        Event::Used { result, .. } => Some(result),
        _ => None,
    });
    results.flatten().collect()
}

#[tokio::test]
async fn specialist_calls_builtin_tools_and_quotes_result() {
    let script = Script::new()
        .selects(["db"])
        .calls("db", "search", json!({"pattern": "rolled out", "since": "2027-01-02T01:30Z", "until": "2027-01-02T01:45Z"}))
        .calls("db", "read", json!({"source": "deploy.log", "from": 3, "to": 3}))
        .calls("db", "calculate", json!({"expression": "50 / 5"}))
        .calls("db", "sql", json!({"query": "SELECT min(db_connections) AS fewest FROM metrics"}))
        .quotes("db", "Connections fell.", "sql", "fewest=23")
        .solves_from("Connections fell to 23.", &[2]);
    let run_result = run_team(build_team(script).source(LOGS).rounds(1)).await;
    let texts: Vec<_> = get_tool_results(&run_result).iter().map(|result| &*result.text).collect();
    assert!(texts[1].ends_with(CAUSE) && texts[2].contains("10"));
    assert_eq!(texts[0], format!("{}\n[matching lines: 1]", texts[1]));
    assert!(
        run_result.get_outcome().grounded
            && run_result.get_outcome().cited()[0].evidence.cites[0].arguments.is_some()
    );
}

#[tokio::test]
async fn tool_errors_and_arguments_are_not_evidence() {
    for (query, quote) in [
        ("SELECT 'the disk is full' AS fact, time FROM metrics", "fact=the disk is full"),
        ("SELECT 'the disk' || ' is full' AS a, time FROM metrics", "the disk is full"),
        ("SELECT upper('the disk is full') AS a, time FROM metrics", "THE DISK IS FULL"),
        ("SELECT 99 AS errors, time FROM metrics LIMIT 1", "errors=99"),
        ("SELECT * FROM nowhere", "no such table"),
    ] {
        let script = Script::new().selects(["db"]).calls("db", "sql", json!({"query": query}));
        let script = script
            .quotes("db", "So.", "sql", quote)
            .quotes("db", "So.", "sql", quote)
            .solves_from("So.", &[2]);
        let run_result = run_team(build_team(script).source(LOGS).rounds(1)).await;
        assert!(get_tool_results(&run_result)[0].text.contains(quote));
        assert_eq!(run_result.get_outcome().board.findings().count(), 0, "{query}");
    }
}

#[tokio::test(start_paused = true)]
async fn tool_steps_and_results_are_bounded_and_failures_reported() {
    let tool = Tool::new("probe", "Probes.", json!({}), async |arguments: Value| {
        match arguments["how"].as_str().unwrap() {
            "long" => Ok("a line\n".repeat(100_000)),
            "secret" => Ok("token=hunter22".into()),
            "hang" => std::future::pending().await,
            _ => Err("no route".into()),
        }
    });
    let calls = [
        json!("long"),
        json!("secret"),
        json!("hang"),
        json!("fail"),
        json!(null),
        json!("fail"),
        json!("fail"),
    ];
    let script = calls.into_iter().fold(Script::new(), |script, behavior| {
        script.calls("db", "probe", json!({"how": behavior}))
    });
    let script = script.selects(["db"]).adds("db", "Nothing.").objects("No.", "None.");
    let run_result = run_team(
        build_team(script.clone()).tool_for("db", tool.timeout(Duration::from_secs(5))).rounds(1),
    )
    .await;
    assert_eq!(
        (get_tool_results(&run_result).len(), run_result.get_outcome().board.findings().count()),
        (6, 1)
    );
    let prompt = &script.requests()[7].prompt;
    for expected in [
        "of 700000 bytes",
        "token=[masked]",
        "timed out after 5s",
        "no route",
        "the tool panicked",
        "no more tools",
    ] {
        assert!(prompt.len() < 12_000 && prompt.contains(expected), "{expected}");
    }
}

#[tokio::test]
async fn tool_rejects_integer_argument_that_lost_precision() {
    let echo =
        Tool::new("echo", "Echoes.", json!({}), async |arguments: Value| Ok(arguments.to_string()));
    let calls = ["123456789012345678901234", "18446744073709551615", "6.02214076e23"].map(|id| {
        let function = json!({"name": "echo", "arguments": format!(r#"{{"ids": [{id}]}}"#)});
        json!({"id": id, "type": "function", "function": function})
    });
    let message = json!({"role": "assistant", "content": null, "tool_calls": calls});
    let mock = Mock::with_initial_responses([Response::from_choice(json!({"message": message}))]);
    let model = NamedModel::new("openai/m", build_settings(&mock.url)).unwrap();
    let team = build_team(Script::new().selects(["db"]).objects("No.", "None."));
    let run_result = run_team(team.model_for("db", model).tool_for("db", echo).rounds(1)).await;
    let mut texts: Vec<_> =
        get_tool_results(&run_result).iter().map(|result| &*result.text).collect();
    texts.sort();
    assert!(texts[0].ends_with("exact only as a string"), "{texts:?}");
    assert_eq!(texts[1..], [r#"{"ids":[18446744073709551615]}"#, r#"{"ids":[6.02214076e+23]}"#]);
}

#[tokio::test]
async fn each_provider_receives_tools_in_native_format() {
    let arguments = json!({"pattern": "pool_size"});
    let build_openai_response =
        |message| json!({"choices": [{"message": message, "finish_reason": "stop"}]});
    let build_anthropic_response = |content| json!({"type": "message", "model": "m", "content": content, "stop_reason": "end_turn", "usage": {}});
    let build_gemini_response = |part| json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]});
    let build_ollama_response =
        |message| json!({"message": message, "done": true, "done_reason": "stop"});
    let answer = json!({"add": "It shrank.", "cites": [{"source": "deploy.log", "quote": CAUSE}]})
        .to_string();
    let thinking = json!({"type": "thinking", "thinking": "Look.", "signature": "signed"});
    for (name, responses, expected) in [
        (
            "openai/m",
            [
                build_openai_response(
                    json!({"role": "assistant", "content": null, "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "search", "arguments": arguments.to_string()}}]}),
                ),
                build_openai_response(json!({"role": "assistant", "content": answer})),
            ],
            [
                ("/tools/0/function/name", "search"),
                ("/messages/1/tool_calls/0/id", "c1"),
                ("/messages/2/tool_call_id", "c1"),
                ("/messages/2/content", CAUSE),
            ],
        ),
        (
            "anthropic/m",
            [
                build_anthropic_response(
                    json!([thinking, {"type": "tool_use", "id": "c1", "name": "search", "input": arguments}]),
                ),
                build_anthropic_response(json!([{"type": "text", "text": answer}])),
            ],
            [
                ("/tools/0/input_schema/required/0", "pattern"),
                ("/messages/1/content/0/signature", "signed"),
                ("/messages/2/content/0/tool_use_id", "c1"),
                ("/messages/2/content/0/content", CAUSE),
            ],
        ),
        (
            "gemini/m",
            [
                build_gemini_response(
                    json!({"functionCall": {"name": "search", "args": arguments}, "thoughtSignature": "signed"}),
                ),
                build_gemini_response(json!({"text": answer})),
            ],
            [
                ("/tools/0/functionDeclarations/0/name", "search"),
                ("/contents/1/parts/0/thoughtSignature", "signed"),
                ("/contents/2/parts/0/functionResponse/name", "search"),
                ("/contents/2/parts/0/functionResponse/response", CAUSE),
            ],
        ),
        (
            "ollama/m",
            [
                build_ollama_response(
                    json!({"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "search", "arguments": arguments}}]}),
                ),
                build_ollama_response(json!({"role": "assistant", "content": answer})),
            ],
            [
                ("/tools/0/function/name", "search"),
                ("/messages/1/tool_calls/0/function/name", "search"),
                ("/messages/2/tool_name", "search"),
                ("/messages/2/content", CAUSE),
            ],
        ),
    ] {
        let mock = Mock::new(move |_, index| Response::new(200, &responses[index]));
        let team = build_team(Script::new().selects(["db"]).solves_from("The pool.", &[2]));
        let model = NamedModel::new(name, build_settings(&mock.url)).unwrap();
        assert!(
            run_team(team.model_for("db", model).source(LOGS).rounds(1))
                .await
                .get_outcome()
                .grounded,
            "{name}"
        );
        let body = &mock.list_requests()[1].body;
        for (path, part) in expected {
            assert!(
                body.pointer(path).is_some_and(|value| value.to_string().contains(part)),
                "{path} in {body}"
            );
        }
    }
}

#[tokio::test]
async fn tools_fall_back_to_prompt_when_server_rejects_them() {
    let rejection = Response::error(400, "registry.ollama.ai/library/m does not support tools");
    let mock = Mock::with_initial_responses([
        rejection,
        Response::from_content(json!({"name": "calculate", "arguments": {"expression": "6*7"}})),
    ]);
    let model = NamedModel::new("compatible/m", build_settings(&mock.url)).unwrap();
    let team =
        build_team(Script::new().selects(["db"]).objects("No.", "None.")).model_for("db", model);
    run_team(team.source(LOGS).rounds(1)).await.get_outcome();
    let last_request = &mock.list_requests()[2];
    assert!(
        last_request.body["tools"].is_null()
            && last_request.get_prompt().contains("You called calculate")
    );
}

#[cfg(unix)]
#[tokio::test]
async fn command_receives_board_without_environment_and_failure_fails_turn() {
    use blackboard::{Command, Program};
    for (code, expected) in [
        (
            r#"grep -q '"problem":"Why does' && echo "{\"add\": \"Key: [$CARGO_PKG_NAME] token=hunter22\"}""#,
            "Key: [] token=[masked]",
        ),
        ("echo broken >&2; exit 4", "exit status: 4: broken"),
        ("echo Hello", "JSON"),
        ("yes", "exceeds 1 MiB"),
        ("sleep 60", "timed out after 2s"),
        (
            r#"echo '{"add": "So.", "cites": [{"source": "a", "quote": "an invented line"}]}'"#,
            "is false",
        ),
    ] {
        let mut program = Program::new(["sh", "-c", code]);
        program.timeout = Some(Duration::from_secs(2));
        let team = Team::new(Script::new().selects(["probe"]).objects("No.", "None."));
        let run_result =
            run_team(team.expert(Command::new("probe", "probes", program)).rounds(1)).await;
        let outcome = json!(run_result.get_outcome()).to_string();
        assert!(outcome.contains(expected), "{outcome}");
    }
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn command_timeout_may_exceed_default_expert_timeout() {
    use blackboard::{Command, Program};
    let program =
        Program { timeout: Some(Duration::from_mins(20)), ..Program::new(["sleep", "600"]) };
    let team = Team::new(Script::new().selects(["probe"]).objects("No.", "None."));
    let run_result =
        run_team(team.expert(Command::new("probe", "probes", program)).rounds(1)).await;
    assert!(run_result.get_outcome().failed_turns[0].reason.contains("timed out after 20m"));
}
