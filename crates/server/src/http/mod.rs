//! The HTTP API.

pub(crate) mod auth;
pub(crate) mod extract;
pub(crate) mod openai;
pub(crate) mod openapi;
pub(crate) mod runs;
pub(crate) mod uploads;
