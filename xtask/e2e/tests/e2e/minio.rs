//! Tenant.

use anyhow::{Context, Result, ensure};
use ballast_harness::{
    Namespace, eventually, images,
    kind::{self, TENANT},
    load_image, manifests,
    minio::{ALIAS, Login, Mc, sftp},
    operator, test, test_alone,
};
use serde_json::{Value, json};

use crate::expect_rest;

/// The Tenant in `examples/`.
const NAME: &str = "store";

async fn prepare(namespace: &Namespace) -> Result<()> {
    load_image(images::MINIO).await?;
    namespace.restrict().await
}

async fn root(namespace: &Namespace) -> Result<Mc> {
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
async fn a_tenant_takes_a_bucket_a_pool_and_new_settings() -> Result<()> {
    let mut manifest = manifests::example("minio.yaml")?;
    let pool = &mut manifests::find(&mut manifest, TENANT)?["spec"]["pools"][0];
    (pool["servers"], pool["volumesPerServer"]) = (json!(2), json!(2));
    let (first, mut second) = (pool.clone(), pool.clone());
    second["name"] = json!("pool-1");
    test("minio-edits", async |namespace| {
        prepare(namespace).await?;
        let edit = async |spec: Value| {
            namespace.patch(TENANT, NAME, json!({"spec": spec})).await?;
            namespace.wait_ready(TENANT, NAME).await?;
            root(namespace).await
        };
        namespace.apply(&manifest).await?;
        edit(json!({})).await?.put("demo/key", "kept").await?;

        let pods = namespace.incarnations().await?;
        let mc = edit(json!({"buckets": [{"name": "demo"}, {"name": "locked", "objectLock": true}]})).await?;
        mc.run(&["retention", "set", "--default", "governance", "1d", &format!("{ALIAS}/locked")]).await?;
        ensure!(namespace.incarnations().await? == pods, "a new bucket restarted a server");

        let mc = edit(json!({"pools": [first, second], "env": [{"name": "MINIO_NOTE", "value": "$(a) b"}]}))
            .await?;
        mc.expect_drives(8).await?;
        ensure!(mc.get("demo/key").await? == "kept");
        ensure!(
            namespace.exec("store-pool-0-0", "minio", &["sh", "-c", "echo $MINIO_NOTE"]).await? == "$(a) b\n"
        );

        namespace.patch(TENANT, NAME, json!({"spec": {"pools": [first]}})).await?;
        namespace.wait_refused(TENANT, NAME, "PoolRemoved").await?;
        ensure!(namespace.list(kind::POD, "").await?.len() == 4, "the pool was stopped");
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
