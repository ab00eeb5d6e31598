//! From an object to a file, or to nowhere, checking it on the way.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use tokio::task::spawn_blocking;

use super::proof::{Hasher, Proof};
use crate::{Bucket, bucket::path, failure::plain, lasting};

/// How much is handed to the disk at a time.
const BATCH: usize = 512 << 10;

pub(crate) struct Wanted<'a> {
    pub key: &'a str,
    pub size: u64,
    pub proof: Proof,
}

struct Sink {
    target: Option<PathBuf>,
    file: Option<File>,
    hasher: Hasher,
}

impl Sink {
    fn take(&mut self, chunks: &[impl AsRef<[u8]>]) -> io::Result<()> {
        if let Some(target) = self.target.take() {
            // Never through an existing name, which may be a link to live data.
            fs::remove_file(&target).ok();
            self.file = Some(File::create_new(target)?);
        }
        for chunk in chunks {
            self.hasher.update(chunk.as_ref());
            self.file.iter_mut().try_for_each(|file| file.write_all(chunk.as_ref()))?;
        }
        Ok(())
    }
}

impl Bucket {
    /// Fails for good if the object is missing or differs. The file is not yet synced.
    pub(crate) async fn download(&self, wanted: &Wanted<'_>, target: Option<&Path>) -> Result<()> {
        let Wanted { key, size, proof } = wanted;
        let damaged = |how: String| lasting(format!("{} {how}", self.storage.url(key)));
        let _turn = if *size > BATCH as u64 { Some(self.limits.large_files.acquire().await?) } else { None };
        let object = match self.store.get(&path(key)?).await {
            Err(object_store::Error::NotFound { .. }) => return Err(damaged("is missing".into())),
            object => object.map_err(plain).with_context(|| self.cannot("read", key))?,
        };
        let mut body = object.into_stream();
        let mut sink = Sink { target: target.map(Into::into), file: None, hasher: proof.hasher() };
        let (mut received, mut ended) = (0, false);
        while !ended && received <= *size {
            let (mut batch, mut length) = (Vec::new(), 0);
            while length < BATCH && !ended {
                let chunk = body.try_next().await.map_err(plain).with_context(|| self.cannot("read", key))?;
                ended = chunk.is_none();
                length += chunk.as_deref().map_or(0, <[u8]>::len);
                batch.extend(chunk);
            }
            let taken = spawn_blocking(move || sink.take(&batch).map(|()| sink)).await?;
            sink = taken.with_context(|| format!("cannot save {key}"))?;
            received += length as u64;
            self.meter.advance(length as u64);
        }
        if received != *size {
            return Err(damaged(format!("does not have the {size} bytes that were stored")));
        }
        if !proof.accepts(&sink.hasher.finish()) {
            return Err(damaged("does not have the digest that was stored".into()));
        }
        Ok(())
    }
}
