//! The overview of a specialist's sources, which fits a token budget regardless of their size.

mod excerpts;
mod headings;
mod listing;

use std::collections::{BTreeMap, HashMap, HashSet};

use rayon::prelude::*;

use self::excerpts::{Excerpt, HIGH_PRIORITY_WEIGHT, ShownLine, list_excerpts, number_lines};
use self::headings::{
    MAX_NAMED_COLUMN_COUNT, describe_source_tables, describe_table, format_count, format_inventory,
    format_source_heading,
};
use super::View;
use crate::{Error, Location, Source, SourceKind};

const LEGEND: &str =
    "A line is shown as `NUMBER: text`. `NUMBER (30x, FIRST to LAST): text` stands for 30 like it.";
/// Tokens reserved in the section of a log or a diff for the count of omitted lines.
const OMISSION_NOTE_TOKENS: u64 = 22;
/// After this many consecutive excerpts exceed the budget, no more excerpts are tried.
const MAX_CONSECUTIVE_SKIP_COUNT: usize = 30;

/// The content that an overview shows first.
#[derive(Debug, Clone, Default)]
pub struct Highlights {
    /// The analyzers' findings, the most important first.
    pub findings: Vec<String>,
    /// The lines to show before any others, the most important first.
    pub locations: Vec<Location>,
    /// Warnings about skipped files, masked secrets and time filtering.
    pub warnings: Vec<String>,
}

/// One source's part of the overview.
#[derive(Default, Clone)]
struct Section {
    heading: String,
    tables: Vec<String>,
    lines: BTreeMap<(u64, u32), String>,
    is_whole: bool,
    shown_pattern_count: u64,
    shown_record_count: u64,
}

#[derive(Clone)]
struct OverviewBuilder<'a> {
    view: &'a View,
    count_tokens: &'a dyn Fn(&str) -> u64,
    used_tokens: u64,
    preamble: Vec<String>,
    /// The sections, keyed by source index.
    sections: BTreeMap<usize, Section>,
}

impl View {
    /// Formats the overview in at most `max_tokens`, as `count_tokens` counts them.
    pub fn format_overview(
        &self,
        highlights: &Highlights,
        max_tokens: u64,
        count_tokens: impl Fn(&str) -> u64,
    ) -> Result<String, Error> {
        let excerpts = self
            .sources
            .par_iter()
            .map(|source| list_excerpts(source))
            .collect::<Result<Vec<_>, _>>()?;
        let union_tables = self.list_union_tables()?;
        let mut builder = OverviewBuilder {
            view: self,
            count_tokens: &count_tokens,
            used_tokens: 0,
            preamble: Vec::new(),
            sections: BTreeMap::new(),
        };
        // The remaining tokens are reserved for the names of omitted sources.
        let limit = max_tokens - if self.sources.len() > 1 { max_tokens / 20 } else { 0 };
        builder.add_list("Findings", &highlights.findings, limit * 3 / 10);
        builder.add_list("Warnings", &highlights.warnings, builder.used_tokens + limit / 8);
        let union_lines = union_tables
            .par_iter()
            .map(|table| describe_table(table, MAX_NAMED_COLUMN_COUNT))
            .collect::<Result<Vec<_>, _>>()?;
        for line in format_inventory(self)?.into_iter().chain(union_lines) {
            builder.add_preamble_line(line, limit * 6 / 10);
        }
        builder.add_preamble_line(LEGEND.to_owned(), limit * 3 / 4);

        let merged_ids: HashSet<_> = union_tables
            .iter()
            .filter(|table| !table.is_mixed)
            .flat_map(|table| &table.sources)
            .map(|source| source.origin.id)
            .collect();
        let mut full_text_builder = builder.clone();
        if (self.sources.iter().map(|source| source.text.line_count).sum::<u64>() <= limit
            || self.sources.iter().any(|source| !source.window.is_unbounded()))
            && full_text_builder.add_whole_sources(limit, true)?
            && full_text_builder.add_tables(&merged_ids, limit)?
        {
            return full_text_builder.finish(max_tokens);
        }
        let mut ranked: Vec<_> = excerpts
            .iter()
            .enumerate()
            .flat_map(|(index, excerpts)| {
                excerpts.iter().map(move |(weight, excerpt)| (*weight, index, excerpt))
            })
            .collect();
        ranked.sort_by_key(|(weight, ..)| -weight);
        penalize_repeated_patterns(&mut ranked);
        builder.add_highlights(&highlights.locations, limit)?;
        let high_priority_count =
            ranked.partition_point(|(weight, ..)| *weight >= HIGH_PRIORITY_WEIGHT);
        builder.add_excerpts(
            &ranked[..high_priority_count],
            builder.compute_partial_limit(limit, 3, 4),
        )?;
        builder.add_tables(&merged_ids, builder.compute_partial_limit(limit, 3, 4))?;
        builder.add_whole_sources(builder.compute_partial_limit(limit, 1, 2), false)?;
        builder.add_excerpts(&ranked, limit)?;
        builder.finish(max_tokens)
    }
}

/// Reduces the weight of a pattern for each earlier occurrence of its template.
fn penalize_repeated_patterns(ranked: &mut [(i32, usize, &Excerpt<'_>)]) {
    let mut counts: HashMap<&str, i32> = HashMap::new();
    for (weight, _, excerpt) in ranked.iter_mut() {
        if let Excerpt::Pattern(pattern) = excerpt {
            let count = counts.entry(&pattern.template).or_insert(-1);
            *count += 1;
            *weight -= 25 * *count;
        }
    }
    ranked.sort_by_key(|(weight, ..)| -weight);
}

impl OverviewBuilder<'_> {
    fn count_line_tokens(&self, line: &str) -> u64 {
        (self.count_tokens)(line) + 1
    }

    /// Returns `used_tokens` plus the fraction `numerator / denominator` of the tokens left in
    /// `limit`.
    fn compute_partial_limit(&self, limit: u64, numerator: u64, denominator: u64) -> u64 {
        self.used_tokens + limit.saturating_sub(self.used_tokens) * numerator / denominator
    }

    fn try_reserve_tokens(&mut self, tokens: u64, limit: u64) -> bool {
        let fits = self.used_tokens + tokens <= limit;
        self.used_tokens += if fits { tokens } else { 0 };
        fits
    }

    fn add_preamble_line(&mut self, line: String, limit: u64) -> bool {
        let fits = self.try_reserve_tokens(self.count_line_tokens(&line), limit);
        self.preamble.extend(fits.then_some(line));
        fits
    }

    /// Adds the leading `items` that fit in `limit`, under a heading that has their count.
    fn add_list(&mut self, title: &str, items: &[String], limit: u64) {
        let format_heading = |count: usize| {
            if count < items.len() {
                format!("{title} ({count} of {}):", items.len())
            } else {
                format!("{title}:")
            }
        };
        if items.is_empty()
            || !self.try_reserve_tokens(
                self.count_line_tokens(&format_heading(items.len() - 1)) + 2,
                limit,
            )
        {
            return;
        }
        let heading_index = self.preamble.len();
        let count = items
            .iter()
            .take_while(|item| self.add_preamble_line(format!("- {item}"), limit))
            .count();
        self.preamble.insert(heading_index, format_heading(count));
    }

    /// Adds the `lines` that are not yet in section `index`, if they all fit in `limit`.
    fn add_lines(
        &mut self,
        index: usize,
        mut lines: Vec<ShownLine>,
        limit: u64,
    ) -> Result<bool, Error> {
        let source = &self.view.sources[index];
        let (heading, mut tokens) = match self.sections.get(&index) {
            Some(section) => {
                lines.retain(|(position, _)| !section.lines.contains_key(position));
                (None, 0)
            }
            None => {
                let heading = format_source_heading(source)?;
                let tokens = self.count_line_tokens(&heading)
                    + if matches!(source.get_kind(), SourceKind::Log | SourceKind::Diff) {
                        OMISSION_NOTE_TOKENS
                    } else {
                        0
                    };
                (Some(heading), tokens)
            }
        };
        tokens += lines.iter().map(|(_, line)| self.count_line_tokens(line)).sum::<u64>();
        let fits = self.try_reserve_tokens(tokens, limit);
        if fits {
            self.sections
                .entry(index)
                .or_insert_with(|| Section {
                    heading: heading.unwrap_or_default(),
                    ..Section::default()
                })
                .lines
                .extend(lines);
        }
        Ok(fits)
    }

    /// Adds whole sources, the shortest first, and returns whether all fit.
    fn add_whole_sources(&mut self, limit: u64, includes_empty: bool) -> Result<bool, Error> {
        let mut indexes: Vec<_> = (0..self.view.sources.len()).collect();
        indexes.sort_by_key(|index| self.view.sources[*index].text.byte_count);
        for index in indexes {
            let source = &self.view.sources[index];
            // Among many sources, the findings are more informative than one small cluster state
            // file.
            let is_skipped = source.text.byte_count == 0
                || (source.get_kind() == SourceKind::ClusterState && self.view.sources.len() > 20);
            if !includes_empty
                && (is_skipped
                    || (source.get_kind() == SourceKind::Log && self.sections.contains_key(&index)))
            {
                continue;
            }
            if estimate_visible_bytes(source)? > limit.saturating_mul(8)
                || !self.add_lines(
                    index,
                    number_lines(source.read_lines(1..=u64::MAX, usize::MAX)?),
                    limit,
                )?
            {
                return Ok(false);
            }
            self.sections.entry(index).or_default().is_whole = true;
        }
        Ok(true)
    }

    /// Describes the tables of the sources that no union table covers, and returns whether all fit.
    fn add_tables(&mut self, merged_ids: &HashSet<u32>, limit: u64) -> Result<bool, Error> {
        let mut indexes: Vec<_> = (0..self.view.sources.len())
            .filter(|index| !merged_ids.contains(&self.view.sources[*index].origin.id))
            .collect();
        indexes.sort_by_key(|index| self.view.sources[*index].get_kind() == SourceKind::Log);
        let mut skipped_count = 0;
        for index in indexes {
            let tables = describe_source_tables(&self.view.sources[index], MAX_NAMED_COLUMN_COUNT)?;
            let tokens: u64 = tables.iter().map(|line| self.count_line_tokens(line)).sum();
            if tables.is_empty() {
                continue;
            } else if self.add_lines(index, Vec::new(), limit.saturating_sub(tokens))?
                && self.try_reserve_tokens(tokens, limit)
            {
                self.sections.entry(index).or_default().tables = tables;
            } else {
                skipped_count += 1;
            }
            if skipped_count > 2 {
                break;
            }
        }
        Ok(skipped_count == 0)
    }

    fn add_highlights(&mut self, locations: &[Location], limit: u64) -> Result<(), Error> {
        let mut excerpts = Vec::new();
        for location in locations {
            let Ok(index) = self.view.get_source_index(location.source_id) else { continue };
            let source = &self.view.sources[index];
            let patterns =
                if source.get_kind() == SourceKind::Log { source.get_patterns()? } else { &[] };
            let pattern = patterns
                .binary_search_by_key(location, |pattern| pattern.location)
                .map(|position| &patterns[position]);
            excerpts.push((index, pattern.map_or(Excerpt::Located(*location), Excerpt::Pattern)));
        }
        let ranked: Vec<_> = excerpts.iter().map(|(index, excerpt)| (0, *index, excerpt)).collect();
        let has_only_build_logs =
            self.view.sources.iter().all(|source| source.get_kind() == SourceKind::BuildLog);
        self.add_excerpts(
            &ranked,
            if has_only_build_logs { limit } else { self.compute_partial_limit(limit, 1, 2) },
        )
    }

    fn add_excerpts(
        &mut self,
        ranked: &[(i32, usize, &Excerpt<'_>)],
        limit: u64,
    ) -> Result<(), Error> {
        let mut skipped_count = 0;
        for &(_, index, excerpt) in ranked {
            if self.sections.get(&index).is_some_and(|section| section.is_whole) {
                continue;
            }
            let lines = excerpt.render(&self.view.sources[index])?;
            let Some(first_line) = lines.first().cloned() else { continue };
            let is_new = self
                .sections
                .get(&index)
                .is_none_or(|section| !section.lines.contains_key(&first_line.0));
            let is_added = self.add_lines(index, lines, limit)?
                || (matches!(excerpt, Excerpt::Pattern(_))
                    && self.add_lines(index, vec![first_line], limit)?);
            if let (Excerpt::Pattern(pattern), Some(section)) =
                (excerpt, self.sections.get_mut(&index).filter(|_| is_added && is_new))
            {
                section.shown_pattern_count += 1;
                section.shown_record_count += pattern.count;
            }
            skipped_count = if is_added { 0 } else { skipped_count + 1 };
            if skipped_count >= MAX_CONSECUTIVE_SKIP_COUNT {
                break;
            }
        }
        Ok(())
    }

    fn finish(mut self, max_tokens: u64) -> Result<String, Error> {
        let mut lines = std::mem::take(&mut self.preamble);
        for (index, section) in &self.sections {
            let source = &self.view.sources[*index];
            lines.extend(
                [&section.heading]
                    .into_iter()
                    .chain(&section.tables)
                    .chain(section.lines.values())
                    .cloned(),
            );
            if source.get_kind() == SourceKind::Diff && !section.is_whole {
                let line_count = source.text.line_count - section.lines.len() as u64;
                lines.push(format!("[{} not shown]", format_count(line_count, "more line")));
            }
            if source.get_kind() == SourceKind::Log && !section.is_whole {
                let record_count = source.get_summary()?.record_count - section.shown_record_count;
                let pattern_count =
                    source.get_patterns()?.len() as u64 - section.shown_pattern_count;
                lines.extend((record_count > 0).then(|| {
                    format!(
                        "[{} in {}]",
                        format_count(record_count, "more record"),
                        format_count(pattern_count, "pattern")
                    )
                }));
            }
        }
        let omitted_indexes: Vec<_> = (0..self.view.sources.len())
            .filter(|index| !self.sections.contains_key(index))
            .collect();
        let mut last_line = format!("Not shown, {} more:", omitted_indexes.len());
        let fits = |line: &str| self.used_tokens + self.count_line_tokens(line) <= max_tokens;
        for index in &omitted_indexes {
            let extended_line = format!("{last_line} {}", self.view.sources[*index].get_name());
            if !fits(&extended_line) {
                break;
            }
            last_line = extended_line;
        }
        lines.extend(Some(last_line).filter(|line| !omitted_indexes.is_empty() && fits(line)));
        Ok(lines.join("\n"))
    }
}

/// Estimates the number of bytes of `source` within the time window.
fn estimate_visible_bytes(source: &Source) -> Result<u64, Error> {
    let summary = source.get_summary()?;
    let visible_fraction = (summary.record_count + 1) as f64
        / (summary.record_count + summary.excluded_record_count + 1) as f64;
    Ok((source.text.byte_count as f64 * visible_fraction) as u64)
}
