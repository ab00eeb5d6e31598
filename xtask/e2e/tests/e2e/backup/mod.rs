//! Backups and restores, against real stores.

pub mod clouds;
pub mod etcd;
mod medusa;
mod recovery;
mod restores;
mod secrets;

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace, cassandra::Cql, kind::K8SSANDRA_CLUSTER, load_image, manifests, manifests::name,
};
use serde_json::{Value, json};

use crate::{cassandra::version, expect_output};

const TABLE: &str = "sample.pairs";

/// The example in one rack, with these `storageProperties`.
fn cluster(name: &str, image: &str, size: usize, properties: &Value) -> Result<Value> {
    let mut cluster = manifests::example("cassandra.yaml")?.remove(0);
    cluster["metadata"]["name"] = json!(name);
    cluster["spec"]["medusa"] = json!({"storageProperties": properties});
    let cassandra = &mut cluster["spec"]["cassandra"];
    cassandra["serverVersion"] = json!(version(image));
    cassandra["datacenters"] = json!([{"metadata": {"name": "dc1"}, "size": size}]);
    Ok(cluster)
}

async fn start(namespace: &Namespace, image: &str, cluster: &Value) -> Result<Cql> {
    load_image(image).await?;
    namespace.restrict().await?;
    namespace.apply(std::slice::from_ref(cluster)).await?;
    log_in(namespace, name(cluster)).await
}

async fn log_in(namespace: &Namespace, cluster: &str) -> Result<Cql> {
    namespace.wait_ready(K8SSANDRA_CLUSTER, cluster).await?;
    Cql::with_secret(namespace, &format!("{cluster}-superuser")).await
}

/// Backs up the table that `expect_service` has filled, empties it, and has a restore of only that bring it back.
pub async fn expect_round_trip(namespace: &Namespace, cql: &Cql, backup: &str) -> Result<()> {
    namespace.back_up(backup).await?;
    expect_output(namespace, &["backup", "verify", backup], 0, "are as they were stored").await?;
    cql.query(&format!("DELETE FROM {TABLE} WHERE key = 'key'")).await?;
    namespace.restore(backup, json!({"backup": backup, "tables": [TABLE]})).await?;
    ensure!(cql.get("key").await? == "kept");
    Ok(())
}
