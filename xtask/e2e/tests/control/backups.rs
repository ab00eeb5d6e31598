//! What the backup kinds decide with no node to run on.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace,
    backup::job,
    condition, eventually, finding,
    kind::{self, BACKUP_JOB, CASSANDRA_DATACENTER, K8SSANDRA_CLUSTER, Kind, MEDUSA_SCHEDULE, RESTORE_JOB},
    manifests::{self, find},
};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::{namespace, needs_storage, rig::Rig};

async fn set_status(namespace: &Namespace, kind: Kind, name: &str, status: Value) -> Result<()> {
    namespace
        .api(kind)
        .patch_status(name, &PatchParams::default(), &Patch::Merge(json!({"status": status})))
        .await?;
    Ok(())
}

#[tokio::test]
async fn seed_002_is_refused_when_new_and_works_under_a_grant_when_it_already_runs() -> Result<()> {
    let Some(mut seed) = manifests::seed("002-medusaconfiguration-cross-namespace.yaml")? else {
        return Ok(());
    };
    let (shared, new, old) =
        (namespace("backup-config").await?, namespace("cross-new").await?, namespace("cross-old").await?);
    let cluster = find(&mut seed, K8SSANDRA_CLUSTER)?.take();
    shared.apply(&seed[..2]).await?;
    new.apply(std::slice::from_ref(&cluster)).await?;
    old.apply(&[cluster]).await?;
    let initialized = json!({"type": "CassandraInitialized", "status": "True"});
    set_status(&old, K8SSANDRA_CLUSTER, "test", json!({"conditions": [initialized]})).await?;
    let _rig = Rig::among(&[&shared, &new, &old]).await?;

    new.wait_refused(K8SSANDRA_CLUSTER, "test", "CrossNamespace").await?;
    let stored = async || old.secret("test-backup-storage", "storage.json").await;
    old.wait_storage("test", "NotGranted", "ballast.dev/allow-from=cross-old").await?;
    ensure!(!stored().await?.contains("dummy-secret-key"));
    let grant = json!({"metadata": {"annotations": {"ballast.dev/allow-from": "cross-old,cross-new"}}});
    shared.patch(kind::NAMESPACE, &shared.name, grant).await?;
    old.wait_storage("test", "Testing", "").await?;
    ensure!(stored().await?.contains("dummy-secret-key"));
    let running = old.wait(K8SSANDRA_CLUSTER, "test", "run", needs_storage).await?;
    ensure!(finding(&running, "CrossNamespace")["severity"] == "Warning", "{}", running["status"]);
    ensure!(new.list(CASSANDRA_DATACENTER, "").await?.is_empty(), "a grant let a new reference cross");

    let other = json!({"spec": {"medusa": {"medusaConfigurationRef": {"name": "another"}}}});
    old.patch(K8SSANDRA_CLUSTER, "test", other).await?;
    old.wait_refused(K8SSANDRA_CLUSTER, "test", "CrossNamespace").await.map(drop)
}

#[tokio::test]
async fn no_restore_runs_that_was_finished_begun_or_only_stored_before() -> Result<()> {
    let namespace = namespace("old-restores").await?;
    let time = "2026-01-01T00:00:00Z";
    let stored =
        json!({"code": "NotSupported", "severity": "Warning", "field": "kind", "cause": "", "fix": ""});
    let before = [
        ("finished", json!({"restoreKey": "a", "startTime": time, "finishTime": time})),
        ("begun", json!({"restoreKey": "b", "startTime": time})),
        ("stored", json!({"findings": [stored]})),
    ];
    for (name, status) in before {
        namespace.apply(&[job(RESTORE_JOB, name, json!({"backup": "b"}))]).await?;
        set_status(&namespace, RESTORE_JOB, name, status).await?;
    }
    let rig = Rig::start(&namespace).await?;
    ensure!(namespace.wait_ready(RESTORE_JOB, "finished").await?["status"]["finishTime"] == time);
    namespace.wait_failed(RESTORE_JOB, "begun", "no restore is run twice").await?;
    namespace.wait_failed(RESTORE_JOB, "stored", "a release that did not restore").await?;
    rig.settle().await?;
    ensure!(namespace.list(kind::SECRET, "").await?.is_empty(), "a record outlasts its job");
    Ok(())
}

#[tokio::test]
async fn a_job_with_nowhere_to_run_ends_with_the_reason_and_can_be_deleted() -> Result<()> {
    let namespace = namespace("lost-jobs").await?;
    let _rig = Rig::start(&namespace).await?;
    let mut hasty = job(BACKUP_JOB, "hasty", json!({}));
    hasty["metadata"]["annotations"] = json!({"ballast.dev/give-up-after": "1s"});
    let patient = job(RESTORE_JOB, "patient", json!({"backup": "b"}));
    namespace.apply(&[hasty, patient, job(BACKUP_JOB, "unfinished", json!({}))]).await?;
    namespace.wait_failed(BACKUP_JOB, "hasty", "CassandraDatacenter dc1 does not exist").await?;
    namespace.wait_refused(BACKUP_JOB, "unfinished", "InvalidName").await?;
    namespace.wait(RESTORE_JOB, "patient", "wait", |job| finding(job, "JobHeldUp").is_object()).await?;
    namespace.delete(RESTORE_JOB, "patient").await?;
    eventually("the records to go", async || {
        ensure!(namespace.list(kind::SECRET, "").await?.is_empty());
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_purge_schedule_and_the_storage_secret_follow_the_spec() -> Result<()> {
    let namespace = namespace("purge-schedule").await?;
    let _rig = Rig::start(&namespace).await?;
    let mut cluster = manifests::example("cassandra.yaml")?.remove(0);
    cluster["spec"]["medusa"] =
        json!({"storageProperties": {"storageProvider": "s3", "bucketName": "store"}});
    namespace.apply(&[cluster]).await?;
    let schedule = namespace.wait_ready(MEDUSA_SCHEDULE, "demo-dc1-medusa-purge").await?;
    ensure!(
        schedule["status"]["nextSchedule"].as_str().is_some_and(|time| time.ends_with("T00:00:00Z")),
        "{schedule}"
    );

    namespace
        .patch(K8SSANDRA_CLUSTER, "demo", json!({"spec": {"medusa": {"storageProperties": {"prefix": "a"}}}}))
        .await?;
    namespace.wait_refused(K8SSANDRA_CLUSTER, "demo", "InvalidValue").await?;
    namespace.patch(K8SSANDRA_CLUSTER, "demo", json!({"spec": {"medusa": null}})).await?;
    namespace
        .wait(K8SSANDRA_CLUSTER, "demo", "forget the bucket", |cluster| {
            condition(cluster, "BackupStorageReady").is_null()
        })
        .await?;
    ensure!(namespace.list(MEDUSA_SCHEDULE, "").await?.is_empty());
    ensure!(namespace.find(kind::SECRET, "demo-backup-storage").await?.is_none());
    Ok(())
}
