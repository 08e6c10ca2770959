//! Writes progress to standard error: the log and, on a terminal, a line with the active actors.

use std::sync::Arc;
use std::time::Duration;

use blackboard::text::escape_control_chars;
use blackboard::{DownloadCallback, Event, Record};
use indicatif::{ProgressBar, ProgressStyle};

use super::events::LogFormatter;
use super::style::wrap_lines;
use crate::output::exit::print_stderr;

const SPINNER_TEMPLATE: &str = "  {spinner:.cyan} {wide_msg:.dim} {elapsed:.dim}";
const DOWNLOAD_TEMPLATE: &str =
    "  Downloading {msg} {wide_bar:.cyan} {decimal_bytes} of {decimal_total_bytes}, {eta} left";

pub struct Progress {
    /// Hidden unless standard error is a terminal.
    status_bar: ProgressBar,
    quiet: bool,
    log: LogFormatter,
    active_actors: Vec<String>,
}

pub fn build_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        let status_bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
        if !status_bar.is_hidden() {
            status_bar.set_style(build_style(SPINNER_TEMPLATE));
            status_bar.set_message("reading and analysing the input");
            status_bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self { status_bar, quiet, log: LogFormatter::default(), active_actors: Vec::new() }
    }

    /// Returns a callback that draws a bar per file or, without a terminal, logs each large file.
    pub fn create_download_callback(&self) -> DownloadCallback {
        let (status_bar, quiet) = (self.status_bar.clone(), self.quiet);
        Arc::new(move |file, downloaded_bytes, total_bytes| {
            if downloaded_bytes >= total_bytes {
                status_bar.set_style(build_style(SPINNER_TEMPLATE));
                status_bar.set_message("loading the model");
            } else if status_bar.message() != file {
                status_bar.set_style(build_style(DOWNLOAD_TEMPLATE));
                status_bar.set_message(escape_control_chars(file));
                if status_bar.is_hidden() && !quiet && total_bytes >= 10_000_000 {
                    print_stderr(&format!(
                        "Downloading {} ({})",
                        escape_control_chars(file),
                        indicatif::DecimalBytes(total_bytes)
                    ));
                }
            }
            status_bar.set_length(total_bytes);
            status_bar.set_position(downloaded_bytes);
        })
    }

    pub fn show_record(&mut self, record: &Record) {
        if self.quiet {
            return;
        }
        match &record.event {
            Event::Called { actor, .. } => {
                self.status_bar.set_style(build_style(SPINNER_TEMPLATE));
                self.active_actors.push(actor.clone())
            }
            Event::Discarded { actor, .. }
            | Event::Replied { actor, .. }
            | Event::Consulted { actor, .. }
            | Event::Faulted { actor, .. } => self.active_actors.retain(|name| name != actor),
            Event::Closed { .. } => self.active_actors.clear(),
            _ => {}
        }
        self.status_bar.set_message(match self.active_actors.as_slice() {
            [] => "waiting".to_owned(),
            names => format!("{} running", escape_control_chars(&names.join(", "))),
        });
        for line in self.log.format_lines(record) {
            self.status_bar.suspend(|| print_stderr(&wrap_lines(line, &std::io::stderr())));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.status_bar.finish_and_clear();
        if self.log.round.is_some() {
            print_stderr("");
        }
    }
}
