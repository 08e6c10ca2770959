//! Accumulates the deltas of a streamed message.

use serde_json::{Value, json};

/// The fields whose text arrives in fragments. Other fields, such as `role`, may be repeated.
const FRAGMENTED_FIELDS: [&str; 10] = [
    "arguments",
    "content",
    "input",
    "partial_json",
    "reasoning",
    "reasoning_content",
    "refusal",
    "summary",
    "text",
    "thinking",
];

/// Merges `delta` into `target`. A null or empty value never replaces an earlier one.
pub(super) fn merge_delta(target: &mut Value, delta: Value) {
    match (target, delta) {
        (Value::Object(fields), Value::Object(delta_fields)) => {
            for (name, delta) in delta_fields {
                let is_fragment = FRAGMENTED_FIELDS.contains(&name.as_str());
                match (fields.entry(name).or_insert(Value::Null), delta) {
                    (Value::String(text), Value::String(fragment)) if is_fragment => {
                        text.push_str(&fragment);
                    }
                    (field, delta) => merge_delta(field, delta),
                }
            }
        }
        (target @ Value::Null, deltas @ Value::Array(_)) => {
            *target = json!([]);
            merge_delta(target, deltas);
        }
        (Value::Array(items), Value::Array(deltas)) => {
            for delta in deltas {
                match items.iter_mut().rfind(|item| is_same_item(item, &delta)) {
                    Some(item) => merge_delta(item, delta),
                    None => items.push(delta),
                }
            }
        }
        (target, delta) if delta.is_null() || (delta == "" && !target.is_null()) => {}
        // Mistral sends reasoning as content parts, then the answer as plain text.
        (Value::Array(parts), Value::String(text)) => {
            parts.push(json!({"type": "text", "text": text}))
        }
        (target, delta) => *target = delta,
    }
}

/// Whether `delta` continues `item`. Some servers give distinct items the same index.
fn is_same_item(item: &Value, delta: &Value) -> bool {
    let is_set = |value: &Value| !value.is_null() && value != "";
    let differs =
        |name: &str| is_set(&item[name]) && is_set(&delta[name]) && item[name] != delta[name];
    delta["index"].is_u64() && item["index"] == delta["index"] && !differs("id") && !differs("type")
}
