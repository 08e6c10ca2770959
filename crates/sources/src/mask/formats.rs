//! Finds secrets by format: vendor tokens, credentials in URLs and commands, and private keys.

use std::ops::Range;
use std::sync::OnceLock;

use super::Secret;
use super::names::is_placeholder;
use crate::syntax::{find_line_end, list_line_ranges};
use crate::{TextRegex, static_regex};

/// A pattern that is tried on each line that has one of its keywords.
pub(super) struct Rule {
    kind: &'static str,
    /// Each keyword has at least three bytes.
    pub keywords: &'static [&'static str],
    /// If the pattern has capture groups, the last participating group is the secret.
    pattern: &'static str,
}

pub(super) const RULES: &[Rule] = &[
    Rule {
        kind: "an AWS key",
        keywords: &["akia", "asia"],
        pattern: r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    },
    Rule {
        kind: "a Google key",
        keywords: &["aiza", "ya29.", "gocspx-"],
        pattern: r"\b(?:AIza[\w-]{35}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,})",
    },
    Rule {
        kind: "an access token",
        keywords: &[
            "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat-", "xox", "xapp-", "npm_",
            "hf_", "pypi-", "hvs.", "_v1_", "glsa_", "glc_", "shpat_", "dapi", "atatt",
        ],
        pattern: r"(?x) \b(?: gh[pousr]_[A-Za-z0-9]{20,} | (?:github|dckr)_pat_[\w-]{22,} | glpat-[\w.-]{20,}
            | (?:xox[abeprs]|xapp)-[\w-]{10,} | (?:npm|hf|do[opr]_v1|shpat)_[A-Za-z0-9]{30,} | (?:pypi-AgE|hvs\.)[\w-]{24,}
            | glsa_\w{30,} | glc_[\w+/=]{30,} | dapi[0-9a-f]{32} | ATATT[\w=-]{40,} )",
    },
    Rule {
        kind: "an API key",
        keywords: &["sk-", "k_live_", "k_test_", "whsec_", "sg.", "gsk_", "xai-", "pplx-"],
        pattern: r"(?x) \b(?: sk-(?:ant|proj|or|svcacct|admin|live|test)-[\w-]{16,} | sk-[A-Za-z0-9]{20,}
            | (?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,} | SG\.[\w-]{20,}\.[\w-]{30,} | (?:gsk_|xai-|pplx-)[A-Za-z0-9]{30,} )",
    },
    Rule {
        kind: "a bot token",
        keywords: &[":aa", "discord"],
        pattern: r"\d{8,10}:AA[\w-]{30,}|\b[MNO][\w-]{23,25}\.[\w-]{6}\.[\w-]{27,}",
    },
    Rule {
        kind: "a webhook",
        keywords: &["hooks"],
        pattern: r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,})|discord(?:app)?\.com/api/webhooks/\d+/([\w-]{20,})",
    },
    Rule {
        kind: "a web token",
        keywords: &["eyj"],
        pattern: r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*|\beyJrIjoi[\w+/=]{30,}",
    },
    Rule {
        kind: "an authorization header",
        keywords: &["bearer "],
        pattern: r"(?i)\bbearer +([\w.~+/=-]{20,})",
    },
    Rule {
        kind: "a password in a command",
        keywords: &[
            "curl ",
            "mysql",
            "mariadb",
            " login ",
            "sshpass",
            "redis-cli",
            "identified ",
            "sqlcmd ",
            "sqlplus ",
            "mongosh ",
            "mongodump ",
            "ldapsearch ",
            "-securestring ",
        ],
        pattern: r#"(?x) \bcurl\ (?:[^|;]*?\ )?(?:-u\ ?|--user[\ =]|--proxy-user\ )[\\"']*[^\s:"']+:([^\s"'\\]+)
            | \b(?:mysql\w*|mariadb[\w-]*)\ (?:[^|;]*?\ )?-p[\\"']*([^\s"'\\]+)
            | \b(?:(?:docker|podman|helm\ registry|az|oc)\ login|sshpass|mongosh|mongodump)\ (?:[^|;]*?\ )??-p\ ?[\\"']*([^\s"'\\]+)
            | \bredis-cli\ (?:[^|;]*?\ )?-a\ [\\"']*([^\s"'\\]+)
            | \bsqlcmd\ (?:[^|;]*?\ )?-P\ ?[\\"']*([^\s"'\\]+)
            | \bldapsearch\ (?:[^|;]*?\ )?-w\ [\\"']*([^\s"'\\]+)
            | \bsqlplus\ (?:-\w+\ )*\w+/([^\s@]+)
            | \bvault\ login\ ([^\s"'=-][^\s"'=]{7,})(?:\s|$)
            | \becho\ (?:-n\ )?[\\"']*([^\s"'\\]+)[\\"']*\ ?\|.*--password-stdin
            | ConvertTo-SecureString\ (?:-String\ )?[\\"']+([^"'\\]+)
            | (?i:identified\ (?:with\ \w+\ )?by)\ +['"]([^'"]+)"#,
    },
    Rule {
        kind: "a password hash",
        keywords: &["$2a$", "$2b$", "$2y$", "$6$", "$apr1$", "$argon2"],
        pattern: r"\$(?:2[aby]|6|apr1|argon2\w*)\$[\w./$=,+]{20,}",
    },
    Rule {
        kind: "an OAuth code",
        keywords: &["?code=", "&code="],
        pattern: r"[?&]code=([\w.~/%-]{16,})",
    },
    Rule {
        kind: "a password in a .pgpass file",
        keywords: &[":5432:"],
        pattern: r"^[\w.*-]+:5432:[\w*-]+:[\w.@-]+:(\S+)$",
    },
];

impl Rule {
    pub fn find_secrets(index: usize, text: &str, line: Range<usize>, secrets: &mut Vec<Secret>) {
        static REGEXES: [OnceLock<TextRegex>; RULES.len()] =
            [const { OnceLock::new() }; RULES.len()];
        let regex = REGEXES[index].get_or_init(|| TextRegex::compile(RULES[index].pattern));
        add_matches(regex, RULES[index].kind, text, line, secrets);
    }
}

fn add_matches(
    regex: &TextRegex,
    kind: &'static str,
    text: &str,
    within: Range<usize>,
    secrets: &mut Vec<Secret>,
) {
    for range in regex.find_group_ranges(&text[within.clone()]) {
        let range = within.start + range.start..within.start + range.end;
        if !is_placeholder(&text[range.clone()]) {
            secrets.push(Secret::new(range, kind));
        }
    }
}

/// Finds credentials before an `@`: in URLs, and in Go's MySQL and Oracle's connection strings.
pub(super) fn find_address_credentials(text: &str, secrets: &mut Vec<Secret>) {
    const MAX_ADDRESS_BYTES: usize = 512;
    let is_boundary = |byte: &u8| byte.is_ascii_whitespace() || b"\"'<>".contains(byte);
    let (bytes, mut checked_end) = (text.as_bytes(), 0);
    for offset in memchr::memchr_iter(b'@', bytes) {
        if offset < checked_end {
            continue;
        }
        let start = offset
            - bytes[..offset]
                .iter()
                .rev()
                .take(MAX_ADDRESS_BYTES)
                .take_while(|byte| !is_boundary(byte))
                .count();
        checked_end = offset
            + bytes[offset..]
                .iter()
                .take(MAX_ADDRESS_BYTES)
                .take_while(|byte| !is_boundary(byte))
                .count();
        if !bytes[start..checked_end].iter().any(|byte| b":/".contains(byte)) {
            continue;
        }
        // After `host:8080/`, an `@` belongs to the path.
        let regex = static_regex!(
            r"(?x) ://[^:/@,]*:([^/,]+)@[\w\[] | ://[^:/@,]*:(\d*[^\d/,][^,@]*)@[\w\[] | ://([\w-]{20,})@
            | \b\w+:([^/].*)@(?:tcp|unix)\( | (?i:oracle:\w+:)\w+/(.+)@ | ^\w+/([^/@]+)@(?://|[\w.-]+:\d+[/:])"
        );
        let within = text.floor_char_boundary(start)..text.ceil_char_boundary(checked_end);
        add_matches(regex, "a password in a URL", text, within, secrets);
    }
}

/// Finds the body of the private key whose header ends at `start`. A header alone has no body.
pub(super) fn find_private_key(text: &str, start: usize, secrets: &mut Vec<Secret>) {
    const KIND: &str = "a private key";
    const MAX_KEY_BYTES: usize = 32 << 10;
    let text = &text[..text.floor_char_boundary(start + MAX_KEY_BYTES)];
    let header_end = find_line_end(text, start);
    let rest_of_header = &text[start..header_end];
    let body_length = rest_of_header.find("-----END").unwrap_or(rest_of_header.len());
    let inline_body = static_regex!(
        r"^(?: BLOCK)?-----((?:\\+[nr]|\s)*(?:Proc-Type:.*|[A-Za-z0-9+/=]{16,}(?:(?:\\+[nr]|\s)+[A-Za-z0-9+/=]+)*))"
    );
    add_matches(inline_body, KIND, text, start..start + body_length, secrets);
    let Some(below) = text.get(header_end + 1..).filter(|_| body_length == rest_of_header.len())
    else {
        return;
    };

    let mut lines = list_line_ranges(below).peekable();
    while let Some(range) = lines.next() {
        let line = &below[range.clone()];
        let is_last = lines.peek().is_some_and(|next| below[next.clone()].contains("-----END"));
        let body = static_regex!(r"[A-Za-z0-9+/]{40,}=*").find_ranges(line).next().or_else(|| {
            let short_body = static_regex!(r#"([A-Za-z0-9+/]+=*)(?:\s*$|\\n")"#);
            short_body.find_group_ranges(line).next().filter(|_| is_last && !line.contains("-----"))
        });
        match body {
            Some(body) => {
                let offset = header_end + 1 + range.start;
                secrets.push(Secret::new(offset + body.start..offset + body.end, KIND));
            }
            None if line.trim().is_empty()
                || line.contains("Proc-Type:")
                || line.contains("DEK-Info:") => {}
            None => return,
        }
    }
}
