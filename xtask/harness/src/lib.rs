//! What the tests, the demo and the benchmark do inside the sandbox. Start at [`test`] and [`Namespace`].

mod audit;
pub mod backup;
pub mod cassandra;
pub mod etcd;
pub mod kind;
mod load;
pub mod manifests;
pub mod minio;
mod namespace;
mod neighbour;
pub mod operator;
mod program;
pub mod recovery;
mod report;
pub mod stand_in;
pub mod store;
mod wait;

use std::{
    panic::{AssertUnwindSafe, resume_unwind},
    time::Duration,
};

use anyhow::Result;
use ballast_corpus::say;
pub use ballast_sandbox::{BOUNDED_CLASS, NodeAction, Sandbox, images};
use futures::FutureExt;
use tokio::sync::RwLock;

pub use crate::{
    audit::{Mark, Write},
    load::Writer,
    namespace::{Namespace, condition, finding, is_ready},
    neighbour::Neighbour,
    program::{kubectl, run},
    wait::{eventually, within},
};

static MACHINE: RwLock<()> = RwLock::const_new(());

/// Runs `body` in a new namespace, which is deleted afterwards. A failure prints statuses, events and logs.
pub async fn test(name: &str, body: impl AsyncFnOnce(&Namespace) -> Result<()>) -> Result<()> {
    let _shared = MACHINE.read().await;
    in_namespace(name, body).await
}

/// A [`test`] with no other beside it: for one that kills the operator or a node, or needs every core.
pub async fn test_alone(name: &str, body: impl AsyncFnOnce(&Namespace) -> Result<()>) -> Result<()> {
    // Queuing would hold back the shared tests that could run meanwhile.
    let _exclusive =
        within(Duration::from_hours(1), "the machine", async || Ok(MACHINE.try_write()?)).await?;
    in_namespace(name, body).await
}

async fn in_namespace(name: &str, body: impl AsyncFnOnce(&Namespace) -> Result<()>) -> Result<()> {
    let namespace = Namespace::create(&format!("{name}-{:04x}", rand::random::<u16>())).await?;
    let started = std::time::Instant::now();
    let outcome = AssertUnwindSafe(body(&namespace)).catch_unwind().await;
    say(&format!("{name} took {:.0} s", started.elapsed().as_secs_f32()));
    if !matches!(outcome, Ok(Ok(()))) {
        eprintln!("{}", namespace.report().await);
    }
    let deleted = namespace.delete_itself().await;
    outcome.unwrap_or_else(|panic| resume_unwind(panic)).and(deleted)
}

/// An administrator's client.
pub async fn client() -> Result<kube::Client> {
    // Outside the sandbox this would be a client of whatever cluster the developer last used.
    Sandbox::current()?;
    // It fails only if a provider is already set.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    Ok(kube::Client::try_default().await?)
}

/// Loads one of [`images`] into the nodes, unless they have it.
pub async fn load_image(reference: &str) -> Result<()> {
    let reference = reference.to_owned();
    tokio::task::spawn_blocking(move || Sandbox::current()?.load_image(&reference)).await?
}
