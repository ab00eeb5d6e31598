//! What a tenant reports.

use ballast_core_api::{Condition, Finding, Time, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last saw of the tenant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenantStatus {
    /// `Initialized`, or what the tenant is waiting for.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub current_state: String,
    /// How many servers are ready.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub available_replicas: i32,
    /// The value of the pods' annotation `min.io/revision`.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub revision: i32,
    /// The generation of object layout that the tenant follows.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub sync_version: String,
    /// The certificates in use.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub certificates: CertificateStatus,
    /// The state of each pool.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub pools: Vec<PoolStatus>,
    /// How many drives a write needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_quorum: Option<i32>,
    /// How many drives work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drives_online: Option<i32>,
    /// How many drives do not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drives_offline: Option<i32>,
    /// How many drives are being rebuilt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drives_healing: Option<i32>,
    /// `green`, `yellow` or `red`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_status: Option<String>,
    /// Why it is not green.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_message: Option<String>,
    /// Since when the operator has waited for the servers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_on_ready: Option<Time>,
    /// Whether `spec.users` were created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioned_users: Option<bool>,
    /// Whether `spec.buckets` were created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioned_buckets: Option<bool>,
    /// Space used and free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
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

/// The certificates in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateStatus {
    /// Whether the operator obtained one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_cert_enabled: Option<bool>,
    /// Those that you supplied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_certificates: Option<CustomCertificates>,
}

/// The certificates that you supplied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CustomCertificates {
    /// For serving.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub minio: Vec<Certificate>,
    /// For calling other services.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub client: Vec<Certificate>,
    /// Trusted CAs.
    #[serde(rename = "minioCAs", default, skip_serializing_if = "Vec::is_empty")]
    pub minio_cas: Vec<Certificate>,
}

/// One certificate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Certificate {
    /// The Secret that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_name: Option<String>,
    /// The names that it covers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<String>,
    /// When it expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<String>,
    /// Roughly how long it has left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_in: Option<String>,
    /// Its serial number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serial_no: Option<String>,
}

/// The state of one pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// The name of its StatefulSet.
    pub ss_name: String,
    /// `PoolNotCreated`, `PoolCreated` or `PoolInitialized`.
    pub state: String,
    /// Whether its pods run without a security context, as old releases did.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub legacy_security_context: bool,
}

/// Space, in bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Free for objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity: Option<i64>,
    /// Free on the drives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw_capacity: Option<i64>,
    /// Taken by objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<i64>,
    /// Taken on the drives, parity included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw_usage: Option<i64>,
    /// Taken in remote tiers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
}

/// A remote storage tier.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tier {
    /// Its name.
    #[serde(rename = "Name")]
    pub name: String,
    /// Its provider.
    #[serde(rename = "Type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The bytes stored in it.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub total_size: i64,
}
