//! Turns a snapshot into a founder's data directory, with the image's own `etcdutl`.

use std::{
    fs::{self, File},
    io::Write,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use crate::mutual::{self, SERVER_NAME};

/// Where the pod that has fetched the snapshot offers it, over mutual TLS.
pub const PORT: u16 = 8443;
pub const PATH: &str = "/snapshot";
/// A Secret with [`TLS_KEYS`].
pub const TLS_DIR: &str = "/ballast/restore";
pub const TLS_KEYS: [&str; 3] = ["ca.crt", "client.crt", "client.key"];
/// Clients have seen revisions that the snapshot has not. Starting far ahead makes their watches start over.
const REVISION_BUMP: &str = "--bump-revision=1000000000";

/// On the data volume, so that the result can be renamed into place.
fn scratch(data_dir: &Path) -> PathBuf {
    data_dir.join("ballast-restore")
}

pub(super) fn clear(data_dir: &Path) -> Result<()> {
    let scratch = scratch(data_dir);
    if scratch.exists() {
        fs::remove_dir_all(&scratch).with_context(|| format!("cannot remove {}", scratch.display()))?;
    }
    Ok(())
}

pub(super) async fn download(address: IpAddr, data_dir: &Path) -> Result<()> {
    let [authority, certificate, key] = TLS_KEYS.map(|key| fs::read_to_string(Path::new(TLS_DIR).join(key)));
    let client = mutual::client((address, PORT).into(), &authority?, &(certificate? + &key?))?;
    let request = client
        .read_timeout(Duration::from_secs(30))
        .build()?
        .get(format!("https://{SERVER_NAME}:{PORT}{PATH}"));
    let mut response = request.send().await?.error_for_status()?;
    clear(data_dir)?;
    fs::create_dir_all(scratch(data_dir))?;
    let mut file = File::create(scratch(data_dir).join("snapshot.db"))?;
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
    }
    Ok(())
}

/// `etcd` is the server and its flags. `etcdutl` checks the snapshot's checksum once more.
pub(super) async fn unpack(etcd: &[String], members: &str, data_dir: &Path) -> Result<()> {
    let (scratch, program) = (scratch(data_dir), Path::new(&etcd[0]).with_file_name("etcdutl"));
    let is_identity =
        |flag: &&String| flag.starts_with("--name=") || flag.starts_with("--initial-advertise-peer-urls=");
    let token = std::env::var("ETCD_INITIAL_CLUSTER_TOKEN").context("the cluster has no token")?;
    let mut command = tokio::process::Command::new(&program);
    command
        .args(["snapshot", "restore", REVISION_BUMP, "--mark-compacted"])
        .args(etcd.iter().filter(is_identity));
    command.args([format!("--initial-cluster={members}"), format!("--initial-cluster-token={token}")]);
    command.arg("--data-dir").arg(scratch.join("data")).arg(scratch.join("snapshot.db"));
    let status = command
        .kill_on_drop(true)
        .status()
        .await
        .with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(status.success(), "{} could not restore the snapshot", program.display());
    // It holds no log, or this member would not be empty.
    fs::remove_dir_all(data_dir.join("member")).ok();
    fs::rename(scratch.join("data/member"), data_dir.join("member"))?;
    File::open(data_dir)?.sync_all()?;
    clear(data_dir)
}
