//! The `blackboard` command, which the binary and the Python package both run.

mod args;
mod commands;
mod foreground;
mod logging;
mod output;
mod telemetry;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
use tokio::runtime::Builder;

use self::args::service::ServiceArgs;
use self::commands::*;
use self::output::exit::CommandError;
use self::telemetry::Telemetry;

/// Solve a problem with a team of specialists that share a board, until a critic finds a solution
#[derive(Parser)]
#[command(name = "blackboard", version, max_term_width = 100)]
#[command(after_help = "Exit status: 0 solved or done, 1 error, 2 bad input, 3 unsolved.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Write debug diagnostics to standard error; RUST_LOG takes precedence
    #[arg(long, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Find the cause of an incident or a failed build, with no model unless one is specified
    Diagnose(diagnose::Args),
    /// Solve a problem
    Solve(solve::Args),
    /// Ask a further question about a run, or reply to its question
    Ask(ask::Args),
    /// Solve the problems of a JSON Lines or CSV file concurrently
    Batch(batch::Args),
    /// Compare a team with a single agent on questions with known answers
    Eval(commands::eval::Args),
    /// Print synthetic incidents with known causes, for `eval`
    Generate(generate::Args),
    /// List the stored runs, newest first
    Runs(runs::Args),
    /// Show a run's outcome, or its board after a round
    Show(show::Args),
    /// Show the events of a run
    Log(commands::log::Args),
    /// Resume a run without repeating its completed calls
    Resume(resume::Args),
    /// Branch from a run, with a hint, a retraction or another model
    Fork(fork::Args),
    /// Execute a run again from its recorded replies, with no model call
    Replay(replay::Args),
    /// Verify a run's hash chain, and its quotes against the sources
    Verify(verify::Args),
    /// Print a run as one HTML page, or as Markdown
    Report(commands::report::Args),
    /// Serve the web board, the HTTP API and an OpenAI-compatible one
    Serve(serve::Args),
    /// Serve MCP tools that query sources, and start and read runs, on standard input and output
    Mcp(ServiceArgs),
    /// Execute runs from the queue of the PostgreSQL store in BLACKBOARD_STORE
    #[cfg(feature = "postgres")]
    Worker(ServiceArgs),
    /// Print runs as JSON Lines, for import into another store
    Export(export::Args),
    /// Import the runs that `export` printed
    Import(import::Args),
    /// Delete a run, or all runs older than an age
    Delete(delete::Args),
    /// Show the overview of sources that a specialist's prompt includes
    Overview(overview::Args),
    /// Write live sources and files to one masked bundle that `diagnose` reads anywhere
    Collect(collect::Args),
    /// Write a starter team file, optionally generated for a problem
    Init(init::Args),
    /// Validate a team and its API keys, and estimate its first round, with no paid call
    Check(check::Args),
    /// Show or change your default model and model settings
    Config(config::Args),
    /// Print a completion script for your shell
    Completions(completions::Args),
}

/// Executes the command line `arguments`, program name first, and returns the exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = args::globs::parse_arguments::<Cli>(arguments.into_iter().collect());
    dispatch_command(cli).unwrap_or_else(CommandError::print_error)
}

fn dispatch_command(cli: Cli) -> Result<u8, CommandError> {
    logging::install_subscriber(cli.verbose)?;
    match cli.command {
        Command::Diagnose(args) => block_on(diagnose::run_command(args)),
        Command::Solve(args) => block_on(solve::run_command(args)),
        Command::Ask(args) => block_on(ask::run_command(args)),
        Command::Batch(args) => {
            run_on_runtime(Builder::new_multi_thread(), batch::run_command(args))
        }
        Command::Eval(args) => {
            run_on_runtime(Builder::new_multi_thread(), commands::eval::run_command(args))
        }
        Command::Generate(args) => generate::run_command(&args),
        Command::Runs(args) => block_on(runs::run_command(args)),
        Command::Show(args) => block_on(show::run_command(args)),
        Command::Log(args) => block_on(commands::log::run_command(args)),
        Command::Resume(args) => block_on(resume::run_command(args)),
        Command::Fork(args) => block_on(fork::run_command(args)),
        Command::Replay(args) => block_on(replay::run_command(args)),
        Command::Verify(args) => block_on(verify::run_command(args)),
        Command::Report(args) => block_on(commands::report::run_command(args)),
        Command::Serve(args) => {
            run_on_runtime(Builder::new_multi_thread(), serve::run_command(args))
        }
        Command::Mcp(args) => block_on(mcp::run_command(args)),
        #[cfg(feature = "postgres")]
        Command::Worker(args) => {
            run_on_runtime(Builder::new_multi_thread(), worker::run_command(args))
        }
        Command::Export(args) => block_on(export::run_command(args)),
        Command::Import(args) => block_on(import::run_command(args)),
        Command::Delete(args) => block_on(delete::run_command(args)),
        Command::Overview(args) => block_on(overview::run_command(args)),
        Command::Collect(args) => block_on(collect::run_command(args)),
        Command::Init(args) => block_on(init::run_command(args)),
        Command::Check(args) => block_on(check::run_command(args)),
        Command::Config(args) => config::run_command(args),
        Command::Completions(args) => completions::run_command(&args),
    }
}

fn block_on(command: impl Future<Output = Result<u8, CommandError>>) -> Result<u8, CommandError> {
    run_on_runtime(Builder::new_current_thread(), command)
}

fn run_on_runtime(
    mut builder: Builder,
    command: impl Future<Output = Result<u8, CommandError>>,
) -> Result<u8, CommandError> {
    // A telemetry configuration error is reported, but does not fail the command.
    let _telemetry = Telemetry::start_exporter().inspect_err(|error| {
        output::exit::print_stderr(&output::events::format_notice(&error.to_string()));
    });
    let runtime = builder.enable_all().build()?;
    let result = runtime.block_on(command);
    // Do not block on a cancelled model that is still loading.
    runtime.shutdown_background();
    result
}
