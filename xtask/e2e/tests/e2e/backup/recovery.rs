//! Everything but the bucket is lost.

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    Namespace,
    etcd::Etcdctl,
    images,
    kind::{self, ETCD_V1ALPHA2, K8SSANDRA_CLUSTER, MEDUSA_BACKUP, MEDUSA_TASK, TENANT},
    load_image, operator,
    recovery::{self, BACKUP},
    test_alone,
};
use ballast_sandbox::files;
use serde_json::{Value, json};

use super::expect_output;
use crate::expect_rest;

#[tokio::test]
#[ignore = "soak"]
async fn cassandra_and_etcd_come_back_from_a_tenant() -> Result<()> {
    test_alone("recovery", async |namespace| {
        for (image, file) in
            [(images::MINIO, "minio"), (images::ETCD, "etcd"), (images::CASSANDRA_4_1, "cassandra")]
        {
            load_image(image).await?;
            namespace.apply(&recovery::example(namespace, &format!("{file}.yaml"))?).await?;
        }
        for (kind, name) in [(TENANT, "store"), (ETCD_V1ALPHA2, "config"), (K8SSANDRA_CLUSTER, "demo")] {
            namespace.wait_ready(kind, name).await?;
        }
        recovery::write_and_back_up(namespace).await?;
        expect_reports(namespace).await?;

        recovery::destroy(namespace).await?;
        expect_bucket_alone(namespace).await?;
        recovery::recover(namespace).await?;
        let etcd = Etcdctl::through(namespace, "config-client").await?;
        let answer: Value =
            serde_json::from_str(&etcd.run(&["get", "saved/000", "--write-out=json"]).await?)?;
        ensure!(answer["header"]["revision"].as_u64() > Some(1_000_000_000), "{answer}");

        namespace
            .apply(&[ballast_harness::backup::job(MEDUSA_TASK, "sync", json!({"operation": "sync"}))])
            .await?;
        namespace.wait_succeeded(MEDUSA_TASK, "sync").await?;
        let status = &namespace.get(MEDUSA_BACKUP, BACKUP).await?["status"];
        ensure!(status["status"] == "SUCCESS" && status["nodes"][2]["rack"] == "r3", "{status}");
        expect_rest(namespace).await?;
        let secrets = namespace.kubectl(&["get", "secrets,pods,configmaps", "--output=name"]).await?;
        ensure!(!["restore", "medusatask", "-lock"].iter().any(|word| secrets.contains(word)), "{secrets}");
        Ok(())
    })
    .await
}

async fn expect_reports(namespace: &Namespace) -> Result<()> {
    let listed = expect_output(namespace, &["backup", "list"], 0, "CassandraDatacenter/dc1").await?;
    ensure!(listed.contains("EtcdCluster/config"), "{listed}");
    expect_output(namespace, &["status", "k8c/demo"], 0, &format!("Last backup  {BACKUP} at")).await?;

    let home = Namespace { name: operator::namespace(), ..namespace.clone() };
    let address =
        home.list(kind::POD, "").await?[0]["status"]["podIP"].as_str().context("no address")?.to_owned();
    let metrics = reqwest::get(format!("http://{address}:8081/metrics")).await?.text().await?;
    for (kind, name) in [("CassandraDatacenter", "dc1"), ("EtcdCluster", "config")] {
        let series = format!(
            r#"ballast_last_good_backup_timestamp_seconds{{namespace="{}",kind="{kind}",name="{name}"}} 1"#,
            namespace.name
        );
        ensure!(metrics.contains(&series), "{metrics}");
    }
    Ok(())
}

/// With a kubeconfig that leads nowhere.
async fn expect_bucket_alone(namespace: &Namespace) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [manifests, authority] =
        ["all.yaml", "ca.crt"].map(|name| folder.path().join(name).display().to_string());
    let all =
        [recovery::example(namespace, "backups.yaml")?, recovery::example(namespace, "cassandra.yaml")?]
            .concat();
    files::write(manifests.as_ref(), ballast::yaml::write(&all)?)?;
    files::write(authority.as_ref(), namespace.cluster_authority().await?)?;
    let alone = ["--kubeconfig=/nonexistent", "-f", &manifests];
    expect_output(namespace, &[&["backup", "list"], &alone[..]].concat(), 1, "certificate").await?;
    for (command, words) in
        [(&["list"][..], "Cassandra/dc1"), (&["verify", BACKUP], "are as they were stored")]
    {
        expect_output(namespace, &[&["backup"], command, &alone, &["--ca", &authority]].concat(), 0, words)
            .await?;
    }
    Ok(())
}
