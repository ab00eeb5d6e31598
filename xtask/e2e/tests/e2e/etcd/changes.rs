//! Pauses, held restarts, sizes and releases.

use anyhow::{Result, ensure};
use ballast_control::directive::{PAUSED, RESTARTS, WINDOW};
use ballast_harness::{
    BOUNDED_CLASS, Writer, eventually, finding, images,
    kind::{self, ETCD_V1ALPHA1, ETCD_V1ALPHA2},
    load_image, test,
};
use serde_json::{Value, json};

use super::{NAME, cluster, prepare, serving};
use crate::{expect_output, expect_rest};

#[tokio::test]
async fn a_pause_stops_all_changes_and_a_restart_waits_for_approval_or_its_window() -> Result<()> {
    test("held", async |namespace| {
        prepare(namespace).await?;
        namespace.apply(&[cluster(ETCD_V1ALPHA2, json!({"replicas": 1}))]).await?;
        let etcd = serving(namespace, ETCD_V1ALPHA2, 1).await?;
        let annotate = async |annotations| namespace.annotate(ETCD_V1ALPHA2, NAME, annotations).await;
        let edit = async |count: u32| {
            namespace.patch(ETCD_V1ALPHA2, NAME, json!({"spec": {"options": {"snapshotCount": count}}})).await
        };
        let has = async |count: u32| {
            anyhow::Ok(
                json!(namespace.list(kind::POD, "").await?)
                    .to_string()
                    .contains(&format!("--snapshot-count={count}")),
            )
        };
        let waits_for = async |words: &str| {
            let says = |cluster: &Value| {
                cluster["status"]["restart"]["waitsFor"].as_str().is_some_and(|text| text.contains(words))
            };
            namespace.wait(ETCD_V1ALPHA2, NAME, "hold its restart", says).await
        };

        annotate(json!({PAUSED: "true", RESTARTS: "approval"})).await?;
        edit(5000).await?;
        namespace.wait_refused(ETCD_V1ALPHA2, NAME, "Paused").await?;
        namespace.kubectl(&["delete", "pods", "--all"]).await?;
        namespace
            .wait(ETCD_V1ALPHA2, NAME, "miss its member", |cluster| cluster["status"]["readyMembers"] == 0)
            .await?;
        namespace.settle(std::time::Duration::from_secs(5)).await?;
        ensure!(namespace.list(kind::POD, "").await?.is_empty(), "a paused cluster was mended");

        annotate(json!({PAUSED: null})).await?;
        etcd.writes_during(async {
            let held = waits_for("approval").await?;
            ensure!(finding(&held, "RestartPending")["fix"].to_string().contains("ballast restart"));
            serving(namespace, ETCD_V1ALPHA2, 1).await?;
            ensure!(!has(5000).await?, "the pod did not come back as it was");
            expect_output(namespace, &["restart", "etcd/store"], 0, "Released").await?;
            ensure!(has(5000).await?);

            annotate(json!({RESTARTS: null, WINDOW: "0 0 29 2 * for 1m"})).await?;
            edit(6000).await?;
            waits_for("maintenance window at").await?;
            annotate(json!({WINDOW: "* * * * * for 1h"})).await?;
            eventually("the edit", async || {
                ensure!(has(6000).await?);
                Ok(())
            })
            .await?;
            serving(namespace, ETCD_V1ALPHA2, 1).await?;

            let pods = namespace.incarnations().await?;
            expect_output(namespace, &["restart", "etcd/store"], 0, "Asked for").await?;
            ensure!(namespace.incarnations().await? != pods);
            Ok(())
        })
        .await?;
        expect_rest(namespace).await
    })
    .await
}

#[tokio::test]
async fn v1alpha1_scales_to_zero_and_back_and_its_claims_grow() -> Result<()> {
    let storage = |size| {
        let spec = json!({"storageClassName": BOUNDED_CLASS, "resources": {"requests": {"storage": size}}});
        json!({"volumeClaimTemplate": {"spec": spec}})
    };
    test("scale", async |namespace| {
        prepare(namespace).await?;
        namespace
            .apply(&[cluster(ETCD_V1ALPHA1, json!({"replicas": 1, "storage": storage("400Mi")}))])
            .await?;
        let scale = async |replicas: &str| {
            namespace.kubectl(&["scale", "etcdclusters.etcd.aenix.io/store", "--replicas", replicas]).await
        };
        let etcd = serving(namespace, ETCD_V1ALPHA1, 1).await?;
        let changes = async {
            scale("0").await?;
            namespace.wait_until_no_pods().await?;
            scale("2").await?;
            serving(namespace, ETCD_V1ALPHA1, 2).await?;
            namespace.patch(ETCD_V1ALPHA1, NAME, json!({"spec": {"storage": storage("500Mi")}})).await?;
            for claim in ["data-store-0", "data-store-1"] {
                namespace
                    .wait(kind::CLAIM, claim, "grow", |claim| {
                        claim["status"]["capacity"]["storage"] == "500Mi"
                    })
                    .await?;
            }
            serving(namespace, ETCD_V1ALPHA1, 2).await.map(drop)
        };
        etcd.writes_during(changes).await.map(drop)
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn an_upgrade_takes_one_minor_release_at_a_time_and_no_way_back() -> Result<()> {
    test("upgrade", async |namespace| {
        prepare(namespace).await?;
        for image in images::SOAKED {
            load_image(image).await?;
        }
        namespace.apply(&[cluster(ETCD_V1ALPHA2, json!({"version": "3.6.17"}))]).await?;
        let etcd = serving(namespace, ETCD_V1ALPHA2, 3).await?;
        let steps = [("3.8.0", Some("one minor")), ("3.7.4", None), ("3.6.17", Some("cannot read"))];
        let upgrades = async {
            for (version, refusal) in steps {
                namespace.patch(ETCD_V1ALPHA2, NAME, json!({"spec": {"version": version}})).await?;
                if let Some(words) = refusal {
                    let finding = namespace.wait_refused(ETCD_V1ALPHA2, NAME, "UpgradeRefused").await?;
                    ensure!(finding["cause"].to_string().contains(words), "{finding}");
                } else {
                    serving(namespace, ETCD_V1ALPHA2, 3).await?;
                    let members = namespace.list(kind::ETCD_MEMBER, "").await?;
                    ensure!(
                        members.iter().all(|member| member["status"]["version"] == version),
                        "{members:?}"
                    );
                }
            }
            Ok(())
        };
        etcd.writes_during(upgrades).await.map(drop)
    })
    .await
}
