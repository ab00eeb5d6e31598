//! K8ssandraCluster and CassandraDatacenter. A test of several nodes has the machine to itself, since JVMs need every core.

mod clusters;
mod datacenters;
mod metrics;
mod networking;
mod places;
mod repairs;
mod security;
mod seeds;
mod tasks;
mod topology;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use ballast_harness::{
    Namespace,
    cassandra::{Cql, PODS},
    kind::{self, Kind},
    load_image,
    manifests::{self, name},
};
use serde_json::{Value, json};

/// The example's.
const SECRET: &str = "demo-superuser";

pub fn version(image: &str) -> &str {
    image.trim_start_matches("cassandra:")
}

fn example(image: &str) -> Result<Value> {
    let mut cluster = manifests::example("cassandra.yaml")?.remove(0);
    cluster["spec"]["cassandra"]["serverVersion"] = json!(version(image));
    Ok(cluster)
}

/// The example in one rack, with nodes that may share a machine and wait 5 s for gossip where the defaults are 30 and 60.
fn cluster(image: &str, size: usize) -> Result<Value> {
    let mut cluster = example(image)?;
    let cassandra = &mut cluster["spec"]["cassandra"];
    cassandra["datacenters"] = sized(size);
    cassandra["softPodAntiAffinity"] = json!(true);
    let options = &mut cassandra["config"]["jvmOptions"];
    options["cassandra_ring_delay_ms"] = json!(5000);
    options["additionalOptions"] = json!(["-Dcassandra.broadcast_interval_ms=5000"]);
    Ok(cluster)
}

fn sized(size: usize) -> Value {
    json!([{"metadata": {"name": "dc1"}, "size": size}])
}

async fn edit(namespace: &Namespace, settings: Value) -> Result<Value> {
    namespace.patch(kind::K8SSANDRA_CLUSTER, "demo", json!({"spec": {"cassandra": settings}})).await
}

/// Applies the resource and waits until it is ready, trying Cassandra's default login on every pod all the while.
async fn found(namespace: &Namespace, image: &str, kind: Kind, resource: &Value) -> Result<Value> {
    load_image(image).await?;
    namespace.restrict().await?;
    namespace.apply(std::slice::from_ref(resource)).await?;
    let try_default_login = async || {
        let mut refusals = Vec::new();
        for host in namespace.pod_ips(PODS).await? {
            match Cql::connect(std::slice::from_ref(&host), Some(("cassandra", "cassandra"))).await {
                Ok(_) => bail!("cassandra/cassandra logged in to {host}"),
                Err(refusal) => refusals.push(format!("{refusal:#}")),
            }
        }
        Ok(refusals)
    };
    let keep_trying = async {
        loop {
            try_default_login().await?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let ready = tokio::select! {
        ready = namespace.wait_ready(kind, name(resource)) => ready?,
        failure = keep_trying => return failure,
    };
    let refusals = try_default_login().await?;
    ensure!(
        !refusals.is_empty() && refusals.iter().all(|refusal| refusal.contains("cassandra")),
        "{refusals:#?}"
    );
    Ok(ready)
}

/// Logs in with the generated Secret, checks the ring and the system keyspaces, and writes and reads at QUORUM.
async fn expect_service(namespace: &Namespace, secret: &str, nodes: usize) -> Result<Cql> {
    let cql = Cql::with_secret(namespace, secret).await?;
    ensure!(cql.nodes().await? == nodes, "the ring has {} nodes", cql.nodes().await?);
    let factor = nodes.min(3).to_string();
    for keyspace in ["system_auth", "system_distributed", "system_traces"] {
        let factors = cql.replication(keyspace).await?;
        ensure!(factors["dc1"] == factor, "{keyspace} has {factors}");
    }
    cql.create_table().await?;
    cql.put("key", "kept").await?;
    ensure!(cql.get("key").await? == "kept");
    Ok(cql)
}

async fn first_pod(namespace: &Namespace) -> Result<Value> {
    Ok(namespace.list(kind::POD, PODS).await?.remove(0))
}

/// The options of the JVM that runs in the first pod.
async fn jvm_flags(namespace: &Namespace) -> Result<Vec<String>> {
    let script = "cat /proc/$(pidof java)/cmdline";
    let line = namespace.exec(name(&first_pod(namespace).await?), "cassandra", &["sh", "-c", script]).await?;
    Ok(line.split('\0').map(String::from).collect())
}

/// Deletes the resource, applies it again, and expects the same nodes, login and data.
async fn expect_return(namespace: &Namespace, kind: Kind, resource: &Value, secret: &str) -> Result<()> {
    let identity = async || {
        let cql = Cql::with_secret(namespace, secret).await?;
        let datacenter = namespace.get(kind::CASSANDRA_DATACENTER, "dc1").await?;
        let nodes = datacenter["status"]["nodeStatuses"].as_object().into_iter().flatten();
        let ids: Vec<_> = nodes.map(|(_, node)| node["hostID"].clone()).collect();
        anyhow::Ok((ids, namespace.secret(secret, "password").await?, cql.get("key").await?))
    };
    let before = identity().await?;
    namespace.delete(kind, name(resource)).await?;
    namespace.wait_until_no_pods().await?;
    namespace.apply(std::slice::from_ref(resource)).await?;
    namespace.wait_ready(kind, name(resource)).await?;
    ensure!(identity().await? == before, "it came back as another cluster");
    Ok(())
}
