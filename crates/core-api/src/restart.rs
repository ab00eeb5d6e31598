//! Where a restart of a cluster's pods stands.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A restart that is due.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RestartStatus {
    /// `Waiting` or `Running`.
    pub phase: String,
    /// The first pods that have yet to restart.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
    /// What holds it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<String>,
}

impl RestartStatus {
    pub const WAITING: &str = "Waiting";
    pub const RUNNING: &str = "Running";
}
