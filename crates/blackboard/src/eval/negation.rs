//! Decides whether a text asserts a phrase, or mentions it only to deny it.

use blackboard_sources::static_regex;

use super::answer_extraction::split_words;

/// Returns whether `text` has the words of `phrase` at least once without a negation of them.
pub(super) fn asserts_phrase(text: &str, phrase: &str) -> bool {
    let words = split_words(phrase);
    let pattern = format!(r"\b{}\b", words.join(r"[\W_]+"));
    let Ok(regex) = regex::Regex::new(&pattern) else { return false };
    let text = text.to_lowercase().replace('’', "'");
    // A negation reaches over a few words, and not past punctuation or a conjunction.
    let denial_before = static_regex!(
        r"(?x) (?: \b(?: not|never|neither|nor|rather\ than|instead\ of|rul(?:es?|ed)\ out|unrelated\ to|no\ (?:evidence|sign)\ (?:of|that) ) | n't )
          (?: \ (?: a|an|the|any|its|caused|by|due|to|because|of|from|in|related|be|been ) )* (?:\ [\w-]+)? \ $
        | \bno\ $"
    );
    let denial_after = static_regex!(
        r"(?x) ^ (?:\ [\w-]+){0,2}? \ (?: (?:is|was|are|were|did|does)(?:\ not|n't)\ (?: (?:the|a)\ )? (?:root\ )? (?:cause|problem|issue|culprit|reason|at\ fault|to\ blame|responsible|involved)
        | (?:is|was|are|were|can\ be)\ (?:ruled\ out|unrelated|innocent|a\ red\ herring) )"
    );
    !words.is_empty()
        && regex.find_iter(&text).any(|found| {
            !denial_before.is_match(&text[..found.start()])
                && !denial_after.is_match(&text[found.end()..])
        })
}
