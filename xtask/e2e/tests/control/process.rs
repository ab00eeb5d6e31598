//! `ballast operator` as a process: its health, its lease and its end.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use ballast::{install::objects, systems};
use ballast_control::Settings;
use ballast_harness::{Namespace, eventually, kind, kubectl, manifests, run};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
};

use crate::{ballast, namespace};

/// A kubeconfig for an operator that has Roles in this namespace and nothing else.
async fn confined(namespace: &Namespace) -> Result<NamedTempFile> {
    let settings = Settings { namespaces: vec![namespace.name.clone()], ..Settings::default() };
    let mut grants = objects::all(&namespace.name, &systems::all(), &settings);
    grants.retain(|object| object.kind != kind::DEPLOYMENT);
    namespace.apply(&grants.into_iter().map(|object| object.body).collect::<Vec<_>>()).await?;

    let mut config: Value =
        serde_json::from_str(&kubectl(&["config", "view", "--raw", "--output=json"]).await?)?;
    let token = namespace.kubectl(&["create", "token", objects::NAME]).await?;
    config["users"][0]["user"] = json!({"token": token.trim()});
    config["contexts"][0]["context"]["namespace"] = json!(namespace.name);
    let file = NamedTempFile::new()?;
    std::fs::write(&file, config.to_string())?;
    Ok(file)
}

fn start(namespace: &Namespace, config: &NamedTempFile, identity: &str, port: u16) -> Result<Child> {
    let mut operator = ballast();
    operator.args(["operator", "--namespaces", &namespace.name, "--identity", identity]);
    operator.arg(format!("--health-port={port}")).env("KUBECONFIG", config.path());
    Ok(operator.stderr(Stdio::piped()).kill_on_drop(true).spawn()?)
}

async fn await_ready(port: u16) -> Result<()> {
    eventually("the operator to be ready", async || {
        let (mut stream, mut answer) = (TcpStream::connect(("127.0.0.1", port)).await?, String::new());
        stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
        stream.read_to_string(&mut answer).await?;
        ensure!(answer.contains("200 OK"), "{answer}");
        Ok(())
    })
    .await
}

async fn await_leader(namespace: &Namespace, identity: &str) -> Result<Value> {
    let leads = |lease: &Value| lease["spec"]["holderIdentity"] == identity;
    namespace.wait(kind::LEASE, objects::NAME, &format!("be held by {identity}"), leads).await
}

fn signal(child: &Child, signal: Signal) -> Result<()> {
    Ok(kill(Pid::from_raw(child.id().context("it has ended")?.try_into()?), signal)?)
}

#[tokio::test]
async fn a_stopped_leader_hands_over_and_a_frozen_one_is_replaced() -> Result<()> {
    let namespace = namespace("leadership").await?;
    let config = confined(&namespace).await?;
    let first = start(&namespace, &config, "first", 18081)?;
    await_leader(&namespace, "first").await?;
    let second = start(&namespace, &config, "second", 18082)?;
    await_ready(18082).await?;

    namespace.apply(&manifests::example("minio.yaml")?).await?;
    namespace.wait(kind::STATEFUL_SET, "store-pool-0", "exist", |_| true).await?;
    // The API server has the set before the operator has its reply, and has logged it.
    namespace.settle(std::time::Duration::from_secs(2)).await?;
    signal(&first, Signal::SIGTERM)?;
    let first = first.wait_with_output().await?;
    ensure!(first.status.success(), "{first:?}");
    ensure!(namespace.get(kind::LEASE, objects::NAME).await?["spec"]["holderIdentity"] != "first");
    let log = String::from_utf8(first.stderr)?;
    let lines: Vec<Value> = log.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    ensure!(lines.iter().any(|line| line["object"] == "StatefulSet store-pool-0"), "{log}");
    ensure!(!log.contains("change-this") && !log.contains("forbidden"), "{log}");

    await_leader(&namespace, "second").await?;
    signal(&second, Signal::SIGSTOP)?;
    let _third = start(&namespace, &config, "third", 18083)?;
    await_leader(&namespace, "third").await?;
    signal(&second, Signal::SIGCONT)?;
    let second = second.wait_with_output().await?;
    let log = String::from_utf8(second.stderr)?;
    ensure!(second.status.code() == Some(1) && log.contains("lost the lease"), "{log}");
    await_leader(&namespace, "third").await.map(drop)
}

#[tokio::test]
async fn with_no_cluster_it_says_so() {
    let mut operator: Command = ballast();
    let refusal = run(operator.arg("operator").env("KUBECONFIG", "/dev/null"), "").await.unwrap_err();
    assert!(refusal.to_string().contains("cannot find a Kubernetes cluster"), "{refusal}");
}
