//! Writes one node's part of a backup. It can be repeated after a crash at any point, and then resumes.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Snapshot,
    catalog::{Placement, Server},
    journal::Journal,
    layout::{self, DIFFERENTIAL, Keys, MANIFEST, OWNER, SCHEMA, TOKENMAP, VERSION},
    manifest::{self, Manifest, Object},
    snapshot::{File, Table},
};
use crate::{
    Bucket,
    bucket::Listing,
    lasting,
    transfer::{Proof, Stored, digest_of_file, each},
};

const FORMAT: u32 = 1;

pub struct Take<'a> {
    pub node: &'a str,
    pub name: &'a str,
    pub differential: bool,
    /// Tells this request from any other for the same name.
    pub request: &'a str,
    pub snapshot: &'a Snapshot,
    /// Letters and digits that no other snapshot of this node has had.
    pub snapshot_id: &'a str,
    pub schema: &'a str,
    pub datacenter: &'a str,
    pub ring: &'a [Member],
    pub release: &'a str,
    /// Where the node keeps its note of what it has uploaded.
    pub journal_directory: &'a Path,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub node: String,
    pub rack: String,
    pub tokens: Vec<String>,
}

/// `meta/ballast.json`.
#[derive(Serialize, Deserialize)]
struct Owner {
    format: u32,
    request: String,
    snapshot: String,
}

struct Item<'a> {
    table: &'a Table,
    /// `<keyspace>/<table>`.
    place: &'a str,
    file: &'a File,
    /// An object that this very file was uploaded as.
    known: Option<Object>,
    /// One of the same name and size, whose digest decides.
    likely: Option<Object>,
}

impl Take<'_> {
    pub async fn run(&self, bucket: &Bucket) -> Result<()> {
        let keys = Keys { storage: &bucket.storage, node: self.node, name: self.name };
        let tokenmap = self.tokenmap()?;
        let manifest = if let Some(finished) = self.claim(bucket, keys).await? {
            finished
        } else {
            self.describe(bucket, keys, &tokenmap).await?;
            let manifest = serde_json::to_vec(&self.upload(bucket, keys).await?)?;
            bucket.write(&keys.meta(MANIFEST), manifest.clone()).await?;
            manifest
        };
        let [latest_name, latest_tokenmap] = layout::latest(&bucket.storage, self.node);
        bucket.write(&keys.indexed(MANIFEST), manifest).await?;
        mark(bucket, keys, "finished").await?;
        tokio::try_join!(bucket.write(&latest_tokenmap, tokenmap), bucket.write(&latest_name, self.name))
            .map(drop)
    }

    /// Makes the name this request's. Gives the manifest if an earlier attempt got as far as that.
    async fn claim(&self, bucket: &Bucket, keys: Keys<'_>) -> Result<Option<Vec<u8>>> {
        let meta = bucket.list(&keys.meta("")).await?;
        if !meta.is_empty() {
            let owner =
                serde_json::from_slice::<Owner>(&bucket.read(&keys.meta(OWNER)).await?.unwrap_or_default());
            let Some(owner) = owner.ok().filter(|owner| owner.request == self.request) else {
                let (storage, name) = (&bucket.storage, self.name);
                return Err(lasting(format!(
                    "{storage} already holds a backup {name}, which is never overwritten"
                )));
            };
            if meta.contains_key(&keys.meta(MANIFEST)) {
                return bucket
                    .read(&keys.meta(MANIFEST))
                    .await?
                    .context("the manifest has just vanished")
                    .map(Some);
            }
            if owner.snapshot == self.snapshot_id {
                return Ok(None);
            }
            // Files of a snapshot that is gone would be strays.
            bucket.delete(bucket.list(&keys.data(false)).await?.into_keys().collect()).await?;
        }
        let owner = Owner { format: FORMAT, request: self.request.into(), snapshot: self.snapshot_id.into() };
        bucket.write(&keys.meta(OWNER), serde_json::to_vec(&owner)?).await.map(|()| None)
    }

    fn tokenmap(&self) -> Result<Vec<u8>> {
        let mut ring = BTreeMap::new();
        for Member { node, rack, tokens } in self.ring {
            let tokens = tokens.iter().map(|token| token.parse()).collect::<Result<_, _>>()?;
            ring.insert(
                node,
                Placement { tokens, is_up: Some(true), rack: rack.clone(), dc: self.datacenter.into() },
            );
        }
        Ok(serde_json::to_vec(&ring)?)
    }

    /// Medusa finds a backup by the index's token map, so that goes last.
    async fn describe(&self, bucket: &Bucket, keys: Keys<'_>, tokenmap: &[u8]) -> Result<()> {
        let server = Server { server_type: "cassandra".into(), release_version: self.release.into() };
        let (server, kind) = (serde_json::to_vec(&server)?, DIFFERENTIAL[0]);
        let mut files = vec![
            (keys.meta(SCHEMA), self.schema.as_bytes()),
            (keys.meta(TOKENMAP), tokenmap),
            (keys.meta(VERSION), &server),
            (keys.indexed(SCHEMA), self.schema.as_bytes()),
        ];
        if self.differential {
            files.extend([keys.meta(kind), keys.indexed(kind)].map(|key| (key, kind.as_bytes())));
        }
        each(&files, files.len(), |(key, content)| bucket.write(key, *content)).await?;
        mark(bucket, keys, "started").await?;
        bucket.write(&keys.indexed(TOKENMAP), tokenmap).await
    }

    async fn upload(&self, bucket: &Bucket, keys: Keys<'_>) -> Result<Vec<manifest::Table>> {
        let folder = keys.data(self.differential);
        let journal = if self.differential { "shared.jsonl" } else { "full.jsonl" };
        let (journal, mut known) = Journal::open(&self.journal_directory.join(journal))?;
        let places: Vec<_> =
            self.snapshot.tables.keys().map(|(keyspace, table)| format!("{keyspace}/{table}")).collect();
        let mut items = Vec::new();
        for (place, table) in places.iter().zip(self.snapshot.tables.values()) {
            for file in &table.files {
                let is_this = |object: &Object| object.key.contains(place) && object.file() == file.name;
                let known = known.remove(&file.stamp).filter(is_this);
                items.push(Item { table, place, file, known, likely: None });
            }
        }
        drop(known);
        if self.differential && items.iter().any(|item| item.known.is_none()) {
            self.suggest(bucket, &mut items).await?;
        }
        if items.iter().any(|item| item.known.is_some() || item.likely.is_some()) {
            let stored = bucket.list(&folder).await?;
            for slot in items.iter_mut().flat_map(|item| [&mut item.known, &mut item.likely]) {
                slot.take_if(|object| !holds(&stored, object));
            }
        }

        bucket.meter.expect(items.iter().map(|item| item.file.size()).sum());
        let objects =
            each(&items, bucket.limits.files, |item| self.store(bucket, &folder, item, &journal)).await?;
        let stamps: Vec<_> = items.into_iter().map(|item| item.file.stamp).collect();
        journal.keep_only(stamps.into_iter().zip(&objects));

        // Somebody's purge may have taken a shared file since.
        let stored = if self.differential { Some(bucket.list(&folder).await?) } else { None };
        if let Some(gone) = stored.and_then(|stored| objects.iter().find(|object| !holds(&stored, object))) {
            bail!("{} was deleted during the backup", bucket.storage.url(&gone.key));
        }
        let mut objects = objects.into_iter();
        let tables = self.snapshot.tables.iter().map(|((keyspace, folder), table)| manifest::Table {
            keyspace: keyspace.clone(),
            folder: folder.clone(),
            objects: objects.by_ref().take(table.files.len()).collect(),
        });
        Ok(tables.collect())
    }

    /// After a restore or a move to another volume, the files are new to the journal but not to the bucket.
    async fn suggest(&self, bucket: &Bucket, items: &mut [Item<'_>]) -> Result<()> {
        let [latest, _] = layout::latest(&bucket.storage, self.node);
        let Some(name) = bucket.read(&latest).await? else { return Ok(()) };
        let keys = Keys { storage: &bucket.storage, node: self.node, name: &String::from_utf8_lossy(&name) };
        let Ok(manifest) = Manifest::read(bucket, keys).await else { return Ok(()) };
        let mut unknown: HashMap<_, _> = (items.iter_mut().filter(|item| item.known.is_none()))
            .map(|item| (format!("{}/{}", item.place, item.file.name), item))
            .collect();
        for table in manifest.tables {
            for object in table.objects.into_iter().filter(|object| object.blake3.is_some()) {
                let item = unknown.get_mut(&format!("{}/{}/{}", table.keyspace, table.folder, object.file()));
                if let Some(item) = item.filter(|item| item.file.size() == object.size) {
                    item.likely = Some(object);
                }
            }
        }
        Ok(())
    }

    async fn store(
        &self,
        bucket: &Bucket,
        folder: &str,
        item: &Item<'_>,
        journal: &Journal,
    ) -> Result<Object> {
        let (path, Item { place, file, .. }) = (item.table.path(item.file), item);
        let mut reused = item.known.clone();
        if let Some(likely) = &item.likely {
            let proof = Proof::Blake3(likely.blake3.clone().unwrap_or_default());
            reused = proof.accepts(&digest_of_file(&path, u64::MAX, &proof).await?).then(|| likely.clone());
        }
        if let Some(object) = reused {
            bucket.meter.advance(object.size);
            return Ok(object);
        }
        let unique = if self.differential { format!("{}/", self.snapshot_id) } else { String::new() };
        let key = format!("{folder}/{place}/{unique}{}", file.name);
        let Stored { size, blake3, md5 } = bucket.upload(&path, &key).await?;
        let object = Object { key, md5, size, blake3: Some(blake3) };
        journal.note(file.stamp, &object);
        Ok(object)
    }
}

fn holds(stored: &Listing, object: &Object) -> bool {
    stored.get(&object.key).is_some_and(|listed| listed.size == object.size)
}

async fn mark(bucket: &Bucket, keys: Keys<'_>, event: &str) -> Result<()> {
    let (entries, now) = (bucket.list(&layout::index(keys.storage, keys.name)).await?, Timestamp::now());
    if entries.keys().any(|key| keys.marked(event, key).is_some()) {
        return Ok(());
    }
    bucket.write(&keys.marker(event, now), now.as_second().to_string()).await
}
