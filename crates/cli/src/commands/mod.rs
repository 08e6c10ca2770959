//! One module for each command.

pub mod ask;
pub mod batch;
pub mod check;
pub mod completions;
pub mod config;
pub mod delete;
pub mod diagnose;
pub mod eval;
pub mod export;
pub mod fork;
pub mod generate;
pub mod import;
pub mod init;
pub mod log;
pub mod mcp;
pub mod overview;
pub mod replay;
pub mod report;
pub mod resume;
pub mod runs;
pub mod serve;
pub mod show;
pub mod solve;
pub mod verify;
#[cfg(feature = "postgres")]
pub mod worker;
