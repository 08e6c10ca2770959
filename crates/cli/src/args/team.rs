//! The flags that select and configure the team.

use std::io::{IsTerminal, stdin};
use std::path::PathBuf;
use std::time::Duration;

use blackboard::{
    BadInput, Layout, Ledger, Mode, Overrides, Reading, Role, SourceScope, Team, TeamFile, Window,
};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, ValueHint};
use serde::de::DeserializeOwned;

/// The model used when none is specified: Apache-2.0, an official build, fast enough on a laptop.
pub const DEFAULT_MODEL: &str = "local/Qwen/Qwen3-4B-GGUF/Qwen3-4B-Q4_K_M.gguf";
pub const DEFAULT_MODEL_SIZE: &str = "2.5 GB";
pub const LIVE_SOURCES_HELP: &str = "Live sources: git:PATH, kubernetes:[CONTEXT/]NAMESPACE, prometheus:URL, loki:URL, jaeger:URL, postgres://USER@HOST/DATABASE. Without --since, the last hour is collected.";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Team")]
pub struct TeamArgs {
    #[command(flatten)]
    pub run_overrides: RunOverrideArgs,
    #[command(flatten)]
    pub read_options: ReadOptionArgs,
    /// Run in rounds on the board, or call each expert once [default: board]
    #[arg(long, value_parser = build_enum_parser::<Mode>(&["board", "witness"]))]
    mode: Option<Mode>,
    /// Add an optional role (repeatable)
    #[arg(long = "with", value_name = "ROLE", value_delimiter = ',', value_parser = build_enum_parser::<Role>(&["planner", "resolver", "cleaner"]))]
    roles: Vec<Role>,
    /// A JSON schema that the solution must match
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    schema: Option<PathBuf>,
    /// Request a confidence and links with each entry, as a run with sources always does
    #[arg(long)]
    evidence: bool,
    /// The position of the board in the prompts [default: board-first]
    #[arg(long, value_parser = build_enum_parser::<Layout>(&["board-first", "as-written"]))]
    layout: Option<Layout>,
    /// Start likely calls during the control unit's call: lower latency, more tokens
    #[arg(long)]
    speculate: bool,
}

/// The flags that also apply when a stored run is resumed or forked.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Team")]
pub struct RunOverrideArgs {
    /// The team file; without one, a team is built from the sources, or generated for the problem
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, action = ArgAction::Set)]
    pub team: Vec<PathBuf>,
    /// Files, directories, archives or live sources to search and quote, or - for standard input (repeatable)
    #[arg(long = "source", value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub sources: Vec<PathBuf>,
    /// The model for every role, or `none` to disable models. Providers: openai, anthropic, gemini,
    /// ollama, openrouter, azure, bedrock, vertex, compatible, command, local. Precedence: this
    /// flag, the team file, BLACKBOARD_MODEL, `blackboard config`. With none of them, `diagnose`
    /// uses no model and other commands an embedded one
    #[arg(long, value_name = "PROVIDER/NAME")]
    model: Option<String>,
    /// The URL of the model server, such as http://localhost:8080/v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Maximum input and output tokens of a run; 500000 for a new run
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    max_tokens: Option<u64>,
    /// Maximum cost of a run, in US dollars
    #[arg(long, value_name = "USD", allow_negative_numbers = true, value_parser = parse_dollars)]
    max_cost: Option<f64>,
    /// Maximum duration of a run, such as 90s or 5m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Stop unsolved after this many rounds; 8 for a new run
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = parse_rounds)]
    pub rounds: Option<u32>,
    /// The sampling temperature, from 0 to 2
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    temperature: Option<f64>,
    /// The sampling seed, for models that support one
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

#[derive(Clone, clap::Args)]
pub struct ReadOptionArgs {
    /// Exclude log lines before this time, such as "2027-01-02 02:00" or 2h
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Exclude log lines after this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// When the incident began [default: detected]
    #[arg(long, value_name = "TIME")]
    onset: Option<String>,
    /// Data from a healthy period, to compare with (repeatable) [default: what precedes the onset]
    #[arg(long = "baseline", value_name = "SOURCE", value_hint = ValueHint::AnyPath)]
    baselines: Vec<PathBuf>,
    /// Skip the files and archive entries that match (repeatable)
    #[arg(long = "exclude", value_name = "GLOB")]
    excluded_globs: Vec<String>,
    /// Do not mask secrets
    #[arg(long)]
    no_mask: bool,
}

impl ReadOptionArgs {
    /// Returns the unparsed values of `--since` and `--until`.
    pub fn get_raw_time_range(&self) -> [Option<String>; 2] {
        [self.since.clone(), self.until.clone()]
    }

    pub fn parse_options(self) -> Result<(Reading, SourceScope), BadInput> {
        let window = Window::parse(self.since.as_deref(), self.until.as_deref());
        let window = window
            .map_err(|error| BadInput::new(error.to_string(), "check --since and --until"))?;
        let onset = self.onset.as_deref().map(blackboard::parse_time_argument).transpose();
        let onset = onset.map_err(|error| BadInput::new(error.to_string(), "check --onset"))?;
        let scope =
            SourceScope { onset, baselines: self.baselines, excluded_globs: self.excluded_globs };
        Ok((Reading { window, mask: !self.no_mask }, scope))
    }
}

fn parse_rounds(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|rounds| *rounds > 0).ok_or("expected an integer of at least 1")
}

pub fn parse_dollars(text: &str) -> Result<f64, &'static str> {
    text.trim_start_matches('$').parse().map_err(|_| "expected US dollars, such as 0.50")
}

/// Parses a positive duration. A number without a unit is in seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a duration above 0, such as 90s or 5m")
}

pub fn build_enum_parser<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &[&'static str],
) -> impl TypedValueParser<Value = T> + use<T> {
    PossibleValuesParser::new(names.to_vec()).try_map(|name| serde_json::from_value(name.into()))
}

pub fn apply_default_model(file: TeamFile) -> TeamFile {
    if cfg!(feature = "local") { file.with_fallback_model(DEFAULT_MODEL) } else { file }
}

impl TeamArgs {
    pub fn resolve_team_file(self) -> Result<(TeamFile, Overrides), BadInput> {
        let (file, overrides) = self.resolve_without_default_model()?;
        Ok((apply_default_model(file), overrides))
    }

    pub fn resolve_without_default_model(self) -> Result<(TeamFile, Overrides), BadInput> {
        let Self { run_overrides, read_options, mode, roles, schema, evidence, layout, speculate } =
            self;
        let (reading, scope) = read_options.parse_options()?;
        let (file, overrides) = run_overrides.resolve_overrides()?;
        Ok((
            file.unwrap_or_default(),
            Overrides {
                reading,
                scope,
                mode,
                roles,
                schema,
                evidence,
                layout,
                speculate,
                ..overrides
            },
        ))
    }
}

impl RunOverrideArgs {
    fn resolve_overrides(self) -> Result<(Option<TeamFile>, Overrides), BadInput> {
        let overrides = Overrides {
            sources: self.sources,
            model: self.model,
            base_url: self.base_url,
            max_tokens: self.max_tokens,
            max_cost: self.max_cost,
            timeout: self.timeout,
            rounds: self.rounds,
            temperature: self.temperature,
            seed: self.seed,
            ..Overrides::default()
        };
        Ok((self.team.first().map(TeamFile::read).transpose()?, overrides))
    }

    pub fn has_limit_override(&self) -> bool {
        self.max_tokens.is_some()
            || self.max_cost.is_some()
            || self.timeout.is_some()
            || self.rounds.is_some()
    }

    /// Fails if the run in `ledger` read standard input, and nothing is piped to it now.
    pub fn check_stdin_source(&self, ledger: &Ledger) -> Result<(), BadInput> {
        if self.sources.is_empty() && ledger.reads_stdin() && stdin().is_terminal() {
            let help = "pipe the same text to this command";
            return Err(BadInput::new(
                "the run's source was standard input, which is not stored",
                help,
            ));
        }
        Ok(())
    }

    /// Restores the team of the run in `ledger`, with these flags as overrides.
    pub fn restore_team(self, ledger: &Ledger) -> Result<Team, BadInput> {
        self.check_stdin_source(ledger)?;
        let (file, overrides) = self.resolve_overrides()?;
        ledger.restore_team(file, &overrides)
    }
}
