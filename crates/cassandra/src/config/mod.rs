//! Turns the `config` of a resource into changes to the image's configuration files.

use ballast_agent::cassandra::protocol::Settings;
use ballast_core_api::Finding;
use serde_json::Value;

/// What `config` is read against.
#[derive(Clone, Copy, Debug)]
pub struct Server<'a> {
    /// `serverVersion`, such as `4.1.10`.
    pub version: &'a str,
    /// The container's memory limit in bytes, or else its request.
    pub memory: Option<u64>,
}

/// Translates a CassandraDatacenter's `config`, which is null when absent. `field` is its path.
pub fn translate(config: &Value, _server: Server, _field: &str) -> (Settings, Vec<Finding>) {
    let yaml = config["cassandra-yaml"].as_object().cloned().unwrap_or_default();
    (Settings { yaml, ..Settings::default() }, Vec::new())
}

/// Lowers a K8ssandraCluster's `config`, already merged for one datacenter, to that datacenter's `config`.
/// `auth` is `spec.auth`. The findings include those of [`translate`], under the cluster's own field names.
pub fn from_cluster(config: &Value, _server: Server, _auth: bool, _field: &str) -> (Value, Vec<Finding>) {
    (serde_json::json!({ "cassandra-yaml": config["cassandraYaml"] }), Vec::new())
}

/// How many tokens each node has. Translated settings always say.
pub fn num_tokens(settings: &Settings) -> u64 {
    settings.yaml.get("num_tokens").and_then(Value::as_u64).unwrap_or(16)
}
