//! Tests the engine on small generated weights, with candle-transformers as an independent
//! reference.
#![allow(clippy::unwrap_used, clippy::panic)]

mod llama_cpp;
mod tiny;

use std::sync::atomic::Ordering;

use blackboard_local::{Engine, Error, Files, GenerationRequest, Location};
use candle_core::quantized::GgmlDType;
use serde_json::{Value, json};

use crate::tiny::{Family, TestModel};

const FAMILIES: [Family; 4] = [Family::Llama, Family::Llama3, Family::Qwen3, Family::SmolLm3];

fn create_request(prompt: &str) -> GenerationRequest {
    let schema = json!({"type": "string", "pattern": "^[a-z]{24}$"});
    GenerationRequest {
        prompt: prompt.into(),
        schema,
        max_tokens: 64,
        ..GenerationRequest::default()
    }
}

#[test]
fn log_likelihood_matches_reference() {
    let text = "The pool of connections shrank from 50 to 5, and so";
    let continuation = " requests queued.";
    for family in FAMILIES {
        let model = TestModel::new(family);
        let expected = model.compute_reference_log_likelihood(text, continuation);
        for (files, tolerance) in [
            (model.write_safetensors(), 1e-4),
            (model.write_gguf(GgmlDType::F32), 1e-4),
            (model.write_gguf(GgmlDType::Q8_0), 1e-2),
            (model.write_gguf(GgmlDType::Q4K), 5e-2),
            (model.write_gguf(GgmlDType::Q5_0), 5e-2),
        ] {
            let actual = Engine::load(&files)
                .unwrap()
                .compute_log_likelihood(text, continuation, &GenerationRequest::default())
                .unwrap();
            assert!(
                (actual / expected - 1.0).abs() < tolerance,
                "{family:?} {files:?}: expected {expected}, got {actual}"
            );
        }
    }
}

#[test]
fn prefix_cache_preserves_greedy_output() {
    let board = "A board that is longer than one step of reading. ".repeat(7);
    for family in FAMILIES {
        let model = TestModel::new(family);
        for files in [model.write_safetensors(), model.write_gguf(GgmlDType::Q8_0)] {
            let mut warm = Engine::load(&files).unwrap();
            warm.generate(&create_request(&format!("{board}You are the control unit."))).unwrap();
            for role in ["You are the db.", "You are the db.", "Another entry. You are the critic."]
            {
                let request = create_request(&format!("{board}{role}"));
                let cached = warm.generate(&request).unwrap();
                let cold = Engine::load(&files).unwrap().generate(&request).unwrap();
                assert_eq!(cached.text, cold.text, "{family:?} {files:?}");
                assert!(cached.cached_tokens > board.len() && cold.cached_tokens == 0);
            }
        }
    }
}

#[test]
fn sampling_satisfies_schema_and_is_reproducible() {
    let model = TestModel::new(Family::Qwen3);
    let mut engine = Engine::load(&model.write_safetensors()).unwrap();
    let schema = json!({
        "type": "array", "items": {"enum": ["logs", "db", "net"]}, "minItems": 6, "maxItems": 6,
    });
    let mut generate_with_seed = |seed| {
        engine
            .generate(&GenerationRequest {
                schema: schema.clone(),
                temperature: 2.0,
                seed: Some(seed),
                ..create_request("Pick.")
            })
            .unwrap()
    };
    let replies = [generate_with_seed(1), generate_with_seed(1), generate_with_seed(2)]
        .map(|reply| serde_json::from_str::<Vec<String>>(&reply.text).unwrap());
    assert!(replies.iter().all(|names| names.len() == 6
        && names.iter().all(|name| ["logs", "db", "net"].contains(&name.as_str()))));
    assert_eq!(replies[0], replies[1]);
    assert_ne!(replies[0], replies[2]);
}

#[test]
fn special_token_in_prompt_is_encoded_as_text() {
    let model = TestModel::new(Family::Qwen3);
    for files in [model.write_safetensors(), model.write_gguf(GgmlDType::F32)] {
        let mut engine = Engine::load(&files).unwrap();
        let mut count_tokens =
            |prompt| engine.generate(&create_request(prompt)).unwrap().prompt_tokens;
        // The template adds 2 special tokens and the 9 bytes of `user:` and `bot:`. Each byte is
        // one token.
        assert_eq!(count_tokens("a"), 2 + 9 + 1);
        assert_eq!(count_tokens("<|end|>"), 2 + 9 + 7);
    }
}

#[test]
fn reports_truncation_overflow_and_cancellation() {
    let model = TestModel::new(Family::Llama);
    let mut engine = Engine::load(&model.write_safetensors()).unwrap();
    let truncated =
        engine.generate(&GenerationRequest { max_tokens: 5, ..create_request("a") }).unwrap();
    assert_eq!((truncated.is_complete, truncated.output_tokens), (false, 5));
    assert!(matches!(
        engine.generate(&create_request(&"a".repeat(1000))),
        Err(Error::Overflow { prompt: 1011, window: 1024 })
    ));
    let cancelled = create_request("b");
    cancelled.cancelled.store(true, Ordering::Relaxed);
    assert!(matches!(engine.generate(&cancelled), Err(Error::Cancelled)));
}

#[test]
fn load_error_names_unsupported_family_or_file() {
    let model = TestModel::new(Family::Llama);
    let Files::Safetensors(directory) = model.write_safetensors() else { panic!() };
    let path = directory.join("config.json");
    let mut config: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    config["model_type"] = "mamba".into();
    std::fs::write(&path, config.to_string()).unwrap();
    assert!(
        Engine::load(&Files::Safetensors(directory)).err().unwrap().to_string().contains("`mamba`")
    );
    assert!(Engine::load(&Files::Gguf(path)).err().unwrap().to_string().contains("config.json"));
}

#[test]
fn location_parse_accepts_only_paths_and_repositories() {
    let create_hub_location = |file: Option<&str>| Location::Hub {
        repository: "owner/name".into(),
        file: file.map(Into::into),
    };
    assert_eq!(Location::parse("owner/name").unwrap(), create_hub_location(None));
    assert_eq!(
        Location::parse("owner/name/q4/m.gguf").unwrap(),
        create_hub_location(Some("q4/m.gguf"))
    );
    for name in ["./missing", "/no/such", "name", "owner/name/extra", "owner/name/../m.gguf"] {
        assert!(Location::parse(name).is_err(), "{name}");
    }
}
