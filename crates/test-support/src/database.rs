//! Creates PostgreSQL databases for tests when `TEST_POSTGRES` is set to a server's URL.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Creates an empty database and returns its URL, or `None` if `TEST_POSTGRES` is unset.
pub fn create_database() -> Option<String> {
    static DATABASE_COUNT: AtomicU32 = AtomicU32::new(0);
    let server_url = std::env::var("TEST_POSTGRES").ok()?;
    let name = format!("test_{}_{}", std::process::id(), DATABASE_COUNT.fetch_add(1, Relaxed));
    run_psql(&format!("{server_url}/postgres"), &["--command", &format!("CREATE DATABASE {name}")]);
    Some(format!("{server_url}/{name}"))
}

/// Returns `url` without the pooler, if `TEST_POSTGRES` is one, since a pooler rejects `PGOPTIONS`.
fn bypass_pooler(url: &str) -> String {
    let servers =
        std::env::var("TEST_POSTGRES").ok().zip(std::env::var("TEST_POSTGRES_DIRECT").ok());
    servers.map_or(url.to_owned(), |(pooler, direct)| url.replace(&pooler, &direct))
}

/// Runs `psql` with `args` on the database at `url` and returns its stdout. Panics on failure.
pub fn run_psql(url: &str, args: &[&str]) -> String {
    let mut command = Command::new("psql");
    command
        .args([&bypass_pooler(url), "-qtAX", "-v", "ON_ERROR_STOP=1"])
        .env("PGOPTIONS", "-c search_path=blackboard");
    let output = command.args(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}
