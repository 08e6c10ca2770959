//! Tests how the command reads sources.

use serde_json::Value;

use crate::shell::Shell;

fn list_strings(value: &Value) -> impl Iterator<Item = &str> {
    value.as_array().unwrap().iter().map(|item| item.as_str().unwrap())
}

/// Each case is a model-written input, with strings that its overview must and must not contain.
#[test]
fn overview_reads_every_case_correctly() {
    for line in include_str!("source-cases.jsonl").lines() {
        let (case, mut shell) = (serde_json::from_str::<Value>(line).unwrap(), Shell::new());
        shell.env.push(("TZ", "UTC".into()));
        for (name, content) in case["files"].as_object().unwrap() {
            shell.write_file(name, content.as_str().unwrap());
        }
        let output = shell
            .run_command(
                &["overview", "."]
                    .into_iter()
                    .chain(list_strings(&case["args"]))
                    .collect::<Vec<_>>(),
            )
            .stdout;
        let is_correct = list_strings(&case["present"]).all(|text| output.contains(text))
            && !list_strings(&case["absent"]).any(|text| output.contains(text));
        assert!(is_correct, "{}\n{output}", case["id"]);
    }
}

#[test]
fn source_flag_accepts_an_expanded_glob() {
    let (shell, mock) = (Shell::new(), test_support::mock::Mock::with_initial_responses([]));
    ["a.log", "b.log", "c.log"]
        .iter()
        .for_each(|name| shell.write_file(name, format!("INFO marker of {name}\n")));
    for arguments in
        [["--source", "a.log", "b.log", "Why?"], ["Why?", "--source", "a.log", "b.log"]]
    {
        let outcome = shell
            .run_solve(&mock, &[&arguments[..], &["--rounds=1", "--json", "--fresh"]].concat())
            .parse_json();
        assert_eq!(outcome["board"][0]["content"], "Why?");
    }
    let prompts: String =
        mock.list_requests().iter().map(|request| request.body.to_string()).collect();
    assert!(
        prompts.contains("marker of a.log")
            && prompts.contains("marker of b.log")
            && !prompts.contains("c.log")
    );

    shell.write_file("problems.jsonl", "{\"problem\": \"Why?\"}\n");
    let batch = shell.run_command(&[
        "batch",
        "--model=compatible/m",
        "--base-url",
        &mock.url,
        "--rounds=1",
        "--source",
        "a.log",
        "b.log",
        "problems.jsonl",
    ]);
    assert_eq!(batch.stdout.lines().count(), 1, "{batch:?}");
}

#[test]
fn unknown_time_zone_is_rejected() {
    let mut shell = Shell::new();
    shell.write_file("app.log", "2027-01-02 02:00:00 INFO started\n");
    shell.env.push(("TZ", "Europe/Pariss".into()));
    let result = shell.run_command(&["overview", "app.log"]);
    assert!(result.status == 2 && result.stderr.contains("Europe/Pariss"), "{result:?}");
}
