//! Words the counts, costs and errors that every view shows.

use blackboard::{EntryId, Usage};
use blackboard_sources::static_regex;

/// Formats `number` with a pluralized `noun`: `1 call`, `12,345 calls`.
pub fn format_count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Formats `ids` as `[2] [5]`.
pub fn format_entry_ids<'a>(ids: impl IntoIterator<Item = &'a EntryId>) -> String {
    ids.into_iter().map(|id| format!("[{id}]")).collect::<Vec<_>>().join(" ")
}

/// Formats the calls, tokens and cost of `usage`, and says if any is estimated or unknown.
pub fn format_usage(usage: &Usage) -> String {
    if usage.calls == 0 {
        return "No model calls".into();
    }
    let [cached, output, wasted] =
        [usage.cached_tokens, usage.output_tokens, usage.wasted_tokens].map(indicatif::HumanCount);
    let parts = [
        Some(format_count(usage.calls, "model call")),
        Some(format!(
            "{} in ({cached} cached), {output} out",
            format_count(usage.input_tokens, "token")
        )),
        usage.cost_usd.filter(|cost| *cost > 0.0).map(|cost| format!("${cost:.4}")),
        (usage.wasted_tokens > 0).then(|| format!("{wasted} wasted on speculative calls")),
        usage.estimated.then(|| "partly estimated".to_owned()),
        usage.cost_usd.is_none().then(|| "price unknown".to_owned()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Replaces each URL in `error` with `[address]`.
pub fn redact_urls(error: &str) -> String {
    let redact_token = |token: &str| match token.contains("://") {
        true => format!("[address]{}", &token[token.trim_end().trim_end_matches(':').len()..]),
        false => token.to_owned(),
    };
    error.split_inclusive(char::is_whitespace).map(redact_token).collect()
}

/// Turns `error` and its `help:` lines into sentences, without the help that needs a command line.
pub(crate) fn reword_error(error: &str) -> String {
    let mut parts = error.split("\n  help: ");
    let cause = parts.next().into_iter();
    let help = parts.filter(|help| !static_regex!(r"(?:^|\s)--\w|`blackboard ").is_match(help));
    let to_sentence = |part: &str| {
        let mut sentence = format!("{}.", part.trim().trim_end_matches('.'));
        // A path or an identifier keeps its letter case.
        if static_regex!(r"^[a-z]+ ").is_match(&sentence) {
            sentence[..1].make_ascii_uppercase();
        }
        sentence
    };
    cause.chain(help).map(to_sentence).collect::<Vec<_>>().join(" ")
}
