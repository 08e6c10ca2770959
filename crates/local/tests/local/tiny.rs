//! Generates a small random model of each family, in each file format.

use std::collections::HashMap;

use blackboard_local::Files;
use candle_core::quantized::gguf_file::{self, Value as Gguf};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::{llama, qwen3, smol::smollm3};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokenizers::models::bpe::BPE;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{AddedToken, Tokenizer};

const CHAT_TEMPLATE: &str = "{{ bos_token }}{% for message in messages[::-1] %}\n\
    {{ message.role.strip() }}:{{ message['content'] | trim }}{{ eos_token }}{% endfor %}\n\
    {% if add_generation_prompt and enable_thinking is false %}bot:{% endif %}";
const HIDDEN_SIZE: usize = 256;

/// Returns the next-token logits for a token at a position.
type ForwardFn = Box<dyn FnMut(&Tensor, usize) -> Tensor>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    Llama,
    /// Has scaled RoPE and an untied output head.
    Llama3,
    /// Has query and key norms, and a total head size that differs from `HIDDEN_SIZE`.
    Qwen3,
    /// Has four layers, of which the last has no positional encoding.
    SmolLm3,
}

impl Family {
    fn get_layer_count(self) -> u32 {
        if self == Self::SmolLm3 { 4 } else { 2 }
    }
}

pub struct TestModel {
    family: Family,
    head_size: usize,
    /// The name in safetensors, the name in GGUF, and the tensor.
    tensors: Vec<(String, String, Tensor)>,
    tokens: Vec<String>,
    directory: TempDir,
}

impl TestModel {
    pub fn new(family: Family) -> Self {
        let mut tokens: Vec<_> = ByteLevel::alphabet().into_iter().map(String::from).collect();
        tokens.sort();
        tokens.extend(["<|start|>".into(), "<|end|>".into()]);
        let head_size = if family == Family::Qwen3 { 128 } else { 64 };
        let mut rng = fastrand::Rng::with_seed(7);
        let mut tensors = Vec::new();
        let mut add_tensor = |safetensors: String, gguf: String, shape: &[usize]| {
            let mean = if shape.len() == 1 { 1.0 } else { 0.0 };
            let values =
                (0..shape.iter().product()).map(|_| mean + (rng.f32() - 0.5) / 3.0).collect();
            tensors.push((
                safetensors + ".weight",
                gguf + ".weight",
                Tensor::from_vec(values, shape, &Device::Cpu).unwrap(),
            ));
        };
        add_tensor("model.embed_tokens".into(), "token_embd".into(), &[272, HIDDEN_SIZE]);
        add_tensor("model.norm".into(), "output_norm".into(), &[HIDDEN_SIZE]);
        if family == Family::Llama3 {
            add_tensor("lm_head".into(), "output".into(), &[272, HIDDEN_SIZE]);
        }
        for layer in 0..family.get_layer_count() {
            let mut add_tensor = |safetensors_name, gguf_name, shape: &[usize]| {
                add_tensor(
                    format!("model.layers.{layer}.{safetensors_name}"),
                    format!("blk.{layer}.{gguf_name}"),
                    shape,
                )
            };
            add_tensor("input_layernorm", "attn_norm", &[HIDDEN_SIZE]);
            add_tensor("post_attention_layernorm", "ffn_norm", &[HIDDEN_SIZE]);
            add_tensor("self_attn.q_proj", "attn_q", &[4 * head_size, HIDDEN_SIZE]);
            add_tensor("self_attn.k_proj", "attn_k", &[2 * head_size, HIDDEN_SIZE]);
            add_tensor("self_attn.v_proj", "attn_v", &[2 * head_size, HIDDEN_SIZE]);
            add_tensor("self_attn.o_proj", "attn_output", &[HIDDEN_SIZE, 4 * head_size]);
            add_tensor("mlp.gate_proj", "ffn_gate", &[HIDDEN_SIZE, HIDDEN_SIZE]);
            add_tensor("mlp.up_proj", "ffn_up", &[HIDDEN_SIZE, HIDDEN_SIZE]);
            add_tensor("mlp.down_proj", "ffn_down", &[HIDDEN_SIZE, HIDDEN_SIZE]);
            if family == Family::Qwen3 {
                add_tensor("self_attn.q_norm", "attn_q_norm", &[head_size]);
                add_tensor("self_attn.k_norm", "attn_k_norm", &[head_size]);
            }
        }
        Self { family, head_size, tensors, tokens, directory: TempDir::new().unwrap() }
    }

    fn get_architecture(&self) -> &'static str {
        ["llama", "llama", "qwen3", "smollm3"][self.family as usize]
    }

    fn build_config(&self) -> Value {
        let scaling = json!({"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64});
        json!({
            "model_type": self.get_architecture(), "vocab_size": 272,
            "hidden_size": HIDDEN_SIZE, "intermediate_size": HIDDEN_SIZE,
            "num_hidden_layers": self.family.get_layer_count(), "no_rope_layers": (self.family == Family::SmolLm3).then_some(vec![1, 1, 1, 0]).unwrap_or_default(),
             "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": self.head_size,
            "max_position_embeddings": 1024, "rms_norm_eps": 1e-5, "rope_theta": 5000.0, "hidden_act": "silu",
            "rope_scaling": (self.family == Family::Llama3).then_some(scaling), "attention_bias": false,
            "tie_word_embeddings": self.family != Family::Llama3, "use_sliding_window": false, "max_window_layers": 2,
        })
    }

    fn build_tokenizer(&self) -> Tokenizer {
        let vocabulary: tokenizers::models::bpe::Vocab =
            self.tokens.iter().cloned().zip(0..).collect();
        let mut tokenizer =
            Tokenizer::new(BPE::builder().vocab_and_merges(vocabulary, vec![]).build().unwrap());
        tokenizer
            .with_pre_tokenizer(Some(ByteLevel::new(false, false, true)))
            .with_decoder(Some(ByteLevel::default()));
        tokenizer
            .add_special_tokens(
                self.tokens[256..].iter().map(|token| AddedToken::from(token, true)),
            )
            .unwrap();
        tokenizer
    }

    fn index_tensors_by_name(&self) -> HashMap<String, Tensor> {
        self.tensors.iter().map(|(name, _, tensor)| (name.clone(), tensor.clone())).collect()
    }

    pub fn write_safetensors(&self) -> Files {
        let path = |name| self.directory.path().join(name);
        let settings = json!({"chat_template": CHAT_TEMPLATE, "bos_token": "<|start|>", "eos_token": {"content": "<|end|>"}});
        std::fs::write(path("config.json"), self.build_config().to_string()).unwrap();
        std::fs::write(path("tokenizer_config.json"), settings.to_string()).unwrap();
        self.build_tokenizer().save(path("tokenizer.json"), false).unwrap();
        let (layers, other_tensors): (HashMap<_, _>, HashMap<_, _>) =
            self.index_tensors_by_name().into_iter().partition(|(name, _)| name.contains("layers"));
        let mut index = HashMap::new();
        for (shard, tensors) in [("1.safetensors", layers), ("2.safetensors", other_tensors)] {
            candle_core::safetensors::save(&tensors, path(shard)).unwrap();
            index.extend(tensors.into_keys().map(|name| (name, shard)));
        }
        std::fs::write(
            path("model.safetensors.index.json"),
            json!({"weight_map": index}).to_string(),
        )
        .unwrap();
        Files::Safetensors(self.directory.path().to_owned())
    }

    pub fn write_gguf(&self, dtype: GgmlDType) -> Files {
        let to_gguf_string = |text: &str| Gguf::String(text.into());
        let hyperparameters = [
            ("block_count", Gguf::U32(self.family.get_layer_count())),
            ("feed_forward_length", Gguf::U32(HIDDEN_SIZE as u32)),
            ("attention.value_length", Gguf::U32(self.head_size as u32)),
            ("context_length", Gguf::U32(1024)),
            ("embedding_length", Gguf::U32(HIDDEN_SIZE as u32)),
            ("attention.head_count", Gguf::U32(4)),
            ("attention.head_count_kv", Gguf::U32(2)),
            ("attention.key_length", Gguf::U32(self.head_size as u32)),
            ("attention.layer_norm_rms_epsilon", Gguf::F32(1e-5)),
            ("rope.freq_base", Gguf::F32(5000.0)),
        ];
        // llama.cpp requires a token for each of the 272 rows of the embedding.
        let tokens = self
            .tokens
            .iter()
            .cloned()
            .chain(["Āā".into()])
            .chain((259..272).map(|id| format!("<|unused{id}|>")));
        let other_metadata = [
            ("general.architecture", to_gguf_string(self.get_architecture())),
            ("tokenizer.chat_template", to_gguf_string(CHAT_TEMPLATE)),
            ("tokenizer.ggml.model", to_gguf_string("gpt2")),
            (
                "tokenizer.ggml.pre",
                to_gguf_string(["smollm", "llama-bpe", "qwen2", "llama-bpe"][self.family as usize]),
            ),
            (
                "tokenizer.ggml.tokens",
                Gguf::Array(tokens.map(|token| to_gguf_string(&token)).collect()),
            ),
            // llama.cpp requires a merge. This one is of control characters, which no test uses.
            ("tokenizer.ggml.merges", Gguf::Array(vec![to_gguf_string("Ā ā")])),
            ("tokenizer.ggml.bos_token_id", Gguf::U32(256)),
            ("tokenizer.ggml.eos_token_id", Gguf::U32(257)),
        ];
        let hyperparameters = hyperparameters
            .map(|(key, value)| (format!("{}.{key}", self.get_architecture()), value));
        let metadata: Vec<_> = hyperparameters
            .iter()
            .map(|(key, value)| (key.as_str(), value))
            .chain(other_metadata.iter().map(|(key, value)| (*key, value)))
            .collect();
        let scaling = (self.family == Family::Llama3)
            .then(|| ("rope_freqs.weight", self.compute_rope_divisors()));
        let tensors = self
            .tensors
            .iter()
            .map(|(_, name, tensor)| (name.as_str(), self.to_gguf_layout(name, tensor)))
            .chain(scaling);
        let quantize = |tensor: &Tensor| {
            QTensor::quantize(tensor, if tensor.rank() == 1 { GgmlDType::F32 } else { dtype })
                .unwrap()
        };
        let tensors: Vec<_> = tensors.map(|(name, tensor)| (name, quantize(&tensor))).collect();
        let path = self.directory.path().join(format!("{dtype:?}.gguf"));
        let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (*name, tensor)).collect();
        gguf_file::write(&mut std::fs::File::create(&path).unwrap(), &metadata, &tensors).unwrap();
        Files::Gguf(path)
    }

    /// GGUF interleaves the two halves of each of Llama's query and key heads.
    fn to_gguf_layout(&self, name: &str, tensor: &Tensor) -> Tensor {
        if self.family == Family::Qwen3 || !(name.contains("attn_q") || name.contains("attn_k")) {
            return tensor.clone();
        }
        let halves = tensor.reshape(((), 2, self.head_size / 2, HIDDEN_SIZE)).unwrap();
        halves.transpose(1, 2).unwrap().reshape(tensor.shape()).unwrap()
    }

    fn compute_rope_divisors(&self) -> Tensor {
        let divisor = |pair| match std::f32::consts::TAU * 5000f32.powf(pair as f32 / 32.0) {
            ..16.0 => 1.0,
            64.0.. => 8.0,
            wavelength => {
                let blend = (64.0 / wavelength - 1.0) / 3.0;
                1.0 / ((1.0 - blend) / 8.0 + blend)
            }
        };
        Tensor::from_iter((0..32).map(divisor), &Device::Cpu).unwrap()
    }

    pub fn compute_reference_log_likelihood(&self, text: &str, continuation: &str) -> f32 {
        let weights =
            VarBuilder::from_tensors(self.index_tensors_by_name(), DType::F32, &Device::Cpu);
        let mut forward: ForwardFn = if self.family == Family::Qwen3 {
            let mut model = qwen3::ModelForCausalLM::new(
                &serde_json::from_value(self.build_config()).unwrap(),
                weights,
            )
            .unwrap();
            Box::new(move |token, position| model.forward(token, position).unwrap())
        } else if self.family == Family::SmolLm3 {
            let config = serde_json::from_value(self.build_config()).unwrap();
            let mut model = smollm3::ModelForCausalLM::new(&config, weights).unwrap();
            Box::new(move |token, position| model.forward(token, position).unwrap())
        } else {
            let config = serde_json::from_value::<llama::LlamaConfig>(self.build_config())
                .unwrap()
                .into_config(false);
            let mut cache = llama::Cache::new(true, DType::F32, &config, &Device::Cpu).unwrap();
            let model = llama::Llama::load(weights, &config).unwrap();
            Box::new(move |token, position| model.forward(token, position, &mut cache).unwrap())
        };
        let tokens = self
            .build_tokenizer()
            .encode(format!("{text}{continuation}"), false)
            .unwrap()
            .get_ids()
            .to_vec();
        let log_probabilities = tokens.windows(2).enumerate().map(|(position, pair)| {
            let logits = forward(&Tensor::new(&[[pair[0]]], &Device::Cpu).unwrap(), position)
                .flatten_all()
                .unwrap();
            candle_nn::ops::log_softmax(&logits, 0).unwrap().to_vec1::<f32>().unwrap()
                [pair[1] as usize]
        });
        log_probabilities.collect::<Vec<_>>()[text.len() - 1..].iter().sum()
    }
}
