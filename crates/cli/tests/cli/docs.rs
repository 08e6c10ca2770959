//! Tests the team files, commands and SQL in the docs. The Rust examples run as doctests.

use std::io::{BufRead, BufReader};
use std::path::Path;

use crate::shell::Shell;
use test_support::mock::{Mock, Response, build_valid_reply};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn extract_code_blocks(language: &str) -> Vec<String> {
    let pages =
        std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let text: String = pages
        .filter(|page| page.extension().is_some_and(|extension| extension == "md"))
        .chain([Path::new(ROOT).join("README.md")])
        .map(|page| std::fs::read_to_string(page).unwrap())
        .collect();
    text.split("```")
        .filter_map(|block| block.strip_prefix(&format!("{language}\n")))
        .map(str::to_owned)
        .collect()
}

/// Splits `line` into arguments. Only double quotes are supported.
fn split_arguments(line: &str) -> Vec<&str> {
    let parts = line.split('"').enumerate();
    parts
        .flat_map(
            |(index, part)| {
                if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }
            },
        )
        .collect()
}

#[test]
fn documented_team_files_are_valid() {
    let (shell, mock) = (Shell::new(), Mock::new(|_, _| Response::new(200, "{}")));
    shell.write_file("critic.md", "{{board}}");
    let teams: Vec<_> = extract_code_blocks("toml")
        .into_iter()
        .filter(|block| block.contains("[[specialist]]"))
        .collect();
    assert!(!teams.is_empty());
    for team in teams {
        shell.write_file("team.toml", &team);
        let result =
            shell.run_command(&["check", "--model", "compatible/m", "--base-url", &mock.url]);
        assert_eq!(result.status, 0, "{team}\n{result:?}");
    }
}

#[test]
fn documented_commands_run_with_mock_model() {
    let mock = Mock::new(|request, _| {
        if request.body.is_null() {
            Response::new(200, "{}")
        } else {
            Response::from_content(build_valid_reply(request))
        }
    });
    let mut command_count = 0;
    for block in extract_code_blocks("sh") {
        let shell = Shell::new();
        for line in
            block.replace("\\\n", "").replace("examples/", &format!("{ROOT}/examples/")).lines()
        {
            let line = line.split(" #").next().unwrap();
            let Some(command) = line
                .strip_prefix("blackboard ")
                .or(line.strip_prefix("cargo run -p blackboard-cli --no-default-features -- "))
            else {
                continue;
            };
            let mut args = split_arguments(command);
            if ["solve", "batch", "eval", "serve", "check"].contains(&args[0])
                || args.contains(&"--model") && ["init", "diagnose", "ask"].contains(&args[0])
            {
                while let Some(index) =
                    args.iter().position(|arg| ["--model", "--base-url"].contains(arg))
                {
                    args.drain(index..index + 2);
                }
                args.extend(["--model", "compatible/m", "--base-url", &mock.url]);
            }
            if args[0] == "serve" {
                let mut server = shell.spawn_command(&[&args[..], &["--listen=0"]].concat(), "");
                let link = BufReader::new(server.stdout.take().unwrap()).lines().next();
                server.kill().and(server.wait()).unwrap();
                assert!(link.is_some_and(|link| link.unwrap().contains("#token=")), "{line}");
                continue;
            }
            let result = shell.run_command(&args);
            // The mock model cites nothing, so a team with sources ends unsolved.
            let has_sources =
                args[0] == "ask" || (line.contains("/examples/") && line.contains("team.toml"));
            assert!(
                result.status == 0 || (has_sources && result.status == 3),
                "{line}\n{result:?}"
            );
            command_count += 1;
        }
    }
    assert!(command_count >= 5);
}

#[test]
fn documented_queries_run_on_store() {
    let mut shell = Shell::new();
    shell.env.push(("BLACKBOARD_STORE", "runs.db".into()));
    shell.run_command(&["solve", "What is 15 times 23?"]);
    let store = rusqlite::Connection::open(shell.directory.path().join("runs.db")).unwrap();
    let query_third_column = |sql: &String| store.query_row(sql, [], |row| row.get(2)).unwrap();
    assert_eq!(
        extract_code_blocks("sql").iter().map(query_third_column).collect::<Vec<String>>(),
        ["345"]
    );
}
