//! Metrics and their export.

use ballast_core_api::{Core, StringMap, from_defaults};
use k8s_openapi::api::core::v1::ResourceRequirements;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Metrics and their export.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Telemetry {
    /// Scraping by the Prometheus operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Prometheus>,
    /// The metrics endpoint of each node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra: Option<CassandraMetrics>,
    /// The older, collectd-based metrics agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mcac: Option<Mcac>,
    /// A Vector container that forwards metrics and logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector: Option<Vector>,
}

/// Scraping by the Prometheus operator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Prometheus {
    /// Creates a `ServiceMonitor`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Labels for it.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub common_labels: StringMap,
}

/// The older, collectd-based metrics agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mcac {
    /// Whether it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Rules that allow or deny metrics. An empty list lets all through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric_filters: Option<Vec<String>>,
}

/// The metrics endpoint of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CassandraMetrics {
    /// Where it listens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<MetricsEndpoint>,
    /// Rules that rename or drop metrics before they are served.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub relabels: Vec<Relabel>,
}

/// Where metrics are served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricsEndpoint {
    /// The address to bind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<String>,
    /// Serves over TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<MetricsTls>,
}

/// Paths of PEM files in the container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MetricsTls {
    /// The CA.
    #[serde(rename = "ca.crt", skip_serializing_if = "Option::is_none")]
    pub ca_crt: Option<String>,
    /// The certificate.
    #[serde(rename = "tls.crt", skip_serializing_if = "Option::is_none")]
    pub tls_crt: Option<String>,
    /// The private key.
    #[serde(rename = "tls.key", skip_serializing_if = "Option::is_none")]
    pub tls_key: Option<String>,
}

/// A relabelling rule, as in Prometheus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Relabel {
    /// What to do.
    #[serde(default = "replace")]
    #[schemars(extend("enum" = RELABEL_ACTIONS))]
    pub action: String,
    /// The labels whose values are joined and matched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub source_labels: Vec<String>,
    /// What joins them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub separator: Option<String>,
    /// What they must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regex: Option<String>,
    /// The label to write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_label: Option<String>,
    /// The value to write, which may refer to groups of the match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacement: Option<String>,
    /// The divisor for `hashmod`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modulus: Option<i64>,
}

impl Default for Relabel {
    fn default() -> Self {
        from_defaults()
    }
}

fn replace() -> String {
    "replace".into()
}

const RELABEL_ACTIONS: &[&str] = &[
    "replace",
    "Replace",
    "keep",
    "Keep",
    "drop",
    "Drop",
    "hashmod",
    "HashMod",
    "labelmap",
    "LabelMap",
    "labeldrop",
    "LabelDrop",
    "labelkeep",
    "LabelKeep",
    "lowercase",
    "Lowercase",
    "uppercase",
    "Uppercase",
    "keepequal",
    "KeepEqual",
    "dropequal",
    "DropEqual",
];

/// A Vector container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Vector {
    /// Whether it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Its image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Its CPU and memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Core<ResourceRequirements>>,
    /// How often it reads metrics, such as `30s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scrape_interval: Option<String>,
    /// Its configuration, in TOML.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    /// Its pipeline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub components: Option<VectorComponents>,
}

/// A Vector pipeline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VectorComponents {
    /// Where events come from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<VectorSource>,
    /// What is done to them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub transforms: Vec<VectorStage>,
    /// Where they go.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sinks: Vec<VectorStage>,
}

/// A source of events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VectorSource {
    /// Its name.
    pub name: String,
    /// Its type in Vector.
    #[serde(rename = "type")]
    pub kind: String,
    /// Its settings, in TOML.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
}

/// A transform or a sink.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VectorStage {
    /// Its name.
    pub name: String,
    /// Its type in Vector.
    #[serde(rename = "type")]
    pub kind: String,
    /// The components that feed it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// Its settings, in TOML.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
}
