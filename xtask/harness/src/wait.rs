//! Waiting, with a limit that only a real failure reaches.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

const PATIENCE_SECONDS: u64 = 300;
const PAUSE: Duration = Duration::from_millis(100);

/// Tries until `attempt` succeeds; after five minutes, or `BALLAST_PATIENCE` seconds, fails with its last error.
pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let seconds = std::env::var("BALLAST_PATIENCE").map_or(Ok(PATIENCE_SECONDS), |text| text.parse())?;
    within(Duration::from_secs(seconds), what, attempt).await
}

pub async fn within<T>(
    limit: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let mut last = anyhow!("the first attempt never ended");
    let attempts = async {
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(error) => last = error,
            }
            sleep(PAUSE).await;
        }
    };
    let outcome = timeout(limit, attempts).await;
    outcome.map_err(|_| last.context(format!("gave up waiting for {what} after {} s", limit.as_secs())))
}
