//! The reported manifests, with only their sizes, placement, storage class, patch version and endpoints changed.

use std::{sync::atomic::Ordering, time::Duration};

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    Namespace, cassandra::Cql, finding, images, kind::K8SSANDRA_CLUSTER, manifests, test, test_alone,
};
use serde_json::{Value, json};

use super::{expect_service, first_pod, found, jvm_flags, version};
use crate::{
    backup::{clouds::Cloud, expect_round_trip},
    expect_rest,
};

/// Fits every setting of the cluster and of its datacenter to the sandbox.
fn fit(file: &str, image: &str, size: usize) -> Result<Option<Value>> {
    let Some(mut seed) = manifests::seed(file)? else { return Ok(None) };
    let cassandra = &mut seed[0]["spec"]["cassandra"];
    cassandra["serverVersion"] = json!(version(image));
    let resources = json!({"requests": {"cpu": "200m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}});
    for (pointer, value) in [
        ("/size", json!(size)),
        ("/resources", resources),
        ("/config/jvmOptions/heapSize", json!("512Mi")),
        ("/storageConfig/cassandraDataVolumeClaimSpec/storageClassName", json!("standard")),
        ("/storageConfig/cassandraDataVolumeClaimSpec/resources/requests/storage", json!("1Gi")),
        ("/racks/0/affinity/nodeAffinity", Value::Null),
        ("/racks/0/nodeAffinityLabels/topology.kubernetes.io~1zone", json!("zone-a")),
        ("/racks/1/nodeAffinityLabels/topology.kubernetes.io~1zone", json!("zone-b")),
        ("/racks/2/nodeAffinityLabels/topology.kubernetes.io~1zone", json!("zone-c")),
    ] {
        for level in ["", "/datacenters/0"] {
            if let Some(setting) = cassandra.pointer_mut(&format!("{level}{pointer}")) {
                *setting = value.clone();
            }
        }
    }
    ballast_control::merge::drop_nulls(cassandra);
    Ok(Some(seed.remove(0)))
}

/// Every Secret that the pod needs is one that Ballast made for the node itself.
async fn expect_no_storage_secret(namespace: &Namespace) -> Result<()> {
    let pod = first_pod(namespace).await?;
    let volumes = pod["spec"]["volumes"].as_array().context("no volumes")?.iter();
    let mounted: Vec<_> = volumes.filter_map(|volume| volume["secret"]["secretName"].as_str()).collect();
    let is_own = |name: &&str| name.contains("-dc1-config-") || name.ends_with("-agent-tls");
    ensure!(mounted.len() == 2 && mounted.iter().all(is_own), "{mounted:?}");
    ensure!(!pod.to_string().contains("secretKeyRef") && !pod.to_string().contains("secretRef"), "{pod}");
    Ok(())
}

#[tokio::test]
async fn seed_000_with_no_secret_backs_up_as_its_instance() -> Result<()> {
    let Some(mut seed) = fit("000-k8ssandracluster-s3-no-secret.yaml", images::CASSANDRA_3_11, 3)? else {
        return Ok(());
    };
    test_alone("seed-000", async |namespace| {
        let cloud = Cloud::start("prod-k8ssandra-s3-bucket").await?;
        seed["spec"]["cassandra"]["containers"] = json!([cloud.sidecar()]);
        cloud.hop_limit.store(true, Ordering::Relaxed);
        let cluster = found(namespace, images::CASSANDRA_3_11, K8SSANDRA_CLUSTER, &seed).await?;
        let cql = expect_service(namespace, "prod-k8ssandra-superuser", 3).await?;
        let warning = finding(&cluster, "YoungGenerationDropped");
        ensure!(
            warning["field"] == "spec.cassandra.config.jvmOptions.heapNewGenSize",
            "{}",
            cluster["status"]
        );
        let flags = jvm_flags(namespace).await?;
        let has = |flag: &str| flags.iter().any(|other| other == flag);
        ensure!(has("-Xmx512M") && has("-XX:+UseConcMarkSweepGC") && !has("-Xmn31744M"), "{flags:?}");

        let mut racks = cql.query("SELECT rack FROM system.peers").await?.concat();
        racks.dedup();
        ensure!(racks.len() == 2 && racks.iter().all(|rack| rack.starts_with("us-east-1")), "{racks:?}");
        ensure!(
            first_pod(namespace).await?["spec"]["nodeName"] == "node-1",
            "rack us-east-1a is in another zone"
        );
        ensure!(finding(&cluster, "SecretMissing").is_null());
        expect_no_storage_secret(namespace).await?;

        namespace
            .wait_storage("prod-k8ssandra", "BucketUnreachable", "--http-put-response-hop-limit 2")
            .await?;
        cloud.hop_limit.store(false, Ordering::Relaxed);
        namespace.wait_storage("prod-k8ssandra", "Tested", "").await?;
        expect_round_trip(namespace, &cql, "as-instance").await
    })
    .await
}

#[tokio::test]
async fn seed_000_role_based_or_with_an_empty_secret_backs_up_and_restores() -> Result<()> {
    let Some(mut seed) = fit("000-k8ssandracluster-s3-role-based.yaml", images::CASSANDRA_3_11, 1)? else {
        return Ok(());
    };
    test("seed-000-role", async |namespace| {
        let (cloud, name) = (Cloud::start("prod-k8ssandra-s3-bucket").await?, "prod-k8ssandra");
        seed["spec"]["cassandra"]["containers"] = json!([cloud.sidecar()]);
        seed["spec"]["cassandra"]["datacenters"][0]["racks"].as_array_mut().context("no racks")?.truncate(1);
        found(namespace, images::CASSANDRA_3_11, K8SSANDRA_CLUSTER, &seed).await?;
        let cql = expect_service(namespace, "prod-k8ssandra-superuser", 1).await?;
        expect_no_storage_secret(namespace).await?;
        namespace.back_up("role-based").await?;

        namespace.apply(&[manifests::secret("empty", &[])]).await?;
        let workaround = json!({"credentialsType": null, "storageSecretRef": {"name": "empty"}});
        namespace
            .patch(K8SSANDRA_CLUSTER, name, json!({"spec": {"medusa": {"storageProperties": workaround}}}))
            .await?;
        namespace.wait_ready(K8SSANDRA_CLUSTER, name).await?;
        cql.query("DROP KEYSPACE sample").await?;
        namespace.restore("table", json!({"backup": "role-based", "tables": ["sample"]})).await?;
        ensure!(cql.get("key").await? == "kept");
        cql.put("key", "later").await?;
        namespace.restore("whole", json!({"backup": "role-based"})).await?;
        ensure!(Cql::with_secret(namespace, "prod-k8ssandra-superuser").await?.get("key").await? == "kept");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn seed_001_overrides_the_init_container_and_loses_no_step() -> Result<()> {
    let Some(seed) = fit("001-init-container-override.yaml", images::CASSANDRA_4_1, 1)? else {
        return Ok(());
    };
    test("seed-001-init", async |namespace| {
        found(namespace, images::CASSANDRA_4_1, K8SSANDRA_CLUSTER, &seed).await?;
        let cql = expect_service(namespace, "cluster1-superuser", 1).await?;
        let pod = first_pod(namespace).await?;
        let steps = pod["spec"]["initContainers"].as_array().context("no init containers")?;
        let names: Vec<_> = steps.iter().map(|step| &step["name"]).collect();
        ensure!(names == ["ballast-install", "server-config-init"], "{names:?}");
        let asked = json!({"cpu": "1", "memory": "1Gi"});
        ensure!(steps[1]["resources"] == json!({"requests": asked, "limits": asked}), "{}", steps[1]);

        let setting =
            cql.query("SELECT value FROM system_views.settings WHERE name = 'sasi_indexes_enabled'").await?;
        ensure!(setting == [["true"]], "{setting:?}");
        let flags = jvm_flags(namespace).await?;
        for flag in ["-XX:+UseG1GC", "-XX:MaxGCPauseMillis=300", "-XX:G1RSetUpdatingPauseTimePercent=5"] {
            ensure!(flags.iter().any(|other| other == flag), "{flags:?}");
        }
        expect_rest(namespace).await
    })
    .await
}

#[tokio::test]
async fn seed_001_runs_without_its_secret_and_then_backs_up_to_google_and_azure() -> Result<()> {
    let Some(mut seed) = fit("001-medusa-on-4.1.yaml", images::CASSANDRA_4_1, 1)? else { return Ok(()) };
    test("seed-001-medusa", async |namespace| {
        let properties = seed["spec"]["medusa"]["storageProperties"].clone();
        let [bucket, secret] = [&properties["bucketName"], &properties["storageSecretRef"]["name"]].map(|name| name.as_str().unwrap_or_default());
        let cloud = Cloud::start(bucket).await?;
        seed["spec"]["cassandra"]["containers"] = json!([cloud.sidecar()]);
        let cluster = found(namespace, images::CASSANDRA_4_1, K8SSANDRA_CLUSTER, &seed).await?;
        let cql = expect_service(namespace, "production-superuser", 1).await?;
        let warning = finding(&cluster, "SecretMissing");
        ensure!(warning["field"] == "spec.medusa.storageProperties.storageSecretRef.name", "{warning}");
        expect_no_storage_secret(namespace).await?;
        // Large enough to be sent in parts.
        cql.query("CREATE TABLE sample.large (key int PRIMARY KEY, value blob) WITH compression = {'enabled': false}").await?;
        for key in 0..5 {
            cql.session.query_unpaged("INSERT INTO sample.large (key, value) VALUES (?, ?)", (key, vec![7_u8; 2 << 20])).await?;
        }

        let log_in = async |credentials: &str| namespace.apply(&[manifests::secret(secret, &[("credentials", credentials)])]).await;
        log_in(&cloud.google_key().await?).await?;
        namespace.wait_storage("production", "Tested", "gs://").await?;
        expect_round_trip(namespace, &cql, "google").await?;
        log_in("").await?;
        namespace.settle(Duration::from_secs(1)).await?;
        namespace.back_up("google-as-instance").await?;

        let (_azurite, credentials) = cloud.azure(bucket).await?;
        log_in(&credentials).await?;
        let azure = json!({"storageProvider": "azure_blobs", "storageClass": "Cool"});
        namespace.patch(K8SSANDRA_CLUSTER, "production", json!({"spec": {"medusa": {"storageProperties": azure}}})).await?;
        namespace.wait_storage("production", "Tested", "az://").await?;
        expect_round_trip(namespace, &cql, "azure").await
    })
    .await
}
