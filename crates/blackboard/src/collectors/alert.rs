//! An alert, as Prometheus and Alertmanager report it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::collection::{COMPONENT_LABELS, find_label};

/// An alert of Prometheus or of Alertmanager's webhook.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Alert {
    /// `firing`, or another state that is ignored.
    #[serde(alias = "state")]
    pub status: String,
    /// When it started to fire, in RFC 3339.
    #[serde(alias = "activeAt")]
    pub starts_at: String,
    /// The labels, including `alertname`.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// The annotations, such as `summary`.
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

impl Alert {
    /// Returns whether the alert is firing.
    pub fn is_firing(&self) -> bool {
        self.status == "firing"
    }

    /// Converts the alert to a row of an alert table.
    pub(crate) fn to_row(&self) -> Value {
        let labels = json!(self.labels);
        let get_annotation = |name: &str| self.annotations.get(name).map_or("", String::as_str);
        let pairs: Vec<_> =
            self.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        json!({
            "time": self.starts_at,
            "alertname": labels["alertname"],
            "service": find_label(&labels, &COMPONENT_LABELS),
            "summary": get_annotation("summary"),
            "description": get_annotation("description"),
            "labels": pairs.join(" "),
        })
    }
}
