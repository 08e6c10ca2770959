//! The resolver role: requests evidence to resolve a conflict, and calls each author once. The
//! dispute is recorded on the board, and there is no voting.

use super::role_output::RoleOutput;
use super::round::Round;
use super::turn::run_turns;
use crate::board::action::Action;
use crate::board::citation::Citation;
use crate::board::entry::{Entry, EntryId};
use crate::config::role::Role;
use crate::config::roster::Kind;
use crate::protocol::call::Stage;
use crate::protocol::event::Event;
use crate::protocol::host::{AbortReason, Host};
use crate::reply::{InvalidReply, parse_single_object};

struct Question(String);

/// An author's response to the resolver's question.
struct DisputeResponse(Action);

pub(crate) async fn resolve_conflicts(
    round: &mut Round<'_>,
    host: &impl Host,
) -> Result<(), AbortReason> {
    if !round.rules.roles.contains(&Role::Resolver) {
        return Ok(());
    }
    let disputed = round.get_board().list_unaddressed_conflict_entries();
    if !disputed.is_empty()
        && let Some((Question(question), usage)) = super::call_optional_role(round, host).await?
    {
        round.record_event(Event::Disputed { entries: disputed.clone(), usage });
        let authors = list_model_authors(round, &disputed);
        round.add_question(Role::Resolver, question, disputed);
        round.stage = Stage::Dispute;
        for turn in Box::pin(run_turns(authors, round, host)).await? {
            round.apply_turn(turn.map(|DisputeResponse(action)| action));
        }
        round.stage = Stage::Contribution;
        round.remove_stale_entries();
    }
    Ok(())
}

/// Lists the model specialists that wrote `disputed`. Experts are deterministic and are skipped.
fn list_model_authors<'run>(round: &Round<'run>, disputed: &[EntryId]) -> Vec<&'run str> {
    let entries = disputed.iter().filter_map(|id| round.get_board().get(*id));
    let models = round.rules.roster.list_specialists().filter(|member| member.kind == Kind::Model);
    let names = models.map(|member| member.name.as_str());
    names.filter(|name| entries.clone().any(|entry| entry.author == *name)).collect()
}

impl RoleOutput for Question {
    const ROLE: Role = Role::Resolver;

    fn parse(text: &str, _: &str, _: &Round<'_>) -> Result<Self, InvalidReply> {
        parse_single_object(text, &["question"], |fields| fields.get_text("question")).map(Self)
    }
}

impl RoleOutput for DisputeResponse {
    const ROLE: Role = Role::Specialist;

    fn parse(text: &str, actor: &str, round: &Round<'_>) -> Result<Self, InvalidReply> {
        let (id, mut action) =
            parse_single_object(text, &["stand", "revise", "retract"], |fields| {
                if !fields.has_value("stand")? {
                    let action = Action::from_fields(&fields)?;
                    return Ok((action.get_target_id(), action));
                }
                if fields.has_value("revise")? || fields.has_value("retract")? {
                    return Err(InvalidReply::new(
                        "it must give one of `revise`, `retract` and `stand`",
                    ));
                }
                let id = fields.get_id("stand")?;
                let mut evidence = fields.parse_evidence()?;
                evidence.rests_on.insert(0, id);
                let content = format!("I stand by entry {id}: {}", fields.get_text("reason")?);
                Ok((Some(id), Action::add(content).with(evidence)))
            })?;
        let board = round.get_board();
        if !id.is_some_and(|id| board.list_disputed_entries(actor).contains(&id)) {
            return Err(InvalidReply::new(
                "it must revise, retract or stand by your disputed entry",
            ));
        }
        action.check(actor, board, round.rules.mode)?;
        if let Action::Add { evidence, .. } | Action::Revise { evidence, .. } = &mut action {
            evidence.answers.extend(board.get_latest_dispute().map(|Entry { id, .. }| id));
        }
        Ok(Self(action))
    }

    fn get_citations_mut(&mut self) -> Vec<&mut Citation> {
        self.0.get_citations_mut()
    }
}
