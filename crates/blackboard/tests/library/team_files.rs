//! Tests the parsing of team files and problem files.

use blackboard::{BadInput, Overrides, Team, TeamFile, text};
use tempfile::TempDir;

use crate::fixtures::PROBLEM;
use test_support::mock::Mock;

const DB_SPECIALIST: &str = "\n[[specialist]]\nname = \"db\"\ncapability = \"knows locks\"\n";

fn load_team(content: &str, overrides: &Overrides) -> Result<Team, BadInput> {
    let directory = TempDir::new().unwrap();
    std::fs::write(directory.path().join("team.toml"), content).unwrap();
    std::fs::write(
        directory.path().join("critic.md"),
        "{{board}}\r\nYou are the critic. Be harsh.",
    )
    .unwrap();
    TeamFile::read(directory.path().join("team.toml"))?.build_team(overrides)
}

#[test]
fn team_file_error_reports_line_and_fix() {
    let model = "model = \"ollama/m\"\n";
    for (content, expected) in [
        (
            format!("{model}{}", DB_SPECIALIST.replace("capability", "capabilty")),
            ["unknown key `capabilty` in ", "team.toml:5\n  help: did you mean `capability`?"],
        ),
        (
            format!("{model}{}", DB_SPECIALIST.replace("specialist", "specialists")),
            ["team.toml:3", "did you mean `specialist`?"],
        ),
        (
            format!("{model}layout = \"as_written\"{DB_SPECIALIST}"),
            ["unknown value", "did you mean `as-written`?"],
        ),
        (format!("{model}[[specialist]]\nname = \"db\""), ["team.toml", "`db` has no capability"]),
        (format!("{model}rounds = 0{DB_SPECIALIST}"), ["team.toml", "rounds is 0"]),
        (format!("{model}{DB_SPECIALIST}{DB_SPECIALIST}"), ["team.toml", "duplicate name"]),
        (format!("{model}api_key = \"hush\"{DB_SPECIALIST}"), ["cannot hold a key", "environment"]),
        (
            format!("{model}[models.\"ollama/m\"]\ntimeout = 5{DB_SPECIALIST}"),
            ["team.toml:3", "90s"],
        ),
        (
            format!("{model}[models.\"olama/m\"]\nretries = 5{DB_SPECIALIST}"),
            ["team.toml", "did you mean `ollama`?"],
        ),
        (
            format!("{model}[prompts]\ncritic = \"none.md\"{DB_SPECIALIST}"),
            ["none.md", "cannot read"],
        ),
        (
            format!("model = \"antropic/m\"{DB_SPECIALIST}"),
            ["unknown provider `antropic`", "did you mean `anthropic`?"],
        ),
        (format!("model = \"gpt-5\"{DB_SPECIALIST}"), ["lacks a provider", "PROVIDER/NAME"]),
        (format!("model = \"compatible/m\"{DB_SPECIALIST}"), ["base URL is missing", "`base_url`"]),
        (
            format!("{model}base_url = \"http://me:hush@localhost\"{DB_SPECIALIST}"),
            ["password", "OLLAMA_API_KEY"],
        ),
        ("model = ".into(), ["team.toml:1", "help:"]),
    ] {
        let error = load_team(&content, &Overrides::default()).unwrap_err().to_string();
        assert!(
            expected.iter().all(|part| error.contains(part)) && !error.contains("hush"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn roles_use_own_models_and_prompts_unless_overridden() {
    let (default_mock, critic_mock, override_mock) = (
        Mock::with_initial_responses([]),
        Mock::with_initial_responses([]),
        Mock::with_initial_responses([]),
    );
    let content = format!(
        "model = \"compatible/a\"\nbase_url = \"{}\"\n[critic]\nmodel = \"compatible/b\"\n[prompts]\ncritic = \"critic.md\"\n\
         [models.\"compatible/b\"]\nbase_url = \"{}\"\n{DB_SPECIALIST}model = \"compatible/c\"",
        default_mock.url, critic_mock.url
    );
    let get_model_names = |mock: &Mock| {
        mock.list_requests()
            .iter()
            .map(|request| request.body["model"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    load_team(&content, &Overrides::default()).unwrap().solve(PROBLEM).await.unwrap();
    let overrides = Overrides {
        model: Some("compatible/z".into()),
        base_url: Some(override_mock.url.clone()),
        ..Overrides::default()
    };
    load_team(&content, &overrides).unwrap().solve(PROBLEM).await.unwrap();
    assert_eq!(
        [
            get_model_names(&default_mock),
            get_model_names(&critic_mock),
            get_model_names(&override_mock)
        ],
        [vec!["a", "c"], vec!["b"], vec!["z"; 3]]
    );
    assert!(
        critic_mock.list_requests()[0]
            .get_prompt()
            .ends_with("</entry>\nYou are the critic. Be harsh.")
    );
}

#[test]
fn base_url_is_not_reused_for_other_provider() {
    let overrides = Overrides { model: Some("compatible/m".into()), ..Overrides::default() };
    let error = load_team(
        &format!("model = \"ollama/m\"\nbase_url = \"http://localhost:1\"{DB_SPECIALIST}"),
        &overrides,
    )
    .unwrap_err();
    assert!(error.cause.contains("base URL is missing"));
}

#[test]
fn starter_file_settings_are_valid() {
    let is_setting = |line: &&str| line.starts_with("# [") || line.contains(" = ");
    let lines = TeamFile::STARTER.lines().map(|line| {
        Some(line).filter(is_setting).map_or(line, |line| line.trim_start_matches("# "))
    });
    let content = lines
        .collect::<Vec<_>>()
        .join("\n")
        .replace("anthropic/", "ollama/")
        .replace("prompts/", "")
        .replace("[\"logs\"]", "[\"critic.md\"]");
    assert_eq!(
        load_team(&content, &Overrides::default()).unwrap().model_name("analyst"),
        Some("ollama/NAME")
    );
}

#[test]
fn read_text_normalizes_encoding_and_line_endings() {
    let (expected, windows_text) =
        ("Café — why?\nSecond line\n", "\u{feff}Café — why?\r\nSecond line\r\n");
    let encode_utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        windows_text.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>()
    };
    for bytes in [
        windows_text.into(),
        encode_utf16(u16::to_le_bytes),
        encode_utf16(u16::to_be_bytes),
        expected.replace('\n', "\r").into(),
    ] {
        assert_eq!(text::read_text(&bytes[..]).unwrap(), expected);
    }
    assert!(
        text::read_text(&b"one\ncaf\xe9"[..]).unwrap_err().cause.contains("line 2 is not UTF-8")
    );
    assert!(text::read_text(std::io::repeat(b'a')).unwrap_err().cause.contains("limit of 16 MiB"));
}
