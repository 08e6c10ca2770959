//! Implements `blackboard completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;
use crate::output::exit::{CommandError, EXIT_SUCCESS, print_stdout};

#[derive(clap::Args)]
pub struct Args {
    /// The shell [default: yours, from SHELL]
    shell: Option<Shell>,
}

pub fn run_command(args: &Args) -> Result<u8, CommandError> {
    let shell = args.shell.or_else(Shell::from_env).unwrap_or(Shell::Bash);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "blackboard", &mut script);
    print_stdout(&String::from_utf8_lossy(&script))?;
    Ok(EXIT_SUCCESS)
}
