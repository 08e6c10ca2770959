//! A model that is a program: the prompt is its standard input, and the reply its standard output.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use blackboard_core::{BadInput, Fault, FaultKind, Reply, Request};

use crate::env::read_env_var;
use crate::limits::Limits;
use crate::process::{Program, ProgramError};
use crate::rate_limiter::RateLimiter;
use crate::settings::{ModelSettings, Readiness};

/// Programs whose own tools are on by default, so that text in a source could make them act.
const AGENT_PROGRAMS: [&str; 8] =
    ["aider", "amp", "claude", "codex", "copilot", "cursor-agent", "gemini", "opencode"];

pub(crate) struct CommandModel {
    pub program: Program,
}

impl CommandModel {
    /// Creates a model that runs `settings.command`, or else the program `name` with no arguments.
    pub fn new(name: &str, settings: &ModelSettings) -> Result<Self, BadInput> {
        let argv = match &settings.command {
            Some(argv) if argv.is_empty() => {
                return Err(BadInput::new(
                    "`command` is empty",
                    "list the program and its arguments",
                ));
            }
            Some(argv) => argv.clone(),
            None if AGENT_PROGRAMS.iter().any(|agent| {
                Path::new(name).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case(agent))
            }) =>
            {
                return Err(BadInput::new(
                    format!("`{name}` would run with its own tools enabled"),
                    "set this model's `command` to arguments that disable them; see docs/models.md",
                ));
            }
            None => vec![name.to_owned()],
        };
        let program = Program {
            argv,
            working_directory: settings.directory.clone(),
            env: settings.env.clone(),
            // `Limits::timeout` applies instead.
            timeout: Some(Duration::MAX),
        };
        Ok(Self { program })
    }

    pub fn get_default_limits(&self) -> Limits {
        let key = format!("command/{}", self.program.argv[0]);
        Limits {
            rate_limiter: NonZeroU32::new(4)
                .map(|concurrency| RateLimiter::get_shared(&key, concurrency)),
            timeout: Duration::from_mins(10),
            retries: 1,
            ..Limits::default()
        }
    }

    pub fn check_readiness(&self) -> Readiness {
        Readiness::Unconfirmed(format!(
            "`{}` was not run, since a call may be billed",
            self.program.argv[0]
        ))
    }

    pub async fn generate_reply(&self, request: &Request) -> Result<Reply, Fault> {
        self.program.run_with_input(&request.prompt).await.map(Reply::new).map_err(|error| {
            let is_fatal = matches!(error, ProgramError::Spawn { .. });
            let secrets = self.program.env.iter().filter_map(|name| read_env_var(name));
            let message =
                secrets.fold(error.to_string(), |text, secret| text.replace(&secret, "[key]"));
            Fault::new(if is_fatal { FaultKind::Fatal } else { FaultKind::Broken }, message)
        })
    }
}
