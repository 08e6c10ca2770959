//! Typed access to a reply's fields.

use serde_json::{Map, Value};

use super::InvalidReply;
use crate::board::citation::Citation;
use crate::board::entry::EntryId;
use crate::board::evidence::{Confidence, Evidence};

/// The placeholder values that appear in the prompts' examples.
const PLACEHOLDERS: [&str; 5] = [
    "one sentence",
    "the best answer the board supports so far, citing entry ids",
    "the solution, assembled from the board, if solved",
    "what is missing or unsupported, if not solved",
    "",
];

/// Returns whether `text` is in `PLACEHOLDERS`, is only dots, or is a name in angle brackets.
pub(super) fn is_placeholder(text: &str) -> bool {
    let trimmed = text.trim().trim_end_matches(['.', '…']);
    let bracketed = trimmed.strip_prefix('<').and_then(|rest| rest.strip_suffix('>'));
    bracketed.is_some_and(|name| {
        name.chars().all(|character| character.is_ascii_lowercase() || " _".contains(character))
    }) || PLACEHOLDERS.iter().any(|placeholder| placeholder.eq_ignore_ascii_case(trimmed))
}

/// A reply object. Null and blank fields count as absent, because strict schemas require every
/// field.
pub(crate) struct Fields(pub Map<String, Value>);

impl Fields {
    pub fn get(&self, name: &str) -> Result<Option<&Value>, InvalidReply> {
        let is_blank = |value: &Value| {
            value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
        };
        let matches =
            self.0.iter().filter(|(key, value)| key.eq_ignore_ascii_case(name) && !is_blank(value));
        let mut values = matches.map(|(_, value)| value);
        let first = values.next();
        if values.any(|other| Some(other) != first) {
            return Err(InvalidReply::new(format!("it gives `{name}` twice")));
        }
        Ok(first)
    }

    /// Returns whether the field `name` has a value other than null, blank, `false` or 0.
    pub fn has_value(&self, name: &str) -> Result<bool, InvalidReply> {
        Ok(self.get(name)?.is_some_and(|value| *value != false && *value != 0))
    }

    /// Replaces each non-string, non-null value of the fields in `names` with its JSON text.
    pub fn stringify_values(&mut self, names: &[&str]) {
        for (key, value) in &mut self.0 {
            let is_named = names.iter().any(|name| key.eq_ignore_ascii_case(name));
            if is_named && !value.is_string() && !value.is_null() {
                *value = value.to_string().into();
            }
        }
    }

    pub fn get_text_list(&self, name: &str) -> Result<Vec<String>, InvalidReply> {
        let parse_text = |item: &Value| match item.as_str() {
            Some(text) if is_placeholder(text) => Err(InvalidReply::from_placeholder(name)),
            Some(text) => Ok(text.to_owned()),
            None => Err(InvalidReply::new(format!("`{name}` must be a list of strings"))),
        };
        self.get_list(name)?.iter().map(parse_text).collect()
    }

    pub fn get_object_list(&self, name: &str) -> Result<Vec<Self>, InvalidReply> {
        let objects = self.get_list(name)?.iter().map(|item| item.as_object().cloned().map(Self));
        let objects = objects.collect::<Option<_>>();
        objects.ok_or_else(|| InvalidReply::new(format!("`{name}` must be a list of objects")))
    }

    pub fn get_optional_text(&self, name: &str) -> Result<Option<String>, InvalidReply> {
        match self.get(name)? {
            None => Ok(None),
            Some(Value::String(text)) if is_placeholder(text) => {
                Err(InvalidReply::from_placeholder(name))
            }
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(Value::Number(number)) => Ok(Some(number.to_string())),
            Some(_) => Err(InvalidReply::new(format!("`{name}` must be a string"))),
        }
    }

    pub fn get_text(&self, name: &str) -> Result<String, InvalidReply> {
        self.get_optional_text(name)?
            .ok_or_else(|| InvalidReply::new(format!("`{name}` is missing or empty")))
    }

    pub fn get_id(&self, name: &str) -> Result<EntryId, InvalidReply> {
        let id = self.get(name)?.and_then(parse_entry_id);
        id.ok_or_else(|| {
            InvalidReply::new(format!("`{name}` must be the id of one entry, as a whole number"))
        })
    }

    pub fn get_id_list(&self, name: &str) -> Result<Vec<EntryId>, InvalidReply> {
        let ids = self.get_list(name)?.iter().map(parse_entry_id).collect::<Option<_>>();
        ids.ok_or_else(|| InvalidReply::new(format!("`{name}` must be a list of entry ids")))
    }

    /// Returns the items of the field `name`. A scalar counts as a list of one item.
    fn get_list(&self, name: &str) -> Result<&[Value], InvalidReply> {
        Ok(match self.get(name)? {
            Some(Value::Array(items)) => items,
            Some(item) => std::slice::from_ref(item),
            None => &[],
        })
    }

    /// Parses the evidence fields that a model may set, which exclude the scope and the check.
    pub fn parse_evidence(&self) -> Result<Evidence, InvalidReply> {
        let finding = self.get("finding")?.cloned();
        if finding.as_ref().and_then(Value::as_str).is_some_and(is_placeholder) {
            return Err(InvalidReply::from_placeholder("finding"));
        }
        let confidence = self.get("confidence")?.map(|value| {
            let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
            let confidence = number.and_then(|number| Confidence::new(number).ok());
            confidence.ok_or_else(|| InvalidReply::new("`confidence` must be a number from 0 to 1"))
        });
        let parse_citation = |value: &Value| {
            let fields = Self(value.as_object()?.clone());
            let line = fields.get("line").ok()?.and_then(Value::as_u64);
            Some(Citation::new(
                fields.get_text("source").ok()?,
                line,
                fields.get_text("quote").ok()?,
            ))
        };
        let citations = self.get_list("cites")?.iter().map(parse_citation).collect::<Option<_>>();
        Ok(Evidence {
            cites: citations.ok_or_else(|| {
                InvalidReply::new("each of `cites` must have a `source` and a `quote`")
            })?,
            finding,
            method: self.get_optional_text("method")?,
            confidence: confidence.transpose()?,
            critical: self.get("critical")?.is_some_and(|value| *value == true),
            metadata: self.get("metadata")?.and_then(Value::as_object).cloned().unwrap_or_default(),
            rests_on: self.get_id_list("rests_on")?,
            contradicts: self.get_id_list("contradicts")?,
            // If the prompt has no question, a model may use `answers` for arbitrary content.
            answers: self.get_id_list("answers").unwrap_or_default(),
            ..Evidence::default()
        })
    }

    pub fn get_bool(&self, name: &str) -> Result<bool, InvalidReply> {
        let flag = self.get(name)?.and_then(|value| match value {
            Value::String(text) => text.trim().to_ascii_lowercase().parse().ok(),
            value => value.as_bool(),
        });
        flag.ok_or_else(|| InvalidReply::new(format!("`{name}` must be true or false")))
    }
}

fn parse_entry_id(value: &Value) -> Option<EntryId> {
    let digits = match value {
        Value::String(text) => text.trim().trim_start_matches('#').to_owned(),
        value => value.as_f64()?.to_string(),
    };
    digits.parse().ok().map(EntryId)
}
