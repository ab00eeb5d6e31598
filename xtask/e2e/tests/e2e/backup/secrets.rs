//! The reported MedusaConfiguration, with the datacenter in another namespace, on a store with its own CA.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace,
    cassandra::Cql,
    eventually, images,
    kind::{self, CASSANDRA_DATACENTER, K8SSANDRA_CLUSTER, MEDUSA_CONFIGURATION},
    load_image,
    manifests::{self, find},
    minio::ALIAS,
    store::{self, Store},
    test,
};
use serde_json::{Value, json};

use super::expect_round_trip;
use crate::cassandra::version;

const CONFIGURATION: &str = "global-medusa-config";
const KEY: &str = "global-bucket-key";

#[tokio::test]
async fn seed_002_reaches_a_datacenter_in_another_namespace_and_follows_its_secret() -> Result<()> {
    let Some(mut seed) = manifests::seed("002-medusaconfiguration-same-namespace.yaml")? else {
        return Ok(());
    };
    test("seed-002", async |namespace| {
        let away = Namespace::create(&format!("{}-away", namespace.name)).await?;
        let outcome = Box::pin(run(namespace, &away, &mut seed)).await;
        if outcome.is_err() {
            eprintln!("{}", away.report().await);
        }
        outcome.and(away.delete_itself().await)
    })
    .await
}

async fn run(namespace: &Namespace, away: &Namespace, seed: &mut [Value]) -> Result<()> {
    let store = Store::start("example-backups", true).await?;
    load_image(images::CASSANDRA_4_1).await?;
    let cassandra = &mut find(seed, K8SSANDRA_CLUSTER)?["spec"]["cassandra"];
    cassandra["serverVersion"] = json!(version(images::CASSANDRA_4_1));
    cassandra["datacenters"][0]["metadata"]["namespace"] = json!(away.name);
    let shared = &mut find(seed, MEDUSA_CONFIGURATION)?["spec"]["storageProperties"];
    (shared["host"], shared["port"], shared["secure"]) =
        (json!(ballast_sandbox::HUB_ADDRESS), json!(store.port), json!(true));
    namespace.apply(seed).await?;

    namespace.wait_refused(K8SSANDRA_CLUSTER, "test", "NotGranted").await?;
    ensure!(away.list(kind::SECRET, "").await?.is_empty(), "something crossed without a grant");
    let grant = json!({"metadata": {"annotations": {"ballast.dev/allow-from": namespace.name}}});
    away.patch(kind::NAMESPACE, &away.name, grant).await?;
    namespace.wait_storage("test", "BucketUnreachable", "certificate").await?;
    namespace.wait_ready(K8SSANDRA_CLUSTER, "test").await?;
    let pods = away.incarnations().await?;

    let configure = async |properties: Value| {
        namespace
            .patch(MEDUSA_CONFIGURATION, CONFIGURATION, json!({"spec": {"storageProperties": properties}}))
            .await?;
        namespace.wait_ready(MEDUSA_CONFIGURATION, CONFIGURATION).await
    };
    configure(json!({"sslVerify": false})).await?;
    namespace.wait_storage("test", "BucketUnreachable", "InvalidAccessKeyId").await?;
    let customer_key = format!("{}=\n", "A".repeat(43));
    namespace.apply(&[store.secret(), manifests::secret("sse", &[("key", &customer_key)])]).await?;
    let own = json!({"sslVerify": null, "caSecretRef": {"name": "store"}, "sseCustomerKeySecretRef": {"name": "sse"},
        "storageClass": "REDUCED_REDUNDANCY"});
    configure(own).await?;
    namespace
        .apply(&[manifests::secret(
            KEY,
            &[("credentials", &store::credentials(store::USER, store::PASSWORD))],
        )])
        .await?;
    namespace.wait_storage("test", "Tested", "s3://example-backups/test").await?;

    let cql = Cql::with_secret(away, "test-superuser").await?;
    cql.create_table().await?;
    cql.put("key", "kept").await?;
    expect_round_trip(away, &cql, "own-key").await?;
    let data = store.keys("test/test-dc1-default-sts-0/data/sample").await?.remove(0);
    ensure!(store.read(&data).await.is_err(), "it can be read without the key");
    ensure!(store.mc.run(&["ls", &store.path(&data)]).await?.contains("REDUCED_REDUNDANCY"));

    // Another user, another bucket, and the key of the store.
    store.mc.run(&["mb", &format!("{ALIAS}/second")]).await?;
    store.mc.run(&["admin", "user", "add", ALIAS, "rotated", "a-newer-password"]).await?;
    store.mc.run(&["admin", "policy", "attach", ALIAS, "readwrite", "--user=rotated"]).await?;
    configure(json!({"bucketName": "second", "sseCustomerKeySecretRef": null, "kmsKeyId": store::KMS_KEY}))
        .await?;
    namespace
        .apply(&[manifests::secret(
            KEY,
            &[("credentials", &store::credentials("rotated", "a-newer-password"))],
        )])
        .await?;
    namespace.wait_storage("test", "Tested", "s3://second/test").await?;
    away.back_up("kms").await?;
    let described = store
        .mc
        .run(&["stat", &format!("{ALIAS}/second/test/test-dc1-default-sts-0/kms/meta/manifest.json")])
        .await?;
    ensure!(described.contains("SSE-KMS"), "{described}");
    ensure!(away.incarnations().await? == pods, "a pod restarted");

    namespace.delete(K8SSANDRA_CLUSTER, "test").await?;
    eventually("the copies to go", async || {
        let left = [
            away.find(CASSANDRA_DATACENTER, "dc1").await?,
            away.find(kind::SECRET, "test-backup-storage").await?,
        ];
        ensure!(left == [None, None], "{left:?}");
        Ok(())
    })
    .await?;
    namespace.get(kind::SECRET, KEY).await.map(drop)
}
