//! The JSON schemas of the replies.

use serde_json::{Map, Value, json};

use super::{MAX_FURTHER_ENTRIES, MAX_SELECTED};
use crate::board::entry::EntryId;
use crate::config::reply_format::ReplyFormat;
use crate::config::role::Role;
use crate::protocol::call::Request;

type Properties = Vec<(&'static str, Value)>;

impl Request {
    /// Builds the JSON schema of a valid reply, restricted to existing member names and entry ids.
    pub fn schema(&self) -> Value {
        let text = || json!({"type": "string", "minLength": 1});
        self.build_schema_with(build_object_schema([("source", text()), ("quote", text())]))
    }

    /// Builds the reply schema with `citation_schema` as the schema of each item of `cites`.
    pub fn build_schema_with(&self, citation_schema: Value) -> Value {
        let text = || json!({"type": "string", "minLength": 1});
        let id = |ids: &[EntryId]| json!({"type": "integer", "enum": ids});
        let list = |item: Value, max_items: usize| {
            json!({"type": "array", "items": item,
                "maxItems": max_items})
        };
        let links = |ids: &[EntryId]| match ids.len() {
            0 => list(json!({"type": "integer"}), 0),
            count => list(id(ids), count),
        };
        let entries = self.board.entries().skip(1).filter(|entry| !entry.question);
        let ids: Vec<_> = entries.map(|entry| entry.id).collect();
        let solution_schema = self
            .solution_schema
            .as_ref()
            .map(|schema| to_nested_schema(schema.get_schema(), json!({})));
        match self.role {
            Role::Control => {
                let activate = json!({
                    "type": "array", "items": self.build_name_schema(), "minItems": 1,
                        "maxItems": MAX_SELECTED,
                });
                build_object_schema([("activate", activate), ("why", text())])
            }
            Role::Specialist => {
                let confidence = json!({"type": "number", "minimum": 0, "maximum": 1});
                let finding = solution_schema.unwrap_or_else(text);
                let cites = list(citation_schema, 4);
                let also = self.build_also_property(text(), &cites, &confidence, list);
                let evidence = self.build_evidence_properties(
                    [text(), finding],
                    confidence,
                    &ids,
                    links,
                    cites,
                );
                let with_evidence =
                    |fields: Properties| build_object_schema([fields, evidence.clone()].concat());
                let (default_action, ids) = match &self.disputed_entries[..] {
                    [] => (vec![("add", text())], &ids[..]),
                    disputed => (vec![("stand", id(disputed)), ("reason", text())], disputed),
                };
                let revise = vec![("revise", id(ids)), ("content", text()), ("reason", text())];
                let retract = build_object_schema([("retract", id(ids)), ("reason", text())]);
                let changes = [with_evidence(revise), retract];
                let tools = self
                    .specialist_context
                    .iter()
                    .filter(|_| self.can_call_tools)
                    .flat_map(|context| &context.tools);
                let calls = tools.map(|tool| {
                    build_object_schema([
                        ("tool", json!({"const": tool.name})),
                        (
                            "arguments",
                            to_nested_schema(&tool.parameters, json!({"type": "object"})),
                        ),
                    ])
                });
                let alternatives: Vec<_> =
                    changes.into_iter().filter(|_| !ids.is_empty()).chain(calls).collect();
                let default_action =
                    build_object_schema(default_action.into_iter().chain(evidence).chain(also));
                if alternatives.is_empty() {
                    default_action
                } else {
                    json!({"anyOf": ([vec![default_action], alternatives].concat())})
                }
            }
            Role::Critic => {
                let solution =
                    solution_schema.map(|schema| json!({"anyOf": [schema, {"type": "null"}]}));
                self.build_verdict_schema(links(&ids), solution)
            }
            _ => self.build_optional_role_schema(text(), id(&ids), list),
        }
    }

    /// Builds a looser schema for hosted providers' strict modes: one object in which every field
    /// is required and unused fields are null. A typed answer is encoded as a JSON string.
    pub fn build_flat_schema(&self) -> Value {
        let text = || json!({"type": "string"});
        let nullable = |kind: &str| json!({"type": [kind, "null"]});
        let list = |item: Value, _| json!({"type": "array", "items": item});
        let links = |_: &[EntryId]| list(json!({"type": "integer"}), 0);
        let actions = match (self.role, self.reply_format) {
            (Role::Control, _) => {
                return build_object_schema([
                    ("activate", list(self.build_name_schema(), 0)),
                    ("why", text()),
                ]);
            }
            (Role::Critic, _) => return self.build_verdict_schema(links(&[]), None),
            (Role::Specialist, ReplyFormat::Witness) => vec![("add", text())],
            (Role::Specialist, _) => vec![
                match self.disputed_entries.is_empty() {
                    true => ("add", nullable("string")),
                    false => ("stand", nullable("integer")),
                },
                ("revise", nullable("integer")),
                ("retract", nullable("integer")),
                ("content", nullable("string")),
                ("reason", nullable("string")),
            ],
            _ => return self.build_optional_role_schema(text(), json!({"type": "integer"}), list),
        };
        let citations_schema =
            list(build_object_schema([("source", text()), ("quote", text())]), 0);
        let also = self.build_also_property(text(), &citations_schema, &nullable("number"), list);
        let evidence = self.build_evidence_properties(
            [text(), text()],
            nullable("number"),
            &[],
            links,
            citations_schema,
        );
        build_object_schema(actions.into_iter().chain(evidence).chain(also))
    }

    fn build_also_property(
        &self,
        text: Value,
        cites: &Value,
        confidence: &Value,
        list: impl Fn(Value, usize) -> Value,
    ) -> Option<(&'static str, Value)> {
        let context = self.specialist_context.as_ref()?;
        (context.can_add_several && self.disputed_entries.is_empty()).then(|| {
            let fields =
                [("add", text), ("cites", cites.clone()), ("confidence", confidence.clone())];
            ("also", list(build_object_schema(fields), MAX_FURTHER_ENTRIES))
        })
    }

    fn build_evidence_properties(
        &self,
        [method, finding]: [Value; 2],
        confidence: Value,
        ids: &[EntryId],
        links: impl Fn(&[EntryId]) -> Value,
        citations_schema: Value,
    ) -> Properties {
        let confidence = ("confidence", confidence);
        let open_ids = self.board.list_open_questions();
        let fields = match self.reply_format {
            ReplyFormat::Plain => Vec::new(),
            ReplyFormat::Witness => vec![("method", method), ("finding", finding), confidence],
            _ => vec![confidence, ("rests_on", links(ids)), ("contradicts", links(ids))],
        };
        let answers = (!open_ids.is_empty()).then(|| ("answers", links(&open_ids)));
        let citations_schema =
            self.specialist_context.is_some().then_some(("cites", citations_schema));
        citations_schema.into_iter().chain(fields).chain(answers).collect()
    }

    fn build_verdict_schema(&self, links: Value, solution: Option<Value>) -> Value {
        let text = || json!({"type": "string"});
        let fields = [
            ("solved", json!({"type": "boolean"})),
            ("best_candidate", text()),
            ("solution", solution.unwrap_or_else(text)),
            ("objection", text()),
        ];
        let entries = (self.reply_format != ReplyFormat::Plain).then_some(("entries", links));
        let question = self.can_ask_user.then(|| ("ask_user", json!({"type": ["string", "null"]})));
        build_object_schema(fields.into_iter().chain(entries).chain(question))
    }

    fn build_optional_role_schema(
        &self,
        text: Value,
        id: Value,
        list: impl Fn(Value, usize) -> Value,
    ) -> Value {
        build_object_schema([match self.role {
            Role::Recruiter => {
                let member = build_object_schema([("name", text.clone()), ("capability", text)]);
                ("specialists", list(member, MAX_RECRUITS))
            }
            Role::Planner => ("questions", list(text, MAX_QUESTIONS)),
            Role::Cleaner => {
                let pair = build_object_schema([("remove", id.clone()), ("keep", id)]);
                ("repeats", list(pair, self.board.findings().count()))
            }
            _ => ("question", text),
        }])
    }

    fn build_name_schema(&self) -> Value {
        let names: Vec<_> = self.roster.get_members().iter().map(|member| &member.name).collect();
        json!({"type": "string", "enum": names})
    }
}

/// Builds the schema of an object with exactly `fields`, in order.
pub fn build_object_schema<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<_, _> =
        fields.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect();
    let required: Vec<_> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required,
        "additionalProperties": false})
}

/// Returns `schema`, or `fallback` if `schema` has a `$ref`, which would not resolve when nested.
fn to_nested_schema(schema: &Value, fallback: Value) -> Value {
    if schema.to_string().contains("$ref") { fallback } else { schema.clone() }
}

/// The maximum number of questions from the planner.
pub(crate) const MAX_QUESTIONS: usize = 5;

/// The maximum number of specialists from the recruiter.
pub(crate) const MAX_RECRUITS: usize = 5;
