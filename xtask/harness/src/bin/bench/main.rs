//! The part of `cargo xtask bench` that runs inside the sandbox: from applying a manifest to the first write by
//! an outside client, with every member in. Each floor is the same database with no operator.

mod backup;
mod cassandra;
mod commands;
mod etcd;
mod faults;
mod minio;
mod restarts;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use ballast_harness::{Namespace, eventually, kind};
use clap::Parser;
use futures::future::LocalBoxFuture;
use tokio::{net::TcpStream, time::timeout};

/// Applies a manifest, and returns once a write has succeeded.
type Trial = for<'a> fn(&'a Namespace) -> LocalBoxFuture<'a, Result<()>>;

struct Contest {
    system: &'static str,
    floor: Trial,
    entries: &'static [(&'static str, Trial)],
    /// From the floor, in seconds.
    target: fn(f64) -> f64,
    operations: &'static [Operation],
}

/// A change to a cluster that serves. Its trial returns once every member serves again.
struct Operation {
    name: &'static str,
    set_up: Trial,
    trial: Trial,
    /// From the same floor.
    target: fn(f64) -> f64,
}

#[derive(Parser)]
struct Options {
    systems: Vec<String>,
    #[arg(long)]
    runs: usize,
    /// Instead, time the commands of this binary, and how soon faults show.
    #[arg(long)]
    commands: Option<PathBuf>,
    /// Instead, time transfers with this build of the example `transfer`.
    #[arg(long)]
    backup: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(program) = &options.backup {
        return backup::run(program, options.runs).await;
    }
    if let Some(ballast) = &options.commands {
        commands::run(ballast).await?;
        return faults::run(options.runs).await;
    }
    println!("| Case | Floor, s | Ballast, s | Target, s | Met | Runs of the floor | Runs of Ballast |");
    println!("|---|---|---|---|---|---|---|");
    let is_wanted =
        |name: &str| options.systems.is_empty() || options.systems.iter().any(|given| given == name);
    for contest in [etcd::CONTEST, minio::CONTEST, cassandra::CONTEST] {
        if is_wanted(contest.system) {
            hold(&contest, options.runs).await?;
        }
    }
    if is_wanted("restarts") {
        restarts::run(options.runs).await?;
    }
    Ok(())
}

/// The floor and the entries take turns, so that a slow spell of the machine meets them all.
async fn hold(contest: &Contest, runs: usize) -> Result<()> {
    let starts = contest.entries.iter().map(|(name, trial)| (*name, None, *trial, contest.target));
    let changes = contest
        .operations
        .iter()
        .map(|change| (change.name, Some(change.set_up), change.trial, change.target));
    let (mut floors, mut rows) =
        (Vec::new(), starts.chain(changes).map(|row| (row, Vec::new())).collect::<Vec<_>>());
    for _ in 0..runs {
        floors.push(time(None, contest.floor).await?);
        for ((_, set_up, trial, _), times) in &mut rows {
            times.push(time(*set_up, *trial).await?);
        }
    }
    for ((name, _, _, target), times) in rows {
        print_row(name, &floors, &times, target(median(&floors)));
    }
    Ok(())
}

fn print_row(name: &str, floors: &[f64], times: &[f64], target: f64) {
    let (floor, ours) = (median(floors), median(times));
    let met = if ours <= target { "Yes" } else { "No" };
    println!("| {name} | {floor:.1} | {ours:.1} | {target:.1} | {met} | {floors:.1?} | {times:.1?} |");
}

async fn time(set_up: Option<Trial>, trial: Trial) -> Result<f64> {
    let namespace = Namespace::create(&format!("bench-{:08x}", rand::random::<u32>())).await?;
    if let Some(set_up) = set_up {
        set_up(&namespace).await?;
        // etcd changes no membership in its members' first 5 s.
        tokio::time::sleep(Duration::from_secs(6)).await;
    }
    let started = Instant::now();
    if let Err(error) = trial(&namespace).await {
        return Err(error.context(namespace.report().await));
    }
    let seconds = started.elapsed().as_secs_f64();
    namespace.delete_itself().await?;
    eventually("the machine to be quiet again", async || {
        ensure!(namespace.find(kind::NAMESPACE, &namespace.name).await?.is_none(), "the namespace remains");
        ensure!(namespace.list(kind::VOLUME, "").await?.is_empty(), "its volumes remain");
        Ok(())
    })
    .await?;
    Ok(seconds)
}

fn median(times: &[f64]) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// Real clients back off after a refusal, which would blur the time. They start only once this succeeds.
async fn knock(address: &str, port: u16) -> Result<()> {
    timeout(Duration::from_millis(100), TcpStream::connect((address, port))).await??;
    Ok(())
}
