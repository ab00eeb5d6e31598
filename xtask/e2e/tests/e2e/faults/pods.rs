//! Pods that are refused, are not scheduled, or do not stay up.

use anyhow::{Result, ensure};
use ballast_harness::{
    BOUNDED_CLASS, images,
    kind::{self, ETCD_V1ALPHA2, K8SSANDRA_CLUSTER, Kind},
    load_image, manifests, test, test_alone,
};
use serde_json::{Value, json};

use super::{apply_etcd, expect_cause, expect_etcd_cause, expect_etcd_recovery, pod};

const QUOTA: Kind = Kind::new("v1", "ResourceQuota", "resourcequotas");

/// Breaks a running cluster by an edit, and mends it by reverting that edit.
async fn breaks_and_reverts(name: &str, edit: Value, code: &str, words: &[&str]) -> Result<()> {
    test(name, async |namespace| {
        namespace.restrict().await?;
        apply_etcd(namespace, json!({})).await?;
        expect_etcd_recovery(namespace).await?;
        apply_etcd(namespace, edit).await?;
        expect_etcd_cause(namespace, code, words).await?;
        apply_etcd(namespace, json!({})).await?;
        expect_etcd_recovery(namespace).await
    })
    .await
}

#[tokio::test]
async fn an_image_that_cannot_be_pulled() -> Result<()> {
    let edit = json!({"podTemplate": pod(json!({"image": "localhost/absent:v3.5.21"}))});
    breaks_and_reverts("no-image", edit, "ImageUnavailable", &["containers[0].image", "localhost/absent"])
        .await
}

#[tokio::test]
async fn a_crash_loop_with_the_line_that_matters() -> Result<()> {
    let edit = json!({"options": {"heartbeat-interval": "often"}});
    breaks_and_reverts(
        "crash",
        edit,
        "CrashLoop",
        &["spec.options.heartbeat-interval", "invalid value \"often\""],
    )
    .await
}

#[tokio::test]
async fn a_kill_for_lack_of_memory() -> Result<()> {
    let edit = json!({"podTemplate": pod(json!({"resources": {"limits": {"memory": "6Mi"}}}))});
    breaks_and_reverts("memory", edit, "OutOfMemory", &["resources"]).await
}

#[tokio::test]
async fn a_pod_security_refusal() -> Result<()> {
    let edit = json!({"podTemplate": pod(json!({"securityContext": {"runAsUser": 0}}))});
    breaks_and_reverts("security", edit, "PodSecurity", &["securityContext", "runAsUser=0"]).await
}

#[tokio::test]
async fn a_node_selector_that_nothing_matches() -> Result<()> {
    let edit = json!({"podTemplate": {"spec": {"nodeSelector": {"disk": "gold"}}}});
    breaks_and_reverts("selector", edit, "Unschedulable", &["nodeSelector", "affinity/selector"]).await
}

#[tokio::test]
async fn a_missing_secret_and_then_a_missing_key() -> Result<()> {
    test("secret", async |namespace| {
        let variable =
            json!({"name": "NOTE", "valueFrom": {"secretKeyRef": {"name": "notes", "key": "first"}}});
        apply_etcd(namespace, json!({"podTemplate": pod(json!({"env": [variable]}))})).await?;
        expect_etcd_cause(namespace, "SecretMissing", &["secretKeyRef.name", "Secret notes"]).await?;
        namespace.apply(&[manifests::secret("notes", &[("other", "text")])]).await?;
        expect_etcd_cause(namespace, "KeyMissing", &["secretKeyRef.key", "first"]).await?;
        namespace.apply(&[manifests::secret("notes", &[("first", "text")])]).await?;
        expect_etcd_recovery(namespace).await
    })
    .await
}

#[tokio::test]
async fn a_quota_whether_a_stateful_set_or_the_operator_meets_it() -> Result<()> {
    test("quota", async |namespace| {
        namespace.apply(&[manifests::object(QUOTA, "none", json!({"spec": {"hard": {"pods": 0}}}))]).await?;
        namespace.wait(QUOTA, "none", "count", |quota| quota["status"]["used"].is_object()).await?;
        apply_etcd(namespace, json!({})).await?;
        namespace.apply(&manifests::example("etcd.yaml")?).await?;
        expect_etcd_cause(namespace, "QuotaExceeded", &["none", "pods=1"]).await?;
        expect_cause(namespace, ETCD_V1ALPHA2, "config", "QuotaExceeded", &["none", "pods=1"]).await?;
        let is_retried = |set: &Value| set["metadata"]["annotations"]["ballast.dev/retried"].is_string();
        namespace.wait(kind::STATEFUL_SET, "store", "be spared its back-off", is_retried).await?;
        namespace.delete(QUOTA, "none").await?;
        namespace.wait_ready(ETCD_V1ALPHA2, "config").await?;
        expect_etcd_recovery(namespace).await
    })
    .await
}

#[tokio::test]
async fn a_k8ssandra_cluster_names_each_cause_below_its_datacenter() -> Result<()> {
    let apply = async |namespace: &ballast_harness::Namespace, edit: Value| {
        let mut manifest = manifests::example("cassandra.yaml")?;
        let cassandra = &mut manifest[0]["spec"]["cassandra"];
        cassandra["datacenters"] = json!([{"metadata": {"name": "dc1"}, "size": 1}]);
        let claim = &mut cassandra["storageConfig"]["cassandraDataVolumeClaimSpec"];
        (claim["storageClassName"], claim["resources"]["requests"]["storage"]) =
            (json!(BOUNDED_CLASS), json!("300Mi"));
        ballast_control::merge::overlay(cassandra, &edit);
        namespace.apply(&manifest).await
    };
    test_alone("causes", async |namespace| {
        load_image(images::CASSANDRA_4_1).await?;
        let expect = async |code, words: &[&str]| {
            expect_cause(namespace, K8SSANDRA_CLUSTER, "demo", code, words).await
        };
        apply(
            namespace,
            json!({"storageConfig": {"cassandraDataVolumeClaimSpec": {"storageClassName": "gold"}}}),
        )
        .await?;
        let why = expect("StorageClassMissing", &["spec.cassandra.storageConfig", "gold"]).await?;
        let chain = [
            "CassandraDatacenter/dc1",
            "StatefulSet/demo-dc1-default-sts",
            "PersistentVolumeClaim/server-data-",
        ];
        ensure!(
            chain.map(|step| why.find(step).unwrap_or(usize::MAX)).is_sorted() && why.contains(chain[2]),
            "{why}"
        );

        apply(namespace, json!({"resources": {"requests": {"cpu": 500}}})).await?;
        expect("Unschedulable", &["spec.cassandra.resources", "Insufficient cpu"]).await?;
        apply(namespace, json!({"config": {"jvmOptions": {"additionalOptions": ["-XX:+NoSuchFlag"]}}}))
            .await?;
        expect("CrashLoop", &["Unrecognized VM option 'NoSuchFlag'"]).await?;
        apply(namespace, json!({})).await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;

        let filler = super::storage::fill(namespace).await?;
        expect("DiskFull", &["spec.cassandra.storageConfig"]).await?;
        std::fs::remove_file(filler)?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await.map(drop)
    })
    .await
}
