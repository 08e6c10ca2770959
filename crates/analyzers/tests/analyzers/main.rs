//! The analyzers, from files to ranked hypotheses.
#![allow(clippy::unwrap_used, clippy::panic)]

mod builds;
mod changes;
mod incident;
mod kubernetes;
mod logs;
mod metrics;
mod traces;
