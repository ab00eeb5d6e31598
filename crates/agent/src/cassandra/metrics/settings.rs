//! What users decide about metrics, in the form of the management API's `metrics-collector.yaml`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const METRICS_PORT: u16 = 9000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metrics {
    pub endpoint: MetricsEndpoint,
    pub relabels: Vec<Relabel>,
    pub labels: Labels,
    /// Without `relabels`, serve only those metrics of single tables that dashboards use.
    pub few_per_table: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Labels {
    /// For each label, the variable that holds its value.
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MetricsEndpoint {
    pub address: Option<String>,
    pub port: Option<String>,
    pub tls: Option<MetricsTls>,
}

/// Paths. Clients must show a certificate from the authority.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricsTls {
    #[serde(rename = "ca.crt")]
    pub authority: String,
    #[serde(rename = "tls.crt")]
    pub certificate: String,
    #[serde(rename = "tls.key")]
    pub key: String,
}

/// As in Prometheus. `__origname__` is the name in Cassandra's registry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Relabel {
    pub action: Option<String>,
    pub source_labels: Vec<String>,
    pub separator: Option<String>,
    pub regex: Option<String>,
    pub target_label: Option<String>,
    pub replacement: Option<String>,
}

impl MetricsEndpoint {
    pub fn port(&self) -> Result<u16, std::num::ParseIntError> {
        self.port
            .as_deref()
            .map(str::trim)
            .filter(|port| !port.is_empty())
            .map_or(Ok(METRICS_PORT), str::parse)
    }
}
