//! The reported manifests, with only their sizes, placement, storage class and patch version changed.

use anyhow::{Context, Result, ensure};
use ballast_harness::{Namespace, finding, images, kind::K8SSANDRA_CLUSTER, manifests, test_alone};
use serde_json::{Value, json};

use super::{expect_service, first_pod, found, jvm_flags, version};
use crate::expect_rest;

/// Fits every setting of the cluster and of its datacenter to the sandbox.
fn fit(file: &str, image: &str) -> Result<Option<Value>> {
    let Some(mut seed) = manifests::seed(file)? else { return Ok(None) };
    let cassandra = &mut seed[0]["spec"]["cassandra"];
    cassandra["serverVersion"] = json!(version(image));
    let resources = json!({"requests": {"cpu": "200m", "memory": "1Gi"}, "limits": {"memory": "2Gi"}});
    for (pointer, value) in [
        ("/size", json!(3)),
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

async fn seed_000(file: &str) -> Result<()> {
    let Some(seed) = fit(file, images::CASSANDRA_3_11)? else { return Ok(()) };
    test_alone("seed-000", async |namespace| {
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
        expect_no_storage_secret(namespace).await
    })
    .await
}

#[tokio::test]
async fn seed_000_with_no_secret() -> Result<()> {
    seed_000("000-k8ssandracluster-s3-no-secret.yaml").await
}

#[tokio::test]
async fn seed_000_role_based() -> Result<()> {
    seed_000("000-k8ssandracluster-s3-role-based.yaml").await
}

#[tokio::test]
async fn seed_001_overrides_the_init_container_and_loses_no_step() -> Result<()> {
    let Some(seed) = fit("001-init-container-override.yaml", images::CASSANDRA_4_1)? else { return Ok(()) };
    test_alone("seed-001-init", async |namespace| {
        found(namespace, images::CASSANDRA_4_1, K8SSANDRA_CLUSTER, &seed).await?;
        let cql = expect_service(namespace, "cluster1-superuser", 3).await?;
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
async fn seed_001_runs_without_the_storage_secret_that_it_names() -> Result<()> {
    let Some(seed) = fit("001-medusa-on-4.1.yaml", images::CASSANDRA_4_1)? else { return Ok(()) };
    test_alone("seed-001-medusa", async |namespace| {
        let cluster = found(namespace, images::CASSANDRA_4_1, K8SSANDRA_CLUSTER, &seed).await?;
        expect_service(namespace, "production-superuser", 3).await?;
        let warning = finding(&cluster, "SecretMissing");
        ensure!(warning["field"] == "spec.medusa.storageProperties.storageSecretRef.name", "{warning}");
        expect_no_storage_secret(namespace).await
    })
    .await
}
