//! Backup and restore jobs, of both systems.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    Namespace, condition, is_ready,
    kind::{BACKUP_JOB, K8SSANDRA_CLUSTER, Kind, RESTORE_JOB},
    manifests,
};

/// The datacenter that every test has.
pub const DATACENTER: &str = "dc1";

/// A job of any of Medusa's kinds, on that datacenter.
pub fn job(kind: Kind, name: &str, mut spec: Value) -> Value {
    spec["cassandraDatacenter"] = json!(DATACENTER);
    manifests::object(kind, name, json!({"spec": spec}))
}

impl Namespace {
    pub async fn wait_ended(&self, kind: Kind, name: &str) -> Result<Value> {
        let has_ended = |job: &Value| {
            let status = &job["status"];
            status["finishTime"].is_string()
                || status["completionTime"].is_string()
                || status["phase"] == "Complete"
                || status["phase"] == "Failed"
        };
        self.wait(kind, name, "end", has_ended).await
    }

    pub async fn wait_succeeded(&self, kind: Kind, name: &str) -> Result<Value> {
        let job = self.wait_ended(kind, name).await?;
        ensure!(is_ready(&job), "{} {name} failed: {}", kind.name, job["status"]);
        Ok(job)
    }

    /// Its reason must have these words.
    pub async fn wait_failed(&self, kind: Kind, name: &str, words: &str) -> Result<Value> {
        let job = self.wait_ended(kind, name).await?;
        let says_why =
            condition(&job, "Ready")["message"].as_str().is_some_and(|message| message.contains(words));
        ensure!(!is_ready(&job) && says_why, "{} {name} ended with {}", kind.name, job["status"]);
        Ok(job)
    }

    /// Waits until a cluster's `BackupStorageReady` has this reason, and these words in its message.
    pub async fn wait_storage(&self, cluster: &str, reason: &str, words: &str) -> Result<Value> {
        let says = |cluster: &Value| {
            let storage = condition(cluster, "BackupStorageReady");
            storage["reason"] == reason
                && storage["message"].as_str().is_some_and(|message| message.contains(words))
        };
        self.wait(K8SSANDRA_CLUSTER, cluster, &format!("say {reason} of its bucket"), says).await
    }

    pub async fn back_up(&self, name: &str) -> Result<Value> {
        self.apply(&[job(BACKUP_JOB, name, json!({}))]).await?;
        self.wait_succeeded(BACKUP_JOB, name).await
    }

    pub async fn restore(&self, name: &str, spec: Value) -> Result<Value> {
        self.apply(&[job(RESTORE_JOB, name, spec)]).await?;
        self.wait_succeeded(RESTORE_JOB, name).await
    }
}
