//! A CassandraDatacenter with no K8ssandraCluster, on every version.

use anyhow::{Result, ensure};
use ballast_harness::{
    Namespace,
    cassandra::{Cql, Options},
    images,
    kind::CASSANDRA_DATACENTER,
    manifests::{self, name},
    test_alone,
};
use serde_json::{Value, json};

use super::{expect_return, expect_service, first_pod, found, jvm_flags, metrics, tasks, version};
use crate::expect_output;

/// Two racks, with every kind of setting in `config` and in the pod.
async fn runs(namespace: &Namespace, image: &str) -> Result<Value> {
    let options = if image == images::CASSANDRA_3_11 { "jvm-options" } else { "jvm-server-options" };
    let spec = json!({
        "clusterName": "Bob's Ring",
        "serverType": "cassandra",
        "serverVersion": version(image),
        "size": 2,
        "racks": [{"name": "r1"}, {"name": "r2"}],
        "storageConfig": {"cassandraDataVolumeClaimSpec": {"resources": {"requests": {"storage": "1Gi"}}}},
        "users": [{"secretName": "app", "superuser": false}],
        "config": {
            "cassandra-yaml": {
                "authenticator": "PasswordAuthenticator",
                "num_tokens": 4,
                "client_encryption_options": {"enabled": true, "optional": true},
                "server_encryption_options": {"internode_encryption": "all", "require_client_auth": true},
            },
            options: {"initial_heap_size": "400M", "max_heap_size": "400M", "additional-jvm-opts": ["-Dfrom.options=1"]},
            "cassandra-env-sh": {"additional-jvm-opts": ["-Dfrom.script=$(true)"]},
        },
        "podTemplateSpec": {"spec": {
            "containers": [{"name": "cassandra", "env": [{"name": "ADDED", "value": "yes"}]}],
            "securityContext": {"runAsUser": 1_000_620_000, "runAsGroup": 0, "fsGroup": 1_000_620_000},
        }},
    });
    let datacenter = manifests::object(CASSANDRA_DATACENTER, "dc1", json!({"spec": spec}));
    namespace
        .apply(&[manifests::secret("app", &[("username", "o'brien"), ("password", "it's secret")])])
        .await?;
    let status = &found(namespace, image, CASSANDRA_DATACENTER, &datacenter).await?["status"];
    ensure!(status["cassandraOperatorProgress"] == "Ready" && status["findings"].is_null(), "{status}");

    let cql = expect_service(namespace, "bobsring-superuser", 2).await?;
    let local = cql.query("SELECT cluster_name, release_version, tokens FROM system.local").await?.remove(0);
    ensure!(local[..2] == ["Bob's Ring", version(image)] && local[2].split(',').count() == 4, "{local:?}");
    let certificate = namespace.secret("bobsring-dc1-node-tls", "tls.crt").await?;
    Cql::with_options(namespace, "app", &Options { trusted: Some(&certificate), ..Options::default() })
        .await?;
    let flags = jvm_flags(namespace).await?;
    for flag in ["-Xmx400M", "-Dfrom.options=1", "-Dfrom.script=$(true)"] {
        ensure!(flags.iter().any(|other| other == flag), "{flags:?}");
    }
    let pod = first_pod(namespace).await?;
    ensure!(namespace.exec(name(&pod), "cassandra", &["sh", "-c", "echo $ADDED"]).await? == "yes\n");
    let said = expect_output(namespace, &["nodetool", "cassdc/dc1", "status"], 0, "Datacenter: dc1").await?;
    ensure!(said.matches("\nUN ").count() == 2, "{said}");
    metrics::expect_dashboards(&pod, &cql).await?;
    tasks::run_each_command(namespace, &cql, image).await?;
    Ok(datacenter)
}

#[tokio::test]
async fn on_3_11_it_runs_and_outlives_its_resource() -> Result<()> {
    test_alone("datacenter-3-11", async |namespace| {
        let datacenter = runs(namespace, images::CASSANDRA_3_11).await?;
        expect_return(namespace, CASSANDRA_DATACENTER, &datacenter, "bobsring-superuser").await
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn on_4_0_it_runs() -> Result<()> {
    test_alone("datacenter-4-0", async |namespace| runs(namespace, images::CASSANDRA_4_0).await.map(drop))
        .await
}

#[tokio::test]
#[ignore = "soak"]
async fn on_4_1_it_runs() -> Result<()> {
    test_alone("datacenter-4-1", async |namespace| runs(namespace, images::CASSANDRA_4_1).await.map(drop))
        .await
}

#[tokio::test]
async fn on_5_0_it_runs() -> Result<()> {
    test_alone("datacenter-5-0", async |namespace| runs(namespace, images::CASSANDRA_5_0).await.map(drop))
        .await
}
