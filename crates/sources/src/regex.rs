//! Regular expressions that are compiled once, at first use.

/// A `&'static Regex` for a literal pattern. Classes such as `\w` and `\b` are ASCII unless the
/// pattern turns Unicode on, which keeps compilation and matching fast.
#[macro_export]
macro_rules! static_regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<$crate::TextRegex> =
            std::sync::LazyLock::new(|| $crate::TextRegex::compile($pattern));
        &*REGEX
    }};
}

/// An ASCII-mode regular expression over UTF-8 text.
#[derive(Debug)]
pub struct TextRegex(regex::bytes::Regex);

impl TextRegex {
    /// Compiles a pattern that is part of the program. An invalid one is a bug, so it panics.
    #[expect(clippy::expect_used, reason = "ignoring an invalid pattern could disable masking")]
    pub fn compile(pattern: &str) -> Self {
        Self(
            regex::bytes::RegexBuilder::new(pattern)
                .unicode(false)
                .build()
                .expect("invalid pattern"),
        )
    }

    /// Whether the pattern matches anywhere in `text`.
    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes())
    }

    /// The byte range of every match.
    pub fn find_ranges<'a>(
        &'a self,
        text: &'a str,
    ) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.0.find_iter(text.as_bytes()).map(|found| widen_to_characters(text, found.range()))
    }

    /// For every match, the range of its last participating group, or else of the whole match.
    pub fn find_group_ranges<'a>(
        &'a self,
        text: &'a str,
    ) -> impl Iterator<Item = std::ops::Range<usize>> {
        let matches = self.0.captures_iter(text.as_bytes());
        matches.filter_map(|groups| {
            Some(widen_to_characters(text, groups.iter().flatten().last()?.range()))
        })
    }

    /// The text of the first match's last participating group, or else of the whole match.
    pub fn find_group<'a>(&'a self, text: &'a str) -> Option<&'a str> {
        self.find_group_ranges(text).next().map(|range| &text[range])
    }

    /// The first `N` groups of the first match. A group that did not participate is empty.
    pub fn find_groups<'a, const N: usize>(&self, text: &'a str) -> Option<[&'a str; N]> {
        let groups = self.0.captures(text.as_bytes())?;
        let get_text =
            |found: regex::bytes::Match<'_>| &text[widen_to_characters(text, found.range())];
        Some(std::array::from_fn(|index| groups.get(index + 1).map_or("", get_text)))
    }

    /// Returns `text` with all matches removed.
    pub fn remove_all(&self, text: &str) -> String {
        String::from_utf8_lossy_owned(self.0.replace_all(text.as_bytes(), &b""[..]).into_owned())
    }
}

fn widen_to_characters(text: &str, range: std::ops::Range<usize>) -> std::ops::Range<usize> {
    text.floor_char_boundary(range.start)..text.ceil_char_boundary(range.end)
}
