//! Tests the output, exit statuses and input validation of `solve`.

use serde_json::json;

use crate::shell::{CommandOutput, Shell};
use test_support::mock::{Mock, Response, build_valid_reply};

#[test]
fn solved_run_prints_solution_and_logs_rounds() {
    let build_reply = |reply| Response::from_content(reply);
    let mock = Mock::with_initial_responses([
        build_reply(json!({"activate": ["solver", "dba"], "why": "To start."})),
        build_reply(json!({"add": "400 connections."})),
        build_reply(json!({"activate": ["skeptic"], "why": "To check."})),
        build_reply(json!({"revise": 2, "content": "40 connections.", "reason": "A typo."})),
        build_reply(json!({"activate": ["analyst"], "why": "To check again."})),
        build_reply(json!({"retract": 3, "reason": "Another host."})),
        build_reply(json!({"activate": ["analyst", "critic"], "why": "It may be enough."})),
        build_reply(json!({"add": "The pool is full."})),
        build_reply(json!({"solved": true, "solution": "The pool is too small (entry 4)."})),
    ]);
    let result = Shell::new().run_solve(&mock, &["Why?"]);
    let expected_stdout = "Solved in 4 rounds.

Solution
  The pool is too small (entry 4).
  No quote stands behind this answer.

Reasoning
  [4] analyst, round 4: The pool is full.

9 model calls, 900 tokens in (0 cached), 90 out, price unknown
";
    let expected_stderr = "Round 1
  control selects solver (dropped: dba): To start. (110 tokens)
  solver adds [2]: 400 connections. (110 tokens)
Round 2
  control selects skeptic: To check. (110 tokens)
  skeptic revises [2] as [3]: 40 connections. Reason: A typo. (110 tokens)
  cleaner removes [2]: superseded
Round 3
  control selects analyst: To check again. (110 tokens)
  analyst retracts [3]: Another host. (110 tokens)
  cleaner removes [3]: retracted
Round 4
  control selects analyst, critic: It may be enough. (110 tokens)
  analyst adds [4]: The pool is full. (110 tokens)
  critic finds a solution (110 tokens)

";
    assert_eq!(
        (result.status, result.stdout.as_str(), result.stderr.as_str()),
        (0, expected_stdout, expected_stderr)
    );
}

#[test]
fn json_outcome_matches_documented_schema() {
    let result =
        Shell::new().run_solve(&Mock::with_initial_responses([]), &["Why?", "--json", "--quiet"]);
    let (mut outcome, solution) = (result.parse_json(), "The pool is too small (entry 2).");
    assert_eq!(outcome["run"].take().as_str().unwrap().len(), 32);
    let expected = json!({
        "run": null, "status": "solved", "stop": "critic", "rounds": 1, "reused": false,
        "solution": solution, "best_candidate": solution, "objection": null, "error": null,
            "failed_turns": [],
        "grounded": false, "confidence": null, "conflicts": [],
            "entries": [2], "limit": null, "score": null, "rivals": [], "graph": [],
        "hypotheses": [], "timeline": [], "warnings": [], "unverified": [], "question": null,
        "board": [
            {"id": 1, "author": "user", "round": 0, "content": "Why?"},
            {"id": 2, "author": "analyst", "round": 1, "content": "The pool is full."},
        ],
        "usage": {"calls": 3, "input_tokens": 300, "cached_tokens": 0, "output_tokens": 30,
            "cost_usd": null},
    });
    assert_eq!((outcome, result.stderr.as_str()), (expected, ""));
}

#[test]
fn unsolved_run_prints_status_first_and_exits_with_3() {
    let mock = Mock::new(|request, _| match request.get_actor() {
        "critic" => Response::from_content(
            json!({"solved": false, "best_candidate": "The pool.", "objection": "No cause."}),
        ),
        _ => Response::from_content(build_valid_reply(request)),
    });
    let result = Shell::new().run_solve(&mock, &["Why?", "--rounds", "2"]);
    assert!(
        result.status == 3
            && result.stdout.starts_with("Unsolved after 2 rounds.\n\nBest candidate\n  The pool."),
        "{result:?}"
    );
}

#[test]
fn problem_is_read_from_argument_file_or_stdin() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    shell.write_file("problem.txt", "\u{feff}Why?\r\nTell me.\r\n");
    for (args, input) in [
        (&["Why?\nTell me."][..], ""),
        (&["--file", "problem.txt"], ""),
        (&[], "Why?\nTell me.\n"),
        (&["-"], "Why?\nTell me."),
    ] {
        let result =
            CommandOutput::from(shell.spawn_solve(&mock, &[args, &["--json"]].concat(), input));
        assert_eq!(result.parse_json()["board"][0]["content"], "Why?\nTell me.");
    }
}

#[test]
fn bad_input_exits_with_2_before_model_calls() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    shell.write_file("typo.toml", "[[specialist]]\nname = \"db\"\ncapabilty = \"x\"");
    shell.write_file("twice.toml", "[[specialist]]\nname = \"db\"\ncapability = \"x\"\n".repeat(2));
    for (result, expected) in [
        (shell.run_solve(&mock, &[" "]), "the problem is empty"),
        (shell.run_solve(&mock, &[]), "the problem is empty"),
        (shell.run_solve(&mock, &["--file", "none.txt"]), "none.txt: cannot read"),
        (shell.run_solve(&mock, &["Why?", "--rounds", "0"]), "at least 1"),
        (
            shell.run_solve(&mock, &["Why?", "--team", "typo.toml"]),
            "error: unknown key `capabilty` in typo.toml:3\n  help: did you mean `capability`?",
        ),
        (shell.run_solve(&mock, &["Why?", "--team", "twice.toml"]), "duplicate name"),
        (shell.run_command(&["solve", "Why?", "--model", "opnai/m"]), "did you mean `openai`?"),
        (
            shell.run_command(&["solve", "Why?", "--model", "openai/m", "--base-url", &mock.url]),
            "set OPENAI_API_KEY",
        ),
    ] {
        assert!(
            result.status == 2 && result.stderr.contains(expected) && result.stdout.is_empty(),
            "{result:?}"
        );
    }
    assert!(mock.list_requests().is_empty());
}

#[test]
fn model_precedence_is_flag_then_team_file_then_environment() {
    let (mut shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    shell.env = vec![
        ("BLACKBOARD_MODEL", "compatible/env".into()),
        ("OPENAI_API_KEY", "not-for-this-server".into()),
    ];
    shell.write_file(
        "team.toml",
        "model = \"compatible/file\"\n[[specialist]]\nname = \"db\"\ncapability = \"x\"",
    );
    for (args, model) in [
        (&[][..], "env"),
        (&["--team", "team.toml"], "file"),
        (&["--team", "team.toml", "--model", "compatible/flag"], "flag"),
    ] {
        assert_eq!(
            shell.run_command(&[&["solve", "Why?", "--base-url", &mock.url], args].concat()).status,
            0
        );
        let request = mock.list_requests().pop().unwrap();
        assert_eq!(
            (&request.body["model"], request.headers.get("authorization")),
            (&json!(model), None)
        );
    }
}

#[test]
fn mid_run_error_preserves_board_and_exits_with_1() {
    let mock = Mock::new(|_, request_index| match request_index {
        0 => Response::from_content(json!({"activate": ["analyst"]})),
        1 => Response::from_content(json!({"add": "A finding."})),
        _ => Response::error(401, "Revoked"),
    });
    let result = Shell::new().run_solve(&mock, &["Why?", "--json"]);
    assert!(
        result.status == 1
            && result.stderr.contains("error: compatible/m")
            && result.stderr.contains("BLACKBOARD_API_KEY"),
        "{result:?}"
    );
    assert_eq!(
        [&result.parse_json()["status"], &result.parse_json()["board"][1]["content"]],
        ["interrupted", "A finding."]
    );
}

#[test]
fn model_control_characters_are_escaped() {
    let text = "a\u{1b}]0;title\u{7}\u{9b}2J\r\u{202e}b";
    let mock = Mock::new(move |_, _| {
        Response::from_content(
            json!({"activate": ["analyst", "critic", text], "why": text, "add": text,
                "solved": true, "solution": text}),
        )
    });
    let mut shell = Shell::new();
    shell.env = vec![("CLICOLOR_FORCE", "1".into())];
    let (text_result, json_result) =
        (shell.run_solve(&mock, &["Why?"]), shell.run_solve(&mock, &["Why?", "--json"]));
    for output in [&text_result.stdout, &text_result.stderr, &json_result.stdout] {
        assert!(
            !output.contains(['\u{7}', '\u{9b}', '\r', '\u{202e}']) && !output.contains("\u{1b}]"),
            "{output:?}"
        );
    }
    assert_eq!(json_result.parse_json()["solution"], text);
}

#[cfg(unix)]
#[test]
fn sigint_prints_partial_board() {
    let (stall_sender, stall_receiver) = std::sync::mpsc::channel();
    let mock = Mock::new(move |_, request_index| match request_index {
        0 => Response::from_content(json!({"activate": ["analyst"]})),
        1 => Response::from_content(json!({"add": "A finding."})),
        _ => stall_sender.send(()).map(|()| Response::Endless).unwrap(),
    });
    let shell = Shell::new();
    let child = shell.spawn_solve(&mock, &["Why?"], "");
    stall_receiver.recv().unwrap();
    std::process::Command::new("sh")
        .args(["-c", &format!("kill -INT {}", child.id())])
        .status()
        .unwrap();
    let result = CommandOutput::from(child);
    assert!(
        result.status == 3
            && result.stdout.starts_with("Unsolved: cancelled after 1 round.")
            && result.stdout.contains("A finding."),
        "{result:?}"
    );
}

#[cfg(feature = "local")]
#[test]
fn download_requires_confirmation_and_http_403_prints_help() {
    let (mut shell, hub) = (Shell::new(), Mock::new(|_, _| Response::error(403, "Forbidden")));
    shell.env =
        vec![("HF_ENDPOINT", hub.url.clone()), ("OPENAI_API_KEY", "selects-nothing".into())];
    let default_model_result = shell.run_command(&["solve", "Why?"]);
    assert!(
        default_model_result.status == 2
            && default_model_result.stderr.contains("2.5 GB")
            && default_model_result.stderr.contains("--model local/Qwen/"),
        "{default_model_result:?}"
    );
    assert!(hub.list_requests().is_empty());
    let forbidden_result = shell.run_command(&["solve", "Why?", "--model", "local/owner/name"]);
    assert!(
        forbidden_result.status == 1
            && forbidden_result.stderr.contains("HF_TOKEN")
            && forbidden_result.stderr.contains("local/PATH"),
        "{forbidden_result:?}"
    );
}

#[test]
fn arithmetic_uses_no_model_unless_team_is_specified() {
    let shell = Shell::new();
    let outcome = shell.run_command(&["solve", "--json", "What is 15 times 23?"]).parse_json();
    assert_eq!(
        (outcome["solution"].as_str(), outcome["confidence"].as_f64()),
        (Some("345"), Some(0.975))
    );
    let result = shell.run_command(&["solve", "What is 100 divided by 4?"]);
    assert!(
        result.status == 0 && result.stdout.contains("Weakest link: [3] logic at 0.95"),
        "{result:?}"
    );
    let result = shell.run_command(&["solve", "1/0"]);
    assert!(result.status == 3 && result.stdout.contains("divides by zero"), "{result:?}");

    shell.write_file(
        "code.toml",
        "mode = 'witness'\n[[specialist]]\nname = 'sums'\nbuiltin = 'math'",
    );
    assert_eq!(
        shell.run_command(&["solve", "--json", "--team", "code.toml", "2+2"]).parse_json()["confidence"],
        1.0
    );
    shell.write_file("team.toml", "[[specialist]]\nname = 'db'\ncapability = 'knows'");
    let outcome = shell
        .run_solve(&Mock::with_initial_responses([]), &["--json", "--team", "team.toml", "2+2"])
        .parse_json();
    assert_eq!(outcome["stop"], "critic");
}

#[test]
fn invalid_budget_is_bad_input() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    for (flag, value, cause) in [
        ("--max-tokens", "100", "cannot pay for one round"),
        ("--max-cost", "1", "price of compatible/m is not known"),
        ("--max-cost", "NaN", "must be finite"),
        ("--timeout", "soon", "90s"),
    ] {
        let result = shell.run_solve(&mock, &[flag, value, "Why?"]);
        assert!(result.status == 2 && result.stderr.contains(cause), "{result:?}");
    }
    assert!(mock.list_requests().is_empty());
}

#[test]
fn verbose_flag_writes_debug_diagnostics_to_stderr() {
    for (flags, expects_debug_line) in [(&["--verbose"][..], true), (&[], false)] {
        // A new `Shell` has an empty store, so the second run is not a reuse of the first.
        let result =
            Shell::new().run_command(&[&["solve", "What is 15 times 23?"], flags].concat());
        let has_debug_line = result.stderr.lines().any(|line| line.contains("DEBUG"));
        assert_eq!((result.status, has_debug_line), (0, expects_debug_line), "{result:?}");
        assert!(!result.stdout.contains("DEBUG"), "{result:?}");
    }
}
