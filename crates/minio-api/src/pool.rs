//! The two kinds of pod in a tenant: servers and KES.

use ballast_core_api::{Core, LocalRef, StringMap, is_default};
use k8s_openapi::api::core::v1::{
    Affinity, EnvVar, PersistentVolumeClaim, PodSecurityContext, ResourceRequirements, SecurityContext,
    Toleration, TopologySpreadConstraint,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::CertRef;

/// A group of servers that share erasure sets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    /// The pool's name. Without one it is `ss-` and its position.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 253))]
    pub name: String,
    /// How many servers it has. Cannot change.
    pub servers: i32,
    /// How many drives each server has. Cannot change.
    pub volumes_per_server: i32,
    /// The claim to create for each drive.
    pub volume_claim_template: Core<PersistentVolumeClaim>,
    /// The pods' runtime class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_class_name: Option<String>,
    /// How long a server may take to stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub termination_grace_period_seconds: Option<i64>,
    /// Obsolete, and has no effect: claims always outlive the tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reclaim_storage: Option<bool>,
    #[serde(flatten)]
    pub pod: PodSettings,
}

/// The settings that pools and KES share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSettings {
    /// Labels for the pods.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    /// Annotations for the pods.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
    /// CPU and memory for the main container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Core<ResourceRequirements>>,
    /// Labels that a node must have.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub node_selector: StringMap,
    /// Where the pods may be scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub affinity: Option<Core<Affinity>>,
    /// Taints that the pods accept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Core<Toleration>>,
    /// How the pods spread over nodes and zones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topology_spread_constraints: Vec<Core<TopologySpreadConstraint>>,
    /// Replaces the pods' default security context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_context: Option<Core<PodSecurityContext>>,
    /// Replaces the containers' default security context.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_security_context: Option<Core<SecurityContext>>,
}

/// MinIO's key server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kes {
    /// A Secret whose key `server-config.yaml` configures it.
    pub kes_secret: LocalRef,
    /// How many to run. The default is 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Its image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// When to pull it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_policy: Option<String>,
    /// The key that MinIO encrypts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_name: Option<String>,
    /// A serving certificate of your own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_cert_secret: Option<CertRef>,
    /// The certificate that it shows the key store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_cert_secret: Option<CertRef>,
    /// A Secret with Google Cloud credentials. Needs `gcpWorkloadIdentityPool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gcp_credential_secret_name: Option<String>,
    /// The Google Cloud workload identity pool. Needs `gcpCredentialSecretName`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gcp_workload_identity_pool: Option<String>,
    /// The pods' service account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// Its environment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<Core<EnvVar>>,
    #[serde(flatten)]
    pub pod: PodSettings,
}
