//! Members that lose their data, and clusters that lose their quorum or their space.

use std::{fs, os::unix::fs::FileExt, path::Path};

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    Namespace, Writer, eventually, images,
    kind::{self, ETCD_DEFRAG, ETCD_V1ALPHA1, ETCD_V1ALPHA2},
    manifests::{self, name},
    test,
};
use serde_json::{Value, json};

use super::{NAME, cluster, prepare, serving};
use crate::expect_output;

/// Overwrites every `text` in a file, which may be in use.
fn damage(file: &Path, text: &str) -> Result<()> {
    let (content, handle) = (fs::read(file)?, fs::File::options().write(true).open(file)?);
    let places: Vec<_> =
        (0..).zip(content.windows(text.len())).filter(|(_, bytes)| *bytes == text.as_bytes()).collect();
    ensure!(!places.is_empty(), "{} lacks the text", file.display());
    Ok(places.iter().try_for_each(|(offset, _)| handle.write_all_at(b"?", *offset))?)
}

async fn expect_new_claim(namespace: &Namespace, old: &Value) -> Result<()> {
    let is_new = |claim: &Value| claim["metadata"]["uid"] != old["metadata"]["uid"];
    namespace.wait(kind::CLAIM, name(old), "be made anew", is_new).await?;
    serving(namespace, ETCD_V1ALPHA1, 3).await.map(drop)
}

#[tokio::test]
async fn a_member_with_a_damaged_log_and_then_a_leader_with_other_data_are_replaced() -> Result<()> {
    let etcd = json!({"name": "etcd", "image": images::ETCD});
    let spec = json!({"options": {"experimental-corrupt-check-time": "3s"}, "podTemplate": {"spec": {"containers": [etcd]}}});
    test("corrupt", async |namespace| {
        prepare(namespace).await?;
        namespace.apply(&[cluster(ETCD_V1ALPHA1, spec)]).await?;
        let etcd = serving(namespace, ETCD_V1ALPHA1, 3).await?;
        etcd.put("key", "precious").await?;
        let (claims, folders) = (namespace.list(kind::CLAIM, "").await?, namespace.volume_folders().await?);
        etcd.writes_during(async {
            let log = folders[1].join("default.etcd/member/wal/0000000000000000-0000000000000000.wal");
            eventually("the log", async || damage(&log, "precious")).await?;
            namespace.delete(kind::POD, "store-1").await?;
            expect_new_claim(namespace, &claims[1]).await?;

            let members = etcd.members().await?;
            let status: Value =
                serde_json::from_str(&etcd.run(&["endpoint", "status", "--write-out=json"]).await?)?;
            let leader = members.iter().find(|member| member["ID"] == status[0]["Status"]["leader"]);
            let ordinal = leader
                .and_then(|member| member["name"].as_str()?.strip_prefix("store-")?.parse::<usize>().ok())
                .context("no leader")?;
            let claim = namespace.list(kind::CLAIM, "").await?.remove(ordinal);
            damage(
                &namespace.volume_folders().await?[ordinal].join("default.etcd/member/snap/db"),
                "precious",
            )?;
            expect_new_claim(namespace, &claim).await
        })
        .await?;
        ensure!(etcd.run(&["alarm", "list"]).await?.is_empty());
        let everywhere = etcd.run(&["endpoint", "hashkv", "--cluster"]).await;
        ensure!(etcd.get("key").await? == "precious", "{everywhere:?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_quorum_lost_on_empty_dirs_is_recovered_from_the_survivor_only_on_request() -> Result<()> {
    test("survivor", async |namespace| {
        prepare(namespace).await?;
        namespace.apply(&[cluster(ETCD_V1ALPHA1, json!({"storage": {"emptyDir": {}}}))]).await?;
        let etcd = serving(namespace, ETCD_V1ALPHA1, 3).await?;
        expect_output(namespace, &["recover", "etcd/store", "--yes"], 1, "needs no recovery").await?;
        expect_output(namespace, &["replace", "etcd/store", "store-1", "--yes"], 1, "it is a working member")
            .await?;
        etcd.put("key", "kept").await?;

        namespace.kubectl(&["delete", "pod", "store-0", "store-2"]).await?;
        namespace.wait_refused(ETCD_V1ALPHA1, NAME, "QuorumLost").await?;
        expect_output(namespace, &["recover", "etcd/store"], 1, "Add --yes").await?;
        expect_output(
            namespace,
            &["recover", "etcd/store", "--member=store-0", "-y"],
            1,
            "no member that runs on its data",
        )
        .await?;
        expect_output(namespace, &["recover", "etcd/store", "--yes"], 0, "serves").await?;
        ensure!(serving(namespace, ETCD_V1ALPHA1, 3).await?.get("key").await? == "kept");
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn a_quorum_lost_on_claims_is_recovered_from_a_backup_and_from_a_restarted_survivor() -> Result<()> {
    test("recover", async |namespace| {
        prepare(namespace).await?;
        let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
        let spec = json!({"version": "3.6.17"});
        namespace.apply(&[cluster(ETCD_V1ALPHA2, spec), manifests::object(kind::CLAIM, "safe", claim)]).await?;
        let etcd = serving(namespace, ETCD_V1ALPHA2, 3).await?;
        etcd.put("key", "saved").await?;
        expect_output(namespace, &["backup", "create", "etcd/store", "--name=first", "--to=pvc://safe"], 0, "").await?;
        etcd.put("key", "later").await?;

        for (source, value) in [("--no-wait", "later"), ("--backup=first", "saved")] {
            for folder in &namespace.volume_folders().await?[..2] {
                fs::remove_dir_all(folder.join("member"))?;
            }
            namespace.kubectl(&["delete", "pods", "--all"]).await?;
            namespace.wait_refused(ETCD_V1ALPHA2, NAME, "QuorumLost").await?;
            expect_output(namespace, &["recover", "etcd/store", "--backup=none", "-y"], 1, "there is no backup none").await?;
            expect_output(namespace, &["recover", "etcd/store", source, "--yes"], 0, "").await?;
            ensure!(serving(namespace, ETCD_V1ALPHA2, 3).await?.get("key").await? == value);
        }
        eventually("rest", async || crate::expect_rest(namespace).await).await
    })
    .await
}

#[tokio::test]
async fn a_full_database_takes_writes_again_and_a_defragmentation_reports_each_member() -> Result<()> {
    test("space", async |namespace| {
        prepare(namespace).await?;
        namespace
            .apply(&[cluster(ETCD_V1ALPHA2, json!({"options": {"quotaBackendBytes": 2 << 20}}))])
            .await?;
        let etcd = serving(namespace, ETCD_V1ALPHA2, 3).await?;
        let large = "x".repeat(120_000);
        etcd.writes_during(async {
            eventually("the quota to be reached", async || {
                ensure!(
                    etcd.put("large", &large)
                        .await
                        .is_err_and(|refusal| refusal.to_string().contains("space exceeded"))
                );
                Ok(())
            })
            .await?;
            eventually("a write", async || etcd.put("key", "again").await).await?;

            let spec =
                json!({"clusterRef": {"name": NAME}, "rule": {"all": true}, "ttlSecondsAfterFinished": 3});
            namespace.apply(&[manifests::object(ETCD_DEFRAG, "asked", json!({"spec": spec}))]).await?;
            let status = namespace.wait_ready(ETCD_DEFRAG, "asked").await?["status"].take();
            ensure!(status["phase"] == "Complete" && status["defragmented"] == 3, "{status}");
            ensure!(
                status["members"][2]["role"] == "leader" && status["members"][2]["dbSizeAfter"].is_number(),
                "{status}"
            );
            eventually("its time to be up", async || {
                ensure!(namespace.find(ETCD_DEFRAG, "asked").await?.is_none());
                Ok(())
            })
            .await
        })
        .await?;
        ensure!(etcd.get("large").await? == large);
        namespace.wait_ready(ETCD_V1ALPHA2, NAME).await.map(drop)
    })
    .await
}
