//! The command line and the webhook, each against what kubectl takes for a like task.

use std::{
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Result, ensure};
use ballast_harness::{Namespace, eventually, kind, kubectl, manifests};
use ballast_sandbox::files::checkout;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::median;

const RUNS: usize = 15;
const FEW_RUNS: usize = 3;
const CLUSTERS: usize = 1000;

pub async fn run(ballast: &Path) -> Result<()> {
    let (ballast, examples) = (ballast.display().to_string(), checkout().join("examples"));
    let example = |system: &str| format!("{}/{system}.yaml", examples.display());
    println!(
        "| Call | Baseline | Baseline, ms | Ballast, ms | Target, ms | Met |\n|---|---|---|---|---|---|"
    );
    let start = ["kubectl", "version", "--client"];
    for (command, system) in ["check", "render"]
        .into_iter()
        .flat_map(|command| ["cassandra", "minio", "etcd"].map(|system| (command, system)))
    {
        let title = format!("`{command} examples/{system}.yaml` | `kubectl version --client`");
        compare(&title, &start, &[&ballast, command, &example(system)], 0.5, RUNS)?;
    }

    let (without, with) = (Namespace::create("unhooked").await?, Namespace::create("hooked").await?);
    with.use_webhook().await?;
    let folder = tempfile::tempdir()?;
    let faulty = folder.path().join("faulty.json").display().to_string();
    std::fs::write(
        &faulty,
        manifests::object(kind::ETCD_V1ALPHA1, "a", json!({"spec": {"options": {"name": "a"}}})).to_string(),
    )?;
    eventually("the webhook", async || {
        ensure!(kubectl(&["create", "--dry-run=server", "-n", &with.name, "-f", &faulty]).await.is_err());
        Ok(())
    })
    .await?;
    for system in ["cassandra", "minio", "etcd"] {
        let file = example(system);
        let [without, with] = [&without, &with]
            .map(|namespace| ["kubectl", "apply", "--dry-run=server", "-n", &namespace.name, "-f", &file]);
        compare(
            &format!("Applying `examples/{system}.yaml` with the webhook | Without it"),
            &without,
            &with,
            1.25,
            RUNS,
        )?;
    }

    if let Some(corpus) = ballast_corpus::shared("corpus").map(|path| path.display().to_string()) {
        let dry_run = ["kubectl", "apply", "--dry-run=server", "--recursive", "-f", &corpus];
        compare(
            "`check` on the corpus | `kubectl apply --dry-run=server`",
            &dry_run,
            &[&ballast, "check", &corpus],
            0.1,
            FEW_RUNS,
        )?;
    }

    fill(&without).await?;
    let kinds = kind::DATABASES.map(|kind| format!("{}.{}", kind.plural, kind.group())).join(",");
    let title = format!("`status -A` at {CLUSTERS} clusters | `kubectl get -A -o json`");
    compare(&title, &["kubectl", "get", "-A", "-o", "json", &kinds], &[&ballast, "status", "-A"], 0.5, RUNS)
}

/// Makes clusters that the operator refuses, so that each has a status and none needs a pod.
async fn fill(namespace: &Namespace) -> Result<()> {
    let cluster = |index| {
        manifests::object(
            kind::ETCD_V1ALPHA1,
            &format!("c{index}"),
            json!({"spec": {"options": {"name": "a"}}}),
        )
    };
    let apply = async |index| namespace.apply(&[cluster(index)]).await;
    stream::iter(0..CLUSTERS).map(apply).buffer_unordered(8).try_collect::<()>().await?;
    eventually("every status", async || {
        let clusters = namespace.list(kind::ETCD_V1ALPHA1, "").await?;
        ensure!(clusters.iter().all(|cluster| cluster["status"].is_object()));
        Ok(())
    })
    .await
}

/// The two take turns. `share` is the target, as a part of the baseline.
fn compare(title: &str, baseline: &[&str], ours: &[&str], share: f64, runs: usize) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..runs {
        for (line, times) in [baseline, ours].iter().zip(&mut times) {
            let started = Instant::now();
            let status = Command::new(line[0])
                .args(&line[1..])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()?;
            times.push(started.elapsed().as_secs_f64() * 1000.0);
            // The corpus has faulty files too.
            ensure!(
                status.success() || status.code() == Some(1) && title.contains("corpus"),
                "{line:?} failed"
            );
        }
    }
    let [baseline, ours] = times.map(|times| median(&times));
    let met = if ours <= baseline * share { "Yes" } else { "No" };
    println!("| {title} | {baseline:.0} | {ours:.0} | {:.0} | {met} |", baseline * share);
    Ok(())
}
