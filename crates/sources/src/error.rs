//! The errors of loading and querying sources.

use std::io;
use std::path::PathBuf;

/// Why a source cannot be loaded, or a query on sources cannot be answered.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message describes its variant and fields")]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("cannot write to the temporary directory: {0}")]
    Scratch(#[source] io::Error),
    #[error("{name}: {source}")]
    InSource { name: String, source: Box<Error> },
    #[error("{} contains no readable data ({reason})", path.display())]
    NoReadableData { path: PathBuf, reason: String },
    #[error("over the limit of {0}")]
    LimitExceeded(String),
    #[error("invalid {format}: {reason}")]
    Malformed { format: &'static str, reason: String },
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("the file was truncated or rewritten after the run read it")]
    Rewritten,
    #[error("no such source; available sources include: {}", available.join(", "))]
    UnknownSource { available: Vec<String> },
    #[error("cannot parse the time `{0}`: write it as 2027-01-02 02:00, with any zone, or as 2h")]
    InvalidTime(String),
    #[error("the time `{time}` is ambiguous: {reason}")]
    AmbiguousTime { time: String, reason: String },
    #[error("`since` is after `until`")]
    EmptyTimeRange,
    #[error("the TZ variable `{0}` is not a valid time zone: use a name such as Europe/Berlin")]
    InvalidTimeZone(String),
    #[error("invalid pattern: {0}")]
    InvalidPattern(String),
    #[error("no such lines, or none in the time window; the source has {line_count} lines")]
    NoSuchLines { line_count: u64 },
    #[error("a quote must have 1 to {max_bytes} bytes")]
    InvalidQuoteLength { max_bytes: usize },
    #[error("it is not in {name}{}", if *is_short { " as a whole line; a quote of under 12 characters must be a whole line" } else { "" })]
    QuoteNotFound { name: String, is_short: bool },
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error("{reason}; {hint}")]
    UnknownSqlName { reason: String, hint: String },
    #[error("the query reads no column and counts no rows, so its result would not be data")]
    ConstantQuery,
    #[error("the query timed out after {seconds} s")]
    QueryTimeout { seconds: u64 },
}

impl Error {
    /// Prefixes the message with the name of the source that caused it.
    pub(crate) fn in_source(self, name: impl ToString) -> Self {
        Self::InSource { name: name.to_string(), source: Box::new(self) }
    }

    pub(crate) fn malformed(format: &'static str, reason: impl ToString) -> Self {
        Self::Malformed { format, reason: reason.to_string() }
    }

    /// Whether the error aborts the whole load. Other errors skip one file, with a warning.
    pub(crate) fn is_fatal(&self) -> bool {
        match self {
            Self::InSource { source, .. } => source.is_fatal(),
            other => matches!(other, Self::Scratch(_) | Self::LimitExceeded(_)),
        }
    }
}
