//! A client that keeps writing while something is done to its database.

use std::{cell::Cell, time::Duration};

use anyhow::{Result, ensure};

use crate::{
    cassandra::Cql,
    etcd::Etcdctl,
    eventually,
    minio::{ALIAS, Mc},
};

const BETWEEN_WRITES: Duration = Duration::from_millis(400);

#[expect(async_fn_in_trait, reason = "tests run on one thread")]
pub trait Writer {
    async fn write(&self, key: &str) -> Result<()>;
    async fn stored(&self) -> Result<Vec<String>>;

    /// Fails if a write that was acknowledged during `work` is missing afterwards. Gives how many were refused.
    async fn writes_during(&self, work: impl Future<Output = Result<()>>) -> Result<usize> {
        let (run, done) = (rand::random::<u32>(), Cell::new(false));
        let first = format!("{run:x}-first");
        eventually("a first write", async || self.write(&first).await).await?;
        let writing = async {
            let (mut acknowledged, mut refused) = (vec![first], 0);
            for key in (0..).map(|number| format!("{run:x}-{number}")).take_while(|_| !done.get()) {
                match self.write(&key).await {
                    Ok(()) => acknowledged.push(key),
                    Err(_) => refused += 1,
                }
                tokio::time::sleep(BETWEEN_WRITES).await;
            }
            Ok((acknowledged, refused))
        };
        let ((acknowledged, refused), ()) =
            tokio::try_join!(writing, async { work.await.map(|()| done.set(true)) })?;
        // A member that has yet to find a restarted peer reads less than is stored.
        eventually("every acknowledged write", async || {
            let stored = self.stored().await?;
            let lost: Vec<_> = acknowledged.iter().filter(|key| !stored.contains(key)).collect();
            ensure!(lost.is_empty(), "these were lost: {lost:?}");
            Ok(())
        })
        .await?;
        ballast_corpus::say(&format!(
            "{} writes were acknowledged and {refused} refused",
            acknowledged.len()
        ));
        Ok(refused)
    }
}

impl Writer for Etcdctl {
    async fn write(&self, key: &str) -> Result<()> {
        self.put(&format!("load/{key}"), "value").await
    }

    async fn stored(&self) -> Result<Vec<String>> {
        let keys = self.run(&["get", "--prefix", "--keys-only", "load/"]).await?;
        Ok(keys.lines().filter_map(|key| key.strip_prefix("load/")).map(String::from).collect())
    }
}

/// Into the example's bucket.
impl Writer for Mc {
    async fn write(&self, key: &str) -> Result<()> {
        self.put(&format!("demo/load/{key}"), &format!("{key}\n")).await
    }

    async fn stored(&self) -> Result<Vec<String>> {
        let folder = tempfile::TempDir::new()?;
        self.run(&["mirror", &format!("{ALIAS}/demo/load"), &folder.path().to_string_lossy()]).await?;
        folder
            .path()
            .read_dir()?
            .map(|file| Ok(std::fs::read_to_string(file?.path())?.trim().into()))
            .collect()
    }
}

impl Writer for Cql {
    async fn write(&self, key: &str) -> Result<()> {
        self.put(key, "value").await
    }

    async fn stored(&self) -> Result<Vec<String>> {
        Ok(self.query("SELECT key FROM sample.pairs").await?.concat())
    }
}
