//! Resolves a model name to files on disk or in a Hugging Face repository.

use std::path::{Path, PathBuf};

use crate::{Error, ProgressCallback, Result, hub};

/// The paths of a model's local files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Files {
    /// A directory with `config.json`, `tokenizer.json` and safetensors weights.
    Safetensors(PathBuf),
    /// One GGUF file.
    Gguf(PathBuf),
}

/// The location of a model.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    /// A model on the local disk.
    Disk(Files),
    /// A model on Hugging Face, or in the local Hugging Face cache.
    Hub {
        /// `OWNER/REPOSITORY`.
        repository: String,
        /// The path of a GGUF file in the repository. If `None`, the safetensors weights are used.
        file: Option<String>,
    },
}

fn is_hub_offline() -> bool {
    std::env::var("HF_HUB_OFFLINE")
        .is_ok_and(|value| ["1", "on", "true", "yes"].contains(&value.to_lowercase().as_str()))
}

impl Location {
    /// Parses `name` as a path, `OWNER/REPOSITORY` or `OWNER/REPOSITORY/FILE.gguf`.
    pub fn parse(name: &str) -> Result<Self> {
        let path = Path::new(name);
        if path.is_dir() {
            return Ok(Self::Disk(Files::Safetensors(path.to_owned())));
        }
        if path.is_file() && !name.ends_with(".gguf") {
            return Err(Error::InvalidModel(format!(
                "`{name}` is neither a model directory nor a .gguf file"
            )));
        }
        if path.is_file() {
            return Ok(Self::Disk(Files::Gguf(path.to_owned())));
        }
        let parts: Vec<_> = name.splitn(3, '/').collect();
        let is_valid_segment = |part: &str| !part.is_empty() && !part.starts_with(['.', '~']);
        match parts[..] {
            [owner, repository, ref file @ ..]
                if name.split('/').all(is_valid_segment)
                    && file.iter().all(|file| file.ends_with(".gguf")) =>
            {
                let file = file.first().map(|file| (*file).to_owned());
                Ok(Self::Hub { repository: format!("{owner}/{repository}"), file })
            }
            _ => Err(Error::InvalidModel(format!(
                "`{name}` is neither an existing path nor a repository name"
            ))),
        }
    }

    /// Returns a string that changes when the model changes. It uses file metadata, because the
    /// weights are too large to hash for each run.
    pub fn compute_identity(&self) -> Option<String> {
        let mut paths = match self {
            Self::Hub { .. } => Vec::new(),
            Self::Disk(Files::Gguf(file)) => vec![file.clone()],
            Self::Disk(Files::Safetensors(directory)) => {
                directory.read_dir().ok()?.flatten().map(|entry| entry.path()).collect()
            }
        };
        paths.sort();
        let read_metadata = |path: &PathBuf| {
            let metadata = path.metadata().ok()?;
            Some((path.canonicalize().ok()?, metadata.len(), metadata.modified().ok()?))
        };
        // Stored queue names are hashed from this text, so its format never changes.
        let location = match self {
            Self::Disk(Files::Safetensors(directory)) => {
                format!("Disk(Safetensors({directory:?}))")
            }
            Self::Disk(Files::Gguf(file)) => format!("Disk(Gguf({file:?}))"),
            Self::Hub { repository, file } => {
                format!("Hub {{ repository: {repository:?}, file: {file:?} }}")
            }
        };
        let metadata = paths.iter().map(read_metadata).collect::<Option<Vec<_>>>()?;
        Some(format!("{location} {metadata:?}"))
    }

    /// Returns the files if they are available locally, without network access.
    pub async fn find_cached_files(&self) -> Option<Files> {
        match self {
            Self::Disk(files) => Some(files.clone()),
            Self::Hub { repository, file } => {
                hub::fetch_files(repository, file.as_deref(), None).await.ok()
            }
        }
    }

    /// Returns the files, downloading them first if they are not cached.
    pub async fn fetch(&self, on_progress: ProgressCallback) -> Result<Files> {
        match (self, self.find_cached_files().await) {
            (Self::Hub { repository, .. }, None) if is_hub_offline() => Err(Error::Download {
                repository: repository.clone(),
                source: "it is not cached, and HF_HUB_OFFLINE is set".into(),
            }),
            (Self::Hub { repository, file }, None) => {
                hub::fetch_files(repository, file.as_deref(), Some(on_progress)).await
            }
            (_, files) => {
                files.ok_or_else(|| Error::InvalidModel("the model's files are missing".into()))
            }
        }
    }
}
