//! A loaded source, and the typed views of its records that hide file formats from the analyzers.

pub(crate) mod chunks;
mod cluster;
mod column_scan;
mod columns;
pub(crate) mod database;
mod events;
mod histogram;
mod patterns;
mod series;
pub(crate) mod source;
mod spans;
mod status;
pub(crate) mod table_names;

pub use self::cluster::{
    Attribute, Attributes, Condition, Container, ContainerPort, Event, Fact, Object, Probe, Quota,
    Reference, ServicePort,
};
pub(crate) use self::columns::{ColumnProfile, ColumnType};
pub use self::events::{Alert, Change, ChangeKind};
pub use self::histogram::Histogram;
pub use self::patterns::Pattern;
pub(crate) use self::patterns::infer_record_severity;
pub use self::series::{Sample, Series};
pub use self::spans::Span;
pub use self::status::StatusRow;
