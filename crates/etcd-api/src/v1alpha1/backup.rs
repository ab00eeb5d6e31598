//! Snapshots of a cluster, once or on a schedule.

use ballast_core_api::{Condition, Finding, LocalRef, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One snapshot of an etcd cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "etcd.aenix.io", version = "v1alpha1", kind = "EtcdBackup", namespaced)]
#[kube(status = "EtcdBackupStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct EtcdBackupSpec {
    /// The cluster to take it from.
    pub cluster_ref: LocalRef,
    /// Where to write it.
    pub destination: Location,
}

/// How far the backup has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdBackupStatus {
    /// `Pending`, `Started`, `Complete` or `Failed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The file that was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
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
pub struct Snapshot {
    /// Its address.
    #[schemars(pattern("^(s3|file)://.+"))]
    pub uri: String,
    /// Its length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<i64>,
    /// Its digest, as `algorithm:hex`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^[a-z0-9][a-z0-9-]*:[a-f0-9]{32,128}$"))]
    pub checksum: Option<String>,
}

/// Recurring snapshots of an etcd cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "etcd.aenix.io", version = "v1alpha1", kind = "EtcdBackupSchedule", namespaced)]
#[kube(status = "EtcdBackupScheduleStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"))]
#[kube(printcolumn(name = "Schedule", type_ = "string", json_path = ".spec.schedule"))]
#[kube(printcolumn(name = "Last Backup", type_ = "date", json_path = ".status.lastSuccessfulBackupTime"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct EtcdBackupScheduleSpec {
    /// The cluster to take them from.
    pub cluster_ref: LocalRef,
    /// When to take them, as a cron expression.
    pub schedule: String,
    /// Where to write them.
    pub destination: Location,
    /// How many finished runs to keep a record of.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub successful_jobs_history_limit: Option<i32>,
    /// How many failed runs to keep a record of.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub failed_jobs_history_limit: Option<i32>,
    /// Which of this schedule's files are deleted after each good backup. By default none is, and the newest never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention: Option<SnapshotRetention>,
}

/// How long snapshots are kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotRetention {
    /// How many to keep.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_count: Option<i32>,
    /// How many days to keep one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_age_days: Option<i32>,
}

/// What the schedule has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EtcdBackupScheduleStatus {
    /// When a backup last started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_schedule_time: Option<Time>,
    /// When a backup last succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_successful_backup_time: Option<Time>,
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

/// A place for snapshots. Set exactly one field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    pub endpoint: String,
    /// The bucket's name.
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
    pub claim_name: String,
    /// The file to read, or the directory to write in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<String>,
}
