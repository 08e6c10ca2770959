//! Appends the whole reply form to a prompt, if it has more fields than the template shows.

use std::collections::BTreeMap;

use crate::board::Board;
use crate::board::markup::write_escaped;
use crate::config::reply_format::ReplyFormat;
use crate::config::role::Role;
use crate::protocol::tool::SpecialistContext;

const CITES_FIELD: &str = r#", "cites": [{"source": "<source or tool>", "quote": "<exact text>"}]"#;
const ALSO_FIELD: &str = r#", "also": [{"add": "...", "cites": [...], "confidence": <0 to 1>}]"#;
const ASK_USER_FIELD: &str = r#", "ask_user": null"#;

impl ReplyFormat {
    pub(super) fn write_reply_form(
        self,
        role: Role,
        context: Option<&SpecialistContext>,
        can_ask_user: bool,
        prompt: &mut String,
    ) {
        let can_add_several = context.is_some_and(|context| context.can_add_several);
        let (form, extension) = match (self, role) {
            (Self::Witness, _) => (include_str!("../../prompts/witness.md"), None),
            (Self::Evidence, Role::Specialist) => (
                include_str!("../../prompts/evidence.md"),
                can_add_several.then_some((ALSO_FIELD, include_str!("../../prompts/also.md"))),
            ),
            (Self::Evidence, Role::Critic) => (
                include_str!("../../prompts/entries.md"),
                can_ask_user.then_some((ASK_USER_FIELD, include_str!("../../prompts/ask.md"))),
            ),
            _ => return,
        };
        let (fields, explanation) = extension.unwrap_or_default();
        let cites = if context.is_some() { CITES_FIELD } else { "" };
        let form = form.replace("{{cites}}", cites).replace("{{fields}}", fields) + explanation;
        prompt.extend(["\n\n", form.trim_end()]);
    }
}

/// Appends each distinct tool call behind the quotes on `board`. Only the critic needs them.
pub(super) fn write_quoted_calls(board: &Board, prompt: &mut String) {
    let mut entry_ids = BTreeMap::<_, Vec<_>>::new();
    for entry in board.entries() {
        for citation in &entry.evidence.cites {
            let Some(arguments) = &citation.arguments else { continue };
            let ids = entry_ids.entry(format!("{} {arguments}", citation.source)).or_default();
            ids.push(entry.id.to_string());
            ids.dedup();
        }
    }
    for (call, ids) in entry_ids {
        write_escaped(&format!("\nEntry {} quotes the result of {call}", ids.join(", ")), prompt);
    }
}
