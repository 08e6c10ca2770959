//! Implements `blackboard delete`.

use std::time::Duration;

use blackboard::Store;
use blackboard_server::view::format_count;

use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stdout};

#[derive(clap::Args)]
pub struct Args {
    /// The run: its id, a unique prefix of the id, or `last`
    #[arg(required_unless_present = "older_than", conflicts_with = "older_than")]
    run: Option<String>,
    /// Delete every run older than this age, such as 30d or 12h
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    older_than: Option<Duration>,
}

pub async fn run_command(args: Args) -> Result<u8, CommandError> {
    let store = Store::open_default().await?;
    let deleted = match args.older_than {
        Some(age) => format_count(store.delete_older_than(age).await?.len() as u64, "run"),
        None => format!("run {}", store.delete(&args.run.unwrap_or_default()).await?),
    };
    print_stdout(&format!("Deleted {deleted}."))?;
    Ok(EXIT_SUCCESS)
}

/// Rejects ambiguous ages such as `30` and `6m`, since the wrong unit would delete too many runs.
fn parse_age(text: &str) -> Result<Duration, &'static str> {
    if text.trim().strip_suffix('m').is_some_and(|number| number.trim().parse::<f64>().is_ok()) {
        return Err("the unit `m` is ambiguous: write `min` or `months`");
    }
    let age = humantime::parse_duration(text).ok().filter(|_| text.contains(char::is_alphabetic));
    age.ok_or("expected an age with a unit, such as 30d or 12h")
}
