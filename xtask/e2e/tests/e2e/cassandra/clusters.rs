//! A K8ssandraCluster through its life.

use anyhow::{Result, ensure};
use ballast_harness::{cassandra::Cql, images, kind::K8SSANDRA_CLUSTER, manifests, operator, test_alone};
use serde_json::{Value, json};

use super::{expect_return, expect_service, found, version};

const SECRET: &str = "demo-superuser";

fn example(image: &str) -> Result<Value> {
    let mut cluster = manifests::example("cassandra.yaml")?.remove(0);
    cluster["spec"]["cassandra"]["serverVersion"] = json!(version(image));
    Ok(cluster)
}

#[tokio::test]
#[ignore = "soak"]
async fn on_5_0_it_outlives_its_resource_and_the_operator() -> Result<()> {
    let cluster = example(images::CASSANDRA_5_0)?;
    test_alone("cassandra-again", async |namespace| {
        ballast_harness::load_image(images::CASSANDRA_5_0).await?;
        let founding = found(namespace, images::CASSANDRA_5_0, K8SSANDRA_CLUSTER, &cluster);
        operator::crash_during(namespace, 40, 10, Box::pin(founding)).await?;
        expect_service(namespace, SECRET, 3).await?;
        operator::crash_during(
            namespace,
            41,
            4,
            Box::pin(expect_return(namespace, K8SSANDRA_CLUSTER, &cluster, SECRET)),
        )
        .await
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn on_4_0_it_grows_rolls_and_refuses_to_shrink() -> Result<()> {
    let mut cluster = example(images::CASSANDRA_4_0)?;
    let sized = |size: usize| json!([{"metadata": {"name": "dc1"}, "size": size}]);
    let cassandra = &mut cluster["spec"]["cassandra"];
    cassandra["datacenters"] = sized(1);
    cassandra["config"]["jvmOptions"]["cassandra_ring_delay_ms"] = json!(3000);
    test_alone("cassandra-edits", async |namespace| {
        let edit = async |edit: Value| {
            namespace.patch(K8SSANDRA_CLUSTER, "demo", json!({"spec": {"cassandra": edit}})).await
        };
        found(namespace, images::CASSANDRA_4_0, K8SSANDRA_CLUSTER, &cluster).await?;
        let cql = expect_service(namespace, SECRET, 1).await?;
        for number in 0..50 {
            cql.put(&number.to_string(), "spread").await?;
        }

        edit(json!({"datacenters": sized(2)})).await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
        expect_service(namespace, SECRET, 2).await?;
        edit(json!({"config": {"cassandraYaml": {"concurrent_reads": 12}}})).await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
        let cql = Cql::with_secret(namespace, SECRET).await?;
        let setting =
            cql.query("SELECT value FROM system_views.settings WHERE name = 'concurrent_reads'").await?;
        ensure!(setting == [["12"]], "{setting:?}");
        ensure!(cql.query("SELECT key FROM sample.pairs").await?.len() == 51, "rows were lost");

        let pods = namespace.incarnations().await?;
        edit(json!({"datacenters": sized(1)})).await?;
        let refusal = namespace.wait_refused(K8SSANDRA_CLUSTER, "demo", "NotSupported").await?;
        ensure!(refusal["field"] == "spec.cassandra.datacenters[0].size", "{refusal}");
        ensure!(namespace.incarnations().await? == pods, "a pod was stopped");
        Ok(())
    })
    .await
}
