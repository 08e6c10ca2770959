//! Runs the embedded model, `local/…`, on blocking threads, with one engine per model and process.

pub(crate) mod citation_schema;
pub(crate) mod tiny;

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use blackboard_core::{BadInput, Fault, FaultKind, FinishReason, Reply, Request, Usage};
use blackboard_local::{Engine, Error, GenerationRequest, Location};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::limits::{DownloadCallback, Limits};
use crate::rate_limiter::RateLimiter;
use crate::settings::Readiness;

static LOADED_MODELS: Mutex<Vec<Weak<Embedded>>> = Mutex::new(Vec::new());

pub struct Embedded {
    pub location: Location,
    engine: OnceCell<SharedEngine>,
}

type SharedEngine = Arc<Mutex<Engine>>;

impl Embedded {
    pub fn get_or_create(name: &str) -> Result<Arc<Self>, BadInput> {
        let help = "use local/OWNER/REPOSITORY, local/OWNER/REPOSITORY/FILE.gguf or local/PATH";
        let location =
            Location::parse(name).map_err(|error| BadInput::new(error.to_string(), help))?;
        let mut models = LOADED_MODELS.lock();
        models.retain(|model| model.strong_count() > 0);
        let existing =
            models.iter().filter_map(Weak::upgrade).find(|model| model.location == location);
        Ok(existing.unwrap_or_else(|| {
            let model = Arc::new(Self { location, engine: OnceCell::new() });
            models.push(Arc::downgrade(&model));
            model
        }))
    }

    /// A call uses all cores, so concurrency is 1. The timeout allows for a long prompt on a slow
    /// CPU.
    pub fn get_default_limits(&self) -> Limits {
        Limits {
            max_output_tokens: 1024,
            timeout: Duration::from_secs(1800),
            rate_limiter: Some(RateLimiter::get_shared("local", NonZeroU32::MIN)),
            ..Limits::default()
        }
    }

    pub async fn check_readiness(&self) -> Readiness {
        self.location
            .find_cached_files()
            .await
            .map_or(Readiness::NotDownloaded, |_| Readiness::Ready)
    }

    pub async fn preload_engine(&self, download: DownloadCallback) -> Result<(), Fault> {
        self.load_engine(download).await.map(drop)
    }

    async fn load_engine(&self, download: DownloadCallback) -> Result<SharedEngine, Fault> {
        let load = async || {
            let files = self.location.fetch(download).await.map_err(convert_error)?;
            let result = run_blocking(move || Engine::load(&files)).await;
            result.map(|engine| Arc::new(Mutex::new(engine)))
        };
        self.engine.get_or_try_init(load).await.cloned()
    }

    pub async fn generate_reply(&self, request: &Request) -> Result<Reply, Fault> {
        let engine = self.load_engine(Arc::new(|_, _, _| ())).await?;
        let request = request.clone();
        let cancel_guard = CancelOnDrop::default();
        let cancelled = cancel_guard.0.clone();
        let completion = run_blocking(move || {
            let engine = &mut *engine.lock();
            let mut job = GenerationRequest {
                schema: citation_schema::build_schema(&request),
                prompt: request.prompt.clone(),
                max_tokens: request.sampling.max_output_tokens as usize,
                temperature: request.sampling.temperature.unwrap_or(0.0),
                seed: request.sampling.seed,
                cancelled,
            };
            if engine.count_parameters() < tiny::MIN_PARAMETER_COUNT {
                job.schema = tiny::restrict_schema(&request, job.schema);
            }
            engine.generate(&job)
        });
        let completion = completion.await?;
        let usage = Usage {
            input_tokens: completion.prompt_tokens as u64,
            cached_tokens: completion.cached_tokens as u64,
            output_tokens: completion.output_tokens as u64,
            ..Usage::default()
        };
        let finish =
            if completion.is_complete { FinishReason::Complete } else { FinishReason::CutOff };
        Ok(Reply { text: completion.text, finish, usage, ..Reply::default() })
    }
}

/// Cancels generation when the call's future is dropped.
#[derive(Default)]
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

async fn run_blocking<T: Send + 'static>(
    task: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Fault> {
    let result = tokio::task::spawn_blocking(task).await;
    result.unwrap_or_else(|panic| Err(Error::from_inference(panic))).map_err(convert_error)
}

fn convert_error(error: Error) -> Fault {
    let kind = match error {
        Error::Overflow { prompt, window } => {
            FaultKind::Overflow { needed: Some(prompt as u64), window: Some(window as u64) }
        }
        _ => FaultKind::Fatal,
    };
    Fault::new(kind, error.to_string())
}
