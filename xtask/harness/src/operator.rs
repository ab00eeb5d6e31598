//! The operator's pod.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ballast_sandbox::Sandbox;
use kube::api::DeleteParams;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{Mark, Namespace, condition, eventually, kind, manifests::name};

pub(crate) const SELECTOR: &str = "app.kubernetes.io/name=ballast";
/// A crash comes after at most this many further writes, or after a lull of this length.
const MOST_WRITES: usize = 6;
const LULL: Duration = Duration::from_secs(5);

/// Where the operator under test is installed.
pub fn namespace() -> String {
    std::env::var("BALLAST_NAMESPACE").unwrap_or_else(|_| "ballast-system".into())
}

pub fn user() -> String {
    format!("system:serviceaccount:{}:ballast", namespace())
}

/// Kills the operator with SIGKILL, and waits until another has started.
pub async fn kill() -> Result<()> {
    let home = Namespace { name: namespace(), client: crate::client().await? };
    kill_pod(&home, &running_pod(&home).await?).await?;
    running_pod(&home).await.map(drop)
}

/// Runs `work` while the operator is killed `kills` times, each after a number of writes to `watched` that
/// `seed` decides. The last kill may come after `work` has ended, so check the outcome again.
pub async fn crash_during<T>(
    watched: &Namespace,
    seed: u64,
    kills: usize,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let home = Namespace { name: namespace(), client: watched.client.clone() };
    let (mut pod, mut mark) = (running_pod(&home).await?, Mark::now()?);
    let crashes = async {
        let mut random = StdRng::seed_from_u64(seed);
        for _ in 0..kills {
            let writes = await_writes(watched, mark, random.random_range(1..=MOST_WRITES)).await?;
            kill_pod(&home, &pod).await?;
            eprintln!("killed the operator after {writes} writes");
            mark = Mark::now()?;
            pod = running_pod(&home).await?;
        }
        Ok(())
    };
    Ok(tokio::try_join!(work, crashes)?.0)
}

async fn await_writes(watched: &Namespace, mark: Mark, wanted: usize) -> Result<usize> {
    let (mut seen, mut last_change) = (0, Instant::now());
    while seen < wanted && last_change.elapsed() < LULL {
        sleep(Duration::from_millis(20)).await;
        let count = watched.writes_since(mark)?.len();
        if count > seen {
            (seen, last_change) = (count, Instant::now());
        }
    }
    Ok(seen)
}

async fn running_pod(home: &Namespace) -> Result<Value> {
    eventually("the operator's pod", async || {
        let pods = home.list(kind::POD, SELECTOR).await?;
        ensure!(pods.len() == 1, "there are {} pods", pods.len());
        let pod = &pods[0];
        ensure!(pod["status"]["containerStatuses"][0]["started"] == true, "{}", condition(pod, "Ready"));
        Ok(pod.clone())
    })
    .await
}

async fn kill_pod(home: &Namespace, pod: &Value) -> Result<()> {
    let text = |value: &Value| value.as_str().map(String::from).context("the pod does not run");
    let (node, id) =
        (text(&pod["spec"]["nodeName"])?, text(&pod["status"]["containerStatuses"][0]["containerID"])?);
    tokio::task::spawn_blocking(move || Sandbox::current()?.kill_container(&node, &id)).await??;
    // A new pod is spared the kubelet's growing back-off, and a freed lease the wait for it to run out.
    home.api(kind::POD).delete(name(pod), &DeleteParams::default().grace_period(0)).await?;
    home.patch(kind::LEASE, "ballast", json!({"spec": {"holderIdentity": null}})).await.map(drop)
}
