//! Resolves built-in models by name.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use blackboard_core::{BadInput, Fault, Reply, Request, Usage};
use serde_json::json;

use crate::command::CommandModel;
#[cfg(feature = "local")]
use crate::embedded::Embedded;
use crate::limits::{DownloadCallback, Limits};
use crate::model::Model;
use crate::pricing::Price;
use crate::provider::{Backend, Provider, Remote};
use crate::settings::{ModelSettings, Readiness};

const PRIVATE_DOMAINS: [&str; 5] = ["internal", "lan", "local", "localhost", "svc"];

/// A provider's model, a program or the embedded model. Clones share connections and weights.
#[derive(Clone)]
pub struct NamedModel {
    name: String,
    client: Client,
    limits: Limits,
    settings: Arc<ModelSettings>,
}

#[derive(Clone)]
enum Client {
    Remote(Arc<Remote>),
    Command(Arc<CommandModel>),
    #[cfg(feature = "local")]
    Embedded(Arc<Embedded>),
}

impl NamedModel {
    /// Validates `name` as `PROVIDER/NAME` and resolves the API key, without network access.
    pub fn new(name: &str, settings: ModelSettings) -> Result<Self, BadInput> {
        let (backend, model) = Backend::split_model_name(name)?;
        if settings.price.is_some_and(|price| !price.is_valid()) {
            return Err(BadInput::new(
                format!("{name}: `price` has a negative or non-finite value"),
                "specify prices in USD per million tokens",
            ));
        }
        let (client, defaults) = match backend {
            Backend::Remote(provider) => {
                let remote = Remote::new(provider, model, &settings)
                    .map_err(|error| error.with_context(name))?;
                let limits = remote.get_default_limits();
                (Client::Remote(Arc::new(remote)), limits)
            }
            Backend::Command => {
                let command = CommandModel::new(model, &settings)
                    .map_err(|error| error.with_context(name))?;
                let limits = command.get_default_limits();
                (Client::Command(Arc::new(command)), limits)
            }
            #[cfg(feature = "local")]
            Backend::Embedded => {
                let embedded = Embedded::get_or_create(model)?;
                let limits = embedded.get_default_limits();
                (Client::Embedded(embedded), limits)
            }
            #[cfg(not(feature = "local"))]
            Backend::Embedded => {
                let cause = format!("{name}: this build has no embedded model");
                return Err(BadInput::new(
                    cause,
                    "enable the Cargo feature `local`, or name a provider's model",
                ));
            }
        };
        let limits = settings.apply_limits(defaults);
        Ok(Self { name: name.trim().to_owned(), client, limits, settings: Arc::new(settings) })
    }

    /// Whether `other` is a clone of this model.
    pub fn is_same_instance(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.settings, &other.settings)
    }

    /// Whether the model may run on the user's own machine or network.
    pub fn may_be_local(&self) -> bool {
        let Client::Remote(remote) = &self.client else { return true };
        let host = remote.base_url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_private_host = match host.parse() {
            Ok(IpAddr::V4(ip)) => ip.is_loopback() || ip.is_private() || ip.is_link_local(),
            Ok(IpAddr::V6(ip)) => ip.is_loopback() || ip.is_unique_local(),
            Err(_) => {
                host.rsplit_once('.').is_none_or(|(_, domain)| PRIVATE_DOMAINS.contains(&domain))
            }
        };
        is_private_host || remote.base_url.scheme() == "http"
    }

    /// Whether the model may be a hosted one. A program or a gateway may forward to one, and so
    /// does Ollama for its cloud models.
    pub fn may_be_hosted(&self) -> bool {
        match &self.client {
            Client::Remote(remote) => {
                !remote.provider.is_self_hosted()
                    || !self.may_be_local()
                    || self.name.ends_with("cloud")
            }
            Client::Command(_) => true,
            #[cfg(feature = "local")]
            Client::Embedded(_) => false,
        }
    }

    /// Validates the API key with a free request, or checks that the model files are cached.
    pub async fn check(&self) -> Result<Readiness, BadInput> {
        match &self.client {
            Client::Remote(remote) => {
                remote.check_readiness().await.map_err(|error| error.with_context(&self.name))
            }
            Client::Command(command) => Ok(command.check_readiness()),
            #[cfg(feature = "local")]
            Client::Embedded(embedded) => Ok(embedded.check_readiness().await),
        }
    }
}

impl Model for NamedModel {
    async fn reply(&self, request: &Request) -> Result<Reply, Fault> {
        match &self.client {
            Client::Remote(remote) => remote.generate_reply(request).await,
            Client::Command(command) => command.generate_reply(request).await,
            #[cfg(feature = "local")]
            Client::Embedded(embedded) => embedded.generate_reply(request).await,
        }
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn limits(&self) -> Limits {
        self.limits.clone()
    }

    fn identity(&self) -> Option<String> {
        let Limits { context_window, mut max_output_tokens, mut timeout, retries, .. } =
            self.limits;
        let location = match &self.client {
            Client::Remote(remote) => {
                // Unset limits have fixed values here, so that a new default keeps queue names.
                let (tokens, minutes) = match remote.provider {
                    Provider::Ollama => (4096, 10),
                    Provider::Compatible => (8192, 10),
                    _ => (8192, 5),
                };
                max_output_tokens = self.settings.max_output_tokens.map_or(tokens, u64::from);
                timeout = self.settings.timeout.unwrap_or(Duration::from_mins(minutes));
                remote.base_url.to_string()
            }
            Client::Command(command) => {
                json!([command.program.argv, command.program.working_directory]).to_string()
            }
            #[cfg(feature = "local")]
            Client::Embedded(embedded) => embedded.location.compute_identity()?,
        };
        // Stored queue names are hashed from this text, so its format never changes.
        let format_option = |value: Option<String>| {
            value.map_or("None".to_owned(), |value| format!("Some({value})"))
        };
        let format_price = |Price { input, output, cached_input, cache_write }| {
            let [cached_input, cache_write] = [cached_input, cache_write]
                .map(|price: Option<f64>| format_option(price.map(|price| format!("{price:?}"))));
            format!(
                "Price {{ input: {input:?}, output: {output:?}, cached_input: {cached_input}, cache_write: {cache_write} }}"
            )
        };
        let context_window = format_option(context_window.map(|tokens| tokens.to_string()));
        let price = format_option(self.settings.price.map(format_price));
        let ModelSettings { reasoning_effort, extra_body, .. } = &*self.settings;
        let has_options = reasoning_effort.is_some() || !extra_body.is_empty();
        let options = if has_options {
            json!([reasoning_effort, extra_body]).to_string()
        } else {
            String::new()
        };
        Some(format!(
            "{} {location} ({context_window}, {max_output_tokens}, {timeout:?}, \
             {retries}, {price}){options}",
            self.name
        ))
    }

    fn cost(&self, usage: &Usage) -> Option<f64> {
        self.settings.price.map(|price| price.calculate_cost(usage)).or_else(|| {
            match &self.client {
                Client::Remote(remote) => remote.calculate_cost(usage),
                Client::Command(_) => None,
                #[cfg(feature = "local")]
                Client::Embedded(_) => Some(0.0),
            }
        })
    }

    #[cfg_attr(not(feature = "local"), expect(unused_variables))]
    async fn prepare(&self, download: DownloadCallback) -> Result<(), Fault> {
        match &self.client {
            Client::Remote(remote) => {
                if self.settings.price.is_none() {
                    remote.preload_price();
                }
                Ok(())
            }
            Client::Command(_) => Ok(()),
            #[cfg(feature = "local")]
            Client::Embedded(embedded) => embedded.preload_engine(download).await,
        }
    }
}

impl std::fmt::Debug for NamedModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("NamedModel").field(&self.name).finish()
    }
}
