//! The data of a run's page: the answer, the state of the board, and the records of its rounds.

use blackboard::{
    BadInput, Event, Ledger, Mode, Outcome, Record, ResumeRequirement, Usage, UserCommand,
};
use serde_json::{Value, json};

use super::{AnswerView, format_count, redact_urls, reword_error};

const MAX_SPENDING_POINT_COUNT: usize = 200;

/// Builds the view of `ledger` without its rounds.
pub(crate) fn build_summary_view(ledger: &Ledger, outcome: &Outcome) -> Value {
    let summary = ledger.get_summary();
    json!({
        "run": summary.run,
        "models": ledger.list_model_names(),
        "started": json!(summary)["started"],
        "problem": ledger.get_problem(),
        "parent": ledger.get_parent_run(),
        "follows": outcome.follows,
        "head": ledger.get_head_hash(),
        "answer": AnswerView::new(outcome).for_sharing(),
    })
}

/// Builds the view of `ledger` after `round`, or as it is now. It includes the records that follow
/// the first `known_count`.
pub(crate) fn build_run_view(
    ledger: &Ledger,
    round: Option<u32>,
    known_count: usize,
) -> Result<Value, BadInput> {
    let latest = ledger.build_outcome();
    let earlier = round.map(|round| ledger.build_outcome_after(round)).transpose()?;
    let outcome = earlier.as_ref().unwrap_or(&latest);
    let describe_command = |command| match command {
        UserCommand::Hint(hint) => hint,
        UserCommand::Retract(id) => format!("retract #{id}"),
    };
    let undermined = outcome.board.entries().filter(|entry| entry.undermined).map(|entry| entry.id);
    let details = json!({
        "status": latest.status,
        "rounds": latest.rounds,
        "can_resume": latest.get_resume_requirement() == Some(ResumeRequirement::Nothing),
        "accepts_hints": ledger.accepts_commands(),
        "is_witness": ledger.get_rules().mode == Mode::Witness,
        "waiting": ledger.list_pending_commands().into_iter().map(describe_command).collect::<Value>(),
        "outcome": {
            "status": outcome.status,
            "solution": outcome.is_solved(),
            "entries": outcome.entries,
            "score": outcome.score,
            "conflicts": outcome.conflicts,
            "open_questions": outcome.open_questions,
            "board": {
                "undermined": undermined.collect::<Vec<_>>(),
                "cited": outcome.cited().iter().map(|entry| entry.id).collect::<Vec<_>>(),
            },
        },
        "spending": build_spending(ledger.get_records(), &latest.usage),
        "records": ledger.get_records().iter().skip(known_count).map(reduce_record).collect::<Value>(),
    });
    let fields = [build_summary_view(ledger, outcome), details].into_iter();
    Ok(fields.flat_map(|mut part| part.as_object_mut().map_or_default(std::mem::take)).collect())
}

/// Returns the running totals of `records`, which end at `total`.
fn build_spending(records: &[Record], total: &Usage) -> Value {
    let (mut usage, mut points) = (Usage::NOTHING, Vec::new());
    for record in records {
        let previous = usage;
        record.event.accumulate_usage(&mut usage);
        let is_start = matches!(record.event, Event::Started { .. } | Event::Forked { .. });
        if is_start {
            points.clear();
        }
        if is_start || usage != previous {
            let time =
                record.at.duration_since(records[0].at).map_or(0, |age| age.as_millis() as u64);
            points.push(json!({"time": time, "tokens": usage.tokens(), "usd": usage.cost_usd}));
        }
    }
    let last = points.pop();
    let stride = points.len().div_ceil(MAX_SPENDING_POINT_COUNT).max(1);
    json!({"calls": format_count(total.calls, "call"), "points": points.into_iter().step_by(stride).chain(last).collect::<Value>()})
}

/// Keeps what the page shows of `record`. The configuration has paths and server addresses, and a
/// tool's result has data that no entry cites.
fn reduce_record(record: &Record) -> Value {
    let mut json = json!(record);
    let Some(fields) = json.as_object_mut() else { return json };
    for name in
        ["setup", "rules", "problem", "reply", "request", "action", "quotes", "miss", "usage"]
    {
        fields.remove(name);
    }
    if let Some(entry) = json.get_mut("entry").and_then(Value::as_object_mut) {
        entry.remove("metadata");
    }
    let reword = |error: &str| json!(reword_error(&redact_urls(error)));
    match &record.event {
        Event::Used { result, .. } => json["result"] = json!({"is_error": result.is_error}),
        Event::Faulted { fault, .. } => json["fault"] = json!({"message": reword(&fault.message)}),
        Event::Failed { reason, .. } => json["reason"] = json!(redact_urls(reason)),
        Event::Noticed { notice } => json["notice"] = json!(redact_urls(notice)),
        Event::Deferred { error } | Event::Ended { error: Some(error), .. } => {
            json["error"] = reword(error)
        }
        _ => {}
    }
    json
}
