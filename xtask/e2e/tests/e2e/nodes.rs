//! Nodes that are drained or die, and restarts across the fleet.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    Namespace, NodeAction, Sandbox, Writer,
    cassandra::{Cql, PODS},
    eventually, images,
    kind::{self, ETCD_V1ALPHA1, ETCD_V1ALPHA2, K8SSANDRA_CLUSTER, TENANT},
    kubectl, load_image,
    manifests::{self, name},
    operator, test_alone, within,
};
use serde_json::{Value, json};

use crate::{etcd, expect_output, minio};

const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];

async fn power(node: &str, action: NodeAction) -> Result<()> {
    let number = node.trim_start_matches("node-").parse()?;
    tokio::task::spawn_blocking(move || Sandbox::current()?.node(action, number)).await?
}

/// The three databases, with a member on each node, and a client of each.
async fn start_all(
    namespace: &Namespace,
    cassandra: &Value,
) -> Result<(ballast_harness::etcd::Etcdctl, ballast_harness::minio::Mc, Cql)> {
    load_image(images::CASSANDRA_4_1).await?;
    etcd::prepare(namespace).await?;
    namespace.apply(&[etcd::cluster(ETCD_V1ALPHA2, json!({}))]).await?;
    minio::start(namespace, (3, 1), json!({})).await?;
    namespace.apply(std::slice::from_ref(cassandra)).await?;
    namespace.wait_ready(K8SSANDRA_CLUSTER, name(cassandra)).await?;
    let cql = Cql::with_secret(namespace, &format!("{}-superuser", name(cassandra))).await?;
    cql.create_table().await?;
    Ok((etcd::serving(namespace, ETCD_V1ALPHA2, 3).await?, minio::root(namespace).await?, cql))
}

#[tokio::test]
#[ignore = "soak"]
async fn draining_every_node_in_turn_costs_no_quorum_and_ends() -> Result<()> {
    let cassandra = manifests::example("cassandra.yaml")?.remove(0);
    let mut single = manifests::find(&mut minio::example((1, 1), &json!({}))?, TENANT)?.clone();
    let mut in_memory = etcd::cluster(ETCD_V1ALPHA1, json!({"storage": {"emptyDir": {}}}));
    let mut alone = etcd::cluster(ETCD_V1ALPHA2, json!({"replicas": 1}));
    for (resource, name) in [(&mut single, "single"), (&mut in_memory, "memory"), (&mut alone, "alone")] {
        resource["metadata"]["name"] = json!(name);
    }
    test_alone("drain", async |namespace| {
        let (etcd, mc, cql) = start_all(namespace, &cassandra).await?;
        namespace.apply(&[single, in_memory, alone]).await?;
        let all = [
            (TENANT, "single"),
            (ETCD_V1ALPHA1, "memory"),
            (ETCD_V1ALPHA2, "alone"),
            (TENANT, "store"),
            (K8SSANDRA_CLUSTER, name(&cassandra)),
        ];
        let all_ready = async || {
            for (kind, name) in all {
                namespace.wait_ready(kind, name).await?;
            }
            anyhow::Ok(())
        };
        all_ready().await?;
        let memory = ballast_harness::etcd::Etcdctl::through(namespace, "memory").await?;
        let drains = async {
            for node in NODES {
                let drained = kubectl(&["drain", node, "--delete-emptydir-data", "--timeout=5m"]).await;
                kubectl(&["uncordon", node]).await.and(drained)?;
            }
            all_ready().await
        };
        let (done, finished) = tokio::sync::watch::channel(false);
        let until_done = async || finished.clone().wait_for(|done| *done).await.map(drop).context("no drain");
        let (a, b, c, d, ()) = tokio::try_join!(
            etcd.writes_during(until_done()),
            memory.writes_during(until_done()),
            mc.writes_during(until_done()),
            cql.writes_during(until_done()),
            async { drains.await.map(|()| _ = done.send_replace(true)) },
        )?;
        // A write that is under way when its member stops fails; a lost quorum would fail many.
        ensure!([a, b, c, d].iter().all(|refused| *refused <= 6), "so many were refused: {:?}", [a, b, c, d]);
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn members_on_a_node_that_is_gone_are_replaced() -> Result<()> {
    let mut cassandra = manifests::example("cassandra.yaml")?.remove(0);
    cassandra["spec"]["cassandra"]["datacenters"] = json!([{"metadata": {"name": "dc1"}, "size": 3}]);
    cassandra["spec"]["cassandra"]["softPodAntiAffinity"] = json!(true);
    test_alone("stranded", async |namespace| {
        let (etcd, mc, cql) = start_all(namespace, &cassandra).await?;
        namespace.annotate(ETCD_V1ALPHA2, etcd::NAME, json!({"ballast.dev/replace-after": "5s"})).await?;
        let operators = kubectl(&[
            "get",
            "pods",
            "--namespace",
            &operator::namespace(),
            "--output=jsonpath={..nodeName}",
        ])
        .await?;
        let mut victims = None;
        for node in NODES.into_iter().filter(|node| !operators.contains(node)) {
            let only = async |labels| {
                let mut pods = namespace.list(kind::POD, labels).await?;
                pods.retain(|pod| pod["spec"]["nodeName"] == node);
                anyhow::Ok(pods.pop().filter(|_| pods.is_empty()).map(|pod| name(&pod).to_owned()))
            };
            victims = victims
                .or(only("v1.min.io/tenant=store").await?.zip(only(PODS).await?).map(|pods| (node, pods)));
        }
        let (node, (server, cassandra_pod)) = victims.context("no node has one member of each")?;
        let replacements = async {
            power(node, NodeAction::Kill).await?;
            namespace.wait_refused(TENANT, minio::NAME, "NodeLost").await?;
            expect_output(namespace, &["replace", "tenant/store", &server, "--yes"], 0, "serves").await?;
            let target = format!("k8c/{}", name(&cassandra));
            expect_output(namespace, &["replace", &target, &cassandra_pod, "--yes"], 0, "serves").await?;
            etcd::serving(namespace, ETCD_V1ALPHA2, 3).await?;
            mc.expect_drives(3).await
        };
        let work = Box::pin(cql.writes_during(Box::pin(replacements)));
        let work = Box::pin(mc.writes_during(async { work.await.map(drop) }));
        let work = etcd.writes_during(async { work.await.map(drop) });
        let outcome = tokio::time::timeout(Duration::from_mins(10), work).await;
        let pods = namespace.list(kind::POD, "").await?;
        power(node, NodeAction::Start).await?;
        outcome??;
        ensure!(pods.iter().all(|pod| pod["spec"]["nodeName"] != node) && cql.nodes().await? == 3);
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn with_a_limit_of_one_a_restart_that_is_stuck_holds_the_others() -> Result<()> {
    let limit = async |count: u8| {
        let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/args/7", "value": format!("--max-restarts={count}")}]);
        let home = operator::namespace();
        kubectl(&[
            "patch",
            "deployment/ballast",
            "--namespace",
            &home,
            "--type=json",
            "--patch",
            &patch.to_string(),
        ])
        .await?;
        kubectl(&["rollout", "status", "deployment/ballast", "--namespace", &home]).await
    };
    test_alone("fleet", async |namespace| {
        etcd::prepare(namespace).await?;
        limit(1).await?;
        let edit =
            async |name: &str, spec: Value| namespace.patch(ETCD_V1ALPHA2, name, json!({"spec": spec})).await;
        let phase = async |name: &str, phase: &str| {
            namespace
                .wait(ETCD_V1ALPHA2, name, phase, |cluster| cluster["status"]["restart"]["phase"] == phase)
                .await
        };
        let outcome = async {
            for name in ["first", "second"] {
                let mut cluster = etcd::cluster(ETCD_V1ALPHA2, json!({"replicas": 1}));
                cluster["metadata"]["name"] = json!(name);
                namespace.apply(&[cluster]).await?;
                namespace.wait_ready(ETCD_V1ALPHA2, name).await?;
            }
            edit("first", json!({"resources": {"requests": {"cpu": "1000"}}})).await?;
            namespace.wait_refused(ETCD_V1ALPHA2, "first", "Unschedulable").await?;
            edit("second", json!({"options": {"snapshotCount": 5000}})).await?;
            ensure!(
                phase("second", "Waiting").await?["status"]["restart"]["waitsFor"]
                    .to_string()
                    .contains("its turn")
            );
            operator::kill().await?;
            ensure!(
                within(Duration::from_secs(10), "it", async || phase("second", "Running").await)
                    .await
                    .is_err(),
                "a new operator forgot the first"
            );

            edit("first", json!({"resources": null})).await?;
            eventually("the second's turn", async || {
                ensure!(
                    json!(namespace.list(kind::POD, "").await?).to_string().contains("--snapshot-count=5000")
                );
                Ok(())
            })
            .await
        };
        let outcome = outcome.await;
        limit(0).await.and(outcome)
    })
    .await
}
