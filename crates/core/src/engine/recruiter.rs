//! The recruiter role: generates the specialists for a problem in one model call.

use super::role_output::RoleOutput;
use super::round::Round;
use crate::config::role::Role;
use crate::config::roster::{Kind, Member, Roster};
use crate::protocol::event::Event;
use crate::protocol::host::{AbortReason, Host};
use crate::reply::schema::MAX_RECRUITS;
use crate::reply::{Fields, InvalidReply, parse_single_object};

/// The roster with its model specialists replaced. A generated specialist has only a name and a
/// capability.
struct GeneratedRoster(Roster);

pub(crate) async fn run_recruiter(
    round: &mut Round<'_>,
    host: &impl Host,
) -> Result<(), AbortReason> {
    if let Some((GeneratedRoster(roster), usage)) = super::call_optional_role(round, host).await? {
        round.record_event(Event::Formed { roster: roster.into(), usage });
    }
    Ok(())
}

impl RoleOutput for GeneratedRoster {
    const ROLE: Role = Role::Recruiter;

    fn parse(text: &str, _: &str, round: &Round<'_>) -> Result<Self, InvalidReply> {
        let parse_member = |fields: Fields| {
            Ok(Member::new(fields.get_text("name")?, fields.get_text("capability")?, Kind::Model))
        };
        let mut specialists: Vec<_> = parse_single_object(text, &["specialists"], |fields| {
            fields.get_object_list("specialists")?.into_iter().map(parse_member).collect()
        })?;
        let current_roster = &round.rules.roster;
        specialists.retain(|member| {
            ![Role::Control, Role::Critic]
                .iter()
                .chain(&Role::OPTIONAL)
                .any(|role| Roster::is_same_name(role.get_name(), &member.name))
        });
        specialists.truncate(MAX_RECRUITS);
        if specialists.is_empty() {
            return Err(InvalidReply::new("it names no specialist"));
        }
        let experts = current_roster.list_specialists().filter(|member| member.kind != Kind::Model);
        let retained = experts.chain(current_roster.find(Role::Critic.get_name())).cloned();
        Roster::new(specialists.into_iter().chain(retained)).map(Self).map_err(|_| {
            InvalidReply::new(
                "each specialist needs a short name of its own, and a line of capability",
            )
        })
    }
}
