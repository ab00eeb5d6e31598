//! Three Cassandra 4.1 nodes with heaps of 512 MiB.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace,
    cassandra::{Cql, PODS},
    eventually, manifests,
};
use futures::{FutureExt, future::try_join_all};

use crate::{Contest, knock};

const NODES: usize = 3;

pub const CONTEST: Contest = Contest {
    system: "cassandra",
    floor: |namespace| floor(namespace).boxed_local(),
    entries: &[("Cassandra", |namespace| cluster(namespace).boxed_local())],
    target: |floor| floor * 1.5,
    operations: &[],
};

/// The floor's nodes are unrelated, so a write to one of them stands for all.
async fn floor(namespace: &Namespace) -> Result<()> {
    namespace.apply(&manifests::parse(include_str!("../../../floor/cassandra.yaml"))?).await?;
    let hosts = await_nodes(namespace, "app=floor").await?;
    write(&Cql::connect(&hosts[..1], None).await?).await
}

pub async fn cluster(namespace: &Namespace) -> Result<()> {
    namespace.apply(&manifests::example("cassandra.yaml")?).await?;
    await_nodes(namespace, PODS).await?;
    let cql = Cql::with_secret(namespace, "demo-superuser").await?;
    ensure!(cql.nodes().await? == NODES, "a node is not in the ring");
    write(&cql).await
}

pub async fn await_nodes(namespace: &Namespace, labels: &str) -> Result<Vec<String>> {
    eventually("every node to listen", async || {
        let hosts = namespace.pod_ips(labels).await?;
        ensure!(hosts.len() == NODES, "a pod has no address");
        try_join_all(hosts.iter().map(|host| knock(host, 9042))).await?;
        Ok(hosts)
    })
    .await
}

async fn write(cql: &Cql) -> Result<()> {
    cql.create_table().await?;
    cql.put("key", "value").await
}
