//! Reads a backup: into a staging directory, or only to see that it is whole.

use std::{
    collections::BTreeSet,
    fmt, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{
    Backup, catalog,
    layout::Keys,
    manifest::{Manifest, Object, Table},
};
use crate::{
    Bucket,
    bucket::Listing,
    lasting, readable_size,
    transfer::{Proof, Wanted, digest_of_file, each},
};

/// What must stay free beyond the files themselves, so that the node can go on flushing.
const SPARE_BYTES: u64 = 64 << 20;

pub struct Fetch<'a> {
    pub name: &'a str,
    /// Each node of the backup to read, and the directory that gets its keyspaces.
    pub sources: &'a [(&'a str, PathBuf)],
    /// Given a keyspace and a table's name.
    pub wanted: &'a (dyn Fn(&str, &str) -> bool + Sync),
    /// The data directories. A file there that has the right digest is linked instead of downloaded.
    pub live: &'a [PathBuf],
    /// How many more times the data will be written to this volume.
    pub further_copies: u64,
    pub with_indexes: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verified {
    pub files: u64,
    pub bytes: u64,
    /// Files of Medusa's that have no digest, so that only their size was checked.
    pub unproven: u64,
}

impl fmt::Display for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "All {} files, {} in all, are as they were stored.",
            self.files,
            readable_size(self.bytes)
        )?;
        match self.unproven {
            0 => Ok(()),
            count => write!(f, " Medusa kept no lasting digest of {count} of them, so those were only read."),
        }
    }
}

struct Item<'a> {
    manifest: &'a Manifest,
    table: &'a Table,
    object: &'a Object,
    size: u64,
}

impl Fetch<'_> {
    /// Proves first that every object exists and fits. What an earlier attempt left is checked and kept.
    pub async fn run(&self, bucket: &Bucket) -> Result<()> {
        let mut manifests = Vec::new();
        for (node, _) in self.sources {
            let keys = Keys { storage: &bucket.storage, node, name: self.name };
            let mut manifest = Manifest::read(bucket, keys).await?;
            manifest.tables.retain(|table| (self.wanted)(&table.keyspace, table.name()));
            for table in &mut manifest.tables {
                table.objects.retain(|object| self.with_indexes || !object.file().contains('/'));
            }
            manifests.push((keys, manifest));
        }
        let mut files = Vec::new();
        for ((keys, manifest), (_, directory)) in manifests.iter().zip(self.sources) {
            files.extend(
                items(bucket, *keys, manifest).await?.into_iter().map(|item| (item, directory.as_path())),
            );
            make_folders(manifest, directory)
                .with_context(|| format!("cannot prepare {}", directory.display()))?;
        }
        let total = files.iter().map(|(item, _)| item.size).sum();
        bucket.meter.expect(total);

        let present = each(&files, 2, |(item, directory)| self.reuse(bucket, item, directory)).await?;
        let mut present = present.into_iter();
        files.retain(|_| present.next() == Some(false));
        if let Some((_, directory)) = self.sources.first() {
            let missing: u64 = files.iter().map(|(item, _)| item.size).sum();
            require_room(directory, missing.saturating_add(total.saturating_mul(self.further_copies)))?;
        }
        let downloads = each(&files, bucket.limits.files, |(item, directory)| async {
            bucket.download(&item.wanted(bucket).await?, Some(&directory.join(item.path()))).await
        });
        downloads.await.map(drop)
    }

    async fn reuse(&self, bucket: &Bucket, item: &Item<'_>, directory: &Path) -> Result<bool> {
        let (target, proof) = (directory.join(item.path()), item.manifest.proof(item.object));
        if proof == Proof::None {
            return Ok(false);
        }
        let fits = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() == item.size);
        if !fits(&target) {
            fs::remove_file(&target).ok();
            let live = self.live.iter().map(|live| live.join(item.path())).find(fits);
            let live = live.filter(|_| !item.object.is_mutable());
            if live.is_none_or(|live| fs::hard_link(live, &target).is_err()) {
                return Ok(false);
            }
        }
        let same = proof.accepts(&digest_of_file(&target, u64::MAX, &proof).await?);
        if same {
            bucket.meter.advance(item.size);
        } else {
            fs::remove_file(&target)?;
        }
        Ok(same)
    }
}

/// Reads every byte of a backup, and fails for good at the first fault.
pub async fn verify(bucket: &Bucket, backup: &Backup) -> Result<Verified> {
    backup.require_complete()?;
    bucket.meter.expect(catalog::contents(bucket, backup).await?.bytes);
    let mut verified = Verified::default();
    for node in backup.nodes.keys() {
        let keys = Keys { storage: &bucket.storage, node, name: &backup.name };
        catalog::schema(bucket, &backup.name, node).await?;
        let manifest = Manifest::read(bucket, keys).await?;
        let items = items(bucket, keys, &manifest).await?;
        let read = each(&items, bucket.limits.files, |item| async {
            let wanted = item.wanted(bucket).await?;
            bucket.download(&wanted, None).await.map(|()| (wanted.size, wanted.proof == Proof::None))
        });
        for (size, unproven) in read.await? {
            verified.files += 1;
            verified.bytes += size;
            verified.unproven += u64::from(unproven);
        }
    }
    Ok(verified)
}

/// Fails unless the bucket lists every object at its size.
async fn items<'a>(bucket: &Bucket, keys: Keys<'_>, manifest: &'a Manifest) -> Result<Vec<Item<'a>>> {
    let mut stored = Listing::new();
    for folder in [true, false].map(|differential| keys.data(differential)) {
        if manifest.objects().any(|object| object.key.starts_with(&format!("{folder}/"))) {
            stored.append(&mut bucket.list(&folder).await?);
        }
    }
    let objects =
        manifest.tables.iter().flat_map(|table| table.objects.iter().map(move |object| (table, object)));
    let item = |(table, object): (&'a Table, &'a Object)| {
        let url = || bucket.storage.url(&object.key);
        match stored.get(&object.key).map(|listed| listed.size) {
            None => Err(lasting(format!("{} is missing", url()))),
            Some(size) if size == object.size || object.may_be_replaced() => {
                Ok(Item { manifest, table, object, size })
            }
            Some(size) => {
                Err(lasting(format!("{} has {size} bytes, but {} were stored", url(), object.size)))
            }
        }
    };
    objects.map(item).collect()
}

impl Item<'_> {
    fn path(&self) -> PathBuf {
        self.table.path().join(self.object.file())
    }

    async fn wanted(&self, bucket: &Bucket) -> Result<Wanted<'_>> {
        let key = &self.object.key;
        let mut proof =
            if self.object.may_be_replaced() { Proof::None } else { self.manifest.proof(self.object) };
        if let Some(stem) = key.strip_suffix("-Data.db").filter(|_| proof == Proof::None) {
            let written = bucket.read(&format!("{stem}-Digest.crc32")).await?.unwrap_or_default();
            proof = String::from_utf8_lossy(&written).trim().parse().map_or(Proof::None, Proof::Crc32);
        }
        Ok(Wanted { key, size: self.size, proof })
    }
}

fn make_folders(manifest: &Manifest, directory: &Path) -> std::io::Result<()> {
    let mut folders = BTreeSet::from([PathBuf::new()]);
    for table in &manifest.tables {
        let indexes = table.objects.iter().filter_map(|object| Some(object.file().split_once('/')?.0));
        folders.extend(indexes.chain([""]).map(|index| table.path().join(index)));
    }
    folders.iter().try_for_each(|folder| fs::create_dir_all(directory.join(folder)))
}

fn require_room(directory: &Path, bytes: u64) -> Result<()> {
    let disk = nix::sys::statvfs::statvfs(directory)?;
    #[allow(clippy::useless_conversion, reason = "it is narrower on macOS")]
    let free = u64::from(disk.blocks_available()) * disk.fragment_size();
    let needed = bytes.saturating_add(SPARE_BYTES);
    if free < needed {
        let (needed, free) = (readable_size(needed), readable_size(free));
        return Err(lasting(format!(
            "the restore needs {needed} beside the present data, and the volume has {free} free"
        )));
    }
    Ok(())
}
