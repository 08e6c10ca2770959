//! Tests `diagnose` on the examples.

use serde_json::json;

use crate::shell::{CommandOutput, Shell};
use test_support::mock::{Mock, Response};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

fn locate_example(path: &str) -> String {
    format!("{EXAMPLES}/{path}")
}

#[test]
fn outage_is_solved_stored_and_verified_without_a_model() {
    let (shell, logs) = (Shell::new(), locate_example("outage/logs"));
    let result = shell.run_command(&["diagnose", &logs]);
    for expected in [
        "Solved: checkout",
        "pool_size 50 -> 5",
        "checkout.log:123: ",
        "deploy.log:3: ",
        "Timeline",
        "no model calls",
    ] {
        assert!(result.status == 0 && result.stdout.contains(expected), "{expected}\n{result:?}");
    }
    let outcome = shell.run_command(&["show", "last", "--json"]).parse_json();
    assert_eq!(
        (&outcome["hypotheses"][0]["component"], &outcome["usage"]["calls"]),
        (&json!("checkout"), &json!(0))
    );
    assert_eq!(outcome["timeline"][0]["time"], "2027-01-02T01:41:02Z");
    for command in ["verify", "replay"] {
        assert_eq!(shell.run_command(&[command, "last"]).status, 0, "{command}");
    }
}

#[test]
fn run_is_reused_only_in_the_same_time_zone_and_scope() {
    let (mut shell, logs) = (Shell::new(), locate_example("outage/logs"));
    let is_reused = |shell: &Shell, options: &[&str]| {
        shell.run_command(&[&["diagnose", &logs, "--json"], options].concat()).parse_json()["reused"]
            == true
    };
    assert_eq!([is_reused(&shell, &[]), is_reused(&shell, &[])], [false, true]);
    assert!(
        !is_reused(&shell, &["--onset", "2027-01-02T02:00Z"])
            && !is_reused(&shell, &["--exclude", "*.csv"])
    );
    shell.env.push(("TZ", "Asia/Tokyo".into()));
    assert!(!is_reused(&shell, &[]));
}

#[test]
fn stdin_is_the_default_source() {
    let log = std::fs::read_to_string(locate_example("build/ci.log")).unwrap();
    let result = CommandOutput::from(Shell::new().spawn_command(&["diagnose"], &log));
    assert!(result.status == 0 && result.stdout.contains("assert 499 == 0"), "{result:?}");
}

#[test]
fn healthy_empty_or_unreadable_input_gets_no_cause() {
    let (shell, logs) = (Shell::new(), locate_example("outage/logs"));
    shell.write_file("empty.log", "");
    shell.write_file("core.bin", [1_u8, 2, 3, 4].repeat(100));
    shell.write_file("notes.md", "# Notes\n\nAll is well.\n");
    for (arguments, status, expected) in [
        (&["--until", "2027-01-02T01:55Z", &logs][..], 3, "no anomaly was found"),
        (
            &["--baseline", &locate_example("outage/logs/checkout.log"), "notes.md"],
            3,
            "hold no logs",
        ),
        (&["empty.log"], 2, "empty"),
        (&["core.bin"], 2, "binary"),
        (&["missing.log"], 2, "missing.log"),
    ] {
        let result = shell.run_command(&[&["diagnose"], arguments].concat());
        assert!(
            result.status == status && (result.stdout.clone() + &result.stderr).contains(expected),
            "{result:?}"
        );
    }
}

#[test]
fn critic_is_called_first_when_a_model_is_specified() {
    let mock = Mock::new(|_, _| {
        Response::from_content(
            r#"{"solved": true, "solution": "The pool of checkout shrank.", "entries": [2]}"#,
        )
    });
    let result = Shell::new().run_command(&[
        "diagnose",
        &locate_example("outage/logs"),
        "--model=compatible/m",
        "--base-url",
        &mock.url,
        "--json",
    ]);
    assert_eq!((result.status, &result.parse_json()["grounded"]), (0, &json!(true)));
    assert_eq!(
        mock.list_requests()
            .iter()
            .map(|request| request.get_actor().to_owned())
            .collect::<Vec<_>>(),
        ["critic"]
    );
}

#[test]
fn analyzers_solve_diagnosis_but_not_general_question() {
    let shell = Shell::new();
    shell.write_file("team.toml",
        "mode = \"witness\"\n[[specialist]]\nname = \"triage\"\nbuiltin = \"logs\"\n[[specialist]]\nname = \"ranking\"\nbuiltin = \"diagnosis\"\n");
    let run_command = |arguments: &[&str]| {
        shell
            .run_command(
                &[arguments, &["--team=team.toml", "--source", &locate_example("outage/logs")]]
                    .concat(),
            )
            .status
    };
    assert_eq!(
        (run_command(&["solve", "Who wrote this service?"]), run_command(&["diagnose"])),
        (3, 0)
    );
}

#[test]
fn eval_scores_labelled_incidents_without_a_model() {
    let report = Shell::new()
        .run_command(&["eval", &locate_example("incidents.jsonl"), "--json"])
        .parse_json();
    let arm = &report["arms"][0];
    assert_eq!(
        (&arm["arm"], &arm["solved"], &arm["diagnosis"]["cause"]),
        (&json!("no model"), &json!(3), &json!(1.0))
    );
}

#[test]
fn ask_follows_up_on_a_diagnosis_and_verify_names_what_it_cannot_check() {
    let mock = Mock::new(|_, _| {
        Response::from_content(
            r#"{"activate": ["critic"], "solved": true, "solution": "48 errors hit 913 users.", "entries": [3]}"#,
        )
    });
    let shell = Shell::new();
    shell.run_command(&["diagnose", &locate_example("outage/logs")]);
    assert!(shell.run_command(&["verify", "last"]).stdout.starts_with("Verified."));
    let result = shell.run_command(&[
        "ask",
        "last",
        "How bad was it?",
        "--model=compatible/m",
        "--base-url",
        &mock.url,
    ]);
    assert!(
        result.status == 0 && result.stdout.contains("Not found in the evidence\n  913"),
        "{result:?}"
    );
    let verification = shell.run_command(&["verify", "last"]).stdout;
    assert!(!verification.contains("Verified.") && verification.contains("in no quote: 913"));
    assert!(shell.run_command(&["report", "last", "--markdown"]).stdout.contains("- `913`"));
    // The follow-up's model is stored with it.
    assert_eq!(
        shell.run_command(&["ask", "last", "And then?", "--rounds=1", "--json"]).parse_json()["rounds"],
        1
    );
}

#[test]
fn check_shows_the_derived_team_and_its_first_round() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    let logs = locate_example("outage/logs");
    let result = shell.run_command(&[
        "check",
        "--source",
        &logs,
        "--model=compatible/m",
        "--base-url",
        &mock.url,
    ]);
    for expected in ["logs (code): ", "metric-analyst: ", "up to 4 model calls", "price unknown"] {
        assert!(result.stdout.contains(expected), "{expected}\n{result:?}");
    }
}

#[cfg(unix)]
#[test]
fn unread_standard_input_gets_a_warning() {
    let logs = locate_example("outage/logs");
    for (arguments, input, is_expected) in [
        (&["diagnose", &logs][..], "ERROR down\n", true),
        (&["diagnose", &logs], "", false),
        (&["diagnose", &logs, "-"], "ERROR down\n", false),
        (&["solve", "What is 2 + 3?"], "ERROR down\n", true),
    ] {
        let result = CommandOutput::from(Shell::new().spawn_command(arguments, input));
        assert_eq!(result.stderr.contains("--source -"), is_expected, "{result:?}");
    }
}

#[test]
fn timeout_interrupts_reading_a_source() {
    let shell = Shell::new();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_blackboard"));
    command
        .args(["diagnose", "-", "--timeout", "200ms", "--no-store"])
        .env_clear()
        .current_dir(&shell.directory);
    let pipe = std::process::Stdio::piped;
    let mut child = command.stdin(pipe()).stdout(pipe()).stderr(pipe()).spawn().unwrap();
    let _open_input = child.stdin.take();
    let result = crate::shell::CommandOutput::from(child);
    assert!(result.status == 2 && result.stderr.contains("raise --timeout"), "{result:?}");
}

#[test]
fn markdown_summary_has_answer_and_footnotes_but_no_mention() {
    let shell = Shell::new();
    let log = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../examples/outage/logs/checkout.log"
    ));
    shell.write_file(
        "checkout.log",
        log.unwrap().replace("waiting for", "<b>@oncall</b> #12 waiting for"),
    );
    let result = shell.run_command(&["diagnose", "checkout.log", "--markdown"]);
    assert!(result.stdout.starts_with("**Solved: checkout** · confidence 0."), "{result:?}");
    assert!(result.stdout.contains("\\<b\\>`@oncall`\\</b\\> `#12` waiting for"), "{result:?}");
    assert!(result.stdout.contains("\n[^1]: `checkout.log:123` `2027-01-02T02:00:31.055Z ERROR"));
    let search = |text| shell.run_command(&["runs", "--search", text, "--status", "solved"]).stdout;
    assert!(
        search("CONNECTIONS checkout").contains("checkout is out of")
            && search("%").contains("No run matches")
    );
}
