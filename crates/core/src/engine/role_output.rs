//! Parses and validates the reply of each role.

use super::round::Round;
use crate::board::action::Action;
use crate::board::citation::Citation;
use crate::config::reply_format::ReplyFormat;
use crate::config::role::Role;
use crate::protocol::decision::{Selection, Verdict};
use crate::reply::InvalidReply;

/// The parsed and validated output of a role.
pub(crate) trait RoleOutput: Sized + Send {
    const ROLE: Role;

    fn parse(text: &str, actor: &str, round: &Round<'_>) -> Result<Self, InvalidReply>;

    /// Returns the citations that must be verified before the output is accepted.
    fn get_citations_mut(&mut self) -> Vec<&mut Citation> {
        Vec::new()
    }

    /// Converts an expert's action. Returns `None` for every role except the specialist.
    fn from_expert(_: Action) -> Option<Self> {
        None
    }
}

impl RoleOutput for Selection {
    const ROLE: Role = Role::Control;

    fn parse(text: &str, _: &str, round: &Round<'_>) -> Result<Self, InvalidReply> {
        Self::parse_reply(text, &round.rules.roster)
    }
}

impl RoleOutput for Action {
    const ROLE: Role = Role::Specialist;

    fn parse(text: &str, actor: &str, round: &Round<'_>) -> Result<Self, InvalidReply> {
        let action = Self::parse_reply(text)?;
        action.check(actor, round.get_board(), round.rules.mode)?;
        let context = round.rules.desks.get(actor);
        match &action {
            Self::AddAll { .. } if !context.is_some_and(|context| context.can_add_several) => {
                Err(InvalidReply::new("it must add only one entry"))
            }
            Self::Add { evidence, .. }
                if round.rules.form == ReplyFormat::Witness
                    && (evidence.finding.is_none() || evidence.confidence.is_none()) =>
            {
                Err(InvalidReply::new("it must give a `finding` and a `confidence`"))
            }
            Self::Add { evidence, .. } if round.rules.form == ReplyFormat::Witness => {
                let finding = evidence.format_finding().unwrap_or_default();
                match round.rules.shape.as_ref().map(|schema| schema.parse_solution(&finding)) {
                    Some(Err(error)) => Err(InvalidReply::new(format!("`finding` {error}"))),
                    _ => Ok(action),
                }
            }
            _ => Ok(action),
        }
    }

    fn get_citations_mut(&mut self) -> Vec<&mut Citation> {
        self.list_written_mut().into_iter().flat_map(|(_, evidence)| &mut evidence.cites).collect()
    }

    fn from_expert(action: Action) -> Option<Self> {
        Some(action)
    }
}

impl RoleOutput for Verdict {
    const ROLE: Role = Role::Critic;

    fn parse(text: &str, _: &str, round: &Round<'_>) -> Result<Self, InvalidReply> {
        let mut verdict = Self::parse_with_schema(text, round.rules.shape.as_ref())?;
        if let Self::Open { question, .. } = &mut verdict {
            question.take_if(|_| !round.rules.can_ask_user(round.get_board()));
        }
        Ok(verdict)
    }
}
