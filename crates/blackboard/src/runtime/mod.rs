//! Executes a run: loads its sources, makes its calls within the budget, and records them.

pub(crate) mod batch_budget;
pub(crate) mod budget;
pub(crate) mod executor;
pub(crate) mod fingerprint;
pub(crate) mod gate;
pub(crate) mod handle;
pub(crate) mod host;
pub(crate) mod replay;
pub(crate) mod resume;
pub(crate) mod source_snapshot;
pub(crate) mod speculation;
pub(crate) mod start;
pub(crate) mod telemetry;
pub(crate) mod tool_registry;
pub(crate) mod verify;
