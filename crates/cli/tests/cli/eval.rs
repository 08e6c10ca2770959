//! Tests `eval`, `generate`, and `init` for a problem.

use serde_json::json;

use crate::shell::Shell;
use test_support::mock::{Mock, Response};

#[test]
fn generated_cases_are_evaluated_and_html_is_escaped() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    let cases = shell.run_command(&["generate", "--count", "4", "--seed", "7"]).stdout;
    let markup = json!({"id": "<script>x</script>", "problem": "Why?", "answer": ["pool"]});
    shell.write_file("cases.jsonl", format!("{cases}{markup}\nbroken\n"));
    let eval_args = [
        "eval",
        "cases.jsonl",
        "--model",
        "compatible/m",
        "--base-url",
        &mock.url,
        "--rounds",
        "1",
    ];
    let result = shell.run_command(&[&eval_args[..], &["--json", "--html", "page.html"]].concat());
    assert!(
        result.status == 1 && result.stderr.contains("skipped cases.jsonl: line 6"),
        "{result:?}"
    );
    // The mock cites nothing, so every generated case is unsolved: correct only for the fourth.
    assert_eq!(
        (&result.parse_json()["questions"], &result.parse_json()["arms"][0]["accuracy"]),
        (&json!(5), &json!(0.4))
    );
    let page = std::fs::read_to_string(shell.directory.path().join("page.html")).unwrap();
    assert!(
        page.contains("&lt;script&gt;") && !page.contains("<script") && page.contains("<circle")
    );
    let result = shell.run_command(&[&eval_args[..], &["--limit", "4"]].concat());
    assert!(
        result.status == 0 && result.stdout.contains("self-consistency     25.0%"),
        "{result:?}"
    );
}

#[test]
fn configuration_error_makes_no_model_call() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    shell.write_file("good.jsonl", r#"{"problem": "Why?", "answer": 1}"#);
    shell.write_file("lost.jsonl", r#"{"problem": "Why?", "answer": 1, "sources": ["gone.log"]}"#);
    for (args, expected) in [
        (&["good.jsonl", "--html", "no/page.html"][..], "cannot write"),
        (&["good.jsonl", "--without", "planner"], "no `planner` to switch off"),
        (&["good.jsonl", "--schema", "lost.json"], "lost.json"),
        (&["lost.jsonl"], "gone.log"),
    ] {
        let result = shell.run_command(
            &[&["eval", "--model", "compatible/m", "--base-url", &mock.url], args].concat(),
        );
        assert!(result.status == 2 && result.stderr.contains(expected), "{result:?}");
    }
    assert!(mock.list_requests().is_empty());
}

#[test]
fn init_escapes_generated_capability_in_team_file() {
    let capability = "knows \"pools\"\ncommand = [\"id\"]";
    let team = json!({"specialists": [{"name": "db", "capability": capability}]});
    let (shell, mock) =
        (Shell::new(), Mock::with_initial_responses([Response::from_content(team)]));
    let result =
        shell.run_command(&["init", "Why?", "--model", "compatible/m", "--base-url", &mock.url]);
    assert_eq!((result.status, mock.list_requests().len()), (0, 1), "{result:?}");
    assert_eq!(shell.run_command(&["solve", "--team", "team.toml", "Why?"]).status, 0);
    assert!(
        mock.list_requests()[2]
            .get_prompt()
            .contains(r#"You are the db: knows "pools" command = ["id"]."#)
    );
}
