//! `ballast install` and the Helm chart.

use anyhow::{Result, ensure};
use ballast_harness::{kind, kubectl, manifests, run};
use ballast_sandbox::files::checkout;
use serde_json::Value;
use tokio::process::Command;

use crate::{ballast, namespace};

async fn helm(arguments: &[&str]) -> Result<String> {
    run(Command::new("helm").args(arguments).current_dir(checkout()), "").await
}

/// Helm's own order differs, it makes no namespace, and it spells out empty defaults.
fn comparable(yaml: &str) -> Result<Vec<Value>> {
    let mut objects = manifests::parse(yaml)?;
    objects.retain(|object| !manifests::is_a(object, kind::NAMESPACE));
    for pod in
        objects.iter_mut().filter_map(|object| object.pointer_mut("/spec/template/spec")?.as_object_mut())
    {
        pod.retain(|_, value| !["{}", "[]", "\"\""].contains(&value.to_string().as_str()));
    }
    objects.sort_by_cached_key(|object| format!("{} {}", object["kind"], object["metadata"]));
    Ok(objects)
}

#[tokio::test]
async fn the_chart_renders_what_install_applies_and_the_same_every_time() -> Result<()> {
    let cases: [(&[&str], &[&str]); 2] = [
        (&[], &[]),
        (
            &["--systems=etcd,minio", "--namespaces=a,b", "--registry=mirror.test/db", "--pull-secrets=x,y"],
            &[
                "--set=systems={etcd,minio},namespaces={a,b},registry.address=mirror.test/db,registry.pullSecrets={x,y}",
            ],
        ),
    ];
    for (options, values) in cases {
        let applied =
            run(ballast().args(["install", "--dry-run", "--namespace=home"]).args(options), "").await?;
        let template = [&["template", "ballast", "charts/ballast", "--namespace=home"], values].concat();
        let rendered = helm(&template).await?;
        ensure!(rendered == helm(&template).await?, "two renderings differ");
        let (rendered, applied) = (comparable(&rendered)?, comparable(&applied)?);
        ensure!(rendered.len() == applied.len() && applied.len() > 10, "{options:?}");
        for (rendered, applied) in rendered.iter().zip(&applied) {
            ensure!(rendered == applied, "{options:?}: Helm has {rendered}\nand install {applied}");
        }
    }
    Ok(())
}

/// One test, since each step changes the CRDs' metadata, which the others read.
#[tokio::test]
async fn installing_says_why_it_stops_and_uninstalling_keeps_the_data() -> Result<()> {
    let databases = namespace("installing").await?;
    databases.apply(&manifests::example("etcd.yaml")?).await?;
    let install = async |options: &[&str]| {
        let outcome =
            run(ballast().args(["install", "--systems=minio", "--timeout=8"]).args(options), "").await;
        outcome.unwrap_err().to_string()
    };
    kubectl(&["label", "crd", "tenants.minio.min.io", "app.kubernetes.io/name-"]).await?;
    let refusal = install(&[]).await;
    ensure!(refusal.contains("another operator installed these CRDs: tenants.minio.min.io\n"), "{refusal}");
    let stuck = install(&["--replace-crds"]).await;
    ensure!(stuck.contains("did not serve within 8 s") && !stuck.contains("another operator"), "{stuck}");

    let crds =
        async || kubectl(&["get", "crds", "--output=jsonpath={..metadata.uid}{..deletionTimestamp}"]).await;
    let before = crds().await?;
    let release = ["ballast", "--namespace=charted"];
    let options = ["charts/ballast", "--create-namespace", "--take-ownership", "--force-conflicts"];
    helm(&[&["install"], &release[..], &options[..]].concat()).await?;
    kubectl(&["get", "deployment", "ballast", "--namespace=charted"]).await?;
    helm(&[&["uninstall", "--wait"], &release[..]].concat()).await?;
    ensure!(kubectl(&["get", "deployment", "ballast", "--namespace=charted"]).await.is_err());
    ensure!(crds().await? == before, "a CRD was deleted");
    databases.get(kind::ETCD_V1ALPHA2, "config").await.map(drop)
}
