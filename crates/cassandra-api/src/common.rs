//! Small types that several kinds use.

use ballast_core_api::{LocalRef, Metadata, StringMap, from_defaults, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reference to an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// Its name. Empty means none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// Its namespace. The default is the referrer's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its group and version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// Its kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// Its UID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Its version when the reference was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<String>,
    /// The part of it that is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field_path: Option<String>,
}

/// One key of a Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct SecretKeyRef {
    /// The Secret's name. Empty means none.
    #[serde(default)]
    pub name: String,
    /// The key, where it is not the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl Default for SecretKeyRef {
    fn default() -> Self {
        from_defaults()
    }
}

/// Java key stores for TLS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EncryptionStores {
    /// The key store. The usual key is `keystore`.
    pub keystore_secret_ref: SecretKeyRef,
    /// Its password. The default is `keystore-password` in the same Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keystore_password_secret_ref: Option<SecretKeyRef>,
    /// The trust store. The usual key is `truststore`.
    pub truststore_secret_ref: SecretKeyRef,
    /// Its password. The default is `truststore-password` in the same Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truststore_password_secret_ref: Option<SecretKeyRef>,
}

/// A container image, in parts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// The registry's host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registry: Option<String>,
    /// The path between the host and the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    /// The last part of the path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The tag.
    #[serde(default = "latest")]
    pub tag: String,
    /// When to pull it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_policy: Option<PullPolicy>,
    /// A Secret for pulling it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_secret_ref: Option<LocalRef>,
}

impl Default for Image {
    fn default() -> Self {
        from_defaults()
    }
}

fn latest() -> String {
    "latest".into()
}

/// When the kubelet pulls an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PullPolicy {
    Always,
    IfNotPresent,
    Never,
}

/// Who supplies credentials: the operator, or something outside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SecretsProvider {
    #[default]
    #[serde(rename = "internal")]
    Internal,
    #[serde(rename = "external")]
    External,
}

/// Labels and annotations for a resource and for what it creates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceMetadata {
    /// Labels for the resource itself.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    /// Annotations for the resource itself.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
    /// Labels for everything that it creates.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub common_labels: StringMap,
    /// Annotations for everything that it creates.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub common_annotations: StringMap,
    /// Labels and annotations for its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<Metadata>,
}

/// Labels and annotations for a component with one Service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComponentMetadata {
    #[serde(flatten)]
    pub resource: ResourceMetadata,
    /// Labels and annotations for its Service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Metadata>,
}

pub(crate) fn default_service_account() -> String {
    "default".into()
}
