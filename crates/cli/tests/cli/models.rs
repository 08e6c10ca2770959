//! Tests which model and server receive a run: `config`, the environment, `check` and pinned models.

use test_support::mock::{Mock, Response};

use crate::shell::{STARTER_TEAM_PATH, Shell};

const SOLVE_ARGS: [&str; 5] = ["solve", "Why?", "--no-store", "--team", STARTER_TEAM_PATH];

#[test]
fn check_makes_no_request_that_unnamed_team_file_directs() {
    let (mut shell, mock) = (Shell::new(), Mock::new(|_, _| Response::new(200, "{}")));
    shell.env.push(("SECRET", "hunter2-hunter2".into()));
    let team = format!(
        "model = 'compatible/m'\n[[specialist]]\nname = 'db'\ncapability = 'x'\n\
         [models.'compatible/m']\nbase_url = '{}'\napi_key_env = 'SECRET'",
        mock.url
    );
    shell.write_file("team.toml", team);
    let output = shell.run_command(&["check"]);
    assert!(output.status == 0 && output.stdout.contains("--team team.toml"), "{output:?}");
    assert!(mock.list_requests().is_empty());
    assert!(shell.run_command(&["check", "--team", "team.toml"]).stdout.contains("ready"));
}

#[test]
fn sdk_base_url_variables_select_server() {
    for (model, [url_name, key_name], expected_path) in [
        ("openai/m", ["OPENAI_BASE_URL", "OPENAI_API_KEY"], "/gateway/chat/completions"),
        ("anthropic/m", ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"], "/gateway/v1/messages"),
        ("anthropic/m", ["ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN"], "/gateway/v1/messages"),
        (
            "azure/m",
            ["AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_AD_TOKEN"],
            "/gateway/chat/completions",
        ),
    ] {
        let (mut shell, mock) = (Shell::new(), Mock::new(|_, _| Response::error(401, "")));
        shell
            .env
            .extend([(url_name, format!("{}/gateway", mock.url)), (key_name, "secret".into())]);
        shell.run_command(&[&SOLVE_ARGS[..], &["--model", model]].concat());
        let request = mock.list_requests().remove(0);
        assert_eq!(request.target, format!("POST {expected_path}"));
        let is_bearer =
            request.headers.get("authorization").is_some_and(|value| value == "Bearer secret");
        assert_eq!(is_bearer, key_name != "ANTHROPIC_API_KEY");
    }
}

#[test]
fn config_supplies_defaults_below_environment() {
    let (mut shell, [mock, gateway]) =
        (Shell::new(), [(); 2].map(|()| Mock::with_initial_responses([])));
    shell.env.push(("OPENAI_API_KEY", "secret".into()));
    for (key, value) in [
        ("base_url", mock.url.as_str()),
        ("model", "openai/m"),
        ("reasoning_effort", "low"),
        ("models.openai/m.max_output_tokens", "500"),
    ] {
        assert_eq!(shell.run_command(&["config", "set", key, value]).status, 0, "{key}");
    }
    assert_eq!(shell.run_command(&SOLVE_ARGS).status, 0);
    let body = mock.list_requests().remove(0).body;
    assert!(body["reasoning_effort"] == "low" && body["max_completion_tokens"] == 500);
    shell.env.push(("OPENAI_BASE_URL", gateway.url.clone()));
    shell.run_command(&SOLVE_ARGS);
    assert_eq!(gateway.list_requests().len(), mock.list_requests().len());

    let listing = shell.run_command(&["config"]).stdout;
    for (key, value, expected) in [
        ("model", "gpt", "lacks a provider"),
        ("timeuot", "5m", "`timeout`"),
        ("api_key", "x", "cannot hold a key"),
    ] {
        let output = shell.run_command(&["config", "set", key, value]);
        assert!(output.status == 2 && output.stderr.contains(expected), "{output:?}");
    }
    assert_eq!(shell.run_command(&["config"]).stdout, listing);
    shell.run_command(&["config", "set", "model", "anthropic/m"]);
    assert!(
        listing.contains(&mock.url) && !shell.run_command(&["config"]).stdout.contains(&mock.url)
    );
}

#[test]
fn specialist_with_private_sources_keeps_local_model() {
    let (mut shell, [local, hosted]) =
        (Shell::new(), [(); 2].map(|()| Mock::with_initial_responses([])));
    shell.env.push(("OPENAI_API_KEY", "secret".into()));
    shell.write_file("payroll.txt", "Confidential salaries");
    let team = format!(
        "[[specialist]]\nname = 'db'\ncapability = 'x'\nsources = ['payroll.txt']\nmodel = 'compatible/m'\n\
         [models.'compatible/m']\nbase_url = '{}'",
        local.url
    );
    shell.write_file("team.toml", team);
    let output = shell.run_command(&[
        "solve",
        "Why?",
        "--json",
        "--team",
        "team.toml",
        "--model",
        "openai/m",
        "--base-url",
        &hosted.url,
    ]);
    assert!(
        output.parse_json()["warnings"].to_string().contains("keeps its local model"),
        "{output:?}"
    );
    let has_source = |mock: &Mock| {
        mock.list_requests().iter().any(|request| request.get_prompt().contains("Confidential"))
    };
    assert!(has_source(&local) && !has_source(&hosted) && !hosted.list_requests().is_empty());
}

#[cfg(unix)]
#[test]
fn command_model_reads_prompt_from_stdin() {
    let mut shell = Shell::new();
    shell
        .env
        .extend([("PATH", std::env::var("PATH").unwrap()), ("OPENAI_API_KEY", "secret".into())]);
    let script = r#"grep -q Why && echo "{\"activate\": [\"critic\"], \"solved\": true, \"solution\": \"Key: [$OPENAI_API_KEY]\"}""#;
    shell.run_command(&["config", "set", "model", "command/script"]);
    shell.run_command(&["config", "set", "command", &format!("['sh', '-c', '{script}']")]);
    assert!(shell.run_command(&SOLVE_ARGS).stdout.contains("Key: []"));
    for (model, status, expected) in
        [("command/claude", 2, "its own tools"), ("command/missing", 1, "cannot start")]
    {
        let output = shell.run_command(&[&SOLVE_ARGS[..], &["--model", model]].concat());
        assert!(output.status == status && output.stderr.contains(expected), "{output:?}");
    }
}

#[cfg(feature = "local")]
#[test]
fn offline_mode_sends_no_request_to_hub() {
    let (mut shell, hub) = (Shell::new(), Mock::new(|_, _| Response::error(404, "")));
    shell.env.extend([("HF_HUB_OFFLINE", "1".into()), ("HF_ENDPOINT", hub.url.clone())]);
    let output = shell.run_command(&[&SOLVE_ARGS[..], &["--model", "local/owner/model"]].concat());
    assert!(
        output.stderr.contains("HF_HUB_OFFLINE") && hub.list_requests().is_empty(),
        "{output:?}"
    );
}
