//! Giving a cluster's free pages back to its disks.

use ballast_core_api::{Condition, Finding, LocalRef, Quantity, Time, rule};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One pass of defragmentation over an etcd cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "etcd-operator.cozystack.io", version = "v1alpha2", kind = "EtcdDefrag", namespaced)]
#[kube(status = "EtcdDefragStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Defragmented", type_ = "integer", json_path = ".status.defragmented"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(transform = rule(
    "has(self.clusterRef.name) && self.clusterRef.name != ''",
    "clusterRef.name must name a cluster."
))]
#[serde(rename_all = "camelCase")]
pub struct EtcdDefragSpec {
    /// The cluster to defragment.
    pub cluster_ref: LocalRef,
    /// Which members are worth it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<DefragRule>,
    /// How long this resource stays after the pass ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<i32>,
}

/// Which members to defragment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rule(
    "!has(self.all) || !self.all || !(has(self.freeSpaceAbove) || has(self.quotaUsageAbove) || \
     has(self.minReclaim))",
    "With all, set no threshold."
))]
#[schemars(transform = rule(
    "!has(self.freeSpaceAbove) || quantity(string(self.freeSpaceAbove)).isGreaterThan(quantity('0'))",
    "freeSpaceAbove must be above 0."
))]
#[schemars(transform = rule(
    "!has(self.minReclaim) || quantity(string(self.minReclaim)).isGreaterThan(quantity('0'))",
    "minReclaim must be above 0."
))]
#[schemars(transform = rule(
    "!has(self.minReclaim) || has(self.quotaUsageAbove)",
    "minReclaim needs quotaUsageAbove."
))]
#[schemars(transform = rule(
    "!has(self.minReclaim) || !has(self.freeSpaceAbove) || \
     !quantity(string(self.minReclaim)).isGreaterThan(quantity(string(self.freeSpaceAbove)))",
    "minReclaim cannot be above freeSpaceAbove."
))]
#[serde(rename_all = "camelCase")]
pub struct DefragRule {
    /// Every member, whatever it would gain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all: Option<bool>,
    /// Members that would gain more than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free_space_above: Option<Quantity>,
    /// Members that use more than this share of their quota, such as `80%`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^([1-9][0-9]?|100)%$"))]
    pub quota_usage_above: Option<String>,
    /// The least that a member over `quotaUsageAbove` must gain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_reclaim: Option<Quantity>,
}

/// How far the pass has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdDefragStatus {
    /// `Pending`, `Running`, `Complete` or `Failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// When it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<Time>,
    /// How many members were defragmented.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defragmented: Option<i32>,
    /// What happened to each member.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub members: Vec<DefragMember>,
    /// The state of the resource, one aspect each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What is wrong with the spec or has no effect, and how to mend it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

/// What happened to one member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DefragMember {
    /// The member's name.
    pub name: String,
    /// Whether it led or followed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// What was done with it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    /// Why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The bytes of its database before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub db_size_before: Option<i64>,
    /// The bytes of its database after.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub db_size_after: Option<i64>,
    /// The bytes gained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reclaimed_bytes: Option<i64>,
    /// When its turn ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}
