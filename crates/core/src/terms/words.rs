//! Splits text into the words that identifiers and claims are compared by.

/// Function words, and words that any answer may use to refer to its evidence.
const STOP_WORDS: &str = "a about after all also an and any are as at be because been before but by \
    can cause caused could did does due each entries entry for from had has have in into is it its \
    may more no not now of off on one only or other out over per root so some such than that the \
    their them then there these they this those to too under up was were what when where which \
    while who why will with would yes";
const STEM_CHARS: usize = 4;
const MIN_WORD_CHARS: usize = 3;
/// Scripts from this code point on have no spaces, so each character counts as a word.
const FIRST_IDEOGRAPH: char = '\u{2e80}';

pub(super) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.split(' ').any(|stop_word| stop_word.eq_ignore_ascii_case(word))
}

/// Splits `text` at punctuation, between letters and digits, and inside camelCase.
pub(super) fn split_segments(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|character: char| !character.is_alphanumeric());
        let mut characters = rest.char_indices().peekable();
        let (_, mut previous) = characters.next()?;
        let mut end = rest.len();
        while let Some((index, current)) = characters.next() {
            let starts_word = previous.is_lowercase()
                || characters.peek().is_some_and(|(_, next)| next.is_lowercase());
            if !current.is_alphanumeric()
                || previous.is_numeric() != current.is_numeric()
                || (current.is_uppercase() && starts_word)
                || previous.max(current) >= FIRST_IDEOGRAPH
            {
                end = index;
                break;
            }
            previous = current;
        }
        let segment;
        (segment, rest) = rest.split_at(end);
        Some(segment)
    })
}

/// Lists the stems of the content words of `text`.
pub(super) fn list_stems(text: &str) -> impl Iterator<Item = String> {
    let is_content_word = |word: &&str| {
        word.starts_with(|first| first >= FIRST_IDEOGRAPH)
            || (word.starts_with(char::is_alphabetic)
                && word.chars().count() >= MIN_WORD_CHARS
                && !is_stop_word(word))
    };
    split_segments(text)
        .filter(is_content_word)
        .map(|word| word.to_lowercase().trim_suffix('s').chars().take(STEM_CHARS).collect())
}

/// Text without its separators and letter case, so that `pool_size` matches `poolSize`.
#[derive(Default)]
pub(super) struct JoinedText {
    text: String,
    /// The offsets in `text` at which a segment starts, in ascending order.
    offsets: Vec<usize>,
}

impl JoinedText {
    pub fn push_text(&mut self, text: &str) {
        for segment in split_segments(text) {
            // `1.14` differs from `11.4`.
            if self.text.ends_with(char::is_numeric) && segment.starts_with(char::is_numeric) {
                self.offsets.push(self.text.len());
                self.text.push('.');
            }
            self.offsets.push(self.text.len());
            self.text.extend(segment.chars().flat_map(char::to_lowercase));
        }
        self.offsets.push(self.text.len());
        self.text.push(' ');
    }

    /// Returns whether `identifier` is a sequence of whole segments, or the prefix of a hash.
    pub fn contains(&self, identifier: &str) -> bool {
        let is_hash = identifier.len() >= 7 && identifier.chars().all(|c| c.is_ascii_hexdigit());
        let version = identifier.strip_prefix('v').filter(|rest| rest.contains('.'));
        let mut joined = Self::default();
        joined.push_text(
            version.filter(|rest| rest.starts_with(char::is_numeric)).unwrap_or(identifier),
        );
        let expected = joined.text.trim_end();
        self.offsets.iter().any(|start| {
            self.text[*start..].starts_with(expected)
                && (is_hash || self.offsets.binary_search(&(start + expected.len())).is_ok())
        })
    }
}
