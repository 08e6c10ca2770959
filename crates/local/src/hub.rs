//! Downloads a model into the standard Hugging Face cache.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hf_hub::progress::{DownloadEvent, Progress, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, split_id};

use crate::{Error, Files, Result, safetensors};

/// Called during a download with the file name, the downloaded bytes and the total bytes.
pub type ProgressCallback = Arc<dyn Fn(&str, u64, u64) + Send + Sync>;

/// Fetches a model's files. If `on_progress` is `None`, only the cache is searched.
pub(crate) async fn fetch_files(
    repository: &str,
    file: Option<&str>,
    on_progress: Option<ProgressCallback>,
) -> Result<Files> {
    let client = HFClient::new().map_err(Error::from_inference)?;
    let client = RepositoryClient { client, repository, on_progress };
    if let Some(file) = file {
        return Ok(Files::Gguf(client.fetch_required(file).await?));
    }
    let config = client.fetch_required("config.json").await?;
    let directory = config.parent().map(Path::to_owned).unwrap_or_default();
    client.fetch_required("tokenizer.json").await?;
    client.fetch_required("tokenizer_config.json").await?;
    // The weights are fetched last, so a cache that contains them also contains the optional files.
    for name in ["chat_template.jinja", safetensors::INDEX_FILE_NAME] {
        client.fetch_optional(name).await?;
    }
    for shard in safetensors::list_shards(&directory)? {
        client.fetch_required(&shard).await?;
    }
    Ok(Files::Safetensors(directory))
}

struct RepositoryClient<'a> {
    client: HFClient,
    repository: &'a str,
    on_progress: Option<ProgressCallback>,
}

impl RepositoryClient<'_> {
    async fn fetch_optional(&self, file: &str) -> Result<Option<PathBuf>> {
        let (owner, name) = split_id(self.repository);
        let build_progress =
            |on_progress| Progress::new(ProgressReporter { file: file.to_owned(), on_progress });
        let repository = self.client.model(owner, name);
        let request = repository
            .download_file()
            .filename(file)
            .local_files_only(self.on_progress.is_none())
            .maybe_progress(self.on_progress.clone().map(build_progress));
        match request.send().await {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
            Err(error) => Err(self.build_download_error(&error.to_string())),
        }
    }

    async fn fetch_required(&self, file: &str) -> Result<PathBuf> {
        let not_found_error =
            || self.build_download_error(&format!("{file} was not found in the repository"));
        self.fetch_optional(file).await?.ok_or_else(not_found_error)
    }

    fn build_download_error(&self, cause: &str) -> Error {
        Error::Download { repository: self.repository.to_owned(), source: cause.into() }
    }
}

struct ProgressReporter {
    file: String,
    on_progress: ProgressCallback,
}

impl ProgressHandler for ProgressReporter {
    fn on_progress(&self, event: &ProgressEvent) {
        let report = |completed, total| (self.on_progress)(&self.file, completed, total);
        match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                for file in files {
                    report(file.bytes_completed, file.total_bytes);
                }
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            }) => {
                report(*bytes_completed, *total_bytes);
            }
            _ => {}
        }
    }
}
