//! The part of `cargo xtask demo` that runs inside the sandbox.

use std::time::Instant;

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace,
    cassandra::Cql,
    condition,
    etcd::Etcdctl,
    eventually, is_ready,
    kind::{self, Kind},
    manifests,
    minio::{Login, Mc},
};

const KEY: &str = "greeting";
const VALUE: &str = "hello";

#[tokio::main]
async fn main() -> Result<()> {
    let namespace = Namespace::create("demo").await?;
    let tour = async {
        tokio::try_join!(etcd(&namespace), minio(&namespace), cassandra(&namespace))?;
        Ok(())
    };
    let outcome: Result<()> = tour.await;
    if outcome.is_err() {
        eprintln!("{}", namespace.report().await);
    }
    outcome
}

async fn etcd(namespace: &Namespace) -> Result<()> {
    bring_up(namespace, "etcd", kind::ETCD_V1ALPHA2, "config").await?;
    let etcd = Etcdctl::through(namespace, "config-client").await?;
    eventually("a write", async || etcd.put(KEY, VALUE).await).await?;
    confirm("etcd", "with etcdctl", &etcd.get(KEY).await?)
}

async fn minio(namespace: &Namespace) -> Result<()> {
    bring_up(namespace, "minio", kind::TENANT, "store").await?;
    let mc = Mc::through_service(namespace, &Login::root(namespace, "store-configuration").await?).await?;
    let path = format!("demo/{KEY}");
    eventually("a write", async || mc.put(&path, VALUE).await).await?;
    confirm("minio", "with mc, over verified TLS", &mc.get(&path).await?)
}

async fn cassandra(namespace: &Namespace) -> Result<()> {
    bring_up(namespace, "cassandra", kind::K8SSANDRA_CLUSTER, "demo").await?;
    let cql = Cql::with_secret(namespace, "demo-superuser").await?;
    cql.create_table().await?;
    cql.put(KEY, VALUE).await?;
    confirm("cassandra", "with a CQL driver, at QUORUM", &cql.get(KEY).await?)
}

/// Applies a system's example, and repeats what its status says until it is ready.
async fn bring_up(namespace: &Namespace, system: &str, kind: Kind, name: &str) -> Result<()> {
    namespace.apply(&manifests::example(&format!("{system}.yaml"))?).await?;
    let (started, mut said) = (Instant::now(), String::new());
    eventually(&format!("{system} to be ready"), async || {
        let resource = namespace.get(kind, name).await?;
        let message = condition(&resource, "Ready")["message"].as_str().unwrap_or_default();
        if !message.is_empty() && message != said {
            println!("{system:>9} {:>3} s  {message}", started.elapsed().as_secs());
            said = message.into();
        }
        ensure!(is_ready(&resource), "{said}");
        Ok(())
    })
    .await
}

fn confirm(system: &str, how: &str, read: &str) -> Result<()> {
    ensure!(read == VALUE, "{system} returned {read:?} for {VALUE:?}");
    println!("{system:>9}        Wrote {VALUE:?} and read it back {how}.");
    Ok(())
}
