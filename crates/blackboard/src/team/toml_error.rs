//! Converts a TOML error to one that names the line and suggests a fix.

use std::path::Path;

use blackboard_core::{BadInput, suggest_name};

/// Converts `error` in `text`, the content of `path`. `default_help` applies if no key is misspelt.
pub(super) fn convert_parse_error(
    error: &toml::de::Error,
    path: &Path,
    text: &str,
    default_help: &str,
) -> BadInput {
    let line = error
        .span()
        .map_or(0, |span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count());
    let (location, message) = (format!("{}:{}", path.display(), line + 1), error.message());
    let quoted: Vec<_> = message.split('`').skip(1).step_by(2).collect();
    let kind = [("unknown field", "key"), ("unknown variant", "value")]
        .into_iter()
        .find(|(prefix, _)| message.starts_with(prefix));
    match (kind, &quoted[..]) {
        (Some(_), ["api_key" | "key", ..]) => BadInput::new(
            format!("{location}: a settings file cannot hold a key"),
            "put it in the provider's environment variable",
        ),
        (Some((_, kind)), [unknown, valid_names @ ..]) => BadInput::new(
            format!("unknown {kind} `{unknown}` in {location}"),
            suggest_name(unknown, valid_names),
        ),
        _ => BadInput::new(
            format!("{location}: {}", message.replace("missing field", "missing key")),
            default_help,
        ),
    }
}
