//! Types exchanged between the engine and its host: calls, events and outcomes.

pub(crate) mod call;
pub(crate) mod decision;
pub(crate) mod diagnosis;
pub(crate) mod event;
pub(crate) mod host;
pub(crate) mod outcome;
pub(crate) mod rules;
pub(crate) mod tool;
