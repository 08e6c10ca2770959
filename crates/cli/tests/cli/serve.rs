//! Tests `serve`, `report` and span export. Python tests cover the page and the official clients.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use reqwest::Method;
use serde_json::{Value, json};

use crate::server::{Server, send_request};
use crate::shell::{Shell, wait_until};
use test_support::mock::{Mock, Response, build_valid_reply};

/// Returns a mock and a flag. The critic's call blocks until the flag is true. If the problem
/// contains "Hard?", the critic objects to a board that has no hint.
pub fn create_blocking_mock() -> (Mock, Arc<AtomicBool>) {
    let is_released = Arc::new(AtomicBool::new(false));
    let release_flag = is_released.clone();
    let mock = Mock::new(move |request, _| {
        let is_critic = request.get_actor() == "critic";
        wait_until(|| !is_critic || release_flag.load(SeqCst));
        match is_critic
            && request.get_prompt().contains("Hard?")
            && !request.get_prompt().contains("Look")
        {
            true => Response::from_content(json!({"solved": false, "objection": "Why?"})),
            false => Response::from_content(build_valid_reply(request)),
        }
    });
    (mock, is_released)
}

#[test]
fn event_stream_matches_ledger_and_resumes_from_last_event_id() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    let server = Server::spawn_process(&shell, &mock, &[]);
    let run = server.submit_run("runs", json!({"problem": "Why?"}));
    let events: Vec<_> = server.stream_events(&run, 0).collect();
    let log = shell.run_command(&["log", &run, "--json"]).stdout;
    assert_eq!(
        events,
        (1..).zip(log.lines().map(|line| line.parse().unwrap())).collect::<Vec<_>>()
    );
    assert_eq!(server.stream_events(&run, 5).collect::<Vec<_>>(), events[5..]);
    assert_eq!(
        server.get_json(&format!("runs/{run}")),
        shell.run_command(&["show", &run, "--json"]).parse_json()
    );
    assert_eq!(
        server.post_json("runs", json!({"problem": "Why?"})).1,
        json!({"run": run, "reused": true})
    );
    let fork = server.submit_run(&format!("runs/{run}/fork"), json!({"hints": ["Look."]}));
    assert_eq!(server.wait_for_outcome(&fork)["board"][2]["content"], "Look.");
    assert_eq!(server.get_json(&format!("runs?before={fork}"))[0]["run"], run);
}

#[test]
fn requests_require_token_host_and_origin_and_cannot_exceed_team_config() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    shell.write_file("a.log", "the pool is full");
    shell.write_file("b.log", "kept back");
    let server =
        Server::spawn_process(&shell, &mock, &["--source=a.log", "--source=b.log", "--rounds=1"]);
    let build_list_request = || server.build_request(Method::GET, "runs");
    for (request, status) in [
        (server.client.get(format!("{}/v1/runs", server.url)), 401),
        (server.client.get(format!("{}/v1/runs", server.url)).bearer_auth("wrong"), 401),
        (build_list_request().header("host", "other.example"), 403),
        (build_list_request().header("origin", "http://other.example"), 403),
        (build_list_request().header("origin", "null"), 403),
        (build_list_request().header("origin", &server.url), 200),
        (server.client.get(format!("{}/health", server.url)), 200),
    ] {
        assert_eq!(send_request(request).0, status);
    }
    for (key, value) in [
        ("sources", json!(["../a.log"])),
        ("base_url", json!(mock.url)),
        ("rounds", json!(2)),
        ("max_tokens", json!(500_001)),
        ("schema", json!({})),
    ] {
        assert_eq!(
            server.post_json("runs", json!({"problem": "Why?", key: value})).0,
            400,
            "{key}"
        );
    }
    assert!(mock.list_requests().is_empty());
    let run = server.submit_run("runs", json!({"problem": "Why?", "sources": ["a.log"]}));
    server.wait_for_outcome(&run);
    server.wait_for_outcome(&server.submit_run(&format!("runs/{run}/fork"), json!({})));
    let (status, _) = server.post_json(&format!("runs/{run}/resume"), json!({}));
    assert!(
        status == 409
            && mock
                .list_requests()
                .iter()
                .all(|request| !request.get_prompt().contains("kept back"))
    );

    // Another team's run is read-only.
    shell.run_solve(&mock, &["How?"]);
    assert_eq!(
        (
            server.get_json("runs/last")["status"].as_str(),
            server.post_json("runs/last/fork", json!({})).0
        ),
        (Some("solved"), 409)
    );
}

#[test]
fn idempotency_key_creates_one_run_and_full_queue_returns_429() {
    let (shell, (mock, release_flag)) = (Shell::new(), create_blocking_mock());
    let server = Server::spawn_process(&shell, &mock, &["--concurrency=1", "--queue=7"]);
    let post_with_idempotency_key = |problem| {
        let request = server.build_request(Method::POST, "runs").header("idempotency-key", "k");
        send_request(request.json(&json!({"problem": problem})))
    };
    let responses = std::thread::scope(|scope| {
        [(); 6]
            .map(|()| scope.spawn(|| post_with_idempotency_key("Why?")))
            .map(|thread| thread.join().unwrap())
    });
    assert!(
        responses.iter().all(|response| response.0 == 202 && *response == responses[0]),
        "{responses:?}"
    );
    assert_eq!(post_with_idempotency_key("How?").0, 409);
    let queued_runs: Vec<_> = (0..7)
        .map(|index| server.submit_run("runs", json!({"problem": format!("Why {index}?")})))
        .collect();
    assert_eq!(
        (
            server.post_json("runs", json!({"problem": "More?"})).0,
            post_with_idempotency_key("Why?").0
        ),
        (429, 202)
    );
    server.post_json(&format!("runs/{}/hints", queued_runs[0]), json!({"hint": "Kept."}));
    assert_eq!(server.post_json(&format!("runs/{}/cancel", queued_runs[0]), json!({})).0, 202);
    assert_eq!(server.wait_for_outcome(&queued_runs[0])["stop"], "cancelled");
    release_flag.store(true, SeqCst);
    assert_eq!(server.wait_for_outcome(&queued_runs[6])["status"], "solved");
    assert_eq!(
        server.wait_for_outcome(
            &server.submit_run(&format!("runs/{}/resume", queued_runs[0]), json!({}))
        )["board"][1]["content"],
        "Kept."
    );
}

#[test]
fn restart_after_sigkill_completes_accepted_runs_with_hints() {
    let (shell, (mock, release_flag)) = (Shell::new(), create_blocking_mock());
    let server = Server::spawn_process(&shell, &mock, &["--concurrency=10"]);
    let runs: Vec<_> = (0..40)
        .map(|index| server.submit_run("runs", json!({"problem": format!("Hard? {index}")})))
        .collect();
    wait_until(|| mock.list_requests().len() == 10 * 3);
    for run in &runs {
        let hint = json!({"hint": "Look at password=hunter2hunter2"});
        assert_eq!(server.post_json(&format!("runs/{run}/hints"), hint).0, 202);
    }
    drop(server);
    release_flag.store(true, SeqCst);
    let server = Server::spawn_process(&shell, &mock, &[]);
    for run in &runs {
        let outcome = server.wait_for_outcome(run);
        let hints =
            outcome["board"].as_array().unwrap().iter().filter(|entry| entry["author"] == "user");
        assert_eq!((&outcome["status"], hints.count()), (&json!("solved"), 2), "{outcome}");
        assert!(!outcome.to_string().contains("hunter2"));
    }
    // Ten runs had a critic call in flight, and needed a second round for the hint.
    assert_eq!(mock.list_requests().len(), 10 * 7 + 30 * 3);
    assert_eq!(shell.run_command(&["replay", &runs[0]]).status, 0);
}

#[test]
fn late_hint_is_recorded_as_notice() {
    let (shell, (mock, release_flag)) = (Shell::new(), create_blocking_mock());
    let server = Server::spawn_process(&shell, &mock, &[]);
    let run = server.submit_run("runs", json!({"problem": "Why?"}));
    wait_until(|| mock.list_requests().len() == 3);
    assert_eq!(server.post_json("runs/last/retractions", json!({"entry": 1})).0, 409);
    server.post_json("runs/last/hints", json!({"hint": "Late."}));
    release_flag.store(true, SeqCst);
    assert!(server.stream_events(&run, 0).any(|(_, record)| {
        record["notice"].as_str().is_some_and(|notice| notice.ends_with("hint: Late."))
    }));
    server.wait_for_outcome(&run);
    assert_eq!(server.post_json("runs/last/hints", json!({"hint": "Later."})).0, 409);
}

#[test]
fn markdown_report_escapes_entry_content() {
    let text = "![a](http://localhost/a.png) <img src=a>\n# Heading\n- item\n\n[a]: /b";
    let mock = Mock::new(move |request, _| match request.get_actor() {
        "analyst" => Response::from_content(json!({"add": text})),
        _ => Response::from_content(build_valid_reply(request)),
    });
    let shell = Shell::new();
    shell.run_solve(&mock, &["Why?"]);
    let report = shell.run_command(&["report", "last", "--markdown"]).stdout;
    let escaped = "!\\[a\\](`http://localhost/a.png`) \\<img src=a\\>\\\n  \\# Heading\\\n  \\- item\\\n  \\[a\\]: /b";
    assert!(report.contains(escaped) && !report.contains("!["), "{report}");
}

#[test]
fn report_keeps_error_message_but_redacts_server_url() {
    let mock = Mock::new(|request, request_index| match request.get_actor() {
        "analyst" => Response::new(400, "no such luck"),
        _ if request_index > 0 => Response::new(401, "who is this"),
        _ => Response::from_content(json!({"activate": ["analyst"]})),
    });
    let (shell, server) = (Shell::new(), mock.url.trim_end_matches("/v1"));
    assert!(shell.run_solve(&mock, &["Why?"]).stderr.contains(server));
    for args in [&["report", "last"][..], &["report", "last", "--markdown"]] {
        let report = shell.run_command(args).stdout;
        assert!(report.contains("400: no such luck") && report.contains("401: who is this"));
        assert!(!report.contains(server), "{report}");
    }
}

#[test]
fn spans_are_exported_to_endpoint_without_content_by_default() {
    let (mut shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    let collector = Mock::new(|_, _| Response::new(200, "{}"));
    shell.env.push(("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json".into()));
    shell.env.push(("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone()));
    shell.run_solve(&mock, &["Why is it private?"]);
    let export_request = collector.list_requests().remove(0);
    let spans =
        export_request.body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap();
    let names: Vec<_> = spans.iter().map(|span| &span["name"]).collect();
    assert_eq!(names, ["chat m", "chat m", "chat m", "round", "invoke_agent blackboard"]);
    assert_eq!(
        [&spans[0]["parentSpanId"], &spans[3]["parentSpanId"]],
        [&spans[3]["spanId"], &spans[4]["spanId"]]
    );
    let contains_text = |body: &Value, text| body.to_string().contains(text);
    assert!(
        contains_text(&spans[0], "gen_ai.usage.input_tokens")
            && !contains_text(&export_request.body, "private")
            && !contains_text(&export_request.body, "pool")
    );

    shell.env.push(("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY".into()));
    let trace_id = "4bf92f3577b34da6a3ce929d0e0e4736";
    shell.env.push(("TRACEPARENT", format!("00-{trace_id}-00f067aa0ba902b7-01")));
    shell.env.push(("OTEL_RESOURCE_ATTRIBUTES", "service.name=triage".into()));
    shell.run_solve(&mock, &["How is it private?"]);
    for expected in ["private", trace_id, "triage"] {
        assert!(contains_text(&collector.list_requests()[1].body, expected), "{expected}");
    }
    assert!(
        contains_text(&spans[0], "gen_ai.conversation.id")
            && !contains_text(&spans[4], "gen_ai.usage")
    );
}

#[test]
fn identical_requests_in_flight_share_one_run() {
    let (shell, (mock, is_released)) = (Shell::new(), create_blocking_mock());
    let server = Server::spawn_process(&shell, &mock, &[]);
    let submit = |body| server.submit_run("runs", body);
    let run = submit(json!({"problem": "Hard?", "rounds": 1}));
    assert_eq!(submit(json!({"problem": "Hard?", "rounds": 1})), run);
    assert_ne!(submit(json!({"problem": "Hard?", "rounds": 1, "fresh": true})), run);
    assert_ne!(submit(json!({"problem": "Hard?", "rounds": 2})), run);
    is_released.store(true, SeqCst);
    assert_eq!(server.wait_for_outcome(&run)["status"], "unsolved");
    assert_ne!(submit(json!({"problem": "Hard?", "rounds": 1})), run);
}

#[test]
fn runs_share_sources_until_a_file_changes() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    shell.write_file("notes.txt", "first version");
    let mut server = Server::spawn_process(&shell, &mock, &["--source", "notes.txt", "--verbose"]);
    let solve = |problem: &str| {
        server.wait_for_outcome(&server.submit_run("runs", json!({"problem": problem})))
    };
    solve("Why 1?");
    solve("Why 2?");
    shell.write_file("notes.txt", "the second version");
    solve("Why 3?");
    assert!(
        mock.list_requests().iter().any(|request| request.get_prompt().contains("second version"))
    );
    server.process.kill().unwrap();
    let log = std::io::read_to_string(server.process.stderr.take().unwrap()).unwrap();
    assert_eq!(log.matches("loaded sources").count(), 2, "{log}");
}

#[test]
fn chat_api_takes_last_user_message_and_answers_forced_function() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    let server = Server::spawn_process(&shell, &mock, &[]);
    let (_, completion) = server.post_json("chat/completions", json!({
        "model": "team",
        "messages": [{"role": "user", "content": "Which one?"}, {"role": "system", "content": "Be brief."}],
        "tools": [{"type": "function", "function": {"name": "Pick", "parameters": {"type": "object"}}}],
        "tool_choice": {"type": "function", "function": {"name": "Pick"}},
    }));
    let function = &completion["choices"][0]["message"]["tool_calls"][0]["function"];
    assert!(
        function["name"] == "Pick" && function["arguments"].as_str().unwrap().contains("Harbour")
    );
    assert_eq!(
        server.get_json("runs")[0]["title"].as_str().map(|title| &title[..10]),
        Some("Which one?")
    );
}

#[test]
fn upload_with_an_idempotency_key_starts_one_run() {
    let (shell, mock) = (Shell::new(), Mock::with_initial_responses([]));
    let server = Server::spawn_process(&shell, &mock, &[]);
    let upload_file = |disposition: &str, text: &str| {
        let form = format!(
            "--end\r\nContent-Disposition: form-data; {disposition}\r\n\r\n{text}\r\n--end--\r\n"
        );
        let request =
            server.build_request(reqwest::Method::POST, "diagnoses").header("idempotency-key", "a");
        crate::server::send_request(
            request.header("content-type", "multipart/form-data; boundary=end").body(form),
        )
    };
    let file = r#"name="file"; filename="app.log""#;
    let first = upload_file(file, "ERROR disk full");
    assert_eq!((first.0, &first), (202, &upload_file(file, "ERROR disk full")));
    assert_eq!(
        [upload_file(file, "ERROR other").0, upload_file(r#"name="file""#, "app.log").0],
        [409, 400]
    );
}
