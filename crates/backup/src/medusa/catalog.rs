//! Which backups a bucket holds. Each node's `meta` folder decides, since Medusa's index can lose entries.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    layout::{self, DIFFERENTIAL, INDEX, Keys, MANIFEST, SCHEMA, SHARED, TOKENMAP, VERSION},
    manifest::{Manifest, parse},
};
use crate::{
    Bucket,
    bucket::{Listing, REQUESTS},
    lasting,
    transfer::each,
};

/// One datacenter's backup. Datacenters that share a prefix may use the same name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    pub name: String,
    pub datacenter: String,
    pub differential: bool,
    pub started: Timestamp,
    /// Only once every node has.
    pub finished: Option<Timestamp>,
    pub nodes: BTreeMap<String, Node>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub rack: String,
    pub tokens: Vec<String>,
    pub finished: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    pub files: u64,
    pub bytes: u64,
    /// Old backups do not say.
    pub release: Option<String>,
}

/// An entry of `tokenmap.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct Placement {
    pub tokens: Vec<i128>,
    #[serde(default)]
    pub is_up: Option<bool>,
    #[serde(default)]
    pub rack: String,
    #[serde(default)]
    pub dc: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Server {
    pub server_type: String,
    pub release_version: String,
}

/// What one node has written of one backup.
pub(super) struct Part {
    pub node: String,
    pub name: String,
    pub differential: bool,
    pub started: Timestamp,
    pub finished: Option<Timestamp>,
    has_tokenmap: bool,
}

/// Oldest first.
pub async fn catalog(bucket: &Bucket) -> Result<Vec<Backup>> {
    assemble(bucket, &parts(bucket, None).await?).await
}

/// One for each datacenter that has used the name.
pub async fn find(bucket: &Bucket, name: &str) -> Result<Vec<Backup>> {
    let found = assemble(bucket, &parts(bucket, Some(name)).await?).await?;
    if found.is_empty() {
        return Err(lasting(format!("{} holds no backup {name}", bucket.storage)));
    }
    Ok(found)
}

pub(super) async fn parts(bucket: &Bucket, only: Option<&str>) -> Result<Vec<Part>> {
    let storage = &bucket.storage;
    let (mut nodes, _) = bucket.children(&storage.prefix).await?;
    nodes.retain(|node| node != INDEX);
    let folders: Vec<_> = nodes.iter().map(|node| storage.key(node)).collect();
    let found = each(&folders, REQUESTS, |folder| bucket.children(folder)).await?;
    let names =
        nodes.iter().zip(&found).flat_map(|(node, (names, _))| names.iter().map(move |name| (node, name)));
    let wanted = names.filter(|(_, name)| *name != SHARED && only.is_none_or(|only| only == *name));
    let wanted: Vec<_> = wanted.map(|(node, name)| Keys { storage, node, name }).collect();
    let index = bucket.list(&layout::index(storage, only.unwrap_or_default())).await?;
    Ok(each(&wanted, REQUESTS, |keys| part(bucket, *keys, &index)).await?.into_iter().flatten().collect())
}

/// The index has the original times, which a copy of the bucket does not keep.
async fn part(bucket: &Bucket, keys: Keys<'_>, index: &Listing) -> Result<Option<Part>> {
    let meta = bucket.list(&keys.meta("")).await?;
    let folder = layout::index(keys.storage, keys.name) + "/";
    let time = |event: &str, file: &str| {
        let written = meta.get(&keys.meta(file))?.modified;
        let entries = index.range(folder.clone()..).take_while(|(key, _)| key.starts_with(&folder));
        let marked = entries.filter_map(|(key, _)| keys.marked(event, key)).min();
        Some(marked.filter(|marked| marked.as_second() != written.as_second()).unwrap_or(written))
    };
    let earliest = meta.values().map(|object| object.modified).min();
    Ok(time("started", SCHEMA).or(earliest).map(|started| Part {
        node: keys.node.into(),
        name: keys.name.into(),
        differential: DIFFERENTIAL.iter().any(|file| meta.contains_key(&keys.meta(file))),
        started,
        finished: time("finished", MANIFEST),
        has_tokenmap: meta.contains_key(&keys.meta(TOKENMAP)),
    }))
}

pub(super) async fn assemble(bucket: &Bucket, parts: &[Part]) -> Result<Vec<Backup>> {
    let mut by_name = BTreeMap::<&str, Vec<&Part>>::new();
    for part in parts {
        by_name.entry(&part.name).or_default().push(part);
    }
    let namesakes: Vec<_> = by_name.into_values().collect();
    let mut backups =
        each(&namesakes, REQUESTS, |parts| by_datacenter(bucket, parts.clone())).await?.concat();
    backups.sort_by_key(|backup| backup.started);
    Ok(backups)
}

/// The earliest node's token map says who belongs to its backup.
async fn by_datacenter(bucket: &Bucket, mut parts: Vec<&Part>) -> Result<Vec<Backup>> {
    let mut backups = Vec::new();
    while let Some(first) =
        parts.iter().copied().filter(|part| part.has_tokenmap).min_by_key(|part| part.started)
    {
        let key = Keys { storage: &bucket.storage, node: &first.node, name: &first.name }.meta(TOKENMAP);
        // One damaged backup must not hide the others. With no nodes it never counts as complete.
        let ring = serde_json::from_slice(&bucket.read(&key).await?.unwrap_or_default());
        let ring: BTreeMap<String, Placement> = ring.unwrap_or_default();
        let ours: Vec<_> =
            parts.extract_if(.., |part| part.node == first.node || ring.contains_key(&part.node)).collect();
        let finish = |node: &str| ours.iter().find(|part| part.node == node)?.finished;
        let node = |(name, place): (&String, &Placement)| {
            let tokens = place.tokens.iter().map(i128::to_string).collect();
            (name.clone(), Node { rack: place.rack.clone(), tokens, finished: finish(name).is_some() })
        };
        let finishes: Option<Vec<_>> = ring.keys().map(|node| finish(node)).collect();
        backups.push(Backup {
            name: first.name.clone(),
            datacenter: ring.values().next().map_or_default(|place| place.dc.clone()),
            differential: first.differential,
            started: first.started,
            finished: finishes.and_then(|times| times.into_iter().max()),
            nodes: ring.iter().map(node).collect(),
        });
    }
    Ok(backups)
}

impl Backup {
    /// Fails for good unless every node has finished.
    pub fn require_complete(&self) -> Result<()> {
        let missing: Vec<_> =
            self.nodes.iter().filter(|(_, node)| !node.finished).map(|(name, _)| &**name).collect();
        match (self.finished, &self.name) {
            (Some(_), _) => Ok(()),
            (None, name) if missing.is_empty() => {
                Err(lasting(format!("the token map of backup {name} is damaged")))
            }
            (None, name) => Err(lasting(format!(
                "backup {name} is not complete: there is no manifest of {}",
                missing.join(", ")
            ))),
        }
    }

    fn finished_parts<'a>(&'a self, bucket: &'a Bucket) -> impl Iterator<Item = Keys<'a>> {
        let finished = self.nodes.iter().filter(|(_, node)| node.finished);
        finished.map(|(node, _)| Keys { storage: &bucket.storage, node, name: &self.name })
    }
}

/// Of the nodes that have finished. It reads their manifests.
pub async fn contents(bucket: &Bucket, backup: &Backup) -> Result<Contents> {
    let mut contents = Contents::default();
    let parts: Vec<_> = backup.finished_parts(bucket).collect();
    let sizes = each(&parts, 4, |keys| async {
        let manifest = Manifest::read(bucket, *keys).await?;
        Ok((manifest.objects().count() as u64, manifest.objects().map(|object| object.size).sum::<u64>()))
    });
    for (files, bytes) in sizes.await? {
        (contents.files, contents.bytes) = (contents.files + files, contents.bytes + bytes);
    }
    if let Some(key) = parts.first().map(|keys| keys.meta(VERSION))
        && let Some(content) = bucket.read(&key).await?
    {
        contents.release = Some(parse::<Server>(&content, &bucket.storage.url(&key))?.release_version);
    }
    Ok(contents)
}

/// The CQL that one of its nodes saved.
pub async fn schema(bucket: &Bucket, name: &str, node: &str) -> Result<String> {
    let key = Keys { storage: &bucket.storage, node, name }.meta(SCHEMA);
    let content = bucket
        .read(&key)
        .await?
        .ok_or_else(|| lasting(format!("{} is missing", bucket.storage.url(&key))))?;
    Ok(String::from_utf8_lossy(&content).into())
}
