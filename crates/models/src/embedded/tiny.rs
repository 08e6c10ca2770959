//! Prevents a tiny model from solving a run: unconstrained, it reports any board as solved.

use blackboard_core::{ReplyFormat, Request, Role, build_object_schema};
use serde_json::{Value, json};

/// A model with fewer parameters than this is tiny.
pub(super) const MIN_PARAMETER_COUNT: usize = 500_000_000;

const OBJECTION: &str = "This model is too small to judge a solution. Name a larger one, as in \
    --model anthropic/NAME or --model ollama/NAME, or run `blackboard diagnose`, which needs none.";

/// Restricts `schema` so that a critic can only object and a witness reports a confidence of 0.
pub(super) fn restrict_schema(request: &Request, schema: Value) -> Value {
    let build_const = |value: Value| json!({"const": value});
    match (request.role, request.reply_format) {
        (Role::Critic, _) => build_object_schema([
            ("solved", build_const(json!(false))),
            ("best_candidate", build_const(Value::Null)),
            ("objection", build_const(json!(OBJECTION))),
        ]),
        (Role::Specialist, ReplyFormat::Witness) => {
            let text = json!({"type": "string", "minLength": 1, "maxLength": 400});
            let confidence = build_const(json!(0));
            build_object_schema([
                ("add", text.clone()),
                ("finding", text),
                ("confidence", confidence),
            ])
        }
        _ => schema,
    }
}
