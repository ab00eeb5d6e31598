//! Snapshots, and the places that hold them.

use ballast_core_api::{Condition, Finding, LocalRef, rule};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One snapshot of an etcd cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "etcd-operator.cozystack.io", version = "v1alpha2", kind = "EtcdSnapshot", namespaced)]
#[kube(status = "EtcdSnapshotStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct EtcdSnapshotSpec {
    /// The cluster to take it from.
    pub cluster_ref: LocalRef,
    /// Where to write it.
    pub destination: Location,
}

/// How far the snapshot has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdSnapshotStatus {
    /// `Pending`, `Started`, `Complete` or `Failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The file that was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact: Option<Artifact>,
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

/// A stored snapshot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    /// Its address.
    pub uri: String,
    /// Its length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<i64>,
    /// Its digest, as `algorithm:hex`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
}

/// A snapshot to start from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rule(
    "!has(self.source.s3) || has(self.source.s3.key) && self.source.s3.key != ''",
    "source.s3.key must name the snapshot's object."
))]
#[schemars(transform = rule(
    "!has(self.source.pvc) || has(self.source.pvc.subPath) && self.source.pvc.subPath != ''",
    "source.pvc.subPath must name the snapshot's file."
))]
pub struct Restore {
    /// Where the snapshot is.
    pub source: Location,
}

/// A place for snapshots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = rule("has(self.s3) != has(self.pvc)", "Set either s3 or pvc."))]
pub struct Location {
    /// A bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3Location>,
    /// A volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pvc: Option<PvcLocation>,
}

/// A place in an S3 bucket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3Location {
    /// The URL of the S3 service.
    #[schemars(length(min = 1))]
    pub endpoint: String,
    /// The bucket's name.
    #[schemars(length(min = 1))]
    pub bucket: String,
    /// The object to read, or the prefix to write under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The bucket's region.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// Puts the bucket in the URL's path instead of its host name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force_path_style: Option<bool>,
    /// A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and optionally a `ca.crt` to trust.
    pub credentials_secret_ref: LocalRef,
}

/// A place on a volume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PvcLocation {
    /// The claim's name.
    #[schemars(length(min = 1))]
    pub claim_name: String,
    /// The file to read, or the directory to write in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<String>,
}
