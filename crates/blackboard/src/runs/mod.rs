//! Stored runs: the store, one run read back, and export.

pub(crate) mod export;
mod last_run;
pub(crate) mod source_ref;
pub(crate) mod store;
pub(crate) mod stored_config;
pub(crate) mod stored_run;
pub(crate) mod subscription;
