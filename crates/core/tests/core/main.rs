//! Tests of the core crate that do not execute a run.
#![allow(clippy::unwrap_used, clippy::panic)]

mod reader;
mod terms;
