//! Tests against a real API server with no nodes. `cargo xtask test control` runs them.

#![expect(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod adoption;
mod backups;
mod contexts;
mod crashes;
mod crds;
mod installing;
mod neighbours;
mod process;
mod reconciling;
mod replicating;
mod rig;
mod shapes;

use anyhow::Result;
use ballast_harness::{Namespace, condition, kubectl, run};
use serde_json::Value;
use tokio::{process::Command, sync::OnceCell};

const PROGRAM: &str = env!("CARGO_BIN_EXE_ballast-e2e");

fn ballast() -> Command {
    Command::new(PROGRAM)
}

/// A new namespace, on a server that has the CRDs. It goes with the sandbox.
async fn namespace(name: &str) -> Result<Namespace> {
    static CRDS: OnceCell<()> = OnceCell::const_new();
    let install = async || {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, run(ballast().arg("crds"), "").await?)?;
        kubectl(&["apply", "--server-side", "--filename", &file.path().to_string_lossy()]).await?;
        kubectl(&["wait", "--for=condition=Established", "crds", "--all", "--timeout=5m"]).await.map(drop)
    };
    CRDS.get_or_try_init(install).await?;
    Namespace::create(name).await
}

/// With no storage class and no nodes, this is as far as any cluster gets.
fn needs_storage(resource: &Value) -> bool {
    condition(resource, "Ready")["reason"] == "StorageClassMissing"
}
