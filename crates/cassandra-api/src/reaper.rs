//! Repairs.

use std::collections::BTreeMap;

use ballast_core_api::{
    Condition, Core, Finding, LocalRef, Quantity, Time, from_defaults, int, is_default, yes,
};
use k8s_openapi::api::core::v1::{
    Affinity, EnvVar, PersistentVolumeClaimSpec, PodSecurityContext, Probe, ResourceRequirements,
    SecurityContext, Toleration,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ComponentMetadata, EncryptionStores, Image, ObjectRef, SecretsProvider, Telemetry};

/// A repair service for Cassandra.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "reaper.k8ssandra.io", version = "v1alpha1", kind = "Reaper", namespaced)]
#[kube(status = "ReaperStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "DC", type_ = "string", json_path = ".spec.datacenterRef.name"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.progress"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct ReaperSpec {
    /// The CassandraDatacenter to repair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datacenter_ref: Option<DatacenterRef>,
    /// Which datacenters' nodes this service can reach.
    #[serde(default)]
    pub datacenter_availability: DatacenterAvailability,
    /// Key stores for reaching Cassandra over TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_encryption_stores: Option<EncryptionStores>,
    #[serde(flatten)]
    pub settings: ReaperSettings,
}

impl Default for ReaperSpec {
    fn default() -> Self {
        from_defaults()
    }
}

/// A reference to a CassandraDatacenter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DatacenterRef {
    /// Its name. Empty means none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Its namespace. The default is the referrer's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// Which datacenters' nodes a repair service can reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DatacenterAvailability {
    #[serde(rename = "LOCAL")]
    Local,
    #[default]
    #[serde(rename = "ALL")]
    All,
    #[serde(rename = "EACH")]
    Each,
}

/// Repairs for a K8ssandraCluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterReaper {
    /// Whether there is a service for each datacenter, for the cluster, or for many clusters.
    #[serde(default)]
    pub deployment_mode: DeploymentMode,
    /// An existing Reaper to register with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reaper_ref: Option<ObjectRef>,
    #[serde(flatten)]
    pub settings: ReaperSettings,
}

impl Default for ClusterReaper {
    fn default() -> Self {
        from_defaults()
    }
}

/// How much one repair service covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeploymentMode {
    #[default]
    #[serde(rename = "PER_DC")]
    PerDatacenter,
    #[serde(rename = "SINGLE")]
    Single,
    #[serde(rename = "CONTROL_PLANE")]
    ControlPlane,
}

/// What a Reaper and a K8ssandraCluster's `reaper` share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReaperSettings {
    /// Repairs every keyspace without being asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_scheduling: Option<AutoScheduling>,
    /// Where the record of repairs is kept.
    #[serde(default)]
    pub storage_type: ReaperStorage,
    /// The keyspace for that record, with `cassandra` storage.
    #[serde(default = "default_keyspace")]
    pub keyspace: String,
    /// The claim for that record, with `local` storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_config: Option<Core<PersistentVolumeClaimSpec>>,
    /// Leaves that keyspace's tables as they are at start-up.
    #[serde(default)]
    pub skip_schema_migration: bool,
    /// `internal` has the operator generate credentials. `external` leaves them to you.
    #[serde(default)]
    pub secrets_provider: SecretsProvider,
    /// A Secret with the `username` and `password` of the role that repairs use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_user_secret_ref: Option<LocalRef>,
    /// A Secret with the `username` and `password` for the web interface.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ui_user_secret_ref: Option<LocalRef>,
    /// Obsolete, and has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jmx_user_secret_ref: Option<LocalRef>,
    /// Reaches nodes through their management API instead of JMX.
    #[serde(default)]
    pub http_management: HttpManagement,
    /// Protects the service's own API with TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<ReaperEncryption>,
    /// The service's image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_image: Option<Image>,
    /// The image of the container that prepares its keyspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init_container_image: Option<Image>,
    /// The heap of its JVM.
    #[serde(default = "default_heap")]
    pub heap_size: Quantity,
    /// Its CPU and memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Core<ResourceRequirements>>,
    /// CPU and memory for the init container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init_container_resources: Option<Core<ResourceRequirements>>,
    /// More environment for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_env_vars: Vec<Core<EnvVar>>,
    /// Its liveness probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liveness_probe: Option<Core<Probe>>,
    /// Its readiness probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_probe: Option<Core<Probe>>,
    /// The pod's service account. The capital letter is inherited.
    #[serde(rename = "ServiceAccountName", default = "crate::common::default_service_account")]
    pub service_account_name: String,
    /// The pod's security context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_security_context: Option<Core<PodSecurityContext>>,
    /// The main container's security context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<Core<SecurityContext>>,
    /// The init container's security context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init_container_security_context: Option<Core<SecurityContext>>,
    /// Where the pod may be scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Core<Affinity>>,
    /// Taints that the pod accepts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Core<Toleration>>,
    /// Labels and annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<ComponentMetadata>,
    /// Metrics and their export.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub telemetry: Option<Telemetry>,
}

impl Default for ReaperSettings {
    fn default() -> Self {
        from_defaults()
    }
}

fn default_keyspace() -> String {
    "reaper_db".into()
}

fn default_heap() -> Quantity {
    "2Gi".into()
}

/// Where the record of repairs is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReaperStorage {
    #[default]
    #[serde(rename = "cassandra")]
    Cassandra,
    #[serde(rename = "local")]
    Local,
}

/// Reaching nodes through their management API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HttpManagement {
    /// Whether to.
    #[serde(default = "yes")]
    pub enabled: bool,
    /// A Secret with key stores for that API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keystores: Option<LocalRef>,
}

impl Default for HttpManagement {
    fn default() -> Self {
        from_defaults()
    }
}

/// Certificates for a repair service's own API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReaperEncryption {
    /// The Secret with the service's certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_cert_name: Option<String>,
    /// The Secret with the operator's certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_cert_name: Option<String>,
}

/// An ISO 8601 duration.
const DURATION: &str = "([-+]?)P(?:([-+]?[0-9]+)D)?(T(?:([-+]?[0-9]+)H)?(?:([-+]?[0-9]+)M)?(?:([-+]?[0-9]+)(?:[.,]([0-9]{0,9}))?S)?)?";

/// Repair schedules that are made for you. Durations are in ISO 8601, such as `PT10M`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoScheduling {
    /// Whether to make them.
    #[serde(default)]
    pub enabled: bool,
    /// The kind of repair. `AUTO` chooses by Cassandra's version.
    #[serde(default)]
    pub repair_type: RepairType,
    /// The share of unrepaired data that starts an incremental repair.
    #[serde(default = "int::<10>")]
    #[schemars(range(min = 0, max = 100))]
    pub percent_unrepaired_threshold: i32,
    /// How long after start-up to first look for keyspaces.
    #[serde(default = "fifteen_seconds")]
    #[schemars(pattern(DURATION))]
    pub initial_delay_period: String,
    /// How often to look again.
    #[serde(default = "ten_minutes")]
    #[schemars(pattern(DURATION))]
    pub period_between_polls: String,
    /// How long a new schedule waits for its first repair.
    #[serde(default = "five_minutes")]
    #[schemars(pattern(DURATION))]
    pub time_before_first_schedule: String,
    /// How far apart the keyspaces' repairs start.
    #[serde(default = "six_hours")]
    #[schemars(pattern(DURATION))]
    pub schedule_spread_period: String,
    /// Clusters to leave out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded_clusters: Vec<String>,
    /// Keyspaces to leave out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded_keyspaces: Vec<String>,
}

impl Default for AutoScheduling {
    fn default() -> Self {
        from_defaults()
    }
}

fn fifteen_seconds() -> String {
    "PT15S".into()
}

fn five_minutes() -> String {
    "PT5M".into()
}

fn ten_minutes() -> String {
    "PT10M".into()
}

fn six_hours() -> String {
    "PT6H".into()
}

/// A kind of repair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RepairType {
    #[serde(rename = "REGULAR")]
    Regular,
    #[serde(rename = "ADAPTIVE")]
    Adaptive,
    #[serde(rename = "INCREMENTAL")]
    Incremental,
    #[default]
    #[serde(rename = "AUTO")]
    Auto,
}

/// What the operator last saw of the repair service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReaperStatus {
    /// How far it has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<ReaperProgress>,
    /// The keyspaces that need repairs, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub keyspaces: BTreeMap<String, KeyspaceRepairs>,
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

/// Where one keyspace stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyspaceRepairs {
    /// When its last complete repair began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_repair: Option<Time>,
    /// When the next one is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_repair: Option<Time>,
    /// When a table will have gone unrepaired for its `gc_grace_seconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
}

/// The stages of a repair service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReaperProgress {
    Pending,
    Deploying,
    Configuring,
    Running,
}
