//! The live sources and uploads of a snapshot, which exist only in memory and in the run's bundle.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use blackboard_core::BadInput;
use blackboard_sources::{Error, Loader, Source, Window, mask};
use futures::future::join_all;

use crate::collectors::{Collection, LiveSource, TimeRange};
use crate::team::Team;
use crate::tools::Tool;

pub(crate) struct LiveSources {
    items: Vec<CollectedSource>,
    range: TimeRange,
}

struct CollectedSource {
    /// The source as the user wrote it.
    path: PathBuf,
    source: LiveSource,
    /// The directory of its files: its kind, with a number if that is taken.
    directory: String,
    collection: Collection,
    loaded: Vec<Arc<Source>>,
}

impl LiveSources {
    /// Collects the live sources of `team` concurrently, unless it continues from a bundle.
    pub async fn collect(team: &Team) -> Result<Self, BadInput> {
        let range = TimeRange::new(team.settings.reading.window, team.scope.onset);
        let mut items: Vec<CollectedSource> = Vec::new();
        for path in team.list_source_paths().chain(&team.scope.baselines) {
            let is_new = |_: &LiveSource| items.iter().all(|item| item.path != *path);
            let Some(source) = LiveSource::parse(path)?.filter(is_new) else { continue };
            if team.scope.baselines.contains(path) {
                let help = "`collect` it for a healthy period, and pass that bundle";
                return Err(BadInput::new("a baseline cannot be a live source", help));
            }
            let directory = match items
                .iter()
                .filter(|item| item.source.get_kind() == source.get_kind())
                .count()
            {
                0 => source.get_kind().to_owned(),
                count => format!("{}-{}", source.get_kind(), count + 1),
            };
            let (collection, loaded) = Default::default();
            items.push(CollectedSource {
                path: path.clone(),
                source,
                directory,
                collection,
                loaded,
            });
        }
        if team.earlier_bundle.as_ref().is_none_or(|bundle| bundle.is_superseded) {
            let collections: Vec<_> =
                items.iter().map(|item| item.source.collect_files(range)).collect();
            for (collection, item) in join_all(collections).await.into_iter().zip(&mut items) {
                item.collection = collection;
            }
        }
        Ok(Self { items, range })
    }

    /// Loads the collected files, and returns the uploads. Neither is filtered by time: a collector
    /// has applied the range, and may have added a baseline before it.
    pub fn load_files(
        &mut self,
        loader: &mut Loader,
        team: &Team,
    ) -> Result<Vec<Arc<Source>>, Error> {
        loader.set_window(Window::default());
        let mut uploads = Vec::new();
        if let Some(bundle) = &team.earlier_bundle {
            loader.reserve_name(bundle.path.clone(), String::new());
            uploads = loader.load_path(&bundle.path)?;
        }
        for CollectedSource { path, directory, collection, loaded, .. } in &mut self.items {
            let prefix = format!("{directory}/");
            let stored: Vec<_> =
                uploads.extract_if(.., |source| source.get_name().starts_with(&prefix)).collect();
            if team.earlier_bundle.as_ref().is_some_and(|bundle| !bundle.is_superseded) {
                *loaded = stored;
            }
            let Collection { files, warnings } = std::mem::take(collection);
            let add_name =
                |warning: &String| mask(&format!("{}: {warning}", path.display())).into_owned();
            loader.add_warnings(warnings.iter().map(add_name));
            for (name, text) in files {
                loaded.extend(loader.load_bytes(&(prefix.clone() + &name), text.as_bytes())?);
            }
        }
        for (name, content) in &team.uploads {
            match loader.load_bytes(name, content) {
                Ok(sources) => uploads.extend(sources),
                Err(error @ (Error::LimitExceeded(_) | Error::Scratch(_))) => return Err(error),
                Err(error) => loader.add_warnings([format!("skipped {name}: {error}")]),
            }
        }
        Ok(uploads)
    }

    /// Returns the loaded files of `path`, or `None` if it is not a live source.
    pub fn get_sources(&self, path: &Path) -> Option<&[Arc<Source>]> {
        self.items.iter().find(|item| item.path == path).map(|item| &*item.loaded)
    }

    pub fn list_sources(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.items.iter().flat_map(|item| &item.loaded)
    }

    /// Creates the query tools of the live sources among `paths`.
    pub fn create_tools<'a>(
        &self,
        paths: impl Iterator<Item = &'a PathBuf> + Clone,
    ) -> impl Iterator<Item = Tool> {
        let items =
            self.items.iter().filter(move |item| paths.clone().any(|path| *path == item.path));
        items.filter_map(|item| item.source.create_tool(self.range))
    }
}
