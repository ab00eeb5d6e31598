//! What the shared loop promises, shown on one system.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace, finding,
    kind::{self, ETCD_V1ALPHA1 as ETCD},
    manifests,
};
use serde_json::{Value, json};

use crate::{namespace, needs_storage, rig::Rig};

const RECORD: &str = "ballast.etcdcluster.etcd.aenix.io.store";

fn store(spec: &Value) -> Value {
    manifests::object(ETCD, "store", json!({"spec": spec}))
}

async fn running(topic: &str, spec: &Value) -> Result<(Namespace, Rig)> {
    let namespace = namespace(&format!("loop-{topic}")).await?;
    let rig = Rig::start(&namespace).await?;
    namespace.apply(&[store(spec)]).await?;
    namespace.wait(ETCD, "store", "need storage", needs_storage).await?;
    rig.settle().await?;
    Ok((namespace, rig))
}

#[tokio::test]
async fn a_restarted_operator_writes_nothing() -> Result<()> {
    let namespace = namespace("loop-restart").await?;
    for example in ["cassandra.yaml", "etcd.yaml", "minio.yaml"] {
        namespace.apply(&manifests::example(example)?).await?;
    }
    let first = Rig::start(&namespace).await?;
    for (kind, name) in
        [(kind::K8SSANDRA_CLUSTER, "demo"), (kind::ETCD_V1ALPHA2, "config"), (kind::TENANT, "store")]
    {
        namespace.wait(kind, name, "need storage", needs_storage).await?;
    }
    first.settle().await?;
    drop(first);
    let second = Rig::start(&namespace).await?;
    second.settle().await?;
    ensure!(second.writes().is_empty(), "it wrote {:#?}", second.writes());
    Ok(())
}

#[tokio::test]
async fn drift_is_undone_and_only_our_own_keys_are_dropped() -> Result<()> {
    let labelled = json!({"serviceTemplate": {"metadata": {"labels": {"ours": "yes"}}}});
    let (namespace, _rig) = running("drift", &labelled).await?;
    let meddling = json!({"metadata": {"labels": {"ours": "no", "theirs": "yes"}}});
    namespace.patch(kind::SERVICE, "store", meddling).await?;
    namespace
        .wait(kind::SERVICE, "store", "be mended", |service| service["metadata"]["labels"]["ours"] == "yes")
        .await?;

    namespace.apply(&[store(&json!({"replicas": 3}))]).await?;
    let dropped = |service: &Value| service["metadata"]["labels"]["ours"].is_null();
    let service = namespace.wait(kind::SERVICE, "store", "lose the label", dropped).await?;
    ensure!(service["metadata"]["labels"]["theirs"] == "yes", "{service}");

    namespace.delete(kind::SERVICE, "store").await?;
    namespace.wait(kind::SERVICE, "store", "come back", |_| true).await.map(drop)
}

#[tokio::test]
async fn a_refused_edit_leaves_the_last_good_spec_running_and_makes_one_event() -> Result<()> {
    let (namespace, rig) = running("refusal", &json!({"replicas": 3})).await?;
    namespace.apply(&[store(&json!({"replicas": 5, "options": {"data-dir": "/elsewhere"}}))]).await?;
    let refusal = namespace.wait_refused(ETCD, "store", "ReservedFlag").await?;
    ensure!(refusal["field"] == "spec.options.data-dir", "{refusal}");

    namespace.delete(kind::STATEFUL_SET, "store").await?;
    let set = namespace.wait(kind::STATEFUL_SET, "store", "come back", |_| true).await?;
    ensure!(set["spec"]["replicas"] == 3 && !set.to_string().contains("elsewhere"), "{set}");
    rig.settle().await?;
    let events = namespace.list(kind::EVENT, "").await?;
    ensure!(events.iter().filter(|event| event["reason"] == "ReservedFlag").count() == 1, "{events:#?}");
    Ok(())
}

#[tokio::test]
async fn somebody_elses_object_is_left_alone() -> Result<()> {
    let namespace = namespace("loop-taken").await?;
    let theirs = manifests::object(kind::SERVICE, "store", json!({"spec": {"ports": [{"port": 80}]}}));
    namespace.apply(&[theirs, store(&json!({}))]).await?;
    let before = namespace.get(kind::SERVICE, "store").await?;
    let _rig = Rig::start(&namespace).await?;
    namespace.wait_refused(ETCD, "store", "NameTaken").await?;
    ensure!(namespace.get(kind::SERVICE, "store").await? == before);

    namespace.delete(kind::SERVICE, "store").await?;
    namespace.wait(ETCD, "store", "go on", |store| finding(store, "NameTaken").is_null()).await.map(drop)
}

#[tokio::test]
async fn a_malformed_resource_says_so_and_stops_no_other() -> Result<()> {
    let namespace = namespace("loop-malformed").await?;
    let spec = json!({"spec": {"podTemplate": {"spec": {"containers": "etcd"}}}});
    namespace.apply(&[manifests::object(ETCD, "broken", spec), store(&json!({}))]).await?;
    let _rig = Rig::start(&namespace).await?;
    let refusal = namespace.wait_refused(ETCD, "broken", "Malformed").await?;
    ensure!(refusal["field"] == "spec.podTemplate.spec.containers", "{refusal}");
    namespace.wait(kind::STATEFUL_SET, "store", "exist", |_| true).await.map(drop)
}

#[tokio::test]
async fn a_damaged_record_stops_all_change_and_a_lost_one_is_rebuilt() -> Result<()> {
    let (namespace, rig) = running("record", &json!({})).await?;
    let (pods, set) = (namespace.incarnations().await?, namespace.get(kind::STATEFUL_SET, "store").await?);
    for (content, code) in [("{", "RecordUnreadable"), (r#"{"format": 99}"#, "RecordTooNew")] {
        namespace.patch(kind::SECRET, RECORD, json!({"stringData": {"applied.json": content}})).await?;
        namespace.wait_refused(ETCD, "store", code).await?;
    }
    namespace.delete(kind::SECRET, RECORD).await?;
    namespace.wait(kind::SECRET, RECORD, "come back", |_| true).await?;
    rig.settle().await?;
    ensure!(needs_storage(&namespace.get(ETCD, "store").await?), "the record is still at fault");
    ensure!(namespace.get(kind::STATEFUL_SET, "store").await?["spec"] == set["spec"]);
    ensure!(namespace.incarnations().await? == pods, "a pod was replaced");
    Ok(())
}
