//! Durable storage of runs in SQLite or PostgreSQL, and the job queue for workers.
//!
//! This crate does not depend on teams or on models.

mod backend;
mod error;
mod hash_chain;
mod inbox;
mod notifier;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
mod record_writer;
mod sqlite;
mod summary;

pub use self::backend::{Append, JobQueue, Lease, PageQuery, Query, RunStore, Tag};
pub use self::error::{FORMAT_VERSION, OpenError, StoreError};
pub use self::hash_chain::{Head, Row, check_hash_chain};
pub use self::inbox::{Inbox, Message};
pub use self::notifier::{get_notifier, notify_subscribers};
pub use self::open::open_backend;
#[cfg(feature = "postgres")]
pub use self::postgres::{ClaimedJob, Postgres, Queue, parse_connect_options};
pub use self::record_writer::{RecordStream, RecordWriter};
pub use self::summary::{RunOwner, Summary};
