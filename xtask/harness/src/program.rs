//! Outside programs.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use ballast_sandbox::Sandbox;
use tokio::{io::AsyncWriteExt, process::Command};

/// Feeds a program `input`, which must be small, and returns what it printed. A failure carries that output.
pub async fn run(command: &mut Command, input: &str) -> Result<String> {
    Sandbox::current()?;
    let program = command.as_std().get_program().display().to_string();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().with_context(|| format!("cannot start {program}"))?;
    // A program that stops reading says why through its exit status.
    drop(child.stdin.take().context("no standard input")?.write_all(input.as_bytes()).await);
    let output = child.wait_with_output().await?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(
        output.status.success(),
        "{program} failed ({}): {}",
        output.status,
        format!("{stdout}{stderr}").trim()
    );
    Ok(stdout.into_owned())
}

pub async fn kubectl(arguments: &[&str]) -> Result<String> {
    run(Command::new("kubectl").args(arguments), "").await
}
