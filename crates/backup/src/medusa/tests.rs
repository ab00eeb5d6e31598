//! Medusa's traps, and what else a backup must survive. The bucket is a directory.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::*;
use crate::{Bucket, Failure, Provider, Retention, Storage, transfer::md5_hex};

const TABLE: &str = "shop/orders-01";
const DATA: &str = "nb-1-big-Data.db";

pub(crate) async fn bucket_in(root: &Path) -> Bucket {
    let directory = root.join("bucket");
    fs::create_dir_all(&directory).unwrap();
    let bucket = directory.display().to_string();
    let storage =
        Storage { provider: Provider::Directory, bucket, prefix: "demo".into(), ..Storage::default() };
    Bucket::open(storage, Arc::default()).await.unwrap()
}

struct Rig {
    root: TempDir,
    bucket: Bucket,
    ring: Vec<&'static str>,
}

impl Rig {
    async fn new(ring: &[&'static str]) -> Self {
        let root = tempfile::tempdir().unwrap();
        Self { bucket: bucket_in(root.path()).await, root, ring: ring.into() }
    }

    fn path(&self, below: &str) -> PathBuf {
        self.root.path().join(below)
    }

    /// As Cassandra does, it writes a new file and never into an old one.
    fn put(&self, file: &str, content: impl AsRef<[u8]>) {
        write(&self.path("new"), content);
        let path = self.path(&format!("data/{TABLE}/snapshots/s/{file}"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(self.path("new"), path).unwrap();
    }

    async fn attempt(&self, node: &str, name: &str, request: &str, differential: bool) -> Result<()> {
        let member =
            |node: &&str| Member { node: (*node).into(), rack: "r1".into(), tokens: vec!["-1".into()] };
        fs::create_dir_all(self.path(node)).unwrap();
        // Backups are ordered by their times.
        tokio::time::sleep(Duration::from_millis(15)).await;
        let take = Take {
            node,
            name,
            differential,
            request,
            snapshot: &Snapshot::find(&[self.path("data")], "s")?,
            snapshot_id: &md5_hex(request.as_bytes())[..8],
            schema: "",
            datacenter: "dc1",
            ring: &self.ring.iter().map(member).collect::<Vec<_>>(),
            release: "4.1.10",
            journal_directory: &self.path(node),
        };
        take.run(&self.bucket).await
    }

    async fn back_up(&self, name: &str) {
        for node in &self.ring {
            self.attempt(node, name, name, true).await.unwrap();
        }
    }

    async fn restore(&self, name: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let target = self.path(&format!("restored-{name}"));
        let sources = [(self.ring[0], target.clone())];
        let live = [self.path("live")];
        let fetch = Fetch {
            name,
            sources: &sources,
            wanted: &|_, _| true,
            live: &live,
            further_copies: 0,
            with_indexes: true,
        };
        fetch.run(&self.bucket).await.map(|()| files(&target.join(TABLE)))
    }

    async fn verify(&self, name: &str) -> Result<Verified> {
        verify(&self.bucket, &find(&self.bucket, name).await?[0]).await
    }

    async fn keep(&self, max_count: u32) -> BTreeMap<String, Purged> {
        purge(&self.bucket, "dc1", Retention { max_count, ..Retention::default() }, Timestamp::now())
            .await
            .unwrap()
    }

    async fn names(&self) -> Vec<String> {
        catalog(&self.bucket).await.unwrap().into_iter().map(|backup| backup.name).collect()
    }

    fn shared(&self) -> BTreeMap<String, Vec<u8>> {
        files(&self.path("bucket/demo/n/data"))
    }

    fn only_shared(&self) -> PathBuf {
        self.path("bucket/demo/n/data").join(self.shared().pop_first().unwrap().0)
    }

    /// A full backup as Medusa writes it: each file's content, and its entry's `MD5`.
    fn medusas(&self, name: &str, objects: &[(&str, &str, Value)]) {
        let key = |file: &str| format!("demo/n/{name}/{file}");
        let entry = |(file, content, md5): &(&str, &str, Value)| {
            let key = key(&format!("data/{TABLE}/{file}"));
            write(&self.path("bucket").join(&key), content);
            json!({"path": key, "MD5": md5, "size": content.len()})
        };
        let objects: Vec<_> = objects.iter().map(entry).collect();
        let manifest = json!([{"keyspace": "shop", "columnfamily": "orders-01", "objects": objects}]);
        let ring = json!({"n": {"tokens": [1], "is_up": true, "rack": "r1", "dc": "dc1"}});
        for (file, content) in
            [("schema.cql", json!("")), ("tokenmap.json", ring), ("manifest.json", manifest)]
        {
            write(&self.path("bucket").join(key(&format!("meta/{file}"))), content.to_string());
        }
    }
}

fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let all = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let name = |path: &Path| path.strip_prefix(folder).unwrap().display().to_string();
    all.map(|entry| (name(entry.path()), fs::read(entry.path()).unwrap())).collect()
}

#[track_caller]
fn assert_lasting<T>(outcome: Result<T>, words: &str) {
    let failure = Failure::from(outcome.err().expect("it succeeded"));
    assert!(failure.lasting && failure.reason.contains(words), "{failure:?}");
}

#[tokio::test]
async fn every_kind_of_file_comes_back_from_both_kinds_of_backup() {
    let rig = Rig::new(&["n"]).await;
    rig.put(DATA, (0..=250).cycle().take(17 << 20).collect::<Vec<u8>>());
    for (file, content) in
        [(".by_day/nb-1-big-Data.db", "index"), ("nb-1-big-SAI+aa+Meta.db", "sai"), ("empty", "")]
    {
        rig.put(file, content);
    }
    let expected = files(&rig.path(&format!("data/{TABLE}/snapshots/s")));
    rig.put("manifest.json", "Cassandra's own");
    for (name, differential) in [("full", false), ("shared", true)] {
        rig.attempt("n", name, name, differential).await.unwrap();
        assert!(rig.restore(name).await.unwrap() == expected, "{name}");
        assert_eq!(
            rig.verify(name).await.unwrap(),
            Verified { files: 4, bytes: (17 << 20) + 8, unproven: 0 }
        );
    }
}

#[tokio::test]
async fn trap_a_name_reused_at_the_same_size() {
    let rig = Rig::new(&["n"]).await;
    for content in ["old", "new"] {
        rig.put(DATA, content);
        rig.back_up(content).await;
    }
    assert_eq!(rig.restore("new").await.unwrap()[DATA], b"new");
}

#[tokio::test]
async fn trap_a_name_reused_at_another_size() {
    let rig = Rig::new(&["n"]).await;
    for content in ["old", "longer"] {
        rig.put(DATA, content);
        rig.back_up(content).await;
    }
    assert_eq!(rig.restore("old").await.unwrap()[DATA], b"old");
}

#[tokio::test]
async fn trap_a_purge_during_a_backup() {
    let mut rig = Rig::new(&["n"]).await;
    rig.put(DATA, "rows");
    rig.back_up("first").await;
    fs::remove_dir_all(rig.path("bucket/demo/n/first")).unwrap();
    let orphan = rig.only_shared();

    // The throttle holds the backup up, after it has decided to reuse the orphan.
    rig.put("nb-2-big-Data.db", [0; 100]);
    rig.put("nb-3-big-Data.db", [1; 100]);
    let storage = Storage { bytes_per_second: Some(100), ..rig.bucket.storage.clone() };
    rig.bucket = Bucket::open(storage, Arc::default()).await.unwrap();
    let meddle = async {
        while rig.bucket.meter.read().done < 104 {
            tokio::task::yield_now().await;
        }
        rig.keep(1).await;
        fs::remove_file(&orphan).expect("our own purge spares it; this is somebody else's");
    };
    let (outcome, ()) = tokio::join!(rig.attempt("n", "second", "second", true), meddle);
    assert!(!Failure::from(outcome.unwrap_err()).lasting);
    rig.back_up("second").await;
    assert_eq!(rig.restore("second").await.unwrap()[DATA], b"rows");
}

#[tokio::test]
async fn trap_failures_push_out_the_last_good_backup() {
    let rig = Rig::new(&["n", "m"]).await;
    rig.put(DATA, "rows");
    rig.back_up("good").await;
    for name in ["failed-1", "failed-2"] {
        rig.attempt("n", name, name, true).await.unwrap();
    }
    let strict = Retention { max_count: 2, max_age_days: 1, grace_days: 0 };
    purge(&rig.bucket, "dc1", strict, Timestamp::MAX).await.unwrap();
    rig.verify("good").await.unwrap();
    assert_lasting(rig.verify("failed-1").await, "there is no manifest of m");

    rig.back_up("next").await;
    assert_eq!(rig.keep(1).await["n"].backups, 3);
    assert_eq!(rig.names().await, ["next"]);
}

#[tokio::test]
async fn trap_deletion_matches_a_bare_prefix() {
    let mut rig = Rig::new(&["sts-1"]).await;
    rig.put(DATA, "rows");
    rig.back_up("b1").await;
    rig.back_up("b10").await;
    // Another datacenter has a node whose name starts the same.
    rig.ring = vec!["sts-10"];
    rig.back_up("b1").await;
    let tokenmap = rig.path("bucket/demo/sts-10/b1/meta/tokenmap.json");
    write(&tokenmap, fs::read_to_string(&tokenmap).unwrap().replace("dc1", "dc2"));

    rig.keep(1).await;
    assert_eq!(rig.names().await, ["b10", "b1"]);
    let entries = files(&rig.path("bucket/demo/index/backup_index/b1"));
    assert!(
        entries.len() == 6 && entries.keys().all(|entry| entry.contains("sts-10")),
        "{:?}",
        entries.keys()
    );

    fs::remove_dir_all(rig.path("bucket/demo/index")).unwrap();
    rig.keep(1).await;
    for name in ["b10", "b1"] {
        assert_eq!(rig.verify(name).await.unwrap().files, 1);
    }
}

#[tokio::test]
async fn trap_a_restore_checks_no_size_or_digest() {
    let rig = Rig::new(&["n"]).await;
    rig.put(DATA, "rows");
    rig.back_up("b").await;
    let object = rig.only_shared();
    for (content, words) in [("ro", "has 2 bytes"), ("rowz", "digest")] {
        write(&object, content);
        assert_lasting(rig.restore("b").await, words);
        assert_lasting(rig.verify("b").await, words);
    }
    fs::remove_file(object).unwrap();
    assert_lasting(rig.restore("b").await, "is missing");
}

#[tokio::test]
async fn trap_a_missing_manifest_passes() {
    let rig = Rig::new(&["n"]).await;
    rig.put(DATA, "rows");
    rig.back_up("b").await;
    fs::remove_file(rig.path("bucket/demo/n/b/meta/manifest.json")).unwrap();
    assert_lasting(rig.verify("b").await, "no manifest of n");
    assert_lasting(rig.restore("b").await, "manifest.json is missing");
}

#[test]
fn trap_a_name_that_breaks_the_index() {
    for name in ["unfinished-1", "before-schema-change", "data", "incremental"] {
        assert!(check_name(name, false).is_err(), "{name}");
    }
    assert_eq!(check_name("data-differential", true), Ok(()));
}

#[tokio::test]
async fn trap_a_name_that_ends_in_nodes() {
    let rig = Rig::new(&["n"]).await;
    rig.medusas("all-nodes", &[("all-nodes/nb-1-big-Data.db", "rows", Value::Null)]);
    assert_eq!(rig.restore("all-nodes").await.unwrap().into_keys().collect::<Vec<_>>(), [DATA]);
}

#[test]
fn trap_a_prefix_of_one_character() {
    for prefix in ["a", "é", "a/b", "demo/", ".."] {
        assert!(check_prefix(prefix).is_err(), "{prefix}");
    }
    assert_eq!(check_prefix("db"), Ok(()));
}

#[tokio::test]
async fn unchanged_files_are_neither_read_nor_uploaded_again() {
    let rig = Rig::new(&["n"]).await;
    rig.put(DATA, "rows");
    rig.back_up("first").await;
    // Other bytes behind the same inode, size and time show whether the file is read.
    let live = rig.path(&format!("data/{TABLE}/snapshots/s/{DATA}"));
    let time = live.metadata().unwrap().modified().unwrap();
    fs::write(&live, "read").unwrap();
    fs::File::open(&live).unwrap().set_modified(time).unwrap();
    rig.back_up("second").await;
    assert_eq!(rig.shared().into_values().collect::<Vec<_>>(), [b"rows"]);

    rig.put(DATA, "rows");
    fs::remove_dir_all(rig.path("n")).unwrap();
    rig.back_up("on-a-new-volume").await;
    assert_eq!(rig.shared().len(), 1);
}

#[tokio::test]
async fn a_name_belongs_to_the_request_that_took_it() {
    let rig = Rig::new(&["n"]).await;
    rig.put(DATA, "old");
    rig.attempt("n", "b", "first", false).await.unwrap();
    let before = files(&rig.path("bucket"));
    rig.put(DATA, "new");
    rig.attempt("n", "b", "first", false).await.unwrap();
    assert_lasting(rig.attempt("n", "b", "second", false).await, "never overwritten");
    assert_eq!(files(&rig.path("bucket")), before);
}

#[tokio::test]
async fn a_purge_frees_shared_files_once_their_grace_is_over() {
    let rig = Rig::new(&["n"]).await;
    for content in ["old", "new"] {
        rig.put(DATA, content);
        rig.back_up(content).await;
    }
    let retention = Retention { max_count: 1, max_age_days: 0, grace_days: 10 };
    assert_eq!(purge(&rig.bucket, "dc1", retention, Timestamp::now()).await.unwrap()["n"].in_grace, 1);
    let later = purge(&rig.bucket, "dc1", retention, Timestamp::MAX).await.unwrap()["n"];
    assert_eq!(later, Purged { backups: 0, objects: 1, bytes: 3, in_grace: 0 });
    assert_eq!(rig.shared().into_values().collect::<Vec<_>>(), [b"new"]);
}

#[tokio::test]
async fn medusas_files_are_checked_by_whatever_digest_they_have() {
    let rig = Rig::new(&["n"]).await;
    let crc = crc32fast::hash(b"rows").to_string();
    let proofs = [json!(md5_hex(b"rows")), json!(base64_md5("rows")), json!("no-md5-hash")];
    for md5 in proofs {
        let stored = |content| [(DATA, content, md5.clone()), ("nb-1-big-Digest.crc32", &*crc, Value::Null)];
        rig.medusas("b", &stored("rows"));
        assert_eq!(rig.verify("b").await.unwrap().unproven, 1, "{md5}");
        rig.medusas("b", &stored("rowz"));
        assert_lasting(rig.verify("b").await, "digest");
    }
}

fn base64_md5(content: &str) -> String {
    base64::Engine::encode(
        &base64::prelude::BASE64_STANDARD,
        hex::decode(md5_hex(content.as_bytes())).unwrap(),
    )
}

#[tokio::test]
async fn a_restore_links_matching_live_files_and_never_writes_into_one() {
    let rig = Rig::new(&["n"]).await;
    let other = "nb-2-big-Data.db";
    for (file, stored, live) in [(DATA, "same", "same"), (other, "then", "late")] {
        rig.put(file, stored);
        write(&rig.path(&format!("live/{TABLE}/{file}")), live);
    }
    rig.back_up("b").await;
    write(&rig.only_shared(), "gone");
    let restored = rig.restore("b").await.unwrap();
    assert_eq!([&restored[DATA], &restored[other]], [b"same", b"then"]);
    assert_eq!(files(&rig.path(&format!("live/{TABLE}")))[other], b"late");
}

#[tokio::test]
async fn a_restore_that_cannot_fit_or_that_leaves_its_folder_downloads_nothing() {
    let rig = Rig::new(&["n"]).await;
    rig.medusas("b", &[(DATA, "rows", Value::Null)]);
    let sources = [("n", rig.path("staged"))];
    let wanted = &|_: &str, _: &str| true;
    let fetch = Fetch {
        name: "b",
        sources: &sources,
        wanted,
        live: &[],
        further_copies: 1 << 58,
        with_indexes: true,
    };
    assert_lasting(fetch.run(&rig.bucket).await, "the volume has");
    assert!(files(&rig.path("staged")).is_empty());

    let manifest = rig.path("bucket/demo/n/b/meta/manifest.json");
    write(&manifest, fs::read_to_string(&manifest).unwrap().replace(r#""shop""#, r#""..""#));
    assert_lasting(rig.restore("b").await, "outside its table");
}
