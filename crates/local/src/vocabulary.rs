//! Adapts a tokenizer to the interface of the grammar engine.

use llguidance::token_bytes_from_tokenizer_json;
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenId, TokenizerEnv};
use tokenizers::Tokenizer;

use crate::chat::ChatFormat;
use crate::{Error, Result};

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    /// False if the tokenizer prepends a space to every text, as Llama 2's does.
    is_canonical: bool,
}

impl Vocabulary {
    pub fn new(chat_format: ChatFormat, size: usize) -> Result<Self> {
        let ChatFormat { mut tokenizer, eos, .. } = chat_format;
        let tokenizer_json = serde_json::to_value(&tokenizer).map_err(Error::from_inference)?;
        let mut token_bytes =
            token_bytes_from_tokenizer_json(&tokenizer_json).map_err(Error::from_inference)?;
        token_bytes.resize(size, Vec::new());
        let eos = tokenizer.token_to_id(&eos).filter(|id| (*id as usize) < size);
        let eos = eos.ok_or_else(|| {
            Error::InvalidModel("the model defines no end-of-sequence token".into())
        })?;
        let trie = TokTrie::from(&TokRxInfo::new(size as u32, eos), &token_bytes);
        // Special tokens in a prompt are encoded as plain text, and prompts are never truncated.
        tokenizer.set_encode_special_tokens(true);
        tokenizer.with_padding(None).with_truncation(None).map_err(Error::from_inference)?;
        let mut vocabulary = Self { tokenizer, trie, is_canonical: false };
        vocabulary.is_canonical = vocabulary.trie.decode(&vocabulary.encode("a")?) == b"a";
        Ok(vocabulary)
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self
            .tokenizer
            .encode_fast(text, false)
            .map_err(Error::from_inference)?
            .get_ids()
            .to_vec())
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<TokenId> {
        let encode = |text: &str| {
            self.encode(text).unwrap_or_else(|_| self.trie.greedy_tokenize(text.as_bytes()))
        };
        self.trie.tokenize_with_greedy_fallback(bytes, encode)
    }

    fn tokenize_is_canonical(&self) -> bool {
        self.is_canonical
    }
}
