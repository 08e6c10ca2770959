//! Writes `tracing` diagnostics to standard error, for `--verbose` and `RUST_LOG`.

use std::env;

use blackboard::BadInput;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{fmt, registry};

/// Installs the global subscriber. `RUST_LOG` takes precedence over `is_verbose`. With neither, it
/// writes only the server's warnings, such as a failed notification.
pub fn install_subscriber(is_verbose: bool) -> Result<(), BadInput> {
    let targets = match parse_rust_log()? {
        Some(targets) => targets,
        // Targets match by prefix, so this also enables `blackboard_store` and the other crates.
        None if is_verbose => Targets::new().with_target("blackboard", LevelFilter::DEBUG),
        None => Targets::new().with_target("blackboard_server", LevelFilter::WARN),
    };
    // Fails only if a subscriber is already installed, as when Python calls `main` a second time.
    let _ = registry()
        .with(fmt::layer().with_ansi(false).with_writer(std::io::stderr))
        .with(targets)
        .try_init();
    Ok(())
}

/// Parses `RUST_LOG`, or returns `None` if it is unset or blank.
fn parse_rust_log() -> Result<Option<Targets>, BadInput> {
    let Some(value) = env::var_os("RUST_LOG") else {
        return Ok(None);
    };
    let build_error = |reason: String| {
        BadInput::new(
            format!("invalid RUST_LOG {value:?}: {reason}"),
            "use comma-separated TARGET=LEVEL directives, such as blackboard=debug",
        )
    };
    match value.to_str().map(str::trim) {
        None => Err(build_error("not valid UTF-8".to_owned())),
        Some("") => Ok(None),
        Some(directives) => {
            directives.parse::<Targets>().map(Some).map_err(|error| build_error(error.to_string()))
        }
    }
}
