//! What a datacenter reports.

use std::collections::BTreeMap;

use ballast_core_api::{Condition, Finding, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ObjectRef;

/// What the operator last saw of the datacenter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CassandraDatacenterStatus {
    /// `Updating` or `Ready`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_operator_progress: Option<String>,
    /// If set, the name that stands for the datacenter in the names of its objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datacenter_name: Option<String>,
    /// Each node, by the name of its pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_statuses: BTreeMap<String, NodeStatus>,
    /// The addresses at which datacenters elsewhere find this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seeds: Vec<String>,
    /// The ring's other datacenters, as the nodes last saw them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_datacenters: Vec<String>,
    /// Pods whose nodes are being replaced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_replacements: Vec<String>,
    /// Pods whose nodes failed to start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_starts: Vec<String>,
    /// When the roles were last written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub users_upserted: Option<Time>,
    /// When the superuser was last written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub super_user_upserted: Option<Time>,
    /// When a node was last started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_server_node_started: Option<Time>,
    /// When a rolling restart last began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_rolling_restart: Option<Time>,
    /// Until when the datacenter is left alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet_period: Option<Time>,
    /// Tasks that the datacenter waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tracked_tasks: Vec<ObjectRef>,
    /// The generation of naming that its objects follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata_version: Option<i64>,
    /// The state of the resource, one aspect each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// A restart of the pods that waits or is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<ballast_core_api::RestartStatus>,
    /// What is wrong with the spec or has no effect, and how to mend it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

/// One Cassandra node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeStatus {
    /// Its ID in the ring.
    #[serde(rename = "hostID", skip_serializing_if = "Option::is_none")]
    pub host_id: Option<String>,
    /// Its address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ip: Option<String>,
    /// Its rack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
}
