//! One datacenter: a StatefulSet per rack.

use std::collections::BTreeMap;

use ballast_core_api::{Core, FreeForm, StringMap};
use k8s_openapi::api::core::v1::{
    Affinity, PersistentVolumeClaimSpec, PodTemplateSpec, ResourceRequirements, Toleration, Volume,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{CassandraDatacenterStatus, Cdc, Telemetry};

/// One datacenter of a Cassandra cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "cassandra.datastax.com", version = "v1beta1", kind = "CassandraDatacenter", namespaced)]
#[kube(
    status = "CassandraDatacenterStatus",
    derive = "PartialEq",
    schema = "disabled",
    shortname = "cassdc",
    shortname = "cassdcs"
)]
#[kube(printcolumn(name = "Size", type_ = "integer", json_path = ".spec.size"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".spec.serverVersion"))]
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
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
#[serde(rename_all = "camelCase")]
pub struct CassandraDatacenterSpec {
    /// The name of the Cassandra cluster. Datacenters that share it form one ring.
    #[schemars(length(min = 2))]
    pub cluster_name: String,
    /// The name that Cassandra knows the datacenter by. The default is the resource's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datacenter_name: Option<String>,
    /// The distribution to run.
    pub server_type: ServerType,
    /// Its release, such as `5.0.4`.
    #[schemars(pattern(r"(\d+\.\d+\.\d+)"))]
    pub server_version: String,
    /// The server's image. The default follows from the type and the version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_image: Option<String>,
    /// How many nodes to run, over all racks.
    #[schemars(range(min = 1))]
    pub size: i32,
    /// The volumes of each node.
    pub storage_config: StorageConfig,
    /// Settings by file, such as `cassandra-yaml` and `jvm-server-options`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<FreeForm>,
    /// A Secret whose key `config` holds the settings as JSON. It wins over `config`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_secret: Option<String>,
    /// Gives the pods the backup sidecar, and names the Secret that describes the bucket. A K8ssandraCluster sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_storage_secret: Option<String>,
    /// Metrics and their export. A K8ssandraCluster sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry: Option<Telemetry>,
    /// A folder in Cassandra's container into which something else puts the superuser's `username` and `password`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superuser_directory: Option<String>,
    /// Addresses of seed nodes outside this Kubernetes cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_seeds: Vec<String>,
    /// How nodes are reached from outside the pod network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub networking: Option<Networking>,
    /// The extra workloads of DataStax Enterprise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dse_workloads: Option<DseWorkloads>,
    /// Sends every change to Apache Pulsar.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc: Option<Cdc>,
    /// The failure domains. Without any there is one, named `default`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub racks: Vec<Rack>,
    /// Labels that a Kubernetes node must have, as a node affinity.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub node_affinity_labels: StringMap,
    /// Labels that a Kubernetes node must have, as a node selector.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub node_selector: StringMap,
    /// Taints that the pods accept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Core<Toleration>>,
    /// Lets Cassandra nodes share a Kubernetes node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_multiple_nodes_per_worker: Option<bool>,
    /// An overlay for each pod. Its containers and volumes meet the generated ones by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_template_spec: Option<Core<PodTemplateSpec>>,
    /// CPU and memory for Cassandra.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Core<ResourceRequirements>>,
    /// The pods' service account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// The image of the container that writes the configuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_builder_image: Option<String>,
    /// CPU and memory for that container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_builder_resources: Option<Core<ResourceRequirements>>,
    /// The image of the container that prints Cassandra's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_logger_image: Option<String>,
    /// CPU and memory for that container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_logger_resources: Option<Core<ResourceRequirements>>,
    /// Leaves that container out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disable_system_logger_sidecar: Option<bool>,
    /// Whether Cassandra's container can write only to its volumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only_root_filesystem: Option<bool>,
    /// Labels for every object that the datacenter creates.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub additional_labels: StringMap,
    /// Annotations for every object that the datacenter creates.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub additional_annotations: StringMap,
    /// Labels and annotations for each Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_service_config: Option<ServiceConfig>,
    /// A Secret with the superuser's `username` and `password`. Without one, it is generated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superuser_secret_name: Option<String>,
    /// More roles to create.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<User>,
    /// How the management API of each pod is protected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub management_api_auth: Option<ManagementApiAuth>,
    /// Stops every node and keeps its data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<bool>,
    /// Rolls a change out to the first rack only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_upgrade: Option<bool>,
    /// How many nodes of that rack take the change. 0 means all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canary_upgrade_count: Option<i32>,
    /// How many nodes of a rack may restart at once, as a count or a percentage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<Core<IntOrString>>,
    /// How long a node must be ready before a rollout goes on. By default it goes on once every node sees it up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ready_seconds: Option<i32>,
    /// Racks that take a change even while they are down.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub force_upgrade_racks: Vec<String>,
    /// Superseded by a `CassandraTask`: pods whose nodes to replace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replace_nodes: Vec<String>,
    /// Superseded by a `CassandraTask`: restarts every node in turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolling_restart_requested: Option<bool>,
    /// Superseded by `serviceAccountName`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<String>,
    /// Obsolete: whether the image's user is `cassandra`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub docker_image_runs_as_cassandra: Option<bool>,
    /// Fields that this kind does not have. The API server keeps them here, as it does for upstream.
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, serde_json::Value>,
}

/// A distribution of Cassandra.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ServerType {
    #[default]
    #[serde(rename = "cassandra")]
    Cassandra,
    #[serde(rename = "dse")]
    Dse,
    #[serde(rename = "hcd")]
    Hcd,
}

/// A failure domain.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rack {
    /// The name that Cassandra knows it by.
    #[schemars(length(min = 2))]
    pub name: String,
    /// Labels that a Kubernetes node must have. They win over the datacenter's.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub node_affinity_labels: StringMap,
    /// Where its pods may be scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Core<Affinity>>,
    /// Superseded by `nodeAffinityLabels`: the zone to run in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
}

/// The volumes of each node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StorageConfig {
    /// The claim for Cassandra's data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_data_volume_claim_spec: Option<Core<PersistentVolumeClaimSpec>>,
    /// More volumes to mount in Cassandra's container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_volumes: Vec<AdditionalVolume>,
}

/// A further volume. Set either `pvcSpec` or `volumeSource`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AdditionalVolume {
    /// Its name.
    #[schemars(pattern("[a-z0-9]([-a-z0-9]*[a-z0-9])?"))]
    pub name: String,
    /// Where to mount it.
    pub mount_path: String,
    /// A claim to create for each node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pvc_spec: Option<Core<PersistentVolumeClaimSpec>>,
    /// Any other kind of volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = without_name)]
    pub volume_source: Option<Core<Volume>>,
}

/// A volume source is a volume less its name. The bindings have no type for that.
fn without_name(schema: &mut schemars::Schema) {
    schema.remove("required");
    if let Some(serde_json::Value::Object(fields)) = schema.get_mut("properties") {
        fields.remove("name");
    }
}

/// How nodes are reached from outside the pod network.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Networking {
    /// Runs the pods in their hosts' network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_network: Option<bool>,
    /// Serves on these ports of every Kubernetes node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port: Option<NodePorts>,
}

/// Ports of a node-port Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodePorts {
    /// For CQL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native: Option<i32>,
    /// For CQL over TLS.
    #[serde(rename = "nativeSSL", skip_serializing_if = "Option::is_none")]
    pub native_ssl: Option<i32>,
    /// For other nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub internode: Option<i32>,
    /// For other nodes over TLS.
    #[serde(rename = "internodeSSL", skip_serializing_if = "Option::is_none")]
    pub internode_ssl: Option<i32>,
}

/// The extra workloads of DataStax Enterprise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DseWorkloads {
    /// Runs Analytics.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub analytics_enabled: Option<bool>,
    /// Runs Graph.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graph_enabled: Option<bool>,
    /// Runs Search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_enabled: Option<bool>,
}

/// Labels and annotations for each Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceConfig {
    /// For the Service of ready nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dc_service: Option<ServiceAdditions>,
    /// For the Service of seeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed_service: Option<ServiceAdditions>,
    /// For the Service of all nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allpods_service: Option<ServiceAdditions>,
    /// For the Service of outside seeds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_seed_service: Option<ServiceAdditions>,
    /// For the node-port Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_port_service: Option<ServiceAdditions>,
}

/// Labels and annotations for one Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceAdditions {
    /// Labels to add.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub additional_labels: StringMap,
    /// Annotations to add.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub additional_annotations: StringMap,
}

/// A role to create.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct User {
    /// A Secret with its `username` and `password`.
    pub secret_name: String,
    /// Whether it may do everything.
    pub superuser: bool,
}

/// How the management API is protected. Set at most one field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ManagementApiAuth {
    /// Not at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub insecure: Option<Insecure>,
    /// By mutual TLS, with certificates of your own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manual: Option<ManualTls>,
}

/// A choice with no settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Insecure {}

/// Certificates for the management API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManualTls {
    /// The Secret with the operator's certificate.
    pub client_secret_name: String,
    /// The Secret with the pods' certificate.
    pub server_secret_name: String,
    /// Uses the Secrets without checking them first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_secret_validation: Option<bool>,
}
