//! Ranks the passages of documents by BM25, in one pass and without an index.

use rayon::prelude::*;

use super::View;
use crate::{Error, Source, SourceKind};

const MAX_SHOWN_COUNT: usize = 8;
const MAX_PASSAGE_LINE_COUNT: u64 = 12;
const MAX_PASSAGE_WORD_COUNT: u32 = 120;
const MAX_TERM_COUNT: usize = 32;
/// Words are stemmed to this many bytes, so that `expired` and `expiry` are one term.
const STEM_BYTES: usize = 5;
/// The standard BM25 parameters.
const K1: f64 = 1.2;
const B: f64 = 0.75;

#[derive(Default)]
struct Passage {
    first_line: u64,
    last_line: u64,
    word_count: u32,
    term_counts: [u8; MAX_TERM_COUNT],
}

fn list_stems(text: &str) -> impl Iterator<Item = String> {
    let words =
        text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| {
        let is_identifier = word.contains(|character: char| character.is_ascii_digit());
        let stem = if is_identifier {
            word
        } else {
            word[..word.floor_char_boundary(STEM_BYTES)].trim_suffix('s')
        };
        stem.to_lowercase()
    })
}

/// Returns the passages that contain any of `terms`, the total passage count and the total word
/// count.
fn scan_passages(source: &Source, terms: &[String]) -> Result<(Vec<Passage>, u64, u64), Error> {
    let (mut matching, mut passage_count, mut word_count) = (Vec::new(), 0, 0);
    let mut buffer = Vec::new();
    for chunk in &source.text.chunks {
        let mut passage = Passage::default();
        for (number, line) in
            (chunk.first_line..).zip(source.read_chunk(chunk, &mut buffer)?.lines().chain([""]))
        {
            if passage.word_count == 0 {
                passage.first_line = number;
            }
            for stem in list_stems(line) {
                passage.word_count += 1;
                passage.last_line = number;
                terms
                    .iter()
                    .zip(&mut passage.term_counts)
                    .filter(|(term, _)| **term == stem)
                    .for_each(|(_, count)| *count = count.saturating_add(1));
            }
            let is_full = number - passage.first_line >= MAX_PASSAGE_LINE_COUNT
                || passage.word_count >= MAX_PASSAGE_WORD_COUNT;
            if passage.word_count > 0 && (is_full || line.trim().is_empty()) {
                passage_count += 1;
                word_count += u64::from(passage.word_count);
                matching.extend(
                    Some(std::mem::take(&mut passage))
                        .filter(|passage| passage.term_counts != [0; MAX_TERM_COUNT]),
                );
            }
        }
    }
    Ok((matching, passage_count, word_count))
}

impl View {
    /// Whether any source in the view is a document.
    pub fn has_documents(&self) -> bool {
        self.sources.iter().any(|source| source.get_kind() == SourceKind::Document)
    }

    /// Formats the document passages that best match the words of `query`, by descending score.
    pub fn search_passages(&self, query: &str) -> Result<String, Error> {
        let (passages, match_count) = self.rank_passages(query)?;
        let (text, count) = (passages.concat(), passages.len());
        Ok(format!(
            "{text}[best {count} of {match_count} matching passages; other words rank others first]"
        ))
    }

    /// Returns the best passages for `query` with their headings and line numbers, and the number
    /// of passages that match.
    pub fn rank_passages(&self, query: &str) -> Result<(Vec<String>, usize), Error> {
        let mut seen = std::collections::HashSet::new();
        let terms = list_stems(query).filter(|stem| seen.insert(stem.clone()));
        let terms: Vec<_> = terms.take(MAX_TERM_COUNT).collect();
        let documents: Vec<_> = self
            .sources
            .iter()
            .filter(|source| source.get_kind() == SourceKind::Document)
            .collect();
        let scans = documents
            .par_iter()
            .map(|source| scan_passages(source, &terms))
            .collect::<Result<Vec<_>, _>>()?;
        let passage_count = scans.iter().map(|scan| scan.1).sum::<u64>() as f64;
        let mean_word_count = scans.iter().map(|scan| scan.2).sum::<u64>() as f64 / passage_count;
        let passages: Vec<_> = documents
            .iter()
            .zip(&scans)
            .flat_map(|(source, scan)| scan.0.iter().map(move |passage| (*source, passage)))
            .collect();
        let compute_idf = |index: usize| {
            let frequency =
                passages.iter().filter(|(_, passage)| passage.term_counts[index] > 0).count()
                    as f64;
            (1.0 + (passage_count - frequency + 0.5) / (frequency + 0.5)).ln()
        };
        let weights: Vec<_> = (0..terms.len()).map(compute_idf).collect();
        let compute_score = |passage: &Passage| -> f64 {
            let length_factor =
                K1 * (1.0 - B + B * f64::from(passage.word_count) / mean_word_count);
            weights
                .iter()
                .zip(passage.term_counts.map(f64::from))
                .map(|(weight, count)| weight * count * (K1 + 1.0) / (count + length_factor))
                .sum()
        };
        let mut ranked: Vec<_> = passages
            .iter()
            .map(|(source, passage)| (compute_score(passage), source, passage))
            .collect();
        ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
        let mut texts = Vec::new();
        for (_, source, passage) in ranked.iter().take(MAX_SHOWN_COUNT) {
            let lines = source.read_lines(passage.first_line..=passage.last_line, 1000)?;
            let lines = lines.iter().map(|(number, text)| format!("{number}: {text}\n"));
            texts.push(format!("== {}\n{}", source.get_name(), lines.collect::<String>()));
        }
        Ok((texts, ranked.len()))
    }
}
