//! Runs the command in an empty directory with an empty environment.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;

use test_support::database;
use test_support::mock::Mock;

pub const STARTER_TEAM_PATH: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../blackboard/src/team/starter.toml");

pub struct Shell {
    pub directory: TempDir,
    pub env: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    pub fn new() -> Self {
        let env = database::create_database().map(|url| ("BLACKBOARD_STORE", url));
        Self { directory: TempDir::new().unwrap(), env: env.into_iter().collect() }
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.directory.path().join(name), content).unwrap();
    }

    pub fn spawn_command(&self, args: &[&str], input: &str) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_blackboard"));
        command
            .args(args)
            .current_dir(&self.directory)
            .env_clear()
            .env("HOME", self.directory.path())
            .envs(self.env.clone());
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child
    }

    pub fn run_command(&self, args: &[&str]) -> CommandOutput {
        CommandOutput::from(self.spawn_command(args, ""))
    }

    /// Spawns `solve`. Uses the starter team unless `args` selects a team, so none is generated.
    pub fn spawn_solve(&self, mock: &Mock, args: &[&str], input: &str) -> Child {
        let has_team_argument =
            args.iter().any(|arg| ["--team", "--source", "--mode"].contains(arg));
        let team_args = if has_team_argument { &[][..] } else { &["--team", STARTER_TEAM_PATH] };
        self.spawn_command(
            &[&["solve", "--model", "compatible/m", "--base-url", &mock.url], team_args, args]
                .concat(),
            input,
        )
    }

    pub fn run_solve(&self, mock: &Mock, args: &[&str]) -> CommandOutput {
        self.spawn_solve(mock, args, "").into()
    }
}

impl From<Child> for CommandOutput {
    fn from(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let decode_utf8 = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap(),
            stdout: decode_utf8(output.stdout),
            stderr: decode_utf8(output.stderr),
        }
    }
}

impl CommandOutput {
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// Polls `condition` every 10 ms, and panics after 6,000 attempts.
pub fn wait_until(condition: impl Fn() -> bool) {
    assert!((0..6000).any(|_| condition() || {
        std::thread::sleep(Duration::from_millis(10));
        false
    }));
}
