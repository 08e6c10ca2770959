//! Groups a log's records into patterns. Each record is in exactly one, so the pattern counts sum
//! to the record count.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};
use xxhash_rust::xxh3::xxh3_64;

use super::Histogram;
use crate::record::Record;
use crate::syntax::clip_around;
use crate::syntax::severity::infer_severity;
use crate::syntax::template::TemplateBuilder;
use crate::{Error, Location, Severity, Source, TimeSpan, find_failure_word};

/// Beyond this count, new patterns are merged into an ungrouped pattern. For warnings and errors
/// the limit is 1.5 times this count.
const MAX_PATTERN_COUNT: usize = 20_000;
/// A word becomes a wildcard once this many patterns differ only in that word.
const MIN_VARIANT_COUNT: usize = 12;
const MAX_TEMPLATE_BYTES: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 500;
const WILDCARD: &str = "*";

/// A group of log records that have the same template.
#[derive(Debug, Clone)]
pub struct Pattern {
    /// The message template, with `#` for numbers and ids and `*` for variable words.
    pub template: String,
    /// The component that the records name.
    pub component: Option<String>,
    /// The records' explicit level, or else the level inferred from their status or keywords.
    pub severity: Severity,
    /// Whether the records have an explicit level.
    pub has_level: bool,
    /// The records' HTTP status.
    pub status: Option<u16>,
    /// Whether the records report far longer durations than others with the same template.
    pub is_slow: bool,
    /// Whether the pattern collects unrelated records that exceeded the limit on patterns.
    pub is_ungrouped: bool,
    /// The number of records.
    pub count: u64,
    /// The location of the earliest record.
    pub location: Location,
    /// The message of the earliest record.
    pub message: String,
    /// The error field or innermost exception of the earliest record.
    pub cause: Option<String>,
    /// The first duration in `message`, in milliseconds.
    pub duration_ms: Option<f64>,
    /// The line of the last record.
    pub last_line: u64,
    /// The times of the earliest and the latest record.
    pub time_span: Option<TimeSpan>,
    /// The record counts over time.
    pub histogram: Histogram,
    template_hash: u64,
    /// The order of magnitude of `duration_ms`.
    duration_magnitude: u8,
}

impl Pattern {
    /// Adds the records of `other`, and keeps the earlier of the two example records.
    pub fn merge(&mut self, mut other: Self) {
        let get_order =
            |pattern: &Self| (pattern.time_span.map(|span| span.first), pattern.location.line);
        if get_order(&other) < get_order(self) {
            std::mem::swap(self, &mut other);
        }
        self.count += other.count;
        self.last_line = self.last_line.max(other.last_line);
        self.time_span = TimeSpan::merge(self.time_span, other.time_span);
        self.histogram.merge(&other.histogram);
    }

    /// Whether `message` mentions a release or a configuration change.
    pub fn mentions_change(&self) -> bool {
        let change = crate::static_regex!(
            r"(?ix) \b(?: deploy(?:ed|ing) | roll(?:ed|ing)\ (?:out|back) | rollout | releas(?:ed|ing)\ v?\d | upgrad(?:ed|ing) | migrat(?:ed|ing|ion)
            | config(?:uration)?\ (?:chang|updat|reload|appl) | (?:flag|setting|feature)\b.*\b(?:changed|enabled|disabled|set\ to) | rotated | failover | scaled )
            | \d\ ?->\ ?\d"
        );
        change.is_match(&self.message)
    }

    /// Hashes the pattern's component, explicit level and status.
    fn hash_context(&self) -> u64 {
        compute_hash((
            self.component.as_deref(),
            self.has_level.then_some(self.severity),
            self.status,
        ))
    }

    fn set_template(&mut self, template: String) {
        self.template_hash = xxh3_64(template.as_bytes());
        self.template = template;
    }
}

fn compute_hash(value: impl Hash) -> u64 {
    // FxHash alone collides too often for a hash that replaces its key.
    xxh3_64(&FxBuildHasher.hash_one(value).to_le_bytes())
}

/// Infers the severity of a record that has no explicit level.
pub(crate) fn infer_record_severity(record: &Record<'_>, status: Option<u16>) -> Severity {
    match status {
        Some(status) if record.cause.is_none() => Severity::from_http_status(status),
        _ if record.cause.is_some() => Severity::Error,
        _ => infer_severity(&record.message),
    }
}

#[derive(Default)]
struct PatternTable {
    patterns: Vec<Pattern>,
    indexes: FxHashMap<(u64, u64, u8), usize>,
    builder: TemplateBuilder,
    /// Whether `merge_variable_words` no longer reduces the pattern count enough.
    is_saturated: bool,
}

impl PatternTable {
    fn add_record(&mut self, record: &Record<'_>) {
        let template_hash = xxh3_64(self.builder.build(&record.message, record.cause.as_deref()));
        let (status, duration_ms) =
            (record.status.or(self.builder.status), self.builder.duration_ms);
        let duration_magnitude =
            duration_ms.map_or(0, |duration| (duration as u64).max(1).ilog10() as u8);
        let key = (
            compute_hash((record.component.as_deref(), record.severity, status)),
            template_hash,
            duration_magnitude,
        );
        let index = *self.indexes.entry(key).or_insert(self.patterns.len());
        if let Some(pattern) = self.patterns.get_mut(index)
            && pattern.time_span.is_none_or(|span| record.time >= Some(span.first))
        {
            pattern.count += 1;
            pattern.last_line = record.location.line;
            pattern.time_span = TimeSpan::merge(pattern.time_span, record.time.map(TimeSpan::from));
            record.time.into_iter().for_each(|time| pattern.histogram.add(time));
            return;
        }
        let template = self.builder.get_template();
        let clip_message = |text: &str| {
            clip_around(
                text,
                if text.len() > MAX_MESSAGE_BYTES {
                    find_failure_word(text).unwrap_or(0)
                } else {
                    0
                },
                MAX_MESSAGE_BYTES,
            )
            .into_owned()
        };
        let mut pattern = Pattern {
            template: String::from_utf8_lossy(&template[..template.len().min(MAX_TEMPLATE_BYTES)])
                .into_owned(),
            component: record.component.as_deref().map(str::to_owned),
            severity: record.severity.unwrap_or_else(|| infer_record_severity(record, status)),
            has_level: record.severity.is_some(),
            status,
            is_slow: false,
            is_ungrouped: false,
            count: 1,
            location: record.location,
            message: clip_message(&record.message),
            cause: record.cause.as_deref().map(clip_message),
            duration_ms,
            last_line: record.location.line,
            time_span: record.time.map(TimeSpan::from),
            histogram: Histogram::default(),
            template_hash,
            duration_magnitude,
        };
        record.time.into_iter().for_each(|time| pattern.histogram.add(time));
        match self.patterns.get_mut(index) {
            Some(later) => later.merge(pattern),
            None => self.patterns.push(pattern),
        }
    }

    fn add_pattern(&mut self, mut pattern: Pattern) {
        let get_key = |pattern: &Pattern| {
            (pattern.hash_context(), pattern.template_hash, pattern.duration_magnitude)
        };
        if self.patterns.len() >= MAX_PATTERN_COUNT
            && !self.indexes.contains_key(&get_key(&pattern))
        {
            if !self.is_saturated {
                self.is_saturated = true;
                self.merge_variable_words();
                self.is_saturated = self.patterns.len() * 4 > MAX_PATTERN_COUNT * 3;
            }
            let is_failure = pattern.severity >= Severity::Warning;
            if self.patterns.len()
                >= MAX_PATTERN_COUNT + usize::from(is_failure) * MAX_PATTERN_COUNT / 2
            {
                pattern = Pattern {
                    is_ungrouped: true,
                    component: None,
                    status: None,
                    has_level: true,
                    duration_magnitude: 0,
                    ..pattern
                };
                pattern.set_template(WILDCARD.to_owned());
            }
        }
        let index = *self.indexes.entry(get_key(&pattern)).or_insert(self.patterns.len());
        match self.patterns.get_mut(index) {
            Some(known) => known.merge(pattern),
            None => self.patterns.push(pattern),
        }
    }

    /// Replaces with a wildcard each word that takes many values, such as a user's name.
    fn merge_variable_words(&mut self) {
        // For each word of a template, a hash of the pattern without that word.
        let hash_without_each_word = |pattern: &Pattern| {
            let word_hashes: Vec<_> =
                pattern.template.split(' ').enumerate().map(compute_hash).collect();
            let total = word_hashes
                .iter()
                .fold(compute_hash((pattern.hash_context(), pattern.severity)), |sum, word| {
                    sum.wrapping_add(*word)
                });
            word_hashes
                .into_iter()
                .enumerate()
                .map(move |(index, word)| total.wrapping_sub(word).wrapping_add(index as u64))
        };
        let mut previous_count = usize::MAX;
        while (MIN_VARIANT_COUNT..previous_count).contains(&self.patterns.len()) {
            previous_count = self.patterns.len();
            // The variant count and the record count, for each template with one word omitted.
            let mut variant_groups: FxHashMap<u64, (usize, u64)> = FxHashMap::default();
            for pattern in &self.patterns {
                for (group, word) in
                    hash_without_each_word(pattern).zip(pattern.template.split(' '))
                {
                    let (variant_count, record_count) = variant_groups.entry(group).or_default();
                    *variant_count += if word == WILDCARD { MIN_VARIANT_COUNT } else { 1 };
                    *record_count += if word == WILDCARD { 0 } else { pattern.count };
                }
            }
            self.indexes.clear();
            for mut pattern in std::mem::take(&mut self.patterns) {
                let mut words: Vec<_> = pattern.template.split(' ').collect();
                // A value that is far rarer than the other variants may be an anomaly, so it is
                // kept.
                let is_variable = |(variant_count, record_count): (usize, u64)| {
                    variant_count >= MIN_VARIANT_COUNT
                        && pattern.count * 50 * variant_count as u64 > record_count
                };
                let variable_index =
                    hash_without_each_word(&pattern).zip(&words).position(|(group, word)| {
                        *word != WILDCARD && is_variable(variant_groups[&group])
                    });
                if let Some(index) = variable_index.filter(|_| words.len() > 1) {
                    words[index] = WILDCARD;
                    pattern.set_template(words.join(" "));
                }
                self.add_pattern(pattern);
            }
        }
    }

    /// Merges the duration ranges of each template into one normal pattern and one slow pattern.
    fn finish(mut self) -> Vec<Pattern> {
        self.merge_variable_words();
        self.patterns.sort_by_cached_key(|pattern| {
            (pattern.hash_context(), pattern.template_hash, pattern.duration_magnitude)
        });
        let mut merged: Vec<Pattern> = Vec::new();
        for group in self.patterns.chunk_by(|left, right| {
            left.template_hash == right.template_hash && left.hash_context() == right.hash_context()
        }) {
            let total_count: u64 = group.iter().map(|pattern| pattern.count).sum();
            let baseline_magnitude = group
                .iter()
                .find(|pattern| pattern.count * 10 >= total_count)
                .map_or(0, |pattern| pattern.duration_magnitude);
            let first_index = merged.len();
            for pattern in group {
                let excess = pattern.duration_magnitude.saturating_sub(baseline_magnitude);
                let is_slow = excess >= 2 || (excess == 1 && pattern.count * 200 <= total_count);
                match merged[first_index..].iter_mut().find(|other| other.is_slow == is_slow) {
                    Some(other) => other.merge(Pattern { is_slow, ..pattern.clone() }),
                    None => merged.push(Pattern { is_slow, ..pattern.clone() }),
                }
            }
        }
        merged.sort_by_key(|pattern| pattern.location);
        merged
    }
}

impl Source {
    /// Returns the patterns of the records within the time window, ordered by `location`.
    pub fn get_patterns(&self) -> Result<&[Pattern], Error> {
        if let Some(patterns) = self.patterns.get() {
            return Ok(patterns);
        }
        let mut table = PatternTable::default();
        self.fold_records(PatternTable::add_record, |chunk_table| {
            chunk_table.patterns.into_iter().for_each(|pattern| table.add_pattern(pattern))
        })?;
        let patterns = table.finish();
        Ok(self.patterns.get_or_init(|| patterns))
    }
}
