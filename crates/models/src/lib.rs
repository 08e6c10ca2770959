//! Language models: providers, the embedded model, retries, rate limits, prices and token
//! estimates.
//!
//! This crate does not depend on teams or on the store.

mod command;
#[cfg(feature = "local")]
mod embedded;
mod env;
mod expiring;
mod handle;
mod headers;
mod limits;
mod model;
mod named;
mod pricing;
mod process;
mod provider;
mod rate_limiter;
mod retry;
mod script;
mod settings;
mod token_estimator;

pub use self::env::read_env_var;
pub use self::handle::ModelHandle;
pub use self::headers::build_headers;
pub use self::limits::{DownloadCallback, Limits};
pub use self::model::{AnyModel, Model};
pub use self::named::NamedModel;
pub use self::pricing::Price;
pub use self::process::{Child, Program, ProgramError, ProgramOutput, read_last_stderr_line};
pub use self::provider::{Backend, Provider, get_http_client};
pub use self::rate_limiter::RateLimiter;
pub use self::retry::RetryState;
pub use self::script::Script;
pub use self::settings::{ModelSettings, Readiness, ReasoningEffort, deserialize_duration};
pub use self::token_estimator::estimate_token_upper_bound;
