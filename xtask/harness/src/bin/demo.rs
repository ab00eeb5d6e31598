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
    minio::ALIAS,
    recovery::{self, KEYS, ROWS},
};

const KEY: &str = "greeting";
const VALUE: &str = "hello";

#[derive(clap::Parser)]
struct Options {
    /// Where the bucket's content is kept between one Kubernetes and the next.
    bucket: String,
    /// This is the next one.
    #[arg(long)]
    again: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let (Options { bucket, again }, namespace) = (clap::Parser::parse(), Namespace::create("demo").await?);
    let outcome =
        if again { start_anew(&namespace, &bucket).await } else { Box::pin(tour(&namespace, &bucket)).await };
    if outcome.is_err() {
        eprintln!("{}", namespace.report().await);
    }
    outcome
}

async fn tour(namespace: &Namespace, bucket: &str) -> Result<()> {
    tokio::try_join!(etcd(namespace), minio(namespace), cassandra(namespace))?;
    recovery::write_and_back_up(namespace).await?;
    println!("\nWrote {ROWS} rows and {KEYS} keys, and backed both databases up into the Tenant.");
    recovery::destroy(namespace).await?;
    println!("Deleted Cassandra and etcd, with their volumes and their Secrets.");
    recover(namespace).await?;
    recovery::tenant_client(namespace)
        .await?
        .run(&["mirror", &format!("{ALIAS}/demo"), bucket])
        .await
        .map(drop)
}

async fn start_anew(namespace: &Namespace, bucket: &str) -> Result<()> {
    bring_up(namespace, "minio", kind::TENANT, "store").await?;
    let (mc, target) = (recovery::tenant_client(namespace).await?, format!("{ALIAS}/demo"));
    eventually("the bucket", async || mc.run(&["mirror", "--overwrite", bucket, &target]).await).await?;
    println!("\nCopied the bucket into a new Tenant.");
    recover(namespace).await
}

async fn recover(namespace: &Namespace) -> Result<()> {
    let started = Instant::now();
    Box::pin(recovery::recover(namespace)).await?;
    println!(
        "Restored both into new clusters, and read every row and key, in {} s.",
        started.elapsed().as_secs()
    );
    Ok(())
}

async fn etcd(namespace: &Namespace) -> Result<()> {
    bring_up(namespace, "etcd", kind::ETCD_V1ALPHA2, "config").await?;
    let etcd = Etcdctl::through(namespace, "config-client").await?;
    eventually("a write", async || etcd.put(KEY, VALUE).await).await?;
    confirm("etcd", "with etcdctl", &etcd.get(KEY).await?)
}

async fn minio(namespace: &Namespace) -> Result<()> {
    bring_up(namespace, "minio", kind::TENANT, "store").await?;
    let mc = recovery::tenant_client(namespace).await?;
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
    namespace.apply(&recovery::example(namespace, &format!("{system}.yaml"))?).await?;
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
