//! Parses model replies into strict types, and rejects ambiguous or invalid replies.

pub(crate) mod extract;
pub(crate) mod fields;
pub(crate) mod schema;
pub(crate) mod validation;

use serde_json::Value;

pub(crate) use self::fields::Fields;
use self::fields::is_placeholder;
use crate::board::action::{Action, NewEntry};
use crate::board::author::CRITIC;
use crate::config::roster::Roster;
use crate::config::solution_schema::SolutionSchema;
use crate::protocol::decision::{Selection, Verdict};
use crate::protocol::tool::ToolCall;

/// The maximum number of members selected per round, including the critic.
pub const MAX_SELECTED: usize = 3;

/// The maximum number of entries in `also`.
pub(crate) const MAX_FURTHER_ENTRIES: usize = 7;

/// A reply validation error. The message is sent to the model and never quotes the reply.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidReply(pub String);

impl InvalidReply {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    fn from_placeholder(field: &str) -> Self {
        Self(format!("`{field}` holds the prompt's placeholder instead of an answer"))
    }
}

/// Parses the single object in `text` that has one of `fields`. Equal duplicates are accepted.
pub(crate) fn parse_single_object<T: PartialEq>(
    text: &str,
    fields: &[&str],
    parse: impl Fn(Fields) -> Result<T, InvalidReply>,
) -> Result<T, InvalidReply> {
    let objects = extract::extract_objects(text, fields)?;
    // A model may echo the prompt's template before its answer.
    let is_template = |object: &&serde_json::Map<String, Value>| {
        let values = object
            .values()
            .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        values.filter_map(Value::as_str).any(|text| !text.is_empty() && is_placeholder(text))
            && parse(Fields((*object).clone())).is_err()
    };
    let template_count =
        objects.iter().take(objects.len().saturating_sub(1)).take_while(is_template).count();
    let mut answers = objects.into_iter().skip(template_count).map(|object| parse(Fields(object)));
    let missing_object_error =
        || InvalidReply::new("it holds no JSON object of the form asked for");
    let first = answers.next().ok_or_else(missing_object_error)??;
    if answers.any(|other| other.as_ref() != Ok(&first)) {
        return Err(InvalidReply::new("it holds more than one answer"));
    }
    Ok(first)
}

impl Selection {
    /// Parses the control unit's reply.
    pub fn parse_reply(text: &str, roster: &Roster) -> Result<Self, InvalidReply> {
        parse_single_object(text, &["activate"], |fields| {
            let type_error = || InvalidReply::new("`activate` must be a list of names");
            let names = match fields.get("activate")? {
                Some(Value::Array(names)) => names,
                Some(name) => std::slice::from_ref(name),
                None => return Err(type_error()),
            };
            let reason = fields.get_optional_text("why")?.unwrap_or_default();
            let mut selection = Self { why: reason, ..Self::default() };
            for name in names {
                let name = name.as_str().ok_or_else(type_error)?;
                if is_placeholder(name) && !name.trim().is_empty() {
                    return Err(InvalidReply::from_placeholder("activate"));
                }
                match roster.find(name) {
                    Some(member) if selection.can_activate(&member.name) => {
                        selection.activate.push(member.name.clone());
                    }
                    _ => selection.dropped.push(name.to_owned()),
                }
            }
            Ok(selection)
        })
    }

    pub(crate) fn from_roster(roster: &Roster) -> Self {
        let activate = roster.get_members().iter().map(|member| member.name.clone()).collect();
        Self { activate, why: "There is no control unit.".into(), ..Self::default() }
    }

    fn can_activate(&self, name: &String) -> bool {
        self.activate.len() < MAX_SELECTED && !self.activate.contains(name)
    }

    pub(crate) fn get_specialists(&self) -> Vec<&str> {
        self.activate.iter().map(String::as_str).filter(|name| *name != CRITIC).collect()
    }

    pub(crate) fn has_critic(&self) -> bool {
        self.activate.iter().any(|name| name == CRITIC)
    }
}

impl Action {
    /// Parses a specialist's reply. `Action::validate` applies the board-dependent checks.
    pub fn parse_reply(text: &str) -> Result<Self, InvalidReply> {
        parse_single_object(text, &["add", "revise", "retract"], |fields| {
            Self::from_fields(&fields)
        })
    }

    /// Parses the entry in `add`, and those in `also`.
    fn from_added_fields(fields: &Fields) -> Result<Self, InvalidReply> {
        let parse_entry = |fields: &Fields| {
            Ok(NewEntry { content: fields.get_text("add")?, evidence: fields.parse_evidence()? })
        };
        let (first, others) = (parse_entry(fields)?, fields.get_object_list("also")?);
        match others.len() {
            0 => Ok(Self::add(first.content).with(first.evidence)),
            1..=MAX_FURTHER_ENTRIES => {
                let entries = [Ok(first)].into_iter().chain(others.iter().map(parse_entry));
                Ok(Self::AddAll { entries: entries.collect::<Result<_, _>>()? })
            }
            _ => Err(InvalidReply(format!("`also` has over {MAX_FURTHER_ENTRIES} entries"))),
        }
    }

    pub(crate) fn from_fields(fields: &Fields) -> Result<Self, InvalidReply> {
        Ok(
            match (
                fields.has_value("add")?,
                fields.has_value("revise")?,
                fields.has_value("retract")?,
            ) {
                (true, false, false) => Self::from_added_fields(fields)?,
                (false, true, false) => Self::revise(
                    fields.get_id("revise")?,
                    fields.get_text("content")?,
                    fields.get_text("reason")?,
                )
                .with(fields.parse_evidence()?),
                (false, false, true) => {
                    Self::retract(fields.get_id("retract")?, fields.get_text("reason")?)
                }
                _ => {
                    let message = "it must give exactly one of `add`, `revise` and `retract`";
                    return Err(InvalidReply::new(message));
                }
            },
        )
    }
}

impl ToolCall {
    /// Parses a tool call that a model wrote as text. Small models often write `name` for `tool`.
    pub(crate) fn parse(text: &str) -> Result<Self, InvalidReply> {
        parse_single_object(text, &["tool", "arguments"], |fields| {
            let arguments = fields
                .get("arguments")?
                .cloned()
                .unwrap_or_else(|| Value::Object(Default::default()));
            let name = fields.get_text("tool").or_else(|_| fields.get_text("name"))?;
            Ok(Self { id: String::new(), name, arguments })
        })
    }
}

/// Returns whether `text` spells out a missing value.
fn is_null(text: &str) -> bool {
    ["null", "n/a"].iter().any(|blank| blank.eq_ignore_ascii_case(text.trim()))
}

impl Verdict {
    /// Parses the critic's reply.
    pub fn parse_reply(text: &str) -> Result<Self, InvalidReply> {
        Self::parse_with_schema(text, None)
    }

    /// With a `schema`, `solution` and `best_candidate` may be any JSON, and are stored as text.
    pub(crate) fn parse_with_schema(
        text: &str,
        schema: Option<&SolutionSchema>,
    ) -> Result<Self, InvalidReply> {
        parse_single_object(text, &["solved"], |mut fields| {
            if schema.is_some() {
                fields.stringify_values(&["solution", "best_candidate"]);
            }
            let is_solved = fields.get_bool("solved")?;
            let best_candidate = fields.get_optional_text("best_candidate")?;
            if !is_solved {
                let question = fields.get_optional_text("ask_user")?.filter(|text| !is_null(text));
                let objection =
                    fields.get_text("objection").or_else(|error| question.clone().ok_or(error))?;
                return Ok(Self::Open { objection, best_candidate, question });
            }
            let solution = fields.get_text("solution")?;
            if is_null(&solution) {
                return Err(InvalidReply::new("`solution` is missing or empty"));
            }
            if let Some(Err(error)) = schema.map(|schema| schema.parse_solution(&solution)) {
                return Err(InvalidReply::new(format!("`solution` {error}")));
            }
            Ok(Self::Solved { solution, best_candidate, entries: fields.get_id_list("entries")? })
        })
    }
}
