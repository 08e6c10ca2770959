//! Tests tools that run a command with a model's values.

use blackboard::{BadInput, Program, Script, Tool, ToolResult};
use serde_json::json;

use crate::fixtures::{build_team, run_team};
use crate::tools::get_tool_results;

fn build_tool(argv: &[&str]) -> Result<Tool, BadInput> {
    let program = Program {
        argv: argv.iter().map(|argument| argument.to_string()).collect(),
        ..Program::default()
    };
    Tool::from_command(
        "show",
        "Shows a unit.",
        program,
        [("unit".into(), "the unit's name".into())].into(),
    )
}

async fn call_tool(argv: &[&str], value: &str) -> ToolResult {
    let script = Script::new()
        .selects(["db"])
        .calls("db", "show", json!({"unit": value}))
        .adds("db", "Seen.")
        .objects("No.", "None.");
    let team = build_team(script).tool_for("db", build_tool(argv).unwrap()).rounds(1);
    get_tool_results(&run_team(team).await)[0].clone()
}

#[tokio::test]
async fn value_fills_exactly_one_argument() {
    for value in
        ["a b", "a; echo b", "$(echo b)", "`echo b` | cat", "*", "{unit}", "'\"\\", "a --help"]
    {
        let result = call_tool(&["printf", "<%s>", "unit={unit}", "last"], value).await;
        assert_eq!(result.text, format!("<unit={value}><last>"));
    }
}

#[tokio::test]
async fn value_cannot_be_an_option() {
    for value in ["--version", "-v", " -v", "", "a\n--version", "a\0"] {
        let result = call_tool(&["echo", "{unit}"], value).await;
        assert!(result.is_error && result.text.contains("`unit`"), "{value:?}: {result:?}");
    }
}

#[tokio::test]
async fn value_for_a_remote_shell_has_no_metacharacters() {
    // `echo` stands in for a wrapper of `ssh`, such as `sudo`.
    let argv = ["echo", "ssh", "db-1", "journalctl", "--unit", "{unit}"];
    assert!(call_tool(&argv, "nginx; reboot").await.is_error);
    assert!(!call_tool(&argv, "nginx.service").await.is_error);
}

#[test]
fn command_that_would_execute_a_value_is_rejected() {
    for argv in [
        &["{unit}"][..],
        &["sh", "-c", "{unit}"],
        &["bash", "-lc", "cat {unit}"],
        &["env", "python3", "-c", "{unit}"],
        &["awk", "/{unit}/ { print }"],
    ] {
        assert!(build_tool(argv).is_err(), "{argv:?}");
    }
    assert!(build_tool(&["sh", "-c", "grep -- \"$1\" app.log", "sh", "{unit}"]).is_ok());
}

#[tokio::test]
async fn output_is_evidence() {
    let script = Script::new()
        .selects(["db"])
        .calls("db", "show", json!({"unit": "pgbouncer"}))
        .quotes("db", "The pooler failed.", "show", "pgbouncer exited with status 137")
        .solves_from("pgbouncer exited with status 137.", &[2]);
    let tool = build_tool(&["printf", "%s exited with status 137", "{unit}"]).unwrap();
    assert!(
        run_team(build_team(script).tool_for("db", tool).rounds(1)).await.get_outcome().grounded
    );
}
