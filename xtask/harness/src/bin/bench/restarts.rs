//! Three Cassandra nodes that hold data, and the ways in which they start again.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace,
    cassandra::PODS,
    eventually,
    kind::{self, K8SSANDRA_CLUSTER},
    manifests::{self, name},
};
use serde_json::{Value, json};

use crate::{
    cassandra::{await_nodes, cluster},
    median, print_row,
};

const FLOOR: &str = "app=floor";
/// For the JVMs to finish compiling, and for the pods' `minReadySeconds`.
const REST: Duration = Duration::from_secs(6);

pub async fn run(runs: usize) -> Result<()> {
    let (bare, ours) = (Namespace::create("bench-bare").await?, Namespace::create("bench-ours").await?);
    // A node with data keeps its wait for gossip.
    let floor = include_str!("../../../floor/cassandra.yaml").replace("JVM_EXTRA_OPTS", "UNUSED");
    bare.apply(&manifests::parse(&floor)?).await?;
    await_nodes(&bare, FLOOR).await?;
    cluster(&ours).await?;
    let scale =
        async |count: u8| bare.patch(kind::STATEFUL_SET, "floor", json!({"spec": {"replicas": count}})).await;
    let mut times: [Vec<f64>; 8] = Default::default();
    for run in 0..runs {
        let laps = [
            lap(anew(&bare, FLOOR, 1, bare.delete(kind::POD, "floor-0"))).await?,
            lap(async { scale(0).await.and(bare.wait_until_no_pods().await) }).await?,
            lap(anew(&bare, FLOOR, 3, async { scale(3).await.map(drop) })).await?,
            lap(anew(&ours, PODS, 1, kill(&ours, run))).await?,
            lap(anew(&ours, PODS, 1, ours.delete(kind::POD, "demo-dc1-r1-sts-0"))).await?,
            lap(anew(
                &ours,
                PODS,
                3,
                ours.annotate(
                    K8SSANDRA_CLUSTER,
                    "demo",
                    json!({"ballast.dev/restart-requested": run.to_string()}),
                ),
            ))
            .await?,
            lap(async { stop(&ours, true).await.and(ours.wait_until_no_pods().await) }).await?,
            lap(anew(&ours, PODS, 3, stop(&ours, false))).await?,
        ];
        eprintln!("Run {} of {runs}: {laps:.1?}", run + 1);
        times.iter_mut().zip(laps).for_each(|(all, seconds)| all.push(seconds));
    }
    for (row, (case, floor, factor)) in [
        ("kill -9 the JVM", 0, 1.5),
        ("delete a pod", 0, 1.2),
        ("rolling restart of 3", 0, 3.6),
        ("stop", 1, 2.0),
        ("resume", 2, 1.3),
    ]
    .into_iter()
    .enumerate()
    {
        print_row(
            &format!("Cassandra: {case}"),
            &times[floor],
            &times[3 + row],
            factor * median(&times[floor]),
        );
    }
    Ok(())
}

async fn lap(work: impl Future<Output = Result<()>>) -> Result<f64> {
    tokio::time::sleep(REST).await;
    let started = Instant::now();
    Box::pin(work).await?;
    Ok(started.elapsed().as_secs_f64())
}

/// Ends when `count` servers have started since `cause`, and all three listen.
async fn anew(
    namespace: &Namespace,
    labels: &str,
    count: usize,
    cause: impl Future<Output = Result<()>>,
) -> Result<()> {
    let servers = async || {
        let pods = namespace.list(kind::POD, labels).await?;
        let running = pods
            .iter()
            .map(|pod| &pod["status"]["containerStatuses"][0])
            .filter(|it| it["state"]["running"].is_object());
        anyhow::Ok(running.map(|server| server["containerID"].clone()).collect::<Vec<Value>>())
    };
    let before = servers().await?;
    cause.await?;
    eventually("new servers", async || {
        ensure!(servers().await?.iter().filter(|id| !before.contains(id)).count() == count, "some are old");
        Ok(())
    })
    .await?;
    await_nodes(namespace, labels).await.map(drop)
}

async fn kill(namespace: &Namespace, run: usize) -> Result<()> {
    let pods = namespace.list(kind::POD, PODS).await?;
    // The shell may end with its container.
    drop(
        namespace
            .exec(name(&pods[run % pods.len()]), "cassandra", &["sh", "-c", "kill -9 $(pidof java)"])
            .await,
    );
    Ok(())
}

async fn stop(namespace: &Namespace, stopped: bool) -> Result<()> {
    let mut manifest = manifests::example("cassandra.yaml")?;
    manifest[0]["spec"]["cassandra"]["datacenters"][0]["stopped"] = json!(stopped);
    namespace.apply(&manifest).await
}
