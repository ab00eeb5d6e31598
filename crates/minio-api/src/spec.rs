//! What a tenant asks for.

use ballast_core_api::{Core, FreeForm, LocalRef, Metadata, StringMap, is_default, rule};
use k8s_openapi::api::core::v1::{
    Container, EnvVar, Lifecycle, PersistentVolumeClaim, Probe, ResourceRequirements, Volume, VolumeMount,
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Kes, Pool, TenantStatus};

/// A MinIO object store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "minio.min.io", version = "v2", kind = "Tenant", namespaced)]
#[kube(status = "TenantStatus", derive = "PartialEq", schema = "disabled", shortname = "tenant")]
#[kube(root = "TenantWithoutScheduler")]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.currentState"))]
#[kube(printcolumn(name = "Health", type_ = "string", json_path = ".status.healthStatus"))]
#[kube(printcolumn(
    name = "Reason",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Ready')].reason"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct TenantSpec {
    /// The groups of servers, in MinIO's order. New pools go last.
    #[schemars(length(max = 128))]
    #[schemars(transform = rule(
        "self.all(p, !has(p.name) || p.name == '' || oldSelf.all(o, !has(o.name) || o.name != p.name || \
         o.servers == p.servers && o.volumesPerServer == p.volumesPerServer))",
        "A pool's servers and volumesPerServer cannot change. Add a pool to grow."
    ))]
    pub pools: Vec<Pool>,
    /// A Secret whose key `config.env` sets the server's environment, root credentials included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration: Option<LocalRef>,
    /// The server's image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// When to pull it. The default is `IfNotPresent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_policy: Option<String>,
    /// A Secret for pulling images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_pull_secret: Option<LocalRef>,
    /// `Parallel`, the default, or `OrderedReady`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_management_policy: Option<String>,
    /// More environment for the server. `configuration` wins over it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<Core<EnvVar>>,
    /// Where drives are mounted. The default is `/export`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount_path: Option<String>,
    /// The directory on each drive that holds the data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<String>,
    /// Whether the operator obtains a serving certificate. The default is true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_auto_cert: Option<bool>,
    /// The subject and further names of that certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_config: Option<CertConfig>,
    /// Serving certificates of your own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub external_cert_secret: Vec<CertRef>,
    /// CAs for the server to trust.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub external_ca_cert_secret: Vec<CertRef>,
    /// The certificate that the server shows KES.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_client_cert_secret: Option<CertRef>,
    /// Certificates that the server shows other services.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub external_client_cert_secrets: Vec<CertRef>,
    /// How many days before a certificate expires to start warning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cert_expiry_alert_threshold: Option<i32>,
    /// The server's liveness probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub liveness: Option<Core<Probe>>,
    /// The server's readiness probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness: Option<Core<Probe>>,
    /// The server's startup probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup: Option<Core<Probe>>,
    /// The server's lifecycle hooks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lifecycle: Option<Core<Lifecycle>>,
    /// SFTP, domains and DNS names for buckets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub features: Option<Features>,
    /// Buckets to create. They are never changed or deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buckets: Vec<Bucket>,
    /// Policies to create and keep as they are here. They are never deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<Policy>,
    /// Users to create: Secrets with `CONSOLE_ACCESS_KEY`, `CONSOLE_SECRET_KEY` and optionally `CONSOLE_POLICIES`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<LocalRef>,
    /// Whether to have the Prometheus operator scrape the tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus_operator: Option<PrometheusOperator>,
    /// The paths to scrape.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prometheus_operator_scrape_metrics_paths: Vec<String>,
    /// The pods' service account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// The pods' priority class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
    /// Which Services get a load balancer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expose_services: Option<ExposeServices>,
    /// Labels and annotations for the Services.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_metadata: Option<ServiceMetadata>,
    /// Labels and annotations for every pool. A pool's own win.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pools_metadata: Option<Metadata>,
    /// The form of the server's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logging: Option<Logging>,
    /// Containers to run beside the server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub side_cars: Option<SideCars>,
    /// Containers to run before the server.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub init_containers: Vec<Core<Container>>,
    /// More volumes for each pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_volumes: Vec<Core<Volume>>,
    /// More mounts for each container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_volume_mounts: Vec<Core<VolumeMount>>,
    /// Runs KES, MinIO's key server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kes: Option<Kes>,
    /// Superseded by `configuration`: a Secret with the root's `accesskey` and `secretkey`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creds_secret: Option<LocalRef>,
    /// Superseded by `features`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3Features>,
    /// Obsolete: the audit log search of old releases. Has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<FreeForm>,
    /// Obsolete: the bundled Prometheus of old releases. Has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<FreeForm>,
    /// Obsolete: the separate console of old releases. Has no effect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<FreeForm>,
}

/// A switch, which early releases wrote as an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true or false")]
pub enum PrometheusOperator {
    Switch(bool),
    Obsolete(FreeForm),
}

impl JsonSchema for PrometheusOperator {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "PrometheusOperator".into()
    }

    // A CRD can allow two types only by naming none.
    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "x-kubernetes-preserve-unknown-fields": true })
    }
}

/// The contents of the automatic certificate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertConfig {
    /// The subject's common name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub common_name: Option<String>,
    /// The subject's organisations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub organization_name: Vec<String>,
    /// More names to cover.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dns_names: Vec<String>,
}

/// A Secret that holds a certificate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CertRef {
    /// The Secret's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// `kubernetes.io/tls` and `cert-manager.io/v1` mean the keys `tls.crt` and `tls.key`. Otherwise they
    /// are `public.crt` and `private.key`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
}

/// Optional parts of the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Features {
    /// Gives each bucket a Service of its own name.
    #[serde(rename = "bucketDNS", skip_serializing_if = "Option::is_none")]
    pub bucket_dns: Option<bool>,
    /// Serves SFTP on port 8022. Needs TLS.
    #[serde(rename = "enableSFTP", skip_serializing_if = "Option::is_none")]
    pub enable_sftp: Option<bool>,
    /// The names by which the tenant is reached from outside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domains: Option<Domains>,
}

/// The names by which a tenant is reached from outside.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Domains {
    /// Those of the S3 API. The first is the server's own URL.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub minio: Vec<String>,
    /// That of the console.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<String>,
}

/// The predecessor of `features`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct S3Features {
    /// Gives each bucket a Service of its own name.
    #[serde(rename = "bucketDNS", skip_serializing_if = "Option::is_none")]
    pub bucket_dns: Option<bool>,
}

/// A bucket to create.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bucket {
    /// Its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Its region.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// Whether objects in it can be locked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_lock: Option<bool>,
}

/// An access policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    /// The name by which users and bindings know it.
    pub name: String,
    /// What it allows and denies, in the form of an IAM policy.
    pub document: FreeForm,
}

/// True makes a Service a load balancer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExposeServices {
    /// The S3 Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minio: Option<bool>,
    /// The console's Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub console: Option<bool>,
}

/// Labels and annotations for each Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceMetadata {
    /// Labels for the S3 Service.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub minio_service_labels: StringMap,
    /// Annotations for the S3 Service.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub minio_service_annotations: StringMap,
    /// Labels for the console's Service.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub console_service_labels: StringMap,
    /// Annotations for the console's Service.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub console_service_annotations: StringMap,
    /// Labels for the Service of KES.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub kes_service_labels: StringMap,
    /// Annotations for the Service of KES.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub kes_service_annotations: StringMap,
}

/// The form of the server's log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Logging {
    /// Writes JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json: Option<bool>,
    /// Hides sensitive values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anonymous: Option<bool>,
    /// Leaves out the start-up messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quiet: Option<bool>,
}

/// Containers beside the server, and their volumes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SideCars {
    /// The containers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<Core<Container>>,
    /// Volumes for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<Core<Volume>>,
    /// Claims for them, one set per pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volume_claim_templates: Vec<Core<PersistentVolumeClaim>>,
    /// CPU and memory for the containers that the operator adds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Core<ResourceRequirements>>,
}
