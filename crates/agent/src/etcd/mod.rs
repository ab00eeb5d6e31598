//! Starts etcd, but never on an empty volume unless the operator has ordered it.
//!
//! A member that comes back empty would otherwise found a second cluster, or vote in the first with no
//! memory of its promises. On a volume that holds a log, etcd starts without the operator. The agent
//! replaces itself with etcd, so nothing of it stays in memory.

pub mod recovery;
pub mod restore;

use std::net::IpAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::Context;
use axum::{Router, http::StatusCode, routing::get};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::names;

/// etcd's port for probes and metrics. The agent answers there while it waits for an order.
pub const METRICS_PORT: u16 = 2381;
/// Served only while the volume is empty and the member's name exists. The answer is the pod's UID, since
/// an address may have passed to another pod.
pub const EMPTY_PATH: &str = "/ballast/empty";

const INITIAL_CLUSTER: &str = "ETCD_INITIAL_CLUSTER";
const STATE: &str = "ETCD_INITIAL_CLUSTER_STATE";
/// A member of a running cluster must not be held up for long by a dead peer.
const WAIT_FOR_PEERS: Duration = Duration::from_secs(5);
const WAIT_FOR_FOUNDERS: Duration = Duration::from_secs(30);

/// Permission for one pod to start on an empty volume. It arrives as an annotation of that pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub start: Start,
    /// Every member, as etcd's `name=URL` list.
    pub members: String,
    /// Where a founder gets the snapshot to start from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot_from: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Start {
    Found,
    Join,
}

#[derive(Debug, clap::Args)]
pub struct Launch {
    /// etcd's data directory.
    #[arg(long)]
    data_dir: PathBuf,
    /// The file in which an order appears.
    #[arg(long)]
    order: PathBuf,
    /// The name by which the other members reach this one.
    #[arg(long)]
    host: String,
    /// The UID of this pod.
    #[arg(long)]
    pod_uid: String,
    /// etcd and its flags.
    #[arg(required = true, last = true)]
    command: Vec<String>,
}

impl Launch {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let prepared = runtime.block_on(async {
            // As PID 1, the agent would ignore a signal that it does not handle.
            let mut terminate = signal(SignalKind::terminate())?;
            tokio::select! {
                command = self.prepare() => command.map(Some),
                _ = terminate.recv() => Ok(None),
            }
        })?;
        match prepared {
            Some(mut etcd) => Err(etcd.exec()).with_context(|| format!("cannot run {}", self.command[0])),
            None => Ok(ExitCode::SUCCESS),
        }
    }

    async fn prepare(&self) -> anyhow::Result<Command> {
        let mut etcd = Command::new(&self.command[0]);
        etcd.args(&self.command[1..]);
        if holds_log(&self.data_dir)? {
            let [members, state] =
                [INITIAL_CLUSTER, STATE].map(|name| std::env::var(name).unwrap_or_default());
            if recovery::forces(&state, self.host.split('.').next().unwrap_or_default(), &self.data_dir)? {
                etcd.arg("--force-new-cluster");
            } else {
                names::wait_for(&hosts(&members), WAIT_FOR_PEERS).await;
            }
            etcd.env(STATE, "existing");
            return Ok(etcd);
        }

        tracing::info!("the volume is empty: waiting for the operator's order to found or join a cluster");
        let order = tokio::select! {
            order = read_order(&self.order) => order?,
            error = report_empty(&self.host, self.pod_uid.clone()) => return Err(error),
        };
        let order = tokio::select! {
            biased;
            order = self.restore(order) => order?,
            error = stay_alive(Router::new()) => return Err(error),
        };
        tracing::info!(?order, "starting etcd");
        let (state, limit) = match order.start {
            Start::Found => ("new", WAIT_FOR_FOUNDERS),
            Start::Join => ("existing", WAIT_FOR_PEERS),
        };
        names::wait_for(&hosts(&order.members), limit).await;
        etcd.env(INITIAL_CLUSTER, order.members).env(STATE, state);
        Ok(etcd)
    }

    /// The order is read again after a failed download, since the snapshot may be at another address by then.
    async fn restore(&self, mut order: Order) -> anyhow::Result<Order> {
        while let Some(address) = order.snapshot_from {
            match restore::download(address, &self.data_dir).await {
                Ok(()) => {
                    return restore::unpack(&self.command, &order.members, &self.data_dir)
                        .await
                        .map(|()| order);
                }
                Err(error) => tracing::warn!("cannot download the snapshot: {error:#}"),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
            order = read_order(&self.order).await?;
        }
        restore::clear(&self.data_dir).map(|()| order)
    }
}

/// etcd's own test of whether it has run here. A volume that cannot be read is not an empty one.
fn holds_log(data_dir: &Path) -> anyhow::Result<bool> {
    let log_dir = data_dir.join("member/wal");
    let files = match std::fs::read_dir(&log_dir) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(false),
        files => files.and_then(Iterator::collect::<Result<Vec<_>, _>>),
    };
    let files = files.with_context(|| format!("cannot read {}", log_dir.display()))?;
    Ok(files.iter().any(|file| file.path().extension().is_some_and(|extension| extension == "wal")))
}

fn hosts(members: &str) -> Vec<String> {
    let host = |member: &str| Some(member.split_once("://")?.1.rsplit_once(':')?.0.to_owned());
    members.split(',').filter_map(host).collect()
}

async fn read_order(path: &Path) -> anyhow::Result<Order> {
    loop {
        let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        if !text.is_empty() {
            return serde_json::from_slice(&text).context("the order is malformed");
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Tells the operator that the volume is empty, and the kubelet that the member is alive but not ready.
async fn report_empty(host: &str, pod_uid: String) -> anyhow::Error {
    // The operator answers by adding this member, and the others then look its name up at once.
    names::wait_for(&[host.into()], WAIT_FOR_FOUNDERS).await;
    stay_alive(Router::new().route(EMPTY_PATH, get(pod_uid))).await
}

async fn stay_alive(routes: Router) -> anyhow::Error {
    let routes = routes
        .route("/livez", get(StatusCode::OK))
        .fallback((StatusCode::SERVICE_UNAVAILABLE, "waiting for an order to start on an empty volume"));
    let addresses: [std::net::SocketAddr; 2] =
        [([0; 16], METRICS_PORT).into(), ([0; 4], METRICS_PORT).into()];
    let served = async { axum::serve(TcpListener::bind(&addresses[..]).await?, routes).await }.await;
    anyhow::anyhow!("cannot serve on port {METRICS_PORT}: {served:?}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_log_file_counts_as_data() {
        let volume = tempfile::tempdir().unwrap();
        assert!(!holds_log(volume.path()).unwrap());
        std::fs::create_dir_all(volume.path().join("member/wal")).unwrap();
        std::fs::write(volume.path().join("member/wal/0.tmp"), "").unwrap();
        assert!(!holds_log(volume.path()).unwrap());
        std::fs::write(volume.path().join("member/wal/0-0.wal"), "").unwrap();
        assert!(holds_log(volume.path()).unwrap());
    }

    #[test]
    fn an_unreadable_volume_is_not_taken_for_empty() {
        let not_a_directory = tempfile::NamedTempFile::new().unwrap();
        assert!(holds_log(not_a_directory.path()).is_err());
    }

    #[test]
    fn finds_the_hosts_in_a_member_list() {
        assert_eq!(
            hosts("a=https://a.db.ns.svc:2380,b=http://b.db.ns.svc:2380"),
            ["a.db.ns.svc", "b.db.ns.svc"]
        );
        assert_eq!(hosts("").first(), None);
    }
}
