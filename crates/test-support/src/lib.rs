//! Fixtures shared by the tests of several crates.

pub mod database;
pub mod mock;
