//! Flags that several commands share.

pub(crate) mod batch;
pub(crate) mod globs;
pub(crate) mod service;
pub(crate) mod stdin;
pub(crate) mod store;
pub(crate) mod team;
