//! etcd's snapshots: single files that end in the SHA-256 of all that comes before.

use std::{fs::File, os::unix::fs::FileExt, path::Path, sync::LazyLock};

use anyhow::{Context, Result};
use jiff::Timestamp;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::{
    Bucket, Retention,
    bucket::{Listed, Listing},
    lasting,
    transfer::{Proof, Wanted, digest_of_file},
};

pub const SUFFIX: &str = ".db";
const TRAILER: u64 = 32;
/// A database is whole pages, so a file of whole sectors has no trailer.
const SECTOR: u64 = 512;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    /// Below the prefix.
    pub name: String,
    pub size: u64,
    pub modified: Timestamp,
}

/// Those directly below the prefix.
pub async fn list(bucket: &Bucket) -> Result<Vec<Snapshot>> {
    let snapshot = |(key, Listed { size, modified }): (String, Listed)| {
        Some(Snapshot {
            name: key.rsplit('/').next().filter(|name| name.ends_with(SUFFIX))?.into(),
            size,
            modified,
        })
    };
    Ok(bucket.children(&bucket.storage.prefix).await?.1.into_iter().filter_map(snapshot).collect())
}

/// `None` if there is no such file.
pub async fn written(bucket: &Bucket, name: &str) -> Result<Option<Timestamp>> {
    Ok(bucket.head(&bucket.storage.key(name)).await?.map(|file| file.modified))
}

/// Checks a file and stores it. Gives its SHA-256.
pub async fn store(bucket: &Bucket, file: &Path, name: &str) -> Result<String> {
    let key = bucket.storage.key(name);
    if bucket.head(&key).await?.is_some() {
        return Err(lasting(format!("{} exists, and is never overwritten", bucket.storage.url(&key))));
    }
    // Not a lasting failure: the stream may have been cut short.
    check(file).await.map_err(|error| anyhow::anyhow!("etcd's snapshot {error}"))?;
    let size = bucket.upload(file, &key).await?.size;
    digest_of_file(file, size, &Proof::Sha256(String::new())).await
}

/// Downloads a snapshot and checks it. Gives its SHA-256.
pub async fn fetch(bucket: &Bucket, name: &str, file: &Path) -> Result<String> {
    let key = bucket.storage.key(name);
    let url = bucket.storage.url(&key);
    let Listed { size, .. } =
        bucket.head(&key).await?.ok_or_else(|| lasting(format!("{url} does not exist")))?;
    bucket.meter.expect(size);
    bucket.download(&Wanted { key: &key, size, proof: Proof::None }, Some(file)).await?;
    check(file).await.context(url)?;
    digest_of_file(file, size, &Proof::Sha256(String::new())).await
}

async fn check(path: &Path) -> Result<()> {
    let (file, mut trailer) = (File::open(path)?, [0; 32]);
    let size = file.metadata()?.len();
    if size % SECTOR != TRAILER {
        return Err(lasting(
            "has no checksum at its end: it is cut short, or not from `etcdctl snapshot save`",
        ));
    }
    file.read_exact_at(&mut trailer, size - TRAILER)?;
    let proof = Proof::Sha256(hex::encode(trailer));
    if !proof.accepts(&digest_of_file(path, size - TRAILER, &proof).await?) {
        return Err(lasting("does not match the checksum at its end"));
    }
    Ok(())
}

/// What a schedule named `stem` calls a snapshot.
pub fn scheduled_name(stem: &str, revision: i64, time: Timestamp) -> String {
    format!("{stem}-rev{revision}-{}{SUFFIX}", time.strftime("%Y%m%d-%H%M%S"))
}

/// Deletes that schedule's old snapshots, and nothing else.
pub async fn purge(bucket: &Bucket, stem: &str, retention: Retention, now: Timestamp) -> Result<()> {
    let (_, objects) = bucket.children(&bucket.storage.prefix).await?;
    bucket.delete(expired(objects, &bucket.storage.key(stem), retention, now)).await
}

fn expired(objects: Listing, stem: &str, retention: Retention, now: Timestamp) -> Vec<String> {
    static TAIL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^-rev\d+-(\d{8}-\d{6})\.db$").expect("it is valid"));
    let dated = |key: String| {
        let time = format!("{}+0000", &TAIL.captures(key.strip_prefix(stem)?)?[1]);
        Some((Timestamp::strptime("%Y%m%d-%H%M%S%z", time).ok()?, key))
    };
    let mut ours: Vec<_> = objects.into_keys().filter_map(dated).collect();
    ours.sort();
    let newest_first = ours.into_iter().rev().enumerate();
    newest_first
        .filter(|(newer, (time, _))| retention.expires(*time, *newer, now))
        .map(|(_, (_, key))| key)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Failure, medusa::tests::bucket_in};

    fn sealed(page: u8) -> Vec<u8> {
        let pages = [page; 4096];
        [&pages, aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &pages).as_ref()].concat()
    }

    #[tokio::test]
    async fn a_snapshot_is_checked_both_ways_and_never_overwritten() {
        let root = tempfile::tempdir().unwrap();
        let (bucket, file) = (bucket_in(root.path()).await, root.path().join("file"));
        std::fs::write(&file, &sealed(1)[..4000]).unwrap();
        assert!(!Failure::from(store(&bucket, &file, "a.db").await.unwrap_err()).lasting);
        std::fs::write(&file, sealed(1)).unwrap();
        let digest = store(&bucket, &file, "a.db").await.unwrap();
        std::fs::write(&file, sealed(2)).unwrap();
        assert!(Failure::from(store(&bucket, &file, "a.db").await.unwrap_err()).lasting);
        assert_eq!(fetch(&bucket, "a.db", &file).await.unwrap(), digest);

        bucket.write("demo/a.db", [&[0], &sealed(1)[1..]].concat()).await.unwrap();
        let failure = Failure::from(fetch(&bucket, "a.db", &file).await.unwrap_err());
        assert!(failure.lasting && failure.reason.contains("does not match"), "{failure}");
    }

    #[tokio::test]
    async fn retention_keeps_the_newest_and_other_schedules_files() {
        let root = tempfile::tempdir().unwrap();
        let bucket = bucket_in(root.path()).await;
        let day = |number: i64| Timestamp::from_second(number * 86_400).unwrap();
        let names = [("night", 9, 1), ("night", 10, 2), ("night", 3, 3), ("night-2", 1, 1)];
        let names = names.map(|(stem, revision, number)| scheduled_name(stem, revision, day(number)));
        for name in names.iter().map(String::as_str).chain(["night-rev1.db"]) {
            bucket.write(&bucket.storage.key(name), "").await.unwrap();
        }
        let left =
            async || list(&bucket).await.unwrap().into_iter().map(|file| file.name).collect::<Vec<_>>();
        purge(&bucket, "night", Retention { max_count: 2, ..Retention::default() }, day(3)).await.unwrap();
        assert!(left().await.len() == 4 && !left().await.contains(&names[0]));
        purge(&bucket, "night", Retention { max_age_days: 1, ..Retention::default() }, day(99))
            .await
            .unwrap();
        assert_eq!(left().await, [&names[3], "night-rev1.db", &names[2]]);
    }
}
