//! Warns of data on standard input that a command does not read.

use std::io::{IsTerminal, stdin};

use crate::output::events::format_notice;
use crate::output::exit::print_stderr;

/// Runs `command`, which does not read standard input, and warns once if data is waiting there.
/// A slow producer may write only while `command` runs, so the check is repeated after it.
pub async fn warn_of_unread_input<T>(command: impl Future<Output = T>) -> T {
    let warn_if_waiting = || {
        let is_waiting = !stdin().is_terminal() && has_waiting_input();
        if is_waiting {
            print_stderr(&format_notice(
                "the data on standard input is not read; pass `--source -` to read it",
            ));
        }
        is_waiting
    };
    let has_warned = warn_if_waiting();
    let result = command.await;
    if !has_warned {
        warn_if_waiting();
    }
    result
}

#[cfg(unix)]
fn has_waiting_input() -> bool {
    rustix::io::ioctl_fionread(stdin()).is_ok_and(|byte_count| byte_count > 0)
}

#[cfg(not(unix))]
fn has_waiting_input() -> bool {
    false
}
