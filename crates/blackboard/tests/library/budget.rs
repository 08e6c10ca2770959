//! Tests the token, cost and time limits, in virtual time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use blackboard::{
    Fault, FaultKind, Mode, Model, ModelSettings, NamedModel, Price, Reply, Request, Role, Status,
    StopReason, Usage,
};
use fastrand::Rng;
use serde_json::json;

use crate::fixtures::{PROBLEM, build_stub_script, build_team};
use crate::wire::build_settings;
use test_support::mock::{Mock, Response, build_valid_reply};

const PRICE: Price = Price { input: 2.0, output: 10.0, cached_input: None, cache_write: None };

/// Never solves the problem. Each call takes up to 1 s and may use all of `max_output_tokens`.
#[derive(Clone)]
struct MeteredModel(Arc<Mutex<UsageState>>);

struct UsageState {
    random: Rng,
    /// Tokens and USD used by completed calls, plus the maximum for calls in flight.
    committed: (i64, f64),
    peak: (i64, f64),
}

impl MeteredModel {
    fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(UsageState {
            random: Rng::with_seed(seed),
            committed: (0, 0.0),
            peak: (0, 0.0),
        })))
    }

    fn add_usage(&self, usage: &Usage, sign: i64) {
        let mut state = self.0.lock().unwrap();
        state.committed = (
            state.committed.0 + sign * usage.tokens() as i64,
            state.committed.1 + sign as f64 * PRICE.calculate_cost(usage),
        );
        state.peak = (state.peak.0.max(state.committed.0), state.peak.1.max(state.committed.1));
    }
}

impl Model for MeteredModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        let mut random = self.0.lock().unwrap().random.fork();
        let (input_tokens, max_output_tokens) =
            (request.prompt.len() as u64 / 3, request.sampling.max_output_tokens);
        let max_usage =
            Usage { input_tokens, output_tokens: max_output_tokens, ..Usage::default() };
        self.add_usage(&max_usage, 1);
        tokio::time::sleep(Duration::from_millis(random.u64(..1000))).await;
        self.add_usage(&max_usage, -1);
        if random.u8(..20) == 0 {
            return Err(Fault::new(FaultKind::Busy { retry_after: None }, "busy"));
        }
        let usage = Usage {
            output_tokens: if random.u8(..9) == 0 { max_output_tokens } else { 60 },
            ..max_usage
        };
        self.add_usage(&usage, 1);
        let text = match request.role {
            Role::Control => json!({"activate": ["logs", "db", "net"], "why": "All."}),
            Role::Specialist => {
                json!({"add": format!("Fact {}.", random.u32(..)), "finding": 7, "confidence": 0.1})
            }
            _ => {
                json!({"solved": false, "best_candidate": "Perhaps.", "objection": "Thin."})
            }
        };
        Ok(Reply { usage, ..Reply::new(text.to_string()) })
    }

    fn cost(&self, usage: &Usage) -> Option<f64> {
        Some(PRICE.calculate_cost(usage))
    }
}

#[tokio::test(start_paused = true)]
async fn calls_never_exceed_budget_in_any_completion_order() {
    for seed in 0..400 {
        let (model, mut random) = (MeteredModel::new(seed), Rng::with_seed(seed));
        let (token_limit, cost_limit) = (random.u64(3000..60_000), 0.02 + random.f64() / 4.0);
        let mode = if seed % 4 == 0 { Mode::Witness } else { Mode::Board };
        let team = build_team(model.clone())
            .mode(mode)
            .rounds(999)
            .max_tokens(token_limit)
            .max_cost(cost_limit);
        let outcome = team.solve(PROBLEM).await.unwrap();

        let UsageState { peak, committed, .. } = *model.0.lock().unwrap();
        assert!(
            peak.0 as u64 <= token_limit && peak.1 <= cost_limit + 1e-9,
            "seed {seed}: {peak:?}"
        );
        assert_eq!(outcome.usage.tokens(), committed.0 as u64);
        assert!((outcome.usage.cost_usd.unwrap() - committed.1).abs() < 1e-9);
        if mode == Mode::Board {
            assert_eq!(
                (outcome.status, outcome.stop),
                (Status::Unsolved, Some(StopReason::Budget))
            );
            assert_eq!(outcome.best_candidate.as_deref(), Some("Perhaps."), "seed {seed}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn run_ends_before_timeout_with_final_verdict() {
    for seed in 0..50 {
        let (start_time, timeout) = (tokio::time::Instant::now(), Duration::from_secs(10));
        let outcome = build_team(MeteredModel::new(seed))
            .rounds(999)
            .timeout(timeout)
            .solve(PROBLEM)
            .await
            .unwrap();
        assert!(start_time.elapsed() <= timeout + Duration::from_millis(1));
        assert_eq!(outcome.stop, Some(StopReason::Budget));
        assert!(
            outcome.limit.unwrap().contains("10s") && outcome.best_candidate.is_some(),
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn preflight_rejects_insufficient_budget_or_unknown_price() {
    let script = build_stub_script();
    let error = build_team(script.clone()).max_tokens(500).solve(PROBLEM).await.unwrap_err();
    assert!(error.to_string().contains("500 tokens cannot pay for one round"), "{error}");
    let error = build_team(script.clone()).max_cost(1.0).solve(PROBLEM).await.unwrap_err();
    assert!(error.to_string().contains("price of script is not known"), "{error}");
    assert!(script.requests().is_empty());
}

#[tokio::test]
async fn cached_tokens_use_cached_price_and_unknown_price_is_null() {
    let mock = Mock::new(|request, _| {
        let usage = json!({"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 600}});
        Response::new(
            200,
            json!({"choices": [{"message": {"content": build_valid_reply(request).to_string()}}], "usage": usage}),
        )
    });
    let custom_price = Some(Price { cached_input: Some(0.5), ..PRICE });
    // gpt-4o costs $2.50 input, $1.25 cached and $10 output per 1M tokens. A run makes 3 calls.
    for (name, price, expected_micro_usd) in [
        ("openai/gpt-4o", None, Some(8250.0)),
        ("openai/gpt-4o", custom_price, Some(6300.0)),
        ("openai/unheard-of", None, None),
        ("compatible/gpt-4o", None, None),
    ] {
        let model =
            NamedModel::new(name, ModelSettings { price, ..build_settings(&mock.url) }).unwrap();
        let cost = build_team(model).solve(PROBLEM).await.unwrap().usage.cost_usd;
        assert_eq!(cost.map(|usd| (usd * 1e6).round()), expected_micro_usd, "{name}");
    }
}
