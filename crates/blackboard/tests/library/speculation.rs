//! Tests speculative calls, which start while the control unit's call is in flight.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use blackboard::{Event, Fault, FaultKind, Model, Outcome, Reply, Request, Role, Usage};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::fixtures::{PROBLEM, build_team, run_team};
use crate::stored::{FakeModel, StoreFixture};

/// A model whose reply and latency depend only on its seed and the request.
struct SeededModel(u64);

impl Model for SeededModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        let mut hasher = DefaultHasher::new();
        (self.0, &request.call_id, &request.prompt).hash(&mut hasher);
        let mut random = fastrand::Rng::with_seed(hasher.finish());
        sleep(Duration::from_millis(random.u64(0..4) * 100)).await;
        let names: Vec<_> = ["logs", "db", "net", "dns", "critic"]
            .into_iter()
            .filter(|_| random.u8(..3) == 0)
            .collect();
        let text = match (request.role, random.u8(..10)) {
            (Role::Specialist, 0) => return Err(Fault::new(FaultKind::Rejected, "no")),
            (_, 1) => json!("Unreadable."),
            (Role::Control, _) => json!({"activate": names, "why": "By chance."}),
            (Role::Critic, random_value) => {
                json!({"solved": random_value > 6, "solution": "So.", "objection": "Why?"})
            }
            (_, 2) => json!({"retract": random.u8(2..6), "reason": "Wrong."}),
            _ => json!({"add": format!("Fact {}.", random.u8(..20))}),
        };
        let usage = Usage { input_tokens: 500, output_tokens: 20, ..Usage::default() };
        Ok(Reply { usage, ..Reply::new(text.to_string()) })
    }
}

fn strip_run_metadata(mut outcome: Outcome) -> Outcome {
    outcome.run.0 = Default::default();
    outcome.usage = Default::default();
    outcome.warnings = Default::default();
    outcome
}

#[tokio::test(start_paused = true)]
async fn speculation_changes_only_latency_and_cost_and_reports_waste() {
    let (mut durations, mut wasted_tokens) = ([Duration::ZERO; 2], 0);
    for seed in 0..200 {
        let team = build_team(SeededModel(seed)).specialist("dns", "knows names");
        let start = Instant::now();
        let baseline = team.solve(PROBLEM).await.unwrap();
        let baseline_end = Instant::now();
        let run_result = run_team(team.speculate(true)).await;
        durations = [durations[0] + (baseline_end - start), durations[1] + baseline_end.elapsed()];

        let (usage, mut recorded) = (run_result.get_outcome().usage, Usage::NOTHING);
        let before_end =
            run_result.records.iter().filter(|record| !matches!(record.event, Event::Ended { .. }));
        before_end.for_each(|record| record.event.accumulate_usage(&mut recorded));
        assert_eq!(
            (usage.tokens() - usage.wasted_tokens, recorded),
            (baseline.usage.tokens(), usage),
            "{seed}"
        );
        assert!(usage.calls <= baseline.usage.calls + 4 * u64::from(baseline.rounds));
        assert_eq!(
            strip_run_metadata(run_result.result.unwrap()),
            strip_run_metadata(baseline),
            "{seed}"
        );
        wasted_tokens += usage.wasted_tokens;
    }
    // The durations are in virtual time.
    assert!(wasted_tokens > 0 && durations[1] < durations[0].mul_f64(0.85), "{durations:?}");
}

#[tokio::test(start_paused = true)]
async fn speculation_respects_budget_and_is_disabled_when_low() {
    for (seed, limit) in (0..100).zip([5000, 21_000, 30_000].into_iter().cycle()) {
        let usage = build_team(SeededModel(seed))
            .speculate(true)
            .max_tokens(limit)
            .solve(PROBLEM)
            .await
            .unwrap()
            .usage;
        assert!(usage.tokens() <= limit && usage.wasted_tokens <= limit / 2);
        assert!(limit > 5000 || usage.wasted_tokens == 0);
    }
}

#[tokio::test]
async fn speculative_call_runs_no_tool_and_run_replays_and_resumes() {
    let (fixture, model) = (StoreFixture::new().await, FakeModel::default());
    let team =
        fixture.build_team(&model).tool_for("db", model.build_restart_tool()).speculate(true);
    let original = team.solve(PROBLEM).await.unwrap();
    // In round 2, `db` is called speculatively and requests `restart`, but is not selected.
    assert!(model.get_call_ids().iter().any(|call_id| call_id.actor == "db" && call_id.round == 2));
    assert_eq!(*model.restart_count.lock().unwrap(), 1);
    let ledger = fixture.store.ledger("last").await.unwrap();
    assert_eq!(ledger.replay().await.unwrap(), original);
    for record_count in (2..ledger.get_records().len() - 6).rev() {
        fixture.truncate_records(record_count);
        let resumed = team.resume("last").outcome().await.unwrap();
        assert_eq!(fixture.store.ledger("last").await.unwrap().replay().await.unwrap(), resumed);
        assert_eq!(strip_run_metadata(resumed), strip_run_metadata(original.clone()));
    }
}
