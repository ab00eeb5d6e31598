//! An etcd cluster that runs as one StatefulSet.

use ballast_core_api::{Condition, Core, Finding, FreeForm, StringMap, from_defaults, int};
use k8s_openapi::api::core::v1::{EmptyDirVolumeSource, PersistentVolumeClaim, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Location;

/// An etcd cluster that runs as one StatefulSet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "etcd.aenix.io", version = "v1alpha1", kind = "EtcdCluster", namespaced)]
#[kube(status = "EtcdClusterStatus", derive = "PartialEq", schema = "disabled")]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"))]
#[kube(printcolumn(
    name = "Ready",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].status"
))]
#[kube(printcolumn(
    name = "Reason",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].reason"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct EtcdClusterSpec {
    /// How many members to run.
    #[serde(default = "int::<3>")]
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// Flags for etcd, without their dashes. An empty value gives a bare flag.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub options: StringMap,
    /// An overlay for each member's pod. The image of the container `etcd` sets the version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template: Option<PodTemplate>,
    /// An overlay for the client Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_template: Option<ServiceTemplate>,
    /// An overlay for the Service that gives members their names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headless_service_template: Option<HeadlessServiceTemplate>,
    /// Shapes the disruption budget, which otherwise protects the quorum.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_disruption_budget_template: Option<PodDisruptionBudgetTemplate>,
    /// Where members keep their data. The default is a claim of 4Gi each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// TLS and authentication.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security: Option<Security>,
    /// The data that a new cluster starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bootstrap: Option<Bootstrap>,
}

impl Default for EtcdClusterSpec {
    fn default() -> Self {
        from_defaults()
    }
}

/// Metadata for an object that the operator creates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TemplateMetadata {
    /// Replaces the object's usual name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Labels to add.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    /// Annotations to add.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
}

/// An overlay for a pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodTemplate {
    /// Metadata for the pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// Part of a pod spec, merged over the generated one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<FreeForm>,
}

/// An overlay for a Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceTemplate {
    /// Metadata for the Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// Part of a Service spec, merged over the generated one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Core<ServiceSpec>>,
}

/// An overlay for the headless Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeadlessServiceTemplate {
    /// Metadata for the Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
}

/// A disruption budget for the members.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodDisruptionBudgetTemplate {
    /// Metadata for the budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// The budget's limit. Set at most one of its fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<PodDisruptionBudgetSpec>,
}

/// How many members an eviction may take.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodDisruptionBudgetSpec {
    /// The members that must stay up, as a count or a percentage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_available: Option<Core<IntOrString>>,
    /// The members that may be down, as a count or a percentage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<Core<IntOrString>>,
}

/// The volume of each member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// Keeps data only as long as the pod lives. Wins over `volumeClaimTemplate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub empty_dir: Option<Core<EmptyDirVolumeSource>>,
    /// The claim to create for each member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_claim_template: Option<Core<PersistentVolumeClaim>>,
}

/// TLS and authentication.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Security {
    /// The Secrets that hold certificates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Turns on etcd's authentication, with a `root` user known by its certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enable_auth: Option<bool>,
}

/// Names of Secrets in the cluster's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// The certificate and key that members show each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_secret: Option<String>,
    /// The CA that signs peer certificates.
    #[serde(rename = "peerTrustedCASecret", skip_serializing_if = "Option::is_none")]
    pub peer_trusted_ca_secret: Option<String>,
    /// The certificate and key that members show clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_secret: Option<String>,
    /// The CA that signs the server certificate.
    #[serde(rename = "serverTrustedCASecret", skip_serializing_if = "Option::is_none")]
    pub server_trusted_ca_secret: Option<String>,
    /// The certificate and key that the operator shows etcd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    /// The CA that signs client certificates. Clients must then present one.
    #[serde(rename = "clientTrustedCASecret", skip_serializing_if = "Option::is_none")]
    pub client_trusted_ca_secret: Option<String>,
}

/// The data that a new cluster starts with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bootstrap {
    /// Starts from a snapshot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
}

/// A snapshot to start from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restore {
    /// Where the snapshot is.
    pub source: Location,
}

/// What the operator last saw of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdClusterStatus {
    /// How many members serve clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// The label selector of the members' pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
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
