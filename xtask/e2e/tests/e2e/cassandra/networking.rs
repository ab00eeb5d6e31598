//! Rings that are reached at their hosts' addresses.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace, Sandbox,
    cassandra::{Cql, PODS},
    images,
    kind::{self, K8SSANDRA_CLUSTER},
    load_image, run, test_alone,
};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{SECRET, cluster};

/// Every node must be known by its host's address, and a row must get to all of them.
async fn serves_at_hosts(namespace: &Namespace, networking: Value, port: u16) -> Result<()> {
    let mut cluster = cluster(images::CASSANDRA_4_1, 2)?;
    cluster["spec"]["cassandra"]["networking"] = networking;
    load_image(images::CASSANDRA_4_1).await?;
    namespace.apply(std::slice::from_ref(&cluster)).await?;
    namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
    super::topology::change(namespace, json!({"datacenters": super::sized(3)})).await?;

    let pods = namespace.list(kind::POD, PODS).await?;
    let hosts: Vec<_> = pods.iter().filter_map(|pod| pod["status"]["hostIP"].as_str()).collect();
    let (role, password) =
        (namespace.secret(SECRET, "username").await?, namespace.secret(SECRET, "password").await?);
    let cql = Cql::connect(&[format!("{}:{port}", hosts[0])], Some((&role, &password))).await?;
    let peers = cql.query("SELECT peer, rpc_address FROM system.peers").await?;
    ensure!(
        peers.len() == 2 && peers.concat().iter().all(|address| hosts.contains(&address.trim_matches('\''))),
        "{peers:?}"
    );
    cql.create_table().await?;
    cql.fill("sample.pairs", 0..50).await?;
    cql.expect_rows("sample.pairs", 0..50).await
}

#[tokio::test]
#[ignore = "soak"]
async fn a_ring_runs_in_its_hosts_network() -> Result<()> {
    test_alone("cassandra-hosts", async |namespace| {
        serves_at_hosts(namespace, json!({"hostNetwork": true}), 9042).await
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn a_ring_runs_through_node_ports() -> Result<()> {
    let proxy = |node: u8| {
        let sandbox = Sandbox::current()?;
        let mut command = Command::from(sandbox.in_node(node, "kube-proxy")?);
        command.arg("--kubeconfig").arg(sandbox.kubeconfig()).arg(format!("--hostname-override=node-{node}"));
        // Zero leaves the machine's own settings alone.
        let settings = [
            "oom-score-adj",
            "conntrack-max-per-core",
            "conntrack-tcp-timeout-established",
            "conntrack-tcp-timeout-close-wait",
        ];
        command
            .args(settings.map(|flag| format!("--{flag}=0")))
            .stderr(std::process::Stdio::null())
            .kill_on_drop(true);
        anyhow::Ok(command)
    };
    test_alone("cassandra-ports", async |namespace| {
        let mut proxies = (1..=3).map(|node| Ok(proxy(node)?.spawn()?)).collect::<Result<Vec<_>>>()?;
        let ports = json!({"nodePort": {"native": 30_942, "internode": 30_700}});
        let outcome = Box::pin(serves_at_hosts(namespace, ports, 30_942)).await;
        for (node, running) in (1..).zip(&mut proxies) {
            running.kill().await?;
            run(proxy(node)?.arg("--cleanup"), "").await?;
        }
        outcome
    })
    .await
}
