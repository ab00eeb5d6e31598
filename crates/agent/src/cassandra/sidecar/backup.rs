//! One node's backup: a snapshot that is kept until its upload has ended, however many attempts that takes.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use ballast_backup::{
    Bucket,
    medusa::{Member, Snapshot, Take},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Sidecar, schema};
use crate::cassandra::{
    jolokia::{Jolokia, STORAGE},
    protocol::DATA_DIR,
    recall, write_durably,
};

/// On the volume from before the snapshot is taken until it has been removed.
#[derive(Serialize, Deserialize)]
struct Begun {
    request: String,
    tag: String,
    taken: Option<Taken>,
}

/// What was true at the time of the snapshot.
#[derive(Serialize, Deserialize)]
struct Taken {
    id: String,
    schema: String,
    datacenter: String,
    ring: Vec<Member>,
    release: String,
    /// Tells whether somebody has cleared the snapshot since.
    files: usize,
}

fn folder() -> PathBuf {
    Path::new(DATA_DIR).join("ballast-backup")
}

fn note() -> PathBuf {
    folder().join("snapshot.json")
}

pub async fn take(
    sidecar: &Sidecar,
    bucket: &Bucket,
    request: &str,
    (name, differential): (&str, bool),
    pods: &BTreeMap<String, String>,
) -> Result<()> {
    let tag = format!("medusa-{name}");
    let earlier =
        recall::<Begun>(&note()).filter(|begun| begun.request == request).and_then(|begun| begun.taken);
    let (taken, snapshot) = match (earlier, find(sidecar, &tag)?) {
        (Some(taken), snapshot) if taken.files == snapshot.files() => (taken, snapshot),
        (_, leftover) => {
            leftover.remove()?;
            abandon(sidecar)?;
            let mut begun = Begun { request: request.into(), tag: tag.clone(), taken: None };
            write_durably(&note(), &begun)?;
            let (taken, snapshot) = snapshot(sidecar, &tag, pods).await.context("cannot take a snapshot")?;
            begun.taken = Some(taken);
            write_durably(&note(), &begun)?;
            (begun.taken.context("it was just taken")?, snapshot)
        }
    };
    let take = Take {
        node: &sidecar.pod.name,
        name,
        differential,
        request,
        snapshot: &snapshot,
        snapshot_id: &taken.id,
        schema: &taken.schema,
        datacenter: &taken.datacenter,
        ring: &taken.ring,
        release: &taken.release,
        journal_directory: &folder(),
    };
    take.run(bucket).await?;
    abandon(sidecar)
}

/// Removes the snapshot that this sidecar took last, if it is still there.
pub fn abandon(sidecar: &Sidecar) -> Result<()> {
    if let Some(begun) = recall::<Begun>(&note()) {
        find(sidecar, &begun.tag)?.remove()?;
        fs::remove_file(note())?;
    }
    Ok(())
}

pub fn find(sidecar: &Sidecar, tag: &str) -> Result<Snapshot> {
    Snapshot::find(&sidecar.directories.of_tables().cloned().collect::<Vec<_>>(), tag)
}

/// It flushes first. With no `tables`, it covers all.
pub async fn take_snapshot(jolokia: &Jolokia, tag: &str, tables: &[String]) -> Result<()> {
    let operation = "takeSnapshot(java.lang.String,java.util.Map,[Ljava.lang.String;)";
    jolokia.work(STORAGE, operation, json!([tag, {}, tables])).await
}

async fn snapshot(
    sidecar: &Sidecar,
    tag: &str,
    pods: &BTreeMap<String, String>,
) -> Result<(Taken, Snapshot)> {
    #[derive(Deserialize)]
    struct Host {
        #[serde(rename = "host_id")]
        id: Option<String>,
        data_center: Option<String>,
        rack: Option<String>,
        tokens: Option<Vec<String>>,
    }
    let jolokia = Jolokia::of_agent()?;
    let mut hosts: Vec<Host> = Vec::new();
    for table in ["local", "peers"] {
        let query = format!("SELECT JSON host_id, data_center, rack, tokens FROM system.{table}");
        hosts.extend(jolokia.cql(&query, "ONE", &[]).await?);
    }
    let member = |(id, pod): (&String, &String)| {
        let mut known = hosts.iter().filter(|host| host.id.as_ref() == Some(id));
        let found = known.find_map(|host| {
            Some(Member { node: pod.clone(), rack: host.rack.clone()?, tokens: host.tokens.clone()? })
        });
        found.with_context(|| format!("this node does not know the tokens of pod {pod}"))
    };
    let ring = pods.iter().map(member).collect::<Result<_>>()?;
    take_snapshot(&jolokia, tag, &[]).await?;
    let snapshot = find(sidecar, tag)?;
    // Every node has its system tables, so this would be a backup of the wrong folders.
    anyhow::ensure!(
        snapshot.files() > 0,
        "Cassandra put none in the data directories that cassandra.yaml names"
    );
    let taken = Taken {
        id: format!("{:016x}", rand::random::<u64>()),
        schema: schema::describe(&jolokia, &snapshot).await?,
        datacenter: hosts
            .first()
            .and_then(|own| own.data_center.clone())
            .context("the node has no datacenter")?,
        ring,
        release: jolokia.read(STORAGE, json!("ReleaseVersion")).await?,
        files: snapshot.files(),
    };
    Ok((taken, snapshot))
}
