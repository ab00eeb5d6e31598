//! What a datacenter's `config` changes in the image's own configuration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::flags::Collector;

/// Changes to the image's configuration files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// Merged into `cassandra.yaml`.
    pub yaml: Map<String, Value>,
    /// Start from `cassandra.yaml` even where the image has `cassandra_latest.yaml`, as upgraded data needs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub compatible: bool,
    /// Keys to take out of the image's `cassandra.yaml` first.
    pub yaml_without: Vec<String>,
    /// By file name. A file that the image lacks is for another Java, and is left out.
    pub options: BTreeMap<String, Options>,
    /// Shell for the start of `cassandra-env.sh`.
    pub env_before: Vec<String>,
    /// Shell for its end.
    pub env_after: Vec<String>,
    /// More entries for `cassandra-rackdc.properties`.
    pub rackdc: BTreeMap<String, String>,
    /// Whole files, by name.
    pub files: BTreeMap<String, String>,
    /// The heap in MiB, given or derived. The launcher takes it only if no options file has `-Xmx`.
    pub heap_mib: Option<u64>,
    /// Whether the launcher wants to be told the young generation's size along with the heap's.
    pub sizes_young_generation: bool,
    /// Settings that stand in for these on single pods, by pod name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pods: BTreeMap<String, Settings>,
}

/// Changes to one file of JVM options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    /// The collector that will run. If the file chooses another, that one's flags are taken out.
    pub collector: Option<Collector>,
    /// The [names](super::flags::name) of flags to take out.
    pub without: Vec<String>,
    pub add: Vec<String>,
}

impl Settings {
    pub fn for_pod(&self, name: &str) -> &Self {
        self.pods.get(name).unwrap_or(self)
    }
}
