//! Estimates the risk of a commit from its diff.

use std::collections::{BTreeMap, BTreeSet};

use blackboard_sources::{split_identifier, static_regex};

use crate::Category;

/// For each failure category, keywords of the code that typically causes it.
const RISK_KEYWORDS: &[(Category, &str)] = &[
    (
        Category::Latency,
        "query select index cache batch timeout sleep lock mutex sync await retry join preload regex pool concurrency parallel",
    ),
    (
        Category::Memory,
        "cache append evict ttl lru limit memory heap buffer retain close cleanup delete unbounded size capacity",
    ),
    (Category::Disk, "debug level verbose retention rotate sample temp cleanup compress"),
    (
        Category::Capacity,
        "pool connection conn close release defer batch limit max worker thread lock retry backoff transaction",
    ),
    (Category::Cpu, "regex loop hash compress sort poll retry backoff cpu limit"),
    (Category::Crash, "nil null init version require import probe env"),
];

/// Code with fewer terms, such as `SELECT 1`, could come from any commit.
const MIN_CODE_TERM_COUNT: usize = 3;

const STOP_WORDS: &str = "the and for with from that this not has was are into after before error err failed fail failure failing \
    return func func def var let const new nil null true false string int ctx context service svc request above below high rising off";

/// Lists the distinct words of `text`, stemmed so that `batching` equals `Batch`.
pub(super) fn list_terms(text: &str) -> BTreeSet<String> {
    let words = split_identifier(text).map(str::to_lowercase);
    let content_words = words.filter(|word| {
        word.len() >= 3
            && !word.contains(|character: char| character.is_ascii_digit())
            && !STOP_WORDS.split_whitespace().any(|stop| stop == word)
    });
    let stem = |word: String| {
        ["ing", "ed", "es", "s", "e"]
            .iter()
            .find_map(|suffix| word.strip_suffix(suffix).filter(|stem| stem.len() >= 4))
            .unwrap_or(&word)
            .to_owned()
    };
    content_words.map(stem).collect()
}

/// Whether the file at `path` can affect runtime behaviour.
pub(super) fn affects_runtime(path: &str) -> bool {
    !static_regex!(r"(?i)\.(?:md|rst|txt|css|scss|png|svg|snap)$|(?:^|/)(?:docs?|tests?|testdata|__tests__|spec|examples?|\.github)/|[._](?:test|spec)\.\w+$|(?:^|/)(?:test_\w+\.py|LICENSE|CODEOWNERS|Makefile)$").is_match(path) || path.contains("requirements")
}

/// The lines that a diff adds and removes, without comments.
pub(super) struct Diff<'a> {
    added: Vec<&'a str>,
    removed: Vec<&'a str>,
}

impl<'a> Diff<'a> {
    pub fn parse(text: &'a str) -> Self {
        let list_lines = |marker: char| {
            let lines = text
                .lines()
                .filter(|line| !line.starts_with("+++") && !line.starts_with("---"))
                .filter_map(|line| line.strip_prefix(marker))
                .map(str::trim);
            lines
                .filter(|line| {
                    line.contains(char::is_alphanumeric)
                        && !["//", "# ", "/*", "* ", "-- "]
                            .iter()
                            .any(|comment| line.starts_with(comment))
                })
                .collect()
        };
        Self { added: list_lines('+'), removed: list_lines('-') }
    }

    /// Returns the weight of each term of the changed lines. Removed terms have the highest weight:
    /// an error that contains an added term may only have been reworded.
    pub fn compute_term_weights(&self) -> BTreeMap<String, f64> {
        let (added, removed) =
            (list_terms(&self.added.join(" ")), list_terms(&self.removed.join(" ")));
        let get_weight = |term: &String| match (added.contains(term), removed.contains(term)) {
            (false, _) => 1.0,
            (true, false) => 0.6,
            (true, true) => 0.5,
        };
        added.union(&removed).map(|term| (term.clone(), get_weight(term))).collect()
    }

    /// Returns whether the diff adds `code`, apart from its literals, and does not merely move it.
    pub fn adds_code(&self, code: &str) -> bool {
        let terms = list_terms(&static_regex!(r"'[^']*'").remove_all(code));
        let is_in = |lines: &[&str]| terms.is_subset(&list_terms(&lines.join(" ")));
        terms.len() >= MIN_CODE_TERM_COUNT && is_in(&self.added) && !is_in(&self.removed)
    }

    /// Returns a risk from -1, for a diff that changes only logging, to 1, for a diff that changes
    /// values or removes behaviour.
    pub fn estimate_risk(&self, categories: &BTreeSet<Category>) -> f64 {
        let is_observability = |line: &&str| {
            static_regex!(
                r"(?i)\b(?:log|logger|slog|console|metrics?|span|tracer)\.\w+(?:\.\w+)*\("
            )
            .is_match(line)
        };
        if self.added.iter().chain(&self.removed).all(is_observability) {
            return if self.added.is_empty() && self.removed.is_empty() { 0.0 } else { -1.0 };
        }
        let get_key = |line: &str| {
            static_regex!(r#"^([^=:(]+[=:(]|\S+ v)"#).find_group(line).map(str::to_owned)
        };
        let get_literals = |line: &str| {
            static_regex!(r#"\d+|"[^"]*"|\b(?:true|false)\b|: \w+$"#)
                .find_ranges(line)
                .map(|range| line[range].to_owned())
                .collect::<Vec<_>>()
        };
        let list_settings = |lines: &[&'a str]| -> Vec<_> {
            lines
                .iter()
                .take(200)
                .filter(|line| !is_observability(line))
                .filter_map(|line| Some((get_key(line)?, get_literals(line))))
                .collect()
        };
        let (old_settings, new_settings) =
            (list_settings(&self.removed), list_settings(&self.added));
        let changes_value = old_settings.iter().any(|(old_key, old)| {
            new_settings
                .iter()
                .any(|(new_key, new)| old_key == new_key && old.len() == new.len() && old != new)
        });
        let list_calls = |lines: &[&'a str]| -> BTreeSet<&'a str> {
            let code = lines.iter().filter(|line| !is_observability(line));
            code.flat_map(|line| {
                static_regex!(r"(\w+)\(").find_group_ranges(line).map(|range| &line[range])
            })
            .collect()
        };
        let (old_calls, new_calls) = (list_calls(&self.removed), list_calls(&self.added));
        let drops_call = !old_calls.is_subset(&new_calls);
        // Calls that are replaced by others are more often a refactoring than lost behaviour.
        let removes_behaviour = drops_call && new_calls.is_subset(&old_calls);
        let loop_index = self.added.iter().position(|line| {
            static_regex!(r"^(?:for|while)\b|\.(?:forEach|map|each)\b").is_match(line)
        });
        let calls_in_loop = loop_index.is_some_and(|index| {
            self.added[index..].iter().any(|line| {
                static_regex!(r"(?i)await |\(ctx\b|\.(?:get|query|fetch|find|exec|put|call)\w*\(")
                    .is_match(line)
            })
        });
        let all_terms = list_terms(&[self.added.join(" "), self.removed.join(" ")].join(" "));
        let keywords = RISK_KEYWORDS
            .iter()
            .filter(|(category, _)| categories.contains(category))
            .flat_map(|(_, words)| list_terms(words));
        let keyword_count =
            keywords.filter(|keyword| all_terms.contains(keyword)).collect::<BTreeSet<_>>().len();
        let structural_risk = [
            (changes_value, 0.45),
            (drops_call, 0.15),
            (removes_behaviour, 0.35),
            (calls_in_loop, 0.55),
        ]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, weight)| weight)
        .sum::<f64>();
        (structural_risk.min(0.65) + 0.18 * keyword_count.min(2) as f64).min(1.0)
    }
}
