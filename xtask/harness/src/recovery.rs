//! The loss of Cassandra and etcd, and their return from a Tenant's bucket. The demo shows it, and a test repeats it.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    Namespace,
    backup::job,
    cassandra::Cql,
    etcd::Etcdctl,
    eventually,
    kind::{self, ETCD_SCHEDULE, ETCD_SNAPSHOT, ETCD_V1ALPHA2, K8SSANDRA_CLUSTER, RESTORE_JOB},
    manifests::{self, find, name},
    minio::{Login, Mc},
};

pub const BACKUP: &str = "before-the-loss";
pub const ROWS: usize = 2000;
pub const KEYS: usize = 100;
const TABLE: &str = "sample.pairs";

/// A file of `examples/`, with backups turned on and aimed at this namespace's Tenant.
pub fn example(namespace: &Namespace, file: &str) -> Result<Vec<Value>> {
    let text = json!(manifests::example(file)?)
        .to_string()
        .replace(".demo.svc", &format!(".{}.svc", namespace.name));
    let mut objects: Vec<Value> = serde_json::from_str(&text)?;
    if let Ok(cluster) = find(&mut objects, K8SSANDRA_CLUSTER) {
        cluster["spec"]["medusa"] =
            json!({"medusaConfigurationRef": {"name": "store"}, "storageProperties": {"prefix": "demo"}});
    }
    Ok(objects)
}

fn destination(namespace: &Namespace) -> Result<Value> {
    Ok(find(&mut example(namespace, "backups.yaml")?, ETCD_SCHEDULE)?["spec"]["destination"].take())
}

pub async fn tenant_client(namespace: &Namespace) -> Result<Mc> {
    Mc::through_service(namespace, &Login::root(namespace, "store-configuration").await?).await
}

/// All three examples must be serving.
pub async fn write_and_back_up(namespace: &Namespace) -> Result<()> {
    namespace.apply(&example(namespace, "backups.yaml")?).await?;
    let cql = Cql::with_secret(namespace, "demo-superuser").await?;
    cql.create_table().await?;
    cql.query(&format!("TRUNCATE {TABLE}")).await?;
    cql.fill(TABLE, 0..ROWS).await?;
    let etcd = Etcdctl::through(namespace, "config-client").await?;
    for number in 0..KEYS {
        eventually("a write", async || etcd.put(&format!("saved/{number:03}"), &number.to_string()).await)
            .await?;
    }
    let spec = json!({"clusterRef": {"name": "config"}, "destination": destination(namespace)?});
    namespace.apply(&[manifests::object(ETCD_SNAPSHOT, BACKUP, json!({"spec": spec}))]).await?;
    namespace.back_up(BACKUP).await?;
    namespace.wait_succeeded(ETCD_SNAPSHOT, BACKUP).await.map(drop)
}

/// Leaves the Tenant, and nothing of the other two: no volume, no login and no record.
pub async fn destroy(namespace: &Namespace) -> Result<()> {
    namespace.delete(K8SSANDRA_CLUSTER, "demo").await?;
    namespace.delete(ETCD_V1ALPHA2, "config").await?;
    namespace.delete(kind::MEDUSA_BACKUP, BACKUP).await?;
    namespace.delete(ETCD_SNAPSHOT, BACKUP).await?;
    for kind in [kind::POD, kind::CLAIM, kind::SECRET] {
        eventually(&format!("every {} of theirs to go", kind.name), async || {
            let mut left = namespace.list(kind, "").await?;
            left.retain(|object| !name(object).contains("store") && name(object) != "backup-keys");
            for object in &left {
                namespace
                    .api(kind)
                    .delete(name(object), &kube::api::DeleteParams::default().grace_period(0))
                    .await?;
            }
            ensure!(left.is_empty(), "{} are left", left.len());
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// From the manifests and the bucket alone, all applied at once. Reads every row and key.
pub async fn recover(namespace: &Namespace) -> Result<()> {
    let mut source = destination(namespace)?;
    source["s3"]["key"] = json!(format!("config/{BACKUP}.db"));
    let mut all = ["backups.yaml", "cassandra.yaml", "etcd.yaml"]
        .map(|file| example(namespace, file))
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .concat();
    find(&mut all, ETCD_V1ALPHA2)?["spec"]["bootstrap"] = json!({"restore": {"source": source}});
    all.push(job(RESTORE_JOB, "recovery", json!({"backup": BACKUP})));
    namespace.apply(&all).await?;

    namespace.wait_succeeded(RESTORE_JOB, "recovery").await?;
    namespace.wait_ready(K8SSANDRA_CLUSTER, "demo").await?;
    Cql::with_secret(namespace, "demo-superuser").await?.expect_rows(TABLE, 0..ROWS).await?;
    namespace.wait_ready(ETCD_V1ALPHA2, "config").await?;
    let etcd = Etcdctl::through(namespace, "config-client").await?;
    let read =
        eventually("a read", async || etcd.run(&["get", "--prefix", "saved/", "--print-value-only"]).await)
            .await?;
    ensure!(read.lines().eq((0..KEYS).map(|number| number.to_string())), "etcd has {read:?}");
    etcd.expect_voters(3).await
}
