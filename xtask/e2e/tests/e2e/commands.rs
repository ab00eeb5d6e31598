//! The commands that look at a live cluster.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    images,
    kind::{ETCD_V1ALPHA2, TENANT},
    load_image, manifests, run, test,
};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::{PROGRAM, ballast};

#[tokio::test]
async fn check_adds_what_only_the_cluster_knows() -> Result<()> {
    test("check", async |namespace| {
        let check = async |manifest: &Value| {
            let (_, report) =
                ballast(namespace, &["check", "--cluster", "-o", "json", "-"], &manifest.to_string()).await?;
            let report: Value = serde_json::from_str(&report).context(report)?;
            let findings = report["findings"].as_array().context("no findings")?.iter();
            anyhow::Ok(
                findings
                    .map(|finding| format!("{} {}", finding["code"], finding["field"]).replace('"', ""))
                    .collect::<Vec<_>>(),
            )
        };
        let mut example = manifests::example("minio.yaml")?;
        let tenant = example.pop().context("no tenant")?;
        ensure!(check(&tenant).await?.contains(&"SecretMissing spec.configuration".into()));
        namespace.apply(&example).await?;
        ensure!(check(&tenant).await?.is_empty());
        for (edit, expected) in [
            (
                json!({"volumeClaimTemplate": {"spec": {"storageClassName": "gold"}}}),
                "StorageClassMissing spec.pools[0].volumeClaimTemplate.spec.storageClassName",
            ),
            (json!({"nodeSelector": {"disk": "gold"}}), "Unschedulable spec.pools[0].nodeSelector"),
            (json!({"resources": {"requests": {"cpu": 500}}}), "Unschedulable spec.pools[0].resources"),
        ] {
            let mut edited = tenant.clone();
            ballast_control::merge::overlay(&mut edited["spec"]["pools"][0], &edit);
            let found = check(&edited).await?;
            ensure!(found == [expected], "{found:?}");
        }
        ensure!(namespace.find(TENANT, "store").await?.is_none(), "a check applied something");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn status_follows_a_cluster_and_check_previews_its_edits() -> Result<()> {
    let manifest = manifests::example("etcd.yaml")?;
    test("status", async |namespace| {
        load_image(images::ETCD).await?;
        let mut watch = Command::new(PROGRAM);
        watch
            .args(["status", "--watch", "--namespace", &namespace.name])
            .stdout(Stdio::piped())
            .kill_on_drop(true);
        let mut watch = watch.spawn()?;
        let mut lines = BufReader::new(watch.stdout.take().context("no output")?).lines();
        ensure!(lines.next_line().await?.is_some_and(|line| line.starts_with("There is no cluster")));
        namespace.apply(&manifest).await?;
        namespace.wait_ready(ETCD_V1ALPHA2, "config").await?;
        while !lines.next_line().await?.context("it ended")?.contains("EtcdCluster/config   True") {}

        let (_, all) = ballast(namespace, &["status", "-A"], "").await?;
        ensure!(all.lines().any(|line| line.starts_with(&namespace.name)), "{all}");
        let (_, detail) = ballast(namespace, &["status", "etcd/config", "-o", "json"], "").await?;
        let members = serde_json::from_str::<Value>(&detail)?["members"].take();
        let is_sound = |member: &Value| {
            member["ready"] == true && member["version"] == "v3.5.21" && member["capacityBytes"].is_u64()
        };
        ensure!(
            members.as_array().is_some_and(|members| members.len() == 3 && members.iter().all(is_sound)),
            "{detail}"
        );
        ensure!(
            ballast(namespace, &["why", "etcd/config"], "").await?
                == (0, "EtcdCluster/config is ready\n".into())
        );

        let preview = async |edit: Value| {
            let mut edited = manifest[0].clone();
            ballast_control::merge::overlay(&mut edited["spec"], &edit);
            ballast(namespace, &["check", "--cluster", "-"], &edited.to_string()).await
        };
        ensure!(preview(json!({})).await? == (0, "1 resource: 0 errors, 0 warnings\n".into()));
        let (code, said) = preview(json!({"options": {"snapshotCount": 5000}})).await?;
        ensure!(
            code == 0 && said.contains("restarts these pods, one at a time, the leader last: config-"),
            "{said}"
        );
        let (code, said) = preview(json!({"storage": {"size": "512Mi"}})).await?;
        ensure!(code == 1 && said.contains("error["), "{said}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_report_holds_objects_and_logs_and_no_secret() -> Result<()> {
    const SECRETS: [&str; 3] = ["change-this-password", "change-this-one-too", "typed-into-the-spec"];
    let mut manifest = manifests::example("minio.yaml")?;
    let spec = &mut manifests::find(&mut manifest, TENANT)?["spec"];
    spec["pools"][0]["servers"] = json!(1);
    spec["env"] = json!([{"name": "MINIO_NOTE_SECRET", "value": SECRETS[2]}]);
    let leak = ["sh", "-c", "echo the password is $PASSWORD"];
    let from = json!({"secretKeyRef": {"name": "store-user", "key": "CONSOLE_SECRET_KEY"}});
    spec["initContainers"] = json!([{"name": "leak", "image": images::BUSYBOX, "command": leak, "env": [{"name": "PASSWORD", "valueFrom": from}]}]);
    test("report", async |namespace| {
        load_image(images::MINIO).await?;
        namespace.apply(&manifest).await?;
        namespace.wait_ready(TENANT, "store").await?;
        let (_, detail) = ballast(namespace, &["status", "tenant/store"], "").await?;
        ensure!(detail.contains("store-tls/public.crt"), "{detail}");

        let folder = tempfile::tempdir()?;
        let archive = folder.path().join("report.tar.gz").display().to_string();
        let (code, said) = ballast(namespace, &["report", &archive], "").await?;
        ensure!(code == 0, "{said}");
        let files = run(Command::new("tar").args(["--list", "--file", &archive]), "").await?;
        for file in
            ["Tenant/store.yaml", "Pod/store-pool-0-0.minio.log", "events.yaml", "ballast-system/Pod/"]
        {
            ensure!(files.contains(file) && !files.contains("Secret/"), "{files}");
        }
        let text =
            run(Command::new("tar").args(["--extract", "--to-stdout", "--file", &archive]), "").await?;
        ensure!(text.contains("the password is REDACTED"), "the log is missing");
        for secret in SECRETS.iter().chain(&["PRIVATE KEY"]) {
            ensure!(!text.contains(secret), "it holds {secret}");
        }
        Ok(())
    })
    .await
}
