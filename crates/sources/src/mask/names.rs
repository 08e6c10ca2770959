//! Classifies the names of secrets, and detects values that are placeholders or prose.

use super::MASK;
use crate::syntax::split_identifier;

/// Determines which values of a setting, header or column are secrets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NameClass {
    /// Any value is a secret: `password`, `api_key`.
    Password,
    /// Any value except a short number is a secret: `token`, `pass`.
    Token,
    /// Only a long random value is a secret: `signature`, `deploy_key`.
    Opaque,
    /// The value is a scheme and credentials.
    Authorization,
    /// The value is a list of cookies.
    Cookie,
}

const PASSWORD_ENDINGS: &[&str] = &[
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "pwd",
    "secret",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "requirepass",
    "storepass",
    "keypass",
    "masterauth",
];
/// Words that may follow a secret's name, as in `password_hash` and `DB_PASSWORD_PROD`.
const NAME_SUFFIXES: &[&str] = &[
    "hash",
    "base",
    "data",
    "value",
    "digest",
    "b64",
    "base64",
    "confirmation",
    "string",
    "plain",
    "prod",
    "production",
    "staging",
    "dev",
    "old",
    "new",
    "primary",
    "secondary",
];
const SECRET_KEY_QUALIFIERS: [&str; 16] = [
    "api",
    "access",
    "account",
    "secret",
    "private",
    "encryption",
    "signing",
    "master",
    "license",
    "client",
    "auth",
    "app",
    "subscription",
    "shared",
    "hmac",
    "jwt",
];
const LOOKUP_KEY_QUALIFIERS: [&str; 15] = [
    "primary",
    "foreign",
    "partition",
    "sort",
    "cache",
    "routing",
    "idempotency",
    "public",
    "object",
    "row",
    "lock",
    "group",
    "dedup",
    "topology",
    "hash",
];
const COUNTED_TOKEN_QUALIFIERS: [&str; 9] =
    ["per", "first", "last", "next", "page", "continuation", "max", "cancellation", "automount"];

pub(super) fn classify_name(name: &str) -> Option<NameClass> {
    let name = name.split('(').next().unwrap_or(name);
    let words =
        split_identifier(name).filter(|word| !word.bytes().all(|byte| byte.is_ascii_digit()));
    let [before_previous, mut previous, mut last] =
        words.clone().fold([""; 3], |[_, second, third], word| [second, third, word]);
    let is_in =
        |word: &str, list: &[&str]| list.iter().any(|known| known.eq_ignore_ascii_case(word));
    if is_in(last, NAME_SUFFIXES) {
        (previous, last) = (before_previous, previous);
    }
    let ends_with = |ending: &str| {
        let start = last.len().checked_sub(ending.len());
        start.is_some_and(|start| last.as_bytes()[start..].eq_ignore_ascii_case(ending.as_bytes()))
    };
    if matches!(name, "PWD" | "OLDPWD") {
        return Some(NameClass::Token);
    }
    // Manifests refer to a Kubernetes Secret by its name.
    if is_in(last, &["secret"]) && is_in(previous, &["existing", "pull", "tls"]) {
        return Some(NameClass::Opaque);
    }
    if PASSWORD_ENDINGS.iter().copied().any(ends_with)
        || (is_in(last, &["pw"]) && !previous.is_empty())
    {
        return Some(NameClass::Password);
    }
    if ends_with("token") {
        let is_counted = words.into_iter().any(|word| is_in(word, &COUNTED_TOKEN_QUALIFIERS));
        return (!is_counted).then_some(NameClass::Token);
    }
    if is_in(last, &["key"]) {
        return match previous {
            _ if is_in(previous, &SECRET_KEY_QUALIFIERS) => Some(NameClass::Password),
            _ if is_in(previous, &LOOKUP_KEY_QUALIFIERS) => None,
            _ => Some(NameClass::Opaque),
        };
    }
    if is_in(last, &["pass"]) {
        return (!is_in(previous, &["test", "tests", "proxy", "render", "fastcgi"]))
            .then_some(NameClass::Token);
    }
    let opaque_names = [
        "sig",
        "signature",
        "auth",
        "credential",
        "credentials",
        "dockerconfigjson",
        "keys",
        "tokens",
        "secrets",
        "passwords",
    ];
    match last {
        _ if is_in(last, &["authorization"]) => Some(NameClass::Authorization),
        _ if is_in(last, &["cookie"]) => Some(NameClass::Cookie),
        _ if is_in(last, &opaque_names) || ends_with("sessionid") || ends_with("sessid") => {
            Some(NameClass::Opaque)
        }
        _ => None,
    }
}

/// Whether `value`, which is known to be the whole value of a name of this class, is a secret.
pub(super) fn is_secret_value(class: NameClass, value: &str) -> bool {
    if is_placeholder(value) {
        return false;
    }
    match class {
        NameClass::Password | NameClass::Authorization | NameClass::Cookie => true,
        NameClass::Token => {
            let is_version = crate::static_regex!(r"^[\^~v]?\d+(?:\.\d+)+$").is_match(value);
            let is_number = is_version || (value.parse::<f64>().is_ok() && value.len() < 6);
            value.len() >= 4 && !is_number && !value.starts_with('/')
        }
        NameClass::Opaque => {
            let is_encoded = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=_%-".contains(&byte);
            let longest_run = value.split(['/', '_', '-']).map(str::len).max().unwrap_or(0);
            value.len() >= 16
                && longest_run >= 12
                && value.bytes().all(is_encoded)
                && is_likely_random(value)
        }
    }
}

/// Whether `word` has digits, symbols or case changes that are unlikely in prose or an identifier.
pub(super) fn is_likely_random(word: &str) -> bool {
    let bytes = word.as_bytes();
    let has_digit = bytes.iter().any(u8::is_ascii_digit);
    let has_symbol = word
        .trim_end_matches(['!', '?'])
        .contains(['!', '@', '#', '$', '%', '^', '&', '*', '+', '=']);
    let case_change_count = bytes
        .array_windows()
        .filter(|[left, right]| left.is_ascii_lowercase() && right.is_ascii_uppercase())
        .count();
    word.len() >= 6 && (has_digit || has_symbol || case_change_count * 5 > word.len())
}

/// Whether `word` is also unlikely to be a resource name, and so is a secret without a separator.
pub(super) fn is_generated_value(word: &str) -> bool {
    let has_any = |predicate: fn(&u8) -> bool| word.as_bytes().iter().any(predicate);
    let is_mixed_case = has_any(u8::is_ascii_lowercase) && has_any(u8::is_ascii_uppercase);
    let digit_run_count = word
        .split(|character: char| !character.is_ascii_digit())
        .filter(|run| !run.is_empty())
        .count();
    word.len() >= 8
        && digit_run_count > 0
        && !word.contains(['=', ':', '('])
        && (is_mixed_case
            || (word.len() >= 20 && digit_run_count >= 3 && !word.contains(['-', '/', '.'])))
}

/// Whether a value is a variable, a template, an earlier mask, or a word of an error message.
pub(super) fn is_placeholder(value: &str) -> bool {
    const MESSAGE_WORDS: &str = "true false null none nil yes no required missing invalid expired empty \
        unknown undefined not the error failed string str int bool token read write redacted hidden \
        masked filtered incorrect wrong denied unauthorized forbidden connection timeout context cannot \
        unable could eof enabled disabled set unset ok valid optional present accepted rejected";
    let word = value.trim().trim_end_matches([',', '.', ';', '`']);
    let is_variable = word.strip_prefix('$').is_some_and(|name| {
        name.starts_with(['{', '('])
            || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    });
    let bare_word = word.trim_matches(['[', ']', '(', ')', '{', '}']);
    is_variable
        || word.starts_with(MASK)
        || word.starts_with("{{")
        || word.starts_with("arn:")
        || matches!(word, "%s" | "%v" | "?")
        || (word.starts_with('<') && (word.ends_with('>') || word.starts_with("<set")))
        || bare_word.bytes().all(|byte| b"*xX-".contains(&byte))
        || MESSAGE_WORDS.split_ascii_whitespace().any(|known| known.eq_ignore_ascii_case(bare_word))
}
