//! Spawns a user's program without a shell or API keys, and kills it on drop.

use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// The environment variables that every child process inherits.
const INHERITED_ENV_VARS: [&str; 12] = [
    "PATH",
    "HOME",
    "USER",
    "LANG",
    "LC_ALL",
    "TZ",
    "TMPDIR",
    "TEMP",
    "SYSTEMROOT",
    "PATHEXT",
    "USERPROFILE",
    "APPDATA",
];

/// An external program and its execution options.
#[derive(Debug, Clone, Default)]
pub struct Program {
    /// The program, then its arguments.
    pub argv: Vec<String>,
    /// The working directory; by default that of the current process.
    pub working_directory: Option<PathBuf>,
    /// The names of additional environment variables to inherit.
    pub env: Vec<String>,
    /// The timeout; 60 seconds by default.
    pub timeout: Option<Duration>,
}

/// The result of [`Program::capture_output`].
#[derive(Debug)]
pub struct ProgramOutput {
    /// The standard output.
    pub stdout: String,
    /// The last line of standard error.
    pub stderr: String,
    /// The exit status; `None` if the program was killed because of its output's size.
    pub status: Option<ExitStatus>,
}

/// An error in running a [`Program`].
#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    /// The process could not be started.
    #[error("cannot start `{name}`: {source}")]
    Spawn {
        /// The executable.
        name: String,
        /// The operating system's error.
        source: std::io::Error,
    },
    /// The process exited with a failure status.
    #[error("the program ended with {status}: {stderr}")]
    Failed {
        /// The exit status.
        status: ExitStatus,
        /// The last line of standard error.
        stderr: String,
    },
    /// The process was killed after its timeout.
    #[error("the program timed out after {}", humantime::format_duration(*.0))]
    Timeout(Duration),
    /// The process was killed because its standard output exceeded the limit.
    #[error("the program's output exceeds 1 MiB")]
    OutputTooLarge,
    /// Reading from the process failed.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Program {
    /// Creates a program from `argv`: the executable, then its arguments.
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// Runs the program with `input` as its standard input, and returns its standard output.
    pub async fn run_with_input(&self, input: &str) -> Result<String, ProgramError> {
        let ProgramOutput { stdout, stderr, status } =
            self.capture_output(input, MAX_OUTPUT_BYTES).await?;
        match status.ok_or(ProgramError::OutputTooLarge)? {
            status if status.success() => Ok(stdout),
            status => Err(ProgramError::Failed { status, stderr }),
        }
    }

    /// Runs the program with `input` as its standard input. It is killed once its standard output
    /// exceeds `max_bytes`.
    pub async fn capture_output(
        &self,
        input: &str,
        max_bytes: usize,
    ) -> Result<ProgramOutput, ProgramError> {
        let (mut child, mut stdin, stdout, stderr) = self.spawn_process()?;
        let (mut stdout, mut bytes) = (stdout.take(max_bytes as u64 + 1), Vec::new());
        // A program need not read its input.
        let write_input = async move { Ok(stdin.write_all(input.as_bytes()).await.is_ok()) };
        let read_output = async {
            let byte_count = stdout.read_to_end(&mut bytes).await?;
            if byte_count > max_bytes { Err(ProgramError::OutputTooLarge) } else { Ok(()) }
        };
        let read_stderr = async { Ok(read_last_stderr_line(stderr).await) };
        let run = async {
            let (_, (), stderr) = tokio::try_join!(write_input, read_output, read_stderr)?;
            Ok((stderr, Some(child.wait_for_exit().await?)))
        };
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let (stderr, status) = match tokio::time::timeout(timeout, run).await {
            Err(_) => return Err(ProgramError::Timeout(timeout)),
            Ok(Err(ProgramError::OutputTooLarge)) => (String::new(), None),
            Ok(result) => result?,
        };
        Ok(ProgramOutput { stdout: String::from_utf8_lossy_owned(bytes), stderr, status })
    }

    /// Starts the program with piped standard streams.
    pub fn spawn_process(
        &self,
    ) -> Result<(Child, ChildStdin, ChildStdout, ChildStderr), ProgramError> {
        let (name, arguments) =
            self.argv.split_first().ok_or_else(|| std::io::Error::other("the command is empty"))?;
        let working_directory = std::path::absolute(
            self.working_directory.as_deref().unwrap_or("".as_ref()).join("."),
        )?;
        let mut command = tokio::process::Command::new(if name.contains(['/', '\\']) {
            working_directory.join(name)
        } else {
            name.into()
        });
        let names = INHERITED_ENV_VARS.into_iter().chain(self.env.iter().map(String::as_str));
        command.env_clear().envs(names.filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.args(arguments).current_dir(working_directory);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut command = CommandWrap::from(command);
        command.wrap(KillOnDrop);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        let mut process =
            command.spawn().map_err(|source| ProgramError::Spawn { name: name.clone(), source })?;
        let pipes =
            process.stdin().take().zip(process.stdout().take()).zip(process.stderr().take());
        let ((stdin, stdout), stderr) =
            pipes.ok_or_else(|| std::io::Error::other("the child process has no stdio pipes"))?;
        Ok((Child(process), stdin, stdout, stderr))
    }
}

/// A child process. Tokio reaps it after it is killed.
pub struct Child(Box<dyn ChildWrapper>);

impl Child {
    /// Waits for this process only. The wrapper's own `wait` also waits for descendants.
    async fn wait_for_exit(&mut self) -> std::io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }
}

/// Kills the whole process group or job object. On Unix, `KillOnDrop` kills only the leader.
impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}

/// Drains `pipe` and returns its last line.
pub async fn read_last_stderr_line(mut pipe: impl AsyncRead + Unpin) -> String {
    let mut tail = Vec::new();
    while (&mut pipe).take(4096).read_to_end(&mut tail).await.is_ok_and(|byte_count| byte_count > 0)
    {
        tail.drain(..tail.len().saturating_sub(1000));
    }
    String::from_utf8_lossy(&tail).trim_end().lines().last().unwrap_or_default().to_owned()
}
