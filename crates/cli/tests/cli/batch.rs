//! Tests the output, exit statuses and crash recovery of `batch`.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::shell::{CommandOutput, Shell, wait_until};
use test_support::mock::{Mock, Response, build_valid_reply};

fn parse_json_lines(result: &CommandOutput) -> Vec<Value> {
    result.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn invalid_line_and_failed_run_are_reported_in_input_order() {
    let mock = Mock::new(|request, _| match request.get_prompt().contains("Doomed") {
        true => Response::error(400, "no"),
        false => Response::from_content(build_valid_reply(request)),
    });
    let input = r#"{"id": "a", "problem": "Why?"}
        {"id": "b", "problem": "Doomed?"}
        {"id": "c", "problem
        {"id": "d", "problem": " "}
        {"id": "e", "problem": "What is 15 times 23?"}"#;
    let args = ["batch", "-", "--model", "compatible/m", "--base-url", &mock.url];
    let result = CommandOutput::from(Shell::new().spawn_command(&args, input));
    let results: Vec<_> =
        parse_json_lines(&result).iter().map(|line| json!([line["id"], line["status"]])).collect();
    let expected = json!([
        ["a", "solved"],
        ["b", "interrupted"],
        [3, "error"],
        ["d", "error"],
        ["e", "solved"]
    ]);
    assert_eq!((result.status, json!(results)), (1, expected));
    assert!(
        result.stderr.starts_with("2 solved, 0 unsolved, 3 failed. 6 model calls"),
        "{result:?}"
    );
}

#[test]
fn arithmetic_needs_no_model_and_invalid_file_is_rejected() {
    let shell = Shell::new();
    shell.write_file("sums.csv", "problem\n2 + 2\n1/0\n");
    let result = shell.run_command(&["batch", "sums.csv"]);
    assert_eq!(
        (
            result.status,
            &parse_json_lines(&result)[0]["solution"],
            &parse_json_lines(&result)[1]["status"]
        ),
        (0, &json!("4"), &json!("unsolved"))
    );
    shell.write_file("notes.txt", "Why?");
    for file in ["notes.txt", "missing.csv", "."] {
        assert_eq!(shell.run_command(&["batch", file]).status, 2, "{file}");
    }
}

#[test]
fn restart_after_sigkill_skips_completed_calls() {
    let is_critic_blocked = Arc::new(AtomicBool::new(true));
    let is_blocked = is_critic_blocked.clone();
    // No run is solved, so no stored outcome is eligible for reuse.
    let mock = Mock::new(move |request, _| match request.get_actor() {
        "critic" if request.get_prompt().contains("Why 5?") && is_blocked.load(SeqCst) => {
            Response::Endless
        }
        "critic" => Response::from_content(json!({"solved": false, "objection": "Why?"})),
        _ => Response::from_content(build_valid_reply(request)),
    });
    let shell = Shell::new();
    shell.write_file(
        "all.csv",
        (0..9).fold("problem".to_owned(), |csv, index| format!("{csv}\nWhy {index}?")),
    );
    let args = [
        "batch",
        "all.csv",
        "--concurrency=1",
        "--rounds=1",
        "--model=compatible/m",
        "--base-url",
        &mock.url,
    ];
    let mut first_process = shell.spawn_command(&args, "");
    assert_eq!(BufReader::new(first_process.stdout.as_mut().unwrap()).lines().take(5).count(), 5);
    wait_until(|| mock.list_requests().len() == 6 * 4);
    first_process.kill().and(first_process.wait()).unwrap();

    is_critic_blocked.store(false, SeqCst);
    let result = shell.run_command(&args);
    assert_eq!(
        (result.status, parse_json_lines(&result).len(), mock.list_requests().len()),
        (0, 9, 9 * 4 + 1)
    );
}
