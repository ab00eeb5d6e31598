//! Change data capture.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings for the agent that sends changes to Apache Pulsar.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cdc {
    /// The address of the broker.
    #[schemars(length(min = 1))]
    pub pulsar_service_url: String,
    /// What the names of topics start with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic_prefix: Option<String>,
    /// Where the agent keeps its offsets and finished commit logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc_working_dir: Option<String>,
    /// Milliseconds between looks for new commit logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc_poll_interval_m: Option<i64>,
    /// How many threads read commit logs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc_concurrent_processors: Option<i64>,
    /// Retries commit logs that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_commit_log_reprocess_enabled: Option<bool>,
    /// How long to gather messages into a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulsar_batch_delay_in_ms: Option<i64>,
    /// Batches messages by key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulsar_key_based_batcher: Option<bool>,
    /// How many messages may await the broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulsar_max_pending_messages: Option<i64>,
    /// The same limit, over all partitions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulsar_max_pending_messages_across_partitions: Option<i64>,
    /// The class that logs in to the broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulsar_auth_plugin_class_name: Option<String>,
    /// Its parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulsar_auth_params: Option<String>,
    /// The TLS provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_provider: Option<String>,
    /// The key store's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_keystore_path: Option<String>,
    /// Its password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_keystore_password: Option<String>,
    /// The trust store's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_truststore_path: Option<String>,
    /// Its password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_truststore_password: Option<String>,
    /// Its format.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_truststore_type: Option<String>,
    /// The cipher suites to offer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_cipher_suites: Option<String>,
    /// The TLS versions to offer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_enabled_protocols: Option<String>,
    /// `true` accepts a broker whose certificate is not trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_allow_insecure_connection: Option<String>,
    /// `true` checks the broker's name against its certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_hostname_verification_enable: Option<String>,
}
