//! One ring over several namespaces, and over two Kubernetes clusters.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace, Neighbour,
    cassandra::{Cql, Options, PODS},
    eventually, images,
    kind::{self, CASSANDRA_DATACENTER, CLUSTER_TASK, K8SSANDRA_CLUSTER},
    manifests, test_alone,
};
use serde_json::{Value, json};

use super::{
    SECRET, cluster, edit, found, sized,
    topology::{ROWS, change, expect_follow_up, unnoticed},
};
use crate::{PROGRAM, expect_rest};

async fn client(namespace: &Namespace, datacenter: &str) -> Result<Cql> {
    Cql::with_options(namespace, SECRET, &Options { datacenter: Some(datacenter), ..Options::default() })
        .await
}

fn only_dc1(verb: &str, replicas: usize) -> String {
    format!(
        "{verb} KEYSPACE sample WITH replication = {{'class': 'NetworkTopologyStrategy', 'dc1': {replicas}}}"
    )
}

async fn filled(namespace: &Namespace, image: &str, cluster: &Value, replicas: usize) -> Result<Cql> {
    found(namespace, image, K8SSANDRA_CLUSTER, cluster).await?;
    let cql = client(namespace, "dc1").await?;
    cql.query(&only_dc1("CREATE", replicas)).await?;
    for table in ["old", "pairs"] {
        cql.query(&format!("CREATE TABLE sample.{table} (key text PRIMARY KEY, value text)")).await?;
    }
    cql.fill("sample.old", 0..ROWS).await?;
    Ok(cql)
}

async fn add(namespace: &Namespace, datacenters: &Value, replicas: usize) -> Result<()> {
    let replication = json!({"dc2": {"sample": replicas}}).to_string();
    namespace
        .annotate(K8SSANDRA_CLUSTER, "demo", json!({"k8ssandra.io/dc-replication": replication}))
        .await?;
    change(namespace, json!({"datacenters": datacenters})).await
}

async fn expect_logins_in(cql: &Cql, factors: Value) -> Result<()> {
    eventually("system_auth to follow the ring", async || {
        let present = cql.replication("system_auth").await?;
        ensure!(present == factors, "it has {present}");
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn on_4_1_a_datacenter_in_another_kubernetes_comes_is_cut_off_and_goes() -> Result<()> {
    let mut cluster = cluster(images::CASSANDRA_4_1, 3)?;
    let encrypted = json!({"internode_encryption": "dc", "require_client_auth": true});
    cluster["spec"]["cassandra"]["config"]["cassandraYaml"] = json!({"server_encryption_options": encrypted});
    test_alone("cassandra-contexts", async |namespace| {
        let mut west = Neighbour::start(PROGRAM, namespace, 1).await?;
        west.run_operator(PROGRAM, &["--image", &west.load(images::CASSANDRA_4_1).await?])?;
        namespace.apply(&west.client_config()).await?;
        let (cql, there) = (filled(namespace, images::CASSANDRA_4_1, &cluster, 3).await?, &west.namespace);

        let both = json!([sized(3)[0], {"metadata": {"name": "dc2"}, "k8sContext": Neighbour::CONTEXT, "size": 2}]);
        unnoticed(&cql, "adding a datacenter", add(namespace, &both, 2)).await?;
        client(there, "dc2").await?.expect_rows("sample.old", 0..ROWS).await?;
        expect_logins_in(&cql, json!({"dc1": "3", "dc2": "2"})).await?;
        expect_follow_up(there, "repair").await?;
        let spec = json!({"cluster": {"name": "demo"}, "template": {"jobs": [{"name": "flush", "command": "flush"}]}});
        namespace.apply(&[manifests::object(CLUSTER_TASK, "flush", json!({"spec": spec}))]).await?;
        ensure!(namespace.wait_succeeded(CLUSTER_TASK, "flush").await?["status"]["succeeded"] == 5);
        expect_rest(namespace).await?;

        let (ours, theirs) = (namespace.incarnations().await?, there.incarnations().await?);
        west.set_reachable(false).await?;
        let cut_off = unnoticed(&cql, "an edit with the other cluster cut off", async {
            namespace.wait_refused(K8SSANDRA_CLUSTER, "demo", "ContextUnreachable").await?;
            edit(namespace, json!({"config": {"cassandraYaml": {"concurrent_reads": 12}}})).await?;
            eventually("this cluster's pods to restart", async || {
                ensure!(namespace.incarnations().await?.iter().all(|pod| !ours.contains(pod)), "some have not");
                Ok(())
            })
            .await
        });
        let outcome = Box::pin(cut_off).await;
        ensure!(there.incarnations().await? == theirs, "the edit got through");
        west.set_reachable(true).await.and(outcome)?;
        unnoticed(&cql, "the edit's turn there", async { namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await.map(drop) }).await?;
        ensure!(there.incarnations().await?.iter().all(|pod| !theirs.contains(pod)), "the edit never got there");

        edit(namespace, json!({"datacenters": sized(3)})).await?;
        namespace.wait_refused(K8SSANDRA_CLUSTER, "demo", "StillNeeded").await?;
        let cql = client(namespace, "dc1").await?;
        cql.query(&only_dc1("ALTER", 3)).await?;
        unnoticed(&cql, "removing it", async { namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await.map(drop) }).await?;
        expect_logins_in(&cql, json!({"dc1": "3"})).await?;
        ensure!(cql.nodes().await? == 3 && there.list(kind::CLAIM, "").await?.is_empty(), "something of it remains");
        expect_rest(namespace).await
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn on_5_0_datacenters_join_from_other_namespaces() -> Result<()> {
    let mut cluster = cluster(images::CASSANDRA_5_0, 1)?;
    cluster["spec"]["externalDatacenters"] = json!(["guest"]);
    test_alone("cassandra-namespaces", async |namespace| {
        let away = Namespace::create(&format!("{}-away", namespace.name)).await?;
        let apart = Namespace::create(&format!("{}-apart", namespace.name)).await?;
        let outcome = Box::pin(join_and_leave(&cluster, [namespace, &away, &apart])).await;
        for other in [away, apart] {
            if outcome.is_err() {
                eprintln!("{}", other.report().await);
            }
            other.delete_itself().await?;
        }
        outcome
    })
    .await
}

async fn join_and_leave(cluster: &Value, [home, away, apart]: [&Namespace; 3]) -> Result<()> {
    let cql = filled(home, images::CASSANDRA_5_0, cluster, 1).await?;
    away.annotate(kind::NAMESPACE, &away.name, json!({"ballast.dev/allow-from": home.name})).await?;
    let both = json!([sized(1)[0], {"metadata": {"name": "dc2", "namespace": away.name}, "size": 1}]);
    unnoticed(&cql, "adding a datacenter", add(home, &both, 1)).await?;
    client(away, "dc2").await?.expect_rows("sample.old", 0..ROWS).await?;
    expect_follow_up(away, "repair").await?;

    // With both stopped, each comes back at an address that the other has never seen.
    for stopped in [true, false] {
        let mut both = both.clone();
        (both[0]["stopped"], both[1]["stopped"]) = (json!(stopped), json!(stopped));
        edit(home, json!({"datacenters": both})).await?;
        if stopped {
            home.wait_until_no_pods().await.and(away.wait_until_no_pods().await)?;
        }
    }
    home.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
    let everywhere = async || Cql::with_secret(home, SECRET).await?.expect_rows("sample.old", 0..ROWS).await;
    eventually("the two to find each other", everywhere).await?;

    let mut spec = home.get(CASSANDRA_DATACENTER, "dc1").await?["spec"].take();
    (spec["additionalSeeds"], spec["superuserSecretName"]) =
        (json!([format!("demo-seed-service.{}.svc", home.name)]), json!(""));
    let metadata = json!({"annotations": {"cassandra.datastax.com/decommission-on-delete": "true"}});
    apart
        .apply(&[manifests::object(
            CASSANDRA_DATACENTER,
            "guest",
            json!({"metadata": metadata, "spec": spec}),
        )])
        .await?;
    apart.wait_ready(CASSANDRA_DATACENTER, "guest").await?;
    client(apart, "guest").await?;
    let cql = client(home, "dc1").await?;
    expect_logins_in(&cql, json!({"dc1": "1", "dc2": "1", "guest": "1"})).await?;
    unnoticed(&cql, "deleting a guest", apart.delete(CASSANDRA_DATACENTER, "guest")).await?;
    expect_logins_in(&cql, json!({"dc1": "1", "dc2": "1"})).await?;
    ensure!(cql.nodes().await? == 2 && apart.list(kind::POD, PODS).await?.is_empty(), "the guest remains");
    Ok(())
}
