//! An etcd cluster that runs as one EtcdMember and one pod per member.

use ballast_core_api::{
    Condition, Core, Finding, LocalRef, Metadata, Quantity, Time, from_defaults, int, rule,
};
use k8s_openapi::api::core::v1::{Affinity, ResourceRequirements, TopologySpreadConstraint};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Restore, Tls};

/// An etcd cluster that runs as one EtcdMember and one pod per member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "etcd-operator.cozystack.io", version = "v1alpha2", kind = "EtcdCluster", namespaced)]
#[kube(status = "EtcdClusterStatus", derive = "PartialEq", schema = "disabled")]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.readyMembers",
    label_selector_path = ".status.selector"
))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"))]
#[kube(printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"))]
#[kube(printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyMembers"))]
#[kube(printcolumn(
    name = "Reason",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].reason"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[schemars(transform = rule(
    "self.storage.medium != 'Memory' || self.replicas != 0",
    "A cluster in memory cannot pause at 0 replicas, since its data would be lost."
))]
#[schemars(transform = rule(
    "self.storage.medium != 'Memory' || \
     quantity(string(self.storage.size)).isGreaterThan(quantity('0'))",
    "A cluster in memory needs a storage.size above 0."
))]
#[schemars(transform = rule(
    "self.storage.medium != 'Memory' || !has(self.bootstrap) || !has(self.bootstrap.restore)",
    "A snapshot cannot be restored into memory. Remove storage.medium."
))]
#[schemars(transform = rule(
    "has(self.storage.storageClassName) ? has(oldSelf.storage.storageClassName) && \
     self.storage.storageClassName == oldSelf.storage.storageClassName : \
     !has(oldSelf.storage.storageClassName)",
    "storage.storageClassName is fixed when the cluster is created."
))]
#[schemars(transform = rule(
    "has(self.tls) ? has(oldSelf.tls) && self.tls == oldSelf.tls : !has(oldSelf.tls)",
    "tls is fixed when the cluster is created."
))]
#[schemars(transform = rule(
    "has(self.auth) ? has(oldSelf.auth) && self.auth == oldSelf.auth : !has(oldSelf.auth)",
    "auth is fixed when the cluster is created."
))]
#[schemars(transform = rule(
    "has(self.bootstrap) ? has(oldSelf.bootstrap) && self.bootstrap == oldSelf.bootstrap : \
     !has(oldSelf.bootstrap)",
    "bootstrap is fixed when the cluster is created."
))]
#[schemars(transform = rule(
    "!has(self.auth) || !has(self.auth.enabled) || !self.auth.enabled || has(self.tls) && \
     has(self.tls.client)",
    "auth needs tls.client, or the password would travel in clear text."
))]
#[schemars(transform = rule(
    "!has(self.auth) || !has(self.auth.enabled) || !self.auth.enabled || \
     has(self.auth.rootCredentialsSecretRef)",
    "auth needs auth.rootCredentialsSecretRef."
))]
#[serde(rename_all = "camelCase")]
pub struct EtcdClusterSpec {
    /// How many members to run. 0 pauses the cluster.
    #[serde(default = "int::<3>")]
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// The release of etcd, such as `3.5.21`.
    #[schemars(pattern(r"^\d+\.\d+\.\d+$"))]
    pub version: String,
    /// The volume of each member.
    #[serde(default)]
    pub storage: Storage,
    /// How long a change may take before it is reported as stuck.
    #[serde(default = "int::<600>")]
    #[schemars(range(min = 1))]
    pub progress_deadline_seconds: i32,
    /// Encryption for clients and between members. Fixed at creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// etcd's authentication. Fixed at creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,
    /// The data that a new cluster starts with. Fixed at creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bootstrap: Option<Bootstrap>,
    #[serde(flatten)]
    pub pod: PodSettings,
}

/// What a cluster passes on to each member's pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSettings {
    /// CPU and memory for etcd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Core<ResourceRequirements>>,
    /// Tuning for etcd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Options>,
    /// Where members may be scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Core<Affinity>>,
    /// How members spread over nodes and zones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topology_spread_constraints: Vec<Core<TopologySpreadConstraint>>,
    /// Secrets for pulling the image.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub image_pull_secrets: Vec<LocalRef>,
    /// Labels and annotations for every object that the cluster creates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_metadata: Option<Metadata>,
}

/// The volume of a member.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// Its capacity, which can only grow.
    #[serde(default = "one_gibibyte")]
    #[schemars(transform = rule(
        "quantity(string(self)).compareTo(quantity(string(oldSelf))) >= 0",
        "A volume cannot shrink."
    ))]
    pub size: Quantity,
    /// Empty for a claim, or `Memory` for a tmpfs that dies with its pod. Fixed at creation.
    #[serde(default)]
    #[schemars(transform = rule("self == oldSelf", "The medium is fixed when the cluster is created."))]
    pub medium: Medium,
    /// The class of the claim. Fixed at creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
}

impl Default for Storage {
    fn default() -> Self {
        from_defaults()
    }
}

fn one_gibibyte() -> Quantity {
    "1Gi".into()
}

/// What a volume is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Medium {
    #[default]
    #[serde(rename = "")]
    Claim,
    Memory,
}

/// Tuning for etcd. Unset fields keep etcd's defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// The size of the database at which etcd refuses writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub quota_backend_bytes: Option<i64>,
    /// Whether history is kept by age or by count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_compaction_mode: Option<AutoCompactionMode>,
    /// How much history to keep: a duration, or a number of revisions.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$|^[0-9]+$"))]
    pub auto_compaction_retention: Option<String>,
    /// How many commits pass between Raft snapshots.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub snapshot_count: Option<i64>,
}

/// How history is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AutoCompactionMode {
    #[serde(rename = "periodic")]
    Periodic,
    #[serde(rename = "revision")]
    Revision,
}

/// etcd's authentication.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Auth {
    /// Makes clients log in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// A Secret whose key `password` is that of `root`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_credentials_secret_ref: Option<LocalRef>,
}

/// The data that a new cluster starts with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bootstrap {
    /// Starts from a snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
}

/// What the operator last saw of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdClusterStatus {
    /// How many members serve clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_members: Option<i32>,
    /// How many members need replacing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broken_members: Option<i32>,
    /// etcd's ID for the cluster, in 16 hex digits.
    #[serde(rename = "clusterID", skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// The token that the cluster was founded with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_token: Option<String>,
    /// Whether clients must log in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_enabled: Option<bool>,
    /// The label selector of the members' pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// The spec that the operator is working towards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed: Option<Observed>,
    /// When the change in hand counts as stuck.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress_deadline: Option<Time>,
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

/// The spec that the operator is working towards.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Observed {
    /// The number of members.
    pub replicas: i32,
    /// The release of etcd.
    pub version: String,
    /// The volume of each member.
    pub storage: Storage,
    #[serde(flatten)]
    pub pod: PodSettings,
}
