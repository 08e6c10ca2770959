//! Escapes board text for Markdown, so that it cannot form links, images, markup or mentions.

use blackboard::Citation;
use blackboard::text::escape_control_chars;
use blackboard_sources::static_regex;

/// Formats the location and quote of `citation` on one line.
pub(crate) fn format_citation(citation: &Citation) -> String {
    let [location, quote] = [citation.format_location(), citation.format_quote()];
    format!("{} {}", format_code_span(&location), format_code_span(&quote))
}

/// Formats `raw` as a code span, with a delimiter longer than any backtick sequence in it.
pub(super) fn format_code_span(raw: &str) -> String {
    let max_backtick_count =
        raw.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, padding) =
        ("`".repeat(max_backtick_count + 1), if max_backtick_count > 0 { " " } else { "" });
    format!("{fence}{padding}{}{padding}{fence}", escape_control_chars(raw).replace('\n', " "))
}

pub(super) fn escape_lines(raw: &str, indent: &str) -> String {
    let escaped_lines: Vec<_> =
        raw.lines().map(str::trim).filter(|line| !line.is_empty()).map(escape_markdown).collect();
    escaped_lines.join(&format!("\\\n{indent}"))
}

/// Escapes the single line `raw`. Its code spans remain, and whatever GitHub would turn into a
/// link, a mention or an issue reference becomes one, since a backslash does not prevent that.
pub(super) fn escape_markdown(raw: &str) -> String {
    let (text, mut output, mut end) = (escape_control_chars(raw), String::new(), 0);
    let literal =
        static_regex!(r"`[^`]+`|(?:\w+://|www\.)[^\s`]*[\w/]|[\w.+-]*@[\w./-]*\w|(?:#|\bGH-)\d+");
    for range in literal.find_ranges(&text) {
        append_escaped(&text[end..range.start], &mut output);
        // Adjacent backticks would merge into one delimiter.
        output.extend(output.ends_with('`').then_some(' '));
        output += &format_code_span(text[range.clone()].trim_matches('`'));
        end = range.end;
    }
    append_escaped(&text[end..], &mut output);
    output
}

fn append_escaped(text: &str, output: &mut String) {
    let mut is_start = output.is_empty();
    for character in text.chars() {
        if "\\`*_[]<>&|~#$".contains(character)
            || (is_start && ".)".contains(character))
            || (output.is_empty() && "-+=".contains(character))
        {
            output.push('\\');
        }
        is_start &= character.is_ascii_digit();
        output.push(character);
    }
}
