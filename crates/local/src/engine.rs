//! Generates schema-constrained replies with a loaded model.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use candle_core::{Device, Tensor};
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{SimpleVob, TokEnv, TokenizerEnv};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};

use crate::decoder::{Decoder, KvCache};
use crate::gguf::Gguf;
use crate::vocabulary::Vocabulary;
use crate::{Error, Files, Result, safetensors};

/// The number of prompt tokens per forward pass. It bounds the size of the attention matrix and the
/// cancellation latency.
const PREFILL_CHUNK_TOKENS: usize = 256;
/// The minimum number of context tokens that must remain for the reply.
const MIN_REPLY_TOKENS: usize = 256;

/// A prompt and its generation parameters.
#[derive(Debug, Clone, Default)]
pub struct GenerationRequest {
    /// The user's message.
    pub prompt: String,
    /// The JSON schema that the reply must satisfy.
    pub schema: Value,
    /// The maximum number of tokens to generate.
    pub max_tokens: usize,
    /// The sampling temperature; 0 selects greedy decoding.
    pub temperature: f64,
    /// The random seed, for reproducible sampling.
    pub seed: Option<u64>,
    /// Set to `true` to cancel generation within one forward pass.
    pub cancelled: Arc<AtomicBool>,
}

impl GenerationRequest {
    fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

/// A generated reply and its token counts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Completion {
    /// The reply text.
    pub text: String,
    /// False if the reply was truncated before it satisfied the schema.
    pub is_complete: bool,
    /// The prompt's token count, including the chat template.
    pub prompt_tokens: usize,
    /// The number of prompt tokens that were not evaluated. Equals `prompt_tokens` if the schema
    /// forced every output token.
    pub cached_tokens: usize,
    /// The reply's token count.
    pub output_tokens: usize,
}

/// A loaded model with the KV cache of its latest prompt. Its methods block.
pub struct Engine {
    decoder: Decoder,
    cache: KvCache,
    vocabulary: Arc<Vocabulary>,
    parser_factory: ParserFactory,
    prompt_prefix: Vec<u32>,
    prompt_suffix: Vec<u32>,
}

impl Engine {
    /// Loads a model onto the GPU if this build supports one and it is available, otherwise onto
    /// the CPU.
    pub fn load(files: &Files) -> Result<Self> {
        let device = if cfg!(feature = "cuda") {
            Device::cuda_if_available(0)?
        } else {
            Device::metal_if_available(0)?
        };
        let (decoder, chat_format) = match files {
            Files::Safetensors(directory) => (
                safetensors::load_decoder(directory, &device)?,
                safetensors::load_chat_format(directory)?,
            ),
            Files::Gguf(path) => {
                let mut gguf = Gguf::open(path, &device)?;
                let chat_format = gguf.load_chat_format();
                (gguf.into_decoder()?, chat_format?)
            }
        };
        let (prompt_prefix, prompt_suffix) = chat_format.encode_affixes()?;
        let vocabulary = Arc::new(Vocabulary::new(chat_format, decoder.get_vocabulary_size())?);
        let mut parser_factory = ParserFactory::new_simple(&(vocabulary.clone() as TokEnv))
            .map_err(Error::from_inference)?;
        parser_factory.quiet();
        let cache = KvCache::default();
        Ok(Self { decoder, cache, vocabulary, parser_factory, prompt_prefix, prompt_suffix })
    }

    /// Returns the model's parameter count.
    pub fn count_parameters(&self) -> usize {
        self.decoder.count_parameters()
    }

    /// Generates a reply for `request`.
    pub fn generate(&mut self, request: &GenerationRequest) -> Result<Completion> {
        candle_core::utils::with_threadpool(|| self.generate_completion(request))
    }

    /// Returns the natural log of the probability that `continuation` follows the short plain
    /// `text`. `request` is used only for cancellation, and the KV cache is not modified.
    pub fn compute_log_likelihood(
        &self,
        text: &str,
        continuation: &str,
        request: &GenerationRequest,
    ) -> Result<f32> {
        request.check_cancelled()?;
        let text = self.vocabulary.encode(text)?;
        let continuation = self.vocabulary.encode(continuation)?;
        let last_text_index =
            text.len().checked_sub(1).ok_or_else(|| Error::from_inference("the text is empty"))?;
        candle_core::utils::with_threadpool(|| {
            let tokens = [&text[..], &continuation].concat();
            let states = self.decoder.forward(&tokens, &mut KvCache::default())?;
            let states = states.narrow(0, last_text_index, continuation.len())?;
            let logits = self.decoder.compute_logits(&states)?;
            let targets = Tensor::new(&continuation[..], logits.device())?;
            Ok(-candle_nn::loss::cross_entropy(&logits, &targets)?.to_scalar::<f32>()?
                * continuation.len() as f32)
        })
    }

    fn encode_prompt(&self, request: &GenerationRequest) -> Result<Vec<u32>> {
        let message = self.vocabulary.encode(&request.prompt)?;
        let prompt = [&self.prompt_prefix[..], &message, &self.prompt_suffix].concat();
        let window = self.decoder.config.context_window;
        if prompt.len() + request.max_tokens.min(MIN_REPLY_TOKENS) > window {
            return Err(Error::Overflow { prompt: prompt.len(), window });
        }
        Ok(prompt)
    }

    fn generate_completion(&mut self, request: &GenerationRequest) -> Result<Completion> {
        let prompt = self.encode_prompt(request)?;
        let output_limit =
            request.max_tokens.min(self.decoder.config.context_window - prompt.len());
        let reused_count = self.cache.truncate_to_common_prefix(&prompt);
        let mut matcher = self.build_matcher(request.schema.clone())?;
        let mut rng = request.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        let mut pending_tokens = prompt[reused_count..].to_vec();
        let mut cached_tokens = prompt.len();
        let mut reply = Vec::new();
        while !matcher.is_stopped() && reply.len() < output_limit {
            // Tokens that the schema forces are not sampled, and are evaluated in one forward pass.
            let mut next_tokens = matcher.compute_ff_tokens();
            next_tokens.truncate(output_limit - reply.len());
            if next_tokens.is_empty() {
                let allowed = matcher.compute_mask().map_err(Error::from_inference)?;
                let logits = self.evaluate_tokens(&std::mem::take(&mut pending_tokens), request)?;
                cached_tokens = reused_count;
                next_tokens.push(sample_token(&logits, &allowed, request.temperature, &mut rng)?);
            }
            matcher.consume_tokens(&next_tokens).map_err(Error::from_inference)?;
            pending_tokens.extend(&next_tokens);
            reply.extend(next_tokens);
        }
        let text = String::from_utf8_lossy(&self.vocabulary.tok_trie().decode_ext(&reply, false))
            .into_owned();
        let is_complete = matcher.is_stopped();
        Ok(Completion {
            text,
            is_complete,
            prompt_tokens: prompt.len(),
            cached_tokens,
            output_tokens: reply.len(),
        })
    }

    fn build_matcher(&self, mut schema: Value) -> Result<Matcher> {
        // Fixed spacing matches the prompts and prevents unbounded whitespace. Keywords that a
        // grammar cannot express are ignored, because the caller validates the reply.
        let options = json!({
            "whitespace_flexible": false, "item_separator": ", ", "key_separator": ": ",
            "lenient": true,
        });
        if let Some(object) = schema.as_object_mut() {
            object.insert("x-guidance".into(), options);
        }
        let parser = self.parser_factory.create_parser(TopLevelGrammar::from_json_schema(schema));
        Ok(Matcher::new(Ok(parser.map_err(Error::from_inference)?)))
    }

    /// Evaluates `tokens` and returns the logits of the next token.
    fn evaluate_tokens(&mut self, tokens: &[u32], request: &GenerationRequest) -> Result<Vec<f32>> {
        let mut last_state: Option<Tensor> = None;
        for chunk in tokens.chunks(PREFILL_CHUNK_TOKENS) {
            request.check_cancelled()?;
            let states = self.decoder.forward(chunk, &mut self.cache)?;
            last_state = Some(states.narrow(0, chunk.len() - 1, 1)?);
        }
        let last_state = last_state.ok_or_else(|| Error::from_inference("the prompt is empty"))?;
        Ok(self.decoder.compute_logits(&last_state)?.squeeze(0)?.to_vec1()?)
    }
}

/// Samples an allowed token from the softmax at `temperature`, using the Gumbel-max method.
fn sample_token(
    logits: &[f32],
    allowed: &SimpleVob,
    temperature: f64,
    rng: &mut fastrand::Rng,
) -> Result<u32> {
    let mut sample_noise =
        || if temperature > 0.0 { -temperature * (-rng.f64().ln()).ln() } else { 0.0 };
    let candidates = (0..).zip(logits).filter(|(token, _)| allowed.is_allowed(*token));
    let scored = candidates.map(|(token, logit)| (token, f64::from(*logit) + sample_noise()));
    let best = scored.max_by(|left, right| left.1.total_cmp(&right.1));
    best.map(|(token, _)| token).ok_or_else(|| Error::from_inference("the schema allows no token"))
}
