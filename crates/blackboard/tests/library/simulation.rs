//! Simulates 1,000 seeded runs in virtual time. A fifth of the calls fail, and a third of the
//! runs enable the optional roles.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use blackboard::{
    EntryId, Event, Fault, FaultKind, FinishReason, Model, Reply, ReplyFormat, Request, Role,
    Status,
};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::fixtures::{PROBLEM, build_team, run_team};

/// Each invalid reply contains the marker `POISON`, in a form that a lenient parser would accept.
struct FlakyModel {
    random: Mutex<Rng>,
    calls: Arc<Mutex<u64>>,
}

fn generate_reply(request: &Request, random: &mut Rng, text: &str) -> Value {
    let id =
        random.choice(request.board.entries().skip(1).collect::<Vec<_>>()).map(|entry| entry.id);
    match (request.role, random.u8(..4), id) {
        (Role::Control, count, _) => {
            let names: Vec<_> = (0..count)
                .map(|_| random.choice(["logs", "db", "net", "critic", "nobody"]))
                .collect();
            json!({"activate": names, "why": text})
        }
        (Role::Specialist, 2.., _) if !request.disputed_entries.is_empty() => {
            json!({"stand": request.disputed_entries[0], "reason": text})
        }
        (Role::Specialist, 0, Some(id)) => json!({"revise": id, "content": text, "reason": text}),
        (Role::Specialist, 1, Some(id)) => json!({"retract": id, "reason": text}),
        (Role::Specialist, 2, Some(id)) if request.reply_format != ReplyFormat::Plain => {
            let link = random.choice(["rests_on", "contradicts", "answers"]).unwrap();
            json!({"add": format!("{text} {}", random.u32(..)), link: [id]})
        }
        (Role::Specialist, ..) => json!({"add": format!("{text} {}", random.u8(..6))}),
        (Role::Planner, ..) => json!({"questions": [format!("{text}?")]}),
        (Role::Resolver, ..) => json!({"question": text}),
        (Role::Cleaner, ..) => {
            json!({"repeats": [{"remove": random.u8(1..9), "keep": id.map_or(1, |id| id.0)}]})
        }
        (_, random_value, _) => {
            json!({"solved": random_value == 0 || text == "POISON", "solution": text, "objection": text})
        }
    }
}

impl Model for FlakyModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        *self.calls.lock().unwrap() += 1;
        let mut random = self.random.lock().unwrap().fork();
        tokio::time::sleep(Duration::from_millis(random.u64(..900))).await;
        let (valid_reply, marked_reply) = (
            generate_reply(request, &mut random, "Sound"),
            generate_reply(request, &mut random, "POISON").to_string(),
        );
        let build_error = |kind| Err(Fault::new(kind, "simulated"));
        match random.u8(..60) {
            0 => build_error(FaultKind::Busy { retry_after: Some(Duration::from_secs(20)) }),
            1 | 2 => build_error(FaultKind::Broken),
            3 => build_error(
                random
                    .choice([
                        FaultKind::Rejected,
                        FaultKind::Fatal,
                        FaultKind::Adapted,
                        FaultKind::Adapted,
                    ])
                    .unwrap(),
            ),
            4 => build_error(FaultKind::Overflow { needed: None, window: None }),
            5 => std::future::pending().await,
            6 => Ok(Reply { finish: FinishReason::CutOff, ..Reply::new(marked_reply) }),
            7 => Ok(Reply { finish: FinishReason::Refused, ..Reply::new(marked_reply) }),
            8 => Ok(Reply::new(&marked_reply[..random.usize(..marked_reply.len())])),
            9 => Ok(Reply::new(format!("<think>{marked_reply}</think>"))),
            10 => Ok(Reply::new(format!("{marked_reply} {valid_reply}"))),
            11 => Ok(Reply::new("")),
            _ => Ok(Reply::new(valid_reply.to_string())),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn runs_respect_limits_and_ignore_invalid_replies() {
    let mut status_counts = BTreeMap::new();
    for seed in 0..1000 {
        let calls = Arc::default();
        let model =
            FlakyModel { random: Mutex::new(Rng::with_seed(seed)), calls: Arc::clone(&calls) };
        let roles =
            [Role::Planner, Role::Resolver, Role::Cleaner].into_iter().filter(|_| seed % 3 == 0);
        let run_result =
            run_team(roles.fold(build_team(model), |team, role| team.with(role))).await;
        let outcome =
            run_result.result.as_ref().unwrap_or_else(|error| error.get_outcome().unwrap());
        *status_counts.entry(format!("{:?}", outcome.status)).or_insert(0) += 1;

        // At most 8 rounds, 10 turns per round, 2 requests per turn and 5 attempts per request.
        assert!(outcome.rounds <= 8 && outcome.usage.calls <= 8 * 10 * 2 * 5, "seed {seed}");
        assert_eq!(outcome.usage.calls, *calls.lock().unwrap(), "seed {seed}");
        assert_eq!(
            outcome.solution.as_deref(),
            outcome.is_solved().then_some("Sound"),
            "seed {seed}"
        );
        assert_eq!(
            outcome.error.as_ref().is_some_and(|error| !error.is_empty()),
            outcome.status == Status::Interrupted
        );

        // The board matches the ledger and has no duplicate or superseded entries.
        let (mut expected_ids, mut next_id) = (vec![EntryId::PROBLEM], 2);
        for record in run_result
            .records
            .iter()
            .filter(|record| !matches!(record.event, Event::Replied { .. }))
        {
            assert!(!format!("{record:?}").contains("POISON"), "seed {seed}: {record:?}");
            match &record.event {
                Event::Added { entry, .. }
                | Event::Revised { entry, .. }
                | Event::Asked { entry }
                | Event::Overruled { entry }
                | Event::Objected { entry } => {
                    assert_eq!(entry.id.0, next_id);
                    next_id += 1;
                    expected_ids.push(entry.id);
                }
                Event::Cleaned { id, .. } => expected_ids.retain(|other_id| other_id != id),
                _ => {}
            }
        }
        assert_eq!(outcome.board.entries().map(|entry| entry.id).collect::<Vec<_>>(), expected_ids);
        assert_eq!(outcome.board.problem(), PROBLEM);
        assert!(outcome.board.entries().filter(|entry| entry.is_from_critic()).count() <= 1);
        let mut seen_contents = HashSet::new();
        assert!(
            outcome
                .board
                .findings()
                .all(|entry| (seed % 3 == 0 || seen_contents.insert(&entry.content))
                    && entry.revises.is_none_or(|revised_id| !expected_ids.contains(&revised_id)))
        );
    }
    println!("{status_counts:?}");
    assert!(
        status_counts.len() == 3 && status_counts.values().all(|count| *count > 50),
        "{status_counts:?}"
    );
}
