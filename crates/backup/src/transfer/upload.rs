//! From a file to an object, in one reading.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use object_store::{Attribute, Attributes, MultipartUpload};
use tokio::{
    sync::OwnedSemaphorePermit,
    task::{JoinSet, spawn_blocking},
};

use super::proof::Hasher;
use crate::{
    Bucket, Provider,
    bucket::{path, unquoted},
    failure::plain,
};

const PART_SIZE: u64 = 8 << 20;
/// S3's limit.
const MOST_PARTS: u64 = 10_000;

pub(crate) struct Stored {
    pub size: u64,
    pub sha256: String,
    /// What the provider's listing shows as a digest, and so what Medusa compares.
    pub md5: Option<String>,
}

struct Source {
    file: File,
    hasher: Hasher,
}

impl Bucket {
    pub(crate) async fn upload(&self, file: &Path, key: &str) -> Result<Stored> {
        let cannot_read = || format!("cannot read {}", file.display());
        let source = Source { file: File::open(file).with_context(cannot_read)?, hasher: Hasher::sha256() };
        let size = source.file.metadata().with_context(cannot_read)?.len();
        if size > PART_SIZE {
            return self.upload_in_parts(source, size, key).await.with_context(|| self.cannot("write", key));
        }
        let (source, content, _memory) = self.next_part(source, size).await.with_context(cannot_read)?;
        let md5 =
            (self.storage.provider != Provider::S3).then(|| BASE64_STANDARD.encode(Md5::digest(&content)));
        let tag = self.write_data(key, content).await?;
        self.meter.advance(size);
        Ok(Stored { size, sha256: source.hasher.finish(), md5: md5.or(Some(tag)) })
    }

    /// Gives the entity tag.
    pub(crate) async fn write_data(&self, key: &str, content: Vec<u8>) -> Result<String> {
        let written = self.store.put_opts(&path(key)?, content.into(), self.attributes().into()).await;
        Ok(unquoted(written.map_err(plain).with_context(|| self.cannot("write", key))?.e_tag.as_deref()))
    }

    async fn upload_in_parts(&self, source: Source, size: u64, key: &str) -> Result<Stored> {
        let _turn = self.limits.large_files.acquire().await?;
        let mut upload =
            self.store.put_multipart_opts(&path(key)?, self.attributes().into()).await.map_err(plain)?;
        let sent = async {
            let sha256 = self.send_parts(source, size, upload.as_mut()).await?;
            anyhow::Ok((sha256, unquoted(upload.complete().await.map_err(plain)?.e_tag.as_deref())))
        };
        let sent = sent.await;
        if sent.is_err() {
            // The store may be the cause, and then its own lifecycle rules must clear the parts.
            upload.abort().await.ok();
        }
        let (sha256, tag) = sent?;
        let md5 = match self.storage.provider {
            Provider::S3 => Some(tag),
            Provider::Azure => Some("no-md5-hash".into()),
            Provider::Google | Provider::Directory => None,
        };
        Ok(Stored { size, sha256, md5 })
    }

    async fn send_parts(
        &self,
        mut source: Source,
        size: u64,
        upload: &mut dyn MultipartUpload,
    ) -> Result<String> {
        let (part_size, mut requests) = (PART_SIZE.max(size.div_ceil(MOST_PARTS)), JoinSet::new());
        for part in 0..size.div_ceil(part_size) {
            let length = part_size.min(size - part * part_size);
            let (rest, content, memory) = self.next_part(source, length).await?;
            let (request, meter) = (upload.put_part(content.into()), Arc::clone(&self.meter));
            source = rest;
            requests.spawn(async move {
                let _memory = memory;
                request.await.map(|()| meter.advance(length)).map_err(plain)
            });
            while let Some(outcome) = requests.try_join_next() {
                outcome??;
            }
        }
        while let Some(outcome) = requests.join_next().await {
            outcome??;
        }
        Ok(source.hasher.finish())
    }

    async fn next_part(
        &self,
        mut source: Source,
        length: u64,
    ) -> Result<(Source, Vec<u8>, OwnedSemaphorePermit)> {
        let memory = self.limits.reserve(length).await?;
        self.limits.throttle(length).await;
        // Allocated on this thread, since the allocator keeps what each thread has freed.
        let mut content = Vec::with_capacity(length.try_into()?);
        let read = spawn_blocking(move || {
            (&source.file).take(length).read_to_end(&mut content)?;
            source.hasher.update(&content);
            io::Result::Ok((source, content))
        });
        let (source, content) = read.await??;
        ensure!(content.len() as u64 == length, "it shrank while it was read");
        Ok((source, content, memory))
    }

    fn attributes(&self) -> Attributes {
        self.storage.class.clone().map(|class| (Attribute::StorageClass, class)).into_iter().collect()
    }
}
