//! Backups, restores and their upkeep.

use std::collections::BTreeMap;

use ballast_core_api::{Condition, Finding, Progress, Time, is_default};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ScheduleStatus;

/// A request for one backup of a datacenter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "medusa.k8ssandra.io", version = "v1alpha1", kind = "MedusaBackupJob", namespaced)]
#[kube(status = "MedusaBackupJobStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "Started", type_ = "date", json_path = ".status.startTime"))]
#[kube(printcolumn(name = "Finished", type_ = "date", json_path = ".status.finishTime"))]
#[serde(rename_all = "camelCase")]
pub struct MedusaBackupJobSpec {
    /// The CassandraDatacenter to back up.
    #[schemars(length(min = 1))]
    pub cassandra_datacenter: String,
    /// `differential` shares unchanged files with earlier backups. `full` shares none.
    #[serde(default)]
    pub backup_type: BackupType,
}

/// Whether a backup shares files with others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BackupType {
    #[default]
    #[serde(rename = "differential")]
    Differential,
    #[serde(rename = "full")]
    Full,
}

/// How far the backup has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MedusaBackupJobStatus {
    #[serde(flatten)]
    pub progress: JobProgress,
    /// The pods that are done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finished: Vec<String>,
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

/// How far work on every pod of a datacenter has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobProgress {
    /// When it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_time: Option<Time>,
    /// The pods that are at work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub in_progress: Vec<String>,
    /// The pods that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<String>,
    /// How far the present step has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer: Option<Progress>,
}

/// A backup that exists in the bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "medusa.k8ssandra.io", version = "v1alpha1", kind = "MedusaBackup", namespaced)]
#[kube(status = "MedusaBackupStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "Started", type_ = "date", json_path = ".status.startTime"))]
#[kube(printcolumn(name = "Finished", type_ = "date", json_path = ".status.finishTime"))]
#[kube(printcolumn(name = "Nodes", type_ = "string", json_path = ".status.totalNodes"))]
#[kube(printcolumn(name = "Files", type_ = "integer", json_path = ".status.totalFiles"))]
#[kube(printcolumn(name = "Size", type_ = "string", json_path = ".status.totalSize"))]
#[kube(printcolumn(name = "Completed", type_ = "string", json_path = ".status.finishedNodes"))]
#[kube(printcolumn(name = "Status", type_ = "string", json_path = ".status.status"))]
#[serde(rename_all = "camelCase")]
pub struct MedusaBackupSpec {
    /// The CassandraDatacenter that it belongs to.
    pub cassandra_datacenter: String,
    /// Whether it shares files with other backups.
    #[serde(default)]
    pub backup_type: BackupType,
}

/// What the backup holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MedusaBackupStatus {
    /// Whether it succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// When it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_time: Option<Time>,
    /// How many nodes the datacenter had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_nodes: Option<i32>,
    /// How many of them finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_nodes: Option<i32>,
    /// How many files it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_files: Option<i64>,
    /// Their size, with a unit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_size: Option<String>,
    /// The nodes that it was taken from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<BackupNode>,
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

/// A node at the time of a backup.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackupNode {
    /// Its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Its datacenter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datacenter: Option<String>,
    /// Its rack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
    /// Its tokens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<i64>,
}

/// Recurring backups or purges of a datacenter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "medusa.k8ssandra.io", version = "v1alpha1", kind = "MedusaBackupSchedule", namespaced)]
#[kube(status = "ScheduleStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(
    name = "Datacenter",
    type_ = "string",
    json_path = ".spec.backupSpec.cassandraDatacenter"
))]
#[kube(printcolumn(name = "ScheduledExecution", type_ = "date", json_path = ".status.nextSchedule"))]
#[kube(printcolumn(name = "LastExecution", type_ = "date", json_path = ".status.lastExecution"))]
#[kube(printcolumn(name = "OperationType", type_ = "string", json_path = ".spec.operationType"))]
#[serde(rename_all = "camelCase")]
pub struct MedusaBackupScheduleSpec {
    /// When to run, as a cron expression.
    #[schemars(length(min = 1))]
    pub cron_schedule: String,
    /// The datacenter, and the type of backup.
    pub backup_spec: MedusaBackupJobSpec,
    /// Whether to take a backup or delete old ones.
    #[serde(default)]
    pub operation_type: ScheduledOperation,
    /// `Allow` starts a run while another is at work. `Forbid`, the default, does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency_policy: Option<String>,
    /// Pauses the schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
}

/// What a schedule does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScheduledOperation {
    #[default]
    #[serde(rename = "backup")]
    Backup,
    #[serde(rename = "purge")]
    Purge,
}

/// A request to replace a datacenter's data with a backup.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "medusa.k8ssandra.io", version = "v1alpha1", kind = "MedusaRestoreJob", namespaced)]
#[kube(status = "MedusaRestoreJobStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "Started", type_ = "date", json_path = ".status.startTime"))]
#[kube(printcolumn(name = "Finished", type_ = "date", json_path = ".status.finishTime"))]
#[kube(printcolumn(name = "Error", type_ = "string", json_path = ".status.message"))]
#[serde(rename_all = "camelCase")]
pub struct MedusaRestoreJobSpec {
    /// The backup's name in the bucket. It needs no `MedusaBackup`.
    pub backup: String,
    /// The CassandraDatacenter to restore it into.
    pub cassandra_datacenter: String,
    /// Restores only these, each a `keyspace` or a `keyspace.table`, and stops no node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub tables: Option<Vec<String>>,
}

/// How far the restore has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MedusaRestoreJobStatus {
    /// An ID that keeps each node from restoring twice.
    #[serde(default)]
    #[schemars(skip_serializing_if = "is_default")]
    pub restore_key: String,
    /// Whether every node knows what to restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_prepared: Option<bool>,
    /// Which node of the backup each pod takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_mapping: Option<RestoreMapping>,
    /// When the datacenter was stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datacenter_stopped: Option<Time>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(flatten)]
    pub progress: JobProgress,
    /// The pods that are done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finished: Vec<String>,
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

/// Which node of a backup each pod takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreMapping {
    /// Whether the backup comes from this same cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_place: Option<bool>,
    /// The source for each pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub host_map: BTreeMap<String, RestoreSource>,
}

/// What one pod restores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreSource {
    /// The nodes of the backup that it reads.
    pub source: Vec<String>,
    /// Whether it is a seed.
    pub seed: bool,
}

/// One piece of upkeep on a datacenter's backups.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "medusa.k8ssandra.io", version = "v1alpha1", kind = "MedusaTask", namespaced)]
#[kube(status = "MedusaTaskStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "Datacenter", type_ = "string", json_path = ".spec.cassandraDatacenter"))]
#[kube(printcolumn(name = "Operation", type_ = "string", json_path = ".spec.operation"))]
#[kube(printcolumn(name = "Start", type_ = "date", json_path = ".status.startTime"))]
#[kube(printcolumn(name = "Finish", type_ = "date", json_path = ".status.finishTime"))]
#[serde(rename_all = "camelCase")]
pub struct MedusaTaskSpec {
    /// The CassandraDatacenter to work on.
    pub cassandra_datacenter: String,
    /// `sync` lists the bucket's backups as resources, `purge` deletes old ones, `verify` reads one back,
    /// and `prepare_restore` only sees that one is complete.
    pub operation: MedusaOperation,
    /// The backup that `verify` or `prepare_restore` is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_name: Option<String>,
    /// The restore that `prepare_restore` is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_key: Option<String>,
}

/// A piece of upkeep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MedusaOperation {
    #[serde(rename = "sync")]
    Sync,
    #[serde(rename = "purge")]
    Purge,
    #[serde(rename = "prepare_restore")]
    PrepareRestore,
    #[serde(rename = "verify")]
    Verify,
}

/// How far the task has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MedusaTaskStatus {
    #[serde(flatten)]
    pub progress: JobProgress,
    /// The pods that are done, and what each deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finished: Vec<PurgeResult>,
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

/// What one pod deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PurgeResult {
    /// The pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_name: Option<String>,
    /// How many backups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nb_backups_purged: Option<i64>,
    /// How many files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nb_objects_purged: Option<i64>,
    /// How many bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_purged_size: Option<i64>,
    /// How many files were too young to delete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total_objects_within_gc_grace: Option<i64>,
}
