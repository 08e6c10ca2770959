//! Renders a run as HTML or Markdown.

pub(crate) mod escape;
pub(crate) mod html;
pub(crate) mod markdown;
mod transcript;
