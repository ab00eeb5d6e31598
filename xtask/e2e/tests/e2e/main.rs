//! Tests against real kubelets and real databases, with the operator in a pod. `cargo xtask test e2e` runs them.

mod cassandra;
mod etcd;
mod minio;
mod sandbox;

use std::time::Duration;

use anyhow::Result;
use ballast_harness::Namespace;

/// Longer than any planner waits before it looks again.
const REST: Duration = Duration::from_secs(12);

/// Fails unless the operator comes to rest: no write, and so no event.
async fn expect_rest(namespace: &Namespace) -> Result<()> {
    namespace.settle(Duration::from_secs(3)).await?;
    namespace.expect_no_writes(REST).await
}
