//! Deletes one datacenter's old backups, and the shared files that no backup needs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Backup,
    catalog::{self, Part},
    layout::{self, Keys, MANIFEST},
    manifest::Manifest,
};
use crate::{Bucket, Retention, bucket::Listing};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Purged {
    pub backups: u64,
    pub objects: u64,
    pub bytes: u64,
    /// Files that no backup needs, but that are too young to go.
    pub in_grace: u64,
}

/// Gives what went, by node. Nodes that have left the ring are covered too.
pub async fn purge(
    bucket: &Bucket,
    datacenter: &str,
    retention: Retention,
    now: Timestamp,
) -> Result<BTreeMap<String, Purged>> {
    let mut backups = catalog::catalog(bucket).await?;
    backups.retain(|backup| backup.datacenter == datacenter);
    let nodes: BTreeSet<_> = backups.iter().flat_map(|backup| backup.nodes.keys()).collect();
    let mut purged: BTreeMap<_, _> =
        nodes.into_iter().map(|node| (node.clone(), Purged::default())).collect();
    for backup in expired(&backups, retention, now) {
        for (node, purged) in purged.iter_mut().filter(|(node, _)| backup.nodes.contains_key(*node)) {
            remove(bucket, Keys { storage: &bucket.storage, node, name: &backup.name }, purged).await?;
        }
    }
    let parts = catalog::parts(bucket, None).await?;
    for (node, purged) in &mut purged {
        let own: Vec<_> = parts.iter().filter(|part| part.node == *node).collect();
        sweep(bucket, node, &own, (retention, now), purged).await?;
    }
    Ok(purged)
}

/// Only complete backups count, so failures never push out a good one.
fn expired(oldest_first: &[Backup], retention: Retention, now: Timestamp) -> Vec<&Backup> {
    let newer =
        |index: usize| oldest_first[index + 1..].iter().filter(|other| other.finished.is_some()).count();
    let numbered = oldest_first.iter().enumerate();
    let old = numbered.filter(|(index, backup)| retention.expires(backup.started, newer(*index), now));
    old.map(|(_, backup)| backup).collect()
}

/// The manifest goes first and the rest of `meta` last, so that a half-deleted backup is neither used nor forgotten.
async fn remove(bucket: &Bucket, keys: Keys<'_>, purged: &mut Purged) -> Result<()> {
    let mut entries = bucket.list(&layout::index(keys.storage, keys.name)).await?;
    entries.retain(|key, _| keys.owns_entry(key));
    bucket.delete(entries.into_keys().collect()).await?;
    let objects = bucket.list(&keys.folder()).await?;
    purged.backups += u64::from(!objects.is_empty());
    let (meta, data): (Listing, Listing) =
        objects.into_iter().partition(|(key, _)| key.starts_with(&keys.meta("")));
    let (manifest, meta) = meta.into_iter().partition(|(key, _)| *key == keys.meta(MANIFEST));
    for objects in [manifest, data, meta] {
        delete(bucket, objects, purged).await?;
    }
    let latest = layout::latest(keys.storage, keys.node);
    if bucket.read(&latest[0]).await?.is_some_and(|name| name == keys.name.as_bytes()) {
        bucket.delete(latest.into()).await?;
    }
    Ok(())
}

async fn sweep(
    bucket: &Bucket,
    node: &str,
    parts: &[&Part],
    (retention, now): (Retention, Timestamp),
    purged: &mut Purged,
) -> Result<()> {
    // A backup that may still be running can reuse any shared file, and has no manifest to say which.
    if parts.iter().max_by_key(|part| part.started).is_some_and(|newest| newest.finished.is_none()) {
        return Ok(());
    }
    let mut unused = bucket.list(&layout::shared(&bucket.storage, node)).await?;
    for part in parts.iter().filter(|part| part.finished.is_some()) {
        let manifest =
            Manifest::read(bucket, Keys { storage: &bucket.storage, node, name: &part.name }).await?;
        for object in manifest.objects() {
            unused.remove(&object.key);
        }
    }
    let (young, old): (Listing, _) =
        unused.into_iter().partition(|(_, file)| retention.in_grace(file.modified, now));
    purged.in_grace = young.len() as u64;
    // So can one that has started since `parts` were read.
    let (names, _) = bucket.children(&bucket.storage.key(node)).await?;
    if names.iter().any(|name| name != layout::SHARED && parts.iter().all(|part| part.name != *name)) {
        return Ok(());
    }
    delete(bucket, old, purged).await
}

async fn delete(bucket: &Bucket, objects: Listing, purged: &mut Purged) -> Result<()> {
    purged.objects += objects.len() as u64;
    purged.bytes += objects.values().map(|object| object.size).sum::<u64>();
    bucket.delete(objects.into_keys().collect()).await
}
