//! Tests provider errors and malformed model replies against a mock server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use blackboard::{
    Error, Event, Fault, FaultKind, Limits, Model, ModelSettings, NamedModel, RateLimiter, Reply,
    Request, Script, Status,
};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::fixtures::{PROBLEM, RunResult, build_stub_script, build_team, run_team};
use crate::wire::{KEY, build_settings};
use test_support::mock::{Mock, Response, build_valid_reply};

const SELECTION: &str = r#"{"activate": ["db", "critic"], "why": "w"}"#;

pub fn build_model(name: &str, mock: &Mock) -> NamedModel {
    NamedModel::new(name, build_settings(&mock.url)).unwrap()
}

/// Runs a team whose first calls receive `responses`. Also returns the request bodies.
pub async fn run_with_responses(
    name: &str,
    responses: impl Into<Vec<Response>>,
) -> (RunResult, Vec<Value>) {
    let mock = Mock::with_initial_responses(responses);
    let run_result = run_team(build_team(build_model(name, &mock))).await;
    (run_result, mock.list_requests().into_iter().map(|request| request.body).collect())
}

/// Returns the first request of a run.
pub async fn build_request() -> Request {
    let script = build_stub_script();
    run_team(build_team(script.clone())).await.get_outcome();
    let mut request = script.requests().remove(0);
    request.sampling.max_output_tokens = 8192;
    request
}

/// Returns the error that the model `name` reports for `response`.
pub async fn get_model_error(name: &str, response: Response) -> Fault {
    let request = build_request().await;
    build_model(name, &Mock::with_initial_responses([response])).reply(&request).await.unwrap_err()
}

#[tokio::test]
async fn malformed_json_is_repaired_without_retry() {
    for (reply, expected) in [
        ("```json\n{\"add\": \"A\"}\n```", "A"),
        ("```json\n{\"add\": \"```sql```\"}\n```", "```sql```"),
        ("{\"add\": \"A\"} Anything {else}?", "A"),
        ("<think>\n</think>{\"add\": \"A\"}", "A"),
        ("{\"add\": \"B\"}\n</think>\n{\"add\": \"A\"}", "A"),
        (
            "<|channel|>analysis<|message|>{\"add\": \"B\"}<|channel|>final<|message|>{\"add\": \"A\"}",
            "A",
        ),
        ("{\"add\": \"A\",}", "A"),
        ("{'add': 'A', 'revise': None}", "A"),
        (r#"{"add": "\frac{a}{\underbrace b}"}"#, r"\frac{a}{\underbrace b}"),
        (r#"{"add": "\frac{1}{2} \times \beta\nthe end"}"#, "\\frac{1}{2} \\times \\beta\nthe end"),
        (r#"{"add": "$x \to \nu$"}"#, r"$x \to \nu$"),
        (r#"{"add": "a\tan error"}"#, "a\tan error"),
        (r#"Form: {"add": "..."} Reply: {"add": "A"}"#, "A"),
        (r#"{"revise": <entry id>, "content": "..."} {"add": "A"}"#, "A"),
        ("{\"add\": \"A\"}{\"add\": \"A\"}", "A"),
    ] {
        let (run_result, bodies) = run_with_responses(
            "compatible/m",
            [Response::from_content(SELECTION), Response::from_content(reply)],
        )
        .await;
        assert_eq!(
            (
                run_result.get_outcome().board.findings().next().unwrap().content.as_str(),
                bodies.len()
            ),
            (expected, 3),
            "{reply}"
        );
    }
}

#[tokio::test]
async fn invalid_reply_is_charged_and_retried_with_reason() {
    let build_response = |message: Value, reason: &str| {
        Response::from_choice(json!({"message": message, "finish_reason": reason}))
    };
    for response in [
        Response::from_content("{'activate': ['db'], 'why': 'it isn't closed"),
        Response::from_content(format!(r#"{SELECTION} {{"activate": ["net"]}}"#)),
        build_response(json!({"content": null}), "stop"),
        build_response(json!({"content": null, "refusal": "No."}), "stop"),
        build_response(json!({"content": SELECTION}), "content_filter"),
        build_response(json!({"content": null, "reasoning": format!("Maybe {SELECTION}")}), "stop"),
        build_response(json!({"content": null, "reasoning": SELECTION}), "length"),
    ] {
        let (run_result, bodies) = run_with_responses("compatible/m", [response.clone()]).await;
        assert_eq!(
            (run_result.get_outcome().usage.calls, run_result.get_outcome().usage.input_tokens),
            (4, 400),
            "{response:?}"
        );
        let get_prompt = |index: usize| bodies[index]["messages"][0]["content"].as_str().unwrap();
        assert!(
            get_prompt(1).strip_prefix(get_prompt(0)).unwrap().len() < 200
                && bodies[1]["messages"][1].is_null()
        );
    }
}

#[tokio::test]
async fn truncated_reply_is_discarded_and_retried_with_higher_limit() {
    let truncated = Response::from_choice(
        json!({"message": {"content": SELECTION}, "finish_reason": "length"}),
    );
    let (_, bodies) = run_with_responses("compatible/m", [truncated]).await;
    assert_eq!(
        [&bodies[0]["max_tokens"], &bodies[1]["max_tokens"], &bodies[2]["max_tokens"]],
        [16384, 32768, 16384]
    );
}

#[tokio::test]
async fn nonstandard_response_envelope_is_accepted() {
    for choice in [
        json!({"message": {"content": null, "reasoning_content": SELECTION}, "finish_reason": "stop"}),
        json!({"message": {"content": SELECTION}, "finish_reason": "unheard_of"}),
        json!({"message": {"content": [{"type": "text", "text": SELECTION}], "tool_calls": null}}),
    ] {
        assert_eq!(
            run_with_responses("compatible/m", [Response::from_choice(choice)]).await.1.len(),
            3
        );
    }
}

#[tokio::test]
async fn missing_usage_is_estimated_and_flagged() {
    for usage in [
        Value::Null,
        json!({"prompt_tokens": null}),
        json!({"prompt_tokens": 0, "completion_tokens": 0}),
    ] {
        let response = Response::new(
            200,
            json!({"choices": [{"message": {"content": SELECTION}}], "usage": usage}),
        );
        let usage = run_with_responses("compatible/m", [response]).await.0.get_outcome().usage;
        assert!(
            usage.estimated
                && usage.input_tokens > 300
                && usage.output_tokens > 20
                && usage.cost_usd.is_none(),
            "{usage:?}"
        );
    }
}

#[tokio::test]
async fn looping_or_invalid_model_makes_bounded_calls() {
    let invalid_mock = Mock::new(|_, _| Response::from_content(r#"{"solved": "maybe"}"#));
    let run_result = run_team(build_team(build_model("compatible/m", &invalid_mock))).await;
    assert_eq!(
        (run_result.get_outcome().status, invalid_mock.list_requests().len()),
        (Status::Unsolved, 2 * (8 + 4))
    );

    let looping_mock = Mock::new(|request, _| match request.get_actor() {
        "control" => Response::from_content(r#"{"activate": [" DB", "FINISH"]}"#),
        _ => Response::from_content(build_valid_reply(request)),
    });
    assert_eq!(
        run_team(build_team(build_model("compatible/m", &looping_mock))).await.get_verdict_rounds(),
        [3]
    );
}

#[tokio::test]
async fn transient_errors_are_retried_and_counted() {
    let responses = [
        Response::error(429, "Slow down"),
        Response::error(500, "Oops"),
        Response::error(529, "Overloaded"),
        Response::new(502, "<html>Bad gateway</html>"),
        Response::new(200, "<html>Gateway timed out</html>"),
        Response::new(200, json!({"error": {"code": 502, "message": "Upstream"}, "choices": null})),
        Response::new(200, json!({"choices": []})),
        Response::from_choice(json!({"message": {"content": SELECTION}, "finish_reason": "error"})),
        Response::Truncated,
    ];
    for (run_result, _) in
        join_all(responses.map(|response| run_with_responses("openrouter/m", [response]))).await
    {
        assert_eq!(
            (run_result.get_outcome().status, run_result.get_outcome().usage.calls),
            (Status::Solved, 4)
        );
    }
}

#[tokio::test]
async fn endless_body_times_out_after_two_attempts() {
    let mock = Mock::new(|_, _| Response::Endless);
    let settings =
        ModelSettings { timeout: Some(Duration::from_millis(300)), ..build_settings(&mock.url) };
    let run_result = run_team(build_team(NamedModel::new("compatible/m", settings).unwrap())).await;
    assert!(run_result.get_error_message().contains("timed out after 300ms"));
    let usage = run_result.result.unwrap_err().get_outcome().unwrap().usage;
    assert!(usage.calls == 2 && usage.estimated && usage.input_tokens > 0);
}

#[tokio::test]
async fn fatal_errors_interrupt_run_without_retry() {
    let build_error = |status, error: Value| Response::new(status, json!({"error": error}));
    let daily_quota_details = json!([{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}, {"retryDelay": "2s"}]);
    for (name, response) in [
        ("openai/m", Response::error(401, "Incorrect API key")),
        ("openai/m", build_error(429, json!({"type": "insufficient_quota"}))),
        ("openai/m", build_error(429, json!({"code": "project_spend_limit_exceeded"}))),
        ("openai/m", build_error(404, json!({"code": "model_not_found"}))),
        ("openai/m", Response::new(307, "").header("location: /elsewhere")),
        (
            "anthropic/m",
            build_error(429, json!({"details": {"error_code": "enforced_spend_limit_reached"}})),
        ),
        (
            "anthropic/m",
            Response::error(400, "Your credit balance is too low to access the Anthropic API."),
        ),
        ("anthropic/m", build_error(200, json!({"type": "authentication_error"}))),
        ("gemini/m", build_error(400, json!({"details": [{"reason": "API_KEY_INVALID"}]}))),
        ("gemini/m", build_error(429, json!({"details": daily_quota_details}))),
        ("gemini/m", Response::error(429, "Your project has exceeded its monthly spending cap.")),
        ("openrouter/m", Response::error(429, "Rate limit exceeded: free-models-per-day")),
        ("openrouter/m", Response::error(402, "Insufficient credits")),
        ("openrouter/m", build_error(200, json!({"code": 402, "message": "Insufficient credits"}))),
        ("ollama/m", build_error(404, json!("model 'm' not found"))),
    ] {
        let mock = Mock::with_initial_responses([response.clone()]);
        let run_result =
            run_team(build_team(build_stub_script()).model_for("net", build_model(name, &mock)))
                .await;
        assert!(
            run_result.get_error_message().starts_with(name)
                && run_result.get_error_message().contains("help:"),
            "{response:?}"
        );
        let outcome = run_result.result.unwrap_err().get_outcome().cloned().unwrap();
        assert_eq!(
            (outcome.status, outcome.board.entries().count(), mock.list_requests().len()),
            (Status::Interrupted, 3, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn outage_fails_specialist_turn_but_interrupts_control_or_critic() {
    let build_failing_script = |actor| {
        (0..5).fold(Script::new(), |script, _| {
            script.gives(actor, Err(Fault::new(FaultKind::Broken, "500")))
        })
    };
    let run_result =
        run_team(build_team(build_stub_script()).model_for("db", build_failing_script("db"))).await;
    assert_eq!(
        (run_result.get_outcome().status, run_result.get_outcome().failed_turns[0].author.as_str()),
        (Status::Solved, "db")
    );
    for actor in ["control", "critic"] {
        let run_result =
            run_team(build_team(build_stub_script()).model_for(actor, build_failing_script(actor)))
                .await;
        assert_eq!(run_result.get_error_message(), "script: 500");
        assert!(matches!(run_result.result, Err(Error::Interrupted(_))));
    }
}

#[tokio::test]
async fn retry_after_is_parsed_in_every_format() {
    let build_429_response = || Response::error(429, "Slow down");
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(100));
    let gemini = Response::new(
        429,
        json!({"error": {"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "3.5s"}]}}),
    );
    for (name, response, min_seconds, max_seconds) in [
        ("openai/m", build_429_response().header("retry-after: 7"), 7.0, 7.0),
        ("openai/m", build_429_response().header("retry-after: 1.5"), 1.5, 1.5),
        (
            "azure/m",
            build_429_response().header("retry-after: 1").header("retry-after-ms: 250"),
            0.25,
            0.25,
        ),
        ("anthropic/m", build_429_response().header(&format!("retry-after: {date}")), 1.0, 100.0),
        ("openrouter/m", Response::error(402, "In flight").header("retry-after: 2"), 2.0, 2.0),
        ("gemini/m", gemini, 3.5, 3.5),
    ] {
        let FaultKind::Busy { retry_after: Some(delay) } =
            get_model_error(name, response).await.kind
        else {
            panic!("{name}")
        };
        assert!((min_seconds..=max_seconds).contains(&delay.as_secs_f64()), "{name}: {delay:?}");
    }
    let invalid_header_error =
        get_model_error("openai/m", build_429_response().header("retry-after: -1e999")).await;
    assert_eq!(invalid_header_error.kind, FaultKind::Busy { retry_after: None });
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honored_unless_too_long() {
    let build_rate_limit_error = |seconds| {
        Err(Fault::new(FaultKind::Busy { retry_after: Some(Duration::from_secs(seconds)) }, "429"))
    };
    let virtual_start = Instant::now();
    run_team(build_team(
        Script::new().gives("control", build_rate_limit_error(90)).selects(["critic"]).solves("S."),
    ))
    .await
    .get_outcome();
    assert_eq!(virtual_start.elapsed().as_secs(), 90);
    assert_eq!(
        run_team(build_team(Script::new().gives("control", build_rate_limit_error(7200))))
            .await
            .get_error_message(),
        "script: 429"
    );
}

#[tokio::test]
async fn rejected_parameter_is_adapted_once_and_remembered() {
    type RejectPredicate = fn(&Value) -> bool;
    let cases: [(&str, u16, &str, RejectPredicate); 8] = [
        (
            "compatible/m",
            400,
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
            |body| !body["max_tokens"].is_null(),
        ),
        ("azure/m", 400, "Unrecognized request argument supplied: max_completion_tokens", |body| {
            body["max_tokens"].is_null()
        }),
        (
            "compatible/m",
            400,
            "max_tokens is too large: 8192. This model supports at most 4096 completion tokens.",
            |body| body["max_tokens"] != 4096,
        ),
        (
            "openai/m",
            400,
            "Unsupported value: 'temperature' does not support 0.5 with this model.",
            |body| !body["temperature"].is_null(),
        ),
        ("compatible/m", 422, "Extra inputs are not permitted: seed", |body| {
            !body["seed"].is_null()
        }),
        ("compatible/m", 422, "This response_format type is unavailable now", |body| {
            body["response_format"]["type"] != "json_object"
        }),
        ("compatible/m", 500, "1 validation error: {'loc': ('body', 'response_format')}", |body| {
            body["response_format"]["type"] != "json_object"
        }),
        ("compatible/m", 400, "Invalid schema for response_format 'reply'", |body| {
            body["response_format"]["json_schema"]["strict"] != true
        }),
    ];
    for (name, status, message, is_rejected) in cases {
        let mock = Mock::new(move |request, _| match is_rejected(&request.body) {
            true => Response::error(status, message),
            false => Response::from_content(build_valid_reply(request)),
        });
        let team = build_team(build_model(name, &mock)).temperature(0.5).seed(1);
        let run_result = run_team(team.clone()).await;
        assert!(run_result.records.iter().any(|record| matches!(&record.event, Event::Faulted { fault, .. } if fault.kind == FaultKind::Adapted)));
        assert_eq!(
            (run_result.get_outcome().usage.calls, run_team(team).await.get_outcome().usage.calls),
            (4, 3),
            "{message}"
        );
    }
    let build_format_error = || Response::error(400, "response_format is not supported");
    assert!(
        run_with_responses("compatible/m", [build_format_error(), build_format_error()]).await.1
            [2..]
            .iter()
            .all(|body| body["response_format"].is_null())
    );
}

#[tokio::test]
async fn echoed_api_key_is_redacted() {
    let echoes = [
        Response::from_content(format!(r#"{{"activate": [], "why": "{KEY}"}}"#)),
        Response::new(503, format!("<p>Bearer%20{KEY}</p>")),
        Response::error(401, &format!("Incorrect API key: {}\u{1b}[2J", &KEY[..20])),
    ];
    let mock = Mock::with_initial_responses(echoes);
    let model =
        NamedModel::new("openai/m", build_settings(&format!("{}/?token=hush", mock.url))).unwrap();
    let team = build_team(model.clone());
    let run_result = run_team(team.clone()).await;
    let output = format!(
        "{} {:?} {:?} {model:?} {team:?}",
        run_result.get_error_message(),
        run_result.result,
        run_result.records
    );
    assert!(
        output.contains("Incorrect API key")
            && !output.contains(&KEY[8..18])
            && !output.contains("hush")
            && !output.contains('\u{1b}'),
        "{output}"
    );
}

/// Takes 1 s per call, and tracks `[in_flight, peak]` call counts.
struct CountingModel(Arc<RateLimiter>, Arc<[AtomicUsize; 2]>);

impl Model for CountingModel {
    async fn reply(&self, _: &Request) -> Result<Reply, Fault> {
        let [in_flight, peak] = &*self.1;
        peak.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(Duration::from_secs(1)).await;
        in_flight.fetch_sub(1, SeqCst);
        Ok(Reply::new(r#"{"activate": ["critic"], "solved": true, "solution": "S."}"#))
    }

    fn limits(&self) -> Limits {
        Limits {
            rate_limiter: Some(self.0.clone()),
            timeout: Duration::from_secs(2),
            ..Limits::default()
        }
    }
}

#[tokio::test(start_paused = true)]
async fn teams_share_rate_limiter_and_timeout_excludes_queue_time() {
    let get_limiter = || RateLimiter::get_shared("counting", 3.try_into().unwrap());
    let measure_peak_concurrency = async || {
        let counts = Arc::<[AtomicUsize; 2]>::default();
        let teams: Vec<_> =
            (0..20).map(|_| build_team(CountingModel(get_limiter(), counts.clone()))).collect();
        assert!(
            join_all(teams.iter().map(|team| team.solve(PROBLEM))).await.iter().all(Result::is_ok)
        );
        counts[1].load(SeqCst)
    };
    assert_eq!(measure_peak_concurrency().await, 3);
    get_limiter().set_concurrency(2.try_into().unwrap());
    assert_eq!(measure_peak_concurrency().await, 2);
    get_limiter().set_requests_per_minute(6.try_into().unwrap());
    let virtual_start = Instant::now();
    assert_eq!(
        (measure_peak_concurrency().await, virtual_start.elapsed().as_secs()),
        (1, 39 * 10 + 1)
    );
}
