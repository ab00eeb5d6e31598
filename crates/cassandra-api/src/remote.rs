//! Reaching other Kubernetes clusters, and copying Secrets to them.

use ballast_core_api::{Condition, Core, Finding, LocalRef, StringMap};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Access to another Kubernetes cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "config.k8ssandra.io", version = "v1beta1", kind = "ClientConfig", namespaced)]
#[kube(status = "ClientConfigStatus", derive = "PartialEq", schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub struct ClientConfigSpec {
    /// The context to use. The default is the resource's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_name: Option<String>,
    /// A Secret whose key `kubeconfig` holds that context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kube_config_secret: Option<LocalRef>,
}

/// Whether the other cluster can be reached.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientConfigStatus {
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

/// Keeps copies of Secrets in other namespaces and Kubernetes clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "replication.k8ssandra.io", version = "v1alpha1", kind = "ReplicatedSecret", namespaced)]
#[kube(status = "ReplicatedSecretStatus", derive = "PartialEq", schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub struct ReplicatedSecretSpec {
    /// The Secrets of this namespace to copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub selector: Option<Core<LabelSelector>>,
    /// Where to copy them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replication_targets: Vec<ReplicationTarget>,
}

/// A place for copies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicationTarget {
    /// The Kubernetes cluster. The default is the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub k8s_context_name: Option<String>,
    /// The namespace. The default is the original's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// What to put before each copy's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_prefix: Option<String>,
    /// Labels to add to the copies.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub add_labels: StringMap,
    /// Labels to leave off them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drop_labels: Vec<String>,
}

/// Whether the copies are current.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicatedSecretStatus {
    /// The state of the resource, and of each target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<ReplicationCondition>,
    /// The `metadata.generation` that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What is wrong with the spec or has no effect, and how to mend it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

/// A condition that may concern one Kubernetes cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReplicationCondition {
    /// That cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    #[serde(flatten)]
    pub condition: Condition,
}
