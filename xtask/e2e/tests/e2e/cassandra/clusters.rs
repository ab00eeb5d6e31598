//! A K8ssandraCluster through its life.

use anyhow::{Result, ensure};
use ballast_harness::{
    cassandra::Cql,
    eventually, images,
    kind::{self, K8SSANDRA_CLUSTER},
    operator, test_alone,
};
use serde_json::json;

use super::{SECRET, cluster, edit, example, expect_return, expect_service, found, sized};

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
async fn on_4_0_it_grows_rolls_and_shrinks() -> Result<()> {
    let cluster = cluster(images::CASSANDRA_4_0, 1)?;
    test_alone("cassandra-edits", async |namespace| {
        found(namespace, images::CASSANDRA_4_0, K8SSANDRA_CLUSTER, &cluster).await?;
        let cql = expect_service(namespace, SECRET, 1).await?;
        for number in 0..50 {
            cql.put(&number.to_string(), "spread").await?;
        }

        edit(namespace, json!({"datacenters": sized(2)})).await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
        expect_service(namespace, SECRET, 2).await?;
        edit(namespace, json!({"config": {"cassandraYaml": {"concurrent_reads": 12}}})).await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
        let cql = Cql::with_secret(namespace, SECRET).await?;
        let setting =
            cql.query("SELECT value FROM system_views.settings WHERE name = 'concurrent_reads'").await?;
        ensure!(setting == [["12"]], "{setting:?}");
        ensure!(cql.query("SELECT key FROM sample.pairs").await?.len() == 51, "rows were lost");

        edit(namespace, json!({"datacenters": sized(1)})).await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
        let cql = expect_service(namespace, SECRET, 1).await?;
        ensure!(cql.query("SELECT key FROM sample.pairs").await?.len() == 51, "rows were lost");
        eventually("a claim to go", async || {
            ensure!(namespace.list(kind::CLAIM, "").await?.len() == 1, "it remains");
            Ok(())
        })
        .await
    })
    .await
}
