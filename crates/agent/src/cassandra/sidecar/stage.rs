//! Brings a backup's files onto the volume, beside the live data and without touching it.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use ballast_backup::{
    Bucket, lasting,
    medusa::{self, Fetch},
};
use tokio::task::spawn_blocking;

use super::{Sidecar, protocol::Tables};
use crate::cassandra::{
    directories::work,
    protocol::DATA_DIR,
    recall,
    switch::{self, AUTH_KEYSPACE, NEW, Restore, STAGED_FILE, Staged},
    volume::Volume,
    write_durably,
};

/// Names the restore whose download is in the staging directory, complete or not.
const OWNER_FILE: &str = "owner.json";

pub async fn node(
    sidecar: &Sidecar,
    bucket: &Bucket,
    key: &str,
    (name, source): (&str, &str),
    in_place: bool,
) -> Result<()> {
    let backups = medusa::find(bucket, name).await?;
    let node = backups.iter().find_map(|backup| backup.nodes.get(source));
    let node = node.ok_or_else(|| lasting(format!("backup {name} has no node {source}")))?;
    let fetch = Fetch {
        name,
        sources: &[(source, sidecar.directories.staging().join(NEW))],
        wanted: &|keyspace, table| is_restored(keyspace, table, in_place),
        live: &sidecar.directories.data,
        further_copies: 0,
        with_indexes: true,
    };
    let tokens = (!in_place).then(|| node.tokens.clone());
    stage(sidecar, bucket, &fetch, &Staged { key: key.into(), tokens }).await
}

/// The peers are learnt anew in any case, since their addresses have changed.
fn is_restored(keyspace: &str, table: &str, in_place: bool) -> bool {
    match (keyspace, table) {
        ("system", "peers" | "peers_v2") => false,
        ("system", "local") | (AUTH_KEYSPACE, _) => in_place,
        _ => true,
    }
}

pub async fn tables(
    sidecar: &Sidecar,
    bucket: &Bucket,
    key: &str,
    (name, sources): (&str, &[String]),
    tables: &Tables,
    copies: u64,
) -> Result<()> {
    let new = sidecar.directories.staging().join(NEW);
    let sources =
        sources.iter().enumerate().map(|(index, source)| (source.as_str(), new.join(index.to_string())));
    let fetch = Fetch {
        name,
        sources: &sources.collect::<Vec<_>>(),
        wanted: &|keyspace, table| tables.contains(&(keyspace.into(), table.into())),
        live: &sidecar.directories.data,
        further_copies: copies,
        // The receivers build them.
        with_indexes: false,
    };
    stage(sidecar, bucket, &fetch, &Staged { key: key.into(), tokens: None }).await
}

async fn stage(sidecar: &Sidecar, bucket: &Bucket, fetch: &Fetch<'_>, staged: &Staged) -> Result<()> {
    let staging = sidecar.directories.staging();
    if recall::<String>(&staging.join(OWNER_FILE)).as_ref() != Some(&staged.key) {
        tidy(sidecar, false).await?;
        write_durably(&staging.join(OWNER_FILE), &staged.key)?;
    }
    fetch.run(bucket).await?;
    let folder = fs::File::open(&staging)?;
    spawn_blocking(move || sync_volume(&folder))
        .await?
        .context("cannot write the staged files to the disk")?;
    write_durably(&staging.join(STAGED_FILE), staged)
}

fn sync_volume(folder: &fs::File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    nix::unistd::syncfs(folder)?;
    folder.sync_all()
}

/// `kept` after a switch that was not reverted.
pub async fn tidy(sidecar: &Sidecar, kept: bool) -> Result<()> {
    let volume = Volume::open(DATA_DIR.as_ref(), &sidecar.yaml)?;
    ensure!(volume.restore().is_none_or(Restore::is_kept), "the old data of a restore may yet be needed");
    let directories = sidecar.directories.clone();
    let remove = move || {
        if kept {
            switch::salvage(&directories)?;
        }
        for room in directories.all().map(|directory| work(directory)).filter(|room| room.exists()) {
            // Renamed first, so that a second attempt salvages nothing from a half-deleted table.
            let doomed = room.join("doomed");
            fs::create_dir_all(&doomed)?;
            fs::rename(room.join(switch::OLD), doomed.join(rand::random::<u64>().to_string())).ok();
            remove_all(&room)?;
        }
        Ok(())
    };
    spawn_blocking(remove).await?
}

fn remove_all(folder: &Path) -> Result<()> {
    fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trap_a_user_table_named_peers_is_dropped() {
        for table in ["peers", "peers_v2", "peers_log", "local"] {
            assert!(is_restored("shop", table, false), "{table}");
        }
        assert!(!is_restored("system", "peers", false) && !is_restored("system", "local", false));
    }
}
