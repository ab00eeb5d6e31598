//! One member of a cluster.

use ballast_core_api::{Condition, Finding, LocalRef, int};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{PodSettings, Restore, Storage};

/// One member of an etcd cluster. The operator creates these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "etcd-operator.cozystack.io", version = "v1alpha2", kind = "EtcdMember", namespaced)]
#[kube(status = "EtcdMemberStatus", derive = "PartialEq", schema = "disabled")]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"))]
#[kube(printcolumn(name = "Running", type_ = "string", json_path = ".status.version"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].status"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct EtcdMemberSpec {
    /// The EtcdCluster that it belongs to.
    #[schemars(length(min = 1))]
    pub cluster_name: String,
    /// The release of etcd.
    #[schemars(pattern(r"^\d+\.\d+\.\d+$"))]
    pub version: String,
    /// Its volume.
    pub storage: Storage,
    /// The members that it expects on its first start, as `name=URL` pairs.
    pub initial_cluster: String,
    /// The token that the cluster was founded with.
    pub cluster_token: String,
    /// Whether it founds the cluster instead of joining it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bootstrap: Option<bool>,
    /// Keeps the volume and runs no pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dormant: Option<bool>,
    /// The snapshot that it starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
    /// Always 1. Disruption budgets read it through `/scale`.
    #[serde(default = "int::<1>")]
    #[schemars(range(min = 1, max = 1))]
    pub replicas: i32,
    /// Its certificates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<MemberTls>,
    #[serde(flatten)]
    pub pod: PodSettings,
}

/// The certificates of a member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberTls {
    /// The Secret that it serves clients with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_server_secret_ref: Option<LocalRef>,
    /// Whether clients must present a certificate.
    #[serde(rename = "clientMTLS", skip_serializing_if = "Option::is_none")]
    pub client_mtls: Option<bool>,
    /// The Secret that it shows other members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_secret_ref: Option<LocalRef>,
    /// Has etcd sign its own peer certificate.
    #[serde(rename = "peerAutoTLS", skip_serializing_if = "Option::is_none")]
    pub peer_auto_tls: Option<bool>,
}

/// What the operator last saw of the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdMemberStatus {
    /// etcd's ID for it, in hex.
    #[serde(rename = "memberID", skip_serializing_if = "Option::is_none")]
    pub member_id: Option<String>,
    /// The name of its pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_name: Option<String>,
    /// The UID of that pod.
    #[serde(rename = "podUID", skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<String>,
    /// The name of its claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pvc_name: Option<String>,
    /// Whether it votes. A learner does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_voter: Option<bool>,
    /// The release that it reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// How many pods it has: 0 or 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The label selector of its pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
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
