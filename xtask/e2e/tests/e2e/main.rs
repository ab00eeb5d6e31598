//! Tests against real kubelets and real databases, with the operator in a pod. `cargo xtask test e2e` runs them.

mod backup;
mod cassandra;
mod commands;
mod etcd;
mod faults;
mod minio;
mod nodes;
mod sandbox;
mod webhook;

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, ensure};
use ballast_harness::Namespace;
use tokio::{io::AsyncWriteExt, process::Command};

const PROGRAM: &str = env!("CARGO_BIN_EXE_ballast-e2e");
/// Longer than any planner waits before it looks again.
const REST: Duration = Duration::from_secs(12);

/// Fails unless the operator comes to rest: no write, and so no event.
async fn expect_rest(namespace: &Namespace) -> Result<()> {
    namespace.settle(Duration::from_secs(3)).await?;
    namespace.expect_no_writes(REST).await
}

/// Runs a command in the namespace, and returns its exit code and all that it printed.
async fn ballast(namespace: &Namespace, arguments: &[&str], input: &str) -> Result<(i32, String)> {
    let mut command = Command::new(PROGRAM);
    let (own, passed_on) =
        arguments.split_at(arguments.iter().position(|word| *word == "--").unwrap_or(arguments.len()));
    command.args(own).args(["--namespace", &namespace.name]).args(passed_on);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    child.stdin.take().context("no standard input")?.write_all(input.as_bytes()).await?;
    let output = child.wait_with_output().await?;
    Ok((
        output.status.code().context("it was killed")?,
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

/// Runs the command line, whose output must have these words.
async fn expect_output(namespace: &Namespace, arguments: &[&str], code: i32, words: &str) -> Result<String> {
    let (status, output) = ballast(namespace, arguments, "").await?;
    ensure!(status == code && output.contains(words), "{arguments:?} ended with {status}: {output}");
    Ok(output)
}
