//! One node's backup or download with no Cassandra, for `cargo xtask bench backup`.
//!
//! `transfer up|down NAME VOLUME`, with the storage as JSON on standard input. `VOLUME/data` has a snapshot `bench`.

use std::{path::Path, sync::Arc};

use anyhow::{Result, bail};
use ballast_backup::{
    Bucket,
    medusa::{Fetch, Member, Snapshot, Take},
};

const NODE: &str = "node";

fn main() -> Result<()> {
    let [_, direction, name, volume] = &std::env::args().collect::<Vec<_>>()[..] else {
        bail!("give a direction, a name and a volume");
    };
    // As the sidecar's.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(8).build()?;
    runtime.block_on(async {
        let bucket = Bucket::open(serde_json::from_reader(std::io::stdin())?, Arc::default()).await?;
        if direction == "up" {
            up(&bucket, name, volume.as_ref()).await
        } else {
            down(&bucket, name, volume.as_ref()).await
        }
    })
}

async fn up(bucket: &Bucket, name: &str, volume: &Path) -> Result<()> {
    let take = Take {
        node: NODE,
        name,
        differential: true,
        request: name,
        snapshot: &Snapshot::find(&[volume.join("data")], "bench")?,
        snapshot_id: name,
        schema: "",
        datacenter: "dc1",
        ring: &[Member { node: NODE.into(), rack: "r1".into(), tokens: vec!["0".into()] }],
        release: "4.1.10",
        journal_directory: volume,
    };
    take.run(bucket).await
}

async fn down(bucket: &Bucket, name: &str, volume: &Path) -> Result<()> {
    let sources = &[(NODE, volume.to_owned())];
    Fetch { name, sources, wanted: &|_, _| true, live: &[], further_copies: 0, with_indexes: true }
        .run(bucket)
        .await
}
