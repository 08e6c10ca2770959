//! Compares the GGUF path with llama.cpp. `LLAMA_CPP_BIN` is the directory of its programs.

use std::process::Command;

use blackboard_local::{Engine, Files, GenerationRequest};
use candle_core::quantized::GgmlDType;

use crate::FAMILIES;
use crate::tiny::TestModel;

/// The number of tokens in a chunk of `llama-perplexity`, which scores those after the midpoint.
const CHUNK_TOKENS: usize = 64;

#[test]
#[ignore = "needs llama.cpp"]
fn perplexity_matches_llama_cpp() {
    let Ok(bin_directory) = std::env::var("LLAMA_CPP_BIN") else {
        panic!("LLAMA_CPP_BIN is not set")
    };
    // Each byte is one token, and the program requires text for two chunks.
    let text = "The pool of connections shrank from 50 to 5, and so requests queued. ".repeat(3);
    let (context, scored) = text[..CHUNK_TOKENS].split_at(CHUNK_TOKENS / 2 + 1);
    for family in FAMILIES {
        let model = TestModel::new(family);
        for (dtype, tolerance) in [(GgmlDType::F32, 0.002), (GgmlDType::Q4K, 0.02)] {
            let files = model.write_gguf(dtype);
            let Files::Gguf(path) = &files else { unreachable!() };
            let output = Command::new(format!("{bin_directory}/llama-perplexity"))
                .args([
                    "--prompt",
                    &text,
                    "--ctx-size",
                    "64",
                    "--batch-size",
                    "64",
                    "--chunks",
                    "1",
                ])
                .args(["--override-kv", "tokenizer.ggml.add_bos_token=bool:false", "--model"])
                .arg(path)
                .output()
                .unwrap();
            let log =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            let perplexity = log.split("PPL = ").nth(1).and_then(|rest| rest.split(' ').next());
            let expected =
                perplexity.unwrap_or_else(|| panic!("{log}")).parse::<f32>().unwrap().ln();
            let log_likelihood = Engine::load(&files).unwrap().compute_log_likelihood(
                context,
                scored,
                &GenerationRequest::default(),
            );
            let actual = -log_likelihood.unwrap() / scored.len() as f32;
            assert!(
                (actual / expected - 1.0).abs() < tolerance,
                "{family:?} {dtype:?}: {actual}, expected {expected}"
            );
        }
    }
}
