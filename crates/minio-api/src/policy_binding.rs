//! Access to a tenant for a service account.

use ballast_core_api::{Condition, Finding};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Lets a service account obtain credentials for the tenant in this namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "sts.min.io", version = "v1beta1", kind = "PolicyBinding", namespaced)]
#[kube(status = "PolicyBindingStatus", derive = "PartialEq", schema = "disabled")]
pub struct PolicyBindingSpec {
    /// Who may ask.
    pub application: Application,
    /// The MinIO policies that the credentials carry.
    pub policies: Vec<String>,
}

/// A service account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Application {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub serviceaccount: String,
}

/// How the binding is used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyBindingStatus {
    /// Its state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_state: Option<String>,
    /// Counts of its use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<PolicyBindingUsage>,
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

/// Counts of a binding's use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicyBindingUsage {
    /// How often it granted credentials. The spelling is inherited.
    #[serde(rename = "authotizations", skip_serializing_if = "Option::is_none")]
    pub authorizations: Option<i64>,
}
