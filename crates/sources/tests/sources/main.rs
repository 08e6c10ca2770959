//! Sources, through the crate's public interface.
#![allow(clippy::unwrap_used, clippy::panic)]

mod aggregates;
mod archives;
#[cfg(feature = "documents")]
mod documents;
mod fixture;
mod formats;
mod mutations;
mod overview;
mod properties;
mod queries;
mod reading;
mod secrets;
mod tables;
mod times;
