//! Tenant.

mod access;
mod changes;
mod features;

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    Namespace, eventually, images,
    kind::TENANT,
    load_image, manifests,
    minio::{Login, Mc, sftp},
    operator, test, test_alone,
};
use serde_json::{Value, json};

use crate::expect_rest;

/// The Tenant in `examples/`.
pub const NAME: &str = "store";

async fn prepare(namespace: &Namespace) -> Result<()> {
    load_image(images::MINIO).await?;
    namespace.restrict().await
}

/// The example with so many servers and drives, and with `spec` laid over its own.
pub fn example((servers, drives): (u32, u32), spec: &Value) -> Result<Vec<Value>> {
    let mut manifest = manifests::example("minio.yaml")?;
    let own = &mut manifests::find(&mut manifest, TENANT)?["spec"];
    (own["pools"][0]["servers"], own["pools"][0]["volumesPerServer"]) = (json!(servers), json!(drives));
    ballast_control::merge::overlay(own, spec);
    Ok(manifest)
}

pub async fn start(namespace: &Namespace, shape: (u32, u32), spec: Value) -> Result<Value> {
    prepare(namespace).await?;
    namespace.apply(&example(shape, &spec)?).await?;
    namespace.wait_ready(TENANT, NAME).await
}

async fn edit(namespace: &Namespace, spec: Value) -> Result<()> {
    namespace.patch(TENANT, NAME, json!({"spec": spec})).await?;
    namespace.wait_ready(TENANT, NAME).await.map(drop)
}

pub async fn root(namespace: &Namespace) -> Result<Mc> {
    let mc = Mc::through_service(namespace, &Login::root(namespace, "store-configuration").await?).await?;
    eventually("the Service", async || mc.buckets().await).await.map(|_| mc)
}

#[tokio::test]
async fn seed_003_serves_its_buckets_over_tls_and_sftp_and_then_rests() -> Result<()> {
    let Some(mut seed) = manifests::seed("003-tenant-buckets-sftp-autocert.yaml")? else { return Ok(()) };
    manifests::find(&mut seed, TENANT)?["spec"]["image"] = json!(images::MINIO);
    test("seed-003", async |namespace| {
        prepare(namespace).await?;
        namespace.apply(&seed).await?;
        let status = &namespace.wait_ready(TENANT, "appzero").await?["status"];
        ensure!(status["currentState"] == "Initialized" && status["drivesOnline"] == 16, "{status}");
        ensure!(status["healthStatus"] == "green" && status["findings"].is_null(), "{status}");

        let pod = "appzero-pool-0-0";
        let read_authority = ["cat", "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"];
        let authority = namespace.exec(pod, "minio", &read_authority).await?;
        let login = Login::new("dummy-user", "dummy-password");
        let (service, server) =
            (namespace.service_ip("minio").await?, namespace.pod_ips("").await?.remove(0));
        let hosts = [("minio", 443, &service), ("appzero-minio", 443, &service)].into_iter().chain(
            ["appzero-hl", "appzero-console", "appzero-pool-0-0.appzero-hl"]
                .map(|host| (host, 9000, &server)),
        );
        for (host, port, address) in hosts {
            let within = format!("{host}.{}", namespace.name);
            for name in [host.into(), format!("{within}.svc"), format!("{within}.svc.cluster.local"), within]
            {
                let host = format!("{name}:{port}");
                let mc = Mc::new(&format!("https://{host}"), &login, &authority)?.resolving(&host, address);
                ensure!(mc.buckets().await.context(host)? == ["bkt1", "bkt2", "bkt3"]);
            }
        }
        let stranger = Mc::new("https://other:443", &login, &authority)?.resolving("other:443", &service);
        ensure!(stranger.buckets().await.is_err(), "mc does not verify the name");

        Mc::through_service(namespace, &login).await?.put("bkt2/report", "text").await?;
        namespace.exec(pod, "minio", &["ls", "/apps/minio-data3/appzero/bkt2/report/xl.meta"]).await?;
        let listing =
            sftp(&format!("appzero-hl.{}.svc.cluster.local", namespace.name), &login, "ls bkt2\n").await?;
        ensure!(listing.contains("bkt2/report"), "{listing}");
        expect_rest(namespace).await
    })
    .await
}

#[tokio::test]
#[ignore = "soak"]
async fn a_tenant_outlives_its_resource_and_the_operator() -> Result<()> {
    let manifest = manifests::example("minio.yaml")?;
    test_alone("minio-again", async |namespace| {
        prepare(namespace).await?;
        let bring_up = async || {
            namespace.apply(&manifest).await?;
            namespace.wait_ready(TENANT, NAME).await
        };
        operator::crash_during(namespace, 30, 4, bring_up()).await?;
        let user = Login::new("demo", "change-this-one-too");
        Mc::through_service(namespace, &user).await?.put("demo/key", "kept").await?;

        namespace.delete(TENANT, NAME).await?;
        namespace.wait_until_no_pods().await?;
        let mut moved = manifest.clone();
        manifests::find(&mut moved, TENANT)?["spec"]["subPath"] = json!("/elsewhere");
        namespace.apply(&moved).await?;
        ensure!(namespace.wait_refused(TENANT, NAME, "HidesData").await?["field"] == "spec.subPath");

        operator::crash_during(namespace, 31, 2, bring_up()).await?;
        root(namespace).await?;
        ensure!(Mc::through_service(namespace, &user).await?.get("demo/key").await? == "kept");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_single_drive_without_tls_waits_for_its_configuration() -> Result<()> {
    let mut manifest = manifests::example("minio.yaml")?;
    let spec = &mut manifests::find(&mut manifest, TENANT)?["spec"];
    (spec["requestAutoCert"], spec["pools"][0]["servers"]) = (json!(false), json!(1));
    test("minio-single", async |namespace| {
        prepare(namespace).await?;
        namespace.apply(&manifest[1..]).await?;
        ensure!(
            namespace.wait_refused(TENANT, NAME, "SecretMissing").await?["field"] == "spec.configuration"
        );

        let as_saved = "\u{feff}export MINIO_ROOT_USER='root'\r\nMINIO_ROOT_PASSWORD=\"a$(b)c d=e\"\r\n";
        namespace.apply(&[manifests::secret("store-configuration", &[("config.env", as_saved)])]).await?;
        namespace.wait_ready(TENANT, NAME).await?;
        let url = format!("http://{}", namespace.service_ip("minio").await?);
        let mc = Mc::new(&url, &Login::new("root", "a$(b)c d=e"), &namespace.cluster_authority().await?)?;
        eventually("a write", async || mc.put("demo/key", "value").await).await
    })
    .await
}
