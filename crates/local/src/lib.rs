//! In-process inference on candle, for the Llama, Qwen3 and SmolLM3 families.
//!
//! Replies are constrained to a JSON schema. The prefix that a prompt shares with the previous
//! prompt is reused from the KV cache.

mod chat;
mod decoder;
mod engine;
mod error;
mod gguf;
mod hub;
mod location;
mod matmul;
mod safetensors;
mod vocabulary;

pub use engine::{Completion, Engine, GenerationRequest};
pub use error::Error;
pub use hub::ProgressCallback;
pub use location::{Files, Location};

type Result<T> = std::result::Result<T, Error>;
