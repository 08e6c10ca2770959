//! Renders the board and the rules into a request.

pub(crate) mod questions;
mod reply_form;
pub(crate) mod request;
