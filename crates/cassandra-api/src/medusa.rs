//! Where and how a cluster is backed up.

use ballast_core_api::{Condition, Core, Finding, LocalRef, Quantity, from_defaults, yes};
use k8s_openapi::api::core::v1::{Probe, ResourceRequirements, SecurityContext};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EncryptionStores, Image, ObjectRef, SecretKeyRef};

/// Where and how a cluster is backed up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Medusa {
    /// The bucket, and how long backups stay in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_properties: Option<BackupStorage>,
    /// A `MedusaConfiguration` that supplies what `storageProperties` leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub medusa_configuration_ref: Option<ObjectRef>,
    /// Whether old backups are deleted on a schedule.
    #[serde(default = "yes")]
    pub purge_backups: bool,
    /// A Secret with the `username` and `password` of the role that backups use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cassandra_user_secret_ref: Option<LocalRef>,
    /// A Secret with PEM files for reaching Cassandra over TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificates_secret_ref: Option<LocalRef>,
    /// Key stores for reaching Cassandra over TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_encryption_stores: Option<EncryptionStores>,
    /// The image of the backup container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_image: Option<Image>,
    /// CPU and memory for the backup container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_resources: Option<Core<ResourceRequirements>>,
    /// CPU and memory for the restore container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub init_container_resources: Option<Core<ResourceRequirements>>,
    /// The security context of both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<Core<SecurityContext>>,
    /// The backup container's liveness probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liveness_probe: Option<Core<Probe>>,
    /// The backup container's readiness probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_probe: Option<Core<Probe>>,
    /// The backup container's API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_properties: Option<MedusaService>,
}

impl Default for Medusa {
    fn default() -> Self {
        from_defaults()
    }
}

/// The backup container's API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MedusaService {
    /// Its port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grpc_port: Option<i32>,
    /// Protects it with mutual TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encryption: Option<MedusaEncryption>,
}

/// Certificates for the backup container's API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MedusaEncryption {
    /// The Secret with the operator's certificate.
    pub client_secret_name: String,
    /// The Secret with the container's certificate.
    pub server_secret_name: String,
}

/// A bucket for backups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackupStorage {
    /// The kind of object store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_provider: Option<StorageProvider>,
    /// The bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bucket_name: Option<String>,
    /// The folder within it. The default is the cluster's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<String>,
    /// The bucket's region.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The store's host, where it is not the provider's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// The store's port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i32>,
    /// Whether to reach it over TLS.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secure: Option<bool>,
    /// Whether to check its certificate. Only `false` turns that off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssl_verify: Option<bool>,
    /// More certificate authorities to trust, as PEM. The default key is `ca.crt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_secret_ref: Option<SecretKeyRef>,
    /// The KMS key with which S3 encrypts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kms_key_id: Option<String>,
    /// Your own key with which S3 encrypts (SSE-C): 256 bits in base64. The default key is `key`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sse_customer_key_secret_ref: Option<SecretKeyRef>,
    /// The storage class or access tier of data files. It must be one that can be read at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<String>,
    /// Whether access comes from the pod's identity or from a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_type: Option<CredentialsType>,
    /// A Secret whose key `credentials` grants access.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_secret_ref: Option<LocalRef>,
    /// The AWS profile to use from those credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_profile: Option<String>,
    /// How many days to keep a backup. 0 means no limit.
    #[serde(default)]
    pub max_backup_age: i64,
    /// How many backups to keep. 0 means no limit.
    #[serde(default)]
    pub max_backup_count: i64,
    /// How old a file that no backup needs must be before it is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_grace_period_in_days: Option<i64>,
    /// The most that one node uploads per second, times `concurrentTransfers` if that is set. 0 means no limit.
    #[serde(default = "default_bandwidth")]
    pub transfer_max_bandwidth: String,
    /// How many files one node transfers at once. 0 leaves the choice open.
    #[serde(default)]
    pub concurrent_transfers: i64,
    /// The bytes above which a file is uploaded in parts.
    #[serde(default = "default_multipart_threshold")]
    pub multi_part_upload_threshold: i64,
    /// Obsolete: a claim for backups on local storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_storage: Option<PodStorage>,
}

impl Default for BackupStorage {
    fn default() -> Self {
        from_defaults()
    }
}

fn default_bandwidth() -> String {
    "50MB/s".into()
}

fn default_multipart_threshold() -> i64 {
    100 << 20
}

/// A kind of object store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StorageProvider {
    #[serde(rename = "google_storage")]
    GoogleStorage,
    #[serde(rename = "azure_blobs")]
    AzureBlobs,
    #[serde(rename = "s3")]
    S3,
    #[serde(rename = "s3_compatible")]
    S3Compatible,
    #[serde(rename = "s3_rgw")]
    S3Rgw,
    #[serde(rename = "ibm_storage")]
    IbmStorage,
}

/// Where access to a bucket comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CredentialsType {
    #[serde(rename = "role-based")]
    RoleBased,
    #[serde(rename = "credential-based")]
    CredentialBased,
}

/// A claim for backups on local storage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodStorage {
    /// Its capacity.
    #[serde(default = "default_claim_size")]
    pub size: Quantity,
    /// Its class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
    /// Its access modes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub access_modes: Vec<String>,
}

impl Default for PodStorage {
    fn default() -> Self {
        from_defaults()
    }
}

fn default_claim_size() -> Quantity {
    "10Gi".into()
}

/// Backup storage that several clusters can share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "medusa.k8ssandra.io", version = "v1alpha1", kind = "MedusaConfiguration", namespaced)]
#[kube(status = "MedusaConfigurationStatus", derive = "PartialEq", schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub struct MedusaConfigurationSpec {
    /// The bucket, and how long backups stay in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_properties: Option<BackupStorage>,
}

/// Whether the storage can be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MedusaConfigurationStatus {
    /// The state of the resource, one aspect each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The `metadata.generation` that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What is wrong with the spec or has no effect, and how to mend it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}
