//! Tests MCP servers. The ignored tests need `MCP_PYTHON`, a Python with the package `mcp`.
#![cfg(unix)]

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use blackboard::{McpServer, Program, Script};
use serde_json::json;

use crate::fixtures::{RunResult, build_team, run_team};
use crate::tools::get_tool_results;

const SERVER_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/library/mcp_server.py");

fn get_python_path() -> String {
    std::env::var("MCP_PYTHON").unwrap()
}

fn build_stdio_server(mode: &str) -> McpServer {
    McpServer::stdio(Program::new([&get_python_path(), SERVER_SCRIPT, mode]))
        .timeout(Duration::from_secs(10))
}

/// Runs a script that calls `first_tool`, then `status`, and quotes the result of `status`.
async fn run_tool_calls(server: McpServer, first_tool: &str) -> RunResult {
    let script = Script::new()
        .selects(["db"])
        .calls("db", first_tool, json!({}))
        .calls("db", "status", json!({"service": "checkout"}))
        .quotes("db", "It is full.", "status", "5 of 5 connections in use")
        .adds("db", "I cannot tell.")
        .solves_from("All 5 connections are in use.", &[2]);
    run_team(build_team(script).mcp_for("db", server).rounds(1)).await
}

#[tokio::test]
#[ignore = "needs the Python SDK"]
async fn only_read_only_or_listed_tools_run_and_server_exits_with_run() {
    let run_result = run_tool_calls(build_stdio_server(""), "restart").await;
    assert!(
        run_result.get_outcome().grounded
            && get_tool_results(&run_result)[0].text.contains("no such tool")
    );
    let pid = get_tool_results(&run_result)[1].text.rsplit(' ').next().unwrap();
    while std::process::Command::new("ps").args(["-p", pid]).output().unwrap().status.success() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let run_result =
        run_tool_calls(build_stdio_server("").tools(["restart", "status"]), "restart").await;
    assert_eq!(get_tool_results(&run_result)[0].text, "restarted");
}

#[tokio::test]
#[ignore = "needs the Python SDK"]
async fn non_protocol_output_is_ignored_and_hung_call_times_out() {
    let run_result = run_tool_calls(build_stdio_server("noisy"), "hang").await;
    assert!(
        run_result.get_outcome().grounded
            && get_tool_results(&run_result)[0].text.contains("timed out after 10s")
    );
}

#[tokio::test]
#[ignore = "needs the Python SDK"]
async fn http_transport_works() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = tokio::process::Command::new(get_python_path());
    let mut server = command
        .args([SERVER_SCRIPT, &address.port().to_string()])
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    while TcpStream::connect(address).is_err() && server.try_wait().unwrap().is_none() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let run_result =
        run_tool_calls(McpServer::http(format!("http://{address}/mcp"), None), "status").await;
    assert!(run_result.get_outcome().grounded && get_tool_results(&run_result)[0].is_error);
}

#[tokio::test]
async fn server_startup_failure_is_reported_and_run_continues() {
    for (code, expected) in [
        ("sleep 60", "timed out after 1s"),
        ("yes", "timed out after 1s"),
        ("echo no config >&2", "no config"),
    ] {
        let server =
            McpServer::stdio(Program::new(["sh", "-c", code])).timeout(Duration::from_secs(1));
        let run_result = run_tool_calls(server, "status").await;
        assert!(
            !run_result.get_outcome().is_solved()
                && json!(run_result.records).to_string().contains(expected),
            "{code}"
        );
    }
}

/// A server that has only revision 2026-07-28, and one tool whose name starts with a digit.
const MODERN_SERVER: &str = r#"
while read -r line; do
  id=$(echo "$line" | sed -E 's/^[^}]*"id":([0-9]+).*/\1/')
  case $line in
    *server/discover*) result='"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"ttlMs":0,"cacheScope":"private"';;
    *tools/list*) result='"tools":[{"name":"2fa.get","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}],"ttlMs":0,"cacheScope":"private"';;
    *tools/call*) result='"content":[{"type":"text","text":"Found 1 row"},{"type":"resource","resource":{"uri":"repo://a","text":"file body"}},{"type":"image","data":"","mimeType":"image/png"}],"structuredContent":{"row":42}';;
    *) exit 1;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{\"resultType\":\"complete\",$result}}"
done"#;

#[tokio::test]
async fn newest_revision_returns_resources_and_structured_content() {
    let run_result =
        run_tool_calls(McpServer::stdio(Program::new(["sh", "-c", MODERN_SERVER])), "_2fa_get")
            .await;
    assert_eq!(
        get_tool_results(&run_result)[0].text,
        "Found 1 row\n[resource repo://a]\nfile body\n[an image or audio clip is omitted]\n{\"row\":42}"
    );
}
