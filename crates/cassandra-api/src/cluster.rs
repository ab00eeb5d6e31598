//! A whole cluster: its datacenters and the services around them.

use std::collections::BTreeMap;

use ballast_core_api::{
    Condition, Core, Finding, FreeForm, LocalRef, Metadata, Quantity, from_defaults, yes,
};
use k8s_openapi::api::core::v1::{Container, PodSecurityContext, ResourceRequirements, Toleration, Volume};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AdditionalVolume, CassandraDatacenterStatus, Cdc, ClusterReaper, ClusterStargate, DatacenterStargate,
    DseWorkloads, EncryptionStores, Image, JvmOptions, ManagementApiAuth, Medusa, Networking, Rack,
    ReaperStatus, ResourceMetadata, SecretsProvider, ServerType, StargateStatus, StorageConfig, Telemetry,
};

/// A Cassandra cluster of one or more datacenters, with its backups and repairs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "k8ssandra.io", version = "v1alpha1", kind = "K8ssandraCluster", namespaced)]
#[kube(
    status = "K8ssandraClusterStatus",
    derive = "PartialEq",
    schema = "disabled",
    shortname = "k8c",
    shortname = "k8cs"
)]
#[kube(printcolumn(name = "Error", type_ = "string", json_path = ".status.error"))]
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
pub struct K8ssandraClusterSpec {
    /// Whether clients must log in.
    #[serde(default = "yes")]
    pub auth: bool,
    /// `internal` has the operator generate credentials. `external` leaves them to you.
    #[serde(default)]
    pub secrets_provider: SecretsProvider,
    /// The datacenters, and the settings that they share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra: Option<CassandraCluster>,
    /// Datacenters of the same ring that are managed elsewhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub external_datacenters: Vec<String>,
    /// Backups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub medusa: Option<Medusa>,
    /// Repairs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reaper: Option<ClusterReaper>,
    /// Data APIs in front of every datacenter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stargate: Option<ClusterStargate>,
}

impl Default for K8ssandraClusterSpec {
    fn default() -> Self {
        from_defaults()
    }
}

/// The datacenters, and the settings that they share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CassandraCluster {
    /// The name that Cassandra knows the cluster by. The default is the resource's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    /// The distribution to run.
    #[serde(default)]
    pub server_type: ServerType,
    /// A Secret with the superuser's `username` and `password`. Without one, it is generated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superuser_secret_ref: Option<LocalRef>,
    /// Addresses of seed nodes that are managed elsewhere.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_seeds: Vec<String>,
    /// Key stores for TLS between nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_encryption_stores: Option<EncryptionStores>,
    /// Key stores for TLS to clients.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_encryption_stores: Option<EncryptionStores>,
    /// Labels and annotations for every datacenter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<ClusterMetadata>,
    /// The datacenters. What one sets wins over the shared settings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub datacenters: Vec<DatacenterTemplate>,
    #[serde(flatten)]
    pub options: DatacenterOptions,
}

impl Default for CassandraCluster {
    fn default() -> Self {
        from_defaults()
    }
}

/// One datacenter of the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatacenterTemplate {
    /// Its name, namespace, labels and annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<DatacenterMetadata>,
    /// The Kubernetes cluster to run it in. The default is the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub k8s_context: Option<String>,
    /// How many nodes to run, over all racks.
    #[schemars(range(min = 1))]
    pub size: i32,
    /// Stops every node and keeps its data.
    #[serde(default)]
    pub stopped: bool,
    /// A ConfigMap of settings for single nodes, with keys such as `<pod>_cassandra.yaml`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_node_config_map_ref: Option<LocalRef>,
    /// Data APIs in front of this datacenter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stargate: Option<DatacenterStargate>,
    #[serde(flatten)]
    pub options: DatacenterOptions,
}

/// What can be set for the whole cluster or for one datacenter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatacenterOptions {
    /// The name that Cassandra knows the datacenter by. The default is its `metadata.name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datacenter_name: Option<String>,
    /// The release to run, such as `5.0.4`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"(\d+\.\d+\.\d+)"))]
    pub server_version: Option<String>,
    /// The server's image. The default follows from the type and the version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_image: Option<String>,
    /// Settings for Cassandra and its JVM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<CassandraConfig>,
    /// The volumes of each node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_config: Option<StorageConfig>,
    /// More volumes for each pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_volumes: Option<ExtraVolumes>,
    /// CPU and memory for Cassandra.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Core<ResourceRequirements>>,
    /// The failure domains. Without any there is one, named `default`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub racks: Vec<Rack>,
    /// Taints that the pods accept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Core<Toleration>>,
    /// Lets Cassandra nodes share a Kubernetes node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soft_pod_anti_affinity: Option<bool>,
    /// How nodes are reached from outside the pod network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub networking: Option<Networking>,
    /// More containers, and overlays for generated ones of the same name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<Core<Container>>,
    /// More init containers, and overlays for generated ones of the same name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub init_containers: Vec<Core<Container>>,
    /// The pods' security context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_security_context: Option<Core<PodSecurityContext>>,
    /// The pods' priority class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_priority_class_name: Option<String>,
    /// The pods' service account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<String>,
    /// Whether Cassandra's container can write only to its volumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only_root_filesystem: Option<bool>,
    /// How the management API of each pod is protected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub management_api_auth: Option<ManagementApiAuth>,
    /// The heap of the management API's own JVM.
    #[serde(rename = "mgmtAPIHeap", skip_serializing_if = "Option::is_none")]
    pub mgmt_api_heap: Option<Quantity>,
    /// Metrics and their export.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry: Option<Telemetry>,
    /// Sends every change to Apache Pulsar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc: Option<Cdc>,
    /// The extra workloads of DataStax Enterprise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dse_workloads: Option<DseWorkloads>,
    /// How a datacenter that joins later gets its data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rebuild: Option<Rebuild>,
    /// The image of the container that merges settings for single nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_node_config_init_container_image: Option<String>,
    /// Obsolete, and has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jmx_init_container_image: Option<Image>,
}

/// Settings for Cassandra and its JVM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CassandraConfig {
    /// Keys of `cassandra.yaml`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_yaml: Option<FreeForm>,
    /// Flags for the JVM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jvm_options: Option<JvmOptions>,
    /// Keys of `dse.yaml`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dse_yaml: Option<FreeForm>,
}

/// More volumes for each pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExtraVolumes {
    /// Volumes for containers to mount.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<Core<Volume>>,
    /// Claims to create for each node and mount in Cassandra's container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pvcs: Vec<AdditionalVolume>,
}

/// How a datacenter that joins later gets its data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rebuild {
    /// The datacenter to stream from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_dc: Option<String>,
    /// How many nodes of a rack stream at once. The default is 1, and 0 means all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_concurrent_rebuilds: Option<i64>,
}

/// Labels and annotations for a datacenter and for what it creates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterMetadata {
    #[serde(flatten)]
    pub resource: ResourceMetadata,
    /// Labels and annotations for its Services.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub services: Option<ServicesMetadata>,
}

/// The identity of a datacenter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatacenterMetadata {
    /// The name of its CassandraDatacenter.
    pub name: String,
    /// The namespace to run it in. The default is the cluster's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(flatten)]
    pub shared: ClusterMetadata,
}

/// Labels and annotations for each Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServicesMetadata {
    /// For the Service of ready nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dc_service: Option<Metadata>,
    /// For the Service of seeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed_service: Option<Metadata>,
    /// For the Service of all nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_pods_service: Option<Metadata>,
    /// For the Service of outside seeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_seed_service: Option<Metadata>,
    /// For the node-port Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port_service: Option<Metadata>,
}

/// What the operator last saw of the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct K8ssandraClusterStatus {
    /// What is stopping the operator, or `None`.
    #[serde(default = "no_error")]
    pub error: String,
    /// Each datacenter, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub datacenters: BTreeMap<String, DatacenterReport>,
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

impl Default for K8ssandraClusterStatus {
    fn default() -> Self {
        from_defaults()
    }
}

fn no_error() -> String {
    "None".into()
}

/// The state of one datacenter and of the services around it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatacenterReport {
    /// The Kubernetes cluster that it runs in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_name: Option<String>,
    /// How far its removal has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decommission_progress: Option<String>,
    /// The status of its CassandraDatacenter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra: Option<CassandraDatacenterStatus>,
    /// The status of its Reaper.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reaper: Option<ReaperStatus>,
    /// The status of its Stargate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stargate: Option<StargateStatus>,
}
