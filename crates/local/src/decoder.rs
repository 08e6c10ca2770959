//! The transformer decoder of Llama, Qwen3 and SmolLM3, with a KV cache that can be truncated.
//!
//! candle's models keep their caches private and copy them for every token, so their caches cannot
//! be truncated to a prefix.

use candle_core::quantized::QMatMul;
use candle_core::{Device, Result, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::{rope, rope_i};

use crate::matmul::{apply_linear, matmul};

/// The hyperparameters that cannot be derived from the tensors.
pub(crate) struct ModelConfig {
    pub layer_count: usize,
    pub head_count: usize,
    pub kv_head_count: usize,
    pub context_window: usize,
    pub norm_epsilon: f32,
    /// The RoPE frequency, in radians per position, of each pair of head dimensions.
    pub frequencies: Vec<f32>,
    /// Whether the paired dimensions are adjacent, as in Llama's GGUF layout, or half a head apart.
    pub is_interleaved: bool,
    /// Whether queries and keys are normalised, as in Qwen3.
    pub has_head_norms: bool,
    /// The indices of the layers that use no positional encoding, as in SmolLM3.
    pub layers_without_rope: Vec<usize>,
}

/// Returns whether `family` normalizes queries and keys. Fails for an unsupported family.
pub(crate) fn has_head_norms(family: &str) -> Result<bool> {
    match family {
        "llama" | "smollm3" => Ok(false),
        "qwen3" => Ok(true),
        other => Err(candle_core::Error::Msg(format!(
            "the `{other}` family cannot be embedded, only `llama`, `qwen3` and `smollm3`; serve it with \
             Ollama or llama.cpp instead"
        ))),
    }
}

pub(crate) fn compute_rope_frequencies(head_size: usize, theta: f32) -> Vec<f32> {
    (0..head_size).step_by(2).map(|index| theta.powf(-(index as f32) / head_size as f32)).collect()
}

/// A tensor's name in safetensors and in GGUF, without `.weight`.
pub(crate) struct TensorName {
    pub safetensors: String,
    pub gguf: String,
}

/// A source of weight tensors.
pub(crate) trait Weights {
    fn has_tensor(&self, name: &TensorName) -> bool;
    fn load_matrix(&mut self, name: &TensorName) -> Result<QMatMul>;
    fn load_vector(&mut self, name: &TensorName) -> Result<Tensor>;
}

struct Layer {
    attention_norm: Tensor,
    query: QMatMul,
    key: QMatMul,
    value: QMatMul,
    head_norms: Option<(Tensor, Tensor)>,
    uses_rope: bool,
    attention_out: QMatMul,
    mlp_norm: Tensor,
    gate: QMatMul,
    up: QMatMul,
    down: QMatMul,
}

/// The keys and values of the tokens evaluated so far.
#[derive(Default)]
pub(crate) struct KvCache {
    tokens: Vec<u32>,
    /// For each layer, keys and values as `(kv_head_count, capacity, head_size)`.
    layers: Vec<[Option<Tensor>; 2]>,
}

impl KvCache {
    /// Truncates the cache to its common prefix with `prompt`, and returns the prefix length. The
    /// last token of `prompt` is always excluded, because its logits are needed.
    pub fn truncate_to_common_prefix(&mut self, prompt: &[u32]) -> usize {
        let common_length =
            self.tokens.iter().zip(prompt).take_while(|(left, right)| left == right).count();
        self.tokens.truncate(common_length.min(prompt.len().saturating_sub(1)));
        self.tokens.len()
    }
}

pub(crate) struct Decoder {
    pub config: ModelConfig,
    device: Device,
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: Tensor,
    head: QMatMul,
}

/// The inputs that all layers share in one forward pass.
struct StepInputs {
    start: usize,
    length: usize,
    cos: Tensor,
    sin: Tensor,
    mask: Option<Tensor>,
}

impl Decoder {
    pub fn load(config: ModelConfig, weights: &mut impl Weights, device: &Device) -> Result<Self> {
        let build_name = |safetensors: &str, gguf: &str| TensorName {
            safetensors: safetensors.into(),
            gguf: gguf.into(),
        };
        let embedding = weights.load_matrix(&build_name("model.embed_tokens", "token_embd"))?;
        let head = build_name("lm_head", "output");
        let head =
            if weights.has_tensor(&head) { weights.load_matrix(&head)? } else { embedding.clone() };
        let norm = weights.load_vector(&build_name("model.norm", "output_norm"))?;
        let layers = (0..config.layer_count).map(|index| Layer::load(index, &config, weights));
        let layers = layers.collect::<Result<_>>()?;
        Ok(Self { config, device: device.clone(), embedding, layers, norm, head })
    }

    /// Returns the number of logits, which may exceed the tokenizer's token count.
    pub fn get_vocabulary_size(&self) -> usize {
        get_dimensions(&self.head)[0]
    }

    pub fn count_parameters(&self) -> usize {
        let matrices = self.layers.iter().flat_map(|layer| {
            [
                &layer.query,
                &layer.key,
                &layer.value,
                &layer.attention_out,
                &layer.gate,
                &layer.up,
                &layer.down,
            ]
        });
        matrices
            .chain([&self.embedding])
            .map(|matrix| get_dimensions(matrix).iter().product::<usize>())
            .sum()
    }

    /// Evaluates `tokens` after those in `cache`, and returns one row of final hidden states per
    /// token.
    pub fn forward(&self, tokens: &[u32], cache: &mut KvCache) -> Result<Tensor> {
        let step = self.prepare_step(cache.tokens.len(), tokens.len())?;
        let mut x = self.embedding.embedding(&Tensor::new(tokens, &self.device)?)?;
        cache.layers.resize(self.layers.len(), [None, None]);
        for (layer, cache) in self.layers.iter().zip(&mut cache.layers) {
            x = layer.forward(&x, cache, &step, &self.config)?;
        }
        cache.tokens.extend(tokens);
        Ok(x)
    }

    /// Returns the next-token logits for each row of `states`.
    pub fn compute_logits(&self, states: &Tensor) -> Result<Tensor> {
        let normed = rms_norm(&states.contiguous()?, &self.norm, self.config.norm_epsilon)?;
        apply_linear(&self.head, &normed)
    }

    fn prepare_step(&self, start: usize, length: usize) -> Result<StepInputs> {
        let end = start + length;
        let frequencies = &self.config.frequencies;
        let angles = (start..end).flat_map(|position| {
            frequencies.iter().map(move |frequency| position as f32 * frequency)
        });
        let angles =
            Tensor::from_iter(angles, &self.device)?.reshape((length, frequencies.len()))?;
        let mask_row = |position| {
            (0..end).map(move |column| if column > position { f32::NEG_INFINITY } else { 0.0 })
        };
        let build_mask = || {
            Tensor::from_iter((start..end).flat_map(mask_row), &self.device)?.reshape((length, end))
        };
        let mask = (length > 1).then(build_mask).transpose()?;
        Ok(StepInputs { start, length, cos: angles.cos()?, sin: angles.sin()?, mask })
    }
}

fn get_dimensions(matrix: &QMatMul) -> &[usize] {
    match matrix {
        QMatMul::QTensor(tensor) => tensor.shape().dims(),
        QMatMul::Tensor(tensor) | QMatMul::TensorF16(tensor) => tensor.dims(),
    }
}

impl Layer {
    fn load(index: usize, config: &ModelConfig, weights: &mut impl Weights) -> Result<Self> {
        let build_name = |safetensors: &str, gguf: &str| TensorName {
            safetensors: format!("model.layers.{index}.{safetensors}"),
            gguf: format!("blk.{index}.{gguf}"),
        };
        let mut head_norms = None;
        if config.has_head_norms {
            let query = weights.load_vector(&build_name("self_attn.q_norm", "attn_q_norm"))?;
            let key = weights.load_vector(&build_name("self_attn.k_norm", "attn_k_norm"))?;
            head_norms = Some((query, key));
        }
        Ok(Self {
            attention_norm: weights.load_vector(&build_name("input_layernorm", "attn_norm"))?,
            query: weights.load_matrix(&build_name("self_attn.q_proj", "attn_q"))?,
            key: weights.load_matrix(&build_name("self_attn.k_proj", "attn_k"))?,
            value: weights.load_matrix(&build_name("self_attn.v_proj", "attn_v"))?,
            head_norms,
            uses_rope: !config.layers_without_rope.contains(&index),
            attention_out: weights.load_matrix(&build_name("self_attn.o_proj", "attn_output"))?,
            mlp_norm: weights.load_vector(&build_name("post_attention_layernorm", "ffn_norm"))?,
            gate: weights.load_matrix(&build_name("mlp.gate_proj", "ffn_gate"))?,
            up: weights.load_matrix(&build_name("mlp.up_proj", "ffn_up"))?,
            down: weights.load_matrix(&build_name("mlp.down_proj", "ffn_down"))?,
        })
    }

    fn forward(
        &self,
        x: &Tensor,
        cache: &mut [Option<Tensor>; 2],
        step: &StepInputs,
        config: &ModelConfig,
    ) -> Result<Tensor> {
        let normed = rms_norm(x, &self.attention_norm, config.norm_epsilon)?;
        let x = (x + self.apply_attention(&normed, cache, step, config)?)?;
        let normed = rms_norm(&x, &self.mlp_norm, config.norm_epsilon)?;
        let hidden =
            (apply_linear(&self.gate, &normed)?.silu()? * apply_linear(&self.up, &normed)?)?;
        x + apply_linear(&self.down, &hidden)?
    }

    fn apply_attention(
        &self,
        x: &Tensor,
        [keys, values]: &mut [Option<Tensor>; 2],
        step: &StepInputs,
        config: &ModelConfig,
    ) -> Result<Tensor> {
        let length = step.length;
        let end = step.start + step.length;
        let head_size = 2 * config.frequencies.len();
        let project_heads = |matrix: &QMatMul| {
            apply_linear(matrix, x)?.reshape((length, (), head_size))?.transpose(0, 1)?.contiguous()
        };
        let mut query = project_heads(&self.query)?;
        let mut key = project_heads(&self.key)?;
        if let Some((query_norm, key_norm)) = &self.head_norms {
            query = rms_norm(&query, query_norm, config.norm_epsilon)?;
            key = rms_norm(&key, key_norm, config.norm_epsilon)?;
        }
        let rotate = if config.is_interleaved { rope_i } else { rope };
        let apply_rope = |heads: Tensor| match self.uses_rope {
            true => rotate(&heads.unsqueeze(0)?, &step.cos, &step.sin)?.squeeze(0),
            false => Ok(heads),
        };
        let keys = update_cache(keys, &apply_rope(key)?, step.start)?;
        let values = update_cache(values, &project_heads(&self.value)?, step.start)?;

        // Query heads that share a KV head are stacked as rows, so that the cache is never copied.
        let query = (apply_rope(query)? / (head_size as f64).sqrt())?.reshape((
            config.kv_head_count,
            (),
            head_size,
        ))?;
        let mut scores = matmul(&query, &keys.t()?)?;
        if let Some(mask) = &step.mask {
            scores = scores.reshape((config.head_count, length, end))?.broadcast_add(mask)?;
        }
        let weights = softmax_last_dim(&scores)?.reshape((config.kv_head_count, (), end))?;
        let attended = matmul(&weights, &values)?
            .reshape((config.head_count, length, head_size))?
            .transpose(0, 1)?
            .reshape((length, ()))?;
        apply_linear(&self.attention_out, &attended)
    }
}

/// Writes `update` into `cache` at position `start`, growing the cache if necessary. Returns the
/// cache up to the end of `update`.
fn update_cache(cache: &mut Option<Tensor>, update: &Tensor, start: usize) -> Result<Tensor> {
    let end = start + update.dim(1)?;
    let Some(cache) = cache else { return Ok(cache.insert(update.clone()).clone()) };
    if end > cache.dim(1)? {
        *cache = cache.pad_with_zeros(1, 0, end + end / 4 - cache.dim(1)?)?.contiguous()?;
    }
    cache.slice_set(update, 1, start)?;
    cache.narrow(1, 0, end)
}
