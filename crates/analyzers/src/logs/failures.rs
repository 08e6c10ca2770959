//! Classifies error messages by cause.

use std::sync::LazyLock;

use blackboard_sources::TextRegex;

use crate::Category;

/// A kind of failure that is recognised by a pattern in the error message.
pub(crate) struct Failure {
    pattern: &'static str,
    /// The predicate of a sentence whose subject is the component.
    pub description: &'static str,
    pub category: Category,
    /// Whether the fault is usually in a dependency of the component that logs the error.
    pub is_remote: bool,
}

const fn define_local_failure(
    pattern: &'static str,
    description: &'static str,
    category: Category,
) -> Failure {
    Failure { pattern, description, category, is_remote: false }
}

const fn define_remote_failure(
    pattern: &'static str,
    description: &'static str,
    category: Category,
) -> Failure {
    Failure { pattern, description, category, is_remote: true }
}

/// The first matching entry is used. Patterns are matched against lower-case text.
const FAILURES: &[Failure] = &[
    define_local_failure(
        r"no space left|disk (?:is )?full|enospc|disk quota exceeded",
        "has a full disk",
        Category::Disk,
    ),
    define_local_failure(
        r"read-?only file ?system|mounted read-only|erofs",
        "writes to a read-only file system",
        Category::Disk,
    ),
    define_local_failure(
        r"out ?of ?memory|oom-?kill|cannot allocate memory|memoryerror|heap space",
        "is out of memory",
        Category::Memory,
    ),
    define_local_failure(
        r"too many open files|emfile",
        "is out of file descriptors",
        Category::Capacity,
    ),
    define_local_failure(
        r"address already in use|eaddrinuse|port is already (?:allocated|in use)",
        "cannot listen, because its port is in use",
        Category::Configuration,
    ),
    define_local_failure(
        r"certificate (?:has |is )?expired|certificateexpired|expired certificate|cert_has_expired",
        "meets an expired certificate",
        Category::Environment,
    ),
    define_local_failure(
        r"x509|certificate verify failed|unknown authority|pkix path",
        "cannot verify a TLS certificate",
        Category::Environment,
    ),
    define_local_failure(
        r"too many (?:connections|clients)|connection slots|max(?:imum)? number of clients|pool.{0,30}(?:exhausted|full|timeout|timed out|limit)|(?:waiting for|acquir\w+|obtain\w*) .{0,24}connection|connection is not available|no available connection",
        "is out of connections",
        Category::Capacity,
    ),
    define_local_failure(
        r"deadlock|lock wait timeout|could not obtain lock",
        "is blocked on locks",
        Category::Capacity,
    ),
    define_local_failure(
        r"permission denied|eacces|operation not permitted",
        "is denied permission",
        Category::Configuration,
    ),
    define_local_failure(
        r"authentication failed|access ?denied|invalid (?:credentials|api key|password)|not authorized|wrongpass|noauth",
        "is denied access",
        Category::Environment,
    ),
    define_local_failure(
        r"in a read-?only transaction|readonly you can't write|--read-only option",
        "writes to a read-only replica",
        Category::Environment,
    ),
    define_local_failure(
        r"rate limit|too many requests|throughputexceeded|quota exceeded",
        "is rate-limited",
        Category::Capacity,
    ),
    define_remote_failure(
        r"no such host|name or service not known|could not (?:resolve|translate) host|unknownhost|enotfound|nxdomain|servfail|name resolution|name resolver|eai_again|host not found",
        "cannot resolve a name in DNS",
        Category::Environment,
    ),
    define_remote_failure(
        r"connection refused|econnrefused",
        "cannot connect, because the connection is refused",
        Category::Availability,
    ),
    define_remote_failure(
        r"no route to host|network is unreachable|ehostunreach",
        "has no route to a host",
        Category::Network,
    ),
    define_local_failure(
        r"\bpanic\b|segmentation fault|sigsegv|stack overflow|core dumped|uncaught exception",
        "crashes",
        Category::Crash,
    ),
    define_remote_failure(
        r"timed? ?out|deadline exceeded|etimedout",
        "times out",
        Category::Latency,
    ),
    define_remote_failure(
        r"connection reset|broken pipe|econnreset|unavailable|bad gateway",
        "loses its connection to a dependency",
        Category::Availability,
    ),
];

pub(crate) fn classify_failure(message: &str) -> Option<&'static Failure> {
    static REGEXES: LazyLock<Vec<TextRegex>> = LazyLock::new(|| {
        FAILURES.iter().map(|failure| TextRegex::compile(failure.pattern)).collect()
    });
    let message = message.to_lowercase();
    REGEXES.iter().position(|regex| regex.is_match(&message)).map(|index| &FAILURES[index])
}

/// The host of the first address in a message, such as `db` in `db.prod.svc:5432`.
pub(super) fn find_host(message: &str) -> Option<&str> {
    let address = blackboard_sources::static_regex!(
        r"(?:://|lookup |[ (=@'\x22])([a-zA-Z][\w-]*(?:\.[a-zA-Z][\w-]*)*|\d+\.\d+\.\d+\.\d+)(?::\d{2,5}\b| on )"
    );
    let is_file = |host: &str| {
        blackboard_sources::static_regex!(r"\.(?:go|py|js|ts|java|rb|rs|c|cc|cpp|php|cs|kt|scala)$")
            .is_match(host)
    };
    let host = address
        .find_group_ranges(message)
        .filter(|range| {
            message[range.end..].starts_with(':') || message[..range.start].ends_with("lookup ")
        })
        .map(|range| &message[range])
        .find(|host| !is_file(host))?;
    Some(if host.contains(".svc") { host.split('.').next().unwrap_or(host) } else { host })
        .filter(|host| !matches!(*host, "localhost" | "127.0.0.1"))
}
