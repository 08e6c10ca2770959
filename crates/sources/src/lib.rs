//! Parses users' data into typed records. This crate is independent of models and rounds.
//!
//! Every source goes through one pipeline, regardless of its size, name or transport:
//!
//! 1. `input` lists files, and unpacks and converts them;
//! 2. `format` classifies each by content;
//! 3. `text` cleans it, and `mask` replaces its secrets;
//! 4. `record` parses it, with `syntax` and `time`;
//! 5. `data` gives analyzers its patterns, series, spans, objects, alerts and changes;
//! 6. `query` serves the overview, search, SQL and the quote check over a [`View`].

mod data;
mod error;
mod format;
mod input;
mod mask;
mod query;
mod record;
mod regex;
mod syntax;
mod text;
mod time;

pub use self::data::source::{Options, Origin, Source};
pub use self::data::{
    Alert, Attribute, Attributes, Change, ChangeKind, Condition, Container, ContainerPort, Event,
    Fact, Histogram, Object, Pattern, Probe, Quota, Reference, Sample, Series, ServicePort, Span,
    StatusRow,
};
pub use self::error::Error;
pub use self::format::{RowRole, SourceKind};
pub use self::input::{Loader, list_credential_globs};
pub use self::mask::{MASK, Secret, find_secrets, is_secret_field, mask};
pub use self::query::{Grouping, Highlights, Quote, Search, ShownLine, View, list_shown_lines};
pub use self::record::{Location, Record, Summary};
pub use self::regex::TextRegex;
pub use self::syntax::number::{Quantity, Unit};
pub use self::syntax::severity::{Severity, find_failure_word};
pub use self::syntax::{Field, clip_around, collapse_whitespace, split_identifier};
pub use self::text::clean_text;
pub use self::time::{TimeSpan, Timestamp, Window, get_time_zone_id, parse_time_argument};
