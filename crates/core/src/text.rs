//! Text functions: terminal escaping, normalization and name suggestions.

/// Makes `text` safe to print on a terminal by escaping bidirectional formatting characters and all
/// control characters except newline and tab.
pub fn escape_control_chars(text: &str) -> String {
    let mut output = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_terminal_control(c) { output.extend(c.escape_unicode()) } else { output.push(c) }
    }
    output
}

/// Returns whether printing `c` could move the cursor, start an escape sequence or reorder text.
pub fn is_terminal_control(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Normalizes `text` for comparison: collapses whitespace, drops trailing periods and lowercases.
/// Case is preserved in and directly after a number, because `5 Mb` differs from `5 MB`.
pub(crate) fn normalize_text(text: &str) -> impl Iterator<Item = char> {
    let mut after_number = false;
    let tokens = text.trim_end().trim_end_matches('.').split_whitespace();
    tokens.flat_map(move |token| {
        let has_digit = token.bytes().any(|byte| byte.is_ascii_digit());
        let may_be_unit = has_digit || (after_number && token.len() <= 4);
        after_number = token.ends_with(|c: char| c.is_ascii_digit());
        let fold_case =
            move |c: char| if may_be_unit { c } else { c.to_lowercase().next().unwrap_or(c) };
        token.chars().map(fold_case).chain([' '])
    })
}

/// Returns "did you mean …?" with the candidate most similar to `input`, or lists all `candidates`
/// if none is similar.
pub fn suggest_name(input: &str, candidates: &[&str]) -> String {
    let similarity = |name: &&&str| (strsim::jaro(&input.to_lowercase(), name) * 100.0) as u32;
    match candidates.iter().rev().max_by_key(similarity).filter(|name| similarity(name) >= 80) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("use one of `{}`", candidates.join("`, `")),
    }
}
