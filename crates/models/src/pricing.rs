//! Calculates the cost of token usage in USD.

use blackboard_core::Usage;
use genai_prices::{Calculator, PriceRequest, UsageKey};
use serde::{Deserialize, Serialize};

/// Prices in USD per million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// The price of prompt tokens.
    pub input: f64,
    /// The price of reply tokens.
    pub output: f64,
    /// The price of prompt tokens read from a cache. Defaults to `input`.
    pub cached_input: Option<f64>,
    /// The price of prompt tokens written to a cache. Defaults to `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    /// Returns the cost of `usage` in USD.
    pub fn calculate_cost(&self, usage: &Usage) -> f64 {
        let (read_tokens, write_tokens) = clamp_cache_tokens(usage);
        let parts = [
            (usage.input_tokens - read_tokens - write_tokens, self.input),
            (read_tokens, self.cached_input.unwrap_or(self.input)),
            (write_tokens, self.cache_write.unwrap_or(self.input)),
            (usage.output_tokens, self.output),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }

    /// Returns whether every price is finite and non-negative.
    pub fn is_valid(&self) -> bool {
        let prices =
            [self.input, self.output].into_iter().chain(self.cached_input).chain(self.cache_write);
        prices.into_iter().all(|price| price.is_finite() && price >= 0.0)
    }
}

/// Returns the cache read and write token counts, clamped to `input_tokens` because a server's
/// counts may be inconsistent.
fn clamp_cache_tokens(usage: &Usage) -> (u64, u64) {
    let read_tokens = usage.cached_tokens.min(usage.input_tokens);
    (read_tokens, usage.cache_write_tokens.min(usage.input_tokens - read_tokens))
}

/// Models that the genai-prices crate lacks, with their input, output and cached input prices from
/// that project's data, version 0.4.2. A cache write costs 1.25 times the input price. A dot in a
/// name is written as a dash.
const RECENT_PRICES: [(&str, f64, f64, f64); 11] = [
    ("claude-fable-5-2", 8.0, 40.0, 0.2),
    ("claude-mythos-5-2", 8.0, 40.0, 0.2),
    ("claude-opus-5-6", 4.0, 20.0, 0.2),
    ("claude-sonnet-5-6", 2.0, 10.0, 0.1),
    ("gemini-4-carbon", 4.0, 20.0, 0.2),
    ("gemini-4-hydrogen", 1.5, 7.5, 0.075),
    ("gemini-4-neon", 3.0, 15.0, 0.15),
    ("gpt-6-2-astra", 8.0, 40.0, 0.4),
    ("gpt-6-2-cyber", 40.0, 200.0, 2.0),
    ("gpt-6-2-sol", 2.0, 10.0, 0.1),
    ("gpt-6-3-astra", 8.0, 40.0, 0.4),
];
/// Above this prompt size, a GPT model's input prices double and its output price rises by half.
const GPT_LONG_CONTEXT_TOKENS: u64 = 272_000;

/// Returns the price of `model` for `usage` from `RECENT_PRICES`. The name may have a vendor prefix
/// or a date suffix, and OpenRouter writes its version with a dot.
fn find_recent_price(provider: &str, model: &str, usage: &Usage) -> Option<Price> {
    let normalized = model.replace('.', "-");
    let is_match = |name: &str| {
        let suffix = normalized.split_once(name).map(|(_, suffix)| suffix);
        suffix
            .is_some_and(|suffix| suffix.chars().all(|c| c.is_ascii_digit() || "-@:v".contains(c)))
    };
    let (name, input, output, cached_input) =
        RECENT_PRICES.into_iter().find(|(name, ..)| is_match(name))?;
    let regional_factor =
        if provider == "aws" && !model.starts_with("global.") { 1.1 } else { 1.0 };
    let is_long_context = name.starts_with("gpt") && usage.input_tokens > GPT_LONG_CONTEXT_TOKENS;
    let (input_factor, output_factor) = if is_long_context { (2.0, 1.5) } else { (1.0, 1.0) };
    let input_factor = input_factor * regional_factor;
    Some(Price {
        input: input * input_factor,
        output: output * output_factor * regional_factor,
        cached_input: Some(cached_input * input_factor),
        cache_write: Some(1.25 * input * input_factor),
    })
}

/// Returns the cost in USD from the genai-prices table, looked up by `provider` id or else `url`.
pub fn calculate_listed_cost(
    provider: Option<&str>,
    url: &str,
    model: &str,
    usage: &Usage,
) -> Option<f64> {
    if let Some(price) = provider.and_then(|provider| find_recent_price(provider, model, usage)) {
        return Some(price.calculate_cost(usage));
    }
    let (read_tokens, write_tokens) = clamp_cache_tokens(usage);
    let counts = genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, usage.input_tokens as f64),
        (UsageKey::CACHE_READ_TOKENS, read_tokens as f64),
        (UsageKey::CACHE_WRITE_TOKENS, write_tokens as f64),
        (UsageKey::OUTPUT_TOKENS, usage.output_tokens as f64),
    ]);
    let request = PriceRequest::new(model, &counts);
    let request = match provider {
        Some(id) => request.with_provider_id(id),
        None => request.with_provider_api_url(url),
    };
    genai_prices::calculate(&request).ok().map(|price| price.total_price)
}

/// Decodes the price table in the background during the first call, if `model` needs it. That takes
/// tens of milliseconds and 10 MiB.
pub fn preload_price_table(provider: Option<&str>, model: &str) {
    static STARTED: std::sync::Once = std::sync::Once::new();
    let find_price = |provider| find_recent_price(provider, model, &Usage::NOTHING);
    if !STARTED.is_completed() && provider.and_then(find_price).is_none() {
        STARTED.call_once(|| drop(std::thread::Builder::new().spawn(Calculator::bundled)));
    }
}
