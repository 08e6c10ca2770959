//! Executes the single round of witness mode: routing, expert turns, locking and arbitration.

use super::grounding::find_evidence_objection;
use super::round::Round;
use super::turn::run_turns;
use crate::arbitrator::Arbitrator;
use crate::protocol::event::Event;
use crate::protocol::host::{AbortReason, Host};

pub(crate) async fn run_round(round: &mut Round<'_>, host: &impl Host) -> Result<(), AbortReason> {
    let names = round.rules.roster.list_specialists().map(|member| member.name.as_str());
    let selected = names.filter(|name| !round.rules.passed_over.iter().any(|other| other == name));
    let stages = round.rules.split_into_stages(selected.collect());
    round.record_event(Event::Routed {
        experts: stages.concat().into_iter().map(str::to_owned).collect(),
    });
    for experts in stages {
        for turn in run_turns(experts, round, host).await? {
            round.apply_turn(turn);
        }
    }
    round.record_event(Event::Locked);
    run_arbitrator(round);
    Ok(())
}

fn run_arbitrator(round: &mut Round<'_>) {
    let arbitrator = Arbitrator::new(round.get_board()).min_confidence(round.rules.min_confidence);
    let synthesis = arbitrator.synthesize_answer();
    let budget_objection =
        round.get_state().out_of_budget.as_ref().map(|_| "Not every expert was heard.".to_owned());
    let citation_objection =
        synthesis.answers.first().filter(|_| round.rules.requires_citations()).and_then(|answer| {
            find_evidence_objection(&answer.text, &answer.entries, round.get_board(), round.rules)
        });
    let schema_and_answer = round.rules.shape.as_ref().zip(synthesis.answers.first());
    let schema_error =
        schema_and_answer.and_then(|(schema, answer)| schema.parse_solution(&answer.text).err());
    let schema_objection = schema_error.map(|error| format!("The answer {error}"));
    let objection = match synthesis.objection {
        Some(objection) if synthesis.answers.is_empty() => Some(
            [objection].into_iter().chain(round.list_abstentions()).collect::<Vec<_>>().join(" "),
        ),
        objection => objection
            .or(budget_objection)
            .or(round.find_incomplete_check())
            .or(citation_objection)
            .or(schema_objection),
    };
    let answer = <[_; 1]>::try_from(synthesis.answers).ok().map(|[answer]| answer.text);
    round.record_event(Event::Arbitrated { answer, objection });
}
