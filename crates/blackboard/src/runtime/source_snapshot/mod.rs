//! Loads the snapshot of a run's sources. It is loaded first, and suffices to look up a reusable
//! solution.

mod bundle;
pub(crate) mod cache;
mod live;
mod overview;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use blackboard_analyzers::{Analysis, Incident, analyze_incident};
use blackboard_core::BadInput;
use blackboard_sources::{Error, Loader, Options, Source, View};
use parking_lot::Mutex;

pub use self::bundle::collect_sources;
use self::live::LiveSources;
pub(crate) use self::overview::OverviewRequest;
pub use self::overview::{OVERVIEW_TOKENS, build_overview};
use crate::runs::source_ref::{SourceRef, SourceScope};
use crate::task::run_blocking;
use crate::team::Team;

/// Further warnings are only counted, since thousands of files may each have the same warning.
const MAX_WARNING_COUNT: usize = 100;

pub(crate) fn convert_source_error(error: Error) -> BadInput {
    let cause = match &error {
        Error::InSource { source, .. } => source,
        other => other,
    };
    let help = match cause {
        Error::LimitExceeded(_) => "name fewer or smaller files, or skip some with `exclude`",
        Error::Scratch(_) => "free some space, or set TMPDIR to a larger directory",
        Error::InvalidTimeZone(_) => {
            return BadInput::new(error.to_string(), "correct or unset TZ");
        }
        Error::InvalidPattern(_) => "check the globs of `exclude`",
        _ => "name files, directories or archives of logs, tables, cluster state or documents",
    };
    BadInput::new(format!("source {error}"), help).with_settings(&["exclude"])
}

pub(crate) struct SourceSnapshot {
    pub shared: Vec<Arc<Source>>,
    /// Each specialist's own sources, keyed by its lowercase name.
    pub by_specialist: BTreeMap<String, Vec<Arc<Source>>>,
    /// One view of `shared`, so that successive queries reuse its imported SQL tables.
    pub shared_view: View,
    baseline: Option<View>,
    onset: Option<i64>,
    loader_warnings: Vec<String>,
    /// A cache keyed by the sorted source ids, so that the runs of a batch share each analysis.
    analyses: Mutex<HashMap<Vec<u32>, Arc<Analysis>>>,
    pub source_refs: Vec<SourceRef>,
    pub live: LiveSources,
    /// The collected and uploaded sources.
    pub transient: Vec<Arc<Source>>,
    /// A bundle on disk that has all of `transient`.
    bundle_path: Mutex<Option<PathBuf>>,
}

impl SourceSnapshot {
    /// Loads the sources of `team`, or returns `None` if it has none. Files keep their names from
    /// `previous_refs`.
    pub async fn load_for_team(
        team: &Team,
        previous_refs: &[SourceRef],
    ) -> Result<Option<Arc<Self>>, BadInput> {
        if !team.has_shared_sources()
            && team.resources.values().all(|resources| !resources.has_sources())
        {
            return Ok(None);
        }
        let owned_team = team.clone();
        let previous_refs = previous_refs.to_vec();
        let live = LiveSources::collect(team).await?;
        let snapshot = run_blocking(move || Self::load_sources(&owned_team, live, previous_refs))
            .await
            .map_err(convert_source_error)?;
        tracing::debug!(source_count = snapshot.source_refs.len(), "loaded sources");
        let is_empty = |source: &Arc<Source>| {
            source.get_byte_count() == 0
                && source.get_kind() != blackboard_sources::SourceKind::Database
        };
        if team.is_resumed
            && snapshot
                .shared
                .iter()
                .any(|source| source.origin.path == Path::new("-") && is_empty(source))
        {
            let cause = "the run's source was standard input, which is not stored";
            return Err(BadInput::new(cause, "pipe the same text to this command"));
        }
        if snapshot.source_refs.is_empty() && !team.is_resumed && team.has_transient_sources() {
            let cause =
                format!("no source gave any data\n  {}", snapshot.loader_warnings.join("\n  "));
            let help = match team.uploads.is_empty() {
                true => "check the sources' addresses, credentials and time range",
                false => "send logs, tables, cluster state or documents",
            };
            return Err(BadInput::new(cause, help));
        }
        if team.is_diagnosis
            && !team.is_resumed
            && snapshot.shared.iter().chain(snapshot.by_specialist.values().flatten()).all(is_empty)
        {
            return Err(BadInput::new(
                "the sources are empty",
                "name files that hold logs, metrics, traces, cluster state or changes",
            ));
        }
        Ok(Some(Arc::new(snapshot)))
    }

    fn load_sources(
        team: &Team,
        mut live: LiveSources,
        previous_refs: Vec<SourceRef>,
    ) -> Result<Self, Error> {
        let mut loader = Loader::new(team.settings.reading, &team.scope.excluded_globs)?;
        if let Some(path) = team.store.as_ref().and_then(|store| store.0.get_file_path()) {
            loader.protect_store(path);
        }
        // Reserve names only under `roots`, so that a copy at another path gets the original's
        // names.
        let resolve_path =
            |path: &PathBuf| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let roots: Vec<_> = team.list_source_paths().filter_map(resolve_path).collect();
        let is_under_roots = |source_ref: &&SourceRef| {
            roots.iter().any(|root| Path::new(&source_ref.path).starts_with(root))
        };
        for source_ref in previous_refs.iter().filter(is_under_roots) {
            source_ref.reserve_name(&mut loader);
        }
        let uploads = live.load_files(&mut loader, team)?;
        loader.set_window(team.settings.reading.window);
        let load_paths = |loader: &mut Loader, paths: &[PathBuf]| -> Result<Vec<_>, Error> {
            let mut sources = Vec::new();
            let mut first_error = None;
            // The descriptor of a process substitution (`<(…)`) is not valid in a resumed run.
            for path in
                paths.iter().filter(|path| !(team.is_resumed && path.starts_with("/dev/fd")))
            {
                if let Some(collected) = live.get_sources(path) {
                    sources.extend_from_slice(collected);
                    continue;
                }
                match loader.load_path(path) {
                    Ok(loaded) => sources.extend(loaded),
                    // A source that was removed after the run started is reported as a change.
                    Err(_) if team.is_resumed => {}
                    // One unreadable file of an expanded glob produces only a warning.
                    Err(error @ Error::NoReadableData { .. }) if path.is_file() => {
                        first_error = first_error.or(Some(error))
                    }
                    Err(error) => return Err(error),
                }
            }
            first_error.filter(|_| sources.is_empty()).map_or(Ok(sources), Err)
        };
        let mut shared = load_paths(&mut loader, &team.sources)?;
        shared.extend(uploads.iter().cloned());
        let mut by_specialist = BTreeMap::new();
        for member in &team.members {
            let Some(resources) = team.get_resources(member) else { continue };
            let mut sources = load_paths(&mut loader, &resources.sources)?;
            for (name, text) in &resources.facts {
                sources.extend(loader.load_bytes(name, text.as_bytes())?);
            }
            by_specialist.insert(member.name.trim().to_lowercase(), sources);
        }
        // A baseline covers another period, so the time range must not filter it.
        loader.set_window(blackboard_sources::Window::default());
        let baseline = load_paths(&mut loader, &team.scope.baselines)?;
        let baseline_ids: HashSet<_> = baseline.iter().map(|source| source.origin.id).collect();
        shared.retain(|source| !baseline_ids.contains(&source.origin.id));
        let all_sources = View::new(
            shared.iter().chain(by_specialist.values().flatten()).chain(&baseline).cloned(),
        );
        let transient: Vec<_> = live.list_sources().chain(&uploads).cloned().collect();
        let transient_ids: HashSet<_> = transient.iter().map(|source| source.origin.id).collect();
        let create_ref = |source: &Arc<Source>| SourceRef {
            is_transient: transient_ids.contains(&source.origin.id),
            ..SourceRef::new(source)
        };
        let earlier_bundle = team.earlier_bundle.clone().filter(|bundle| !bundle.is_superseded);
        Ok(Self {
            source_refs: all_sources.get_sources().iter().map(create_ref).collect(),
            bundle_path: earlier_bundle.map(|bundle| bundle.path).into(),
            live,
            transient,
            loader_warnings: loader.get_warnings().to_vec(),
            baseline: (!baseline.is_empty()).then(|| View::new(baseline)),
            onset: team.scope.onset,
            analyses: Mutex::default(),
            shared_view: View::new(shared.clone()),
            shared,
            by_specialist,
        })
    }

    pub fn analyze(&self, view: &View) -> Result<Arc<Analysis>, Error> {
        let mut ids: Vec<_> = view.get_sources().iter().map(|source| source.origin.id).collect();
        ids.sort_unstable();
        let mut analyses = self.analyses.lock();
        if let Some(analysis) = analyses.get(&ids) {
            return Ok(analysis.clone());
        }
        let incident =
            Incident { sources: view.clone(), baseline: self.baseline.clone(), onset: self.onset };
        let analysis = Arc::new(analyze_incident(&incident)?);
        analyses.insert(ids, analysis.clone());
        Ok(analysis)
    }

    /// Makes the analysis also profile the columns that an overview describes.
    pub fn prepare_for_overview(&self) {
        self.shared
            .iter()
            .chain(self.by_specialist.values().flatten())
            .for_each(|source| source.request_columns());
    }

    /// Loads `paths` for a command that has no team.
    async fn load_paths(
        paths: &[PathBuf],
        options: Options,
        scope: &SourceScope,
    ) -> Result<Arc<Self>, BadInput> {
        let mut team = Team::witnesses();
        team.sources = paths.to_vec();
        team.scope = scope.clone();
        team.settings.reading = options;
        let snapshot = Self::load_for_team(&team, &[]).await?;
        snapshot.ok_or_else(|| BadInput::new("no source is specified", "pass at least one"))
    }

    /// Returns the warnings from `analysis`, from loading the sources, and from reading `view`.
    pub fn list_warnings(
        &self,
        view: &View,
        analysis: Option<&Analysis>,
    ) -> Result<Vec<String>, Error> {
        let analysis_warnings = analysis.map_or_default(|analysis| analysis.warnings.clone());
        let mut warnings =
            [analysis_warnings, self.loader_warnings.clone(), view.list_warnings()?].concat();
        let omitted_count = warnings.split_off(warnings.len().min(MAX_WARNING_COUNT)).len();
        warnings.extend(
            (omitted_count > 0).then(|| format!("{omitted_count} more warnings are not listed")),
        );
        Ok(warnings)
    }
}
