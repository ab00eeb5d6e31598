//! What an errand's pod does. It finds its [`Errand`] in a Secret, and leaves a [`Report`] as its last words.

use std::{
    fs::{self, File},
    net::{IpAddr, SocketAddr},
    path::Path,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::{Router, body::Body, routing::get};
use ballast_agent::{etcd::restore, mutual};
use ballast_backup::{Bucket, Failure, Retention, Storage, etcd};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::io::ReaderStream;

use crate::client::{Client, Keys};

pub(super) const ERRAND_DIR: &str = "/errand";
pub(super) const ERRAND_KEY: &str = "errand.json";
pub(super) const TLS_DIR: &str = "/tls";
pub(super) const SCRATCH_DIR: &str = "/scratch";
const SCRATCH_FILE: &str = "/scratch/snapshot.db";
const LAST_WORDS: &str = "/dev/termination-log";

#[derive(Serialize, Deserialize)]
pub(super) struct Errand {
    pub storage: Storage,
    /// The snapshot's, below the prefix.
    pub name: String,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    Save {
        member: Member,
        /// A file of this name from then on is an earlier attempt's.
        requested: Timestamp,
        /// The schedule whose old files go afterwards.
        purge: Option<(String, Retention)>,
    },
    Verify,
    /// Serves it to a cluster's founders until the pod is deleted.
    Offer,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Member {
    pub address: IpAddr,
    pub host: String,
    pub keys: Keys,
}

pub(super) type Report = Result<Checked, Failure>;

#[derive(Serialize, Deserialize)]
pub(super) struct Checked {
    pub size: u64,
    pub sha256: String,
    /// Why old files could not be deleted.
    pub purge_fault: Option<String>,
}

pub async fn run() -> Result<ExitCode> {
    let errand = serde_json::from_slice(&fs::read(Path::new(ERRAND_DIR).join(ERRAND_KEY))?)?;
    // As PID 1, it would ignore a signal that it does not handle.
    let mut terminate = signal(SignalKind::terminate())?;
    let outcome = tokio::select! {
        outcome = perform(errand) => outcome,
        _ = terminate.recv() => Err(anyhow::anyhow!("the pod was stopped")),
    };
    let mut report: Report = outcome.map_err(Failure::from);
    if let Err(Failure { reason, .. }) = &mut report {
        eprintln!("error: {reason}");
        // Kubernetes cuts the last words short.
        reason.truncate(reason.floor_char_boundary(1000));
    }
    fs::write(LAST_WORDS, serde_json::to_vec(&report)?)?;
    Ok(if report.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn perform(Errand { storage, name, task }: Errand) -> Result<Checked> {
    let (bucket, file) = (Bucket::open(storage, Arc::default()).await?, Path::new(SCRATCH_FILE));
    let (sha256, mut purge_fault) = (fetch_or_save(&bucket, &name, &task, file).await?, None);
    match task {
        Task::Save { purge: Some((schedule, retention)), .. } => {
            let purged = etcd::purge(&bucket, &schedule, retention, Timestamp::now()).await;
            purge_fault = purged.err().map(|error| format!("{error:#}"));
        }
        Task::Offer => offer().await?,
        Task::Save { .. } | Task::Verify => {}
    }
    Ok(Checked { size: file.metadata()?.len(), sha256, purge_fault })
}

async fn fetch_or_save(bucket: &Bucket, name: &str, task: &Task, file: &Path) -> Result<String> {
    if let Task::Save { member, requested, .. } = task
        && etcd::written(bucket, name).await?.is_none_or(|written| written <= *requested)
    {
        Client::new(member.address, &member.host, &member.keys.access()?)?
            .snapshot(&mut File::create(file)?)
            .await?;
        return etcd::store(bucket, file, name).await;
    }
    etcd::fetch(bucket, name, file).await
}

async fn offer() -> Result<()> {
    let addresses: [SocketAddr; 2] = [([0; 16], restore::PORT).into(), ([0; 4], restore::PORT).into()];
    let listener = mutual::listener(TcpListener::bind(&addresses[..]).await?, TLS_DIR.as_ref());
    let snapshot = async || {
        let file =
            tokio::fs::File::open(SCRATCH_FILE).await.map_err(|_| http::StatusCode::INTERNAL_SERVER_ERROR);
        file.map(|file| Body::from_stream(ReaderStream::with_capacity(file, 1 << 20)))
    };
    axum::serve(listener, Router::new().route(restore::PATH, get(snapshot)))
        .await
        .context("cannot offer the snapshot")
}
