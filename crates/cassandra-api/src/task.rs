//! Maintenance on a datacenter or a cluster, once or on a schedule.

use std::collections::BTreeMap;

use ballast_core_api::{Condition, Finding, StringMap, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ObjectRef;

/// Maintenance on the nodes of one datacenter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "control.k8ssandra.io", version = "v1alpha1", kind = "CassandraTask", namespaced)]
#[kube(status = "CassandraTaskStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "Datacenter", type_ = "string", json_path = ".spec.datacenter.name"))]
#[kube(printcolumn(name = "Job", type_ = "string", json_path = ".spec.jobs[0].command"))]
#[kube(printcolumn(name = "Scheduled", type_ = "date", json_path = ".spec.scheduledTime"))]
#[kube(printcolumn(name = "Started", type_ = "date", json_path = ".status.startTime"))]
#[kube(printcolumn(name = "Completed", type_ = "date", json_path = ".status.completionTime"))]
pub struct CassandraTaskSpec {
    /// The CassandraDatacenter to work on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datacenter: Option<ObjectRef>,
    #[serde(flatten)]
    pub template: TaskTemplate,
}

/// What a task does, and when.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskTemplate {
    /// The work. Only one job is allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<Job>,
    /// The earliest time to start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled_time: Option<Time>,
    /// `Allow` runs it beside other tasks. `Forbid`, the default, waits for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concurrency_policy: Option<String>,
    /// `OnFailure`, the default, tries a failed pod again. `Never` does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart_policy: Option<String>,
    /// How many times. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<i64>,
    /// How many pods of a rack work at once. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrent_pods: Option<i64>,
    /// How long the task stays after it ends. The default is a day, and 0 keeps it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_seconds_after_finished: Option<i32>,
}

/// One command for every node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Job {
    /// A name of your choice.
    pub name: String,
    /// What to run, such as `cleanup`, `repair`, `restart` or `replacenode`.
    pub command: String,
    /// Its arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<JobArguments>,
}

/// The arguments of all commands. Each reads those that concern it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobArguments {
    /// The keyspace to work on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keyspace_name: Option<String>,
    /// The tables to work on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
    /// How many SSTables a node works on at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs: Option<i64>,
    /// The one pod to work on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_name: Option<String>,
    /// The one rack to work on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
    /// Where `rebuild` streams from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_datacenter: Option<String>,
    /// For `move`, the new token of each pod.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    pub new_tokens: StringMap,
    /// Where the range for `compact` begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_token: Option<String>,
    /// Where it ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_token: Option<String>,
    /// Has `compact` write several SSTables instead of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split_output: Option<bool>,
    /// Has `scrub` take no snapshot first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_snapshot: Option<bool>,
    /// Has `scrub` leave values unchecked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub no_validate: Option<bool>,
    /// Has `scrub` drop corrupt partitions of counter tables too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skip_corrupted: Option<bool>,
    /// Has `restart` take a whole rack at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fast: Option<bool>,
    /// Goes ahead where the command would otherwise hold back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub force: Option<bool>,
    /// In how many parts `repair` takes each node's share of a keyspace. The default is one for each 512 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segments: Option<i64>,
    /// The percentage of the time that `repair` works. It rests in between. The default is 90.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intensity: Option<i64>,
    /// After how many seconds `repair` aborts a segment. Each further try gets as many more. The default is 1800.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<i64>,
}

/// How far the task has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CassandraTaskStatus {
    /// When it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// How many pods are at work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active: Option<i64>,
    /// How many are done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<i64>,
    /// How many failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<i64>,
    /// Each pod, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pod_statuses: BTreeMap<String, PodProgress>,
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

/// How far one pod has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodProgress {
    /// Its stage.
    pub status: String,
    /// The node's ID for the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    /// When it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// How many times it was tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<i64>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Maintenance on the datacenters of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "control.k8ssandra.io", version = "v1alpha1", kind = "K8ssandraTask", namespaced)]
#[kube(status = "K8ssandraTaskStatus", derive = "PartialEq", schema = "disabled")]
#[kube(printcolumn(name = "Job", type_ = "string", json_path = ".spec.template.jobs[0].command"))]
#[kube(printcolumn(name = "Scheduled", type_ = "date", json_path = ".spec.template.scheduledTime"))]
#[kube(printcolumn(name = "Started", type_ = "date", json_path = ".status.startTime"))]
#[kube(printcolumn(name = "Completed", type_ = "date", json_path = ".status.completionTime"))]
#[serde(rename_all = "camelCase")]
pub struct K8ssandraTaskSpec {
    /// The K8ssandraCluster to work on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ObjectRef>,
    /// Its datacenters to work on, in order. The default is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub datacenters: Vec<String>,
    /// `Allow` works on them together. `Forbid`, the default, takes them in turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dc_concurrency_policy: Option<String>,
    /// The task for each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<TaskTemplate>,
}

/// How far the task has come, over all datacenters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct K8ssandraTaskStatus {
    #[serde(flatten)]
    pub total: CassandraTaskStatus,
    /// Each datacenter, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub datacenters: BTreeMap<String, CassandraTaskStatus>,
}

/// Recurring maintenance on one datacenter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "control.k8ssandra.io", version = "v1alpha1", kind = "ScheduledTask", namespaced)]
#[kube(status = "ScheduleStatus", derive = "PartialEq", schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub struct ScheduledTaskSpec {
    /// When to run, as a cron expression of five fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The task to create each time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_details: Option<TaskDetails>,
}

/// The task that a schedule creates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskDetails {
    /// What the task's name starts with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub task: CassandraTaskSpec,
}

/// What the schedule has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// When it last ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_execution: Option<Time>,
    /// When it runs next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_schedule: Option<Time>,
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
