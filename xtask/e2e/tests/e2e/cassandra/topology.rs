//! Nodes that join, leave, are replaced and take other releases, while a driver writes at QUORUM.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use ballast_harness::{
    BOUNDED_CLASS, Namespace, Sandbox, Writer,
    cassandra::{Cql, PODS},
    condition, eventually, images,
    kind::{self, CASSANDRA_DATACENTER, CASSANDRA_TASK, K8SSANDRA_CLUSTER},
    kubectl, load_image,
    manifests::name,
    operator, run, test_alone,
};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{SECRET, cluster, edit, expect_service, found, sized, tasks, version};

pub const ROWS: usize = 2000;

pub async fn filled(namespace: &Namespace, image: &str, cluster: &Value) -> Result<Cql> {
    found(namespace, image, K8SSANDRA_CLUSTER, cluster).await?;
    let cql = expect_service(namespace, SECRET, 3).await?;
    cql.query("CREATE TABLE sample.old (key text PRIMARY KEY, value text)").await?;
    cql.fill("sample.old", 0..ROWS).await?;
    Ok(cql)
}

/// No write may fail or be lost meanwhile.
pub async fn unnoticed(cql: &Cql, what: &str, work: impl Future<Output = Result<()>>) -> Result<()> {
    let began = std::time::Instant::now();
    let refused = cql.writes_during(Box::pin(work)).await?;
    ballast_corpus::say(&format!("{what} took {:.0?}", began.elapsed()));
    ensure!(refused == 0, "{refused} writes failed during {what}");
    cql.expect_rows("sample.old", 0..ROWS).await
}

pub async fn change(namespace: &Namespace, settings: Value) -> Result<()> {
    edit(namespace, settings).await?;
    namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await.map(drop)
}

/// Waits for the task that the datacenter creates by itself.
pub async fn expect_follow_up(namespace: &Namespace, command: &str) -> Result<()> {
    let name = eventually(command, async || {
        let tasks = namespace.list(CASSANDRA_TASK, "").await?;
        let mut names = tasks.iter().map(name);
        names
            .find(|name| name.contains(command))
            .map(String::from)
            .ok_or(anyhow::anyhow!("there is no such task"))
    })
    .await?;
    namespace.wait_succeeded(CASSANDRA_TASK, &name).await?;
    namespace.delete(CASSANDRA_TASK, &name).await
}

async fn host_id(namespace: &Namespace, pod: &str) -> Result<Value> {
    Ok(namespace.get(CASSANDRA_DATACENTER, "dc1").await?["status"]["nodeStatuses"][pod]["hostID"].take())
}

#[tokio::test]
#[ignore = "soak"]
async fn on_5_0_a_rack_is_exchanged_while_the_operator_crashes() -> Result<()> {
    let mut cluster = cluster(images::CASSANDRA_5_0, 3)?;
    let racks = |size: usize, names: &[&str]| {
        let mut datacenters = sized(size);
        datacenters[0]["racks"] = names.iter().map(|name| json!({"name": name})).collect();
        datacenters
    };
    cluster["spec"]["cassandra"]["datacenters"] = racks(3, &["r1", "r2", "r3"]);
    test_alone("cassandra-racks", async |namespace| {
        let cql = filled(namespace, images::CASSANDRA_5_0, &cluster).await?;
        edit(namespace, json!({"datacenters": racks(2, &["r1", "r2"])})).await?;
        namespace.wait_refused(K8SSANDRA_CLUSTER, "demo", "TooFewNodes").await?;

        let exchange = change(namespace, json!({"datacenters": racks(3, &["r1", "r2", "r4"])}));
        unnoticed(&cql, "a new rack for an old one", operator::crash_during(namespace, 71, 8, exchange))
            .await?;
        expect_follow_up(namespace, "cleanup").await?;
        let claims = namespace.list(kind::CLAIM, "").await?;
        ensure!(claims.len() == 3 && !json!(claims).to_string().contains("r3-sts"), "a claim remains");
        ensure!(namespace.list(kind::STATEFUL_SET, "").await?.len() == 3, "a StatefulSet remains");
        expect_service(namespace, SECRET, 3).await?.expect_rows("sample.old", 0..ROWS).await?;
        crate::expect_rest(namespace).await
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn on_4_1_nodes_are_held_replaced_and_restarted() -> Result<()> {
    const POD: &str = "demo-dc1-default-sts-1";
    let claim = |size| json!({"storageConfig": {"cassandraDataVolumeClaimSpec": {"storageClassName": BOUNDED_CLASS, "resources": {"requests": {"storage": size}}}}});
    let mut cluster = cluster(images::CASSANDRA_4_1, 3)?;
    ballast_control::merge::overlay(&mut cluster["spec"]["cassandra"], &claim("1Gi"));
    test_alone("cassandra-nodes", async |namespace| {
        let cql = filled(namespace, images::CASSANDRA_4_1, &cluster).await?;
        let pods = namespace.incarnations().await?;
        let hold = async {
            namespace.annotate(K8SSANDRA_CLUSTER, "demo", json!({"ballast.dev/hold": POD})).await?;
            namespace
                .wait(K8SSANDRA_CLUSTER, "demo", "hold", |live| condition(live, "Ready")["reason"] == "Held")
                .await?;
            ensure!(
                namespace.exec(POD, "cassandra", &["sh", "-c", "pidof java || echo none"]).await?.trim()
                    == "none"
            );
            namespace.annotate(K8SSANDRA_CLUSTER, "demo", json!({"ballast.dev/hold": null})).await?;
            change(namespace, claim("2Gi")).await
        };
        unnoticed(&cql, "a hold and larger claims", hold).await?;
        ensure!(namespace.incarnations().await? == pods, "a pod was restarted");
        for claim in namespace.list(kind::CLAIM, "").await? {
            let has_grown = |claim: &Value| claim["status"]["capacity"]["storage"] == "2Gi";
            namespace.wait(kind::CLAIM, name(&claim), "grow", has_grown).await?;
        }

        let old = host_id(namespace, POD).await?;
        unnoticed(&cql, "replacenode", tasks::run(namespace, "replacenode", json!({"pod_name": POD})))
            .await?;
        expect_follow_up(namespace, "repair").await?;
        let second = host_id(namespace, POD).await?;
        ensure!(second != old, "it is the same node");

        let lose_volume = async {
            let claim = format!("persistentvolumeclaim/server-data-{POD}");
            namespace.kubectl(&["delete", "--wait=false", &claim, &format!("pod/{POD}")]).await?;
            expect_follow_up(namespace, "repair").await
        };
        unnoticed(&cql, "a lost volume", lose_volume).await?;
        ensure!(host_id(namespace, POD).await? != second, "it is the same node");

        let pods = namespace.incarnations().await?;
        // The shell may end with its container.
        drop(namespace.exec(POD, "cassandra", &["sh", "-c", "kill -9 $(pidof java)"]).await);
        eventually("the killed node to serve again", async || {
            ensure!(namespace.incarnations().await? != pods, "it was not started again");
            namespace.exec(POD, "cassandra", &["sh", "-c", "nodetool statusbinary | grep -x running"]).await
        })
        .await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;

        let pods = namespace.incarnations().await?;
        unnoticed(&cql, "a rolling restart", tasks::run(namespace, "restart", json!({}))).await?;
        ensure!(namespace.incarnations().await?.iter().all(|pod| !pods.contains(pod)), "a pod was left out");
        expect_service(namespace, SECRET, 3).await.map(drop)
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn an_upgrade_from_3_11_to_5_0_keeps_the_tokens_and_skips_nothing() -> Result<()> {
    let mut cluster = cluster(images::CASSANDRA_3_11, 3)?;
    let encrypted = json!({"server_encryption_options": {"internode_encryption": "all"}});
    cluster["spec"]["cassandra"]["config"]["cassandraYaml"] = encrypted;
    test_alone("cassandra-upgrade", async |namespace| {
        let cql = filled(namespace, images::CASSANDRA_3_11, &cluster).await?;
        let ring = async || {
            let nodes = namespace.list(kind::POD, PODS).await?;
            let tokens = "nodetool info -T | grep -E '^(ID|Token)'";
            let ask = async |pod| namespace.exec(name(pod), "cassandra", &["sh", "-c", tokens]).await;
            futures::future::try_join_all(nodes.iter().map(ask)).await
        };
        let release = |image| json!({"serverVersion": version(image)});
        let before = ring().await?;
        for (refused, next) in
            [(images::CASSANDRA_5_0, images::CASSANDRA_4_1), (images::CASSANDRA_4_0, images::CASSANDRA_5_0)]
        {
            edit(namespace, release(refused)).await?;
            namespace.wait_refused(K8SSANDRA_CLUSTER, "demo", "UpgradeRefused").await?;
            load_image(next).await?;
            unnoticed(&cql, next, change(namespace, release(next))).await?;
            let tag = format!("before-{}", version(next)[..3].replace('.', "-"));
            for pod in namespace.list(kind::POD, PODS).await? {
                let list = ["sh", "-c", "ls /var/lib/cassandra/data/sample/old-*/snapshots"];
                let snapshots = namespace.exec(name(&pod), "cassandra", &list).await?;
                ensure!(
                    snapshots.contains(&tag)
                        && pod["spec"]["containers"][0]["image"].to_string().contains(next)
                );
            }
            tasks::run(namespace, "upgradesstables", json!({"keyspace_name": "sample"})).await?;
        }
        ensure!(ring().await? == before, "the tokens have changed");
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn on_4_0_two_lost_volumes_are_refilled_and_a_taken_address_is_given_up() -> Result<()> {
    const LOST: [&str; 2] = ["demo-dc1-default-sts-1", "demo-dc1-default-sts-2"];
    let mut cluster = cluster(images::CASSANDRA_4_0, 3)?;
    let rack = json!({"name": "default", "nodeAffinityLabels": {"kubernetes.io/hostname": "node-1"}});
    cluster["spec"]["cassandra"]["datacenters"][0]["racks"] = json!([rack]);
    test_alone("cassandra-losses", async |namespace| {
        let cql = filled(namespace, images::CASSANDRA_4_0, &cluster).await?;
        tasks::run(namespace, "repair", json!({})).await?;
        let (pods, claims) = (LOST.map(|pod| format!("pod/{pod}")), LOST.map(|pod| format!("pvc/server-data-{pod}")));
        let old = [host_id(namespace, LOST[0]).await?, host_id(namespace, LOST[1]).await?];
        namespace.kubectl(&["delete", "--wait=false", &claims[0], &claims[1], &pods[0], &pods[1]]).await?;
        for (pod, old) in LOST.iter().zip(old) {
            let is_new = |live: &Value| live["status"]["nodeStatuses"][pod]["hostID"] != old;
            namespace.wait(CASSANDRA_DATACENTER, "dc1", "replace it", is_new).await?;
        }
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
        drop(cql);
        expect_service(namespace, SECRET, 3).await?.expect_rows("sample.old", 0..ROWS).await?;

        // The first of the two is given the second's address, while that one cannot be scheduled.
        let taken: Ipv4Addr = namespace.pod_ips(PODS).await?[2].parse()?;
        kubectl(&["cordon", "node-1"]).await?;
        let misplaced = async {
            namespace.kubectl(&["delete", &pods[0], &pods[1]]).await?;
            let last = format!("printf {} > /var/lib/cni/networks/pods/last_reserved_ip.0", Ipv4Addr::from_bits(taken.to_bits() - 1));
            run(Command::from(Sandbox::current()?.in_node(1, "sh")?).args(["-c", &last]), "").await?;
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": LOST[0]}, "target": {"name": "node-1"}});
            namespace.wait(kind::POD, LOST[0], "exist", |_| true).await?;
            run(Command::new("kubectl").args(["create", "--namespace", &namespace.name, "--filename=-"]), &binding.to_string()).await?;
            let has_it = |pod: &Value| pod["status"]["podIP"] == taken.to_string();
            let uid = namespace.wait(kind::POD, LOST[0], "have that address", has_it).await?["metadata"]["uid"].take();
            namespace.wait(kind::POD, LOST[0], "be made anew", |pod| pod["metadata"]["uid"] != uid).await
        };
        let outcome = Box::pin(misplaced).await;
        kubectl(&["uncordon", "node-1"]).await.and(outcome)?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
        expect_service(namespace, SECRET, 3).await?.expect_rows("sample.old", 0..ROWS).await
    })
    .await
}
