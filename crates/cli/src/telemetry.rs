//! Exports spans over OTLP, if an endpoint is set in the environment.

use std::collections::HashMap;
use std::env;

use blackboard::BadInput;
use opentelemetry::ContextGuard;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;

/// Flushes the pending spans when dropped.
pub struct Telemetry {
    provider: SdkTracerProvider,
    /// Makes the span in `TRACEPARENT` the parent of the runs on this thread.
    _parent: ContextGuard,
}

/// Reads `OTEL_EXPORTER_OTLP_TRACES_{name}`, or `OTEL_EXPORTER_OTLP_{name}` if that is blank.
fn read_otlp_setting(name: &str) -> Option<String> {
    let read_env_var = |name: String| env::var(name).ok().filter(|value| !value.trim().is_empty());
    read_env_var(format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
        .or_else(|| read_env_var(format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl Telemetry {
    pub fn start_exporter() -> Result<Option<Self>, BadInput> {
        let env_var_equals =
            |name, expected| env::var(name).is_ok_and(|value| value.eq_ignore_ascii_case(expected));
        if read_otlp_setting("ENDPOINT").is_none()
            || env_var_equals("OTEL_SDK_DISABLED", "true")
            || env_var_equals("OTEL_TRACES_EXPORTER", "none")
        {
            return Ok(None);
        }
        let build_error = |reason| {
            BadInput::new(
                format!("span export is disabled: {reason}"),
                "check OTEL_EXPORTER_OTLP_*",
            )
        };
        let protocol = match read_otlp_setting("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => {
                return Err(build_error(format!(
                    "protocol {other} is not http/protobuf or http/json"
                )));
            }
        };
        let exporter = SpanExporter::builder().with_http().with_protocol(protocol).build();
        let has_service_name = env::var_os("OTEL_SERVICE_NAME").is_some()
            || env::var("OTEL_RESOURCE_ATTRIBUTES").is_ok_and(|pairs| {
                pairs.split(',').any(|pair| pair.trim().starts_with("service.name="))
            });
        let resource = match has_service_name {
            true => Resource::builder(),
            false => Resource::builder().with_service_name("blackboard"),
        };
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter.map_err(|error| build_error(error.to_string()))?)
            .with_resource(resource.build())
            .build();
        opentelemetry::global::set_tracer_provider(provider.clone());
        let carrier: HashMap<_, _> = ["TRACEPARENT", "TRACESTATE"]
            .into_iter()
            .filter_map(|name| Some((name.to_lowercase(), env::var(name).ok()?)))
            .collect();
        Ok(Some(Self {
            provider,
            _parent: TraceContextPropagator::new().extract(&carrier).attach(),
        }))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        let _ = self.provider.shutdown();
    }
}
