//! End-to-end tests of the `blackboard` binary against a mock model server.
#![allow(clippy::unwrap_used, clippy::panic)]

mod batch;
#[cfg(unix)]
mod collectors;
mod diagnose;
mod docs;
mod eval;
mod models;
mod serve;
mod server;
mod setup;
mod shell;
mod solve;
mod sources;
#[cfg(unix)]
mod store;
