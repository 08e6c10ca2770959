//! The planner role: splits the problem into open questions before the first selection.

use super::role_output::RoleOutput;
use super::round::Round;
use crate::config::role::Role;
use crate::protocol::event::Event;
use crate::protocol::host::{AbortReason, Host};
use crate::reply::schema::MAX_QUESTIONS;
use crate::reply::{InvalidReply, parse_single_object};

struct Plan(Vec<String>);

pub(crate) async fn run_planner(
    round: &mut Round<'_>,
    host: &impl Host,
) -> Result<(), AbortReason> {
    if round.number == 1
        && let Some((Plan(questions), usage)) = super::call_optional_role(round, host).await?
    {
        round.record_event(Event::Planned { usage });
        for question in questions {
            round.add_question(Role::Planner, question, Vec::new());
        }
    }
    Ok(())
}

impl RoleOutput for Plan {
    const ROLE: Role = Role::Planner;

    fn parse(text: &str, _: &str, _: &Round<'_>) -> Result<Self, InvalidReply> {
        let mut questions =
            parse_single_object(text, &["questions"], |fields| fields.get_text_list("questions"))?;
        questions.truncate(MAX_QUESTIONS);
        Ok(Self(questions))
    }
}
