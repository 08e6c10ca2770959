//! Collects live sources into files, which are then read like any other source.
//!
//! A collector only reads, within a time range and fixed caps. A failure is a warning, and whatever
//! was collected before it is kept.

mod alert;
mod collection;
mod git;
mod http;
mod jaeger;
mod kubernetes;
mod loki;
#[cfg(feature = "postgres")]
mod postgres;
mod prometheus;
mod tools;

use std::path::{Path, PathBuf};
use std::time::Duration;

use blackboard_core::BadInput;
use blackboard_models::Program;

pub use self::alert::Alert;
pub(crate) use self::collection::{Collection, TimeRange};
use self::http::Endpoint;
use crate::experts::expert::ExpertError;

/// The timeout of one source, and of each request or command for it.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// The maximum size of one response, and of one command's output.
const MAX_RESPONSE_BYTES: usize = 64 << 20;
const CONCURRENT_REQUEST_COUNT: usize = 8;

type CollectResult<T = ()> = Result<T, ExpertError>;

/// A source that is collected from a running system.
#[derive(Debug, Clone)]
pub(crate) enum LiveSource {
    Git(PathBuf),
    Kubernetes(kubernetes::Target),
    Prometheus(Endpoint),
    Loki(Endpoint),
    Jaeger(Endpoint),
    #[cfg(feature = "postgres")]
    Postgres(Box<postgres::Server>),
}

/// Splits `source` into its scheme and the rest, if it names a live source.
fn split_scheme(source: &Path) -> Option<(&str, &str)> {
    const SCHEMES: [&str; 7] =
        ["git", "kubernetes", "prometheus", "loki", "jaeger", "postgres", "postgresql"];
    source.to_str()?.split_once(':').filter(|(scheme, _)| SCHEMES.contains(scheme))
}

/// Returns whether `source` names a live source. `./git:x` is a path.
pub(crate) fn is_live_source(source: &Path) -> bool {
    split_scheme(source).is_some()
}

/// Resolves a relative path, or the repository of a `git:` source, against `directory`.
pub(crate) fn resolve_source(directory: &Path, source: &Path) -> PathBuf {
    match split_scheme(source) {
        Some(("git", path)) => format!("git:{}", directory.join(path).display()).into(),
        Some(_) => source.to_owned(),
        None => directory.join(source),
    }
}

impl LiveSource {
    /// Returns `None` if `source` is a path. An error never includes `source`, which may have a
    /// password.
    pub fn parse(source: &Path) -> Result<Option<Self>, BadInput> {
        let Some((scheme, rest)) = split_scheme(source) else { return Ok(None) };
        Ok(Some(match scheme {
            "git" => Self::Git(rest.into()),
            "kubernetes" => Self::Kubernetes(kubernetes::Target::parse(rest)?),
            "prometheus" => Self::Prometheus(Endpoint::parse("prometheus", rest)?),
            "loki" => Self::Loki(Endpoint::parse("loki", rest)?),
            "jaeger" => Self::Jaeger(Endpoint::parse("jaeger", rest)?),
            #[cfg(feature = "postgres")]
            _ => Self::Postgres(postgres::Server::parse(&source.to_string_lossy())?.into()),
            #[cfg(not(feature = "postgres"))]
            _ => {
                let cause = "this build cannot read PostgreSQL";
                return Err(BadInput::new(cause, "build with the Cargo feature `postgres`"));
            }
        }))
    }

    /// Returns the directory name of its collected files.
    pub fn get_kind(&self) -> &'static str {
        match self {
            Self::Git(_) => "git",
            Self::Kubernetes(_) => "kubernetes",
            Self::Prometheus(_) => "prometheus",
            Self::Loki(_) => "loki",
            Self::Jaeger(_) => "jaeger",
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => "postgres",
        }
    }

    pub async fn collect_files(&self, range: TimeRange) -> Collection {
        let mut collection = Collection::default();
        let collect = async {
            let output = &mut collection;
            match self {
                Self::Git(repository) => git::collect_commits(repository, range, output).await,
                Self::Kubernetes(target) => target.collect_state(range, output).await,
                Self::Prometheus(endpoint) => {
                    prometheus::collect_metrics(endpoint, range, output).await
                }
                Self::Loki(endpoint) => loki::collect_logs(endpoint, range, output).await,
                Self::Jaeger(endpoint) => jaeger::collect_spans(endpoint, range, output).await,
                #[cfg(feature = "postgres")]
                Self::Postgres(server) => server.collect_status(output).await,
            }
        };
        match tokio::time::timeout(SOURCE_TIMEOUT, collect).await {
            Ok(Ok(())) if collection.files.is_empty() && collection.warnings.is_empty() => {
                collection.add_warning("it has no data in the time range")
            }
            Ok(Ok(())) => {}
            Ok(Err(error)) => collection.add_warning(error),
            Err(_) => collection.add_warning(format!(
                "collection timed out after {} s, so its data is incomplete",
                SOURCE_TIMEOUT.as_secs()
            )),
        }
        collection
    }
}

/// Runs one of the user's command-line clients. Returns its output, and whether that was truncated.
async fn run_client(argv: Vec<String>) -> CollectResult<(String, bool)> {
    // Credential plugins read arbitrary variables, but none needs a model's API key.
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let env = names.filter(|name| !name.ends_with("_API_KEY") && !name.starts_with("BLACKBOARD_"));
    let program =
        Program { argv, env: env.collect(), timeout: Some(REQUEST_TIMEOUT), ..Program::default() };
    let output = program.capture_output("", MAX_RESPONSE_BYTES).await?;
    match output.status {
        Some(status) if !status.success() && !output.stderr.is_empty() => Err(output.stderr.into()),
        Some(status) if !status.success() => Err(format!("the command ended with {status}").into()),
        status => Ok((output.stdout, status.is_none())),
    }
}
