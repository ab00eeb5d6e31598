//! Moving files in bounded memory, with a digest of every byte.

mod download;
mod proof;
mod upload;

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
use futures::{StreamExt, TryFutureExt, TryStreamExt, future::BoxFuture, stream};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep_until},
};

pub(crate) use self::{
    download::Wanted,
    proof::{Proof, digest_of_file, md5_hex},
    upload::Stored,
};
use crate::Storage;

const FILES_AT_ONCE: usize = 16;
/// More would only share the same bandwidth, and lose more work to a crash.
const LARGE_FILES_AT_ONCE: usize = 8;
/// All the file content that is in memory at once.
const BUFFER_KIB: u32 = 35 << 10;

#[derive(Debug, Default)]
pub struct Meter {
    done: AtomicU64,
    total: AtomicU64,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

impl Meter {
    pub fn expect(&self, bytes: u64) {
        self.total.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Ordering::Relaxed);
    }

    pub fn read(&self) -> Progress {
        let total = self.total.load(Ordering::Relaxed);
        Progress { done: self.done.load(Ordering::Relaxed).min(total), total }
    }
}

pub(crate) struct Limits {
    pub files: usize,
    large_files: Semaphore,
    buffer: Arc<Semaphore>,
    bytes_per_second: Option<u64>,
    next_upload: Mutex<Instant>,
}

impl Limits {
    pub fn of(storage: &Storage) -> Self {
        Self {
            files: storage.transfers.unwrap_or(FILES_AT_ONCE).clamp(1, 256),
            large_files: Semaphore::new(LARGE_FILES_AT_ONCE),
            buffer: Semaphore::new(BUFFER_KIB as usize).into(),
            bytes_per_second: storage.bytes_per_second.filter(|rate| *rate > 0),
            next_upload: Mutex::new(Instant::now()),
        }
    }

    /// What exceeds the whole buffer has it alone.
    async fn reserve(&self, bytes: u64) -> Result<OwnedSemaphorePermit> {
        let kib = u32::try_from(bytes.div_ceil(1024)).unwrap_or(u32::MAX);
        Ok(Arc::clone(&self.buffer).acquire_many_owned(kib.min(BUFFER_KIB)).await?)
    }

    async fn throttle(&self, bytes: u64) {
        let Some(rate) = self.bytes_per_second else { return };
        let turn = {
            let mut next = self.next_upload.lock().unwrap_or_else(PoisonError::into_inner);
            let turn = Instant::now().max(*next);
            *next = turn + Duration::from_micros(bytes.saturating_mul(1_000_000) / rate);
            turn
        };
        sleep_until(turn).await;
    }
}

/// Works on some items at once, and stops at the first error. The results are in the items' order.
pub(crate) fn each<'a, T: Sync, R: Send + 'a, F: Future<Output = Result<R>> + Send + 'a>(
    items: &'a [T],
    at_once: usize,
    work: impl Fn(&'a T) -> F + Send + 'a,
) -> BoxFuture<'a, Result<Vec<R>>> {
    let numbered = stream::iter(0..items.len())
        .map(move |index| work(&items[index]).map_ok(move |result| (index, result)));
    let in_order = numbered.buffer_unordered(at_once).try_collect().map_ok(|mut results: Vec<_>| {
        results.sort_unstable_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    });
    Box::pin(in_order)
}

/// As Medusa spells it: `1.50 GB`, in powers of 1024.
pub fn readable_size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(5);
    let hundredths = (u128::from(bytes) * 100 + (1 << (10 * power) >> 1)) >> (10 * power);
    let unit = ["B", "KB", "MB", "GB", "TB", "PB"][power as usize];
    format!("{}.{:02} {unit}", hundredths / 100, hundredths % 100)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_spelled_as_medusa_does() {
        assert_eq!(
            [0, 1023, 1536, 3 << 29].map(readable_size),
            ["0.00 B", "1023.00 B", "1.50 KB", "1.50 GB"]
        );
    }
}
