//! Converts a model's chat template to the tokens that precede and follow a user message.

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, context};
use tokenizers::Tokenizer;

use crate::{Error, Result};

/// A model's tokenizer, chat template and special tokens.
pub(crate) struct ChatFormat {
    pub tokenizer: Tokenizer,
    pub template: String,
    pub bos: String,
    pub eos: String,
}

impl ChatFormat {
    /// Returns the tokens before and after the user message.
    ///
    /// The template is rendered once, with a marker as the message. The real message bypasses the
    /// template, so it is tokenized as plain text and cannot inject an end-of-turn token.
    pub fn encode_affixes(&self) -> Result<(Vec<u32>, Vec<u32>)> {
        const MARKER: &str = "\u{e000}message\u{e000}";
        if self.template.is_empty() {
            return Err(Error::InvalidModel(
                "the model has no chat template; use its instruction-tuned version".into(),
            ));
        }

        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        // A template's date would invalidate the cached prefix every day.
        jinja.add_function("strftime_now", |_format: &str| "unknown");
        let variables = context! {
            messages => vec![context! { role => "user", content => MARKER }],
            add_generation_prompt => true,
            // Replies are constrained from the first token, so reasoning output is impossible.
            enable_thinking => false,
            bos_token => self.bos.as_str(),
            eos_token => self.eos.as_str(),
        };
        // These tags only mark the assistant's tokens for training.
        let template =
            self.template.replace("{% generation %}", "").replace("{% endgeneration %}", "");
        let text = jinja.render_str(&template, variables)?;
        let (prefix, suffix) = text.split_once(MARKER).ok_or_else(|| {
            Error::InvalidModel("the chat template does not render the user message".into())
        })?;
        let encode = |text| {
            self.tokenizer.encode_fast(text, false).map(|encoding| encoding.get_ids().to_vec())
        };
        Ok((
            encode(prefix).map_err(Error::from_inference)?,
            encode(suffix).map_err(Error::from_inference)?,
        ))
    }
}
