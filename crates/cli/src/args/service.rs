//! The flags of commands that serve teams to clients.

use std::num::NonZeroU32;
use std::path::Path;

use blackboard::service::{Capacity, Service};
use blackboard::{BadInput, Model, Overrides, Readiness, Store, TeamFile};
use clap::ArgAction;
use tempfile::TempDir;

use super::batch::raise_file_limit;
use super::store::StoreArgs;
use super::team::TeamArgs;
use crate::output::events;
use crate::output::exit::{CommandError, print_stderr};
use crate::output::progress::Progress;

#[derive(clap::Args)]
#[command(mut_arg("team", |team| team.action(ArgAction::Append).help("A team file (repeatable)")))]
pub struct ServiceArgs {
    /// Maximum number of concurrent runs [default: 1024, or 64 for a worker]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU32>,
    #[command(flatten)]
    store: StoreArgs,
    #[command(flatten)]
    teams: TeamArgs,
}

impl ServiceArgs {
    /// Opens the service and loads its models. With `--no-store`, also returns the temporary
    /// directory of its store, which must outlive the service.
    pub async fn open_service(
        self,
        default_capacity: Capacity,
        checks_keys: bool,
    ) -> Result<(Service, Option<TempDir>), CommandError> {
        let paths = self.teams.run_overrides.team.iter().cloned().map(Some);
        let mut teams = Vec::new();
        for path in paths.chain(self.teams.run_overrides.team.is_empty().then_some(None)) {
            let mut args = self.teams.clone();
            args.run_overrides.team = path.iter().cloned().collect();
            let [since, until] = args.read_options.get_raw_time_range();
            let (file, mut overrides) = args.resolve_without_default_model()?;
            overrides.is_enqueue_only = default_capacity.enqueue;
            let team = file
                .build_team(&overrides)?
                .fresh(self.store.fresh || self.store.no_store)
                .time_range(since, until)?;
            if checks_keys {
                check_keys(&file, &overrides).await?;
            }
            if !file.lacks_model(&overrides) && !default_capacity.enqueue {
                team.clone()
                    .on_download(Progress::new(false).create_download_callback())
                    .prepare()
                    .await?;
            }
            teams.push((path.as_deref().map_or("general".into(), get_team_name), team));
        }
        let directory = self.store.no_store.then(TempDir::new).transpose()?;
        let store = match &directory {
            Some(directory) => Store::open(directory.path().join("runs.db")).await?,
            None => Store::open_default().await?,
        };
        raise_file_limit();
        let capacity = Capacity {
            concurrency: self.concurrency.unwrap_or(default_capacity.concurrency),
            ..default_capacity
        };
        Ok((Service::new(teams, store, capacity)?, directory))
    }
}

async fn check_keys(file: &TeamFile, overrides: &Overrides) -> Result<(), BadInput> {
    let mut models = file.resolve_models(overrides)?;
    models.dedup_by(|(_, left), (_, right)| left.name() == right.name());
    for (_, model) in models {
        if let Readiness::Unconfirmed(reason) = model.check().await? {
            print_stderr(&events::format_notice(&format!(
                "the check of {} was inconclusive: {reason}",
                model.name()
            )));
        }
    }
    Ok(())
}

/// Derives the team name from `path`: `review` for both `review.toml` and `review/team.toml`.
fn get_team_name(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default();
    let directory = path.parent().and_then(Path::file_name).filter(|_| stem == "team");
    directory.unwrap_or(stem).to_string_lossy().into_owned()
}

/// Formats the notice that no worker serves `team`, so that its runs stay queued.
pub fn format_no_worker_notice(team: &str) -> String {
    events::format_notice(&format!(
        "no worker has {team} with these models and sources; \
         runs stay queued until a matching `blackboard worker` starts"
    ))
}

/// Waits for Ctrl-C or, on Unix, SIGTERM.
pub async fn wait_for_shutdown_signal() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        return tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        };
    }
    let _ = tokio::signal::ctrl_c().await;
}
