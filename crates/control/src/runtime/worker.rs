//! Decides when one resource's next pass starts.

use std::{future::pending, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{
    Shared,
    pass::{Next, Pass},
};
use crate::{Reader, cache::Key};

/// A pass that waits longer than this, on a dead database say, gives its turn to another and goes on beside it.
const LONGEST_TURN: Duration = Duration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(10);

/// Returns the key once the resource is gone.
pub(super) async fn work(shared: Arc<Shared>, run: fn(Pass) -> BoxFuture<'static, Next>, key: Key) -> Key {
    let span =
        tracing::info_span!("resource", kind = key.kind.name, namespace = key.namespace, name = key.name);
    let mut pace = Pace::default();
    loop {
        let turn = shared.turns.acquire().await;
        let reader = Arc::new(Reader::new(shared.api.clone(), shared.cache.clone()));
        let Ok(Some(manifest)) = reader.get::<Value>(key.kind, &key.namespace, &key.name).await else {
            return key;
        };
        let pass = run(Pass {
            kind: key.kind,
            manifest,
            reader: reader.clone(),
            settings: shared.settings.clone(),
            fleet: shared.fleet.clone(),
        });
        let mut pass = AssertUnwindSafe(pass.instrument(span.clone())).catch_unwind();
        let in_turn = timeout(LONGEST_TURN, &mut pass).await;
        drop(turn);
        let next = match in_turn {
            Ok(next) => next,
            Err(_) => (&mut pass).await,
        };
        drop(pass);

        // A bug that one resource trips must not take the others down.
        let next = next.unwrap_or_else(|_| Next::retry());
        let delay = [pace.delay_after(&next), next.recheck].into_iter().flatten().min();
        tokio::select! {
            () = reader.wake.notified() => {}
            () = or_never(delay.map(sleep)) => {}
            // A long poll that ends at once, on a refused connection say, must not spin the loop.
            _ = futures::future::join(or_never(next.long_poll), sleep(FIRST_RETRY)) => {}
        }
    }
}

async fn or_never(future: Option<impl Future<Output = ()>>) {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

/// Goes on at once while passes make progress, and slows down while they fail or repeat the same calls.
#[derive(Default)]
struct Pace {
    last_calls: Vec<String>,
    delay: Duration,
}

impl Pace {
    fn delay_after(&mut self, next: &Next) -> Option<Duration> {
        let stuck = next.failed || (!next.calls.is_empty() && next.calls == self.last_calls);
        self.last_calls.clone_from(&next.calls);
        self.delay = if stuck { (self.delay * 3 / 2).clamp(FIRST_RETRY, LAST_RETRY) } else { Duration::ZERO };
        (stuck || !next.calls.is_empty()).then_some(self.delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_goes_on_at_once_and_repetition_slows_down() {
        let called = |call: &str| Next { calls: vec![call.into()], ..Next::default() };
        let mut pace = Pace::default();
        assert_eq!(pace.delay_after(&called("add")), Some(Duration::ZERO));
        assert_eq!(pace.delay_after(&called("promote")), Some(Duration::ZERO));
        assert_eq!(pace.delay_after(&called("promote")), Some(FIRST_RETRY));
        assert_eq!((0..30).filter_map(|_| pace.delay_after(&Next::retry())).last(), Some(LAST_RETRY));
        assert_eq!(pace.delay_after(&Next::default()), None);
        assert_eq!(pace.delay_after(&Next::retry()), Some(FIRST_RETRY));
    }
}
