//! Tests the bucket in the background: once if that succeeds, and again and again while it fails.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use ballast_backup::{Bucket, Storage};

use super::protocol::Access;

const RETEST_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Tester(Arc<Mutex<Option<Test>>>);

struct Test {
    storage: Storage,
    verdict: Access,
    /// `None` while it runs.
    ended: Option<Instant>,
}

impl Tester {
    /// A failure stands until a new test ends.
    pub fn verdict(&self, storage: Storage, pod: String) -> Access {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let same = latest.as_ref().filter(|test| test.storage == storage);
        let verdict = same.map_or(Access::Testing, |test| test.verdict.clone());
        let is_stale = |test: &Test| test.ended.is_some_and(|ended| ended.elapsed() > RETEST_AFTER);
        if same.is_none_or(|test| test.verdict != Access::Granted && is_stale(test)) {
            *latest = Some(Test { storage: storage.clone(), verdict: verdict.clone(), ended: None });
            let latest = Arc::clone(&self.0);
            tokio::spawn(async move {
                let outcome =
                    async { Bucket::open(storage.clone(), Arc::default()).await?.test_access(&pod).await };
                let verdict = outcome
                    .await
                    .map_or_else(|error| Access::Failed(format!("{error:#}")), |()| Access::Granted);
                let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
                if let Some(test) = latest.as_mut().filter(|test| test.storage == storage) {
                    (test.verdict, test.ended) = (verdict, Some(Instant::now()));
                }
            });
        }
        verdict
    }
}
