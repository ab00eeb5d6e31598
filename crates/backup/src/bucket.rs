//! Storage that is open, and the requests that need no transfer.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutPayload, path::Path};

use crate::{
    Meter, Storage,
    connect::connect,
    failure::plain,
    lasting,
    transfer::{Limits, each},
};

/// How many requests for listings and small objects are under way at once.
pub(crate) const REQUESTS: usize = 16;

pub struct Bucket {
    pub storage: Storage,
    /// Counts what is uploaded, downloaded or found to be there already.
    pub meter: Arc<Meter>,
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) limits: Limits,
}

#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub size: u64,
    pub modified: Timestamp,
}

/// By whole key.
pub(crate) type Listing = BTreeMap<String, Listed>;

impl Bucket {
    pub async fn open(storage: Storage, meter: Arc<Meter>) -> Result<Self> {
        let store = connect(&storage).await.with_context(|| format!("cannot open {storage}"))?;
        Ok(Self { limits: Limits::of(&storage), storage, meter, store })
    }

    /// Does all that a backup and a purge would. `name` keeps callers apart.
    pub async fn test_access(&self, name: &str) -> Result<()> {
        let folder = self.storage.key("index/ballast-probe");
        let key = format!("{folder}/{name}");
        self.list(&folder).await?;
        self.write_data(&key, PutPayload::new()).await?;
        // An archive class cannot be read back.
        if self.storage.class.is_none() {
            self.read(&key).await?;
        }
        self.delete(vec![key]).await
    }

    /// Everything below a folder. Only whole segments match, so `b1` does not cover `b10`.
    pub(crate) async fn list(&self, folder: &str) -> Result<Listing> {
        let objects = self.store.list(Some(&path(folder)?)).map_ok(entry).try_collect().await;
        objects.map_err(plain).with_context(|| self.cannot("list", folder))
    }

    /// The names of the folders directly in one, and its objects.
    pub(crate) async fn children(&self, folder: &str) -> Result<(Vec<String>, Listing)> {
        let found = self.store.list_with_delimiter(Some(&path(folder)?)).await;
        let found = found.map_err(plain).with_context(|| self.cannot("list", folder))?;
        let folders = found.common_prefixes.iter().filter_map(Path::filename).map(String::from);
        Ok((folders.collect(), found.objects.into_iter().map(entry).collect()))
    }

    /// `None` if there is no such object.
    pub(crate) async fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.read_tagged(key).await?.map(|(content, _)| content))
    }

    pub(crate) async fn head(&self, key: &str) -> Result<Option<Listed>> {
        match self.store.head(&path(key)?).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(entry(found.map_err(plain).with_context(|| self.cannot("read", key))?).1)),
        }
    }

    /// With the entity tag.
    pub(crate) async fn read_tagged(&self, key: &str) -> Result<Option<(Vec<u8>, String)>> {
        let location = path(key)?;
        let read = async {
            let object = self.store.get(&location).await?;
            let tag = unquoted(object.meta.e_tag.as_deref());
            Ok((object.bytes().await?.into(), tag))
        };
        match read.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            read => read.map(Some).map_err(plain).with_context(|| self.cannot("read", key)),
        }
    }

    pub(crate) async fn write(&self, key: &str, content: impl Into<Vec<u8>>) -> Result<()> {
        let written = self.store.put(&path(key)?, content.into().into()).await;
        written.map(drop).map_err(plain).with_context(|| self.cannot("write", key))
    }

    /// What is gone already is no error.
    pub(crate) async fn delete(&self, keys: Vec<String>) -> Result<()> {
        let batches: Vec<_> = keys.chunks(256).collect();
        each(&batches, 4, |keys| self.delete_batch(keys)).await.map(drop)
    }

    async fn delete_batch(&self, keys: &[String]) -> Result<()> {
        let paths = keys.iter().map(|key| path(key)).collect::<Result<Vec<_>>>()?;
        let mut outcomes = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            if !matches!(outcome, Err(object_store::Error::NotFound { .. })) {
                outcome.map_err(plain).with_context(|| self.cannot("delete", &keys[0]))?;
            }
        }
        Ok(())
    }

    pub(crate) fn cannot(&self, verb: &str, key: &str) -> String {
        format!("cannot {verb} {}", self.storage.url(key))
    }
}

/// Keeps every character as it is, as Medusa does.
pub(crate) fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|_| lasting(format!("{key:?} cannot be the key of an object")))
}

pub(crate) fn unquoted(tag: Option<&str>) -> String {
    tag.unwrap_or_default().trim_matches('"').into()
}

fn entry(object: ObjectMeta) -> (String, Listed) {
    let modified = Timestamp::from_millisecond(object.last_modified.timestamp_millis()).unwrap_or_default();
    (object.location.into(), Listed { size: object.size, modified })
}
