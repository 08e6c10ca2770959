//! Loads a model from a directory in the Hugging Face safetensors layout.

use std::collections::{BTreeMap, BTreeSet};
use std::f32::consts::TAU;
use std::path::Path;

use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{DType, Device, Tensor};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::chat::ChatFormat;
use crate::decoder::{Decoder, ModelConfig, TensorName, Weights, compute_rope_frequencies};
use crate::{Error, Result};

pub(crate) const INDEX_FILE_NAME: &str = "model.safetensors.index.json";

/// On a CPU, a model with more parameters is quantized to 8 bits, since it would take 4 bytes each.
const MAX_FLOAT_PARAMETER_COUNT: usize = 1_000_000_000;

#[derive(Deserialize)]
struct Config {
    hidden_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    #[serde(alias = "rope_parameters")]
    rope_scaling: Option<RopeConfig>,
    /// Despite the name, 1 for each layer that uses RoPE and 0 for each that does not.
    #[serde(default)]
    no_rope_layers: Vec<u8>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RopeConfig {
    rope_type: String,
    rope_theta: Option<f32>,
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&std::fs::read(path).map_err(Error::map_read_error(path))?)
        .map_err(Error::map_read_error(path))
}

/// Returns the names of the weight files in `directory`.
pub(crate) fn list_shards(directory: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    if !directory.join(INDEX_FILE_NAME).exists() {
        return Ok(["model.safetensors".to_owned()].into());
    }
    Ok(read_json::<Index>(&directory.join(INDEX_FILE_NAME))?.weight_map.into_values().collect())
}

pub(crate) fn load_decoder(directory: &Path, device: &Device) -> Result<Decoder> {
    let path = directory.join("config.json");
    let config: Value = read_json(&path)?;
    let family = config["model_type"].as_str().unwrap_or("unknown");
    let has_head_norms = crate::decoder::has_head_norms(family)?;
    if config["attention_bias"] == true
        || config["mlp_bias"] == true
        || !config["quantization_config"].is_null()
    {
        return Err(Error::InvalidModel(
            "safetensors with biases or quantisation are not supported; use a GGUF file".into(),
        ));
    }
    let config = Config::deserialize(config).map_err(Error::map_read_error(&path))?;
    let model_config = ModelConfig {
        layer_count: config.num_hidden_layers,
        head_count: config.num_attention_heads,
        kv_head_count: config.num_key_value_heads.unwrap_or(config.num_attention_heads),
        context_window: config.max_position_embeddings,
        norm_epsilon: config.rms_norm_eps,
        is_interleaved: false,
        has_head_norms,
        layers_without_rope: (0..config.no_rope_layers.len())
            .filter(|index| config.no_rope_layers[*index] == 0)
            .collect(),
        frequencies: compute_scaled_frequencies(config)?,
    };
    let paths: Vec<_> = list_shards(directory)?.iter().map(|shard| directory.join(shard)).collect();
    #[expect(unsafe_code, reason = "the map is only copied from, and dropped before this returns")]
    let tensors = unsafe { MmapedSafetensors::multi(&paths) }?;
    let parameter_count: usize =
        tensors.tensors().iter().map(|(_, view)| view.shape().iter().product::<usize>()).sum();
    let should_quantize = device.is_cpu() && parameter_count > MAX_FLOAT_PARAMETER_COUNT;
    Ok(Decoder::load(
        model_config,
        &mut SafetensorsWeights { tensors, device, should_quantize },
        device,
    )?)
}

fn compute_scaled_frequencies(config: Config) -> Result<Vec<f32>> {
    let head_size =
        config.head_dim.unwrap_or(config.hidden_size / config.num_attention_heads.max(1));
    let rope = config
        .rope_scaling
        .unwrap_or(RopeConfig { rope_type: "default".into(), ..RopeConfig::default() });
    let theta = rope.rope_theta.or(config.rope_theta).unwrap_or(10_000.0);
    let unscaled = compute_rope_frequencies(head_size, theta);
    // Llama 3 divides low frequencies by `factor`, keeps high frequencies, and interpolates between
    // the two.
    let scale_llama3 = |frequency: f32| {
        let rotations = rope.original_max_position_embeddings * frequency / TAU;
        let unscaled_weight = ((rotations - rope.low_freq_factor)
            / (rope.high_freq_factor - rope.low_freq_factor))
            .clamp(0.0, 1.0);
        frequency * (unscaled_weight + (1.0 - unscaled_weight) / rope.factor)
    };
    match rope.rope_type.as_str() {
        "default" => Ok(unscaled),
        "llama3" => Ok(unscaled.into_iter().map(scale_llama3).collect()),
        other => Err(Error::InvalidModel(format!("RoPE scaling `{other}` is not supported"))),
    }
}

pub(crate) fn load_chat_format(directory: &Path) -> Result<ChatFormat> {
    let path = directory.join("tokenizer.json");
    let tokenizer = Tokenizer::from_file(&path).map_err(Error::map_read_error(&path))?;
    let settings: Value = read_json(&directory.join("tokenizer_config.json"))?;
    let get_setting = |name: &str| {
        settings[name]
            .as_str()
            .or(settings[name]["content"].as_str())
            .unwrap_or_default()
            .to_owned()
    };
    let template = std::fs::read_to_string(directory.join("chat_template.jinja"))
        .unwrap_or_else(|_| get_setting("chat_template"));
    Ok(ChatFormat {
        tokenizer,
        template,
        bos: get_setting("bos_token"),
        eos: get_setting("eos_token"),
    })
}

struct SafetensorsWeights<'a> {
    tensors: MmapedSafetensors,
    device: &'a Device,
    should_quantize: bool,
}

impl Weights for SafetensorsWeights<'_> {
    fn has_tensor(&self, name: &TensorName) -> bool {
        self.tensors.get(&format!("{}.weight", name.safetensors)).is_ok()
    }

    fn load_matrix(&mut self, name: &TensorName) -> candle_core::Result<QMatMul> {
        let tensor = self.load_vector(name)?;
        match self.should_quantize {
            true => QMatMul::from_qtensor(QTensor::quantize(&tensor, GgmlDType::Q8_0)?),
            false => Ok(QMatMul::Tensor(tensor)),
        }
    }

    fn load_vector(&mut self, name: &TensorName) -> candle_core::Result<Tensor> {
        self.tensors
            .load(&format!("{}.weight", name.safetensors), self.device)?
            .to_dtype(DType::F32)
    }
}
