//! Builds the model request for a role or a specialist.

use std::fmt::Write;
use std::sync::Arc;

use super::reply_form::write_quoted_calls;
use crate::board::Board;
use crate::config::reply_format::ReplyFormat;
use crate::config::role::Role;
use crate::protocol::call::{CallId, Request, RetryReason, Sampling, Stage};
use crate::protocol::diagnosis::list_hypotheses;
use crate::protocol::rules::{Mode, Rules};
use crate::protocol::tool::Step;

impl Rules {
    pub(crate) fn build_request(
        &self,
        role: Role,
        call_id: CallId,
        board: &Board,
        steps: &[Step],
    ) -> Request {
        let member = self.roster.find(&call_id.actor);
        // An analyzer has reported all that it can in round 0, so selecting it would waste a round.
        let roster = match self.desks.keys().any(|name| self.is_analyzer(name)) {
            true => Arc::new(self.roster.without(|member| self.is_analyzer(&member.name))),
            false => self.roster.clone(),
        };
        let (mut prompt, round_offsets) =
            self.prompts.render(role, member, &self.roster, &roster, board);
        let context = self.desks.get(&call_id.actor).cloned();
        let can_ask_user = role == Role::Critic && self.can_ask_user(board);
        self.form.write_reply_form(role, context.as_deref(), can_ask_user, &mut prompt);
        // Witnesses run concurrently, and only the critic reads an entry in the round that added
        // it, so only the entries of earlier rounds in board mode form a shared prefix.
        let shared_prefixes = round_offsets
            .into_iter()
            .filter(|(round, _)| self.mode == Mode::Board && *round < call_id.round.max(1))
            .map(|(_, offset)| offset)
            .collect();
        if role == Role::Critic && self.requires_citations() {
            prompt.extend(["\n", include_str!("../../prompts/grounded.md").trim_end()]);
            write_quoted_calls(board, &mut prompt);
        }
        if role == Role::Critic
            && self.is_diagnosis
            && let Some(first) = list_hypotheses(board, &self.roster).first()
        {
            let _ = write!(
                prompt,
                "\nCode ranked the causes, and entry {} is first. Weaker findings are usually its effects, or noise.",
                first.entries[0]
            );
        }
        let is_dispute = call_id.step == Stage::Dispute as u32;
        let disputed_entries =
            if is_dispute { board.list_disputed_entries(&call_id.actor) } else { Vec::new() };
        board.write_questions(role, &disputed_entries, &mut prompt);
        match (&self.shape, role, self.form) {
            (Some(schema), Role::Critic, _) => schema.write_to_prompt("solution", &mut prompt),
            (Some(schema), _, ReplyFormat::Witness) => {
                schema.write_to_prompt("finding", &mut prompt)
            }
            _ => {}
        }
        let mut steps_start = prompt.len();
        if let Some(context) = &context {
            context.write_overview(&mut prompt);
            steps_start = prompt.len();
            context.write_steps(steps, &mut prompt);
        }
        Request {
            can_call_tools: context.as_ref().is_some_and(|context| !context.tools.is_empty()),
            steps: steps.to_vec(),
            steps_text: steps_start..prompt.len(),
            retry_reason: RetryReason::None,
            sampling: Sampling::default(),
            solution_schema: self.shape.clone(),
            disputed_entries,
            call_id,
            role,
            reply_format: self.form,
            prompt,
            shared_prefixes,
            board: board.clone(),
            roster,
            can_ask_user,
            specialist_context: context,
        }
    }
}
