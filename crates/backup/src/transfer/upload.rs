//! From a file to an object, in one reading.

use std::{fs::File, io::Read, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use object_store::{Attribute, Attributes, MultipartUpload, PutPayload};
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

/// The least that S3 takes, so that the most are under way.
const PART_SIZE: u64 = 5 << 20;
/// A part is held in pieces, which the allocator can reuse and which are hashed while they are in the cache.
const PIECE: u64 = 256 << 10;
/// S3's limit.
const MOST_PARTS: u64 = 10_000;

pub(crate) struct Stored {
    pub size: u64,
    pub blake3: String,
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
        let source = Source {
            file: File::open(file).with_context(cannot_read)?,
            hasher: Hasher::Blake3(Box::default()),
        };
        let size = source.file.metadata().with_context(cannot_read)?.len();
        if size > PART_SIZE {
            return self.upload_in_parts(source, size, key).await.with_context(|| self.cannot("write", key));
        }
        let (source, content, _memory) = self.next_part(source, size).await.with_context(cannot_read)?;
        let md5 = (self.storage.provider != Provider::S3).then(|| {
            BASE64_STANDARD.encode(content.iter().fold(Md5::new(), Digest::chain_update).finalize())
        });
        let tag = self.write_data(key, content).await?;
        self.meter.advance(size);
        Ok(Stored { size, blake3: source.hasher.finish(), md5: md5.or(Some(tag)) })
    }

    /// Gives the entity tag.
    pub(crate) async fn write_data(&self, key: &str, content: PutPayload) -> Result<String> {
        let written = self.store.put_opts(&path(key)?, content, self.attributes().into()).await;
        Ok(unquoted(written.map_err(plain).with_context(|| self.cannot("write", key))?.e_tag.as_deref()))
    }

    async fn upload_in_parts(&self, source: Source, size: u64, key: &str) -> Result<Stored> {
        let _turn = self.limits.large_files.acquire().await?;
        let mut upload =
            self.store.put_multipart_opts(&path(key)?, self.attributes().into()).await.map_err(plain)?;
        let sent = async {
            let blake3 = self.send_parts(source, size, upload.as_mut()).await?;
            anyhow::Ok((blake3, unquoted(upload.complete().await.map_err(plain)?.e_tag.as_deref())))
        };
        let sent = sent.await;
        if sent.is_err() {
            // The store may be the cause, and then its own lifecycle rules must clear the parts.
            upload.abort().await.ok();
        }
        let (blake3, tag) = sent?;
        let md5 = match self.storage.provider {
            Provider::S3 => Some(tag),
            Provider::Azure => Some("no-md5-hash".into()),
            Provider::Google | Provider::Directory => None,
        };
        Ok(Stored { size, blake3, md5 })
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
            let (request, meter) = (upload.put_part(content), Arc::clone(&self.meter));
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
    ) -> Result<(Source, PutPayload, OwnedSemaphorePermit)> {
        let memory = self.limits.reserve(length).await?;
        self.limits.throttle(length).await;
        // Allocated on this thread, since the allocator keeps what each thread has freed.
        let sizes = (0..length.div_ceil(PIECE)).map(|piece| PIECE.min(length - piece * PIECE));
        let mut pieces =
            sizes.map(|size| Ok((Vec::with_capacity(size.try_into()?), size))).collect::<Result<Vec<_>>>()?;
        let read = spawn_blocking(move || {
            for (piece, size) in &mut pieces {
                ensure!(
                    (&source.file).take(*size).read_to_end(piece)? as u64 == *size,
                    "it shrank while it was read"
                );
                source.hasher.update(piece);
            }
            Ok((source, pieces.into_iter().flat_map(|(piece, _)| PutPayload::from(piece)).collect()))
        });
        let (source, content) = read.await??;
        Ok((source, content, memory))
    }

    fn attributes(&self) -> Attributes {
        self.storage.class.clone().map(|class| (Attribute::StorageClass, class)).into_iter().collect()
    }
}
