//! Opens a run store, and lists, loads and deletes its runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use blackboard_core::{BadInput, RunId, Status};
use blackboard_models::read_env_var;
use blackboard_store::{PageQuery, Query, RunStore, StoreError, Summary};

use super::last_run::LastRunFile;
use super::stored_run::Ledger;
use crate::error::Error;

/// A SQLite file or a PostgreSQL database of runs. Clones share their connections, and multiple
/// processes can share one store.
///
/// A `name` parameter accepts a run id, a unique prefix of one, or `last`: the run that this user
/// last started, resumed, reused or imported.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<dyn RunStore>, LastRunFile);

impl Store {
    /// Opens the SQLite file at `location`, or creates it readable only by its owner. With the
    /// `postgres` feature, `location` may be a `postgres://` URL.
    pub async fn open(location: impl AsRef<Path>) -> Result<Self, Error> {
        let backend = blackboard_store::open_backend(&location).await?;
        let last_run = LastRunFile::new(location.as_ref(), backend.get_file_path());
        Ok(Self(backend, last_run))
    }

    /// Makes `last` name `run`.
    pub(crate) fn set_last_run(&self, run: &RunId) {
        self.1.write_run_id(run);
    }

    /// Returns the path for the collected and uploaded data of `run`. Only a SQLite store has one.
    pub(crate) fn get_bundle_path(&self, run: &RunId) -> Option<PathBuf> {
        let mut directory = self.0.get_file_path()?.as_os_str().to_owned();
        directory.push("-bundles");
        let is_file_name = run.0.bytes().all(|byte| byte.is_ascii_alphanumeric());
        is_file_name.then(|| Path::new(&directory).join(format!("{run}.tar.gz")))
    }

    async fn delete_runs(&self, runs: &[RunId]) -> Result<(), Error> {
        self.0.delete(runs.to_vec()).await?;
        for path in
            runs.iter().filter_map(|run| self.get_bundle_path(run)).filter(|path| path.exists())
        {
            std::fs::remove_file(&path).map_err(|error| {
                BadInput::new(
                    format!("cannot delete {}: {error}", path.display()),
                    "delete it by hand",
                )
            })?;
        }
        Ok(())
    }

    /// Returns an error if the store does not support a job queue.
    pub(crate) fn check_queue(&self) -> Result<(), BadInput> {
        let error = StoreError::NoQueue;
        self.0.as_job_queue().is_some().ok_or(BadInput::new(error.get_cause(), error.get_help()))
    }

    /// Opens the CLI's store: `BLACKBOARD_STORE`, or a file in the user's data directory.
    pub async fn open_default() -> Result<Self, Error> {
        let get_default_path = || Some(dirs::data_local_dir()?.join("blackboard/runs.db"));
        let path = read_env_var("BLACKBOARD_STORE").map(PathBuf::from).or_else(get_default_path);
        let build_no_home_error = || {
            BadInput::new("the user has no home directory", "set BLACKBOARD_STORE to a file path")
        };
        Self::open(path.ok_or_else(build_no_home_error)?).await
    }

    /// Returns the `limit` most recent runs, newest first.
    pub async fn list_runs(&self, limit: u32) -> Result<Vec<Summary>, Error> {
        Ok(self.0.list_runs(Query::Newest(limit)).await?)
    }

    /// Returns the `limit` most recent runs that were created before the run `name`.
    pub async fn list_runs_before(&self, name: &str, limit: u32) -> Result<Vec<Summary>, Error> {
        let before = Some(self.resolve_run_id(name).await?);
        self.search_runs(PageQuery { limit, before, ..PageQuery::default() }).await
    }

    /// Returns the most recent runs that match `query`, newest first.
    pub async fn search_runs(&self, mut query: PageQuery) -> Result<Vec<Summary>, Error> {
        let (mut runs, limit) = (Vec::new(), query.limit as usize);
        while runs.len() < limit {
            let page = self.0.list_runs(Query::Page(query.clone())).await?;
            let is_last = page.len() < limit;
            query.before = page.last().map(|summary| summary.run.clone());
            runs.extend(
                page.into_iter()
                    .filter(|run| query.status.is_none_or(|status| run.status == status)),
            );
            if is_last {
                break;
            }
        }
        runs.truncate(limit);
        Ok(runs)
    }

    /// Resolves `name` to a run id.
    pub async fn resolve_run_id(&self, name: &str) -> Result<RunId, Error> {
        let name = name.trim().to_lowercase();
        if name == "last"
            && let Some(run_id) = self.1.read_run_id()
            && let Some(summary) = self.0.list_runs(Query::Prefix(run_id)).await?.pop()
        {
            return Ok(summary.run);
        }
        let query = if name == "last" { Query::Newest(1) } else { Query::Prefix(name.clone()) };
        let is_valid_prefix =
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let matching_runs =
            if !is_valid_prefix { Vec::new() } else { self.0.list_runs(query).await? };
        match &matching_runs[..] {
            [summary] => Ok(summary.run.clone()),
            [] => Err(Error::RunNotFound { name }),
            [first, second, ..] => Err(Error::AmbiguousRun {
                name,
                candidates: [first.run.clone(), second.run.clone()],
            }),
        }
    }

    /// Loads the records of the run `name` and verifies their hash chain.
    pub async fn ledger(&self, name: &str) -> Result<Ledger, Error> {
        let run = self.resolve_run_id(name).await?;
        let (summary, rows) = self.0.read_run(&run, 0).await?;
        let records = blackboard_store::check_hash_chain(&summary, rows)
            .map_err(|reason| StoreError::Damaged { run, reason })?;
        Ok(Ledger::new(self.clone(), summary, records)?)
    }

    /// Deletes the run `name`, which must not be running. SQLite overwrites the deleted content.
    pub async fn delete(&self, name: &str) -> Result<RunId, Error> {
        let run = self.resolve_run_id(name).await?;
        self.delete_runs(std::slice::from_ref(&run)).await?;
        Ok(run)
    }

    /// Deletes the runs that started more than `age` ago, except those that are running.
    pub async fn delete_older_than(&self, age: Duration) -> Result<Vec<RunId>, Error> {
        let cutoff = SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH);
        let expired_runs = self.0.list_runs(Query::StartedBefore(cutoff)).await?.into_iter();
        let expired_runs: Vec<_> =
            expired_runs.filter(|run| run.status != Status::Running).map(|run| run.run).collect();
        self.delete_runs(&expired_runs).await?;
        Ok(expired_runs)
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Store").field(&self.0.get_file_path()).finish()
    }
}
