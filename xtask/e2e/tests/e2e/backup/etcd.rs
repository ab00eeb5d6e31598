//! etcd's snapshots, on a claim and in a bucket.

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    Namespace, eventually,
    kind::{self, ETCD_BACKUP, ETCD_SCHEDULE, ETCD_SNAPSHOT, ETCD_V1ALPHA1, ETCD_V1ALPHA2, Kind},
    manifests,
    store::Store,
    test,
};
use serde_json::{Value, json};

use super::expect_output;
use crate::etcd::{NAME, cluster, prepare, serving};

fn request(kind: Kind, name: &str, destination: &Value) -> Value {
    manifests::object(kind, name, json!({"spec": {"clusterRef": {"name": NAME}, "destination": destination}}))
}

#[tokio::test]
async fn v1alpha1_is_saved_to_a_claim_and_restored_beside_itself() -> Result<()> {
    test("etcd-claim", async |namespace| {
        prepare(namespace).await?;
        let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
        namespace.apply(&[cluster(ETCD_V1ALPHA1, json!({})), manifests::object(kind::CLAIM, "safe", claim)]).await?;
        let etcd = serving(namespace, ETCD_V1ALPHA1, 3).await?;
        etcd.put("key", "saved").await?;
        let create = ["backup", "create", "etcd/store", "--name=first", "--to=pvc://safe/daily"];
        expect_output(namespace, &create, 0, "file:///daily/first-rev2.db").await?;
        etcd.put("key", "later").await?;
        expect_output(namespace, &["backup", "verify", "first"], 0, "are as they were stored").await?;

        expect_output(namespace, &["restore", "etcd/store", "first"], 1, "--into").await?;
        expect_output(namespace, &["restore", "etcd/store", "first", "--into=copy"], 0, "").await?;
        let copy = ballast_harness::etcd::Etcdctl::through(namespace, "copy").await?;
        ensure!(eventually("the Service", async || copy.get("key").await).await? == "saved");
        ensure!(etcd.get("key").await? == "later");

        // A member that comes back empty joins, and is not restored again.
        copy.put("key", "since").await?;
        namespace.delete(kind::POD, "copy-0").await?;
        eventually("the member to be refilled", async || {
            let address = namespace.get(kind::POD, "copy-0").await?["status"]["podIP"].take();
            let member = ballast_harness::etcd::Etcdctl::new(&format!("http://{}:2379", address.as_str().context("no address")?))?;
            ensure!(member.get("key").await? == "since");
            Ok(())
        })
        .await
    })
    .await
}

#[tokio::test]
async fn v1alpha2_on_3_6_is_saved_on_a_schedule_and_never_founded_from_a_damaged_file() -> Result<()> {
    test("etcd-bucket", async |namespace| {
        prepare(namespace).await?;
        let mut store = Store::start("snapshots", true).await?;
        let spec = json!({"replicas": 1, "version": "3.6.17"});
        namespace.apply(&[store.secret(), cluster(ETCD_V1ALPHA2, spec.clone())]).await?;
        serving(namespace, ETCD_V1ALPHA2, 1).await?.put("key", "saved").await?;

        store.kill().await?;
        let once = request(ETCD_SNAPSHOT, "once", &store.location("manual"));
        namespace.apply(std::slice::from_ref(&once)).await?;
        namespace
            .wait(ETCD_SNAPSHOT, "once", "name the trouble", |job| {
                job["status"].to_string().contains("refused")
            })
            .await?;
        store.revive().await?;
        namespace.wait_succeeded(ETCD_SNAPSHOT, "once").await?;
        namespace.delete(ETCD_SNAPSHOT, "once").await?;
        namespace.apply(&[once]).await?;
        namespace.wait_failed(ETCD_SNAPSHOT, "once", "never overwritten").await?;
        keeps_only_the_newest(namespace, &store).await?;

        expect_output(
            namespace,
            &["backup", "create", "etcd/store", "--name=harmed"],
            0,
            "nightly/harmed.db",
        )
        .await?;
        store.write("nightly/harmed.db", &"x".repeat(4096 + 32)).await?;
        expect_output(namespace, &["backup", "verify", "harmed"], 1, "does not match the checksum").await?;
        let mut copy = cluster(ETCD_V1ALPHA2, spec);
        copy["metadata"]["name"] = json!("copy");
        copy["spec"]["bootstrap"] = json!({"restore": {"source": store.location("nightly/harmed.db")}});
        namespace.apply(&[copy]).await?;
        namespace.wait_refused(ETCD_V1ALPHA2, "copy", "NotRestored").await?;
        ensure!(
            namespace.list(kind::POD, "app.kubernetes.io/instance=copy").await?.is_empty(),
            "it has a member"
        );
        store.mc.run(&["cp", &store.path("manual/once.db"), &store.path("nightly/harmed.db")]).await?;
        namespace.wait_ready(ETCD_V1ALPHA2, "copy").await?;
        let copy = ballast_harness::etcd::Etcdctl::through(namespace, "copy-client").await?;
        ensure!(eventually("the Service", async || copy.get("key").await).await? == "saved");
        Ok(())
    })
    .await
}

async fn keeps_only_the_newest(namespace: &Namespace, store: &Store) -> Result<()> {
    let mut schedule = request(ETCD_SCHEDULE, "often", &store.location("nightly"));
    let more =
        json!({"schedule": "@every 1s", "retention": {"maxCount": 1}, "successfulJobsHistoryLimit": 1});
    ballast_control::merge::overlay(&mut schedule["spec"], &more);
    let old = "nightly/often-rev1-20200101-000000.db";
    store.write(old, "").await?;
    namespace.apply(&[schedule]).await?;
    let has_run = |schedule: &Value| schedule["status"]["lastSuccessfulBackupTime"].is_string();
    namespace.wait(ETCD_SCHEDULE, "often", "succeed", has_run).await?;
    namespace.patch(ETCD_SCHEDULE, "often", json!({"spec": {"schedule": "0 0 1 1 *"}})).await?;
    eventually("one file and one record to be left", async || {
        let (keys, runs) = (store.keys("nightly").await?, namespace.list(ETCD_BACKUP, "").await?);
        ensure!(keys.len() == 1 && keys[0] != old && runs.len() == 1, "{keys:?} and {} runs", runs.len());
        Ok(())
    })
    .await
}

/// For the tests of TLS and authentication.
pub async fn expect_snapshot(namespace: &Namespace) -> Result<()> {
    let store = Store::start("snapshots", false).await?;
    namespace.apply(&[store.secret(), request(ETCD_SNAPSHOT, "guarded", &store.location(""))]).await?;
    namespace.wait_succeeded(ETCD_SNAPSHOT, "guarded").await?;
    ensure!(store.keys("").await? == ["guarded.db"]);
    Ok(())
}
