//! Counts the records that match a pattern, in groups.

use std::cmp::Reverse;
use std::fmt::Write;

use grep_matcher::{Captures, Matcher};
use grep_regex::RegexMatcher;
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::search::format_unfiltered_note;
use super::{Search, View};
use crate::syntax::clip_around;
use crate::{Error, Record, Source};

const MAX_SHOWN_COUNT: usize = 60;
const MAX_KEY_BYTES: usize = 100;
/// Further groups are merged, which bounds memory usage.
const MAX_GROUP_COUNT: usize = 100_000;
const MISSING_KEY: &str = "(none)";
const OVERFLOW_KEY: &str = "(others)";

/// The key by which matches are grouped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    /// The source's name.
    #[default]
    Source,
    /// The record's service, pod or program.
    Component,
    /// The record's local time, to the minute.
    Minute,
    /// The record's local time, to the hour.
    Hour,
    /// The text of the pattern's first capture group, or else of the whole match.
    Match,
}

type Counts = FxHashMap<String, u64>;

impl Grouping {
    /// Returns the key of `record`, or `None` if `matcher` does not match it.
    fn get_key(
        self,
        source: &Source,
        record: &Record<'_>,
        matcher: &RegexMatcher,
    ) -> Option<String> {
        let found = matcher.find(record.text.as_bytes()).ok()??;
        let format_time =
            |format| record.time.map_or(MISSING_KEY.into(), |time| time.format_local(format));
        Some(match self {
            Self::Source => source.get_name().to_owned(),
            Self::Component => record.component.as_deref().unwrap_or(source.get_stem()).to_owned(),
            Self::Minute => format_time("%F %R"),
            Self::Hour => format_time("%F %H:00"),
            Self::Match => {
                let mut captures = matcher.new_captures().ok()?;
                matcher.captures(record.text.as_bytes(), &mut captures).ok()?;
                let text = &record.text.as_bytes()[captures.get(1).unwrap_or(found)];
                clip_around(&String::from_utf8_lossy(text), 0, MAX_KEY_BYTES).into_owned()
            }
        })
    }
}

impl View {
    /// Formats the exact number of matching records in each group. In a source without records,
    /// lines are counted.
    pub fn count_matches(&self, search: &Search, grouping: Grouping) -> Result<String, Error> {
        let (matcher, mut counts, mut notes) =
            (search.build_matcher()?, Counts::default(), String::new());
        for source in self.select_sources(search.source.as_deref())? {
            let count_record = |counts: &mut Counts, record: &Record<'_>| {
                if let Some(key) = grouping.get_key(source, record, &matcher) {
                    *counts.entry(key).or_default() += 1;
                }
            };
            let mut has_matches = false;
            let merge = |chunk_counts: Counts| {
                for (key, count) in chunk_counts {
                    let is_retained = counts.len() < MAX_GROUP_COUNT || counts.contains_key(&key);
                    *counts
                        .entry(if is_retained { key } else { OVERFLOW_KEY.into() })
                        .or_default() += count;
                    has_matches = true;
                }
            };
            source.fold_records_or_lines(search.window, count_record, merge)?;
            notes.extend(format_unfiltered_note(source, search.window)?.filter(|_| has_matches));
        }
        let mut groups: Vec<_> = counts.into_iter().collect();
        groups.sort();
        if !matches!(grouping, Grouping::Minute | Grouping::Hour) {
            groups.sort_by_key(|(_, count)| Reverse(*count));
        }
        let (label, mut output) = (format!("{grouping:?}").to_lowercase(), String::new());
        for (key, count) in groups.iter().skip(search.skip_count).take(MAX_SHOWN_COUNT) {
            let _ = writeln!(output, "{label}={key}, matches={count}");
        }
        let next_index = search.skip_count.saturating_add(MAX_SHOWN_COUNT);
        if next_index < groups.len() {
            let rest_count = groups.len() - next_index;
            let _ = writeln!(
                notes,
                "[cut: {rest_count} more groups; call again with skip={next_index}]"
            );
        }
        Ok(format!(
            "{output}{notes}total_matches={}",
            groups.iter().map(|(_, count)| count).sum::<u64>()
        ))
    }
}
