//! Loads a model from one GGUF file.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use candle_core::quantized::gguf_file::{Content, Value};
use candle_core::quantized::tokenizer::TokenizerFromGguf;
use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::{Device, Tensor};
use tokenizers::Tokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::digits::Digits;
use tokenizers::pre_tokenizers::sequence::Sequence;

use crate::chat::ChatFormat;
use crate::decoder::{
    Decoder, ModelConfig, TensorName, Weights, compute_rope_frequencies, has_head_norms,
};
use crate::{Error, Result};

pub(crate) struct Gguf<'a> {
    content: Content,
    file: BufReader<File>,
    device: &'a Device,
}

impl<'a> Gguf<'a> {
    pub fn open(path: &Path, device: &'a Device) -> Result<Self> {
        let mut file = BufReader::new(File::open(path).map_err(Error::map_read_error(path))?);
        let content = Content::read(&mut file).map_err(Error::map_read_error(path))?;
        Ok(Self { content, file, device })
    }

    fn get_metadata(&self, key: &str) -> Result<&Value> {
        self.content
            .metadata
            .get(key)
            .ok_or_else(|| Error::InvalidModel(format!("the GGUF file has no `{key}`")))
    }

    fn get_string(&self, key: &str) -> Result<String> {
        Ok(self.get_metadata(key)?.to_string()?.clone())
    }

    pub fn into_decoder(mut self) -> Result<Decoder> {
        let family = self.get_string("general.architecture")?;
        let has_head_norms = has_head_norms(&family)?;
        if let Some(kind) = self
            .get_string(&format!("{family}.rope.scaling.type"))
            .ok()
            .filter(|kind| kind != "none")
        {
            return Err(Error::InvalidModel(format!("RoPE scaling `{kind}` is not supported")));
        }
        if self.content.tensor_infos.keys().any(|name| name.ends_with(".bias")) {
            return Err(Error::InvalidModel("models with biases are not supported".into()));
        }
        let get_usize =
            |key| Ok::<_, Error>(self.get_metadata(&format!("{family}.{key}"))?.to_u64()? as usize);
        let get_f32 =
            |key| Ok::<_, Error>(self.get_metadata(&format!("{family}.{key}"))?.to_f32()?);
        let head_count = get_usize("attention.head_count")?;
        let head_size = get_usize("attention.key_length")
            .unwrap_or(get_usize("embedding_length")? / head_count.max(1));
        let layer_count = get_usize("block_count")?;
        let mut config = ModelConfig {
            layer_count,
            // GGUF does not store these; llama.cpp also assumes every fourth layer.
            layers_without_rope: (3..layer_count)
                .step_by(4)
                .filter(|_| family == "smollm3")
                .collect(),
            head_count,
            kv_head_count: get_usize("attention.head_count_kv").unwrap_or(head_count),
            context_window: get_usize("context_length")?,
            norm_epsilon: get_f32("attention.layer_norm_rms_epsilon")?,
            frequencies: compute_rope_frequencies(
                head_size,
                get_f32("rope.freq_base").unwrap_or(10_000.0),
            ),
            is_interleaved: family != "qwen3",
            has_head_norms,
        };
        // Llama 3's RoPE scaling is stored as a tensor of divisors.
        let scaling = TensorName { safetensors: String::new(), gguf: "rope_freqs".into() };
        if self.has_tensor(&scaling) {
            let divisors = self.load_vector(&scaling)?.to_vec1::<f32>()?;
            for (frequency, divisor) in config.frequencies.iter_mut().zip(divisors) {
                *frequency /= divisor;
            }
        }
        let device = self.device;
        Ok(Decoder::load(config, &mut self, device)?)
    }

    pub fn load_chat_format(&mut self) -> Result<ChatFormat> {
        let tokenizer = self.build_tokenizer()?;
        let get_special_token = |kind| {
            let id = self
                .get_metadata(&format!("tokenizer.ggml.{kind}_token_id"))
                .ok()?
                .to_u32()
                .ok()?;
            tokenizer.id_to_token(id)
        };
        let bos = get_special_token("bos").unwrap_or_default();
        let eos = get_special_token("eos").unwrap_or_default();
        Ok(ChatFormat {
            tokenizer,
            template: self.get_string("tokenizer.chat_template").unwrap_or_default(),
            bos,
            eos,
        })
    }

    /// Builds the tokenizer. Rejects unknown pre-tokenizers, for which candle would silently
    /// produce wrong tokens.
    fn build_tokenizer(&mut self) -> Result<Tokenizer> {
        const PRE_TOKENIZER_KEY: &str = "tokenizer.ggml.pre";
        let pre_tokenizer = self.get_string(PRE_TOKENIZER_KEY).unwrap_or_default();
        match pre_tokenizer.as_str() {
            "qwen2" | "smollm" => {}
            "llama3" | "llama-v3" | "llama-bpe" | "smaug-bpe" => self.content.metadata.extend([
                (PRE_TOKENIZER_KEY.into(), Value::String("llama3".into())),
                ("tokenizer.ggml.ignore_merges".into(), Value::Bool(true)),
            ]),
            _ => {
                return Err(Error::InvalidModel(format!(
                    "the GGUF tokenizer `{pre_tokenizer}` is not supported, only those of \
                     Llama 3, Qwen and SmolLM; use the model's safetensors, or serve it with \
                     Ollama or llama.cpp"
                )));
            }
        }
        let mut tokenizer = Tokenizer::from_gguf(&self.content)?;
        if pre_tokenizer == "smollm" {
            let steps = vec![Digits::new(true).into(), ByteLevel::new(false, true, true).into()];
            tokenizer.with_pre_tokenizer(Some(Sequence::new(steps)));
        }
        Ok(tokenizer)
    }
}

impl Weights for Gguf<'_> {
    fn has_tensor(&self, name: &TensorName) -> bool {
        self.content.tensor_infos.contains_key(&format!("{}.weight", name.gguf))
    }

    fn load_matrix(&mut self, name: &TensorName) -> candle_core::Result<QMatMul> {
        let tensor =
            self.content.tensor(&mut self.file, &format!("{}.weight", name.gguf), self.device)?;
        // candle has no SIMD kernels for these types, and is ten times as fast with Q8_0.
        let is_slow = matches!(tensor.dtype(), GgmlDType::Q4_1 | GgmlDType::Q5_0 | GgmlDType::Q5_1);
        QMatMul::from_qtensor(match is_slow && self.device.is_cpu() {
            true => QTensor::quantize(&tensor.dequantize(self.device)?, GgmlDType::Q8_0)?,
            false => tensor,
        })
    }

    fn load_vector(&mut self, name: &TensorName) -> candle_core::Result<Tensor> {
        self.content
            .tensor(&mut self.file, &format!("{}.weight", name.gguf), self.device)?
            .dequantize(self.device)
    }
}
