//! What a datacenter's `config` changes in the image's own configuration.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Changes to the image's configuration files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// Merged into `cassandra.yaml`.
    pub yaml: Map<String, Value>,
}
