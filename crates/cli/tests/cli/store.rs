//! Tests stored runs with real processes that crash, race and exhaust disk space.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::shell::{CommandOutput, STARTER_TEAM_PATH, Shell, wait_until};
use test_support::mock::{Mock, Response, build_valid_reply};

/// Returns a `Shell` whose store is always a SQLite file, and the path of that file.
fn create_sqlite_shell() -> (Shell, PathBuf) {
    let mut shell = Shell::new();
    let store = shell.directory.path().join("store/runs.db");
    shell.env.push(("BLACKBOARD_STORE", store.display().to_string()));
    (shell, store)
}

fn assert_fails(result: &CommandOutput, status: i32, cause: &str) {
    assert!(result.status == status && result.stderr.contains(cause), "{cause}: {result:?}");
}

#[test]
fn resume_after_sigkill_is_exclusive_and_skips_completed_calls() {
    let shell = Shell::new();
    // The solver hangs at its first two calls, after the analyst has answered.
    let mock = Mock::new(|request, request_index| match request.get_actor() {
        "control" => Response::from_content(
            json!({"activate": ["analyst", "solver", "critic"], "why": "To start."}),
        ),
        "solver" if request_index < 4 => Response::Endless,
        _ => Response::from_content(build_valid_reply(request)),
    });
    let mut first_process = shell.spawn_solve(&mock, &["Why?"], "");
    wait_until(|| {
        mock.list_requests().len() == 3
            && shell.run_command(&["log", "last", "--json"]).stdout.matches("\"replied\"").count()
                == 2
    });
    assert_eq!(shell.run_command(&["runs", "--json"]).parse_json()[0]["status"], "running");
    first_process.kill().and(first_process.wait()).unwrap();
    wait_until(|| {
        shell.run_command(&["runs", "--json"]).parse_json()[0]["status"] == "interrupted"
    });

    let mut second_process = shell.spawn_command(&["resume", "last"], "");
    wait_until(|| mock.list_requests().len() == 4);
    assert_fails(&shell.run_command(&["resume", "last"]), 1, "is already running");
    second_process.kill().and(second_process.wait()).unwrap();

    let mut resumed = shell.run_command(&["resume", "last", "--json"]).parse_json();
    let actors: Vec<_> =
        mock.list_requests().iter().map(|request| request.get_actor().to_owned()).collect();
    assert_eq!(actors[3..], ["solver", "solver", "critic"]);
    assert_eq!(shell.run_command(&["replay", "last", "--json"]).parse_json(), resumed);
    let mut uninterrupted = shell.run_solve(&mock, &["Why?", "--json"]).parse_json();
    assert_ne!(resumed["run"].take(), uninterrupted["run"].take());
    assert_eq!(resumed, uninterrupted);
}

#[test]
fn concurrent_processes_on_new_store_all_succeed() {
    let ((shell, store), mock) = (create_sqlite_shell(), Mock::with_initial_responses([]));
    let children: Vec<_> =
        (0..20).map(|index| shell.spawn_solve(&mock, &[&format!("Why {index}?")], "")).collect();
    children
        .into_iter()
        .map(CommandOutput::from)
        .for_each(|result| assert_eq!(result.status, 0, "{result:?}"));
    let runs = shell.run_command(&["runs", "--json"]).parse_json();
    assert_eq!(runs.as_array().unwrap().iter().filter(|run| run["status"] == "solved").count(), 20);
    let get_mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([get_mode(&store), get_mode(store.parent().unwrap())], [0o600, 0o700]);
}

#[test]
fn stored_run_supports_list_show_log_reuse_fork_verify_and_delete() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    assert_eq!(shell.run_command(&["runs"]).stdout, "No runs yet.\n");
    let solved = shell.run_solve(&mock, &["Why\x1b[2J?", "--json"]);
    let run = solved.parse_json()["run"].as_str().unwrap().to_owned();
    assert_eq!(shell.run_command(&["show", &run[..5], "--json"]).stdout, solved.stdout);
    assert_eq!(shell.run_command(&["resume", "last", "--json"]).stdout, solved.stdout);
    assert_eq!(
        shell.run_command(&["log", "last"]).stdout.trim_end(),
        solved.stderr.trim_end().to_owned() + "\nSolved in 1 round."
    );
    let records = shell.run_command(&["log", "last", "--json"]).stdout;
    assert!(
        records
            .lines()
            .all(|line| serde_json::from_str::<Value>(line).unwrap()["event"].is_string())
    );
    for command in [&["runs"][..], &["show", "last"], &["show", "last", "--round", "0"]] {
        let stdout = shell.run_command(command).stdout;
        assert!(
            stdout.contains(&run[..12]) && stdout.contains("Why") && !stdout.contains('\x1b'),
            "{stdout}"
        );
    }

    let reused = shell.run_solve(&mock, &["Why\x1b[2J?", "--json"]);
    assert!(reused.parse_json()["reused"] == true && reused.stderr.contains("--fresh runs again"));
    assert_eq!(mock.list_requests().len(), 3);
    for flag in ["--fresh", "--no-store"] {
        assert_eq!(
            shell.run_solve(&mock, &["Why\x1b[2J?", "--json", flag]).parse_json()["reused"],
            false
        );
    }
    let fork =
        shell.run_command(&["fork", &run, "--hint", "Look at DNS.", "--model", "compatible/other"]);
    assert!(fork.status == 0 && fork.stderr.contains("user adds [3]: Look at DNS."), "{fork:?}");
    assert_eq!(mock.list_requests().last().unwrap().body["model"], "other");
    assert_eq!(shell.run_command(&["verify", "last", "--json"]).parse_json()["ok"], true);

    assert_fails(&shell.run_command(&["show", "last", "--round", "9"]), 2, "no round 9");
    for age in ["30", "0", "6m"] {
        assert_fails(&shell.run_command(&["delete", "--older-than", age]), 2, "unit");
    }
    assert_eq!(shell.run_command(&["delete", &run]).status, 0);
    assert_fails(&shell.run_command(&["show", &run]), 2, "there is no run");
    assert_eq!(shell.run_command(&["delete", "--older-than", "0s"]).stdout, "Deleted 2 runs.\n");
}

#[test]
fn resume_uses_stored_team_and_api_key_is_not_stored() {
    let (mut shell, store) = create_sqlite_shell();
    let key = "sk-0123456789abcdefghij";
    shell.env.push(("BLACKBOARD_API_KEY", key.into()));
    let mock = Mock::with_initial_responses([Response::error(401, &format!("bad key {key}"))]);
    let team = format!(
        "model = 'compatible/m'\nbase_url = '{}'\nseed = 7\n[prompts]\ncritic = 'critic.md'\n\
         [[specialist]]\nname = 'db'\ncapability = 'knows pools'",
        mock.url
    );
    shell.write_file("team.toml", team);
    shell.write_file("critic.md", "{{board}} You are the critic. Be stern.");
    assert_fails(
        &shell.run_command(&["solve", "--team", "team.toml", "Why?"]),
        1,
        "blackboard resume",
    );
    ["team.toml", "critic.md"].iter().for_each(|name| shell.write_file(name, "gone"));

    assert_eq!(shell.run_command(&["resume", "last"]).status, 0);
    let last_request = mock.list_requests().pop().unwrap();
    assert!(last_request.get_prompt().contains("Be stern.") && last_request.body["seed"] == 7);
    assert!(!String::from_utf8_lossy(&std::fs::read(store).unwrap()).contains(key));
}

#[test]
fn command_is_not_stored_and_resume_requires_unchanged_team_file() {
    let ((shell, store), mock) =
        (create_sqlite_shell(), Mock::with_initial_responses(vec![Response::error(401, "no"); 2]));
    let command = "command = ['/bin/sh', '-c', 'true', '-phunter2']";
    shell.write_file(
        "team.toml",
        format!("[[specialist]]\nname = 'db'\ncapability = 'x'\n{command}"),
    );
    assert_eq!(shell.run_solve(&mock, &["--team", "team.toml", "Why?"]).status, 1);
    assert!(!String::from_utf8_lossy(&std::fs::read(store).unwrap()).contains("hunter2"));
    assert_fails(&shell.run_command(&["resume", "last"]), 1, "answered 401");
    shell.write_file(
        "team.toml",
        "[[specialist]]\nname = 'db'\ncapability = 'x'\ncommand = ['/bin/true']",
    );
    assert_fails(&shell.run_command(&["resume", "last"]), 2, "pass a team file with --team");
    assert_eq!(shell.run_command(&["resume", "last", "--team", "team.toml"]).status, 0);
}

#[test]
fn unusable_store_is_reported_unmodified_before_model_calls() {
    let ((shell, store), mock) = (create_sqlite_shell(), Mock::with_initial_responses([]));
    shell.run_solve(&mock, &["Why?"]);
    let original = std::fs::read(&store).unwrap();
    // Offsets are those of SQLite's file header.
    let replace_byte =
        |offset: usize, byte: u8| [&original[..offset], &[byte], &original[offset + 1..]].concat();
    for (bytes, cause) in [
        (replace_byte(63, 99), "a newer version wrote it"),
        (replace_byte(68, 0), "another program's database"),
        (replace_byte(18, 3), "it is read-only"),
        (original[..4096].to_vec(), "it is damaged"),
        (b"my notes, and no database".repeat(9), "not a store"),
    ] {
        std::fs::write(&store, &bytes).unwrap();
        let result = shell.run_solve(&mock, &["Why else?"]);
        assert_fails(&result, 1, cause);
        assert!(result.stderr.contains("runs.db") && std::fs::read(&store).unwrap() == bytes);
    }
    assert_eq!(mock.list_requests().len(), 3);
    let content_offset = original.windows(12).position(|bytes| bytes == b"pool is full").unwrap();
    std::fs::write(&store, replace_byte(content_offset, b'c')).unwrap();
    assert_fails(&shell.run_command(&["verify", "last"]), 1, "does not match its hash");
}

#[test]
fn full_disk_leaves_run_resumable_and_other_runs_intact() {
    let (shell, store) = create_sqlite_shell();
    let mock = Mock::new(|request, request_index| match request_index {
        4 => Response::from_content(json!({"add": "Long. ".repeat(50_000)})),
        _ => Response::from_content(build_valid_reply(request)),
    });
    let earlier = shell.run_solve(&mock, &["Why?", "--json"]).parse_json();
    let script =
        "trap '' XFSZ; ulimit -f 256; exec \"$0\" solve --model compatible/m --base-url $1 How?";
    let mut command = Command::new("sh");
    command.args(["-c", script, env!("CARGO_BIN_EXE_blackboard"), &mock.url]);
    command.env("BLACKBOARD_STORE", &store).stdout(Stdio::piped()).stderr(Stdio::piped());
    assert_fails(&command.spawn().unwrap().into(), 1, "the disk is full");

    assert_eq!(
        shell.run_command(&["show", earlier["run"].as_str().unwrap(), "--json"]).parse_json(),
        earlier
    );
    assert_eq!(shell.run_command(&["resume", "last"]).status, 0);
    assert_eq!(mock.list_requests().len(), 8);
}

#[test]
fn resume_reports_missing_source_and_requires_stdin_again() {
    let (shell, mock) = (
        Shell::new(),
        Mock::new(|request, request_index| match request_index {
            ..=1 => Response::error(401, "no"),
            _ => Response::from_content(build_valid_reply(request)),
        }),
    );
    shell.write_file("a.log", "ERROR the pool is full");
    let sources = ["--source", "a.log", "--source", "-", "Why?"];
    assert_eq!(
        CommandOutput::from(shell.spawn_solve(&mock, &sources, "ERROR it timed out")).status,
        1
    );
    let directory = shell.directory.path();
    std::fs::rename(directory.join("a.log"), directory.join("away")).unwrap();
    assert_fails(&shell.run_command(&["resume", "last"]), 2, "pipe the same text");
    let resume =
        || CommandOutput::from(shell.spawn_command(&["resume", "last"], "ERROR it timed out"));
    assert_fails(&resume(), 1, "source a.log no longer exists");
    assert_eq!(resume().status, 0);
    assert_eq!(shell.run_command(&["verify", "last"]).status, 1);
    std::fs::rename(directory.join("away"), directory.join("a.log")).unwrap();
    assert_eq!(shell.run_command(&["verify", "last"]).status, 0);
}

#[test]
fn imported_run_requires_team_and_ignores_stored_base_url() {
    let (source_shell, target_shell) = (create_sqlite_shell().0, Shell::new());
    let (old_mock, new_mock) =
        (Mock::new(|_, _| Response::error(401, "no")), Mock::with_initial_responses([]));
    source_shell.run_solve(&old_mock, &["Why?"]);
    target_shell
        .write_file("runs.jsonl", source_shell.run_command(&["export"]).stdout + "\nbroken\n");
    let result = target_shell.run_command(&["import", "runs.jsonl"]);
    assert!(
        result.status == 1
            && result.stdout.starts_with("Imported 1 run; 0 already stored, 1 skipped"),
        "{result:?}"
    );
    assert_fails(&target_shell.run_command(&["resume", "last"]), 2, "--team");
    assert_fails(
        &target_shell.run_command(&["resume", "last", "--team", STARTER_TEAM_PATH]),
        2,
        "no model is named",
    );
    let result = target_shell.run_command(&[
        "resume",
        "last",
        "--team",
        STARTER_TEAM_PATH,
        "--model=compatible/m",
        "--base-url",
        &new_mock.url,
    ]);
    assert_eq!((result.status, old_mock.list_requests().len()), (0, 1), "{result:?}");
    assert_fails(&source_shell.run_command(&["worker"]), 2, "PostgreSQL");
}

#[test]
fn last_names_reused_run() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    let [first, second, reused] = ["A?", "B?", "A?"]
        .map(|problem| shell.run_solve(&mock, &[problem, "--json"]).parse_json()["run"].clone());
    assert_eq!(first, reused);
    assert!(shell.run_command(&["delete", "last"]).stdout.contains(first.as_str().unwrap()));
    assert_eq!(shell.run_command(&["show", "last", "--json"]).parse_json()["run"], second);
}

#[cfg(unix)]
#[test]
fn interrupted_command_runs_again_only_if_read_only() {
    for (is_read_only, expected_calls) in [(false, "x\n"), (true, "x\nx\n")] {
        let ((mut shell, _), mock) = (create_sqlite_shell(), Mock::with_initial_responses([]));
        shell.env.push(("PATH", std::env::var("PATH").unwrap()));
        let command =
            "['sh', '-c', 'test -e calls || first=1; echo x >> calls; test -z $first || sleep 20']";
        shell.write_file("team.toml", format!("[[specialist]]\nname = 'db'\ncapability = 'x'\ncommand = {command}\nread_only = {is_read_only}"));
        let read_calls =
            || std::fs::read_to_string(shell.directory.path().join("calls")).unwrap_or_default();
        let mut process =
            shell.spawn_solve(&mock, &["--team", "team.toml", "--rounds=1", "Why?"], "");
        crate::shell::wait_until(|| !read_calls().is_empty());
        process.kill().and(process.wait()).unwrap();
        let output = shell.run_command(&["resume", "last"]);
        assert_eq!(output.stderr.contains("not run again"), !is_read_only, "{output:?}");
        assert_eq!(read_calls(), expected_calls);
    }
}
