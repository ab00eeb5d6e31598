//! Data APIs in front of a datacenter.

use ballast_core_api::{
    Condition, Core, Finding, LocalRef, Quantity, StringMap, from_defaults, int, is_default, yes,
};
use k8s_openapi::api::core::v1::{Affinity, Probe, ResourceRequirements, Toleration};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ComponentMetadata, EncryptionStores, Image, SecretsProvider, Telemetry};

/// REST, GraphQL and document APIs in front of a datacenter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "stargate.k8ssandra.io", version = "v1alpha1", kind = "Stargate", namespaced)]
#[kube(
    status = "StargateStatus",
    derive = "PartialEq",
    schema = "disabled",
    deprecated = "Stargate is deprecated."
)]
#[kube(printcolumn(name = "DC", type_ = "string", json_path = ".spec.datacenterRef.name"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.progress"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.readyReplicasRatio"))]
#[kube(printcolumn(name = "Up-to-date", type_ = "integer", json_path = ".status.updatedReplicas"))]
#[kube(printcolumn(name = "Available", type_ = "integer", json_path = ".status.availableReplicas"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct StargateSpec {
    /// The CassandraDatacenter to serve.
    pub datacenter_ref: LocalRef,
    /// Whether clients must log in.
    #[serde(default = "yes")]
    pub auth: bool,
    /// Key stores, where the datacenter uses TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_encryption: Option<StargateEncryption>,
    #[serde(flatten)]
    pub datacenter: DatacenterStargate,
}

/// The key stores of the datacenter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StargateEncryption {
    /// For TLS between nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_encryption_stores: Option<EncryptionStores>,
    /// For TLS to clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_encryption_stores: Option<EncryptionStores>,
}

/// Data APIs in front of one datacenter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatacenterStargate {
    /// Settings for single racks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub racks: Vec<RackStargate>,
    #[serde(flatten)]
    pub shared: ClusterStargate,
}

/// Data APIs in front of each datacenter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterStargate {
    /// How many pods to run in a datacenter.
    #[serde(default = "int::<1>")]
    #[schemars(range(min = 1))]
    pub size: i32,
    #[serde(flatten)]
    pub settings: StargateSettings,
}

impl Default for ClusterStargate {
    fn default() -> Self {
        from_defaults()
    }
}

/// Settings for the Stargate pods of one rack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RackStargate {
    /// The rack.
    #[schemars(length(min = 2))]
    pub name: String,
    #[serde(flatten)]
    pub settings: StargateSettings,
}

/// The settings of a Stargate pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StargateSettings {
    /// Its image.
    #[serde(default = "default_image")]
    pub container_image: Image,
    /// The heap of its JVM.
    #[serde(default = "default_heap")]
    pub heap_size: Quantity,
    /// Its CPU and memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Core<ResourceRequirements>>,
    /// Its liveness probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liveness_probe: Option<Core<Probe>>,
    /// Its readiness probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_probe: Option<Core<Probe>>,
    /// Its service account.
    #[serde(default = "crate::common::default_service_account")]
    pub service_account: String,
    /// Labels that a Kubernetes node must have.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub node_selector: StringMap,
    /// Where it may be scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Core<Affinity>>,
    /// Taints that it accepts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Core<Toleration>>,
    /// Lets it share a Kubernetes node with Cassandra.
    #[serde(default)]
    pub allow_stargate_on_data_nodes: bool,
    /// A ConfigMap with a `cassandra.yaml` for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_config_map_ref: Option<LocalRef>,
    /// How its HTTP APIs know their callers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth_options: Option<StargateAuth>,
    /// `internal` has the operator generate credentials. `external` leaves them to you.
    #[serde(default)]
    pub secrets_provider: SecretsProvider,
    /// Labels and annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<ComponentMetadata>,
    /// Metrics and their export.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry: Option<Telemetry>,
}

impl Default for StargateSettings {
    fn default() -> Self {
        from_defaults()
    }
}

fn default_image() -> Image {
    Image { repository: Some("stargateio".into()), tag: "v1.0.77".into(), ..Image::default() }
}

fn default_heap() -> Quantity {
    "256Mi".into()
}

/// How Stargate's HTTP APIs know their callers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StargateAuth {
    /// By tokens kept in a table, or by JWTs.
    #[serde(default)]
    pub api_auth_method: ApiAuthMethod,
    /// How long a token in the table lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub token_ttl_seconds: Option<i64>,
    /// Where to fetch the keys that verify JWTs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_url: Option<String>,
}

impl Default for StargateAuth {
    fn default() -> Self {
        from_defaults()
    }
}

/// A kind of token.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ApiAuthMethod {
    #[default]
    Table,
    #[serde(rename = "JWT")]
    Jwt,
}

/// What the operator last saw of Stargate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StargateStatus {
    /// How far it has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<StargateProgress>,
    /// How many pods there are.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub replicas: i32,
    /// How many are ready.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub ready_replicas: i32,
    /// How many have the current spec.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub updated_replicas: i32,
    /// How many have been ready for long enough.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub available_replicas: i32,
    /// Ready and wanted pods, such as `2/3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"\d+/\d+"))]
    pub ready_replicas_ratio: Option<String>,
    /// The names of its Deployments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deployment_refs: Vec<String>,
    /// The name of its Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_ref: Option<String>,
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

/// The stages of Stargate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StargateProgress {
    Pending,
    Deploying,
    Running,
}
