//! Provides the parts of a request that every format needs.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use blackboard_core::{Request, Step, ToolSpec};
use reqwest::Url;
use serde_json::Value;

use crate::provider::Provider;
use crate::provider::capabilities::{Capabilities, Format};
use crate::provider::transport::append_path;
use crate::settings::ReasoningEffort;

/// No provider caches fewer than 512 tokens.
const MIN_CACHEABLE_BYTES: usize = 1500;

/// One request, with the model that receives it and the parameters that may be sent.
pub(in crate::provider) struct Call<'a> {
    pub provider: Provider,
    pub model: &'a str,
    pub base_url: &'a Url,
    pub request: &'a Request,
    pub capabilities: &'a Capabilities,
    /// The context window to allocate, for a server that takes one.
    pub context_window: Option<u64>,
}

impl<'a> Call<'a> {
    pub(super) fn build_url(&self, path: &[&str]) -> Url {
        append_path(self.base_url, path)
    }

    pub(super) fn get_temperature(&self) -> Option<f64> {
        self.request.sampling.temperature.filter(|_| self.capabilities.temperature)
    }

    pub(super) fn get_seed(&self) -> Option<u64> {
        self.request.sampling.seed.filter(|_| self.capabilities.seed)
    }

    pub(super) fn get_effort(&self) -> Option<ReasoningEffort> {
        self.capabilities.reasoning_effort
    }

    pub(super) fn build_schema(&self) -> Option<Value> {
        match self.capabilities.format {
            Format::ExactSchema => Some(self.request.schema()),
            Format::FlatSchema => Some(self.request.build_flat_schema()),
            Format::JsonMode | Format::PromptOnly => None,
        }
    }

    /// Returns the key that routes the calls for one problem, which share a prefix, to one cache.
    pub(super) fn build_cache_key(&self) -> Option<String> {
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        let build_key =
            || format!("blackboard-{:016x}", hasher.hash_one(self.request.board.problem()));
        self.capabilities.cache_key.then(build_key)
    }

    /// Returns the prompt, without its description of the tools if they are sent natively.
    pub(super) fn get_prompt(&self) -> &'a str {
        let Request { prompt, steps_text, .. } = self.request;
        if self.capabilities.tools { &prompt[..steps_text.start] } else { prompt }
    }

    /// Splits the prompt into blocks, each with whether a cache breakpoint follows it.
    ///
    /// OpenAI reads the cache only at breakpoints, so every shared block has one. Other providers
    /// accept four and search backwards from each: they follow the problem, the last two rounds,
    /// and a prompt that tool calls will extend.
    pub(super) fn split_prompt(&self) -> Vec<(&'a str, bool)> {
        // A schema is part of the cached prefix, and no other call has the same schema.
        let is_cacheable = |end: &usize| {
            self.capabilities.cache_breakpoints
                && self.capabilities.format == Format::PromptOnly
                && *end >= MIN_CACHEABLE_BYTES
        };
        let prompt = self.get_prompt();
        let ends: Vec<_> =
            self.request.shared_prefixes.iter().copied().filter(is_cacheable).collect();
        let mut blocks = Vec::new();
        let mut start = 0;
        for (index, &end) in ends.iter().enumerate() {
            let is_breakpoint = self.provider.is_openai() || index == 0 || index + 2 >= ends.len();
            blocks.push((&prompt[start..end], is_breakpoint));
            start = end;
        }
        blocks.push((&prompt[start..], self.capabilities.tools && is_cacheable(&prompt.len())));
        blocks.retain(|(text, _)| !text.is_empty());
        blocks
    }

    /// Returns the tools to send natively.
    pub(super) fn list_tools(&self) -> impl Iterator<Item = &'a ToolSpec> {
        let context = self.request.specialist_context.as_ref().filter(|_| self.capabilities.tools);
        context.into_iter().flat_map(|context| &context.tools)
    }

    /// Returns the steps to send natively, each with its assistant turn.
    pub(super) fn list_steps(&self) -> impl Iterator<Item = (&'a Value, &'a Step)> {
        let steps = if self.capabilities.tools { &self.request.steps[..] } else { &[] };
        steps.iter().map(|step| (&step.reply.native["turn"], step))
    }
}
