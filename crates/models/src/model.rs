//! Defines the interface that a language model implements.

use std::panic::AssertUnwindSafe;

use blackboard_core::{BadInput, Fault, FaultKind, Reply, Request, Usage};
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::limits::{DownloadCallback, Limits};
use crate::named::NamedModel;
use crate::settings::ModelSettings;

/// A language model. Only [`reply`](Self::reply) is required: the library handles timeouts,
/// retries, token estimates and reply parsing for every model.
pub trait Model: Send + Sync + 'static {
    /// Makes a single attempt to answer `request`.
    fn reply(&self, request: &Request) -> impl Future<Output = Result<Reply, Fault>> + Send;

    /// Returns the name that error messages use.
    fn name(&self) -> &str {
        std::any::type_name::<Self>()
    }

    /// Returns the limits on its calls. Read once, when the model is added to a team.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Returns the cost of a usage in USD, or `None` if the price is unknown.
    fn cost(&self, _usage: &Usage) -> Option<f64> {
        None
    }

    /// Returns everything that determines its replies, such as its name and server URL. Read once,
    /// and stored only as a hash. With `None`, its runs are never reused.
    fn identity(&self) -> Option<String> {
        None
    }

    /// Performs slow setup, such as a download, outside any call's timeout. Called before each run.
    fn prepare(
        &self,
        _download: DownloadCallback,
    ) -> impl Future<Output = Result<(), Fault>> + Send {
        async { Ok(()) }
    }

    /// Creates a built-in model from `PROVIDER/NAME`, with its API key from the environment.
    /// [`NamedModel::new`] also accepts settings.
    fn named(name: impl ModelName<Self>) -> Result<Self, BadInput>
    where
        Self: Sized,
    {
        name.resolve_model()
    }
}

/// Has a single implementation, so the compiler can infer the type of `Model::named(…)`.
pub trait ModelName<M> {
    /// Creates the model with this name.
    fn resolve_model(self) -> Result<M, BadInput>;
}

impl<S: AsRef<str>> ModelName<NamedModel> for S {
    fn resolve_model(self) -> Result<NamedModel, BadInput> {
        NamedModel::new(self.as_ref(), ModelSettings::default())
    }
}

/// The dyn-compatible form of [`Model`]. Converts a panic to a fatal error, which fails one run.
pub trait AnyModel: Send + Sync {
    /// See [`Model::reply`].
    fn reply<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply, Fault>>;
    /// See [`Model::prepare`].
    fn prepare(&self, download: DownloadCallback) -> BoxFuture<'_, Result<(), Fault>>;
    /// Returns the cost of `usage` in USD, or `None` if the price is unknown.
    fn cost(&self, usage: &Usage) -> Option<f64>;
}

impl<M: Model> AnyModel for M {
    fn cost(&self, usage: &Usage) -> Option<f64> {
        std::panic::catch_unwind(AssertUnwindSafe(|| Model::cost(self, usage))).ok().flatten()
    }

    fn reply<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Reply, Fault>> {
        Box::pin(catch_panic(async move { Model::reply(self, request).await }))
    }

    fn prepare(&self, download: DownloadCallback) -> BoxFuture<'_, Result<(), Fault>> {
        Box::pin(catch_panic(async move { Model::prepare(self, download).await }))
    }
}

async fn catch_panic<T>(call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let result = AssertUnwindSafe(call).catch_unwind().await;
    result.unwrap_or_else(|_| Err(Fault::new(FaultKind::Fatal, "the model panicked")))
}
