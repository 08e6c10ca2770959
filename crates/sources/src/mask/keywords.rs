//! Finds the keywords that indicate a secret in one pass, so that text without secrets is fast to
//! scan.

use std::sync::LazyLock;

use super::formats::RULES;
use super::settings;

/// The check that a keyword triggers.
#[derive(Clone, Copy)]
pub(super) enum Trigger {
    SettingName,
    Rule(usize),
}

const HASH_BITS: u32 = 15;

/// Keywords by their first three bytes. There are too many for aho-corasick's SIMD search, and its
/// automaton takes three times as long as this table.
struct KeywordIndex {
    /// For each hash, 0 or the index of a bucket.
    bucket_indexes: Box<[u8; 1 << HASH_BITS]>,
    buckets: Vec<Vec<(&'static str, Trigger)>>,
}

/// Hashes a three-byte prefix, ignoring letter case.
fn hash_prefix(&[first, second, third]: &[u8; 3]) -> usize {
    hash_low_bytes(u32::from_le_bytes([first, second, third, 0]) | 0x20_2020)
}

/// Hashes the three low bytes of `word`. The shifted multiplier discards the fourth.
fn hash_low_bytes(word: u32) -> usize {
    (word.wrapping_mul(0x9e37_79b1 << 8) >> (32 - HASH_BITS)) as usize
}

/// Returns how many leading bytes of `bytes` certainly start no keyword. It tests five offsets with
/// one load and one branch.
fn count_skippable_bytes(bytes: &[u8], index: &KeywordIndex) -> usize {
    let mut offset = 0;
    while let Some(word) = bytes[offset..].first_chunk() {
        let word = u64::from_le_bytes(*word) | u64::from_le_bytes([0x20; 8]);
        let find_bucket = |shift: u32| index.bucket_indexes[hash_low_bytes((word >> shift) as u32)];
        if [0, 8, 16, 24, 32].into_iter().fold(0, |found, shift| found | find_bucket(shift)) != 0 {
            break;
        }
        offset += 5;
    }
    offset
}

static INDEX: LazyLock<KeywordIndex> = LazyLock::new(|| {
    let mut index = KeywordIndex { bucket_indexes: Box::new([0; _]), buckets: vec![Vec::new()] };
    let setting_keywords =
        settings::KEYWORDS.iter().map(|keyword| (*keyword, Trigger::SettingName));
    let rule_keywords = RULES.iter().enumerate().flat_map(|(index, rule)| {
        rule.keywords.iter().map(move |keyword| (*keyword, Trigger::Rule(index)))
    });
    for (keyword, trigger) in setting_keywords.chain(rule_keywords) {
        let bytes = keyword.as_bytes();
        let bucket_index = &mut index.bucket_indexes[hash_prefix(&[bytes[0], bytes[1], bytes[2]])];
        if *bucket_index == 0 {
            *bucket_index = index.buckets.len() as u8;
            index.buckets.push(Vec::new());
        }
        index.buckets[usize::from(*bucket_index)].push((keyword, trigger));
    }
    index
});

/// Calls `visit` with the offset of each keyword, in order.
pub(super) fn for_each_keyword(text: &str, mut visit: impl FnMut(Trigger, usize)) {
    let (bytes, index, mut offset) = (text.as_bytes(), &*INDEX, 0);
    let get_bucket_index =
        |prefix: &[u8; 3]| usize::from(index.bucket_indexes[hash_prefix(prefix)]);
    loop {
        offset += count_skippable_bytes(&bytes[offset..], index);
        let Some(distance) =
            bytes[offset..].array_windows().position(|prefix| get_bucket_index(prefix) != 0)
        else {
            return;
        };
        offset += distance;
        for (keyword, trigger) in
            &index.buckets[bytes[offset..].first_chunk().map_or(0, get_bucket_index)]
        {
            if bytes
                .get(offset..offset + keyword.len())
                .is_some_and(|word| word.eq_ignore_ascii_case(keyword.as_bytes()))
            {
                visit(*trigger, offset);
            }
        }
        offset += 1;
    }
}
