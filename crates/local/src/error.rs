//! The errors of downloading, loading and running a model.

use std::path::{Path, PathBuf};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// An error in downloading, loading or running a model.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The prompt and the minimum reply exceed the context window.
    #[error("the prompt has {prompt} tokens, and the context window has {window}")]
    Overflow {
        /// The prompt's token count.
        prompt: usize,
        /// The model's context window in tokens.
        window: usize,
    },
    /// The caller cancelled the request.
    #[error("cancelled")]
    Cancelled,
    /// The model name or files are invalid, or use a feature that the engine lacks.
    #[error("{0}")]
    InvalidModel(String),
    /// A file of `repository` could not be downloaded.
    #[error(
        "cannot download {repository} from Hugging Face: {source}\n  \
         help: check the name; a GGUF repository needs its file, as local/OWNER/REPOSITORY/FILE.gguf\n  \
         help: for a gated model, accept its licence and set HF_TOKEN; for a mirror, set HF_ENDPOINT\n  \
         help: or copy the model to this machine, and name it as local/PATH"
    )]
    Download {
        /// `OWNER/REPOSITORY`.
        repository: String,
        /// The HTTP client's error.
        source: BoxError,
    },
    /// The file at `path` could not be read or parsed.
    #[error("cannot read {}: {source}", .path.display())]
    Read {
        /// The model file.
        path: PathBuf,
        /// The I/O or parse error.
        source: BoxError,
    },
    /// The model's chat template could not be rendered.
    #[error("cannot use the model's chat template: {0}")]
    Template(#[from] minijinja::Error),
    /// Tokenization, constrained decoding or a tensor operation failed.
    #[error("{0}")]
    Inference(#[source] BoxError),
}

impl Error {
    /// Wraps `source` as [`Self::Inference`].
    pub fn from_inference(source: impl Into<BoxError>) -> Self {
        Self::Inference(source.into())
    }

    pub(crate) fn map_read_error<E: Into<BoxError>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |source| Self::Read { path: path.to_owned(), source: source.into() }
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::from_inference(error)
    }
}
