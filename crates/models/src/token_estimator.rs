//! Estimates token counts without a tokenizer.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Estimates tokens by character class, calibrated by the model's last reported count.
#[derive(Debug)]
pub struct TokenEstimator {
    /// The model's tokens per 1,000 uncalibrated tokens.
    scale: AtomicU64,
    /// The last reported count minus the scaled estimate; `u64::MAX` before any report.
    surplus: AtomicU64,
}

impl TokenEstimator {
    pub fn new() -> Self {
        Self { scale: AtomicU64::new(1000), surplus: AtomicU64::new(u64::MAX) }
    }

    pub fn estimate_tokens(&self, text: &str) -> u64 {
        (estimate_base_tokens(text) * self.scale.load(Relaxed)).div_ceil(1000)
    }

    /// Returns an upper bound on the token count. The constant covers the chat template and schema.
    pub fn estimate_upper_bound(&self, text: &str) -> u64 {
        let tokens = self.estimate_tokens(text);
        match self.surplus.load(Relaxed) {
            u64::MAX => tokens + tokens / 2 + 64,
            surplus => (tokens + tokens / 4 + 64).saturating_add(surplus),
        }
    }

    /// Calibrates from the reported `tokens` for `text`. A scale outside 400..=4000 is implausible
    /// for any tokenizer and is ignored, so invalid server counts cannot corrupt the estimates.
    pub fn calibrate(&self, text: &str, tokens: u64) {
        let base_count = estimate_base_tokens(text).max(1);
        let scale = tokens.saturating_mul(1000).div_ceil(base_count);
        if (400..=4000).contains(&scale) {
            self.scale.store(scale, Relaxed);
        }
        if scale >= 400 {
            let scaled_count = base_count * self.scale.load(Relaxed) / 1000;
            self.surplus.store(tokens.saturating_sub(scaled_count), Relaxed);
        }
    }
}

/// Returns the uncalibrated estimate. Letters cost a fraction of a token each; digits and
/// punctuation cost nearly one.
fn estimate_base_tokens(text: &str) -> u64 {
    // Branchless code with 16-bit sums lets the compiler vectorize this.
    let weigh_in_twelfths = |&byte: &u8| {
        let is_rare = byte.is_ascii_uppercase() | (byte >= 128);
        let discount = 9 * u8::from(byte == b' ')
            + 7 * u8::from(byte.is_ascii_lowercase())
            + 5 * u8::from(is_rare);
        u16::from(10 - discount)
    };
    let sum_chunk = |chunk: &[u8]| u64::from(chunk.iter().map(weigh_in_twelfths).sum::<u16>());
    text.as_bytes().chunks(4096).map(sum_chunk).sum::<u64>().div_ceil(12)
}

/// Returns a high estimate, for `text` that must fit a budget under any common tokenizer.
pub fn estimate_token_upper_bound(text: &str) -> u64 {
    estimate_base_tokens(text).max(text.len().div_ceil(4) as u64)
}

/// Returns whether `tokens` is implausibly low for `text`: most words take at least one token.
pub fn is_implausible_count(tokens: u64, text: &str) -> bool {
    let words = text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric() && byte.is_ascii());
    tokens < text.len() as u64 / 5
        && tokens < words.filter(|word| !word.is_empty()).count() as u64 * 9 / 10
}
