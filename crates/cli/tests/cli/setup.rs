//! Tests `init`, `check` and `completions`.

use crate::shell::Shell;
use test_support::mock::{Mock, Response};

#[test]
fn init_writes_valid_team_and_never_overwrites() {
    let shell = Shell::new();
    assert_eq!(shell.run_command(&["init"]).status, 0);
    assert_eq!(
        shell.run_solve(&Mock::with_initial_responses([]), &["Why?", "--team", "team.toml"]).status,
        0
    );
    shell.write_file("team.toml", "mine");
    assert_eq!(shell.run_command(&["init"]).status, 2);
    assert_eq!(std::fs::read_to_string(shell.directory.path().join("team.toml")).unwrap(), "mine");
}

#[test]
fn check_validates_api_key_without_completion_request() {
    let mut shell = Shell::new();
    let mock = Mock::new(|request, _| match request.headers["authorization"].as_str() {
        "Bearer right" => Response::new(200, "{}"),
        _ => Response::error(401, "Incorrect API key"),
    });
    let args = ["check", "--model", "openai/m", "--base-url", &mock.url];
    for (key, expected_status, expected) in
        [("", 2, "key is missing"), ("wrong", 2, "Incorrect API key"), ("right", 0, "ready")]
    {
        shell.env = vec![("OPENAI_API_KEY", key.into())];
        let result = shell.run_command(&args);
        assert!(
            result.status == expected_status
                && format!("{}{}", result.stdout, result.stderr).contains(expected),
            "{result:?}"
        );
    }
    assert!(mock.list_requests().iter().all(|request| request.target.starts_with("GET ")));
    shell.write_file("team.toml", "modle = \"x\"");
    assert!(shell.run_command(&args).stderr.contains("did you mean `model`?"));
}

#[test]
fn completions_include_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Shell::new().run_command(&["completions", shell]).stdout.contains("base-url"));
    }
}
