//! A team's members, roles, prompt templates and solution schema.

pub(crate) mod reply_format;
pub(crate) mod role;
pub(crate) mod roster;
pub(crate) mod solution_schema;
pub(crate) mod template;
