//! The view model of a run. The page, the reports, the terminal and Slack all render it, and compute
//! nothing themselves.

mod answer;
mod evidence;
mod figures;
pub(crate) mod run;
mod wording;

pub use self::answer::{AnswerView, LabelledText, SuspectView, TimelineView};
pub use self::evidence::{FindingView, QuoteView};
pub(crate) use self::wording::reword_error;
pub use self::wording::{format_count, format_entry_ids, format_usage, redact_urls};
