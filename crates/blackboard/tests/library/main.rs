//! Integration tests of the library's public API.
#![allow(clippy::unwrap_used, clippy::panic)]

mod adaptation;
mod arbitration;
mod batch;
mod budget;
mod caches;
mod checks;
mod claims;
#[cfg(unix)]
mod command_tools;
mod context_window;
mod default_team;
#[cfg(feature = "local")]
mod embedded;
mod eval;
mod experts;
mod faults;
mod fixtures;
mod frozen;
mod math;
mod mcp;
mod prompts;
mod quotes;
mod resume;
mod reuse;
mod roles;
mod rounds;
mod scoring;
mod simulation;
mod snapshots;
mod speculation;
mod store;
mod stored;
mod streaming;
mod team_files;
mod tools;
mod transfer;
mod typed;
mod wire;
mod witness;
